//! The `report.html` of a run.

use anyhow::Result;
use serde::Serialize;

use super::case_table::{self, MOST_CASES};
use super::curve::{self, Curve};
use super::family_plot::{self, FamilyPlot};
use super::html::{self, Gallery};
use super::matrix::{self, Matrix};
use super::results::{CauseText, Results};
use super::sensor_table::{self, SensorTable};
use super::timeline::{self, TimelineChart};
use super::wording::{counts, first_few, outcome_word, warnings};
use super::{listing, margin};
use crate::model::hardware::HardwareModel;
use crate::model::machine::Software;
use crate::model::verdict::Gate;

/// Beyond these, a page would be slow to open. Red ones come first, and `results.json` has all.
const MOST_CHARTS: usize = 24;
const MOST_CELLS: usize = 10_000;
const MOST_HOSTS_LISTED: usize = 24;
const MOST_CHANGES: usize = 20;
const CHARTS_IN_SIGHT: usize = 3;
const NEAREST_CASES: usize = 5;

#[derive(Serialize)]
struct Page<'a> {
    outcome: &'static str,
    is_green: bool,
    simulated: bool,
    counts: String,
    host: &'a str,
    label: Option<&'a str>,
    started: &'a str,
    stopped: Option<Vec<&'a str>>,
    warnings: Vec<String>,
    software: &'a Software,
    software_changes: &'a [String],
    causes: Vec<ShownCause<'a>>,
    against: Option<ShownReference<'a>>,
    compared_with: &'static str,
    about: Vec<String>,
    nearest: Vec<NarrowPass<'a>>,
    matrices: Gallery<Matrix<'a>>,
    curves: Gallery<Curve<'a>>,
    timeline: Option<TimelineChart>,
    sensors: Option<SensorTable>,
    columns: Vec<String>,
    left_out: usize,
    machine: Vec<String>,
}

#[derive(Serialize)]
struct ShownCause<'a> {
    title: &'a str,
    evidence: &'a [String],
    facts: Vec<&'a String>,
    rerun: Option<&'a str>,
    count: usize,
}

#[derive(Serialize)]
struct ShownReference<'a> {
    side: String,
    differences: Vec<String>,
    changes: Vec<String>,
    sensitivity: Option<&'a str>,
    columns: [&'static str; 5],
    plot: FamilyPlot<'a>,
}

#[derive(Serialize)]
struct NarrowPass<'a> {
    id: &'a str,
    transfer: Option<usize>,
    words: String,
}

/// The changes in software stand above all causes, so no cause repeats them.
fn shown_cause<'a>(cause: &'a CauseText, results: &Results) -> ShownCause<'a> {
    ShownCause {
        title: &cause.title,
        evidence: &cause.evidence,
        facts: cause.facts.iter().filter(|fact| !results.software_changes.contains(fact)).collect(),
        rerun: cause.rerun.as_deref(),
        count: cause.cases.len(),
    }
}

/// What there is to say of the run as a whole, and is not said higher on the page.
fn about(results: &Results) -> Vec<String> {
    let machine = &results.header.machine;
    let hardware = (!machine.hosts.is_empty()).then(|| HardwareModel::of(machine).to_string());
    let platform =
        results.header.platform.iter().map(|platform| format!("the limits are those of the platform {platform}"));
    let is_said = |line: &String| {
        results.software_changes.contains(line) || results.causes.iter().any(|cause| cause.facts.contains(line))
    };
    let notes = results.notes.iter().chain(&results.facts).filter(|line| !is_said(line));
    hardware.into_iter().chain(platform).chain(notes.cloned()).collect()
}

fn shown_reference(results: &Results) -> Option<ShownReference<'_>> {
    let (reference, paired) = results.header.against.as_ref().zip(results.paired.as_ref())?;
    Some(ShownReference {
        side: reference.side.join(", "),
        differences: paired.differences_or_none(),
        changes: first_few(&paired.changes, MOST_CHANGES, ""),
        sensitivity: paired.sensitivity.as_deref(),
        columns: family_plot::COLUMNS,
        plot: family_plot::draw(&paired.families),
    })
}

fn nearest(results: &Results) -> Vec<NarrowPass<'_>> {
    let narrowest = margin::nearest_to_limit(results).into_iter().take(NEAREST_CASES);
    narrowest
        .map(|(case, own)| NarrowPass { id: case.id, transfer: own.transfer, words: margin::in_words(&case, &own) })
        .collect()
}

fn heat_maps(results: &Results) -> Gallery<Matrix<'_>> {
    let (mut maps, mut cells) = (0, 0);
    let has_room = |matrix: &Matrix<'_>| {
        let size = matrix.rows.len() * matrix.columns.len();
        let fits = maps < MOST_CHARTS && cells + size <= MOST_CELLS;
        if fits {
            (maps, cells) = (maps + 1, cells + size);
        }
        fits
    };
    Gallery::new(matrix::all(results), |matrix| matrix.red_cells > 0, CHARTS_IN_SIGHT, has_room)
}

fn size_curves(results: &Results) -> Gallery<Curve<'_>> {
    let mut places = 0..MOST_CHARTS;
    Gallery::new(curve::all(results), |curve| curve.is_red, CHARTS_IN_SIGHT, |_| places.next().is_some())
}

pub fn render(results: &Results) -> Result<Vec<u8>> {
    let header = &results.header;
    let page = Page {
        outcome: outcome_word(results),
        is_green: results.gate() == Gate::Green,
        simulated: header.simulated,
        counts: counts(results),
        host: &header.host,
        label: header.label.as_deref(),
        started: &header.started,
        stopped: header.why_incomplete().map(|why| why.lines().collect()),
        warnings: warnings(results),
        software: &header.software,
        software_changes: &results.software_changes,
        causes: results.causes.iter().map(|cause| shown_cause(cause, results)).collect(),
        against: shown_reference(results),
        compared_with: results.compared_with(),
        about: about(results),
        nearest: nearest(results),
        matrices: heat_maps(results),
        curves: size_curves(results),
        timeline: timeline::draw(results),
        sensors: sensor_table::of(header),
        columns: case_table::columns(results),
        left_out: results.cases().skip(MOST_CASES).count(),
        machine: header.machine.hosts.iter().take(MOST_HOSTS_LISTED).flat_map(listing::host_lines).collect(),
    };
    let cells = page.matrices.iter().flat_map(|matrix| &matrix.rows).flat_map(|row| row.cells.iter().flatten());
    let in_cells = cells.map(|cell| (cell.case, cell.transfer));
    let in_curves = page.curves.iter().flat_map(|curve| &curve.points).map(|point| (point.case, point.transfer));
    html::render("report.html", &page, &case_table::rows(results, &in_cells.chain(in_curves).collect()))
}
