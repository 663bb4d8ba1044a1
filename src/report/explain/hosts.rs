//! What was found of a fleet's hosts, in words.

use std::time::Duration;

use itertools::Itertools;

use super::phrases::slower_or_faster;
use super::rerun::RerunCommand;
use crate::judge::evidence::QUORUM;
use crate::judge::fleet::{CatalogueEntry, Exclusion, Fleet, Gap, HostGroup, HostVerdict, Slowness};
use crate::model::units::percent;
use crate::model::verdict::Gate;
use crate::model::{counted, joined};

const MOST_GAPS: usize = 10;

pub fn notes(fleet: &Fleet) -> Vec<String> {
    let started = fleet.digests().map(|digest| &digest.header.started).minmax().into_option();
    let span = started.map(|(first, last)| format!("measured from {first} to {last}"));
    let found = fleet.digests().count();
    let surplus = fleet.expectation.count.filter(|count| found > *count).map(|count| {
        format!(
            "{} have results, and only {count} are expected; old files could hide an absent host",
            counted(found, "host")
        )
    });
    span.into_iter().chain(surplus).collect()
}

pub fn model(group: &HostGroup) -> String {
    match &group.model {
        Some((simulated, model)) => format!("{}{model}", if *simulated { "SIMULATED " } else { "" }),
        None => "Without usable results".to_owned(),
    }
}

/// Why its hosts were not compared, if they are too few.
pub fn too_small(group: &HostGroup) -> Option<String> {
    let count = counted(group.hosts.len(), "host");
    (group.model.is_some() && group.hosts.len() < QUORUM)
        .then(|| format!("the group is too small to compare: it has {count}, and needs {QUORUM}"))
}

fn gap(Gap { size, signature, usual }: &Gap, fleet: &Fleet) -> String {
    let CatalogueEntry { id, transfer, .. } = &fleet.catalogue[signature];
    let [figure, median] =
        [usual.median + size, usual.median].map(|score| transfer.unit().show(transfer.unit().speed(score.exp())));
    let (name, how, hosts) = (transfer.name(), slower_or_faster(1.0 - size.exp()), usual.hosts);
    format!("{name} has {figure}, which is {how} than the median of {hosts} hosts, {median}, in {id}")
}

/// The transfer of a host that is farthest below the median, if the host was compared.
pub fn slowest(host: &HostVerdict, fleet: &Fleet) -> Option<String> {
    host.slowest.as_ref().map(|slowest| gap(slowest, fleet))
}

/// The command for a red host's own red case, or else for its slowest transfer.
pub fn rerun(host: &HostVerdict, fleet: &Fleet) -> Option<String> {
    let digest = host.digest.as_ref().filter(|digest| host.exclusion.is_none() && !digest.header.is_imported())?;
    host.red.as_ref().and_then(|red| red.rerun.clone()).or_else(|| {
        let signature = host.lacking.first().or(host.slowest.as_ref().map(|gap| &gap.signature))?;
        let CatalogueEntry { id, test, .. } = &fleet.catalogue[signature];
        Some(RerunCommand::new(&digest.header, &[]).for_case(test, id))
    })
}

/// Where that command must run.
pub fn rerun_place(host: &HostVerdict) -> &'static str {
    let mut cases = host.digest.iter().flat_map(|digest| &digest.red).cartesian_product(&host.red);
    let is_of_cluster = cases.any(|(case, shown)| case.stored.id == shown.id && case.is_own.is_some());
    if is_of_cluster { "on all ranks" } else { "on the host" }
}

/// In the largest unit of which it has two or more.
fn time_span(span: Duration) -> String {
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
    let (seconds, unit) = units.into_iter().find(|(seconds, _)| span.as_secs() >= 2 * seconds).unwrap_or((1, "second"));
    format!("{} {unit}s", (span.as_secs_f64() / seconds as f64 * 10.0).ceil() / 10.0)
}

