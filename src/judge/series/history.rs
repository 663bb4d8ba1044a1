//! One case along a series.

use std::collections::BTreeMap;

use super::change::{Change, ChangeDetail, ChangeKind, SeriesRules, Turn};
use super::snapshot::Steps;
use crate::figures::RunFigures;
use crate::judge::changes::{ScoreSeries, likeliest_step};
use crate::judge::evidence::ALIKE;
use crate::judge::findings::Decision;
use crate::model::limits::DEFAULT_MAX_REGRESSION;
use crate::model::verdict::{Comparison, Gate, Verdict};
use crate::stats;

/// How a case stands in one input.
#[derive(Clone, Default)]
struct Standing {
    kind: Option<ChangeKind>,
    detail: ChangeDetail,
}

impl Standing {
    fn of(kind: ChangeKind, detail: ChangeDetail) -> Self {
        Self { kind: Some(kind), detail }
    }
}

/// By place in the series; an input that left the case out has no entry.
pub struct CaseHistory<'a> {
    standings: BTreeMap<usize, Standing>,
    cases: BTreeMap<usize, &'a RunFigures>,
    /// The place of the figures that the last input is held to.
    reference: usize,
}

impl<'a> CaseHistory<'a> {
    /// Each input is held to the first figures, or to later ones that proved faster.
    pub fn of(id: &str, steps: &'a Steps<'_>, rules: &SeriesRules) -> Self {
        let (mut standings, mut cases, mut best) = (BTreeMap::new(), BTreeMap::new(), None::<&RunFigures>);
        let (mut was_failing, mut reference) = (None, 0);
        for (place, step) in steps.all.iter().enumerate() {
            let case = step.cases.get(id);
            let mut standing = match (best, case) {
                (Some(best), Some(case)) => Some(against(best, case, steps, rules)),
                (None, Some(_)) => Some(Standing::default()),
                (Some(_), None) if step.should_have(id) => Some(Standing::of(ChangeKind::Missing, step.reason(id))),
                (_, None) => None,
            };
            let verdict = step.judged.get(id).map(|judgement| judgement.verdict);
            let is_regressed = standing.as_ref().is_some_and(|standing| standing.kind == Some(ChangeKind::Regressed));
            match verdict {
                Some(Verdict::Error) => standing = Some(Standing::of(ChangeKind::Broken, step.reason(id))),
                Some(Verdict::Fail) if place > 0 && !is_regressed && (case.is_none() || was_failing != Some(true)) => {
                    standing = Some(Standing::of(ChangeKind::Failing, step.reason(id)));
                }
                Some(_) if standing.is_none() && best.is_none() => standing = Some(Standing::default()),
                _ => {}
            }
            was_failing = was_failing.or(standing.as_ref().map(|_| place == 0 && verdict == Some(Verdict::Fail)));
            if best.is_none() || standing.as_ref().is_some_and(|standing| standing.kind == Some(ChangeKind::Gained)) {
                (best, reference) = (case.or(best), place);
            }
            cases.extend(case.map(|case| (place, case)));
            standings.extend(standing.map(|standing| (place, standing)));
        }
        Self { standings, cases, reference }
    }

    fn comparable(&self) -> impl Iterator<Item = (usize, &'a RunFigures, &'a RunFigures)> {
        let first = self.cases.values().next().copied();
        let all = self.cases.iter().filter_map(move |(place, case)| Some((*place, first?, *case)));
        all.filter(|(_, first, case)| first.in_order_of(case).is_ok())
    }

    /// Each transfer's speed as a share of its first, with the place of its input.
    pub fn speeds(&self) -> impl Iterator<Item = (usize, f64)> {
        self.comparable().flat_map(|(place, first, case)| {
            (0..case.columns.len()).map(move |position| (place, (case.level(position) - first.level(position)).exp()))
        })
    }

    /// How much slower than in the reference one transfer is, from there on, with the place of each input.
    fn drops(&self, position: usize) -> (Vec<usize>, Vec<f64>) {
        let Some(reference) = self.cases.get(&self.reference) else { return Default::default() };
        let later = self.cases.range(self.reference..).filter(|(_, case)| reference.in_order_of(case).is_ok());
        let later = later.filter(|_| position < reference.columns.len());
        later.map(|(place, case)| (*place, stats::share(reference.level(position) - case.level(position)))).unzip()
    }

    /// Where the figures of the transfer in `detail` stepped down.
    fn step_down(&self, detail: &ChangeDetail) -> Option<Turn> {
        let ChangeDetail::Transfer { position, .. } = detail else { return None };
        let (places, drops) = self.drops(*position);
        let last = *drops.last().filter(|last| **last > 0.0)?;
        // An earlier drop that was made good is not the one that lasts.
        let start = drops.iter().rposition(|drop| *drop < last / ALIKE)?;
        let after = start + likeliest_step(&ScoreSeries::of(drops[start..].iter().copied()))?;
        Some(Turn { last_good: places[after - 1], first_bad: places[after] })
    }

