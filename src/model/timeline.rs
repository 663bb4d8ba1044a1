//! What a burn-in keeps of all the attempts at one run. Its size does not grow with their number.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, Fault};
use super::is_default;
use super::slots::{Slots, Summary};

/// So many attempts show how fast a transfer was before the host had warmed.
const OPENING_ATTEMPTS: usize = 9;
/// Bins of the histogram for each factor of e, so a bin is 0.5% wide.
const BINS_PER_E: f64 = 200.0;
/// A new low is noted only this far under the last, which bounds their number.
const NEW_LOW: f32 = 0.99;

/// What `--duration` asked for, and how far it got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BurnIn {
    pub seconds: f64,
    /// Those that were begun.
    pub rounds: usize,
    /// One round in so many is kept whole.
    pub keeps_one_in: usize,
}

/// The attempts of one slot: their number, and their mean and lowest figure.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RateSlot(pub u32, pub f32, pub f32);

impl Summary for RateSlot {
    fn absorb(&mut self, Self(attempts, mean, lowest): Self) {
        let all = self.0.saturating_add(attempts);
        *self = Self(all, self.1 + (mean - self.1) * attempts as f32 / all as f32, self.2.min(lowest));
    }
}

/// One transfer's GB/s in every attempt. That of a latency stays empty.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TransferTimeline {
    /// In the first attempts.
    pub opening: Vec<f32>,
    pub slots: Slots<RateSlot>,
    /// Attempts by the bin of their figure.
    histogram: BTreeMap<i32, u32>,
    /// The second and the figure of each attempt that was clearly slower than all before it.
    lows: Vec<(f32, f32)>,
    /// The longest stretch of attempts at under half the opening rate: the seconds at which its first and last began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outage: Option<(f32, f32)>,
    #[serde(skip)]
    down_since: Option<f32>,
}

fn bin(rate: f64) -> i32 {
    (rate.ln() * BINS_PER_E).round() as i32
}

impl TransferTimeline {
    pub fn add(&mut self, at: f64, rate: f64) {
        let short = rate as f32;
        self.opening.extend((self.opening.len() < OPENING_ATTEMPTS).then_some(short));
        self.slots.add(at, RateSlot(1, short, short));
        *self.histogram.entry(bin(rate)).or_default() += 1;
        let is_new_low = self.lows.last().is_none_or(|(_, low)| short < low * NEW_LOW);
        self.lows.extend(is_new_low.then_some((at as f32, short)));
        self.down_since = (rate < self.opening_rate() / 2.0).then(|| self.down_since.unwrap_or(at as f32));
        let stretches = self.outage.into_iter().chain(self.down_since.map(|since| (since, at as f32)));
        self.outage = stretches.max_by(|a, b| (a.1 - a.0).total_cmp(&(b.1 - b.0)));
    }

    pub fn attempts(&self) -> usize {
        self.attempts_under(f64::INFINITY)
    }

    pub fn attempts_under(&self, rate: f64) -> usize {
        self.histogram.range(..bin(rate)).map(|(_, count)| *count as usize).sum()
    }

    /// The rate that this share of the attempts do not exceed. NaN if there are none.
    pub fn quantile(&self, share: f64) -> f64 {
        let (wanted, mut seen) = (share * self.attempts() as f64, 0.0);
        let found = self.histogram.iter().find(|(_, count)| {
            seen += f64::from(**count);
            seen >= wanted
        });
        found.map_or(f64::NAN, |(bin, _)| (f64::from(*bin) / BINS_PER_E).exp())
    }

    pub fn lowest(&self) -> Option<f64> {
        self.slots.iter().map(|(_, slot)| f64::from(slot.2)).reduce(f64::min)
    }

    /// The second of the first attempt under this rate.
    pub fn first_under(&self, rate: f64) -> Option<f64> {
        let low = self.lows.iter().find(|(_, low)| f64::from(*low) < rate).or(self.lows.last());
        low.map(|(at, _)| f64::from(*at))
    }

    /// The median of the first attempts.
    pub fn opening_rate(&self) -> f64 {
        self.rate_of_first(OPENING_ATTEMPTS)
    }

    pub fn rate_of_first(&self, attempts: usize) -> f64 {
        let mut rates = self.opening[..attempts.min(self.opening.len())].to_vec();
        rates.sort_by(f32::total_cmp);
        rates.get(rates.len() / 2).map_or(f64::NAN, |rate| f64::from(*rate))
    }
}

/// All faults of one kind in one transfer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FaultTally {
    /// The first of them.
    pub fault: Fault,
    pub count: usize,
    /// In seconds.
    pub first: f64,
    pub last: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunTimeline {
    pub attempts: usize,
    /// That all attempts took together.
    pub seconds: f64,
    pub transfers: Vec<TransferTimeline>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub faults: Vec<FaultTally>,
    /// The attempts with an impossible figure, which are set aside, and the first of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub glitches: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_glitch: Option<Arc<Attempt>>,
    /// How many of the last attempts could not be measured.
    #[serde(skip)]
    pub errors_in_a_row: usize,
    /// The attempt in which a transfer fell furthest under its opening rate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub worst: Option<Arc<Attempt>>,
}

impl RunTimeline {
    /// As `Attempt::reordered`.
    pub fn reordered(&self, order: &[usize]) -> Self {
        let mut faults = self.faults.clone();
        for position in faults.iter_mut().flat_map(|tally| &mut tally.fault.transfer) {
            *position = order.iter().position(|old| old == position).unwrap_or(*position);
        }
        let transfers = order.iter().map(|old| self.transfers[*old].clone()).collect();
        let [worst, first_glitch] =
            [&self.worst, &self.first_glitch].map(|kept| kept.as_ref().map(|attempt| attempt.reordered(order).into()));
        Self { transfers, faults, worst, first_glitch, ..*self }
    }
}
