//! Stored figures that later runs are compared with, by hardware model and host.

mod case;
mod cases;
mod edit;
mod file;

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

pub use self::case::{BaselineCase, TransferFigures};
pub use self::cases::Cases;
pub use self::edit::{distinct, recorded};
use crate::model::hardware::HardwareModel;
use crate::model::selection::{Filter, Folder};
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

impl FromIterator<(HostKey, Cases)> for Baseline {
    fn from_iter<I: IntoIterator<Item = (HostKey, Cases)>>(entries: I) -> Self {
        Self { entries: entries.into_iter().collect() }
    }
}

impl Baseline {
    /// Of the cases of all hosts.
    pub fn ids(&self) -> impl Iterator<Item = &str> + Clone {
        self.entries.values().flat_map(Cases::values).map(|case| case.id.as_str())
    }

    pub fn entries(&self) -> impl Iterator<Item = (&HostKey, &Cases)> + Clone {
        self.entries.iter()
    }

    /// Returns the entries that the host had.
    pub fn remove_host(&mut self, host: &str) -> Vec<Cases> {
        self.entries.extract_if(.., |key, _| key.host == host).map(|(_, cases)| cases).collect()
    }

    /// The host's own entry, whatever its GPUs are called there.
    pub fn own_cases(&self, key: &HostKey) -> Option<&Cases> {
        self.own_key(key, false).map(|own| &self.entries[own])
    }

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
        let mut cases = Cases::default();
        // Where hosts measured different things under one id, the first host's case stands.
        entries.iter().for_each(|(_, own)| drop(cases.merge(own)));
        (!entries.is_empty())
            .then(|| Reference { cases, hosts: entries.iter().map(|(key, _)| key.host.clone()).collect() })
    }
}

/// The stored cases that this record should have measured, but has no run for.
pub fn missing<'a>(cases: &'a Cases, record: &Record) -> Vec<&'a BaselineCase> {
    let Header { selection, coverage, .. } = &record.header;
    let runs = record.cases().filter(|(_, run)| !run.transfers.is_empty());
    let planned: HashSet<&str> = runs.filter_map(|(_, run)| Some(cases.of_run(run)?.id.as_str())).collect();
    let lies_in = |case: &BaselineCase, folder: &Folder| std::path::Path::new(&case.path).starts_with(&folder.path);
    // Paths tell apart folders whose ids look alike, but only if the folder has not moved since the recording.
    let folders: Vec<(&Folder, bool)> =
        coverage.folders.iter().map(|folder| (folder, cases.values().any(|case| lies_in(case, folder)))).collect();
    let filter = Filter::of(selection);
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
