//! What changed along a series of results or baselines, and at which of them.

mod change;
mod history;
mod snapshot;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

pub use self::change::{Change, ChangeDetail, ChangeKind, TransferChange, Turn};
use self::history::CaseHistory;
pub use self::snapshot::Snapshot;
use self::snapshot::{HostSnapshot, Steps};
use super::policy::Policy;
use crate::figures::HostKey;
use crate::model::identity::{Difference, software_differences};
use crate::model::selection::Filter;
use crate::model::verdict::Gate;
use crate::stats;

#[derive(Default)]
pub struct HostChanges {
    pub host: String,
    pub changes: Vec<Change>,
    pub unchanged: usize,
    /// For each input, its typical speed as a share of the first figures.
    pub overall: Vec<Option<f64>>,
    /// For each input, what differs in software from the one before.
    pub software: Vec<Vec<Difference>>,
}

impl HostChanges {
    /// Where most of the failed cases went bad, or earlier if one has been red ever since. The estimate for a single
    /// case may be an input off, so the earliest of many estimates would often be wrong.
    pub fn turn(&self) -> Option<Turn> {
        let failed = || self.changes.iter().filter(|change| change.kind.gate() == Gate::Failure);
        let votes = failed().filter_map(|change| change.turn).counts();
        let usual = votes.into_iter().min_by_key(|&(turn, count)| (Reverse(count), turn)).map(|(turn, _)| turn);
        failed().filter_map(|change| change.red_since).chain(usual).min()
    }
}

/// For each host of the last input, and for each that only an earlier baseline has.
pub fn compare(series: &[Snapshot], filter: &Filter, policy: &Policy) -> Vec<HostChanges> {
    let [earlier @ .., last] = series else { return Vec::new() };
    let is_all_baselines = series.iter().all(|snapshot| snapshot.results.is_none());
    let before: BTreeSet<HostKey> = earlier.iter().filter(|_| is_all_baselines).flat_map(Snapshot::keys).collect();
    let kept: BTreeSet<String> = last.keys().into_iter().map(|key| key.host).collect();
    let dropped = before.iter().filter(|key| !kept.contains(&key.host));
    let dropped = dropped.map(|key| refused(key, ChangeKind::Missing, ChangeDetail::HostDropped));
    last.keys().iter().map(|key| of_host(series, key, filter, policy)).chain(dropped).collect()
}

fn refused(key: &HostKey, kind: ChangeKind, detail: ChangeDetail) -> HostChanges {
    let changes = vec![Change { id: None, kind, detail, trend: Vec::new(), turn: None, red_since: None }];
    HostChanges { host: key.host.clone(), changes, ..HostChanges::default() }
}

fn of_host(series: &[Snapshot], key: &HostKey, filter: &Filter, policy: &Policy) -> HostChanges {
    let steps = match Steps::new(series, key, &policy.today) {
        Ok(steps) => steps,
        Err(input) => {
            return refused(key, ChangeKind::NotComparable, ChangeDetail::OtherHardware(input, key.clone().into()));
        }
    };
    let ids: BTreeSet<&str> = steps.all.iter().flat_map(HostSnapshot::ids).filter(|id| filter.matches(id)).collect();
    let (mut changes, mut speeds) = (Vec::new(), vec![Vec::new(); series.len()]);
    for id in ids {
        let history = CaseHistory::of(id, &steps, policy);
        history.speeds().for_each(|(place, speed)| speeds[place].push(speed));
        changes.extend(history.change(id, &steps));
    }
    let unchanged = changes.extract_if(.., |change| change.kind == ChangeKind::Unchanged).count();
    changes.sort_by(|a, b| a.kind.cmp(&b.kind).then(b.detail.size().total_cmp(&a.detail.size())));
    let software = steps.all.iter().tuple_windows().map(|(was, is)| software_differences(&was.software, &is.software));
    HostChanges {
        host: key.host.clone(),
        changes,
        unchanged,
        overall: speeds.iter().map(|speeds| (!speeds.is_empty()).then(|| stats::geometric_mean(speeds))).collect(),
        software: [Vec::new()].into_iter().chain(software).collect(),
    }
}
