//! The one operation that ranks share: each tells rank 0 something, and gets its answer. The runner holds it, and
//! failures travel as values.

mod clock;
mod communicator;
mod handshake;
mod launch;
mod message;
mod mpi;
mod secret;
mod socket;
mod team;
#[cfg(test)]
mod tests;
mod transport;
mod world;

use std::path::PathBuf;
use std::time::Duration;

pub use self::launch::Launch;
pub use self::team::{Relayed, Share, Team};
pub use self::world::{Answers, Ranks};
use crate::model::joined_briefly;
use crate::model::signals::Signals;

/// However short the time-out, a rank on a busy host gets this long to say something.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
/// The others wait this much longer for rank 0, so that it is rank 0 that says what went wrong.
const GRACE_FOR_FIRST: Duration = Duration::from_secs(3);
/// How soon a signal or a deadline is noticed.
const POLL: Duration = Duration::from_millis(50);

/// Ranks died, hung or never came.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Lost {
    /// Whether rank 0 may be among them, so that nobody has reported it.
    pub includes_first: bool,
    message: String,
}

/// `rank 1 and rank 3`, or the first few and a count of the rest.
fn named(ranks: &[usize], name: impl Fn(usize) -> String) -> String {
    joined_briefly(ranks.iter().copied().map(name), " and ")
}

/// What bounds every wait for another rank, and where to speak of it.
pub struct WaitPolicy {
    /// A rank that is silent for this long is lost.
    pub patience: Duration,
    pub signals: Signals,
    pub say: fn(&str),
    /// A folder that the ranks may share, where they can tell who has come before they can talk.
    pub meeting_place: Option<PathBuf>,
}

impl WaitPolicy {
    fn limit(&self) -> humantime::FormattedDuration {
        humantime::format_duration(self.patience)
    }
}
