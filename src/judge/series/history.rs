//! One case along a series.

use std::collections::BTreeMap;

use super::change::{Change, ChangeDetail, ChangeKind, SeriesRules};
use super::snapshot::{HostSnapshot, Steps};
use crate::baseline::{BaselineCase, DEFAULT_MAX_REGRESSION};
use crate::judge::regression::{Decision, decide, estimates, scatter_of};
use crate::model::verdict::{Gate, Verdict};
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
    cases: BTreeMap<usize, &'a BaselineCase>,
}

impl<'a> CaseHistory<'a> {
    /// Each input is held to the first figures, or to later ones that proved faster.
    pub fn of(id: &str, steps: &'a Steps<'_>, rules: &SeriesRules) -> Self {
        let (mut standings, mut cases, mut best) = (BTreeMap::new(), BTreeMap::new(), None::<&BaselineCase>);
        let mut was_failing = None;
        for (place, step) in steps.all.iter().enumerate() {
            let case = step.cases.get(id);
            let mut standing = match (best, case) {
                (Some(best), Some(case)) => Some(against(best, case, step, steps, rules)),
                (None, Some(_)) => Some(Standing::default()),
                (Some(best), None) if step.should_have(best) => {
                    Some(Standing::of(ChangeKind::Missing, step.reason(id)))
                }
                (_, None) => None,
            };
            let verdict = step.judged.get(id).map(|judgement| judgement.verdict);
            let is_regressed = standing.as_ref().is_some_and(|standing| standing.kind == Some(ChangeKind::Regressed));
            match verdict {
                Some(Verdict::Error) => standing = Some(Standing::of(ChangeKind::Broken, step.reason(id))),
                Some(Verdict::Fail) if place > 0 && !is_regressed && (case.is_none() || was_failing != Some(true)) => {
                    standing = Some(Standing::of(ChangeKind::Failing, step.reason(id)));
                }
                Some(_) if standing.is_none() && best.is_none() => {
                    standing = Some(Standing::default());
                }
                _ => {}
            }
            was_failing = was_failing.or(standing.as_ref().map(|_| place == 0 && verdict == Some(Verdict::Fail)));
            if best.is_none() || standing.as_ref().is_some_and(|standing| standing.kind == Some(ChangeKind::Gained)) {
                best = case.or(best);
            }
            cases.extend(case.map(|case| (place, case)));
            standings.extend(standing.map(|standing| (place, standing)));
        }
        Self { standings, cases }
    }

    fn comparable(&self) -> impl Iterator<Item = (usize, &'a BaselineCase, &'a BaselineCase)> {
        let first = self.cases.values().next().copied();
        let all = self.cases.iter().filter_map(move |(place, case)| Some((*place, first?, *case)));
        all.filter(|(_, first, case)| first.differences_from(case).is_empty())
    }

    /// Each transfer's speed as a share of its first, with the place of its input.
    pub fn speeds(&self) -> impl Iterator<Item = (usize, f64)> {
        self.comparable().flat_map(|(place, first, case)| {
            first.transfers.iter().zip(&case.transfers).map(move |(was, is)| (place, is.speed_against(was)))
        })
    }

    pub fn change(&self, id: &str, steps: &Steps<'_>) -> Option<Change> {
        let (&end, last) = self.standings.last_key_value().filter(|(place, _)| **place + 1 == steps.all.len())?;
        let is_red = |standing: &Standing| standing.kind.is_some_and(|kind| kind.gate() != Gate::Green);
        let latest = |kind| self.standings.values().rev().find(|standing| standing.kind == Some(kind));
        let (kind, standing) = match (last.kind, latest(ChangeKind::Gained), latest(ChangeKind::Regressed)) {
            (Some(kind), ..) => (kind, last),
            (None, Some(gained), _) => (ChangeKind::Gained, gained),
            (None, None, Some(regressed)) => (ChangeKind::Recovered, regressed),
            _ if self.cases.first_key_value()?.0 > &0 && !steps.all[0].judged.contains_key(id) => {
                (ChangeKind::New, last)
            }
            _ => return None,
        };
        let good = self.standings.iter().rev().find(|(_, standing)| !is_red(standing)).map_or(0, |(place, _)| *place);
        let bad = self.standings.range(good + 1..).next().map_or(end, |(place, _)| *place);
        let position = if let ChangeDetail::Transfer { position, .. } = standing.detail { position } else { 0 };
        let mut trend = vec![None; steps.all.len()];
        for (place, _, case) in self.comparable() {
            trend[place] = case.transfers.get(position).map(|figures| stats::geometric_mean(&figures.fast));
        }
        let (detail, turn) = (standing.detail.clone(), is_red(last).then_some((good, bad)));
        Some(Change { id: Some(id.to_owned()), kind, detail, trend, turn })
    }
}

/// By the gate's own rule, for the transfer that fares worst, or else best.
fn against(
    was: &BaselineCase,
    is: &BaselineCase,
    step: &HostSnapshot<'_>,
    steps: &Steps<'_>,
    rules: &SeriesRules,
) -> Standing {
    let differences = was.differences_from(is);
    if !differences.is_empty() {
        return Standing::of(ChangeKind::NotComparable, ChangeDetail::Differences(differences));
    }
    let standings = was.transfers.iter().zip(&is.transfers).enumerate().map(|(position, (old, new))| {
        let allowed = step.allowed(&is.id, position).or(rules.max_regression).unwrap_or(DEFAULT_MAX_REGRESSION);
        let (like, within) = steps.noise(is, &new.transfer);
        let (of_old, of_new) = (scatter_of(old), scatter_of(new));
        let others = [0, 1].map(|statistic| like[statistic] - of_old[statistic] - of_new[statistic]);
        let decision = |from, to| decide(estimates(from, to, others, within), allowed, false);
        let ((loss, estimate), (gain, _), unit) = (decision(old, new), decision(new, old), new.transfer.unit());
        let comparison = estimate.comparison(unit, allowed);
        let kind = match gain {
            _ if loss.is_proven_drop() => Some(ChangeKind::Regressed),
            Decision::Regressed => Some(ChangeKind::Gained),
            _ => (comparison.drop > allowed + 1e-5).then_some(ChangeKind::Unclear),
        };
        Standing { kind, detail: ChangeDetail::Transfer { position, name: new.transfer.name(), unit, comparison } }
    });
    let rank = |standing: &Standing| standing.kind.unwrap_or(ChangeKind::New);
    let worst = standings.min_by(|a, b| rank(a).cmp(&rank(b)).then(b.detail.size().total_cmp(&a.detail.size())));
    worst.unwrap_or_default()
}
