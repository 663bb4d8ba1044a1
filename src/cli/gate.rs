//! What the commands that judge share: red reports from the first moment, and the closing verdict.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::args::Judging;
use super::exit::{Exit, explain, report, why};
use super::history::add_run;
use super::output::{print, print_lines};
use crate::diagnostic::printable;
use crate::judge::Policy;
use crate::model::signals::{Interrupted, Signals};
use crate::pipeline::folder::ReportFolder;
use crate::pipeline::{Ending, conclude};
use crate::record::Record;
use crate::report::outcome::Report;
use crate::report::results::Results;
use crate::report::{csv, log, progress};
use crate::store::history::Patience;
use crate::sys::ranks::Lost;

/// For a command that only reads. `stopped` makes red reports that say why, which stand until `judge` is done.
pub fn deliver<T: Report>(
    (out, inputs): (&Path, &[&Path]),
    stopped: fn(String) -> T,
    judge: impl FnOnce() -> Result<T>,
    log: impl FnOnce(&T) -> Vec<String>,
) -> Result<Exit> {
    let mut folder = ReportFolder::claim(out, inputs, &stopped("it was not judged to the end".to_owned()))?;
    let report = judge().or_else(|error| folder.publish(&stopped(why(&error))).and(Err(error)))?;
    folder.publish(&report)?;
    let headline = report.outcome().headline;
    headline.stopped.iter().for_each(|why| progress::say(&format!("error: {why}")));
    progress::tell(&format!("reports are in {}", out.display()));
    print_lines(log(&report)).map(|()| headline.gate.into())
}

pub struct GateSession {
    pub folder: ReportFolder<Results>,
    pub signals: Signals,
}

impl GateSession {
    pub fn open(out: &Path, inputs: &[&Path], begun: &Record) -> Result<Self> {
        Ok(Self {
            signals: Signals::catch()?,
            folder: ReportFolder::claim(out, inputs, &conclude(begun, &Policy::default()))?,
        })
    }

    /// Judges what there is, writes the reports, and prints the log. With `history_wait`, the figures join the history
    /// that they were judged by. That comes after the reports, so that they are whole even if it fails.
    pub fn close(
        self,
        Ending { mut record, policy, error }: Ending,
        judging: &Judging,
        history_wait: Option<Duration>,
    ) -> Exit {
        let Self { mut folder, signals } = self;
        // The signal that a launcher sends when a rank dies must not hide which it was.
        let says_more = error.as_ref().is_some_and(|error| error.is::<Lost>() || error.is::<Interrupted>());
        let error = signals.check().err().filter(|_| !says_more).map(Into::into).or(error);
        error.iter().for_each(|error| record.header.stop(why(error)));
        let (mut last_words, exit) = error.as_ref().map(explain).unzip();
        let mut results = conclude(&record, &policy);
        let why_incomplete = results.header.why_incomplete().filter(|_| !results.header.failed_fast || judging.csv);
        last_words =
            last_words.or(why_incomplete.map(|why| printable(&format!("error: the results are incomplete: {why}"))));
        let add = |wait| add_run(&record, &policy, results.gate(), Patience { wait, signals });
        let (mut written, kept) = match (folder.publish(&results), history_wait.map_or(Ok(None), add)) {
            (written, Ok(kept)) => (written, kept),
            (written, Err(error)) => (written.and(Err(error)), None),
        };
        // No report may say PASSED where the exit code says otherwise. The results stay whole, to be added later.
        if let Err(error) = &written {
            results.header.stop(why(error));
            folder.publish_all_but_results(&results).ok();
        }
        if !results.runs.is_empty() {
            if written.is_ok() {
                let kept = kept.map_or(String::new(), |words| format!("; {words}"));
                progress::tell(&format!("reports are in {}{kept}", folder.path().display()));
            }
            written = written.and(if judging.csv {
                print(|out| csv::write(&results, out))
            } else {
                print_lines(log::lines(&results, judging.verbose))
            });
        }
        last_words.iter().for_each(|words| progress::say(words));
        if results.runs.is_empty() {
            tell_of_replaced(&folder);
        }
        exit.unwrap_or(Exit::Passed)
            .max(results.gate().into())
            .max(written.map_or_else(|error| report(&error), |()| Exit::Passed))
    }
}

/// After a mistake, nobody expects the last results to have moved.
pub fn tell_of_replaced(folder: &ReportFolder<Results>) {
    folder
        .replaced
        .iter()
        .for_each(|path| progress::tell(&format!("note: the last results are now {}", path.display())));
}
