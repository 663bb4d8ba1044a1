//! Joins a record with its verdicts, and writes the sentences.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::explain::causes::CauseExplainer;
use super::explain::findings::Explainer;
use super::explain::rerun::RerunCommand;
use super::explain::{along_time, baseline, facts, paired, remarks, telemetry, unrated, waivers};
use super::results::{CheckResult, Judgement, Measured, Percentile, Results, RunResult, Spoiled, Spread};
use crate::figures::{Figures, Flaw, Header, RunFigures};
use crate::judge::blame::Cause;
use crate::judge::findings::{CaseVerdict, Finding, Subject};
use crate::judge::{Policy, Verdicts};
use crate::model::attempt::FaultKind;
use crate::model::case::Run;
use crate::model::counted;
use crate::model::options::SHOW_PERCENTILES;
use crate::model::selection::{Filter, PLATFORMS};
use crate::model::transfer::Transfer;
use crate::model::units::{Unit, gb_per_s};
use crate::model::verdict::{Gate, Mark, Verdict};
use crate::record::{Record, RecordedRun};
use crate::stats::{self, Scatter};
use crate::store::results::FORMAT;

pub fn results(
    record: &Record,
    table: &Figures,
    verdicts: &Verdicts<'_>,
    causes: &[Cause],
    policy: &Policy,
) -> Results {
    let header = &record.header;
    let facts: Vec<_> = telemetry::facts(header).into_iter().chain(facts::of_machine(&header.machine)).collect();
    let mut results = Results { format: FORMAT, header: header.clone(), ..Results::default() };
    let command = RerunCommand::new(header, &policy.flags);
    let of_families: Vec<String> = verdicts.families.iter().map(|family| command.for_family(family, table)).collect();
    let unmeasured = RunFigures::default();
    for case in &verdicts.cases {
        let explainer = Explainer { table, policy, families: &verdicts.families, case, names_transfers: true };
        let judgement = |rerun: &dyn Fn() -> String| Judgement {
            verdict: case.verdict,
            marks: case.marks.clone(),
            reasons: explainer.reasons(),
            notes: explainer.notes().collect(),
            gate: case.gate,
            rerun: (case.gate != Gate::Green && !header.is_imported()).then(rerun),
            slow: case.shortfalls().collect(),
            missed: case.missed_limits(),
            margin: case.margin(),
        };
        let (recorded, figures) = match (case.subject, case.missing()) {
            (Subject::Check(number), _) => {
                let (check, (value, limit)) = (record.checks[number].clone(), case.value_and_limit.unzip());
                let judgement = judgement(&|| command.for_case(&check.test, &check.id));
                results.checks.push(CheckResult {
                    check,
                    judgement,
                    value: value.filter(|value| value.is_finite()),
                    limit,
                    member_margins: case.member_margins.clone(),
                });
                continue;
            }
            (Subject::Run(place), _) => (record.runs[place].clone(), &table.runs[place]),
            (Subject::Missing, Some(Run { id, test, .. })) => {
                (RecordedRun::planned(Run::without_transfers(id.clone(), test.clone(), None), false), &unmeasured)
            }
            (Subject::Missing, _) => unreachable!("a missing case is made from that finding"),
        };
        // Alone, a case that regressed with its family might prove nothing.
        let family = case.findings.iter().find_map(Finding::regressed_family).map(|(number, _)| &of_families[number]);
        let mut judgement =
            judgement(&|| family.cloned().unwrap_or_else(|| command.for_run(&recorded.run, case, table)));
        let poor_overlap = figures.overlap.filter(|_| case.marks.contains(&Mark::PoorOverlap));
        judgement.notes.extend(remarks::of_run(&recorded, poor_overlap, &header.machine));
        let result = run_result(recorded, figures, case, judgement);
        // An imported run has no wall clock.
        results
            .runs
            .push(RunResult { wall_gb_per_s: result.wall_gb_per_s.filter(|_| !header.is_imported()), ..result });
    }
    let explainer = CauseExplainer { record, table, policy, verdicts, cases: results.cases().collect(), facts: &facts };
    let causes = causes.iter().map(|cause| explainer.explain(cause)).collect();
    let fallback =
        policy.reference().into_iter().flat_map(|reference| baseline::warning(reference, policy, &header.host));
    let of_baseline = policy.reference().into_iter().flat_map(|reference| baseline::notes(reference, policy, header));
    let unverified = header.unverified.then(|| "the data was NOT verified, because of `--no-verify`".to_owned());
    let imported = header.is_imported().then(|| "the figures are imported from TransferBench's logs".to_owned());
    let unmatched = header.coverage.unmatched_filters.iter().map(ToString::to_string);
    let waiver_notes = waivers::notes(verdicts.waivers.iter().copied());
    if let Some((stored, reference)) = results.header.compared_with.as_mut().zip(policy.reference()) {
        let provenances = reference.cases.values().map(|case| &case.provenance);
        stored.software = provenances.max_by_key(|of| &of.date).map(|of| of.software.clone()).unwrap_or_default();
    }
    not_rerun(&results).into_iter().for_each(|why| results.header.stop(why));
    Results {
        warnings: imported.into_iter().chain(fallback).chain(unverified).chain(unmatched).collect(),
        notes: waiver_notes
            .iter()
            .cloned()
            .chain(along_time::extent(header))
            .chain(of_baseline)
            .chain(unrated::notes(table, &results))
            .collect(),
        waiver_notes,
        software_changes: policy
            .reference()
            .into_iter()
            .flat_map(|stored| baseline::software_changes(stored, header))
            .collect(),
        facts: facts.iter().map(ToString::to_string).collect(),
        supporting_runs: record.runs.iter().filter(|recorded| !recorded.is_case()).cloned().collect(),
        causes,
        paired: header.against.as_ref().map(|reference| paired::results(table, reference, verdicts)),
        ..results
    }
}

