//! The waivers of each host's latest results. Their table is made when the first is stored, so a file may lack it.

use anyhow::Result;
use rusqlite::{OptionalExtension, Transaction};

use crate::figures::Header;
use crate::model::waiver::Waiver;

fn has_table(transaction: &Transaction<'_>) -> Result<bool> {
    Ok(transaction.prepare_cached("SELECT 1 FROM sqlite_schema WHERE name = 'waivers'")?.exists([])?)
}

/// Results that started at `started` have just been stored.
pub fn store(transaction: &Transaction<'_>, Header { host, waivers, .. }: &Header, started: &str) -> Result<()> {
    let later = "SELECT 1 FROM results WHERE host = ? AND started > ?";
    if transaction.prepare(later)?.exists([host, started])? || (waivers.is_empty() && !has_table(transaction)?) {
        return Ok(());
    }
    transaction.execute("CREATE TABLE IF NOT EXISTS waivers (host TEXT PRIMARY KEY, json TEXT NOT NULL)", [])?;
    transaction.execute("INSERT OR REPLACE INTO waivers VALUES (?, ?)", [host, &serde_json::to_string(waivers)?])?;
    Ok(())
}

pub fn of_host(transaction: &Transaction<'_>, host: &str) -> Result<Vec<Waiver>> {
    if !has_table(transaction)? {
        return Ok(Vec::new());
    }
    let query = "SELECT json FROM waivers WHERE host = ?";
    let json: Option<String> = transaction.query_row(query, [host], |row| row.get(0)).optional()?;
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
}
