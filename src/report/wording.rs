//! The words and figures that every format shares.

use super::explain::amounts::{change, figures_apart, percents_apart, worsening};
use super::margin::{figure_kind, rule};
use super::outcome::{Account, Headline};
use super::results::{Case, CauseText, CheckResult, Detail, Judgement, Measured, Results, RunResult};
use crate::figures::Header;
use crate::model::check::Rule;
use crate::model::hardware::HardwareModel;
use crate::model::margin::{LimitKey, Margin};
use crate::model::units::{Unit, percent};
use crate::model::verdict::{Gate, Mark, Verdict};
use crate::model::{counted, joined};

/// In a run of hundreds of failing transfers, the first few tell the story. `results.json` has them all.
const MOST_REASONS_SHOWN: usize = 20;

pub const SIMULATED: &str = "SIMULATED: no transfer was made";

/// The first `most` lines, and then what `rest` says of the number of the others.
pub fn at_most(lines: impl IntoIterator<Item = String>, most: usize, rest: impl Fn(usize) -> String) -> Vec<String> {
    let mut lines = lines.into_iter();
    let shown: Vec<String> = lines.by_ref().take(most).collect();
    shown.into_iter().chain(Some(lines.count()).filter(|count| *count > 0).map(rest)).collect()
}

pub fn first_few(lines: &[String], most: usize, prefix: &str) -> Vec<String> {
    let lines = lines.iter().map(|line| format!("{prefix}{line}"));
    at_most(lines, most, |rest| format!("{prefix}and {rest} more, in results.json"))
}

pub fn account(CauseText { title, evidence, facts, rerun, waiver, .. }: &CauseText, most_facts: usize) -> Account {
    let lines = [evidence.clone(), first_few(facts, most_facts, "fact: ")].concat();
    let command = rerun.clone().map(|command| ("rerun", command));
    Account { title: title.clone(), lines, command, waiver: waiver.clone() }
}

pub fn reasons_and_notes(Judgement { reasons, notes, .. }: &Judgement) -> Vec<String> {
    [first_few(reasons, MOST_REASONS_SHOWN, ""), first_few(notes, MOST_REASONS_SHOWN, "note: ")].concat()
}

/// A case's reasons, then its notes, then its rerun command.
pub fn explanation(Case { judgement, .. }: &Case<'_>) -> Vec<String> {
    let rerun = judgement.rerun.iter().map(|command| format!("rerun: {command}"));
    reasons_and_notes(judgement).into_iter().chain(rerun).collect()
}

/// Whether it is worse than a pass, or below its target.
pub fn has_reservation(judgement: &Judgement) -> bool {
    judgement.verdict > Verdict::Pass || judgement.marks.contains(&Mark::BelowTarget)
}

pub fn slowest(result: &RunResult) -> Option<&Measured> {
    let speed = |measured: &Measured| measured.speed().unwrap_or(f64::INFINITY);
    result.run.transfers.iter().min_by(|a, b| speed(a).total_cmp(&speed(b)))
}

/// The transfer that has a flaw, or else the one that the run's margin is of, or else the slowest.
pub fn leading(result: &RunResult) -> Option<&Measured> {
    let transfers = &result.run.transfers;
    let of_margin = result.judgement.margin.and_then(|margin| transfers.get(margin.transfer?));
    of_margin.or_else(|| transfers.iter().find(|measured| measured.spoiled.is_some())).or_else(|| slowest(result))
}

/// Figure, its kind, spread, limit, and change against the baseline.
pub type Cells = [String; 5];

/// `margin` is the transfer's own, or that of its run.
pub fn cells(measured: &Measured, margin: Option<Margin>) -> Cells {
    let (transfer, unit) = (&measured.transfer, measured.transfer.unit());
    let (figure, bound) = match (margin, measured.figure(), &transfer.expect.target) {
        (Some(margin), ..) => beside_limit(unit, margin.figure, rule(&margin), margin.limit).map(Some).into(),
        (None, Some(figure), Some(target)) => beside_limit(unit, figure, "target", target.value).map(Some).into(),
        (None, figure, _) => (figure.map(|figure| unit.show(figure)), None),
    };
    let change = measured.comparison().map(|comparison| {
        let [least, most] = comparison.interval.map(|drop| worsening(unit, drop));
        let change = change(unit, comparison.drop).unwrap_or("no change".to_owned());
        format!("{change} (±{})", percent((most - least) / 2.0))
    });
    [
        figure.or(measured.spoiled.map(|spoiled| spoiled.name().to_owned())),
        figure_kind(margin, transfer).filter(|_| measured.figure().is_some()).map(|kind| format!("({kind})")),
        measured.spread.as_ref().map(|spread| format!("±{:.1}%", spread.deviation * 100.0)),
        bound,
        change,
    ]
    .map(Option::unwrap_or_default)
}

/// `48.30 GB/s` and `48.4`, with more digits where the two would look equal.
pub fn figure_and_limit(unit: Unit, figure: f64, limit: f64) -> [String; 2] {
    let [shown, longer] = figures_apart(unit, [figure, limit]);
    let is_usual = shown == unit.show(figure);
    [shown, if is_usual { short(limit).to_string() } else { longer.replace(unit.symbol(), "").trim_end().to_owned() }]
}

