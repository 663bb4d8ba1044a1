//! The sequential rule: is a transfer slower than its baseline, given how much attempts differ? `docs/verdicts.md`
//! gives its measured error rates. All values are logarithms of speed.

use crate::stats::{self, Scatter};

const MOST_ATTEMPTS: usize = 10;
/// One or two attempts can be a disturbance that passes.
const FEWEST_TO_FAIL: usize = 3;
/// Standard errors that prove a drop. So many, because a suite makes hundreds of such tests.
const PROOF: f64 = 4.0;
/// Standard errors that make the median worth another look.
const SUSPICION: f64 = 2.0;
/// Standard errors of a one-sided 95% bound.
const BOUND: f64 = 1.645;
/// How many attempts' worth of say the like transfers have in a transfer's spread.
const WEIGHT_OF_LIKE: f64 = 10.0;
/// The samples within an attempt understate the spread between attempts about this much.
const BETWEEN_OVER_WITHIN: f64 = 5.0;

pub struct Sides {
    pub baseline: Vec<f64>,
    pub candidate: Vec<f64>,
}

impl Sides {
    fn trusts_baseline(&self) -> bool {
        self.baseline.len() >= crate::baseline::ENOUGH_ATTEMPTS
    }

    pub fn scatter(&self) -> Scatter {
        Scatter::of(&self.baseline) + Scatter::of(&self.candidate)
    }

    /// `like` is the scatter of all like transfers, this one included. `within` is the error within one attempt.
    pub fn estimate(&self, like: Scatter, within: f64) -> Estimate {
        let own = self.scatter();
        let weight = (like.freedom - own.freedom).min(WEIGHT_OF_LIKE);
        let others_variance =
            if weight > 0.0 { (like.squares - own.squares).max(0.0) / (like.freedom - own.freedom) } else { 0.0 };
        let pooled = own + Scatter { squares: weight * others_variance, freedom: weight };
        let (attempts, stored) = (self.candidate.len(), self.baseline.len());
        let deviation = pooled.deviation().unwrap_or(BETWEEN_OVER_WITHIN * within);
        Estimate {
            drop: stats::mean(&self.baseline) - stats::mean(&self.candidate),
            error: deviation * (1.0 / attempts as f64 + 1.0 / stored as f64).sqrt(),
            attempts,
            knows_spread: self.trusts_baseline() || attempts >= FEWEST_TO_FAIL,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    pub drop: f64,
    pub error: f64,
    attempts: usize,
    knows_spread: bool,
}

/// A drop in logarithms, as a share of the baseline.
pub fn share(drop: f64) -> f64 {
    1.0 - (-drop).exp()
}

fn logarithm(share: f64) -> f64 {
    -(1.0 - share).ln()
}

impl Estimate {
    fn exceeds(self, allowed: f64, errors: f64) -> bool {
        self.drop > logarithm(allowed) + 1e-5 && self.drop > errors * self.error
    }

    /// The 90% interval of the drop, as shares.
    pub fn interval(self) -> [f64; 2] {
        [-BOUND, BOUND].map(|errors| share(self.drop + errors * self.error))
    }

    /// The smallest drop that would have failed, as a share.
    pub fn detectable(self, allowed: f64) -> f64 {
        allowed.max(share(PROOF * self.error))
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

pub fn decide(fast: Estimate, median: Estimate, allowed: f64, can_measure: bool) -> Decision {
    let is_last = !can_measure || fast.attempts >= MOST_ATTEMPTS;
    if is_last || fast.attempts >= FEWEST_TO_FAIL {
        if fast.exceeds(allowed, PROOF) {
            return Decision::Regressed;
        }
        if median.exceeds(allowed, PROOF) {
            return Decision::MedianRegressed;
        }
    }
    // Within the allowed drop, and surely not at twice that.
    let is_cleared = !fast.exceeds(allowed, 0.0) && fast.drop + BOUND * fast.error <= 2.0 * logarithm(allowed) + 1e-5;
    match (is_cleared, is_last) {
        (true, true) => Decision::Pass,
        (true, false) if fast.knows_spread && !median.exceeds(allowed, SUSPICION) => Decision::Pass,
        (false, true) => Decision::Inconclusive,
        (_, false) => Decision::MeasureAgain,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(baseline: &[f64], candidate: &[f64]) -> Estimate {
        let logarithms = |rates: &[f64]| rates.iter().map(|rate| rate.ln()).collect();
        let sides = Sides { baseline: logarithms(baseline), candidate: logarithms(candidate) };
        sides.estimate(sides.scatter(), 0.0)
    }

    fn decision(baseline: &[f64], candidate: &[f64]) -> Decision {
        decide(estimate(baseline, candidate), estimate(baseline, candidate), 0.05, true)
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
    fn noise_ends_inconclusive_rather_than_either_way() {
        assert_eq!(decision(&NOISY, &[100.0]), Decision::MeasureAgain);
        assert_eq!(decision(&NOISY, &[88.0; 10]), Decision::Inconclusive);
    }

    #[test]
    fn a_thin_baseline_waits_for_the_candidate_to_show_the_spread() {
        assert_eq!(decision(&[100.0], &[100.0]), Decision::MeasureAgain);
        assert_eq!(decision(&[100.0], &[100.0, 101.0, 99.0]), Decision::Pass);
    }

    #[test]
    fn slowness_for_part_of_the_time_is_caught_on_the_median() {
        let (healthy, slow) =
            (|count| estimate(&QUIET, &vec![100.0; count]), |count| estimate(&QUIET, &vec![75.0; count]));
        assert_eq!(decide(healthy(1), slow(1), 0.05, true), Decision::MeasureAgain);
        assert_eq!(decide(healthy(3), slow(3), 0.05, true), Decision::MedianRegressed);
    }
}
