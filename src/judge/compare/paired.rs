//! Runs against a reference that was measured beside them: each transfer alone, and each family together.

pub mod families;
pub mod transfers;

use std::collections::HashMap;

use itertools::Itertools;

use self::families::Families;
use self::transfers::TransferPairs;
use super::estimate::trimmed;
use super::{Bar, Estimate};
use crate::figures::{Figures, TransferIndex};
use crate::judge::evidence::{CONFIRMATION, FEWEST_GROSS, GROSS_MISS, MOST_ATTEMPTS};
use crate::judge::findings::{CaseNote, CaseVerdict, Decision, Finding, Regression, Versus};
use crate::judge::policy::Policy;
use crate::judge::waivers::Waivers;
use crate::model::family::Family;
use crate::model::margin::Margin;
use crate::model::units::Unit;
use crate::model::verdict::Comparison;
use crate::stats::{self, share};

/// An undecided transfer gets the first number of pairs, and up to the second while they have taken less than this time.
const MOST_PAIRS: [usize; 2] = [60, 1000];
const MOST_SECONDS: f64 = 30.0;

/// The transfers of a family together. Shares are fractions, and a negative drop is a gain.
pub struct FamilyVerdict {
    pub family: Family,
    pub transfers: usize,
    pub rounds: usize,
    pub drop: f64,
    pub interval: [f64; 2],
    /// The least that any member is allowed to drop.
    pub allowed: f64,
    /// The smallest change of all its members that would have stood out from the noise, and been followed up.
    pub detectable: f64,
    /// If it is proven to have moved as one: the members that did.
    pub moved: Vec<TransferIndex>,
}

pub struct PairedJudge<'j, 'a> {
    table: &'a Figures,
    waivers: &'j Waivers<'a>,
    pairs: Vec<TransferPairs>,
    /// The place in `pairs` of each transfer that has figures on both sides.
    places: HashMap<TransferIndex, usize>,
    estimates: Vec<[Estimate; 2]>,
    families: Families,
    proof: f64,
}

impl<'j, 'a> PairedJudge<'j, 'a> {
    /// Runs that are out of view are evidence too.
    pub fn new(table: &'a Figures, policy: &Policy, waivers: &'j Waivers<'a>) -> Self {
        let pairs = transfers::of(table, policy);
        // Each transfer is tested after every pair. Those tests overlap, and count as about so many separate ones.
        let (estimates, proof) = (transfers::estimates(&pairs), stats::bonferroni_bound(pairs.len() * MOST_ATTEMPTS));
        let families = families::find(&pairs, &estimates.iter().map(|[fast, _]| *fast).collect_vec(), proof);
        let places = pairs.iter().map(|transfer| transfer.index).zip(0..).collect();
        Self { table, waivers, pairs, places, estimates, families, proof }
    }

    /// `can_measure` says whether more pairs can still be had.
    pub fn judge(&self, place: usize, can_measure: bool, case: &mut CaseVerdict<'a>) {
        let figures = &self.table.runs[place];
        let Some(reference) = &figures.reference else { return };
        if let Some(flaw) = reference.flaws.first() {
            return case.findings.push(Finding::NoReference(flaw.clone()));
        }
        let most_pairs = MOST_PAIRS[usize::from(figures.seconds + reference.seconds < MOST_SECONDS)];
        for (position, transfer) in figures.run.transfers.iter().enumerate() {
            let at = self.places[&(place, position)];
            let (pairs, both @ [fast, _], family) = (&self.pairs[at], self.estimates[at], self.families.finding_of[at]);
            let (alone, shared) =
                (Bar::last(pairs.allowed, self.proof), family.map(|at| self.families.all[at].estimate));
            // A member takes its family's verdict, so that noise does not pick a few to be red.
            let limit = shared
                .map_or(0.0, |shared| shared.drop + fast.margin(self.proof))
                .clamp(alone.allowed, 2.0 * alone.allowed);
            let bar = Bar { limit, is_last: !can_measure || fast.count >= most_pairs, ..alone };
            let fails_together = shared.is_some_and(|shared| alone.is_exceeded_by(shared));
            let (decision, estimate) = if fails_together { (Decision::Regressed, fast) } else { bar.decide(both) };
            let may_have_gained = family.is_none() && -fast.drop > bar.allowed.max(fast.worth_following());
            let has_gained = may_have_gained && fast.is_proven(bar.proof);
            case.wants_pair |= decision == Decision::MeasureAgain
                || self.families.wanted.contains(&at)
                || (may_have_gained && !has_gained && fast.count < MOST_ATTEMPTS);

            let detectable = match decision {
                Decision::Inconclusive | Decision::MeasureAgain => bar.allowed.max(fast.margin(bar.proof)),
                _ => (limit + fast.margin(CONFIRMATION)).min(2.0 * bar.allowed),
            };
            let (was, _) = trimmed(&reference.scores(position)[usize::from(decision == Decision::MedianRegressed)]);
            let comparison = estimate.comparison(was, transfer.unit(), detectable);
            let (comparison, allowed) =
                (Comparison { was_median: reference.typical(position), ..comparison }, share(bar.allowed));
            if decision == Decision::Pass {
                case.findings.extend(often_slower(pairs));
                case.notes.extend(has_gained.then_some(CaseNote::FasterThanReference(position)));
            }
            let family_drop =
                shared.filter(|_| fails_together || decision == Decision::Pass).map(|shared| share(shared.drop));
            let loss = (decision != Decision::Pass).then(|| {
                let noise = estimate.error_or_guess() * (estimate.count as f64).sqrt();
                let versus =
                    Versus::Reference { pairs: estimate.count, noise, family: family.filter(|_| fails_together) };
                let drop = family_drop.unwrap_or(comparison.drop);
                let waiver = self.waivers.status(pairs.index, None, figures.typical(position).unwrap_or(0.0), drop);
                Regression { position, decision, allowed, comparison, versus, waiver }
            });
            let own = decision.margin(position, transfer, comparison, allowed);
            let margin = family_drop.map_or(own, |drop| {
                let together = Margin::of_drop(own.key, position, transfer.unit(), own.figure, drop, allowed);
                Margin { family_drop, ..together.by(own.figure_kind) }
            });
            case.note_comparison(margin, loss);
            case.against.push(comparison);
        }
    }

    /// The widest first.
    pub fn families(&self) -> Vec<FamilyVerdict> {
        let verdicts = self.families.all.iter().enumerate().map(|(number, whole)| {
            let moved = whole.members.iter().filter(|at| self.families.finding_of[**at] == Some(number));
            let Comparison { drop, interval, detectable, .. } =
                whole.estimate.comparison(0.0, Unit::GbPerS, whole.detectable);
            let (transfers, rounds, moved) =
                (whole.members.len(), whole.estimate.count, moved.map(|at| self.pairs[*at].index));
            FamilyVerdict {
                family: whole.family,
                transfers,
                rounds,
                drop,
                interval,
                allowed: share(whole.allowed),
                detectable,
                moved: moved.collect(),
            }
        });
        verdicts.collect()
    }
}

/// The trimmed mean sets a few far slower pairs aside. Where they are all the candidate's, a reader must hear of them.
fn often_slower<'a>(pairs: &TransferPairs) -> Option<Finding<'a>> {
    let gross = |sign: f64| pairs.drops[0].iter().filter(|drop| share(sign * **drop) >= GROSS_MISS).count();
    let (position, count, pairs) = (pairs.index.1, gross(1.0), pairs.drops[0].len());
    (count >= FEWEST_GROSS + 2 * gross(-1.0)).then_some(Finding::OftenSlower { position, count, pairs })
}
