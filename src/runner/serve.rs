//! The worker's side: a copy of this program that alone touches drivers. It reads a role, then answers each request.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, ensure};
use rustix::process::{self, Resource, Rlimit, Signal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::measure::{Measurer, Trial};
use crate::model::attempt::{Attempt, Job};
use crate::model::machine::Machine;
use crate::model::network::ranks_of;
use crate::model::simulation::Simulation;
use crate::simulate::Simulator;
use crate::sys::discover::{Access, discover};
use crate::sys::hardware::Hardware;
use crate::sys::ranks::Team;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Role {
    /// Answers any request with what it finds.
    Discover(Access),
    /// Answers each `Job` with a `Reply`.
    Measure {
        machine: Machine,
        access: Access,
        verifies: bool,
        rank: usize,
    },
    Simulate {
        machine: Machine,
        simulation: Simulation,
    },
    /// Answers each `Job` with a `Reply`, for `selftest`.
    Trial {
        machine: Machine,
        access: Access,
        trial: Trial,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// For the workers of the other ranks in this run. The runner answers with a list of what each has shared.
    Share(Box<RawValue>),
    Done(Box<Attempt>),
}

impl Reply {
    pub fn shared(&self) -> Option<&RawValue> {
        if let Self::Share(value) = self { Some(value) } else { None }
    }
}

pub fn line(message: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Serves the socket on standard input until the runner, whose process id is `runner`, closes it or dies.
pub fn serve(runner: i32) -> Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    ensure!(
        process::getppid().is_some_and(|parent| parent.as_raw_pid() == runner),
        "a worker is started by `tb-suite run`"
    );
    // Short of memory, the kernel should take the worker, which costs one case, and not the runner.
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    let mut socket = BufReader::new(UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?));
    match receive(&mut socket)? {
        None => Ok(()),
        Some(Role::Discover(access)) => answer(socket, |(), _| discover(&access).map_err(|error| format!("{error:#}"))),
        Some(Role::Measure { machine, access, verifies, rank }) => {
            let mut measurer = Measurer::new(Hardware::new(machine, access, rank), verifies);
            answer(socket, |job: Job, socket| {
                let socket = RefCell::new(socket);
                let relay = |value| {
                    socket.borrow_mut().get_mut().write_all(&line(&Reply::Share(value))?)?;
                    receive(&mut socket.borrow_mut())?.context("the runner has gone")
                };
                Reply::Done(Box::new(measurer.attempt(&job, &Team::new(rank, ranks_of(&job.transfers), &relay))))
            })
        }
        Some(Role::Trial { machine, access, trial }) => answer(socket, |job, _| {
            Reply::Done(Box::new(trial.attempt(Hardware::new(machine.clone(), access.clone(), 0), &job)))
        }),
        Some(Role::Simulate { machine, simulation }) => {
            // A simulated crash is no reason for a core file.
            process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
            let simulator = Simulator { machine, simulation };
            answer(socket, |job, _| Reply::Done(Box::new(simulator.attempt(&job))))
        }
    }
}

fn receive<T: DeserializeOwned>(socket: &mut BufReader<UnixStream>) -> Result<Option<T>> {
    let mut line = String::new();
    Ok(if socket.read_line(&mut line)? == 0 { None } else { Some(serde_json::from_str(&line)?) })
}

fn answer<Q: DeserializeOwned, A: Serialize>(
    mut socket: BufReader<UnixStream>,
    mut respond: impl FnMut(Q, &mut BufReader<UnixStream>) -> A,
) -> Result<()> {
    while let Some(request) = receive(&mut socket)? {
        let response = respond(request, &mut socket);
        socket.get_mut().write_all(&line(&response)?)?;
    }
    Ok(())
}
