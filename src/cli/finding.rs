//! Finds results in folders.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::diagnostic::Diagnostic;
use crate::store::results::RESULTS_NAME;

/// Each holds a whole file in memory.
pub const MOST_READERS: usize = 8;

/// A path, and what keeps it from being read, if that is known already.
pub type FoundFile = (PathBuf, Option<Diagnostic>);

/// A file that is given twice counts once. A path that was typed and does not exist is bad input.
pub fn find_results(paths: &[PathBuf]) -> Result<Vec<FoundFile>, Diagnostic> {
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    for entry in paths.iter().flat_map(|path| WalkDir::new(path).follow_links(true).sort_by_file_name()) {
        let (path, trouble) = match entry {
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) if entry.depth() == 0 => (entry.into_path(), None),
            Ok(entry) if entry.file_name() != RESULTS_NAME => continue,
            Ok(entry) if entry.file_type().is_file() => (entry.into_path(), None),
            Ok(entry) => {
                let message = format!("{} is not a regular file", entry.path().display());
                (entry.into_path(), Some(Diagnostic::new(message, "remove it, and measure again")))
            }
            Err(error) => {
                let why = error.path().zip(error.io_error());
                let why = why.map_or(error.to_string(), |(path, why)| format!("cannot read {}: {why}", path.display()));
                let trouble = Diagnostic::new(why, "check the path and its permissions");
                match error.path().filter(|path| error.depth() > 0 || path.symlink_metadata().is_ok()) {
                    Some(path) => (path.to_owned(), Some(trouble)),
                    None => return Err(trouble),
                }
            }
        };
        if seen.insert(path.canonicalize().unwrap_or(path.clone())) {
            files.push((path, trouble));
        }
    }
    Ok(files)
}

/// The page that was written with `results`, as a relative path from `out`, so that both can be archived together.
pub fn page_beside(results: &Path, out: &Path) -> Option<PathBuf> {
    let (page, out) = (results.with_file_name("report.html").canonicalize().ok()?, out.canonicalize().ok()?);
    let (steps_up, shared) = out.ancestors().enumerate().find(|(_, folder)| page.starts_with(folder))?;
    let way = PathBuf::from_iter(std::iter::repeat_n("..", steps_up)).join(page.strip_prefix(shared).ok()?);
    (results.ends_with("results.json") && page.parent() != Some(&out)).then_some(way)
}
