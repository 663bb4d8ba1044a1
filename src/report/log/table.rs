//! A row for every case, with the red ones last, and one matrix of links.

use super::overview::is_skipped;
use crate::diagnostic::printable;
use crate::model::joined;
use crate::model::options::{SHOW_ITERATIONS, SHOW_PERCENTILES};
use crate::model::verdict::{Gate, Verdict};
use crate::report::matrix::{self, Matrix};
use crate::report::results::{Case, Detail, Measured, Results, RunResult};
use crate::report::wording::{Cells, cells, check_figures, explanation, leading, marks, slowest, time_held, together};

/// A wider matrix would wrap.
const MOST_COLUMNS: usize = 16;
/// A run with more transfers shows only the one that decided, unless its options ask for details.
const MOST_TRANSFERS_LISTED: usize = 64;

/// A row has a verdict, cells and a name. Any other line has only its text.
#[derive(Default)]
struct CaseTable(Vec<(Option<(String, Cells)>, String)>);

/// These options ask for rows of the table.
pub fn asks_for_samples(RunResult { run, .. }: &RunResult) -> bool {
    run.options.is_on(SHOW_ITERATIONS) || run.options.stated(SHOW_PERCENTILES).is_some()
}

impl CaseTable {
    fn row(&mut self, verdict: &str, cells: Cells, name: &str) {
        self.0.push((Some((verdict.to_owned(), cells)), name.to_owned()));
    }

    fn below(&mut self, lines: impl IntoIterator<Item = String>) {
        self.0.extend(lines.into_iter().map(|line| (None, format!("    {line}"))));
    }

    /// A column that is empty throughout takes no room.
    fn lines(self) -> impl Iterator<Item = String> {
        let rows = self.0.iter().flat_map(|(row, _)| row);
        let width = |column: usize| rows.clone().map(|(_, cells)| cells[column].chars().count()).max().unwrap_or(0);
        let [kinds, limits, changes] = [1, 3, 4].map(|column| width(column) + 2 * usize::from(width(column) > 0));
        self.0.into_iter().map(move |(row, text)| match row {
            Some((verdict, [figure, kind, spread, limit, change])) => {
                format!(
                    "{verdict:<12} {figure:>14} {kind:<kinds$}{spread:>7}  {limit:<limits$}{change:<changes$}{text}"
                )
            }
            None => text,
        })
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
            return self.row(&verdict, Cells::default(), &format!("{name}: {}", joined(&judgement.reasons, "; ")));
        }
        self.0.extend((judgement.gate != Gate::Green).then(Default::default));
        match case.detail {
            Detail::Run(result) => self.run(&verdict, &name, result),
            Detail::Check(result) => {
                let [value, limit] = check_figures(result).unwrap_or_default();
                self.row(&verdict, [value, String::new(), String::new(), limit, String::new()], &name);
            }
        }
        self.below(explanation(case));
    }

    fn run(&mut self, verdict: &str, name: &str, result: &RunResult) {
        let (transfers, options) = (&result.run.transfers, &result.run.options);
        self.row(
            verdict,
            leading(result).map(|leader| cells(leader, result.judgement.margin)).unwrap_or_default(),
            name,
        );
        let lists_samples = options.is_on(SHOW_ITERATIONS);
        let is_listed = transfers.len() <= MOST_TRANSFERS_LISTED || asks_for_samples(result);
        for measured in transfers.iter().filter(|measured| is_listed && measured.figure().is_some()) {
            if transfers.len() > 1 {
                self.row("", cells(measured, measured.margin), &format!("  {}", measured.transfer.name()));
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
        let cells = [figure, String::new(), String::new(), String::new(), String::new()];
        self.row("", cells, &format!("    {label}: {ms:.6} ms"));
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
    let mut table = CaseTable::default();
    table.row("verdict", ["measured", "", "spread", "limit", change].map(str::to_owned), "case");
    cases.iter().for_each(|case| table.case(case));
    let matrix = matrix::all(results).into_iter().find(|matrix| matrix.columns.len() <= MOST_COLUMNS);
    [String::new()].into_iter().chain(table.lines()).chain(matrix.iter().flat_map(matrix_lines)).collect()
}
