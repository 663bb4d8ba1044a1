//! Finds the machine, and plans the scenarios for it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::conclude::Early;
use super::observer::Observer;
use super::planning::plan_watched;
use crate::diagnostic::Diagnostic;
use crate::figures::Header;
use crate::model::machine::{Host, Machine};
use crate::model::selection::Selection;
use crate::model::side::Variation;
use crate::model::simulation::Simulation;
use crate::record::Record;
use crate::runner::Role;
use crate::runner::{MachineSource, Runner, Survey};
use crate::scenario::{self, Switches, machine_file};
use crate::schedule::Schedule;
use crate::sys::{environment, nic};

#[derive(Clone)]
pub struct RunRequest {
    pub paths: Vec<PathBuf>,
    pub selection: Selection,
    pub source: MachineSource,
    pub switches: Option<Switches>,
    /// How the reference differs. Without any, there is none.
    pub against: Vec<Variation>,
    /// In place of the name that the host gives itself.
    pub host: Option<String>,
    /// How many GPUs must be usable, in place of the number on the PCI bus.
    pub gpus: Option<usize>,
    pub schedule: Schedule,
    /// For results with a reference to remember.
    pub max_regression: Option<f64>,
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

fn with_switches(mut survey: Survey, switches: Option<Switches>) -> Result<Survey, Diagnostic> {
    switches.map_or(Ok(()), |switches| switches.apply(&mut survey.machine))?;
    if let Role::Simulate { machine, simulation } = &mut survey.role {
        machine.clone_from(&survey.machine);
        let known = || machine.hosts.iter().filter_map(|host| host.switch.as_deref());
        let mut named = simulation.fault.iter().filter_map(|fault| fault.switch.as_deref());
        if let Some(unknown) = named.find(|name| !known().contains(name)) {
            let error = Diagnostic::unknown("switch", unknown, known().unique());
            return Err(error.note("a fault of the machine file names it, and `--topology` gives the switches"));
        }
    }
    Ok(survey)
}

/// The record with the machine and the plan, and what workers are to do.
pub fn prepare(request: RunRequest, runner: &Runner, begun: &Record, observer: &Observer<'_>) -> Early<(Record, Role)> {
    let RunRequest { paths, selection, source, switches, host, gpus, schedule, flags, .. } = request;
    let warn = |text: String| runner.is_first().then(|| observer.remark(&format!("warning: {text}")));
    let survey = runner.survey(source).and_then(|survey| Ok(with_switches(survey, switches)?));
    let Survey { machine, found, role } = survey.map_err(|error| begun.ended_by(error))?;
    machine.unevenness().and_then(|unevenness| warn(format!("{unevenness}; templates count the devices of rank 0")));
    let Host { name, software, .. } = machine.hosts.first().cloned().unwrap_or_default();
    let name = if name.is_empty() { begun.header.host.clone() } else { name };
    let header = Header { host: name, software, machine, flags, ..begun.header.clone() }.renamed(host.as_deref());
    // Without its GPUs, a sound scenario would be blamed for naming them.
    let problem = found.iter().find_map(|found| found.gpu_problem(gpus));
    let load = move || {
        let loaded = scenario::load(&paths, selection.dialect);
        let problem = problem.filter(|_| loaded.errors.is_empty());
        problem.map_or(Ok(loaded), |(problem, remedy)| Err(anyhow!("{problem}. If that is meant, {remedy}")))
    };
    let plan = plan_watched(load, &header.machine, &selection, &runner.signals);
    let plan = plan.and_then(|plan| Ok(plan.check_not_empty().map(|()| plan)?));
    let record = plan
        .map_err(|error| Record::begun(header.clone()).ended_by(error))?
        .into_record(Header { selection, ..header });
    record.header.coverage.unmatched_filters.iter().for_each(|unmatched| _ = warn(unmatched.to_string()));
    let flags = (schedule.rounds, schedule.fails_fast, schedule.duration);
    runner
        .agree_on_plan(&record)
        .and_then(|()| runner.agree("flags", &flags))
        .map_err(|error| record.ended_by(error))?;
    Ok((record, role))
}
