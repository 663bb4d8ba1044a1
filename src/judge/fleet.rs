//! Hosts against others of their hardware model.

mod digest;
mod outliers;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

pub use self::digest::{Catalogue, Digest, Signature};
use self::outliers::FleetNorm;
pub use self::outliers::{FEWEST_HOSTS, Gap, Slowness};
use crate::model::hardware::HardwareModel;
use crate::model::identity::Difference;
use crate::model::verdict::Gate;

#[derive(Clone, Default)]
pub struct Expectation {
    pub count: Option<usize>,
    pub names: Vec<String>,
    /// How far below the median a host may be, as a share.
    pub tolerance: f64,
}

#[derive(Default)]
pub struct HostVerdict {
    /// Absent where it stands for all the hosts that were only counted, and have no results.
    pub name: Option<String>,
    pub digest: Option<Arc<Digest>>,
    pub gate: Gate,
    /// Each transfer's speed as a share of the median, from the slowest. Empty if the host was not compared.
    pub speeds: Vec<f64>,
    pub slowness: Option<Slowness>,
    /// What most hosts of its model measured, and it did not.
    pub lacking: Vec<Signature>,
    /// From what most hosts of its model have.
    pub software: Vec<Difference>,
}

pub struct HostGroup {
    /// With whether it is simulated. Hosts without complete results have none.
    pub model: Option<(bool, HardwareModel)>,
    pub hosts: Vec<HostVerdict>,
}

#[derive(Default)]
pub struct Fleet {
    pub groups: Vec<HostGroup>,
    pub catalogue: Catalogue,
    pub expectation: Expectation,
    /// Why nothing was judged.
    pub stopped: Option<String>,
}

impl HostVerdict {
    fn failed(name: Option<&String>, digest: Option<&Arc<Digest>>) -> Self {
        Self { name: name.cloned(), digest: digest.cloned(), gate: Gate::Failure, ..Self::default() }
    }

    /// Neither compared nor red.
    pub fn is_skipped(&self) -> bool {
        self.gate == Gate::Green && self.speeds.is_empty()
    }
}

impl Fleet {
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
        self.hosts().filter(|host| host.gate != Gate::Green).filter_map(|host| host.name.as_deref()).sorted().collect()
    }
}

pub fn judge(digests: Vec<Digest>, catalogue: Catalogue, expectation: Expectation) -> Fleet {
    let digests = digests.into_iter().map(Arc::new).collect_vec();
    let mut by_model: BTreeMap<(bool, &HardwareModel), Vec<&Arc<Digest>>> = BTreeMap::new();
    for digest in digests.iter().filter(|digest| digest.header.complete) {
        let known = by_model.keys().copied().filter(|(simulated, _)| *simulated == digest.header.simulated);
        let same = digest.model.select(known, |(_, model)| model).first().copied();
        by_model.entry(same.unwrap_or((digest.header.simulated, &digest.model))).or_default().push(digest);
    }
    let groups = by_model.into_iter().map(|((simulated, model), hosts)| HostGroup {
        model: Some((simulated, model.clone())),
        hosts: compare(&hosts, &catalogue, expectation.tolerance),
    });
    let incomplete = digests.iter().filter(|digest| !digest.header.complete);
    let incomplete = incomplete.map(|digest| HostVerdict::failed(Some(&digest.header.host), Some(digest)));
    let unfinished = HostGroup { model: None, hosts: incomplete.chain(absent(&digests, &expectation)).collect() };
    let groups = groups.chain([unfinished]).filter(|group| !group.hosts.is_empty()).collect();
    Fleet { groups, catalogue, expectation, stopped: None }
}

fn absent(digests: &[Arc<Digest>], expectation: &Expectation) -> Vec<HostVerdict> {
    // Schedulers know a host by the first label of its name.
    let short = |name: &str| name.split('.').next().unwrap_or(name).to_owned();
    let names: HashSet<String> = digests.iter().map(|digest| digest.header.host.to_ascii_lowercase()).collect();
    let short_names: HashSet<String> = names.iter().map(|name| short(name)).collect();
    let is_present = |name: &str| names.contains(name) || short_names.contains(name) || names.contains(&short(name));
    let named = expectation.names.iter().filter(|name| !is_present(&name.to_ascii_lowercase()));
    let mut absent = named.map(|name| HostVerdict::failed(Some(name), None)).collect_vec();
    absent.extend((expectation.count > Some(digests.len() + absent.len())).then(|| HostVerdict::failed(None, None)));
    absent
}

fn compare(hosts: &[&Arc<Digest>], catalogue: &Catalogue, tolerance: f64) -> Vec<HostVerdict> {
    let norm = (hosts.len() >= FEWEST_HOSTS)
        .then(|| FleetNorm::new(&hosts.iter().map(|own| &***own).collect_vec(), catalogue));
    let versions = hosts.iter().flat_map(|host| &host.header.software).counts();
    let usual = versions
        .into_iter()
        .filter(|(_, count)| 2 * count > hosts.len())
        .map(|(version, _)| version)
        .sorted()
        .collect_vec();
    let verdicts = hosts.iter().map(|&digest| {
        let gaps = norm.as_ref().map_or(Vec::new(), |own| own.gaps(digest));
        let slowness = norm.as_ref().and_then(|own| own.slowness(&gaps, tolerance));
        let lacking = norm.as_ref().map_or(Vec::new(), |own| own.lacking(digest));
        let is_slow = matches!(slowness, Some(Slowness::Throughout { .. } | Slowness::InSome { .. }));
        let gate = match &digest.red {
            _ if is_slow || !lacking.is_empty() => Gate::Failure,
            Some(red) => red.gate,
            None if norm.is_some() && gaps.is_empty() => Gate::Error,
            None => Gate::Green,
        };
        let own_version = |name| digest.header.software.get(name).map_or("absent", String::as_str);
        let software =
            usual.iter().filter_map(|&(name, usual)| Difference::of(name, usual, own_version(name))).collect();
        let (name, speeds) = (Some(digest.header.host.clone()), gaps.iter().map(|gap| gap.size.exp()).collect());
        HostVerdict { name, digest: Some(digest.clone()), gate, speeds, slowness, lacking, software }
    });
    verdicts.collect()
}
