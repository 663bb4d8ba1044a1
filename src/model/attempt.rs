//! One try at measuring one run: what a worker is asked, and what it answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use super::location::{Device, Executor};
use super::options::Options;
use super::telemetry::Reading;
use super::transfer::Transfer;

/// Raised by a change to the timing that makes old figures incomparable with new ones.
pub const METHOD: u32 = 1;
/// That of figures from TransferBench's logs, which compare only with each other.
pub const IMPORTED_METHOD: u32 = 1000;

/// All that a worker needs for one attempt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    /// Counts this run's attempts from 1.
    pub attempt: usize,
    pub transfers: Vec<Transfer>,
    pub options: Arc<Options>,
    /// Only in a burn-in.
    pub moment: Option<Moment>,
    pub effort: Effort,
}

impl Job {
    pub fn with_no_transfers(&self) -> Self {
        Self { id: self.id.clone(), transfers: Vec::new(), options: self.options.clone(), ..*self }
    }

    /// A run has only calls, or none.
    pub fn has_calls(&self) -> bool {
        self.transfers.iter().any(|transfer| transfer.call.is_some())
    }
}

/// How long an attempt samples, where the options do not say.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Effort {
    Full,
    /// Half of a pair, whose candidate is also held to the fixed limits.
    Paired,
    /// Half of a further pair, for a comparison that is in doubt.
    Brief,
}

/// Where an attempt stands in a burn-in, in seconds. The simulator's faults go by it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Moment {
    pub now: f64,
    /// When the same run's last attempt began.
    pub previous: Option<f64>,
    pub end: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// One of the rounds that measure everything.
    #[default]
    Round,
    /// The comparison with the baseline or the reference was still in doubt.
    Confirm,
    /// A fixed limit was missed.
    Retry,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// The data that arrived is not the data that was sent.
    Corrupt,
    /// An allocation or a driver call failed.
    Failed,
    Crashed,
    TimedOut,
    /// Not tried, because a device that it needs keeps timing out.
    Abandoned,
    /// A device counted an error that it could not correct.
    Uncorrected,
    /// Memory that calls took was not given back.
    Leaked,
    /// Another process was using a GPU that had to be idle.
    Busy,
}

impl FaultKind {
    /// Whether it proves the hardware or the runtime faulty. The other kinds only leave a case without a figure.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Corrupt | Self::Uncorrected | Self::Leaked)
    }

    /// Whether its message names a device, so that no transfer is to blame.
    pub fn is_of_device(self) -> bool {
        matches!(self, Self::Uncorrected | Self::Busy)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// The transfer at fault, if it is one alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub transfer: Option<usize>,
    /// Of several ranks, those that it arose on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ranks: Vec<usize>,
}

impl Fault {
    pub fn new(kind: FaultKind, message: String, transfer: Option<usize>) -> Self {
        Self { kind, message, transfer, ranks: Vec::new() }
    }

    /// Faults that agree in this count as one that recurs.
    pub fn key(&self) -> (FaultKind, Option<usize>) {
        (self.kind, self.transfer)
    }
}

/// What timed a transfer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    #[default]
    Host,
    /// The GPU's constant-rate counter, read inside the kernel.
    Kernel,
    Events,
}

/// What else went on during an attempt. An absent figure could not be read.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Conditions {
    /// The one-minute load average.
    pub load: Option<f64>,
    /// Cores' worth of time that other processes, or the hypervisor, took.
    pub other_cores: Option<f64>,
    /// How long the cgroup's CPU quota held the worker back.
    pub throttled_ms: Option<f64>,
    /// Other processes on the GPUs that the run uses.
    pub gpu_processes: Option<usize>,
}

/// An XCC, and a CU within it.
pub type Cu = (u32, u32);

/// How each thread of executor `C` walks through its piece of a transfer.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CpuLoop {
    /// Whether stores bypass the caches.
    pub streamed_stores: bool,
    /// How many distant parts of the piece it works on at once.
    pub lanes: usize,
    /// How far ahead it asks for the sources. With 0, that is left to the hardware.
    pub prefetch_bytes: usize,
    /// How many of the lanes keep ordinary stores, although the others stream.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cached_lanes: usize,
    /// Whether the CPU's string instructions do the work, in place of a vector loop.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strings: bool,
}

