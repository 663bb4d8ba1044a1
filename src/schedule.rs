//! Which run is measured next: rounds, then retries and confirmations, and nothing on what keeps hanging. Pure.

use std::collections::{BTreeSet, HashMap};

use crate::model::attempt::{Attempt, FaultKind, Purpose};
use crate::model::link::Link;
use crate::model::location::Device;
use crate::model::machine::Machine;
use crate::model::transfer::Transfer;
use crate::record::Record;

pub const TIMEOUTS_TO_ABANDON: usize = 3;

/// Runs by their place in the record, and why each is measured.
pub type Wanted = Vec<(usize, Purpose)>;

#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    pub rounds: usize,
    pub retries: usize,
}

impl Schedule {
    /// The runs of the round with this number, from 1. After the rounds of everything come those that are in doubt.
    pub fn round(self, number: usize, record: &Record, in_doubt: impl FnOnce() -> Wanted) -> Wanted {
        let everything = || (0..record.runs().len()).map(|place| (place, Purpose::Round)).collect();
        let mut wanted = if number <= self.rounds { everything() } else { in_doubt() };
        wanted.retain(|&(place, purpose)| {
            let recorded = &record.runs()[place];
            let retries = recorded.attempts.iter().filter(|attempt| attempt.purpose == Purpose::Retry).count();
            !recorded.run.transfers.is_empty()
                && recorded.fault().is_none()
                && (purpose != Purpose::Retry || retries < self.retries)
        });
        wanted.dedup_by_key(|(place, _)| *place);
        wanted
    }
}

/// The time-outs in a row on one device.
pub struct Streak {
    count: usize,
    /// The links that all of them crossed, each from its lower end. With none, the device itself is to blame.
    pub links: BTreeSet<Link>,
}

/// Gives up what keeps timing out, and no more than that.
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
        streaks.find(|(_, own)| own.count >= TIMEOUTS_TO_ABANDON && own.links.is_subset(&links_of(transfers, machine)))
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
            Some(FaultKind::Abandoned) => {}
            _ if self.0.is_empty() => {}
            _ => machine.devices(transfers).iter().for_each(|device| drop(self.0.remove(device))),
        }
    }
}
