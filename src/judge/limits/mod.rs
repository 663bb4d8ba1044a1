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
use super::findings::{CaseNote, CaseVerdict, Demand, Finding, Miss, Subject, WaiverStatus};
use super::waivers::Waivers;
use crate::figures::{Figures, RunFigures, TransferIndex};
use crate::model::attempt::Purpose;
use crate::model::limits::Limit;
use crate::model::margin::LimitKey;
use crate::model::units::{Unit, gb_per_s};
use crate::model::verdict::Verdict;
use crate::model::waiver::Waiver;
use crate::stats;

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
        let (targets, demands): (Vec<_>, Vec<_>) = all.partition(|demand| demand.key == LimitKey::Target);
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
            case.findings.iter().filter_map(Finding::failed_limit).map(|miss| miss.demand.index).collect();
        let median_of = |figure: &dyn Fn(usize) -> f64| {
            stats::median(&counted.iter().map(|vote| figure(vote.attempt)).collect_vec())
        };
        let typical = |demand: &Demand<'_>| median_of(&|attempt| columns[demand.index.1][attempt].value);
        let below_target = targets
            .iter()
            .filter(|target| !failed.contains(&target.index))
            .filter_map(|target| self.miss(*target, typical(target)).filter(|miss| !miss.waiver.is_waived()));
        case.findings.extend(below_target.map(Finding::BelowTarget));

        case.note_margins(demands.iter().map(|demand| demand.margin(Some(demand.index.1), typical(demand))));
        case.note_margins(run.transfers[0].expect.wall_min.as_ref().filter(|_| flaws.is_empty()).map(|limit| {
            let figure = gb_per_s(run.bytes(), median_of(&|attempt| attempts[attempt].wall_ms));
            Demand::new(LimitKey::WallMin, limit, (place, 0)).margin(None, figure)
        }));

        let with_siblings = demands.iter().filter(|demand| demand.key == LimitKey::Siblings).count();
        let limits = || sound.iter().map(|position| &run.transfers[*position].expect);
        case.notes.extend(
            (with_siblings < limits().flat_map(|limits| &limits.siblings).count()).then_some(CaseNote::TooFewSiblings),
        );
        let is_bound =
            demands.len() + targets.len() > 0 || limits().any(|limits| limits.unlimited || limits.wall_min.is_some());
        (case, is_bound && !limits().any(|limits| limits.is_general))
    }

    /// A burn-in keeps few rounds whole. Its timeline lets all of them vote on a floor.
    fn count_all_rounds(&self, demand @ Demand { index, .. }: Demand<'a>, case: &mut CaseVerdict<'a>) {
        let Some(timeline) = self.table.runs[index.0].timeline.as_ref().and_then(|all| all.transfers.get(index.1))
        else {
            return;
        };
        let worst = timeline.lowest().and_then(|lowest| self.miss(demand, lowest));
        let Some(worst) = worst.filter(|_| demand.key != LimitKey::Max) else { return };
        let floor = worst.figure / (1.0 - worst.by);
        let counted = match worst.waiver {
            WaiverStatus::Exceeded(Waiver { min: Some(min), .. }) => min.value.min(floor),
            WaiverStatus::Exceeded(Waiver { max_regression: Some(most), .. }) => floor * (1.0 - most.value),
            _ => floor,
        };
        let (missed, rounds) = (timeline.attempts_under(counted).max(1), timeline.attempts());
        let verdict = if worst.waiver.is_waived() {
            Verdict::Waived
        } else if fails(missed, timeline.attempts_under(counted.min(floor * (1.0 - GROSS_MISS))), rounds) {
            Verdict::Fail
        } else {
            Verdict::Flaky
        };
        let is_of_limit =
            |finding: &Finding<'_>| matches!(finding, Finding::Missed { miss, .. } if miss.demand == demand);
        if !case.findings.iter().any(|kept| is_of_limit(kept) && kept.verdict() > verdict) {
            let typical = demand.missed_by(timeline.quantile(missed as f64 / 2.0 / rounds as f64)).unwrap_or(worst);
            case.findings.retain(|kept| !is_of_limit(kept));
            case.findings.push(Finding::Missed {
                miss: Miss { waiver: worst.waiver, ..typical },
                missed,
                rounds,
                verdict,
            });
        }
    }

    fn demands(&self, index: TransferIndex) -> impl Iterator<Item = Demand<'a>> {
        let (limits, unit) = (&*self.table.transfer(index).expect, self.table.transfer(index).unit());
        let demand = |key, limit: &'a Option<Limit>| {
            Some(Demand { unit, binds_many: false, ..Demand::new(key, limit.as_ref()?, index) })
        };
        let counterpart = demand(LimitKey::Counterparts, &limits.counterparts).and_then(|demand| {
            self.peers.counterpart(index).map(|(expected, other)| Demand { expected, other, ..demand })
        });
        let siblings = demand(LimitKey::Siblings, &limits.siblings).and_then(|demand| {
            self.peers.siblings(index).map(|(expected, siblings)| Demand { expected, siblings, ..demand })
        });
        let of_unit = match unit {
            Unit::GbPerS => {
                let fixed =
                    [(LimitKey::Min, &limits.min), (LimitKey::Target, &limits.target), (LimitKey::Max, &limits.max)];
                fixed.into_iter().map(|(key, limit)| demand(key, limit)).chain([counterpart]).collect()
            }
            Unit::Microseconds => vec![demand(LimitKey::LatencyMax, &limits.latency_max)],
        };
        of_unit.into_iter().chain([siblings]).flatten()
    }

    fn miss(&self, demand: Demand<'a>, figure: f64) -> Option<Miss<'a>> {
        let miss = demand.missed_by(figure)?;
        Some(if demand.key == LimitKey::Max {
            miss
        } else {
            Miss { waiver: self.waivers.status(demand.index, None, figure, miss.by), ..miss }
        })
    }

    fn wall_miss(&self, place: usize, attempt: usize) -> Option<Miss<'a>> {
        let RunFigures { run, columns, flaws, .. } = &self.table.runs[place];
        let limit = run.transfers[0].expect.wall_min.as_ref().filter(|_| flaws.is_empty())?;
        let figures = columns.iter().map(|column| column[attempt]).enumerate();
        let (position, longest) = figures.clone().max_by(|a, b| a.1.duration_ms.total_cmp(&b.1.duration_ms))?;
        let missed_by =
            |ms| Demand::new(LimitKey::WallMin, limit, (place, position)).missed_by(gb_per_s(run.bytes(), ms));
        let miss = missed_by(longest.wall_ms)?;
        let status = |at, rate| self.waivers.status((place, at), None, rate, miss.by);
        // Would the span have been short enough, had the waived links ended with the others?
        let others = figures.filter(|(at, figure)| !status(*at, figure.value).is_waived());
        let others_ms = others.map(|(_, figure)| figure.duration_ms).reduce(f64::max);
        let would_pass = others_ms.is_none_or(|ms| missed_by(longest.wall_ms - longest.duration_ms + ms).is_none());
        Some(if would_pass { Miss { waiver: status(position, longest.value), ..miss } } else { miss })
    }
}
