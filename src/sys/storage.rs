//! The files and block devices behind `S0`, `S1` and so on. Data that is already there is written over only on request.

use std::fs::{File, OpenOptions};
use std::io::{Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::model::machine::Storage;
use crate::model::units::Size;

/// Direct I/O moves whole blocks of this size, from and to memory that is aligned to it.
pub const BLOCK: usize = 4096;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StorageAccess {
    pub paths: Vec<PathBuf>,
    pub overwrite_files: bool,
    pub overwrite_devices: bool,
}

enum StorageTarget<'a> {
    /// A file without a name in this folder, which vanishes with the worker.
    Scratch(&'a Path),
    Existing {
        is_device: bool,
        protected: Option<&'static str>,
    },
}

impl StorageAccess {
    fn target<'a>(&self, path: &'a Path) -> Result<StorageTarget<'a>> {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        match path.metadata() {
            Ok(found) if found.is_dir() => Ok(StorageTarget::Scratch(path)),
            Ok(found) if found.file_type().is_block_device() => {
                let why = "it is a block device; `--overwrite-block-devices` destroys what it holds";
                Ok(StorageTarget::Existing { is_device: true, protected: (!self.overwrite_devices).then_some(why) })
            }
            Ok(found) if !found.is_file() => bail!("it is no file, folder or block device"),
            Ok(found) if found.len() > 0 => {
                let why = "it holds data; name a folder or a new file, or pass `--overwrite-files`";
                Ok(StorageTarget::Existing { is_device: false, protected: (!self.overwrite_files).then_some(why) })
            }
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            Err(_) if path.starts_with("/dev") && !path.starts_with("/dev/shm") => bail!("there is no such device"),
            _ if !parent.is_dir() => bail!("its folder does not exist"),
            _ => Ok(StorageTarget::Scratch(parent)),
        }
    }

    pub fn describe(&self) -> Result<Vec<Storage>> {
        let real = |path: &PathBuf| path.canonicalize().unwrap_or(path.clone());
        let described = self.paths.iter().enumerate().map(|(index, path)| {
            let name = path.display().to_string();
            ensure!(
                !self.paths[..index].iter().any(|earlier| real(earlier) == real(path)),
                "the storage path {name} is named twice"
            );
            let protected = match self.target(path).with_context(|| format!("cannot use the storage path {name}"))? {
                StorageTarget::Existing { protected, .. } => protected.map(str::to_owned),
                StorageTarget::Scratch(_) => None,
            };
            Ok(Storage { path: name, protected })
        });
        described.collect()
    }

    /// Opens a path with room for `bytes`.
    pub fn open(&self, index: u32, bytes: usize) -> Result<StorageFile> {
        let path = self.paths.get(index as usize).context("no such storage path")?;
        let (mut cached, is_writable, can_grow) = match self.target(path)? {
            StorageTarget::Scratch(folder) => (tempfile::tempfile_in(folder)?, true, true),
            StorageTarget::Existing { is_device, protected } => {
                // The kernel refuses to open a mounted device exclusively.
                let exclusive = if is_device && protected.is_none() { libc::O_EXCL } else { 0 };
                let file =
                    OpenOptions::new().read(true).write(protected.is_none()).custom_flags(exclusive).open(path)?;
                (file, protected.is_none(), protected.is_none() && !is_device)
            }
        };
        let length = cached.seek(SeekFrom::End(0))?;
        if length < bytes as u64 {
            ensure!(can_grow, "{} holds only {}", path.display(), Size(length).rounded());
            cached.set_len(bytes as u64)?;
        }
        let direct = OpenOptions::new()
            .read(true)
            .write(is_writable)
            .custom_flags(libc::O_DIRECT)
            .open(format!("/proc/self/fd/{}", cached.as_raw_fd()));
        let direct = direct.with_context(|| format!("{} does not allow direct I/O", path.display()))?;
        Ok(StorageFile { direct, cached, is_writable })
    }
}

pub struct StorageFile {
    pub direct: File,
    /// For filling, verifying, and the ends of a transfer that are not whole blocks.
    pub cached: File,
    pub is_writable: bool,
}

impl StorageFile {
    fn handle_for(&self, bytes: &[u8], offset: usize) -> &File {
        let is_aligned =
            [bytes.as_ptr() as usize, bytes.len(), offset].iter().all(|number| number.is_multiple_of(BLOCK));
        if is_aligned { &self.direct } else { &self.cached }
    }

    pub fn read(&self, bytes: &mut [u8], offset: usize) -> std::io::Result<()> {
        self.handle_for(bytes, offset).read_exact_at(bytes, offset as u64)
    }

    pub fn write(&self, bytes: &[u8], offset: usize) -> std::io::Result<()> {
        self.handle_for(bytes, offset).write_all_at(bytes, offset as u64)
    }

    /// Writes out and forgets what the page cache holds, so that the next transfer reaches the device.
    pub fn drop_cache(&self) -> std::io::Result<()> {
        if self.is_writable {
            self.cached.sync_data()?;
        }
        Ok(rustix::fs::fadvise(&self.cached, 0, None, rustix::fs::Advice::DontNeed)?)
    }
}
