//! The cases of a history, and which of them measure the same thing.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Transaction;
use serde::{Deserialize, Serialize};

use super::file::Damage;
use crate::figures::timeline::CatalogueCase;
use crate::model::case::{Origin, Run};
use crate::model::identity::pairing;
use crate::model::is_default;
use crate::model::options::Options;
use crate::model::transfer::Transfer;

/// The column `cases.json`. Limits are no part of it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CaseDefinition {
    file: String,
    test: String,
    /// The case's id under the test's earlier name.
    #[serde(default, skip_serializing_if = "is_default")]
    was: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    options: Arc<Options>,
    method: u32,
    transfers: Vec<Transfer>,
}

impl CaseDefinition {
    pub(super) fn of(Run { id, test, options, transfers, .. }: &Run, method: u32) -> Self {
        let transfers =
            transfers.iter().map(|transfer| Transfer { expect: Arc::default(), ..transfer.clone() }).collect();
        let (file, tags, options) = (test.file.clone(), test.tags.clone(), options.clone());
        Self { file, test: test.name.clone(), was: test.earlier_id(id), tags, options, method, transfers }
    }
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
            let CaseDefinition { file, test, was, tags, options, method, transfers: all } =
                serde_json::from_str(&json)?;
            let transfer_ids: Vec<i64> = transfers.query_map([id], |row| row.get(0))?.try_collect()?;
            if transfer_ids.is_empty() || transfer_ids.len() != all.len() {
                return Err(Damage(format!("the case `{name}` lacks some of its transfers")).into());
            }
            let test = Origin { path, file, name: test, was: None, tags }.into();
            let run = Run { id: name, test, options, transfers: all, ..Run::default() };
            let names = run.transfers.iter().map(|transfer| (transfer.name(), transfer.bytes)).sorted().collect();
            let alike = self.shapes.entry(names).or_default();
            let mut comparable = alike.iter().filter(|other| other.method == method);
            let same = comparable.find_map(|other| Some((other.id, pairing(&other.run, &run).ok()?)));
            let (shape, positions) = same.unwrap_or_else(|| (id, (0..transfer_ids.len()).collect()));
            let entry = Arc::new(CatalogueCase { id, run, method, was, shape, positions, transfer_ids });
            alike.extend((shape == id).then(|| entry.clone()));
            self.of_transfer.extend(entry.transfer_ids.iter().map(|id| (*id, entry.clone())));
            self.cases.insert(id, entry);
            self.last_id = id;
        }
        Ok(())
    }
}
