//! Gives up what keeps timing out, and no more than that.

use std::collections::{BTreeSet, HashMap};

use crate::model::attempt::{Attempt, FaultKind};
use crate::model::link::Link;
use crate::model::location::Device;
use crate::model::machine::Machine;
use crate::model::transfer::Transfer;

pub const TIMEOUTS_TO_ABANDON: usize = 3;

/// The time-outs in a row on one device.
pub struct Streak {
    count: usize,
    /// The links that all of them crossed, each from its lower end. With none, the device itself is to blame.
    pub links: BTreeSet<Link>,
}

#[derive(Default)]
pub struct Timeouts(HashMap<Device, Streak>);

fn links_of(transfers: &[Transfer], machine: &Machine) -> BTreeSet<Link> {
    transfers.iter().flat_map(|transfer| machine.links(transfer)).map(Link::undirected).collect()
}

impl Timeouts {
    /// Why these transfers are not to be tried.
    pub fn abandons(&self, transfers: &[Transfer], machine: &Machine) -> Option<(Device, &Streak)> {
        let devices = if self.0.is_empty() { BTreeSet::new() } else { machine.devices(transfers) };
        let mut streaks = devices.into_iter().filter_map(|device| Some((device, self.0.get(&device)?)));
        streaks.find(|(_, streak)| {
            streak.count >= TIMEOUTS_TO_ABANDON && streak.links.is_subset(&links_of(transfers, machine))
        })
    }

    pub fn count(&mut self, attempt: &Attempt, transfers: &[Transfer], machine: &Machine) {
        match attempt.fault.as_ref().map(|fault| fault.kind) {
            Some(FaultKind::TimedOut) => {
                let links = links_of(transfers, machine);
                for device in machine.devices(transfers) {
                    let streak = self.0.entry(device).or_insert_with(|| Streak { count: 0, links: links.clone() });
                    streak.count += 1;
                    streak.links.retain(|link| links.contains(link));
                }
            }
            Some(FaultKind::Abandoned | FaultKind::Busy) => {}
            _ if self.0.is_empty() => {}
            _ => machine.devices(transfers).iter().for_each(|device| drop(self.0.remove(device))),
        }
    }
}
