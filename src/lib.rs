//! Gates ROCm releases and GPU hosts on memory-transfer bandwidth.
//!
//! The interface is the command line, so that is all this library exports. `docs/architecture.md` maps the modules.

mod bisect;
mod cli;
mod diagnostic;
mod exec;
mod figures;
mod grammar;
mod import;
mod input;
mod judge;
mod legacy;
mod measure;
mod memory;
mod model;
mod pipeline;
mod plan;
mod record;
mod report;
mod runner;
mod scenario;
mod schedule;
mod selftest;
mod simulate;
mod stats;
mod store;
mod sys;

pub use cli::main;
