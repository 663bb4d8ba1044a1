//! `tb-suite legacy`, which is also what the binary does under one of TransferBench's names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;

use super::args::HardwareArgs;
use crate::legacy::{self, Invocation};
use crate::model::selection::Dialect;

const NAMES: [&str; 2] = ["TransferBench", "TransferBenchCuda"];
pub const EXIT_CODES: &str = "\
Settings come from TransferBench's environment variables. `tb-suite legacy envvars` lists them.

Exit codes:
  0    Everything ran
  1    The input is wrong, a config line failed, or `healthcheck` failed
  2    Another preset failed
  255  The hardware could not be read";

#[derive(Args, Debug)]
// TransferBench waits for ever, and some of its settings mean to.
#[command(mut_arg("timeout", |timeout| timeout.default_value("1year")))]
pub struct LegacyArgs {
    /// Simulate a machine instead of measuring. Give a machine file, or a built-in name such as mi300x
    #[arg(long, value_name = "MACHINE", conflicts_with = "rocm")]
    simulate: Option<PathBuf>,
    /// The TransferBench release that your config lines were written for. Some memory letters changed meaning
    #[arg(long, value_enum, default_value = "1.72")]
    dialect: Dialect,
    /// TransferBench's arguments: FILE [SIZE], PRESET [SIZE], cmdline SIZE LINE or dryrun SIZE LINE. Without any,
    /// the topology is printed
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

pub fn legacy(args: &LegacyArgs) -> u8 {
    legacy::main(Invocation {
        words: &args.words,
        source: args.hardware.source(args.simulate.as_deref(), true),
        dialect: args.dialect,
        timeout: args.hardware.timeout,
    })
}
