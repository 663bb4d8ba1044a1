//! What executors `G` and `T` share: tasks for sub-executors, and their arrangement in launches.

use std::ops::Range;

use anyhow::Result;
use bytemuck::Zeroable;

use super::context::{PlacedTransfer, RunContext};
use super::gated_stream::{GatedStream, StampOwner, StreamSpec, Timer};
use super::work::WorkList;
use crate::memory::Buffer;
use crate::model::machine::Gpu;
use crate::model::options::{CU_MASK, USE_SINGLE_STREAM};
use crate::sys::gpu::kernels::Task;

const INTERLEAVED: usize = 1;
const RANDOM: usize = 2;

/// A task for a sub-executor that works alone on `piece`.
pub fn task(sources: &[Buffer], destinations: &[Buffer], piece: Range<usize>) -> Task {
    let starts = |buffers: &[Buffer]| {
        std::array::from_fn(|at| buffers.get(at).map_or(0, |buffer| (buffer.address() + piece.start * 4) as u64))
    };
    Task {
        sources: starts(sources),
        destinations: starts(destinations),
        floats: piece.len() as u64,
        source_count: sources.len() as u32,
        destination_count: destinations.len() as u32,
        team_size: 1,
        xcc: -1,
        ..Task::zeroed()
    }
}

/// HIP numbers the bits of a mask across the XCCs first.
pub fn cu_mask(context: &RunContext<'_>, gpu: &Gpu) -> Vec<u32> {
    let (xccs, mut words) = (gpu.xccs.max(1) as usize, Vec::new());
    for bit in context.options.list(CU_MASK).iter().flat_map(|cu| (0..xccs).map(move |xcc| *cu as usize * xccs + xcc)) {
        words.resize(words.len().max(bit / 32 + 1).max(gpu.cus.div_ceil(32) as usize), 0);
        words[bit / 32] |= 1 << (bit % 32);
    }
    words
}

/// One launch for the whole group, or one for each transfer. `make_stream` makes a launch from its tasks.
pub fn streams<'a>(
    context: &'a RunContext<'a>,
    group: &[&PlacedTransfer<'_>],
    gpu: &Gpu,
    block_order: usize,
    tasks_of: impl Fn(&PlacedTransfer<'_>) -> Vec<Task>,
    make_stream: impl Fn(StreamSpec, &[Task]) -> Result<GatedStream<'a>>,
) -> Result<WorkList<'a>> {
    let shares_stream = context.options.is_on(USE_SINGLE_STREAM);
    let mut streams = WorkList::new();
    for launch in group.chunks(if shares_stream { group.len() } else { 1 }) {
        let numbered = launch.iter().flat_map(|placed| {
            let owner = StampOwner { transfer: placed.position, repeats: context.passes, is_timed: true };
            tasks_of(placed).into_iter().enumerate().map(move |(number, task)| (number, owner, task))
        });
        let mut numbered: Vec<(usize, StampOwner, Task)> = numbered.collect();
        match block_order {
            INTERLEAVED => numbered.sort_by_key(|(number, ..)| *number),
            // Always the same shuffle, so that results compare.
            RANDOM => fastrand::Rng::with_seed(0).shuffle(&mut numbered),
            _ => {}
        }
        let (owners, tasks): (Vec<StampOwner>, Vec<Task>) =
            numbered.into_iter().map(|(_, owner, task)| (owner, task)).unzip();
        let spec = StreamSpec {
            gpu: launch[0].transfer.route.exe.index,
            cu_mask: cu_mask(context, gpu),
            timer: Timer::of_launch(context, launch[0].position),
            owners,
            buffers: launch.iter().flat_map(|placed| placed.buffers()).collect(),
        };
        streams.push(Box::new(make_stream(spec, &tasks)?));
    }
    Ok(streams)
}

/// The planned GPU of a transfer's executor.
pub fn gpu_of<'a>(context: &RunContext<'a>, placed: &PlacedTransfer<'_>) -> Result<&'a Gpu> {
    let device = placed.transfer.route.exe.device();
    context.hardware.machine.gpu(device).ok_or_else(|| anyhow::anyhow!("there is no {device}"))
}
