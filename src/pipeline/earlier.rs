//! `OUT/earlier`, where the results that a command replaces are kept.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::sys::entries;

const FOLDER: &str = "earlier";
const MOST_KEPT: usize = 10;

/// As much of a results file as tells its measurements from those of another.
#[derive(Deserialize)]
struct Outline<'a> {
    started: String,
    #[serde(borrow)]
    runs: Vec<RunOutline<'a>>,
    #[serde(borrow, default)]
    supporting_runs: Vec<RunOutline<'a>>,
}

#[derive(Deserialize)]
struct RunOutline<'a> {
    #[serde(borrow)]
    attempts: Vec<&'a RawValue>,
}

impl<'a> Outline<'a> {
    fn of(bytes: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    fn attempts(&self) -> Vec<&'a str> {
        let runs = self.runs.iter().chain(&self.supporting_runs);
        runs.flat_map(|run| &run.attempts).map(|attempt| attempt.get()).collect()
    }
}

/// Without colons, which Windows and GitHub's artifacts refuse in a file's name.
fn stem(started: SystemTime) -> String {
    humantime::format_rfc3339_seconds(started).to_string().replace(':', "-")
}

fn is_ours(name: &str) -> bool {
    regex_lite::Regex::new(r"^\d{4}(-\d\d){2}T\d\d(-\d\d){2}Z(-\d+)?\.json$").is_ok_and(|ours| ours.is_match(name))
}

/// Moves a results file to `earlier` beside it, and returns its new path. One that holds no attempt is deleted.
/// The files in `spared` are not deleted to make room.
pub fn keep(results: &Path, spared: &[PathBuf]) -> io::Result<Option<PathBuf>> {
    let bytes = match fs::read(results) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read?,
    };
    // A file that cannot be parsed may still hold measurements.
    let outline = Outline::of(&bytes);
    let attempts = outline.as_ref().map(Outline::attempts);
    if attempts.as_ref().map_or(bytes.is_empty(), Vec::is_empty) {
        return fs::remove_file(results).map(|()| None);
    }
    let started = outline.and_then(|header| humantime::parse_rfc3339_weak(&header.started).ok());
    let (folder, stem) = (results.with_file_name(FOLDER), stem(started.unwrap_or_else(SystemTime::now)));
    fs::create_dir_all(&folder)?;
    // Results that were only judged again take the place of their first copy, and so push no others out.
    let holds_the_same =
        |other: Vec<u8>| attempts.is_some() && Outline::of(&other).as_ref().map(Outline::attempts) == attempts;
    let mut of_that_second = entries(&folder).into_iter().filter(|(name, _)| name.starts_with(&stem));
    let first_copy = of_that_second.find(|(_, path)| fs::read(path).is_ok_and(holds_the_same));
    let place = first_copy.map_or_else(|| free_place(&folder, &stem), |(_, path)| path);
    fs::rename(results, &place)?;
    delete_oldest(&folder, &place, spared);
    Ok(Some(place))
}

fn free_place(folder: &Path, stem: &str) -> PathBuf {
    let numbered = (2..).map(|number| format!("{stem}-{number}.json"));
    let mut places = [format!("{stem}.json")].into_iter().chain(numbered).map(|name| folder.join(name));
    places.find(|place| !place.exists()).expect("the numbers do not end")
}

fn delete_oldest(folder: &Path, newest: &Path, spared: &[PathBuf]) {
    let others = entries(folder).into_iter().filter(|(name, path)| is_ours(name) && path != newest);
    let written = |path: &Path| path.metadata().and_then(|meta| meta.modified()).ok();
    let by_age = others.map(|(_, path)| path).sorted_by_cached_key(|path| Reverse((written(path), path.clone())));
    for path in by_age.skip(MOST_KEPT - 1).filter(|path| path.canonicalize().is_ok_and(|real| !spared.contains(&real)))
    {
        // One file too many is no reason to stop a run.
        fs::remove_file(path).ok();
    }
}
