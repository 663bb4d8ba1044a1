//! Joins what happened alike on several hosts into one change.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;

use super::host::{HostTrend, Shift};
use crate::figures::timeline::{DropAccepted, Night, Timeline};
use crate::judge::changes::MOST_RIVALS;
use crate::judge::evidence::{NEARLY_ALL, is_like_size};
use crate::model::identity::Difference;
use crate::model::waiver::Waiver;
use crate::stats::share;
use crate::stats::{self, BOUND, Scatter};

/// A shift, by the place of its host and its place there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub host: usize,
    pub shift: usize,
}

pub struct TrendChange {
    pub id: String,
    /// The first stands for all, and its dates are those of most.
    pub parts: Vec<Part>,
    pub hosts: Vec<String>,
    pub cases: Vec<String>,
    pub is_step: bool,
    /// A share of the speed. A gain is negative.
    pub drop: f64,
    pub interval: [f64; 2],
    pub lasts: bool,
    /// Why it was accepted, if it was on every host.
    pub reason: Option<Arc<str>>,
    pub is_red: bool,
    /// What keeps it from being red.
    pub waiver: Option<Waiver>,
}

impl Part {
    pub fn of(self, hosts: &[HostTrend]) -> (&Timeline, &Shift) {
        (&hosts[self.host].timeline, &hosts[self.host].shifts[self.shift])
    }

    pub fn last_before(self, hosts: &[HostTrend]) -> &Night {
        let (timeline, shift) = self.of(hosts);
        &timeline.nights[shift.night_before(timeline)]
    }

    pub fn first_after(self, hosts: &[HostTrend]) -> &Night {
        let (timeline, shift) = self.of(hosts);
        &timeline.nights[shift.movement.course.first]
    }

    /// The first night at the new level.
    pub fn end(self, hosts: &[HostTrend]) -> &Night {
        let (timeline, shift) = self.of(hosts);
        &timeline.nights[shift.movement.course.last]
    }
}

impl TrendChange {
    /// Whether it is a drop that lasts, and that nobody has accepted.
    pub fn is_open(&self) -> bool {
        self.lasts && self.reason.is_none() && self.drop > 0.0
    }

    /// The hosts on which it is red.
    pub fn red_hosts<'a>(&self, hosts: &'a [HostTrend]) -> impl Iterator<Item = &'a String> {
        let parts = self.parts.iter().map(|part| part.of(hosts));
        parts.filter(|(_, shift)| !shift.standing.red_rows.is_empty()).map(|(timeline, _)| &timeline.host)
    }

    /// What accepting it allows. That is no more than has been lost so far, so a drift that goes on turns red again.
    pub fn to_accept<'a>(&self, hosts: &'a [HostTrend]) -> Vec<DropAccepted<'a>> {
        let parts = self.parts.iter().map(|part| part.of(hosts)).filter(|(_, shift)| shift.standing.reason.is_none());
        let of_parts = parts.flat_map(|(timeline, shift)| {
            let nights = shift.likely_nights(timeline.nights.len(), 1);
            let [earliest, latest] =
                [nights.start(), nights.end()].map(|night| timeline.nights[*night].started.as_str());
            shift.standing.unaccepted.iter().map(move |&(row, loss)| DropAccepted {
                host: &timeline.host,
                transfer_id: timeline.transfer_id(row),
                earliest,
                latest,
                share: share(loss),
            })
        });
        of_parts.collect()
    }
}

impl Shift {
    /// The last night before it that has any of its rows, or else the one just before it.
    fn night_before(&self, timeline: &Timeline) -> usize {
        let first = self.movement.course.first;
        let has_any = |night: &usize| self.movement.rows().any(|row| timeline.rows[row].scores[*night].is_finite());
        (0..first).rev().find(has_any).unwrap_or(first.saturating_sub(1))
    }