    /// What became of a case that last regressed at `place`, in the transfer of `detail`, and passes now.
    fn after_regression(&self, place: usize, detail: &ChangeDetail) -> (ChangeKind, ChangeDetail) {
        let mut now = detail.clone();
        if let ChangeDetail::Transfer { position, comparison, unit, allowed, .. } = &mut now {
            let (places, drops) = self.drops(*position);
            let since = &drops[places.partition_point(|own| *own <= place)..];
            let drop = stats::mean(since);
            if !since.is_empty() && drop >= *allowed / ALIKE {
                let is = unit.speed(unit.speed(comparison.was) * (1.0 - drop));
                *comparison = Comparison { is, drop, ..*comparison };
                return (ChangeKind::StillSlower, now);
            }
        }
        (ChangeKind::Recovered, now)
    }

    pub fn change(&self, id: &str, steps: &Steps<'_>) -> Option<Change> {
        let (&end, last) = self.standings.last_key_value().filter(|(place, _)| **place + 1 == steps.all.len())?;
        let is_red = |standing: &Standing| standing.kind.is_some_and(|kind| kind.gate() != Gate::Green);
        let latest = |kind| self.standings.iter().rev().find(|(_, standing)| standing.kind == Some(kind));
        let (kind, detail) = match (last.kind, latest(ChangeKind::Gained), latest(ChangeKind::Regressed)) {
            (Some(kind), ..) => (kind, last.detail.clone()),
            (None, Some((_, gained)), _) => (ChangeKind::Gained, gained.detail.clone()),
            (None, None, Some((place, regressed))) => self.after_regression(*place, &regressed.detail),
            _ if self.cases.first_key_value()?.0 > &0 && !steps.all[0].judged.contains_key(id) => {
                (ChangeKind::New, last.detail.clone())
            }
            _ => return None,
        };
        let last_good = self.standings.iter().rev().find(|(_, own)| !is_red(own)).map_or(0, |(place, _)| *place);
        let first_bad = self.standings.range(last_good + 1..).next().map_or(end, |(place, _)| *place);
        let red_since = is_red(last).then_some(Turn { first_bad, last_good });
        let is_slower = matches!(kind, ChangeKind::Regressed | ChangeKind::Unclear | ChangeKind::StillSlower);
        let turn = self.step_down(&detail).filter(|_| is_slower).into_iter().chain(red_since).min();
        let position = if let ChangeDetail::Transfer { position, .. } = detail { position } else { 0 };
        let mut trend = vec![None; steps.all.len()];
        for (place, _, case) in self.comparable() {
            trend[place] =
                case.run.transfers.get(position).map(|transfer| transfer.unit().speed(case.level(position).exp()));
        }
        Some(Change { id: Some(id.to_owned()), kind, detail, trend, turn, red_since })
    }
}

/// By the gate's own rule, for the transfer that fares worst, or else best.
fn against(was: &RunFigures, is: &RunFigures, steps: &Steps<'_>, rules: &SeriesRules) -> Standing {
    let earlier = match was.in_order_of(is) {
        Ok(earlier) => earlier,
        Err(differences) => return Standing::of(ChangeKind::NotComparable, ChangeDetail::Differences(differences)),
    };
    let standings = is.run.transfers.iter().enumerate().map(|(position, transfer)| {
        let stated = transfer.expect.max_regression.as_ref().map(|limit| limit.value);
        let allowed = stated.or(rules.max_regression).unwrap_or(DEFAULT_MAX_REGRESSION);
        let compare = |sides| steps.like.compare(sides, position, allowed, false);
        let ((loss, comparison), (gain, _), unit) = (compare([&earlier, is]), compare([is, &earlier]), transfer.unit());
        let kind = match gain {
            _ if loss.is_proven_drop() => Some(ChangeKind::Regressed),
            Decision::Regressed => Some(ChangeKind::Gained),
            _ => (loss == Decision::Inconclusive).then_some(ChangeKind::Unclear),
        };
        Standing { kind, detail: ChangeDetail::Transfer { position, name: transfer.name(), unit, comparison, allowed } }
    });
    let rank = |standing: &Standing| standing.kind.unwrap_or(ChangeKind::New);
    let worst = standings.min_by(|a, b| rank(a).cmp(&rank(b)).then(b.detail.size().total_cmp(&a.detail.size())));
    worst.unwrap_or_default()
}
