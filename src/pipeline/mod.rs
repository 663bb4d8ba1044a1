//! From scenarios to results, with nothing of the command line in it.

mod builds;
mod clock;
mod conclude;
mod condense;
mod earlier;
pub mod folder;
pub mod history;
mod ledger;
mod observer;
mod planning;
mod prepare;
pub mod rejudge;
mod rounds;
mod sides;
pub mod testify;
mod turns;

pub use self::builds::BuildMeasurer;
pub use self::conclude::{Early, Ending, conclude};
pub use self::observer::Observer;
pub use self::planning::{plan_files, plan_watched};
pub use self::prepare::{RunRequest, load_machine};
pub use self::rounds::measure;
pub use self::sides::prepare_sides;
