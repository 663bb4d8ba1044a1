//! Plans a run, and measures round by round until the judge has no more doubts.

use anyhow::Result;

use super::observer::Observer;
use super::prepare::{RunRequest, prepare};
use crate::figures;
use crate::judge::{self, Policy};
use crate::model::attempt::{Attempt, FaultKind, Purpose};
use crate::model::joined_briefly;
use crate::record::Record;
use crate::runner::{Round, Runner};
use crate::schedule::{TIMEOUTS_TO_ABANDON, Timeouts};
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
    for number in 1.. {
        let in_doubt = || judge::judge(record, &figures::of(record), policy, true).in_doubt(record);
        let wanted = if runner.is_first() { schedule.round(number, record, in_doubt) } else { Vec::new() };
        let wanted = runner.ranks.decided(&wanted)?;
        if wanted.is_empty() {
            break;
        }
        observer.round(number, wanted.len());
        let mut round = runner.round(&role);
        for (place, purpose) in wanted {
            attempt(&mut round, place, purpose, &mut timeouts, record, observer)?;
            observer.measured(place, record, policy);
        }
    }
    Ok(())
}

fn attempt(
    round: &mut Round<'_>,
    place: usize,
    purpose: Purpose,
    timeouts: &mut Timeouts,
    record: &mut Record,
    observer: &Observer<'_>,
) -> Result<()> {
    let job = record.runs()[place].next_job();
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
        Err(error) => {
            if let Some(lost) = error.downcast_ref::<Lost>() {
                record.append(place, Attempt::failed(FaultKind::Crashed, lost.to_string(), None));
            }
            Err(error)
        }
    }
}
