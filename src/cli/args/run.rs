//! The flags of `tb-suite run`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::{Arg, Args};

use super::{Choosing, HardwareArgs, Judging, empty_record, flags, parse_duration, switch};
use crate::figures::Header;
use crate::model::selection::Selection;
use crate::model::side::Variation;
use crate::pipeline::RunRequest;
use crate::record::Record;
use crate::scenario::Switches;
use crate::schedule::Schedule;
use crate::store::results;

/// The flags that most people need, in the order in which the help starts with them.
const COMMON_FLAGS: [&str; 10] =
    ["tag", "filter", "rocm", "against", "baseline", "max-regression", "repeat", "set", "simulate", "out"];

/// The help lists flags without a heading first. Other commands keep the shared ones in their groups.
fn lift_if_common(flag: Arg) -> Arg {
    match COMMON_FLAGS.iter().position(|name| flag.get_long() == Some(name)) {
        Some(place) => flag.help_heading(None).display_order(place),
        None => flag,
    }
}

#[derive(Args, Debug, Clone)]
#[command(next_help_heading = "Running", mut_args = lift_if_common)]
pub struct RunArgs {
    /// `.toml` scenarios, `.cfg` files, or folders of them
    #[arg(required = true, value_name = "PATH", help_heading = None)]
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
    /// Slurm's topology.conf, which lets a cause in a cluster be a switch
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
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
        let earlier = results::record(path)?.header;
        let mut args = Self { judging: self.judging.or_as_before(&earlier)?, ..self.clone() };
        if let Some(reference) = earlier.against.filter(|_| self.against.is_empty() && self.duration.is_none()) {
            args.against = reference.side.iter().map(|side| side.parse()).collect::<Result<_, _>>()?;
            args.judging.max_regression = args.judging.max_regression.or(reference.max_regression);
        }
        Ok(args)
    }

    pub fn inputs(&self) -> Vec<&Path> {
        let files = self.paths.iter().chain(&self.choosing.failed).chain(&self.simulate);
        let files = files.chain(self.against.iter().filter_map(Variation::path));
        files.map(PathBuf::as_path).chain(self.judging.input()).collect()
    }

    pub fn begin_record(&self) -> Record {
        let header = empty_record(self.judging.host.as_deref(), self.label.clone(), self.simulate.is_some()).header;
        // The metrics of a run that never gets a plan must take the place of those of the same suite.
        let selection = Selection { tags: self.choosing.tag.clone(), ..Selection::default() };
        Record::begun(Header {
            selection,
            compared_with: self.judging.stored_reference(),
            unverified: self.no_verify,
            ..header
        })
    }

    pub fn request(&self) -> Result<RunRequest> {
        self.judging.check(!self.against.is_empty() || self.duration.is_some())?;
        let (rounds, retries) = (self.repeat.into(), self.retries.into());
        Ok(RunRequest {
            paths: self.paths.clone(),
            selection: self.choosing.over(Selection { cpu_only: self.hardware.cpu_only, ..Selection::default() })?,
            source: self.hardware.source(self.simulate.as_deref(), !self.no_verify)?,
            switches: self.topology.as_deref().map(Switches::load).transpose()?,
            against: self.against.clone(),
            host: self.judging.host.clone(),
            gpus: self.gpus,
            schedule: Schedule { rounds, retries, fails_fast: self.fail_fast, duration: self.duration },
            max_regression: self.judging.max_regression,
            wait: self.wait,
            flags: self.flags(),
        })
    }

    fn flags(&self) -> Vec<String> {
        [
            flags("simulate", self.simulate.iter().map(|path| path.display())),
            flags("topology", self.topology.iter().map(|path| path.display())),
            flags("retries", Some(self.retries).filter(|retries| *retries > 0)),
            flags("repeat", Some(self.repeat).filter(|rounds| *rounds > 1)),
            flags("duration", self.duration.map(|time| humantime::format_duration(time).to_string().replace(' ', ""))),
            flags("gpus", self.gpus),
            switch("no-verify", self.no_verify),
            self.hardware.flags(),
            flags("against", &self.against),
        ]
        .concat()
    }
}
