//! `tb-suite judge`

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::Exit;
use super::args::{Choosing, Judging, selection_flags};
use super::gate::Gate;
use crate::diagnostic::Diagnostic;
use crate::model::attempt::{Attempt, Fault, FaultKind};
use crate::model::case::Unmet;
use crate::model::results::{Results, RunResult};
use crate::model::selection::Filter;
use crate::model::{joined, transfer};
use crate::runner::Signals;
use crate::{input, plan, scenario};

#[derive(Args, Debug)]
pub struct JudgeArgs {
    /// A `results.json` from `run`
    #[arg(value_name = "RESULTS")]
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
    let inputs: Vec<&Path> = args.judging.input().into_iter().chain([args.results.as_path()]).collect();
    let mut gate = Gate::open(&args.judging.out, &inputs, None, false)?;
    let outcome = load(args, &mut gate);
    Ok(gate.close(outcome, args.judging.csv))
}

fn load(args: &JudgeArgs, gate: &mut Gate) -> Result<()> {
    let mut results = input::results(&args.results)?;
    gate.policy = args.judging.policy()?;
    results.forget_missing();
    let stored = samples_and_faults(&results);
    results.selection = args.choosing.over(results.selection.clone())?;
    gate.policy.flags.splice(0..0, selection_flags(&results.selection));
    match args.scenarios.is_empty() {
        true if args.choosing.changes_plan() => {
            return Err(Diagnostic::new(
                "stored limits cannot be planned again with other values",
                "add `--scenarios PATH`",
            )
            .into());
        }
        true => narrow(&mut results),
        false if results.machine.hosts.iter().all(|host| host.numa_nodes.is_empty()) => {}
        false => replan(&mut results, &args.scenarios, &gate.signals)?,
    }
    if results.complete && results.runs.iter().all(|result| matches!(result.run.unmet, Some(Unmet::When(_)))) {
        return Err(
            Diagnostic::new("nothing to judge: no measured case is selected", "check the filters and tags").into()
        );
    }
    if results.complete && samples_and_faults(&results) == stored && gate.signals.check().is_ok() {
        gate.folder.release(&args.results);
    }
    gate.results = results;
    Ok(())
}

/// An attempt with a fault has no samples, and is evidence all the same.
fn samples_and_faults(results: &Results) -> (usize, Vec<Fault>) {
    let attempts = || results.runs.iter().flat_map(|result| &result.attempts);
    (
        attempts().map(|attempt| attempt.wall_ms.len()).sum(),
        attempts().filter_map(|attempt| attempt.fault.clone()).collect(),
    )
}

/// Keeps the selected cases, and the runs that selected checks need.
fn narrow(Results { runs, checks, selection, .. }: &mut Results) {
    runs.retain(|RunResult { run, .. }| run.is_of_platform() || selection.takes_tags(&run.test.tags));
    Filter::new(&selection.filters).narrow(runs, |result| &result.run, checks, |result| &result.check);
}

/// Plans the scenarios for the stored machine, and gives each run the attempts that were stored for it.
fn replan(results: &mut Results, paths: &[PathBuf], signals: &Signals) -> Result<()> {
    let loaded = scenario::load(paths, results.selection.dialect);
    let plan = plan::plan_polling(loaded, &results.machine, &results.selection, &|| Ok(signals.check()?))?;
    plan.check_not_empty()?;
    let mut stored: HashMap<String, RunResult> =
        results.runs.drain(..).map(|result| (result.run.id.clone(), result)).collect();
    plan.put_into(results);
    for result in results.runs.iter_mut().filter(|result| result.run.unmet.is_none()) {
        let earlier_id = result.run.test.earlier_id(&result.run.id);
        let Some(old) = stored.remove(&result.run.id).or_else(|| stored.remove(&earlier_id?)) else { continue };
        let differences =
            transfer::differences((old.transfers(), &old.run.options), (result.transfers(), &result.run.options));
        result.attempts = match differences.as_slice() {
            [] => old.attempts,
            _ => vec![Attempt::failed(
                FaultKind::Failed,
                format!("something else was measured under this id: {}", joined(differences, "; ")),
                None,
            )],
        };
    }
    Ok(())
}
