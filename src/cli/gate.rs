//! What `run` and `judge` share: red reports from the first moment, and the closing verdict.

use std::path::Path;

use anyhow::Result;

use super::args::{Judging, now};
use super::exit::{Exit, explain, report, why};
use super::output::{print, print_lines};
use crate::diagnostic::printable;
use crate::judge::Policy;
use crate::model::signals::Signals;
use crate::model::verdict::Gate;
use crate::pipeline::conclude;
use crate::record::{Header, Record};
use crate::report::folder::ReportFolder;
use crate::report::results::Results;
use crate::report::{FORMATS, csv, log, progress};
use crate::sys;

pub struct GateSession {
    pub folder: ReportFolder<Results>,
    pub record: Record,
    pub policy: Policy,
    pub signals: Signals,
}

/// A record that holds nothing yet.
pub fn empty_record(host: Option<&str>, label: Option<String>, simulated: bool) -> Record {
    Record::begun(Header::begun(host.map_or_else(sys::hostname, str::to_owned), now(), label, simulated))
}

impl GateSession {
    pub fn open(out: &Path, inputs: &[&Path], record: Record) -> Result<Self> {
        let signals = Signals::catch()?;
        let (mut folder, policy) = (ReportFolder::claim(out, FORMATS, inputs)?, Policy::default());
        folder.publish(&conclude(&record, &policy))?;
        Ok(Self { folder, record, policy, signals })
    }

    /// Judges what there is, writes the reports, and prints the log. `keep` may store the record elsewhere too, and
    /// say so. It comes after the reports, so that they are whole even if it fails.
    pub fn close(
        self,
        outcome: Result<()>,
        judging: &Judging,
        keep: impl FnOnce(&Record, &Policy, Gate) -> Result<Option<String>>,
    ) -> Exit {
        let Self { mut folder, mut record, policy, signals } = self;
        let mut exit = Exit::Passed;
        let mut last_words = None;
        if let Err(error) = signals.check().map_err(Into::into).and(outcome) {
            let (text, how) = explain(&error);
            record.header.stop(why(&error));
            (last_words, exit) = (Some(text), how);
        }
        let mut results = conclude(&record, &policy);
        let why_incomplete = results.header.why_incomplete().filter(|_| !results.header.failed_fast || judging.csv);
        last_words =
            last_words.or(why_incomplete.map(|why| printable(&format!("error: the results are incomplete: {why}"))));
        let (mut written, kept) = match (folder.publish(&results), keep(&record, &policy, results.gate())) {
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
            written = written.and(match judging.csv {
                true => print(|out| csv::write(&results, out)),
                false => print_lines(log::lines(&results, judging.verbose)),
            });
        }
        last_words.iter().for_each(|words| progress::say(words));
        if results.runs.is_empty() {
            tell_of_replaced(&folder);
        }
        exit.max(results.gate().into()).max(written.map_or_else(|error| report(&error), |()| Exit::Passed))
    }
}

/// After a mistake, nobody expects the last results to have moved.
pub fn tell_of_replaced(folder: &ReportFolder<Results>) {
    folder
        .replaced
        .iter()
        .for_each(|path| progress::tell(&format!("note: the last results are now {}", path.display())));
}
