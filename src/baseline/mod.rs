//! BaselineFile figures that later runs are compared with, by hardware model and host.

mod edit;
mod file;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::edit::{distinct, recorded};
use crate::figures::Figure;
use crate::model::case::Run;
use crate::model::hardware::HardwareModel;
use crate::model::identity::{self, Difference};
use crate::model::is_default;
use crate::model::machine::Software;
use crate::model::options::Options;
use crate::model::selection::{Filter, Folder};
use crate::model::transfer::Transfer;
use crate::record::{Header, Record};

/// With fewer attempts behind a case, its own spread says too little.
pub const ENOUGH_ATTEMPTS: usize = 5;
pub const DEFAULT_MAX_REGRESSION: f64 = 0.05;

#[derive(Debug, Clone, Default)]
pub struct Baseline {
    entries: BTreeMap<HostKey, Cases>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostKey {
    pub model: HardwareModel,
    pub host: String,
    pub simulated: bool,
}

pub type Cases = BTreeMap<String, BaselineCase>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BaselineCase {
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
    pub transfers: Vec<TransferFigures>,
}

/// One transfer's figure in each attempt, in GB/s or microseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TransferFigures {
    #[serde(flatten)]
    pub transfer: Transfer,
    pub median: Vec<f64>,
    pub fast: Vec<f64>,
}

impl TransferFigures {
    pub fn of(transfer: &Transfer, attempts: impl Iterator<Item = Figure>) -> Self {
        let (median, fast) = attempts.map(|figure| (figure.median, figure.fast)).unzip();
        Self { transfer: Transfer { expect: Arc::default(), ..transfer.clone() }, median, fast }
    }

    /// The fast figures and the medians, as logarithms that grow with speed whatever the unit.
    pub fn scores(&self) -> [Vec<f64>; 2] {
        [&self.fast, &self.median]
            .map(|figures| figures.iter().map(|own| self.transfer.unit().speed(*own).ln()).collect())
    }

    /// Its speed as a share of that of `earlier`.
    pub fn speed_against(&self, earlier: &Self) -> f64 {
        let [is, was] = [self, earlier].map(|own| own.transfer.unit().speed(crate::stats::geometric_mean(&own.fast)));
        is / was
    }
}

impl BaselineCase {
    /// Why the figures of these transfers cannot be compared with this case's, field by field.
    pub fn differences<'a>(
        &'a self,
        transfers: impl ExactSizeIterator<Item = &'a Transfer>,
        options: &Options,
        method: u32,
    ) -> Vec<Difference> {
        let own = self.transfers.iter().map(|figures| &figures.transfer);
        match Difference::of("the timing method", self.method, method) {
            Some(difference) => vec![difference],
            None => identity::differences((own, &self.options), (transfers, options)),
        }
    }

    pub fn differences_from(&self, other: &Self) -> Vec<Difference> {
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

impl HostKey {
    pub fn of(header: &Header) -> Self {
        Self { model: HardwareModel::of(&header.machine), host: header.host.clone(), simulated: header.simulated }
    }
}

impl Baseline {
    pub fn keys(&self) -> impl Iterator<Item = &HostKey> {
        self.entries.keys()
    }

    /// The entries among `keys` that are of this hardware. `--cpu-only` sees no GPUs, so then the CPU alone decides.
    fn of_model<'a>(keys: impl Iterator<Item = &'a HostKey>, key: &HostKey, cpu_only: bool) -> Vec<&'a HostKey> {
        let keys = keys.filter(|other| other.simulated == key.simulated && other.model.cpu == key.model.cpu);
        if cpu_only { keys.collect() } else { key.model.select(keys, |other| &other.model) }
    }

    /// The key that this host's entry is stored under, which may name its GPUs otherwise.
    fn own_key(&self, key: &HostKey, cpu_only: bool) -> Option<&HostKey> {
        Self::of_model(self.keys().filter(|other| other.host == key.host), key, cpu_only).first().copied()
    }

    /// The host's own entry, else the attempts of all hosts of its model together.
    pub fn reference(&self, key: &HostKey, cpu_only: bool) -> Option<Reference> {
        let keys =
            self.own_key(key, cpu_only).map_or_else(|| Self::of_model(self.keys(), key, cpu_only), |own| vec![own]);
        let entries: Vec<(&HostKey, &Cases)> = keys.into_iter().map(|key| (key, &self.entries[key])).collect();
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
pub fn case_for<'a>(cases: &'a Cases, run: &Run) -> Option<&'a BaselineCase> {
    cases.get(&run.id).or_else(|| cases.get(&run.test.earlier_id(&run.id)?))
}

/// The stored cases that this record should have measured, but has no run for.
pub fn missing<'a>(cases: &'a Cases, record: &Record) -> Vec<&'a BaselineCase> {
    let Header { selection, coverage, .. } = &record.header;
    let runs = record.cases().filter(|(_, run)| !run.transfers.is_empty());
    let planned: HashSet<&str> = runs.filter_map(|(_, run)| Some(case_for(cases, run)?.id.as_str())).collect();
    let lies_in = |case: &BaselineCase, folder: &Folder| std::path::Path::new(&case.path).starts_with(&folder.path);
    // Paths tell apart folders whose ids look alike, but only if the folder has not moved since the recording.
    let folders: Vec<(&Folder, bool)> =
        coverage.folders.iter().map(|folder| (folder, cases.values().any(|case| lies_in(case, folder)))).collect();
    let filter = Filter::new(&selection.filters);
    let was_asked_for = |case: &BaselineCase| {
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
