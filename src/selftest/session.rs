//! Takes the steps in turn, and goes on after one has failed.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::outcome::StepOutcome;
use super::record::SelftestFile;
use super::steps::{self, Step};
use crate::diagnostic;
use crate::measure::Trial;
use crate::model::attempt::{Attempt, Effort, FaultKind, Job};
use crate::model::machine::Machine;
use crate::model::selection::Selection;
use crate::model::{counted, joined};
use crate::plan;
use crate::runner::Role;
use crate::runner::{MachineSource, Runner, Survey};
use crate::scenario::{Loaded, Syntax};
use crate::sys::discover::{Access, Discovery};

/// Above 1 MiB, HIP gives a copy between GPUs to a DMA engine.
const BRIEF_DEFAULTS: &str = "[defaults]\nsize = '2M'\noptions = { num_iterations = 2, num_warmups = 1 }\n";
/// Each fault costs a new worker, and may cost a time-out.
const MOST_FAULTS_IN_A_STEP: usize = 3;

const LOADING: &str = "loading the GPU runtime";
const DISCOVERY: &str = "discovery";

pub struct Selftest<'a> {
    pub runner: &'a Runner,
    pub access: Access,
    /// The number of GPUs that must be usable, in place of the number on the PCI bus.
    pub expected_gpus: Option<usize>,
    pub file: &'a mut SelftestFile,
    pub show: &'a dyn Fn(&StepOutcome) -> Result<()>,
}

impl Selftest<'_> {
    /// Fails only for a signal, or if the outcomes cannot be told.
    pub fn run(&mut self) -> Result<()> {
        if let Some(Survey { machine, role, .. }) = self.load_and_discover()? {
            self.file.describe(&machine)?;
            for step in machine.hosts.iter().flat_map(steps::for_host) {
                let outcome = self.take(&step, &machine, &role)?;
                self.record(outcome)?;
            }
        }
        self.file.complete()
    }

    fn record(&mut self, outcome: StepOutcome) -> Result<()> {
        (self.show)(&outcome)?;
        self.file.add(outcome)
    }

    fn trial_role(&self, machine: &Machine, trial: Trial) -> Role {
        Role::Trial { machine: machine.clone(), access: self.access.clone(), trial }
    }

    /// The inner error is the host's, and the outer one a signal.
    fn survey(&self, access: Access) -> Result<Result<Survey>> {
        let survey = self.runner.survey(MachineSource::Hardware { access, verifies: true });
        self.runner.signals.check()?;
        Ok(survey)
    }

    /// If the GPUs cannot be looked at, the host is surveyed again without them.
    fn load_and_discover(&mut self) -> Result<Option<Survey>> {
        let role = self.trial_role(&Machine::default(), Trial::LoadRuntime);
        let loaded = (!self.access.cpu_only).then(|| self.runner.round(&role).attempt(&idle_job(), &mut |_| {}));
        let (loaded, survey) = (loaded.transpose()?, self.survey(self.access.clone())?);
        let has_no_gpu = survey.as_ref().is_ok_and(|survey| {
            let sees_none =
                survey.found.iter().all(|found| found.host.gpus.is_empty() && found.unusable_gpus.is_empty());
            self.expected_gpus.map_or(sees_none, |expected| expected == 0)
        });
        self.record(loading_outcome(loaded, has_no_gpu))?;
        match survey {
            Ok(survey) => {
                let found = survey.found.first().context("no host was surveyed")?;
                self.record(discovery_outcome(found, self.expected_gpus))?;
                Ok(Some(survey))
            }
            Err(error) => {
                let remedy = "look for the driver's messages in `dmesg`; `--cpu-only` leaves the GPUs out";
                self.record(StepOutcome::failed(DISCOVERY, format!("{error:#}"), remedy))?;
                Ok(self.survey(Access { rocm: None, cpu_only: true, ..self.access.clone() })?.ok())
            }
        }
    }

    fn take(&self, step: &Step, machine: &Machine, measuring: &Role) -> Result<StepOutcome> {
        if let Some(reason) = &step.skip {
            return Ok(StepOutcome::skipped(&step.name, reason.clone()));
        }
        let jobs = match jobs(step, machine) {
            Ok(jobs) => jobs,
            Err(error) => return Ok(StepOutcome::failed(&step.name, format!("{error:#}"), step.remedy)),
        };
        let role = step.trial.map_or_else(|| measuring.clone(), |trial| self.trial_role(machine, trial));
        let (mut round, mut notes, mut faults) = (self.runner.round(&role), BTreeSet::new(), Vec::new());
        for (tried, job) in jobs.iter().enumerate() {
            if faults.len() == MOST_FAULTS_IN_A_STEP {
                faults.push(format!("{} more not tried", jobs.len() - tried));
                break;
            }
            let attempt = round.attempt(job, &mut |_| {})?;
            let place = job.transfers.first().map_or(String::new(), |transfer| format!("{}: ", transfer.name()));
            faults.extend(attempt.fault.map(|fault| place + &fault.message));
            notes.extend(attempt.notes);
        }
        Ok(if faults.is_empty() {
            StepOutcome::ok(&step.name, joined(notes, "; "))
        } else {
            StepOutcome::failed(&step.name, joined(faults, "; "), step.remedy)
        })
    }
}

