//! The groups of transfers that `siblings` and `counterparts` hold to each other.

use std::collections::{BTreeSet, HashSet};

use super::case::Run;
use super::identity::likeness;
use super::location::Device;
use super::machine::Machine;
use super::transfer::{Transfer, Work};
use super::wiring::{Wiring, Wirings};

/// Only `SameNic` reaches beyond one scenario file.
#[derive(PartialEq, Eq, Hash)]
pub enum Group<'a> {
    /// Alike transfers of one test, over links that are wired alike.
    Siblings { file: &'a str, test: &'a str, likeness: String, wiring: Vec<Wiring> },
    /// Copies of one size between a GPU and another device, by any executor and in either direction.
    SameDevices { file: &'a str, devices: BTreeSet<Device>, bytes: u64, at_once: usize },
    /// The same work of one test on other devices, which may have another number of cores.
    OtherDevices { file: &'a str, test: &'a str, likeness: String },
    /// The reads or the writes of one size that a NIC makes to other hosts, whatever their memory.
    SameNic { nic: Device, writes: bool, bytes: u64 },
}

impl<'a> Group<'a> {
    pub fn file(&self) -> Option<&'a str> {
        match self {
            Self::Siblings { file, .. } | Self::SameDevices { file, .. } | Self::OtherDevices { file, .. } => {
                Some(file)
            }
            Self::SameNic { .. } => None,
        }
    }
}

pub struct Grouping<'a> {
    machine: &'a Machine,
    wirings: Wirings<'a>,
}

impl<'a> Grouping<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self { machine, wirings: Wirings::new(machine) }
    }

    pub fn siblings<'r>(&self, run: &'r Run, transfer: &Transfer) -> Group<'r> {
        let (likeness, wiring) = (likeness(transfer, &run.options, self.machine), self.wirings.of(transfer));
        Group::Siblings { file: &run.test.file, test: &run.test.name, likeness, wiring }
    }

    pub fn counterparts<'r>(&self, run: &'r Run, transfer: &Transfer) -> Group<'r> {
        if let Some(link) = self.machine.fabric_link(transfer) {
            let writes = transfer.route.writes();
            return Group::SameNic { nic: if writes { link.from } else { link.to }, writes, bytes: transfer.bytes };
        }
        let (file, devices) = (&run.test.file, self.machine.devices(std::slice::from_ref(transfer)));
        if devices.len() > 1 && transfer.work() == Work::Copy && transfer.uses_gpu() {
            return Group::SameDevices { file, devices, bytes: transfer.bytes, at_once: run.transfers.len() };
        }
        let likeness = likeness(&Transfer { subexecs: 0, ..transfer.clone() }, &run.options, self.machine);
        Group::OtherDevices { file, test: &run.test.name, likeness }
    }

    /// The one on which a transfer leaves its host.
    pub fn rail(&self, transfer: &Transfer) -> Option<usize> {
        self.wirings.rails.number(self.machine.fabric_link(transfer)?.from)
    }

    /// The groups that a transfer is a member of.
    pub fn of<'r>(&self, run: &'r Run, transfer: &Transfer) -> [Group<'r>; 2] {
        [self.siblings(run, transfer), self.counterparts(run, transfer)]
    }

    /// The groups that the limits of these runs refer to.
    pub fn needed_by<'r>(&self, runs: impl IntoIterator<Item = &'r Run>) -> HashSet<Group<'r>> {
        let mut needed = HashSet::new();
        for run in runs {
            for transfer in &run.transfers {
                needed.extend(transfer.expect.siblings.as_ref().map(|_| self.siblings(run, transfer)));
                needed.extend(transfer.expect.counterparts.as_ref().map(|_| self.counterparts(run, transfer)));
            }
        }
        needed
    }

    /// Whether a run is evidence for one of the `needed` groups.
    pub fn supports<'r>(&self, run: &'r Run, needed: &HashSet<Group<'r>>) -> bool {
        !needed.is_empty()
            && run.transfers.iter().flat_map(|transfer| self.of(run, transfer)).any(|group| needed.contains(&group))
    }
}
