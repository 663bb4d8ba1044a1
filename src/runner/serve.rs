//! The worker's side: a copy of this program that alone touches drivers. It reads a role, then answers each request.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, ensure};
use rustix::process::{self, Resource, Rlimit, Signal};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{Reply, Role, line};
use super::worker::Worker;
use crate::measure::Measurer;
use crate::measure::calls::AssistantState;
use crate::model::attempt::Job;
use crate::model::network::ranks_of;
use crate::simulate::Simulator;
use crate::sys::discover::discover;
use crate::sys::hardware::Hardware;
use crate::sys::ranks::Team;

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
            let assistant = Role::Assist { machine: machine.clone(), access: access.clone(), rank };
            let start = Box::new(move || Worker::start_assistant(&assistant));
            let mut measurer = Measurer::new(Hardware::new(machine, access, rank), verifies, start);
            answer(socket, |job: Job, socket| {
                let socket = RefCell::new(socket);
                let relay = |value| {
                    socket.borrow_mut().get_mut().write_all(&line(&Reply::Share(value))?)?;
                    receive(&mut socket.borrow_mut())?.context("the runner has gone")
                };
                Reply::Done(Box::new(measurer.attempt(&job, &Team::new(rank, ranks_of(&job.transfers), &relay))))
            })
        }
        Some(Role::Assist { machine, access, rank }) => {
            let mut assistant = AssistantState::new(Hardware::new(machine, access, rank));
            answer(socket, |errand, _| assistant.answer(errand))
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
