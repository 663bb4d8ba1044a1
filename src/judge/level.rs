//! The figures that a run with a history is judged against.
//!
//! A transfer's level is a ratchet. It begins with the first night, rises after several faster nights in a row, and
//! falls only by what someone accepted. No search for changes has a part in it, so no pattern of nights can lower it.

use itertools::Itertools;

use super::changes::ScoreSeries;
use super::evidence::{ENOUGH, LEAST_DROP, PROOF};
use crate::figures::timeline::{Timeline, TrackedCase};
use crate::figures::{Cases, Figure, Provenance, RunFigures};
use crate::model::case::Run;
use crate::model::limits::DEFAULT_MAX_REGRESSION;
use crate::stats;
use crate::stats::logarithm;

const MOST_NIGHTS: usize = 20;

/// A night, and its score as it would be without the drops that were accepted before it.
type ScoredNight = (usize, f64);

fn median_score(points: &[ScoredNight]) -> f64 {
    stats::median(&points.iter().map(|(_, score)| *score).collect_vec())
}

/// The nights that make up the level. `reach` is how far they may lie from the score that it began with.
fn ratchet(points: impl Iterator<Item = ScoredNight>, reach: f64) -> Vec<ScoredNight> {
    let (mut members, mut faster, mut anchor) = (Vec::new(), Vec::new(), None);
    for point @ (_, score) in points {
        let gap = score - *anchor.get_or_insert(score);
        if gap > reach {
            faster.push(point);
        } else {
            faster.clear();
            members.extend((gap >= -reach && members.len() < MOST_NIGHTS).then_some(point));
        }
        if faster.len() == ENOUGH {
            (anchor, members) = (Some(median_score(&faster)), std::mem::take(&mut faster));
        }
    }
    members
}

/// With the last night on which the transfer was at this level. `None` if it was not measured from `since` on.
fn of_row(timeline: &Timeline, row: usize, since: usize) -> Option<(Vec<Figure>, usize)> {
    let (stored, transfer, nights) = (&timeline.rows[row], timeline.transfer(row), &timeline.nights);
    let is_current = |earliest: &String, latest: &String| {
        nights.last().is_some_and(|last| *earliest <= last.started) && (since == 0 || *latest > nights[since].started)
    };
    let accepted = stored.allowances.iter().filter(|drop| is_current(&drop.earliest, &drop.latest)).collect_vec();
    let accepted_by = |night: usize| -> f64 {
        accepted.iter().filter(|drop| drop.latest <= nights[night].started).map(|drop| logarithm(drop.share)).sum()
    };
    let measured = (since..nights.len()).filter(|night| stored.scores[*night].is_finite());
    let points = measured.map(|night| (night, stored.scores[night] + accepted_by(night))).collect_vec();
    // However noisy a link is, a night that would have failed never becomes part of its level.
    let noise = Some(ScoreSeries::of(points.iter().map(|(_, score)| *score)).noise()).filter(|noise| noise.is_finite());
    let reach = (PROOF * noise.unwrap_or(0.0)).clamp(LEAST_DROP, DEFAULT_MAX_REGRESSION);
    // A clock can jump, and old results can be added late. So neither order of the nights is trusted alone.
    let as_added = points.iter().copied().sorted_by_key(|(night, _)| nights[*night].id);
    let levels = [ratchet(as_added, reach), ratchet(points.iter().copied(), reach)];
    let members = levels.into_iter().max_by(|a, b| median_score(a).total_cmp(&median_score(b)))?;
    let lowest = median_score(&members) - reach;
    let &(last_good, _) = points.iter().rfind(|(_, score)| *score >= lowest)?;

    let in_all: f64 = accepted.iter().map(|drop| logarithm(drop.share)).sum();
    let lowered = |night: usize, figure: f64| figure * transfer.unit().speed((accepted_by(night) - in_all).exp());
    let attempts = stored.attempts.iter().filter(|attempt| members.iter().any(|(night, _)| *night == attempt.night));
    let column = attempts.map(|at| Figure::stored(lowered(at.night, at.median), lowered(at.night, at.fast)));
    Some((column.collect(), last_good))
}

fn of_case(timeline: &Timeline, case: &TrackedCase) -> Option<RunFigures> {
    let since = case.restart.as_ref().map_or(0, |restart| restart.night);
    let rows = case.rows.iter().map(|row| of_row(timeline, *row, since));
    let (columns, last_good): (Vec<_>, Vec<_>) = rows.collect::<Option<_>>()?;
    let night = &timeline.nights[last_good.into_iter().min()?];
    let (date, reason) = (night.date().to_owned(), "the last night at its level".to_owned());
    let provenance = Provenance { method: case.latest.method, date, reason, software: (*night.software).clone() };
    Some(RunFigures::stored(Run { id: case.name.clone(), ..case.latest.run.clone() }, provenance.into(), columns))
}

/// The timeline must hold its attempts. Where a case came to measure something else, the earlier one stands until
/// someone accepts the later. A retired case is not expected, but keeps its level for a run that `is_planned`.
pub fn levels(timeline: &Timeline, is_planned: impl Fn(&str) -> bool) -> Cases {
    let first_night = |case: &TrackedCase| {
        let mut scores = timeline.rows[case.rows[0]].scores.iter().skip(case.last_accepted);
        scores.position(|score| score.is_finite()).unwrap_or(usize::MAX)
    };
    let cases = timeline.cases.iter().sorted_by_cached_key(|case| first_night(case));
    let levels = cases
        .filter_map(|case| of_case(timeline, case).filter(|_| case.retirement.is_none() || is_planned(&case.name)));
    levels.unique_by(|case| case.run.id.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The level of these rates, with a reach of 2%.
    fn level(rates: impl IntoIterator<Item = f64>) -> f64 {
        median_score(&ratchet(rates.into_iter().map(f64::ln).enumerate(), 0.02)).exp().round()
    }

    #[test]
    fn only_several_faster_nights_in_a_row_move_a_level() {
        assert_eq!(level([100.0, 130.0, 130.0, 130.0, 130.0, 100.0, 130.0]), 100.0);
        assert_eq!(level([100.0, 130.0, 130.0, 130.0, 130.0, 130.0, 100.0]), 130.0);
    }

    #[test]
    fn no_run_of_nights_takes_a_level_under_the_reach_of_its_first() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut rate, slope) = (100.0, rng.f64() * 0.02);
            let later = (0..rng.usize(..100)).map(|_| {
                rate *= 1.0 - slope;
                rate * [1.0, 1.0, 0.7, 1.3][rng.usize(..4)]
            });
            assert!(level([100.0].into_iter().chain(later)) >= 98.0);
        }
    }
}
