//! The RDMA devices, and which is nearest each GPU.

use std::path::{Path, PathBuf};

use anyhow::Result;
use regex_lite::Regex;

use super::topology::Topology;
use super::{pci, sysfs, verbs};
use crate::diagnostic::Diagnostic;
use crate::model::in_natural_order;
use crate::model::machine::{Host, Machine, Nic};

/// The kernel's node types of Cisco's usNIC, and "unspecified", which is AWS's EFA.
const WITHOUT_RELIABLE_CONNECTIONS: [u32; 3] = [5, 6, 7];

/// A pattern that a NIC's whole name must match, or a list of them with commas between.
pub fn filter(pattern: &str) -> Result<Regex, Diagnostic> {
    let any = if pattern.contains('{') { pattern.to_owned() } else { pattern.replace(',', "|") };
    Regex::new(&any).and_then(|_| Regex::new(&format!("^(?:{any})$"))).map_err(|error| {
        Diagnostic::new(
            format!("TB_NIC_FILTER=\"{pattern}\" is no regular expression: {error}"),
            "write a pattern for whole names, such as `mlx5_[0-3]` or `rdma.*`",
        )
    })
}

fn folder(name: &str) -> PathBuf {
    sysfs::path("class/infiniband").join(name)
}

/// In the order of libibverbs, as TransferBench numbers them. That leaves out those without a uverbs node or a provider.
///
/// Where libibverbs is absent or offers none, all are listed by name. A transfer then fails and says what is missing,
/// where an empty list would have the tests of NICs skipped.
pub fn list(pattern: Option<&str>, topology: &Topology) -> Result<Vec<Nic>> {
    let filter = pattern.map(filter).transpose()?;
    let mut names: Vec<String> = sysfs::entries(folder("")).into_iter().map(|(name, _)| name).collect();
    names.sort_by_cached_key(|name| in_natural_order(name));
    let mut offered = if names.is_empty() { Vec::new() } else { verbs::device_names().unwrap_or_default() };
    offered.retain(|name| names.contains(name));
    let mut names = if offered.is_empty() { names } else { offered };
    names.retain(|name| filter.as_ref().is_none_or(|filter| filter.is_match(name)));
    Ok(names.into_iter().map(|name| describe(name, topology)).collect())
}

/// Applies the filter to a machine file. A GPU that loses its NIC gets another, on its own NUMA node if there is one.
pub fn filter_described(machine: &mut Machine, pattern: Option<&str>) -> Result<(), Diagnostic> {
    let Some(filter) = pattern.map(filter).transpose()? else { return Ok(()) };
    for Host { gpus, nics, .. } in &mut machine.hosts {
        let kept: Vec<u32> =
            (0..).zip(&*nics).filter(|(_, nic)| filter.is_match(&nic.name)).map(|(old, _)| old).collect();
        nics.retain(|nic| filter.is_match(&nic.name));
        let served = |old: u32| gpus.iter().filter(move |gpu| gpu.nic == Some(old));
        let mut takers: Vec<usize> = kept.iter().map(|old| served(*old).count()).collect();
        let nodes: Vec<_> =
            nics.iter().zip(&kept).map(|(nic, old)| nic.numa.or_else(|| served(*old).next()?.numa)).collect();
        for gpu in gpus.iter_mut().filter(|gpu| gpu.nic.is_some()) {
            let nearest = kept.iter().position(|old| gpu.nic == Some(*old)).or_else(|| {
                let working = (0..nics.len()).filter(|nic| nics[*nic].is_usable());
                working.min_by_key(|&nic| (nodes[nic] != gpu.numa, takers[nic])).inspect(|nic| takers[*nic] += 1)
            });
            gpu.nic = nearest.map(|nic| nic as u32);
        }
    }
    Ok(())
}

/// In GB/s, from a text such as `400 Gb/sec (4X NDR)`.
fn port_peak(port: &Path) -> Option<f64> {
    let gigabits: f64 = sysfs::text(port.join("rate"))?.split_once(" Gb/sec")?.0.parse().ok()?;
    Some(gigabits / 8.0).filter(|peak| peak.is_finite() && *peak > 0.0)
}

fn describe(name: String, topology: &Topology) -> Nic {
    let device = folder(&name).join("device").canonicalize().ok();
    let ports = sysfs::entries(folder(&name).join("ports"));
    let is_active = |port: &Path| sysfs::text(port.join("state")).is_some_and(|state| state.ends_with(": ACTIVE"));
    let active = ports.iter().map(|(_, port)| port).find(|port| is_active(port));
    let node_type = sysfs::text(folder(&name).join("node_type")).and_then(|text| text.split(':').next()?.parse().ok());
    // Soft-RoCE has a `parent`, and comes nowhere near that interface's rate.
    let port_peak = active.filter(|_| !folder(&name).join("parent").exists()).and_then(|port| port_peak(port));
    Nic {
        pci_id: device.as_deref().and_then(pci::id),
        peak: port_peak.map(|peak| device.as_deref().and_then(pci::link_peak).map_or(peak, |link| link.min(peak))),
        pci: device.as_ref().and_then(|device| Some(device.file_name()?.to_str()?.to_owned())),
        numa: topology.index_of(device.and_then(|device| pci::numa_node(&device))),
        down: active.is_none() && !ports.is_empty(),
        link_layer: active.and_then(|port| sysfs::text(port.join("link_layer"))),
        lacks_reliable: node_type.is_some_and(|number| WITHOUT_RELIABLE_CONNECTIONS.contains(&number)),
        name,
    }
}

/// Gives each GPU the working NIC with which it shares the most PCIe bridges, else one of its PCIe domain, else one on
/// its NUMA node, else any. GPUs that have the same choice are dealt different NICs.
pub fn pair_with_gpus(host: &mut Host) {
    let (by_place, Host { gpus, nics, .. }) = (host.nics_by_place(), host);
    let place = |folder: PathBuf| folder.canonicalize().unwrap_or_default();
    let places: Vec<PathBuf> = nics.iter().map(|nic| place(folder(&nic.name).join("device"))).collect();
    // A port that trained to half its rate still belongs to its GPU. One that is slower yet is of the front end.
    let fastest = nics.iter().filter_map(|nic| nic.peak).fold(0.0, f64::max);
    let is_front_end = |nic: &Nic| nic.peak.is_some_and(|peak| peak < fastest / 2.0);
    let domain = |address: &Option<String>| Some(address.as_ref()?.split_once(':')?.0.to_owned());
    let mut takers = vec![0; nics.len()];
    for gpu in gpus {
        let own = gpu.pci.as_deref().map(pci::folder).map(place).unwrap_or_default();
        let shared_bridges = |other: &Path| {
            let shared = own.iter().zip(other).take_while(|(own, other)| own == other);
            shared.filter(|(bridge, _)| bridge.as_encoded_bytes().contains(&b':')).count()
        };
        let nearest = by_place.iter().copied().filter(|nic| nics[*nic].is_usable()).min_by_key(|&at| {
            let (nic, bridges) = (&nics[at], shared_bridges(&places[at]));
            // The first bridge is only the root bus. More mean a switch, which settles it.
            let is_apart = is_front_end(nic) && bridges <= 1;
            (is_apart, usize::MAX - bridges, domain(&nic.pci) != domain(&gpu.pci), nic.numa != gpu.numa, takers[at])
        });
        nearest.inspect(|nic| takers[*nic] += 1);
        gpu.nic = nearest.map(|nic| nic as u32);
    }
}
