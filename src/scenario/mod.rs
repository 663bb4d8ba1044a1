//! Scenario, suite, `.cfg` and machine files as typed values with spans. Templates are compiled here and rendered
//! by the planner.

mod axis;
mod call;
mod cfg;
mod check;
mod expect;
mod file;
mod find;
mod host_range;
pub mod machine_file;
mod platform;
mod reader;
pub mod released;
mod schema;
mod suite;
mod switches;
mod template;
mod test;
mod tree;
mod variables;
mod waiver;

pub use axis::{Axis, Sweep};
pub use call::CallSpec;
pub use check::{CheckRule, CheckSpec};
pub use expect::unless_none;
pub use file::Scenario;
pub use find::{Loaded, Syntax, load, waivers_of};
pub use platform::{CaseFloor, Platform, read_all as read_platforms};
pub use reader::{Condition, Field, Mention, is_cache_key, template_at_work};
pub use schema::schema;
pub use suite::Suite;
pub use switches::Switches;
pub use template::{Bindings, invalid, is_builtin, is_scalar, text_of};
pub use test::{Structured, Test, Transfers};
pub use variables::{Variable, Variables};

/// The folder `scenarios/`, as it was when the binary was built.
pub static SHIPPED: include_dir::Dir<'static> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/scenarios");

pub const MOST_COMBINATIONS: usize = 1_000_000;
pub const MOST_RUNS: usize = 1_000_000;
