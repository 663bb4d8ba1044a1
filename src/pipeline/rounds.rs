//! Plans a run, and measures round by round until the judge has no more doubts.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::fail_fast;
use super::observer::Observer;
use super::prepare::{RunRequest, prepare};
use crate::figures;
use crate::judge::{self, Policy};
use crate::model::attempt::{Attempt, FaultKind, Purpose};
use crate::model::joined_briefly;
use crate::record::Record;
use crate::runner::{Interrupted, Round, Runner};
use crate::schedule::{Schedule, TIMEOUTS_TO_ABANDON, Timeouts, Wanted};
use crate::sys::ranks::Lost;

/// Every rank calls this. Whatever was measured is in `record`, also after an error.
pub fn measure(
    request: RunRequest,
    runner: &Runner<'_>,
    policy: &Policy,
    record: &mut Record,
    observer: &mut Observer<'_>,
) -> Result<()> {
    let (schedule, wait) = (request.schedule, request.wait);
    let role = prepare(request, runner, record, observer)?;
    let _turn =
        (!record.header.simulated).then(|| runner.take_turn(wait, &mut |text| observer.remark(text))).transpose()?;
    let mut timeouts = Timeouts::default();
    observer.begin(record, schedule.rounds);
    let failure = 'batches: loop {
        let next = if runner.is_first() { next_batch(record, policy, schedule) } else { Default::default() };
        let (wanted, failure) = runner.ranks.decided(&next)?;
        if wanted.is_empty() || failure.is_some() {
            break failure;
        }
        observer.batch(&wanted);
        let mut round = runner.round(&role);
        for (place, purpose) in wanted {
            observer.measuring(&record.runs()[place].run.id);
            attempt(&mut round, place, purpose, &mut timeouts, record, observer)?;
            observer.measured(place, record, policy);
            if schedule.fails_fast {
                let failure = runner.is_first().then(|| fail_fast::after_attempt(place, record, policy, schedule));
                if let Some(id) = runner.ranks.decided(&failure.flatten())? {
                    break 'batches Some(id);
                }
            }
        }
    };
    if let Some(id) = failure {
        record.header.stop(format!("`--fail-fast` stopped the run, because {id} failed"));
        record.header.failed_fast = true;
    }
    Ok(())
}

/// What is to be measured, and under `--fail-fast` the id of a case that makes it needless.
fn next_batch(record: &Record, policy: &Policy, schedule: Schedule) -> (Wanted, Option<String>) {
    let in_doubt = || judge::judge(record, &figures::of(record), policy, true).in_doubt(record);
    let wanted = schedule.next_batch(record, in_doubt);
    let may_stop = schedule.fails_fast && !wanted.is_empty();
    let failure = may_stop.then(|| fail_fast::between_batches(record, policy, schedule, &wanted));
    (wanted, failure.flatten())
}

fn attempt(
    round: &mut Round<'_>,
    place: usize,
    purpose: Purpose,
    timeouts: &mut Timeouts,
    record: &mut Record,
    observer: &Observer<'_>,
) -> Result<()> {
    let (job, began) = (record.runs()[place].next_job(), Instant::now());
    let outcome = match timeouts.abandons(&job.transfers, &record.header.machine) {
        Some((device, streak)) => {
            let culprit =
                if streak.links.is_empty() { device.to_string() } else { joined_briefly(streak.links.iter(), ", ") };
            Ok(Attempt::failed(
                FaultKind::Abandoned,
                format!("not tried: {culprit} timed out {TIMEOUTS_TO_ABANDON} times in a row"),
                None,
            ))
        }
        None => round.attempt(&job, &mut |event| observer.event(event)),
    };
    match outcome {
        Ok(attempt) => {
            timeouts.count(&attempt, &job.transfers, &record.header.machine);
            record.append(place, Attempt { purpose, ..attempt });
            Ok(())
        }
        Err(error) if error.is::<Interrupted>() => {
            let time = humantime::format_duration(Duration::from_secs(began.elapsed().as_secs()));
            Err(error.context(format!("{} had not finished after {time}", job.id)))
        }
        Err(error) => {
            if let Some(lost) = error.downcast_ref::<Lost>() {
                record.append(place, Attempt::failed(FaultKind::Crashed, lost.to_string(), None));
            }
            Err(error)
        }
    }
}
