//! A stored record under another selection or other scenarios, to be judged again.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use crate::model::attempt::{Attempt, FaultKind};
use crate::model::groups::Grouping;
use crate::model::selection::Filter;
use crate::model::{identity, joined};
use crate::record::{Record, RecordedRun};
use crate::runner::Signals;
use crate::{plan, scenario};

/// The selected cases, the runs that selected checks need, and the evidence that their limits refer to.
pub fn narrowed(stored: &Record) -> Record {
    let (selection, mut checks) = (&stored.header.selection, stored.checks().to_vec());
    let tagged = stored
        .runs()
        .iter()
        .filter(|own| own.is_case() && (own.run.is_of_platform() || selection.takes_tags(&own.run.test.tags)));
    let mut runs: Vec<RecordedRun> = tagged.cloned().collect();
    Filter::new(&selection.filters).narrow(&mut runs, |recorded| &recorded.run, &mut checks, |check| check);
    let grouping = Grouping::new(&stored.header.machine);
    let (chosen, needed): (HashSet<&String>, _) =
        (runs.iter().map(|own| &own.run.id).collect(), grouping.needed_by(runs.iter().map(|own| &own.run)));
    let others = stored.runs().iter().filter(|own| !chosen.contains(&own.run.id) && own.fault().is_none());
    let supporting = others
        .filter(|own| grouping.supports(&own.run, &needed))
        .map(|own| RecordedRun { is_supporting: true, ..own.clone() });
    let supporting: Vec<RecordedRun> = supporting.collect();
    runs.extend(supporting);
    Record::new(stored.header.clone(), runs, checks)
}

/// Plans the scenarios for the stored machine, and gives each run the attempts that were stored for it.
pub fn replanned(stored: &Record, paths: &[PathBuf], signals: &Signals) -> Result<Record> {
    let header = &stored.header;
    let loaded = scenario::load(paths, header.selection.dialect);
    let plan = plan::plan_polling(loaded, &header.machine, &header.selection, &|| Ok(signals.check()?))?;
    plan.check_not_empty()?;
    let (planned, mut runs) = (plan.into_record(header.clone()), Vec::new());
    let mut by_id: HashMap<&str, &RecordedRun> = stored.runs().iter().map(|own| (own.run.id.as_str(), own)).collect();
    for RecordedRun { run, is_supporting, .. } in planned.runs() {
        let old = by_id.remove(run.id.as_str()).or_else(|| by_id.remove(run.test.earlier_id(&run.id)?.as_str()));
        let attempts = old.filter(|old| run.unmet.is_none() && !(*is_supporting && old.fault().is_some())).map_or(
            Vec::new(),
            |old| match &identity::differences(
                (old.run.transfers.iter(), &old.run.options),
                (run.transfers.iter(), &run.options),
            )[..]
            {
                [] => old.attempts.clone(),
                differences => {
                    let why = format!("something else was measured under this id: {}", joined(differences, "; "));
                    vec![Attempt::failed(FaultKind::Failed, why, None).into()]
                }
            },
        );
        runs.push(RecordedRun { run: run.clone(), attempts, is_supporting: *is_supporting });
    }
    Ok(Record::new(planned.header.clone(), runs, planned.checks().to_vec()))
}
