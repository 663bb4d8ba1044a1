//! From the paths on a command line to scenarios, each with its suite and its id.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use super::file::Scenario;
use super::suite::{self, Suite};
use super::{cfg, platform};
use crate::diagnostic::{Diagnostic, Diagnostics, Source};
use crate::input;
use crate::model::selection::{Dialect, Folder, PLATFORMS};
use crate::model::waiver::Waiver;

const FOLDERS_WITHOUT_TESTS: [&str; 2] = [PLATFORMS, "machines"];
const RUN_ONLY_WHEN_NAMED: &str = "presets";

/// Whatever could be read. The errors travel with it, so that the planner can add its own to the same report.
#[derive(Default)]
pub struct Loaded {
    pub scenarios: Vec<Scenario>,
    pub folders: Vec<Folder>,
    pub waivers: Vec<Waiver>,
    pub errors: Diagnostics,
    dialect: Dialect,
    suites: HashMap<PathBuf, Option<Rc<Suite>>>,
    files: HashSet<PathBuf>,
}

pub fn load(paths: &[PathBuf], dialect: Dialect) -> Loaded {
    let mut loaded = Loaded { dialect, ..Loaded::default() };
    for path in paths {
        let outcome = if path.is_dir() { loaded.add_folder(path) } else { loaded.add_file(path) };
        loaded.errors.keep(outcome);
    }
    loaded
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Toml,
    /// TransferBench's `.cfg` files.
    Lines,
}

impl Syntax {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "toml" => Some(Self::Toml),
            "cfg" => Some(Self::Lines),
            _ => None,
        }
    }
}

fn may_hold_tests(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_set_aside =
        entry.file_type().is_dir() && (FOLDERS_WITHOUT_TESTS.contains(&&*name) || name == RUN_ONLY_WHEN_NAMED);
    entry.depth() == 0 || !(is_set_aside || name.starts_with('.'))
}

fn real_folder(folder: &Path) -> Result<PathBuf, Diagnostic> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    folder
        .canonicalize()
        .map_err(|error| Diagnostic::new(format!("cannot read {}: {error}", folder.display()), "check the path"))
}

/// Opening a FIFO would wait for a writer, and a device may have no end.
fn read_regular(path: &Path) -> Result<Arc<Source>, Diagnostic> {
    let path = shown(path);
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        let message = format!("{} is not a regular file", path.display());
        return Err(Diagnostic::new(message, "put a file in its place, or remove it"));
    }
    input::read_written(path)
}

/// Of any kind, so that one which cannot be read is an error and is not passed over.
fn has_suite_file(folder: &Path) -> bool {
    folder.join(suite::FILE_NAME).symlink_metadata().is_ok()
}

fn suite_root(real_folder: &Path) -> Option<&Path> {
    real_folder.ancestors().find(|folder| has_suite_file(folder))
}

fn platform_files(root: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(root.join(PLATFORMS)).min_depth(1).max_depth(1).into_iter().flatten();
    let files = entries.filter(may_hold_tests).map(DirEntry::into_path);
    files.filter(|path| Syntax::of(path) == Some(Syntax::Toml)).collect()
}

/// Those of the suites that these files or folders belong to.
pub fn waivers_of(paths: &[PathBuf]) -> Result<Vec<Waiver>, Diagnostics> {
    let Loaded { waivers, errors, .. } = load(paths, Dialect::default());
    errors.or(waivers)
}

/// Relative to the working folder where it lies below it, which is how CI systems want paths.
fn shown(real: &Path) -> &Path {
    std::env::current_dir().ok().and_then(|current| real.strip_prefix(current).ok()).unwrap_or(real)
}

impl Loaded {
    /// One scenario that belongs to no suite. `id` is the FILE part of its cases' ids.
    pub fn from_source(source: &Arc<Source>, id: &str, syntax: Syntax, dialect: Dialect) -> Self {
        let mut loaded = Self { dialect, ..Self::default() };
        loaded.add_source(source, id.to_owned(), Rc::default(), syntax);
        loaded
    }

