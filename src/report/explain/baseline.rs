//! What there is to say of a baseline as a whole.

use itertools::Itertools;

use super::phrases::went;
use crate::baseline::{ENOUGH_ATTEMPTS, Reference};
use crate::model::identity::software_differences;
use crate::model::{counted, joined_briefly};
use crate::record::Header;

pub fn software_changes(Reference { cases, .. }: &Reference, header: &Header) -> Vec<String> {
    let changes =
        cases.values().map(|case| &case.software).unique().flat_map(|was| software_differences(was, &header.software));
    changes.sorted().dedup().map(|change| format!("since the baseline, {}", went(&change))).collect()
}

/// Other hosts' figures are a much weaker test than the host's own, and a container's random name leads to them.
pub fn fallback_warning(Reference { hosts, .. }: &Reference, path: &str, header: &Header) -> Option<String> {
    (!hosts.contains(&header.host)).then(|| {
        format!(
            "{path} has no entry for `{}`, so it is compared with other hosts of its model, and a loss may go unseen. \
             If it is there under another name, pass `--host NAME`",
            header.host
        )
    })
}

/// With a container's random name, every run would be the first.
pub fn empty_history_warning(Reference { cases, .. }: &Reference, path: &str, header: &Header) -> Option<String> {
    cases.is_empty().then(|| {
        format!(
            "{path} has no results of `{}` with this hardware, so every case is new, and a loss goes unseen. \
             If it is there under another name, pass `--host NAME`",
            header.host
        )
    })
}

pub fn history_notes(reference: &Reference, path: &str, header: &Header) -> Vec<String> {
    let first = (!reference.cases.is_empty()).then(|| format!("the baseline is this host's present level in {path}"));
    let thin = reference.cases.values().any(|case| case.attempts() < ENOUGH_ATTEMPTS).then(|| {
        format!(
            "the level of some cases rests on fewer than {ENOUGH_ATTEMPTS} attempts, so it may be off by their noise"
        )
    });
    first.into_iter().chain(software_changes(reference, header)).chain(thin).collect()
}

/// `today` is `YYYY-MM-DD`.
pub fn notes(
    reference @ Reference { cases, hosts }: &Reference,
    path: &str,
    header: &Header,
    today: &str,
) -> Vec<String> {
    let whose = match hosts.as_slice() {
        [own] if *own == header.host => "this host's own entry".to_owned(),
        _ => format!("the entries of {}", joined_briefly(hosts.iter(), ", ")),
    };
    let day = |date: &str| humantime::parse_rfc3339(&format!("{date}T00:00:00Z")).ok();
    let oldest = cases.values().map(|case| case.date.as_str()).min().unwrap_or("");
    let age = day(today).zip(day(oldest)).and_then(|(today, then)| today.duration_since(then).ok());
    let age = age.map_or(String::new(), |age| format!(", {} old", counted(age.as_secs() as usize / 86_400, "day")));
    let thin = cases.values().any(|case| case.attempts() < ENOUGH_ATTEMPTS).then(|| {
        format!("the baseline has fewer than {ENOUGH_ATTEMPTS} attempts of some cases, so their noise is estimated from this run")
    });
    let first = format!("baseline {path}: {whose}, recorded {oldest}{age}");
    [first].into_iter().chain(software_changes(reference, header)).chain(thin).collect()
}
