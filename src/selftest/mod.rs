//! Tries each thing that the suite assumes of a host, one at a time and each in a worker of its own.

mod outcome;
mod record;
mod session;
mod steps;

pub use self::outcome::StepOutcome;
pub use self::record::SelftestFile;
pub use self::session::Selftest;
