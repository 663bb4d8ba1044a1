//! The calls over CUDA's driver API.

use std::ptr::{null, null_mut};

use anyhow::Result;
use cudarc::driver::sys::{self, CUmemLocationType, CUmemorytype};

use super::{Cuda, check, handle};
use crate::sys::gpu::arguments::{Copy, Handle, IpcHandle, Pitched, Volume};
use crate::sys::gpu::calls::Calls;

/// The driver tells from each address where its memory lies.
fn copy_3d(to: Pitched, from: Pitched, Volume { width, height, depth }: Volume) -> sys::CUDA_MEMCPY3D {
    sys::CUDA_MEMCPY3D {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        srcHost: null(),
        srcDevice: from.address as u64,
        srcArray: null_mut(),
        reserved0: null_mut(),
        srcPitch: from.pitch,
        srcHeight: height,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        dstHost: null_mut(),
        dstDevice: to.address as u64,
        dstArray: null_mut(),
        reserved1: null_mut(),
        dstPitch: to.pitch,
        dstHeight: height,
        WidthInBytes: width,
        Height: height,
        Depth: depth,
    }
}

impl Calls for Cuda {
    fn destroy_stream(&self, stream: Handle) -> Result<()> {
        call!(cuStreamDestroy_v2(stream.pointer()))
    }

    fn free_memory(&self) -> Result<u64> {
        get!(cuMemGetInfo_v2(_, &mut 0)).map(|free| free as u64)
    }

    unsafe fn copy_blocking(&self, Copy { to, from, bytes }: Copy) -> Result<()> {
        call!(cuMemcpy(to as u64, from as u64, bytes))
    }

    unsafe fn copy_peer(&self, stream: Handle, Copy { to, from, bytes }: Copy, gpus: [u32; 2]) -> Result<()> {
        let (receiver, sender) = (self.context(gpus[0])?.pointer(), self.context(gpus[1])?.pointer());
        call!(cuMemcpyPeerAsync(to as u64, receiver, from as u64, sender, bytes, stream.pointer()))
    }

    // The 2D call may refuse a pitch that the driver did not choose, so one slice takes the 3D call too.
    unsafe fn copy_rect(&self, stream: Option<Handle>, to: Pitched, from: Pitched, extent: Volume) -> Result<()> {
        let copy = copy_3d(to, from, extent);
        match stream {
            None => call!(cuMemcpy3D_v2(&copy)),
            Some(stream) => call!(cuMemcpy3DAsync_v2(&copy, stream.pointer())),
        }
    }

    unsafe fn fill(&self, stream: Option<Handle>, address: usize, bytes: usize, value: u8) -> Result<()> {
        match stream {
            None => call!(cuMemsetD8_v2(address as u64, value, bytes)),
            Some(stream) => call!(cuMemsetD8Async(address as u64, value, bytes, stream.pointer())),
        }
    }

    // The driver has no 3D fill, and slices follow each other without a gap.
    unsafe fn fill_rect(&self, stream: Option<Handle>, to: Pitched, extent: Volume, value: u8) -> Result<()> {
        let (address, rows) = (to.address as u64, extent.height * extent.depth);
        match stream {
            None => call!(cuMemsetD2D8_v2(address, to.pitch, value, extent.width, rows)),
            Some(stream) => call!(cuMemsetD2D8Async(address, to.pitch, value, extent.width, rows, stream.pointer())),
        }
    }

    unsafe fn prefetch(&self, stream: Handle, address: usize, bytes: usize, gpu: Option<u32>) -> Result<()> {
        let location = match gpu {
            Some(gpu) => sys::CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: gpu as i32 },
            None => sys::CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST, id: 0 },
        };
        call!(cuMemPrefetchAsync_v2(address as u64, bytes, location, 0, stream.pointer()))
    }

    fn allocate_from_pool(&self, stream: Handle, bytes: usize) -> Result<usize> {
        get!(cuMemAllocAsync(_, bytes, stream.pointer())).map(|address| address as usize)
    }

    unsafe fn free_to_pool(&self, stream: Handle, address: usize) -> Result<()> {
        call!(cuMemFreeAsync(address as u64, stream.pointer()))
    }

    unsafe fn register(&self, address: usize, bytes: usize) -> Result<()> {
        call!(cuMemHostRegister_v2(address as _, bytes, sys::CU_MEMHOSTREGISTER_PORTABLE))
    }

    unsafe fn unregister(&self, address: usize) -> Result<()> {
        call!(cuMemHostUnregister(address as _))
    }

    fn export_ipc(&self, address: usize) -> Result<IpcHandle> {
        let mut exported = IpcHandle::default();
        call!(cuIpcGetMemHandle((&raw mut exported).cast(), address as u64)).map(|()| exported)
    }

    fn open_ipc(&self, IpcHandle(words): IpcHandle) -> Result<usize> {
        let exported = sys::CUipcMemHandle { reserved: bytemuck::cast(words) };
        let flags = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        get!(cuIpcOpenMemHandle_v2(_, exported, flags)).map(|address| address as usize)
    }

    unsafe fn close_ipc(&self, address: usize) -> Result<()> {
        call!(cuIpcCloseMemHandle(address as u64))
    }

    fn begin_capture(&self, stream: Handle) -> Result<()> {
        call!(cuStreamBeginCapture_v2(stream.pointer(), sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
    }

    fn end_capture(&self, stream: Handle) -> Result<Handle> {
        let mut graph = null_mut();
        call!(cuStreamEndCapture(stream.pointer(), &mut graph))?;
        let ready = get!(cuGraphInstantiateWithFlags(_, graph, 0)).map(handle);
        call!(cuGraphDestroy(graph)).and(ready)
    }

    unsafe fn launch_graph(&self, graph: Handle, stream: Handle) -> Result<()> {
        call!(cuGraphLaunch(graph.pointer(), stream.pointer()))
    }

    fn destroy_graph(&self, graph: Handle) -> Result<()> {
        call!(cuGraphExecDestroy(graph.pointer()))
    }
}
