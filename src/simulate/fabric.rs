//! The transfers of a run share the NICs and the uplinks that they cross.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Simulator, faults};
use crate::model::attempt::Job;
use crate::model::link::{Link, LinkClass};
use crate::model::location::Device;
use crate::model::simulation::InjectedFault;

/// Headers take the rest of a port's rate.
const PAYLOAD_SHARE: f64 = 0.98;

/// What carries data one way. The flag says that it is the way out.
#[derive(PartialEq, Eq, Hash)]
enum Bottleneck<'a> {
    Nic(Device, bool),
    Uplinks(&'a str, bool),
}

pub struct Contention<'a> {
    simulator: &'a Simulator,
    transfers: HashMap<Bottleneck<'a>, usize>,
    /// For each leaf, how many NICs its uplinks can serve at full speed. Without a fault, that is all of them.
    uplinks: HashMap<&'a str, f64>,
}

impl Simulator {
    fn bottlenecks(&self, link: Link) -> impl Iterator<Item = Bottleneck<'_>> {
        let switches = self.machine.switch(link.from.rank).zip(self.machine.switch(link.to.rank));
        let crossed = switches.filter(|(from, to)| from != to).into_iter();
        let uplinks = crossed.flat_map(|(from, to)| [Bottleneck::Uplinks(from, true), Bottleneck::Uplinks(to, false)]);
        [Bottleneck::Nic(link.from, true), Bottleneck::Nic(link.to, false)].into_iter().chain(uplinks)
    }
}

impl<'a> Contention<'a> {
    pub fn new(simulator: &'a Simulator, job: &Job, striking: &[&InjectedFault]) -> Self {
        let links = job.transfers.iter().filter_map(|transfer| simulator.machine.nic_link(&transfer.route));
        let hosts = simulator.machine.hosts.iter();
        let nics = hosts.filter_map(|host| Some((host.switch.as_deref()?, host.nics.len() as f64)));
        let mut uplinks = nics.into_grouping_map().sum();
        for fault in striking.iter().filter(|fault| fault.uplinks) {
            let capacity = fault.switch.as_deref().and_then(|switch| uplinks.get_mut(switch));
            capacity
                .into_iter()
                .for_each(|capacity| *capacity *= faults::factor(fault, job).max(super::SLOWEST_FACTOR));
        }
        Self { simulator, transfers: links.flat_map(|link| simulator.bottlenecks(link)).counts(), uplinks }
    }

    /// The GB/s that are left to a transfer between these NICs, which would reach `alone` by itself.
    pub fn rate(&self, link: Link, alone: f64) -> f64 {
        let Simulator { machine, simulation } = self.simulator;
        let of_nic = alone.max(simulation.bandwidth.of(LinkClass::Nic));
        let shares = self.simulator.bottlenecks(link).map(|bottleneck| {
            let capacity = match bottleneck {
                Bottleneck::Nic(nic, _) => {
                    machine.nic(nic).and_then(|nic| nic.peak).map_or(of_nic, |peak| of_nic.min(peak * PAYLOAD_SHARE))
                }
                Bottleneck::Uplinks(switch, _) => of_nic * self.uplinks[switch],
            };
            capacity / self.transfers[&bottleneck] as f64
        });
        shares.fold(alone, f64::min)
    }
}