    /// What changed in the host meanwhile. If nothing did, what changed on the nights to which it may belong as well.
    pub fn circumstances(&self, timeline: &Timeline) -> Vec<Difference> {
        let (before, likely) = (self.night_before(timeline), self.likely_nights(timeline.nights.len(), 0));
        let meanwhile = timeline.differences(before, self.movement.course.last);
        if meanwhile.is_empty() {
            timeline.differences(likely.start().saturating_sub(1).min(before), *likely.end())
        } else {
            meanwhile
        }
    }
}

/// What a shift is compared by.
struct ShiftTraits {
    part: Part,
    size: f64,
    is_step: bool,
    /// On which it may have happened.
    days: (u64, u64),
    transfers: HashSet<usize>,
    circumstances: Vec<Difference>,
}

impl ShiftTraits {
    fn is_like(&self, other: &Self) -> bool {
        let is_at_once = self.days.0 <= other.days.1 && other.days.0 <= self.days.1;
        // An update may reach the hosts of a pool on different days.
        let is_same_update =
            self.is_step && other.is_step && self.circumstances.iter().any(|fact| other.circumstances.contains(fact));
        let most = self.transfers.len().max(other.transfers.len());
        is_like_size(self.size, other.size)
            && (is_at_once || is_same_update)
            && 2 * self.transfers.intersection(&other.transfers).count() > most
    }
}

/// Sets of shifts, at most one of each host, that are one change. The clearest of each set comes first.
pub(super) fn clusters<'a>(hosts: impl Iterator<Item = (&'a Timeline, &'a [Shift])>) -> Vec<Vec<Part>> {
    let (mut numbers, mut all) = (IndexSet::new(), Vec::new());
    for (host, (timeline, shifts)) in hosts.enumerate() {
        for (place, shift @ Shift { movement, .. }) in shifts.iter().enumerate() {
            let (first, last) = shift.likely_nights(timeline.nights.len(), 0).into_inner();
            let likeness = ShiftTraits {
                part: Part { host, shift: place },
                size: movement.size(),
                is_step: movement.course.is_step(),
                days: (timeline.nights[first].day(), timeline.nights[last].day() + 1),
                transfers: movement.rows().map(|row| numbers.insert_full(timeline.row_key(row)).0).collect(),
                circumstances: shift.circumstances(timeline),
            };
            all.push((movement.size().abs() / movement.error, likeness));
        }
    }
    let can_join = |cluster: &[ShiftTraits], shift: &ShiftTraits| {
        cluster.iter().all(|other| other.part.host != shift.part.host)
            && cluster.iter().take(MOST_RIVALS).any(|other| shift.is_like(other))
    };
    let mut of_one_kind: Vec<Vec<ShiftTraits>> = Vec::new();
    for (_, shift) in all.into_iter().sorted_by(|a, b| b.0.total_cmp(&a.0)) {
        match of_one_kind.iter_mut().find(|cluster| cluster[0].is_step == shift.is_step && can_join(cluster, &shift)) {
            Some(cluster) => cluster.push(shift),
            None => of_one_kind.push(vec![shift]),
        }
    }
    // A few hosts whose step looks like a drift, or the other way round, go with the many that agree.
    let mut clusters: Vec<Vec<ShiftTraits>> = Vec::new();
    for few in of_one_kind.into_iter().sorted_by_key(|cluster| Reverse(cluster.len())) {
        let takes = |many: &&mut Vec<ShiftTraits>| {
            many.len() as f64 > NEARLY_ALL * (many.len() + few.len()) as f64
                && few.iter().all(|shift| can_join(many, shift))
        };
        match clusters.iter_mut().find(takes) {
            Some(many) => many.extend(few),
            None => clusters.push(few),
        }
    }
    clusters.into_iter().map(|cluster| cluster.into_iter().map(|shift| shift.part).collect()).collect()
}

