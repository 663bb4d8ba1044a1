//! The job's common time, which is rank 0's. Each other rank finds its offset by asking, as NTP does.

use rustix::time::{ClockId, clock_gettime};

/// How fast two quartz clocks may drift apart.
const DRIFT: f64 = 1e-4;

/// The host's own time, which a runner shares with its workers.
pub fn host_ms() -> f64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as f64 * 1e3 + now.tv_nsec as f64 / 1e6
}

pub struct CommonClock {
    /// The common time, less the host's.
    pub offset_ms: f64,
    /// How far off that could be when it was found, and when that was.
    error: Option<(f64, f64)>,
}

impl CommonClock {
    /// It counts from now, until it hears better.
    pub fn start() -> Self {
        Self { offset_ms: -host_ms(), error: None }
    }

    pub fn now_ms(&self) -> f64 {
        host_ms() + self.offset_ms
    }

    /// Rank 0 read `common_ms` between the two times of the host. The quickest answer says most, until it is old.
    pub fn observe(&mut self, [asked_ms, answered_ms]: [f64; 2], common_ms: f64) {
        let error_ms = (answered_ms - asked_ms) / 2.0;
        let is_better = self.error.is_none_or(|(old, then)| error_ms < old + DRIFT * (answered_ms - then));
        if is_better && error_ms >= 0.0 && common_ms.is_finite() {
            (self.offset_ms, self.error) = (common_ms - (asked_ms + error_ms), Some((error_ms, answered_ms)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quickest_answer_counts_until_drift_outweighs_it() {
        let mut clock = CommonClock::start();
        let mut offset_after = |times, common_ms| {
            clock.observe(times, common_ms);
            clock.offset_ms
        };
        assert_eq!(offset_after([0.0, 8.0], 507.0), 503.0);
        assert_eq!(offset_after([10.0, 11.0], 510.5), 500.0);
        assert_eq!(offset_after([20.0, 24.0], 523.5), 500.0);
        assert_eq!(offset_after([60_000.0, 60_004.0], 60_507.0), 505.0);
    }
}
