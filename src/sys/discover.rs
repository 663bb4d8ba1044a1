//! Describes this host. It touches GPU drivers, so only a worker calls it.

mod firmware;
mod gpus;
mod missing;
mod settings;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::gpu::{self, CodeStore, Runtime};
use super::simd::{Isa, LOOPS_REVISION};
use super::storage::StorageAccess;
use super::topology::Topology;
use super::{nic, pci, pod, sysfs};
use crate::model::firmware::{BIOS, KERNEL_COMMAND_LINE};
use crate::model::machine::{Gpu, Host, Software};
use crate::model::{counted, joined};

/// Which of the host's hardware to use.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Access {
    /// This ROCm and no other.
    pub rocm: Option<PathBuf>,
    pub cpu_only: bool,
    pub all_numa_nodes: bool,
    pub storage: StorageAccess,
    /// A regular expression for the names of the NICs to use.
    pub nic_filter: Option<String>,
    pub force_single_pod: bool,
    /// Leave GPU_MAX_HW_QUEUES as it is.
    pub keeps_queues: bool,
    /// What workers have in place of the runner's own. A variable without a value is unset.
    pub variables: BTreeMap<String, Option<String>>,
    /// Where workers leave their compiled kernels.
    pub code: CodeStore,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Discovery {
    pub host: Host,
    /// The addresses of data-centre GPUs that are on the bus but cannot be used.
    pub unusable_gpus: Vec<String>,
    /// The likeliest reason for a GPU to be missing.
    pub cause: String,
}

impl Discovery {
    /// What is wrong with the number of GPUs, and the remedy. `expected` is what `--gpus` says. Without it, every GPU
    /// on the PCI bus must be usable.
    pub fn gpu_problem(&self, expected: Option<usize>) -> Option<(String, String)> {
        let (Self { unusable_gpus, cause, .. }, usable, name) = (self, self.host.gpus.len(), &self.host.name);
        let has = format!("{name} has {} usable", counted(usable, "GPU"));
        let problem = match expected {
            Some(expected) if usable < expected => format!("`--gpus {expected}` was given, but {has}: {cause}"),
            Some(expected) if usable > expected => {
                format!("`--gpus {expected}` was given, but {has}; a visibility variable can hide some")
            }
            None if !unusable_gpus.is_empty() => {
                let (count, addresses) = (counted(unusable_gpus.len(), "GPU"), joined(unusable_gpus, ", "));
                format!("{count} on the PCI bus of {name} cannot be used ({addresses}): {cause}")
            }
            _ => return None,
        };
        Some((problem, format!("pass `--gpus {usable}` or `--cpu-only`")))
    }
}

pub fn discover(access: &Access) -> Result<Discovery> {
    let topology = Topology::read(access.all_numa_nodes);
    let mut host = Host {
        switch: None,
        name: super::hostname(),
        cpu: cpu_name(),
        numa_nodes: topology.nodes.iter().map(|node| node.facts.clone()).collect(),
        gpus: Vec::new(),
        nics: nic::list(access.nic_filter.as_deref(), &topology)?,
        storage: access.storage.describe()?,
        software: software(),
        pod: None,
    };
    if access.cpu_only {
        return Ok(Discovery { host, unusable_gpus: Vec::new(), cause: String::new() });
    }
    let runtime = gpu::load(access.rocm.as_deref());
    match &runtime {
        Ok(runtime) => add_gpus(&mut host, *runtime, &topology)?,
        Err(error) if access.rocm.is_some() => anyhow::bail!("{error:#}"),
        Err(_) => {}
    }
    nic::pair_with_gpus(&mut host);
    pod::describe(&mut host, access.force_single_pod);
    let usable: Vec<String> = host.gpus.iter().filter_map(|gpu| gpu.pci.as_deref().map(pci::card)).collect();
    let unusable_gpus: Vec<String> =
        pci::data_centre_gpus().into_iter().filter(|address| !usable.contains(&pci::card(address))).collect();
    let cause = missing::cause(&host.gpus, &unusable_gpus, runtime.err());
    Ok(Discovery { host, unusable_gpus, cause })
}

fn cpu_name() -> String {
    let info = sysfs::text("/proc/cpuinfo").unwrap_or_default();
    let name = info.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    name.unwrap_or(std::env::consts::ARCH).to_owned()
}

fn software() -> Software {
    let huge_pages = sysfs::text(sysfs::path("kernel/mm/transparent_hugepage/enabled"));
    let of_driver = |name| sysfs::text(sysfs::path(&format!("module/{name}/version")));
    let versions = [
        ("tb-suite", Some(env!("CARGO_PKG_VERSION").to_owned())),
        ("kernel", Some(rustix::system::uname().release().to_string_lossy().into_owned())),
        ("cpu vectors", Some(Isa::widest().name())),
        ("cpu loops", Some(LOOPS_REVISION.to_string())),
        ("huge pages", huge_pages.and_then(|modes| Some(modes.split_once('[')?.1.split_once(']')?.0.to_owned()))),
        (BIOS, firmware::bios()),
        (KERNEL_COMMAND_LINE, settings::kernel_command_line()),
        ("amdgpu", of_driver("amdgpu")),
        ("nvidia", of_driver("nvidia")),
    ];
    versions.into_iter().filter_map(|(name, version)| Some((name.to_owned(), version?))).collect()
}

fn add_gpus(host: &mut Host, runtime: &dyn Runtime, topology: &Topology) -> Result<()> {
    host.software.extend(runtime.software());
    host.software.extend(settings::variables());
    host.gpus = gpus::describe(runtime, topology)?;
    host.software.extend(firmware::of_gpus(&host.gpus));
    for Gpu { state, .. } in &host.gpus {
        for (mode, partition) in [("compute", &state.compute_partition), ("memory", &state.memory_partition)] {
            host.software.extend(partition.clone().map(|partition| (format!("{mode} partition"), partition)));
        }
    }
    Ok(())
}
