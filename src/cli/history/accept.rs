//! `tb-suite history accept`

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use itertools::Itertools;

use super::database::DatabaseArgs;
use crate::cli::args::now;
use crate::cli::args::today;
use crate::cli::exit::Exit;
use crate::cli::output::print_lines;
use crate::diagnostic::Diagnostic;
use crate::judge::trend::{Trends, is_named_after};
use crate::model::counted;
use crate::model::selection::Filter;
use crate::model::unmatched::UnmatchedFilter;
use crate::pipeline::history::trends;
use crate::report::trend::title;
use crate::store::history::{Acceptance, CasesAccepted, Extent, HistoryFile};

#[derive(Args, Debug)]
#[command(group(ArgGroup::new("subject").required(true)))]
pub struct AcceptArgs {
    /// The id of a change, as `history report` gives it
    #[arg(value_name = "CHANGE", group = "subject")]
    change: Option<String>,
    /// In place of a change: accept these cases as they are in the last results, whether slower, altered or gone
    #[arg(long, value_name = "GLOB", group = "subject")]
    cases: Vec<String>,
    /// Why it is accepted, to store with it
    #[arg(long, value_name = "TEXT", value_parser = parse_reason)]
    reason: String,
    /// Only on this host
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    #[command(flatten)]
    database: DatabaseArgs,
}

fn parse_reason(text: &str) -> Result<String, Diagnostic> {
    match text.trim() {
        "" | "WHY" => Err(Diagnostic::new("this is no reason", "say why, for whoever reads the history later")),
        reason => Ok(reason.to_owned()),
    }
}

/// With the place of the change. An id names its host, so there is seldom need to read a whole pool.
fn find(file: &mut HistoryFile, hosts: &[String], id: &str) -> Result<(Trends, usize)> {
    let named = hosts.iter().filter(|host| hosts.len() > 1 && is_named_after(id, host)).map(std::slice::from_ref);
    let mut known = Vec::new();
    for some in named.chain([hosts]) {
        let trends = trends(file, some, 0.0, &today())?;
        if let Some(place) = trends.changes.iter().position(|change| change.id == id) {
            return Ok((trends, place));
        }
        known = trends
            .changes
            .iter()
            .filter(|change| change.is_open())
            .map(|change| format!("{} is {}", change.id, title(&trends, change)))
            .collect();
    }
    let remedy = "take its id from a new `history report`, since new results can move the date of a change";
    let error = Diagnostic::new(format!("{} has no change `{id}`", file.path().display()), remedy);
    bail!(known.into_iter().take(10).fold(error, Diagnostic::note))
}

fn accept_change(args: &AcceptArgs, id: &str) -> Result<String> {
    let (mut file, hosts) = args.database.open(args.host.as_deref())?;
    // The change of a pool is found in the whole pool, even where only one host's part of it is accepted.
    let hosts = if hosts.iter().any(|host| is_named_after(id, host)) { hosts } else { file.hosts()? };
    let (trends, place) = find(&mut file, &hosts, id)?;
    let (change, title) = (&trends.changes[place], title(&trends, &trends.changes[place]));
    let mut drops = change.to_accept(&trends.hosts);
    drops.retain(|drop| args.host.as_ref().is_none_or(|host| drop.host == host));
    if change.drop < 0.0 {
        return Ok(format!("nothing to accept, since a gain becomes the level by itself: {title}"));
    } else if change.reason.is_some() {
        return Ok(format!("already accepted: {title}"));
    } else if drops.is_empty() {
        bail!(Diagnostic::new(format!("`{id}` has nothing left to accept on that host"), "check `--host`").note(title));
    }
    let (time, subject) = (now(), id.to_owned());
    file.accept(&Acceptance { time, subject, reason: &args.reason, drops, ..Acceptance::default() })?;
    Ok(format!("accepted{}: {title}", args.host.as_ref().map_or(String::new(), |host| format!(" on {host}"))))
}

fn accept_cases(args: &AcceptArgs) -> Result<String> {
    let (mut file, hosts) = args.database.open(args.host.as_deref())?;
    let timelines =
        file.timelines(&hosts, Extent::default())?.into_iter().filter(|past| !past.is_replaced).collect_vec();
    UnmatchedFilter::refuse(&args.cases, timelines.iter().flat_map(|past| &past.cases).map(|case| case.name.as_str()))?;
    let (filter, mut cases, mut counts) = (Filter::new(&args.cases), Vec::new(), [0, 0]);
    for (timeline, last) in timelines.iter().map(|past| (past, past.nights.len() - 1)) {
        let chosen = timeline.cases.iter().filter(|case| filter.matches(&case.name));
        let is_measured = chosen.clone().map(|case| (&case.name, timeline.rows[case.rows[0]].scores[last].is_finite()));
        is_measured
            .into_grouping_map()
            .max()
            .into_values()
            .for_each(|is_measured| counts[usize::from(is_measured)] += 1);
        cases.push(CasesAccepted {
            result_id: timeline.nights[last].id,
            case_ids: chosen.map(|case| case.latest.id).collect(),
        });
    }
    let (time, subject) = (now(), args.cases.join(" "));
    file.accept(&Acceptance { time, subject, reason: &args.reason, cases, ..Acceptance::default() })?;
    let [gone, measured] = counts.map(|count| counted(count, "case"));
    Ok(format!("accepted {measured} at the level of the last results, and {gone} as no longer expected"))
}

pub fn accept(args: &AcceptArgs) -> Result<Exit> {
    let done = args.change.as_deref().map_or_else(|| accept_cases(args), |id| accept_change(args, id.trim()))?;
    print_lines([format!("{}: {done}", args.database.db.display())]).map(|()| Exit::Passed)
}
