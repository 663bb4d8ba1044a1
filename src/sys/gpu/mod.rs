//! HIP and CUDA behind one thin trait, and safe handles on top of it.

mod arguments;
mod call_stream;
mod calls;
mod code_store;
mod cuda;
mod current;
mod device;
pub mod fabric;
mod hip;
mod hip_api;
pub mod hipfile;
mod hiprtc;
pub mod hsa;
pub mod kernels;
pub(super) mod library;
mod nvrtc;
mod rocm;
mod runtime;
mod scratch;
mod stream;

use std::path::Path;

use anyhow::{Result, anyhow};

pub use self::arguments::{Copy, Handle, IpcHandle, Pitched, Volume};
pub use self::call_stream::{CallStream, Graph, Lease, Operation};
pub use self::code_store::CodeStore;
pub use self::device::{Allocation, GpuDevice, Gpus};
pub use self::runtime::{Batch, Description, Grid, Runtime};
pub use self::scratch::Scratch;
pub use self::stream::Stream;

/// The first runtime that has a device. With `rocm`, that one or none.
pub fn load(rocm: Option<&Path>) -> Result<&'static dyn Runtime> {
    let no_hip = match hip::Hip::load(rocm) {
        Ok(hip) => return Ok(Box::leak(Box::new(hip))),
        Err(error) if rocm.is_some() => return Err(error),
        Err(error) => error,
    };
    match cuda::Cuda::load() {
        Ok(cuda) => Ok(Box::leak(Box::new(cuda))),
        Err(no_cuda) => Err(anyhow!("no GPU runtime works (HIP: {no_hip:#}; CUDA: {no_cuda:#})")),
    }
}
