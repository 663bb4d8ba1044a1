//! The probes `hbm`, `empty` and `wallclock`.

use anyhow::Result;

use super::lane::{Lane, LaneSpec, Owner, Timer, ticks_per_ms};
use super::{Context, Placed, kernel, launch};
use crate::model::options::{BATCH_SIZE, GFX_BLOCK_SIZE, XCC_MASK};
use crate::model::transfer::Probe;
use crate::sys::gpu::Grid;
use crate::sys::gpu::kernels::{Empty, Task, Variant, Wallclock};

const MEETING_PATIENCE_MS: f64 = 1000.0;

pub fn prepare<'a>(context: &'a Context<'a>, probe: Probe, placed: &Placed<'_>) -> Result<Lane<'a>> {
    let (options, gpu, index) = (context.options, launch::gpu_of(context, placed)?, placed.transfer.route.exe.index);
    let device = context.hardware.gpu(index)?;
    let spec = |timer, stamps, repeats| LaneSpec {
        gpu: index,
        cu_mask: launch::cu_mask(context, gpu),
        timer,
        owners: vec![Owner { transfer: placed.position, repeats, is_timed: true }; stamps],
        buffers: placed.buffers().collect(),
    };
    match probe {
        Probe::Hbm => {
            let variant = kernel::variant(context, gpu, &[placed]);
            let lists: Vec<Vec<Task>> =
                placed.sources.chunks(1).map(|source| kernel::tasks(context, gpu, variant, placed, source)).collect();
            let rotation: Vec<&[Task]> = lists.iter().map(Vec::as_slice).collect();
            kernel::lane(context, gpu, variant, spec(Timer::Stamps, lists[0].len(), context.passes), &rotation)
        }
        Probe::Empty => {
            let (kernel, launches) = (device.kernel(Variant::Latency, 0)?, options.count(BATCH_SIZE) as u32);
            let grid = Grid { blocks: placed.subexecs, threads: options.count(GFX_BLOCK_SIZE) as u32, shared_bytes: 0 };
            Lane::new(
                context,
                spec(Timer::of_stream(context, placed.position, launches), 0, launches),
                move |stream, _, _| {
                    // SAFETY: the kernel touches no memory.
                    (0..launches).try_for_each(|_| unsafe { stream.launch(kernel, grid, Empty { unused: 0 }) })
                },
            )
        }
        Probe::Wallclock => {
            let (kernel, grid) =
                (device.kernel(Variant::Latency, 0)?, Grid { blocks: gpu.xccs.max(1), threads: 1, shared_bytes: 0 });
            let (patience_ticks, ignored_xccs) =
                ((MEETING_PATIENCE_MS * ticks_per_ms(context, device)?) as u64, options.count(XCC_MASK) as u32);
            Lane::new(context, spec(Timer::Stamps, grid.blocks as usize, 1), move |stream, stamps, _| {
                // SAFETY: the kernel touches only its stamps, which are scratch memory.
                unsafe { stream.launch(kernel, grid, Wallclock { stamps, patience_ticks, ignored_xccs, unused: 0 }) }
            })
        }
    }
}
