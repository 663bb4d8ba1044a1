//! `tb-suite baseline save` and `tb-suite baseline update`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};

use super::args::{parse_duration, today};
use super::{Exit, print};
use crate::baseline::{self, Baseline, Cases, ENOUGH_ATTEMPTS, Key};
use crate::diagnostic::{Diagnostic, printable};
use crate::input;
use crate::judge::{self, Policy};
use crate::model::attempt::FaultKind;
use crate::model::counted;
use crate::model::results::{Gate, Results};
use crate::model::selection::Filter;
use crate::report::progress::say;
use crate::runner::Signals;
use crate::sys::locked_file::LockedFile;

const MOST_CASES_NAMED: usize = 10;

#[derive(Subcommand, Debug)]
pub enum BaselineCommand {
    /// Record results as their hosts' entries
    Save {
        #[command(flatten)]
        target: Target,
        /// Why, to store with each case [default: the results' label]
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Replace some cases, to accept a change
    Update {
        #[command(flatten)]
        target: Target,
        /// Why the change is accepted, to store with each case
        #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
        reason: String,
        /// Only cases whose id matches; several filters add up
        #[arg(long, value_name = "GLOB")]
        filter: Vec<String>,
        /// Also remove the cases that are no longer planned
        #[arg(long)]
        prune: bool,
    },
}

#[derive(Args, Debug)]
pub struct Target {
    /// `results.json` files; those of one host add their attempts together
    #[arg(required = true, value_name = "RESULTS")]
    results: Vec<PathBuf>,
    /// The baseline file
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// Take red results, and let `save` drop or lower cases; never corrupt or incomplete results
    #[arg(long)]
    force: bool,
    /// How long to wait while other processes write to the file
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    wait: Duration,
}

impl Target {
    fn lock(&self) -> Result<LockedFile> {
        // A signal must not end the process between writing the new file and putting it in place.
        let (signals, began) = (Signals::catch()?, Instant::now());
        LockedFile::take(&self.to, || {
            signals.check()?;
            let (file, wait) = (self.to.display(), humantime::format_duration(self.wait));
            ensure!(
                began.elapsed() < self.wait,
                "{file} is unchanged, because it stayed locked for {wait}; `--wait` allows more"
            );
            Ok(())
        })
    }
}

/// Why the file is left as it was.
struct Refused {
    exit: Exit,
    why: &'static str,
    cases: Vec<String>,
    remedy: &'static str,
}

fn refuse_if(cases: Vec<String>, exit: Exit, why: &'static str, remedy: &'static str) -> Result<(), Refused> {
    if cases.is_empty() { Ok(()) } else { Err(Refused { exit, why, cases, remedy }) }
}

pub fn baseline(command: &BaselineCommand) -> Result<Exit> {
    let (BaselineCommand::Save { target, .. } | BaselineCommand::Update { target, .. }) = command;
    let mut all = target.results.iter().map(|path| input::results(path)).collect::<Result<Vec<_>, _>>()?;
    let file = target.lock()?;
    let mut baseline = if file.is_empty() && matches!(command, BaselineCommand::Save { .. }) {
        Baseline::default()
    } else {
        Baseline::load(&target.to)?
    };
    match change(command, &mut all, &mut baseline) {
        Ok(None) => {
            Err(Diagnostic::new("nothing to record: no measured case is selected", "check the results and the filters")
                .into())
        }
        Ok(Some(done)) => {
            file.replace(baseline.to_json().as_bytes())
                .with_context(|| format!("cannot write {}", target.to.display()))?;
            print(|out| writeln!(out, "{}: {done}", printable(&target.to.display().to_string()))).map(|()| Exit::Passed)
        }
        Err(Refused { exit, why, cases, remedy }) => {
            say(&printable(&format!("error: {} is unchanged, because {why}:", target.to.display())));
            cases.iter().take(MOST_CASES_NAMED).for_each(|case| say(&format!("  - {}", printable(case))));
            if cases.len() > MOST_CASES_NAMED {
                say(&format!("  and {} more", cases.len() - MOST_CASES_NAMED));
            }
            say(&format!("help: {remedy}"));
            Ok(exit)
        }
    }
}

/// What was done; `None` if there was nothing to do.
fn change(command: &BaselineCommand, all: &mut [Results], baseline: &mut Baseline) -> Result<Option<String>, Refused> {
    let incomplete = all.iter().filter_map(|results| Some(format!("{}: {}", results.host, results.why_incomplete()?)));
    refuse_if(
        incomplete.collect(),
        Exit::Error,
        "the results are incomplete",
        "run again; `--force` does not take these",
    )?;
    let runs = all.iter().flat_map(|results| &results.runs);
    let corrupt = runs.filter(|result| {
        result
            .attempts
            .iter()
            .filter_map(|attempt| attempt.fault.as_ref())
            .any(|fault| fault.kind == FaultKind::Corrupt)
    });
    let corrupt = corrupt.map(|result| result.run.id.clone()).collect();
    refuse_if(
        corrupt,
        Exit::Failed,
        "data was corrupt",
        "mend the hardware and run again; `--force` does not take these",
    )?;
    match command {
        BaselineCommand::Save { target, reason } => {
            let (everything, label) = (Filter::new([]), all.iter().find_map(|results| results.label.clone()));
            let new = record(all, &everything, &reason.clone().or(label).unwrap_or("saved".to_owned()), target.force)?;
            let remedy = "accept a change with `baseline update --reason`, or pass `--force`";
            refuse_if(
                if target.force { Vec::new() } else { baseline.losses(&new, all) },
                Exit::Failed,
                "it would lose figures",
                remedy,
            )?;
            let count = count_and_warn(&new);
            baseline.replace(new);
            Ok((count > 0).then(|| format!("saved {}", counted(count, "case"))))
        }
        BaselineCommand::Update { target, reason, filter, prune } => {
            // The reason is consent to whatever the old baseline objected to, so only other failures still count.
            let policy = Policy { today: today(), ..Policy::default() };
            all.iter_mut().for_each(|results| drop(judge::judge(results, &policy)));
            let filter = Filter::new(filter);
            let new = record(all, &filter, reason, target.force)?;
            let (count, pruned) = (count_and_warn(&new), baseline.update(&new, all, prune.then_some(&filter)));
            Ok((count + pruned > 0).then(|| format!("updated {}, pruned {pruned}", counted(count, "case"))))
        }
    }
}

fn record(all: &[Results], filter: &Filter, reason: &str, force: bool) -> Result<BTreeMap<Key, Cases>, Refused> {
    let red = all
        .iter()
        .flat_map(Results::cases)
        .filter(|case| !force && case.judgement.gate != Gate::Green && filter.matches(case.id));
    let red = red.map(|case| format!("{}: {}", case.id, case.judgement.verdict.name())).collect();
    refuse_if(red, Exit::Failed, "the results are red", "record a run that passes, or pass `--force`")?;
    let remedy = "give results of one version of the scenarios";
    baseline::recorded(all, filter, reason).map_err(|cases| Refused {
        exit: Exit::BadInput,
        why: "the results do not compare",
        cases,
        remedy,
    })
}

fn count_and_warn(new: &BTreeMap<Key, Cases>) -> usize {
    let cases = || new.values().flat_map(Cases::values);
    let thin = cases().filter(|case| case.attempts() < ENOUGH_ATTEMPTS).count();
    if thin > 0 {
        say(&format!(
            "warning: fewer than {ENOUGH_ATTEMPTS} attempts stand behind {}, too few to know the noise; record with `--repeat {ENOUGH_ATTEMPTS}` or more",
            counted(thin, "case")
        ));
    }
    cases().count()
}
