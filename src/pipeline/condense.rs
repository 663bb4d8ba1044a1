//! Keeps the record of a burn-in small. Every attempt is counted in its run's timeline, and few are kept whole: evenly
//! spread rounds, the first fault of each kind, the last fault, and the worst attempt.

use std::sync::Arc;

use crate::figures::Figure;
use crate::model::attempt::Fault;
use crate::model::timeline::{FaultTally, RunTimeline, TransferTimeline};
use crate::model::units::Unit;
use crate::record::{Record, RecordedRun, figures_of};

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
    /// The worst attempt's rate, as a share of the opening rate.
    worst_share: Option<f64>,
}

pub struct Condenser {
    landmarks: Vec<Landmarks>,
}

impl Landmarks {
    fn has(&self, round: usize) -> bool {
        self.first_faults.contains(&round) || self.last_fault == Some(round)
    }
}

/// Whether this is the round that is kept of its `keeps_one_in`, which is a power of two. A coin chooses at each
/// halving, since a fixed stride would never see a fault that strikes every second round.
fn is_chosen(round: usize, keeps_one_in: usize) -> bool {
    (0..keeps_one_in.ilog2()).all(|halving| {
        let pair = (round >> (halving + 1)) as u64;
        let takes_later = pair > 0 && fastrand::Rng::with_seed(pair << 6 | u64::from(halving)).bool();
        (round >> halving & 1 == 1) == takes_later
    })
}

/// Returns whether it is the first of its kind.
fn count_fault(timeline: &mut RunTimeline, fault: &Fault, at: f64) -> bool {
    let is_first_of_kind = timeline.faults.iter().all(|tally| tally.fault.kind != fault.kind);
    let known = timeline.faults.iter_mut().find(|tally| tally.fault.key() == fault.key());
    let is_first = known.map(|tally| (tally.count, tally.last) = (tally.count + 1, at)).is_none();
    timeline.faults.extend(is_first.then(|| FaultTally { fault: fault.clone(), count: 1, first: at, last: at }));
    is_first_of_kind
}

/// Returns the lowest of the attempt's rates, each as a share of its opening rate.
fn count_rates(timeline: &mut RunTimeline, recorded: &RecordedRun, figures: &[Figure], at: f64) -> f64 {
    let all = timeline.transfers.iter_mut().zip(&recorded.run.transfers).zip(figures);
    let rates = all.filter(|((_, transfer), _)| transfer.unit() == Unit::GbPerS).map(|((line, _), figure)| {
        line.add(at, figure.value);
        figure.value / line.opening_rate()
    });
    rates.fold(f64::INFINITY, f64::min)
}

impl Condenser {
    pub fn new(record: &Record) -> Self {
        Self { landmarks: vec![Landmarks::default(); record.runs.len()] }
    }

    /// Counts the attempt that the run at this place has just had.
    pub fn fold_last(&mut self, place: usize, record: &mut Record) {
        let (landmarks, header, recorded) = (&mut self.landmarks[place], &record.header, &mut record.runs[place]);
        let round = header.burn_in.map_or(0, |burn_in| burn_in.rounds - 1);
        let Some(mut attempt) = recorded.attempts.pop() else { return };
        Arc::make_mut(&mut attempt).round = Some(round);
        let mut timeline = recorded.timeline.take().map_or_else(RunTimeline::default, Arc::unwrap_or_clone);
        timeline.transfers.resize_with(recorded.run.transfers.len(), TransferTimeline::default);
        (timeline.attempts, timeline.seconds) = (timeline.attempts + 1, timeline.seconds + attempt.seconds);
        let is_error = attempt.fault.as_ref().is_some_and(|fault| !fault.kind.is_failure());
        timeline.errors_in_a_row = if is_error { timeline.errors_in_a_row + 1 } else { 0 };
        if attempt.fault.is_some() {
            for fault in attempt.faults() {
                let is_first = count_fault(&mut timeline, fault, attempt.began.unwrap_or(0.0));
                landmarks.first_faults.extend(is_first.then_some(round));
            }
            landmarks.last_fault = Some(round);
        } else if let Ok(figures) = figures_of(&recorded.run, &attempt, &header.machine) {
            let share = count_rates(&mut timeline, recorded, &figures, attempt.began.unwrap_or(0.0));
            if landmarks.worst_share.is_none_or(|worst| share < worst) {
                (landmarks.worst_share, timeline.worst) = (Some(share), Some(attempt.clone()));
            }
        } else if !recorded.attempts.is_empty() {
            timeline.glitches += 1;
            timeline.first_glitch.get_or_insert(attempt);
            recorded.timeline = Some(timeline.into());
            return;
        }
        recorded.timeline = Some(timeline.into());
        recorded.attempts.push(attempt);
        self.drop_unwanted(place, record);
    }

    fn drop_unwanted(&self, place: usize, record: &mut Record) {
        let keeps_one_in = record.header.burn_in.map_or(1, |burn_in| burn_in.keeps_one_in);
        let is_wanted = |round: usize| is_chosen(round, keeps_one_in) || self.landmarks[place].has(round);
        record.runs[place].attempts.retain(|attempt| attempt.round.is_none_or(is_wanted));
    }

    /// Thins the rounds so far. All runs keep the same rounds, because a check compares its members round by round.
    pub fn begin_round(&self, record: &mut Record) {
        let rounds = record.header.burn_in.map_or(0, |burn_in| burn_in.rounds.div_ceil(burn_in.keeps_one_in));
        let attempts = record.runs.iter().flat_map(|recorded| &recorded.attempts);
        let samples = || attempts.flat_map(|attempt| &attempt.samples_ms).map(Vec::len).sum::<usize>();
        if rounds > MOST_KEPT_ROUNDS || (rounds >= FEWEST_TO_THIN && samples() > MOST_KEPT_SAMPLES) {
            record.header.burn_in.iter_mut().for_each(|burn_in| burn_in.keeps_one_in *= 2);
            (0..self.landmarks.len()).for_each(|place| self.drop_unwanted(place, record));
        }
        record.header.burn_in.iter_mut().for_each(|burn_in| burn_in.rounds += 1);
    }
}
