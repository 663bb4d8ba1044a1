//! `report.html`

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;

use super::curve::{self, Curve};
use super::html::{self, Plot, Row, thinned};
use super::listing;
use super::matrix::{self, Matrix};
use super::results::CauseText;
use super::results::{Case, Detail, Measured, Results, RunResult};
use super::wording::{
    cells, check_figures, counts, explanation, heading, marks, outcome_word, platform_warning, slowest, together,
};
use crate::diagnostic::printable;
use crate::model::units::percent;
use crate::model::verdict::Gate;

/// Beyond these, a page would be slow to open. Red ones come first, and `results.json` has all.
const MOST_CASES: usize = 50_000;
const MOST_MATRICES: usize = 24;
const MOST_CELLS: usize = 10_000;
const MOST_CURVES: usize = 24;
const MOST_PLOTS_OF_A_CASE: usize = 16;
const MOST_SAMPLES: usize = 40;

#[derive(Serialize)]
struct Page<'a> {
    outcome: &'static str,
    is_green: bool,
    simulated: bool,
    host: &'a str,
    counts: String,
    warning: Option<String>,
    stopped: Option<Vec<&'a str>>,
    heading: Vec<String>,
    causes: Vec<ShownCause<'a>>,
    matrices: Vec<Matrix<'a>>,
    curves: Vec<Curve>,
    machine: Vec<String>,
    columns: Vec<&'static str>,
    left_out: usize,
}

#[derive(Serialize)]
struct ShownCause<'a> {
    title: &'a str,
    evidence: &'a [String],
    facts: &'a [String],
    rerun: Option<&'a str>,
    count: usize,
}

fn plot(measured: &Measured) -> Plot {
    let (transfer, limits) = (&measured.transfer, &measured.transfer.expect);
    let bounds = [("min", &limits.min), ("target", &limits.target), ("max", &limits.max), ("max", &limits.latency_max)];
    let bounds = bounds.into_iter().filter_map(|(name, limit)| Some((name, limit.as_ref()?.value)));
    let marks = bounds.chain(measured.baseline.as_ref().map(|comparison| ("baseline", comparison.was)));
    Plot {
        name: transfer.name(),
        unit: transfer.unit().symbol(),
        values: thinned(measured.samples_ms.iter().map(|ms| transfer.figure(*ms)).collect(), MOST_SAMPLES),
        marks: marks.map(|(name, value)| (name, value as f32)).filter(|(_, value)| value.is_finite()).collect(),
    }
}

fn plots(result: &RunResult) -> Vec<Plot> {
    let mut measured: Vec<&Measured> = result.run.transfers.iter().filter(|own| own.figure().is_some()).collect();
    measured.sort_by(|a, b| a.speed().unwrap_or(0.0).total_cmp(&b.speed().unwrap_or(0.0)));
    measured.into_iter().take(MOST_PLOTS_OF_A_CASE).map(plot).filter(|plot| !plot.values.is_empty()).collect()
}

fn row(case: &Case<'_>, causes: Vec<usize>, has_baseline: bool) -> Row {
    let (mut lines, mut shown_plots) = (explanation(case), Vec::new());
    let [figure, limit, change] = match case.detail {
        Detail::Check(result) => {
            let [value, limit] = check_figures(result).unwrap_or_default();
            lines.extend(result.check.source.iter().map(|source| format!("limit from: {source}")));
            [value, limit, String::new()]
        }
        Detail::Run(result) => {
            let [figure, _, mut limit, change] = slowest(result).map(cells).unwrap_or_default();
            let limits = slowest(result).map(|measured| &measured.transfer.expect);
            let siblings =
                limits.and_then(|limits| limits.siblings.as_ref()).filter(|_| !limit.starts_with("siblings"));
            limit.extend(siblings.map(|siblings| format!(", siblings {}", percent(siblings.value))));
            let source = limits.and_then(|limits| limits.source.as_ref());
            lines.extend(together(result).into_iter().chain(source.map(|source| format!("limit from: {source}"))));
            shown_plots = plots(result);
            [figure, limit, change]
        }
    };
    Row {
        id: printable(&format!("{}{}", case.id, marks(case))),
        verdict: case.judgement.verdict.name(),
        red: case.judgement.gate != Gate::Green,
        cells: [figure, limit].into_iter().chain(has_baseline.then_some(change)).collect(),
        causes,
        lines: lines.iter().map(|line| printable(line)).collect(),
        plots: shown_plots,
        page: None,
    }
}

pub fn render(results: &Results) -> Result<Vec<u8>> {
    let mut causes_of: HashMap<&str, Vec<usize>> = HashMap::new();
    for (number, cause) in results.causes.iter().enumerate() {
        cause.cases.iter().for_each(|id| causes_of.entry(id).or_default().push(number));
    }
    let mut cases: Vec<Case<'_>> = results.cases().collect();
    cases.sort_by_key(|case| {
        std::cmp::Reverse((case.judgement.gate, case.judgement.verdict, case.judgement.marks.len()))
    });
    let has_baseline = results.has_comparisons();
    let rows = cases
        .iter()
        .take(MOST_CASES)
        .map(|case| row(case, causes_of.remove(case.id).unwrap_or_default(), has_baseline));
    let mut room = MOST_CELLS;
    let fits = |matrix: &Matrix<'_>| {
        room.checked_sub(matrix.rows.len() * matrix.columns.len()).map(|left| room = left).is_some()
    };
    let causes = results.causes.iter().map(|CauseText { title, evidence, facts, rerun, cases }| ShownCause {
        title,
        evidence,
        facts,
        rerun: rerun.as_deref(),
        count: cases.len(),
    });
    let warning = platform_warning(results);
    let page = Page {
        outcome: outcome_word(results),
        is_green: results.gate() == Gate::Green,
        simulated: results.header.simulated,
        host: &results.header.host,
        counts: counts(results),
        stopped: results.header.why_incomplete().map(|why| why.lines().collect()),
        heading: heading(results)
            .into_iter()
            .skip(results.header.simulated.into())
            .filter(|line| {
                Some(line) != warning.as_ref() && !results.causes.iter().any(|cause| cause.facts.contains(line))
            })
            .collect(),
        warning,
        causes: causes.collect(),
        matrices: matrix::all(results).into_iter().filter(fits).take(MOST_MATRICES).collect(),
        curves: curve::all(results).into_iter().take(MOST_CURVES).collect(),
        machine: results.header.machine.hosts.iter().take(MOST_MATRICES).flat_map(listing::host_lines).collect(),
        columns: ["Slowest", "Limit"].into_iter().chain(has_baseline.then_some("Against the baseline")).collect(),
        left_out: cases.len().saturating_sub(MOST_CASES),
    };
    html::render("report.html", &page, &rows.collect::<Vec<_>>())
}
