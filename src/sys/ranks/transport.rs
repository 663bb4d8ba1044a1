//! What sockets and MPI have in common.

use std::sync::Arc;
use std::time::Duration;

/// Carries whole messages, in order. Nothing in it blocks.
pub trait Transport: Send {
    fn send(&mut self, to: usize, message: Arc<Vec<u8>>);
    /// From rank 0 to every other of so many ranks.
    fn broadcast(&mut self, count: usize, message: Arc<Vec<u8>>) {
        (1..count).for_each(|rank| self.send(rank, message.clone()));
    }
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
