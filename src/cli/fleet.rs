//! `tb-suite fleet`

mod files;
mod owners;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use self::files::{read_fleet, read_names};
use super::args::{DEFAULT_OUT, parse_duration};
use super::exit::Exit;
use super::output::print_lines;
use crate::diagnostic::{self, Diagnostic};
use crate::judge::fleet::{Expectation, Fleet, HostVerdict};
use crate::model::units::parse_share;
use crate::report::folder::ReportFolder;
use crate::report::{self, progress};

#[derive(Args, Debug)]
pub struct FleetArgs {
    /// Each host's `results.json`, or folders to search for them
    #[arg(required = true, value_name = "RESULTS")]
    results: Vec<PathBuf>,
    /// How many hosts there should be; fewer is a failure
    #[arg(long, value_name = "N")]
    hosts: Option<usize>,
    /// A file with the name of each host that there should be, so that absent ones are named
    #[arg(long, value_name = "FILE")]
    host_list: Option<PathBuf>,
    /// How far a host may fall below the median of its model
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = parse_share)]
    tolerance: f64,
    /// Fail a host whose results are older than the newest results by more than this
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = parse_duration)]
    max_age: Duration,
    /// Print every host, and all that is known of it
    #[arg(long, short)]
    verbose: bool,
    /// The folder for the reports and `drain.txt`
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
}

/// Takes the folder, and leaves red reports in it that say `why`.
pub fn begin(out: &Path, why: &str) -> Result<ReportFolder<Fleet>> {
    let mut folder = ReportFolder::claim(out, report::FLEET_FORMATS, &[])?;
    folder.publish(&Fleet { stopped: Some(why.to_owned()), ..Fleet::default() })?;
    Ok(folder)
}

pub fn fleet(args: &FleetArgs) -> Result<Exit> {
    let mut folder = begin(&args.out, "the fleet was not judged to the end")?;
    let mut fleet = Fleet::default();
    let outcome = judge(args, &mut fleet);
    fleet.stopped = outcome.as_ref().err().map(diagnostic::explain);
    folder.publish(&fleet).and(outcome)?;
    progress::tell(&format!("reports are in {}", args.out.display()));
    print_lines(report::fleet_log::log(&fleet, args.verbose))?;
    Ok(fleet.gate().into())
}

fn judge(args: &FleetArgs, fleet: &mut Fleet) -> Result<()> {
    let list = args.host_list.as_deref().map(read_names).transpose()?.unwrap_or_default();
    let expectation = Expectation { count: args.hosts, list, max_age: args.max_age, tolerance: args.tolerance };
    *fleet = read_fleet(&args.results, expectation, &args.out)?;
    if fleet.hosts().all(HostVerdict::is_skipped) {
        let why =
            if fleet.groups.is_empty() { "there is no `results.json`" } else { "every group of hosts is too small" };
        let error =
            Diagnostic::new(format!("nothing to judge: {why}"), "give the results of three or more hosts of one model");
        return Err(fleet.groups.iter().map(report::fleet::title).fold(error, Diagnostic::note).into());
    }
    Ok(())
}
