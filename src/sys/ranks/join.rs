//! Connects this rank to the others, in the way that its environment names.

use std::time::Duration;

use anyhow::Result;

use super::communicator::Communicator;
use super::handshake::{self, Handshake};
use super::launch::{Launch, LaunchMode};
use super::transport::Transport;
use super::{GRACE_FOR_FIRST, LEAST_PATIENCE, Ranks, SingleRank, WaitPolicy, mpi, socket};

pub fn join(launch: Launch, mut policy: WaitPolicy) -> Result<Box<dyn Ranks>> {
    let grace = if launch.rank == 0 { Duration::ZERO } else { GRACE_FOR_FIRST };
    policy.patience = policy.patience.max(LEAST_PATIENCE).saturating_add(grace);
    let (transport, count): (Box<dyn Transport>, usize) = match &launch.mode {
        LaunchMode::Alone => return Ok(Box::new(SingleRank)),
        LaunchMode::Launcher(launcher) if launcher.count == Some(1) => {
            handshake::pinning(&[Handshake::new(true)?]).inspect(|warning| (policy.say)(warning));
            return Ok(Box::new(SingleRank));
        }
        LaunchMode::Launcher(launcher) => mpi::join(launch.rank, launcher, &policy)?,
        LaunchMode::Sockets(settings) => (socket::join(launch.rank, settings, &policy)?, settings.count),
    };
    let handshake = Handshake::new(matches!(launch.mode, LaunchMode::Launcher(_)))?;
    Ok(Box::new(Communicator::new(&launch, count, transport, handshake, policy)))
}
