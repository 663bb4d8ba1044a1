//! One rank's part in a job.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::model::signals::Signals;
use crate::report::progress;
use crate::sys::ranks::{Launch, Ranks, WaitPolicy};

pub struct Runner {
    pub ranks: Ranks,
    pub signals: Signals,
    /// For each attempt. `Duration::MAX` means none.
    pub timeout: Duration,
    pub is_interactive: bool,
}

impl Runner {
    /// A job of one rank, even under a launcher.
    pub fn alone(signals: Signals, timeout: Duration) -> Self {
        Self { ranks: Ranks::default(), signals, timeout, is_interactive: false }
    }

    /// Joins the ranks that `launch` names. A rank that is silent for `timeout` counts as lost.
    pub fn join(launch: Launch, signals: &Signals, timeout: Duration, out: Option<&Path>) -> Result<Self> {
        let meeting_place = out.map(Path::to_owned);
        let policy = WaitPolicy { patience: timeout, signals: signals.clone(), meeting_place, say: progress::tell };
        Ok(Self { ranks: Ranks::join(launch, policy)?, ..Self::alone(signals.clone(), timeout) })
    }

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
