//! Limits over many transfers: sums, means, extremes, dips along a curve, and shares.

use std::collections::HashMap;

use itertools::Itertools;

use super::votes::{Vote, tally};
use crate::figures::{Figures, Flaw, TransferIndex};
use crate::judge::findings::{CaseVerdict, Demand, Finding, Miss, Subject, WaiverStatus};
use crate::judge::waivers::Waivers;
use crate::model::attempt::Purpose;
use crate::model::check::{Check, Rule};
use crate::model::margin::{LimitKey, Margin};
use crate::model::verdict::Verdict;
use crate::stats;

/// One member of a check, in one round.
#[derive(Clone, Copy)]
struct CurvePoint {
    index: TransferIndex,
    curve: usize,
    is_reference: bool,
    rate: f64,
}

pub struct Checks<'j, 'a> {
    pub table: &'a Figures,
    pub waivers: &'j Waivers<'a>,
    /// Of the runs that checks may read, by id.
    pub places: HashMap<&'a str, usize>,
}

impl<'a> Checks<'_, 'a> {
    pub fn judge(&self, number: usize, check: &'a Check) -> CaseVerdict<'a> {
        let members = match self.members(check) {
            Ok(members) => members,
            Err(finding) => return CaseVerdict::new(Subject::Check(number), vec![*finding]),
        };
        let [rounds, retries] = [Purpose::Round, Purpose::Retry].map(|purpose| {
            let columns = members.iter().map(|point| &self.table.runs[point.index.0].columns[point.index.1]);
            columns.map(|column| column.iter().filter(|figure| figure.purpose == purpose).collect_vec()).collect_vec()
        });
        // A member that was not retried so often keeps its figure of that round.
        let vote = |round: usize, retry: Option<usize>| {
            let attempts = rounds
                .iter()
                .zip(&retries)
                .map(|(rounds, retries)| retry.and_then(|at| retries.get(at)).unwrap_or(&rounds[round]));
            let points = members.iter().zip(attempts.clone());
            let points = points
                .map(|(point, figure)| CurvePoint {
                    rate: self.table.transfer(point.index).rate(figure.value),
                    ..*point
                })
                .collect_vec();
            let (value, miss) = read(check, &points);
            let misses = miss
                .map(|miss| Miss { waiver: self.waiver_status(check, &miss, &points), ..miss })
                .into_iter()
                .collect();
            Vote { attempt: attempts.map(|figure| figure.attempt).max().unwrap_or(0), value, misses }
        };
        let votes = (0..rounds.iter().map(Vec::len).min().unwrap_or(0)).map(|round| vote(round, None)).collect();
        let (mut case, retries) =
            (CaseVerdict::new(Subject::Check(number), Vec::new()), retries.iter().map(Vec::len).max());
        let counted = tally(&mut case, votes, retries.unwrap_or(0), |retry, round| vote(round, Some(retry)));

        let value = stats::median(&counted.iter().map(|vote| vote.value).collect_vec());
        match &check.rule {
            Rule::Dip { max_dip, .. } => case.note_margins([Margin::of_dip(value, max_dip.value)]),
            rule => case.note_margins(bounds(rule, members[0].index).map(|demand| demand.margin(None, value))),
        }
        case.member_margins =
            self.member_margins(check, &members, case.findings.iter().find_map(Finding::failed_limit));
        case.value_and_limit = match (&case.findings[..], &check.rule) {
            ([Finding::Missed { miss, verdict: Verdict::Fail | Verdict::Waived, .. }, ..], rule) => {
                let value =
                    if let Rule::Dip { .. } = rule { 1.0 - miss.figure / miss.demand.expected } else { miss.figure };
                Some((value, miss.demand.limit.value))
            }
            (_, Rule::Bound { min, target, max, .. }) => {
                [min, max, target].into_iter().flatten().next().map(|limit| (value, limit.value))
            }
            (_, Rule::Dip { max_dip, .. }) => Some((value, max_dip.value)),
            (_, Rule::Share { min_share, target_share }) => {
                min_share.as_ref().or(target_share.as_ref()).map(|limit| (value, limit.value))
            }
        };
        let target = target(&check.rule, &members).filter(|_| matches!(case.gravest(), Verdict::Pass | Verdict::Flaky));
        case.findings.extend(target.and_then(|target| target.missed_by(value)).map(Finding::BelowTarget));
        case
    }

    /// What a dip, a share or the floor of a single transfer demands of each member, in the member's own unit. The one
    /// that the `failed` limit names has the figure of that miss.
    fn member_margins(&self, check: &Check, points: &[CurvePoint], failed: Option<&Miss<'_>>) -> Vec<Margin> {
        let floors = match &check.rule {
            Rule::Dip { max_dip, .. } => {
                peaks(points).map(|peak| Some((LimitKey::MaxDip, peak.rate * (1.0 - max_dip.value)))).collect()
            }
            Rule::Share { min_share: Some(least), .. } => {
                let references = points.iter().filter(|point| point.is_reference).map(|point| point.rate);
                let floor = (LimitKey::MinShare, least.value * stats::median(&references.collect_vec()));
                points.iter().map(|point| (!point.is_reference).then_some(floor)).collect()
            }
            Rule::Bound { min: Some(min), .. } if points.len() == 1 => vec![Some((LimitKey::Min, min.value))],
            _ => Vec::new(),
        };
        let margins = points.iter().zip(floors).enumerate().filter_map(|(number, (point, floor))| {
            let ((key, floor), transfer) = (floor?, self.table.transfer(point.index));
            let (rate, drop) = match failed.filter(|miss| (miss.demand.index, miss.demand.key) == (point.index, key)) {
                Some(miss) => (if key == LimitKey::MinShare { point.rate } else { miss.figure }, miss.by),
                None => (point.rate, 1.0 - point.rate / floor),
            };
            Some(Margin::of_drop(key, number, transfer.unit(), transfer.rate(rate), drop, 0.0))
        });
        margins.filter(|margin| margin.room.is_finite()).collect()
    }

    fn members(&self, check: &'a Check) -> Result<Vec<CurvePoint>, Box<Finding<'a>>> {
        let is_left_out =
            |id: &str| self.places.get(id).is_none_or(|place| self.table.runs[*place].flaws == [Flaw::NotReached]);
        if let Some(absent) = check.members.iter().find(|member| is_left_out(&member.run)) {
            return Err(Box::new(Finding::NeedsLeftOut(&absent.run)));
        }
        let members = check.members.iter().map(|member| {
            let index = (self.places[member.run.as_str()], member.transfer);
            let rate =
                self.table.transfer(index).rate(self.table.typical(index).ok_or(Finding::NeedsFigure(&member.run))?);
            Ok(CurvePoint { index, curve: member.curve, is_reference: member.is_reference, rate })
        });
        let members: Vec<_> = members.collect::<Result<_, Box<_>>>()?;
        if members.is_empty() { Err(Box::new(Finding::NeedsFigure(&check.id))) } else { Ok(members) }
    }

    /// The waiver of a link without which the check would pass. Such links count as typical ones, and drop out of curves.
    fn waiver_status(&self, check: &'a Check, miss: &Miss<'_>, points: &[CurvePoint]) -> WaiverStatus<'a> {
        let waiver_of = |point: &CurvePoint| {
            // A rate becomes a call's figure just as that figure becomes a rate.
            let figure = self.table.transfer(point.index).rate(point.rate);
            self.waivers.status(point.index, Some(&check.id), figure, miss.by)
        };
        let (waived, mut healthy): (Vec<CurvePoint>, Vec<CurvePoint>) =
            points.iter().partition(|point| waiver_of(point).is_waived());
        let Some(first) = waived.first().filter(|_| miss.demand.key != LimitKey::Max) else {
            return WaiverStatus::None;
        };
        if matches!(check.rule, Rule::Bound { .. }) && !healthy.is_empty() {
            let typical = stats::median(&rates(&healthy));
            healthy.extend(waived.iter().map(|point| CurvePoint { rate: point.rate.max(typical), ..*point }));
        }
        if read(check, &healthy).1.is_none() { waiver_of(first) } else { WaiverStatus::None }
    }
}

