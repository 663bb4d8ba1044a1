//! All the ranks of a job, as one of them sees them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::communicator::{Communicator, HEARTBEAT};
use super::handshake::{self, Handshake};
use super::launch::{Launch, LaunchMode};
use super::transport::Transport;
use super::{GRACE_FOR_FIRST, LEAST_PATIENCE, WaitPolicy, mpi, socket};

/// What rank 0 makes of the parts of all ranks.
pub enum Answers<T> {
    ToAll(T),
    /// In the order of their numbers.
    ToEach(Vec<T>),
}

impl<T> Answers<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Answers<U> {
        match self {
            Self::ToAll(answer) => Answers::ToAll(change(answer)),
            Self::ToEach(answers) => Answers::ToEach(answers.into_iter().map(change).collect()),
        }
    }
}

/// The default is a job of one rank.
#[derive(Default)]
pub struct Ranks(Option<Arc<Mutex<Communicator>>>);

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
        Ok(Self::over(Communicator::new(&launch, count, transport, handshake, policy)))
    }

    /// A thread sends the heartbeats while this one plans, judges or writes reports.
    pub(super) fn over(communicator: Communicator) -> Self {
        let communicator = Arc::new(Mutex::new(communicator));
        let shared = Arc::downgrade(&communicator);
        let stand_by = move || Some(shared.upgrade()?.try_lock().map_or(true, |mut idle| idle.stand_by()));
        std::thread::spawn(move || {
            while stand_by() == Some(true) {
                std::thread::sleep(HEARTBEAT / 2);
            }
        });
        Self(Some(communicator))
    }

    fn communicator(&self) -> Option<MutexGuard<'_, Communicator>> {
        self.0.as_ref().map(|communicator| communicator.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// This process's number.
    pub fn own(&self) -> usize {
        self.communicator().map_or(0, |communicator| communicator.own)
    }

    pub fn count(&self) -> usize {
        self.communicator().map_or(1, |communicator| communicator.count)
    }

    /// `rank 1 (node7)`
    pub fn name(&self, rank: usize) -> String {
        self.communicator().map_or(format!("rank {rank}"), |communicator| communicator.name(rank))
    }

    /// Tells the others that this rank lives, and fails if one of them does not. Every long wait calls it often.
    pub fn heartbeat(&self) -> Result<()> {
        self.communicator().map_or(Ok(()), |mut communicator| communicator.heartbeat())
    }

    /// Ends the job, once this rank has printed all it will. `why` is its error, if it has one. Returns the code to exit
    /// with, which is rank 0's: a launcher kills the others when one exits, so none leaves before rank 0 is done.
    pub fn leave(&self, code: u8, why: Option<&str>) -> u8 {
        self.communicator().map_or(code, |mut communicator| communicator.leave(code, why.unwrap_or_default()))
    }

    /// Finds the offset of this rank's clock anew. An exchange must follow.
    pub fn synchronise(&self) -> Result<()> {
        self.communicator().map_or(Ok(()), |mut communicator| communicator.synchronise())
    }

    /// The time on rank 0's clock, and what that is ahead of this host's.
    pub fn time_and_offset_ms(&self) -> (f64, f64) {
        self.communicator()
            .map_or((0.0, 0.0), |communicator| (communicator.clock.now_ms(), communicator.clock.offset_ms))
    }

    /// Rank 0 calls `decide` with the parts of all ranks, in the order of their numbers. Each rank gets its answer.
    pub fn exchange<T, A>(&self, own: T, decide: impl FnOnce(Vec<T>) -> Answers<A>) -> Result<A>
    where
        T: Serialize + DeserializeOwned,
        A: Serialize + DeserializeOwned,
    {
        if let Some(mut communicator) = self.communicator().filter(|communicator| communicator.own > 0) {
            let answer = communicator.ask(serde_json::to_vec(&own)?)?;
            drop(communicator);
            return self.read(0, &answer);
        }
        let parts = self.communicator().map_or(Ok(Vec::new()), |mut communicator| communicator.gather())?;
        let others = (1..).zip(parts).map(|(rank, bytes)| self.read(rank, &bytes));
        let answer = decide(std::iter::once(Ok(own)).chain(others).collect::<Result<_>>()?);
        match (answer, self.communicator()) {
            (Answers::ToAll(answer), None) => Ok(answer),
            (Answers::ToAll(answer), Some(mut others)) => {
                others.answer_all(serde_json::to_vec(&answer)?).map(|()| answer)
            }
            (Answers::ToEach(mut answers), others) => {
                let rest = answers.drain(1..).map(|answer| serde_json::to_vec(&answer)).collect::<Result<_, _>>()?;
                others.map_or(Ok(()), |mut others| others.answer_each(rest))?;
                Ok(answers.remove(0))
            }
        }
    }

    /// An exchange whose answer is the same for all.
    pub fn reduce<T, A>(&self, own: T, decide: impl FnOnce(Vec<T>) -> A) -> Result<A>
    where
        T: Serialize + DeserializeOwned,
        A: Serialize + DeserializeOwned,
    {
        self.exchange(own, |all| Answers::ToAll(decide(all)))
    }

    fn read<T: DeserializeOwned>(&self, rank: usize, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes).with_context(|| format!("{} is out of step with the others", self.name(rank)))
    }
}
