//! The limits that need no reference. This file holds a run to its own.

mod checks;
mod peers;
mod votes;

use std::collections::HashSet;

use itertools::Itertools;

pub use self::checks::Checks;
use self::peers::Peers;
use self::votes::{Vote, fails, tally};
use super::evidence::GROSS_MISS;
use super::findings::{Bound, CaseNote, CaseVerdict, Finding, Miss, Subject, WaiverStatus, under};
use super::waivers::Waivers;
use crate::figures::RunFigures;
use crate::figures::{Figures, TransferIndex};
use crate::model::attempt::Purpose;
use crate::model::limits::Limit;
use crate::model::margin::{LimitKey, Margin};
use crate::model::units::{Unit, gb_per_s};
use crate::model::verdict::Verdict;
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
    table: &'a Figures,
    waivers: &'j Waivers<'a>,
    peers: Peers<'a>,
}

impl<'j, 'a> FixedLimits<'j, 'a> {
    pub fn new(table: &'a Figures, waivers: &'j Waivers<'a>) -> Self {
        Self { table, waivers, peers: Peers::new(table) }
    }

    /// The findings on the transfers that have figures, and whether any stated limit bound the run.
    pub fn judge(&self, place: usize) -> (CaseVerdict<'a>, bool) {
        let (RunFigures { run, columns, flaws, .. }, mut case) =
            (&self.table.runs[place], CaseVerdict::new(Subject::Run(place), Vec::new()));
        let sound = columns.iter().positions(|column| !column.is_empty()).collect_vec();
        let Some(attempts) = sound.first().map(|position| &columns[*position]) else { return (case, false) };
        let all = sound.iter().flat_map(|position| self.demands((place, *position)));
        let (targets, demands): (Vec<_>, Vec<_>) = all.partition(|demand| demand.bound == Bound::Target);
        let vote = |attempt: usize| {
            let misses = demands.iter().filter_map(|demand| self.miss(*demand, columns[demand.index.1][attempt].value));
            Vote { attempt, value: f64::NAN, misses: misses.chain(self.wall_miss(place, attempt)).collect() }
        };
        let rounds = attempts.iter().positions(|figure| figure.has_vote()).map(vote).collect();
        let retries = attempts.iter().positions(|figure| figure.purpose == Purpose::Retry).collect_vec();
        let counted = tally(&mut case, rounds, retries.len(), |retry, _| vote(retries[retry]));
        case.counted = counted.iter().map(|vote| attempts[vote.attempt].attempt).collect();

        demands.iter().for_each(|demand| self.count_all_rounds(*demand, &mut case));

        let failed: HashSet<_> =
            case.findings.iter().filter_map(Finding::failed_limit).map(|miss| miss.index).collect();
        let median_of = |figure: &dyn Fn(usize) -> f64| {
            stats::median(&counted.iter().map(|vote| figure(vote.attempt)).collect_vec())
        };
        let typical = |demand: &Demand<'_>| median_of(&|attempt| columns[demand.index.1][attempt].value);
        let below_target = targets
            .iter()
            .filter(|target| !failed.contains(&target.index))
            .filter_map(|target| self.miss(*target, typical(target)).filter(|miss| !miss.waiver.is_waived()));
        case.findings.extend(below_target.map(Finding::BelowTarget));

        case.note_margins(demands.iter().map(|demand| self.margin(*demand, typical(demand))));
        case.note_margins(run.transfers[0].expect.wall_min.as_ref().filter(|_| flaws.is_empty()).map(|limit| {
            let figure = gb_per_s(run.bytes(), median_of(&|attempt| attempts[attempt].wall_ms));
            Margin::over_floor(LimitKey::WallMin, None, figure, limit.value)
        }));

        let with_siblings = demands.iter().filter(|demand| matches!(demand.bound, Bound::Siblings { .. })).count();
        let limits = || sound.iter().map(|position| &run.transfers[*position].expect);
        case.notes.extend(
            (with_siblings < limits().flat_map(|own| &own.siblings).count()).then_some(CaseNote::TooFewSiblings),
        );
        let is_bound = demands.len() + targets.len() > 0 || limits().any(|own| own.unlimited || own.wall_min.is_some());
        (case, is_bound && !limits().any(|own| own.is_general))
    }

    /// A burn-in keeps few rounds whole. Its timeline lets all of them vote on a floor.
    fn count_all_rounds(&self, demand @ Demand { index, .. }: Demand<'a>, case: &mut CaseVerdict<'a>) {
        let Some(timeline) = self.table.runs[index.0].timeline.as_ref().and_then(|all| all.transfers.get(index.1))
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
        let transfer = self.table.transfer(index);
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
        let (key, unit) = (bound.key(), self.table.transfer(index).unit());
        match bound {
            Bound::Max | Bound::LatencyMax => Margin::under_ceiling(key, Some(index.1), figure, expected),
            Bound::Siblings { .. } | Bound::Counterpart(_) => {
                Margin::to_reference(key, index.1, unit, figure, expected, limit.value)
            }
            _ => Margin::over_floor(key, Some(index.1), figure, expected),
        }
    }

    fn miss(&self, Demand { bound, limit, index, expected }: Demand<'a>, figure: f64) -> Option<Miss<'a>> {
        let unit = self.table.transfer(index).unit();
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

    fn wall_miss(&self, place: usize, attempt: usize) -> Option<Miss<'a>> {
        let RunFigures { run, columns, flaws, .. } = &self.table.runs[place];
        let (limit, bytes) = (run.transfers[0].expect.wall_min.as_ref().filter(|_| flaws.is_empty())?, run.bytes());
        let wall_ms = columns[0][attempt].wall_ms;
        let figure = gb_per_s(bytes, wall_ms);
        let by = under(figure, limit.value)?;
        let timed = columns.iter().map(|column| column[attempt]).enumerate();
        let timed = timed
            .map(|(at, own)| (at, own.duration_ms, self.waivers.status((place, at), None, own.value)))
            .collect_vec();
        let &(position, longest_ms, waiver) = timed.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        // Would the span have been short enough, had the waived links ended with the others?
        let others_ms = timed.iter().filter(|(.., waiver)| !waiver.is_waived()).map(|(_, ms, _)| *ms).reduce(f64::max);
        let would_pass = |others_ms| under(gb_per_s(bytes, wall_ms - longest_ms + others_ms), limit.value).is_none();
        let waiver = if waiver.is_waived() && others_ms.is_none_or(would_pass) { waiver } else { WaiverStatus::None };
        Some(Miss { bound: Bound::WallMin, limit, index: (place, position), figure, expected: limit.value, by, waiver })
    }
}
