//! A drop and its uncertainty.

use itertools::Itertools;

use crate::judge::evidence::{ALIKE, MOST_ATTEMPTS, QUORUM};
use crate::model::units::Unit;
use crate::model::verdict::Comparison;
use crate::stats::{self, BOUND, Scatter, share, student};

/// One value in so many may be set aside as disturbed. More are how the link behaves.
pub const VALUES_PER_OUTLIER: usize = 5;
/// The samples within an attempt understate the spread between attempts about this much.
pub const BETWEEN_OVER_WITHIN: f64 = 4.0;
/// How many attempts' worth of say like transfers have in a spread, or a guess for want of those.
const BORROWED_FREEDOM: f64 = 30.0;
/// A margin is cut here, at a factor of about 150, so that its share is a finite number.
const WIDEST_MARGIN: f64 = 5.0;

#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    pub drop: f64,
    /// Of the candidate's attempts.
    pub count: usize,
    /// The standard error of the drop, with its degrees of freedom. It is infinite if nothing is known.
    pub error: f64,
    pub freedom: f64,
    /// A generous error, where too little was measured. It can let a transfer pass, but proves nothing.
    pub guess: f64,
    /// What no number of attempts averages out.
    pub wander: f64,
    pub can_prove: bool,
    pub knows_spread: bool,
    /// Whether so many attempts show the drop that no chance run of disturbances explains it.
    pub is_consistent: bool,
}

/// The trimmed mean, and the winsorised scatter whose deviation over the root of the count is that mean's error
/// (Tukey and McLaughlin's estimate, in Yuen's form).
pub fn trimmed(values: &[f64]) -> (f64, Scatter) {
    let sorted = values.iter().copied().sorted_by(f64::total_cmp).collect_vec();
    let cut = sorted.len() / VALUES_PER_OUTLIER;
    let kept @ &[lowest, .., highest] = &sorted[cut..sorted.len() - cut] else {
        return (stats::mean(values), Scatter::default());
    };
    let winsorised = sorted.iter().map(|value| value.clamp(lowest, highest)).collect_vec();
    let squares = Scatter::of(&winsorised).squares * sorted.len() as f64 / kept.len() as f64;
    (stats::mean(kept), Scatter { squares, freedom: kept.len() as f64 - 1.0 })
}

/// A transfer's scatter with that of like ones. One that scatters far more than they do speaks for itself.
pub fn pooled(single: Scatter, like: Scatter) -> Scatter {
    let [deviation, usual] = [single, like].map(|scatter| scatter.deviation().unwrap_or(0.0));
    let freedom = if deviation <= ALIKE * usual { like.freedom.min(BORROWED_FREEDOM) } else { 0.0 };
    single + Scatter { squares: freedom * usual.powi(2), freedom }
}

impl Estimate {
    /// Standard errors that make a change worth more attempts.
    const WORTH_FOLLOWING: f64 = 2.5;

    /// With an error that is well known.
    pub fn normal(drop: f64, error: f64) -> Self {
        let (freedom, guess, wander) = (f64::INFINITY, f64::INFINITY, 0.0);
        Self { drop, count: 1, error, freedom, guess, wander, can_prove: true, knows_spread: true, is_consistent: true }
    }

    /// From the drop in each pair. `like` is the scatter of like transfers, and `guess` a deviation for want of those.
    pub fn of_pairs(drops: &[f64], like: Scatter, guess: f64) -> Self {
        let ((drop, single), count) = (trimmed(drops), drops.len());
        let (scatter, root) = (pooled(single, like), (count as f64).sqrt());
        let guess = [single, like].into_iter().filter_map(Scatter::deviation).fold(guess, f64::max);
        Self {
            count,
            freedom: scatter.freedom.max(1.0),
            guess: if like.freedom < MOST_ATTEMPTS as f64 { guess / root } else { f64::INFINITY },
            // Each pair has new workers, and one or two of those can be unlucky.
            can_prove: count >= QUORUM,
            ..Self::normal(drop, scatter.deviation().unwrap_or(f64::INFINITY) / root)
        }
    }

    /// The scatter `among` a family's members misses what disturbs them all at once, so it never narrows that of the
    /// family's own rounds.
    pub fn of_family(drops: &[f64], among: Scatter, guess: f64) -> Self {
        let (estimate, of_rounds) = (Self::of_pairs(drops, among, guess), trimmed(drops).1.deviation().unwrap_or(0.0));
        Self { error: estimate.error.max(of_rounds / (drops.len() as f64).sqrt()), ..estimate }
    }

    pub fn error_or_guess(self) -> f64 {
        if self.error.is_finite() { self.error } else { self.guess }
    }

    /// How far the true drop may lie from this one, with the rarity of so many normal deviations.
    pub fn margin(self, deviations: f64) -> f64 {
        (self.error * student(deviations, self.freedom)).min(self.guess * student(deviations, BORROWED_FREEDOM))
    }

    /// The change from which on more pairs are worth their time. Two or three pairs can disagree by chance, and
    /// Student's t would then give up a change that all of them show.
    pub fn worth_following(self) -> f64 {
        if self.count > 1 { Self::WORTH_FOLLOWING * self.error_or_guess() } else { self.margin(Self::WORTH_FOLLOWING) }
    }

    /// Whether the sides surely differ, in either direction.
    pub fn is_proven(self, proof: f64) -> bool {
        self.can_prove && self.drop.abs() > self.error * student(proof, self.freedom)
    }

    /// `was` is the reference's score, and `detectable` the smallest true drop that would not have got by.
    pub fn comparison(self, was: f64, unit: Unit, detectable: f64) -> Comparison {
        let [was, is] = [was, was - self.drop].map(|score| unit.speed(score.exp()));
        let margin = self.margin(BOUND).min(WIDEST_MARGIN);
        let interval = [self.drop - margin, self.drop + margin].map(share);
        let detectable = share(detectable.min(WIDEST_MARGIN));
        Comparison { was, is, drop: share(self.drop), interval, detectable, was_median: None }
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
        assert!(Estimate::of_pairs(&rounds, among, 0.0).is_proven(4.0));
        assert!(!Estimate::of_family(&rounds, among, 0.0).is_proven(4.0));
    }

    #[test]
    fn a_guess_proves_nothing_and_neither_do_quiet_neighbours_of_a_noisy_link() {
        let is_proven = |drops: &[f64], like| Estimate::of_pairs(drops, like, 0.001).is_proven(4.0);
        let quiet = Scatter { squares: 1e-4, freedom: 100.0 };
        assert!(is_proven(&[0.1, 0.101, 0.099], quiet) && !is_proven(&[0.1, 0.101], quiet));
        assert!(!is_proven(&[0.1, 0.103, 0.097], Scatter::default()) && !is_proven(&[0.1, 0.12, 0.08], quiet));
    }
}
