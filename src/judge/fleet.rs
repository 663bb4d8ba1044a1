//! Hosts against others of their hardware model.

mod digest;
mod host_list;
mod outliers;
mod ownership;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

pub use self::digest::{Catalogue, CatalogueEntry, Digest};
pub use self::host_list::HostList;
use self::outliers::FleetNorm;
pub use self::outliers::{Gap, Slowness};
use self::ownership::RedCounts;
use super::evidence::QUORUM;
use super::signature::Signature;
use crate::model::hardware::HardwareModel;
use crate::model::identity::Difference;
use crate::model::verdict::{Gate, StoredVerdict};

#[derive(Default)]
pub struct Expectation {
    pub count: Option<usize>,
    pub list: HostList,
    /// How much older than the newest results a host's may be.
    pub max_age: Duration,
    /// How far below the median a host may be, as a share.
    pub tolerance: f64,
    /// Whether an expected host may pass without having been compared.
    pub allows_skipped: bool,
}

impl Expectation {
    fn demands_comparison_of(&self, host: &str) -> bool {
        !self.allows_skipped && (self.count.is_some() || self.list.find(host).is_some())
    }
}

/// A file that should have held a host's results.
pub struct UnreadableFile {
    pub host: Option<String>,
    pub path: String,
    pub why: String,
}

/// Why a host is red without being compared.
pub enum Exclusion {
    Absent,
    /// So many hosts are absent, and only their number is known.
    AbsentByCount(usize),
    Unreadable(UnreadableFile),
    Incomplete,
    Stale {
        age: Duration,
        newest: Arc<Digest>,
    },
}

#[derive(Default)]
pub struct HostVerdict {
    /// As the host list spells it. Absent where it is not known.
    pub name: Option<String>,
    pub exclusion: Option<Exclusion>,
    pub digest: Option<Arc<Digest>>,
    pub gate: Gate,
    /// The red case of its own run that says most of the host.
    pub red: Option<StoredVerdict>,
    /// It is red only for what lies with no single host, and is not drained.
    pub is_blameless: bool,
    /// Too few hosts are of its model, and its own run was green.
    pub is_skipped: bool,
    /// Each transfer's speed as a share of the median, from the slowest. Empty if the host was not compared.
    pub speeds: Vec<f64>,
    pub slowest: Option<Gap>,
    pub slowness: Option<Slowness>,
    /// What most hosts of its model measured, and it did not.
    pub lacking: Vec<Signature>,
    /// From what most hosts of its model have.
    pub software: Vec<Difference>,
}

pub struct HostGroup {
    /// With whether it is simulated. The hosts that were excluded have none.
    pub model: Option<(bool, HardwareModel)>,
    pub hosts: Vec<HostVerdict>,
}

#[derive(Default)]
pub struct Fleet {
    pub groups: Vec<HostGroup>,
    pub catalogue: Catalogue,
    pub expectation: Expectation,
    /// Why there is no verdict on the fleet as a whole.
    pub stopped: Option<String>,
}

impl HostVerdict {
    fn excluded(name: Option<&str>, digest: Option<&Arc<Digest>>, why: Exclusion) -> Self {
        let (name, digest) = (name.map(str::to_owned), digest.cloned());
        Self { name, digest, exclusion: Some(why), gate: Gate::Failure, ..Self::default() }
    }
}

impl Fleet {
    pub fn stopped(why: String) -> Self {
        Self { stopped: Some(why), ..Self::default() }
    }

    pub fn hosts(&self) -> impl Iterator<Item = &HostVerdict> + Clone {
        self.groups.iter().flat_map(|group| &group.hosts)
    }

    pub fn digests(&self) -> impl Iterator<Item = &Digest> + Clone {
        self.hosts().filter_map(|host| host.digest.as_deref())
    }

    pub fn gate(&self) -> Gate {
        let floor = if self.stopped.is_some() { Gate::Error } else { Gate::Green };
        self.hosts().map(|host| host.gate).fold(floor, Gate::max)
    }

    pub fn to_drain(&self) -> Vec<&str> {
        self.hosts()
            .filter(|host| host.gate != Gate::Green && !host.is_skipped && !host.is_blameless)
            .filter_map(|host| host.name.as_deref())
            .sorted()
            .dedup()
            .collect()
    }
}

