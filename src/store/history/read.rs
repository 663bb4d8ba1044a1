//! Reads a history, one host at a time, so that no writer waits for a whole pool.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Transaction;
use serde::de::DeserializeOwned;

use super::assemble::{StoredNight, timelines};
use super::catalogue::CaseCatalogue;
use super::file::{Damage, HistoryFile};
use super::waivers;
use crate::figures::timeline::{Allowance, Night, Timeline, place_among};
use crate::model::hardware::HardwareModel;
use crate::model::machine::{Machine, Software};

/// How much of a host to read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extent<'a> {
    /// Only results that started no later.
    pub until: Option<&'a str>,
    pub has_attempts: bool,
}

/// What hosts share is read once.
#[derive(Default)]
struct SharedRows {
    catalogue: CaseCatalogue,
    machines: HashMap<i64, (Arc<Machine>, Arc<HardwareModel>)>,
    software: HashMap<i64, Arc<Software>>,
}

fn cached<T: DeserializeOwned, U: Clone>(
    cache: &mut HashMap<i64, U>,
    (transaction, table, id): (&Transaction<'_>, &str, i64),
    convert: impl FnOnce(T) -> U,
) -> Result<U> {
    Ok(match cache.entry(id) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(place) => {
            let query = format!("SELECT json FROM {table} WHERE id = ?");
            let json: String = transaction.query_row(&query, [id], |row| row.get(0))?;
            place.insert(convert(serde_json::from_str(&json)?)).clone()
        }
    })
}

fn allowances(transaction: &Transaction<'_>, host: &str) -> Result<HashMap<i64, Vec<Allowance>>> {
    let mut query = transaction.prepare(
        "SELECT transfer_id, earliest, latest, share, reason FROM accepted_drops \
         JOIN acceptances ON id = acceptance_id WHERE host = ? ORDER BY id",
    )?;
    let rows = query.query_map([host], |row| {
        let (transfer, earliest, latest, share, reason) = row.try_into()?;
        Ok((transfer, Allowance { earliest, latest, share, reason }))
    })?;
    Ok(rows.process_results(|rows| rows.into_group_map())?)
}

impl SharedRows {
    fn nights(&mut self, transaction: &Transaction<'_>, host: &str, until: Option<&str>) -> Result<Vec<StoredNight>> {
        self.catalogue.catch_up(transaction)?;
        let mut results = transaction.prepare(
            "SELECT id, started, label, machine_id, software_id FROM results \
             WHERE host = ?1 AND (?2 IS NULL OR started <= ?2) ORDER BY started, id",
        )?;
        let mut figures = transaction
            .prepare("SELECT transfer_id, median, fast FROM figures WHERE result_id = ? ORDER BY transfer_id")?;
        let mut restarts = transaction.prepare(
            "SELECT case_id, reason FROM accepted_cases JOIN acceptances ON id = acceptance_id WHERE result_id = ?",
        )?;
        let mut nights = Vec::new();
        for row in results.query_map((host, until), |row| <(i64, String, Option<String>, i64, i64)>::try_from(row))? {
            let (id, started, label, machine, software) = row?;
            let time = humantime::parse_rfc3339(&started).map_err(|_| Damage(format!("`{started}` is not a time")))?;
            let (machine, model) = cached(&mut self.machines, (transaction, "machines", machine), |machine| {
                let model = HardwareModel::of(&machine);
                (Arc::new(machine), Arc::new(model))
            })?;
            let software = cached(&mut self.software, (transaction, "software", software), Arc::new)?;
            let figures: Vec<(i64, f64, f64)> = figures.query_map([id], |row| row.try_into())?.try_collect()?;
            if let Some((transfer, ..)) = figures.iter().find(|(id, ..)| !self.catalogue.of_transfer.contains_key(id)) {
                return Err(Damage(format!("it has figures of the transfer {transfer}, but no such transfer")).into());
            }
            let restarts = restarts.query_map([id], |row| row.try_into())?.try_collect()?;
            let night =
                Night { id, started, seconds: time.duration_since(UNIX_EPOCH)?.as_secs(), label, machine, software };
            nights.push(StoredNight { night, model, figures, restarts });
        }
        Ok(nights)
    }
}

impl HistoryFile {
    /// For each host, one for each kind of hardware that it has had, oldest first.
    pub fn timelines(&mut self, hosts: &[String], extent: Extent<'_>) -> Result<Vec<Timeline>> {
        let (mut shared, mut all) = (SharedRows::default(), Vec::new());
        for host in hosts {
            let (nights, allowances, waivers) = self.read(|transaction| {
                let nights = shared.nights(transaction, host, extent.until)?;
                Ok((nights, allowances(transaction, host)?, waivers::of_host(transaction, host)?))
            })?;
            let of_host = timelines(host, nights, &shared.catalogue, &allowances, extent.has_attempts);
            all.extend(of_host.into_iter().map(|timeline| Timeline { waivers: waivers.clone(), ..timeline }));
        }
        Ok(all)
    }

    /// The hosts that have had this hardware, in the order in which they were first added with it.
    pub fn hosts_like(&mut self, model: &HardwareModel) -> Result<Vec<String>> {
        self.read(|transaction| {
            let query = "SELECT host, machine_id FROM results GROUP BY host, machine_id ORDER BY min(id)";
            let all: Vec<(String, i64)> =
                transaction.prepare(query)?.query_map([], |row| row.try_into())?.try_collect()?;
            let (mut fits, mut hosts) = (HashMap::new(), Vec::new());
            for (host, machine) in all {
                let is_like = |machine| place_among([HardwareModel::of(&machine)].iter(), model).is_some();
                hosts.extend(cached(&mut fits, (transaction, "machines", machine), is_like)?.then_some(host));
            }
            Ok(hosts.into_iter().unique().collect())
        })
    }

    /// With `n2` before `n10`.
    pub fn hosts(&mut self) -> Result<Vec<String>> {
        let mut hosts: Vec<String> = self.read(|transaction| {
            Ok(transaction
                .prepare("SELECT DISTINCT host FROM results")?
                .query_map([], |row| row.get(0))?
                .try_collect()?)
        })?;
        hosts.sort_by_cached_key(|host| crate::model::in_natural_order(host));
        Ok(hosts)
    }

    pub fn is_simulated(&mut self) -> Result<bool> {
        let query = "SELECT 1 FROM (SELECT simulated FROM results LIMIT 1) WHERE simulated";
        self.read(|transaction| Ok(transaction.prepare(query)?.exists([])?))
    }

    /// Refuses a history of the other kind.
    pub fn expect_kind(&mut self, simulated: bool) -> Result<()> {
        let path = self.path().to_owned();
        self.read(|transaction| Self::check_kind(transaction, &path, simulated))
    }
}
