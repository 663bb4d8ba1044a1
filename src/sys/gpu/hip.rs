//! The runtime trait over HIP.

use std::ffi::{CStr, c_int, c_void};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use anyhow::{Context, Result, bail, ensure};

use super::arguments::{Copy, Handle};
use super::fabric::Fabric;
use super::hip_api::{self, BatchApi, DeviceProperties, HipApi, PropertiesApi};
use super::hiprtc::Hiprtc;
use super::library::Library;
use super::runtime::{Batch, Description, Grid, Runtime, memory_peak, text_in};
use super::{hsa, library, rocm};
use crate::model::location::MemoryKind;
use crate::model::machine::{Feature, Gpu, Peer, Software};
use crate::sys::sysfs;

const HIP_7: i32 = 70_000_000;
/// The first release whose headers the constants below were not read from.
const FIRST_UNKNOWN_HIP: i32 = 80_000_000;
const ERROR_PEER_ACCESS_ALREADY_ENABLED: c_int = 704;
const ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: c_int = 9;
const ATTRIBUTE_INTEGRATED: c_int = 16;
const ATTRIBUTE_MEMORY_BUS_WIDTH: c_int = 59;
const ATTRIBUTE_MEMORY_CLOCK_RATE: c_int = 60;
const ATTRIBUTE_MULTIPROCESSOR_COUNT: c_int = 63;
const ATTRIBUTE_PAGEABLE_MEMORY_ACCESS: c_int = 65;
const ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: c_int = 74;
const ATTRIBUTE_WARP_SIZE: c_int = 87;
const ATTRIBUTE_MEMORY_POOLS_SUPPORTED: c_int = 88;
const ATTRIBUTE_IS_LARGE_BAR: c_int = 10011;
const ATTRIBUTE_FINE_GRAIN_SUPPORT: c_int = 10016;
const ATTRIBUTE_WALL_CLOCK_RATE: c_int = 10017;
const ATTRIBUTE_NUMBER_OF_XCCS: c_int = 10018;
const HOST_UNCACHED: u32 = 0x1000_0000;
const HOST_NUMA_USER: u32 = 0x2000_0000;
const HOST_COHERENT: u32 = 0x4000_0000;
const HOST_NON_COHERENT: u32 = 0x8000_0000;
const DEVICE_FINE_GRAINED: u32 = 1;
const DEVICE_UNCACHED: u32 = 3;
const ATTACH_GLOBAL: u32 = 1;
const STREAM_NON_BLOCKING: u32 = 1;
const COPY_DEFAULT: u32 = 4;
const COPY_DEVICE_TO_DEVICE_NO_CU: u32 = 1024;
const LINK_PCIE: u32 = 2;
const LINK_XGMI: u32 = 4;

/// Attributes that are also fields of `hipDeviceProp_t`, with the field's name and offset.
const ALSO_PROPERTIES: [(c_int, &str, usize); 7] = [
    (ATTRIBUTE_WARP_SIZE, "warpSize", 308),
    (ATTRIBUTE_MULTIPROCESSOR_COUNT, "multiProcessorCount", 388),
    (ATTRIBUTE_INTEGRATED, "integrated", 396),
    (ATTRIBUTE_MEMORY_CLOCK_RATE, "memoryClockRate", 608),
    (ATTRIBUTE_MEMORY_BUS_WIDTH, "memoryBusWidth", 612),
    (ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, "pageableMemoryAccess", 672),
    (ATTRIBUTE_IS_LARGE_BAR, "isLargeBar", 1464),
];

pub struct Hip {
    library: &'static Library,
    api: HipApi,
    properties: PropertiesApi,
    batch: Option<BatchApi>,
    folder: Option<PathBuf>,
    version: i32,
    devices: u32,
}

/// Calls a HIP function, and turns its status into a `Result` that names it.
macro_rules! call {
    ($hip:expr, $table:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: pointers are to locals or slices that outlive the call, or to what the trait's contract vouches
        // for; handles came from this runtime and have not been destroyed.
        $hip.check(stringify!($name), unsafe { ($table.$name)($($argument),*) })
    };
    ($hip:expr, $name:ident($($argument:expr),*)) => { call!($hip, $hip.api, $name($($argument),*)) };
}

