//! The probes `hbm`, `empty` and `wallclock`.

use anyhow::Result;

use super::context::{PlacedTransfer, RunContext};
use super::gated_stream::{GatedStream, StampOwner, StreamSpec, Timer, ticks_per_ms};
use super::{kernel, launch};
use crate::model::options::*;
use crate::model::transfer::Probe;
use crate::sys::gpu::Grid;
use crate::sys::gpu::kernels::{EmptyArgs, Task, TimestampsArgs, Variant, WallclockArgs};

const MEETING_PATIENCE_MS: f64 = 1000.0;

pub fn prepare<'a>(context: &'a RunContext<'a>, probe: Probe, placed: &PlacedTransfer<'_>) -> Result<GatedStream<'a>> {
    let (options, gpu, index) = (context.options, launch::gpu_of(context, placed)?, placed.transfer.route.exe.index);
    let device = context.hardware.gpu(index)?;
    let spec = |timer, stamps, repeats| StreamSpec {
        gpu: index,
        cu_mask: launch::cu_mask(context, gpu),
        timer,
        owners: vec![StampOwner { transfer: placed.position, repeats, is_timed: true }; stamps],
        buffers: placed.buffers().collect(),
    };
    match probe {
        Probe::Hbm => {
            let variant = kernel::variant(context, gpu, &[placed]);
            let lists: Vec<Vec<Task>> =
                placed.sources.chunks(1).map(|source| kernel::tasks(context, gpu, variant, placed, source)).collect();
            let rotation: Vec<&[Task]> = lists.iter().map(Vec::as_slice).collect();
            let timer = Timer::of_launch(context, placed.position);
            kernel::on_stream(context, gpu, variant, spec(timer, lists[0].len(), context.passes), &rotation)
        }
        Probe::Empty => {
            let (kernel, launches) = (device.kernel(Variant::Latency, 0)?, options.count(BATCH_SIZE) as u32);
            let grid = Grid { blocks: placed.subexecs, threads: options.count(GFX_BLOCK_SIZE) as u32, shared_bytes: 0 };
            GatedStream::new(
                context,
                spec(Timer::of_stream(context, placed.position, launches.max(1)), 0, launches),
                move |stream, _, _| {
                    // SAFETY: the kernel touches no memory.
                    (0..launches).try_for_each(|_| unsafe { stream.launch(kernel, grid, EmptyArgs { unused: 0 }) })
                },
            )
        }
        Probe::Wallclock if options.is_on(NUM_TIMESTAMPS) => {
            let (kernel, readings) = (device.kernel(Variant::Latency, 0)?, options.count(NUM_TIMESTAMPS) as u32);
            let grid = Grid { blocks: 1, threads: 1, shared_bytes: 0 };
            GatedStream::new(context, spec(Timer::Stamps, 1, readings), move |stream, stamps, _| {
                // SAFETY: the kernel touches only its stamp, which is scratch memory.
                unsafe { stream.launch(kernel, grid, TimestampsArgs { stamps, readings: readings.into() }) }
            })
        }
        Probe::Wallclock => {
            let blocks =
                if options.is_on(USE_BLOCKCOUNT) { options.count(USE_BLOCKCOUNT) as u32 } else { gpu.xccs.max(1) };
            let (kernel, grid) = (device.kernel(Variant::Latency, 0)?, Grid { blocks, threads: 1, shared_bytes: 0 });
            let clock_khz = ticks_per_ms(context, device)?;
            context.details.borrow_mut().clock_khz = Some(clock_khz);
            let (patience_ticks, ignored_xccs) =
                ((MEETING_PATIENCE_MS * clock_khz) as u64, options.count(XCC_MASK) as u32);
            let parties = if options.is_on(USE_BARRIER) { blocks } else { 1 };
            GatedStream::new(context, spec(Timer::Stamps, blocks as usize, 1), move |stream, stamps, _| {
                // SAFETY: the kernel touches only its stamps, which are scratch memory.
                unsafe { stream.launch(kernel, grid, WallclockArgs { stamps, patience_ticks, ignored_xccs, parties }) }
            })
        }
    }
}