fn bounds(rule: &Rule, index: TransferIndex) -> impl Iterator<Item = Demand<'_>> {
    let limits = match rule {
        Rule::Bound { min, max, .. } => vec![(LimitKey::Min, min), (LimitKey::Max, max)],
        Rule::Share { min_share, .. } => vec![(LimitKey::MinShare, min_share)],
        Rule::Dip { .. } => Vec::new(),
    };
    limits.into_iter().filter_map(move |(key, limit)| Some(Demand::new(key, limit.as_ref()?, index)))
}

fn rates(points: &[CurvePoint]) -> Vec<f64> {
    points.iter().map(|point| point.rate).collect()
}

/// For each point, the fastest of its curve so far.
fn peaks(points: &[CurvePoint]) -> impl Iterator<Item = CurvePoint> {
    let mut best_of_curve: HashMap<usize, CurvePoint> = HashMap::new();
    points.iter().map(move |point| {
        let best = best_of_curve.entry(point.curve).or_insert(*point);
        *best = if point.rate > best.rate { *point } else { *best };
        *best
    })
}

/// The slowest of the others, and the reference in the middle, with the share of the references' median that it reaches.
fn share(points: &[CurvePoint]) -> Option<([TransferIndex; 2], f64)> {
    let sorted = points.iter().copied().sorted_by(|a, b| a.rate.total_cmp(&b.rate));
    let (references, others): (Vec<_>, Vec<_>) = sorted.partition(|point| point.is_reference);
    let (slowest, middle) = (others.first()?, references.get(references.len() / 2)?);
    Some(([slowest.index, middle.index], slowest.rate / stats::median(&rates(&references))))
}

