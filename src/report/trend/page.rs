//! The `report.html` of a history.

use anyhow::Result;
use itertools::Itertools;
use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::plots::{TimeAxis, TrendPlotter};
use super::table::{self, MOST_CHANGES};
use crate::judge::trend::{TrendChange, Trends};
use crate::report::explain::changes::{contents, explain, headline, notes};
use crate::report::html::{self, TrendPlot};

#[derive(Serialize)]
struct ChangePlots {
    axes: Vec<TimeAxis>,
    changes: Vec<TrendPlot>,
}

/// Of a red change, only the transfers that make it red.
fn plot(change: &TrendChange, trends: &Trends, plotter: &TrendPlotter<'_>) -> TrendPlot {
    let shifts = change.parts.iter().map(|part| (part.host, part.of(&trends.hosts).1));
    let all = shifts.clone().flat_map(|(host, shift)| shift.movement.rows().map(move |row| (host, row))).collect_vec();
    let red =
        shifts.flat_map(|(host, shift)| shift.standing.red_rows.iter().map(move |row| (host, *row))).collect_vec();
    let is_partly_red = change.is_red && red.len() < all.len();
    let which = if is_partly_red { format!("its {} red transfers", red.len()) } else { "its transfers".to_owned() };
    plotter.plot(&which, if change.is_red { &red } else { &all }, change.is_red)
}

pub fn render(trends: &Trends) -> Result<Vec<u8>> {
    let (plotter, shown) = (TrendPlotter::new(trends), trends.changes.iter().take(MOST_CHANGES));
    let plots = shown.clone().map(|change| plot(change, trends, &plotter));
    let page = context! {
        contents => contents(trends),
        notes => notes(trends),
        plots => html::script_data(&ChangePlots { axes: plotter.axes(), changes: plots.collect() })?,
        changes => Value::from_iter(shown.map(|change| Serde(explain(trends, change)))),
        left_out => trends.changes.len().saturating_sub(MOST_CHANGES),
        columns => table::COLUMNS.to_vec(),
        ..Serde(headline(trends))
    };
    html::render("history.html", &page, &table::rows(trends, &plotter))
}
