//! The calls over HIP.

use std::ffi::c_int;
use std::ptr::null_mut;

use anyhow::Result;

use super::{COPY_DEFAULT, Hip};
use crate::sys::gpu::arguments::{Copy, Handle, IpcHandle, Pitched, Volume};
use crate::sys::gpu::calls::Calls;
use crate::sys::gpu::hip_api::{Copy3d, PitchedPointer};

const CPU_DEVICE: c_int = -1;
const REGISTER_DEFAULT: u32 = 0;
const IPC_ENABLES_PEER_ACCESS: u32 = 1;
const CAPTURE_THREAD_LOCAL: u32 = 1;

fn pointer(Pitched { address, pitch }: Pitched, Volume { width, height, .. }: Volume) -> PitchedPointer {
    PitchedPointer { address, pitch, width, height }
}

impl Calls for Hip {
    fn destroy_stream(&self, stream: Handle) -> Result<()> {
        call!(self, hipStreamDestroy(stream))
    }

    fn free_memory(&self) -> Result<u64> {
        get!(self, hipMemGetInfo(_, &mut 0)).map(|free| free as u64)
    }

    unsafe fn copy_blocking(&self, Copy { to, from, bytes }: Copy) -> Result<()> {
        call!(self, hipMemcpy(to, from, bytes, COPY_DEFAULT))
    }

    unsafe fn copy_peer(&self, stream: Handle, Copy { to, from, bytes }: Copy, gpus: [u32; 2]) -> Result<()> {
        call!(self, hipMemcpyPeerAsync(to, gpus[0] as c_int, from, gpus[1] as c_int, bytes, stream))
    }

    unsafe fn copy_rect(&self, stream: Option<Handle>, to: Pitched, from: Pitched, extent: Volume) -> Result<()> {
        let (Volume { width, height, depth }, kind) = (extent, COPY_DEFAULT);
        let (source, destination) = (pointer(from, extent), pointer(to, extent));
        let copy =
            Copy3d { source_array_and_place: [0; 4], source, array_and_place: [0; 4], destination, extent, kind };
        let (Pitched { address: to, pitch: to_pitch }, Pitched { address: from, pitch }) = (to, from);
        match (stream, depth) {
            (None, 1) => call!(self, hipMemcpy2D(to, to_pitch, from, pitch, width, height, kind)),
            (Some(stream), 1) => call!(self, hipMemcpy2DAsync(to, to_pitch, from, pitch, width, height, kind, stream)),
            (None, _) => call!(self, hipMemcpy3D(&copy)),
            (Some(stream), _) => call!(self, hipMemcpy3DAsync(&copy, stream)),
        }
    }

    unsafe fn fill(&self, stream: Option<Handle>, address: usize, bytes: usize, value: u8) -> Result<()> {
        match stream {
            None => call!(self, hipMemset(address, value.into(), bytes)),
            Some(stream) => call!(self, hipMemsetAsync(address, value.into(), bytes, stream)),
        }
    }

    unsafe fn fill_rect(&self, stream: Option<Handle>, to: Pitched, extent: Volume, value: u8) -> Result<()> {
        let (Pitched { address, pitch }, Volume { width, height, depth }, value) = (to, extent, value.into());
        match (stream, depth) {
            (None, 1) => call!(self, hipMemset2D(address, pitch, value, width, height)),
            (Some(stream), 1) => call!(self, hipMemset2DAsync(address, pitch, value, width, height, stream)),
            (None, _) => call!(self, hipMemset3D(pointer(to, extent), value, extent)),
            (Some(stream), _) => call!(self, hipMemset3DAsync(pointer(to, extent), value, extent, stream)),
        }
    }

    unsafe fn prefetch(&self, stream: Handle, address: usize, bytes: usize, gpu: Option<u32>) -> Result<()> {
        call!(self, hipMemPrefetchAsync(address, bytes, gpu.map_or(CPU_DEVICE, |gpu| gpu as c_int), stream))
    }

    fn allocate_from_pool(&self, stream: Handle, bytes: usize) -> Result<usize> {
        get!(self, hipMallocAsync(_, bytes, stream))
    }

    unsafe fn free_to_pool(&self, stream: Handle, address: usize) -> Result<()> {
        call!(self, hipFreeAsync(address, stream))
    }

    unsafe fn register(&self, address: usize, bytes: usize) -> Result<()> {
        call!(self, hipHostRegister(address, bytes, REGISTER_DEFAULT))
    }

    unsafe fn unregister(&self, address: usize) -> Result<()> {
        call!(self, hipHostUnregister(address))
    }

    fn export_ipc(&self, address: usize) -> Result<IpcHandle> {
        get!(self, hipIpcGetMemHandle(_, address))
    }

    fn open_ipc(&self, handle: IpcHandle) -> Result<usize> {
        get!(self, hipIpcOpenMemHandle(_, handle, IPC_ENABLES_PEER_ACCESS))
    }

    unsafe fn close_ipc(&self, address: usize) -> Result<()> {
        call!(self, hipIpcCloseMemHandle(address))
    }

    fn begin_capture(&self, stream: Handle) -> Result<()> {
        call!(self, hipStreamBeginCapture(stream, CAPTURE_THREAD_LOCAL))
    }

    fn end_capture(&self, stream: Handle) -> Result<Handle> {
        let mut graph = Handle::default();
        call!(self, hipStreamEndCapture(stream, &mut graph))?;
        let ready = get!(self, hipGraphInstantiate(_, graph, null_mut(), null_mut(), 0));
        call!(self, hipGraphDestroy(graph)).and(ready)
    }

    unsafe fn launch_graph(&self, graph: Handle, stream: Handle) -> Result<()> {
        call!(self, hipGraphLaunch(graph, stream))
    }

    fn destroy_graph(&self, graph: Handle) -> Result<()> {
        call!(self, hipGraphExecDestroy(graph))
    }
}
