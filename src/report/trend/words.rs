//! The verdict on a history, as every format words it.

use crate::judge::trend::Trends;
use crate::model::counted;
use crate::report::explain::changes::state;
use crate::report::wording::{Headline, tally};

/// Each with what its count is followed by.
const STATES: [(&str, &str); 5] =
    [("fail", "red"), ("allowed", "allowed"), ("accepted", "accepted"), ("over", "over"), ("gain", "faster")];

/// `FAILED: 3 changes (1 red, 2 faster)`
pub fn headline(trends: &Trends) -> Headline {
    let count = |name| trends.changes.iter().filter(|change| state(change) == name).count();
    let counts = match trends.changes.len() {
        0 if trends.stopped.is_some() => String::new(),
        0 => "no change".to_owned(),
        all => format!("{} ({})", counted(all, "change"), tally(STATES.map(|(name, word)| (count(name), word)))),
    };
    Headline::new(trends.gate(), trends.stopped.as_deref(), trends.simulated, counts)
}
