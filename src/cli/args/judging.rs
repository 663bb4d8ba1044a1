//! The flags that bear on verdicts, and on where they go.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{DEFAULT_OUT, flags, spelling, today};
use crate::baseline::Baseline;
use crate::diagnostic::Diagnostic;
use crate::judge::{Deniable, Policy};
use crate::model::side::{ReferenceSide, StoredReference};
use crate::model::units::parse_share;
use crate::record::Header;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Allowable {
    /// Pass a case that is too noisy to judge, unless it seems to be 20% or more slower than its baseline
    Inconclusive,
    /// Begin a history that has nothing of this hardware, with five rounds
    FirstRun,
}

#[derive(Args, Debug, Clone)]
#[command(next_help_heading = "Judging")]
pub struct Judging {
    /// Compare every case with this baseline, which `baseline save` wrote
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Compare every case with its present level in this history. `run` then adds its figures
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub history: Option<PathBuf>,
    /// The name of this host in results and baselines. Use it in a container, whose own name is often random
    #[arg(long, value_name = "NAME", value_parser = parse_host)]
    pub host: Option<String>,
    /// How much slower than its baseline, its reference or its start in a burn-in a transfer may be, unless its test says otherwise [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    pub max_regression: Option<f64>,
    /// Fail the cases that are in one of these states, which otherwise pass
    #[arg(long, value_name = "STATE,...", value_enum, value_delimiter = ',')]
    deny: Vec<Deniable>,
    /// Go on in these situations, which otherwise end with exit code 3
    #[arg(long, value_enum, value_name = "STATE,...", value_delimiter = ',')]
    allow: Vec<Allowable>,
    /// The folder for the reports
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
    /// Print every case and every measurement, and not only the summary
    #[arg(long, short)]
    pub verbose: bool,
    /// Print CSV with a row for each transfer, in place of the summary
    #[arg(long)]
    pub csv: bool,
}

/// An unset variable in `--host "$NODE"` must not give every host the same empty name.
fn parse_host(text: &str) -> Result<String, Diagnostic> {
    match text.trim() {
        "" => Err(Diagnostic::new("the name is empty", "give the host's name, or leave `--host` out")),
        name => Ok(name.to_owned()),
    }
}

impl Judging {
    pub fn input(&self) -> Option<&Path> {
        self.baseline.as_deref().or(self.history.as_deref())
    }

    /// What the results are to remember of these flags.
    pub fn stored_reference(&self) -> Option<StoredReference> {
        let (path, is_history) = (self.input()?.display().to_string(), self.history.is_some());
        Some(StoredReference { path, is_history, max_regression: self.max_regression })
    }

    /// With the baseline or the history that earlier results were compared with, unless these flags name another.
    /// Without it, what was red for being slower would pass.
    pub fn or_as_before(&self, earlier: &Header) -> anyhow::Result<Self> {
        let Some(before) = earlier.compared_with.as_ref().filter(|_| self.input().is_none()) else {
            return Ok(self.clone());
        };
        let (path, flag) = (PathBuf::from(&before.path), if before.is_history { "history" } else { "baseline" });
        anyhow::ensure!(
            path.exists(),
            "these results were compared with the {flag} {}, which is not here; name it with `--{flag}`",
            before.path
        );
        let [baseline, history] =
            [false, true].map(|is_history| (is_history == before.is_history).then(|| path.clone()));
        Ok(Self { baseline, history, max_regression: self.max_regression.or(before.max_regression), ..self.clone() })
    }

    /// `reference` is the other side of a paired run, which may remember the allowed drop.
    pub fn policy(&self, reference: Option<&ReferenceSide>, is_burn_in: bool) -> Result<Policy, Diagnostic> {
        if self.max_regression.is_some() && self.input().is_none() && reference.is_none() && !is_burn_in {
            let remedy = "use it with `--history`, `--baseline`, `--against` or `--duration`";
            return Err(Diagnostic::new("`--max-regression` has nothing to compare with", remedy));
        }
        let max_regression = self.max_regression.or(reference.and_then(|reference| reference.max_regression));
        let load = |path: &PathBuf| Baseline::load(path).map(|baseline| (baseline, path.display().to_string()));
        let flags = [
            flags("baseline", self.baseline.iter().map(|path| path.display())),
            flags("history", self.history.iter().map(|path| path.display())),
            flags("max-regression", max_regression.map(|share| format!("{}%", (share * 1e8).round() / 1e6))),
            flags("deny", self.deny.iter().map(spelling)),
            flags("allow", self.allow.iter().map(spelling)),
        ];
        Ok(Policy {
            baseline: self.baseline.as_ref().map(load).transpose()?,
            history: None,
            allows_first_run: self.allow.contains(&Allowable::FirstRun),
            max_regression,
            deny: self.deny.clone(),
            allows_inconclusive: self.allow.contains(&Allowable::Inconclusive),
            today: today(),
            flags: flags.concat(),
        })
    }
}
