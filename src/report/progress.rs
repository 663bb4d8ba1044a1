//! Progress on standard error: a bar with an ETA on a terminal, and a few plain lines in a log.

use std::cell::Cell;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use smart_default::SmartDefault;

use super::estimate;
use super::explain::times;
use crate::diagnostic::printable;
use crate::model::attempt::Purpose;
use crate::model::case::Run;
use crate::model::counted;
use crate::model::machine::Machine;
use crate::record::{Record, RecordedRun};
use crate::schedule::Wanted;
use crate::stats;

const BAR: &str = "[{bar:24}] {prefix}, ETA {eta}  {wide_msg}";
/// A log gets a line for each quarter but the last, unless they would follow each other closely.
const MOST_MILESTONES: usize = 3;
const QUIET_TIME: Duration = Duration::from_secs(10);
const MOST_REMARKS: usize = 2;
/// Unless it is verbose: the opening line, the milestones, the remarks, and one that says that more were left out.
pub const MOST_LINES: usize = 1 + MOST_MILESTONES + MOST_REMARKS + 1;

/// Attempts, and the seconds that they were estimated to take.
#[derive(Default, Clone, Copy)]
struct Workload {
    attempts: usize,
    seconds: f64,
}

#[derive(SmartDefault)]
pub struct Progress {
    /// It clears itself when it is dropped.
    bar: Option<ProgressBar>,
    is_verbose: bool,
    /// It shows only remarks.
    is_quiet: bool,
    is_burn_in: bool,
    /// Of one attempt at each run.
    estimates: Vec<f64>,
    done: Workload,
    total: Workload,
    #[default(Instant::now())]
    began: Instant,
    #[default((0, Instant::now()))]
    last_milestone: (usize, Instant),
    remarks: Cell<usize>,
}

