//! The executors. Each file prepares the transfers of one group, as work for a group of threads or for a GPU stream.

mod batch;
pub mod call;
pub mod clock_rate;
mod context;
mod cpu;
mod dma;
mod gate;
mod gated_stream;
mod kernel;
mod launch;
mod pieces;
mod pingpong;
mod probe;
mod rdma;
mod start;
mod storage;
mod tensor;
mod thread_group;
mod work;

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};

pub use self::context::{PlacedTransfer, RunContext};
pub use self::gated_stream::GateTimedOut;
pub use self::start::{StartBarrier, StartFlag};
pub use self::work::{TimedSpan, WorkList};
use crate::model::location::{self, ExecutorKind};
use crate::model::transfer::{Transfer, Work};

type Prepare = for<'a> fn(&'a RunContext<'a>, &[&PlacedTransfer<'_>]) -> Result<WorkList<'a>>;

/// CPU threads come first, because waiting for them is sleeping, which leaves their cores to them.
const EXECUTORS: [(ExecutorKind, Prepare); 6] = [
    (ExecutorKind::Cpu, cpu::prepare),
    (ExecutorKind::File, storage::prepare),
    (ExecutorKind::Kernel, kernel::prepare),
    (ExecutorKind::Dma, dma::prepare),
    (ExecutorKind::BatchedDma, batch::prepare),
    (ExecutorKind::Tensor, tensor::prepare),
];

/// Every rank of the run calls this, with the transfers that it has a part in.
pub fn prepare<'a>(context: &'a RunContext<'a>, placed: &[PlacedTransfer<'_>]) -> Result<WorkList<'a>> {
    let mut groups: BTreeMap<(usize, location::Executor), Vec<&PlacedTransfer<'_>>> = BTreeMap::new();
    let (mut pingpongs, mut probes, mut over_nics) = (Vec::new(), Vec::new(), Vec::new());
    for placed in placed {
        let exe = placed.transfer.route.exe;
        enable_peers(context, placed.transfer)?;
        match placed.transfer.work() {
            Work::Pingpong { .. } => pingpongs.push(placed),
            _ if exe.kind.is_rdma() => over_nics.push(placed),
            _ if !context.team.is_own(exe.rank) => {}
            Work::Probe(probe) => probes.push((probe, placed)),
            Work::Call(_) => anyhow::bail!("a call cannot share its run with an executor"),
            Work::Copy => {
                let listed = EXECUTORS.iter().position(|(kind, _)| *kind == exe.kind);
                let listed = listed.with_context(|| format!("executor {} is not built", exe.kind))?;
                groups.entry((listed, exe.group())).or_default().push(placed);
            }
        }
    }
    let mut executors = WorkList::new();
    for ((listed, exe), group) in groups {
        executors
            .extend(EXECUTORS[listed].1(context, &group).with_context(|| format!("cannot prepare executor {exe}"))?);
    }
    executors.extend(rdma::prepare(context, &over_nics)?);
    executors.extend(pingpong::prepare(context, &pingpongs)?);
    for (probe, placed) in probes {
        executors.push(Box::new(probe::prepare(context, probe, placed)?));
    }
    Ok(executors)
}

/// Without peer access, a kernel faults and a copy is staged through the host.
fn enable_peers(RunContext { hardware, team, .. }: &RunContext<'_>, transfer: &Transfer) -> Result<()> {
    let locations = transfer.routes().flat_map(|route| route.locations()).filter(|location| team.is_own(location.rank));
    let holders = locations.filter(|location| location.kind.is_gpu() && location.kind != location::MemoryKind::Managed);
    let on_gpus =
        transfer.routes().map(|route| route.exe).filter(|exe| exe.kind.runs_on_gpu() && team.is_own(exe.rank));
    for exe in on_gpus {
        for holder in holders.clone().filter(|holder| holder.index != exe.index) {
            hardware
                .gpu(exe.index)?
                .enable_peer(holder.index)
                .with_context(|| format!("G{} cannot reach G{}", exe.index, holder.index))?;
            // The runtime may hand a copy to the other GPU's engine.
            if matches!(exe.kind, ExecutorKind::Dma | ExecutorKind::BatchedDma) {
                hardware.gpu(holder.index)?.enable_peer(exe.index).ok();
            }
        }
    }
    Ok(())
}
