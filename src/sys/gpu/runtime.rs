//! The trait that HIP and CUDA stand behind, and the helpers that both need for it.

use std::ffi::{CStr, c_void};
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::Result;

use super::arguments::{Copy, Handle};
use super::calls::Calls;
use super::fabric::Fabric;
use crate::model::location::MemoryKind;
use crate::model::machine::{Gpu, Peer, Software};

pub struct Description {
    pub gpu: Gpu,
    /// What the compiler is told to build for.
    pub target: String,
    /// 0 where the driver does not know.
    pub clock_khz: u32,
    pub shares_host_memory: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
}

/// What differs between HIP and CUDA, and nothing else. Calls act on the device that `select` chose on this thread.
pub trait Runtime: Calls + Sync {
    fn software(&self) -> Software;
    /// The folder of ROCm's other libraries.
    fn library_folder(&self) -> Option<&Path>;
    fn device_count(&self) -> u32;
    fn describe(&self, device: u32) -> Result<Description>;
    fn peer(&self, from: u32, to: u32) -> Result<Peer>;
    fn select(&self, device: u32) -> Result<()>;
    fn enable_peer(&self, to: u32) -> Result<()>;
    /// Pinned host memory follows the thread's NUMA policy.
    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<usize>;
    /// A file that stands for this GPU memory, and where in it the memory starts.
    fn export_dmabuf(&self, address: usize, bytes: usize) -> Result<(OwnedFd, u64)>;
    fn fabric(&self) -> Fabric;
    /// A mask with no words allows every CU.
    fn create_stream(&self, cu_mask: &[u32]) -> Result<Handle>;
    fn synchronize(&self, stream: Handle) -> Result<()>;
    fn create_event(&self) -> Result<Handle>;
    fn record(&self, event: Handle, stream: Handle) -> Result<()>;
    fn elapsed_ms(&self, first: Handle, second: Handle) -> Result<f64>;
    fn compile(&self, source: &CStr, target: &str) -> Result<Vec<u8>>;
    fn load_module(&self, code: &'static [u8]) -> Result<Handle>;
    fn function(&self, module: Handle, name: &CStr, shared_bytes: u32) -> Result<Handle>;

    /// # Safety
    /// `address` came from `allocate` with this kind, and nothing uses it any more.
    unsafe fn free(&self, kind: MemoryKind, address: usize) -> Result<()>;

    /// # Safety
    /// `argument` points to the kernel's one parameter, and the memory that it names outlives the launch.
    unsafe fn launch(&self, function: Handle, stream: Handle, grid: Grid, argument: *mut c_void) -> Result<()>;

    /// `by_engine` asks for a DMA engine even within one GPU.
    ///
    /// # Safety
    /// Both ranges are allocated, and outlive the copy.
    unsafe fn copy(&self, stream: Handle, copy: Copy, by_engine: bool) -> Result<()>;

    /// # Safety
    /// As for `copy`.
    unsafe fn copy_batch(&self, stream: Handle, batch: &Batch) -> Result<()>;
}

pub fn text_in(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or(bytes)).trim().to_owned()
}

/// The destinations, sources and sizes of some copies, as the lists that both runtimes take.
pub struct Batch([Vec<usize>; 3]);

impl Batch {
    pub fn new(copies: impl Iterator<Item = Copy>) -> Self {
        Self(<(_, _, _)>::from_iter(copies.map(|Copy { to, from, bytes }| (to, from, bytes))).into())
    }

    /// The lists and their length. The runtimes only read them.
    pub(super) fn lists(&self) -> ([*mut usize; 3], usize) {
        (self.0.each_ref().map(|list| list.as_ptr().cast_mut()), self.0[0].len())
    }
}

/// Memory clock times bus width, in GB/s.
pub fn memory_peak(clock_khz: i32, bus_bits: i32, transfers_per_clock: f64) -> Option<f64> {
    Some(f64::from(clock_khz) * transfers_per_clock * f64::from(bus_bits) / 8e6).filter(|peak| *peak > 0.0)
}
