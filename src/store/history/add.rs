//! Stores the figures of one record.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use rusqlite::{OptionalExtension, Transaction, params};

use super::catalogue::CaseDefinition;
use super::file::HistoryFile;
use super::waivers;
use crate::figures::{Figures, Header, RunFigures};
use crate::model::case::Run;

/// The median and the fast figure, by the id of the transfer and the number of the attempt.
type FigureRows = BTreeMap<(i64, i64), (f64, f64)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Addition {
    Added,
    AlreadyThere,
}

/// The id of the row of `table` that holds this JSON, which is added if there is none.
fn interned(transaction: &Transaction<'_>, table: &str, value: &impl serde::Serialize) -> Result<i64> {
    let json = serde_json::to_string(value)?;
    transaction.execute(&format!("INSERT OR IGNORE INTO {table} (json) VALUES (?)"), [&json])?;
    Ok(transaction.query_row(&format!("SELECT id FROM {table} WHERE json = ?"), [&json], |row| row.get(0))?)
}

/// The id of the case, and those of its transfers in their order.
fn case_ids(transaction: &Transaction<'_>, run: &Run, method: u32) -> Result<(i64, Vec<i64>)> {
    let json = serde_json::to_string(&CaseDefinition::of(run, method))?;
    let mut find = transaction.prepare_cached("SELECT id FROM cases WHERE name = ? AND json = ?")?;
    let case = match find.query_row([&run.id, &json], |row| row.get(0)).optional()? {
        Some(case) => case,
        None => {
            let mut insert = transaction.prepare_cached("INSERT INTO cases (name, path, json) VALUES (?, ?, ?)")?;
            let case = insert.insert([&run.id, &run.test.path, &json])?;
            let mut insert = transaction
                .prepare_cached("INSERT INTO transfers (case_id, position, name, unit) VALUES (?, ?, ?, ?)")?;
            for (position, transfer) in (0..).zip(&run.transfers) {
                insert.execute(params![case, position, transfer.name(), transfer.unit().symbol()])?;
            }
            case
        }
    };
    let mut list = transaction.prepare_cached("SELECT id FROM transfers WHERE case_id = ? ORDER BY position")?;
    let transfers = list.query_map([case], |row| row.get(0))?.collect::<Result<_, _>>()?;
    Ok((case, transfers))
}

/// The stored results that `figures` belong to, if some from the same second contradict none of them. `judge` writes
/// the same measurement again, perhaps in part, and that must count once.
fn same_measurement(transaction: &Transaction<'_>, key: ResultKey<'_>, figures: &FigureRows) -> Result<Option<i64>> {
    let mut candidates = transaction.prepare(
        "SELECT id FROM results WHERE host = ? AND started = ? AND machine_id = ? AND software_id = ? ORDER BY id",
    )?;
    let mut stored =
        transaction.prepare("SELECT transfer_id, attempt, median, fast FROM figures WHERE result_id = ?")?;
    let mut agreeing = Vec::new();
    for result in candidates.query_map(key, |row| row.get(0))? {
        let result: i64 = result?;
        let rows = stored.query_map([result], |row| Ok(((row.get(0)?, row.get(1)?), (row.get(2)?, row.get(3)?))))?;
        let rows: FigureRows = rows.collect::<Result<_, _>>()?;
        if rows.iter().all(|(key, theirs)| figures.get(key).is_none_or(|stored| stored == theirs)) {
            agreeing.push((rows.keys().filter(|key| figures.contains_key(key)).count(), result));
        }
    }
    Ok(agreeing.into_iter().max().map(|(_, result)| result))
}

/// The host, the start, and the ids of the machine and the software.
type ResultKey<'a> = (&'a str, &'a str, i64, i64);

fn store(transaction: &Transaction<'_>, table: &Figures, started: &str, is_fresh: bool) -> Result<Addition> {
    let Header { host, label, simulated, method, machine, software, .. } = &table.header;
    let (mut rows, mut paths) = (FigureRows::new(), Vec::new());
    for RunFigures { run, columns, .. } in table.measured() {
        let (case, transfers) = case_ids(transaction, run, *method)?;
        paths.push((&run.test.path, case));
        for (transfer, column) in transfers.into_iter().zip(columns) {
            let rounds = (1..).zip(column.iter().filter(|figure| figure.has_vote()));
            // Only the skew of two clocks can be 0, and that has no logarithm.
            let positive = rounds.filter(|(_, figure)| figure.median.min(figure.fast) > 0.0);
            rows.extend(positive.map(|(number, figure)| ((transfer, number), (figure.median, figure.fast))));
        }
    }
    // Hosts of one kind then share a row.
    let mut machine = machine.clone();
    machine.hosts.iter_mut().for_each(|host| (host.name, host.software) = Default::default());
    let (machine, software) =
        (interned(transaction, "machines", &machine)?, interned(transaction, "software", software)?);
    let result = match same_measurement(transaction, (host, started, machine, software), &rows)?.filter(|_| !is_fresh) {
        Some(result) => result,
        None => transaction
            .prepare("INSERT INTO results (host, started, label, simulated, machine_id, software_id) VALUES (?, ?, ?, ?, ?, ?)")?
            .insert(params![host, started, label, simulated, machine, software])?,
    };
    let (mut insert, mut added) = (transaction.prepare("INSERT OR IGNORE INTO figures VALUES (?, ?, ?, ?, ?)")?, 0);
    for ((transfer, attempt), (median, fast)) in rows {
        added += insert.execute((result, transfer, attempt, median, fast))?;
    }
    if added == 0 {
        return Ok(Addition::AlreadyThere);
    }
    let mut update = transaction.prepare("UPDATE cases SET path = ?1 WHERE id = ?2 AND path != ?1")?;
    paths.into_iter().try_for_each(|path| update.execute(path).map(drop))?;
    Ok(Addition::Added)
}

impl HistoryFile {
    /// The caller has made sure that the table is complete and verified, and holds figures and no corruption. One
    /// that `is_fresh` was just measured, and so cannot be there already.
    pub fn add(&mut self, table: &Figures, is_fresh: bool) -> Result<Addition> {
        let started = UNIX_EPOCH + table.header.start_time().context("`started` is not a time")?;
        let (started, path) = (humantime::format_rfc3339_seconds(started).to_string(), self.path().to_owned());
        self.write(|transaction| {
            Self::check_kind(transaction, &path, table.header.simulated)?;
            // What was just measured came last, whatever the clock has done since the night before.
            let query = "SELECT max(started) FROM results WHERE host = ?";
            let last: Option<String> = transaction.query_row(query, [&table.header.host], |row| row.get(0))?;
            let started = last.filter(|last| is_fresh && *last > started).unwrap_or(started.clone());
            let addition = store(transaction, table, &started, is_fresh)?;
            waivers::store(transaction, &table.header, &started).map(|()| addition)
        })
    }
}
