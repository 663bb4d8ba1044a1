//! What was found of a fleet's hosts, in words.

use itertools::Itertools;

use crate::judge::fleet::{FEWEST_HOSTS, Fleet, Gap, HostGroup, HostVerdict, Slowness};
use crate::model::units::percent;
use crate::model::verdict::Gate;
use crate::model::{counted, joined};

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
        None => "Absent or incomplete".to_owned(),
    }
}

/// Why its hosts were not compared, if they are too few.
pub fn too_small(group: &HostGroup) -> Option<String> {
    let count = counted(group.hosts.len(), "host");
    (group.model.is_some() && group.hosts.len() < FEWEST_HOSTS)
        .then(|| format!("the group is too small to compare: it has {count}, and needs {FEWEST_HOSTS}"))
}

fn gap(Gap { size, signature, usual }: &Gap, fleet: &Fleet) -> String {
    let (id, transfer) = &fleet.catalogue[signature];
    let [figure, median] =
        [usual.median + size, usual.median].map(|score| transfer.unit().show(transfer.unit().speed(score.exp())));
    let drop = percent(1.0 - size.exp());
    format!("{}: {figure} is {drop} slower than the {median} of {} hosts, in {id}", transfer.name(), usual.hosts)
}

fn absence(host: &HostVerdict, fleet: &Fleet) -> String {
    let Some(expected) = fleet.expectation.count.filter(|_| host.name.is_none()) else {
        return "absent: it has no results".to_owned();
    };
    let (count, found) =
        (counted(expected - fleet.hosts().flat_map(|own| &own.name).count(), "host"), fleet.digests().count());
    format!("{count} absent: {found} of the {expected} expected have results; `--host-list` would name them")
}

/// Why a host is red, and then what else there is to say of it.
pub fn lines(host: &HostVerdict, fleet: &Fleet) -> Vec<String> {
    let Some(digest) = &host.digest else { return vec![absence(host, fleet)] };
    if let Some(why) = digest.header.why_incomplete() {
        return vec![format!("its results are incomplete: {}", why.lines().next().unwrap_or(why))];
    }
    let first_red = digest
        .red
        .iter()
        .filter(|_| digest.causes.is_empty())
        .map(|red| format!("{}: {}", red.id, red.reasons.join("; ")));
    let own = digest.causes.iter().cloned().chain(first_red).map(|cause| format!("its own run is red: {cause}"));
    let lacking = host.lacking.first().map(|first| {
        let (count, id) = (counted(host.lacking.len(), "transfer"), &fleet.catalogue[first].0);
        format!("it has no comparable figure for {count} that most hosts measured, such as in {id}")
    });
    let uncompared = (host.gate == Gate::Error && digest.red.is_none())
        .then(|| format!("nothing that it measured compares with {FEWEST_HOSTS} hosts' figures"));
    let allowed = percent(fleet.expectation.tolerance);
    let slowness = host.slowness.as_ref().map(|slowness| match slowness {
        Slowness::Throughout { drop, gaps } => {
            (format!("{} slower than its model's median throughout; {allowed} is allowed", percent(*drop)), &gaps[..])
        }
        Slowness::InSome { count, links, gaps } => {
            let shared = links.as_ref().map_or(String::new(), |links| format!(", all on {}", joined(links, ", ")));
            let all = counted(host.speeds.len(), "transfer");
            (format!("{count} of {all} over {allowed} slower than its model's median{shared}"), &gaps[..])
        }
        Slowness::WithinNoise { count, worst } => {
            let (count, worst) = (counted(*count, "transfer"), gap(worst, fleet));
            (format!("{count} over the tolerance, but within how much hosts differ; the worst is {worst}"), &[][..])
        }
    });
    let (slowness, gaps) = slowness.unzip();
    let software =
        host.software.iter().map(|own| format!("its {} is {}, where most hosts have {}", own.field, own.is, own.was));
    let facts = software.chain(digest.facts.iter().cloned()).map(|fact| format!("fact: {fact}"));
    let gaps = gaps.into_iter().flatten().map(|own| gap(own, fleet));
    own.chain(lacking).chain(uncompared).chain(slowness).chain(facts).chain(gaps).collect()
}