/// As `call!`, for a function that writes its result through its first parameter.
macro_rules! get {
    ($hip:expr, $name:ident(_ $(, $argument:expr)*)) => {{
        let mut result = Default::default();
        call!($hip, $name(&mut result $(, $argument)*)).map(|()| result)
    }};
}

// It stands here, so that it sees the macros above.
mod calls;

impl Hip {
    /// With a `root`, that ROCm and no part of another.
    pub fn load(root: Option<&Path>) -> Result<Self> {
        let (library, api) = hip_api::load(root)?;
        let properties = PropertiesApi::open(library).context("this HIP lacks the device properties of HIP 6 and 7")?;
        let folder = library::folder_of(properties.hipGetDevicePropertiesR0600 as *const c_void);
        let mut hip =
            Self { library, api, properties, batch: BatchApi::open(library).ok(), folder, version: 0, devices: 0 };
        // Before HIP starts, which a mixture may keep it from doing.
        if let Some(chosen) = root.and_then(rocm::library_folder) {
            hip.load_compiler();
            rocm::refuse_mixture(&chosen)?;
        }
        call!(hip, hipInit(0))?;
        hip.version = get!(hip, hipRuntimeGetVersion(_))?;
        hip.devices = get!(hip, hipGetDeviceCount(_))? as u32;
        ensure!(hip.devices > 0, "HIP finds no device");
        if hip.version >= FIRST_UNKNOWN_HIP {
            let major = hip.version / 10_000_000;
            hip.check_assumptions().with_context(|| format!("HIP {major} differs from HIP 7, so upgrade tb-suite"))?;
        }
        Ok(hip)
    }

    /// A release that renumbers its attributes or moves its fields would give wrong ratings, and so wrong limits.
    /// It cannot do both in such a way that they still agree.
    fn check_assumptions(&self) -> Result<()> {
        let mut properties = DeviceProperties::default();
        call!(self, self.properties, hipGetDevicePropertiesR0600(&mut properties, 0))?;
        ensure!(properties.target.starts_with(b"gfx"), "`gcnArchName` is not where it was");
        for (attribute, name, offset) in ALSO_PROPERTIES {
            let (value, field) = (get!(self, hipDeviceGetAttribute(_, attribute, 0))?, properties.integer_at(offset));
            ensure!(value == field, "`{name}` is {field} as a property, and {value} as an attribute");
        }
        Ok(())
    }

    /// So that its files are among the loaded ones. If it is missing, only the first kernel fails.
    fn load_compiler(&self) {
        if let Some(hiprtc) = self.folder.as_deref().and_then(|folder| Hiprtc::beside(folder).ok()) {
            hiprtc.load_comgr();
        }
    }

    fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: HIP returns a static string for every status, known or not.
        let meaning = unsafe { CStr::from_ptr((self.api.hipGetErrorString)(status)) };
        bail!("{function} failed: {} ({status})", meaning.to_string_lossy())
    }
}

impl Runtime for Hip {
    fn software(&self) -> Software {
        let version =
            format!("{}.{}.{}", self.version / 10_000_000, self.version / 100_000 % 100, self.version % 100_000);
        let release = self.folder.as_ref().and_then(|folder| sysfs::text(folder.parent()?.join(".info/version")));
        self.load_compiler();
        let mut software = rocm::loaded_parts();
        software.insert("hip".to_owned(), version);
        software.extend(release.map(|release| ("rocm".to_owned(), release)));
        software
    }

    fn library_folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    fn device_count(&self) -> u32 {
        self.devices
    }

