//! Progress on standard error: a bar with an ETA on a terminal, and plain lines in a log.

use std::io::{IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};

use crate::diagnostic::printable;
use crate::model::counted;
use crate::record::RecordedRun;
use crate::stats;

const BAR: &str = "{prefix} [{bar:24}] {pos}/{len}, ETA {eta}  {wide_msg}";

pub struct Progress {
    bar: Option<ProgressBar>,
    done: usize,
    total: usize,
    rounds: usize,
}

/// A closed standard error must not end the run.
pub fn say(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

impl Progress {
    /// For `rounds` rounds of everything; later rounds lengthen the bar.
    pub fn new(rounds: usize) -> Self {
        let style = ProgressStyle::with_template(BAR).ok().filter(|_| std::io::stderr().is_terminal());
        let bar = style
            .map(|style| ProgressBar::new(0).with_style(style.progress_chars("=> ")))
            .filter(|bar| !bar.is_hidden());
        Self { bar, done: 0, total: 0, rounds }
    }

    pub fn remark(&self, text: &str) {
        let line = format!("tb-suite: {}", printable(text));
        match &self.bar {
            Some(bar) => bar.println(line),
            None => say(&line),
        }
    }

    pub fn round(&mut self, number: usize, runs: usize) {
        self.total = self.done + runs * (self.rounds.saturating_sub(number) + 1);
        match &self.bar {
            Some(bar) => {
                bar.set_length(self.total as u64);
                bar.set_prefix(format!("round {number}"));
            }
            None if number > self.rounds => {
                say(&format!("round {number}: measuring {} again", counted(runs, "doubtful run")))
            }
            None => say(&format!("round {number}: {}", counted(runs, "run"))),
        }
    }

    pub fn measured(&mut self, result: &RecordedRun) {
        self.done += 1;
        let Some(attempt) = result.attempts.last() else { return };
        let figures = result
            .run
            .transfers
            .iter()
            .zip(&attempt.samples_ms)
            .map(|(transfer, samples)| (transfer.unit(), transfer.figure(stats::median(samples))));
        let slowest = figures.min_by(|a, b| a.0.speed(a.1).total_cmp(&b.0.speed(b.1)));
        let outcome = match (&attempt.fault, slowest) {
            (Some(fault), _) => fault.message.clone(),
            (None, slowest) => slowest.map_or(String::new(), |(unit, figure)| unit.show(figure)),
        };
        let line = printable(&format!("{}: {outcome}", result.run.id));
        match &self.bar {
            Some(bar) => {
                bar.set_message(line);
                bar.inc(1);
            }
            None => say(&format!("[{}/{}] {line}", self.done, self.total)),
        }
    }

    pub fn tick(&self) {
        self.bar.iter().for_each(ProgressBar::tick);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
