//! From a history's file to its changes, and to the levels that a run is judged against.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;
use rayon::prelude::*;

use crate::figures::timeline::Timeline;
use crate::figures::{Baseline, Cases, Figures, HostKey, RunFigures};
use crate::judge::level::levels;
use crate::judge::trend::{HostSearch, Trends};
use crate::judge::{HistoryStanding, Yardstick};
use crate::model::identity::case_key;
use crate::store::history::{Extent, HistoryFile, Patience};
use crate::sys::thread_pool;

const MOST_THREADS: usize = 16;
/// A host without a level is compared with the first few of its model. Were it all of them, hosts that are each a
/// little slower than the last could lower that reference without end.
const MOST_OTHER_HOSTS: usize = 5;

fn planned(table: &Figures) -> impl Iterator<Item = &RunFigures> + Clone {
    table.cases().map(|(_, case)| case).filter(|case| !case.run.transfers.is_empty())
}

fn is_rerun(table: &Figures, timeline: &Timeline) -> bool {
    let selection = &table.header.selection;
    let last = timeline
        .cases
        .iter()
        .filter(|case| timeline.rows[case.rows[0]].scores.last().is_some_and(|score| score.is_finite()));
    (!selection.filters.is_empty() || selection.failed.is_some())
        && planned(table).count() < last.unique_by(|case| &case.name).count()
}

/// The levels of the table's host. What that host lacks comes from others of its model. With `until`, later nights are
/// left out.
pub fn levels_for(
    table: &Figures,
    path: &Path,
    until: Option<&str>,
    allows_first_run: bool,
    patience: Patience,
) -> Result<Yardstick> {
    let (key, name, extent) = (HostKey::of(&table.header), path.display(), Extent { until, has_attempts: true });
    let first_run = |lack: String| {
        if !allows_first_run {
            bail!("{lack}, so there is nothing to compare with. To begin a history, pass `--allow first_run` once");
        }
        let (empty, standing) =
            ([(key.clone(), Cases::default())], HistoryStanding { is_first_run: true, ..Default::default() });
        Ok(Yardstick::new(&Baseline { entries: empty.into() }, path, &table.header, Some(standing)))
    };
    let Some(mut file) = HistoryFile::open(path, patience)? else {
        return first_run(format!("there is no history at {name}"));
    };
    file.expect_kind(key.simulated)?;
    let ids = planned(table).flat_map(|RunFigures { run, .. }| [Some(run.id.clone()), run.test.earlier_id(&run.id)]);
    let ids: HashSet<String> = ids.flatten().map(|id| case_key(&id)).collect();
    let levels_of = |timeline: &Timeline| levels(timeline, |id| ids.contains(&case_key(id)));
    let all = file.timelines(std::slice::from_ref(&key.host), extent)?;
    let (was, timeline) = (all.last().map(|last| last.model.clone()), Timeline::continued(all, &key.model));
    if let Some(was) = was.filter(|_| timeline.is_none() && !allows_first_run) {
        let HostKey { host, model, .. } = &key;
        bail!("{name} knows `{host}` as {was}, and it is now {model}. If that is meant, pass `--allow first_run` once");
    }
    let (mut cases, mut others) = (timeline.as_ref().map(levels_of).unwrap_or_default(), Baseline::default());
    let (known, lacking): (Vec<_>, Vec<_>) = planned(table).partition(|case| cases.of_run(&case.run).is_some());
    let hosts = if lacking.is_empty() { Vec::new() } else { file.hosts_like(&key.model)? };
    for host in hosts.into_iter().filter(|host| *host != key.host).take(MOST_OTHER_HOSTS) {
        let found = Timeline::continued(file.timelines(std::slice::from_ref(&host), extent)?, &key.model);
        others.entries.extend(found.map(|found| (HostKey { host, ..key.clone() }, levels_of(&found))));
    }
    if timeline.is_none() && others.entries.is_empty() {
        return first_run(format!("{name} has no results of {}", key.model));
    }
    let is_rerun = lacking.is_empty() && timeline.as_ref().is_some_and(|timeline| is_rerun(table, timeline));
    let with_own_level = known.iter().map(|case| case.run.id.clone()).collect();
    if timeline.is_some() {
        let pooled = others.reference(&key, false).map(|pooled| pooled.cases).unwrap_or_default();
        let borrowed =
            lacking.iter().filter_map(|case| pooled.of_run(&case.run).filter(|level| level.pairing_with(case).is_ok()));
        borrowed.for_each(|level| drop(cases.insert(level.clone())));
        others = Baseline { entries: [(key, cases)].into() };
    }
    Ok(Yardstick::new(
        &others,
        path,
        &table.header,
        Some(HistoryStanding { is_first_run: false, with_own_level, is_rerun }),
    ))
}

/// `allowed` is the share of its speed that a transfer may lose without anyone accepting it.
pub fn trends(file: &mut HistoryFile, hosts: &[String], allowed: f64, today: &str) -> Result<Trends> {
    let timelines = file.timelines(hosts, Extent::default())?;
    let count = timelines.len();
    let searches = timelines.into_par_iter().map(|timeline| HostSearch::new(timeline, count));
    let searched = thread_pool(MOST_THREADS)?.install(|| searches.collect());
    let (simulated, path) = (file.is_simulated()?, file.path().display().to_string());
    Ok(Trends { simulated, path, ..Trends::of(searched, allowed, today) })
}
