//! Tells one small loss on many links, of which noise pushed a few over a line, from a few slow links.

use std::collections::HashSet;

use itertools::Itertools;

use crate::figures::TransferIndex;
use crate::judge::evidence::{ENOUGH, WIDEST_NOISE};
use crate::model::verdict::Basis;
use crate::stats;

/// Transfers that are all about equally slow, although only some are red.
pub struct SharedLoss {
    pub basis: Basis,
    /// The median share of the expected speed that is missing.
    pub slowness: f64,
    pub red: HashSet<TransferIndex>,
    pub green: usize,
    /// Higher where it has more members, and leaves fewer transfers unexplained.
    pub score: f64,
}

/// `slowness` is that of every transfer in some place which has this basis.
pub fn among(
    slowness: &[(TransferIndex, f64)],
    basis: Basis,
    is_red: impl Fn(&TransferIndex) -> bool,
) -> Option<SharedLoss> {
    let all = slowness.iter().map(|(_, loss)| *loss).collect_vec();
    let (median, noise) = (stats::median(&all), stats::robust_deviation(&all) * stats::bonferroni_bound(all.len()));
    let (red, green): (Vec<_>, Vec<_>) = slowness.iter().partition(|(index, _)| is_red(index));
    let is_near = |loss: f64| (loss - median).abs() <= noise.min(WIDEST_NOISE);
    // Only a baseline says where a healthy transfer would be. Then a member has lost at least half as much as the other.
    let has_lost_too = |loss: f64, other: f64| basis != Basis::Baseline || loss >= other / 2.0;
    let red: HashSet<TransferIndex> = red
        .into_iter()
        .filter(|&(_, loss)| is_near(loss) && has_lost_too(median, loss))
        .map(|(index, _)| index)
        .collect();
    let green = green
        .into_iter()
        .filter(|&(_, loss): &(TransferIndex, f64)| is_near(loss) && has_lost_too(loss, median))
        .count();
    let members = red.len() + green;
    let score = (members * members) as f64 / all.len() as f64;
    (!red.is_empty() && green > 0 && members > ENOUGH && 2 * members > all.len()).then_some(SharedLoss {
        basis,
        slowness: median,
        red,
        green,
        score,
    })
}
