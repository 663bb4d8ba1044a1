//! Two jobs on one host would slow each other, so they take turns.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::job::Runner;
use crate::sys::environment;
use crate::sys::lock::FolderLock;
use crate::sys::ranks::Answers;

/// Not below `TMPDIR`, which CI systems give each job its own of.
const DEFAULT_LOCK: &str = "/tmp/tb-suite.lock";

impl Runner {
    /// Waits for this job's turn on all its hosts, which lasts as long as the lock is kept. Says so through `remark`
    /// if it must wait.
    pub fn take_turn(&self, patience: Duration, remark: &mut dyn FnMut(&str)) -> Result<FolderLock> {
        let path = environment::variable("TB_SUITE_LOCK").map_or_else(|| PathBuf::from(DEFAULT_LOCK), PathBuf::from);
        let unusable = || format!("cannot lock {}; TB_SUITE_LOCK names another folder", path.display());
        let lock = FolderLock::open(&path).with_context(unusable)?;
        lock.share();
        // Of the ranks on one host, the first holds the lock for all.
        let identity = lock.identity().with_context(unusable)?;
        let is_holder = self.ranks.exchange(identity, |all| {
            let mut seen = HashSet::new();
            Answers::ToEach(all.into_iter().map(|identity| seen.insert(identity)).collect())
        })?;
        let (began, mut has_remarked) = (Instant::now(), false);
        loop {
            let is_free = !is_holder || lock.try_take().with_context(unusable)?;
            let (busy, has_time) = self.ranks.reduce(is_free, |all| {
                (all.iter().position(|is_free| !is_free).map(|rank| self.ranks.name(rank)), began.elapsed() < patience)
            })?;
            let Some(busy) = busy else { return Ok(lock) };
            // Two jobs that each kept some of the hosts would wait for each other.
            lock.release();
            let host = if self.ranks.count() == 1 { "this host".to_owned() } else { format!("the host of {busy}") };
            if !std::mem::replace(&mut has_remarked, true) && self.is_first() {
                remark(&format!(
                    "another tb-suite is measuring on {host}; waiting for its turn to end ({})",
                    path.display()
                ));
            }
            self.check_for_stop()?;
            let waited = humantime::format_duration(patience);
            ensure!(has_time, "another tb-suite kept {host} for over {waited}; `--wait` allows more");
            std::thread::sleep(Duration::from_millis(fastrand::u64(25..75)));
        }
    }
}
