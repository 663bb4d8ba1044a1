//! `tb-suite run`

mod ranks;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::Exit;
use super::args::{Choosing, HardwareArgs, Judging, flags, now, parse_duration, selection_flags, switch};
use super::gate::Gate;
use crate::diagnostic::printable;
use crate::judge::{self, Policy};
use crate::model::machine::Machine;
use crate::model::results::Results;
use crate::model::selection::{Filter, Selection};
use crate::model::simulation::Simulation;
use crate::model::{counted, joined};
use crate::report::folder::ReportFolder;
use crate::report::progress::{self, Progress};
use crate::runner::{Event, Runner, Source, Survey};
use crate::scenario::{self, machine_file};
use crate::sys::discover::Discovery;
use crate::sys::ranks::Launch;
use crate::{plan, sys};

/// Reports are rewritten this often, or less often where that would take over a twentieth of the time.
const REPORT_INTERVAL: Duration = Duration::from_secs(2);
const WORK_PER_REPORT: u32 = 20;

#[derive(Args, Debug)]
pub struct RunArgs {
    /// `.toml` scenarios, `.cfg` files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Measure a run that misses a fixed limit again, up to N times; if it then passes, it is flaky
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u16).range(0..=100))]
    retries: u16,
    /// Rounds of everything; record a baseline with 5 or more
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    repeat: u16,
    /// Text to store with the results, such as a build number
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// The number of GPUs that must be usable, in place of the number on the PCI bus
    #[arg(long, value_name = "N", conflicts_with = "cpu_only")]
    gpus: Option<usize>,
    /// Rehearse on this machine file, or a shipped machine such as mi300x; no transfer is made
    #[arg(long, value_name = "MACHINE", conflicts_with = "rocm")]
    simulate: Option<PathBuf>,
    /// Do not verify the data that arrives
    #[arg(long)]
    no_verify: bool,
    /// Before each attempt, name the worker's process and wait for Enter, to attach a debugger or a profiler
    #[arg(long)]
    interactive: bool,
    /// Under a launcher, make each process a job of its own, rather than a rank of one job
    #[arg(long)]
    alone: bool,
    /// How long to wait while another tb-suite measures on this host
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    wait: Duration,
    #[command(flatten)]
    choosing: Choosing,
    #[command(flatten)]
    hardware: HardwareArgs,
    #[command(flatten)]
    judging: Judging,
}

impl RunArgs {
    fn open_gate(&self) -> Result<Gate> {
        let files = self.judging.input().into_iter().chain(self.simulate.as_deref());
        let inputs: Vec<&Path> = files.chain(self.paths.iter().map(PathBuf::as_path)).collect();
        Gate::open(&self.judging.out, &inputs, self.label.clone(), self.simulate.is_some())
    }

    fn begin_results(&self) -> Results {
        Results::begun(sys::hostname(), now(), self.label.clone(), self.simulate.is_some())
    }

    fn flags(&self) -> Vec<String> {
        [
            flags("simulate", self.simulate.iter().map(|path| path.display())),
            flags("retries", Some(self.retries).filter(|retries| *retries > 0)),
            flags("repeat", Some(self.repeat).filter(|rounds| *rounds > 1)),
            flags("gpus", self.gpus),
            switch("no-verify", self.no_verify),
            self.hardware.flags(),
        ]
        .concat()
    }
}

pub fn run(args: &RunArgs) -> Result<Exit> {
    match if args.alone { Ok(Launch::default()) } else { Launch::from_environment() } {
        Ok(launch) if launch.rank > 0 => ranks::follow(args, launch),
        launch => ranks::lead(args, launch.map_err(Into::into)),
    }
}

/// A machine file as this command is to see it.
pub fn load_machine(path: &Path, cpu_only: bool) -> Result<(Machine, Simulation)> {
    let (mut machine, simulation) = machine_file::load(path)?;
    machine.hosts.iter_mut().filter(|_| cpu_only).for_each(|host| host.gpus.clear());
    Ok((machine, simulation))
}

