//! The words and figures that every format shares.

use super::explain::amounts::{change, figures_apart, percents_apart, worsening};
use super::outcome::{Account, Headline};
use super::results::{Case, CauseText, CheckResult, Detail, Judgement, Measured, Results, RunResult};
use crate::figures::Header;
use crate::model::check::Rule;
use crate::model::hardware::HardwareModel;
use crate::model::limits::Limit;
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

/// Figure, spread, limit, and change against the baseline.
pub type Cells = [String; 4];

pub fn cells(measured: &Measured) -> Cells {
    let (limits, unit) = (&measured.transfer.expect, measured.transfer.unit());
    let bounds = match unit {
        Unit::GbPerS => {
            vec![("min", &limits.min), ("max", &limits.max), ("wall", &limits.wall_min), ("target", &limits.target)]
        }
        Unit::Microseconds => vec![("max", &limits.latency_max)],
    };
    let bound = bounds.into_iter().find_map(|(key, limit)| Some((key, limit.as_ref()?.value)));
    let (figure, bound) = match (measured.figure(), bound) {
        (Some(figure), Some((key, limit))) => beside_limit(unit, figure, key, limit).map(Some).into(),
        (figure, _) => {
            (figure.map(|figure| unit.show(figure)), bound.map(|(key, limit)| format!("{key} {}", short(limit))))
        }
    };
    let change = measured.comparison().map(|comparison| {
        let [least, most] = comparison.interval.map(|drop| worsening(unit, drop));
        let change = change(unit, comparison.drop).unwrap_or("no change".to_owned());
        format!("{change} (±{})", percent((most - least) / 2.0))
    });
    [
        figure,
        measured.spread.as_ref().map(|spread| format!("±{:.1}%", spread.deviation * 100.0)),
        bound.or(limits.siblings.as_ref().map(|limit| format!("siblings {}", percent(limit.value)))),
        change,
    ]
    .map(Option::unwrap_or_default)
}

/// `48.30 GB/s` and `min 48.4`, with more digits where the two would look equal.
fn beside_limit(unit: Unit, figure: f64, key: &str, limit: f64) -> [String; 2] {
    let [shown, _] = figures_apart(unit, [figure, limit]);
    let limit = if shown == unit.show(figure) { short(limit) } else { limit };
    [shown, format!("{key} {limit}")]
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
    let (value, limit) = result.value.zip(result.limit)?;
    Some(match &result.check.rule {
        Rule::Bound { min, target, .. } => {
            let is_it = |bound: &Option<Limit>| bound.as_ref().is_some_and(|bound| bound.value == limit);
            let key = if is_it(min) {
                "min"
            } else if is_it(target) {
                "target"
            } else {
                "max"
            };
            beside_limit(Unit::GbPerS, value, key, limit)
        }
        Rule::Dip { .. } => {
            let [dip, most] = percents_apart([value, limit]);
            [format!("{dip} dip"), format!("max {most}")]
        }
        Rule::Share { min_share, .. } => {
            let [share, least] = percents_apart([value, limit]);
            [share, format!("{} {least}", if min_share.is_some() { "min" } else { "target" })]
        }
    })
}

/// A limit without its unit or trailing zeros.
pub fn short(limit: f64) -> f64 {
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
