//! Each report format is a function of the results.

pub mod baselines;
pub mod bisection;
mod case_table;
pub mod csv;
mod curve;
mod earlier;
mod estimate;
mod explain;
mod family_plot;
pub mod fleet;
pub mod fleet_log;
mod fleet_page;
pub mod folder;
mod html;
pub mod join;
mod junit;
mod junit_xml;
pub mod listing;
pub mod log;
mod margin;
mod markdown;
mod matrix;
mod metrics;
mod page;
pub mod platform;
pub mod progress;
pub mod results;
mod sensor_table;
pub mod series;
mod summary;
mod timeline;
pub mod trend;
pub mod wording;

use anyhow::Result;
use serde::Serialize;

use self::folder::ReportFormat;
use self::results::Results;
use crate::judge::fleet::Fleet;
use crate::store::results::RESULTS_NAME;

/// The files that `run` and `judge` write.
pub const FORMATS: &[ReportFormat<Results>] = &[
    (RESULTS_NAME, json),
    ("junit.xml", junit::render),
    ("report.html", page::render),
    ("summary.md", summary::render),
    ("metrics.prom", metrics::render),
];

/// The files that `fleet` writes.
pub const FLEET_FORMATS: &[ReportFormat<Fleet>] = &[
    ("junit.xml", fleet::junit),
    ("report.html", fleet_page::render),
    ("summary.md", fleet::summary),
    ("drain.txt", fleet::drain),
];

fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}
