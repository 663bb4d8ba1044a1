//! Pingpongs. All sides on one GPU are blocks of one launch, so none can wait in a queue behind another.

use std::collections::BTreeMap;

use anyhow::Result;

use super::context::{PlacedTransfer, RunContext};
use super::gated_stream::{GatedStream, StampOwner, StreamSpec, Timer};
use super::work::WorkList;
use crate::model::options::{PNP_FLAG_BUFFER, PNP_SPIN_LIMIT, PNP_STRIDE};
use crate::sys::gpu::Grid;
use crate::sys::gpu::kernels::{PingpongArgs, Player, Variant};

pub fn prepare<'a>(context: &'a RunContext<'a>, pingpongs: &[&PlacedTransfer<'_>]) -> Result<WorkList<'a>> {
    let mut by_gpu: BTreeMap<u32, (StreamSpec, Vec<Player>)> = BTreeMap::new();
    for placed in pingpongs {
        let (laps, mut sources) = (placed.transfer.laps, placed.sources.iter());
        for (side, route) in placed.transfer.routes().enumerate() {
            let source = route.srcs.first().and_then(|_| sources.next()).map_or(0, |source| source.address() as u64);
            if !context.team.is_own(route.exe.rank) {
                continue;
            }
            let gpu = route.exe.index;
            let empty =
                StreamSpec { gpu, cu_mask: Vec::new(), timer: Timer::Stamps, owners: Vec::new(), buffers: Vec::new() };
            let (spec, players) = by_gpu.entry(gpu).or_insert((empty, Vec::new()));
            let [own_flags, other_flags] = [side, 1 - side].map(|side| placed.destinations[side].address() as u64);
            players.push(Player { source, own_flags, other_flags, laps, serves: (side == 0).into() });
            spec.owners.push(StampOwner { transfer: placed.position, repeats: laps, is_timed: side == 0 });
            spec.buffers.extend(placed.buffers());
        }
    }
    let [flag_bytes, stride, spin_limit] =
        [PNP_FLAG_BUFFER, PNP_STRIDE, PNP_SPIN_LIMIT].map(|spec| context.options.count(spec));
    let mut streams = WorkList::new();
    for (gpu, (spec, players)) in by_gpu {
        let device = context.hardware.gpu(gpu)?;
        let (kernel, grid) =
            (device.kernel(Variant::Latency, 0)?, Grid { blocks: players.len() as u32, threads: 1, shared_bytes: 0 });
        let players = device.scratch(&players)?.address_of(0);
        let (spin_limit, flag_bytes, stride) = (spin_limit as u64, flag_bytes as u32, (stride % flag_bytes) as u32);
        streams.push(Box::new(GatedStream::new(context, spec, move |stream, stamps, _| {
            // SAFETY: the players name buffers that the stream keeps until it is idle; the rest is scratch memory.
            unsafe { stream.launch(kernel, grid, PingpongArgs { players, stamps, spin_limit, flag_bytes, stride }) }
        })?));
    }
    Ok(streams)
}
