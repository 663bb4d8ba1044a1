//! Two jobs on one host would slow each other, so they take turns.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Runner;
use crate::sys::lock::FolderLock;

/// Not below `TMPDIR`, which CI systems give each job its own of.
const DEFAULT_LOCK: &str = "/tmp/tb-suite.lock";
const POLL: Duration = Duration::from_millis(50);

impl Runner<'_> {
    /// Waits for this job's turn, which lasts as long as the lock is kept. Says so through `remark` if it must wait.
    pub fn take_turn(&self, patience: Duration, remark: &mut dyn FnMut(&str)) -> Result<FolderLock> {
        let path = std::env::var_os("TB_SUITE_LOCK").map_or_else(|| PathBuf::from(DEFAULT_LOCK), PathBuf::from);
        let unusable = || format!("cannot lock {}; TB_SUITE_LOCK names another folder", path.display());
        let lock = FolderLock::open(&path).with_context(unusable)?;
        lock.share();
        let began = Instant::now();
        if !lock.try_take().with_context(unusable)? {
            remark(&format!(
                "another tb-suite is measuring on this host; waiting for its turn to end ({})",
                path.display()
            ));
        }
        while !lock.try_take().with_context(unusable)? {
            self.signals.check()?;
            let waited = humantime::format_duration(patience);
            ensure!(
                began.elapsed() < patience,
                "another tb-suite kept this host for over {waited}; `--wait` allows more"
            );
            std::thread::sleep(POLL);
        }
        Ok(lock)
    }
}
