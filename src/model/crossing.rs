//! The links of a machine that a transfer crosses.

use std::collections::BTreeSet;

use super::call::{Call, CallKind};
use super::joined;
use super::link::{Link, LinkClass};
use super::location::{Device, DeviceKind, ExecutorKind, Location, MemoryKind};
use super::machine::Machine;
use super::transfer::{Route, Transfer};

/// What is known of the way between two devices.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rating {
    pub hops: u32,
    /// The rated GB/s one way.
    pub peak: Option<f64>,
}

impl Machine {
    /// The device that holds a location's memory.
    pub fn device_of(&self, location: Location) -> Device {
        let named = location.named_device();
        match self.gpu(named).and_then(|gpu| gpu.numa).filter(|_| location.kind == MemoryKind::PinnedNearGpu) {
            Some(index) => Device { kind: DeviceKind::NumaNode, index, ..named },
            None => named,
        }
    }

    /// The devices of one side of a route. The executor stands in for a side with no memory.
    pub fn ends(&self, route: &Route, side: &[Location]) -> Vec<Device> {
        if side.is_empty() {
            return vec![route.exe.device()];
        }
        side.iter().map(|location| self.device_of(*location)).collect()
    }

    /// The link over which each step of a call brings its data. Managed memory comes to its GPU from the nearest node.
    pub fn step_links(&self, route: &Route, call: &Call) -> Vec<Link> {
        let (gpu, mut holder) = (route.exe.device(), route.srcs.first().map(|source| self.device_of(*source)));
        let node = |gpu| Device {
            kind: DeviceKind::NumaNode,
            index: self.gpu(gpu).and_then(|gpu| gpu.numa).unwrap_or(0),
            ..gpu
        };
        let links = call.steps.iter().map(|step| {
            let to = step.dst.map_or(gpu, |to| self.device_of(to));
            let from = match (step.call, holder) {
                (CallKind::Prefetch, _) if holder == Some(to) && to.kind == DeviceKind::Gpu => node(to),
                (kind, Some(holder)) if !kind.is_fill() => holder,
                _ => gpu,
            };
            holder = step.dst.map(|_| to).or(holder);
            Link { from, to }
        });
        links.collect()
    }

    /// Every link from a source to a destination, and those to and from an executor that holds neither.
    pub fn links(&self, transfer: &Transfer) -> Vec<Link> {
        let mut links = transfer.call.as_ref().map_or(Vec::new(), |call| self.step_links(&transfer.route, call));
        for route in transfer.routes().filter(|_| transfer.call.is_none()) {
            let (sources, destinations) = (self.ends(route, &route.srcs), self.ends(route, &route.dsts));
            links.extend(sources.iter().flat_map(|&from| destinations.iter().map(move |&to| Link { from, to })));
            links.extend(self.nic_link(route));
            let exe = route.exe.device();
            let carries_data =
                matches!(route.exe.kind, ExecutorKind::Cpu | ExecutorKind::Kernel | ExecutorKind::Tensor);
            if carries_data && !sources.contains(&exe) && !destinations.contains(&exe) {
                links.extend(sources.iter().map(|&from| Link { from, to: exe }));
                links.extend(destinations.iter().map(|&to| Link { from: exe, to }));
            }
        }
        links.sort_unstable();
        links.dedup();
        links
    }

    /// The slowest class of link that a transfer crosses.
    pub fn class(&self, transfer: &Transfer) -> LinkClass {
        if transfer.route.exe.kind.is_rdma() {
            return LinkClass::Nic;
        }
        self.links(transfer).into_iter().map(Link::class).max().unwrap_or(LinkClass::Local)
    }

    /// Every device that these transfers touch.
    pub fn devices(&self, transfers: &[Transfer]) -> BTreeSet<Device> {
        let ends = transfers.iter().flat_map(|transfer| self.links(transfer)).flat_map(|link| [link.from, link.to]);
        ends.chain(transfers.iter().flat_map(Transfer::routes).map(|route| route.exe.device())).collect()
    }

    pub fn rating(&self, link: Link) -> Rating {
        let gpu = self.gpu(link.from).or(self.gpu(link.to));
        match link.class() {
            LinkClass::Local => Rating { hops: 0, peak: gpu.and_then(|gpu| gpu.memory_peak) },
            LinkClass::Host => Rating { hops: 1, peak: gpu.and_then(|gpu| gpu.host_peak) },
            LinkClass::Peer => match self.peer(link) {
                Some(peer) => Rating { hops: peer.hops, peak: peer.peak },
                None => Rating { hops: 1, peak: None },
            },
            LinkClass::Nic => {
                let [from, to] = [link.from, link.to].map(|end| self.nic(end).and_then(|nic| nic.peak));
                Rating { hops: u32::from(link.from != link.to), peak: from.zip(to).map(|(from, to)| from.min(to)) }
            }
            _ => Rating { hops: u32::from(link.from != link.to), peak: None },
        }
    }

    /// The GB/s that PCIe carries between two GPUs of a host, whose driver rates only links of their own.
    pub fn pcie_peak(&self, link: Link) -> Option<f64> {
        if link.class() != LinkClass::Peer || link.from.rank != link.to.rank {
            return None;
        }
        Some(self.gpu(link.from)?.host_peak?.min(self.gpu(link.to)?.host_peak?))
    }

    /// What no transfer over this link can outrun. A link of unknown kind may be faster than PCIe.
    pub fn most_possible(&self, link: Link) -> Option<f64> {
        let is_pcie = self.peer(link).is_some_and(|peer| peer.kind.as_deref() == Some("pcie"));
        // A NIC's loopback passes no port.
        let rated = self.rating(link).peak.filter(|_| link.class() != LinkClass::Nic);
        // Cards under one switch can be a generation faster than its uplink, and not every stored machine says so.
        rated.or(self.pcie_peak(link).filter(|_| is_pcie).map(|peak| 2.0 * peak))
    }

    pub fn pci_address(&self, device: Device) -> Option<&str> {
        self.gpu(device).map(|gpu| &gpu.pci).or(self.nic(device).map(|nic| &nic.pci))?.as_deref()
    }

    /// `G2 (0000:65:00.0)`, or in a cluster `R5G2 (gpu06, 0000:65:00.0)`
    pub fn name(&self, device: Device) -> String {
        let nic = self.nic(device).map(|nic| nic.name.as_str());
        let host = self.host(device.rank).filter(|host| self.hosts.len() > 1 && !host.name.is_empty());
        match joined(host.map(|host| host.name.as_str()).into_iter().chain(nic).chain(self.pci_address(device)), ", ") {
            names if names.is_empty() => device.to_string(),
            names => format!("{device} ({names})"),
        }
    }

    /// `G2 (0000:65:00.0) -> G5 (0000:a5:00.0)`
    pub fn describe(&self, link: Link) -> String {
        if link.from == link.to {
            return format!("the memory of {}", self.name(link.from));
        }
        format!("{} -> {}", self.name(link.from), self.name(link.to))
    }
}
