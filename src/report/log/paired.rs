//! The lines of the log that only a run with a reference has.

use crate::report::results::{PairedResults, Results};

/// The reference, and then what differs.
pub fn differences(results: &Results) -> Vec<String> {
    let reference = results.header.against.iter().map(|reference| format!("Against:  {}", reference.side.join(", ")));
    let differences = results.paired.iter().flat_map(PairedResults::differences_or_none);
    reference.chain(differences.map(|line| format!("          {line}"))).collect()
}

pub fn sensitivity(results: &Results) -> Vec<String> {
    results.paired.iter().flat_map(|paired| &paired.sensitivity).map(|line| format!("Note:     {line}")).collect()
}

pub fn changes(results: &Results) -> Vec<String> {
    results.paired.iter().flat_map(|paired| &paired.changes).map(|line| format!("    {line}")).collect()
}
