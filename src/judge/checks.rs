//! Limits over many transfers: sums, means, extremes, and dips along a curve.

use std::collections::HashMap;

use super::Again;
use super::evidence::{Evidence, describe};
use super::fixed::{is_under, provenance};
use super::waivers::{Waivers, waived_by};
use crate::model::attempt::Purpose;
use crate::model::check::{Check, Rule};
use crate::model::counted;
use crate::model::limits::Waiver;
use crate::model::machine::Machine;
use crate::model::results::{Judgement, Results, RunResult, Verdict};
use crate::model::transfer::Transfer;
use crate::model::units::{Unit, percent};
use crate::stats;

pub struct Outcome {
    pub judgement: Judgement,
    pub value: Option<f64>,
    pub limit: Option<f64>,
}

struct Part<'a> {
    place: usize,
    result: &'a RunResult,
    evidence: &'a Evidence,
    transfer: &'a Transfer,
    position: usize,
    curve: usize,
}

#[derive(Clone, Copy)]
struct Point<'a> {
    part: &'a Part<'a>,
    rate: f64,
}

/// What a rule makes of some points: its value, and why that is a miss, if it is.
struct Reading {
    value: f64,
    limit: f64,
    miss: Option<String>,
}

pub fn judge(
    results: &Results,
    evidence: &[Result<Evidence, Box<Judgement>>],
    waivers: &Waivers<'_>,
    retries: usize,
) -> (Vec<Outcome>, Again) {
    let places: HashMap<&str, usize> =
        results.runs.iter().enumerate().map(|(place, result)| (result.run.id.as_str(), place)).collect();
    let mut again = Again::new();
    let outcomes = results.checks.iter().map(|result| {
        let parts = match parts(&result.check, results, evidence, &places) {
            Ok(parts) => parts,
            Err(judgement) => return Outcome { judgement: *judgement, value: None, limit: None },
        };
        let outcome = judge_one(&result.check, &parts, &results.machine, waivers);
        let retriable = parts
            .iter()
            .filter(|part| outcome.judgement.verdict == Verdict::Fail && part.evidence.retries.len() < retries);
        again.extend(retriable.map(|part| (part.place, Purpose::Retry)));
        outcome
    });
    (outcomes.collect(), again)
}

fn parts<'a>(
    check: &Check,
    results: &'a Results,
    evidence: &'a [Result<Evidence, Box<Judgement>>],
    places: &HashMap<&str, usize>,
) -> Result<Vec<Part<'a>>, Box<Judgement>> {
    if let Some(absent) = check.members.iter().find(|member| !places.contains_key(member.run.as_str())) {
        return Err(Judgement::boxed(Verdict::Skipped, format!("it needs {}, which was left out", absent.run)));
    }
    let parts = check.members.iter().map(|member| {
        let (place, position) = (places[member.run.as_str()], member.transfer);
        let result = &results.runs[place];
        match (&evidence[place], result.run.transfers.get(position)) {
            (Ok(evidence), Some(measured)) => {
                Ok(Part { place, result, evidence, transfer: &measured.transfer, position, curve: member.curve })
            }
            _ => Err(Judgement::boxed(Verdict::Error, format!("it needs {}, which gave no figure", member.run))),
        }
    });
    parts.collect()
}

