//! `tb-suite legacy`, which is also what the binary does under one of TransferBench's names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::args::HardwareArgs;
use crate::legacy::{self, Backend, Invocation};
use crate::model::selection::Dialect;
use crate::pipeline::load_machine;

const NAMES: [&str; 2] = ["TransferBench", "TransferBenchCuda"];
pub const EXIT_CODES: &str = "Settings come from TransferBench's environment variables; `legacy envvars` lists them.\n\
    Exit codes: 0 done, 1 bad input, wrong data or a failed healthcheck, 2 another preset failed, 255 a driver failed.";

#[derive(Args, Debug)]
// TransferBench waits for ever, and some of its settings mean to.
#[command(mut_arg("timeout", |timeout| timeout.default_value("1year")))]
pub struct LegacyArgs {
    /// Rehearse on this machine, a file or a shipped name; no transfer is made
    #[arg(long, value_name = "MACHINE", conflicts_with = "rocm")]
    simulate: Option<PathBuf>,
    /// The TransferBench release whose memory letters the lines use
    #[arg(long, value_enum, default_value = "1.72")]
    dialect: Dialect,
    /// FILE [SIZE], PRESET [SIZE], cmdline SIZE WORD... or dryrun SIZE WORD...; with none, the topology
    #[arg(value_name = "ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
    #[command(flatten)]
    hardware: HardwareArgs,
}

/// The process's arguments, with `legacy` put in where the binary has one of TransferBench's names.
pub fn arguments() -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let name = words.first().and_then(|program| Path::new(program).file_name());
    if name.is_some_and(|name| NAMES.iter().any(|known| name == *known)) {
        words.insert(1, "legacy".into());
    }
    words
}

fn backend(args: &LegacyArgs) -> Result<Backend> {
    Ok(match &args.simulate {
        Some(path) => load_machine(path, args.hardware.cpu_only)
            .map(|(machine, simulation)| Backend::Simulated(machine, simulation))?,
        None => Backend::Hardware(args.hardware.access()?),
    })
}

pub fn legacy(args: &LegacyArgs) -> u8 {
    legacy::main(Invocation {
        words: &args.words,
        backend: backend(args),
        dialect: args.dialect,
        timeout: args.hardware.timeout,
    })
}
