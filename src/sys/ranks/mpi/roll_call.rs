//! Until every rank has come, MPI does not say which have. So ranks that have waited long sign in to a folder.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::sys::ranks::named;

/// Within the patience. Ranks sign again and again, since one that reads begins by clearing an earlier job's files.
const CALLS: u32 = 16;

pub struct RollCall {
    folder: PathBuf,
    rank: usize,
    began: Instant,
    interval: Duration,
    /// A healthy job starts before this many intervals have passed, and so touches no file.
    next_call: u32,
    has_signed: bool,
    present: BTreeSet<usize>,
}

impl RollCall {
    pub fn new(place: &Path, rank: usize, patience: Duration) -> Self {
        Self {
            folder: place.join(".waiting-ranks"),
            rank,
            began: Instant::now(),
            interval: patience / CALLS,
            next_call: CALLS / 4,
            has_signed: false,
            present: BTreeSet::from([rank]),
        }
    }

    /// Only these two ever write reports.
    fn reads(&self) -> bool {
        self.rank <= 1
    }

    fn signatures(&self) -> impl Iterator<Item = DirEntry> + use<> {
        self.reads().then(|| fs::read_dir(&self.folder)).into_iter().flatten().flatten().flatten()
    }

    /// Signs in and reads who else has, if that is due. A folder that cannot be used costs only the names.
    pub fn poll(&mut self) {
        if self.began.elapsed() / self.next_call < self.interval {
            return;
        }
        self.next_call += 1;
        if !std::mem::replace(&mut self.has_signed, true) {
            fs::create_dir_all(&self.folder).ok();
            self.signatures().for_each(|old| drop(fs::remove_file(old.path())));
        }
        File::create(self.folder.join(self.rank.to_string())).ok();
        self.present.extend(self.signatures().filter_map(|file| file.file_name().to_str()?.parse::<usize>().ok()));
        self.present.extend(self.folder.join("0").exists().then_some(0));
    }

    /// Whether this rank can leave the reports to rank 0.
    pub fn has_seen_first(&self) -> bool {
        self.rank > 0 && self.present.contains(&0)
    }

    /// The ranks that have not signed in, if some other has: otherwise the folder may be this host's alone.
    pub fn absent(&self, count: usize) -> Option<String> {
        let absent: Vec<usize> = (0..count).filter(|rank| !self.present.contains(rank)).collect();
        (self.reads() && self.present.len() > 1 && !absent.is_empty())
            .then(|| named(&absent, |rank| format!("rank {rank}")))
    }
}

impl Drop for RollCall {
    fn drop(&mut self) {
        if self.has_signed {
            fs::remove_file(self.folder.join(self.rank.to_string())).ok();
            // The launcher may kill the others before they can tidy up.
            self.signatures().for_each(|file| drop(fs::remove_file(file.path())));
            fs::remove_dir(&self.folder).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(place: &Path, ranks: &[usize]) -> Vec<RollCall> {
        let mut calls: Vec<RollCall> = ranks.iter().map(|rank| RollCall::new(place, *rank, Duration::ZERO)).collect();
        (0..3).for_each(|_| calls.iter_mut().for_each(RollCall::poll));
        calls
    }

    #[test]
    fn it_names_who_has_not_signed_in_to_this_job_and_leaves_nothing() {
        let place = tempfile::tempdir().unwrap();
        std::mem::forget(waiting(place.path(), &[2, 4]));
        let calls = waiting(place.path(), &[3, 1, 0]);
        assert_eq!(calls[2].absent(5).unwrap(), "rank 2 and rank 4");
        assert_eq!(calls.iter().map(RollCall::has_seen_first).collect::<Vec<_>>(), [true, true, false]);
        assert_eq!(calls[0].absent(5), None);
        drop(calls);
        assert_eq!(fs::read_dir(place.path()).unwrap().count(), 0);
        let calls = waiting(place.path(), &[1, 2]);
        assert_eq!((&*calls[0].absent(3).unwrap(), calls[0].has_seen_first()), ("rank 0", false));
    }

    #[test]
    fn it_blames_nobody_without_a_shared_folder_or_a_long_wait() {
        let place = tempfile::tempdir().unwrap();
        assert_eq!(waiting(place.path(), &[0])[0].absent(3), None);
        assert_eq!(waiting(Path::new("/dev/null"), &[0, 1])[0].absent(3), None);
        let mut patient = RollCall::new(place.path(), 0, Duration::MAX);
        patient.poll();
        assert_eq!(fs::read_dir(place.path()).unwrap().count(), 0);
    }
}