pub fn judge(
    digests: Vec<Digest>,
    unreadable: Vec<UnreadableFile>,
    catalogue: Catalogue,
    expectation: Expectation,
) -> Fleet {
    let (list, digests) = (&expectation.list, digests.into_iter().map(Arc::new).collect_vec());
    let mut excluded = Vec::from_iter(unreadable.into_iter().map(|file| {
        let name = file.host.as_ref().map(|host| list.spelling(host).to_owned());
        HostVerdict::excluded(name.as_deref(), None, Exclusion::Unreadable(file))
    }));
    // Beside a damaged file, a readable one of the same host may be a leftover.
    let damaged = HostList::new(excluded.iter().filter_map(|host| host.name.clone()));
    let newest = digests.iter().max_by_key(|digest| digest.header.start_time());
    let mut by_model: BTreeMap<(bool, &HardwareModel), Vec<&Arc<Digest>>> = BTreeMap::new();
    for digest in digests.iter().filter(|digest| damaged.find(&digest.header.host).is_none()) {
        if let Some(why) = newest.and_then(|newest| exclusion(digest, newest, expectation.max_age)) {
            excluded.push(HostVerdict::excluded(Some(list.spelling(&digest.header.host)), Some(digest), why));
            continue;
        }
        let known = by_model.keys().copied().filter(|(simulated, _)| *simulated == digest.header.simulated);
        let same = digest.model.select(known, |(_, model)| model).first().copied();
        by_model.entry(same.unwrap_or((digest.header.simulated, &digest.model))).or_default().push(digest);
    }
    let groups = by_model.into_iter().map(|((simulated, model), hosts)| HostGroup {
        model: Some((simulated, model.clone())),
        hosts: compare(&hosts, &catalogue, &expectation),
    });
    let mut groups = groups.collect_vec();
    let absent = absent(groups.iter().flat_map(|group| &group.hosts).chain(&excluded), &expectation);
    excluded.extend(absent);
    groups.extend((!excluded.is_empty()).then_some(HostGroup { model: None, hosts: excluded }));
    Fleet { groups, catalogue, expectation, stopped: None }
}

fn exclusion(digest: &Digest, newest: &Arc<Digest>, max_age: Duration) -> Option<Exclusion> {
    if !digest.header.complete {
        return Some(Exclusion::Incomplete);
    }
    let age = newest.header.start_time()? - digest.header.start_time()?;
    (age > max_age).then(|| Exclusion::Stale { age, newest: newest.clone() })
}

fn absent<'a>(present: impl Iterator<Item = &'a HostVerdict> + Clone, expectation: &Expectation) -> Vec<HostVerdict> {
    let names: HashSet<&String> = present.clone().flat_map(|host| &host.name).collect();
    let listed = expectation.list.names().iter().filter(|name| !names.contains(name));
    let mut absent = listed.map(|name| HostVerdict::excluded(Some(name), None, Exclusion::Absent)).collect_vec();
    let unnamed = expectation.count.unwrap_or(0).saturating_sub(present.count() + absent.len());
    absent.extend((unnamed > 0).then(|| HostVerdict::excluded(None, None, Exclusion::AbsentByCount(unnamed))));
    absent
}

fn compare(hosts: &[&Arc<Digest>], catalogue: &Catalogue, expectation: &Expectation) -> Vec<HostVerdict> {
    let all = hosts.iter().map(|host| &***host).collect_vec();
    let (norm, counts) = ((hosts.len() >= QUORUM).then(|| FleetNorm::new(&all, catalogue)), RedCounts::of(&all));
    let mut usual = hosts.iter().flat_map(|host| &host.header.software).counts();
    usual.retain(|_, count| 2 * *count > hosts.len());
    let verdicts = hosts.iter().map(|&digest| {
        let gaps = norm.as_ref().map_or(Vec::new(), |norm| norm.gaps(digest));
        let slowness = norm.as_ref().and_then(|norm| norm.slowness(&gaps, expectation.tolerance));
        let lacking = norm.as_ref().map_or(Vec::new(), |norm| norm.lacking(digest));
        let is_slow = matches!(slowness, Some(Slowness::Throughout { .. } | Slowness::InSome { .. }));
        let (own, gravest) = (counts.own_fault(digest, &gaps), digest.red.first());
        let gate = match gravest {
            _ if is_slow || !lacking.is_empty() => Gate::Failure,
            Some(red) => red.stored.gate,
            None if digest.is_of_rank => Gate::Green,
            None if norm.as_ref().is_some_and(|norm| !norm.compares(digest)) => Gate::Error,
            None if norm.is_none() && expectation.demands_comparison_of(&digest.header.host) => Gate::Error,
            None => Gate::Green,
        };
        let own_version = |name| digest.header.software.get(name).map_or("absent", String::as_str);
        let software =
            usual.keys().sorted().filter_map(|&(name, usual)| Difference::of(name, usual, own_version(name))).collect();
        let name = Some(expectation.list.spelling(&digest.header.host).to_owned());
        let (speeds, slowest) = (gaps.iter().map(|gap| gap.size.exp()).collect(), gaps.first().copied());
        HostVerdict {
            name,
            exclusion: None,
            digest: Some(digest.clone()),
            gate,
            red: own.or(gravest).map(|case| case.stored.clone()),
            is_blameless: gravest.is_some() && own.is_none() && !is_slow && lacking.is_empty(),
            is_skipped: norm.is_none() && gravest.is_none() && !digest.is_of_rank,
            speeds,
            slowest,
            slowness,
            lacking,
            software,
        }
    });
    verdicts.collect()
}
