//! Keeps the record of a burn-in small. Every attempt is counted in its run's timeline, and few are kept whole: evenly
//! spread rounds, the first fault of each kind, the last fault, and the worst attempt.

use std::sync::Arc;

use crate::figures::{self, AttemptFigures};
use crate::model::attempt::Attempt;
use crate::model::timeline::{FaultTally, RunTimeline, TransferTimeline};
use crate::model::units::Unit;
use crate::record::{Record, RecordedRun};

/// Once either limit is passed, every second kept round is dropped.
const MOST_KEPT_ROUNDS: usize = 40;
const MOST_KEPT_SAMPLES: usize = 200_000;
/// But never from so few, since a vote needs some.
const FEWEST_TO_THIN: usize = 5;

/// What decides which attempts of a run are kept.
#[derive(Default, Clone)]
struct Landmarks {
    /// The rounds of the first fault of each kind.
    first_faults: Vec<usize>,
    last_fault: Option<usize>,
    first_impossible: Option<usize>,
    /// The worst attempt's rate, as a share of the opening rate.
    worst_share: Option<f64>,
}

pub struct Condenser {
    landmarks: Vec<Landmarks>,
}

impl Landmarks {
    fn has(&self, round: usize) -> bool {
        self.first_faults.contains(&round) || [self.last_fault, self.first_impossible].contains(&Some(round))
    }
}

/// Returns whether it is the first of its kind.
fn count_fault(timeline: &mut RunTimeline, attempt: &Attempt) -> bool {
    let (Some(fault), at) = (&attempt.fault, attempt.began.unwrap_or(0.0)) else { return false };
    let known = timeline.faults.iter_mut().find(|tally| tally.fault.kind == fault.kind);
    let is_first = known.map(|tally| (tally.count, tally.last) = (tally.count + 1, at)).is_none();
    timeline.faults.extend(is_first.then(|| FaultTally { fault: fault.clone(), count: 1, first: at, last: at }));
    is_first
}

/// Returns the lowest of the attempt's rates, each as a share of its opening rate.
fn count_rates(timeline: &mut RunTimeline, recorded: &RecordedRun, figures: &AttemptFigures, at: f64) -> f64 {
    let all = timeline.transfers.iter_mut().zip(&recorded.run.transfers).zip(&figures.transfers);
    let rates = all.filter(|((_, transfer), _)| transfer.unit() == Unit::GbPerS).map(|((own, _), figure)| {
        own.add(at, figure.value);
        figure.value / own.opening_rate()
    });
    rates.fold(f64::INFINITY, f64::min)
}

impl Condenser {
    pub fn new(record: &Record) -> Self {
        Self { landmarks: vec![Landmarks::default(); record.runs().len()] }
    }

    /// Counts the attempt that the run at this place has just had.
    pub fn fold_last(&mut self, place: usize, round: usize, record: &mut Record) {
        let (landmarks, (header, recorded)) = (&mut self.landmarks[place], record.run_to_condense(place));
        let Some(mut attempt) = recorded.attempts.pop() else { return };
        Arc::make_mut(&mut attempt).round = Some(round);
        let mut timeline = recorded.timeline.take().map_or_else(RunTimeline::default, Arc::unwrap_or_clone);
        timeline.transfers.resize_with(recorded.run.transfers.len(), TransferTimeline::default);
        (timeline.attempts, timeline.seconds) = (timeline.attempts + 1, timeline.seconds + attempt.seconds);
        if attempt.fault.is_some() {
            landmarks.first_faults.extend(count_fault(&mut timeline, &attempt).then_some(round));
            landmarks.last_fault = Some(round);
        } else if let Ok(figures) = figures::of_one(&recorded.run, &attempt, &header.machine) {
            let share = count_rates(&mut timeline, recorded, &figures, attempt.began.unwrap_or(0.0));
            if landmarks.worst_share.is_none_or(|worst| share < worst) {
                (landmarks.worst_share, timeline.worst) = (Some(share), Some(attempt.clone()));
            }
        } else {
            landmarks.first_impossible.get_or_insert(round);
        }
        recorded.timeline = Some(timeline.into());
        recorded.attempts.push(attempt);
        self.drop_unwanted(place, record);
    }

    fn drop_unwanted(&self, place: usize, record: &mut Record) {
        let keeps_one_in = record.header.burn_in.map_or(1, |burn_in| burn_in.keeps_one_in);
        let is_wanted = |round: usize| round.is_multiple_of(keeps_one_in) || self.landmarks[place].has(round);
        record.run_to_condense(place).1.attempts.retain(|attempt| attempt.round.is_none_or(is_wanted));
    }

    /// Between rounds. All runs keep the same rounds, because a check compares its members round by round.
    pub fn thin(&self, record: &mut Record) {
        let rounds = record.header.burn_in.map_or(0, |burn_in| burn_in.rounds.div_ceil(burn_in.keeps_one_in));
        let attempts = record.runs().iter().flat_map(|recorded| &recorded.attempts);
        let samples = || attempts.flat_map(|attempt| &attempt.samples_ms).map(Vec::len).sum::<usize>();
        if rounds > MOST_KEPT_ROUNDS || (rounds >= FEWEST_TO_THIN && samples() > MOST_KEPT_SAMPLES) {
            record.header.burn_in.iter_mut().for_each(|burn_in| burn_in.keeps_one_in *= 2);
            (0..self.landmarks.len()).for_each(|place| self.drop_unwanted(place, record));
        }
    }
}
