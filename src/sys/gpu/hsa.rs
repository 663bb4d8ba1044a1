//! Copies through HSA, the layer under HIP, which alone lets the caller choose a DMA engine.

use std::ffi::{c_int, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Result, ensure};

use super::Copy;
use super::library::{self, Library, function_table};

const CONDITION_LESS_THAN: c_int = 2;
const WAIT_ACTIVELY: c_int = 1;

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Agent(u64);

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Signal(u64);

/// The start of `hsa_amd_pointer_info_t`; the runtime fills as much as `size` says.
#[repr(C)]
#[derive(Default)]
pub struct PointerInfo {
    size: u32,
    kind: u32,
    addresses_and_size: [u64; 4],
    owner: Agent,
}

function_table!(Hsa {
    fn hsa_init() -> c_int;
    fn hsa_signal_create(i64, u32, *const Agent, *mut Signal) -> c_int;
    fn hsa_signal_destroy(Signal) -> c_int;
    fn hsa_signal_store_screlease(Signal, i64) -> ();
    fn hsa_signal_wait_scacquire(Signal, c_int, i64, u64, c_int) -> i64;
    fn hsa_amd_pointer_info(*const c_void, *mut PointerInfo, *const c_void, *mut u32, *mut *mut Agent) -> c_int;
    fn hsa_amd_memory_async_copy(usize, Agent, usize, Agent, usize, u32, *const Signal, Signal) -> c_int;
    fn hsa_amd_memory_async_copy_on_engine(usize, Agent, usize, Agent, usize, u32, *const Signal, Signal, u32, bool) -> c_int;
});

function_table!(DmabufApi { fn hsa_amd_portable_export_dmabuf(usize, usize, *mut c_int, *mut u64) -> c_int; });

fn check(function: &str, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    let meaning =
        open(Path::new("")).ok().and_then(|library| library::written_text(library, "hsa_status_string", status));
    anyhow::bail!("{function} failed: {} ({status:#x})", meaning.as_deref().unwrap_or("an unknown error"))
}

fn open(folder: &Path) -> Result<&'static Library> {
    // HIP has loaded it already, so the bare name finds the very same library.
    library::open("libhsa-runtime64", ["libhsa-runtime64.so.1".into(), folder.join("libhsa-runtime64.so.1")])
}

/// HIP itself can do this only from 7.1 on.
pub(super) fn export_dmabuf(folder: &Path, address: usize, bytes: usize) -> Result<(OwnedFd, u64)> {
    let (export, mut file, mut offset) = (DmabufApi::open(open(folder)?)?.hsa_amd_portable_export_dmabuf, -1, 0);
    // SAFETY: the address is only looked up, and on success the descriptor is new and ours.
    unsafe {
        check("hsa_amd_portable_export_dmabuf", export(address, bytes, &mut file, &mut offset))?;
        Ok((OwnedFd::from_raw_fd(file), offset))
    }
}

impl Hsa {
    pub fn beside(folder: &Path) -> Result<&'static Self> {
        let hsa = Self::open(open(folder)?)?;
        // SAFETY: takes no pointers, and only counts one more user of the runtime.
        check("hsa_init", unsafe { (hsa.hsa_init)() })?;
        Ok(Box::leak(Box::new(hsa)))
    }

    /// Agents are not numbered as HIP's devices are, so they are found through their memory.
    fn owner(&self, address: usize) -> Result<Agent> {
        let mut info = PointerInfo { size: size_of::<PointerInfo>() as u32, ..PointerInfo::default() };
        // SAFETY: the address is only looked up, `info` states its own size, and no list of agents is asked for.
        check("hsa_amd_pointer_info", unsafe {
            (self.hsa_amd_pointer_info)(address as _, &mut info, null(), null_mut(), null_mut())
        })?;
        ensure!(
            info.kind != 0 && info.owner != Agent::default(),
            "HSA does not know this memory; it copies only pinned and GPU memory"
        );
        Ok(info.owner)
    }

    pub fn prepare(&'static self, copy: Copy, engine: Option<u32>) -> Result<HsaCopy> {
        let (to, from, mut done) = (self.owner(copy.to)?, self.owner(copy.from)?, Signal::default());
        // SAFETY: `done` outlives the call; with no consumers listed, any agent may use the signal.
        check("hsa_signal_create", unsafe { (self.hsa_signal_create)(0, 0, null(), &mut done) })?;
        Ok(HsaCopy { hsa: self, copy, to, from, engine, done })
    }
}

pub struct HsaCopy {
    hsa: &'static Hsa,
    copy: Copy,
    to: Agent,
    from: Agent,
    engine: Option<u32>,
    done: Signal,
}

impl HsaCopy {
    /// Copies, and returns when the data has landed.
    ///
    /// # Safety
    /// Both ranges are still allocated.
    pub unsafe fn run(&self) -> Result<()> {
        let Self { hsa, copy: Copy { to, from, bytes }, done, .. } = *self;
        // SAFETY: the caller vouches for the ranges, and the signal lives until this value is dropped.
        unsafe {
            (hsa.hsa_signal_store_screlease)(done, 1);
            match self.engine {
                None => check(
                    "hsa_amd_memory_async_copy",
                    (hsa.hsa_amd_memory_async_copy)(to, self.to, from, self.from, bytes, 0, null(), done),
                )?,
                Some(engine) => {
                    // Without the last flag, a copy within one GPU would be a kernel.
                    let mask = 1u32.checked_shl(engine).unwrap_or(0);
                    let status = (hsa.hsa_amd_memory_async_copy_on_engine)(
                        to,
                        self.to,
                        from,
                        self.from,
                        bytes,
                        0,
                        null(),
                        done,
                        mask,
                        true,
                    );
                    ensure!(
                        status == 0,
                        "DMA engine {engine} does not serve this source and destination (HSA status {status:#x})"
                    );
                }
            }
            // A wait may end early. The runner's deadline bounds this loop.
            loop {
                match (hsa.hsa_signal_wait_scacquire)(done, CONDITION_LESS_THAN, 1, u64::MAX, WAIT_ACTIVELY) {
                    0 => return Ok(()),
                    value => ensure!(value > 0, "HSA reports that the copy failed"),
                }
            }
        }
    }
}

impl Drop for HsaCopy {
    fn drop(&mut self) {
        // SAFETY: `run` returns only when no copy uses the signal.
        unsafe { (self.hsa.hsa_signal_destroy)(self.done) };
    }
}
