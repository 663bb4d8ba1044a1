//! Supervises workers, which make one attempt at a time.

mod agreement;
mod job;
mod merge;
mod protocol;
mod round;
pub mod serve;
mod survey;
#[cfg(test)]
mod tests;
mod turn;
mod worker;

pub use self::job::Runner;
pub use self::protocol::Role;
pub use self::round::{Event, Round};
pub use self::survey::{MachineSource, Survey, discover_for_first};
