//! Each report format is a function of the results.

pub mod baselines;
pub mod bisection;
mod case_table;
pub mod csv;
mod curve;
mod drain;
mod estimate;
mod explain;
mod family_plot;
pub mod fleet;
pub mod fleet_log;
mod fleet_page;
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
mod nics;
pub mod outcome;
mod page;
pub mod platform;
pub mod privacy;
pub mod progress;
mod reproduce;
pub mod results;
mod sensor_table;
pub mod series;
pub mod signoff;
mod standing;
mod summary;
mod timeline;
pub mod trend;
pub mod wording;

use anyhow::Result;
use serde::Serialize;

use self::drain::DRAIN_NAME;
use self::markdown::Document;
use self::outcome::{MOST_REPRODUCERS, Outcome, Report, ReportFormat, Reproducer};
use self::results::Results;
use crate::judge::fleet::Fleet;
use crate::store::results::RESULTS_NAME;

impl Report for Results {
    const FORMATS: &[ReportFormat<Self>] = &[
        (RESULTS_NAME, json),
        ("report.html", page::render),
        ("metrics.prom", metrics::render),
        (DRAIN_NAME, |results| Ok(drain::file(results.to_drain()))),
    ];

    fn has_file(&self, name: &str) -> bool {
        name != DRAIN_NAME || self.header.machine.hosts.len() > 1
    }

    fn outcome(&self) -> Outcome {
        let headline = wording::headline(self);
        let warnings = [wording::warnings(self), self.waiver_notes.clone(), drain::warning(self.to_drain())].concat();
        let causes = self.causes.iter().map(|cause| wording::account(cause, usize::MAX)).collect();
        Outcome { headline, warnings, causes, suites: junit::suites(self) }
    }

    fn reproducers(&self) -> Result<Vec<Reproducer>> {
        let causes = self.causes.iter().filter(|_| self.header.complete || self.header.failed_fast);
        let specimens = causes.filter_map(|cause| Some((cause.specimen.as_ref()?, cause)));
        let files = specimens.map(|(specimen, cause)| reproduce::files(specimen, &cause.title, &cause.evidence));
        files.take(MOST_REPRODUCERS).collect()
    }

    fn details(&self, page: &mut Document) {
        summary::details(self, page);
    }
}

impl Report for Fleet {
    const FORMATS: &[ReportFormat<Self>] =
        &[("report.html", fleet_page::render), (DRAIN_NAME, |fleet| Ok(drain::file(fleet.to_drain())))];

    fn outcome(&self) -> Outcome {
        fleet::outcome(self)
    }

    fn details(&self, page: &mut Document) {
        page.block("#### The fleet");
        page.list(self.groups.iter().map(fleet::title).chain(explain::hosts::notes(self)));
    }
}

fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}
