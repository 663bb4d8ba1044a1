//! The runtime trait over CUDA's driver API.

use std::ffi::{CStr, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use once_cell::sync::OnceCell;

use super::arguments::{Copy, Handle};
use super::fabric::Fabric;
use super::runtime::{Batch, Description, Grid, Runtime, memory_peak, text_in};
use super::{library, nvrtc};
use crate::model::location::MemoryKind;
use crate::model::machine::{Feature, Gpu, Peer, Software};

/// The first driver with every function used here. cudarc panics on one that is missing.
const OLDEST_DRIVER: i32 = 12_080;
/// `cuMemcpyBatchAsync` lost a parameter with this release, and took a new symbol.
const SECOND_BATCH_CALL_SINCE: i32 = 13_000;
/// `%globaltimer` counts nanoseconds.
const CLOCK_KHZ: u32 = 1_000_000;

/// `cuMemcpyBatchAsync` of CUDA 12.8 and 12.9. cudarc declares only the call of the release that it is built for.
type FirstBatchCall = unsafe extern "C" fn(
    destinations: *mut usize,
    sources: *mut usize,
    sizes: *mut usize,
    count: usize,
    attributes: *mut sys::CUmemcpyAttributes,
    first_copies: *mut usize,
    attribute_count: usize,
    failed_copy: *mut usize,
    stream: sys::CUstream,
) -> CUresult;

pub struct Cuda {
    version: i32,
    /// Each device's primary context, made on first use.
    contexts: Vec<OnceCell<Handle>>,
}

fn check(function: &str, status: CUresult) -> Result<()> {
    ensure!(status == CUresult::CUDA_SUCCESS, "{function} failed: {status:?}");
    Ok(())
}

macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: pointers are to locals or slices that outlive the call, or to what the trait's contract vouches
        // for; handles came from this driver and have not been destroyed.
        check(stringify!($name), unsafe { sys::$name($($argument),*) })
    };
}

/// As `call!`, for a function that writes its result through its first parameter.
macro_rules! get {
    ($name:ident(_ $(, $argument:expr)*)) => {{
        let mut result = Default::default();
        call!($name(&mut result $(, $argument)*)).map(|()| result)
    }};
}

// It stands here, so that it sees the macros above.
mod calls;

fn handle<T>(pointer: *mut T) -> Handle {
    Handle(pointer as usize)
}

impl Cuda {
    pub fn load() -> Result<Self> {
        // SAFETY: this opens the vendor's library, in a process of its own.
        ensure!(unsafe { sys::is_culib_present() }, "cannot open libcuda: it is not installed");
        call!(cuInit(0))?;
        let version = get!(cuDriverGetVersion(_))?;
        ensure!(version >= OLDEST_DRIVER, "the driver is older than CUDA 12.8");
        let devices = get!(cuDeviceGetCount(_))?;
        ensure!(devices > 0, "CUDA finds no device");
        Ok(Self { version, contexts: (0..devices).map(|_| OnceCell::new()).collect() })
    }

    fn context(&self, device: u32) -> Result<Handle> {
        let retain = || {
            let device = get!(cuDeviceGet(_, device as i32))?;
            get!(cuDevicePrimaryCtxRetain(_, device)).map(handle)
        };
        self.contexts[device as usize].get_or_try_init(retain).copied()
    }
}

impl Runtime for Cuda {
    fn software(&self) -> Software {
        Software::from([("cuda".to_owned(), format!("{}.{}", self.version / 1000, self.version % 1000 / 10))])
    }

    fn library_folder(&self) -> Option<&Path> {
        None
    }

    fn device_count(&self) -> u32 {
        self.contexts.len() as u32
    }

