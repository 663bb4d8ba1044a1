//! What a worker does with a job.

mod buffers;
pub mod calls;
mod collect;
mod data;
mod details;
mod idle;
mod measurer;
mod merging;
mod sample;
pub mod stopping;
mod trial;

pub use self::measurer::Measurer;
pub use self::trial::Trial;
