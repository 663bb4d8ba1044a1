//! Finds and reads the files of a fleet, many at once.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::input;
use crate::judge::fleet::{Catalogue, Digest};
use crate::record::Header;
use crate::stored::StoredResults;

/// Each holds a whole file in memory.
const MOST_READERS: usize = 8;

/// Names stand on lines of their own, or between blanks or commas; `#` starts a comment.
pub fn read_names(path: &Path) -> Result<Vec<String>, Diagnostic> {
    let source = input::read(path, input::LARGEST_WRITTEN)?;
    let lines = source.text.split(['\n', '\r']).filter_map(|line| line.split('#').next());
    let words = lines.flat_map(|line| line.split(|character: char| character.is_whitespace() || character == ','));
    let mut names = BTreeSet::new();
    for word in words.filter(|word| !word.is_empty()) {
        if !word.starts_with(char::is_alphanumeric)
            || !word.chars().all(|own| own.is_alphanumeric() || ".-_".contains(own))
        {
            let start = nom::Offset::offset(source.text.as_str(), word);
            let remedy = "write one plain name on each line; `scontrol show hostnames` spells out a range";
            return Err(Diagnostic::new(format!("`{word}` is not a host name"), remedy)
                .at(&source.span(start..start + word.len())));
        }
        names.insert(word.to_owned());
    }
    if names.is_empty() {
        return Err(Diagnostic::new("this list names no host", "write one name on each line").at(&source.span(0..0)));
    }
    Ok(names.into_iter().collect())
}

/// A file that is given twice counts once.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Diagnostic> {
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    for entry in paths.iter().flat_map(|path| WalkDir::new(path).follow_links(true).sort_by_file_name()) {
        let entry = entry.map_err(|error| Diagnostic::new(error.to_string(), "check the path and its permissions"))?;
        let is_wanted = !entry.file_type().is_dir() && (entry.depth() == 0 || entry.file_name() == "results.json");
        if is_wanted && seen.insert(entry.path().canonicalize().unwrap_or(entry.path().to_owned())) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// The page that was written with `results`, as a relative path from `out`, so that both can be archived together.
fn page_beside(results: &Path, out: &Path) -> Option<PathBuf> {
    let (page, out) = (results.with_file_name("report.html").canonicalize().ok()?, out.canonicalize().ok()?);
    let (steps_up, shared) = out.ancestors().enumerate().find(|(_, folder)| page.starts_with(folder))?;
    let way = PathBuf::from_iter(std::iter::repeat_n("..", steps_up)).join(page.strip_prefix(shared).ok()?);
    (results.ends_with("results.json") && page.parent() != Some(&out)).then_some(way)
}

/// In the order of the hosts' names, with `n2` before `n10`. `out` is the folder of the fleet's reports.
pub fn read_all(files: &[PathBuf], out: &Path) -> Result<(Vec<Digest>, Catalogue), Diagnostics> {
    let readers = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_READERS);
    let read_some = |files: &[PathBuf]| {
        let mut catalogue = Catalogue::new();
        (
            files
                .iter()
                .map(|path| Ok(Digest::of(StoredResults::load(path)?, &mut catalogue)))
                .collect::<Vec<Result<_, Diagnostic>>>(),
            catalogue,
        )
    };
    let (outcomes, catalogues): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let threads: Vec<_> =
            files.chunks(files.len().div_ceil(readers).max(1)).map(|some| scope.spawn(|| read_some(some))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).unzip()
    });
    let (mut errors, mut digests, mut file_of) = (Diagnostics::default(), Vec::new(), HashMap::new());
    for (outcome, path) in outcomes.into_iter().flatten().zip(files) {
        let Some(digest) = errors.keep(outcome) else { continue };
        if let Some(first) = file_of.insert(digest.header.host.clone(), path) {
            let message =
                format!("{} and {} are both of the host `{}`", first.display(), path.display(), digest.header.host);
            errors.push(Diagnostic::new(message, "give one file for each host; a container needs its host's name"));
        }
        digests.push(Digest { page: page_beside(path, out), ..digest });
    }
    digests.sort_by_cached_key(|Digest { header: Header { host, .. }, .. }| {
        (host.trim_end_matches(|last: char| last.is_ascii_digit()).to_owned(), host.len(), host.clone())
    });
    errors.or((digests, catalogues.into_iter().flatten().collect()))
}
