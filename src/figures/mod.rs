//! The table of figures, which is all that the judge reads. Records, results, baselines and histories become one.

mod baseline;
mod cases;
mod header;
mod run;
mod specimen;
pub mod timeline;

use std::collections::HashMap;
use std::sync::Arc;

pub use self::baseline::{Baseline, HostKey, Reference};
pub use self::cases::Cases;
pub use self::header::Header;
pub use self::run::{Figure, Flaw, Impossibility, Provenance, RunFigures};
pub use self::specimen::Specimen;
use crate::model::check::Check;
use crate::model::selection::Filter;
use crate::model::transfer::Transfer;
use crate::model::verdict::StoredVerdict;

/// A run's place in the table, and a transfer's position in that run.
pub type TransferIndex = (usize, usize);

/// Of one host at one time.
#[derive(Default)]
pub struct Figures {
    pub header: Header,
    pub runs: Vec<RunFigures>,
    pub checks: Arc<[Check]>,
}

/// Figures, and what was said of them when they were stored.
pub struct StoredResults {
    pub figures: Figures,
    /// Of runs, of a baseline's missing cases, and of checks.
    pub verdicts: Vec<StoredVerdict>,
    pub causes: Vec<StoredCause>,
    pub facts: Vec<String>,
}

#[derive(serde::Deserialize)]
pub struct StoredCause {
    pub title: String,
    #[serde(default)]
    pub cases: Vec<String>,
    /// In a cluster, the hosts that it lies with.
    #[serde(default)]
    pub drain: Vec<String>,
}

impl Figures {
    /// The runs that get a verdict, with their places.
    pub fn cases(&self) -> impl Iterator<Item = (usize, &RunFigures)> + Clone {
        self.runs.iter().enumerate().filter(|(_, figures)| figures.is_case)
    }

    /// The cases that have a figure for every transfer.
    pub fn measured(&self) -> impl Iterator<Item = &RunFigures> + Clone {
        self.runs.iter().filter(|figures| figures.is_case && figures.flaws.is_empty())
    }

    /// The places of the runs that checks read, by id. `--exclude` hides a run, but takes no evidence from a check.
    pub fn places_for_checks(&self) -> HashMap<&str, usize> {
        let filter = Filter::of(&self.header.selection);
        let runs =
            self.runs.iter().enumerate().filter(|(_, figures)| figures.is_case || filter.excludes(&figures.run.id));
        runs.map(|(place, figures)| (figures.run.id.as_str(), place)).collect()
    }

    pub fn transfer(&self, (place, position): TransferIndex) -> &Transfer {
        &self.runs[place].run.transfers[position]
    }

    pub fn typical(&self, (place, position): TransferIndex) -> Option<f64> {
        self.runs[place].typical(position)
    }
}