fn target<'a>(rule: &'a Rule, members: &[CurvePoint]) -> Option<Demand<'a>> {
    match rule {
        Rule::Bound { target, .. } => Some(Demand::new(LimitKey::Target, target.as_ref()?, members[0].index)),
        Rule::Share { target_share, .. } => {
            let ([index, other], _) = share(members)?;
            Some(Demand { other, ..Demand::new(LimitKey::TargetShare, target_share.as_ref()?, index) })
        }
        Rule::Dip { .. } => None,
    }
}

/// The check's value for these points, and the limit that it misses.
fn read<'a>(check: &'a Check, points: &[CurvePoint]) -> (f64, Option<Miss<'a>>) {
    let Some(slowest) = points.iter().min_by(|a, b| a.rate.total_cmp(&b.rate)) else { return (0.0, None) };

    match &check.rule {
        Rule::Bound { stat, .. } => {
            let value = stat.of(&rates(points));
            (value, bounds(&check.rule, slowest.index).find_map(|demand| demand.missed_by(value)))
        }
        Rule::Share { .. } => share(points).map_or((0.0, None), |([index, other], value)| {
            (value, bounds(&check.rule, index).find_map(|demand| Demand { other, ..demand }.missed_by(value)))
        }),
        Rule::Dip { max_dip, .. } => {
            let dips =
                points.iter().zip(peaks(points)).map(|(point, best)| (1.0 - point.rate / best.rate, *point, best));
            let (dip, point, best) = dips.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, *slowest, *slowest));
            let demand = Demand {
                expected: best.rate,
                other: best.index,
                ..Demand::new(LimitKey::MaxDip, max_dip, point.index)
            };
            (dip, demand.missed_by(point.rate))
        }
    }
}
