//! Which drops still last, and which someone accepted. Each transfer has an account: a drop is a debt, which a later
//! gain pays back or an acceptance forgives. Amounts are logarithms of speed.

use std::sync::Arc;

use itertools::Itertools;

use crate::figures::timeline::Timeline;
use crate::judge::changes::{Movement, SMALLEST_CHANGE};
use crate::judge::evidence::{CONFIRMATION, NEARLY_ALL};
use crate::judge::waivers::WaiversInForce;
use crate::model::waiver::Waiver;
use crate::stats;
use crate::stats::logarithm;

#[derive(Debug, Clone, Default)]
pub struct ShiftStanding {
    pub lasts: bool,
    /// Why it was accepted, if all of it was.
    pub reason: Option<Arc<str>>,
    /// The rows of which not all was accepted, each with the rest.
    pub unaccepted: Vec<(usize, f64)>,
    /// The rows in which it lasts unaccepted, and which have lost more than is allowed in all.
    pub red_rows: Vec<usize>,
    /// It keeps some row from being red.
    pub waiver: Option<Waiver>,
}

struct Debt {
    movement: usize,
    left: f64,
    unaccepted: f64,
    error: f64,
}

/// Two estimates that differ by less than this may be of the same amount.
fn tolerance(error: f64, amount: f64) -> f64 {
    SMALLEST_CHANGE.max(CONFIRMATION * error).min(amount / 2.0)
}

/// For each member of a drop, how much of it was accepted, and why. `spent` is of each row's allowances.
fn forgiven(timeline: &Timeline, drop: &Movement, spent: &mut [Vec<f64>]) -> Vec<(f64, Option<Arc<str>>)> {
    let [first, last] = [drop.course.first, drop.course.last].map(|night| &timeline.nights[night].started);
    let of_member = |&(row, size): &(usize, f64)| {
        let (mut amount, mut reason) = (0.0, None);
        for (allowance, spent) in timeline.rows[row].allowances.iter().zip(&mut spent[row]) {
            let taken = (logarithm(allowance.share) - *spent).min(-size - amount);
            if taken > 0.0 && allowance.earliest <= *last && *first <= allowance.latest {
                (amount, *spent, reason) = (amount + taken, *spent + taken, Some(allowance.reason.clone()));
            }
        }
        (amount, reason)
    };
    let mut all = drop.members.iter().map(of_member).collect_vec();
    let amounts = all.iter().map(|(amount, _)| *amount).filter(|amount| *amount > 0.0).collect_vec();
    // A change's estimated members vary a little from night to night.
    if amounts.len() as f64 >= NEARLY_ALL * all.len() as f64 {
        let usual = (stats::median(&amounts), all.iter().find_map(|(_, reason)| reason.clone()));
        all.iter_mut().filter(|(amount, _)| *amount == 0.0).for_each(|entry| *entry = usual.clone());
    }
    for (entry, (row, size)) in all.iter_mut().zip(&drop.members) {
        let case = timeline.case_of(*row);
        let Some(restart) = case.retirement.as_ref().or(case.restart.as_ref()) else { continue };
        let by_then = -size * drop.course.progress(restart.night);
        if by_then > entry.0 {
            *entry = (by_then, Some(restart.reason.clone()));
        }
    }
    all
}

/// A debt of just its size comes first, and then the latest.
fn pay(debts: &mut [Debt], mut gain: f64, error: f64) {
    let margin = |debt: &Debt| tolerance(error.hypot(debt.error), debt.left);
    let whole_gain = gain;
    for debt in debts.iter_mut().rev().sorted_by_key(|debt| (debt.left - whole_gain).abs() > margin(debt)) {
        let paid = gain.min(debt.left);
        debt.left = if debt.left - paid <= margin(debt) { 0.0 } else { debt.left - paid };
        (debt.unaccepted, gain) = (debt.unaccepted.min(debt.left), gain - paid);
    }
}

/// The standing of each movement, which must be in the order of time, and what each row still owes.
pub fn settle(
    timeline: &Timeline,
    movements: &[&Movement],
    allowed: f64,
    today: &str,
) -> (Vec<ShiftStanding>, Vec<f64>) {
    let mut accounts = timeline.rows.iter().map(|_| Vec::<Debt>::new()).collect_vec();
    let mut spent = timeline.rows.iter().map(|row| vec![0.0; row.allowances.len()]).collect_vec();
    let mut standings = vec![ShiftStanding::default(); movements.len()];
    for (number, movement @ &Movement { members, error, .. }) in movements.iter().enumerate() {
        if movement.size() > 0.0 {
            members.iter().for_each(|(row, size)| pay(&mut accounts[*row], *size, *error));
            let later = |row: usize| movements[number + 1..].iter().filter_map(|next| next.size_in(row)).sum::<f64>();
            standings[number].lasts = members.iter().any(|(row, size)| later(*row) > -size / 2.0);
            continue;
        }
        let (standing, mut reason) = (&mut standings[number], None);
        for (&(row, size), (amount, why)) in members.iter().zip(forgiven(timeline, movement, &mut spent)) {
            let unaccepted = if -size - amount <= tolerance(*error, amount) { 0.0 } else { -size - amount };
            reason = why.or(reason);
            standing.unaccepted.extend((unaccepted > 0.0).then_some((row, unaccepted)));
            accounts[row].push(Debt { movement: number, left: -size, unaccepted, error: *error });
        }
        standing.reason = reason.filter(|_| standing.unaccepted.is_empty());
    }
    let owed = accounts.iter().map(|debts| debts.iter().map(|debt| debt.unaccepted).sum::<f64>()).collect_vec();
    let software = timeline.nights.last().map(|night| night.software.clone()).unwrap_or_default();
    let waivers = WaiversInForce::new(&timeline.waivers, &timeline.host, &software, &timeline.machine, today);
    let waiver_of = |row: usize| {
        let (transfer, last) =
            (timeline.transfer(row), timeline.rows[row].scores.iter().rfind(|score| score.is_finite())?);
        let (waiver, room) =
            waivers.widest(&[&timeline.case_of(row).name], transfer, transfer.unit().speed(last.exp()))?;
        (stats::share(owed[row]) <= room).then_some(waiver)
    };
    for (row, debt) in accounts.iter().enumerate().flat_map(|(row, debts)| debts.iter().map(move |debt| (row, debt))) {
        let standing = &mut standings[debt.movement];
        standing.lasts |= debt.left > 0.0;
        if debt.unaccepted > 0.0 && owed[row] > logarithm(allowed) + 1e-6 {
            match waiver_of(row) {
                Some(waiver) => standing.waiver = Some(waiver.clone()),
                None => standing.red_rows.push(row),
            }
        }
    }
    if timeline.is_replaced {
        standings.iter_mut().for_each(|standing| (standing.lasts, standing.red_rows) = (false, Vec::new()));
    }
    (standings, owed)
}
