//! The `report.html` of a run.

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::case_table::{self, MOST_CASES};
use super::curve::{self, Curve};
use super::html::{self, Gallery};
use super::log::{heading, overview};
use super::matrix::{self, Matrix};
use super::results::{CauseText, Results};
use super::wording::{first_few, headline, warnings};
use super::{family_plot, listing, margin, nics, sensor_table, timeline};

/// Beyond these, a page would be slow to open. Red ones come first, and `results.json` has all.
const MOST_CHARTS: usize = 24;
const MOST_CELLS: usize = 10_000;
const MOST_HOSTS_LISTED: usize = 24;
const MOST_CHANGES: usize = 20;
const CHARTS_IN_SIGHT: usize = 3;
const NEAREST_CASES: usize = 5;

/// The changes in software stand above all causes, so no cause repeats them.
fn shown_cause(cause: &CauseText, results: &Results) -> Value {
    context! {
        facts => Value::from_iter(cause.facts.iter().filter(|fact| !results.software_changes.contains(fact))),
        count => cause.cases.len(),
        title => &cause.title,
        evidence => Serde(&cause.evidence),
        rerun => cause.rerun.as_deref(),
        waiver => cause.waiver.as_deref(),
    }
}

/// What there is to say of the run as a whole, and is not said higher on the page.
fn about(results: &Results) -> Vec<String> {
    let is_said = |line: &String| {
        results.software_changes.contains(line)
            || results.waiver_notes.contains(line)
            || results.causes.iter().any(|cause| cause.facts.contains(line))
    };
    results.notes.iter().chain(&results.facts).filter(|line| !is_said(line)).cloned().collect()
}

fn shown_reference(results: &Results) -> Option<Value> {
    let (reference, paired) = results.header.against.as_ref().zip(results.paired.as_ref())?;
    Some(context! {
        side => reference.side.join(", "),
        differences => paired.differences_or_none(),
        changes => first_few(&paired.changes, MOST_CHANGES, ""),
        sensitivity => paired.sensitivity.as_deref(),
        columns => family_plot::COLUMNS.to_vec(),
        plot => family_plot::draw(&paired.families),
    })
}

fn nearest(results: &Results) -> Value {
    let narrowest = margin::nearest_to_limit(results).into_iter().take(NEAREST_CASES);
    narrowest
        .map(|(case, nearest)| context! { id => case.id, transfer => nearest.transfer, words => margin::in_words(&case, &nearest) })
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

fn rail_maps(results: &Results) -> Gallery<Matrix<'_>> {
    let mut cells = 0;
    Gallery::new(
        nics::maps(results),
        |map| map.red_cells > 0,
        CHARTS_IN_SIGHT,
        |map| {
            cells += map.rows.len() * map.columns.len();
            cells <= MOST_CELLS
        },
    )
}

fn size_curves(results: &Results) -> Gallery<Curve<'_>> {
    let mut places = 0..MOST_CHARTS;
    Gallery::new(curve::all(results), |curve| curve.is_red, CHARTS_IN_SIGHT, |_| places.next().is_some())
}

pub fn render(results: &Results) -> Result<Vec<u8>> {
    let (header, matrices, curves) = (&results.header, heat_maps(results), size_curves(results));
    let rails = rail_maps(results);
    let page = context! {
        rails => Serde(&rails),
        drain => Serde(results.to_drain()),
        host => &header.host,
        label => header.label.as_deref(),
        started => &header.started,
        warnings => warnings(results),
        waivers => Serde(&results.waiver_notes),
        hardware => heading::hardware(header),
        skips => overview::skips(results),
        software => Serde(heading::versions(&header.software).collect::<Vec<_>>()),
        software_changes => Serde(&results.software_changes),
        causes => Value::from_iter(results.causes.iter().map(|cause| shown_cause(cause, results))),
        against => shown_reference(results),
        compared_with => results.compared_with(),
        about => about(results),
        nearest => nearest(results),
        matrices => Serde(&matrices),
        curves => Serde(&curves),
        timeline => timeline::draw(results),
        sensors => sensor_table::of(header),
        columns => case_table::columns(results),
        left_out => results.cases().skip(MOST_CASES).count(),
        machine => Value::from_iter(header.machine.hosts.iter().take(MOST_HOSTS_LISTED).flat_map(listing::host_lines)),
        ..Serde(headline(results))
    };
    let cells =
        matrices.iter().chain(rails.iter()).flat_map(|matrix| &matrix.rows).flat_map(|row| row.cells.iter().flatten());
    let in_cells = cells.map(|cell| (cell.case, cell.transfer));
    let in_curves = curves.iter().flat_map(|curve| &curve.points).map(|point| (point.case, point.transfer));
    html::render("report.html", &page, &case_table::rows(results, &in_cells.chain(in_curves).collect()))
}
