//! A stored file that several processes may rewrite at once, each in its turn.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::diagnostic::Diagnostic;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;
const POLL: Duration = Duration::from_millis(10);

/// Holds the lock on the file itself, whatever links lead to it. A file that was absent is there, and empty.
pub struct LockedFile {
    file: File,
    path: PathBuf,
    was_absent: bool,
}

/// Unlike `canonicalize`, this follows a link whose target does not exist yet.
fn behind_links(path: &Path) -> PathBuf {
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(MOST_LINKS).last().unwrap_or_default()
}

impl LockedFile {
    /// Waits for the lock for as long as `keep_waiting` succeeds.
    pub fn take(path: &Path, keep_waiting: impl Fn() -> Result<()>) -> Result<Self> {
        let real = behind_links(path);
        if real.metadata().is_ok_and(|found| !found.is_file()) {
            let message = format!("{} is not a regular file", path.display());
            return Err(Diagnostic::new(message, "name a file, or a path where there is none yet").into());
        }
        loop {
            match Self::try_take(&real).with_context(|| format!("cannot lock {} for writing", path.display()))? {
                Some(locked) => return Ok(locked),
                None => keep_waiting()?,
            }
            std::thread::sleep(POLL);
        }
    }

    fn try_take(path: &Path) -> std::io::Result<Option<Self>> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let was_absent = !path.exists();
        // NFS locks only a file that is open for writing.
        let file = File::options().append(true).create(true).open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            outcome => outcome?,
        }
        // The writer before may have put another file in this one's place since it was opened.
        let is_current = is_at(&file, path);
        Ok(is_current.then(|| Self { file, path: path.to_owned(), was_absent }))
    }

    pub fn is_empty(&self) -> bool {
        self.file.metadata().is_ok_and(|found| found.len() == 0)
    }

    /// Replaces the contents in one step, and keeps the mode and the owner.
    pub fn replace(self, bytes: &[u8]) -> std::io::Result<()> {
        // Only the holder of the lock uses this name, so the next writer clears what a killed one left.
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let staged = self.path.with_file_name(format!(".{name}.new"));
        fs::remove_file(&staged)
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        let write = || {
            let (old, mut new) = (self.file.metadata()?, File::create_new(&staged)?);
            // Only root may give a file away. Anyone else can still keep a group that they are in.
            fchown(&new, None, Some(old.gid())).ok();
            fchown(&new, Some(old.uid()), None).ok();
            new.set_permissions(old.permissions())?;
            new.write_all(bytes)?;
            new.sync_data()?;
            fs::rename(&staged, &self.path)
        };
        write().inspect_err(|_| drop(fs::remove_file(&staged)))
    }
}

/// Whether `path` still names what is open as `file`.
pub fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    file.metadata().is_ok_and(|opened| path.metadata().is_ok_and(|named| identity(opened) == identity(named)))
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        if self.was_absent && self.is_empty() && is_at(&self.file, &self.path) {
            fs::remove_file(&self.path).ok();
        }
    }
}
