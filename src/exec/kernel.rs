//! Executor `G`: a block or a warp of `kernels/transfer.hip` for each sub-executor.

use anyhow::Result;

use super::context::{PlacedTransfer, RunContext};
use super::gated_stream::{GatedStream, StreamSpec};
use super::launch;
use super::pieces::pieces;
use super::work::WorkList;
use crate::memory::Buffer;
use crate::model::link::LinkClass;
use crate::model::machine::Gpu;
use crate::model::options::*;
use crate::sys::gpu::Grid;
use crate::sys::gpu::kernels::{Task, TransferArgs, TransferVariant, Variant};

const GENERAL_KERNEL: i64 = 0;
const NON_TEMPORAL_LOADS_AND_STORES: i64 = 3;
/// Which of unroll step, warp and team member moves fastest through memory, next and slowest, for each wave order.
const WAVE_ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];

pub fn prepare<'a>(context: &'a RunContext<'a>, group: &[&PlacedTransfer<'_>]) -> Result<WorkList<'a>> {
    let gpu = launch::gpu_of(context, group[0])?;
    let variant = variant(context, gpu, group);
    let tasks_of = |placed: &PlacedTransfer<'_>| tasks(context, gpu, variant, placed, &placed.sources);
    launch::streams(context, group, gpu, context.options.count(GFX_BLOCK_ORDER), tasks_of, |spec, tasks| {
        on_stream(context, gpu, variant, spec, &[tasks])
    })
}

pub fn variant(context: &RunContext<'_>, gpu: &Gpu, group: &[&PlacedTransfer<'_>]) -> TransferVariant {
    let options = context.options;
    // AMD's published HBM figures are reached with non-temporal accesses.
    let saturates_hbm = gpu.arch.starts_with("gfx")
        && group.iter().all(|placed| {
            placed.transfer.default_shape && context.hardware.machine.class(placed.transfer) == LinkClass::Local
        });
    let only_copies = group.iter().all(|placed| {
        placed.transfer.route.dsts.len() <= 1 && (placed.sources.len() <= 1 || placed.transfer.probe.is_some())
    });
    TransferVariant {
        block_size: options.count(GFX_BLOCK_SIZE) as u32,
        unroll: options.get(GFX_UNROLL).map_or(gpu.default_unroll(), |stated| stated as u32),
        word_floats: options.count(GFX_WORD_SIZE) as u32,
        non_temporal: options.get(GFX_TEMPORAL).unwrap_or(if saturates_hbm { NON_TEMPORAL_LOADS_AND_STORES } else { 0 })
            as u32,
        warp_subexecs: options.is_on(GFX_SE_TYPE),
        copy_only: only_copies && options.get(GFX_KERNEL) != Some(GENERAL_KERNEL),
    }
}

fn xcc(context: &RunContext<'_>, placed: &PlacedTransfer<'_>) -> Option<u32> {
    let route = &placed.transfer.route;
    let gpus = context.hardware.machine.count(route.exe.rank, route.exe.kind.indexed_by());
    route.exe.sub.or_else(|| match route.dsts[..] {
        [only] if only.kind.is_gpu() => context
            .options
            .list(XCC_PREF_TABLE)
            .get(route.exe.index as usize * gpus + only.index as usize)
            .map(|xcc| *xcc as u32),
        _ => None,
    })
}

pub fn tasks(
    context: &RunContext<'_>,
    gpu: &Gpu,
    variant: TransferVariant,
    placed: &PlacedTransfer<'_>,
    sources: &[Buffer],
) -> Vec<Task> {
    let options = context.options;
    let is_one_team = options.get(GFX_SINGLE_TEAM).map_or(placed.transfer.default_shape, |switch| switch != 0);
    let warps = if variant.warp_subexecs { 1 } else { variant.block_size / gpu.warp_size };
    // A team member that would not get even one word for each thread is left out, as an idle sub-executor is.
    let team_size = (placed.words().div_ceil((warps * gpu.warp_size * variant.word_floats) as usize))
        .min(placed.subexecs as usize) as u32;
    let (shares, team_size): (Vec<_>, u32) = if is_one_team {
        ((0..team_size).map(|member| (0..placed.words(), member)).collect(), team_size)
    } else {
        (pieces(placed.words(), placed.subexecs, options.count(BLOCK_BYTES) / 4).map(|piece| (piece, 0)).collect(), 1)
    };
    let (extents, mut strides, mut rows) = ([variant.unroll, warps, team_size], [0; 3], 1);
    for axis in WAVE_ORDERS[options.count(GFX_WAVE_ORDER)] {
        strides[axis] = rows;
        rows *= extents[axis];
    }
    let ([unroll_stride, warp_stride, member_stride], xcc) =
        (strides, xcc(context, placed).map_or(-1, |xcc| xcc as i32));
    let tasks = shares.into_iter().map(|(piece, member)| {
        let alone = launch::task(sources, &placed.destinations, piece);
        Task { member, team_size, unroll_stride, warp_stride, member_stride, fill: placed.fill, xcc, ..alone }
    });
    tasks.collect()
}

/// A launch that takes the next of `rotation`'s lists of tasks with each sample.
pub fn on_stream<'a>(
    context: &'a RunContext<'a>,
    gpu: &Gpu,
    variant: TransferVariant,
    spec: StreamSpec,
    rotation: &[&[Task]],
) -> Result<GatedStream<'a>> {
    let device = context.hardware.gpu(spec.gpu)?;
    let kernel = device.kernel(Variant::Transfer(variant), 0)?;
    let lists = rotation.iter().map(|tasks| device.scratch(tasks)).collect::<Result<Vec<_>>>()?;
    let copies = if rotation[0].iter().any(|task| task.xcc >= 0) { gpu.xccs.max(1) } else { 1 };
    let (task_count, passes) = (rotation[0].len() as u32, context.passes);
    let per_block = if variant.warp_subexecs { variant.block_size / gpu.warp_size } else { 1 };
    let grid = Grid { blocks: task_count.div_ceil(per_block) * copies, threads: variant.block_size, shared_bytes: 0 };
    GatedStream::new(context, spec, move |stream, stamps, sample| {
        let tasks = lists[sample % lists.len()].address_of(0);
        // SAFETY: the tasks name buffers that the stream keeps until it is idle; the rest is scratch memory.
        unsafe { stream.launch(kernel, grid, TransferArgs { tasks, stamps, task_count, copies, passes, unused: 0 }) }
    })
}
