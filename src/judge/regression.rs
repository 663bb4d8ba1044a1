//! The sequential rule: is a transfer slower than its baseline, given how much attempts differ? `docs/verdicts.md`
//! gives its measured error rates. All scores are logarithms of speed.

use std::collections::HashMap;

use itertools::Itertools;

use crate::figures::RunFigures;
use crate::model::identity::likeness;
use crate::model::location::ExecutorKind;
use crate::model::machine::Machine;
use crate::model::units::Unit;
use crate::model::verdict::Comparison;
use crate::stats::{self, BOUND, Scatter, logarithm, share};

/// With fewer attempts behind a case, its own spread says too little.
pub const ENOUGH_ATTEMPTS: usize = 5;
const MOST_ATTEMPTS: usize = 10;
/// One or two attempts can be a disturbance that passes.
const FEWEST_TO_FAIL: usize = 3;
/// Standard errors that prove a drop. So many, because a suite makes hundreds of such tests.
const PROOF: f64 = 4.0;
/// Standard errors that make the median worth another look, and by which a drop must be too large to fail early.
const SUSPICION: f64 = 2.0;
/// Attempts are seconds apart, and a host wanders further over minutes: by up to so many of their deviations. More
/// attempts do not average that out.
const WANDER: f64 = 3.5;
/// A link whose attempts agree within this deviation is taken to be left alone. A CPU never is, since everything on the
/// host shares it.
const QUIET: f64 = 0.025;
/// How many attempts' worth of say the like transfers have in a transfer's spread.
const WEIGHT_OF_LIKE: f64 = 10.0;
/// The samples within an attempt understate the spread between attempts about this much.
const BETWEEN_OVER_WITHIN: f64 = 5.0;
/// An outlier is at least this far from the median of its side, and `PROOF` robust deviations too.
const NEAREST_OUTLIER: f64 = 0.05;
/// More outliers than one in so many are how the link behaves.
const ATTEMPTS_PER_OUTLIER: usize = 4;

/// An attempt that is slower by this share is no noise, and so many of them are no passing disturbance.
pub const GROSS_MISS: f64 = 0.25;
pub const FEWEST_GROSS: usize = 2;
const ROUNDS_PER_GROSS: usize = 100;

/// Whether so few of the rounds can be chance.
pub fn is_rare(count: usize, rounds: usize) -> bool {
    count * ROUNDS_PER_GROSS < rounds
}

/// Whether so many gross misses in so many rounds fail a case.
pub fn is_recurring(gross_misses: usize, rounds: usize) -> bool {
    gross_misses >= FEWEST_GROSS && !is_rare(gross_misses, rounds)
}

/// The scores without the few that a passing disturbance spoiled.
fn steady(scores: &[f64]) -> Vec<f64> {
    let (centre, farthest) = (stats::median(scores), NEAREST_OUTLIER.max(PROOF * stats::robust_deviation(scores)));
    let distance = |score: &f64| (score - centre).abs();
    let is_often_far_slower =
        scores.iter().filter(|score| share(centre - **score) >= GROSS_MISS).count() >= FEWEST_GROSS;
    let outliers = scores.iter().filter(|score| distance(score) > farthest && !is_often_far_slower).count();
    let kept = scores.len() - outliers.min(scores.len() / ATTEMPTS_PER_OUTLIER);
    scores.iter().copied().sorted_by(|a, b| distance(a).total_cmp(&distance(b))).take(kept).collect()
}

/// Of the fast figures, and of the medians.
pub fn scatter_of(figures: &RunFigures, position: usize) -> [Scatter; 2] {
    figures.scores(position).map(|scores| Scatter::of(&steady(&scores)))
}

/// As `scatter_of`, over all transfers of these cases that have the same `likeness`.
pub fn scatter_of_like<'a>(
    cases: impl Iterator<Item = &'a RunFigures>,
    machine: &Machine,
) -> HashMap<String, [Scatter; 2]> {
    let keyed = cases.flat_map(|case| {
        let transfers = case.run.transfers.iter().enumerate();
        transfers
            .map(|(position, transfer)| (likeness(transfer, &case.run.options, machine), scatter_of(case, position)))
    });
    keyed.into_grouping_map().reduce(|sum, _, own| [sum[0] + own[0], sum[1] + own[1]])
}

