//! What there is to say of a baseline as a whole.

use itertools::Itertools;

use super::phrases::went;
use crate::figures::Header;
use crate::figures::Reference;
use crate::judge::Policy;
use crate::judge::evidence::ENOUGH;
use crate::model::identity::software_differences;
use crate::model::{counted, joined_briefly};

pub fn software_changes(Reference { cases, .. }: &Reference, header: &Header) -> Vec<String> {
    let changes = cases
        .values()
        .map(|case| &case.provenance.software)
        .unique()
        .flat_map(|was| software_differences(was, &header.software));
    // A page has room for only the first above its causes.
    let changes =
        changes.sorted().dedup().sorted_by_key(|change| (change.field != "rocm", change.field.ends_with(" library")));
    changes.map(|change| format!("since the baseline, {}", went(&change))).collect()
}

pub fn path(policy: &Policy) -> String {
    policy.yardstick.as_ref().map_or(String::new(), |yardstick| yardstick.path.display().to_string())
}

/// A container's random name leads to other hosts' figures, which are a much weaker test than the host's own.
pub fn warning(Reference { hosts, .. }: &Reference, policy: &Policy, host: &String) -> Option<String> {
    let path = path(policy);
    if policy.history().is_some_and(|history| history.is_first_run) {
        return Some(format!("{path} has no results of this hardware, so every case is new, and a loss goes unseen"));
    }
    (!hosts.contains(host)).then(|| {
        format!(
            "{path} has no entry for `{host}`, so it is compared with other hosts of its model, and a loss may go unseen. \
             If it is there under another name, pass `--host NAME`"
        )
    })
}

/// Whose figures they are, and how old.
fn origin(Reference { cases, hosts }: &Reference, policy: &Policy, host: &String) -> Option<String> {
    let path = path(policy);
    if policy.history().is_some() {
        let whose = if hosts.contains(host) { "this host".to_owned() } else { joined_briefly(hosts.iter(), ", ") };
        return (!cases.is_empty()).then(|| format!("the baseline is the present level of {whose} in {path}"));
    }
    let whose = match hosts.as_slice() {
        [only] if only == host => "this host's own entry".to_owned(),
        _ => format!("the entries of {}", joined_briefly(hosts.iter(), ", ")),
    };
    let day = |date: &str| humantime::parse_rfc3339(&format!("{date}T00:00:00Z")).ok();
    let oldest = cases.values().map(|case| case.provenance.date.as_str()).min().unwrap_or("");
    let age = day(&policy.today).zip(day(oldest)).and_then(|(today, then)| today.duration_since(then).ok());
    let age = age.map_or(String::new(), |age| format!(", {} old", counted(age.as_secs() as usize / 86_400, "day")));
    Some(format!("baseline {path}: {whose}, recorded {oldest}{age}"))
}

pub fn notes(reference: &Reference, policy: &Policy, header: &Header) -> Vec<String> {
    let few = format!("fewer than {ENOUGH} attempts");
    let doubt = if policy.history().is_some() {
        format!("the level of some cases rests on {few}, so it may be off by their noise")
    } else {
        format!("the baseline has {few} of some cases, so their noise is estimated from this run")
    };
    let thin = reference.cases.values().any(|case| case.attempts() < ENOUGH).then_some(doubt);
    origin(reference, policy, &header.host).into_iter().chain(software_changes(reference, header)).chain(thin).collect()
}
