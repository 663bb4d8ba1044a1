//! From a history's file to its changes, and to the levels that a run is judged against.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use itertools::Itertools;

use crate::baseline::{Baseline, HostKey};
use crate::history::{Extent, HistoryFile, Patience, Timeline};
use crate::judge::Policy;
use crate::judge::trend::{self, HostSearch, Trends};
use crate::record::Header;

const MOST_THREADS: usize = 16;

/// Makes the levels of the header's host the policy's baseline. With no results of that host, every case is new.
pub fn judge_by_levels(
    policy: &mut Policy,
    path: &Path,
    header: &Header,
    before: Option<&str>,
    patience: Patience,
) -> Result<()> {
    let (key, mut timelines) = (HostKey::of(header), Vec::new());
    if let Some(mut file) = HistoryFile::open(path, patience)? {
        file.expect_kind(header.simulated)?;
        timelines = file.timelines(std::slice::from_ref(&header.host), Extent { before, has_attempts: true })?;
    }
    let cases = Timeline::continued(timelines, &key.model).map(trend::levels).unwrap_or_default();
    policy.baseline = Some((Baseline::of_host(key, cases), path.display().to_string()));
    Ok(())
}

/// `allowed` is the share of its speed that a transfer may lose without anyone accepting it.
pub fn trends(file: &mut HistoryFile, hosts: &[String], allowed: f64) -> Result<Trends> {
    let timelines = file.timelines(hosts, Extent::default())?;
    let count = timelines.len();
    let waiting = Mutex::new(timelines.into_iter().enumerate());
    let search_some = || {
        let each = std::iter::from_fn(|| waiting.lock().ok()?.next());
        each.map(|(place, timeline)| (place, HostSearch::new(timeline, count))).collect_vec()
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(count);
    let searched = std::thread::scope(|scope| {
        let threads = (0..threads).map(|_| scope.spawn(search_some)).collect_vec();
        let done = threads.into_iter().map(|own| own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        done.flatten().sorted_by_key(|(place, _)| *place).map(|(_, search)| search).collect()
    });
    Ok(Trends {
        simulated: file.is_simulated()?,
        path: file.path().display().to_string(),
        ..Trends::of(searched, allowed)
    })
}
