//! Signals that ask the program to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::sys::signals::is_ignored;

/// A signal asked the program to stop.
#[derive(Debug, thiserror::Error)]
#[error("the run was stopped by a signal")]
pub struct Interrupted;

/// The default catches nothing, so a signal ends the process as usual.
#[derive(Clone, Default)]
pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    /// From now on a signal only sets a flag, so that reports can be written first.
    pub fn catch() -> Result<Self> {
        let caught = Arc::new(AtomicUsize::new(0));
        // `nohup` works by ignoring SIGHUP, and a handler would undo that.
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)?;
        }
        // A file-size limit should fail the write, as a full disk does.
        signal_hook::flag::register_usize(SIGXFSZ, Arc::default(), 0)?;
        Ok(Self(caught))
    }

    pub fn check(&self) -> Result<(), Interrupted> {
        if self.0.load(Ordering::SeqCst) == 0 { Ok(()) } else { Err(Interrupted) }
    }
}
