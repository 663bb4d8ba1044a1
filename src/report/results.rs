//! `results.json`: the record and the verdicts, joined. Every other report is made from it.

use std::sync::Arc;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::figures::{Header, Specimen};
use crate::model::attempt::Attempt;
use crate::model::case::{Origin, Run};
use crate::model::check::Check;
use crate::model::margin::{LimitKey, Margin};
use crate::model::timeline::RunTimeline;
use crate::model::transfer::Transfer;
use crate::model::verdict::{Comparison, Gate, Mark, Shortfall, Verdict};
use crate::model::{in_natural_order, is_default};
use crate::record::RecordedRun;

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Judgement {
    pub verdict: Verdict,
    pub marks: Vec<Mark>,
    /// Why the verdict is what it is.
    pub reasons: Vec<String>,
    /// What else a reader should know.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    pub gate: Gate,
    /// The command that reruns a red case.
    #[serde(skip_serializing_if = "is_default")]
    pub rerun: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub slow: Vec<Shortfall>,
    /// The limits that it did not meet, the gravest first.
    #[serde(skip_serializing_if = "is_default")]
    pub missed: Vec<LimitKey>,
    /// To the limit that decided, or else to the nearest. A target is a limit only if it is denied.
    #[serde(skip_serializing_if = "is_default")]
    pub margin: Option<Margin>,
}

#[derive(PartialEq, Serialize, JsonSchema)]
pub struct Spread {
    pub min_ms: f64,
    pub max_ms: f64,
    /// The standard deviation of the durations, as a share of their mean.
    pub deviation: f64,
    pub percentiles: Vec<Percentile>,
}

#[derive(PartialEq, Serialize, JsonSchema)]
pub struct Percentile {
    pub percent: f64,
    pub ms: f64,
}

/// Why a transfer that was tried has no figure.
#[derive(Clone, Copy, Serialize, strum::IntoStaticStr, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Spoiled {
    Corrupt,
    Leak,
    Error,
}

impl Spoiled {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, JsonSchema)]
pub struct Measured {
    #[serde(flatten)]
    pub transfer: Transfer,
    pub gb_per_s: Option<f64>,
    pub latency_us: Option<f64>,
    /// How long an asynchronous call held its caller.
    pub held_us: Option<f64>,
    /// The samples behind the figure.
    pub samples_ms: Vec<f64>,
    pub spread: Option<Spread>,
    pub baseline: Option<Comparison>,
    pub against: Option<Comparison>,
    /// As that of its run, among its own limits.
    pub margin: Option<Margin>,
    pub spoiled: Option<Spoiled>,
}

impl Measured {
    /// With the reference if there is one, and else with the baseline.
    pub fn comparison(&self) -> Option<Comparison> {
        self.against.or(self.baseline)
    }

    pub fn figure(&self) -> Option<f64> {
        self.gb_per_s.or(self.latency_us)
    }

    /// Grows with speed, whatever the unit.
    pub fn speed(&self) -> Option<f64> {
        self.figure().map(|figure| self.transfer.unit().speed(figure))
    }
}

#[derive(Serialize, JsonSchema)]
pub struct RunResult {
    #[serde(flatten)]
    pub run: Run<Measured>,
    #[serde(flatten)]
    pub judgement: Judgement,
    pub wall_gb_per_s: Option<f64>,
    pub attempts: Vec<Arc<Attempt>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reference_attempts: Vec<Arc<Attempt>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Arc<RunTimeline>>,
}

#[derive(Serialize, JsonSchema)]
pub struct CheckResult {
    #[serde(flatten)]
    pub check: Check,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// GB/s, or the fraction of a dip.
    pub value: Option<f64>,
    pub limit: Option<f64>,
    /// What a dip, a share or the floor of a single transfer demands of its members, in their own units.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub member_margins: Vec<Margin>,
}

/// Red cases that have something in common.
#[derive(Serialize, JsonSchema)]
pub struct CauseText {
    /// What they share, and how many share it.
    pub title: String,
    /// The worst of them, and how it did in the baseline.
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: Vec<String>,
    /// What was read from the host and bears on most of them.
    #[serde(skip_serializing_if = "is_default")]
    pub facts: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub rerun: Option<String>,
    /// The TOML of a waiver that would cover them.
    #[serde(skip_serializing_if = "is_default")]
    pub waiver: Option<String>,
    /// The largest share by which they fall short, if being slow is all that is wrong.
    #[serde(skip)]
    pub loss: Option<f64>,
    /// One of them, if a program could show what is wrong with it.
    #[serde(skip)]
    pub specimen: Option<Specimen>,
    pub cases: Vec<String>,
    /// In a cluster, the hosts that it lies with.
    #[serde(skip_serializing_if = "is_default")]
    pub drain: Vec<String>,
    /// Whether the title names a link, a device or a test. Otherwise it only repeats the reason of its cases.
    #[serde(skip)]
    pub blames_transfers: bool,
}

