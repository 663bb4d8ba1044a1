//! `tb-suite fleet`

mod files;

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use clap::Args;

use self::files::{read_fleet, read_names};
use super::args::{DEFAULT_OUT, parse_duration};
use super::exit::Exit;
use super::gate::deliver;
use crate::diagnostic::Diagnostic;
use crate::judge::fleet::{Expectation, Fleet};
use crate::model::units::parse_share;
use crate::report::{self};

#[derive(Args, Debug)]
pub struct FleetArgs {
    /// The hosts' `results.json` files, or folders to search for them. A host may have several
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
    /// Fail a host whose results are older than the newest by more than this. The newest may be no older either
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = parse_duration)]
    max_age: Duration,
    /// Pass an expected host that could not be compared, since too few hosts are of its model
    #[arg(long, value_name = "STATE", value_parser = ["skipped"])]
    allow: Option<String>,
    /// Print every host, and all that is known of it
    #[arg(long, short)]
    verbose: bool,
    /// The folder for the reports and `drain.txt`
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
}

pub fn fleet(args: &FleetArgs) -> Result<Exit> {
    deliver((&args.out, &[]), Fleet::stopped, || judge(args), |fleet| report::fleet_log::log(fleet, args.verbose))
}

/// That is no host's fault: the job that measures them has stopped, or this is the wrong folder.
fn all_too_old(fleet: &Fleet) -> Option<String> {
    let newest = fleet.digests().map(|digest| &digest.header).max_by_key(|header| header.start_time())?;
    let age = UNIX_EPOCH.elapsed().ok()?.checked_sub(newest.start_time()?)?;
    (age > fleet.expectation.max_age)
        .then(|| format!("even the newest results are from {}; measure again, or raise `--max-age`", newest.started))
}

fn judge(args: &FleetArgs) -> Result<Fleet> {
    let list = args.host_list.as_deref().map(read_names).transpose()?.unwrap_or_default();
    let &FleetArgs { hosts: count, max_age, tolerance, .. } = args;
    let expectation = Expectation { count, list, max_age, tolerance, allows_skipped: args.allow.is_some() };
    let fleet = read_fleet(&args.results, expectation, &args.out)?;
    if fleet.hosts().all(|host| host.is_skipped) {
        let why =
            if fleet.groups.is_empty() { "there is no `results.json`" } else { "every group of hosts is too small" };
        let error =
            Diagnostic::new(format!("nothing to judge: {why}"), "give the results of three or more hosts of one model");
        return Err(fleet.groups.iter().map(report::fleet::title).fold(error, Diagnostic::note).into());
    }
    Ok(Fleet { stopped: all_too_old(&fleet), ..fleet })
}
