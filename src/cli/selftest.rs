//! `tb-suite selftest`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::args::{DEFAULT_OUT, HardwareArgs, parse_duration};
use super::exit::Exit;
use super::output::{print, print_lines};
use crate::model::signals::Signals;
use crate::report::progress;
use crate::runner::Runner;
use crate::selftest::{Selftest, SelftestFile, StepOutcome};

pub const EXIT_CODES: &str =
    "Exit codes: 0 all that the host offers works, 2 bad input, 3 something does not, 130 interrupted.";

#[derive(Args, Debug)]
pub struct SelftestArgs {
    /// The folder for selftest.json
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// The number of GPUs that must be usable, in place of the number on the PCI bus
    #[arg(long, value_name = "N", conflicts_with = "cpu_only")]
    gpus: Option<usize>,
    /// How long to wait while another tb-suite measures on this host
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    wait: Duration,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn selftest(args: &SelftestArgs) -> Result<Exit> {
    let (signals, timeout, access) = (Signals::catch()?, args.hardware.timeout, args.hardware.access());
    let named_paths = access.iter().flat_map(|access| access.rocm.iter().chain(&access.storage.paths));
    // Before bad flags are reported, so that no earlier pass stays in the folder.
    let mut file = SelftestFile::create(&args.out, named_paths.map(PathBuf::as_path))?;
    let access = access?;
    // Under a launcher, each process tries its own host.
    let runner = Runner::alone(signals, timeout);
    let _turn = runner.take_turn(args.wait, &mut progress::tell)?;
    let show = |outcome: &StepOutcome| print(|out| writeln!(out, "{outcome}"));
    Selftest { runner: &runner, access, expected_gpus: args.gpus, file: &mut file, show: &show }.run()?;
    let advice = format!("{} holds this, with no host name, user name or serial number", file.path().display());
    print_lines([String::new(), file.summary(), advice])?;
    Ok(if file.has_passed() { Exit::Passed } else { Exit::Error })
}
