//! The table along time: the nights of one host on one kind of hardware, with a row of figures for each transfer.

use std::sync::Arc;

use itertools::Itertools;

use crate::model::case::Run;
use crate::model::hardware::HardwareModel;
use crate::model::machine::{Machine, Software};
use crate::model::transfer::Transfer;
use crate::model::waiver::Waiver;

pub const SECONDS_PER_DAY: u64 = 86_400;

/// One stored `results.json`. It need not be from a night, and a day may have several.
#[derive(Debug, Clone)]
pub struct Night {
    pub id: i64,
    pub started: String,
    /// Since 1970.
    pub seconds: u64,
    pub label: Option<String>,
    pub machine: Arc<Machine>,
    pub software: Arc<Software>,
}

impl Night {
    /// `YYYY-MM-DD`
    pub fn date(&self) -> &str {
        &self.started[.."YYYY-MM-DD".len()]
    }

    pub fn day(&self) -> u64 {
        self.seconds / SECONDS_PER_DAY
    }
}

#[derive(Debug, Clone, Copy)]
pub struct StoredAttempt {
    pub night: usize,
    pub median: f64,
    pub fast: f64,
}

/// A drop that someone accepted, if it happens between these two starts.
#[derive(Debug, Clone)]
pub struct Allowance {
    pub earliest: String,
    pub latest: String,
    pub share: f64,
    pub reason: Arc<str>,
}

/// A transfer of a host may lose this share of its speed between these two starts.
pub struct DropAccepted<'a> {
    pub host: &'a str,
    pub transfer_id: i64,
    pub earliest: &'a str,
    pub latest: &'a str,
    pub share: f64,
}

/// Someone accepted a case as it was on this night.
#[derive(Debug, Clone)]
pub struct Restart {
    pub night: usize,
    pub reason: Arc<str>,
}

/// A case as a history has defined it.
#[derive(Debug)]
pub struct CatalogueCase {
    pub id: i64,
    pub run: Run,
    pub method: u32,
    /// Its id under the test's earlier name.
    pub was: Option<String>,
    /// The id of the first case that measures the same, whatever its name and the order of its transfers.
    pub shape: i64,
    /// For each transfer, its position in that case.
    pub positions: Vec<usize>,
    pub transfer_ids: Vec<i64>,
}

/// Cases that measure the same, and that end up under one name.
#[derive(Debug)]
pub struct TrackedCase {
    pub name: String,
    /// The last of them that was measured.
    pub latest: Arc<CatalogueCase>,
    /// The row of each transfer of `latest`.
    pub rows: Vec<usize>,
    /// The last acceptance of it as it was measured on some night. Its level begins anew there.
    pub restart: Option<Restart>,
    /// It was accepted as gone, and has not been measured since.
    pub retirement: Option<Restart>,
    /// The night of the last acceptance of any case of this name, or else 0.
    pub last_accepted: usize,
}

#[derive(Debug)]
pub struct TransferRow {
    pub case: usize,
    /// In the case's `latest`.
    pub position: usize,
    /// For each night, the logarithm of the speed in the median attempt, or NaN.
    pub scores: Vec<f64>,
    /// Empty, unless they were asked for.
    pub attempts: Vec<StoredAttempt>,
    pub allowances: Vec<Allowance>,
}

#[derive(Debug, Default)]
pub struct Timeline {
    pub host: String,
    pub model: HardwareModel,
    /// As it was last seen with this hardware.
    pub machine: Arc<Machine>,
    /// Whether the host has had only other hardware since.
    pub is_replaced: bool,
    pub nights: Vec<Night>,
    pub cases: Vec<TrackedCase>,
    pub rows: Vec<TransferRow>,
    /// Those of the host's latest results.
    pub waivers: Vec<Waiver>,
}

/// Which of a host's kinds of hardware, oldest first, a result belongs to. A result without GPUs, from `--cpu-only` or
/// from a host that lost them all, goes with the latest that has its CPU.
pub fn place_among<'a>(models: impl Iterator<Item = &'a HardwareModel>, own: &HardwareModel) -> Option<usize> {
    let fits = |other: &HardwareModel| {
        own.is_same_as(other) || (own.cpu == other.cpu && !(own.has_gpus() && other.has_gpus()))
    };
    models.positions(fits).last()
}

impl Timeline {
    pub fn transfer(&self, row: usize) -> &Transfer {
        &self.case_of(row).latest.run.transfers[self.rows[row].position]
    }

    pub fn case_of(&self, row: usize) -> &TrackedCase {
        &self.cases[self.rows[row].case]
    }

    pub fn transfer_id(&self, row: usize) -> i64 {
        self.case_of(row).latest.transfer_ids[self.rows[row].position]
    }

    /// Equal for the same transfer of the same case on any host.
    pub fn row_key(&self, row: usize) -> (&str, i64, usize) {
        let TrackedCase { name, latest, .. } = self.case_of(row);
        (name, latest.shape, latest.positions[self.rows[row].position])
    }

    /// The one of a host's timelines that a run on this hardware continues.
    pub fn continued(mut all: Vec<Self>, model: &HardwareModel) -> Option<Self> {
        place_among(all.iter().map(|past| &past.model), model).map(|place| all.swap_remove(place))
    }
}
