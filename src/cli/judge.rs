//! `tb-suite judge`

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;

use super::args::{Choosing, Judging, empty_record, results_path};
use super::exit::Exit;
use super::gate::GateSession;
use crate::diagnostic::Diagnostic;
use crate::figures::Header;
use crate::model::case::Unmet;
use crate::model::unmatched::{UnmatchedFilter, check_tags};
use crate::pipeline::{Ending, rejudge};
use crate::record::Record;
use crate::store::history::Patience;
use crate::store::results;

const HISTORY_WAIT: Duration = Duration::from_secs(600);

#[derive(Args, Debug)]
pub struct JudgeArgs {
    /// A `results.json` from `run`, or its folder
    #[arg(value_name = "RESULTS", value_parser = results_path())]
    results: PathBuf,
    /// Take the limits from these scenarios, in place of those stored with the results
    #[arg(long, value_name = "PATH", num_args = 1..)]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    choosing: Choosing,
    #[command(flatten)]
    judging: Judging,
}

pub fn judge(args: &JudgeArgs) -> Result<Exit> {
    let files = args.choosing.failed.iter().chain([&args.results]);
    let inputs: Vec<&Path> = files.map(PathBuf::as_path).chain(args.judging.input()).collect();
    let begun = empty_record(args.judging.host.as_deref(), None, false);
    let mut gate = GateSession::open(&args.judging.out, &inputs, &begun)?;
    let ending = load(args, &mut gate).unwrap_or_else(|error| begun.ended_by(error).into());
    Ok(gate.close(ending, &args.judging, None))
}

fn load(args: &JudgeArgs, gate: &mut GateSession) -> Result<Ending> {
    let mut stored = results::record(&args.results)?;
    let judging = args.judging.or_as_before(&stored.header)?;
    judging.check(stored.header.against.is_some() || stored.header.burn_in.is_some())?;
    stored.header =
        Header { compared_with: judging.stored_reference(), ..stored.header }.renamed(judging.host.as_deref());
    stored
        .header
        .against
        .iter_mut()
        .for_each(|side| side.max_regression = judging.max_regression.or(side.max_regression));
    let stored_tags = stored.header.selection.tags.clone();
    stored.header.selection = args.choosing.over(stored.header.selection)?;
    if args.scenarios.is_empty() && stored.header.complete {
        let tags = stored.cases().flat_map(|run| &run.test.tags);
        check_tags(&stored.header.selection.tags, tags.chain(&stored_tags))?;
    }
    let record = match args.scenarios.is_empty() {
        true if args.choosing.changes_plan() => {
            bail!(
                Diagnostic::new("stored limits cannot be planned again with other values", "add `--scenarios PATH`",)
            );
        }
        true => rejudge::narrowed(&stored),
        false if stored.header.machine.hosts.iter().all(|host| host.numa_nodes.is_empty()) => stored.clone(),
        false => rejudge::replanned(&stored, &args.scenarios, &gate.signals)?,
    };
    if record.header.complete && record.cases().all(|run| matches!(run.unmet, Some(Unmet::When(_)))) {
        let error = Diagnostic::new("nothing to judge: no measured case is selected", "check the filters and tags");
        bail!(UnmatchedFilter::explain(&record.header.coverage.unmatched_filters, error));
    }
    let patience = Patience { wait: HISTORY_WAIT, signals: gate.signals.clone() };
    let policy = judging.policy(&record, Some(&record.header.started), patience)?;
    if record.header.complete && has_all_of(&record, &stored) && gate.signals.check().is_ok() {
        gate.folder.release(&args.results);
    }
    Ok(Ending { record, policy, error: None })
}

/// Whether every attempt of a stored case is still in a case, and so the input may be replaced.
fn has_all_of(record: &Record, stored: &Record) -> bool {
    let attempts = |record: &Record| {
        let each =
            record.runs.iter().flat_map(|run| run.attempts.iter().map(|attempt| (Arc::as_ptr(attempt), run.is_case())));
        each.collect::<HashSet<_>>()
    };
    attempts(record) == attempts(stored)
}
