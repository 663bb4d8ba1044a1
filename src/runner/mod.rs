//! Supervises workers, which make one attempt at a time.

mod agreement;
mod job;
mod merge;
mod round;
pub mod serve;
mod signals;
mod survey;
#[cfg(test)]
mod tests;
mod turn;
mod worker;

pub use self::job::{Runner, join_as};
pub use self::round::{Event, Round};
pub use self::signals::{Interrupted, Signals};
pub use self::survey::{MachineSource, Survey, discover_for_first};
