//! Runs against a baseline: comparability, regressions, and cases that are new or missing.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Policy;
use super::evidence::{Evidence, describe, error_within};
use super::fixed::likeness;
use super::regression::{Decision, Estimate, Sides, decide, share};
use super::waivers::Waivers;
use crate::baseline::{self, Baseline, Case, DEFAULT_MAX_REGRESSION, ENOUGH_ATTEMPTS, Figures, Key, Reference};
use crate::model::case::{Origin, Run};
use crate::model::cause::{Basis, Shortfall};
use crate::model::machine::Software;
use crate::model::results::{Comparison, Judgement, Mark, Results, RunResult, Verdict};
use crate::model::transfer::Transfer;
use crate::model::units::percent;
use crate::model::{counted, joined};
use crate::stats::{self, Scatter};

/// A gain worth recording, since a later drop could otherwise hide in it.
const LARGE_GAIN: f64 = 0.1;

pub struct Against<'a> {
    path: &'a str,
    results: &'a Results,
    policy: &'a Policy,
    /// Or why there is none.
    reference: Result<Reference, String>,
    /// The scatter of the fast figures and of the medians, over all transfers that are alike.
    like: HashMap<String, [Scatter; 2]>,
}

#[derive(Default)]
pub struct Outcome {
    pub comparisons: Vec<Comparison>,
    pub is_doubtful: bool,
}

/// What a baseline tells of the past.
#[derive(Default)]
pub struct History {
    /// Of software and environment.
    pub changes: Vec<String>,
    /// When and why each run's case was recorded.
    pub recorded: HashMap<String, String>,
}

/// `rocm went from 7.1 to 7.2`, for each that did.
pub fn software_changes(was: &Software, is: &Software) -> Vec<String> {
    let names: BTreeSet<&String> = was.keys().chain(is.keys()).filter(|name| was.get(*name) != is.get(*name)).collect();
    let version = |software: &Software, name: &String| software.get(name).map_or("absent".to_owned(), String::clone);
    names.into_iter().map(|name| format!("{name} went from {} to {}", version(was, name), version(is, name))).collect()
}

/// The fast figures, then the medians.
pub fn sides(stored: &Figures, measured: &Figures) -> [Sides; 2] {
    [(&stored.fast, &measured.fast), (&stored.median, &measured.median)]
        .map(|(was, is)| Sides { baseline: stored.scores(was), candidate: stored.scores(is) })
}

pub fn geometric_mean(figures: &[f64]) -> f64 {
    stats::mean(&figures.iter().map(|figure| figure.ln()).collect::<Vec<_>>()).exp()
}

pub fn kind_of(key: &Key) -> String {
    format!("{}{}", if key.simulated { "simulated " } else { "measured " }, key.model.in_full())
}

impl<'a> Against<'a> {
    pub fn new(
        baseline: &Baseline,
        path: &'a str,
        results: &'a Results,
        evidence: &[Result<Evidence, Box<Judgement>>],
        policy: &'a Policy,
    ) -> Self {
        let key = Key::of(results);
        let reference = baseline.reference(&key, results.selection.cpu_only).ok_or_else(|| {
            let others: BTreeSet<String> = baseline.keys().map(kind_of).collect();
            format!("not comparable: {path} has no entry for a {}, only for: {}", kind_of(&key), joined(others, "; "))
        });
        let mut against = Self { path, results, policy, reference, like: HashMap::new() };
        let mut like: HashMap<String, [Scatter; 2]> = HashMap::new();
        let sound = results.runs.iter().zip(evidence).filter(|(_, evidence)| evidence.is_ok());
        for (result, case) in sound.filter_map(|(result, _)| Some((result, against.comparable(result).ok()??))) {
            for (position, stored) in case.transfers.iter().enumerate() {
                let pooled = like.entry(against.likeness(result, &stored.transfer)).or_default();
                let own = sides(stored, &Figures::of(result, position));
                *pooled = [0, 1].map(|statistic| pooled[statistic] + own[statistic].scatter());
            }
        }
        against.like = like;
        against
    }

    fn likeness(&self, result: &RunResult, transfer: &Transfer) -> String {
        likeness(transfer, &result.run.options, &self.results.machine)
    }

    /// The run's stored case; `None` if it is new.
    fn comparable(&self, result: &RunResult) -> Result<Option<&Case>, String> {
        let Some(case) = baseline::case_for(&self.reference.as_ref()?.cases, result) else { return Ok(None) };
        match case.differences(result.transfers(), &result.run.options, self.results.method) {
            differences if differences.is_empty() => Ok(Some(case)),
            differences => Err(format!(
                "not comparable with {}: {}; if that is meant, record it with `baseline update`",
                self.path,
                joined(differences, "; ")
            )),
        }
    }