fn why_excluded(exclusion: &Exclusion, host: &HostVerdict, fleet: &Fleet) -> String {
    match exclusion {
        Exclusion::Absent => "absent: it has no results".to_owned(),
        Exclusion::AbsentByCount(count) => {
            let (count, expected) = (counted(*count, "host"), fleet.expectation.count.unwrap_or_default());
            format!("{count} absent, of the {expected} that are expected; `--host-list` would name them")
        }
        Exclusion::Unreadable(file) => format!("its results cannot be read: {}", file.why),
        Exclusion::Incomplete => {
            let why = host.digest.as_ref().and_then(|digest| digest.header.why_incomplete()?.lines().next());
            format!("its results are incomplete: {}", why.unwrap_or_default())
        }
        Exclusion::Stale { age, newest } => format!(
            "its results are {} older than the newest, which {} measured at {}; `--max-age` allows {}",
            time_span(*age),
            newest.header.host,
            newest.header.started,
            time_span(fleet.expectation.max_age)
        ),
    }
}

/// Why a host is red, and then what else there is to say of it.
pub fn lines(host: &HostVerdict, fleet: &Fleet) -> Vec<String> {
    let (None, Some(digest)) = (&host.exclusion, &host.digest) else {
        return host.exclusion.iter().map(|exclusion| why_excluded(exclusion, host, fleet)).collect();
    };
    let first_red = host
        .red
        .iter()
        .filter(|_| digest.causes.is_empty())
        .map(|red| format!("{}: {}", red.id, red.reasons.first().map_or("", String::as_str)));
    let of_run = digest.causes.iter().cloned().chain(first_red).map(|cause| format!("its own run is red: {cause}"));
    let blameless = host
        .is_blameless
        .then(|| "it is not drained, since that lies with its software or with what many hosts share".to_owned());
    let lacking = host.lacking.first().map(|first| {
        let (count, id) = (counted(host.lacking.len(), "transfer"), &fleet.catalogue[first].id);
        format!("it has no comparable figure for {count} that most hosts measured, such as in {id}")
    });
    let uncompared = (host.gate == Gate::Error && host.red.is_none()).then(|| {
        if host.is_skipped {
            format!(
                "it could not be judged: fewer than {QUORUM} hosts are a {}; `--allow skipped` passes it",
                digest.model
            )
        } else {
            format!("nothing that it measured compares with {QUORUM} hosts' figures")
        }
    });
    let allowed = percent(fleet.expectation.tolerance);
    let slowness = host.slowness.as_ref().map(|slowness| match slowness {
        Slowness::Throughout { drop, gaps } => {
            let drop = percent(*drop);
            (format!("it is {drop} slower overall than the other hosts of its model; {allowed} is allowed"), &gaps[..])
        }
        Slowness::InSome { links, gaps } => {
            let shared = links.as_ref().map_or(String::new(), |links| format!(", all on {}", joined(links, ", ")));
            let (count, all) = (gaps.len(), counted(host.speeds.len(), "transfer"));
            (format!("it is more than {allowed} slower than the other hosts in {count} of {all}{shared}"), &gaps[..])
        }
        Slowness::WithinNoise { count, worst } => {
            let (count, worst) = (counted(*count, "transfer"), gap(worst, fleet));
            (
                format!("it is more than {allowed} slower in {count}, but healthy hosts differ that much; {worst}"),
                &[][..],
            )
        }
    });
    let (slowness, gaps) = slowness.unzip();
    let software = host
        .software
        .iter()
        .map(|change| format!("its {} is {}, where most hosts have {}", change.field, change.is, change.was));
    let facts = software.chain(digest.facts.iter().cloned());
    let gaps = gaps.into_iter().flatten().take(MOST_GAPS).map(|worst| gap(worst, fleet));
    of_run
        .clone()
        .take(1)
        .chain(blameless)
        .chain(of_run.skip(1))
        .chain(lacking)
        .chain(uncompared)
        .chain(slowness)
        .chain(facts)
        .chain(gaps)
        .collect()
}
