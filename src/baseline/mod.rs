//! Stored figures that later runs are compared with, by hardware model and host.

mod edit;
mod file;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::edit::recorded;
use crate::model::hardware::HardwareModel;
use crate::model::is_default;
use crate::model::machine::Software;
use crate::model::options::Options;
use crate::model::results::{Results, RunResult};
use crate::model::selection::{Filter, Folder};
use crate::model::transfer::{self, Transfer};
use crate::stats;

/// With fewer attempts behind a case, its own spread says too little.
pub const ENOUGH_ATTEMPTS: usize = 5;
pub const DEFAULT_MAX_REGRESSION: f64 = 0.05;
/// No clock in use resolves less, and a figure must have a logarithm.
const SHORTEST_MS: f64 = 1e-7;

#[derive(Debug, Clone, Default)]
pub struct Baseline {
    entries: BTreeMap<Key, Cases>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub model: HardwareModel,
    pub host: String,
    pub simulated: bool,
}

pub type Cases = BTreeMap<String, Case>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub id: String,
    pub path: String,
    pub file: String,
    pub test: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Arc<Options>,
    pub method: u32,
    pub date: String,
    pub reason: String,
    pub software: Software,
    #[serde(skip_serializing)]
    pub transfers: Vec<Figures>,
}

/// One transfer's figure in each attempt, in GB/s or microseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    #[serde(flatten)]
    pub transfer: Transfer,
    pub median: Vec<f64>,
    /// The figure that a tenth of the samples beat. Other work on the host disturbs it least.
    pub fast: Vec<f64>,
}

impl Figures {
    /// Of the attempts that gave samples for the transfer at `position`.
    pub fn of(result: &RunResult, position: usize) -> Self {
        let transfer = Transfer { expect: Arc::default(), ..result.run.transfers[position].transfer.clone() };
        let attempts = result
            .attempts
            .iter()
            .filter_map(|attempt| attempt.samples_ms.get(position))
            .filter(|samples| !samples.is_empty());
        let [median, fast] = [50.0, 10.0].map(|percent| {
            attempts
                .clone()
                .map(|samples| transfer.figure(stats::percentile(samples, percent).max(SHORTEST_MS)))
                .collect()
        });
        Self { transfer, median, fast }
    }

    /// Logarithms that grow with speed, whatever the unit.
    pub fn scores(&self, figures: &[f64]) -> Vec<f64> {
        figures.iter().map(|figure| self.transfer.unit().speed(*figure).ln()).collect()
    }
}

impl Case {
    /// Why the figures of these transfers cannot be compared with this case's, field by field.
    pub fn differences<'a>(
        &self,
        transfers: impl ExactSizeIterator<Item = &'a Transfer>,
        options: &Options,
        method: u32,
    ) -> Vec<String> {
        if self.method != method {
            return vec![format!("the timing method was {}, is {method}", self.method)];
        }
        transfer::differences(
            (self.transfers.iter().map(|figures| &figures.transfer), &self.options),
            (transfers, options),
        )
    }

    pub fn differences_from(&self, other: &Self) -> Vec<String> {
        self.differences(other.transfers.iter().map(|figures| &figures.transfer), &other.options, other.method)
    }

    fn add_attempts_of(&mut self, other: &Self) {
        for (own, other) in self.transfers.iter_mut().zip(&other.transfers) {
            own.median.extend(&other.median);
            own.fast.extend(&other.fast);
        }
    }

    pub fn attempts(&self) -> usize {
        self.transfers.iter().map(|figures| figures.median.len()).min().unwrap_or(0)
    }
}

/// The cases that one host is judged against.
pub struct Reference {
    pub cases: Cases,
    /// Whose they are: the host's own, or those of other hosts of its model.
    pub hosts: Vec<String>,
}

impl Key {
    pub fn of(results: &Results) -> Self {
        Self { model: HardwareModel::of(&results.machine), host: results.host.clone(), simulated: results.simulated }
    }
}

