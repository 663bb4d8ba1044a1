//! Executor `T`: a block of `kernels/tensor.hip` for each sub-executor.

use anyhow::Result;

use super::context::{PlacedTransfer, RunContext};
use super::gated_stream::GatedStream;
use super::launch;
use super::pieces::pieces;
use super::work::WorkList;
use crate::model::options::{BLOCK_BYTES, GFX_BLOCK_ORDER, TDM_BLOCK_ORDER, TDM_BLOCK_SIZE, TDM_LDS_BYTES};
use crate::sys::gpu::Grid;
use crate::sys::gpu::kernels::{TensorArgs, Variant};

pub fn prepare<'a>(context: &'a RunContext<'a>, group: &[&PlacedTransfer<'_>]) -> Result<WorkList<'a>> {
    let (options, gpu, passes) = (context.options, launch::gpu_of(context, group[0])?, context.passes);
    let staging_bytes =
        Some(options.count(TDM_LDS_BYTES) as u32).filter(|bytes| *bytes > 0).unwrap_or(gpu.shared_memory);
    let block_order = options.get(TDM_BLOCK_ORDER).map_or(options.count(GFX_BLOCK_ORDER), |order| order as usize);
    let tasks_of = |placed: &PlacedTransfer<'_>| {
        let pieces = pieces(placed.words(), placed.subexecs, options.count(BLOCK_BYTES) / 4);
        pieces.map(|piece| launch::task(&placed.sources, &placed.destinations, piece)).collect()
    };
    launch::streams(context, group, gpu, block_order, tasks_of, |spec, tasks| {
        let device = context.hardware.gpu(spec.gpu)?;
        let kernel = device.kernel(Variant::Tensor, staging_bytes)?;
        let grid = Grid {
            blocks: tasks.len() as u32,
            threads: options.count(TDM_BLOCK_SIZE) as u32,
            shared_bytes: staging_bytes,
        };
        let tasks = device.scratch(tasks)?.address_of(0);
        GatedStream::new(context, spec, move |stream, stamps, _| {
            // SAFETY: the tasks name buffers that the stream keeps until it is idle; the rest is scratch memory.
            unsafe { stream.launch(kernel, grid, TensorArgs { tasks, stamps, passes, staging_bytes }) }
        })
    })
}
