//! `tb-suite bisect`

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use itertools::Itertools;

use super::args::{Choosing, HardwareArgs, empty_record, flags, parse_duration, today};
use super::exit::{Exit, report};
use super::output::print_lines;
use crate::bisect::{self, Bisection, BuildComparison, Question};
use crate::diagnostic::Diagnostic;
use crate::model::counted;
use crate::model::selection::Selection;
use crate::model::side::Variation;
use crate::model::signals::Signals;
use crate::model::units::parse_share;
use crate::pipeline::folder::ReportFolder;
use crate::pipeline::{BuildMeasurer, RunRequest};
use crate::report::bisection::{BISECT_FORMAT, BisectReport, STORED_NAME};
use crate::report::progress;
use crate::runner::{MachineSource, Runner};
use crate::schedule::Schedule;
use crate::{input, sys};

pub const DEFAULT_OUT: &str = "reports/bisect";
pub const EXIT_CODES: &str = "Exit codes: 0 the last build is no slower than the first, 1 found a regression, \
    2 bad input, 3 could not tell, 130 interrupted.";

#[derive(Args, Debug)]
pub struct BisectArgs {
    /// `.toml` scenarios, `.cfg` files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The builds, oldest first, each written as for `run --against`, such as rocm=/builds/101
    #[arg(long, required = true, value_name = "SIDE", num_args = 1..)]
    builds: Vec<Variation>,
    /// How much slower than the first build a transfer may be, unless its test says otherwise [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    max_regression: Option<f64>,
    /// The folder for the reports. An unfinished search that is found there goes on
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// Require exactly N usable GPUs [default: all that are on the PCI bus]
    #[arg(long, value_name = "N", conflicts_with = "cpu_only")]
    gpus: Option<usize>,
    /// Make no transfers, and simulate this machine: a machine file, or a shipped name such as mi300x
    #[arg(long, value_name = "MACHINE", conflicts_with = "rocm")]
    simulate: Option<PathBuf>,
    /// How long to wait while another tb-suite measures on this host
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    wait: Duration,
    #[command(flatten)]
    choosing: Choosing,
    #[command(flatten)]
    hardware: HardwareArgs,
}

impl BisectArgs {
    fn check_builds(&self) -> Result<()> {
        let keys = self.builds.iter().map(Variation::key).unique().collect_vec();
        let is_also_a_flag = match self.builds[0] {
            Variation::Rocm(_) => self.hardware.rocm.is_some(),
            Variation::Simulate(_) => self.simulate.is_some() || self.hardware.rocm.is_some(),
            _ => false,
        };
        if self.builds.len() < 2 {
            bail!(Diagnostic::new("`--builds` names only one build", "name two or more, oldest first"));
        } else if let [first, second, ..] = &keys[..] {
            let message = format!("one build sets {first}, and another sets {second}");
            bail!(Diagnostic::new(message, "give every build its own value for the same thing"));
        } else if let Some(twice) = self.builds.iter().map(ToString::to_string).duplicates().next() {
            bail!(Diagnostic::new(format!("`--builds` names {twice} twice"), "name each build once, oldest first"));
        } else if is_also_a_flag {
            let message = format!("`--builds` already says what runs, with {}=", keys[0]);
            bail!(Diagnostic::new(message, "leave out `--rocm` and `--simulate`"));
        }
        Ok(())
    }

    /// The run that each build varies.
    fn request(&self) -> Result<RunRequest> {
        self.check_builds()?;
        let selection = self.choosing.over(Selection { cpu_only: self.hardware.cpu_only, ..Selection::default() })?;
        let simulated =
            if let Variation::Simulate(path) = &self.builds[0] { Some(path) } else { self.simulate.as_ref() };
        let source = self.hardware.source(simulated.map(PathBuf::as_path), true)?;
        let simulate = flags("simulate", self.simulate.iter().map(|path| path.display()));
        let request = RunRequest {
            max_regression: self.max_regression,
            flags: [simulate, flags("gpus", self.gpus), self.hardware.flags(), selection.flags()].concat(),
            paths: self.paths.clone(),
            selection,
            source,
            switches: None,
            against: Vec::new(),
            host: None,
            gpus: self.gpus,
            schedule: Schedule { rounds: 1, retries: 0, fails_fast: false, duration: None },
            wait: self.wait,
        };
        // A mistyped path is told now, and not taken for a build that does not run.
        self.builds.chunks(1).try_for_each(|build| request.varied(build).map(drop))?;
        Ok(request)
    }