impl Baseline {
    /// What `save` would record of these results, whatever their verdicts.
    pub fn of(results: &Results) -> Self {
        let entries = recorded(std::slice::from_ref(results), &Filter::new([]), "").unwrap_or_default();
        Self { entries }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.keys()
    }

    /// The entries among `keys` that are of this hardware. `--cpu-only` sees no GPUs, so then the CPU alone decides.
    fn of_model<'a>(keys: impl Iterator<Item = &'a Key>, key: &Key, cpu_only: bool) -> Vec<&'a Key> {
        let keys = keys.filter(|other| other.simulated == key.simulated && other.model.cpu == key.model.cpu);
        if cpu_only { keys.collect() } else { key.model.select(keys, |other| &other.model) }
    }

    /// The key that this host's entry is stored under, which may name its GPUs otherwise.
    fn own_key(&self, key: &Key, cpu_only: bool) -> Option<&Key> {
        Self::of_model(self.keys().filter(|other| other.host == key.host), key, cpu_only).first().copied()
    }

    /// The host's own entry, else the attempts of all hosts of its model together.
    pub fn reference(&self, key: &Key, cpu_only: bool) -> Option<Reference> {
        let keys =
            self.own_key(key, cpu_only).map_or_else(|| Self::of_model(self.keys(), key, cpu_only), |own| vec![own]);
        let entries: Vec<(&Key, &Cases)> = keys.into_iter().map(|key| (key, &self.entries[key])).collect();
        let mut cases = Cases::new();
        for case in entries.iter().flat_map(|(_, cases)| cases.values()) {
            match cases.get_mut(&case.id) {
                Some(first) if first.differences_from(case).is_empty() => first.add_attempts_of(case),
                Some(_) => {}
                None => drop(cases.insert(case.id.clone(), case.clone())),
            }
        }
        (!entries.is_empty())
            .then(|| Reference { cases, hosts: entries.iter().map(|(key, _)| key.host.clone()).collect() })
    }
}

/// The stored case for a run: under its id, else under the id that it had before its test was renamed.
pub fn case_for<'a>(cases: &'a Cases, result: &RunResult) -> Option<&'a Case> {
    cases.get(&result.run.id).or_else(|| cases.get(&result.run.test.earlier_id(&result.run.id)?))
}

/// The stored cases that these results should have measured, but have no run for.
pub fn missing<'a>(cases: &'a Cases, results: &Results) -> Vec<&'a Case> {
    let (selection, coverage) = (&results.selection, &results.coverage);
    let runs = results.runs.iter().filter(|result| !result.run.transfers.is_empty());
    let planned: HashSet<&str> = runs.filter_map(|result| Some(case_for(cases, result)?.id.as_str())).collect();
    let lies_in = |case: &Case, folder: &Folder| std::path::Path::new(&case.path).starts_with(&folder.path);
    // Paths tell apart folders whose ids look alike, but only if the folder has not moved since the recording.
    let folders: Vec<(&Folder, bool)> =
        coverage.folders.iter().map(|folder| (folder, cases.values().any(|case| lies_in(case, folder)))).collect();
    let filter = Filter::new(&selection.filters);
    let was_asked_for = |case: &Case| {
        let in_paths = coverage.files.contains(&case.file)
            || folders.iter().any(|(folder, is_known)| {
                case.id.starts_with(&folder.id_prefix) && (!is_known || lies_in(case, folder))
            });
        let needs_gpu = case.transfers.iter().any(|figures| figures.transfer.uses_gpu());
        in_paths
            && filter.matches(&case.id)
            && selection.takes_tags(&case.tags)
            && !coverage.untagged_tests.contains(&format!("{}/{}", case.file, case.test))
            && !(selection.cpu_only && needs_gpu)
    };
    cases.values().filter(|case| !planned.contains(case.id.as_str()) && was_asked_for(case)).collect()
}