/// The start of the ids of a host's own changes. It needs no quotes in a shell or in an address.
fn prefix(host: &str) -> String {
    let words = host.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Some(words.take(4).join("-")).filter(|words| !words.is_empty()).unwrap_or("host".to_owned())
}

/// Whether `id` could be that of a change of this host alone.
pub fn is_named_after(id: &str, host: &str) -> bool {
    id.strip_prefix(&prefix(host)).is_some_and(|rest| rest.starts_with('-'))
}

fn joined(mut parts: Vec<Part>, hosts: &[HostTrend]) -> TrendChange {
    let shifts = parts.iter().map(|part| part.of(hosts)).collect_vec();
    let is_step = shifts[0].1.movement.course.is_step();
    let dated = parts.iter().copied().filter(|part| part.of(hosts).1.movement.course.is_step() == is_step);
    let dated = dated.sorted_by_key(|part| part.first_after(hosts).seconds).collect_vec();
    let middle = dated[(dated.len() - 1) / 2].first_after(hosts).day();
    let lead = dated.iter().find(|part| part.first_after(hosts).day() == middle);
    parts.sort_by_key(|part| (Some(part) != lead, part.host));

    let sizes = shifts.iter().map(|(_, shift)| shift.movement.size()).collect_vec();
    let variances = shifts.iter().map(|(_, shift)| shift.movement.error.powi(2)).collect_vec();
    let deviation = stats::mean(&variances).sqrt().max(Scatter::of(&sizes).deviation().unwrap_or(0.0));
    let (size, error) = (stats::mean(&sizes), deviation / (sizes.len() as f64).sqrt());
    let cases =
        shifts.iter().flat_map(|(timeline, shift)| shift.movement.rows().map(|row| &timeline.case_of(row).name));
    let standings = || shifts.iter().map(|(_, shift)| &shift.standing);
    let is_red = standings().any(|standing| !standing.red_rows.is_empty());
    let names = parts.iter().map(|part| part.host).sorted().map(|host| hosts[host].timeline.host.clone());
    let names = names.dedup().collect_vec();

    // The start of a drift is vague, and would give it another id each night.
    let what = serde_json::json!([parts[0].of(hosts).1.scope, size > 0.0, is_step.then_some(middle)]).to_string();
    let whose = if let [only] = names.as_slice() { prefix(only) } else { "pool".to_owned() };
    TrendChange {
        id: format!("{whose}-{:06x}", crc32fast::hash(what.as_bytes()) >> 8),
        hosts: names,
        cases: cases.unique().cloned().collect(),
        is_step,
        drop: share(-size),
        interval: [BOUND, -BOUND].map(|errors| share(-(size + errors * error))),
        lasts: standings().any(|standing| standing.lasts),
        reason: standings().map(|standing| standing.reason.clone()).reduce(|a, b| a.and(b)).flatten(),
        is_red,
        waiver: standings().find_map(|standing| standing.waiver.clone()).filter(|_| !is_red),
        parts,
    }
}

pub(super) fn of(hosts: &[HostTrend]) -> Vec<TrendChange> {
    let clusters = clusters(hosts.iter().map(|host| (&host.timeline, host.shifts.as_slice())));
    let start = |change: &TrendChange| change.parts[0].first_after(hosts).seconds;
    let mut changes = clusters.into_iter().map(|parts| joined(parts, hosts)).collect_vec();
    changes.sort_by(|a, b| start(a).cmp(&start(b)).then(b.drop.total_cmp(&a.drop)));
    let mut taken: HashMap<String, usize> = HashMap::new();
    for change in &mut changes {
        let count = taken.entry(change.id.clone()).and_modify(|count| *count += 1).or_insert(1);
        change.id.extend((*count > 1).then(|| format!("-{count}")));
    }
    let rank = |change: &TrendChange| {
        (change.is_red, change.is_open(), if change.is_open() { change.drop } else { start(change) as f64 })
    };
    changes.sort_by(|a, b| rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal));
    changes
}
