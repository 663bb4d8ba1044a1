//! The stored figures of one case.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::figures::Figure;
use crate::model::identity::{self, Difference};
use crate::model::is_default;
use crate::model::machine::Software;
use crate::model::options::Options;
use crate::model::transfer::Transfer;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BaselineCase {
    pub id: String,
    pub path: String,
    pub file: String,
    pub test: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Arc<Options>,
    pub method: u32,
    pub date: String,
    pub reason: String,
    pub software: Software,
    #[serde(skip_serializing)]
    pub transfers: Vec<TransferFigures>,
}

/// One transfer's figure in each attempt, in GB/s or microseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TransferFigures {
    #[serde(flatten)]
    pub transfer: Transfer,
    pub median: Vec<f64>,
    pub fast: Vec<f64>,
    /// The drop that the transfer's test allowed, if it named one. `compare` has no scenario to ask.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_regression: Option<f64>,
}

impl TransferFigures {
    pub fn of(transfer: &Transfer, attempts: impl Iterator<Item = Figure>) -> Self {
        let (median, fast) = attempts.map(|figure| (figure.median, figure.fast)).unzip();
        let max_regression = transfer.expect.max_regression.as_ref().map(|limit| limit.value);
        Self { transfer: Transfer { expect: Arc::default(), ..transfer.clone() }, median, fast, max_regression }
    }

    /// The fast figures and the medians, as logarithms that grow with speed whatever the unit.
    pub fn scores(&self) -> [Vec<f64>; 2] {
        [&self.fast, &self.median]
            .map(|figures| figures.iter().map(|own| self.transfer.unit().speed(*own).ln()).collect())
    }

    /// Its speed as a share of that of `earlier`.
    pub fn speed_against(&self, earlier: &Self) -> f64 {
        let [is, was] = [self, earlier].map(|own| own.transfer.unit().speed(crate::stats::geometric_mean(&own.fast)));
        is / was
    }
}

impl BaselineCase {
    /// This case's figures for each of `transfers`, or else why the two cannot be compared, field by field.
    pub fn figures_for<'a>(
        &'a self,
        transfers: impl Iterator<Item = &'a Transfer>,
        options: &Options,
        method: u32,
    ) -> Result<Vec<&'a TransferFigures>, Vec<Difference>> {
        if let Some(difference) = Difference::of("the timing method", self.method, method) {
            return Err(vec![difference]);
        }
        let own = self.transfers.iter().map(|figures| &figures.transfer);
        let order = identity::pairing((own, &self.options), (transfers, options))?;
        Ok(order.into_iter().map(|position| &self.transfers[position]).collect())
    }

    /// As `figures_for`, for the transfers of another case.
    pub fn in_order_of<'a>(&'a self, other: &'a Self) -> Result<Vec<&'a TransferFigures>, Vec<Difference>> {
        self.figures_for(other.transfers.iter().map(|figures| &figures.transfer), &other.options, other.method)
    }

    pub(super) fn add_attempts_of(&mut self, other: &Self) -> Result<(), Vec<Difference>> {
        let mut together: Vec<TransferFigures> = self.in_order_of(other)?.into_iter().cloned().collect();
        for (own, other) in together.iter_mut().zip(&other.transfers) {
            own.median.extend(&other.median);
            own.fast.extend(&other.fast);
        }
        self.transfers = together;
        Ok(())
    }

    pub fn attempts(&self) -> usize {
        self.transfers.iter().map(|figures| figures.median.len()).min().unwrap_or(0)
    }
}
