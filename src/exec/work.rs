//! What an executor makes of its transfers: work that is sampled, and the spans of time that a sample gives.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::start::StartBarrier;
use crate::model::attempt::{Clock, Cu};

pub type WorkList<'a> = Vec<Box<dyn PreparedWork + 'a>>;

/// Prepared work that can be sampled again and again. It is launched by the opening of its `StartBarrier`.
pub trait PreparedWork {
    /// Queues one sample behind `start`, without blocking.
    fn arm(&mut self, start: &Arc<StartBarrier>) -> Result<()>;
    /// When the host saw the work end.
    fn wait(&mut self) -> Result<Instant>;
    /// Reads the clocks. Called once every executor has ended, so its cost falls outside the sample.
    fn spans(&mut self, start: &StartBarrier) -> Result<Vec<TimedSpan>>;
}

/// When a transfer ran, or a part of it.
#[derive(Debug, Clone, Copy, Default)]
pub struct TimedSpan {
    pub transfer: usize,
    pub clock: Clock,
    /// The GPU whose time the next three are on; otherwise they count from the common start.
    pub gpu: Option<u32>,
    /// When the start reached this executor.
    pub released_ms: f64,
    pub start_ms: f64,
    pub end_ms: f64,
    /// The passes, laps or launches that it covers.
    pub repeats: u32,
    /// The wrapping sum of what it read, if it has no destination.
    pub checksum: u32,
    /// Where a kernel ran this part.
    pub cu: Option<Cu>,
}

impl TimedSpan {
    /// `times` are when it began and when it ended.
    pub(super) fn on_host(transfer: usize, start: &StartBarrier, times: [Instant; 2], repeats: u32) -> Self {
        let [start_ms, end_ms] = times.map(|instant| start.milliseconds_until(instant));
        Self { transfer, clock: Clock::Host, start_ms, end_ms, repeats, ..Self::default() }
    }
}
