//! Stores what someone accepted, and why.

use anyhow::Result;

use super::file::HistoryFile;
use crate::figures::timeline::DropAccepted;

/// These cases begin anew with these results.
pub struct CasesAccepted {
    pub result_id: i64,
    pub case_ids: Vec<i64>,
}

#[derive(Default)]
pub struct Acceptance<'a> {
    /// RFC 3339, in UTC.
    pub time: String,
    /// The id of a change, or filters of cases.
    pub subject: String,
    pub reason: &'a str,
    pub drops: Vec<DropAccepted<'a>>,
    pub cases: Vec<CasesAccepted>,
}

impl HistoryFile {
    pub fn accept(&mut self, Acceptance { time, subject, reason, drops, cases }: &Acceptance<'_>) -> Result<()> {
        self.write(|transaction| {
            let mut insert =
                transaction.prepare("INSERT INTO acceptances (accepted, subject, reason) VALUES (?, ?, ?)")?;
            let id = insert.insert((time, subject, reason))?;
            let mut insert = transaction.prepare("INSERT INTO accepted_drops VALUES (?, ?, ?, ?, ?, ?)")?;
            for DropAccepted { host, transfer_id, earliest, latest, share } in drops {
                insert.execute((id, host, transfer_id, earliest, latest, share))?;
            }
            let mut insert = transaction.prepare("INSERT INTO accepted_cases VALUES (?, ?, ?)")?;
            for CasesAccepted { result_id, case_ids } in cases {
                case_ids.iter().try_for_each(|case| insert.execute((id, result_id, case)).map(drop))?;
            }
            Ok(())
        })
    }
}
