//! From a history's file to its changes, and to the levels that a run is judged against.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rayon::prelude::*;

use crate::baseline::{Baseline, BaselineCase, Cases, HostKey};
use crate::history::{Extent, HistoryFile, Patience, Timeline};
use crate::judge::level::levels;
use crate::judge::trend::{HostSearch, Trends};
use crate::judge::{HistoryStanding, Policy};
use crate::model::case::Run;
use crate::model::identity::case_key;
use crate::record::Record;
use crate::sys::thread_pool;

const MOST_THREADS: usize = 16;
/// A host without a level is compared with the first few of its model. Were it all of them, hosts that are each a
/// little slower than the last could lower that reference without end.
const MOST_OTHER_HOSTS: usize = 5;

fn planned(record: &Record) -> impl Iterator<Item = &Run> + Clone {
    record.cases().map(|(_, run)| run).filter(|run| !run.transfers.is_empty())
}

fn is_rerun(record: &Record, timeline: &Timeline, own: &Cases) -> bool {
    let selection = &record.header.selection;
    let measured_last = timeline
        .cases
        .iter()
        .filter(|case| timeline.rows[case.rows[0]].scores.last().is_some_and(|score| score.is_finite()));
    let last: HashSet<&String> = measured_last.map(|case| &case.name).collect();
    (!selection.filters.is_empty() || selection.failed.is_some())
        && planned(record).count() < last.len()
        && planned(record).all(|run| own.of_run(run).is_some())
}

/// Makes the levels of the record's host the policy's baseline. What that host lacks comes from others of its model.
/// With `until`, later nights are left out.
pub fn judge_by_levels(
    policy: &mut Policy,
    path: &Path,
    record: &Record,
    until: Option<&str>,
    patience: Patience,
) -> Result<()> {
    let (key, name) = (HostKey::of(&record.header), path.display());
    let ids = planned(record).flat_map(|run| [Some(run.id.clone()), run.test.earlier_id(&run.id)]).flatten();
    let ids: HashSet<String> = ids.map(|id| case_key(&id)).collect();
    let levels_of = |timeline: &Timeline| levels(timeline, |case| ids.contains(&case_key(&case.id)));
    let (mut timeline, mut own, mut others) = (None, Cases::default(), Vec::new());
    let mut lack = format!("there is no history at {name}");
    if let Some(mut file) = HistoryFile::open(path, patience)? {
        file.expect_kind(key.simulated)?;
        let extent = Extent { until, has_attempts: true };
        let all = file.timelines(std::slice::from_ref(&key.host), extent)?;
        let was = all.last().map(|last| last.model.clone());
        timeline = Timeline::continued(all, &key.model);
        own = timeline.iter().map(levels_of).next().unwrap_or_default();
        lack = format!("{name} has no results of {}", key.model);
        if let Some(was) = was.filter(|_| timeline.is_none() && !policy.allows_first_run) {
            anyhow::bail!(
                "{name} knows `{}` as {was}, and it is now {}. If that is meant, pass `--allow first_run` once",
                key.host,
                key.model
            );
        }
        if planned(record).any(|run| own.of_run(run).is_none()) {
            let hosts = file.hosts_like(&key.model)?.into_iter().filter(|host| *host != key.host);
            for host in hosts.take(MOST_OTHER_HOSTS) {
                let found = Timeline::continued(file.timelines(std::slice::from_ref(&host), extent)?, &key.model);
                others.extend(found.map(|found| (HostKey { host, ..key.clone() }, levels_of(&found))));
            }
        }
    }
    let is_first_run = timeline.is_none() && others.is_empty();
    ensure!(
        !is_first_run || policy.allows_first_run,
        "{lack}, so there is nothing to compare with. To begin a history, pass `--allow first_run` once"
    );
    let with_own_level = planned(record).filter(|run| own.of_run(run).is_some()).map(|run| run.id.clone()).collect();
    let is_rerun = timeline.as_ref().is_some_and(|timeline| is_rerun(record, timeline, &own));
    let entries = match timeline {
        None if !is_first_run => others,
        _ => vec![(key.clone(), with_borrowed(own, &others.into_iter().collect(), &key, record))],
    };
    policy.baseline = Some((entries.into_iter().collect(), name.to_string()));
    policy.history = Some(HistoryStanding { is_first_run, with_own_level, is_rerun });
    Ok(())
}

/// Adds the other hosts' levels for the runs that have none, where those measured the same.
fn with_borrowed(mut own: Cases, others: &Baseline, key: &HostKey, record: &Record) -> Cases {
    let Some(pooled) = others.reference(key, false) else { return own };
    let fits = |case: &&BaselineCase, run: &Run| {
        case.figures_for(run.transfers.iter(), &run.options, record.header.method).is_ok()
    };
    let lacking = planned(record).filter(|run| own.of_run(run).is_none()).collect_vec();
    for case in lacking.into_iter().filter_map(|run| pooled.cases.of_run(run).filter(|case| fits(case, run))) {
        own.insert(case.clone());
    }
    own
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
