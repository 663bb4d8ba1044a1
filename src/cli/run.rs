//! `tb-suite run`

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::args::{Choosing, HardwareArgs, Judging, flags, parse_duration, selection_flags, switch};
use super::gate::{GateSession, empty_record};
use crate::judge::Policy;
use crate::model::selection::Selection;
use crate::model::side::{ReferenceSide, Variation};
use crate::pipeline::{self, Observer, RunRequest};
use crate::record::Record;
use crate::report::folder::ReportFolder;
use crate::report::results::Results;
use crate::runner::Runner;
use crate::schedule::Schedule;
use crate::stored;

#[derive(Args, Debug, Clone)]
pub struct RunArgs {
    /// `.toml` scenarios, `.cfg` files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Measure a reference beside every case, and fail what is slower than it. SIDE says how the reference differs:
    /// rocm=DIR, env:NAME=VALUE, env:NAME (unset), option:KEY=VALUE or simulate=MACHINE. Several add up
    #[arg(long, value_name = "SIDE")]
    against: Vec<Variation>,
    /// If a case misses a limit, measure it again up to N times. A case that then passes is called flaky
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u16).range(0..=100))]
    retries: u16,
    /// Measure everything N times. Use 5 or more for results that will become a baseline
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    repeat: u16,
    /// Burn in: repeat rounds for this long, such as 8h, and also fail what fades or dips along the way
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with_all = ["against", "repeat", "retries"])]
    duration: Option<Duration>,
    /// Stop as soon as a failure is certain. The results are then incomplete, and cannot become a baseline
    #[arg(long)]
    fail_fast: bool,
    /// Text to store with the results, such as a build number
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Require exactly N usable GPUs [default: all that are on the PCI bus]
    #[arg(long, value_name = "N", conflicts_with = "cpu_only")]
    gpus: Option<usize>,
    /// Make no transfers, and simulate this machine: a machine file, or a shipped name such as mi300x
    #[arg(long, value_name = "MACHINE", conflicts_with = "rocm")]
    simulate: Option<PathBuf>,
    /// Do not verify the data that arrives
    #[arg(long)]
    no_verify: bool,
    /// Wait for Enter before each measurement, and print the process to attach a debugger or a profiler to
    #[arg(long)]
    pub interactive: bool,
    /// Under mpirun or srun, let each process test its own host, and not join the others as a rank
    #[arg(long)]
    pub alone: bool,
    /// How long to wait while another tb-suite measures on this host, or writes to the history
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    pub wait: Duration,
    #[command(flatten)]
    pub choosing: Choosing,
    #[command(flatten)]
    pub hardware: HardwareArgs,
    #[command(flatten)]
    pub judging: Judging,
}

impl RunArgs {
    /// With `--failed`, the cases are compared with what made them red, unless the flags name something else.
    pub fn with_earlier_comparisons(&self) -> Result<Self> {
        let Some(path) = &self.choosing.failed else { return Ok(self.clone()) };
        let earlier = stored::record(path)?.header;
        let mut args = Self { judging: self.judging.or_as_before(&earlier)?, ..self.clone() };
        if let Some(reference) = earlier.against.filter(|_| self.against.is_empty() && self.duration.is_none()) {
            args.against = reference.side.iter().map(|side| side.parse()).collect::<Result<_, _>>()?;
            args.judging.max_regression = args.judging.max_regression.or(reference.max_regression);
        }
        Ok(args)
    }

    pub fn open_gate(&self) -> Result<GateSession> {
        let files = self.paths.iter().chain(&self.choosing.failed).chain(&self.simulate);
        let files = files.chain(self.against.iter().filter_map(Variation::path));
        let inputs: Vec<&Path> = files.map(PathBuf::as_path).chain(self.judging.input()).collect();
        GateSession::open(&self.judging.out, &inputs, self.begin_record())
    }

    pub fn begin_record(&self) -> Record {
        let mut record = empty_record(self.judging.host.as_deref(), self.label.clone(), self.simulate.is_some());
        // The metrics of a run that never gets a plan must take the place of those of the same suite.
        record.header.selection.tags = self.choosing.tag.clone();
        record
    }

    fn flags(&self) -> Vec<String> {
        [
            flags("simulate", self.simulate.iter().map(|path| path.display())),
            flags("retries", Some(self.retries).filter(|retries| *retries > 0)),
            flags("repeat", Some(self.repeat).filter(|rounds| *rounds > 1)),
            flags("duration", self.duration.map(|own| humantime::format_duration(own).to_string().replace(' ', ""))),
            flags("gpus", self.gpus),
            switch("no-verify", self.no_verify),
            self.hardware.flags(),
            flags("against", &self.against),
        ]
        .concat()
    }
}

/// Only rank 0 has a `folder`, and only it needs a policy.
pub fn measure(
    args: &RunArgs,
    runner: &Runner,
    record: &mut Record,
    policy: &mut Policy,
    folder: Option<&mut ReportFolder<Results>>,
) -> Result<()> {
    let selection = args.choosing.over(Selection { cpu_only: args.hardware.cpu_only, ..Selection::default() })?;
    if runner.is_first() {
        let reference = (!args.against.is_empty()).then(ReferenceSide::default);
        *policy = args.judging.policy(reference.as_ref(), args.duration.is_some())?;
    }
    (record.header.compared_with, record.header.unverified) = (args.judging.stored_reference(), args.no_verify);
    policy.flags.splice(0..0, selection_flags(&selection));
    let source = args.hardware.source(args.simulate.as_deref(), !args.no_verify)?;
    let schedule = Schedule {
        rounds: args.repeat.into(),
        retries: args.retries.into(),
        fails_fast: args.fail_fast,
        duration: args.duration,
    };
    let against = args.against.clone();
    let (paths, host, flags) = (args.paths.clone(), args.judging.host.clone(), args.flags());
    let (history, gpus, wait) = (args.judging.history.clone(), args.gpus, args.wait);
    let request = RunRequest { paths, selection, source, against, host, gpus, schedule, history, wait, flags };
    let observer = Observer::new(args.judging.verbose || args.interactive, runner.ranks.own(), folder);
    pipeline::measure(request, runner, policy, record, observer)
}
