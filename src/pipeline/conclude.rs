//! Facts, then opinions, then words.

use crate::figures;
use crate::judge::{self, Policy, causes};
use crate::record::Record;
use crate::report::join;
use crate::report::results::Results;

/// The verdicts on a record as it stands, ready for any report.
pub fn conclude(record: &Record, policy: &Policy) -> Results {
    let figures = figures::of(record);
    let verdicts = judge::judge(record, &figures, policy, false);
    let causes = causes::find(record, &figures, &verdicts.cases);
    join::results(record, &verdicts, &causes, policy)
}
