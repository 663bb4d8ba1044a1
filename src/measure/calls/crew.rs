//! The callers of one run that live in this process, and the loop in which all callers of the run keep in step.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use itertools::iproduct;
use serde::{Deserialize, Serialize};

use crate::exec::call::{Acquisition, CallTimes, Caller, Lender, Sequence};
use crate::memory::Contents;
use crate::model::attempt::{Fault, FaultKind};
use crate::model::location::MemoryKind;
use crate::model::transfer::Transfer;
use crate::sys::barrier::{SharedBarrier, Waiting};
use crate::sys::gpu::IpcHandle;
use crate::sys::hardware::Hardware;
use crate::sys::threads;

/// The process that lends its memory under `ipc`.
const LENDER: u32 = 1;

/// Says whether a pass is over, from the times of the first caller and from how long the pass has lasted.
pub type Until<'a> = &'a (dyn Fn(&[CallTimes], Duration) -> bool + Sync);

/// What every process of an attempt is told.
#[derive(Clone, Serialize, Deserialize)]
pub struct Roster {
    /// The calls of this rank, each with its position in the run.
    pub transfers: Vec<(usize, Transfer)>,
    pub seed: u64,
    pub verifies: bool,
    pub barrier: PathBuf,
}

/// The transfer's position, and the thread.
pub type Handles = Vec<((usize, u32), IpcHandle)>;

/// Of one process, or of all.
#[derive(Default, Serialize, Deserialize)]
pub struct PassReport {
    /// For each caller, the position of its transfer and the times of each sample.
    pub times: Vec<(usize, Vec<CallTimes>)>,
    pub faults: Vec<Fault>,
}

/// How many processes have a part in a call.
pub fn processes(transfer: &Transfer) -> u32 {
    transfer.call.as_ref().map_or(1, |call| call.processes + u32::from(call.imports()))
}

/// The threads of all processes together.
pub fn parties(transfers: &[(usize, Transfer)]) -> u32 {
    transfers.iter().flat_map(|(_, transfer)| Some(transfer.call.as_ref()?.threads * processes(transfer))).sum()
}

struct Lane {
    position: usize,
    caller: Box<dyn Caller>,
    contents: Contents,
    /// Those of its GPU's NUMA node. It is free among them, and so are the threads that the runtime starts from it.
    cpus: Vec<usize>,
}

pub struct Crew {
    lanes: Vec<Lane>,
    barrier: SharedBarrier,
    verifies: bool,
    releases: bool,
    /// The memory that this process lends.
    pub lent: Handles,
}

/// Calls go directly where the GPUs can reach each other, as an application would have them.
fn enable_peers(transfer: &Transfer, hardware: &Hardware) -> Result<()> {
    let holders = transfer.buffers().filter(|location| location.kind.is_gpu() && location.kind != MemoryKind::Managed);
    let gpus = holders.map(|location| location.named_device()).chain([transfer.route.exe.device()]);
    for (from, to) in iproduct!(gpus.clone(), gpus) {
        if from != to && hardware.machine.has_access(crate::model::link::Link { from, to }) {
            hardware.gpu(from.index)?.enable_peer(to.index).with_context(|| format!("{from} cannot reach {to}"))?;
        }
    }
    Ok(())
}

impl Crew {
    /// `borrowed` is what the lender has lent.
    pub fn stage(roster: &Roster, process: u32, borrowed: &Handles, hardware: &Hardware) -> Result<Self> {
        let (borrowed, mut lanes, mut lent) = (BTreeMap::from_iter(borrowed.iter().copied()), Vec::new(), Vec::new());
        let all = roster
            .transfers
            .iter()
            .filter_map(|(position, transfer)| Some((*position, transfer, transfer.call.as_ref()?)));
        for (position, transfer, call) in all.clone().filter(|(_, transfer, _)| process < processes(transfer)) {
            enable_peers(transfer, hardware)?;
            let node = hardware.machine.gpu(transfer.route.exe.device()).and_then(|gpu| gpu.numa);
            let cpus = node.and_then(|node| hardware.topology.nodes.get(node as usize)).map(|node| node.cpus.clone());
            for thread in 0..call.threads {
                // No two callers send the same data, but a lender writes what its borrower expects.
                let number = (position as u64) << 32 | u64::from(thread) << 16 | u64::from(process % call.processes);
                let seed = fastrand::Rng::with_seed(roster.seed ^ number).u64(..);
                let contents = Contents::new(seed, call.steps[0].call.is_fill() && transfer.route.srcs.is_empty());
                let caller: Box<dyn Caller> = if call.is_acquisition() {
                    Box::new(Acquisition::new(transfer, call, contents, hardware)?)
                } else if call.imports() && process == LENDER {
                    let (lender, handle) = Lender::new(transfer, call, hardware)?;
                    lent.push(((position, thread), handle));
                    Box::new(lender)
                } else {
                    Box::new(Sequence::new(
                        transfer,
                        call,
                        contents,
                        borrowed.get(&(position, thread)).copied(),
                        hardware,
                    )?)
                };
                lanes.push(Lane { position, caller, contents, cpus: cpus.clone().unwrap_or_default() });
            }
        }
        let barrier = SharedBarrier::open(&roster.barrier, parties(&roster.transfers))?;
        let releases = all.clone().any(|(.., call)| call.is_acquisition());
        Ok(Self { lanes, barrier, verifies: roster.verifies, releases, lent })
    }

