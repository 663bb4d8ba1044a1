//! One thread's part in a call: what it does before, in and after each timed sample.

mod acquisition;
mod sequence;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use self::acquisition::Acquisition;
pub use self::sequence::{Lender, Sequence};
use crate::memory::Contents;

/// In milliseconds from before the first call.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct CallTimes {
    pub returned_ms: f64,
    pub done_ms: f64,
}

/// All callers of a run go through these methods in step, so that no untimed work runs beside a timed call.
pub trait Caller: Send {
    /// Writes the new data.
    fn prepare(&mut self, contents: Contents) -> Result<()>;

    /// Makes the calls that come right before the timed ones.
    fn lead_in(&mut self) -> Result<()> {
        Ok(())
    }

    fn call(&mut self) -> Result<CallTimes>;

    /// What is wrong with the data, if anything.
    fn verify(&mut self, contents: Contents) -> Result<Option<String>>;

    /// Gives back what `call` took hold of, and says how many milliseconds that took.
    fn release(&mut self) -> Result<f64> {
        Ok(0.0)
    }
}

fn milliseconds(span: std::time::Duration) -> f64 {
    span.as_secs_f64() * 1e3
}
