//! Stored figures that later runs are compared with, by hardware model and host.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Cases, Header};
use crate::model::hardware::HardwareModel;

#[derive(Debug, Clone, Default)]
pub struct Baseline {
    pub entries: BTreeMap<HostKey, Cases>,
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

impl Baseline {
    /// Of the cases of all hosts.
    pub fn ids(&self) -> impl Iterator<Item = &str> + Clone {
        self.entries.values().flat_map(Cases::values).map(|case| case.run.id.as_str())
    }

    /// The host's own entry, whatever its GPUs are called there.
    pub fn own_cases(&self, key: &HostKey) -> Option<&Cases> {
        self.own_key(key, false).map(|found| &self.entries[found])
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
    pub fn own_key(&self, key: &HostKey, cpu_only: bool) -> Option<&HostKey> {
        Self::of_model(self.keys().filter(|other| other.host == key.host), key, cpu_only).first().copied()
    }

    /// The host's own entry, else the attempts of all hosts of its model together.
    pub fn reference(&self, key: &HostKey, cpu_only: bool) -> Option<Reference> {
        let keys =
            self.own_key(key, cpu_only).map_or_else(|| Self::of_model(self.keys(), key, cpu_only), |found| vec![found]);
        let mut cases = Cases::default();
        // Where hosts measured different things under one id, the first host's case stands.
        keys.iter().for_each(|key| drop(cases.merge(&self.entries[key])));
        (!keys.is_empty()).then(|| Reference { cases, hosts: keys.iter().map(|key| key.host.clone()).collect() })
    }
}