    /// Takes samples until the first caller of the first process, which has `until`, ends the pass.
    pub fn pass(&mut self, mut until: Option<Until<'_>>) -> PassReport {
        let routine = Routine { barrier: &self.barrier, verifies: self.verifies, releases: self.releases };
        let mut report = PassReport::default();
        std::thread::scope(|scope| {
            let started = self.lanes.iter_mut().map(|lane| {
                let (position, until) = (lane.position, until.take());
                let thread = std::thread::Builder::new().spawn_scoped(scope, move || {
                    let _guard = BreakOnPanic(routine.barrier);
                    routine.run(lane, until).inspect_err(|_| routine.barrier.break_up())
                });
                (position, thread.inspect_err(|_| routine.barrier.break_up()))
            });
            for (position, thread) in started.collect::<Vec<_>>() {
                let outcome = thread.context("cannot start a thread").map_err(Stop::from);
                match outcome.and_then(|thread| thread.join().unwrap_or(Err(anyhow::anyhow!("a caller died").into()))) {
                    Ok(times) => report.times.push((position, times)),
                    Err(Stop::Fault(kind, message)) => report.faults.push(Fault::new(kind, message, Some(position))),
                    Err(Stop::WithOthers) => {}
                }
            }
        });
        report
    }
}

/// Why a caller ends before its pass does.
enum Stop {
    Fault(FaultKind, String),
    /// Another one has a fault.
    WithOthers,
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Fault(FaultKind::Failed, format!("{error:#}"))
    }
}

/// The others would wait for ever.
struct BreakOnPanic<'a>(&'a SharedBarrier);

impl Drop for BreakOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.break_up();
        }
    }
}

/// What is the same for all callers.
#[derive(Clone, Copy)]
struct Routine<'a> {
    barrier: &'a SharedBarrier,
    verifies: bool,
    releases: bool,
}

impl Routine<'_> {
    fn meet(self, waiting: Waiting) -> Result<(), Stop> {
        self.barrier.meet(waiting).ok_or(Stop::WithOthers)
    }

    /// All start at the same moment, and none goes on to other work before the last has ended.
    fn together<T>(self, timed: impl FnOnce() -> Result<T>) -> Result<T, Stop> {
        self.meet(Waiting::Asleep)?;
        self.meet(Waiting::Spinning)?;
        let outcome = timed()?;
        self.meet(Waiting::Asleep).map(|()| outcome)
    }

    fn run(
        self,
        Lane { caller, contents, cpus, .. }: &mut Lane,
        until: Option<Until<'_>>,
    ) -> Result<Vec<CallTimes>, Stop> {
        threads::confine_to(cpus)?;
        let (began, mut samples) = (Instant::now(), Vec::new());
        loop {
            until.inspect(|is_over| self.barrier.set_flag(is_over(&samples, began.elapsed())));
            self.meet(Waiting::Asleep)?;
            if self.barrier.is_flag_raised() {
                return Ok(samples);
            }
            caller.prepare(*contents)?;
            // A lender's data must be there before a borrower's first step reads it.
            self.meet(Waiting::Asleep)?;
            caller.lead_in()?;
            let mut times = self.together(|| caller.call())?;
            if let Some(flaw) = self.verifies.then(|| caller.verify(*contents)).transpose()?.flatten() {
                return Err(Stop::Fault(FaultKind::Corrupt, format!("in call {}, {flaw}", contents.number())));
            }
            if self.releases {
                times.done_ms += self.together(|| caller.release())?;
            }
            samples.push(times);
            *contents = contents.next();
        }
    }
}
