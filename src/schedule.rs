//! Which run is measured next: rounds, then retries and confirmations, and nothing on what keeps hanging. Pure.

pub mod pairs;

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use crate::model::attempt::{Attempt, FaultKind, Purpose};
use crate::model::link::Link;
use crate::model::location::Device;
use crate::model::machine::Machine;
use crate::model::transfer::Transfer;
use crate::record::{Record, RecordedRun};

pub const TIMEOUTS_TO_ABANDON: usize = 3;
/// Of the last round under `--fail-fast`. Each costs a new worker, and a verdict on the whole record.
const MOST_BATCHES: usize = 32;

/// Runs by their place in the record, and why each is measured.
pub type Wanted = Vec<(usize, Purpose)>;

#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    pub rounds: usize,
    pub retries: usize,
    /// Whether to stop at the first certain failure.
    pub fails_fast: bool,
    /// Makes it a burn-in, which repeats rounds for so long.
    pub duration: Option<std::time::Duration>,
}

fn can_be_measured(recorded: &RecordedRun) -> bool {
    !recorded.run.transfers.is_empty() && recorded.fault().is_none()
}

fn attempts_for(purpose: Purpose, recorded: &RecordedRun) -> usize {
    recorded.attempts.iter().filter(|attempt| attempt.purpose == purpose).count()
}

/// The runs of the first few files among `due`. Siblings and the members of a check lie within one file.
fn first_files(due: Wanted, record: &Record) -> Wanted {
    let file_of = |&(place, _): &(usize, Purpose)| &record.runs()[place].run.test.file;
    let files: HashSet<&String> = due.iter().take(record.runs().len().div_ceil(MOST_BATCHES)).map(file_of).collect();
    due.into_iter().filter(|own| files.contains(file_of(own))).collect()
}

impl Schedule {
    /// Whether it has had all the rounds that it will get.
    pub fn has_all_rounds(self, recorded: &RecordedRun) -> bool {
        !can_be_measured(recorded) || attempts_for(Purpose::Round, recorded) >= self.rounds
    }

    /// What the next worker measures: a round of everything, and after the last of those, what is in doubt.
    ///
    /// To fail fast, the last round goes file by file, and the doubts about one file are measured after the next.
    pub fn next_batch(self, record: &Record, in_doubt: impl FnOnce() -> Wanted) -> Wanted {
        let due = record.runs().iter().positions(|recorded| !self.has_all_rounds(recorded));
        let due: Wanted = due.map(|place| (place, Purpose::Round)).collect();
        let is_last_round = |place: usize| attempts_for(Purpose::Round, &record.runs()[place]) + 1 == self.rounds;
        if due.first().is_some_and(|(place, _)| !(self.fails_fast && is_last_round(*place))) {
            return due;
        }
        let again = in_doubt().into_iter().filter(|&(place, purpose)| {
            let recorded = &record.runs()[place];
            can_be_measured(recorded)
                && self.has_all_rounds(recorded)
                && (purpose != Purpose::Retry || attempts_for(Purpose::Retry, recorded) < self.retries)
        });
        first_files(due, record).into_iter().chain(again.dedup_by(|a, b| a.0 == b.0)).collect()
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
            Some(FaultKind::Abandoned | FaultKind::Busy) => {}
            _ if self.0.is_empty() => {}
            _ => machine.devices(transfers).iter().for_each(|device| drop(self.0.remove(device))),
        }
    }
}
