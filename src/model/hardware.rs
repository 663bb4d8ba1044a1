//! The one definition of "the same hardware". A GPU's marketing name is shown, and decides nothing: it differs between
//! container images, and may be empty.

use derive_more::Display;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

use super::is_default;
use super::machine::{Gpu, Machine};

/// What has to agree for two hosts' figures to compare. Counts are left out, so a host that lost a GPU still matches.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(from = "StoredModel")]
#[display("{}", description.iter().chain([cpu]).join(" with ").trim_start())]
pub struct HardwareModel {
    pub cpu: String,
    /// `NAME (ARCH, N CUs)` for each kind of GPU.
    #[serde(rename = "gpu")]
    description: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    gpus: BTreeSet<GpuModel>,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct GpuModel {
    arch: String,
    cus: u32,
    pci_id: Option<String>,
    compute_partition: Option<String>,
    memory_partition: Option<String>,
}

#[derive(Deserialize)]
struct StoredModel {
    cpu: String,
    gpu: Option<String>,
    gpus: Option<BTreeSet<GpuModel>>,
}

/// A baseline without `gpus` has the architecture and the CUs only in its description.
impl From<StoredModel> for HardwareModel {
    fn from(StoredModel { cpu, gpu, gpus }: StoredModel) -> Self {
        let described = gpu.iter().flat_map(|text| text.split(" CUs)")).filter_map(|text| {
            let (arch, cus) = text.rsplit_once('(')?.1.split_once(", ")?;
            let (arch, cus) = (arch.to_owned(), cus.parse().ok()?);
            Some(GpuModel { arch, cus, pci_id: None, compute_partition: None, memory_partition: None })
        });
        Self { cpu, gpus: gpus.unwrap_or_else(|| described.collect()), description: gpu }
    }
}

impl GpuModel {
    fn of(gpu: &Gpu) -> Self {
        Self {
            arch: gpu.arch.clone(),
            cus: gpu.cus,
            pci_id: gpu.pci_id.clone(),
            compute_partition: gpu.state.compute_partition.clone(),
            memory_partition: gpu.state.memory_partition.clone(),
        }
    }

    fn details(&self) -> [&Option<String>; 3] {
        [&self.pci_id, &self.compute_partition, &self.memory_partition]
    }

    /// What only one of the two knows is no difference.
    fn is_same_as(&self, other: &Self) -> bool {
        let agree =
            |(this, other): (&Option<String>, &Option<String>)| this.is_none() || other.is_none() || this == other;
        (&self.arch, self.cus) == (&other.arch, other.cus) && self.details().into_iter().zip(other.details()).all(agree)
    }
}

impl HardwareModel {
    pub fn of(machine: &Machine) -> Self {
        let cpus = machine.hosts.iter().map(|host| &host.cpu);
        let gpus = machine.hosts.iter().flat_map(|host| &host.gpus);
        let names = gpus.clone().map(|gpu| format!("{} ({}, {} CUs)", gpu.name, gpu.arch, gpu.cus));
        Self {
            cpu: cpus.sorted().dedup().join(" and "),
            description: Some(names.sorted().dedup().join(" and ")).filter(|names| !names.is_empty()),
            gpus: gpus.map(GpuModel::of).collect(),
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let covers = |a: &Self, b: &Self| a.gpus.iter().all(|kind| b.gpus.iter().any(|gpu| kind.is_same_as(gpu)));
        self.cpu == other.cpu && covers(self, other) && covers(other, self)
    }

    /// Those of `candidates` that are this hardware. Without PCI ids two products can look the same, so there a
    /// candidate that has this very name is preferred to one that has another.
    pub fn select<T>(&self, candidates: impl IntoIterator<Item = T>, model: impl Fn(&T) -> &Self) -> Vec<T> {
        let is_certain = |other: &Self| {
            self.description == other.description || self.gpus.iter().chain(&other.gpus).all(|gpu| gpu.pci_id.is_some())
        };
        let same = candidates.into_iter().filter(|candidate| self.is_same_as(model(candidate)));
        let (certain, likely): (Vec<T>, Vec<T>) = same.partition(|candidate| is_certain(model(candidate)));
        if certain.is_empty() { likely } else { certain }
    }

    pub fn has_gpus(&self) -> bool {
        !self.gpus.is_empty()
    }

    /// With all that tells it from other hardware.
    pub fn in_full(&self) -> String {
        match self.gpus.iter().flat_map(GpuModel::details).flatten().unique().join(", ") {
            details if details.is_empty() => self.to_string(),
            details => format!("{self} ({details})"),
        }
    }
}
