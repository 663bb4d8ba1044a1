//! One series of nightly scores, and how noisy it is. A score is the logarithm of a speed, and NaN for a missing night.

use crate::judge::evidence::{CONFIRMATION, ENOUGH, QUORUM};
use crate::stats;

/// No figure repeats better than this, except in a simulation without noise.
pub const LEAST_NOISE: f64 = 1e-4;

/// The nights that have a score.
#[derive(Debug, Default)]
pub struct ScoreSeries {
    pub nights: Vec<usize>,
    pub scores: Vec<f64>,
}

pub fn ranked(values: &mut [f64], rank: usize) -> f64 {
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

impl ScoreSeries {
    pub fn of(row: impl IntoIterator<Item = f64>) -> Self {
        let (nights, scores) = row.into_iter().enumerate().filter(|(_, score)| score.is_finite()).unzip();
        Self { nights, scores }
    }

    /// The deviation of one night, from the jumps between nights. The largest tenth of those may be steps and bad
    /// nights. A median would do as well for normal noise, but would overlook that a link has two modes.
    pub fn noise(&self) -> f64 {
        let mut jumps: Vec<f64> = self.scores.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
        // A step and a bad night make three jumps.
        let ignored = (jumps.len() / 10).max(3);
        let Some(rank) = jumps.len().checked_sub(ignored + 1) else { return f64::INFINITY };
        // The jump of this rank in normal noise of deviation 1.
        let share = (rank + 1) as f64 / (jumps.len() + 1) as f64;
        let expected = std::f64::consts::SQRT_2 * stats::normal_quantile((1.0 + share) / 2.0);
        (ranked(&mut jumps, rank) / expected).max(LEAST_NOISE)
    }

    /// Pulls each night to within reach of the median of its neighbours. That keeps steps sharp, and blunts bad nights.
    pub fn winsorised(self) -> Self {
        // Few nights may understate the noise by far, and pulling them in by it would make that seem true.
        let count = self.scores.len();
        let reach = self.noise() * stats::student(CONFIRMATION, (count as f64 - 4.0).max(2.0));
        let width = (2 * ENOUGH - 1).min(count);
        let neighbours = |at: usize| at.saturating_sub(width / 2).min(count - width)..;
        let centre_in = |scores: &[f64], at: usize| ranked(&mut scores[neighbours(at)][..width].to_vec(), width / 2);
        let centre = |at: usize| centre_in(&self.scores, at);
        // Lone nights go first. One of them would otherwise side with a step nearby, and outvote the nights between.
        let mut scores = self.scores.clone();
        for most_alike in [(QUORUM - 1).min(width / 2), width / 2] {
            let before = scores.clone();
            for (at, score) in scores.iter_mut().enumerate() {
                // Counting is much faster than finding the median, and settles nearly every night.
                let alike = before[neighbours(at)][..width].iter().filter(|other| (**other - *score).abs() <= reach);
                if alike.count() <= most_alike {
                    *score = score.clamp(centre_in(&before, at) - reach, centre_in(&before, at) + reach);
                }
            }
        }
        // A short level at either end is outvoted by its neighbours, and is restored if its nights agree.
        for (side, is_last) in itertools::iproduct!([-1.0, 1.0], [false, true]) {
            let inwards = (0..count).map(|at| if is_last { count - 1 - at } else { at });
            let offsets = inwards.clone().map(|at| side * (self.scores[at] - centre(at)));
            let straying: Vec<f64> = offsets.take_while(|offset| *offset > reach).collect();
            let typical = stats::median(&straying);
            if straying.iter().filter(|offset| **offset >= typical / 2.0).count() >= QUORUM {
                for (at, offset) in inwards.zip(straying) {
                    scores[at] = centre(at) + side * offset.min(typical + reach / CONFIRMATION);
                }
            }
        }
        Self { scores, nights: self.nights }
    }
}
