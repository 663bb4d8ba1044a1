//! `tb-suite baseline save` and `tb-suite baseline update`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};

use super::target::BaselineTarget;
use crate::cli::args::{results_path, today};
use crate::cli::exit::Exit;
use crate::cli::refusal::{Refused, refuse_if, refuse_red, trustworthy};
use crate::diagnostic::Diagnostic;
use crate::figures::{Baseline, Cases, Figures, Header, StoredResults};
use crate::judge::evidence::ENOUGH;
use crate::judge::{self, Policy};
use crate::model::counted;
use crate::model::selection::Filter;
use crate::model::unmatched::UnmatchedFilter;
use crate::report::progress::{say, tell};
use crate::store::baseline;

#[derive(Subcommand, Debug)]
pub enum RecordCommand {
    /// Record results as their hosts' entries
    Save {
        #[command(flatten)]
        target: RecordArgs,
        /// Why, to store with each case [default: the results' label]
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Replace some cases, to accept a change
    Update {
        #[command(flatten)]
        target: RecordArgs,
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
pub struct RecordArgs {
    /// `results.json` files; those of one host add their attempts together
    #[arg(required = true, value_name = "RESULTS", value_parser = results_path())]
    results: Vec<PathBuf>,
    #[command(flatten)]
    file: BaselineTarget,
    /// Take red results, and let `save` drop or lower cases; never corrupt, unverified or incomplete results
    #[arg(long)]
    force: bool,
}

pub fn save_or_update(command: &RecordCommand) -> Result<Exit> {
    let (RecordCommand::Save { target, .. } | RecordCommand::Update { target, .. }) = command;
    let all = target.results.iter().map(|path| StoredResults::load(path)).collect::<Result<Vec<_>, _>>()?;
    let file = target.file.lock()?;
    let mut baseline = if file.is_empty() && matches!(command, RecordCommand::Save { .. }) {
        Baseline::default()
    } else {
        Baseline::load(&target.file.to)?
    };
    if let RecordCommand::Update { filter, .. } = command {
        let measured = all.iter().flat_map(|results| results.figures.cases()).map(|(_, case)| case.run.id.as_str());
        for unmatched in UnmatchedFilter::among(filter, measured.chain(baseline.ids())) {
            tell(&format!("warning: {unmatched}"));
        }
    }
    match change(command, &all, &mut baseline) {
        Ok(None) => {
            bail!(Diagnostic::new(
                "nothing to record: no measured case is selected",
                "check the results and the filters"
            ))
        }
        Ok(Some(done)) => target.file.replace(file, &baseline, &done),
        Err(refused) => Ok(refused.report(&target.file.to)),
    }
}

/// What was done; `None` if there was nothing to do.
fn change(command: &RecordCommand, all: &[StoredResults], baseline: &mut Baseline) -> Result<Option<String>, Refused> {
    let tables: Vec<&Figures> = all.iter().map(|results| &results.figures).collect();
    trustworthy(tables.iter().copied())?;
    match command {
        RecordCommand::Save { target, reason } => {
            let (everything, label) =
                (Filter::new([]), all.iter().find_map(|results| results.figures.header.label.clone()));
            let verdicts = all.iter().flat_map(|results| &results.verdicts);
            refuse_red(verdicts.filter(|_| !target.force).map(|case| (case.id.as_str(), case.verdict, case.gate)))?;
            let new = record(&tables, &everything, &reason.clone().or(label).unwrap_or("saved".to_owned()))?;
            let remedy = "accept a change with `baseline update --reason`, or pass `--force`";
            refuse_if(
                if target.force { Vec::new() } else { baseline.losses(&new) },
                Exit::Failed,
                "it would lose figures",
                remedy,
            )?;
            let count = count_and_warn(&new);
            baseline.replace(new);
            Ok((count > 0).then(|| format!("saved {}", counted(count, "case"))))
        }
        RecordCommand::Update { target, reason, filter, prune } => {
            // The reason is consent to whatever a baseline or a reference objected to, so only other failures count.
            let policy = Policy { today: today(), ..Policy::default() };
            let filter = Filter::new(filter);
            for table in tables.iter().filter(|_| !target.force) {
                let header = Header { against: None, ..table.header.clone() };
                let unpaired = Figures { header, runs: table.runs.clone(), checks: table.checks.clone() };
                let cases = judge::judge(&unpaired, &policy, false).cases;
                refuse_red(
                    cases
                        .iter()
                        .map(|case| (case.id(table), case.verdict, case.gate))
                        .filter(|(id, ..)| filter.matches(id)),
                )?;
            }
            let new = record(&tables, &filter, reason)?;
            let (count, pruned) = (count_and_warn(&new), baseline.update(&new, &tables, prune.then_some(&filter)));
            Ok((count + pruned > 0).then(|| format!("updated {}, pruned {pruned}", counted(count, "case"))))
        }
    }
}

fn record(all: &[&Figures], filter: &Filter, reason: &str) -> Result<Baseline, Refused> {
    let measured: usize = all.iter().map(|table| table.measured().count()).sum();
    if baseline::distinct(all).count() < measured {
        say("warning: some measurements stand in several of these files, and count once");
    }
    let remedy = "give results of one version of the scenarios";
    baseline::recorded(all, filter, reason).map_err(|cases| Refused {
        exit: Exit::BadInput,
        why: "the results do not compare",
        cases,
        remedy,
    })
}

fn count_and_warn(new: &Baseline) -> usize {
    let cases = || new.entries.values().flat_map(Cases::values);
    let thin = cases().filter(|case| case.attempts() < ENOUGH).count();
    if thin > 0 {
        say(&format!(
            "warning: fewer than {ENOUGH} attempts stand behind {}, too few to know the noise; record with `--repeat {ENOUGH}` or more",
            counted(thin, "case")
        ));
    }
    cases().count()
}
