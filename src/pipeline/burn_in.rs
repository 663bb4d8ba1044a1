//! `--duration`: measures round after round until the time is up. One worker does it all, so the links never rest.

use anyhow::Result;

use super::condense::Condenser;
use super::turns::TurnTaker;
use crate::judge::Policy;

/// A run that cannot be measured so often in a row is given up. Corrupt data never ends a run, since it loads the link.
const ERRORS_TO_GIVE_UP: usize = 3;

/// Returns the id of the case that made `--fail-fast` stop.
pub fn repeat_rounds(fails_fast: bool, turns: &mut TurnTaker<'_>, policy: &Policy) -> Result<Option<String>> {
    let (mut condenser, mut errors_in_a_row) = (Condenser::new(turns.record), vec![0; turns.record.runs().len()]);
    let seconds = turns.record.header.burn_in.map_or(0.0, |burn_in| burn_in.seconds);
    for round in 0.. {
        let can_go_on = |place: &usize| {
            !turns.record.runs()[*place].run.transfers.is_empty() && errors_in_a_row[*place] < ERRORS_TO_GIVE_UP
        };
        let due: Vec<usize> = (0..turns.record.runs().len()).filter(can_go_on).collect();
        if due.is_empty() {
            break;
        }
        for place in due {
            // The first round is always finished, so that every case has a verdict.
            if round > 0 && turns.runner.ranks.decided(&(turns.record.header.measured_seconds >= Some(seconds)))? {
                return Ok(None);
            }
            turns.record.header.burn_in.iter_mut().for_each(|burn_in| burn_in.rounds = round + 1);
            turns.measure_once(place)?;
            let TurnTaker { record, observer, .. } = turns;
            let recorded = &record.runs()[place];
            let fault = recorded.attempts.last().and_then(|attempt| attempt.fault.clone());
            let is_error = fault.as_ref().is_some_and(|fault| !fault.kind.is_failure());
            errors_in_a_row[place] = if is_error { errors_in_a_row[place] + 1 } else { 0 };
            let id = recorded.run.id.clone();
            observer.progress.burned(recorded, &record.header);
            condenser.fold_last(place, round, record);
            observer.keep_reports_current(record, policy);
            if fails_fast && fault.is_some() && !is_error {
                return Ok(Some(id));
            }
        }
        condenser.thin(turns.record);
    }
    Ok(None)
}
