//! What `fleet` writes.

use std::cmp::Reverse;

use itertools::Itertools;

use super::drain;
use super::explain::hosts::{lines, model, rerun, too_small};
use super::junit_xml::{TestCase, TestSuite};
use super::outcome::{Account, Headline, Outcome};
use super::wording::tally;
use crate::diagnostic::printable;
use crate::judge::fleet::{Exclusion, Fleet, HostGroup, HostVerdict};
use crate::model::verdict::Gate;
use crate::model::{counted, joined};

/// At the top of the page and in the summary.
pub const MOST_HOSTS_EXPLAINED: usize = 20;
const MOST_LINES_OF_A_HOST: usize = 4;

pub fn verdict(host: &HostVerdict) -> &'static str {
    match host.gate {
        Gate::Failure => "fail",
        Gate::Error => "error",
        Gate::Green if host.is_skipped => "skipped",
        Gate::Green => "pass",
    }
}

pub fn headline(fleet: &Fleet) -> Headline {
    let count = |name| (fleet.hosts().filter(|host| verdict(host) == name).count(), name);
    let counts = tally(["fail", "error", "pass", "skipped"].map(count));
    let simulated = fleet.digests().any(|digest| digest.header.simulated);
    Headline::new(fleet.gate(), fleet.stopped.as_deref(), simulated, counts)
}

pub fn title(group: &HostGroup) -> String {
    let size = too_small(group).unwrap_or_else(|| counted(group.hosts.len(), "host"));
    if group.hosts.iter().all(|host| host.name.is_some()) { format!("{}: {size}", model(group)) } else { model(group) }
}

pub fn name(host: &HostVerdict) -> String {
    printable(match (&host.name, &host.exclusion) {
        (Some(name), _) => name,
        (None, Some(Exclusion::Unreadable(file))) => &file.path,
        (None, _) => "absent hosts",
    })
}

/// A title for a red host, the first few lines below it, and the command that measures it again.
pub fn explanation(host: &HostVerdict, fleet: &Fleet) -> Account {
    let mut lines = lines(host, fleet).into_iter();
    let title = joined(host.name.clone().into_iter().chain(lines.next()), ": ");
    let command = rerun(host, fleet).map(|command| ("rerun", command));
    Account { title, lines: lines.take(MOST_LINES_OF_A_HOST).collect(), command, waiver: None }
}

/// Whether its own run failed for more than speed, as for corrupt data.
pub fn has_fault(host: &HostVerdict) -> bool {
    host.digest.iter().flat_map(|digest| &digest.red).any(|red| red.is_flawed && red.stored.gate == Gate::Failure)
}

/// Those with a fault first, and then the slowest. Absent hosts come last, since there is least to say of them.
pub fn red_hosts(fleet: &Fleet) -> Vec<&HostVerdict> {
    let rank = |host: &HostVerdict| {
        let is_absent = matches!(host.exclusion, Some(Exclusion::Absent));
        (!has_fault(host), is_absent, host.exclusion.is_some(), Reverse(host.gate))
    };
    let speed = |host: &HostVerdict| host.speeds.first().copied().unwrap_or(0.0);
    let red = fleet.hosts().filter(|host| host.gate != Gate::Green);
    red.sorted_by(|a, b| rank(a).cmp(&rank(b)).then(speed(a).total_cmp(&speed(b)))).collect()
}

fn test_case(host: &HostVerdict, group: &HostGroup, fleet: &Fleet) -> TestCase {
    let lines = lines(host, fleet);
    let message = if host.is_skipped { too_small(group) } else { lines.first().cloned() };
    let case = TestCase { output: lines.clone(), ..TestCase::new("fleet", &name(host)) };
    case.with_verdict(host.gate, verdict(host), &message.unwrap_or_default(), lines)
}

pub fn outcome(fleet: &Fleet) -> Outcome {
    let causes = red_hosts(fleet).into_iter().take(MOST_HOSTS_EXPLAINED).map(|host| explanation(host, fleet));
    let suites = fleet.groups.iter().map(|group| {
        TestSuite::new(&model(group), group.hosts.iter().map(|host| test_case(host, group, fleet)).collect())
    });
    Outcome {
        headline: headline(fleet),
        warnings: drain::warning(fleet.to_drain()),
        causes: causes.collect(),
        suites: suites.collect(),
    }
}