/// A red case that did not run is not repaired. Only the user can leave it out.
fn not_rerun(results: &Results) -> Option<String> {
    let Header { selection, coverage, complete, .. } = &results.header;
    let (asked, filter) = (selection.failed.as_ref().filter(|_| *complete)?, Filter::of(selection));
    let judged = results.cases().filter(|case| case.judgement.verdict != Verdict::Skipped);
    let judged: HashSet<&str> = judged.map(|case| case.id).collect();
    let is_due = |id: &&String| {
        let test = id.split('[').next().unwrap_or(id);
        // Every run looks at the platform, and makes a case of it only if it is not met.
        filter.matches(id) && !coverage.untagged_tests.contains(test) && id.split('/').next() != Some(PLATFORMS)
    };
    let absent: Vec<&String> = asked.iter().filter(is_due).filter(|id| !judged.contains(id.as_str())).collect();
    let (first, all) = (absent.first()?, counted(asked.len(), "red case"));
    Some(format!(
        "{} of the {all} that `--failed` chose did not run, such as {first}. If that is meant, use `--exclude`",
        absent.len()
    ))
}

/// The figures that reports show are those of all samples that had a part in the verdict.
fn run_result(
    RecordedRun { run, attempts, reference_attempts, timeline, .. }: RecordedRun,
    figures: &RunFigures,
    case: &CaseVerdict<'_>,
    judgement: Judgement,
) -> RunResult {
    let counted = || case.counted.iter().map(|attempt| &attempts[*attempt]);
    let walls: Vec<f64> = counted().flat_map(|attempt| &attempt.wall_ms).copied().collect();
    let first = run.transfers.first().filter(|_| figures.flaws.is_empty() && !walls.is_empty() && run.bytes() > 0);
    let wall_gb_per_s = first.map(|first| gb_per_s(run.bytes(), first.expect.statistic.of(&walls)));
    let options = run.options.clone();
    let margins: HashMap<_, _> = case.margins.iter().map(|(_, margin)| (margin.transfer, *margin)).collect();
    let run = Arc::unwrap_or_clone(run).map_transfers(|position, transfer: Transfer| {
        let sound = counted().filter(|_| !figures.columns[position].is_empty());
        let samples_ms: Vec<f64> = sound.flat_map(|attempt| &attempt.samples_ms[position]).copied().collect();
        let figure = (!samples_ms.is_empty()).then(|| transfer.figure(transfer.expect.statistic.of(&samples_ms)));
        let [gb_per_s, latency_us] =
            [Unit::GbPerS, Unit::Microseconds].map(|unit| figure.filter(|_| transfer.unit() == unit));
        let spread = figure.map(|_| spread(&samples_ms, options.list(SHOW_PERCENTILES)));
        let held = counted().flat_map(|attempt| &attempt.details.held_ms).filter(|(at, _)| *at == position);
        let held_us: Vec<f64> = held.map(|(_, ms)| ms * 1e3).collect();
        Measured {
            held_us: (!held_us.is_empty()).then(|| stats::median(&held_us)),
            transfer,
            gb_per_s,
            latency_us,
            samples_ms,
            spread,
            baseline: case.comparisons.get(position).copied(),
            against: case.against.get(position).copied(),
            margin: margins.get(&Some(position)).copied(),
            spoiled: figure.is_none().then(|| spoiled(figures, position)).flatten(),
        }
    });
    RunResult { run, judgement, wall_gb_per_s, attempts, reference_attempts, timeline }
}

fn spoiled(figures: &RunFigures, position: usize) -> Option<Spoiled> {
    let is_its = |flaw: &&Flaw| flaw.culprit(figures.columns.len()).is_none_or(|culprit| culprit == position);
    match figures.flaws.iter().find(is_its)? {
        Flaw::Fault(fault) if fault.kind == FaultKind::Corrupt => Some(Spoiled::Corrupt),
        Flaw::Fault(fault) if fault.kind == FaultKind::Leaked => Some(Spoiled::Leak),
        Flaw::Fault(_) | Flaw::Impossible { .. } | Flaw::ImpossibleWallSpan(_) => Some(Spoiled::Error),
        Flaw::Unmet(_) | Flaw::NotMeasured | Flaw::NotReached => None,
    }
}

fn spread(samples: &[f64], percents: &[f64]) -> Spread {
    let deviation = (Scatter::of(samples).squares / samples.len() as f64).sqrt() / stats::mean(samples);
    Spread {
        min_ms: stats::min(samples),
        max_ms: stats::max(samples),
        deviation: if deviation.is_finite() { deviation } else { 0.0 },
        percentiles: percents
            .iter()
            .map(|&percent| Percentile { percent, ms: stats::percentile(samples, percent) })
            .collect(),
    }
}
