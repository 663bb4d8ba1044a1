//! Opens a history, and lets each reader and writer take its turn.
//!
//! The file keeps SQLite's rollback journal, and not its write-ahead log. So it is one file at rest, which can be
//! copied and read without write permission.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::diagnostic::Diagnostic;
use crate::input;
use crate::model::signals::Signals;

const FORMAT: u32 = 1;
const APPLICATION_ID: u32 = u32::from_be_bytes(*b"TBsu");
/// Where SQLite's header has `user_version` and `application_id`, and how long it is.
const FORMAT_AT: usize = 60;
const APPLICATION_ID_AT: usize = 68;
const HEADER_BYTES: u64 = 100;
/// SQLite waits this long for a lock, and then we look at the deadline and at signals.
const ONE_WAIT: Duration = Duration::from_millis(500);

/// How long to wait for other processes.
pub struct Patience {
    pub wait: Duration,
    /// A signal ends the wait early.
    pub signals: Signals,
}

pub struct HistoryFile {
    connection: Connection,
    path: PathBuf,
    patience: Patience,
}

/// What the tables hold makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Damage(pub String);

fn check_format(path: &Path, format: u32) -> Result<(), Diagnostic> {
    let message =
        format!("{}: this file has format {format}, and this tb-suite reads up to format {FORMAT}", path.display());
    if format == FORMAT { Ok(()) } else { Err(Diagnostic::new(message, "upgrade tb-suite")) }
}

fn code_of(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code)
}

impl HistoryFile {
    /// Whether there is a history at `path`. Any other file is refused here, because SQLite may write to a database
    /// that it only opens, to finish another program's transaction.
    pub fn exists(path: &Path) -> Result<bool, Diagnostic> {
        let name = path.display();
        let foreign = |what: &str| {
            Diagnostic::new(format!("{name} is {what}"), "name a history, or a path where there is no file yet")
        };
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(foreign("not a regular file"));
        }
        let mut header = Vec::new();
        match File::open(path).and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut header)) {
            Ok(0) => return Ok(false),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            Err(error) => return Err(input::unreadable(path, error)),
        }
        let number = |at: usize| header.get(at..)?.first_chunk().copied().map(u32::from_be_bytes);
        match (header.starts_with(b"SQLite format 3\0"), number(APPLICATION_ID_AT), number(FORMAT_AT)) {
            (true, Some(APPLICATION_ID), Some(format)) => check_format(path, format).map(|()| true),
            (true, Some(_), _) => Err(foreign("an SQLite database of another program, and not a history")),
            _ => Err(foreign("not a history of tb-suite")),
        }
    }

    fn connect(path: &Path, flags: OpenFlags, patience: Patience) -> Result<Self> {
        // SQLite gives a meaning to some relative names, such as `:memory:`.
        let failed = || format!("cannot open {}", path.display());
        let absolute = std::path::absolute(path).with_context(failed)?;
        let connection = Connection::open_with_flags(absolute, flags).with_context(failed)?;
        connection.busy_timeout(ONE_WAIT)?;
        Ok(Self { connection, path: path.to_owned(), patience })
    }

    /// `None` if nothing was ever stored there.
    pub fn open(path: &Path, patience: Patience) -> Result<Option<Self>> {
        if !Self::exists(path)? {
            return Ok(None);
        }
        let mut file = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, patience)?;
        // Undoing a killed writer's work may leave the file empty again.
        Ok(file.read(Self::has_tables)?.then_some(file))
    }

    pub fn open_or_create(path: &Path, patience: Patience) -> Result<Self> {
        if !Self::exists(path)? {
            let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            made.with_context(|| format!("cannot create {}", path.display()))?;
        }
        let mut file =
            Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE, patience)?;
        // Apart from the first results, so that the header is the first thing to reach the file.
        file.write(|transaction| {
            if !Self::has_tables(transaction)? {
                transaction.execute_batch(include_str!("tables.sql"))?;
                transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
                transaction.pragma_update(None, "user_version", FORMAT)?;
            }
            Ok(())
        })?;
        Ok(file)
    }

    fn has_tables(transaction: &Transaction<'_>) -> Result<bool> {
        Ok(transaction.query_row("SELECT count(*) > 0 FROM sqlite_schema", [], |row| row.get(0))?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writers wait until `work` is done, so it should not take long.
    pub(super) fn read<T>(&mut self, work: impl FnMut(&Transaction<'_>) -> Result<T>) -> Result<T> {
        self.in_turn(TransactionBehavior::Deferred, work).map_err(|error| self.explained(error, "read"))
    }

    /// All of `work` is stored, or none of it.
    pub(super) fn write<T>(&mut self, work: impl FnMut(&Transaction<'_>) -> Result<T>) -> Result<T> {
        self.in_turn(TransactionBehavior::Immediate, work).map_err(|error| self.explained(error, "write"))
    }

    fn in_turn<T>(
        &mut self,
        behavior: TransactionBehavior,
        mut work: impl FnMut(&Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = || {
            self.connection.pragma_update(None, "synchronous", "EXTRA")?;
            let transaction = self.connection.transaction_with_behavior(behavior)?;
            // A later release may have converted the file while we waited.
            match transaction.pragma_query_value(None, "user_version", |row| row.get(0))? {
                0 => {}
                format => check_format(&self.path, format)?,
            }
            let outcome = work(&transaction)?;
            transaction.commit()?;
            Ok(outcome)
        };
        let began = Instant::now();
        loop {
            match attempt() {
                Err(error) if code_of(&error) == Some(ErrorCode::DatabaseBusy) => self.patience.signals.check()?,
                outcome => return outcome,
            }
            let wait = humantime::format_duration(self.patience.wait);
            ensure!(began.elapsed() < self.patience.wait, "it stayed locked for {wait}; `--wait` allows more");
        }
    }

    fn explained(&self, error: anyhow::Error, verb: &str) -> anyhow::Error {
        let name = self.path.display();
        let is_damage = match code_of(&error) {
            Some(code) => matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown),
            None => error.is::<Damage>() || error.is::<serde_json::Error>() || error.is::<rusqlite::Error>(),
        };
        if is_damage {
            Diagnostic::new(
                format!("{name} is damaged: {error}"),
                "restore it from a copy, or add the results to a new file",
            )
            .into()
        } else if error.is::<Diagnostic>() {
            error
        } else if code_of(&error).is_some() {
            anyhow!("cannot {verb} {name}, which is as it was: {error}")
        } else {
            error.context(format!("cannot {verb} {name}"))
        }
    }

    /// A rehearsal must never become the level of real hardware, nor the other way round.
    pub(super) fn check_kind(transaction: &Transaction<'_>, path: &Path, simulated: bool) -> Result<()> {
        let other = transaction
            .prepare("SELECT 1 FROM (SELECT simulated FROM results LIMIT 1) WHERE simulated != ?")?
            .exists([simulated])?;
        if other {
            let [these, those] = if simulated { ["simulated", "measured"] } else { ["measured", "simulated"] };
            let message = format!("{} holds {those} results, and these are {these}", path.display());
            bail!(Diagnostic::new(message, "keep simulated results in a history of their own"));
        }
        Ok(())
    }
}
