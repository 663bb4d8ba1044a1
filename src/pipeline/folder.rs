//! The `--out` folder. At no moment does it hold a green report that the current run has not earned.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::marker::PhantomData;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use super::earlier;
use crate::diagnostic::Diagnostic;
use crate::report::outcome::{JUNIT_NAME, MOST_REPRODUCERS, REPRODUCE_FOLDER, REPRODUCER_NAMES, Report, SUMMARY_NAME};
use crate::store::results::RESULTS_NAME;
use crate::sys::entries;
use crate::sys::lock::FolderLock;

const STAGED_PREFIX: &str = ".tb-suite-";

pub struct ReportFolder<T> {
    report: PhantomData<T>,
    path: PathBuf,
    /// Reports that the command was given to read, which are left as they are.
    inputs: Vec<&'static str>,
    lock: FolderLock,
    /// The folder that was asked for, if another job has taken it since.
    lost: Option<PathBuf>,
    /// Where the results that were in the folder are now.
    pub replaced: Option<PathBuf>,
}

/// A complete file beside `path`, which can take its place in one step.
fn staged(path: &Path, bytes: &[u8]) -> std::io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // tempfile's own mode would hide reports from a CI collector that runs as another user.
    let mut file = tempfile::Builder::new()
        .prefix(STAGED_PREFIX)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    Ok(file)
}

/// In one step, so that no half of it is ever there.
pub fn replace_file(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    staged(path, bytes)?.persist(path).map(drop).map_err(Into::into)
}

fn is_same_file(report: &Path, input: &Path) -> bool {
    report.canonicalize().is_ok_and(|report| input.canonicalize().is_ok_and(|input| input == report))
}

/// Whatever else stands in their folders, such as a program that was built there, stays.
fn replace_reproducers(root: &Path, report: &impl Report) -> Result<()> {
    let mut reproducers = report.reproducers()?.into_iter();
    for folder in (1..=MOST_REPRODUCERS).map(|number| root.join(number.to_string())) {
        REPRODUCER_NAMES.iter().for_each(|name| drop(std::fs::remove_file(folder.join(name))));
        std::fs::remove_dir(&folder).ok();
        for (name, text) in reproducers.next().into_iter().flatten() {
            let (path, mode) = (folder.join(name), if name.ends_with(".sh") { 0o777 } else { 0o666 });
            std::fs::create_dir_all(&folder)?;
            File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())?;
        }
    }
    std::fs::remove_dir(root).ok();
    Ok(())
}

impl<T: Report> ReportFolder<T> {
    fn names() -> impl Iterator<Item = &'static str> {
        T::FORMATS.iter().map(|(name, _)| *name).chain([JUNIT_NAME, SUMMARY_NAME])
    }

    /// Takes the folder for this job. The old reports that are not among `inputs` give way to those of `red`.
    pub fn claim(path: &Path, inputs: &[&Path], red: &T) -> Result<Self> {
        let lock = FolderLock::open(path).with_context(|| format!("cannot write reports to {}", path.display()))?;
        // Some network file systems cannot lock at all.
        if !lock.try_take().unwrap_or(true) {
            bail!(Diagnostic::new(
                format!("another tb-suite is writing to {}", path.display()),
                "give each job its own `--out`",
            ));
        }
        let is_input = |name: &&str| inputs.iter().any(|input| is_same_file(&path.join(name), input));
        let (kept, old): (Vec<&str>, Vec<&str>) = Self::names().partition(is_input);
        // The job that staged these was killed, or it would still hold the lock.
        for (_, left_over) in entries(path).into_iter().filter(|(name, _)| name.starts_with(STAGED_PREFIX)) {
            std::fs::remove_file(left_over).ok();
        }
        for report in old.iter().filter(|name| **name != RESULTS_NAME).map(|name| path.join(name)) {
            match std::fs::remove_file(&report) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(error).context(format!("cannot replace {}", report.display()));
                }
                _ => {}
            }
        }
        let mut folder =
            Self { report: PhantomData, path: path.to_owned(), inputs: kept, lock, lost: None, replaced: None };
        if old.contains(&RESULTS_NAME) {
            folder.keep_results(inputs)?;
        }
        folder.publish(red).map(|()| folder)
    }

    fn keep_results(&mut self, inputs: &[&Path]) -> Result<()> {
        let spared: Vec<PathBuf> = inputs.iter().flat_map(|input| input.canonicalize()).collect();
        let results = self.path.join(RESULTS_NAME);
        let moved = earlier::keep(&results, &spared);
        self.replaced = moved.with_context(|| format!("cannot move {} to `earlier` beside it", results.display()))?;
        Ok(())
    }

    /// Lets other results take the place of the input, which is kept as any replaced results are.
    pub fn set_aside(&mut self, input: &Path) -> Result<()> {
        if self.inputs.contains(&RESULTS_NAME) && is_same_file(&self.path.join(RESULTS_NAME), input) {
            self.keep_results(&[])?;
            self.inputs.retain(|name| *name != RESULTS_NAME);
        }
        Ok(())
    }

    /// Lets complete results that hold every measurement of the input take its place.
    pub fn release(&mut self, input: &Path) {
        self.inputs.retain(|name| !is_same_file(&self.path.join(name), input));
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the folder again if it was deleted. If another job has done so, its reports stay, and ours go beside them.
    fn recover(&mut self) -> std::io::Result<()> {
        (self.lock, self.inputs) = (FolderLock::open(&self.path)?, Vec::new());
        let has_reports = || Self::names().any(|name| self.path.join(name).exists());
        if !self.lock.try_take().unwrap_or(true) || has_reports() {
            let path = self.path.canonicalize()?;
            let prefix = format!("{}-", path.file_name().unwrap_or_default().display());
            let beside = tempfile::Builder::new().prefix(&prefix).tempdir_in(path.parent().unwrap_or(&path))?.keep();
            self.lock = FolderLock::open(&beside)?;
            self.lost = Some(std::mem::replace(&mut self.path, beside));
        }
        Ok(())
    }

    pub fn publish_all_but_results(&mut self, results: &T) -> Result<()> {
        self.inputs.push(RESULTS_NAME);
        self.publish(results)
    }

    /// All reports are staged before any is replaced, so a full disk leaves the red ones that were there.
    pub fn publish(&mut self, results: &T) -> Result<()> {
        if !self.lock.is_at(&self.path) {
            self.recover().with_context(|| format!("cannot make {} again", self.path.display()))?;
        }
        let files =
            results.files()?.into_iter().filter(|(name, _)| !self.inputs.contains(name)).map(|(name, bytes)| {
                let path = self.path.join(name);
                Ok((staged(&path, &bytes).with_context(|| format!("cannot write {}", path.display()))?, path))
            });
        for (file, path) in files.collect::<Result<Vec<_>>>()? {
            file.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let reproducers = self.path.join(REPRODUCE_FOLDER);
        replace_reproducers(&reproducers, results)
            .with_context(|| format!("cannot write to {}", reproducers.display()))?;
        if let Some(lost) = &self.lost {
            bail!(
                "another job has replaced {}, so the reports of this one are in {}",
                lost.display(),
                self.path.display()
            );
        }
        Ok(())
    }
}
