//! What the user asked of the judge, beyond the limits in the scenarios.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::figures::{Baseline, Header, HostKey, Reference};
use crate::model::limits::DEFAULT_MAX_REGRESSION;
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

/// A baseline, or the present levels of a history, as they bear on one host.
pub struct Yardstick {
    pub path: PathBuf,
    /// Absent if there is nothing of this hardware.
    pub reference: Option<Reference>,
    /// All the hosts that there is something of.
    pub keys: Vec<HostKey>,
    pub history: Option<HistoryStanding>,
}

impl Yardstick {
    pub fn new(baseline: &Baseline, path: &Path, header: &Header, history: Option<HistoryStanding>) -> Self {
        let reference = baseline.reference(&HostKey::of(header), header.selection.cpu_only);
        Self { path: path.to_owned(), reference, keys: baseline.keys().cloned().collect(), history }
    }
}

#[derive(Default)]
pub struct Policy {
    pub yardstick: Option<Yardstick>,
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
    pub fn reference(&self) -> Option<&Reference> {
        self.yardstick.as_ref()?.reference.as_ref()
    }

    pub fn history(&self) -> Option<&HistoryStanding> {
        self.yardstick.as_ref()?.history.as_ref()
    }

    /// The share of its speed that a transfer may lose.
    pub fn allowed_drop(&self, transfer: &Transfer) -> f64 {
        let stated = transfer.expect.max_regression.as_ref().map(|limit| limit.value);
        stated.or(self.max_regression).unwrap_or(DEFAULT_MAX_REGRESSION)
    }
}
