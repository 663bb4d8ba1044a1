//! Catches the signals that ask the program to stop.

use std::ffi::c_int;
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::model::signals::Signals;

impl Signals {
    /// From now on a signal only sets a flag, so that reports can be written first.
    pub fn catch() -> std::io::Result<Self> {
        let signals = Self::default();
        // `nohup` works by ignoring SIGHUP, and a handler would undo that.
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            signal_hook::flag::register(signal, signals.caught.clone())?;
        }
        // A file-size limit should fail the write, as a full disk does.
        signal_hook::flag::register_usize(SIGXFSZ, Arc::default(), 0)?;
        Ok(signals)
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only writes the present one into it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