/// How the executors ran, and what TransferBench's tables show beyond the samples. No verdict rests on it.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Details {
    /// For each executor with several copies, the mean span from its first start to its last finish.
    pub executor_ms: BTreeMap<Executor, f64>,
    /// Under `show_iterations`: for each copy of executor `G`, by position, the CUs of each sample.
    pub cus: Vec<(usize, Vec<BTreeSet<Cu>>)>,
    /// For each transfer of executor `C`, by position, the loop that moved it.
    pub cpu_loops: Vec<(usize, CpuLoop)>,
    /// For each asynchronous call, by position, the median time for which it held its caller.
    pub held_ms: Vec<(usize, f64)>,
    /// The rate of the clock that the `wallclock` probe read.
    pub clock_khz: Option<f64>,
    /// Whether storage I/O went through pinned host memory, for want of hipFile.
    pub staged_on_host: bool,
}

impl Details {
    /// Adds those of another rank.
    pub fn absorb(&mut self, other: Self) {
        self.executor_ms.extend(other.executor_ms);
        self.cus.extend(other.cus);
        self.cpu_loops.extend(other.cpu_loops);
        self.held_ms.extend(other.held_ms);
        self.clock_khz = self.clock_khz.or(other.clock_khz);
        self.staged_on_host |= other.staged_on_host;
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attempt {
    pub purpose: Purpose,
    /// In seconds since measuring began.
    pub began: Option<f64>,
    /// Of a burn-in, counted from 0.
    pub round: Option<usize>,
    /// How long the whole attempt took.
    pub seconds: f64,
    /// How much of that the transfers took, warm-ups included.
    pub transfer_seconds: f64,
    pub fault: Option<Fault>,
    /// Of further transfers that were found corrupt.
    #[serde(skip_serializing_if = "is_default")]
    pub other_faults: Vec<Fault>,
    /// For each transfer, the duration of each sample.
    pub samples_ms: Vec<Vec<f64>>,
    /// For each transfer, what timed it.
    #[serde(skip_serializing_if = "is_default")]
    pub clocks: Vec<Clock>,
    /// For each sample, the span from the common start to the last finish.
    pub wall_ms: Vec<f64>,
    /// How much of the shorter one the two least concurrent transfers shared, in the median sample.
    pub overlap: Option<f64>,
    /// The best sub-executor count, after a search.
    pub best_subexecs: Option<u32>,
    pub conditions: Conditions,
    #[serde(skip_serializing_if = "is_default")]
    pub telemetry: BTreeMap<Device, Reading>,
    /// What the executors have to say of how they ran.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub details: Details,
}

impl Attempt {
    /// The same attempt with its transfers in another order. `order` has the present position of each.
    pub fn reordered(&self, order: &[usize]) -> Self {
        fn picked<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
            if items.len() == order.len() {
                order.iter().map(|at| items[*at].clone()).collect()
            } else {
                items.to_vec()
            }
        }
        let new_positions: BTreeMap<&usize, usize> = order.iter().zip(0..).collect();
        let (samples_ms, clocks) = (picked(&self.samples_ms, order), picked(&self.clocks, order));
        let mut attempt = Self { samples_ms, clocks, ..self.clone() };
        let at_fault = attempt.fault.iter_mut().chain(&mut attempt.other_faults).flat_map(|fault| &mut fault.transfer);
        let of_loops = attempt.details.cpu_loops.iter_mut().map(|(position, _)| position);
        let of_calls = attempt.details.held_ms.iter_mut().map(|(position, _)| position);
        let of_cus = attempt.details.cus.iter_mut().map(|(position, _)| position);
        for position in of_cus.chain(of_loops).chain(of_calls).chain(at_fault) {
            *position = new_positions.get(position).copied().unwrap_or(*position);
        }
        attempt
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.fault.iter().chain(&self.other_faults)
    }

    /// `flaws` are the positions of the transfers, each with what is wrong.
    pub fn with_corruption(self, flaws: Vec<(usize, String)>) -> Self {
        let mut faults = flaws.into_iter().map(|(at, message)| Fault::new(FaultKind::Corrupt, message, Some(at)));
        Self { fault: faults.next(), other_faults: faults.collect(), ..self }
    }

    pub fn failed(kind: FaultKind, message: String, transfer: Option<usize>) -> Self {
        Self { fault: Some(Fault::new(kind, message, transfer)), ..Self::default() }
    }
}
