//! A drop and its uncertainty, from the differences within pairs. All values are logarithms of speed.

use itertools::Itertools;

use crate::stats::{self, Scatter, student};

/// One value in so many is set aside at each end, because a disturbance may strike either side of a pair.
const VALUES_PER_TRIMMED: usize = 5;
/// How many pairs' worth of say like transfers have in a spread.
const MOST_BORROWED_FREEDOM: f64 = 30.0;
/// With less freedom than this they say little, and the guess may stand in.
const AMPLE_FREEDOM: f64 = 10.0;
/// Pairs that scatter this many times as much as those of like transfers are left to speak for themselves.
const UNLIKE_SPREAD: f64 = 2.0;
/// A guess is trusted as much as the spread of so many pairs.
const FREEDOM_OF_GUESS: f64 = 20.0;
/// Normal deviations that make a change worth more pairs.
const SUSPICION: f64 = 2.5;
/// Each pair of a transfer has new workers, and one or two of those can be unlucky.
const FEWEST_PAIRS_TO_PROVE: usize = 3;

/// The trimmed mean, and a scatter whose deviation over the root of the count is that mean's error (Tukey and
/// McLaughlin's estimate, in Yuen's form).
pub fn trimmed(values: &[f64]) -> (f64, Scatter) {
    let sorted = values.iter().copied().sorted_by(f64::total_cmp).collect_vec();
    let cut = sorted.len() / VALUES_PER_TRIMMED;
    let kept @ &[lowest, .., highest] = &sorted[cut..sorted.len() - cut] else {
        return (stats::mean(values), Scatter::default());
    };
    let clamped = sorted.iter().map(|value| value.clamp(lowest, highest)).collect_vec();
    let squares = Scatter::of(&clamped).squares * sorted.len() as f64 / kept.len() as f64;
    (stats::mean(kept), Scatter { squares, freedom: kept.len() as f64 - 1.0 })
}

/// How far one value strays with the rarity of so many normal deviations. Infinite if nothing is known.
pub fn reach(scatter: Scatter, deviations: f64) -> f64 {
    scatter.deviation().map_or(f64::INFINITY, |deviation| deviation * student(deviations, scatter.freedom))
}

#[derive(Debug, Clone, Copy)]
pub struct PairedEstimate {
    pub drop: f64,
    pub pairs: usize,
    /// Of one pair, as it was measured here and on like transfers.
    scatter: Scatter,
    /// Of one pair, where too little was measured. It can let a transfer pass, but proves nothing.
    guess: Scatter,
}

impl PairedEstimate {
    /// `like` is the scatter of like transfers, and `guess` a generous deviation for want of those.
    pub fn new(drops: &[f64], like: Scatter, guess: f64) -> Self {
        let weighted = |deviation: f64, freedom: f64| Scatter { squares: freedom * deviation.powi(2), freedom };
        let (drop, own) = trimmed(drops);
        let [own_deviation, like_deviation] = [own, like].map(|scatter| scatter.deviation().unwrap_or(0.0));
        let is_alike = own_deviation <= UNLIKE_SPREAD * like_deviation;
        let borrowed = weighted(like_deviation, if is_alike { like.freedom.min(MOST_BORROWED_FREEDOM) } else { 0.0 });
        let guessed_freedom = if like.freedom < AMPLE_FREEDOM { FREEDOM_OF_GUESS } else { 0.0 };
        let guess = weighted(guess.max(own_deviation).max(like_deviation), guessed_freedom);
        Self { drop, pairs: drops.len(), scatter: own + borrowed, guess }
    }

    /// The scatter `among` a family's members misses what disturbs them all at once, so it never narrows that of the
    /// family's own rounds.
    pub fn of_family(drops: &[f64], among: Scatter, guess: f64) -> Self {
        let mut estimate = Self::new(drops, among, guess);
        let own = trimmed(drops).1.deviation().unwrap_or(0.0);
        estimate.scatter.squares = estimate.scatter.squares.max(own.powi(2) * estimate.scatter.freedom);
        estimate
    }

    /// The standard error of the drop.
    pub fn error(self) -> f64 {
        self.scatter.deviation().or(self.guess.deviation()).unwrap_or(0.0) / (self.pairs as f64).sqrt()
    }

    /// How far the true drop may lie from this one, with the rarity of so many normal deviations.
    pub fn margin(self, deviations: f64) -> f64 {
        reach(self.scatter, deviations).min(reach(self.guess, deviations)) / (self.pairs as f64).sqrt()
    }

    /// The change from which on more pairs are worth their time. Two or three pairs can disagree by chance, and
    /// Student's t would then give up a change that all of them show.
    pub fn worth_following(self) -> f64 {
        if self.pairs > 1 { SUSPICION * self.error() } else { self.margin(SUSPICION) }
    }

    /// Whether the sides surely differ, in either direction.
    pub fn is_proven(self, proof: f64) -> bool {
        let margin = reach(self.scatter, proof) / (self.pairs as f64).sqrt();
        self.pairs >= FEWEST_PAIRS_TO_PROVE && self.drop.abs() > margin
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_on_either_side_is_set_aside() {
        let (drop, scatter) = trimmed(&[0.7, 0.01, 0.02, 0.03, -0.7]);
        assert!((drop - 0.02).abs() < 1e-12 && scatter.deviation() < Some(0.02));
    }

    #[test]
    fn members_that_agree_do_not_hide_that_their_rounds_disagree() {
        let (rounds, among) = ([0.02, 0.04, 0.06], Scatter { squares: 30.0 * 0.011f64.powi(2), freedom: 30.0 });
        assert!(PairedEstimate::new(&rounds, among, 0.0).is_proven(4.0));
        assert!(!PairedEstimate::of_family(&rounds, among, 0.0).is_proven(4.0));
    }

    #[test]
    fn a_guess_proves_nothing_and_neither_do_quiet_neighbours_of_a_noisy_link() {
        let quiet = Scatter { squares: 1e-4, freedom: 100.0 };
        assert!(PairedEstimate::new(&[0.1, 0.101, 0.099], quiet, 0.001).is_proven(4.0));
        assert!(!PairedEstimate::new(&[0.1, 0.101], quiet, 0.001).is_proven(4.0));
        assert!(!PairedEstimate::new(&[0.1, 0.101, 0.099], Scatter::default(), 0.001).is_proven(4.0));
        assert!(!PairedEstimate::new(&[0.1, 0.12, 0.08], quiet, 0.001).is_proven(4.0));
    }
}
