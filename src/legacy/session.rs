//! Measures one run after another, and remembers what went wrong, so that no view can end green after a fault.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result, anyhow, ensure};

use super::console::Console;
use super::environment::Settings;
use super::measurement::Measurement;
use crate::model::attempt::{Fault, FaultKind};
use crate::model::case::Run;
use crate::model::location::ExecutorKind;
use crate::model::machine::Machine;
use crate::model::options::{BLOCK_BYTES, USE_SINGLE_STREAM};
use crate::model::selection::Selection;
use crate::model::signals::Signals;
use crate::model::transfer::{Transfer, Work, as_line};
use crate::model::units::Size;
use crate::model::{counted, joined};
use crate::pipeline::plan_watched;
use crate::plan::{self, Plan};
use crate::record::RecordedRun;
use crate::report::progress;
use crate::runner::{Event, Round, Runner, Survey};
use crate::scenario::Loaded;

const DEFAULT_HARDWARE_QUEUES: usize = 4;

pub struct Session<'a> {
    pub machine: &'a Machine,
    pub console: &'a Console,
    pub settings: &'a Settings,
    signals: &'a Signals,
    /// Each gets every run as a config line, before the run is made.
    logs: Vec<File>,
    /// Runs so far.
    pub count: usize,
    round: Round<'a>,
    warnings: BTreeSet<String>,
    faults: Vec<String>,
    pub fault_count: usize,
}

impl<'a> Session<'a> {
    pub fn new(runner: &'a Runner, survey: &'a Survey, console: &'a Console, settings: &'a Settings) -> Result<Self> {
        let mut session = Self {
            logs: Vec::new(),
            round: runner.round(&survey.role).read_by_all(),
            warnings: settings.warnings.iter().cloned().collect(),
            machine: &survey.machine,
            signals: &runner.signals,
            count: 0,
            faults: Vec::new(),
            fault_count: 0,
            console,
            settings,
        };
        settings.dump_file.iter().filter(|_| runner.is_first()).try_for_each(|path| session.log_to(path))?;
        Ok(session)
    }

    pub fn log_to(&mut self, path: &str) -> Result<()> {
        self.logs.push(File::create(path).with_context(|| format!("cannot write {path}"))?);
        Ok(())
    }

    pub fn plan(&self, load: impl FnOnce() -> Loaded + Send + 'static, selection: &Selection) -> Result<Plan> {
        plan_watched(|| Ok(load()), self.machine, selection, self.signals)
    }

    /// A fault is an error.
    pub fn measure(&mut self, run: &Run) -> Result<Measurement> {
        self.attempt(run)?.map_err(|why| anyhow!(why))
    }

    /// A fault gives `None` now, and an error in `finish`.
    pub fn try_measure(&mut self, run: &Run) -> Result<Option<Measurement>> {
        Ok(self.attempt(run)?.map_err(|why| self.fail(why)).ok())
    }

    /// Records something that makes `finish` an error.
    pub fn fail(&mut self, why: String) {
        self.faults.push(why);
        self.fault_count += 1;
    }

    pub fn warn(&mut self, text: String) {
        self.warnings.insert(text);
    }

    /// Prints the warnings and faults since the last call.
    pub fn print_problems(&mut self) {
        std::mem::take(&mut self.warnings).iter().for_each(|warning| self.console.warn(warning));
        self.faults.drain(..).for_each(|why| self.console.error(&why));
    }

    pub fn finish(&mut self, outcome: Result<()>) -> Result<()> {
        self.print_problems();
        outcome?;
        ensure!(self.fault_count == 0, "{} FAILED", counted(self.fault_count, "test"));
        Ok(())
    }

