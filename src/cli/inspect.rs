//! `tb-suite plan` and `tb-suite machine`

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use schemars::generate::SchemaSettings;
use serde::Serialize;

use super::args::{Choosing, HardwareArgs};
use super::exit::Exit;
use super::output::{print, print_lines};
use crate::model::machine::Machine;
use crate::model::selection::Selection;
use crate::model::signals::Signals;
use crate::pipeline::{load_machine, plan_files};
use crate::report::results::Results;
use crate::report::{listing, progress};
use crate::runner::discover_for_first;
use crate::scenario::{self, machine_file};

#[derive(Args, Debug)]
pub struct PlanArgs {
    /// `.toml` scenarios, `.cfg` files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Plan for this machine file or shipped machine, such as mi300x, and touch no device
    #[arg(long, value_name = "MACHINE", conflicts_with = "rocm")]
    machine: Option<PathBuf>,
    /// Print every transfer, as JSON
    #[arg(long)]
    json: bool,
    /// Print every run as a line of a `.cfg` file
    #[arg(long, conflicts_with = "json")]
    cfg: bool,
    #[command(flatten)]
    choosing: Choosing,
    #[command(flatten)]
    hardware: HardwareArgs,
}

#[derive(Args, Debug)]
pub struct MachineArgs {
    /// Print a machine file, for `plan --machine` and `run --simulate`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: HardwareArgs,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum SchemaKind {
    Scenario,
    Results,
}

pub fn schema(of: SchemaKind) -> Result<Exit> {
    print(|out| match of {
        SchemaKind::Scenario => writeln!(out, "{:#}", scenario::schema()),
        SchemaKind::Results => {
            let generator = SchemaSettings::draft07().for_serialize().into_generator();
            writeln!(out, "{:#}", generator.into_root_schema_for::<Results>().as_value())
        }
    })?;
    Ok(Exit::Passed)
}

/// `None` on every rank but the first, which alone prints.
fn this_machine(hardware: &HardwareArgs) -> Result<Option<Machine>> {
    let Some(found) = discover_for_first(&hardware.access()?, hardware.timeout)? else { return Ok(None) };
    listing::unusable_gpus(&found).for_each(|warning| progress::tell(&format!("warning: {warning}")));
    Ok(Some(Machine { hosts: found.into_iter().map(|found| found.host).collect() }))
}

pub fn plan(args: &PlanArgs) -> Result<Exit> {
    let selection = args.choosing.over(Selection { cpu_only: args.hardware.cpu_only, ..Selection::default() })?;
    let machine = match &args.machine {
        Some(path) => Some(load_machine(path, selection.cpu_only)?.0),
        None => this_machine(&args.hardware)?,
    };
    let Some(machine) = machine else { return Ok(Exit::Passed) };
    let plan = plan_files(&args.paths, &machine, &selection, &Signals::default())?;
    print(|out| match (args.json, args.cfg) {
        (true, _) => listing::plan_json(&plan, &machine, out),
        (_, true) => listing::plan_cfg(&plan, &machine, out),
        _ => listing::plan(&plan, &machine, out),
    })?;
    plan.check_not_empty()?;
    plan.coverage.unmatched_filters.iter().for_each(|filter| progress::tell(&format!("warning: {filter}")));
    // Freeing a million runs one by one would only delay the exit.
    std::mem::forget(plan);
    Ok(Exit::Passed)
}

pub fn machine(args: &MachineArgs) -> Result<Exit> {
    #[derive(Serialize)]
    struct MachineJson<'a> {
        format: u32,
        #[serde(flatten)]
        machine: &'a Machine,
    }
    let Some(machine) = this_machine(&args.hardware)? else { return Ok(Exit::Passed) };
    if args.json {
        let json = serde_json::to_string_pretty(&MachineJson { format: machine_file::FORMAT, machine: &machine })?;
        print(|out| writeln!(out, "{json}"))?;
    } else {
        print_lines(listing::machine(&machine))?;
    }
    Ok(Exit::Passed)
}
