//! Finds the machine, and plans the scenarios for it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::observer::Observer;
use super::planning::plan_watched;
use crate::model::machine::Machine;
use crate::model::selection::Selection;
use crate::model::side::Variation;
use crate::model::simulation::Simulation;
use crate::record::{Header, Record};
use crate::runner::serve::Role;
use crate::runner::{MachineSource, Runner, Survey};
use crate::scenario::{self, machine_file};
use crate::schedule::Schedule;
use crate::sys::{environment, nic};

#[derive(Clone)]
pub struct RunRequest {
    pub paths: Vec<PathBuf>,
    pub selection: Selection,
    pub source: MachineSource,
    /// How the reference differs. Without any, there is none.
    pub against: Vec<Variation>,
    /// In place of the name that the host gives itself.
    pub host: Option<String>,
    /// How many GPUs must be usable, in place of the number on the PCI bus.
    pub gpus: Option<usize>,
    pub schedule: Schedule,
    /// The history whose levels the run is judged against.
    pub history: Option<PathBuf>,
    /// For another job on this host to end.
    pub wait: Duration,
    /// Those that say all this, for rerun commands.
    pub flags: Vec<String>,
}

/// A machine file as this command is to see it.
pub fn load_machine(path: &Path, cpu_only: bool) -> Result<(Machine, Simulation)> {
    let (mut machine, simulation) = machine_file::load(path)?;
    machine.hosts.iter_mut().filter(|_| cpu_only).for_each(|host| host.gpus.clear());
    nic::filter_described(&mut machine, environment::text("TB_NIC_FILTER").as_deref())?;
    Ok((machine, simulation))
}

/// Puts the machine and the plan into `record`, and returns what workers are to do.
pub fn prepare(request: RunRequest, runner: &Runner, record: &mut Record, observer: &Observer<'_>) -> Result<Role> {
    let RunRequest { paths, selection, source, host, gpus, schedule, flags, .. } = request;
    let warn = |text: String| runner.is_first().then(|| observer.remark(&format!("warning: {text}")));
    let Survey { machine, found, role } = runner.survey(source)?;
    let header = &mut record.header;
    if let Some(host) = machine.hosts.first() {
        header.software = host.software.clone();
        header.host = if host.name.is_empty() { &header.host } else { &host.name }.clone();
    }
    machine.unevenness().and_then(|unevenness| warn(format!("{unevenness}; templates count the devices of rank 0")));
    (header.machine, header.flags) = (machine, flags);
    host.iter().for_each(|name| header.rename(name));
    // Without its GPUs, a sound scenario would be blamed for naming them.
    let problem = found.iter().find_map(|found| found.gpu_problem(gpus));
    let load = move || {
        let loaded = scenario::load(&paths, selection.dialect);
        let problem = problem.filter(|_| loaded.errors.is_empty());
        problem.map_or(Ok(loaded), |(problem, remedy)| Err(anyhow!("{problem}. If that is meant, {remedy}")))
    };
    let plan = plan_watched(load, &header.machine, &selection, &runner.signals)?;
    plan.check_not_empty()?;
    for unmatched in &plan.coverage.unmatched_filters {
        warn(unmatched.to_string());
    }
    *record = plan.into_record(Header { selection, ..std::mem::take(header) });
    runner.agree_on_plan(record)?;
    runner.agree("flags", &(schedule.rounds, schedule.fails_fast, schedule.duration))?;
    Ok(role)
}
