//! The figures that a run is judged against.
//!
//! A transfer's level is that of its first nights, moved by each gain and each accepted drop since. A mean of the
//! latest nights would be simpler, but it would learn any loss that comes slowly enough or stays long enough.

use itertools::Itertools;

use super::host::{HostSearch, HostTrend};
use super::signal::NightlySignal;
use crate::baseline::{BaselineCase, Cases, TransferFigures};
use crate::history::{Timeline, TrackedCase};

const MOST_NIGHTS: usize = 20;
/// A night is off the level if it differs by so many deviations, and by this share.
const FARTHEST: f64 = 3.0;
const LEAST_REACH: f64 = 0.01;
/// A loss among the first nights is too early to be a change. The noise is then unknown too, and taken to be this.
const ASSUMED_NOISE: f64 = 0.005;

/// The first nights of a signal that agree with each other.
struct Agreement {
    nights: Vec<usize>,
    /// The least score that agrees with them.
    lowest: f64,
}

impl Agreement {
    fn of(signal: &NightlySignal) -> Option<Self> {
        let noise = Some(signal.noise()).filter(|noise| noise.is_finite()).unwrap_or(ASSUMED_NOISE);
        let (reach, mut nights, mut scores) = (LEAST_REACH.max(FARTHEST * noise), Vec::new(), Vec::new());
        // Of two in the middle it is the slower, since one lucky night is no level.
        let middle =
            |scores: &[f64]| scores.iter().copied().sorted_by(f64::total_cmp).nth(scores.len().checked_sub(1)? / 2);
        for (night, score) in signal.nights.iter().zip(&signal.scores) {
            if scores.len() < MOST_NIGHTS && middle(&scores).is_none_or(|middle| *score >= middle - reach) {
                nights.push(*night);
                scores.push(*score);
            }
        }
        let middle = middle(&scores)?;
        let agreeing = nights.into_iter().zip(scores).filter(|(_, score)| (score - middle).abs() <= reach);
        Some(Self { nights: agreeing.map(|(night, _)| night).collect(), lowest: middle - reach })
    }
}

/// With the last night on which the transfer was at this level. `None` if it was not measured from `since` on.
fn of_row(trend: &HostTrend, row: usize, since: usize) -> Option<(TransferFigures, usize)> {
    let (stored, transfer, course) = (&trend.timeline.rows[row], trend.timeline.transfer(row), trend.course_of(row));
    let unmoved = stored.scores.iter().zip(&course).map(|(score, moved)| score - moved);
    let signal =
        NightlySignal::of(unmoved.enumerate().map(|(night, score)| if night < since { f64::NAN } else { score }));
    let Agreement { nights, lowest } = Agreement::of(&signal)?;
    let lift = course.last()? + trend.owed[row];
    let lifted = |night: usize, figure: f64| figure * transfer.unit().speed((lift - course[night]).exp());
    let attempts = stored.attempts.iter().filter(|attempt| nights.contains(&attempt.night));
    let (median, fast) = attempts.map(|own| (lifted(own.night, own.median), lifted(own.night, own.fast))).unzip();
    let last_good = stored.scores.iter().rposition(|score| *score >= lowest + lift).unwrap_or(0).max(nights[0]);
    Some((TransferFigures { transfer: transfer.clone(), median, fast, max_regression: None }, last_good))
}

fn since(case: &TrackedCase) -> usize {
    case.restart.as_ref().map_or(0, |restart| restart.night)
}

fn of_case(trend: &HostTrend, case: &TrackedCase) -> Option<BaselineCase> {
    let rows = case.rows.iter().map(|row| of_row(trend, *row, since(case)));
    let (transfers, last_good): (Vec<_>, Vec<_>) = rows.collect::<Option<_>>()?;
    let (night, definition) = (&trend.timeline.nights[last_good.into_iter().min()?], &case.latest.definition);
    Some(BaselineCase {
        id: case.name.clone(),
        path: case.latest.path.clone(),
        file: definition.file.clone(),
        test: definition.test.clone(),
        tags: definition.tags.clone(),
        options: definition.options.clone(),
        method: definition.method,
        date: night.date().to_owned(),
        reason: "the last night at its level".to_owned(),
        software: (*night.software).clone(),
        transfers,
    })
}

/// The timeline must hold its attempts. Where a case came to measure something else, the earlier one stands until
/// someone accepts the later.
pub fn levels(timeline: Timeline) -> Cases {
    let trend = HostSearch::new(timeline, 1).settled(0.0);
    let first_night = |case: &TrackedCase| {
        trend.timeline.rows[case.rows[0]].scores.iter().skip(since(case)).position(|score| score.is_finite())
    };
    let cases = trend.timeline.cases.iter().sorted_by_cached_key(|case| first_night(case));
    cases.filter_map(|case| of_case(&trend, case)).unique_by(|case| case.id.clone()).collect()
}
