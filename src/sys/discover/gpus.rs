//! Joins what the runtime, the driver and the PCI bus say of each GPU.

use anyhow::Result;
use indexmap::IndexSet;

use crate::model::machine::{Gpu, Peer};
use crate::sys::gpu::{Description, Runtime};
use crate::sys::kfd::{self, KfdNode};
use crate::sys::pci;
use crate::sys::topology::Topology;

pub fn describe(runtime: &dyn Runtime, topology: &Topology) -> Result<Vec<Gpu>> {
    let described = (0..runtime.device_count()).map(|device| runtime.describe(device)).collect::<Result<Vec<_>>>()?;
    let nodes: Vec<Option<&KfdNode>> = described.iter().map(|found| KfdNode::at(found.gpu.pci.as_deref()?)).collect();
    let mut gpus: Vec<Gpu> =
        described.into_iter().zip(&nodes).map(|(found, node)| complete(found, *node, topology)).collect();
    number_packages(&mut gpus);
    for index in 0..gpus.len() {
        gpus[index].peers = peers(index, &gpus, &nodes, runtime)?;
    }
    Ok(gpus)
}

/// Adds what sysfs shows to the runtime's description.
fn complete(found: Description, node: Option<&KfdNode>, topology: &Topology) -> Gpu {
    let folder = pci::folder(found.gpu.pci.as_deref().unwrap_or_default());
    let property = |key| node?.property(key);
    let numa_node = pci::numa_node(&folder);
    let numa = topology.index_of(numa_node);
    let mut state = pci::gpu_state(&folder);
    state.serial = found.gpu.pci.as_deref().and_then(super::firmware::serial);
    state.unusable_numa_node = numa_node.filter(|_| numa.is_none());
    let dma_engines = ["num_sdma_engines", "num_sdma_xgmi_engines"].into_iter().filter_map(property);
    Gpu {
        xccs: property("num_xcc").unwrap_or(found.gpu.xccs),
        dma_engines: dma_engines.reduce(u32::saturating_add).unwrap_or(found.gpu.dma_engines),
        numa,
        pci_id: pci::id(&folder).or_else(|| node?.pci_id()),
        host_peak: pci::link_peak(&folder).filter(|_| !found.shares_host_memory),
        state,
        ..found.gpu
    }
}

/// A container may be given a single partition, and is then shown no other, so the card's mode counts as well.
fn is_partition(gpu: &Gpu, address: &str) -> bool {
    let mode = gpu.state.compute_partition.as_deref();
    matches!(mode, Some("DPX" | "TPX" | "QPX" | "CPX"))
        || kfd::TOPOLOGY.on_card(address).count() > 1
        || gpu.name.contains(" MIG ")
}

fn number_packages(gpus: &mut [Gpu]) {
    let mut cards = IndexSet::new();
    for gpu in gpus {
        if let Some(address) = gpu.pci.as_deref().filter(|address| is_partition(gpu, address)) {
            gpu.package = Some(cards.insert_full(pci::card(address)).0 as u32);
        }
    }
}

/// Cards under one switch are not held back by its uplink. Any other pair is rated by its host links.
fn peak_past_the_host_links(own: &Gpu, other: &Gpu) -> Option<f64> {
    let peak = pci::peak_between([&pci::folder(own.pci.as_deref()?), &pci::folder(other.pci.as_deref()?)])?;
    (peak > own.host_peak?.min(other.host_peak?)).then_some(peak)
}

/// The driver's word on xGMI counts over HIP's, which takes the one link between two packages for three hops.
fn peers(own: usize, gpus: &[Gpu], nodes: &[Option<&KfdNode>], runtime: &dyn Runtime) -> Result<Vec<Peer>> {
    let links = nodes[own].map(KfdNode::xgmi_links).unwrap_or_default();
    let peers = (0..gpus.len()).filter(|other| *other != own).map(|other| {
        let mut peer = runtime.peer(own as u32, other as u32)?;
        if let Some(link) = nodes[other].and_then(|node| links.get(&node.number)) {
            // Within a package the rating is that of the memory, which no copy reaches.
            let shares_package = gpus[own].shares_package_with(&gpus[other]);
            peer.kind = Some("xgmi".to_owned());
            peer.hops = link.hops;
            peer.peak = link.peak.filter(|_| !shares_package);
        } else if nodes[own].zip(nodes[other]).and_then(|(own, other)| own.shares_hive_with(other)) == Some(false) {
            peer.kind = Some("pcie".to_owned());
        }
        if peer.kind.as_deref() == Some("pcie") {
            peer.peak = peak_past_the_host_links(&gpus[own], &gpus[other]);
        }
        Ok(peer)
    });
    peers.collect()
}
