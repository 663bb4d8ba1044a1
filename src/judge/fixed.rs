//! A run against the limits that need no baseline.

use std::collections::HashSet;

use itertools::Itertools;

use super::findings::{Bound, CaseNote, CaseVerdict, Finding, Miss, Subject, WaiverStatus, under};
use super::peers::Peers;
use super::regression::GROSS_MISS;
use super::votes::{Vote, fails, tally};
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
    /// The findings, and whether any stated limit bound the run.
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

        demands.iter().for_each(|demand| self.count_all_rounds(*demand, &mut case));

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
        (case, is_bound && !limits().any(|own| own.is_general))
    }

    /// A burn-in keeps few rounds whole. Its timeline lets all of them vote on a floor.
    fn count_all_rounds(&self, demand @ Demand { index, .. }: Demand<'a>, case: &mut CaseVerdict<'a>) {
        let Some(timeline) = self.record.runs()[index.0].timeline.as_ref().and_then(|all| all.transfers.get(index.1))
        else {
            return;
        };
        let worst = timeline.lowest().and_then(|lowest| self.miss(demand, lowest));
        let Some(worst) = worst.filter(|miss| miss.bound != Bound::Max) else { return };
        let floor = worst.figure / (1.0 - worst.by);
        let counted =
            if let WaiverStatus::Exceeded(waiver) = worst.waiver { waiver.min.value.min(floor) } else { floor };
        let (missed, rounds) = (timeline.attempts_under(counted).max(1), timeline.attempts());
        let verdict = if worst.waiver.is_waived() {
            Verdict::Waived
        } else if fails(missed, timeline.attempts_under(counted.min(floor * (1.0 - GROSS_MISS))), rounds) {
            Verdict::Fail
        } else {
            Verdict::Flaky
        };
        let is_of_limit = |finding: &Finding<'_>| matches!(finding, Finding::Missed { miss, .. } if (miss.bound, miss.index) == (worst.bound, index));
        if !case.findings.iter().any(|kept| is_of_limit(kept) && kept.verdict() > verdict) {
            let miss = self.miss(demand, timeline.quantile(missed as f64 / 2.0 / rounds as f64)).unwrap_or(worst);
            case.findings.retain(|kept| !is_of_limit(kept));
            case.findings.push(Finding::Missed {
                miss: Miss { waiver: worst.waiver, ..miss },
                missed,
                rounds,
                verdict,
            });
        }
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