    /// It changes with the host, the command, and any scenario or library of a build.
    fn fingerprint(&self) -> u32 {
        let of_variables = self.builds.iter().flat_map(Variation::search_path);
        let named = self.builds.iter().filter_map(Variation::path).chain(&self.simulate).chain(&self.hardware.rocm);
        let roots = self.paths.iter().chain(named).cloned().chain(of_variables);
        let files = roots.flat_map(walkdir::WalkDir::new).flatten().filter(|file| {
            let name = file.file_name().to_string_lossy();
            name.ends_with(".toml")
                || name.ends_with(".cfg")
                || name.contains(".so")
                || !file.file_type().is_dir() && file.depth() == 0
        });
        // An installer may keep a file's modification time, but cannot keep this one.
        let times = files.map(|file| file.path().metadata().map(|meta| (meta.ctime(), meta.ctime_nsec())).ok());
        crc32fast::hash(format!("{} {self:?} {:?}", sys::hostname(), times.sorted().collect_vec()).as_bytes())
    }
}

/// Anything else in that place is an old report, and is replaced.
fn unfinished_search(path: &Path) -> Option<BisectReport> {
    let source = input::read_stored(path).ok()?;
    input::stored::<BisectReport>(&source, BISECT_FORMAT, "").ok().filter(|stored| !stored.complete)
}

/// Takes the folder, and leaves red reports in it. A mistake in the command must not cost what an interrupted search
/// has measured, so that stays, and is returned.
pub fn begin(out: &Path) -> Result<(ReportFolder<BisectReport>, Option<BisectReport>)> {
    let stored_path = out.join(STORED_NAME);
    let unfinished = unfinished_search(&stored_path);
    let kept = Vec::from_iter(unfinished.as_ref().map(|_| stored_path.as_path()));
    let mut folder =
        ReportFolder::claim(out, &kept, &BisectReport { format: BISECT_FORMAT, ..BisectReport::default() })?;
    folder.release(&stored_path);
    Ok((folder, unfinished))
}

pub fn bisect(args: &BisectArgs) -> Result<Exit> {
    let (signals, (mut folder, unfinished)) = (Signals::catch()?, begin(&args.out)?);
    let request = args.request()?;
    let (fingerprint, simulated) = (args.fingerprint(), matches!(request.source, MachineSource::Simulated { .. }));
    let mut comparisons =
        unfinished.filter(|search| search.fingerprint == fingerprint).map_or(Vec::new(), |search| search.comparisons);
    // What kept a build from running may have been mended in any way.
    comparisons.retain(|BuildComparison { question, answer }| {
        answer.breakage.is_none() && question.older.max(question.newer) < args.builds.len()
    });
    if !comparisons.is_empty() {
        progress::say(&format!("going on after {} of an earlier search", counted(comparisons.len(), "comparison")));
    }
    let builds = args.builds.iter().map(ToString::to_string).collect();
    let mut results =
        BisectReport { format: BISECT_FORMAT, simulated, builds, fingerprint, comparisons, ..BisectReport::default() };
    folder.publish(&results)?;

    let runner = Runner::alone(signals, args.hardware.timeout);
    let begun = empty_record(None, None, simulated);
    let measurer = BuildMeasurer { request, builds: &args.builds, runner: &runner, begun, today: today() };
    let mut found = Bisection::default();
    let outcome = bisect::search(args.builds.len(), &mut found, &mut |question: Question| {
        if let Some(known) = results.comparisons.iter().find(|known| known.question == question) {
            return Ok(known.answer.clone());
        }
        progress::tell(&results.announcement(&question));
        let answer = measurer.compare(&question)?;
        results.comparisons.push(BuildComparison { question, answer: answer.clone() });
        folder.publish(&results).map(|()| answer)
    });

    results.complete = outcome.is_ok();
    results.conclude(&found, &args.builds, &measurer.request.flags);
    folder.publish(&results)?;
    if !results.comparisons.is_empty() {
        progress::tell(&format!("reports are in {}", folder.path().display()));
        print_lines(results.log())?;
    }
    Ok(Exit::from(results.gate).max(outcome.map_or_else(|error| report(&error), |()| Exit::Passed)))
}
