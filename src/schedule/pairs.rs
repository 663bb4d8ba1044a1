//! The order in which the two sides take turns within a round.
//!
//! Only one side's worker lives at a time. It opens a stretch of pairs; then a worker of the other side closes those,
//! and opens the next stretch.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::attempt::Purpose;
use crate::model::side::Side;
use crate::record::{Record, RecordedRun};

/// One side's half of a pair, or the one attempt of a run that has no reference.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SideTurn {
    pub side: Side,
    pub place: usize,
    pub purpose: Purpose,
    pub closes_pair: bool,
}

#[derive(Default)]
pub struct PairOrder {
    /// For each side, the pairs that it is still to open.
    waiting: [VecDeque<(usize, Purpose)>; 2],
    open: VecDeque<(usize, Purpose)>,
    side: Side,
    is_closing: bool,
    is_paired: bool,
}

fn toss(occasion: &str) -> Side {
    let is_heads = fastrand::Rng::with_seed(crc32fast::hash(occasion.as_bytes()).into()).bool();
    if is_heads { Side::Candidate } else { Side::Reference }
}

/// A coin decides for each two pairs of a run, which then go opposite ways. So an advantage of going first cannot pass
/// for a difference between the sides.
fn opening_side(recorded: &RecordedRun, seed: u64) -> Side {
    let pairs = recorded.reference_attempts.len();
    let side = toss(&format!("{seed} {} {}", recorded.run.id, pairs / 2));
    if pairs.is_multiple_of(2) { side } else { side.other() }
}

impl SideTurn {
    /// A reference is only measured for the sake of a pair, and once to tell whether a fault is the candidate's alone.
    pub fn is_needed(self, record: &Record) -> bool {
        let recorded = &record.runs[self.place];
        let has_fault =
            recorded.attempts.iter().chain(&recorded.reference_attempts).any(|attempt| attempt.fault.is_some());
        let is_paired = self.purpose != Purpose::Retry && !recorded.is_supporting;
        self.side == Side::Candidate || (is_paired && (!has_fault || recorded.reference_attempts.is_empty()))
    }
}

impl PairOrder {
    pub fn new(wanted: &[(usize, Purpose)], record: &Record, seed: u64) -> Self {
        let (mut waiting, is_paired) = (<[VecDeque<_>; 2]>::default(), record.header.against.is_some());
        for &(place, purpose) in wanted {
            let side = if is_paired { opening_side(&record.runs[place], seed) } else { Side::Candidate };
            waiting[side as usize].push_back((place, purpose));
        }
        // The side that begins a batch has more of its attempts made by a new worker, so a coin decides that too.
        let pairs: usize = record.runs.iter().map(|recorded| recorded.reference_attempts.len()).sum();
        Self { waiting, open: VecDeque::new(), side: toss(&format!("{seed} {pairs}")), is_closing: false, is_paired }
    }

    /// `is_stretch_long` says that the open pairs should wait no longer.
    pub fn next(&mut self, is_stretch_long: bool) -> Option<SideTurn> {
        if self.open.is_empty() && self.waiting[self.side as usize].is_empty() {
            self.side = self.side.other();
        }
        let may_open = !self.is_closing && (self.open.is_empty() || !is_stretch_long);
        if may_open && let Some((place, purpose)) = self.waiting[self.side as usize].pop_front() {
            self.open.extend(self.is_paired.then_some((place, purpose)));
            return Some(SideTurn { side: self.side, place, purpose, closes_pair: !self.is_paired });
        }
        let (place, purpose) = self.open.pop_front()?;
        if !self.is_closing {
            self.side = self.side.other();
        }
        self.is_closing = !self.open.is_empty();
        Some(SideTurn { side: self.side, place, purpose, closes_pair: true })
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::figures::Header;
    use crate::model::attempt::Attempt;
    use crate::model::case::Run;

    const RUNS: usize = 200;

    fn record() -> Record {
        let run = |number: usize| Run::without_transfers(number.to_string(), Default::default(), None);
        let runs = (0..RUNS).map(|number| RecordedRun::planned(run(number), false)).collect();
        Record { runs, ..Record::begun(Header { against: Some(Default::default()), ..Header::default() }) }
    }

    fn turns(record: &Record, is_stretch_long: impl Fn(usize) -> bool) -> Vec<SideTurn> {
        let mut order = PairOrder::new(&(0..RUNS).map(|place| (place, Purpose::Round)).collect_vec(), record, 7);
        (0..).map_while(|number| order.next(is_stretch_long(number))).collect()
    }

    #[test]
    fn every_run_is_opened_by_one_side_and_closed_by_the_other() {
        for length in [1, 2, 7, 1000] {
            let by_run =
                turns(&record(), |number| number % length == 0).into_iter().into_group_map_by(|turn| turn.place);
            assert_eq!(by_run.len(), RUNS);
            for halves in by_run.values() {
                assert!(matches!(halves[..], [a, b] if a.side != b.side && !a.closes_pair && b.closes_pair));
            }
        }
    }

    #[test]
    fn the_shortest_stretches_are_back_to_back_and_need_about_one_worker_a_pair() {
        let turns = turns(&record(), |_| true);
        assert!(turns.chunks(2).all(|pair| pair[0].place == pair[1].place));
        assert!(turns.iter().map(|turn| turn.side).dedup().count() < RUNS * 5 / 4);
    }

    #[test]
    fn neither_side_has_more_of_the_new_workers() {
        let (mut record, mut workers) = (record(), [0, 0]);
        for _ in 0..1000 {
            let mut order = PairOrder::new(&[0, 1, 2].map(|place| (place, Purpose::Confirm)), &record, 7);
            std::iter::from_fn(|| order.next(false))
                .map(|turn| turn.side)
                .dedup()
                .for_each(|side| workers[side as usize] += 1);
            (0..3).for_each(|place| record.append(place, Side::Reference, Attempt::default()));
        }
        assert!(usize::abs_diff(workers[0], workers[1]) < 100, "{workers:?}");
    }

    #[test]
    fn each_side_opens_about_half_of_the_pairs_and_the_next_pair_goes_the_other_way() {
        let openers = |record: &Record| {
            let opening = turns(record, |_| true).into_iter().filter(|turn| !turn.closes_pair);
            opening.sorted_by_key(|turn| turn.place).map(|turn| turn.side).collect_vec()
        };
        let mut record = record();
        let first = openers(&record);
        assert!((80..120).contains(&first.iter().filter(|side| **side == Side::Reference).count()));
        (0..RUNS).for_each(|place| record.append(place, Side::Reference, Attempt::default()));
        assert_eq!(openers(&record), first.into_iter().map(Side::other).collect_vec());
    }
}
