//! The `--out` folder. At no moment does it hold a green report that the current run has not earned.

use std::fs::Permissions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::Format;
use crate::diagnostic::Diagnostic;
use crate::model::results::Results;
use crate::sys::lock::FolderLock;

pub struct ReportFolder<T: 'static = Results> {
    formats: &'static [Format<T>],
    path: PathBuf,
    /// Reports that the command was given to read, which are left as they are.
    inputs: Vec<&'static str>,
    _lock: FolderLock,
}

/// A complete file beside `path`, which can take its place in one step.
fn staged(path: &Path, bytes: &[u8]) -> std::io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // tempfile's own mode would hide reports from a CI collector that runs as another user.
    let mut file =
        tempfile::Builder::new().prefix(".tb-suite-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    Ok(file)
}

fn is_same_file(report: &Path, input: &Path) -> bool {
    report.canonicalize().is_ok_and(|report| input.canonicalize().is_ok_and(|input| input == report))
}

impl<T> ReportFolder<T> {
    /// Takes the folder for this job, and removes the old reports that are not among `inputs`.
    pub fn claim(path: &Path, formats: &'static [Format<T>], inputs: &[&Path]) -> Result<Self> {
        let lock = FolderLock::open(path).with_context(|| format!("cannot write reports to {}", path.display()))?;
        // Some network file systems cannot lock at all.
        if !lock.try_take().unwrap_or(true) {
            return Err(Diagnostic::new(
                format!("another tb-suite is writing to {}", path.display()),
                "give each job its own `--out`",
            )
            .into());
        }
        let is_input = |name: &&str| inputs.iter().any(|input| is_same_file(&path.join(name), input));
        let (inputs, old): (Vec<&str>, Vec<&str>) = formats.iter().map(|(name, _)| *name).partition(is_input);
        for report in old.into_iter().map(|name| path.join(name)) {
            match std::fs::remove_file(&report) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(error).context(format!("cannot replace {}", report.display()));
                }
                _ => {}
            }
        }
        Ok(Self { formats, path: path.to_owned(), inputs, _lock: lock })
    }

    /// Lets complete results that hold every measurement of the input take its place.
    pub fn release(&mut self, input: &Path) {
        self.inputs.retain(|name| !is_same_file(&self.path.join(name), input));
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// All reports are staged before any is replaced, so a full disk leaves the red ones that were there.
    pub fn publish(&self, results: &T) -> Result<()> {
        let formats = self.formats.iter().filter(|(name, _)| !self.inputs.contains(name));
        let files = formats.map(|(name, render)| {
            let path = self.path.join(name);
            Ok((staged(&path, &render(results)?).with_context(|| format!("cannot write {}", path.display()))?, path))
        });
        for (file, path) in files.collect::<Result<Vec<_>>>()? {
            file.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}