    fn attempt(&mut self, run: &Run) -> Result<Result<Measurement, String>> {
        self.console.check()?;
        self.count += 1;
        for log in &mut self.logs {
            let line = as_line(&run.transfers);
            line.map_or(Ok(()), |line| writeln!(log, "# Test {}\n{line}", self.count)).context("cannot log the run")?;
        }
        self.warnings.extend(plan::warnings(run.transfers.iter(), &run.options, self.machine));
        self.warnings.extend(shape_warnings(run, self.machine));
        let mut job = RecordedRun::planned(run.clone(), false).next_job();
        let mut attempt = self.round.attempt(&job, &mut show_remark)?;
        while self.settings.is_endless && attempt.fault.is_none() {
            job.attempt += 1;
            attempt = self.round.attempt(&job, &mut show_remark)?;
        }
        if let Some(fault) = &attempt.fault {
            return Ok(Err(self.describe(fault, run)));
        }
        if self.settings.is_verbose {
            let clocks = joined(attempt.clocks.iter().map(|clock| format!("{clock:?}")).collect::<BTreeSet<_>>(), ", ");
            let probe = |probe: &Transfer| format!("({} {} {})", probe.name(), probe.subexecs, Size(probe.bytes));
            let line = as_line(&run.transfers).unwrap_or_else(|| joined(run.transfers.iter().map(probe), " "));
            self.console.line(&format!("[INFO] {line} with {}; timers: {clocks}", run.options));
        }
        self.warnings.extend(attempt.notes.iter().cloned());
        for transfer in job.transfers.iter_mut().filter(|transfer| transfer.subexecs == 0) {
            transfer.subexecs = attempt.best_subexecs.unwrap_or(0);
        }
        Ok(Ok(Measurement { number: self.count, transfers: job.transfers, options: job.options, attempt }))
    }

    fn describe(&self, fault: &Fault, run: &Run) -> String {
        let what = if fault.kind == FaultKind::Corrupt { "data mismatch: " } else { "" };
        let culprit = fault.transfer.or((run.transfers.len() == 1).then_some(0));
        let culprit = culprit.map(|position| format!(", Transfer {position} ({})", run.transfers[position].name()));
        format!("Test {}{}: {what}{}", self.count, culprit.unwrap_or_default(), fault.message)
    }
}

fn show_remark(event: Event<'_>) {
    if let Event::Remark(text) = event {
        progress::tell(text);
    }
}

/// What `run` has no need to warn of, since it chooses shapes and raises the number of queues itself.
fn shape_warnings(run: &Run, machine: &Machine) -> HashSet<String> {
    let (mut warnings, mut streams) = (HashSet::new(), HashMap::new());
    for transfer in run.transfers.iter().filter(|transfer| transfer.work() == Work::Copy) {
        let exe = transfer.route.exe.group();
        let is_dma = matches!(exe.kind, ExecutorKind::Dma | ExecutorKind::BatchedDma);
        let is_kernel = matches!(exe.kind, ExecutorKind::Kernel | ExecutorKind::Tensor);
        let busy = transfer.bytes.div_ceil(run.options.count(BLOCK_BYTES) as u64);
        if exe.kind != ExecutorKind::Dma && busy < transfer.subexecs.into() {
            warnings.insert(format!(
                "{} bytes keep only {busy} of {} sub-executors busy",
                transfer.bytes, transfer.subexecs
            ));
        }
        let is_amd = machine.gpu(exe.device()).is_some_and(|gpu| gpu.arch.starts_with("gfx"));
        let setting = |name: &str| machine.host(exe.rank)?.software.get(name)?.parse::<usize>().ok();
        if is_amd && (is_dma || is_kernel && !run.options.is_on(USE_SINGLE_STREAM)) {
            let queues = setting("GPU_MAX_HW_QUEUES").unwrap_or(DEFAULT_HARDWARE_QUEUES);
            if *streams.entry(exe).and_modify(|count| *count += 1).or_insert(1) > queues {
                warnings.insert(format!(
                    "the transfers of {exe} cannot all run at the same time, since GPU_MAX_HW_QUEUES is {queues}"
                ));
            }
        }
    }
    warnings
}
