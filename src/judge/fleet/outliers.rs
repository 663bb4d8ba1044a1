//! Which hosts of one model are slow, by medians, which the slow hosts themselves do not sway.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::digest::{Catalogue, Digest};
use crate::judge::compare::{Bar, Estimate};
use crate::judge::evidence::QUORUM;
use crate::judge::signature::Signature;
use crate::model::link::Link;
use crate::model::machine::Machine;
use crate::stats::{self, bonferroni_bound, logarithm};

/// How the hosts do on one transfer, in logarithms of speed.
#[derive(Clone, Copy)]
pub struct Usual {
    pub median: f64,
    deviation: f64,
    pub hosts: usize,
}

/// How far one transfer of a host is above the median, as a logarithm.
#[derive(Clone, Copy)]
pub struct Gap {
    pub size: f64,
    pub signature: Signature,
    pub usual: Usual,
}

/// The widest gap comes first.
pub enum Slowness {
    Throughout {
        drop: f64,
        gaps: Vec<Gap>,
    },
    /// With the links, if all cross the same.
    InSome {
        links: Option<Vec<Link>>,
        gaps: Vec<Gap>,
    },
    /// Over the tolerance, but hosts differ that much.
    WithinNoise {
        count: usize,
        worst: Gap,
    },
}

pub struct FleetNorm<'a> {
    catalogue: &'a Catalogue,
    usual: HashMap<Signature, Usual>,
    /// What most hosts measured.
    expected: Vec<Signature>,
    /// The deviation of the hosts' typical speeds.
    overall_deviation: f64,
    hosts: usize,
}

impl<'a> FleetNorm<'a> {
    pub fn new(hosts: &[&Digest], catalogue: &'a Catalogue) -> Self {
        let scores = hosts.iter().flat_map(|host| &host.scores).copied().into_group_map();
        let expected = scores.iter().filter(|(_, all)| 2 * all.len() > hosts.len()).map(|(key, _)| *key);
        let expected = expected.sorted_by_key(|key| &catalogue[key].id).collect();
        let usual = |all: &[f64]| Usual {
            median: stats::median(all),
            deviation: stats::robust_deviation(all),
            hosts: all.len(),
        };
        let judged = scores.iter().filter(|(_, scores)| scores.len() >= QUORUM);
        let mut usual: HashMap<Signature, Usual> = judged.map(|(key, scores)| (*key, usual(scores))).collect();
        // A few hosts can agree by chance, so no transfer is taken to be quieter than its test's typical one.
        let test = |key: &Signature| catalogue[key].id.split('[').next().unwrap_or_default();
        let of_test = usual.iter().map(|(key, usual)| (test(key), usual.deviation)).into_group_map();
        let typical: HashMap<&str, f64> = of_test.into_iter().map(|(test, all)| (test, stats::median(&all))).collect();
        usual.iter_mut().for_each(|(key, usual)| usual.deviation = usual.deviation.max(typical[test(key)]));
        let mut norm = Self { catalogue, usual, expected, overall_deviation: 0.0, hosts: hosts.len() };
        let gaps = hosts.iter().map(|host| norm.gaps(host).iter().map(|gap| gap.size).collect_vec());
        let overall = gaps.filter(|gaps| !gaps.is_empty()).map(|gaps| stats::median(&gaps)).collect_vec();
        norm.overall_deviation = stats::robust_deviation(&overall);
        norm
    }

    pub fn compares(&self, host: &Digest) -> bool {
        host.scores.iter().any(|(signature, _)| self.usual.contains_key(signature))
    }

    /// From the slowest, and without what is waived.
    pub fn gaps(&self, host: &Digest) -> Vec<Gap> {
        let gaps = host.scores.iter().filter_map(|&(signature, score)| {
            self.usual.get(&signature).map(|&usual| Gap { size: score - usual.median, signature, usual })
        });
        let is_waived = |gap: &Gap| {
            host.waived.get(&gap.signature).is_some_and(|room| gap.size < 0.0 && stats::share(-gap.size) <= *room)
        };
        gaps.filter(|gap| !is_waived(gap)).sorted_by(|a, b| a.size.total_cmp(&b.size)).collect()
    }

    /// `tolerance` is how far below the median a host may be, as a share.
    pub fn slowness(&self, gaps: &[Gap], tolerance: f64) -> Option<Slowness> {
        let bar = |tests| Bar::last(logarithm(tolerance), bonferroni_bound(tests));
        let (of_one, estimate) =
            (bar(self.hosts * self.usual.len()), |gap: &Gap| Estimate::normal(-gap.size, gap.usual.deviation));
        let beyond = gaps.iter().filter(|gap| of_one.is_exceeded_by(estimate(gap)));
        let (slow, doubtful): (Vec<Gap>, Vec<Gap>) = beyond.partition(|gap| of_one.fails(estimate(gap)));
        let overall = stats::median(&gaps.iter().map(|gap| gap.size).collect_vec());
        let whole = Estimate::normal(-overall, self.overall_deviation);
        if bar(self.hosts).fails(whole) || (of_one.is_exceeded_by(whole) && !slow.is_empty()) {
            return Some(Slowness::Throughout { drop: stats::share(whole.drop), gaps: gaps.to_vec() });
        }
        if slow.is_empty() {
            return doubtful.first().map(|&worst| Slowness::WithinNoise { count: doubtful.len(), worst });
        }
        let links = slow
            .iter()
            .map(|gap| Machine::default().links(&self.catalogue[&gap.signature].transfer))
            .all_equal_value()
            .ok();
        Some(Slowness::InSome { links, gaps: slow })
    }

    /// A host that measured less, or something else, must not pass for having been compared on the rest.
    pub fn lacking(&self, host: &Digest) -> Vec<Signature> {
        let known: HashSet<Signature> = host.scores.iter().map(|(known, _)| *known).collect();
        self.expected.iter().filter(|expected| !known.contains(expected)).copied().collect()
    }
}