/// Of the fast figures, and of the medians. `others` is the scatter of like transfers.
pub fn estimates(was: &RunFigures, is: &RunFigures, position: usize, others: [Scatter; 2]) -> [Estimate; 2] {
    let (baseline, candidate) = (was.scores(position), is.scores(position));
    let within =
        was.columns[position].iter().chain(&is.columns[position]).map(|figure| figure.error).fold(0.0, f64::max);
    let quiet = if was.run.transfers[position].route.exe.kind == ExecutorKind::Cpu { 0.0 } else { QUIET };
    [0, 1].map(|at| Estimate::new(&baseline[at], &candidate[at], others[at], within, quiet))
}

#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    was: f64,
    drop: f64,
    error: f64,
    wander: f64,
    attempts: usize,
    /// How many of those attempts were set aside for being slow.
    pub outliers: usize,
    knows_spread: bool,
    /// Whether enough attempts show the drop that no chance run of disturbances explains it.
    is_consistent: bool,
}

impl Estimate {
    fn new(baseline: &[f64], candidate: &[f64], others: Scatter, within: f64, quiet: f64) -> Self {
        let (old, new) = (steady(baseline), steady(candidate));
        let weight = others.freedom.min(WEIGHT_OF_LIKE);
        let others = Scatter { squares: weight * others.deviation().unwrap_or(0.0).powi(2), freedom: weight };
        let deviation =
            (Scatter::of(&old) + Scatter::of(&new) + others).deviation().unwrap_or(BETWEEN_OVER_WITHIN * within);
        let (was, drop) = (stats::mean(&old), stats::mean(&old) - stats::mean(&new));
        // A healthy attempt cancels a slow one. A slow one in the baseline shows that the link does this, and cancels two.
        let slow = |scores: &[f64]| scores.iter().filter(|score| **score < was - drop / 2.0).count();
        let against = candidate.len() - slow(candidate) + 2 * slow(baseline);
        Self {
            was,
            drop,
            error: deviation * (1.0 / new.len() as f64 + 1.0 / old.len() as f64).sqrt(),
            wander: if deviation > quiet { WANDER * deviation } else { 0.0 },
            attempts: candidate.len(),
            outliers: candidate.iter().filter(|score| **score < stats::min(&new)).count(),
            knows_spread: baseline.len() >= ENOUGH_ATTEMPTS || candidate.len() >= FEWEST_TO_FAIL,
            is_consistent: slow(candidate) >= FEWEST_TO_FAIL + against,
        }
    }

    fn exceeds(self, allowed: f64, errors: f64) -> bool {
        self.drop > logarithm(allowed) + 1e-5 && self.drop > errors * self.error
    }

    fn is_proven(self, allowed: f64, is_last: bool) -> bool {
        let is_beyond_doubt = self.is_consistent && self.drop > logarithm(allowed) + SUSPICION * self.error;
        self.exceeds(allowed, PROOF) && self.drop > logarithm(allowed) + self.wander && (is_last || is_beyond_doubt)
    }

