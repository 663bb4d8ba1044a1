//! The closing table. Red cases and their causes come last, where a CI log opens.

use std::io::{self, Write};

use super::margin;
use super::matrix::{self, Matrix};
use super::results::CauseText;
use super::results::{Case, Detail, Results, RunResult};
use super::wording::{Cells, cells, check_figures, explanation, first_few, heading, marks, outcome, slowest, together};
use crate::diagnostic::printable;
use crate::model::joined;
use crate::model::options::{SHOW_ITERATIONS, SHOW_PERCENTILES};
use crate::model::verdict::{Gate, Verdict};

const MOST_FACTS: usize = 4;
/// A wider matrix would wrap.
const MOST_COLUMNS: usize = 16;
/// A run with more transfers shows only its slowest, unless its options ask for details.
const MOST_TRANSFERS_LISTED: usize = 64;

struct CaseTable<'a> {
    out: &'a mut dyn Write,
    baseline_width: usize,
}

impl CaseTable<'_> {
    fn row(&mut self, verdict: &str, [figure, spread, limit, change]: &Cells, name: &str) -> io::Result<()> {
        let width = self.baseline_width;
        writeln!(self.out, "{verdict:<12} {figure:>14} {spread:>7}  {limit:<13} {change:<width$}{}", printable(name))
    }

    fn below(&mut self, line: &str) -> io::Result<()> {
        writeln!(self.out, "    {}", printable(line))
    }

    fn case(&mut self, case: &Case<'_>) -> io::Result<()> {
        let (judgement, is_red) = (case.judgement, case.judgement.gate != Gate::Green);
        let verdict = match judgement.gate {
            Gate::Green => judgement.verdict.name().to_owned(),
            Gate::Failure if judgement.verdict != Verdict::Fail => "DENIED".to_owned(),
            _ => judgement.verdict.name().to_uppercase(),
        };
        let name = format!("{}{}", case.id, marks(case));
        if judgement.verdict == Verdict::Skipped && !is_red {
            return self.row(&verdict, &Cells::default(), &format!("{name}: {}", joined(&judgement.reasons, "; ")));
        }
        if is_red {
            writeln!(self.out)?;
        }
        match case.detail {
            Detail::Run(result) => self.run(&verdict, &name, result)?,
            Detail::Check(result) => {
                let [value, limit] = check_figures(result).unwrap_or_default();
                self.row(&verdict, &[value, String::new(), limit, String::new()], &name)?;
            }
        }
        explanation(case).iter().try_for_each(|line| self.below(line))
    }

    fn run(&mut self, verdict: &str, name: &str, result: &RunResult) -> io::Result<()> {
        let (transfers, options) = (&result.run.transfers, &result.run.options);
        self.row(verdict, &slowest(result).map(cells).unwrap_or_default(), name)?;
        let lists_samples = options.is_on(SHOW_ITERATIONS);
        let is_listed =
            transfers.len() <= MOST_TRANSFERS_LISTED || lists_samples || options.stated(SHOW_PERCENTILES).is_some();
        for measured in transfers.iter().filter(|measured| is_listed && measured.figure().is_some()) {
            if transfers.len() > 1 {
                self.row("", &cells(measured), &format!("  {}", measured.transfer.name()))?;
            }
            let percentiles = measured
                .spread
                .iter()
                .flat_map(|spread| &spread.percentiles)
                .map(|at| (format!("p{}", at.percent), at.ms));
            let samples = measured
                .samples_ms
                .iter()
                .zip(1..)
                .filter(|_| lists_samples)
                .map(|(ms, number)| (format!("sample {number}"), *ms));
            for (label, ms) in percentiles.chain(samples) {
                let figure = measured.transfer.unit().show(measured.transfer.figure(ms));
                self.row(
                    "",
                    &[figure, String::new(), String::new(), String::new()],
                    &format!("    {label}: {ms:.6} ms"),
                )?;
            }
        }
        together(result).map_or(Ok(()), |line| self.below(&line))
    }
}

fn write_matrix(matrix: &Matrix<'_>, out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<String> = matrix.rows.iter().map(|row| printable(&row.name)).collect();
    let width = names.iter().map(|name| name.chars().count()).fold(matrix.corner.len(), usize::max);
    let legend = if matrix.red_cells > 0 { " (! is red)" } else { "" };
    writeln!(out, "\n{}{legend}", printable(&matrix.title))?;
    let mut line = |name: &str, cells: String| writeln!(out, "{}", format!("{name:<width$}{cells}").trim_end());
    line(matrix.corner, joined(matrix.columns.iter().map(|column| format!("{column:>7} ")), ""))?;
    for (row, name) in matrix.rows.iter().zip(&names) {
        let cells = row.cells.iter().map(|cell| match cell {
            Some(cell) => format!("{:>7}{}", cell.text, if cell.is_red { '!' } else { ' ' }),
            None => format!("{:>7} ", "-"),
        });
        line(name, joined(cells, ""))?;
    }
    Ok(())
}

fn write_cause(cause: &CauseText, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\nCAUSE  {}", printable(&cause.title))?;
    let facts = first_few(&cause.facts, MOST_FACTS, "fact: ");
    let rerun = cause.rerun.iter().map(|command| format!("rerun: {command}"));
    let mut lines = cause.evidence.iter().cloned().chain(facts).chain(rerun);
    lines.try_for_each(|line| writeln!(out, "    {}", printable(&line)))
}

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    heading(results).iter().try_for_each(|line| writeln!(out, "# {}", printable(line)))?;
    let has_baseline = results.has_comparisons();
    let mut table = CaseTable { out, baseline_width: if has_baseline { 26 } else { 0 } };
    table.row(
        "verdict",
        &["slowest", "spread", "limit", if has_baseline { "against the baseline" } else { "" }].map(str::to_owned),
        "case",
    )?;
    let is_unmeasured = |case: &Case<'_>| matches!(case.detail, Detail::Run(result) if result.attempts.is_empty() && !result.run.transfers.is_empty());
    let mut cases: Vec<Case<'_>> =
        results.cases().filter(|case| results.header.complete || !is_unmeasured(case)).collect();
    cases.sort_by_key(|case| (case.judgement.gate, case.judgement.verdict));
    let is_skipped = |case: &Case<'_>| case.judgement.verdict == Verdict::Skipped && case.judgement.gate == Gate::Green;
    let is_skipped_alike =
        |a: &Case<'_>, b: &Case<'_>| is_skipped(a) && a.test.file == b.test.file && a.judgement == b.judgement;
    for alike in cases.chunk_by(is_skipped_alike) {
        match alike {
            [only] => table.case(only)?,
            _ => table.case(&Case { id: &format!("{} tests of {}", alike.len(), alike[0].test.file), ..alike[0] })?,
        }
    }
    if let Some(matrix) = matrix::all(results).iter().find(|matrix| matrix.columns.len() <= MOST_COLUMNS) {
        write_matrix(matrix, out)?;
    }
    if let Some((case, margin)) = margin::nearest_to_limit(results).first().filter(|_| results.gate() == Gate::Green) {
        writeln!(out, "\nNearest to a limit: {}: {}", printable(case.id), margin::in_words(case, margin))?;
    }
    results.causes.iter().rev().try_for_each(|cause| write_cause(cause, out))?;
    writeln!(out, "\n{}", outcome(results))
}
