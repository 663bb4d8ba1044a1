//! The parts of a cluster's network that a transfer between two hosts passes.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

use super::link::Link;
use super::location::{Device, DeviceKind, Rank};
use super::machine::Machine;
use super::rails::Rails;
use super::transfer::Transfer;

/// One that a single fault can slow. Of two that explain the same transfers, the earlier is named.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub enum FabricPart {
    Nic(Device),
    Sending(Device),
    Receiving(Device),
    /// From a GPU to a NIC of its host.
    Path(Link),
    /// All the NICs of a host.
    Host(Rank),
    /// The paths of all GPUs.
    GpuDirect,
    Rail(usize),
    /// A leaf, by its name.
    Switch(Arc<str>),
    /// In a rail-optimised fabric, each rail has a leaf of its own.
    RailAtSwitch(usize, Arc<str>),
    Uplinks(Arc<str>),
}

impl Machine {
    /// The NICs of a transfer between two hosts, in the order that the data passes them.
    pub fn fabric_link(&self, transfer: &Transfer) -> Option<Link> {
        self.nic_link(&transfer.route).filter(|link| link.from.rank != link.to.rank)
    }

    /// For a transfer between two hosts: at the sender and at the receiver, the way from the memory to the NIC.
    pub fn fabric_ends(&self, transfer: &Transfer) -> Option<[Link; 2]> {
        let (nics, route) = (self.fabric_link(transfer)?, &transfer.route);
        let end = |memory, nic| Link { from: self.device_of(memory), to: nic };
        Some([end(*route.srcs.first()?, nics.from), end(*route.dsts.first()?, nics.to)])
    }

    pub fn switch(&self, rank: Rank) -> Option<&Arc<str>> {
        self.host(rank)?.switch.as_ref()
    }

    /// A simulated host may have no name.
    pub fn host_name(&self, rank: usize) -> String {
        let name = self.hosts.get(rank).map(|host| host.name.clone());
        name.filter(|name| !name.is_empty()).unwrap_or_else(|| format!("rank{rank}"))
    }

    /// `rank 1 (node7)`
    pub fn rank_name(&self, rank: usize) -> String {
        format!("rank {rank} ({})", self.host_name(rank))
    }
}

pub struct Network<'a> {
    machine: &'a Machine,
    pub rails: Rails,
    /// With only two leaves, whatever leaves one enters the other. Their uplinks then go by this name.
    both_switches: Option<Arc<str>>,
}

impl<'a> Network<'a> {
    pub fn of(machine: &'a Machine) -> Self {
        let switches = machine.hosts.iter().flat_map(|host| &host.switch).unique().collect_tuple();
        let both_switches = switches.map(|(one, other)| format!("{one} or {other}").into());
        Self { machine, rails: Rails::of(machine), both_switches }
    }

    /// None for a transfer that stays on one host. A part may stand twice.
    pub fn parts(&self, transfer: &Transfer) -> Option<Vec<FabricPart>> {
        let ends @ [sender, receiver] = self.machine.fabric_ends(transfer)?;
        let leaves_its_switch = self.machine.switch(sender.to.rank) != self.machine.switch(receiver.to.rank);
        let mut parts = vec![FabricPart::Sending(sender.to), FabricPart::Receiving(receiver.to)];
        for path @ Link { from: memory, to: nic } in ends {
            parts.extend([FabricPart::Nic(nic), FabricPart::Host(nic.rank)]);
            if memory.kind == DeviceKind::Gpu {
                parts.extend([FabricPart::Path(path), FabricPart::GpuDirect]);
            }
            let rail = self.rails.number(nic);
            parts.extend(rail.map(FabricPart::Rail));
            if let Some(switch) = self.machine.switch(nic.rank) {
                parts.push(FabricPart::Switch(switch.clone()));
                parts.extend(rail.map(|rail| FabricPart::RailAtSwitch(rail, switch.clone())));
                let name = self.both_switches.as_ref().unwrap_or(switch);
                parts.extend(leaves_its_switch.then(|| FabricPart::Uplinks(name.clone())));
            }
        }
        Some(parts)
    }
}

impl FabricPart {
    /// The host that it is a part of, if any.
    pub fn rank(&self) -> Option<Rank> {
        match *self {
            Self::Nic(nic) | Self::Sending(nic) | Self::Receiving(nic) | Self::Path(Link { to: nic, .. }) => {
                Some(nic.rank)
            }
            Self::Host(rank) => Some(rank),
            _ => None,
        }
    }
}
