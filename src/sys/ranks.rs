//! The one operation that ranks share. The runner holds it, failures travel as values, and rank 0 decides.

mod communicator;
mod handshake;
mod join;
mod launch;
mod message;
mod mpi;
mod socket;
mod team;
#[cfg(test)]
mod tests;
mod transport;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::join::join;
pub use self::launch::Launch;
pub use self::team::Team;
use crate::model::joined_briefly;

/// However short the time-out, a rank on a busy host gets this long to say something.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
/// The others wait this much longer for rank 0, so that it is rank 0 that says what went wrong.
const GRACE_FOR_FIRST: Duration = Duration::from_secs(3);
/// How soon a signal or a deadline is noticed.
const POLL: Duration = Duration::from_millis(50);

pub trait Ranks {
    /// This process's number.
    fn own(&self) -> usize {
        0
    }

    fn count(&self) -> usize {
        1
    }

    /// `rank 1 (node7)`
    fn name(&self, rank: usize) -> String {
        format!("rank {rank}")
    }

    /// Gives every rank the bytes of every rank, in the order of their numbers.
    fn allgather(&self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        Ok(vec![bytes])
    }

    /// Tells the others that this rank lives, and fails if one of them does not. Every long wait calls it often.
    fn heartbeat(&self) -> Result<()> {
        Ok(())
    }

    /// Ends the job, once this rank has printed all it will. `why` is its error, if it has one. Returns the code to exit
    /// with, which is rank 0's: a launcher kills the others when one exits, so none leaves before rank 0 is done.
    fn leave(&self, code: u8, _why: Option<&str>) -> u8 {
        code
    }
}

/// A job of one rank.
pub struct SingleRank;

impl Ranks for SingleRank {}

impl dyn Ranks + '_ {
    pub fn gather<T: Serialize + DeserializeOwned>(&self, own: &T) -> Result<Vec<T>> {
        let parts = self.allgather(serde_json::to_vec(own)?)?;
        parts.iter().enumerate().map(|(rank, bytes)| self.read(rank, bytes)).collect()
    }

    /// Rank 0's value, on every rank.
    pub fn decided<T: Serialize + DeserializeOwned>(&self, own: &T) -> Result<T> {
        let parts = self.allgather(if self.own() == 0 { serde_json::to_vec(own)? } else { Vec::new() })?;
        self.read(0, parts.first().context("there is no rank 0")?)
    }

    fn read<T: DeserializeOwned>(&self, rank: usize, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes).with_context(|| format!("{} is out of step with the others", self.name(rank)))
    }
}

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
    /// Fails once a signal has asked the program to stop.
    pub check_signals: Box<dyn Fn() -> Result<()>>,
    pub say: fn(&str),
    /// A folder that the ranks may share, where they can tell who has come before they can talk.
    pub meeting_place: Option<PathBuf>,
}

impl WaitPolicy {
    fn limit(&self) -> humantime::FormattedDuration {
        humantime::format_duration(self.patience)
    }
}