/// For a trial that makes no transfer.
fn idle_job() -> Job {
    Job {
        id: "selftest".to_owned(),
        attempt: 1,
        transfers: Vec::new(),
        options: Default::default(),
        moment: None,
        effort: Effort::Full,
    }
}

fn jobs(step: &Step, machine: &Machine) -> Result<Vec<Job>> {
    if step.tests.is_empty() && step.trial.is_some() {
        return Ok(vec![idle_job()]);
    }
    let tests = step.tests.iter().enumerate().map(|(number, test)| format!("[[test]]\nname = 't{number}'\n{test}\n"));
    let source = diagnostic::Source::new("selftest", BRIEF_DEFAULTS.to_owned() + &tests.collect::<String>());
    let selection = Selection::default();
    let loaded = Loaded::from_source(&source, "selftest", Syntax::Toml, selection.dialect);
    let plan = plan::plan(loaded, machine, &selection)?;
    plan.check_not_empty()?;
    Ok(plan.runs.into_iter().map(|run| Job { transfers: run.transfers, options: run.options, ..idle_job() }).collect())
}

fn loading_outcome(loaded: Option<Attempt>, has_no_gpu: bool) -> StepOutcome {
    let Some(Attempt { fault, notes, .. }) = loaded else {
        return StepOutcome::skipped(LOADING, "`--cpu-only` was given".to_owned());
    };
    match fault {
        None => StepOutcome::ok(LOADING, joined(notes, "; ")),
        Some(fault) if has_no_gpu && fault.kind == FaultKind::Failed => {
            StepOutcome::skipped(LOADING, format!("this host has no GPU, so the CPU is tried; {}", fault.message))
        }
        Some(fault) => {
            let remedy =
                "install ROCm or NVIDIA's driver; `--rocm` names a ROCm, and a container needs the GPUs' device files";
            StepOutcome::failed(LOADING, fault.message, remedy)
        }
    }
}

fn discovery_outcome(found @ Discovery { host, .. }: &Discovery, expected_gpus: Option<usize>) -> StepOutcome {
    let counts = [(host.numa_nodes.len(), "NUMA node"), (host.gpus.len(), "GPU"), (host.nics.len(), "NIC")];
    match found.gpu_problem(expected_gpus) {
        Some((problem, remedy)) => StepOutcome::failed(DISCOVERY, problem, &format!("if that is meant, {remedy}")),
        None => StepOutcome::ok(DISCOVERY, joined(counts.map(|(count, noun)| counted(count, noun)), ", ")),
    }
}
