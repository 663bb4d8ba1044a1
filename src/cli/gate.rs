//! What `run` and `judge` share: red reports from the first moment, and the closing verdict.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::args::{DEFAULT_OUT, Judging, now};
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
use crate::stored::results_file;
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
fn tell_of_replaced(folder: &ReportFolder<Results>) {
    folder
        .replaced
        .iter()
        .for_each(|path| progress::tell(&format!("note: the last results are now {}", path.display())));
}

/// Even a mistyped flag must not leave yesterday's green reports for CI to collect.
pub fn refuse_arguments(why: &str) {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let is_of_history = words.starts_with(&["history".into(), "report".into()]);
    let values = words.iter().map(|word| {
        word.to_str()
            .and_then(|word| word.strip_prefix("--")?.split_once('='))
            .map_or(word.into(), |(_, value)| PathBuf::from(value))
    });
    let mut values: Vec<PathBuf> = values.collect();
    let place_of = |flag: &str| {
        words.iter().enumerate().find_map(|(at, word)| match word.to_str()?.strip_prefix(flag)? {
            "" => Some(at + 1).filter(|next| *next < words.len()),
            rest => rest.starts_with('=').then_some(at),
        })
    };
    let (out_place, failed_place) = (place_of("--out"), place_of("--failed"));
    let default_out = if is_of_history { super::history::DEFAULT_OUT } else { DEFAULT_OUT };
    let out = out_place.map_or(default_out.into(), |at| values[at].clone());
    for (at, value) in values.iter_mut().enumerate() {
        if Some(at) == failed_place || (words[0] == "judge" && Some(at) != out_place) {
            *value = results_file(value.clone());
        }
    }
    let inputs: Vec<&Path> = values.iter().map(PathBuf::as_path).collect();
    match words.first().and_then(|command| command.to_str()) {
        _ if !out.is_dir() => {}
        _ if is_of_history => drop(super::history::begin(&out, &inputs, why)),
        Some("fleet") => drop(super::fleet::begin(&out, why)),
        Some("run" | "judge") => {
            let mut record = empty_record(None, None, false);
            record.header.stop(why.to_owned());
            GateSession::open(&out, &inputs, record).iter().for_each(|gate| tell_of_replaced(&gate.folder));
        }
        _ => {}
    }
}
