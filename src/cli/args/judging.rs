//! The flags that bear on verdicts, and on where they go.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{DEFAULT_OUT, flags, spelling, today};
use crate::baseline::Baseline;
use crate::diagnostic::Diagnostic;
use crate::judge::{Deniable, Policy};
use crate::model::units::parse_share;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Allowable {
    Inconclusive,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Judging")]
pub struct Judging {
    /// Compare every case with this file, from `baseline save`
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The drop against the baseline that is allowed, for tests that name none [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_share, requires = "baseline")]
    max_regression: Option<f64>,
    /// Make these states and marks red
    #[arg(long, value_name = "STATE,...", value_enum, value_delimiter = ',')]
    deny: Vec<Deniable>,
    /// Let a case that is too noisy to tell pass, unless its estimated drop is 20% or more
    #[arg(long, value_enum, value_name = "STATE")]
    allow: Option<Allowable>,
    /// The folder for the reports
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
    /// Print CSV, with a row for each transfer, in place of the table
    #[arg(long)]
    pub csv: bool,
}

impl Judging {
    pub fn input(&self) -> Option<&Path> {
        self.baseline.as_deref()
    }

    pub fn policy(&self) -> Result<Policy, Diagnostic> {
        let load = |path: &PathBuf| Baseline::load(path).map(|baseline| (baseline, path.display().to_string()));
        let flags = [
            flags("baseline", self.baseline.iter().map(|path| path.display())),
            flags("max-regression", self.max_regression.map(|share| format!("{}%", (share * 1e8).round() / 1e6))),
            flags("deny", self.deny.iter().map(spelling)),
            flags("allow", self.allow.iter().map(spelling)),
        ];
        Ok(Policy {
            baseline: self.baseline.as_ref().map(load).transpose()?,
            max_regression: self.max_regression,
            deny: self.deny.clone(),
            allows_inconclusive: self.allow.is_some(),
            today: today(),
            flags: flags.concat(),
        })
    }
}
