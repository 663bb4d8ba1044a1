//! A row for every case, with the red ones last, and one matrix of links.

use super::overview::is_skipped;
use crate::diagnostic::printable;
use crate::model::joined;
use crate::model::options::{SHOW_ITERATIONS, SHOW_PERCENTILES};
use crate::model::verdict::{Gate, Verdict};
use crate::report::matrix::{self, Matrix};
use crate::report::results::{Case, Detail, Measured, Results, RunResult};
use crate::report::wording::{Cells, cells, check_figures, explanation, marks, slowest, time_held, together};

/// A wider matrix would wrap.
const MOST_COLUMNS: usize = 16;
/// A run with more transfers shows only its slowest, unless its options ask for details.
const MOST_TRANSFERS_LISTED: usize = 64;

struct CaseTable {
    lines: Vec<String>,
    baseline_width: usize,
}

/// These options ask for rows of the table.
pub fn asks_for_samples(RunResult { run, .. }: &RunResult) -> bool {
    run.options.is_on(SHOW_ITERATIONS) || run.options.stated(SHOW_PERCENTILES).is_some()
}

impl CaseTable {
    fn row(&mut self, verdict: &str, [figure, spread, limit, change]: &Cells, name: &str) {
        let width = self.baseline_width;
        self.lines.push(format!("{verdict:<12} {figure:>14} {spread:>7}  {limit:<13} {change:<width$}{name}"));
    }

    fn below(&mut self, lines: impl IntoIterator<Item = String>) {
        self.lines.extend(lines.into_iter().map(|line| format!("    {line}")));
    }

    fn case(&mut self, case: &Case<'_>) {
        let judgement = case.judgement;
        let verdict = match judgement.gate {
            Gate::Green => judgement.verdict.name().to_owned(),
            Gate::Failure if judgement.verdict != Verdict::Fail => "DENIED".to_owned(),
            _ => judgement.verdict.name().to_uppercase(),
        };
        let name = format!("{}{}", case.id, marks(case));
        if is_skipped(case) {
            return self.row(&verdict, &Cells::default(), &format!("{name}: {}", joined(&judgement.reasons, "; ")));
        }
        self.lines.extend((judgement.gate != Gate::Green).then(String::new));
        match case.detail {
            Detail::Run(result) => self.run(&verdict, &name, result),
            Detail::Check(result) => {
                let [value, limit] = check_figures(result).unwrap_or_default();
                self.row(&verdict, &[value, String::new(), limit, String::new()], &name);
            }
        }
        self.below(explanation(case));
    }

    fn run(&mut self, verdict: &str, name: &str, result: &RunResult) {
        let (transfers, options) = (&result.run.transfers, &result.run.options);
        self.row(verdict, &slowest(result).map(cells).unwrap_or_default(), name);
        let lists_samples = options.is_on(SHOW_ITERATIONS);
        let is_listed = transfers.len() <= MOST_TRANSFERS_LISTED || asks_for_samples(result);
        for measured in transfers.iter().filter(|measured| is_listed && measured.figure().is_some()) {
            if transfers.len() > 1 {
                self.row("", &cells(measured), &format!("  {}", measured.transfer.name()));
            }
            for at in measured.spread.iter().flat_map(|spread| &spread.percentiles) {
                self.duration(measured, &format!("p{}", at.percent), at.ms);
            }
            for (ms, number) in measured.samples_ms.iter().zip(1..).filter(|_| lists_samples) {
                self.duration(measured, &format!("sample {number}"), *ms);
            }
        }
        self.below(together(result).into_iter().chain(slowest(result).and_then(time_held)));
    }

    fn duration(&mut self, Measured { transfer, .. }: &Measured, label: &str, ms: f64) {
        let figure = transfer.unit().show(transfer.figure(ms));
        self.row("", &[figure, String::new(), String::new(), String::new()], &format!("    {label}: {ms:.6} ms"));
    }
}

fn matrix_lines(matrix: &Matrix<'_>) -> Vec<String> {
    let names: Vec<String> = matrix.rows.iter().map(|row| printable(&row.name)).collect();
    let width = names.iter().map(|name| name.chars().count()).fold(matrix.corner.len(), usize::max);
    let line = |name: &str, cells: String| format!("{name:<width$}{cells}").trim_end().to_owned();
    let rows = matrix.rows.iter().zip(&names).map(|(row, name)| {
        let cells = row.cells.iter().map(|cell| match cell {
            Some(cell) => format!("{:>7}{}", cell.text, if cell.is_red { '!' } else { ' ' }),
            None => format!("{:>7} ", "-"),
        });
        line(name, joined(cells, ""))
    });
    let title = format!("{}{}", matrix.title, if matrix.red_cells > 0 { " (! is red)" } else { "" });
    let columns = line(matrix.corner, joined(matrix.columns.iter().map(|column| format!("{column:>7} ")), ""));
    [String::new(), title, columns].into_iter().chain(rows).collect()
}

pub fn lines(results: &Results, lists_skips: bool) -> Vec<String> {
    let is_unmeasured = |case: &Case<'_>| match case.detail {
        Detail::Run(result) => result.attempts.is_empty() && !result.run.transfers.is_empty(),
        Detail::Check(_) => false,
    };
    let listed = results.cases().filter(|case| results.header.complete || !is_unmeasured(case));
    let mut cases: Vec<Case<'_>> = listed.filter(|case| lists_skips || !is_skipped(case)).collect();
    if cases.is_empty() {
        return Vec::new();
    }
    cases.sort_by_key(|case| (case.judgement.gate, case.judgement.verdict));

    let change = if results.has_comparisons() { &format!("against the {}", results.compared_with()) } else { "" };
    let mut table = CaseTable { lines: vec![String::new()], baseline_width: if change.is_empty() { 0 } else { 26 } };
    table.row("verdict", &["slowest", "spread", "limit", change].map(str::to_owned), "case");
    cases.iter().for_each(|case| table.case(case));
    let matrix = matrix::all(results).into_iter().find(|matrix| matrix.columns.len() <= MOST_COLUMNS);
    table.lines.extend(matrix.iter().flat_map(matrix_lines));
    table.lines
}
