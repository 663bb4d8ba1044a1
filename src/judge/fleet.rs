//! Hosts against others of their hardware model.

mod digest;
mod outliers;

use std::collections::{BTreeMap, HashSet};

pub use self::digest::{Catalogue, Digest, Stored};
use self::outliers::Yardstick;
use crate::model::counted;
use crate::model::hardware::HardwareModel;
use crate::model::results::Gate;

/// Of two hosts that differ, neither is the odd one.
const FEWEST_HOSTS: usize = 3;

pub struct Expectation {
    pub count: Option<usize>,
    pub names: Vec<String>,
    /// How far below the median a host may be, as a share.
    pub tolerance: f64,
}

pub struct Standing {
    pub name: String,
    /// False where it stands for absent hosts that were only counted.
    pub is_named: bool,
    pub gate: Gate,
    /// Why it is red.
    pub reasons: Vec<String>,
    pub details: Vec<String>,
    /// Each transfer's speed as a share of the median, from the slowest. Empty if the host was not compared.
    pub speeds: Vec<f64>,
}

pub struct Group {
    pub title: String,
    pub hosts: Vec<Standing>,
    /// Why its hosts were not compared, if they were not.
    pub remark: Option<String>,
}

#[derive(Default)]
pub struct Fleet {
    pub groups: Vec<Group>,
    pub simulated: bool,
    pub notes: Vec<String>,
    /// Why nothing was judged.
    pub stopped: Option<String>,
}

impl Standing {
    fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            is_named: true,
            gate: Gate::Green,
            reasons: Vec::new(),
            details: Vec::new(),
            speeds: Vec::new(),
        }
    }

    fn failed(name: &str, reason: String) -> Self {
        Self { gate: Gate::Failure, reasons: vec![reason], ..Self::new(name) }
    }

    fn add(&mut self, gate: Gate, reason: String) {
        self.gate = self.gate.max(gate);
        self.reasons.push(reason);
    }

    /// Neither compared nor red.
    pub fn is_skipped(&self) -> bool {
        self.gate == Gate::Green && self.speeds.is_empty()
    }
}

impl Fleet {
    pub fn hosts(&self) -> impl Iterator<Item = &Standing> {
        self.groups.iter().flat_map(|group| &group.hosts)
    }

    pub fn gate(&self) -> Gate {
        let floor = if self.stopped.is_some() { Gate::Error } else { Gate::Green };
        self.hosts().map(|host| host.gate).fold(floor, Gate::max)
    }

    pub fn to_drain(&self) -> Vec<&str> {
        let red = self.hosts().filter(|host| host.gate != Gate::Green && host.is_named);
        let mut names: Vec<&str> = red.map(|host| host.name.as_str()).collect();
        names.sort_unstable();
        names
    }
}

pub fn judge(digests: &[Digest], catalogue: &Catalogue, expectation: &Expectation) -> Fleet {
    let (mut by_model, mut unfinished) = (BTreeMap::<(bool, &HardwareModel), Vec<&Digest>>::new(), Vec::new());
    for digest in digests {
        if let Some(why) = &digest.incomplete {
            unfinished.push(Standing::failed(&digest.host, format!("its results are incomplete: {why}")));
            continue;
        }
        let known = by_model.keys().copied().filter(|(simulated, _)| *simulated == digest.simulated);
        let same = digest.model.select(known, |(_, model)| model).first().copied();
        by_model.entry(same.unwrap_or((digest.simulated, &digest.model))).or_default().push(digest);
    }
    let groups = by_model.into_iter().map(|((simulated, model), hosts)| {
        group(format!("{}{model}", if simulated { "SIMULATED " } else { "" }), &hosts, catalogue, expectation.tolerance)
    });
    let mut groups: Vec<Group> = groups.collect();
    unfinished.extend(absent(digests, expectation));
    groups.extend((!unfinished.is_empty()).then(|| Group {
        title: "Absent or incomplete".to_owned(),
        hosts: unfinished,
        remark: None,
    }));
    let started = || digests.iter().map(|digest| &digest.started);
    let span = started().min().zip(started().max()).map(|(first, last)| format!("measured from {first} to {last}"));
    let surplus = expectation.count.filter(|count| digests.len() > *count).map(|count| {
        format!(
            "{} have results, and only {count} are expected; old files could hide an absent host",
            counted(digests.len(), "host")
        )
    });
    let simulated = digests.iter().any(|digest| digest.simulated);
    Fleet { groups, simulated, notes: span.into_iter().chain(surplus).collect(), stopped: None }
}

fn absent(digests: &[Digest], expectation: &Expectation) -> Vec<Standing> {
    // Schedulers know a host by the first label of its name.
    let short = |name: &str| name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let present: HashSet<String> =
        digests.iter().flat_map(|digest| [digest.host.to_ascii_lowercase(), short(&digest.host)]).collect();
    let is_present = |name: &String| {
        present.contains(&name.to_ascii_lowercase())
            || digests.iter().any(|own| own.host.eq_ignore_ascii_case(&short(name)))
    };
    let named = expectation.names.iter().filter(|name| !is_present(name));
    let mut absent: Vec<Standing> =
        named.map(|name| Standing::failed(name, "absent: it has no results".to_owned())).collect();
    if let Some(expected) = expectation.count.filter(|expected| *expected > digests.len() + absent.len()) {
        let (count, found) = (counted(expected - digests.len() - absent.len(), "host"), digests.len());
        let reason =
            format!("{count} absent: {found} of the {expected} expected have results; `--host-list` would name them");
        absent.push(Standing { is_named: false, ..Standing::failed("absent hosts", reason) });
    }
    absent
}

fn group(model: String, hosts: &[&Digest], catalogue: &Catalogue, tolerance: f64) -> Group {
    let yardstick = (hosts.len() >= FEWEST_HOSTS).then(|| Yardstick::new(hosts, catalogue, tolerance));
    let mut versions: BTreeMap<(&String, &String), usize> = BTreeMap::new();
    hosts.iter().flat_map(|host| &host.software).for_each(|version| *versions.entry(version).or_default() += 1);
    versions.retain(|_, count| 2 * *count > hosts.len());
    let standings = hosts.iter().map(|host| {
        let mut standing = Standing::new(&host.host);
        if host.gate != Gate::Green {
            host.reasons.iter().for_each(|reason| standing.add(host.gate, format!("its own run is red: {reason}")));
        }
        yardstick.iter().for_each(|yardstick| yardstick.judge(host, &mut standing));
        if standing.is_skipped() && yardstick.is_some() {
            standing.add(Gate::Error, format!("nothing that it measured compares with {FEWEST_HOSTS} hosts' figures"));
        }
        let odd =
            versions.keys().filter(|(name, usual)| host.software.get(*name) != Some(usual)).map(|(name, usual)| {
                format!(
                    "its {name} is {}, where most hosts have {usual}",
                    host.software.get(*name).map_or("absent", String::as_str)
                )
            });
        standing.details.splice(0..0, odd.chain(host.facts.iter().cloned()).map(|fact| format!("fact: {fact}")));
        standing
    });
    let remark =
        format!("the group is too small to compare: it has {}, and needs {FEWEST_HOSTS}", counted(hosts.len(), "host"));
    Group { title: model, hosts: standings.collect(), remark: yardstick.is_none().then_some(remark) }
}
