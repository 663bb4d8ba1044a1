//! Each report format is a function of the results.

pub mod csv;
pub mod folder;
mod junit;
pub mod listing;
pub mod progress;
pub mod terminal;

use anyhow::Result;

use crate::model::check::Rule;
use crate::model::results::{Case, CheckResult, Detail, Results, RunResult};
use crate::model::units::{Unit, percent};
use crate::model::{counted, joined};

type Render = fn(&Results) -> Result<Vec<u8>>;

/// The files that `run` and `judge` write.
const FORMATS: [(&str, Render); 2] = [("results.json", json), ("junit.xml", junit::render)];
/// In a run of hundreds of failing transfers, the first few tell the story. `results.json` has them all.
const MOST_REASONS_SHOWN: usize = 20;

fn json(results: &Results) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(results)?;
    bytes.push(b'\n');
    Ok(bytes)
}

/// A case's reasons, then its notes, then its rerun command.
fn explanation(case: &Case<'_>) -> Vec<String> {
    let judgement = case.judgement;
    let shortened = |lines: &[String], prefix: &str| {
        let rest = lines.len().saturating_sub(MOST_REASONS_SHOWN);
        let shown = lines.iter().take(MOST_REASONS_SHOWN).map(|line| format!("{prefix}{line}"));
        shown.chain((rest > 0).then(|| format!("{prefix}and {rest} more, in results.json"))).collect::<Vec<_>>()
    };
    let rerun = judgement.rerun.iter().map(|command| format!("rerun: {command}")).collect();
    [shortened(&judgement.reasons, ""), shortened(&judgement.notes, "note: "), rerun].concat()
}

/// ` (new, unchecked)`, or nothing.
fn marks(case: &Case<'_>) -> String {
    match case.judgement.marks.as_slice() {
        [] => String::new(),
        marks => format!(" ({})", joined(marks.iter().map(|mark| mark.name()), ", ")),
    }
}

/// A check's value and limit.
fn check_figures(result: &CheckResult) -> Option<[String; 2]> {
    let (value, limit) = result.value.zip(result.limit)?;
    Some(match &result.check.rule {
        Rule::Bound { min, .. } => {
            let key = if min.as_ref().is_some_and(|min| min.value == limit) { "min" } else { "max" };
            [Unit::GbPerS.show(value), format!("{key} {}", short(limit))]
        }
        Rule::Dip { .. } => [format!("{} dip", percent(value)), format!("max {}", percent(limit))],
    })
}

/// A limit without its unit or trailing zeros.
fn short(limit: f64) -> f64 {
    (limit * 100.0).round() / 100.0
}

/// What there is to say of a run with several transfers as a whole.
fn together(result: &RunResult) -> Option<String> {
    let wall = result.wall_gb_per_s.filter(|_| result.run.transfers.len() > 1)?;
    let overlap = result.attempts.iter().filter_map(|attempt| attempt.overlap).reduce(f64::min);
    let overlap = overlap.map_or(String::new(), |overlap| format!(", overlap {}", percent(overlap)));
    Some(format!(
        "{}: {} over the wall clock{overlap}",
        counted(result.run.transfers.len(), "transfer"),
        Unit::GbPerS.show(wall)
    ))
}

fn seconds(case: &Case<'_>) -> f64 {
    match case.detail {
        Detail::Run(result) => result.attempts.iter().map(|attempt| attempt.seconds).sum(),
        Detail::Check(_) => 0.0,
    }
}

/// The lines that open every report.
fn heading(results: &Results) -> Vec<String> {
    let label = results.label.as_ref().map_or(String::new(), |label| format!(", {label}"));
    let model =
        if results.machine.hosts.is_empty() { String::new() } else { format!(" ({})", results.machine.model()) };
    let simulated = results.simulated.then(|| "SIMULATED: no transfer was made".to_owned());
    simulated
        .into_iter()
        .chain([format!("{}{model}, {}{label}", results.host, results.started)])
        .chain(results.notes.iter().cloned())
        .collect()
}
