//! Estimates a drop against stored figures, from how much attempts differ.

use std::collections::HashMap;

use itertools::Itertools;

use super::estimate::{BETWEEN_OVER_WITHIN, VALUES_PER_OUTLIER, pooled};
use super::{Bar, Estimate};
use crate::figures::RunFigures;
use crate::judge::evidence::{ENOUGH, FEWEST_GROSS, GROSS_MISS, MOST_ATTEMPTS, PROOF, QUORUM, WIDEST_NOISE};
use crate::judge::findings::Decision;
use crate::model::identity::likeness;
use crate::model::location::ExecutorKind;
use crate::model::machine::Machine;
use crate::model::verdict::Comparison;
use crate::stats::{self, Scatter, logarithm, share};

/// Attempts are seconds apart, and a host wanders further over minutes: by up to so many of their deviations.
const WANDER: f64 = 3.5;
/// A link whose attempts agree within this deviation is taken to be left alone. A CPU never is, since everything on the
/// host shares it.
const QUIET: f64 = 0.025;

/// The scores without the few that a passing disturbance spoiled.
fn steady(scores: &[f64]) -> Vec<f64> {
    let (centre, farthest) = (stats::median(scores), WIDEST_NOISE.max(PROOF * stats::robust_deviation(scores)));
    let distance = |score: &f64| (score - centre).abs();
    let is_often_far_slower =
        scores.iter().filter(|score| share(centre - **score) >= GROSS_MISS).count() >= FEWEST_GROSS;
    let outliers = scores.iter().filter(|score| distance(score) > farthest && !is_often_far_slower).count();
    let kept = scores.len() - outliers.min(scores.len() / VALUES_PER_OUTLIER);
    scores.iter().copied().sorted_by(|a, b| distance(a).total_cmp(&distance(b))).take(kept).collect()
}

/// How many of a transfer's attempts are set aside for being slow.
pub fn disturbed(figures: &RunFigures, position: usize) -> usize {
    let [scores, _] = figures.scores(position);
    let slowest = stats::min(&steady(&scores));
    scores.iter().filter(|score| **score < slowest).count()
}

/// With the baseline's score. `guess` is the deviation if nothing else tells it.
fn estimate(baseline: &[f64], candidate: &[f64], like: Scatter, guess: f64, quiet: f64) -> (f64, Estimate) {
    let (old, new) = (steady(baseline), steady(candidate));
    let deviation = pooled(Scatter::of(&old) + Scatter::of(&new), like).deviation().unwrap_or(guess);
    let (was, drop) = (stats::mean(&old), stats::mean(&old) - stats::mean(&new));
    // A healthy attempt cancels a slow one. A slow one in the baseline shows that the link does this, and cancels two.
    let slow = |scores: &[f64]| scores.iter().filter(|score| **score < was - drop / 2.0).count();
    let against = candidate.len() - slow(candidate) + 2 * slow(baseline);
    let estimate = Estimate {
        count: candidate.len(),
        wander: if deviation > quiet { WANDER * deviation } else { 0.0 },
        knows_spread: baseline.len() >= ENOUGH || candidate.len() >= QUORUM,
        // A host that wanders can be slow for a few seconds, so it gets all its attempts.
        is_consistent: deviation <= quiet && slow(candidate) >= QUORUM + against,
        ..Estimate::normal(drop, deviation * (1.0 / new.len() as f64 + 1.0 / old.len() as f64).sqrt())
    };
    (was, estimate)
}

/// The scatter of the fast figures and of the medians, over the stored transfers that are alike.
pub struct LikeTransfers(HashMap<String, [Scatter; 2]>);

fn likeness_of(figures: &RunFigures, position: usize) -> String {
    likeness(&figures.run.transfers[position], &figures.run.options, &Machine::default())
}

fn scatter_of(figures: &RunFigures, position: usize) -> [Scatter; 2] {
    figures.scores(position).map(|scores| Scatter::of(&steady(&scores)))
}

