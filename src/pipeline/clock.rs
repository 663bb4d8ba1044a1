//! The seconds since measuring began.

use std::time::{Instant, SystemTime};

use crate::figures::Header;
use crate::model::attempt::Attempt;

/// A simulated attempt that crashes must let time pass too.
const SHORTEST_SIMULATED_SECONDS: f64 = 0.05;

pub enum RunClock {
    Real(Instant),
    Simulated(f64),
    /// Outside a burn-in, simulated results have no times, so a seed always gives the same file.
    Stopped,
}

impl RunClock {
    pub fn start(header: &mut Header) -> Self {
        let (clock, from) = match (header.simulated, header.burn_in) {
            (true, None) => return Self::Stopped,
            (true, Some(_)) => (Self::Simulated(0.0), header.started.clone()),
            (false, _) => {
                (Self::Real(Instant::now()), humantime::format_rfc3339_seconds(SystemTime::now()).to_string())
            }
        };
        header.measured_from = Some(from);
        clock
    }

    /// To the millisecond.
    pub fn now(&self) -> Option<f64> {
        match self {
            Self::Real(began) => Some(began.elapsed().as_millis() as f64 / 1e3),
            Self::Simulated(seconds) => Some((seconds * 1e3).round() / 1e3),
            Self::Stopped => None,
        }
    }

    pub fn advance_past(&mut self, attempt: &Attempt) {
        if let Self::Simulated(seconds) = self {
            *seconds += attempt.seconds.max(SHORTEST_SIMULATED_SECONDS);
        }
    }
}