    fn add_folder(&mut self, folder: &Path) -> Result<(), Diagnostic> {
        let real = real_folder(folder)?;
        let has_loose_platforms = suite_root(&real).is_none() && !platform_files(&real).is_empty();
        let below_root = suite_root(&real).and_then(|root| real.strip_prefix(root).ok()).unwrap_or(Path::new(""));
        let id_prefix = below_root.iter().map(|part| format!("{}/", part.display())).collect();
        self.folders.push(Folder { path: shown(&real).display().to_string(), id_prefix });
        for entry in WalkDir::new(&real).follow_links(true).sort_by_file_name().into_iter().filter_entry(may_hold_tests)
        {
            let outcome = match entry {
                Ok(entry) if entry.file_type().is_dir() || Syntax::of(entry.path()).is_none() => Ok(()),
                Ok(entry) if has_loose_platforms && entry.depth() > 1 && suite_root(entry.path()).is_none() => {
                    let message = format!("the platforms of {} do not reach its subfolders", folder.display());
                    return Err(Diagnostic::new(message, "put a `suite.toml`, which may be empty, beside `platforms`"));
                }
                Ok(entry) => self.add_real_file(entry.path()),
                Err(error) => Err(Diagnostic::new(error.to_string(), "mend or remove that entry of the folder")),
            };
            self.errors.keep(outcome);
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let folder = real_folder(path.parent().unwrap_or(path))?;
        let real = folder.join(path.file_name().unwrap_or_default());
        self.add_real_file(&real)?;
        // To name a file is to request it, even if its folder was named before it.
        let named =
            self.scenarios.iter_mut().filter(|file| file.is_on_request && Path::new(&file.path) == shown(&real));
        named.for_each(|scenario| scenario.is_on_request = false);
        Ok(())
    }

    fn add_real_file(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let folder = path.parent().unwrap_or(path);
        if path.ends_with(suite::FILE_NAME) && has_suite_file(folder) && !path.is_file() {
            // This reports it, and only once.
            self.suite(folder);
            return Ok(());
        }
        let source = read_regular(path)?;
        if path.ends_with(suite::FILE_NAME) || !self.files.insert(path.to_owned()) {
            return Ok(());
        }
        let root = suite_root(folder);
        let is_set_aside = |root: &Path| FOLDERS_WITHOUT_TESTS.iter().any(|name| path.starts_with(root.join(name)));
        if root.is_some_and(is_set_aside) {
            return Ok(());
        }
        let id = path.strip_prefix(root.unwrap_or(folder)).unwrap_or(path).with_extension("").display().to_string();
        let Some(suite) = self.suite(root.unwrap_or(folder)) else { return Ok(()) };
        let syntax = Syntax::of(path).ok_or_else(|| {
            let message = format!("{} is neither a `.toml` scenario nor a `.cfg` file", source.path);
            Diagnostic::new(message, "give it the extension of what it holds")
        })?;
        self.add_source(&source, id, suite, syntax);
        Ok(())
    }

    fn add_source(&mut self, source: &Arc<Source>, id: String, suite: Rc<Suite>, syntax: Syntax) {
        let empty = Scenario { path: source.path.clone(), id, suite, ..Scenario::default() };
        let Self { dialect, errors, .. } = self;
        self.scenarios.extend(match syntax {
            Syntax::Toml => empty.read(source, *dialect, errors),
            Syntax::Lines => {
                Some(Scenario { tests: cfg::tests(source, empty.suite.defaults.as_ref(), *dialect, errors), ..empty })
            }
        });
    }

    /// `None` if its file cannot be parsed. A folder without one is a suite that has at most platforms.
    fn suite(&mut self, root: &Path) -> Option<Rc<Suite>> {
        let suite = self.suites.entry(root.to_owned()).or_insert_with(|| {
            let (file, mut suite) = (root.join(suite::FILE_NAME), Suite::default());
            if has_suite_file(root) {
                let source = self.errors.keep(read_regular(&file))?;
                suite = Suite::read(&source, &mut self.errors)?;
            }
            let sources: Vec<_> =
                platform_files(root).iter().filter_map(|path| self.errors.keep(read_regular(path))).collect();
            suite.platforms = platform::read_all(&sources, &mut self.errors);
            self.waivers.extend(suite.waivers.iter().cloned());
            Some(Rc::new(suite))
        });
        suite.clone()
    }
}
