//! What joins the hosts of a machine: NICs and pods.

use std::collections::BTreeSet;

use super::counted;
use super::link::Link;
use super::location::{Device, DeviceKind, Executor, ExecutorKind, Location, Rank};
use super::machine::{Feature, Machine, Nic};
use super::transfer::{Route, Transfer};

impl Route {
    /// Whether an RDMA executor writes its own rank's memory elsewhere. If not, it reads.
    pub fn writes(&self) -> bool {
        self.srcs.first().is_some_and(|source| source.rank == self.exe.rank)
    }

    /// What an RDMA executor's index and subindex name, as NICs or as GPUs.
    pub fn rdma_ends(&self) -> Option<[Device; 2]> {
        let far = if self.writes() { self.dsts.first() } else { self.srcs.first() };
        let (near, index) = (self.exe.device(), self.exe.sub.filter(|_| self.exe.kind.is_rdma())?);
        Some([near, Device { rank: far?.rank, index, ..near }])
    }
}

impl Transfer {
    /// The ranks that have a part in it, some more than once.
    pub fn ranks(&self) -> impl Iterator<Item = Rank> {
        self.routes().flat_map(|route| route.locations().map(|location| location.rank).chain([route.exe.rank]))
    }

    /// Each source and then each destination, with the executors that touch it. Both sides of a pingpong touch a flag.
    pub fn uses(&self) -> impl Iterator<Item = (Location, impl Iterator<Item = Executor>)> {
        let sources = self.routes().flat_map(|route| route.srcs.iter().map(|source| (*source, route.exe, None)));
        let other_side = self.pong.as_ref().map(|pong| pong.exe);
        let destinations = self.routes().flat_map(|route| &route.dsts).map(move |to| (*to, self.route.exe, other_side));
        sources.chain(destinations).map(|(location, exe, other)| (location, std::iter::once(exe).chain(other)))
    }
}

pub fn ranks_of(transfers: &[Transfer]) -> BTreeSet<usize> {
    transfers.iter().flat_map(Transfer::ranks).map(Rank::number).collect()
}

impl Machine {
    /// The first way in which a rank has more or fewer devices than rank 0.
    pub fn unevenness(&self) -> Option<String> {
        let mut counts = self.hosts.iter().enumerate().flat_map(|(rank, host)| {
            [DeviceKind::Gpu, DeviceKind::Nic, DeviceKind::NumaNode].map(|kind| (rank, host, kind))
        });
        let (rank, host, kind) = counts.find(|(_, host, kind)| host.count(*kind) != self.hosts[0].count(*kind))?;
        let (has, first) = (counted(host.count(kind), kind.noun()), self.hosts[0].count(kind));
        Some(format!("rank {rank} ({}) has {has}, and rank 0 has {first}", host.name))
    }

    pub fn nic(&self, device: Device) -> Option<&Nic> {
        self.host(device.rank)?.nics.get(device.index as usize).filter(|_| device.kind == DeviceKind::Nic)
    }

    /// The NIC that starts an RDMA transfer, and the other.
    pub fn nics(&self, route: &Route) -> Option<[Device; 2]> {
        let resolve = |end: Device| match route.exe.kind {
            ExecutorKind::NearestNic => Some(Device { kind: DeviceKind::Nic, index: self.gpu(end)?.nic?, ..end }),
            _ => Some(end),
        };
        let [near, far] = route.rdma_ends()?;
        Some([resolve(near)?, resolve(far)?])
    }

    /// The NICs of an RDMA transfer, in the order that the data passes them.
    pub fn nic_link(&self, route: &Route) -> Option<Link> {
        let [near, far] = self.nics(route)?;
        Some(if route.writes() { Link { from: near, to: far } } else { Link { from: far, to: near } })
    }

    /// Whether one end can address the other's memory: on one host with peer access, or as GPUs of one pod.
    pub fn has_access(&self, link: Link) -> bool {
        if link.from.rank.number() == link.to.rank.number() {
            return self.peer(link).is_none_or(|peer| peer.access);
        }
        let pod = |end: Device| {
            self.gpu(end).filter(|gpu| !gpu.lacks.contains(&Feature::Fabric))?;
            Some(&self.host(end.rank)?.pod)
        };
        pod(link.from).is_some() && pod(link.from) == pod(link.to)
    }
}
