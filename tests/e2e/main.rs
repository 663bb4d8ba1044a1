//! End-to-end tests of the binary. Those that need more than Rust are ignored, and `.ci/run` runs them.

mod architecture;
mod bad_input;
mod baseline_files;
mod baselines;
mod capacity;
mod clusters;
mod compare;
mod cpu;
mod cuda;
mod exit_codes;
mod faults;
mod fleet;
mod formats;
mod gpu;
mod install;
mod legacy;
mod limits;
mod manual;
mod ordinary_files;
mod page;
mod platforms;
mod real_gpu;
mod reports;
mod sandbox;
mod scenarios;
mod syntax;
