//! The verdict on a history, as every format words it.

use crate::judge::trend::{TrendChange, Trends};
use crate::model::counted;
use crate::report::wording::{gate_word, tally, verdict_line};

/// Each with what its count is followed by.
const STATES: [(&str, &str); 5] =
    [("fail", "red"), ("allowed", "allowed"), ("accepted", "accepted"), ("over", "over"), ("gain", "faster")];

pub fn state(change: &TrendChange) -> &'static str {
    match change {
        _ if change.is_red => "fail",
        _ if change.is_open() => "allowed",
        _ if change.drop < 0.0 => "gain",
        _ if change.reason.is_some() => "accepted",
        _ => "over",
    }
}

/// `3 changes (1 red, 2 faster)`
pub fn counts(trends: &Trends) -> String {
    let count = |name| trends.changes.iter().filter(|change| state(change) == name).count();
    match trends.changes.len() {
        0 if trends.stopped.is_some() => String::new(),
        0 => "no change".to_owned(),
        all => format!("{} ({})", counted(all, "change"), tally(STATES.map(|(name, word)| (count(name), word)))),
    }
}

pub fn word(trends: &Trends) -> &'static str {
    if trends.stopped.is_some() { "INCOMPLETE" } else { gate_word(trends.gate()) }
}

pub fn outcome(trends: &Trends) -> String {
    verdict_line(word(trends), trends.simulated, &counts(trends))
}
