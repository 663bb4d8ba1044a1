//! From a history's file to its changes, and to the levels that a run is judged against.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use crate::baseline::{Baseline, HostKey};
use crate::history::{Extent, HistoryFile, Patience, Timeline};
use crate::judge::Policy;
use crate::judge::trend::{self, HostSearch, Trends};
use crate::record::Header;
use crate::sys::thread_pool;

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
    let searches = timelines.into_par_iter().map(|timeline| HostSearch::new(timeline, count));
    let searched = thread_pool(MOST_THREADS)?.install(|| searches.collect());
    let (simulated, path) = (file.is_simulated()?, file.path().display().to_string());
    Ok(Trends { simulated, path, ..Trends::of(searched, allowed) })
}
