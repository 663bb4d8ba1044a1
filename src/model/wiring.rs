//! How the topology joins two devices, which tells the links that should be equally fast.

use itertools::Itertools;

use super::link::{Link, LinkClass};
use super::location::DeviceKind;
use super::machine::{Gpu, Host, Machine, Peer};
use super::rails::Rails;
use super::transfer::Transfer;

/// Where this share of a host's pairs is wired one way, the pairs that are wired worse are taken to be at fault.
const USUAL: f64 = 0.66;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Wiring {
    kind: Option<String>,
    hops: u32,
    /// The rated MB/s.
    peak: Option<u64>,
    is_within_package: bool,
    /// Whether the data passes from one NUMA node to another.
    crosses_nodes: bool,
}

impl Peer {
    fn has_own_fabric(&self) -> bool {
        matches!(self.kind.as_deref(), Some("xgmi" | "nvlink"))
    }

    /// One link of the GPUs' own. CUDA does not name the kind, and then peer access is the only sign of one.
    pub fn is_direct(&self) -> bool {
        self.hops == 1 && (self.has_own_fabric() || (self.kind.is_none() && self.access))
    }

    fn is_worse_than(&self, usual: &Self) -> bool {
        !self.is_direct() || self.peak.zip(usual.peak).is_some_and(|(peak, usual)| peak < usual)
    }
}

impl Gpu {
    pub fn shares_package_with(&self, other: &Self) -> bool {
        self.package.is_some() && self.package == other.package
    }
}

impl Host {
    /// The index of each physical GPU, or of its first partition.
    pub fn packages(&self) -> Vec<usize> {
        let numbered = self.gpus.iter().enumerate();
        numbered.unique_by(|(index, gpu)| gpu.package.ok_or(*index)).map(|(index, _)| index).collect()
    }

    /// The listed links between physical GPUs, each with the index of the GPU that it starts from.
    pub fn links_between_packages(&self) -> impl Iterator<Item = (u32, &Peer)> + Clone {
        (0..).zip(&self.gpus).flat_map(move |(index, gpu)| {
            let is_outside =
                move |peer: &&Peer| self.gpus.get(peer.gpu as usize).is_none_or(|far| !gpu.shares_package_with(far));
            gpu.peers.iter().filter(is_outside).map(move |peer| (index, peer))
        })
    }

    /// Whether nearly every pair of physical GPUs has a direct link. A pair that is not listed has one.
    pub fn is_mesh(&self) -> bool {
        let sizes = self.gpus.iter().enumerate().counts_by(|(index, gpu)| gpu.package.ok_or(index));
        let pairs: usize = sizes.values().map(|size| size * (self.gpus.len() - size)).sum();
        let routed = self.links_between_packages().filter(|(_, peer)| !peer.is_direct()).count();
        pairs > 0 && pairs.saturating_sub(routed) as f64 >= USUAL * pairs as f64
    }

    /// A direct link that is wired as nearly all pairs of physical GPUs are, if they are.
    pub fn usual_link(&self) -> Option<&Peer> {
        let links = self.links_between_packages().map(|(_, peer)| peer);
        let by_wiring = links.clone().into_group_map_by(|peer| (&peer.kind, peer.hops, peer.peak.map(f64::to_bits)));
        let commonest = by_wiring.into_values().max_by_key(Vec::len)?;
        let is_usual = commonest.len() as f64 >= USUAL * links.count() as f64;
        commonest.into_iter().find(|peer| is_usual && peer.is_direct())
    }
}

/// The wiring of a machine's links. A link that is worse than nearly all others counts as one of them, so that
/// having a fault does not excuse it from being compared.
pub struct Wirings<'a> {
    machine: &'a Machine,
    /// For each host.
    usual: Vec<Option<&'a Peer>>,
    pub rails: Rails,
}

impl<'a> Wirings<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self { machine, usual: machine.hosts.iter().map(Host::usual_link).collect(), rails: Rails::of(machine) }
    }

    /// The ways in which the links that a transfer crosses are wired.
    pub fn of(&self, transfer: &Transfer) -> Vec<Wiring> {
        self.machine.links(transfer).into_iter().map(|link| self.of_link(link)).sorted().dedup().collect()
    }

    fn of_link(&self, link: Link) -> Wiring {
        match link.class() {
            LinkClass::Peer => self.between_gpus(link),
            LinkClass::Cpu => Wiring { crosses_nodes: link.from != link.to, ..Wiring::default() },
            LinkClass::Host => {
                let (gpu, node) =
                    if link.from.kind == DeviceKind::Gpu { (link.from, link.to) } else { (link.to, link.from) };
                let is_far =
                    |gpu: &Gpu| gpu.numa.map_or(gpu.state.unusable_numa_node.is_some(), |near| near != node.index);
                Wiring { crosses_nodes: self.machine.gpu(gpu).is_some_and(is_far), ..Wiring::default() }
            }
            LinkClass::Nic => {
                let peak = [link.from, link.to].into_iter().filter_map(|nic| self.rails.peak(nic)).reduce(f64::min);
                Wiring { peak: peak.map(|peak| (peak * 1e3) as u64), ..Wiring::default() }
            }
            _ => Wiring::default(),
        }
    }

    fn between_gpus(&self, link: Link) -> Wiring {
        let ends =
            self.machine.gpu(link.from).zip(self.machine.gpu(link.to)).filter(|_| link.from.rank == link.to.rank);
        let Some((from, to)) = ends else { return Wiring::default() };
        if from.shares_package_with(to) {
            return Wiring { is_within_package: true, ..Wiring::default() };
        }
        let usual = self.usual[link.from.rank.number()];
        let peer =
            self.machine.peer(link).map(|actual| usual.filter(|usual| actual.is_worse_than(usual)).unwrap_or(actual));
        Wiring {
            kind: peer.and_then(|peer| peer.kind.clone()),
            hops: peer.map_or(1, |peer| peer.hops),
            peak: peer.and_then(|peer| peer.peak).map(|peak| (peak * 1e3) as u64),
            is_within_package: false,
            crosses_nodes: from.numa != to.numa && peer.is_some_and(|peer| !peer.has_own_fabric()),
        }
    }
}