/// A closed standard error must not end the run.
pub fn say(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

/// One line, which may hold users' text.
pub fn tell(line: &str) {
    say(&printable(line));
}

/// The fault of the last attempt, or its slowest figure.
fn last_outcome(RecordedRun { run, attempts, .. }: &RecordedRun) -> Option<String> {
    let attempt = attempts.last()?;
    let figures = run.transfers.iter().zip(&attempt.samples_ms);
    let figures = figures.map(|(transfer, samples)| (transfer.unit(), transfer.figure(stats::median(samples))));
    let slowest = figures.min_by(|a, b| a.0.speed(a.1).total_cmp(&b.0.speed(b.1)));
    attempt.fault.as_ref().map(|fault| fault.message.clone()).or(slowest.map(|(unit, figure)| unit.show(figure)))
}

impl Progress {
    pub fn new(is_verbose: bool, is_quiet: bool) -> Self {
        let style = ProgressStyle::with_template(BAR).ok().filter(|_| !is_quiet && std::io::stderr().is_terminal());
        let bar = style
            .map(|style| ProgressBar::new(0).with_style(style.progress_chars("=> ")))
            .filter(|bar| !bar.is_hidden());
        Self { bar, is_verbose, is_quiet, ..Self::default() }
    }

    fn line(&self, text: &str) {
        match &self.bar {
            Some(bar) => bar.println(printable(text)),
            None => tell(text),
        }
    }

    fn status(&self, text: &str) {
        if !self.is_quiet {
            self.line(text);
        }
    }

    pub fn remark(&self, text: &str) {
        match self.remarks.replace(self.remarks.get() + 1) {
            earlier if earlier < MOST_REMARKS || self.is_verbose => self.line(&format!("tb-suite: {text}")),
            MOST_REMARKS => self.line("tb-suite: further messages are left out; `--verbose` shows them"),
            _ => {}
        }
    }

    pub fn begin(&mut self, record: &Record, rounds: usize) {
        let header = &record.header;
        self.is_burn_in = header.burn_in.is_some();
        let sides = if header.against.is_some() { 2.0 } else { 1.0 };
        self.estimates =
            record.runs.iter().map(|recorded| sides * estimate::seconds(&recorded.run, &header.machine)).collect();
        let runs = record.runs.iter().filter(|recorded| !recorded.run.transfers.is_empty()).count();
        self.total = Workload { attempts: runs * rounds, seconds: self.estimates.iter().sum::<f64>() * rounds as f64 };
        (self.began, self.last_milestone) = (Instant::now(), (0, Instant::now()));
        let on_both = if header.against.is_some() { " on both sides" } else { "" };
        let work = format!("{} of {}{on_both}", counted(rounds, "round"), counted(runs, "run"));
        self.total.seconds = header.burn_in.map_or(self.total.seconds, |burn_in| burn_in.seconds);
        self.status(&match (header.simulated, header.burn_in) {
            (is_simulated, Some(burn_in)) => {
                let verb = if is_simulated { "simulating" } else { "measuring" };
                format!("{verb} {} again and again for {}", counted(runs, "run"), times::span(burn_in.seconds))
            }
            (true, None) => format!("simulating {work}"),
            (false, None) => {
                format!("measuring {work}, which takes roughly {}", estimate::in_words(self.total.seconds))
            }
        });
        self.bar.iter().for_each(ProgressBar::reset);
    }

    /// For a run that joins the plan.
    pub fn add(&mut self, run: &Run, machine: &Machine, rounds: usize) {
        let seconds = estimate::seconds(run, machine);
        self.estimates.push(seconds);
        self.total.attempts += rounds;
        self.total.seconds += seconds * rounds as f64;
    }

    /// Retries and confirmations lengthen the work.
    pub fn batch(&mut self, wanted: &Wanted) {
        let again = wanted.iter().filter(|(_, purpose)| *purpose != Purpose::Round);
        let again: Vec<f64> = again.map(|(place, _)| self.estimates[*place]).collect();
        self.total.attempts += again.len();
        self.total.seconds += again.iter().sum::<f64>();
        if self.is_verbose && !again.is_empty() {
            self.status(&format!("measuring {} again", counted(again.len(), "doubtful run")));
        }
    }

    /// The bar names the run that is under way, and so shows which one hangs.
    pub fn measuring(&self, id: &str) {
        let Some(bar) = &self.bar else { return };
        bar.set_length((self.total.seconds * 1e3) as u64);
        bar.set_position((self.done.seconds * 1e3) as u64);
        bar.set_prefix(self.count(self.done.attempts + 1));
        bar.set_message(printable(id));
    }

    /// `12/616`. A burn-in does not know how many attempts it will make.
    fn count(&self, attempts: usize) -> String {
        if self.is_burn_in {
            format!("{} of {}", times::span(self.done.seconds), times::span(self.total.seconds))
        } else {
            format!("{attempts}/{}", self.total.attempts)
        }
    }

    /// Whoever watches a burn-in learns of a run's first fault at once, and not hours later.
    pub fn measured(&mut self, place: usize, Record { header, runs, .. }: &Record) {
        let (recorded, estimated) = (&runs[place], self.done.seconds + self.estimates[place]);
        let passed = header.measured_seconds.filter(|_| self.is_burn_in).map(|seconds| seconds.min(self.total.seconds));
        self.done = Workload { attempts: self.done.attempts + 1, seconds: passed.unwrap_or(estimated) };
        let was_sound = self.is_burn_in && recorded.timeline.as_ref().is_none_or(|timeline| timeline.faults.is_empty());
        if let Some(fault) = recorded.fault().filter(|_| was_sound && !self.is_verbose && !self.is_quiet) {
            self.remark(&format!("after {}, {}: {}", times::span(self.done.seconds), recorded.run.id, fault.message));
        }
        self.show(recorded);
    }

    fn show(&mut self, recorded: &RecordedRun) {
        let (done, total) = (self.done, self.total);
        let count = format!("[{}]", self.count(done.attempts));
        if self.is_verbose {
            return self.status(&format!(
                "{count} {}: {}",
                recorded.run.id,
                last_outcome(recorded).unwrap_or_default()
            ));
        }
        let share = done.seconds / total.seconds;
        let milestone = ((share * (MOST_MILESTONES + 1) as f64) as usize).min(MOST_MILESTONES);
        let (last, since) = self.last_milestone;
        if self.bar.is_none() && milestone > last && since.elapsed() >= QUIET_TIME {
            self.last_milestone = (milestone, Instant::now());
            let left = self.began.elapsed().as_secs_f64() * (1.0 - share) / share;
            self.status(&format!("{count} about {} left", estimate::in_words(left)));
        }
    }

    pub fn tick(&self) {
        self.bar.iter().for_each(ProgressBar::tick);
    }
}
