//! A fault between hosts costs only its own transfers. A run that fails as a whole is measured again in parts.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;
use itertools::Itertools;

use crate::model::attempt::{Attempt, Clock, Fault, FaultKind, Job};
use crate::model::link::Link;
use crate::model::machine::Machine;
use crate::model::rails::Rails;
use crate::model::transfer::Transfer;

/// Each may cost a time-out. Of the first few, one part at least must work, or the fault is everywhere.
const MOST_FAILED_PARTS: usize = 24;
const MOST_FAILED_AT_FIRST: usize = 7;
/// A way from a memory to a NIC is given up when so many transfers have failed on it, and none has worked.
const FAILURES_TO_ABANDON: usize = 2;

/// Positions in a job.
type Positions = Vec<usize>;

#[derive(Default)]
pub struct Isolation {
    failures: HashMap<Link, usize>,
    /// The last search found nothing that works, so there is none until something has.
    is_hopeless: bool,
}

/// One that spoils every transfer, although it may lie with few.
fn wholesale_fault(attempt: &Attempt) -> Option<&Fault> {
    let may_be_local =
        |fault: &&Fault| matches!(fault.kind, FaultKind::Failed | FaultKind::Crashed | FaultKind::TimedOut);
    attempt.fault.as_ref().filter(|fault| fault.transfer.is_none()).filter(may_be_local)
}

/// The transfers of other ranks from those of the ranks that reported the fault, or else rails from rails.
fn split(part: Positions, fault: &Fault, job: &Job, machine: &Machine) -> [Positions; 2] {
    let is_clear = |at: &usize| !job.transfers[*at].ranks().any(|rank| fault.ranks.contains(&rank.number()));
    let (clear, suspect): (Positions, Positions) = part.iter().partition(|at| is_clear(at));
    if !clear.is_empty() && !suspect.is_empty() {
        return [clear, suspect];
    }
    let rails = Rails::of(machine);
    let rail = |at: &usize| machine.fabric_link(&job.transfers[*at]).and_then(|link| rails.number(link.from));
    let used = part.iter().map(rail).sorted().dedup().collect_vec();
    if used.len() == 1 {
        return <[_; 2]>::from(part.split_at(part.len() / 2)).map(<[usize]>::to_vec);
    }
    let (first, second) = part.iter().partition(|at| rail(at) < used[used.len() / 2]);
    [first, second]
}

/// Puts the attempt at a part in its place.
fn absorb(whole: &mut Attempt, part: &[usize], attempt: Attempt) {
    for fault in attempt.faults() {
        let positions = fault.transfer.map_or(part, |at| &part[at..=at]);
        whole.other_faults.extend(positions.iter().map(|at| Fault { transfer: Some(*at), ..fault.clone() }));
    }
    part.iter().zip(attempt.samples_ms).for_each(|(at, samples)| whole.samples_ms[*at] = samples);
    part.iter().zip(attempt.clocks).for_each(|(at, clock)| whole.clocks[*at] = clock);
    let walls = whole.wall_ms.iter().copied().zip_longest(attempt.wall_ms);
    whole.wall_ms = walls.map(|both| both.reduce(f64::max)).collect();
    whole.seconds += attempt.seconds;
    whole.transfer_seconds += attempt.transfer_seconds;
    whole.notes = std::mem::take(&mut whole.notes).into_iter().chain(attempt.notes).unique().collect();
    whole.telemetry.extend(attempt.telemetry);
}

impl Isolation {
    fn abandoned_end(&self, transfer: &Transfer, machine: &Machine) -> Option<Link> {
        machine.fabric_ends(transfer)?.into_iter().find(|end| self.failures.get(end) >= Some(&FAILURES_TO_ABANDON))
    }

    /// Every rank calls this, and makes the same calls of `measure`.
    pub fn attempt(
        &mut self,
        job: &Job,
        machine: &Machine,
        measure: &mut dyn FnMut(&Job) -> Result<Attempt>,
    ) -> Result<Attempt> {
        let count = job.transfers.len();
        if count == 1 || job.transfers.iter().all(|transfer| machine.fabric_link(transfer).is_none()) {
            return measure(job);
        }
        let mut whole =
            Attempt { samples_ms: vec![Vec::new(); count], clocks: vec![Clock::Host; count], ..Attempt::default() };
        let mut to_try = Positions::new();
        for (at, transfer) in job.transfers.iter().enumerate() {
            let Some(end) = self.abandoned_end(transfer, machine) else {
                to_try.push(at);
                continue;
            };
            let why = format!("not tried: earlier transfers failed between {} and {}", end.from, machine.name(end.to));
            absorb(&mut whole, &[at], Attempt::failed(FaultKind::Abandoned, why, None));
        }
        let (mut parts, mut failed, mut first_failure) = (VecDeque::from([to_try]), 0, None);
        // Most ranks do not get the samples, which would tell.
        let mut measured = Positions::new();
        while let Some(part) = parts.pop_front().filter(|part| !part.is_empty()) {
            let transfers = part.iter().map(|at| job.transfers[*at].clone()).collect();
            let attempt = measure(&Job { transfers, ..job.with_no_transfers() })?;
            let Some(fault) = wholesale_fault(&attempt) else {
                self.is_hopeless = false;
                if part.len() == count {
                    return Ok(attempt);
                }
                measured.extend(part.iter().filter(|_| !attempt.wall_ms.is_empty()));
                absorb(&mut whole, &part, attempt);
                continue;
            };
            failed += 1;
            first_failure.get_or_insert_with(|| attempt.clone());
            if whole.wall_ms.is_empty() && (self.is_hopeless || failed == MOST_FAILED_AT_FIRST) {
                self.is_hopeless = true;
                break;
            } else if part.len() > 1 && failed < MOST_FAILED_PARTS {
                whole.seconds += attempt.seconds;
                parts.extend(split(part, fault, job, machine));
            } else {
                absorb(&mut whole, &part, attempt);
            }
        }
        Ok(self.conclude((whole, measured), first_failure, job, machine))
    }

    fn conclude(
        &mut self,
        (mut whole, measured): (Attempt, Positions),
        first_failure: Option<Attempt>,
        job: &Job,
        machine: &Machine,
    ) -> Attempt {
        let has_recurred = whole.other_faults.iter().any(|fault| fault.kind != FaultKind::Abandoned);
        let is_corrupt = whole.other_faults.iter().any(|fault| fault.kind.is_failure());
        // A fault that did not come again, or that no part escaped, stays that of the whole run.
        if let Some(failure) = first_failure.filter(|_| !is_corrupt && (!has_recurred || whole.wall_ms.is_empty())) {
            return failure;
        }
        let ends = |at: usize| machine.fabric_ends(&job.transfers[at]).into_iter().flatten();
        let tried =
            whole.other_faults.iter().filter(|fault| !fault.kind.is_failure() && fault.kind != FaultKind::Abandoned);
        tried
            .flat_map(|fault| fault.transfer)
            .flat_map(ends)
            .for_each(|end| *self.failures.entry(end).or_default() += 1);
        for end in measured.into_iter().flat_map(ends) {
            self.failures.remove(&end);
        }
        whole.other_faults.sort_by_key(|fault| (!fault.kind.is_failure(), fault.transfer));
        whole.fault = (!whole.other_faults.is_empty()).then(|| whole.other_faults.remove(0));
        whole.notes.push("the transfers that work were measured apart from those that fail".to_owned());
        whole
    }
}