impl LikeTransfers {
    pub fn new<'a>(cases: impl Iterator<Item = &'a RunFigures>) -> Self {
        let keyed =
            cases.flat_map(|case| (0..case.columns.len()).map(|at| (likeness_of(case, at), scatter_of(case, at))));
        Self(keyed.into_grouping_map().reduce(|sum, _, more| [sum[0] + more[0], sum[1] + more[1]]))
    }

    /// One transfer of `is` against `was`, which is among the stored cases and has its transfers in the same order.
    pub fn compare(
        &self,
        [was, is]: [&RunFigures; 2],
        position: usize,
        allowed: f64,
        can_measure: bool,
    ) -> (Decision, Comparison) {
        let (transfer, baseline, candidate) = (&is.run.transfers[position], was.scores(position), is.scores(position));
        let (like, single) = (self.0[&likeness_of(was, position)], scatter_of(was, position));
        let within = was.columns[position].iter().chain(&is.columns[position]).map(|figure| figure.error);
        let guess = BETWEEN_OVER_WITHIN * within.fold(0.0, f64::max);
        let quiet = if transfer.route.exe.kind == ExecutorKind::Cpu { 0.0 } else { QUIET };
        let [fast, median] =
            [0, 1].map(|at| estimate(&baseline[at], &candidate[at], like[at] - single[at], guess, quiet));
        let bar =
            Bar { is_last: !can_measure || fast.1.count >= MOST_ATTEMPTS, ..Bar::last(logarithm(allowed), PROOF) };
        let (decision, estimate) = bar.decide([fast.1, median.1]);
        let (score, _) = if decision == Decision::MedianRegressed { median } else { fast };
        let detectable = (bar.limit + estimate.wander).max(PROOF * estimate.error);
        let comparison = estimate.comparison(score, transfer.unit(), detectable);
        (decision, Comparison { was_median: was.typical(position), ..comparison })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decision(baseline: &[f64], candidate: &[f64]) -> Decision {
        let [baseline, candidate] = [baseline, candidate].map(|rates| rates.iter().map(|rate| rate.ln()).collect_vec());
        let (_, estimate) = estimate(&baseline, &candidate, Scatter::default(), 0.0, QUIET);
        Bar { is_last: candidate.len() >= MOST_ATTEMPTS, ..Bar::last(logarithm(0.05), PROOF) }.decide([estimate; 2]).0
    }

    fn quiet(candidate: &[f64]) -> Decision {
        decision(&[99.0, 101.0, 100.0, 100.5, 99.5], candidate)
    }

    #[test]
    fn a_drop_needs_three_attempts_and_health_only_one() {
        assert_eq!([quiet(&[98.0]), quiet(&[90.0; 3])], [Decision::Pass, Decision::Regressed]);
        assert_eq!([quiet(&[90.0; 2]), quiet(&[50.0, 100.0, 100.0])], [Decision::MeasureAgain; 2]);
    }

    #[test]
    fn a_burst_neither_fails_a_healthy_link_nor_hides_a_slow_one() {
        assert_eq!(decision(&[100.0; 20], &[80.0, 80.0, 100.0]), Decision::MeasureAgain);
        assert_eq!(quiet(&[80.0, 100.0, 100.0, 100.0, 100.0]), Decision::Pass);
        assert_eq!(decision(&[80.0, 99.0, 101.0, 100.0, 100.0], &[90.0; 5]), Decision::Regressed);
        assert_ne!(quiet(&[[50.0; 4].as_slice(), &[100.0; 6]].concat()), Decision::Pass);
    }

    #[test]
    fn a_drop_that_noise_or_wander_could_explain_is_inconclusive() {
        let (noisy, restless) = ([70.0, 130.0, 100.0, 115.0, 85.0], [96.0, 104.0, 100.0, 103.0, 97.0].repeat(2));
        assert_eq!(
            [decision(&noisy, &[100.0]), decision(&noisy, &[88.0; 10])],
            [Decision::MeasureAgain, Decision::Inconclusive]
        );
        let slower = |factor: f64| decision(&restless, &restless.iter().map(|rate| rate * factor).collect_vec());
        assert_eq!([0.9, 0.8].map(slower), [Decision::Inconclusive, Decision::Regressed]);
        assert_eq!(decision(&restless, &[80.0; 3]), Decision::MeasureAgain);
    }

    #[test]
    fn a_thin_baseline_waits_for_the_candidate_to_show_the_spread() {
        assert_eq!(decision(&[100.0], &[100.0]), Decision::MeasureAgain);
        assert_eq!(decision(&[100.0], &[100.0, 101.0, 99.0]), Decision::Pass);
    }
}