#[derive(Clone, Copy, Serialize, strum::Display, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FamilyChange {
    Regressed,
    /// By no more than is allowed.
    Slower,
    Faster,
}

/// Related transfers together, against the reference. Shares are fractions, and a negative drop is a gain.
#[derive(Serialize, JsonSchema)]
pub struct FamilyResult {
    pub name: String,
    pub transfers: usize,
    pub rounds: usize,
    pub drop: f64,
    pub interval: [f64; 2],
    /// The least that any of them is allowed to drop.
    pub allowed: f64,
    pub detectable: f64,
    /// If it is proven to have moved as one, with the cases that did.
    pub change: Option<FamilyChange>,
    pub cases: Vec<String>,
}

/// What there is to say of the candidate against the reference as a whole.
#[derive(Serialize, JsonSchema)]
pub struct PairedResults {
    /// In versions, libraries, variables and options.
    pub differences: Vec<String>,
    /// The gains, and the drops that are allowed. The other drops are among the causes.
    pub changes: Vec<String>,
    pub sensitivity: Option<String>,
    pub families: Vec<FamilyResult>,
}

impl PairedResults {
    /// A reader must not take a comparison of a build with itself for one with another.
    pub fn differences_or_none(&self) -> Vec<String> {
        if self.differences.is_empty() {
            vec!["both sides have the same versions, libraries, variables and options".to_owned()]
        } else {
            self.differences.clone()
        }
    }
}

#[derive(Serialize, Default, JsonSchema)]
pub struct Results {
    pub format: u32,
    #[serde(flatten)]
    pub header: Header,
    /// Why the verdict may mean less than it seems to.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// What there is to say of the whole: the baseline's age, changed software, waivers.
    pub notes: Vec<String>,
    /// Those of the notes that say what changed since the baseline.
    #[serde(skip)]
    pub software_changes: Vec<String>,
    /// Those of the notes that are on waivers.
    #[serde(skip)]
    pub waiver_notes: Vec<String>,
    /// What was read from the host and could slow it, whether or not it did.
    #[serde(skip_serializing_if = "is_default")]
    pub facts: Vec<String>,
    /// The most telling first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<CauseText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paired: Option<PairedResults>,
    /// A baseline's missing cases stand last.
    pub runs: Vec<RunResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub supporting_runs: Vec<RecordedRun>,
    pub checks: Vec<CheckResult>,
}

/// A run or a check, as reports see it.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub id: &'a str,
    pub test: &'a Origin,
    pub judgement: &'a Judgement,
    pub detail: Detail<'a>,
}

#[derive(Clone, Copy)]
pub enum Detail<'a> {
    Run(&'a RunResult),
    Check(&'a CheckResult),
}

impl Results {
    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        let runs = self.runs.iter().map(|run| (&run.run.id, &run.run.test, &run.judgement, Detail::Run(run)));
        let checks = self
            .checks
            .iter()
            .map(|check| (&check.check.id, &check.check.test, &check.judgement, Detail::Check(check)));
        runs.chain(checks).map(|(id, test, judgement, detail)| Case { id, test, judgement, detail })
    }

    /// In a cluster, the hosts that have a fault of their own.
    pub fn to_drain(&self) -> Vec<&str> {
        let hosts = self.causes.iter().flat_map(|cause| &cause.drain).map(String::as_str);
        hosts.sorted_by_cached_key(|host| in_natural_order(host)).dedup().collect()
    }

    pub fn has_comparisons(&self) -> bool {
        self.runs.iter().flat_map(|result| &result.run.transfers).any(|measured| measured.comparison().is_some())
    }

    /// What `Measured::comparison` is with.
    pub fn compared_with(&self) -> &'static str {
        if self.header.against.is_some() { "reference" } else { "baseline" }
    }

    pub fn gate(&self) -> Gate {
        let floor = if self.header.complete { Gate::Green } else { Gate::Error };
        self.cases().map(|case| case.judgement.gate).fold(floor, Gate::max)
    }
}
