//! One rank's part in a job.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::signals::Signals;
use crate::diagnostic::printable;
use crate::report::progress;
use crate::sys::ranks::{self, Launch, Ranks, WaitPolicy};

/// Joins the ranks that `launch` names. A rank that is silent for `patience` counts as lost.
pub fn join_as(launch: Launch, signals: &Signals, patience: Duration, out: Option<&Path>) -> Result<Box<dyn Ranks>> {
    let signals = signals.clone();
    let check_signals = Box::new(move || Ok(signals.check()?));
    let meeting_place = out.map(Path::to_owned);
    ranks::join(
        launch,
        WaitPolicy { patience, check_signals, meeting_place, say: |text| progress::say(&printable(text)) },
    )
}

pub struct Runner<'a> {
    pub ranks: &'a dyn Ranks,
    pub signals: Signals,
    /// For each attempt. `Duration::MAX` means none.
    pub timeout: Duration,
    pub is_interactive: bool,
}

impl Runner<'_> {
    /// Whether this is rank 0, which alone prints results and writes reports.
    pub fn is_first(&self) -> bool {
        self.ranks.own() == 0
    }

    /// Fails after a signal or the loss of a rank. The ranks come first, since they can tell if one caused the other.
    pub(super) fn check_for_stop(&self) -> Result<()> {
        let signal = self.signals.check();
        self.ranks.heartbeat().and_then(|()| Ok(signal?))
    }
}
