//! Attempts, one at a time, by a worker that keeps its buffers and kernels between them. Workers on several ranks
//! talk to each other through their runners, in step, so a runner always knows when to stop waiting.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use super::job::Runner;
use super::merge::{RankAnswer, RankPart};
use super::protocol::{Reply, Role};
use super::worker::{Worker, WorkerError};
use super::{agreement, merge};
use crate::model::attempt::{Attempt, Fault, FaultKind, Job};
use crate::model::network::ranks_of;
use crate::model::options::{NUM_ITERATIONS, PREWARM_MSEC};
use crate::sys::ranks::Relayed;

/// The time that a job's options ask it to warm up and to sample for.
fn time_asked_for(Job { options, .. }: &Job) -> Duration {
    let sampling = options.get(NUM_ITERATIONS).unwrap_or(0).min(0).unsigned_abs();
    Duration::from_secs(sampling) + Duration::from_millis(options.count(PREWARM_MSEC) as u64)
}

pub enum Event<'a> {
    /// Sent every second while a worker is waited for.
    Waiting,
    Remark(&'a str),
}

/// Its worker starts with the first attempt, and ends with it. It is replaced after a fault, and between executors and calls.
pub struct Round<'a> {
    runner: &'a Runner,
    role: &'a Role,
    /// While it makes calls.
    role_for_calls: Option<Role>,
    worker: Option<Worker>,
    /// How many ranks get the samples, from rank 0 on.
    readers: usize,
}

impl Runner {
    /// Rank 1 gets the samples too, since it writes the reports if rank 0 is lost.
    pub fn round<'a>(&'a self, role: &'a Role) -> Round<'a> {
        Round { runner: self, role, role_for_calls: None, worker: None, readers: 2 }
    }

    fn await_enter(&self) -> Result<()> {
        let reader = std::thread::spawn(|| std::io::stdin().read_line(&mut String::new()));
        while !reader.is_finished() {
            self.check_for_stop()?;
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}

impl Round<'_> {
    /// For a caller that reads the samples on every rank.
    pub fn read_by_all(self) -> Self {
        Self { readers: usize::MAX, ..self }
    }

    /// Makes one attempt. Every rank calls this with the same job, and gets the same faults.
    pub fn attempt(&mut self, job: &Job, observer: &mut dyn FnMut(Event<'_>)) -> Result<Attempt> {
        let (runner, ranks) = (self.runner, &self.runner.ranks);
        runner.check_for_stop()?;
        let takes_part = match self.role {
            Role::Measure { .. } => ranks_of(&job.transfers).contains(&ranks.own()),
            _ => runner.is_first(),
        };
        if job.has_calls() != self.role_for_calls.is_some() && matches!(self.role, Role::Measure { .. }) {
            (self.worker, self.role_for_calls) = (None, self.role.for_calls().filter(|_| job.has_calls()));
        }
        if runner.is_interactive {
            self.pause(job, takes_part, observer)?;
        }
        if ranks.count() > 1 {
            if takes_part {
                ranks.synchronise()?;
            }
            runner.agree("transfers or options", &agreement::digest(&job.transfers, &job.options))?;
        }
        let allowed = (Instant::now(), runner.timeout.saturating_add(time_asked_for(job)));
        let mut reply = takes_part.then(|| self.ask(job, allowed, observer)).transpose()?;
        let attempt = loop {
            let part = reply.map(|reply| RankPart::of(reply, job, ranks.own()));
            match ranks.exchange(part, |parts| merge::decide(job, parts, ranks, self.readers))? {
                RankAnswer::Done(attempt) => break *attempt,
                RankAnswer::Shared(share, answered_ms) => {
                    let relayed = Relayed { share, answered_ms, offset_ms: ranks.time_and_offset_ms().1 };
                    reply = takes_part.then(|| self.ask(&relayed, allowed, observer)).transpose()?;
                }
            }
        };
        // After a fault, nothing in that process is trusted again, nor in those that shared memory with it.
        let is_pretended =
            |fault: &Fault| fault.kind == FaultKind::Corrupt && matches!(self.role, Role::Simulate { .. });
        self.worker.take_if(|_| takes_part && attempt.fault.as_ref().is_some_and(|fault| !is_pretended(fault)));
        Ok(attempt)
    }

    fn worker(&mut self) -> Result<&mut Worker, WorkerError> {
        let role = self.role_for_calls.as_ref().unwrap_or(self.role);
        let worker = self.worker.take().map_or_else(|| Worker::start(role), Ok)?;
        Ok(self.worker.insert(worker))
    }

    /// Launchers give standard input to rank 0 alone, so the others only name their workers.
    fn pause(&mut self, job: &Job, takes_part: bool, observer: &mut dyn FnMut(Event<'_>)) -> Result<()> {
        let process = takes_part.then(|| self.worker().ok()).flatten().map(|worker| worker.id());
        let place = process.map_or("on other ranks".to_owned(), |process| format!("in process {process}"));
        if self.runner.is_first() {
            observer(Event::Remark(&format!("press Enter to measure {} {place}", job.id)));
            self.runner.await_enter()?;
        } else if process.is_some() {
            observer(Event::Remark(&format!("{} is measured {place}", job.id)));
        }
        Ok(())
    }

    /// Whatever befalls the worker becomes a failed attempt. An error ends the job.
    fn ask(
        &mut self,
        request: &impl Serialize,
        (began, timeout): (Instant, Duration),
        observer: &mut dyn FnMut(Event<'_>),
    ) -> Result<Reply> {
        let runner = self.runner;
        let reply = self.worker().and_then(|worker| {
            let time_left = timeout.saturating_sub(began.elapsed());
            let reply =
                worker.ask(request, time_left, &|| runner.check_for_stop(), &mut || observer(Event::Waiting))?;
            if let Reply::Done(_) = reply {
                worker.output().lines().for_each(|line| observer(Event::Remark(line)));
            }
            Ok(reply)
        });
        reply.or_else(|error| {
            let (kind, message) = error.into_fault(timeout)?;
            let seconds = began.elapsed().as_secs_f64();
            Ok(Reply::Done(Box::new(Attempt { seconds, ..Attempt::failed(kind, message, None) })))
        })
    }
}
