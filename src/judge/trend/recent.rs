//! Slow nights at the end of a history that are still too few to be a change.

use itertools::Itertools;

use crate::figures::timeline::Timeline;
use crate::judge::changes::Movement;
use crate::judge::evidence::{ENOUGH, FEWEST_GROSS, GROSS_MISS, NOTABLE, PROOF};
use crate::stats::{self, logarithm, share};

/// The last so many nights of a transfer show its level and its noise.
const WINDOW: usize = 3 * ENOUGH;

pub struct RecentLoss {
    pub row: usize,
    pub nights: usize,
    /// A share of the speed.
    pub drop: f64,
}

fn of_row(row: usize, timeline: &Timeline, movements: &[&Movement]) -> Option<RecentLoss> {
    let moves = movements.iter().filter_map(|movement| Some((movement.size_in(row)?, movement.course)));
    let (moves, case) = (moves.collect_vec(), timeline.case_of(row));
    let moved = |night| moves.iter().map(|(size, course)| size * course.progress(night)).sum::<f64>();
    let measured = timeline.rows[row].scores.iter().enumerate().rev().filter(|(_, score)| score.is_finite());
    let (nights, scores): (Vec<usize>, Vec<f64>) =
        measured.take(WINDOW).map(|(night, score)| (night, score - moved(night))).unzip();
    let (level, least) = (stats::median(&scores), logarithm(NOTABLE).max(PROOF * stats::robust_deviation(&scores)));
    let losses = scores.iter().map(|score| level - score).take_while(|loss| *loss >= least).collect_vec();
    let (since, drop) = (*nights[..losses.len()].last()?, share(stats::median(&losses)));
    let is_current = nights[0] + ENOUGH >= timeline.nights.len() && case.retirement.is_none();
    let is_accepted = case.restart.as_ref().is_some_and(|restart| restart.night >= since);
    let is_notable = losses.len() >= FEWEST_GROSS || drop >= GROSS_MISS;
    (is_current && is_notable && !is_accepted).then_some(RecentLoss { row, nights: losses.len(), drop })
}

/// In the order of the rows.
pub fn losses(timeline: &Timeline, movements: &[&Movement]) -> Vec<RecentLoss> {
    let rows = (0..timeline.rows.len()).filter(|_| !timeline.is_replaced);
    rows.filter_map(|row| of_row(row, timeline, movements)).collect()
}