fn beside_limit(unit: Unit, figure: f64, key: &str, limit: f64) -> [String; 2] {
    let [figure, limit] = figure_and_limit(unit, figure, limit);
    [figure, format!("{key} {limit}")]
}

/// ` (new, unchecked)`, or nothing.
pub fn marks(case: &Case<'_>) -> String {
    match case.judgement.marks.as_slice() {
        [] => String::new(),
        marks => format!(" ({})", joined(marks, ", ")),
    }
}

/// A check's value and limit.
pub fn check_figures(result: &CheckResult) -> Option<[String; 2]> {
    let of_target = || {
        let key = if let Rule::Share { .. } = result.check.rule { LimitKey::TargetShare } else { LimitKey::Target };
        Some(Margin::over_floor(key, None, result.value?, result.limit?))
    };
    let Margin { key, figure, limit, .. } = result.judgement.margin.or_else(of_target)?;
    let [share, bound] = percents_apart([figure, limit]);
    Some(match key {
        LimitKey::MaxDip => [format!("{share} dip"), format!("max {bound}")],
        LimitKey::MinShare => [share, format!("min {bound}")],
        LimitKey::TargetShare => [share, format!("target {bound}")],
        _ => beside_limit(Unit::GbPerS, figure, key.name(), limit),
    })
}

/// A limit without its unit or trailing zeros.
fn short(limit: f64) -> f64 {
    if limit < 1.0 { format!("{limit:.2e}").parse().unwrap_or(limit) } else { (limit * 100.0).round() / 100.0 }
}

/// What there is to say of a run with several transfers as a whole.
pub fn together(result: &RunResult) -> Option<String> {
    let wall = result.wall_gb_per_s.filter(|_| result.run.transfers.len() > 1)?;
    let overlap = result.attempts.iter().filter_map(|attempt| attempt.overlap).reduce(f64::min);
    let overlap = overlap.map_or(String::new(), |overlap| format!(", overlap {}", percent(overlap)));
    Some(format!(
        "{}: {} over the wall clock{overlap}",
        counted(result.run.transfers.len(), "transfer"),
        Unit::GbPerS.show(wall)
    ))
}

/// What a reader of an asynchronous call's figure does not see.
pub fn time_held(measured: &Measured) -> Option<String> {
    let held = measured.held_us.filter(|_| measured.transfer.has_rate())?;
    Some(format!("it holds its caller for {}", Unit::Microseconds.show(held)))
}

pub fn seconds(case: &Case<'_>) -> f64 {
    match case.detail {
        Detail::Run(RunResult { timeline: Some(timeline), .. }) => timeline.seconds,
        Detail::Run(result) => result.attempts.iter().map(|attempt| attempt.seconds).sum(),
        Detail::Check(_) => 0.0,
    }
}

/// `1 fail, 55 pass`
pub fn counts_of<'a>(cases: impl Iterator<Item = Case<'a>>) -> String {
    use Verdict::*;
    let cases: Vec<Case<'_>> = cases.collect();
    let count = |verdict| cases.iter().filter(|case| case.judgement.verdict == verdict).count();
    let counts = tally(
        [Fail, Error, Inconclusive, Flaky, Waived, Pass, Skipped].map(|verdict| (count(verdict), verdict.name())),
    );
    match cases.iter().filter(|case| case.judgement.marks.contains(&Mark::BelowTarget)).count() {
        0 => counts,
        below => format!("{counts}; {below} below target"),
    }
}

/// Leaves out what there is none of.
pub fn tally<'a>(counts: impl IntoIterator<Item = (usize, &'a str)>) -> String {
    joined(counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, name)| format!("{count} {name}")), ", ")
}

pub fn headline(results: &Results) -> Headline {
    let (header, gate) = (&results.header, results.gate());
    let unchecked = results.cases().filter(|case| case.judgement.marks.contains(&Mark::Unchecked)).count();
    let unchecked = if unchecked > 0 { format!("; {unchecked} unchecked") } else { String::new() };
    let headline =
        Headline::new(gate, header.why_incomplete(), header.simulated, counts_of(results.cases()) + &unchecked);
    if header.failed_fast && gate == Gate::Failure { Headline { word: "FAILED", ..headline } } else { headline }
}

/// Why the verdict may mean less than it seems to.
pub fn warnings(results: &Results) -> Vec<String> {
    let no_platform = "no platform matches this hardware, so only the suite's general limits apply";
    let no_platform = results.header.coverage.lacks_platform.then(|| no_platform.to_owned());
    no_platform.into_iter().chain(results.warnings.iter().cloned()).collect()
}

/// The lines that open every report.
pub fn heading(results @ Results { header, .. }: &Results) -> Vec<String> {
    let label = header.label.as_ref().map_or(String::new(), |label| format!(", {label}"));
    let model = hardware_model(header).map_or(String::new(), |model| format!(" ({model})"));
    let simulated = header.simulated.then(|| SIMULATED.to_owned());
    simulated
        .into_iter()
        .chain(warnings(results))
        .chain([format!("{}{model}, {}{label}", header.host, header.started)])
        .chain(header.platform.iter().map(|platform| format!("limits of the platform {platform}")))
        .chain(results.notes.iter().chain(&results.facts).cloned())
        .collect()
}

/// `None` until the machine has been found.
pub fn hardware_model(Header { machine, .. }: &Header) -> Option<String> {
    (!machine.hosts.is_empty()).then(|| HardwareModel::of(machine).to_string())
}
