//! Even a mistyped flag must not leave yesterday's green reports for CI to collect.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::args::{DEFAULT_OUT, empty_record};
use super::gate::{GateSession, tell_of_replaced};
use crate::judge::fleet::Fleet;
use crate::judge::trend::Trends;
use crate::pipeline::folder::ReportFolder;
use crate::report::signoff::SignoffReport;
use crate::selftest::SelftestFile;
use crate::store::results::results_file;

/// Makes the reports red that the process's arguments would have replaced.
pub fn spoil_reports(why: &str) {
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
    let command = words.first().and_then(|command| command.to_str());
    let default_out = match command {
        Some("history") => super::history::DEFAULT_OUT,
        Some("bisect") => super::bisect::DEFAULT_OUT,
        Some("signoff") => super::signoff::DEFAULT_OUT,
        _ => DEFAULT_OUT,
    };
    let out = out_place.map_or(default_out.into(), |at| values[at].clone());
    for (at, value) in values.iter_mut().enumerate() {
        if Some(at) == failed_place || (words[0] == "judge" && Some(at) != out_place) {
            *value = results_file(value.clone());
        }
    }
    let inputs: Vec<&Path> = values.iter().map(PathBuf::as_path).collect();
    match command {
        _ if !out.is_dir() => {}
        _ if is_of_history => drop(ReportFolder::claim(&out, &inputs, &Trends::stopped(why.to_owned()))),
        Some("fleet") => drop(ReportFolder::claim(&out, &[], &Fleet::stopped(why.to_owned()))),
        Some("signoff") => drop(ReportFolder::claim(&out, &[], &SignoffReport::stopped(why.to_owned()))),
        Some("bisect") => drop(super::bisect::begin(&out)),
        Some("selftest") => drop(SelftestFile::create(&out, std::iter::empty())),
        Some("run" | "judge" | "import") => {
            let mut record = empty_record(None, None, false);
            record.header.stop(why.to_owned());
            GateSession::open(&out, &inputs, &record).iter().for_each(|gate| tell_of_replaced(&gate.folder));
        }
        _ => {}
    }
}
