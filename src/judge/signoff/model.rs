//! What the hosts of one model say of a release, and which of their troubles are their own.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::pool::{ModelPool, PooledFamily};
use super::testimony::{HostDrop, SharedTransfers, Testimony, Trouble, TroubleKind};
use crate::judge::evidence::{ALIKE, WIDEST_NOISE};
use crate::judge::signature::Signature;
use crate::model::verdict::Gate;
use crate::stats::{self, share};

/// Whose a host's trouble is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Owner {
    /// The hosts together show it as a red family.
    Family,
    /// The candidate is slower by this share.
    Regression(f64),
    Candidate,
    /// Both sides have it, on every host.
    EveryHost,
    Host,
}

pub struct ModelVerdict<'a> {
    pub name: String,
    pub is_named: bool,
    pub results: Vec<&'a Testimony>,
    /// The widest first.
    pub families: Vec<PooledFamily<'a>>,
    pub troubles: Vec<(&'a Testimony, &'a Trouble, Owner)>,
    /// The cases that sound results compared.
    pub compared: usize,
    /// The cases on which no host gave an answer.
    pub open: BTreeSet<&'a str>,
    /// For each transfer, the smallest drop that could have been seen.
    pub detectable: Vec<f64>,
}

struct TroubleSorter<'p, 'a> {
    pool: &'p ModelPool<'a>,
    families: &'p [PooledFamily<'a>],
    shared: &'p SharedTransfers,
    hosts: usize,
    /// On how many hosts each key of a trouble stands, unless it is a loss of the release there.
    showing: HashMap<u64, usize>,
}

impl TroubleSorter<'_, '_> {
    /// Against a baseline, a bad cable is a regression too. Only the other hosts can tell it from one of the release.
    /// A pair rules out the host. But among many hosts one errs by chance, so a small loss of one transfer needs the others.
    fn is_of_release(&self, drop: &HostDrop) -> bool {
        let size = f64::from(drop.drop);
        let is_plain = size >= WIDEST_NOISE || !drop.is_lone;
        drop.has_regressed
            && match drop.is_paired {
                true => is_plain || self.pool.drop_of_the_rest(drop.signature) >= size / ALIKE,
                false => self.pool.usual_drop(drop.signature) >= size / ALIKE,
            }
    }

    fn is_in_red_family(&self, drop: &HostDrop) -> bool {
        self.families.iter().filter(|whole| !whole.red.is_empty()).any(|whole| {
            whole.family.contains(self.shared[&drop.signature].family)
                && share(drop.drop.into()) <= ALIKE * whole.drop + WIDEST_NOISE
        })
    }

    fn owner(&self, trouble: &Trouble, drops: &HashMap<Signature, &HostDrop>) -> Owner {
        let own = trouble.transfers.iter().filter_map(|signature| drops.get(signature).copied());
        let regressed = own.filter(|drop| trouble.kind == TroubleKind::Slowness && self.is_of_release(drop));
        let (explained, others): (Vec<&HostDrop>, Vec<&HostDrop>) =
            regressed.partition(|drop| self.is_in_red_family(drop));
        // A floor that is missed by more than was lost is missed on both sides.
        let lost = share(stats::max(&explained.iter().map(|drop| drop.drop.into()).collect_vec()));
        let is_no_worse = trouble.words.loss.is_none_or(|loss| loss <= lost + WIDEST_NOISE);
        // A cause that holds a loss of the release has the same subject on every host for that alone.
        let subject = trouble.subject.as_ref().filter(|_| explained.is_empty());
        match trouble.kind {
            TroubleKind::OfCandidate => Owner::Candidate,
            _ if !others.is_empty() => {
                Owner::Regression(share(stats::median(&others.iter().map(|drop| drop.drop.into()).collect_vec())))
            }
            _ if 2 * explained.len() > trouble.transfers.len() && is_no_worse => Owner::Family,
            _ if trouble.keys.iter().chain(subject).any(|key| self.showing.get(key) == Some(&self.hosts)) => {
                Owner::EveryHost
            }
            _ => Owner::Host,
        }
    }
}

impl<'a> ModelVerdict<'a> {
    pub fn of(name: String, is_named: bool, results: Vec<&'a Testimony>, shared: &'a SharedTransfers) -> Self {
        let pool = ModelPool::new(&results);
        let families = pool.families(shared);
        // A run that stopped before it measured anything clears nothing.
        let witnesses = results.iter().filter(|result| result.header.complete || !result.troubles.is_empty());
        let hosts = witnesses.map(|result| &result.header.host).unique().count();
        let sorter = TroubleSorter { pool: &pool, families: &families, shared, hosts, showing: HashMap::new() };
        let of_hosts = results.iter().filter(|result| !result.troubles.is_empty()).flat_map(|result| {
            let of_release = result.drops.iter().filter(|drop| sorter.is_of_release(drop));
            let of_release: HashSet<Signature> = of_release.map(|drop| drop.signature).collect();
            let keys = result.troubles.iter().flat_map(|trouble| trouble.keys.iter().chain(&trouble.subject));
            keys.filter(move |key| !of_release.contains(key)).map(|key| (*key, &result.header.host))
        });
        let sorter = TroubleSorter { showing: of_hosts.unique().counts_by(|(key, _)| key), ..sorter };
        let troubles = results.iter().filter(|result| !result.troubles.is_empty()).flat_map(|&result| {
            let (drops, sorter) = (result.drops.iter().map(|drop| (drop.signature, drop)).collect(), &sorter);
            result.troubles.iter().map(move |trouble| (result, trouble, sorter.owner(trouble, &drops)))
        });
        let troubles = troubles.collect_vec();

        let (mut compared, mut answered) = (HashSet::<&str>::new(), HashSet::<&str>::new());
        for result in results.iter().filter(|result| result.unsound().is_none()) {
            let open: HashSet<&str> = result.open.iter().map(String::as_str).collect();
            let ids = result.drops.iter().map(|drop| &*shared[&drop.signature].id).dedup();
            compared.extend(ids.clone());
            answered.extend(ids.filter(|id| !open.contains(id)));
        }
        let blocking = troubles.iter().filter(|(.., owner)| *owner != Owner::Host);
        answered.extend(blocking.flat_map(|(_, trouble, _)| &trouble.cases).map(String::as_str));
        let moved = families.iter().filter(|whole| !whole.red.is_empty() || whole.waiver.is_some());
        answered.extend(moved.flat_map(|whole| &whole.moved).map(|signature| &*shared[signature].id));
        let open = results.iter().flat_map(|result| &result.open).map(String::as_str);
        let open = open.filter(|id| !answered.contains(id)).collect();
        let (compared, detectable) = (compared.len(), pool.detectable());
        Self { name, is_named, results, families, troubles, compared, open, detectable }
    }

    pub fn hosts(&self) -> Vec<&'a str> {
        self.results.iter().map(|result| result.header.host.as_str()).unique().collect()
    }

    pub fn gate(&self) -> Gate {
        let has_red_family = self.families.iter().any(|whole| !whole.red.is_empty());
        if has_red_family || self.troubles.iter().any(|(.., owner)| *owner != Owner::Host) {
            Gate::Failure
        } else if !self.open.is_empty() || (self.is_named && self.compared == 0) {
            Gate::Error
        } else {
            Gate::Green
        }
    }
}
