//! The one sequential rule: is a transfer slower than its reference? The reference may be stored, measured beside it,
//! other hosts, or its own start. `docs/verdicts.md` states the rule. Drops are differences of logarithms of speed.

pub mod baseline;
mod estimate;
pub mod paired;
pub mod stored;

pub use self::estimate::Estimate;
use super::evidence::{CONFIRMATION, ENOUGH, SUSPICION};
use super::findings::Decision;
use crate::stats::BOUND;

/// A drop that equals its limit meets it, although the way through milliseconds may have cost it some digits.
const ROUNDING: f64 = 1e-5;
/// Only a noisy transfer gets many attempts. Clearing it by fewer standard errors then halves the number that it takes.
const CLEARANCE: f64 = 2.6;

/// What a drop is held to.
#[derive(Debug, Clone, Copy)]
pub struct Bar {
    pub allowed: f64,
    /// The allowed drop, or more for the member of a family whose change is allowed.
    pub limit: f64,
    /// The standard errors that prove a drop.
    pub proof: f64,
    /// Whether there will be no further attempt.
    pub is_last: bool,
}

impl Bar {
    pub fn last(allowed: f64, proof: f64) -> Self {
        Self { allowed, limit: allowed, proof, is_last: true }
    }

    pub fn is_exceeded_by(self, estimate: Estimate) -> bool {
        estimate.drop > self.limit + ROUNDING
    }

    /// Whether it is over the limit, and may well be more than noise.
    pub fn suspects(self, estimate: Estimate) -> bool {
        self.is_exceeded_by(estimate) && estimate.drop > estimate.margin(SUSPICION)
    }

    pub fn fails(self, estimate: Estimate) -> bool {
        let is_beyond_doubt = estimate.is_consistent && estimate.drop > self.limit + estimate.margin(SUSPICION);
        estimate.drop > self.limit + estimate.wander + ROUNDING
            && estimate.is_proven(self.proof)
            && (self.is_last || is_beyond_doubt)
    }

    /// Whether it is within the limit, and surely not at twice the allowed drop.
    fn clears(self, estimate: Estimate) -> bool {
        let early = if estimate.count < ENOUGH { CONFIRMATION } else { CLEARANCE };
        let worst = estimate.drop + estimate.margin(if self.is_last { BOUND } else { early });
        !self.is_exceeded_by(estimate) && worst <= 2.0 * self.allowed + ROUNDING
    }

    /// From the estimates at the fast end of the samples and at their median, with the one that decided.
    pub fn decide(self, [fast, median]: [Estimate; 2]) -> (Decision, Estimate) {
        if self.fails(fast) {
            (Decision::Regressed, fast)
        } else if self.fails(median) {
            (Decision::MedianRegressed, median)
        } else if self.clears(fast) && (self.is_last || (fast.knows_spread && !self.suspects(median))) {
            (Decision::Pass, fast)
        } else if self.is_last {
            (Decision::Inconclusive, fast)
        } else {
            (Decision::MeasureAgain, fast)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Decision::*;

    #[test]
    fn a_drop_passes_or_fails_only_where_its_error_allows() {
        for (drop, error, early, last) in [
            (0.04, 0.01, Pass, Pass),
            (0.04, 0.03, MeasureAgain, Pass),
            (0.04, 0.05, MeasureAgain, Inconclusive),
            (0.06, 0.01, MeasureAgain, Regressed),
            (0.08, 0.01, Regressed, Regressed),
            (0.11, 0.03, MeasureAgain, Inconclusive),
        ] {
            let decision =
                |is_last| Bar { is_last, ..Bar::last(0.05, 4.0) }.decide([Estimate::normal(drop, error); 2]).0;
            assert_eq!([false, true].map(decision), [early, last], "{drop} and {error}");
        }
    }

    #[test]
    fn slowness_for_part_of_the_time_is_caught_on_the_median() {
        let decision = |error| {
            Bar { is_last: false, ..Bar::last(0.05, 4.0) }
                .decide([(0.0, 0.01), (0.25, error)].map(|(drop, error)| Estimate::normal(drop, error)))
                .0
        };
        assert_eq!([0.1, 0.01].map(decision), [MeasureAgain, MedianRegressed]);
    }
}
