//! `tb-suite history report`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use itertools::Itertools;

use super::database::DatabaseArgs;
use crate::cli::args::{parse_time, today};
use crate::cli::exit::Exit;
use crate::cli::gate::deliver;
use crate::diagnostic::Diagnostic;
use crate::judge::trend::Trends;
use crate::model::selection::Filter;
use crate::model::units::parse_share;
use crate::model::unmatched::UnmatchedFilter;
use crate::pipeline;
use crate::report::trend;

/// Not that of `run`, whose reports the same job wants to keep.
pub const DEFAULT_OUT: &str = "reports/history";

#[derive(Args, Debug)]
pub struct HistoryReportArgs {
    #[command(flatten)]
    database: DatabaseArgs,
    /// Read only this host
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Show only changes of cases whose id matches; several filters add up
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Show only changes from this day on, such as 2027-03-31. Earlier results still count as evidence
    #[arg(long, value_name = "DATE", value_parser = parse_time)]
    since: Option<String>,
    /// How much speed a transfer may lose before someone has to accept it
    #[arg(long, value_name = "PERCENT", default_value = "2%", value_parser = parse_share)]
    max_regression: f64,
    /// The folder for the reports
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
}

fn judge(args: &HistoryReportArgs) -> Result<Trends> {
    let (mut file, hosts) = args.database.open(args.host.as_deref())?;
    let mut trends = pipeline::history::trends(&mut file, &hosts, args.max_regression, &today())?;
    let timelines = trends.hosts.iter().map(|host| &host.timeline);
    let cases = timelines.clone().flat_map(|past| &past.cases).map(|case| case.name.as_str()).unique().collect_vec();
    UnmatchedFilter::refuse(&args.filter, cases.iter().copied())?;
    let last = timelines.flat_map(|past| past.nights.last()).map(|night| &night.started).max();
    if let Some((since, last)) = args.since.as_ref().zip(last).filter(|(since, last)| since > last) {
        bail!(Diagnostic::new(
            format!("nothing to judge: there are no results from {since} on"),
            format!("the last are from {last}")
        ));
    }
    trends.narrow(Filter::new(&args.filter), args.since.as_deref());
    Ok(Trends { only_host: args.host.clone(), ..trends })
}

pub fn report(args: &HistoryReportArgs) -> Result<Exit> {
    deliver((&args.out, &[&args.database.db]), Trends::stopped, || judge(args), trend::log)
}
