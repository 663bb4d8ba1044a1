//! One case along a series.

use std::collections::BTreeMap;

use super::change::ChangeKind::{self, *};
use super::change::{Change, ChangeDetail, TransferChange, Turn};
use super::snapshot::Steps;
use crate::figures::RunFigures;
use crate::judge::changes::{ScoreSeries, likeliest_step};
use crate::judge::evidence::ALIKE;
use crate::judge::findings::Decision;
use crate::judge::policy::Policy;
use crate::model::verdict::{Comparison, Gate, Verdict};
use crate::stats;

/// How a case stands in one input.
type Standing = (ChangeKind, ChangeDetail);

/// By place in the series; an input that left the case out has no entry.
pub struct CaseHistory<'a> {
    standings: BTreeMap<usize, Standing>,
    cases: BTreeMap<usize, &'a RunFigures>,
    /// The place of the figures that the last input is held to.
    reference: usize,
}

impl<'a> CaseHistory<'a> {
    /// Each input is held to the first figures, or to later ones that proved faster.
    pub fn of(id: &str, steps: &'a Steps<'_>, policy: &Policy) -> Self {
        let (mut standings, mut cases, mut reference) = (BTreeMap::new(), BTreeMap::new(), 0);
        let verdict_in = |place: usize| steps.all[place].judged.get(id).map(|stored| stored.verdict);
        for (place, step) in steps.all.iter().enumerate() {
            let (best, case) = (cases.get(&reference).copied(), step.cases.get(id));
            let compared = best.zip(case).map(|(best, case)| against(best, case, steps, policy));
            let is_news = place > 0 && (case.is_none() || verdict_in(0) != Some(Verdict::Fail));
            let standing = match (verdict_in(place), compared) {
                (Some(Verdict::Error), _) => Some((Error, step.reason(id))),
                (_, regressed @ Some((Regressed, _))) => regressed,
                (Some(Verdict::Fail), _) if is_news => Some((Failing, step.reason(id))),
                (_, Some(compared)) => Some(compared),
                _ if best.is_some() => step.should_have(id).then(|| (Missing, step.reason(id))),
                (verdict, None) => (case.is_some() || verdict.is_some()).then_some((Unchanged, ChangeDetail::None)),
            };
            if best.is_none() || matches!(standing, Some((Gained, _))) {
                reference = place;
            }
            cases.extend(case.map(|case| (place, case)));
            standings.extend(standing.map(|standing| (place, standing)));
        }
        Self { standings, cases, reference }
    }

    /// A transfer's level in each input from `start` on that compares with the first of them.
    fn levels(&self, start: usize, position: usize) -> Vec<(usize, f64)> {
        let mut cases = self.cases.range(start..).peekable();
        let first = cases.peek().map(|(_, first)| **first).filter(|first| position < first.columns.len());
        let comparable = cases.filter(|(_, case)| first.is_some_and(|first| first.pairing_with(case).is_ok()));
        comparable.map(|(place, case)| (*place, case.level(position))).collect()
    }

    /// Each transfer's speed as a share of its first, with the place of its input.
    pub fn speeds(&self) -> impl Iterator<Item = (usize, f64)> {
        let first = self.cases.values().next();
        let comparable = self.cases.iter().filter_map(move |(place, case)| Some((*place, first?, case)));
        comparable.filter(|(_, first, case)| first.pairing_with(case).is_ok()).flat_map(|(place, first, case)| {
            (0..case.columns.len()).map(move |position| (place, (case.level(position) - first.level(position)).exp()))
        })
    }

    /// How much slower than in the reference one transfer is, from there on, with the place of each input.
    fn drops(&self, position: usize) -> (Vec<usize>, Vec<f64>) {
        let levels = self.levels(self.reference, position);
        levels.iter().map(|(place, level)| (*place, stats::share(levels[0].1 - level))).unzip()
    }

    fn step_down(&self, position: usize) -> Option<Turn> {
        let (places, drops) = self.drops(position);
        let last = *drops.last().filter(|last| **last > 0.0)?;
        // An earlier drop that was made good is not the one that lasts.
        let start = drops.iter().rposition(|drop| *drop < last / ALIKE)?;
        let after = start + likeliest_step(&ScoreSeries::of(drops[start..].iter().copied()))?;
        Some(Turn { last_good: places[after - 1], first_bad: places[after] })
    }

