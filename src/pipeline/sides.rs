//! Prepares the candidate and its reference, each as a run of its own, and checks that the two compare.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::conclude::Early;
use super::observer::Observer;
use super::prepare::{RunRequest, load_machine, prepare};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::figures::Header;
use crate::model::attempt::{Effort, Job};
use crate::model::case::{ONLY_IN_REFERENCE, Run, Unmet};
use crate::model::hardware::HardwareModel;
use crate::model::identity::Difference;
use crate::model::machine::Host;
use crate::model::runtime_settings::{WITHHELD, is_known};
use crate::model::side::{ReferenceSide, Variation};
use crate::model::transfer::Transfer;
use crate::record::{Record, RecordedRun};
use crate::runner::Role;
use crate::runner::{MachineSource, Runner};

/// Says of an error that the candidate is not to blame for it.
#[derive(Debug, thiserror::Error)]
#[error("the reference ({0}) cannot be used")]
pub struct UnusableReference(String);

/// What the workers of each side are to do.
pub struct PreparedSides {
    pub candidate: Role,
    pub reference: Option<Role>,
    /// The reference's plan, by id. Its options, and so its launch shapes, may differ.
    reference_runs: HashMap<String, Arc<Run>>,
}

impl PreparedSides {
    /// The reference's half of a pair, or why it has none.
    pub fn reference_job(&self, run: &Run, attempt: usize, effort: Effort) -> Result<Job, &'static str> {
        let twin = self.reference_runs.get(&run.id).ok_or("the scenarios give it no such case")?;
        let work = |transfer: &Transfer| (transfer.name(), transfer.bytes);
        if !twin.transfers.iter().map(work).eq(run.transfers.iter().map(work)) {
            return Err("the scenarios give it other transfers under this id");
        }
        let (transfers, options) = (twin.transfers.clone(), twin.options.clone());
        Ok(Job { id: format!("{} on the reference", run.id), attempt, transfers, options, moment: None, effort })
    }
}

impl RunRequest {
    /// The same run on another side.
    pub fn varied(&self, variations: &[Variation]) -> Result<Self> {
        if let Some(key) = variations.iter().map(Variation::key).duplicates().next() {
            bail!(Diagnostic::new(
                format!("`--against` sets {key} twice"),
                "a run has one reference; keep one of them"
            ));
        }
        let mut varied = self.clone();
        for variation in variations {
            let refusal = |why: &str, remedy: &str| Diagnostic::new(format!("`{variation}` {why}"), remedy);
            match (variation, &mut varied.source) {
                (Variation::Option(spec, setting), _) => varied.selection.options.set(spec, setting.clone()),
                (Variation::Variable(name, value), MachineSource::Hardware { access, .. }) => {
                    access.variables.insert(name.clone(), value.clone());
                }
                (Variation::Variable(..), MachineSource::Simulated { .. }) => {}
                (Variation::Rocm(folder), MachineSource::Hardware { access, .. }) if !access.cpu_only => {
                    if !folder.is_dir() {
                        bail!(refusal("names no folder", "name the root of a ROCm, such as /opt/rocm"));
                    }
                    access.rocm = Some(folder.clone());
                }
                (Variation::Rocm(_), _) => {
                    bail!(refusal("would not be loaded", "leave out `--simulate` and `--cpu-only`, which use no ROCm"))
                }
                (Variation::Simulate(path), MachineSource::Simulated { machine, simulation }) => {
                    (*machine, *simulation) = load_machine(path, self.selection.cpu_only)?;
                }
                (Variation::Simulate(_), MachineSource::Hardware { .. }) => {
                    bail!(refusal("cannot be compared with real transfers", "add `--simulate` for the candidate"))
                }
            }
        }
        Ok(varied)
    }

    /// Both sides of a simulation are on one host, and meet its drift together.
    fn of_reference(&self) -> Result<Self> {
        let mut reference = self.varied(&self.against)?;
        if let (MachineSource::Simulated { simulation: varied, .. }, MachineSource::Simulated { simulation, .. }) =
            (&mut reference.source, &self.source)
        {
            (varied.seed, varied.drift) = (simulation.seed, simulation.drift);
        }
        Ok(reference)
    }

    /// How the candidate differs in a variable or an option that the reference sets.
    fn difference_in(&self, variation: &Variation) -> Option<Difference> {
        match (variation, &self.source) {
            (Variation::Variable(name, value), MachineSource::Hardware { access, .. }) => {
                let present = access.variables.get(name).cloned().unwrap_or_else(|| std::env::var(name).ok());
                let shown =
                    present.as_deref().map_or("unset", |present| if is_known(name) { present } else { WITHHELD });
                let was = value.as_deref().unwrap_or("unset").to_owned();
                (present != *value).then(|| Difference { field: name.clone(), was, is: shown.to_owned() })
            }
            (Variation::Option(spec, setting), _) => {
                let stated = self.selection.options.stated(spec).map(ToString::to_string);
                Difference::of(&spec.key(), setting, stated.as_deref().unwrap_or("left to the scenarios"))
            }
            _ => None,
        }
    }

