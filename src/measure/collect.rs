//! Gathers the samples of one attempt.

use super::details::DetailsCollector;
use super::merging::Merger;
use super::sample::TimedSample;
use crate::model::attempt::{Attempt, Clock, Details, Job};
use crate::{stats, store::results};

pub struct SampleCollector {
    attempt: Attempt,
    details: DetailsCollector,
    passes: f64,
    merger: Merger,
    /// Not every sample has an overlap, so they are counted apart.
    overlap_merger: Merger,
    overlaps: Vec<f64>,
    slowest_wall_ms: f64,
}

impl SampleCollector {
    /// It stores at most `capacity` samples of each transfer.
    pub fn new(job: &Job, passes: u32, capacity: usize) -> Self {
        let transfers = job.transfers.len();
        Self {
            attempt: Attempt {
                samples_ms: vec![Vec::new(); transfers],
                clocks: vec![Clock::Host; transfers],
                ..Attempt::default()
            },
            details: DetailsCollector::new(job),
            passes: passes.into(),
            merger: Merger::new(capacity),
            overlap_merger: Merger::new(capacity),
            overlaps: Vec::new(),
            slowest_wall_ms: 0.0,
        }
    }

    pub fn add(&mut self, sample: &TimedSample) {
        let placement = self.merger.place_next();
        for span in &sample.spans {
            let milliseconds = (span.end_ms - span.start_ms) / f64::from(span.repeats);
            placement.store_mean(&mut self.attempt.samples_ms[span.transfer], milliseconds);
            self.attempt.clocks[span.transfer] = span.clock;
        }
        let wall_ms = sample.wall_ms / self.passes;
        placement.store_mean(&mut self.attempt.wall_ms, wall_ms);
        self.slowest_wall_ms = self.slowest_wall_ms.max(wall_ms);
        if let Some(overlap) = sample.overlap {
            self.overlap_merger.place_next().store_mean(&mut self.overlaps, overlap);
        }
        self.details.add(sample, placement);
    }

    pub fn samples_ms(&self) -> &[Vec<f64>] {
        &self.attempt.samples_ms
    }

    pub fn finish(mut self, from_executors: Details) -> Attempt {
        results::round_samples(&mut self.attempt);
        let Merger { taken, group_size, .. } = self.merger;
        let note = (group_size > 1).then(|| {
            format!(
                "{taken} samples were taken, so each stored one is the mean of {group_size} in a row; \
                 the slowest single one took {:.4} ms by the wall clock",
                self.slowest_wall_ms
            )
        });
        Attempt {
            notes: note.into_iter().collect(),
            overlap: (!self.overlaps.is_empty()).then(|| stats::median(&self.overlaps)),
            details: self.details.finish(from_executors),
            ..self.attempt
        }
    }
}
