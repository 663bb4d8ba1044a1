//! Finds and reads the files of a fleet, many at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::{Either, Itertools};
use rayon::prelude::*;
use regex_lite::Regex;

use crate::cli::args::today;
use crate::cli::finding::{FoundFile, MOST_READERS, find_results, page_beside};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::figures::Header;
use crate::figures::StoredResults;
use crate::input;
use crate::judge::fleet::{self, Catalogue, Digest, Expectation, Fleet, HostList, UnreadableFile};
use crate::model::in_natural_order;
use crate::sys::thread_pool;

/// Names stand on lines of their own, or between blanks or commas; `#` starts a comment.
pub fn read_names(path: &Path) -> Result<HostList, Diagnostic> {
    let source = input::read_written(path)?;
    let lines = source.text.split(['\n', '\r']).filter_map(|line| line.split('#').next());
    let words = lines.flat_map(|line| line.split(|character: char| character.is_whitespace() || character == ','));
    let mut names = BTreeSet::new();
    for word in words.filter(|word| !word.is_empty()) {
        if !word.starts_with(char::is_alphanumeric)
            || !word.chars().all(|letter| letter.is_alphanumeric() || ".-_".contains(letter))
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
    Ok(HostList::new(names))
}

/// Results name their host in their first line, and a file that was cut off still has that.
fn stated_host(path: &Path) -> Option<String> {
    let (file, mut beginning) = (path.is_file().then(|| File::open(path).ok())??, Vec::new());
    file.take(4096).read_to_end(&mut beginning).ok()?;
    let field = Regex::new(r#""host"\s*:\s*"([^"\\]+)""#).expect("a fixed expression");
    Some(field.captures(&String::from_utf8_lossy(&beginning))?[1].to_owned())
}

fn digest_all(files: &[FoundFile]) -> (Vec<Result<Vec<Digest>, Diagnostic>>, Catalogue) {
    let read_some = |files: &[FoundFile]| {
        let mut catalogue = Catalogue::new();
        let results =
            files.iter().map(|(path, trouble)| trouble.clone().map_or_else(|| StoredResults::load(path), Err));
        (results.map_ok(|results| Digest::of(results, &mut catalogue, &today())).collect_vec(), catalogue)
    };
    let shares = files.par_chunks(files.len().div_ceil(rayon::current_num_threads()).max(1));
    let (outcomes, catalogues): (Vec<_>, Vec<_>) = shares.map(read_some).unzip();
    (outcomes.into_iter().flatten().collect(), catalogues.into_iter().flatten().collect())
}

/// `out` is the folder of the fleet's reports.
pub fn read_fleet(paths: &[PathBuf], expectation: Expectation, out: &Path) -> Result<Fleet> {
    let files = find_results(paths)?;
    let (outcomes, catalogue) = thread_pool(MOST_READERS)?.install(|| digest_all(&files));
    let (readable, unreadable): (Vec<_>, Vec<_>) =
        files.iter().zip(outcomes).partition_map(|((path, _), outcome)| match outcome {
            Ok(digests) => Either::Left(digests.into_iter().map(|digest| (path.as_path(), digest))),
            Err(error) => Either::Right((path, error)),
        });
    let readable = readable.into_iter().flatten().collect_vec();
    let (mut errors, mut file_of) = (Diagnostics::default(), HashMap::new());
    // If no file can be read, the fault is more likely the command's than that of every host.
    if readable.is_empty() {
        unreadable.iter().for_each(|(_, error)| errors.push(error.clone()));
    }
    for (path, digest @ Digest { header: Header { host, .. }, .. }) in &readable {
        if let Some((first, _)) = file_of.insert(host, (path, digest)).filter(|(_, first)| !first.fits(digest)) {
            let (first, second) = (first.display(), path.display());
            let message = format!("{first} and {second} are both of the host `{host}`, but not of the same hardware");
            errors
                .push(Diagnostic::new(message, "remove the older file; a container needs its host's name in `--host`"));
        }
    }
    let kinds = [true, false].map(|kind| readable.iter().find(|(_, digest)| digest.header.is_imported() == kind));
    if let [Some((imported, _)), Some((measured, _))] = kinds {
        let message = format!("{} is imported, and {} is not", imported.display(), measured.display());
        errors.push(Diagnostic::new(message, "judge each kind by itself, since their figures do not compare"));
    }
    let unreadable = unreadable.into_iter().map(|(path, error)| UnreadableFile {
        host: stated_host(path),
        path: path.display().to_string(),
        why: error.in_one_line(),
    });
    let digests = readable.into_iter().map(|(path, digest)| Digest { page: page_beside(path, out), ..digest });
    let by_host = digests.into_grouping_map_by(|digest| in_natural_order(&digest.header.host));
    let digests = BTreeMap::from_iter(by_host.reduce(|one, _, other| one.joined_with(other))).into_values();
    let (digests, unreadable) = errors.or((digests.collect(), unreadable.collect()))?;
    Ok(fleet::judge(digests, unreadable, catalogue, expectation))
}
