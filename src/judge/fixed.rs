//! A run against the limits that need no baseline.

use std::collections::HashSet;

use itertools::Itertools;

use super::findings::{Bound, CaseNote, CaseVerdict, Finding, Miss, Subject, WaiverStatus, under};
use super::peers::Peers;
use super::votes::{Vote, tally};
use super::waivers::Waivers;
use crate::figures::{AttemptFigures, RunFigures};
use crate::model::attempt::Purpose;
use crate::model::case::Run;
use crate::model::limits::Limit;
use crate::model::margin::{LimitKey, Margin};
use crate::model::units::{Unit, gb_per_s};
use crate::model::verdict::Verdict;
use crate::record::{Record, TransferIndex};
use crate::stats;

/// One limit on one transfer.
#[derive(Clone, Copy)]
struct Demand<'a> {
    bound: Bound,
    limit: &'a Limit,
    index: TransferIndex,
    expected: f64,
}

pub struct FixedLimits<'j, 'a> {
    pub record: &'a Record,
    pub waivers: &'j Waivers<'a>,
    pub peers: Peers<'a>,
}

impl<'a> FixedLimits<'_, 'a> {
    /// The findings, and whether any limit bound the run.
    pub fn judge(&self, place: usize, run: &'a Run, figures: &RunFigures) -> (CaseVerdict<'a>, bool) {
        let all = (0..run.transfers.len()).flat_map(|position| self.demands((place, position)));
        let (targets, demands): (Vec<_>, Vec<_>) = all.partition(|demand| demand.bound == Bound::Target);
        let vote = |attempt: &AttemptFigures| {
            let misses =
                demands.iter().filter_map(|demand| self.miss(*demand, attempt.transfers[demand.index.1].value));
            let misses = misses.chain(self.wall_miss(place, run, attempt)).collect();
            Vote { attempt: attempt.attempt, value: f64::NAN, misses }
        };
        let (mut case, retries) = (CaseVerdict::new(Subject::Run(place), Vec::new()), figures.made_for(Purpose::Retry));
        let counted =
            tally(&mut case, figures.rounds().map(vote).collect(), retries.len(), |retry, _| vote(retries[retry]));
        case.counted = counted.iter().map(|vote| vote.attempt).collect();

        let unkept = demands.iter().filter_map(|demand| self.miss_in_any_round(*demand, &case)).collect_vec();
        case.findings.extend(unkept);

        let failed: HashSet<_> =
            case.findings.iter().filter_map(Finding::failed_limit).map(|miss| miss.index).collect();
        let median_of = |figure: &dyn Fn(&AttemptFigures) -> f64| {
            stats::median(&counted.iter().map(|vote| figure(&figures.attempts[vote.attempt])).collect_vec())
        };
        let typical = |demand: &Demand<'_>| median_of(&|attempt| attempt.transfers[demand.index.1].value);
        let below_target = targets
            .iter()
            .filter(|target| !failed.contains(&target.index))
            .filter_map(|target| self.miss(*target, typical(target)).filter(|miss| !miss.waiver.is_waived()));
        case.findings.extend(below_target.map(Finding::BelowTarget));

        case.note_margins(demands.iter().map(|demand| self.margin(*demand, typical(demand))));
        case.note_margins(run.transfers[0].expect.wall_min.as_ref().map(|limit| {
            let figure = gb_per_s(run.bytes(), median_of(&|attempt| attempt.wall_ms));
            Margin::over_floor(LimitKey::WallMin, None, figure, limit.value)
        }));

        let with_siblings = demands.iter().filter(|demand| matches!(demand.bound, Bound::Siblings { .. })).count();
        let limits = || run.transfers.iter().map(|transfer| &transfer.expect);
        case.notes.extend(
            (with_siblings < limits().flat_map(|own| &own.siblings).count()).then_some(CaseNote::TooFewSiblings),
        );
        let is_bound = demands.len() + targets.len() > 0 || limits().any(|own| own.unlimited || own.wall_min.is_some());
        (case, is_bound)
    }

    /// Most rounds of a burn-in have no vote, but a miss in one of them still makes the case flaky.
    fn miss_in_any_round(&self, demand: Demand<'a>, case: &CaseVerdict<'a>) -> Option<Finding<'a>> {
        let timeline = self.record.runs()[demand.index.0].timeline.as_ref()?.transfers.get(demand.index.1)?;
        let miss = self.miss(demand, timeline.lowest()?).filter(|miss| miss.bound != Bound::Max)?;
        let is_same = |other: &Miss<'_>| (other.bound, other.index) == (miss.bound, miss.index);
        if case.findings.iter().any(|own| matches!(own, Finding::Missed { miss, .. } if is_same(miss))) {
            return None;
        }
        let missed = timeline.attempts_under(miss.figure / (1.0 - miss.by)).max(1);
        let verdict = if miss.waiver.is_waived() { Verdict::Waived } else { Verdict::Flaky };
        Some(Finding::Missed { miss, missed, rounds: timeline.attempts(), verdict })
    }

    fn demands(&self, index: TransferIndex) -> impl Iterator<Item = Demand<'a>> {
        let transfer = self.record.transfer(index);
        let (limits, is_rate) = (&*transfer.expect, transfer.unit() == Unit::GbPerS);
        let demand = |bound, limit: &'a Option<Limit>, reference: Option<f64>| {
            limit.as_ref().map(|limit| Demand { bound, limit, index, expected: reference.unwrap_or(limit.value) })
        };
        let counterpart = self.peers.counterpart(index);
        let of_rates = [
            demand(Bound::Min, &limits.min, None),
            demand(Bound::Target, &limits.target, None),
            demand(Bound::Max, &limits.max, None),
            counterpart.and_then(|(best, other)| demand(Bound::Counterpart(other), &limits.counterparts, Some(best))),
        ];
        let siblings = self.peers.siblings(index);
        let of_others = [
            demand(Bound::LatencyMax, &limits.latency_max, None).filter(|_| !is_rate),
            siblings.and_then(|(median, count)| demand(Bound::Siblings { count }, &limits.siblings, Some(median))),
        ];
        of_rates.into_iter().filter(move |_| is_rate).chain(of_others).flatten()
    }

    fn margin(&self, Demand { bound, limit, index, expected }: Demand<'a>, figure: f64) -> Margin {
        let (key, unit) = (bound.key(), self.record.transfer(index).unit());
        match bound {
            Bound::Max | Bound::LatencyMax => Margin::under_ceiling(key, Some(index.1), figure, expected),
            Bound::Siblings { .. } | Bound::Counterpart(_) => {
                Margin::to_reference(key, index.1, unit, figure, expected, limit.value)
            }
            _ => Margin::over_floor(key, Some(index.1), figure, expected),
        }
    }

    fn miss(&self, Demand { bound, limit, index, expected }: Demand<'a>, figure: f64) -> Option<Miss<'a>> {
        let unit = self.record.transfer(index).unit();
        let by = match bound {
            Bound::Max | Bound::LatencyMax => under(expected, figure),
            Bound::Siblings { .. } | Bound::Counterpart(_) => {
                under(unit.speed(figure) / unit.speed(expected), 1.0 - limit.value)
            }
            _ => under(figure, expected),
        }?;
        let waiver = if bound == Bound::Max { WaiverStatus::None } else { self.waivers.status(index, None, figure) };
        Some(Miss { bound, limit, index, figure, expected, by, waiver })
    }

    fn wall_miss(&self, place: usize, run: &'a Run, attempt: &AttemptFigures) -> Option<Miss<'a>> {
        let (limit, bytes) = (run.transfers[0].expect.wall_min.as_ref()?, run.bytes());
        let figure = gb_per_s(bytes, attempt.wall_ms);
        let by = under(figure, limit.value)?;
        let timed = attempt.transfers.iter().enumerate();
        let timed = timed
            .map(|(at, own)| (at, own.duration_ms, self.waivers.status((place, at), None, own.value)))
            .collect_vec();
        let &(position, longest_ms, waiver) = timed.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        // Would the span have been short enough, had the waived links ended with the others?
        let others_ms = timed.iter().filter(|(.., waiver)| !waiver.is_waived()).map(|(_, ms, _)| *ms).reduce(f64::max);
        let would_pass =
            |others_ms| under(gb_per_s(bytes, attempt.wall_ms - longest_ms + others_ms), limit.value).is_none();
        let waiver = if waiver.is_waived() && others_ms.is_none_or(would_pass) { waiver } else { WaiverStatus::None };
        Some(Miss { bound: Bound::WallMin, limit, index: (place, position), figure, expected: limit.value, by, waiver })
    }
}
