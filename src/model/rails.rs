//! A rail is the NICs that hold the same place in each host, whatever their numbers.

use std::cmp::Reverse;

use itertools::Itertools;

use super::in_natural_order;
use super::location::{Device, DeviceKind};
use super::machine::{Host, Machine, Nic};

/// Why a host has no working NIC on a rail.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Absence {
    Missing,
    Down,
    OnOtherNetwork,
}

pub struct Rail {
    /// What a usual host calls its NIC.
    pub name: String,
    /// For each rank.
    pub nics: Vec<Result<Device, Absence>>,
    /// The GB/s that its NICs should be rated at. A port that trained lower is held to this.
    pub peak: Option<f64>,
    /// The physical GPUs that it is nearest to.
    pub gpus: Vec<usize>,
    /// Whether it should carry the GPUs' traffic. A NIC for storage or for management need not reach the other hosts.
    pub is_back_end: bool,
}

/// They are numbered as a usual host numbers its NICs, which is rank 0 unless that lacks one.
#[derive(Default)]
pub struct Rails {
    pub all: Vec<Rail>,
    /// For each rank and each of its NICs.
    numbers: Vec<Vec<Option<usize>>>,
}

impl Host {
    /// The numbers of its NICs, in an order that a reset does not change.
    pub fn nics_by_place(&self) -> Vec<usize> {
        let place = |nic: &Nic| (nic.pci.clone(), in_natural_order(&nic.name));
        (0..self.nics.len()).sorted_by_cached_key(|nic| place(&self.nics[*nic])).collect()
    }

    /// The NUMA node of a NIC, or else that of the GPU which it serves.
    pub fn nic_node(&self, index: usize) -> Option<u32> {
        self.nics[index].numa.or_else(|| self.gpus.iter().find(|gpu| gpu.nic == Some(index as u32))?.numa)
    }

    /// For each of its NICs, the one of `usual` in the same place.
    fn twins_in(&self, usual: &Self) -> Vec<Option<usize>> {
        if self.nics.len() == usual.nics.len() {
            let pairs = self.nics_by_place().into_iter().zip(usual.nics_by_place());
            return pairs.sorted().map(|(_, twin)| Some(twin)).collect();
        }
        let has_same_addresses =
            self.nics.iter().any(|own| own.pci.is_some() && usual.nics.iter().any(|nic| nic.pci == own.pci));
        let is_twin = |own: &Nic, nic: &Nic| if has_same_addresses { nic.pci == own.pci } else { nic.name == own.name };
        self.nics.iter().map(|own| usual.nics.iter().position(|nic| is_twin(own, nic))).collect()
    }
}

/// The first that has as many NICs as most hosts, and of those the most in working order.
fn usual_host(machine: &Machine) -> Option<&Host> {
    let counts = machine.hosts.iter().filter(|host| !host.nics.is_empty()).counts_by(|host| host.nics.len());
    machine.hosts.iter().min_by_key(|Host { nics, .. }| {
        Reverse((counts.get(&nics.len()), nics.len(), nics.iter().filter(|nic| nic.is_usable()).count()))
    })
}

/// What at least half of them reach.
fn usual_peak<'a>(nics: impl Iterator<Item = &'a Nic>) -> Option<f64> {
    let peaks = nics.filter_map(|nic| nic.peak).sorted_by(f64::total_cmp).collect_vec();
    peaks.get(peaks.len() / 2).copied()
}

impl Rails {
    pub fn of(machine: &Machine) -> Self {
        let Some(usual) = usual_host(machine) else { return Self::default() };
        let numbers = machine.hosts.iter().map(|host| host.twins_in(usual)).collect_vec();
        let packages = usual.packages();
        let rails = usual.nics.iter().enumerate().map(|(rail, own)| {
            let members = (0..).zip(&numbers).map(|(rank, numbers)| {
                let index = numbers.iter().position(|number| *number == Some(rail))? as u32;
                let device = Device { rank: machine.rank(rank), kind: DeviceKind::Nic, index };
                Some((device, machine.nic(device)?))
            });
            let working = || members.clone().flatten().map(|(_, nic)| nic).filter(|nic| nic.is_usable());
            let layers = working().filter_map(|nic| nic.link_layer.as_ref()).counts();
            let layer = layers.into_iter().max_by_key(|&(layer, count)| (count, layer)).map(|(layer, _)| layer);
            let nics = members.clone().map(|member| match member.ok_or(Absence::Missing)? {
                (_, nic) if !nic.is_usable() => Err(Absence::Down),
                (_, nic) if nic.link_layer.is_some() && nic.link_layer.as_ref() != layer => {
                    Err(Absence::OnOtherNetwork)
                }
                (device, _) => Ok(device),
            });
            let gpus = packages.iter().copied().filter(|gpu| usual.gpus[*gpu].nic == Some(rail as u32)).collect();
            Rail { name: own.name.clone(), nics: nics.collect(), peak: usual_peak(working()), gpus, is_back_end: false }
        });
        let mut all = rails.collect_vec();
        find_back_end(&mut all, usual);
        Self { all, numbers }
    }

    pub fn number(&self, nic: Device) -> Option<usize> {
        *self.numbers.get(nic.rank.number())?.get(nic.index as usize).filter(|_| nic.kind == DeviceKind::Nic)?
    }

    pub fn peak(&self, nic: Device) -> Option<f64> {
        self.all[self.number(nic)?].peak
    }
}

/// It is the rails that serve a GPU, and those like them. Without GPUs it is all that work.
fn find_back_end(rails: &mut [Rail], usual: &Host) {
    let serving = rails.iter().zip(&usual.nics).filter(|(rail, _)| !rail.gpus.is_empty());
    let serving = serving.map(|(rail, nic)| (rail.peak, nic)).collect_vec();
    let are_gpus_sharing = rails.iter().any(|rail| rail.gpus.len() > 1);
    for (rail, nic) in rails.iter_mut().zip(&usual.nics) {
        let mut of_same_model = serving.iter().filter(|(_, other)| other.pci_id == nic.pci_id);
        rail.is_back_end = if !rail.gpus.is_empty() {
            let peaks = of_same_model.filter(|(_, other)| other.link_layer == nic.link_layer);
            rail.peak = peaks.filter_map(|(peak, _)| *peak).reduce(f64::max);
            true
        } else if rail.nics.iter().any(Result::is_ok) {
            serving.is_empty()
                || of_same_model.any(|(peak, other)| other.link_layer == nic.link_layer && *peak == rail.peak)
        } else {
            // Many cards have a second port without a cable. One that is down everywhere is missed only by a GPU.
            are_gpus_sharing && !nic.lacks_reliable && of_same_model.next().is_some()
        };
    }
}

impl Rail {
    /// The ranks that have no working NIC on it.
    pub fn absences(&self) -> impl Iterator<Item = (usize, Absence)> {
        self.nics.iter().enumerate().filter_map(|(rank, nic)| Some((rank, nic.err()?)))
    }
}
