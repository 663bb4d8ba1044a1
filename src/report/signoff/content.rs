//! `signoff.json`, from which the sign-off's other reports are made.

use serde::Serialize;

use crate::model::verdict::Gate;

pub const SIGNOFF_FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct ModelResult {
    pub name: String,
    pub hosts: Vec<String>,
    pub verdict: &'static str,
    #[serde(skip)]
    pub gate: Gate,
    /// How many cases sound results compared.
    pub cases: usize,
    /// The smallest drop that could have been seen in a typical transfer, and in all together.
    pub detectable: Option<[f64; 2]>,
    /// What is missing for a verdict.
    pub lacks: Vec<String>,
}

#[derive(Serialize)]
pub struct FindingResult {
    pub title: String,
    pub models: Vec<String>,
    pub hosts: Vec<String>,
    pub cases: Vec<String>,
    /// A share of the speed. Wrong data, an error and a missed limit have none.
    pub drop: Option<f64>,
    pub evidence: Vec<String>,
    /// To be run on the first of the hosts.
    pub rerun: Option<String>,
    pub waiver: Option<String>,
    /// The address of that host's report.
    #[serde(skip)]
    pub page: Option<String>,
}

/// A family's change on one model.
#[derive(Serialize)]
pub struct GridCell {
    pub drop: f64,
    pub interval: [f64; 2],
    /// `regressed`, `waived`, `slower` or `faster`, if that is proven.
    pub change: Option<&'static str>,
}

#[derive(Serialize)]
pub struct GridRow {
    pub name: String,
    /// In the order of the models.
    pub models: Vec<Option<GridCell>>,
}

/// One `results.json`.
#[derive(Serialize)]
pub struct HostResult {
    pub host: String,
    pub model: String,
    pub started: String,
    pub verdict: &'static str,
    pub lines: Vec<String>,
    #[serde(skip)]
    pub page: Option<String>,
}

#[derive(Serialize, Default)]
pub struct SignoffReport {
    pub format: u32,
    pub gate: Gate,
    pub simulated: bool,
    /// Why there is no verdict on the release as a whole.
    pub stopped: Option<String>,
    pub candidate: String,
    pub reference: String,
    pub warnings: Vec<String>,
    pub models: Vec<ModelResult>,
    pub findings: Vec<FindingResult>,
    /// The gains, and the drops that are allowed or waived.
    pub changes: Vec<String>,
    pub waivers: Vec<String>,
    /// Faults of single hosts, which block nothing.
    pub host_faults: Vec<String>,
    pub not_covered: Vec<String>,
    pub families: Vec<GridRow>,
    pub results: Vec<HostResult>,
}

impl SignoffReport {
    pub fn stopped(why: String) -> Self {
        Self { format: SIGNOFF_FORMAT, stopped: Some(why), ..Self::default() }
    }
}
