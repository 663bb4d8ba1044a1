//! Each transfer's pairs, and how much like transfers can say about their spread.

use std::collections::HashMap;

use itertools::Itertools;

use super::estimate::{PairedEstimate, reach, trimmed};
use crate::model::family::Family;
use crate::stats::Scatter;

/// The rarity, in normal deviations, at which two estimates of one spread are compared.
const COMPARED_AT: f64 = 3.0;
/// Fewer runs say nothing of how noisy the host is.
const FEWEST_RUNS_FOR_HOST: usize = 5;

/// One transfer on both sides.
pub struct TransferPairs {
    /// Its run's place in the record, and its position in that run.
    pub index: (usize, usize),
    pub family: Family,
    /// Equal for transfers that should be equally fast, and so equally noisy.
    pub likeness: String,
    /// In each pair, the logarithm of the reference's speed over the candidate's: of the fast figures, and of the medians.
    pub drops: [Vec<f64>; 2],
    /// The deviation of a pair, as far as the samples within its attempts tell.
    pub guess: f64,
    /// As a logarithm.
    pub allowed: f64,
    /// That its run's attempts took, on both sides together.
    pub seconds: f64,
}

/// The scatter of like transfers, which are all of different runs.
struct LikeScatter {
    /// Among their first pairs. It is known after one round, but holds any real differences between them too.
    across: Scatter,
    /// Within the pairs of each. It overstates as well, since those that strayed are the ones measured again.
    within: Scatter,
    own: HashMap<usize, Scatter>,
}

impl LikeScatter {
    fn of(members: &[&TransferPairs], statistic: usize) -> Self {
        let firsts = members.iter().map(|member| member.drops[statistic][0]).collect_vec();
        let own = members.iter().map(|member| (member.index.0, trimmed(&member.drops[statistic]).1)).collect_vec();
        let within = own.iter().fold(Scatter::default(), |sum, (_, scatter)| sum + *scatter);
        Self { across: trimmed(&firsts).1, within, own: own.into_iter().collect() }
    }

    /// The narrower of the two, without this run's own pairs.
    fn beside(&self, place: usize) -> Scatter {
        let within = self.within - self.own[&place];
        if reach(within, COMPARED_AT) < reach(self.across, COMPARED_AT) { within } else { self.across }
    }
}

/// For each transfer, by the fast figures and by the medians. The transfers of one run share its disturbances, so
/// only one of them speaks of the spread.
pub fn estimates(all: &[TransferPairs]) -> Vec<[PairedEstimate; 2]> {
    let speakers = all.iter().unique_by(|own| (own.index.0, &own.likeness)).into_group_map_by(|own| &own.likeness);
    let like = speakers.into_iter().map(|(key, members)| (key, [0, 1].map(|at| LikeScatter::of(&members, at))));
    let like: HashMap<_, _> = like.collect();
    let firsts = all.iter().unique_by(|own| own.index.0).map(|own| own.drops[0][0]).collect_vec();
    let of_host = trimmed(&firsts).1.deviation().filter(|_| firsts.len() >= FEWEST_RUNS_FOR_HOST).unwrap_or(0.0);
    let estimate = |own: &TransferPairs, at: usize| {
        PairedEstimate::new(&own.drops[at], like[&own.likeness][at].beside(own.index.0), own.guess.max(of_host))
    };
    all.iter().map(|own| [estimate(own, 0), estimate(own, 1)]).collect()
}