    fn describe(&self, device: u32) -> Result<Description> {
        let device = device as c_int;
        let attribute = |attribute| get!(self, hipDeviceGetAttribute(_, attribute, device));
        let (mut properties, mut address) = (DeviceProperties::default(), [0u8; 32]);
        call!(self, self.properties, hipGetDevicePropertiesR0600(&mut properties, device))?;
        call!(self, hipDeviceGetPCIBusId(address.as_mut_ptr().cast(), address.len() as c_int, device))?;
        let target = text_in(&properties.target);
        let arch = target.split(':').next().unwrap_or(&target).to_owned();
        let lacks = [
            (Feature::UncachedHostMemory, self.version < HIP_7),
            // Asked for it all the same, HIP would hand out ordinary memory and report success.
            (Feature::FineGrainedMemory, attribute(ATTRIBUTE_FINE_GRAIN_SUPPORT)? == 0),
            (Feature::LargeBar, attribute(ATTRIBUTE_IS_LARGE_BAR)? == 0),
            (Feature::PageableAccess, attribute(ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)? == 0),
            (Feature::XccChoice, arch.starts_with("gfx125")),
            (Feature::TensorCopy, !arch.starts_with("gfx125")),
            (Feature::BatchedCopy, self.batch.is_none()),
            (Feature::MemoryPool, attribute(ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0),
            // Without it, HIP ignores a prefetch and reports success.
            (Feature::Prefetch, attribute(ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? == 0),
        ];
        // HBM2 moves data twice per reported clock and HBM3 four times; for other memory the rate is not known.
        let transfers_per_clock = match arch.as_str() {
            "gfx906" | "gfx908" | "gfx90a" => 2.0,
            "gfx942" | "gfx950" => 4.0,
            _ => 0.0,
        };
        let gpu = Gpu {
            name: text_in(&properties.name),
            cus: attribute(ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
            xccs: if self.version >= HIP_7 { attribute(ATTRIBUTE_NUMBER_OF_XCCS).unwrap_or(1) as u32 } else { 1 },
            warp_size: attribute(ATTRIBUTE_WARP_SIZE)? as u32,
            memory: properties.memory,
            shared_memory: attribute(ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)? as u32,
            pci: Some(text_in(&address).to_ascii_lowercase()),
            memory_peak: memory_peak(
                attribute(ATTRIBUTE_MEMORY_CLOCK_RATE)?,
                attribute(ATTRIBUTE_MEMORY_BUS_WIDTH)?,
                transfers_per_clock,
            ),
            lacks: lacks.into_iter().filter(|(_, is_lacking)| *is_lacking).map(|(feature, _)| feature).collect(),
            arch,
            ..Gpu::default()
        };
        let clock_khz = attribute(ATTRIBUTE_WALL_CLOCK_RATE)? as u32;
        Ok(Description { gpu, target, clock_khz, shares_host_memory: attribute(ATTRIBUTE_INTEGRATED)? != 0 })
    }

    fn peer(&self, from: u32, to: u32) -> Result<Peer> {
        let (mut kind, mut hops) = (0, 1);
        // For GPUs with no path between them, this fails or counts no hop, and `access` says so.
        call!(self, hipExtGetLinkTypeAndHopCount(from as c_int, to as c_int, &mut kind, &mut hops)).ok();
        let kind = [(LINK_PCIE, "pcie"), (LINK_XGMI, "xgmi")]
            .into_iter()
            .find(|known| known.0 == kind)
            .map(|known| known.1.to_owned());
        let access = get!(self, hipDeviceCanAccessPeer(_, from as c_int, to as c_int))? != 0;
        Ok(Peer { gpu: to, kind, hops: hops.max(1), peak: None, access })
    }

    fn select(&self, device: u32) -> Result<()> {
        call!(self, hipSetDevice(device as c_int))
    }

    fn enable_peer(&self, to: u32) -> Result<()> {
        // SAFETY: takes no pointers.
        match unsafe { (self.api.hipDeviceEnablePeerAccess)(to as c_int, 0) } {
            ERROR_PEER_ACCESS_ALREADY_ENABLED => Ok(()),
            status => self.check("hipDeviceEnablePeerAccess", status),
        }
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<usize> {
        let pinned = |flags| get!(self, hipHostMalloc(_, bytes, HOST_NUMA_USER | flags));
        let pointer = match kind {
            MemoryKind::Device => get!(self, hipMalloc(_, bytes)),
            MemoryKind::FineGrained => get!(self, hipExtMallocWithFlags(_, bytes, DEVICE_FINE_GRAINED)),
            MemoryKind::UncachedDevice => get!(self, hipExtMallocWithFlags(_, bytes, DEVICE_UNCACHED)),
            MemoryKind::Managed => get!(self, hipMallocManaged(_, bytes, ATTACH_GLOBAL)),
            MemoryKind::Coherent => pinned(HOST_COHERENT),
            MemoryKind::NonCoherent => pinned(HOST_NON_COHERENT),
            MemoryKind::UncachedHost => pinned(HOST_UNCACHED),
            _ => pinned(0),
        }?;
        ensure!(!pointer.is_null(), "HIP offers no memory of this type");
        Ok(pointer as usize)
    }

    fn export_dmabuf(&self, address: usize, bytes: usize) -> Result<(OwnedFd, u64)> {
        hsa::export_dmabuf(self.library_folder().unwrap_or(Path::new("")), address, bytes)
    }

    fn fabric(&self) -> Fabric {
        let meaning = |library: &Library, status| library::returned_text(library, "hipGetErrorString", status);
        Fabric { library: self.library, prefix: "hip", meaning }
    }

    fn create_stream(&self, cu_mask: &[u32]) -> Result<Handle> {
        match cu_mask {
            [] => get!(self, hipStreamCreateWithFlags(_, STREAM_NON_BLOCKING)),
            _ => get!(self, hipExtStreamCreateWithCUMask(_, cu_mask.len() as u32, cu_mask.as_ptr())),
        }
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        call!(self, hipStreamSynchronize(stream))
    }

    fn create_event(&self) -> Result<Handle> {
        get!(self, hipEventCreate(_))
    }

    fn record(&self, event: Handle, stream: Handle) -> Result<()> {
        call!(self, hipEventRecord(event, stream))
    }

    fn elapsed_ms(&self, first: Handle, second: Handle) -> Result<f64> {
        get!(self, hipEventElapsedTime(_, first, second)).map(f64::from)
    }

    fn compile(&self, source: &CStr, target: &str) -> Result<Vec<u8>> {
        Hiprtc::beside(self.library_folder().unwrap_or(Path::new("")))?.compile(source, target, self.version)
    }

    fn load_module(&self, code: &'static [u8]) -> Result<Handle> {
        get!(self, hipModuleLoadData(_, code.as_ptr().cast()))
    }

    fn function(&self, module: Handle, name: &CStr, _shared_bytes: u32) -> Result<Handle> {
        get!(self, hipModuleGetFunction(_, module, name.as_ptr()))
    }

    unsafe fn free(&self, kind: MemoryKind, address: usize) -> Result<()> {
        if kind.is_gpu() { call!(self, hipFree(address as _)) } else { call!(self, hipHostFree(address as _)) }
    }

    unsafe fn launch(&self, function: Handle, stream: Handle, grid: Grid, mut argument: *mut c_void) -> Result<()> {
        let Grid { blocks, threads, shared_bytes } = grid;
        call!(
            self,
            hipModuleLaunchKernel(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                shared_bytes,
                stream,
                &mut argument,
                null_mut()
            )
        )
    }

    unsafe fn copy(&self, stream: Handle, Copy { to, from, bytes }: Copy, by_engine: bool) -> Result<()> {
        let kind = if by_engine { COPY_DEVICE_TO_DEVICE_NO_CU } else { COPY_DEFAULT };
        call!(self, hipMemcpyAsync(to as _, from as _, bytes, kind, stream))
    }

    unsafe fn copy_batch(&self, stream: Handle, batch: &Batch) -> Result<()> {
        let api = self.batch.as_ref().context("this HIP has no batched copies")?;
        let (([to, from, bytes], count), mut failed) = (batch.lists(), 0);
        call!(self, api, hipMemcpyBatchAsync(to, from, bytes, count, null_mut(), null_mut(), 0, &mut failed, stream))
    }
}