    pub fn judge(&self, result: &RunResult, waivers: &Waivers<'_>, judgement: &mut Judgement) -> Outcome {
        let mut outcome = Outcome::default();
        let case = match self.comparable(result) {
            Ok(Some(case)) => case,
            Ok(None) => {
                judgement.marks.push(Mark::New);
                return outcome;
            }
            Err(reason) => {
                judgement.add(Verdict::Fail, reason);
                return outcome;
            }
        };
        for (position, (stored, transfer)) in case.transfers.iter().zip(result.transfers()).enumerate() {
            let measured = Figures::of(result, position);
            let (sides, like) = (sides(stored, &measured), self.like[&self.likeness(result, &stored.transfer)]);
            let [fast, median] = [0, 1]
                .map(|statistic| sides[statistic].estimate(like[statistic], error_within(&result.attempts, position)));
            let stated = transfer.expect.max_regression.as_ref();
            let allowed =
                stated.map(|limit| limit.value).or(self.policy.max_regression).unwrap_or(DEFAULT_MAX_REGRESSION);
            let decision = decide(fast, median, allowed, self.policy.can_measure);
            let comparison = match decision {
                Decision::MedianRegressed => comparison(median, &stored.median, &measured.median, allowed),
                _ => comparison(fast, &stored.fast, &measured.fast, allowed),
            };
            if decision != Decision::Pass {
                let (is_waived, excuse) = waivers.excuse(&result.run.id, transfer, stats::median(&measured.median));
                let (verdict, what) = match decision {
                    Decision::Regressed => (Verdict::Fail, "regressed"),
                    Decision::MedianRegressed => {
                        (Verdict::Fail, "regressed at the median, though not in its fastest samples")
                    }
                    _ => (Verdict::Inconclusive, "too noisy to tell"),
                };
                outcome.is_doubtful |= decision == Decision::MeasureAgain && !is_waived;
                let reason = format!(
                    "{}: {what}: {} after {}; {} is allowed{}; the baseline is {} of {}{excuse}",
                    describe(transfer, &self.results.machine),
                    comparison.describe(transfer.unit()),
                    counted(measured.fast.len(), "attempt"),
                    percent(allowed),
                    stated.map_or(String::new(), |limit| format!(" ({})", limit.at)),
                    self.path,
                    case.date,
                );
                judgement.add(if is_waived { Verdict::Waived } else { verdict }, reason);
                let (figure, expected) = (comparison.is, comparison.was);
                let shortfall = Shortfall { transfer: position, figure, expected, basis: Basis::Baseline };
                judgement.slow.extend((!is_waived && verdict >= judgement.verdict).then_some(shortfall));
            } else if comparison.interval[1] < -LARGE_GAIN {
                judgement.notes.push(format!(
                    "{} gained {}; `baseline update` would hold it to that",
                    transfer.name(),
                    percent(-comparison.drop)
                ));
            }
            outcome.comparisons.push(comparison);
        }
        outcome
    }

    /// A failed case for each that the baseline holds and the plan has lost.
    pub fn missing(&self, results: &Results) -> Vec<RunResult> {
        let Ok(reference) = &self.reference else { return Vec::new() };
        let missing = baseline::missing(&reference.cases, results).into_iter().map(|case| {
            let test = Origin { path: case.path.clone(), file: case.file.clone(), name: case.test.clone(), was: None, tags: case.tags.clone() };
            let first = case.transfers.first().map_or(String::new(), |figures| figures.transfer.name());
            let reason = format!(
                "it is in {} ({first}), but no longer planned; if that is meant, rename it with `was` or drop it with `baseline update --prune`",
                self.path
            );
            let judgement = Judgement { marks: vec![Mark::Missing], ..Judgement::of(Verdict::Fail, reason) };
            RunResult { judgement, ..Run::without_transfers(case.id.clone(), Arc::new(test), None).into() }
        });
        missing.collect()
    }

    pub fn history(&self) -> History {
        let Ok(Reference { cases, hosts }) = &self.reference else { return History::default() };
        let whose = if hosts.contains(&self.results.host) { "" } else { ", on other hosts" };
        let versions: BTreeSet<&Software> = cases.values().map(|case| &case.software).collect();
        let changes = versions.into_iter().flat_map(|was| software_changes(was, &self.results.software));
        let changes: BTreeSet<String> = changes.map(|change| format!("since the baseline, {change}")).collect();
        let recorded = self.results.runs.iter().filter_map(|result| {
            let case = baseline::case_for(cases, result)?;
            Some((result.run.id.clone(), format!("{} ({}){whose}", case.date, case.reason)))
        });
        History { changes: changes.into_iter().collect(), recorded: recorded.collect() }
    }

    pub fn notes(&self, results: &Results, history: &History) -> Vec<String> {
        let Ok(Reference { cases, hosts }) = &self.reference else { return Vec::new() };
        let whose = match hosts.as_slice() {
            [own] if *own == results.host => "this host's own entry".to_owned(),
            _ => format!(
                "this host has no entry, so those of its model are used, from {}",
                joined(hosts.iter().take(8), ", ")
            ),
        };
        let day = |date: &str| humantime::parse_rfc3339(&format!("{date}T00:00:00Z")).ok();
        let oldest = cases.values().map(|case| case.date.as_str()).min().unwrap_or("");
        let age = day(&self.policy.today).zip(day(oldest)).and_then(|(today, then)| today.duration_since(then).ok());
        let age = age.map_or(String::new(), |age| format!(", {} old", counted(age.as_secs() as usize / 86_400, "day")));
        let mut notes = vec![format!("baseline {}: {whose}, recorded {oldest}{age}", self.path)];
        notes.extend(history.changes.iter().cloned());
        if cases.values().any(|case| case.attempts() < ENOUGH_ATTEMPTS) {
            notes.push(format!(
                "some baseline cases have fewer than {ENOUGH_ATTEMPTS} attempts, so their spread comes from this run"
            ));
        }
        notes
    }
}

pub fn comparison(estimate: Estimate, was: &[f64], is: &[f64], allowed: f64) -> Comparison {
    let (drop, interval, detectable) = (share(estimate.drop), estimate.interval(), estimate.detectable(allowed));
    Comparison { was: geometric_mean(was), is: geometric_mean(is), drop, interval, detectable }
}
