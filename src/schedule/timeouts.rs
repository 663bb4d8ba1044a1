//! Gives up what keeps timing out, and no more than that.

use std::collections::{BTreeSet, HashMap};

use crate::model::attempt::{Attempt, FaultKind};
use crate::model::call_family::CallFamily;
use crate::model::joined_briefly;
use crate::model::link::Link;
use crate::model::location::Device;
use crate::model::machine::Machine;
use crate::model::transfer::Transfer;

pub const TIMEOUTS_TO_ABANDON: usize = 3;

/// The time-outs in a row on one device.
struct Streak {
    count: usize,
    /// The links that all of them crossed, each from its lower end. With none, the device itself is to blame.
    links: BTreeSet<Link>,
}

#[derive(Default)]
pub struct Timeouts {
    of_devices: HashMap<Device, Streak>,
    /// Calls of one kind can hang on a sound device. So each kind has a streak, which counts once against the device.
    of_calls: HashMap<CallFamily, usize>,
}

/// What the calls among these transfers are, whatever their size.
fn kind_of_calls(transfers: &[Transfer]) -> Option<CallFamily> {
    transfers.iter().find_map(CallFamily::of).map(|family| CallFamily { bands: [0; 2], ..family })
}

fn links_of(transfers: &[Transfer], machine: &Machine) -> BTreeSet<Link> {
    transfers.iter().flat_map(|transfer| machine.links(transfer)).map(Link::undirected).collect()
}

impl Timeouts {
    /// What has timed out so often that these transfers are not to be tried.
    pub fn abandons(&self, transfers: &[Transfer], machine: &Machine) -> Option<String> {
        if kind_of_calls(transfers).and_then(|kind| self.of_calls.get(&kind)) >= Some(&TIMEOUTS_TO_ABANDON) {
            return Some("calls like it".to_owned());
        }
        let devices = if self.of_devices.is_empty() { BTreeSet::new() } else { machine.devices(transfers) };
        let mut streaks = devices.into_iter().filter_map(|device| Some((device, self.of_devices.get(&device)?)));
        let (device, Streak { links, .. }) = streaks.find(|(_, streak)| {
            streak.count >= TIMEOUTS_TO_ABANDON && streak.links.is_subset(&links_of(transfers, machine))
        })?;
        Some(if links.is_empty() { device.to_string() } else { joined_briefly(links.iter(), ", ") })
    }

    pub fn count(&mut self, attempt: &Attempt, transfers: &[Transfer], machine: &Machine) {
        let fault = attempt.fault.as_ref().map(|fault| fault.kind);
        // Where some transfers have samples, the fault has been narrowed down already.
        let is_isolated = fault == Some(FaultKind::TimedOut) && !attempt.wall_ms.is_empty();
        if is_isolated || matches!(fault, Some(FaultKind::Abandoned | FaultKind::Busy)) {
            return;
        }
        let in_a_row = kind_of_calls(transfers).map(|kind| {
            let count = self.of_calls.entry(kind).or_default();
            *count = if fault == Some(FaultKind::TimedOut) { *count + 1 } else { 0 };
            *count
        });
        match fault {
            Some(FaultKind::TimedOut) if in_a_row > Some(1) => {}
            Some(FaultKind::TimedOut) => {
                let links = links_of(transfers, machine);
                for device in machine.devices(transfers) {
                    let streak =
                        self.of_devices.entry(device).or_insert_with(|| Streak { count: 0, links: links.clone() });
                    streak.count += 1;
                    streak.links.retain(|link| links.contains(link));
                }
            }
            _ if self.of_devices.is_empty() => {}
            _ => machine.devices(transfers).iter().for_each(|device| drop(self.of_devices.remove(device))),
        }
    }
}
