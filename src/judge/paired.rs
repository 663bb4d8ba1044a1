//! Runs against a reference that was measured beside them: each transfer alone, and each family together.

mod estimate;
mod families;
mod rule;
mod transfers;

use std::collections::HashMap;

use itertools::Itertools;

use self::estimate::{PairedEstimate, trimmed};
use self::rule::{Ruling, Rulings};
use self::transfers::TransferPairs;
use super::findings::{CaseNote, CaseVerdict, Finding, Regression, Versus};
use super::policy::Policy;
use super::regression::{Decision, FEWEST_GROSS, GROSS_MISS};
use super::waivers::Waivers;
use crate::figures::{Figure, RunFigures};
use crate::figures::{Figures, TransferIndex};
use crate::model::attempt::Purpose;
use crate::model::family::Family;
use crate::model::identity::likeness;
use crate::model::margin::{LimitKey, Margin};
use crate::model::verdict::Comparison;
use crate::stats::{self, BOUND, logarithm, share};

/// The samples within the attempts of a pair understate its spread about this much.
const PAIR_OVER_SAMPLES: f64 = 3.0;
/// A margin is cut here, at a factor of about 150, so that its share is a finite number.
const WIDEST_MARGIN: f64 = 5.0;

/// The transfers of a family together. Shares are fractions, and a negative drop is a gain.
pub struct FamilyVerdict {
    pub family: Family,
    pub transfers: usize,
    pub rounds: usize,
    pub drop: f64,
    pub interval: [f64; 2],
    /// The smallest change of all its members that would have stood out from the noise, and been followed up.
    pub detectable: f64,
    /// If it is proven to have moved as one: the members that did.
    pub moved: Vec<TransferIndex>,
}

pub struct PairedJudge<'j, 'a> {
    table: &'a Figures,
    waivers: &'j Waivers<'a>,
    /// For each run that has figures on both sides, the place of its first transfer in `pairs`.
    firsts: HashMap<usize, usize>,
    pairs: Vec<TransferPairs>,
    rulings: Rulings,
}

fn interval(estimate: PairedEstimate) -> [f64; 2] {
    let margin = estimate.margin(BOUND).min(WIDEST_MARGIN);
    [share(estimate.drop - margin), share(estimate.drop + margin)]
}

fn pairs_of(table: &Figures, index: TransferIndex, sides: [&RunFigures; 2], policy: &Policy) -> TransferPairs {
    let (transfer, machine) = (table.transfer(index), &table.header.machine);
    let [candidate, reference] =
        sides.map(|side| side.columns[index.1].iter().filter(|half| half.purpose != Purpose::Retry));
    let halves = candidate.zip(reference).collect_vec();
    let drops = |figure: fn(&Figure) -> f64| {
        let score = |half: &Figure| transfer.unit().speed(figure(half)).ln();
        halves.iter().map(|(candidate, reference)| score(reference) - score(candidate)).collect()
    };
    let errors = halves.iter().map(|(candidate, reference)| candidate.error.hypot(reference.error)).collect_vec();
    TransferPairs {
        index,
        family: Family::of(transfer, machine),
        likeness: likeness(transfer, &sides[0].run.options, machine),
        drops: [drops(|figure| figure.fast), drops(|figure| figure.median)],
        guess: PAIR_OVER_SAMPLES * stats::median(&errors).max(0.0),
        allowed: logarithm(policy.allowed_drop(transfer)),
        seconds: sides[0].seconds + sides[1].seconds,
    }
}

impl<'j, 'a> PairedJudge<'j, 'a> {
    /// Runs that are out of view are evidence too. `can_measure` says whether more pairs can still be had.
    pub fn new(table: &'a Figures, policy: &Policy, waivers: &'j Waivers<'a>, can_measure: bool) -> Self {
        let (mut firsts, mut pairs) = (HashMap::new(), Vec::new());
        // A filter changes the order of the runs, which must not change even the last digit of a sum.
        for (place, candidate) in table.runs.iter().enumerate().sorted_by_key(|(_, figures)| &figures.run.id) {
            let Some(reference) = &candidate.reference else { continue };
            if candidate.flaws.is_empty() && reference.flaws.is_empty() {
                firsts.insert(place, pairs.len());
                let positions = 0..candidate.run.transfers.len();
                pairs.extend(positions.map(|at| pairs_of(table, (place, at), [candidate, reference], policy)));
            }
        }
        Self { table, waivers, firsts, rulings: rule::rule(&pairs, can_measure), pairs }
    }

    pub fn judge(&self, place: usize, case: &mut CaseVerdict<'a>) {
        let Some(reference) = &self.table.runs[place].reference else { return };
        let Some(first) = self.firsts.get(&place) else {
            return case.findings.extend(reference.flaws.first().cloned().map(Finding::NoReference));
        };
        for position in 0..self.table.runs[place].run.transfers.len() {
            let (pairs, ruling) = (&self.pairs[first + position], self.rulings.transfers[first + position]);
            let (Ruling { decision, family, .. }, allowed) = (ruling, share(pairs.allowed));
            // In an allowed change of its family, a transfer that does not pass stands alone.
            let shared = family.filter(|number| self.rulings.families[*number].estimate.drop > pairs.allowed);
            let comparison = self.comparison(pairs.index, reference, ruling);
            let waiver = self.waivers.status(pairs.index, None, self.table.typical(pairs.index).unwrap_or(0.0));
            if decision == Decision::Pass {
                case.findings.extend(often_slower(pairs));
                case.notes.extend(ruling.has_gained.then_some(CaseNote::FasterThanReference(position)));
            } else {
                let (pairs, error) = (ruling.estimate.pairs, ruling.estimate.error());
                let versus = Versus::Reference { pairs, noise: error * (pairs as f64).sqrt(), family: shared };
                let regression = Regression { position, decision, allowed, comparison, versus, waiver };
                case.findings.push(Finding::Regressed(regression));
            }
            case.wants_pair |= ruling.wants_pair;
            // The member of a finding is judged by its family's drop, and not by its own.
            let (key, unit) = (LimitKey::MaxRegression, self.table.transfer(pairs.index).unit());
            let margin = Margin::to_reference(key, position, unit, comparison.is, comparison.was, allowed);
            case.note_margins(family.is_none().then_some(margin));
            case.against.push(comparison);
        }
    }

    fn comparison(&self, index: TransferIndex, reference: &RunFigures, ruling: Ruling) -> Comparison {
        let (unit, drop) = (self.table.transfer(index).unit(), ruling.estimate.drop);
        let figure = |own: Figure| if ruling.decision == Decision::MedianRegressed { own.median } else { own.fast };
        let (score, _) =
            trimmed(&reference.columns[index.1].iter().map(|own| unit.speed(figure(*own)).ln()).collect_vec());
        let [was, is] = [score, score - drop].map(|score| unit.speed(score.exp()));
        let detectable = share(ruling.detectable.min(WIDEST_MARGIN));
        Comparison { was, is, drop: share(drop), interval: interval(ruling.estimate), detectable }
    }

    /// The widest first.
    pub fn families(&self) -> Vec<FamilyVerdict> {
        let verdicts = self.rulings.families.iter().enumerate().map(|(number, own)| {
            let moved = own.members.iter().filter(|at| self.rulings.transfers[**at].family == Some(number));
            FamilyVerdict {
                family: own.family,
                transfers: own.members.len(),
                rounds: own.estimate.pairs,
                drop: share(own.estimate.drop),
                interval: interval(own.estimate),
                detectable: share(own.detectable.min(WIDEST_MARGIN)),
                moved: moved.map(|at| self.pairs[*at].index).collect(),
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
