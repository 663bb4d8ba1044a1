//! Locks on folders. The kernel lifts them when their process ends, however it ends.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

pub struct FolderLock(File);

impl FolderLock {
    pub fn open(folder: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        File::open(folder).map(Self)
    }

    /// Lets other users' jobs take the lock too. Only the folder's owner can, and only the owner needs to.
    pub fn share(&self) {
        self.0.set_permissions(PermissionsExt::from_mode(0o755)).ok();
    }

    /// The same for exactly those processes that contend for this lock, whatever their hosts or containers are called.
    pub fn identity(&self) -> io::Result<(String, u64, u64)> {
        let kernel = super::sysfs::text("/proc/sys/kernel/random/boot_id").unwrap_or_else(super::hostname);
        self.0.metadata().map(|folder| (kernel, folder.dev(), folder.ino()))
    }

    /// False once the folder was deleted or moved, even if another has taken its name.
    pub fn is_at(&self, path: &Path) -> bool {
        super::locked_file::is_at(&self.0, path)
    }

    pub fn release(&self) {
        self.0.unlock().ok();
    }

    /// False if another process holds it.
    pub fn try_take(&self) -> io::Result<bool> {
        match self.0.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
