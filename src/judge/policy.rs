//! What the user asked of the judge, beyond the limits in the scenarios.

use std::collections::HashSet;

use crate::baseline::{Baseline, DEFAULT_MAX_REGRESSION};
use crate::model::transfer::Transfer;

/// States and marks that pass unless they are denied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Deniable {
    New,
    Unchecked,
    PoorOverlap,
    BelowTarget,
    Flaky,
    Waived,
    Skipped,
}

/// What a history knew of a run before it was measured.
#[derive(Debug, Default)]
pub struct HistoryStanding {
    /// It had nothing of this hardware.
    pub is_first_run: bool,
    /// The ids of the runs that have a level of this host's own.
    pub with_own_level: HashSet<String>,
    /// A filter chose only some of what the last night measured, as a rerun command does.
    pub is_rerun: bool,
}

#[derive(Debug, Default)]
pub struct Policy {
    /// With the path that it was read from.
    pub baseline: Option<(Baseline, String)>,
    /// If the baseline is the present level of a history.
    pub history: Option<HistoryStanding>,
    pub allows_first_run: bool,
    /// For transfers that name none.
    pub max_regression: Option<f64>,
    pub deny: Vec<Deniable>,
    pub allows_inconclusive: bool,
    /// `YYYY-MM-DD`
    pub today: String,
    /// The flags that say all this, for rerun commands.
    pub flags: Vec<String>,
}

impl Policy {
    /// The share of its speed that a transfer may lose.
    pub fn allowed_drop(&self, transfer: &Transfer) -> f64 {
        let stated = transfer.expect.max_regression.as_ref().map(|limit| limit.value);
        stated.or(self.max_regression).unwrap_or(DEFAULT_MAX_REGRESSION)
    }
}
