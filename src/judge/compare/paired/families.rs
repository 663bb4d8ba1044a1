//! Tests the transfers of each family together, and keeps the widest families that moved as one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::transfers::TransferPairs;
use crate::judge::compare::estimate::{Estimate, trimmed};
use crate::judge::evidence::{ALIKE, LEAST_DROP, MOST_ATTEMPTS, NEARLY_ALL, PROOF, SUSPICION};
use crate::model::family::Family;
use crate::stats::{self, Scatter};

/// The transfers of a family, as one.
pub struct FamilyEstimate {
    pub family: Family,
    /// By their places among all transfers.
    pub members: Vec<usize>,
    /// Its pairs are the rounds that every member has had.
    pub estimate: Estimate,
    /// The least that any member is allowed to drop.
    pub allowed: f64,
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
fn estimate_together(members: &[&TransferPairs]) -> Estimate {
    let runs = members.chunk_by(|a, b| a.index.0 == b.index.0).collect_vec();
    let rounds = members.iter().map(|member| member.drops[0].len()).min().unwrap_or(0);
    let of_round = |round: usize| {
        let of_run =
            |run: &&[&TransferPairs]| stats::mean(&run.iter().map(|pairs| pairs.drops[0][round]).collect_vec());
        trimmed(&runs.iter().map(of_run).collect_vec())
    };
    let (drops, scatters): (Vec<f64>, Vec<Scatter>) = (0..rounds).map(of_round).unzip();
    let (among_runs, count) = (scatters.into_iter().sum::<Scatter>(), runs.len() as f64);
    let guess = stats::mean(&members.iter().map(|member| member.guess).collect_vec()) / count.sqrt();
    Estimate::of_family(&drops, Scatter { squares: among_runs.squares / count, ..among_runs }, guess)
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
        let detectable = estimate.worth_following().max(LEAST_DROP.min(allowed));
        FamilyEstimate { family, members, estimate, allowed, detectable }
    });
    estimated.sorted_by_key(|family| Reverse(family.members.len())).collect()
}

impl FamilyEstimate {
    fn differs_from(&self, part: Estimate, deviations: f64) -> bool {
        let drop = self.estimate.drop;
        (part.drop - drop).abs() > part.margin(deviations).max(drop.abs() / ALIKE)
    }

    /// A member whose spread is poorly known cannot be proven to differ, however plainly it stayed where it was.
    fn may_have_left_behind(&self, member: Estimate) -> bool {
        let gap = (member.drop - self.estimate.drop).abs();
        member.count < MOST_ATTEMPTS && gap > member.worth_following().max(self.estimate.drop.abs() / ALIKE)
    }

    /// Whether these members differ from each other, beyond their noise, by under half of the change.
    fn is_even(&self, members: &[Estimate]) -> bool {
        let excess =
            members.iter().map(|member| (member.drop - self.estimate.drop).powi(2) - member.error_or_guess().powi(2));
        stats::mean(&excess.collect_vec()) <= (self.estimate.drop / ALIKE).powi(2)
    }
}

/// `singles` has the estimate of each transfer alone.
pub fn find(transfers: &[TransferPairs], singles: &[Estimate], proof: f64) -> Families {
    let (all, mut finding_of, mut wanted) = (of_all(transfers), vec![None; transfers.len()], HashSet::new());
    for (number, whole @ FamilyEstimate { family, members, estimate, allowed, detectable }) in all.iter().enumerate() {
        let is_taken = members.iter().any(|at| finding_of[*at].is_some());
        if members.len() < 2 || estimate.drop.abs() < detectable.min(*allowed) || is_taken {
            continue;
        }
        let mut parts = all.iter().filter(|part| family.contains(part.family) && part.members.len() > 1);
        let along = members.iter().copied().filter(|at| !whole.differs_from(singles[*at], proof)).collect_vec();
        if (along.len() as f64) < NEARLY_ALL * members.len() as f64
            || parts.any(|part| whole.differs_from(part.estimate, PROOF))
        {
            continue;
        }
        let proven_apart = members.iter().filter(|at| transfers[**at].is_proven).count();
        let is_proven = estimate.is_proven(proof) || proven_apart as f64 >= NEARLY_ALL * members.len() as f64;
        let is_near_limit = (estimate.drop - allowed).abs() < estimate.margin(SUSPICION);
        if estimate.count < MOST_ATTEMPTS && (!is_proven || is_near_limit) {
            wanted.extend(members.iter().filter(|at| singles[**at].count == estimate.count));
        }
        if is_proven && whole.is_even(&along.iter().map(|at| singles[*at]).collect_vec()) {
            wanted.extend(along.iter().filter(|at| whole.may_have_left_behind(singles[**at])));
            along.into_iter().for_each(|at| finding_of[at] = Some(number));
        }
    }
    Families { all, finding_of, wanted }
}
