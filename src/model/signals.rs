//! Whether a signal has asked the program to stop. `sys/signals.rs` catches them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A signal asked the program to stop.
#[derive(Debug, thiserror::Error)]
#[error("the run was stopped by a signal")]
pub struct Interrupted;

/// The default catches nothing, so a signal ends the process as usual.
#[derive(Clone, Default)]
pub struct Signals {
    pub caught: Arc<AtomicBool>,
}

impl Signals {
    pub fn check(&self) -> Result<(), Interrupted> {
        if self.caught.load(Ordering::SeqCst) { Err(Interrupted) } else { Ok(()) }
    }
}
