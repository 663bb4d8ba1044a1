//! The flags that bear on verdicts, and on where they go.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{DEFAULT_OUT, flags, spelling, today};
use crate::diagnostic::Diagnostic;
use crate::figures::Baseline;
use crate::figures::Header;
use crate::judge::{Deniable, Policy, Yardstick};
use crate::model::side::StoredReference;
use crate::model::units::parse_share;
use crate::pipeline::history::levels_for;
use crate::record::Record;
use crate::store::history::Patience;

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
    history: Option<PathBuf>,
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
        Some(StoredReference { path, is_history, max_regression: self.max_regression, software: Default::default() })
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

    /// `compares_itself` says that the run has a reference, or is a burn-in.
    pub fn check(&self, compares_itself: bool) -> Result<(), Diagnostic> {
        if self.max_regression.is_some() && self.input().is_none() && !compares_itself {
            let remedy = "use it with `--history`, `--baseline`, `--against` or `--duration`";
            return Err(Diagnostic::new("`--max-regression` has nothing to compare with", remedy));
        }
        Ok(())
    }

    /// For a record that has its plan. A history's nights after `until` are left out.
    pub fn policy(&self, record: &Record, until: Option<&str>, patience: Patience) -> anyhow::Result<Policy> {
        let (header, allows) = (&record.header, |state| self.allow.contains(&state));
        let yardstick = match (&self.baseline, &self.history) {
            (Some(path), _) => Some(Yardstick::new(&Baseline::load(path)?, path, header, None)),
            (_, Some(path)) => Some(levels_for(&record.figures(), path, until, allows(Allowable::FirstRun), patience)?),
            _ => None,
        };
        let max_regression = self.max_regression.or(header.against.as_ref().and_then(|side| side.max_regression));
        let flags = [
            header.selection.flags(),
            flags("baseline", self.baseline.iter().map(|path| path.display())),
            flags("history", self.history.iter().map(|path| path.display())),
            flags("max-regression", max_regression.map(|share| format!("{}%", (share * 1e8).round() / 1e6))),
            flags("deny", self.deny.iter().map(spelling)),
            flags("allow", self.allow.iter().map(spelling)),
        ];
        Ok(Policy {
            yardstick: yardstick.filter(|_| !record.runs.is_empty()),
            max_regression,
            deny: self.deny.clone(),
            allows_inconclusive: allows(Allowable::Inconclusive),
            today: today(),
            flags: flags.concat(),
        })
    }
}
