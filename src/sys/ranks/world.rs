//! All the ranks of a job, as one of them sees them.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::communicator::Communicator;
use super::handshake::{self, Handshake};
use super::launch::{Launch, LaunchMode};
use super::transport::Transport;
use super::{GRACE_FOR_FIRST, LEAST_PATIENCE, WaitPolicy, mpi, socket};

/// The default is a job of one rank.
#[derive(Default)]
pub struct Ranks(pub(super) Option<RefCell<Communicator>>);

impl Ranks {
    /// Connects this rank to the others, in the way that its environment names.
    pub fn join(launch: Launch, mut policy: WaitPolicy) -> Result<Self> {
        let grace = if launch.rank == 0 { Duration::ZERO } else { GRACE_FOR_FIRST };
        policy.patience = policy.patience.max(LEAST_PATIENCE).saturating_add(grace);
        let (transport, count): (Box<dyn Transport>, usize) = match &launch.mode {
            LaunchMode::Alone => return Ok(Self::default()),
            LaunchMode::Launcher(launcher) if launcher.count == Some(1) => {
                handshake::pinning(&[Handshake::new(true)?]).inspect(|warning| (policy.say)(warning));
                return Ok(Self::default());
            }
            LaunchMode::Launcher(launcher) => mpi::join(launch.rank, launcher, &policy)?,
            LaunchMode::Sockets(settings) => (socket::join(launch.rank, settings, &policy)?, settings.count),
        };
        let handshake = Handshake::new(matches!(launch.mode, LaunchMode::Launcher(_)))?;
        Ok(Self(Some(Communicator::new(&launch, count, transport, handshake, policy).into())))
    }

    /// This process's number.
    pub fn own(&self) -> usize {
        self.0.as_ref().map_or(0, |communicator| communicator.borrow().own)
    }

    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, |communicator| communicator.borrow().count)
    }

    /// `rank 1 (node7)`
    pub fn name(&self, rank: usize) -> String {
        self.0.as_ref().map_or(format!("rank {rank}"), |communicator| communicator.borrow().name(rank))
    }

    /// Tells the others that this rank lives, and fails if one of them does not. Every long wait calls it often.
    pub fn heartbeat(&self) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |communicator| communicator.borrow_mut().heartbeat())
    }

    /// Ends the job, once this rank has printed all it will. `why` is its error, if it has one. Returns the code to exit
    /// with, which is rank 0's: a launcher kills the others when one exits, so none leaves before rank 0 is done.
    pub fn leave(&self, code: u8, why: Option<&str>) -> u8 {
        self.0.as_ref().map_or(code, |communicator| communicator.borrow_mut().leave(code, why.unwrap_or_default()))
    }

    /// Gives every rank the bytes of every rank, in the order of their numbers.
    fn allgather(&self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let Some(communicator) = &self.0 else { return Ok(vec![bytes]) };
        communicator.borrow_mut().allgather(bytes)
    }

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
