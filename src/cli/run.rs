//! `tb-suite run`

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::args::{Choosing, HardwareArgs, Judging, flags, now, parse_duration, selection_flags, switch};
use super::gate::GateSession;
use crate::judge::Policy;
use crate::model::selection::Selection;
use crate::pipeline::{self, Observer, RunRequest};
use crate::record::{Header, Record};
use crate::report::folder::ReportFolder;
use crate::report::results::Results;
use crate::runner::{MachineSource, Runner};
use crate::schedule::Schedule;
use crate::sys;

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
    pub interactive: bool,
    /// Under a launcher, make each process a job of its own, rather than a rank of one job
    #[arg(long)]
    pub alone: bool,
    /// How long to wait while another tb-suite measures on this host
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    wait: Duration,
    #[command(flatten)]
    choosing: Choosing,
    #[command(flatten)]
    pub hardware: HardwareArgs,
    #[command(flatten)]
    pub judging: Judging,
}

impl RunArgs {
    pub fn open_gate(&self) -> Result<GateSession> {
        let files = self.judging.input().into_iter().chain(self.simulate.as_deref());
        let inputs: Vec<&Path> = files.chain(self.paths.iter().map(PathBuf::as_path)).collect();
        GateSession::open(&self.judging.out, &inputs, self.label.clone(), self.simulate.is_some())
    }

    pub fn begin_record(&self) -> Record {
        Record::begun(Header::begun(sys::hostname(), now(), self.label.clone(), self.simulate.is_some()))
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

/// Only rank 0 has a `folder`, and only it needs a policy.
pub fn measure(
    args: &RunArgs,
    runner: &Runner<'_>,
    record: &mut Record,
    policy: &mut Policy,
    folder: Option<&mut ReportFolder<Results>>,
) -> Result<()> {
    let selection = args.choosing.over(Selection { cpu_only: args.hardware.cpu_only, ..Selection::default() })?;
    if runner.is_first() {
        *policy = args.judging.policy()?;
    }
    policy.flags.splice(0..0, selection_flags(&selection));
    let source =
        match args.simulate.as_deref().map(|path| pipeline::load_machine(path, selection.cpu_only)).transpose()? {
            Some((machine, simulation)) => MachineSource::Simulated { machine, simulation },
            None => MachineSource::Hardware { access: args.hardware.access()?, verifies: !args.no_verify },
        };
    let schedule = Schedule { rounds: args.repeat.into(), retries: args.retries.into() };
    let (paths, flags) = (args.paths.clone(), args.flags());
    let request = RunRequest { paths, selection, source, gpus: args.gpus, schedule, wait: args.wait, flags };
    pipeline::measure(request, runner, policy, record, &mut Observer::new(schedule.rounds, runner.ranks.own(), folder))
}