    fn describe(&self, device: u32) -> Result<Description> {
        let device = get!(cuDeviceGet(_, device as i32))?;
        let attribute = |attribute| get!(cuDeviceGetAttribute(_, attribute, device));
        let (mut name, mut address) = ([0u8; 256], [0u8; 32]);
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
        call!(cuDeviceGetPCIBusId(address.as_mut_ptr().cast(), address.len() as i32, device))?;
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let target = format!("sm_{major}{}", attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?);
        use Feature::*;
        let mut lacks =
            vec![HostCoherenceChoice, UncachedHostMemory, FineGrainedMemory, LargeBar, HsaCopy, XccChoice, CuMask];
        lacks.extend((attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)? == 0).then_some(PageableAccess));
        lacks.extend((attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0).then_some(MemoryPool));
        lacks.extend((attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? == 0).then_some(Prefetch));
        lacks.extend((major < 9).then_some(TensorCopy));
        let (clock, width) = (CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
        let gpu = Gpu {
            name: text_in(&name),
            arch: target.clone(),
            cus: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
            xccs: 0,
            dma_engines: 0,
            warp_size: attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)? as u32,
            memory: get!(cuDeviceTotalMem_v2(_, device))? as u64,
            shared_memory: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as u32,
            pci: Some(text_in(&address).to_ascii_lowercase()),
            memory_peak: memory_peak(attribute(clock).unwrap_or(0), attribute(width)?, 2.0),
            lacks,
            ..Gpu::default()
        };
        Ok(Description {
            gpu,
            target,
            clock_khz: CLOCK_KHZ,
            shares_host_memory: attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
        })
    }

    fn peer(&self, from: u32, to: u32) -> Result<Peer> {
        let (own, other) = (get!(cuDeviceGet(_, from as i32))?, get!(cuDeviceGet(_, to as i32))?);
        Ok(Peer { gpu: to, kind: None, hops: 1, peak: None, access: get!(cuDeviceCanAccessPeer(_, own, other))? != 0 })
    }

    fn select(&self, device: u32) -> Result<()> {
        let context = self.context(device)?;
        call!(cuCtxSetCurrent(context.pointer()))
    }

    fn enable_peer(&self, to: u32) -> Result<()> {
        let context = self.context(to)?;
        // SAFETY: the context is the driver's own, and is never released.
        match unsafe { sys::cuCtxEnablePeerAccess(context.pointer(), 0) } {
            CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => Ok(()),
            status => check("cuCtxEnablePeerAccess", status),
        }
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<usize> {
        let attach_global = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        let pinned = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        Ok(match kind {
            MemoryKind::Managed => get!(cuMemAllocManaged(_, bytes, attach_global))? as usize,
            _ if kind.is_gpu() => get!(cuMemAlloc_v2(_, bytes))? as usize,
            _ => get!(cuMemHostAlloc(_, bytes, pinned))? as usize,
        })
    }

    fn export_dmabuf(&self, address: usize, bytes: usize) -> Result<(OwnedFd, u64)> {
        let (page, mut file) = (rustix::param::page_size(), -1);
        let (offset, kind) = (address % page, sys::CUmemRangeHandleType::CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD);
        let (first_page, pages) = ((address - offset) as u64, (offset + bytes).next_multiple_of(page));
        call!(cuMemGetHandleForAddressRange((&raw mut file).cast(), first_page, pages, kind, 0))?;
        // SAFETY: the descriptor is new, and ours.
        Ok((unsafe { OwnedFd::from_raw_fd(file) }, offset as u64))
    }

    fn fabric(&self) -> Fabric {
        // SAFETY: `load` has found the library.
        let library = unsafe { sys::culib() };
        Fabric {
            library,
            prefix: "cu",
            meaning: |library, status| library::written_text(library, "cuGetErrorString", status),
        }
    }

    fn create_stream(&self, cu_mask: &[u32]) -> Result<Handle> {
        ensure!(cu_mask.is_empty(), "CUDA has no CU masks");
        get!(cuStreamCreate(_, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32)).map(handle)
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        call!(cuStreamSynchronize(stream.pointer()))
    }

    fn create_event(&self) -> Result<Handle> {
        get!(cuEventCreate(_, 0)).map(handle)
    }

    fn record(&self, event: Handle, stream: Handle) -> Result<()> {
        call!(cuEventRecord(event.pointer(), stream.pointer()))
    }

    fn elapsed_ms(&self, first: Handle, second: Handle) -> Result<f64> {
        get!(cuEventElapsedTime_v2(_, first.pointer(), second.pointer())).map(f64::from)
    }

    fn compile(&self, source: &CStr, target: &str) -> Result<Vec<u8>> {
        nvrtc::compile(source, target)
    }

    fn load_module(&self, code: &'static [u8]) -> Result<Handle> {
        get!(cuModuleLoadData(_, code.as_ptr().cast())).map(handle)
    }

    fn function(&self, module: Handle, name: &CStr, shared_bytes: u32) -> Result<Handle> {
        let function = get!(cuModuleGetFunction(_, module.pointer(), name.as_ptr()))?;
        if shared_bytes > 0 {
            let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            call!(cuFuncSetAttribute(function, attribute, shared_bytes as i32))?;
        }
        Ok(handle(function))
    }

    unsafe fn free(&self, kind: MemoryKind, address: usize) -> Result<()> {
        if kind.is_gpu() { call!(cuMemFree_v2(address as u64)) } else { call!(cuMemFreeHost(address as _)) }
    }

    unsafe fn launch(&self, function: Handle, stream: Handle, grid: Grid, mut argument: *mut c_void) -> Result<()> {
        let (Grid { blocks, threads, shared_bytes }, stream) = (grid, stream.pointer());
        call!(cuLaunchKernel(
            function.pointer(),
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
        ))
    }

    unsafe fn copy(&self, stream: Handle, Copy { to, from, bytes }: Copy, _by_engine: bool) -> Result<()> {
        call!(cuMemcpyAsync(to as u64, from as u64, bytes, stream.pointer()))
    }

    unsafe fn copy_batch(&self, stream: Handle, batch: &Batch) -> Result<()> {
        let nowhere = sys::CUmemLocation { type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_INVALID, id: 0 };
        let order = sys::CUmemcpySrcAccessOrder::CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
        let mut attributes =
            sys::CUmemcpyAttributes { srcAccessOrder: order, srcLocHint: nowhere, dstLocHint: nowhere, flags: 0 };
        let (([to, from, bytes], count), mut first_copy) = (batch.lists(), 0);
        if self.version < SECOND_BATCH_CALL_SINCE {
            let (stream, mut failed_copy) = (stream.pointer(), 0);
            // SAFETY: the signature is that of the header, and the pointers are as for the newer call.
            let status = unsafe {
                let call = sys::culib().get::<FirstBatchCall>(b"cuMemcpyBatchAsync")?;
                call(to, from, bytes, count, &mut attributes, &mut first_copy, 1, &mut failed_copy, stream)
            };
            return check("cuMemcpyBatchAsync", status);
        }
        call!(cuMemcpyBatchAsync_v2(
            to.cast(),
            from.cast(),
            bytes,
            count,
            &mut attributes,
            &mut first_copy,
            1,
            stream.pointer()
        ))
    }
}
