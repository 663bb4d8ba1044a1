//! Each family's change in speed against the reference, drawn with its interval on one scale.

use minijinja::value::Serde;
use minijinja::{Value, context};

use super::results::FamilyResult;
use crate::model::units::percent;

/// The picture of one row is this wide, with no change in its middle.
const WIDTH: f64 = 280.0;
/// The scale ends at the first of these that holds every change and every limit. What lies beyond gets an arrow.
const SCALE_ENDS: [f64; 6] = [0.02, 0.05, 0.1, 0.2, 0.5, 1.0];

pub const COLUMNS: [&str; 5] = ["Family", "Transfers", "Speed", "90% interval", "Finding"];

/// `-3.1%` for a drop of 3.1%.
pub fn signed(drop: f64) -> String {
    format!("{:+.1}%", (-drop * 1000.0).round() / 10.0 + 0.0)
}

pub fn cells(
    family @ FamilyResult { name, transfers, drop, interval: [least, most], .. }: &FamilyResult,
) -> [String; 5] {
    let finding = family.change.map_or(String::new(), |change| change.to_string());
    [name.clone(), transfers.to_string(), signed(*drop), format!("{} to {}", signed(*most), signed(*least)), finding]
}

pub fn draw(families: &[FamilyResult]) -> Value {
    let largest = families.iter().map(|family| family.drop.abs().max(family.allowed)).fold(0.0, f64::max);
    // How far the scale reaches to either side.
    let reach = SCALE_ENDS.into_iter().find(|end| *end >= 1.2 * largest).unwrap_or(1.0);
    let x = |drop: f64| (WIDTH / 2.0 * (1.0 - (drop / reach).clamp(-1.0, 1.0)) * 10.0).round() / 10.0;
    let row = |family: &FamilyResult| {
        context! {
            cells => cells(family).to_vec(),
            change => Serde(family.change),
            low => x(family.interval[1]),
            middle => x(family.drop),
            high => x(family.interval[0]),
            limit => x(family.allowed),
            allowed => percent(family.allowed),
            is_cut => vec![family.interval[1] > reach, family.interval[0] < -reach],
        }
    };
    context! { reach => percent(reach), rows => Value::from_iter(families.iter().map(row)) }
}
