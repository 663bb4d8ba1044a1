//! End-to-end tests of the binary. Those that need more than Rust are ignored, and `.ci/run` runs them.

mod bad_input;
mod baselines;
mod cpu;
mod exit_codes;
mod faults;
mod formats;
mod gpu;
mod limits;
mod reports;
mod sandbox;
mod scenarios;
mod syntax;
