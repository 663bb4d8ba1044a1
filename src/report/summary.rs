//! `summary.md`, for a CI job's summary or a pull request.

use super::family_plot;
use super::markdown::{Document, code, text};
use super::matrix::{self, Matrix};
use super::results::{Case, Results};
use super::wording::{has_reservation, heading, marks, warnings};
use crate::model::counted;
use crate::model::verdict::Gate;

const MOST_CASES: usize = 50;
/// A wider table scrolls.
const MOST_COLUMNS: usize = 16;

pub fn details(results: &Results, page: &mut Document) {
    let warnings = [warnings(results), results.waiver_notes.clone()].concat();
    if let Some((reference, paired)) = results.header.against.as_ref().zip(results.paired.as_ref()) {
        page.block(format!("#### Against {}", code(&reference.side.join(", "))));
        let differences = paired.differences_or_none();
        page.list(paired.changes.iter().take(MOST_CASES).chain(&paired.sensitivity).chain(&differences));
        let rows = paired.families.iter().map(|family| family_plot::cells(family).map(|cell| text(&cell)).into());
        page.table(&family_plot::COLUMNS, rows);
    }
    page.block("#### This run");
    page.list(heading(results).iter().filter(|line| !warnings.contains(line)));
    if let Some(matrix) = matrix::all(results).iter().find(|matrix| matrix.columns.len() <= MOST_COLUMNS) {
        write_matrix(matrix, page);
    }
    let is_notable = |case: &Case<'_>| case.judgement.gate != Gate::Green || has_reservation(case.judgement);
    let mut cases: Vec<Case<'_>> = results.cases().filter(is_notable).collect();
    cases.sort_by_key(|case| std::cmp::Reverse((case.judgement.gate, case.judgement.verdict)));
    if !cases.is_empty() {
        page.block("#### Cases that did not simply pass");
        let rows = cases.iter().take(MOST_CASES).map(|case| {
            let reason = case.judgement.reasons.first().map_or("", String::as_str);
            vec![format!("{}{}", case.judgement.verdict.name(), text(&marks(case))), code(case.id), text(reason)]
        });
        page.table(&["Verdict", "Case", "Why"], rows);
    }
    if cases.len() > MOST_CASES {
        page.block(format!("And {} in `report.html`.", counted(cases.len() - MOST_CASES, "more case")));
    }
}

fn write_matrix(matrix: &Matrix<'_>, page: &mut Document) {
    page.block(format!("#### {}", text(&matrix.title)));
    let rows = matrix.rows.iter().map(|row| {
        let cells = row.cells.iter().map(|cell| match cell {
            Some(cell) if cell.is_red => format!("**{} ✗**", cell.text),
            Some(cell) => cell.text.clone(),
            None => String::new(),
        });
        [text(&row.name)].into_iter().chain(cells).collect()
    });
    page.table(&[vec![text(matrix.corner)], matrix.columns.clone()].concat(), rows);
}
