//! The sequential rule for pairs. `docs/against.md` states it, and gives its measured error rates.

use super::estimate::PairedEstimate;
use super::families::{self, CLEAR_OF_LIMIT, FamilyEstimate, MOST_ROUNDS};
use super::transfers::{self, TransferPairs};
use crate::judge::regression::Decision;
use crate::stats::{self, BOUND};

/// An undecided transfer gets the first number of pairs, and up to the second while they have taken less than this time.
const MOST_PAIRS: [usize; 2] = [60, 1000];
const MOST_SECONDS: f64 = 30.0;
/// Each transfer is tested after every pair. Those tests overlap, and count as about so many separate ones.
const TESTS_PER_TRANSFER: usize = 10;
/// Normal deviations by which a drop must be under twice the allowed one to pass early.
const CLEARANCE: f64 = 3.4;
/// Only a noisy transfer needs this many pairs. Fewer deviations then clear it, which halves the pairs that it takes.
const MANY_PAIRS: usize = 5;
const CLEARANCE_OF_MANY: f64 = 2.6;
/// A drop that equals its limit meets it, although the way through milliseconds may have cost it some digits.
const ROUNDING: f64 = 1e-5;

/// What became of one transfer.
#[derive(Debug, Clone, Copy)]
pub struct Ruling {
    pub decision: Decision,
    /// The one that decided.
    pub estimate: PairedEstimate,
    /// The finding that it moved with, by its place among the families.
    pub family: Option<usize>,
    /// The smallest true drop that would not have got by, as a logarithm.
    pub detectable: f64,
    /// Whether it is proven to be faster by more than the allowed drop, apart from any family.
    pub has_gained: bool,
    pub wants_pair: bool,
}

pub struct Rulings {
    pub transfers: Vec<Ruling>,
    /// The widest first.
    pub families: Vec<FamilyEstimate>,
}

fn clearance(estimate: PairedEstimate) -> f64 {
    if estimate.pairs < MANY_PAIRS { CLEARANCE } else { CLEARANCE_OF_MANY }
}

/// `limit` is the allowed drop, or more for the member of a family whose change is allowed.
fn decide([fast, median]: [PairedEstimate; 2], allowed: f64, limit: f64, proof: f64, is_last: bool) -> Decision {
    let is_over = |own: PairedEstimate| own.drop > limit + ROUNDING;
    let has_regressed = |own: PairedEstimate| {
        is_over(own) && own.is_proven(proof) && (is_last || own.drop > limit + own.margin(CLEAR_OF_LIMIT))
    };
    let worst = fast.drop + fast.margin(if is_last { BOUND } else { clearance(fast) });
    let is_cleared = !is_over(fast) && worst <= 2.0 * allowed + ROUNDING;
    let is_median_suspicious = is_over(median) && median.drop > median.margin(CLEAR_OF_LIMIT);
    if has_regressed(fast) {
        Decision::Regressed
    } else if has_regressed(median) {
        Decision::MedianRegressed
    } else if is_cleared && (is_last || !is_median_suspicious) {
        Decision::Pass
    } else if is_last {
        Decision::Inconclusive
    } else {
        Decision::MeasureAgain
    }
}

/// The more transfers there are, the more it takes to prove a change. `can_measure` says whether more pairs can
/// still be had.
pub fn rule(all: &[TransferPairs], can_measure: bool) -> Rulings {
    let (estimates, proof) = (transfers::estimates(all), stats::bonferroni_bound(all.len() * TESTS_PER_TRANSFER));
    let singles: Vec<PairedEstimate> = estimates.iter().map(|[fast, _]| *fast).collect();
    let families = families::find(all, &singles, proof);
    let ruling = |(at, both @ [fast, median]): (usize, [PairedEstimate; 2])| {
        let (allowed, family) = (all[at].allowed, families.finding_of[at]);
        let shared = family.map(|number| families.all[number].estimate.drop);
        // A member takes its family's verdict, so that noise does not pick a few to be red.
        let limit = shared.map_or(allowed, |drop| (drop + fast.margin(proof)).clamp(allowed, 2.0 * allowed));
        let has_all_pairs = fast.pairs >= MOST_PAIRS[usize::from(all[at].seconds < MOST_SECONDS)];
        let decision = match shared {
            Some(drop) if drop > allowed + ROUNDING => Decision::Regressed,
            _ => decide(both, allowed, limit, proof, !can_measure || has_all_pairs),
        };
        let may_have_gained = family.is_none() && -fast.drop > allowed.max(fast.worth_following());
        let has_gained = may_have_gained && fast.is_proven(proof);
        let wants_pair = decision == Decision::MeasureAgain
            || families.wanted.contains(&at)
            || (may_have_gained && !has_gained && fast.pairs < MOST_ROUNDS);
        let detectable = match decision {
            Decision::Inconclusive | Decision::MeasureAgain => allowed.max(fast.margin(proof)),
            _ => (limit + fast.margin(CLEARANCE)).min(2.0 * allowed),
        };
        let estimate = if decision == Decision::MedianRegressed { median } else { fast };
        Ruling { decision, estimate, family, detectable, has_gained, wants_pair }
    };
    Rulings { transfers: estimates.into_iter().enumerate().map(ruling).collect(), families: families.all }
}