fn check_gpus(Discovery { host, unusable_gpus, cause }: &Discovery, expected: Option<usize>) -> Result<()> {
    let (usable, name) = (host.gpus.len(), &host.name);
    match expected {
        Some(expected) if usable < expected => {
            bail!("`--gpus {expected}` was given, but {name} has {} usable: {cause}", counted(usable, "GPU"))
        }
        Some(expected) => ensure!(
            usable == expected,
            "`--gpus {expected}` was given, but {name} has {usable}; a visibility variable can hide some"
        ),
        None => ensure!(
            unusable_gpus.is_empty(),
            "{} on the PCI bus of {name} cannot be used ({}): {cause}. If that is meant, pass `--gpus {usable}` or `--cpu-only`",
            counted(unusable_gpus.len(), "GPU"),
            joined(unusable_gpus, ", "),
        ),
    }
    Ok(())
}

/// Only rank 0 has a `folder`, and only it judges and shows progress.
fn measure(
    args: &RunArgs,
    runner: &Runner<'_>,
    results: &mut Results,
    policy: &mut Policy,
    folder: Option<&ReportFolder>,
) -> Result<()> {
    let selection = args.choosing.over(Selection { cpu_only: args.hardware.cpu_only, ..Selection::default() })?;
    let loaded = scenario::load(&args.paths, selection.dialect);
    if runner.is_first() {
        *policy = Policy { retries: args.retries.into(), can_measure: true, ..args.judging.policy()? };
    }
    policy.flags.splice(0..0, selection_flags(&selection));
    let source = match &args.simulate {
        Some(path) => {
            let (machine, simulation) = load_machine(path, selection.cpu_only)?;
            Source::Simulated { machine, simulation }
        }
        None => Source::Hardware { access: args.hardware.access()?, verifies: !args.no_verify },
    };
    let Survey { machine, found, role } = runner.survey(source)?;
    describe_machine(results, machine);
    if let Some(unevenness) = results.machine.unevenness().filter(|_| runner.is_first()) {
        progress::say(&printable(&format!("warning: {unevenness}; templates count the devices of rank 0")));
    }
    // Without its GPUs, a sound scenario would be blamed for naming them.
    if loaded.errors.is_empty() {
        found.iter().try_for_each(|found| check_gpus(found, args.gpus))?;
    }
    let plan = plan::plan_polling(loaded, &results.machine, &selection, &|| Ok(runner.signals.check()?))?;
    plan.check_not_empty()?;
    (results.flags, results.selection) = (args.flags(), selection);
    plan.put_into(results);
    runner.agree_on_plan(results)?;
    runner.agree("flags", &args.repeat)?;

    let mut progress = Progress::new(args.repeat.into());
    for glob in results.selection.filters.iter().filter(|_| runner.is_first()) {
        let filter = Filter::new([glob]);
        if !results.cases().any(|case| filter.matches(case.id) || filter.reaches_into(case.id)) {
            progress.remark(&format!("warning: the filter `{glob}` matches no case"));
        }
    }
    let _turn =
        args.simulate.is_none().then(|| runner.take_turn(args.wait, &mut |text| progress.remark(text))).transpose()?;
    let (mut next_report, mut is_stale) = (Instant::now() + REPORT_INTERVAL, true);
    runner.measure(results, &role, args.repeat.into(), policy, &mut |event, results| {
        let Some(folder) = folder else {
            if let Event::Remark(text) = event {
                progress.remark(&format!("rank {}: {text}", runner.ranks.own()));
            }
            return;
        };
        match event {
            Event::Round { number, runs } => progress.round(number, runs),
            Event::Measured(place) => progress.measured(&results.runs[place]),
            Event::Waiting => progress.tick(),
            Event::Remark(text) => progress.remark(text),
        }
        is_stale |= matches!(event, Event::Measured(_));
        let began = Instant::now();
        if is_stale && began >= next_report {
            judge::judge(results, policy);
            folder.publish(results).unwrap_or_else(|error| progress.remark(&format!("{error:#}")));
            (next_report, is_stale) = (Instant::now() + REPORT_INTERVAL.max(began.elapsed() * WORK_PER_REPORT), false);
        }
    })
}

fn describe_machine(results: &mut Results, machine: Machine) {
    if let Some(host) = machine.hosts.first() {
        results.software = host.software.clone();
        if !host.name.is_empty() {
            results.host = host.name.clone();
        }
    }
    results.machine = machine;
}
