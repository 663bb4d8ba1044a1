//! Finds the machine that runs are planned for, and what its workers are to do.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::job::Runner;
use super::protocol::Role;
use super::worker::Worker;
use crate::model::machine::{Host, Machine};
use crate::model::signals::Signals;
use crate::model::simulation::Simulation;
use crate::sys::discover::{Access, Discovery};
use crate::sys::gpu::CodeStore;
use crate::sys::ranks::Launch;

/// Loading a driver for eight GPUs can take this long, however short the time-out for an attempt is.
const LEAST_DISCOVERY_TIME: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub enum MachineSource {
    Hardware { access: Access, verifies: bool },
    Simulated { machine: Machine, simulation: Simulation },
}

pub struct Survey {
    pub machine: Machine,
    /// For each host of the machine, how it was found.
    pub found: Vec<Discovery>,
    pub role: Role,
}

impl Runner {
    pub fn survey(&self, source: MachineSource) -> Result<Survey> {
        Ok(match source {
            MachineSource::Simulated { machine, simulation } => {
                self.agree("machine files or flags", &machine)?;
                let as_found = |host: &Host| Discovery {
                    host: host.clone(),
                    unusable_gpus: Vec::new(),
                    cause: "the machine file says so".to_owned(),
                };
                let found = machine.hosts.iter().map(as_found).collect();
                let role = Role::Simulate { machine: machine.clone(), simulation };
                Survey { machine, found, role }
            }
            MachineSource::Hardware { access, verifies } => {
                self.agree("flags", &(verifies, access.cpu_only))?;
                let found = self.discover(&access)?;
                let machine = Machine { hosts: found.iter().map(|found| found.host.clone()).collect() };
                let access = Access { code: CodeStore::create(), ..access };
                let role = Role::Measure { machine: machine.clone(), access, verifies, rank: self.ranks.own() };
                Survey { machine, found, role }
            }
        })
    }

    /// What each rank finds on its host.
    pub fn discover(&self, access: &Access) -> Result<Vec<Discovery>> {
        let deadline = self.timeout.max(LEAST_DISCOVERY_TIME);
        let reply = Worker::start(&Role::Discover(access.clone()))
            .and_then(|mut worker| worker.ask(&(), deadline, &|| self.check_for_stop(), &mut || {}));
        let reply: Result<Discovery, String> = match reply {
            Err(error) => Err(error.into_fault(deadline)?.1),
            Ok(found) => found,
        };
        let all: Result<Vec<Discovery>, String> = self.ranks.reduce(reply, |all| {
            let whose =
                |rank| if self.ranks.count() > 1 { format!(" of {}", self.ranks.name(rank)) } else { String::new() };
            let cannot_look = |rank, message| format!("cannot look at the hardware{}: {message}", whose(rank));
            (0..).zip(all).map(|(rank, found)| found.map_err(|message| cannot_look(rank, message))).collect()
        })?;
        all.map_err(|message| anyhow!(message))
    }
}

/// What every rank finds on its host, for a command that measures nothing. Only rank 0 is told.
pub fn discover_for_first(access: &Access, timeout: Duration) -> Result<Option<Vec<Discovery>>> {
    let runner = Runner::join(Launch::from_environment()?, &Signals::default(), timeout, None)?;
    let found = runner.discover(access);
    let why = found.as_ref().err().map(|error| format!("{error:#}"));
    let code = runner.ranks.leave(found.is_err().into(), why.as_deref());
    (runner.is_first() || code != 0).then_some(found).transpose()
}
