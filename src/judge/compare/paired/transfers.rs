//! Each transfer's pairs, and how much like transfers can say about their spread.

use std::collections::HashMap;

use itertools::Itertools;

use crate::figures::{Figure, Figures, TransferIndex};
use crate::judge::compare::estimate::{BETWEEN_OVER_WITHIN, Estimate, trimmed};
use crate::judge::evidence::{CONFIRMATION, ENOUGH};
use crate::judge::policy::Policy;
use crate::model::attempt::Purpose;
use crate::model::family::Family;
use crate::model::identity::likeness;
use crate::stats::{self, Scatter, logarithm, student};

/// One transfer on both sides.
pub struct TransferPairs {
    pub index: TransferIndex,
    pub family: Family,
    /// Equal for transfers that should be equally fast, and so equally noisy.
    pub likeness: String,
    /// In each pair, the logarithm of the reference's speed over the candidate's: of the fast figures, and of the medians.
    pub drops: [Vec<f64>; 2],
    /// The deviation of a pair, as far as the samples within its attempts tell.
    pub guess: f64,
    /// As a logarithm.
    pub allowed: f64,
    /// Where each pair is a host: most of those have proven the loss by themselves.
    pub is_proven: bool,
}

/// Those of the runs that have figures on both sides.
pub fn of(table: &Figures, policy: &Policy) -> Vec<TransferPairs> {
    let (mut all, machine) = (Vec::new(), &table.header.machine);
    // A filter changes the order of the runs, which must not change even the last digit of a sum.
    for (place, candidate) in table.runs.iter().enumerate().sorted_by_key(|(_, figures)| &figures.run.id) {
        let reference =
            candidate.reference.as_ref().filter(|other| candidate.flaws.is_empty() && other.flaws.is_empty());
        let Some(reference) = reference else { continue };
        all.extend(candidate.run.transfers.iter().enumerate().map(|(position, transfer)| {
            let halves = candidate.columns[position].iter().filter(|half| half.purpose != Purpose::Retry);
            let pairs = halves.zip(&reference.columns[position]).collect_vec();
            let drops = |figure: fn(&Figure) -> f64| {
                let score = |half| transfer.unit().speed(figure(half)).ln();
                pairs.iter().map(|(candidate, reference)| score(reference) - score(candidate)).collect()
            };
            let errors =
                pairs.iter().map(|(candidate, reference)| candidate.error.hypot(reference.error)).collect_vec();
            TransferPairs {
                index: (place, position),
                family: Family::of(transfer, machine),
                likeness: likeness(transfer, &candidate.run.options, machine),
                drops: [drops(|figure| figure.fast), drops(|figure| figure.median)],
                guess: BETWEEN_OVER_WITHIN * stats::median(&errors).max(0.0),
                allowed: logarithm(policy.allowed_drop(transfer)),
                is_proven: false,
            }
        }));
    }
    all
}

/// The scatter of like transfers, which are all of different runs.
struct LikeScatter {
    /// Among their first pairs. It is known after one round, but holds any real differences between them too.
    across: Scatter,
    /// Within the pairs of each. It overstates as well, since those that strayed are the ones measured again.
    within: Scatter,
    of_case: HashMap<usize, Scatter>,
}

impl LikeScatter {
    fn of(members: &[&TransferPairs], statistic: usize) -> Self {
        let firsts = members.iter().map(|member| member.drops[statistic][0]).collect_vec();
        let of_case = members.iter().map(|member| (member.index.0, trimmed(&member.drops[statistic]).1)).collect_vec();
        let within = of_case.iter().map(|(_, scatter)| *scatter).sum();
        Self { across: trimmed(&firsts).1, within, of_case: of_case.into_iter().collect() }
    }

    /// The narrower of the two, without this run's own pairs.
    fn beside(&self, place: usize) -> Scatter {
        let within = self.within - self.of_case[&place];
        let reach = |scatter: Scatter| {
            scatter.deviation().map_or(f64::INFINITY, |deviation| deviation * student(CONFIRMATION, scatter.freedom))
        };
        if reach(within) < reach(self.across) { within } else { self.across }
    }
}

/// For each transfer, by the fast figures and by the medians. The transfers of one run share its disturbances, so
/// only one of them speaks of the spread.
pub fn estimates(all: &[TransferPairs]) -> Vec<[Estimate; 2]> {
    let speakers =
        all.iter().unique_by(|pairs| (pairs.index.0, &pairs.likeness)).into_group_map_by(|pairs| &pairs.likeness);
    let like = speakers.into_iter().map(|(key, members)| (key, [0, 1].map(|at| LikeScatter::of(&members, at))));
    let like: HashMap<_, _> = like.collect();
    let firsts = all.iter().unique_by(|pairs| pairs.index.0).map(|pairs| pairs.drops[0][0]).collect_vec();
    let of_host = trimmed(&firsts).1.deviation().filter(|_| firsts.len() >= ENOUGH).unwrap_or(0.0);
    let estimate = |pairs: &TransferPairs, at: usize| {
        Estimate::of_pairs(&pairs.drops[at], like[&pairs.likeness][at].beside(pairs.index.0), pairs.guess.max(of_host))
    };
    all.iter().map(|pairs| [estimate(pairs, 0), estimate(pairs, 1)]).collect()
}
