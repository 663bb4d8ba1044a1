//! What a reader should know of how a run went, beside its verdict.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::engines;
use crate::model::attempt::Conditions;
use crate::model::counted;
use crate::model::machine::Machine;
use crate::model::units::percent;
use crate::plan;
use crate::record::RecordedRun;

/// Less than this is the background of any host.
pub const NOTABLE_CORES: f64 = 0.3;

pub fn of_run(
    RecordedRun { run, attempts, .. }: &RecordedRun,
    poor_overlap: Option<f64>,
    machine: &Machine,
) -> Vec<String> {
    let mut notes = plan::warnings(run.transfers.iter(), &run.options, machine);
    notes.extend(run.transfers.iter().flat_map(|transfer| engines::notes(transfer, &run.options, machine)).unique());
    notes.extend(attempts.iter().flat_map(|attempt| &attempt.notes).cloned().collect::<BTreeSet<_>>());
    notes.extend(
        attempts
            .iter()
            .rev()
            .find_map(|attempt| attempt.best_subexecs)
            .map(|best| format!("the search chose {}", counted(best as usize, "sub-executor"))),
    );
    if let Some(overlap) = poor_overlap.map(percent) {
        notes.push(format!(
            "its transfers overlapped by only {overlap}, so each figure may be too high; trust the wall clock"
        ));
    }
    let most = |read: fn(&Conditions) -> Option<f64>| {
        attempts.iter().filter_map(|attempt| read(&attempt.conditions)).reduce(f64::max)
    };
    if let Some(cores) = most(|conditions| conditions.other_cores).filter(|cores| *cores >= NOTABLE_CORES) {
        let load = most(|conditions| conditions.load)
            .map_or(String::new(), |load| format!(", at a load average of {load:.1}"));
        notes.push(format!("other work on the host took up to {cores:.1} cores{load}"));
    }
    notes.extend(
        most(|conditions| conditions.throttled_ms)
            .filter(|ms| *ms > 0.0)
            .map(|ms| format!("the cgroup's CPU quota held it back for {ms:.0} ms")),
    );
    let processes =
        attempts.iter().filter_map(|attempt| attempt.conditions.gpu_processes).max().filter(|count| *count > 0);
    notes.extend(processes.map(|count| format!("other processes on its GPUs: {count}")));
    notes
}
