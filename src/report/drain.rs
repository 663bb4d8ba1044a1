//! The hosts to take out of service, as `fleet` and a run of several ranks name them.

use super::wording::at_most;
use crate::diagnostic::printable;
use crate::model::joined;

pub const DRAIN_NAME: &str = "drain.txt";

/// Scripts read them, and a name comes from a file, so whatever is no plain name is quoted as for a shell.
pub fn words(hosts: Vec<&str>) -> impl Iterator<Item = String> {
    hosts.into_iter().filter_map(|name| shlex::try_quote(&printable(name)).map(String::from).ok())
}

pub fn file(hosts: Vec<&str>) -> Vec<u8> {
    joined(words(hosts).map(|name| name + "\n"), "").into_bytes()
}

pub fn log_line(hosts: Vec<&str>, most: usize) -> Option<String> {
    let names = at_most(words(hosts), most, |rest| format!("and {rest} more"));
    (!names.is_empty()).then(|| format!("drain: {}", names.join(" ")))
}

/// One line for the top of a summary, or none.
pub fn warning(hosts: Vec<&str>) -> Vec<String> {
    Vec::from_iter((!hosts.is_empty()).then(|| format!("Drain: {}", hosts.join(" "))))
}
