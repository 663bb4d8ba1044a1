//! The cases of a history, and which of them measure the same thing.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Transaction;
use serde::{Deserialize, Serialize};

use super::file::Damage;
use crate::model::case::Run;
use crate::model::identity::pairing;
use crate::model::is_default;
use crate::model::options::Options;
use crate::model::transfer::Transfer;

/// The column `cases.json`. Limits are no part of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct CaseDefinition {
    pub file: String,
    pub test: String,
    /// The case's id under the test's earlier name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Arc<Options>,
    pub method: u32,
    pub transfers: Vec<Transfer>,
}

impl CaseDefinition {
    pub(super) fn of(Run { id, test, options, transfers, .. }: &Run, method: u32) -> Self {
        let transfers = transfers.iter().map(|own| Transfer { expect: Arc::default(), ..own.clone() }).collect();
        let (file, tags, options) = (test.file.clone(), test.tags.clone(), options.clone());
        Self { file, test: test.name.clone(), was: test.earlier_id(id), tags, options, method, transfers }
    }

    /// For each of these transfers, the position of the same one in `other`, if the two measure the same.
    fn positions_in(&self, other: &Self) -> Option<Vec<usize>> {
        let positions = pairing((other.transfers.iter(), &other.options), (self.transfers.iter(), &self.options));
        positions.ok().filter(|_| self.method == other.method)
    }
}

/// A row of `cases`.
#[derive(Debug)]
pub struct CatalogueCase {
    pub id: i64,
    pub name: String,
    pub path: String,
    pub definition: CaseDefinition,
    /// The id of the first case that measures the same, whatever its name and the order of its transfers.
    pub shape: i64,
    /// For each transfer, its position in that case.
    pub positions: Vec<usize>,
    pub transfer_ids: Vec<i64>,
}

#[derive(Default)]
pub(super) struct CaseCatalogue {
    pub cases: HashMap<i64, Arc<CatalogueCase>>,
    /// By the id of each of their transfers.
    pub of_transfer: HashMap<i64, Arc<CatalogueCase>>,
    /// By the names and sizes of their transfers, which cases of one shape share.
    shapes: HashMap<Vec<(String, u64)>, Vec<Arc<CatalogueCase>>>,
    last_id: i64,
}

impl CaseCatalogue {
    /// Reads the cases that were added since the last call.
    pub fn catch_up(&mut self, transaction: &Transaction<'_>) -> Result<()> {
        let mut cases = transaction.prepare("SELECT id, name, path, json FROM cases WHERE id > ? ORDER BY id")?;
        let mut transfers = transaction.prepare("SELECT id FROM transfers WHERE case_id = ? ORDER BY position")?;
        for row in cases.query_map([self.last_id], |row| <(i64, String, String, String)>::try_from(row))? {
            let (id, name, path, json) = row?;
            let definition: CaseDefinition = serde_json::from_str(&json)?;
            let transfer_ids: Vec<i64> = transfers.query_map([id], |row| row.get(0))?.try_collect()?;
            if transfer_ids.is_empty() || transfer_ids.len() != definition.transfers.len() {
                return Err(Damage(format!("the case `{name}` lacks some of its transfers")).into());
            }
            let names = definition.transfers.iter().map(|own| (own.name(), own.bytes)).sorted().collect();
            let alike = self.shapes.entry(names).or_default();
            let same = alike.iter().find_map(|other| Some((other.id, definition.positions_in(&other.definition)?)));
            let (shape, positions) = same.unwrap_or_else(|| (id, (0..transfer_ids.len()).collect()));
            let entry = Arc::new(CatalogueCase { id, name, path, definition, shape, positions, transfer_ids });
            alike.extend((shape == id).then(|| entry.clone()));
            self.of_transfer.extend(entry.transfer_ids.iter().map(|own| (*own, entry.clone())));
            self.cases.insert(id, entry);
            self.last_id = id;
        }
        Ok(())
    }
}
