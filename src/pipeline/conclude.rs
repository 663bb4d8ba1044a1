//! Facts, then opinions, then words.

use crate::judge::{self, Policy, blame};
use crate::record::Record;
use crate::report::join;
use crate::report::results::Results;

/// A record as far as it got, what it is judged by, and the error that cut it short.
pub struct Ending {
    pub record: Record,
    pub policy: Policy,
    pub error: Option<anyhow::Error>,
}

/// An error before the first attempt. Even that is reported with all that was known by then.
pub struct Stopped {
    record: Box<Record>,
    pub error: anyhow::Error,
}

pub type Early<T> = Result<T, Stopped>;

impl Record {
    pub fn ended_by(&self, error: impl Into<anyhow::Error>) -> Stopped {
        Stopped { record: self.clone().into(), error: error.into() }
    }
}

impl From<Stopped> for Ending {
    fn from(Stopped { record, error }: Stopped) -> Self {
        Self { record: *record, policy: Policy::default(), error: Some(error) }
    }
}

/// The verdicts on a record as it stands, ready for any report.
pub fn conclude(record: &Record, policy: &Policy) -> Results {
    let table = record.figures();
    let verdicts = judge::judge(&table, policy, false);
    join::results(record, &table, &verdicts, &blame::find(&table, &verdicts.cases), policy)
}
