//! The one loop: takes the steps that the schedule names, until it names no more.

use std::time::Duration;

use anyhow::Result;

use super::conclude::Ending;
use super::condense::Condenser;
use super::observer::Observer;
use super::prepare::RunRequest;
use super::sides::PreparedSides;
use super::turns::TurnTaker;
use crate::judge::Policy;
use crate::judge::evidence::ENOUGH;
use crate::record::Record;
use crate::runner::Runner;
use crate::schedule::{NextStep, Schedule, Scheduler};

/// Every rank calls this, and takes the steps of rank 0.
pub fn measure(
    (record, sides): (Record, PreparedSides),
    request: &RunRequest,
    runner: &Runner,
    policy: Policy,
    observer: Observer<'_>,
) -> Ending {
    // One lucky round would set a level that the host cannot hold.
    let fewest = if policy.history().is_some_and(|history| history.is_first_run) { ENOUGH } else { 1 };
    let schedule = Schedule { rounds: request.schedule.rounds.max(fewest), ..request.schedule };
    let mut turns = TurnTaker::new(runner, &sides, record, observer);
    let error = follow(schedule, request.wait, &mut turns, &policy).err();
    Ending { record: turns.record, policy, error }
}

fn follow(schedule: Schedule, wait: Duration, turns: &mut TurnTaker<'_>, policy: &Policy) -> Result<()> {
    let runner = turns.runner;
    turns.begin(schedule, wait)?;
    let mut scheduler = runner.is_first().then(|| Scheduler::new(schedule, fastrand::u64(..)));
    let mut burn_in = schedule.duration.map(|_| Condenser::new(&turns.record));
    loop {
        let step = scheduler.as_mut().map(|scheduler| scheduler.next(&turns.record, policy, turns.is_stretch_long()));
        match (runner.ranks.reduce((), |_| step.unwrap_or_default())?, &mut burn_in) {
            // One worker does all of a burn-in, so the links never rest.
            (NextStep::Batch(_), Some(condenser)) => condenser.begin_round(&mut turns.record),
            (NextStep::Batch(wanted), None) => turns.begin_batch(&wanted),
            (NextStep::Take(turn), burn_in) => {
                turns.take(turn)?;
                burn_in.iter_mut().for_each(|condenser| condenser.fold_last(turn.place, &mut turns.record));
                if turn.closes_pair {
                    turns.observer.keep_reports_current(&turns.record, policy);
                }
            }
            (NextStep::Add(runs), _) => turns.add(runs, schedule.rounds),
            (NextStep::Stop(id), _) => break turns.record.header.fail_fast(&id),
            (NextStep::Finish, _) => break turns.record.header.complete = true,
        }
    }
    Ok(())
}
