//! Tests the transfers of each family together, and keeps the widest families that moved as one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::estimate::{PairedEstimate, trimmed};
use super::transfers::TransferPairs;
use crate::model::family::Family;
use crate::stats::{self, Scatter};

/// A smaller change is not worth more pairs, unless even less is allowed.
const SMALLEST_CHANGE: f64 = 0.01;
/// Normal deviations by which a drop must be off the allowed one to be judged early.
pub const CLEAR_OF_LIMIT: f64 = 2.0;
/// Normal deviations, and the share of a family's change, by which a part must differ to be told from it.
const PART_DIFFERS: f64 = 3.5;
const NOTABLE_SHARE: f64 = 1.0 / 3.0;
/// A family is not spent more rounds on than this.
pub const MOST_ROUNDS: usize = 10;

/// The transfers of a family, as one.
pub struct FamilyEstimate {
    pub family: Family,
    /// By their places among all transfers.
    pub members: Vec<usize>,
    /// Its pairs are the rounds that every member has had.
    pub estimate: PairedEstimate,
    /// The least that any member is allowed to drop.
    allowed: f64,
    /// The smallest change that stands out from the noise, and is followed up with more rounds.
    pub detectable: f64,
}

pub struct Families {
    /// The widest first.
    pub all: Vec<FamilyEstimate>,
    /// For each transfer, the widest family that is proven to have moved as one, if the transfer went along.
    pub finding_of: Vec<Option<usize>>,
    /// The transfers whose next pair a family waits for.
    pub wanted: HashSet<usize>,
}

/// Later pairs were spent on the members that strayed, so only whole rounds are without bias. Each run counts once.
fn estimate_together(members: &[&TransferPairs]) -> PairedEstimate {
    let runs = members.chunk_by(|a, b| a.index.0 == b.index.0).collect_vec();
    let rounds = members.iter().map(|member| member.drops[0].len()).min().unwrap_or(0);
    let of_round = |round: usize| {
        let of_run = |run: &&[&TransferPairs]| stats::mean(&run.iter().map(|own| own.drops[0][round]).collect_vec());
        trimmed(&runs.iter().map(of_run).collect_vec())
    };
    let (drops, scatters): (Vec<f64>, Vec<Scatter>) = (0..rounds).map(of_round).unzip();
    let (among_runs, count) = (scatters.into_iter().fold(Scatter::default(), |sum, own| sum + own), runs.len() as f64);
    let guess = stats::mean(&members.iter().map(|member| member.guess).collect_vec()) / count.sqrt();
    PairedEstimate::of_family(&drops, Scatter { squares: among_runs.squares / count, ..among_runs }, guess)
}

/// Families that have the same members are one, named by all that those share.
fn of_all(transfers: &[TransferPairs]) -> Vec<FamilyEstimate> {
    let mut members: BTreeMap<Family, Vec<usize>> = BTreeMap::new();
    for (at, transfer) in transfers.iter().enumerate() {
        transfer.family.with_wider().unique().for_each(|family| members.entry(family).or_default().push(at));
    }
    let distinct = members.into_iter().filter(|(family, members)| {
        members.iter().map(|at| transfers[*at].family).reduce(Family::joined_with) == Some(*family)
    });
    let estimated = distinct.map(|(family, members)| {
        let estimate = estimate_together(&members.iter().map(|at| &transfers[*at]).collect_vec());
        let allowed = members.iter().map(|at| transfers[*at].allowed).fold(f64::INFINITY, f64::min);
        let detectable = estimate.worth_following().max(SMALLEST_CHANGE.min(allowed));
        FamilyEstimate { family, members, estimate, allowed, detectable }
    });
    estimated.sorted_by_key(|own| Reverse(own.members.len())).collect()
}

impl FamilyEstimate {
    fn differs_from(&self, part: PairedEstimate, deviations: f64) -> bool {
        let drop = self.estimate.drop;
        (part.drop - drop).abs() > part.margin(deviations).max(NOTABLE_SHARE * drop.abs())
    }

    /// A member whose spread is poorly known cannot be proven to differ, however plainly it stayed where it was.
    fn may_have_left_behind(&self, member: PairedEstimate) -> bool {
        let gap = (member.drop - self.estimate.drop).abs();
        member.pairs < MOST_ROUNDS && gap > member.worth_following().max(self.estimate.drop.abs() / 2.0)
    }

    /// Whether these members differ from each other, beyond their noise, by under half of the change.
    fn is_even(&self, members: &[PairedEstimate]) -> bool {
        let excess = members.iter().map(|own| (own.drop - self.estimate.drop).powi(2) - own.error().powi(2));
        stats::mean(&excess.collect_vec()) <= (self.estimate.drop / 2.0).powi(2)
    }
}

/// `singles` has the estimate of each transfer alone.
pub fn find(transfers: &[TransferPairs], singles: &[PairedEstimate], proof: f64) -> Families {
    let (all, mut finding_of, mut wanted) = (of_all(transfers), vec![None; transfers.len()], HashSet::new());
    for (number, whole @ FamilyEstimate { family, members, estimate, allowed, detectable }) in all.iter().enumerate() {
        let is_taken = members.iter().any(|at| finding_of[*at].is_some());
        if members.len() < 2 || estimate.drop.abs() < detectable.min(*allowed) || is_taken {
            continue;
        }
        let mut parts = all.iter().filter(|part| family.contains(part.family) && part.members.len() > 1);
        let along = members.iter().copied().filter(|at| !whole.differs_from(singles[*at], proof)).collect_vec();
        if 4 * along.len() < 3 * members.len() || parts.any(|part| whole.differs_from(part.estimate, PART_DIFFERS)) {
            continue;
        }
        let is_proven = estimate.is_proven(proof);
        let is_near_limit = (estimate.drop - allowed).abs() < estimate.margin(CLEAR_OF_LIMIT);
        if estimate.pairs < MOST_ROUNDS && (!is_proven || is_near_limit) {
            wanted.extend(members.iter().filter(|at| singles[**at].pairs == estimate.pairs));
        }
        if is_proven && whole.is_even(&along.iter().map(|at| singles[*at]).collect_vec()) {
            wanted.extend(along.iter().filter(|at| whole.may_have_left_behind(singles[**at])));
            along.into_iter().for_each(|at| finding_of[at] = Some(number));
        }
    }
    Families { all, finding_of, wanted }
}