    /// Whether `--against` names a ROCm by another path than the candidate's.
    fn names_two_folders(&self) -> bool {
        let MachineSource::Hardware { access, .. } = &self.source else { return false };
        self.against.iter().any(|variation| match variation {
            Variation::Rocm(folder) => access.rocm.as_ref() != Some(folder),
            _ => !variation.search_path().is_empty() && self.difference_in(variation).is_some(),
        })
    }
}

fn libraries(host: &Host) -> Vec<&String> {
    host.software.iter().filter(|(name, _)| name.ends_with(" library")).map(|(_, files)| files).collect()
}

fn check_comparable(candidate: &Record, reference: &Record, names_two_folders: bool) -> Result<(), Diagnostic> {
    let machines = [candidate, reference].map(|record| &record.header.machine);
    let [candidate, other] = machines.map(HardwareModel::of);
    // A side that has lost all its GPUs is red for the cases that it lacks.
    let have_gpus = machines.iter().all(|machine| machine.hosts.iter().any(|host| !host.gpus.is_empty()));
    if have_gpus && !candidate.is_same_as(&other) {
        let message = format!("the candidate is a {}, but the reference is a {}", candidate.in_full(), other.in_full());
        return Err(Diagnostic::new(message, "compare two sides of the same hardware"));
    }
    let mut hosts = machines[0].hosts.iter().zip(&machines[1].hosts);
    let is_same = |(this, other): &(&Host, &Host)| !libraries(this).is_empty() && libraries(this) == libraries(other);
    match hosts.find(is_same).filter(|_| names_two_folders) {
        Some((host, _)) => Err(Diagnostic::new(
            format!("both sides loaded the same libraries on {}, so a ROCm would be compared with itself", host.name),
            "name two installations with `--rocm` and `--against rocm=`, and check where their links lead",
        )
        .note(libraries(host).into_iter().join(", "))),
        None => Ok(()),
    }
}

/// A case that only the reference can run, such as one on a GPU that the candidate does not see, must not vanish.
fn with_lost_cases(candidate: &Record, reference: &Record) -> Vec<RecordedRun> {
    let planned: HashSet<&String> = candidate.cases().filter(|run| run.unmet.is_none()).map(|run| &run.id).collect();
    let lost = reference.cases().filter(|run| run.unmet.is_none() && !planned.contains(&run.id));
    let lost = lost.collect_vec();
    let lost_ids: HashSet<&String> = lost.iter().map(|run| &run.id).collect();
    let kept = candidate.runs.iter().filter(|recorded| !lost_ids.contains(&recorded.run.id)).cloned();
    let unmet = Unmet::Require(format!("{ONLY_IN_REFERENCE}, and the candidate does not"));
    let failed = lost.iter().map(|run| Run::without_transfers(run.id.clone(), run.test.clone(), Some(unmet.clone())));
    kept.chain(failed.map(|run| RecordedRun::planned(run, false))).collect()
}

/// The record with the machine, the plan and what differs in the reference.
pub fn prepare_sides(
    request: &RunRequest,
    runner: &Runner,
    begun: &Record,
    observer: &Observer<'_>,
) -> Early<(Record, PreparedSides)> {
    let agreed = runner.agree("flags", &request.against.iter().map(Variation::key).collect_vec());
    let other = agreed.and_then(|()| request.of_reference()).map_err(|error| begun.ended_by(error))?;
    let (record, candidate) = prepare(request.clone(), runner, begun, observer)?;
    if request.against.is_empty() {
        return Ok((record, PreparedSides { candidate, reference: None, reference_runs: HashMap::new() }));
    }
    let side = request.against.iter().map(ToString::to_string).collect_vec();
    let (planned, reference) = prepare(other, runner, begun, observer).map_err(|stopped| {
        let (unusable, error) = (UnusableReference(side.join(", ")), stopped.error);
        // These are printed without their context.
        if runner.is_first() && (error.is::<Diagnostic>() || error.is::<Diagnostics>()) {
            observer.remark(&unusable.to_string());
        }
        record.ended_by(error.context(unusable))
    })?;
    check_comparable(&record, &planned, request.names_two_folders()).map_err(|error| record.ended_by(error))?;

    let settings = request.against.iter().filter_map(|variation| request.difference_in(variation)).collect();
    let (runs, software) = (with_lost_cases(&record, &planned), planned.header.software.clone());
    let against = Some(ReferenceSide { side, software, settings, max_regression: request.max_regression });
    let reference_runs =
        planned.cases().filter(|run| run.unmet.is_none()).map(|run| (run.id.clone(), run.clone())).collect();
    let record = Record { header: Header { against, ..record.header }, runs, checks: record.checks };
    Ok((record, PreparedSides { candidate, reference: Some(reference), reference_runs }))
}