    /// What became of a case that last regressed at `place`, and passes now.
    fn after_regression(&self, place: usize, then: TransferChange) -> Standing {
        let ((places, drops), unit) = (self.drops(then.position), then.transfer.unit());
        let drop = stats::mean(&drops[places.partition_point(|earlier| *earlier <= place)..]);
        if drop >= then.allowed / ALIKE {
            let comparison =
                Comparison { is: unit.speed(unit.speed(then.comparison.was) * (1.0 - drop)), drop, ..then.comparison };
            return (StillSlower, ChangeDetail::Transfer(TransferChange { comparison, ..then }));
        }
        (Recovered, ChangeDetail::Transfer(then))
    }

    /// `None` if the last input has nothing to say of the case.
    pub fn change(&self, id: &str, steps: &Steps<'_>) -> Option<Change> {
        let end = steps.all.len() - 1;
        let last = self.standings.get(&end)?;
        let latest = |kind| self.standings.iter().rfind(|(_, standing)| standing.0 == kind);
        let (kind, detail) = match (latest(Gained), latest(Regressed)) {
            _ if last.0 != Unchanged => last.clone(),
            (Some((_, gained)), _) => gained.clone(),
            (_, Some((place, (_, ChangeDetail::Transfer(then))))) => self.after_regression(*place, then.clone()),
            _ if *self.cases.keys().next()? > 0 && !steps.all[0].judged.contains_key(id) => (New, ChangeDetail::None),
            _ => self.cases.get(&end).map(|_| (Unchanged, ChangeDetail::None))?,
        };
        let is_red = |standing: &Standing| standing.0.gate() != Gate::Green;
        let last_good = self.standings.iter().rfind(|(_, standing)| !is_red(standing)).map_or(0, |(place, _)| *place);
        let first_bad = self.standings.range(last_good + 1..).next().map_or(end, |(place, _)| *place);
        let red_since = is_red(last).then_some(Turn { first_bad, last_good });
        let position = if let ChangeDetail::Transfer(change) = &detail { change.position } else { 0 };
        let step =
            matches!(kind, Regressed | Unclear | Waived | StillSlower).then(|| self.step_down(position)).flatten();
        let mut trend = vec![None; end + 1];
        for (place, level) in self.levels(0, position) {
            trend[place] = Some(self.cases[&place].run.transfers[position].unit().speed(level.exp()));
        }
        Some(Change {
            id: Some(id.to_owned()),
            kind,
            detail,
            trend,
            turn: step.into_iter().chain(red_since).min(),
            red_since,
        })
    }
}

/// By the gate's own rule, for the transfer that fares worst, or else best.
fn against(was: &RunFigures, is: &RunFigures, steps: &Steps<'_>, policy: &Policy) -> Standing {
    let earlier = match was.in_order_of(is) {
        Ok(earlier) => earlier,
        Err(differences) => return (NotComparable, ChangeDetail::Differences(differences)),
    };
    let standings = is.run.transfers.iter().cloned().enumerate().map(|(position, transfer)| {
        let allowed = policy.allowed_drop(&transfer);
        let [(loss, comparison), (gain, _)] =
            [[&earlier, is], [is, &earlier]].map(|sides| steps.like.compare(sides, position, allowed, false));
        let (figure, waivers) = (is.typical(position).unwrap_or(comparison.is), steps.waivers.as_ref());
        let widest = waivers.and_then(|waivers| waivers.widest(&[&is.run.id], &transfer, figure));
        let waiver = widest.filter(|(_, room)| loss != Decision::Pass && comparison.drop <= *room);
        let waiver = waiver.map(|(waiver, _)| waiver.clone().into());
        let kind = match (loss, gain) {
            _ if waiver.is_some() => Waived,
            (Decision::Regressed | Decision::MedianRegressed, _) => Regressed,
            (_, Decision::Regressed) => Gained,
            (Decision::Inconclusive, _) => Unclear,
            _ => Unchanged,
        };
        (kind, ChangeDetail::Transfer(TransferChange { position, transfer, comparison, allowed, waiver }))
    });
    standings
        .min_by(|a, b| a.0.cmp(&b.0).then(b.1.size().total_cmp(&a.1.size())))
        .unwrap_or((Unchanged, ChangeDetail::None))
}
