//! What the user asked of the judge, beyond the limits in the scenarios.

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

#[derive(Debug, Default)]
pub struct Policy {
    /// With the path that it was read from.
    pub baseline: Option<(Baseline, String)>,
    /// Whether the baseline is the present level of a history.
    pub is_history: bool,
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
