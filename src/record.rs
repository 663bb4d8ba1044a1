//! What happened: the host, the plan and every attempt. No verdict is kept here. Attempts are only ever added, except
//! that a burn-in keeps most of them only as counts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::attempt::{Attempt, Effort, Fault, FaultKind, Job, METHOD};
use crate::model::case::Run;
use crate::model::check::Check;
use crate::model::is_default;
use crate::model::limits::Waiver;
use crate::model::machine::{Machine, Software};
use crate::model::selection::{Coverage, Filter, Selection};
use crate::model::side::{ReferenceSide, Side, StoredReference};
use crate::model::telemetry::Telemetry;
use crate::model::timeline::{BurnIn, RunTimeline};
use crate::model::transfer::Transfer;

/// What is true of all the runs together.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Header {
    pub host: String,
    #[serialize_always]
    pub label: Option<String>,
    /// RFC 3339, in UTC.
    pub started: String,
    pub complete: bool,
    /// Why the record is not complete.
    pub stopped: Option<String>,
    /// Whether it was `--fail-fast` that stopped it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_fast: bool,
    pub simulated: bool,
    pub method: u32,
    pub machine: Machine,
    pub software: Software,
    /// The platform whose limits were used; the names of several, if suites differ.
    pub platform: Option<String>,
    /// The data that arrived was not checked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unverified: bool,
    /// The flags that bore on planning and measuring, for rerun commands.
    #[serde(default)]
    pub flags: Vec<String>,
    #[serde(default)]
    pub selection: Selection,
    #[serde(default)]
    pub coverage: Coverage,
    #[serde(default)]
    pub waivers: Vec<Waiver>,
    /// The other side of a paired run.
    pub against: Option<ReferenceSide>,
    pub compared_with: Option<StoredReference>,
    /// When the first attempt began, in RFC 3339. All other times are seconds since then.
    pub measured_from: Option<String>,
    /// When the last attempt ended.
    pub measured_seconds: Option<f64>,
    pub burn_in: Option<BurnIn>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub telemetry: Telemetry,
}

impl Header {
    /// Of a record that holds nothing yet, and so is red.
    pub fn begun(host: String, started: String, label: Option<String>, simulated: bool) -> Self {
        Self { host, label, started, simulated, method: METHOD, ..Self::default() }
    }

    /// Counted from 1970. `None` only if someone edited the file.
    pub fn start_time(&self) -> Option<Duration> {
        humantime::parse_rfc3339_weak(&self.started).ok()?.duration_since(UNIX_EPOCH).ok()
    }

    /// So many seconds after measuring began, counted from 1970.
    pub fn time_at(&self, second: f64) -> Option<u64> {
        let from = humantime::parse_rfc3339_weak(self.measured_from.as_ref().unwrap_or(&self.started)).ok()?;
        from.duration_since(UNIX_EPOCH).ok()?.as_secs().checked_add(second as u64)
    }

    pub fn why_incomplete(&self) -> Option<&str> {
        (!self.complete).then(|| self.stopped.as_deref().unwrap_or("the run did not finish"))
    }

    pub fn stop(&mut self, why: String) {
        (self.complete, self.stopped) = (false, Some(why));
    }

    /// For `--host`, which rerun commands then have as well.
    pub fn rename(&mut self, host: &str) {
        host.clone_into(&mut self.host);
        self.machine.hosts.iter_mut().take(1).for_each(|first| host.clone_into(&mut first.name));
        self.flags.retain(|flag| !flag.starts_with("--host="));
        self.flags.push(format!("--host={host}"));
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct RecordedRun {
    #[serde(flatten)]
    pub run: Run,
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
    pub fn planned(run: Run, is_supporting: bool) -> Self {
        Self { run, attempts: Vec::new(), reference_attempts: Vec::new(), timeline: None, is_supporting }
    }

    /// The gravest of its faults.
    pub fn fault(&self) -> Option<&Fault> {
        let faults = self.attempts.iter().filter_map(|attempt| attempt.fault.as_ref());
        faults.min_by_key(|fault| (fault.kind != FaultKind::Corrupt, !fault.kind.is_failure()))
    }

    /// Those of another kind than the gravest, or of another transfer.
    pub fn other_faults(&self) -> impl Iterator<Item = &Fault> {
        let counted = self.timeline.iter().flat_map(|timeline| &timeline.faults).map(|tally| &tally.fault);
        let all = self.fault().into_iter().chain(counted).chain(self.attempts.iter().flat_map(|own| own.faults()));
        all.unique_by(|fault| fault.key()).skip(1)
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
        let Run { id, transfers, options, .. } = self.run.clone();
        let made = self.timeline.as_ref().map_or(self.attempts.len(), |timeline| timeline.attempts);
        Job { id, attempt: made + 1, transfers, options, moment: None, effort: Effort::Full }
    }
}

/// A run's place in the record, and a transfer's position in that run.
pub type TransferIndex = (usize, usize);

#[derive(Debug, Clone, Default)]
pub struct Record {
    pub header: Header,
    runs: Vec<RecordedRun>,
    checks: Vec<Check>,
}

impl Record {
    pub fn new(header: Header, runs: Vec<RecordedRun>, checks: Vec<Check>) -> Self {
        Self { header, runs, checks }
    }

    pub fn begun(header: Header) -> Self {
        Self { header, ..Self::default() }
    }

    pub fn runs(&self) -> &[RecordedRun] {
        &self.runs
    }

    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    /// The runs that get a verdict, with their places.
    pub fn cases(&self) -> impl Iterator<Item = (usize, &Run)> + Clone {
        self.runs.iter().enumerate().filter(|(_, own)| own.is_case()).map(|(place, own)| (place, &own.run))
    }

    /// The places of the runs that checks read, by id. `--exclude` hides a run, but takes no evidence from a check.
    pub fn places_for_checks(&self) -> HashMap<&str, usize> {
        let filter = Filter::of(&self.header.selection);
        let runs = self.runs.iter().enumerate().filter(|(_, own)| own.is_case() || filter.excludes(&own.run.id));
        runs.map(|(place, own)| (own.run.id.as_str(), place)).collect()
    }

    pub fn transfer(&self, (place, position): TransferIndex) -> &Transfer {
        &self.runs[place].run.transfers[position]
    }

    /// For a burn-in, which trades attempts for counts.
    pub fn run_to_condense(&mut self, place: usize) -> (&Header, &mut RecordedRun) {
        (&self.header, &mut self.runs[place])
    }

    pub fn append(&mut self, place: usize, side: Side, attempt: Attempt) {
        match side {
            Side::Candidate => self.runs[place].attempts.push(Arc::new(attempt)),
            Side::Reference => self.runs[place].reference_attempts.push(Arc::new(attempt)),
        }
    }
}