fn judge_one(check: &Check, parts: &[Part<'_>], machine: &Machine, waivers: &Waivers<'_>) -> Outcome {
    let attempt = |retries: usize| {
        let points: Vec<Point<'_>> = parts
            .iter()
            .map(|part| Point { part, rate: part.evidence.after(retries).figures[part.position] })
            .collect();
        let reading = read(check, &points, machine);
        let waiver = reading.miss.as_ref().and_then(|_| waiver_for(check, &points, machine, waivers));
        (reading, waiver)
    };
    let ((mut reading, waiver), mut judgement) = (attempt(0), Judgement::passed());
    match (reading.miss.take(), waiver) {
        (None, _) => {}
        (Some(miss), Some(waiver)) => judgement.add(Verdict::Waived, miss + &waived_by(waiver)),
        (Some(miss), None) => {
            let retries = 1..=parts.iter().map(|part| part.evidence.retries.len()).max().unwrap_or(0);
            match retries.map(attempt).find(|(reading, waiver)| reading.miss.is_none() || waiver.is_some()) {
                Some((rescued, _)) => {
                    reading = rescued;
                    judgement.add(Verdict::Flaky, format!("it met its limit only on a retry; at first, {miss}"));
                }
                None => judgement.add(Verdict::Fail, miss),
            }
        }
    }
    if let Rule::Bound { stat, target: Some(target), .. } = &check.rule
        && matches!(judgement.verdict, Verdict::Pass | Verdict::Flaky)
        && is_under(reading.value, target.value)
    {
        let [value, wanted] = [reading.value, target.value].map(|rate| Unit::GbPerS.show(rate));
        let (count, origin) = (counted(parts.len(), "transfer"), provenance(target, check.source.as_ref()));
        judgement
            .below_target(format!("the {} of {count}, {value}, is under its target of {wanted} {origin}", stat.name()));
    }
    Outcome { judgement, value: Some(reading.value).filter(|value| value.is_finite()), limit: Some(reading.limit) }
}

/// The waiver of a link without which the check would pass. Such links count as typical ones, and drop out of curves.
fn waiver_for<'w>(check: &Check, points: &[Point<'_>], machine: &Machine, waivers: &Waivers<'w>) -> Option<&'w Waiver> {
    let waiver_of =
        |point: &Point<'_>| waivers.covering(&[&check.id, &point.part.result.run.id], point.part.transfer, point.rate);
    let waiver = points.iter().find_map(waiver_of)?;
    let (waived, mut healthy): (Vec<Point<'_>>, Vec<Point<'_>>) =
        points.iter().partition(|point| waiver_of(point).is_some());
    match &check.rule {
        Rule::Bound { stat, max, .. } => {
            let is_too_fast = max.as_ref().is_some_and(|max| stat.of(&rates(points)) > max.value);
            if is_too_fast || healthy.is_empty() {
                return (!is_too_fast).then_some(waiver);
            }
            let typical = stats::median(&rates(&healthy));
            healthy.extend(waived.into_iter().map(|point| Point { rate: point.rate.max(typical), ..point }));
        }
        Rule::Dip { .. } => {}
    }
    read(check, &healthy, machine).miss.is_none().then_some(waiver)
}

fn rates(points: &[Point<'_>]) -> Vec<f64> {
    points.iter().map(|point| point.rate).collect()
}

fn read(check: &Check, points: &[Point<'_>], machine: &Machine) -> Reading {
    let show = |rate| Unit::GbPerS.show(rate);
    match &check.rule {
        Rule::Bound { stat, min, target, max } => {
            let value = stat.of(&rates(points));
            let under = min.as_ref().filter(|min| is_under(value, min.value)).map(|min| (min, "under its min"));
            let missed =
                under.or(max.as_ref().filter(|max| is_under(max.value, value)).map(|max| (max, "over its max")));
            let slowest = points.iter().min_by(|a, b| a.rate.total_cmp(&b.rate));
            let miss = missed.map(|(limit, how)| {
                let slowest = slowest.map_or(String::new(), |point| {
                    format!("; the slowest is {}, at {}", describe(point.part.transfer, machine), show(point.rate))
                });
                format!(
                    "the {} of {}, {}, is {how} of {} {}{slowest}",
                    stat.name(),
                    counted(points.len(), "transfer"),
                    show(value),
                    show(limit.value),
                    provenance(limit, check.source.as_ref().filter(|_| target.is_none()))
                )
            });
            Reading {
                value,
                limit: missed
                    .map(|(limit, _)| limit)
                    .or(min.as_ref())
                    .or(max.as_ref())
                    .or(target.as_ref())
                    .map_or(0.0, |limit| limit.value),
                miss,
            }
        }
        Rule::Dip { along, max_dip } => {
            let mut best_of_curve: HashMap<usize, Point<'_>> = HashMap::new();
            let dips = points.iter().map(|point| {
                let best = best_of_curve.entry(point.part.curve).or_insert(*point);
                *best = if point.rate > best.rate { *point } else { *best };
                (1.0 - point.rate / best.rate, *point, *best)
            });
            let deepest = dips.max_by(|a, b| a.0.total_cmp(&b.0));
            let place = |point: Point<'_>| {
                let value = point
                    .part
                    .result
                    .run
                    .axes
                    .iter()
                    .find(|(axis, _)| **axis == **along)
                    .map_or("", |(_, value)| value);
                format!("{} at {along}={value}", show(point.rate))
            };
            let miss =
                deepest.filter(|(dip, ..)| is_under(1.0 - dip, 1.0 - max_dip.value)).map(|(dip, point, best)| {
                    let (transfer, allowed) = (describe(point.part.transfer, machine), percent(max_dip.value));
                    format!(
                        "{transfer}: {} is a dip of {} from {}; {allowed} is allowed {}",
                        place(point),
                        percent(dip),
                        place(best),
                        provenance(max_dip, check.source.as_ref())
                    )
                });
            Reading { value: deepest.map_or(0.0, |(dip, ..)| dip), limit: max_dip.value, miss }
        }
    }
}
