//! Tests the hosts of one model together. Each host is one round of the rule for families.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::testimony::{HostDrop, SharedTransfers, Testimony};
use crate::judge::compare::paired::families::{self, FamilyEstimate};
use crate::judge::compare::paired::transfers::{self, TransferPairs};
use crate::judge::evidence::{ALIKE, WIDEST_NOISE};
use crate::judge::signature::Signature;
use crate::model::family::Family;
use crate::model::units::Unit;
use crate::model::verdict::Comparison;
use crate::model::waiver::Waiver;
use crate::stats::{self, share};

/// A family on all hosts of a model. Shares are fractions, and a negative drop is a gain.
pub struct PooledFamily<'a> {
    pub family: Family,
    pub drop: f64,
    pub interval: [f64; 2],
    pub detectable: f64,
    /// If it is proven to have moved as one: the members that did, and those of them that lost more than they may.
    pub moved: Vec<Signature>,
    pub red: Vec<Signature>,
    /// The least that a member may lose.
    pub allowed: f64,
    /// It keeps a member from being red.
    pub waiver: Option<&'a Waiver>,
}

pub struct ModelPool<'a> {
    hosts: usize,
    /// From each result that has the transfer, with the number of its host.
    drops: HashMap<Signature, Vec<(usize, &'a Testimony, &'a HostDrop)>>,
}

impl<'a> ModelPool<'a> {
    pub fn new(results: &[&'a Testimony]) -> Self {
        let hosts: BTreeMap<_, _> = results.iter().map(|result| &result.header.host).unique().zip(0..).collect();
        let all = results.iter().flat_map(|&result| {
            let host = hosts[&result.header.host];
            result.drops.iter().map(move |drop| (drop.signature, (host, result, drop)))
        });
        Self { hosts: hosts.len(), drops: all.into_group_map() }
    }

    /// The mean of each host that has one, by the number of the host.
    fn by_host(&self, signature: Signature) -> BTreeMap<usize, f64> {
        let all = self.drops.get(&signature).into_iter().flatten();
        let by_host = all.map(|(host, _, drop)| (*host, f64::from(drop.drop))).into_group_map();
        by_host.into_iter().map(|(host, drops)| (host, stats::mean(&drops))).collect()
    }

    /// The drop that more than half of the hosts reach, as a logarithm.
    pub fn usual_drop(&self, signature: Signature) -> f64 {
        let drops = self.by_host(signature).into_values().sorted_by(f64::total_cmp).collect_vec();
        drops.get(drops.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
    }

    /// The median drop without the largest, which may be large by chance. A single host has only that.
    pub fn drop_of_the_rest(&self, signature: Signature) -> f64 {
        let drops = self.by_host(signature).into_values().sorted_by(f64::total_cmp).collect_vec();
        stats::median(&drops[..drops.len().max(2) - 1])
    }

    /// A host that lacks the transfer, or has a fault of its own in it, counts as a usual one.
    fn rounds(&self, signature: Signature) -> Option<Vec<f64>> {
        let by_host = self.by_host(signature);
        let usual = stats::median(&by_host.values().copied().collect_vec());
        let is_usual = |drop: &f64| (drop - usual).abs() <= WIDEST_NOISE.max(usual.abs() / ALIKE);
        let rounds = (0..self.hosts).map(|host| by_host.get(&host).copied().filter(is_usual).unwrap_or(usual));
        (2 * by_host.len() > self.hosts).then(|| rounds.collect())
    }

    /// The waiver that covers this drop on every host.
    fn waiver(&self, signature: Signature, drop: f64) -> Option<&'a Waiver> {
        let all = &self.drops[&signature];
        let (_, result, first) = all[0];
        all.iter().all(|(.., own)| f64::from(own.room) >= drop).then(|| &result.header.waivers[first.waiver as usize])
    }

    /// The widest first.
    pub fn families(&self, shared: &SharedTransfers) -> Vec<PooledFamily<'a>> {
        let sorted = self.drops.keys().sorted_by_key(|signature| (&shared[signature].id, **signature));
        let (signatures, rounds): (Vec<Signature>, Vec<_>) =
            sorted.filter_map(|signature| Some((*signature, self.rounds(*signature)?))).unzip();
        let runs: HashMap<_, _> = signatures.iter().map(|signature| &shared[signature].id).dedup().zip(0..).collect();
        let pairs = signatures.iter().zip(rounds).enumerate().map(|(at, (signature, rounds))| {
            let (transfer, errors) = (&shared[signature], self.drops[signature].iter());
            let regressed = errors.clone().filter(|(.., drop)| drop.has_regressed);
            TransferPairs {
                index: (runs[&transfer.id], at),
                family: transfer.family,
                likeness: transfer.likeness.clone(),
                drops: [rounds.clone(), rounds],
                guess: stats::median(&errors.map(|(.., drop)| f64::from(drop.error)).collect_vec()),
                allowed: transfer.allowed,
                is_proven: 2 * regressed.map(|(host, ..)| host).unique().count() > self.hosts,
            }
        });
        let pairs = pairs.collect_vec();
        let singles = transfers::estimates(&pairs).into_iter().map(|[estimate, _]| estimate).collect_vec();
        let found = families::find(&pairs, &singles, stats::bonferroni_bound(pairs.len()));
        let pooled = found.all.iter().enumerate().map(|(number, whole @ FamilyEstimate { members, estimate, .. })| {
            let moved = members.iter().copied().filter(|at| found.finding_of[*at] == Some(number)).collect_vec();
            let Comparison { drop, interval, detectable, .. } =
                estimate.comparison(0.0, Unit::GbPerS, whole.detectable);
            let beyond = moved.iter().filter(|at| pairs[**at].allowed < estimate.drop).map(|at| signatures[*at]);
            let (waived, red): (Vec<_>, _) = beyond.partition(|signature| self.waiver(*signature, drop).is_some());
            PooledFamily {
                family: whole.family,
                drop,
                interval,
                detectable,
                moved: moved.iter().map(|at| signatures[*at]).collect(),
                red,
                allowed: share(stats::min(&members.iter().map(|at| pairs[*at].allowed).collect_vec())),
                waiver: waived.first().and_then(|signature| self.waiver(*signature, drop)),
            }
        });
        pooled.collect()
    }

    /// For each transfer, the smallest drop that some host could have seen.
    pub fn detectable(&self) -> Vec<f64> {
        let of_hosts = self.drops.values().map(|all| all.iter().map(|(.., drop)| f64::from(drop.detectable)));
        of_hosts.map(|all| all.fold(f64::INFINITY, f64::min)).collect()
    }
}
