//! The transfers of a run share the NICs and the uplinks that they cross.

use std::collections::HashMap;

use itertools::Itertools;

use super::faults::{SLOWEST_FACTOR, factor};
use crate::model::attempt::Job;
use crate::model::link::{Link, LinkClass};
use crate::model::location::Device;
use crate::model::machine::Machine;
use crate::model::simulation::{InjectedFault, Simulation};

/// Headers take the rest of a port's rate.
const PAYLOAD_SHARE: f64 = 0.98;

/// What carries data one way. The flag says that it is the way out.
#[derive(PartialEq, Eq, Hash)]
enum Bottleneck<'a> {
    Nic(Device, bool),
    Uplinks(&'a str, bool),
}

pub struct Contention<'a> {
    machine: &'a Machine,
    nic_rate: f64,
    transfers: HashMap<Bottleneck<'a>, usize>,
    /// For each leaf, how many NICs its uplinks can serve at full speed. Without a fault, that is all of them.
    uplinks: HashMap<&'a str, f64>,
}

fn bottlenecks(link: Link, machine: &Machine) -> impl Iterator<Item = Bottleneck<'_>> {
    let switches = machine.switch(link.from.rank).zip(machine.switch(link.to.rank));
    let crossed = switches.filter(|(from, to)| from != to).into_iter();
    let uplinks = crossed.flat_map(|(from, to)| [Bottleneck::Uplinks(from, true), Bottleneck::Uplinks(to, false)]);
    [Bottleneck::Nic(link.from, true), Bottleneck::Nic(link.to, false)].into_iter().chain(uplinks)
}

impl<'a> Contention<'a> {
    pub fn new(machine: &'a Machine, simulation: &Simulation, job: &Job, striking: &[&InjectedFault]) -> Self {
        let links = job.transfers.iter().filter_map(|transfer| machine.nic_link(&transfer.route));
        let nics = machine.hosts.iter().filter_map(|host| Some((host.switch.as_deref()?, host.nics.len() as f64)));
        let mut uplinks = nics.into_grouping_map().sum();
        for fault in striking.iter().filter(|fault| fault.uplinks) {
            let capacity = fault.switch.as_deref().and_then(|switch| uplinks.get_mut(switch));
            capacity.into_iter().for_each(|capacity| *capacity *= factor(fault, job).max(SLOWEST_FACTOR));
        }
        let transfers = links.flat_map(|link| bottlenecks(link, machine)).counts();
        Self { machine, nic_rate: simulation.bandwidth.of(LinkClass::Nic), transfers, uplinks }
    }

    /// The GB/s that are left to a transfer between these NICs, which would reach `alone` by itself.
    pub fn rate(&self, link: Link, alone: f64) -> f64 {
        let of_nic = alone.max(self.nic_rate);
        let shares = bottlenecks(link, self.machine).map(|bottleneck| {
            let capacity = match bottleneck {
                Bottleneck::Nic(nic, _) => {
                    let peak = self.machine.nic(nic).and_then(|nic| nic.peak);
                    peak.map_or(of_nic, |peak| of_nic.min(peak * PAYLOAD_SHARE))
                }
                Bottleneck::Uplinks(switch, _) => of_nic * self.uplinks[switch],
            };
            capacity / self.transfers[&bottleneck] as f64
        });
        shares.fold(alone, f64::min)
    }
}
