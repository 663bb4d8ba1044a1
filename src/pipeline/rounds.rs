//! Plans a run, and measures round by round until the judge has no more doubts.

use std::time::Duration;

use anyhow::Result;

use super::burn_in::repeat_rounds;
use super::observer::Observer;
use super::prepare::RunRequest;
use super::sides::{PreparedSides, prepare_sides};
use super::turns::TurnTaker;
use super::{fail_fast, history};
use crate::baseline::ENOUGH_ATTEMPTS;
use crate::figures;
use crate::history::Patience;
use crate::judge::{self, Policy};
use crate::model::timeline::BurnIn;
use crate::record::Record;
use crate::runner::Runner;
use crate::schedule::{Schedule, Wanted};

/// Every rank calls this. Whatever was measured is in `record`, also after an error.
pub fn measure(
    mut request: RunRequest,
    runner: &Runner,
    policy: &mut Policy,
    record: &mut Record,
    observer: Observer<'_>,
) -> Result<()> {
    let sides = prepare_sides(request.clone(), runner, record, &observer)?;
    if let Some(path) = request.history.as_deref().filter(|_| runner.is_first()) {
        let patience = Patience { wait: request.wait, signals: runner.signals.clone() };
        history::judge_by_levels(policy, path, record, None, patience)?;
    }
    // One lucky round would set a level that the host cannot hold.
    if runner.ranks.decided(&policy.history.as_ref().is_some_and(|history| history.is_first_run))? {
        request.schedule.rounds = request.schedule.rounds.max(ENOUGH_ATTEMPTS);
    }
    record.header.against.iter_mut().for_each(|reference| reference.max_regression = policy.max_regression);
    measure_batches(&request, &sides, runner, policy, record, observer)
}

pub fn measure_batches(
    &RunRequest { schedule, wait, .. }: &RunRequest,
    sides: &PreparedSides,
    runner: &Runner,
    policy: &Policy,
    record: &mut Record,
    observer: Observer<'_>,
) -> Result<()> {
    let _turn =
        (!record.header.simulated).then(|| runner.take_turn(wait, &mut |text| observer.remark(text))).transpose()?;
    let burn_in = |duration: Duration| BurnIn { seconds: duration.as_secs_f64(), rounds: 0, keeps_one_in: 1 };
    record.header.burn_in = schedule.duration.map(burn_in);
    let mut turns = TurnTaker::new(runner, sides, record, observer)?;
    turns.observer.progress.begin(turns.record, schedule.rounds);
    let failure = match schedule.duration {
        Some(_) => repeat_rounds(schedule.fails_fast, &mut turns, policy)?,
        None => follow_schedule(schedule, &mut turns, policy)?,
    };
    if let Some(id) = failure {
        turns.record.header.stop(format!("`--fail-fast` stopped the run, because {id} failed"));
        turns.record.header.failed_fast = true;
    }
    Ok(())
}

/// Returns the id of the case that made `--fail-fast` stop.
fn follow_schedule(schedule: Schedule, turns: &mut TurnTaker<'_>, policy: &Policy) -> Result<Option<String>> {
    let runner = turns.runner;
    loop {
        let next = if runner.is_first() { next_batch(turns.record, policy, schedule) } else { Default::default() };
        let (wanted, failure) = runner.ranks.decided(&next)?;
        if wanted.is_empty() || failure.is_some() {
            return Ok(failure);
        }
        turns.begin_batch(&wanted);
        while let Some(place) = turns.finish_next()? {
            let TurnTaker { record, observer, .. } = turns;
            observer.progress.measured(place, &record.runs()[place]);
            observer.keep_reports_current(record, policy);
            if schedule.fails_fast {
                let failure = runner.is_first().then(|| fail_fast::after_attempt(place, record, policy, schedule));
                if let Some(id) = runner.ranks.decided(&failure.flatten())? {
                    return Ok(Some(id));
                }
            }
        }
    }
}

/// What is to be measured, and under `--fail-fast` the id of a case that makes it needless.
fn next_batch(record: &Record, policy: &Policy, schedule: Schedule) -> (Wanted, Option<String>) {
    let in_doubt = || judge::judge(record, &figures::of(record), policy, true).in_doubt(record);
    let wanted = schedule.next_batch(record, in_doubt);
    let may_stop = schedule.fails_fast && !wanted.is_empty();
    let failure = may_stop.then(|| fail_fast::between_batches(record, policy, schedule, &wanted));
    (wanted, failure.flatten())
}