    pub fn comparison(self, unit: Unit, allowed: f64) -> Comparison {
        let [was, is] = [self.was, self.was - self.drop].map(|score| unit.speed(score.exp()));
        let interval = [-BOUND, BOUND].map(|errors| share(self.drop + errors * self.error));
        let detectable = share((logarithm(allowed) + self.wander).max(PROOF * self.error));
        Comparison { was, is, drop: share(self.drop), interval, detectable }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Pass,
    /// Proven on the fast end of the samples.
    Regressed,
    /// Proven on the median alone: slow only part of the time.
    MedianRegressed,
    MeasureAgain,
    Inconclusive,
}

impl Decision {
    pub fn is_proven_drop(self) -> bool {
        matches!(self, Self::Regressed | Self::MedianRegressed)
    }
}

/// With the estimate that decided.
pub fn decide([fast, median]: [Estimate; 2], allowed: f64, can_measure: bool) -> (Decision, Estimate) {
    let is_last = !can_measure || fast.attempts >= MOST_ATTEMPTS;
    // Within the allowed drop, and surely not at twice that.
    let is_cleared = !fast.exceeds(allowed, 0.0) && fast.drop + BOUND * fast.error <= 2.0 * logarithm(allowed) + 1e-5;
    let needs_no_more = fast.knows_spread && !median.exceeds(allowed, SUSPICION);
    if fast.is_proven(allowed, is_last) {
        (Decision::Regressed, fast)
    } else if median.is_proven(allowed, is_last) {
        (Decision::MedianRegressed, median)
    } else if is_cleared && (is_last || needs_no_more) {
        (Decision::Pass, fast)
    } else if is_last {
        (Decision::Inconclusive, fast)
    } else {
        (Decision::MeasureAgain, fast)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(baseline: &[f64], candidate: &[f64]) -> Estimate {
        let logarithms = |rates: &[f64]| rates.iter().map(|rate| rate.ln()).collect_vec();
        Estimate::new(&logarithms(baseline), &logarithms(candidate), Scatter::default(), 0.0, super::QUIET)
    }

    fn decision(baseline: &[f64], candidate: &[f64]) -> Decision {
        decide([estimate(baseline, candidate); 2], 0.05, true).0
    }

    const QUIET: [f64; 5] = [99.0, 101.0, 100.0, 100.5, 99.5];
    const NOISY: [f64; 5] = [70.0, 130.0, 100.0, 115.0, 85.0];

    #[test]
    fn a_drop_needs_three_attempts_and_health_only_one() {
        assert_eq!(decision(&QUIET, &[98.0]), Decision::Pass);
        assert_eq!(decision(&QUIET, &[90.0, 90.0]), Decision::MeasureAgain);
        assert_eq!(decision(&QUIET, &[90.0, 90.0, 90.0]), Decision::Regressed);
        assert_eq!(decision(&QUIET, &[50.0, 100.0, 100.0]), Decision::MeasureAgain);
    }

    #[test]
    fn a_burst_neither_fails_a_healthy_link_nor_hides_a_slow_one() {
        assert_eq!(decision(&[100.0; 20], &[80.0, 80.0, 100.0]), Decision::MeasureAgain);
        assert_eq!(decision(&QUIET, &[80.0, 100.0, 100.0, 100.0]), Decision::Pass);
        assert_eq!(decision(&[80.0, 99.0, 101.0, 100.0, 100.0], &[90.0; 5]), Decision::Regressed);
        assert_ne!(
            decision(&QUIET, &[50.0, 50.0, 50.0, 50.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]),
            Decision::Pass
        );
    }

    #[test]
    fn noise_ends_inconclusive_rather_than_either_way() {
        assert_eq!(decision(&NOISY, &[100.0]), Decision::MeasureAgain);
        assert_eq!(decision(&NOISY, &[88.0; 10]), Decision::Inconclusive);
    }

    #[test]
    fn a_drop_that_the_host_could_have_wandered_is_inconclusive() {
        let restless = [96.0, 104.0, 100.0, 103.0, 97.0].repeat(2);
        let slower = |factor: f64| restless.iter().map(|rate| rate * factor).collect_vec();
        assert_eq!(decision(&restless, &slower(0.9)), Decision::Inconclusive);
        assert_eq!(decision(&restless, &slower(0.8)), Decision::Regressed);
    }

    #[test]
    fn a_thin_baseline_waits_for_the_candidate_to_show_the_spread() {
        assert_eq!(decision(&[100.0], &[100.0]), Decision::MeasureAgain);
        assert_eq!(decision(&[100.0], &[100.0, 101.0, 99.0]), Decision::Pass);
    }

    #[test]
    fn slowness_for_part_of_the_time_is_caught_on_the_median() {
        let decision = |count| decide([100.0, 75.0].map(|rate| estimate(&QUIET, &vec![rate; count])), 0.05, true).0;
        assert_eq!([1, 3].map(decision), [Decision::MeasureAgain, Decision::MedianRegressed]);
    }
}
