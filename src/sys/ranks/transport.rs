//! What sockets and MPI have in common.

use std::rc::Rc;
use std::time::Duration;

/// Carries whole messages, in order. Nothing in it blocks.
pub trait Transport {
    fn send(&mut self, to: usize, message: Rc<Vec<u8>>);
    /// What has come, and from whom, waiting up to `wait` for the first. `None` means that the rank is cut off.
    fn receive(&mut self, wait: Duration) -> Vec<(usize, Option<Vec<u8>>)>;
    fn is_flushed(&self) -> bool;
    /// Whether a rank can die without being cut off.
    fn hides_deaths(&self) -> bool {
        false
    }
    /// What may explain why a rank never arrived.
    fn hint(&self) -> String {
        String::new()
    }
    /// `is_whole` says that every rank is closing too.
    fn close(&mut self, _code: u8, _is_whole: bool) {}
}
