//! Each family's change in speed against the reference, drawn with its interval on one scale.

use serde::Serialize;

use super::results::{FamilyChange, FamilyResult};
use crate::model::units::percent;

/// The picture of one row is this wide, with no change in its middle.
const WIDTH: f64 = 280.0;
/// The scale ends at the first of these that holds every change. Intervals are cut there.
const SCALE_ENDS: [f64; 6] = [0.02, 0.05, 0.1, 0.2, 0.5, 1.0];

#[derive(Serialize)]
pub struct FamilyPlot<'a> {
    /// How far the scale reaches to either side.
    reach: String,
    rows: Vec<FamilyRow<'a>>,
}

#[derive(Serialize)]
struct FamilyRow<'a> {
    cells: [String; 5],
    change: Option<&'a FamilyChange>,
    low: f64,
    middle: f64,
    high: f64,
}

pub const COLUMNS: [&str; 5] = ["Family", "Transfers", "Speed", "90% interval", "Finding"];

/// `-3.1%` for a drop of 3.1%.
fn signed(drop: f64) -> String {
    format!("{:+.1}%", (-drop * 1000.0).round() / 10.0 + 0.0)
}

pub fn cells(
    family @ FamilyResult { name, transfers, drop, interval: [least, most], .. }: &FamilyResult,
) -> [String; 5] {
    let finding = family.change.map_or(String::new(), |change| change.to_string());
    [name.clone(), transfers.to_string(), signed(*drop), format!("{} to {}", signed(*most), signed(*least)), finding]
}

pub fn draw(families: &[FamilyResult]) -> FamilyPlot<'_> {
    let largest = families.iter().map(|family| family.drop.abs()).fold(0.0, f64::max);
    let reach = SCALE_ENDS.into_iter().find(|end| *end >= 1.2 * largest).unwrap_or(1.0);
    let x = |drop: f64| (WIDTH / 2.0 * (1.0 - (drop / reach).clamp(-1.0, 1.0))).round();
    let rows = families.iter().map(|family| FamilyRow {
        cells: cells(family),
        change: family.change.as_ref(),
        low: x(family.interval[1]),
        middle: x(family.drop),
        high: x(family.interval[0]),
    });
    FamilyPlot { reach: percent(reach), rows: rows.collect() }
}
