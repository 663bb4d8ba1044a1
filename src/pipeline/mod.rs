//! From scenarios to results, with nothing of the command line in it.

mod builds;
mod conclude;
mod fail_fast;
pub mod history;
mod observer;
mod prepare;
pub mod rejudge;
mod rounds;
mod sides;
mod turns;

pub use self::builds::BuildMeasurer;
pub use self::conclude::conclude;
pub use self::observer::Observer;
pub use self::prepare::{RunRequest, load_machine};
pub use self::rounds::measure;
