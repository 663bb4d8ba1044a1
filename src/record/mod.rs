//! What happened: the host, the plan and every attempt. No verdict is kept here. Attempts are only ever added, except
//! that a burn-in keeps most of them only as counts.

mod tabulate;

use std::sync::Arc;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::tabulate::figures_of;
use crate::figures::Header;
use crate::model::attempt::{Attempt, Effort, Fault, FaultKind, Job};
use crate::model::case::Run;
use crate::model::check::Check;
use crate::model::side::Side;
use crate::model::timeline::RunTimeline;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct RecordedRun {
    #[serde(flatten)]
    pub run: Arc<Run>,
    pub attempts: Vec<Arc<Attempt>>,
    /// They pair up, in order, with those of `attempts` that are no retries.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reference_attempts: Vec<Arc<Attempt>>,
    /// In a burn-in, where `attempts` has only a few of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Arc<RunTimeline>>,
    /// A filter left it out, and it is here only because the limits of other runs refer to it.
    #[serde(skip)]
    pub is_supporting: bool,
}

impl RecordedRun {
    pub fn planned(run: impl Into<Arc<Run>>, is_supporting: bool) -> Self {
        Self { run: run.into(), attempts: Vec::new(), reference_attempts: Vec::new(), timeline: None, is_supporting }
    }

    /// The gravest of its faults.
    pub fn fault(&self) -> Option<&Fault> {
        let faults = self.attempts.iter().filter_map(|attempt| attempt.fault.as_ref());
        faults.min_by_key(|fault| (fault.kind != FaultKind::Corrupt, !fault.kind.is_failure()))
    }

    /// The gravest, and then one of each other kind and transfer.
    fn faults(&self) -> impl Iterator<Item = &Fault> {
        let counted = self.timeline.iter().flat_map(|timeline| &timeline.faults).map(|tally| &tally.fault);
        let kept = self.attempts.iter().flat_map(|attempt| attempt.faults());
        self.fault().into_iter().chain(counted).chain(kept).unique_by(|fault| fault.key())
    }

    /// Whether data was damaged: on its way, or within a device that says so.
    pub fn is_corrupt(&self) -> bool {
        self.fault().is_some_and(|fault| fault.kind.is_failure())
    }

    /// Whether it gets a verdict. Corruption is shown even where nobody asked for the run.
    pub fn is_case(&self) -> bool {
        !self.is_supporting || self.is_corrupt()
    }

    pub fn next_job(&self) -> Job {
        let Run { id, transfers, options, .. } = (*self.run).clone();
        let made = self.timeline.as_ref().map_or(self.attempts.len(), |timeline| timeline.attempts);
        Job { id, attempt: made + 1, transfers, options, moment: None, effort: Effort::Full }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Record {
    pub header: Header,
    pub runs: Vec<RecordedRun>,
    pub checks: Arc<[Check]>,
}

impl Record {
    pub fn begun(header: Header) -> Self {
        Self { header, ..Self::default() }
    }

    /// The runs that get a verdict.
    pub fn cases(&self) -> impl Iterator<Item = &Arc<Run>> + Clone {
        self.runs.iter().filter(|recorded| recorded.is_case()).map(|recorded| &recorded.run)
    }

    pub fn append(&mut self, place: usize, side: Side, attempt: Attempt) {
        match side {
            Side::Candidate => self.runs[place].attempts.push(Arc::new(attempt)),
            Side::Reference => self.runs[place].reference_attempts.push(Arc::new(attempt)),
        }
    }
}
