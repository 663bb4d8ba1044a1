//! The part of the runtime trait that only calls need.

use anyhow::Result;

use super::arguments::{Copy, Handle, IpcHandle, Pitched, Volume};

/// Where a call takes a stream or none, none asks for its blocking form.
///
/// # Safety
/// Every unsafe method needs the memory that it names to be allocated, and out of the CPU's use until the work is done.
#[allow(clippy::missing_safety_doc)]
pub trait Calls {
    fn destroy_stream(&self, stream: Handle) -> Result<()>;
    /// The bytes that no process holds.
    fn free_memory(&self) -> Result<u64>;

    unsafe fn copy_blocking(&self, copy: Copy) -> Result<()>;
    /// `gpus` are those of the destination and of the source.
    unsafe fn copy_peer(&self, stream: Handle, copy: Copy, gpus: [u32; 2]) -> Result<()>;
    unsafe fn copy_rect(&self, stream: Option<Handle>, to: Pitched, from: Pitched, extent: Volume) -> Result<()>;
    unsafe fn fill(&self, stream: Option<Handle>, address: usize, bytes: usize, value: u8) -> Result<()>;
    unsafe fn fill_rect(&self, stream: Option<Handle>, to: Pitched, extent: Volume, value: u8) -> Result<()>;
    /// Without a GPU, to the host.
    unsafe fn prefetch(&self, stream: Handle, address: usize, bytes: usize, gpu: Option<u32>) -> Result<()>;

    fn allocate_from_pool(&self, stream: Handle, bytes: usize) -> Result<usize>;
    unsafe fn free_to_pool(&self, stream: Handle, address: usize) -> Result<()>;
    unsafe fn register(&self, address: usize, bytes: usize) -> Result<()>;
    unsafe fn unregister(&self, address: usize) -> Result<()>;
    fn export_ipc(&self, address: usize) -> Result<IpcHandle>;
    fn open_ipc(&self, handle: IpcHandle) -> Result<usize>;
    unsafe fn close_ipc(&self, address: usize) -> Result<()>;

    /// Until `end_capture`, this thread's calls on the stream are recorded and not made.
    fn begin_capture(&self, stream: Handle) -> Result<()>;
    /// The graph, ready to launch.
    fn end_capture(&self, stream: Handle) -> Result<Handle>;
    unsafe fn launch_graph(&self, graph: Handle, stream: Handle) -> Result<()>;
    fn destroy_graph(&self, graph: Handle) -> Result<()>;
}
