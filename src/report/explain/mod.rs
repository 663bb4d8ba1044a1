//! Puts what the judge found into words.

pub mod along_time;
pub mod amounts;
pub mod baseline;
mod calls;
pub mod causes;
pub mod changes;
mod engines;
pub mod facts;
pub mod findings;
pub mod globs;
pub mod hosts;
pub mod paired;
pub mod phrases;
pub mod remarks;
pub mod rerun;
pub mod scopes;
pub mod telemetry;
pub mod times;
pub mod unrated;
pub mod waivers;
