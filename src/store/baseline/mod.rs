//! Baselines: their file, and the changes that commands make to them.

mod edit;
mod file;

pub use self::edit::{distinct, recorded};
