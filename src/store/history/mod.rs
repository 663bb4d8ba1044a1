//! The figures of many nights and hosts, in one SQLite file. It holds facts and what people accepted, and no verdict.

mod accept;
mod add;
mod assemble;
mod catalogue;
mod file;
mod read;
mod waivers;

pub use self::accept::{Acceptance, CasesAccepted};
pub use self::add::Addition;
pub use self::file::{HistoryFile, Patience};
pub use self::read::Extent;
