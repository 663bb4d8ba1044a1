//! A stored record under another selection or other scenarios, to be judged again.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::planning::plan_files;
use crate::model::attempt::{Attempt, FaultKind};
use crate::model::case::{Run, Unmet};
use crate::model::groups::Grouping;
use crate::model::identity::{self, case_key};
use crate::model::joined;
use crate::model::selection::Filter;
use crate::model::signals::Signals;
use crate::model::unmatched::UnmatchedFilter;
use crate::record::{Record, RecordedRun};

/// The selected cases, the runs that selected checks need, and the evidence that their limits refer to.
pub fn narrowed(stored: &Record) -> Record {
    let (selection, mut checks) = (&stored.header.selection, stored.checks.to_vec());
    let filter = Filter::of(selection);
    let tagged = stored.runs.iter().filter(|run| run.run.is_of_platform() || selection.takes_tags(&run.run.test.tags));
    let mut runs: Vec<RecordedRun> = tagged
        .filter(|run| run.is_case() || (filter.excludes(&run.run.id) && !run.run.is_further_pair()))
        .cloned()
        .collect();
    let of_checks = filter.narrow(&mut runs, |recorded| &recorded.run, &mut checks, |check| check);
    let of_checks: HashSet<&String> = of_checks.iter().map(|run| &run.run.id).collect();
    let grouping = Grouping::new(&stored.header.machine);
    let (chosen, needed): (HashSet<&String>, _) =
        (runs.iter().map(|run| &run.run.id).collect(), grouping.needed_by(runs.iter().map(|run| &*run.run)));
    // As in `run`, corruption is red even in a run that is only evidence.
    let is_evidence = |run: &RecordedRun| run.fault().is_none() || run.is_corrupt();
    let is_needed = |run: &RecordedRun| !run.reference_attempts.is_empty() || grouping.supports(&run.run, &needed);
    let others = stored.runs.iter().filter(|run| !chosen.contains(&run.run.id));
    let supporting = others
        .filter(|run| {
            of_checks.contains(&run.run.id) || run.run.is_further_pair() || (is_evidence(run) && is_needed(run))
        })
        .map(|run| RecordedRun { is_supporting: true, ..run.clone() });
    let supporting: Vec<RecordedRun> = supporting.collect();
    let mut header = stored.header.clone();
    let idle = selection.idle_filters(runs.iter().map(|run| &*run.run), &checks);
    let idle = idle.filter(|glob| !selection.overrules(glob, stored.runs.iter().map(|run| &run.run.id)));
    header.coverage.unmatched_filters = idle.map(|glob| unmatched(glob, stored)).collect();
    runs.extend(supporting);
    Record { header, runs, checks: checks.into() }
}

/// What the run itself said of this filter, if anything, since it knew the cases that it left out too.
fn unmatched(glob: &str, stored: &Record) -> UnmatchedFilter {
    let known = stored.header.coverage.unmatched_filters.iter().find(|filter| filter.glob == glob).cloned();
    let ids = stored.cases().map(|run| &run.id).chain(stored.checks.iter().map(|check| &check.id));
    known.unwrap_or_else(|| UnmatchedFilter::new(glob, ids.map(String::as_str)))
}

fn order_in(run: &Run, old: &RecordedRun) -> Result<Vec<usize>, Vec<identity::Difference>> {
    identity::pairing(&old.run, run)
}

/// These attempts at `old`, as attempts at `run`, which may list the same transfers in another order.
fn attempts_for(run: &Run, old: &RecordedRun, attempts: &[Arc<Attempt>]) -> Vec<Arc<Attempt>> {
    match order_in(run, old) {
        Ok(order) if order.is_sorted() => attempts.to_vec(),
        Ok(order) => attempts.iter().map(|attempt| attempt.reordered(&order).into()).collect(),
        Err(differences) => {
            let why = format!("something else was measured under this id: {}", joined(differences, "; "));
            vec![Attempt::failed(FaultKind::Failed, why, None).into()]
        }
    }
}

/// Plans the scenarios for the stored machine, and gives each run the attempts that were stored for it.
pub fn replanned(stored: &Record, paths: &[PathBuf], signals: &Signals) -> Result<Record> {
    let header = &stored.header;
    let plan = plan_files(paths, &header.machine, &header.selection, signals)?;
    plan.check_not_empty()?;
    let (planned, mut runs) = (plan.into_record(header.clone()), Vec::new());
    let is_lost = |old: &RecordedRun| {
        header.against.is_some() && matches!(old.run.unmet, Some(Unmet::Require(_))) && !old.run.is_of_platform()
    };
    let mut by_id: HashMap<&str, &RecordedRun> = stored.runs.iter().map(|run| (run.run.id.as_str(), run)).collect();
    let same_ids = planned.runs.iter().map(|run| by_id.remove(run.run.id.as_str())).collect_vec();
    let mut by_key: HashMap<String, &RecordedRun> = by_id.into_iter().map(|(id, run)| (case_key(id), run)).collect();
    for (RecordedRun { run, is_supporting, .. }, same_id) in planned.runs.iter().zip(same_ids) {
        let mut ids = [run.id.clone()].into_iter().chain(run.test.earlier_id(&run.id));
        let old = same_id.or_else(|| ids.find_map(|id| by_key.remove(&case_key(&id))));
        if let Some(lost) = old.filter(|old| is_lost(old) && matches!(run.unmet, Some(Unmet::When(_)))) {
            runs.push(lost.clone());
            continue;
        }
        let old = old.filter(|old| run.unmet.is_none() && !(*is_supporting && old.fault().is_some()));
        let attempts = old.map_or(Vec::new(), |old| attempts_for(run, old, &old.attempts));
        let paired = old.filter(|old| !old.reference_attempts.is_empty());
        let reference_attempts = paired.map_or(Vec::new(), |old| attempts_for(run, old, &old.reference_attempts));
        let timeline = old.and_then(|old| Some(old.timeline.as_ref()?.reordered(&order_in(run, old).ok()?).into()));
        runs.push(RecordedRun {
            run: run.clone(),
            attempts,
            reference_attempts,
            timeline,
            is_supporting: *is_supporting,
        });
    }
    // Every pair is evidence for the others, and no plan for the candidate has the cases that only the reference had.
    let filter = Filter::of(&header.selection);
    for old in by_key.into_values().sorted_by_key(|old| &old.run.id) {
        if is_lost(old) && filter.takes(&old.run) && header.selection.takes_tags(&old.run.test.tags) {
            runs.push(old.clone());
        } else if old.run.is_further_pair() || (!old.reference_attempts.is_empty() && old.fault().is_none()) {
            runs.push(RecordedRun { is_supporting: true, ..old.clone() });
        }
    }
    Ok(Record { runs, ..planned })
}
