//! What a transfer is expected to reach.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantNames};

use super::is_default;
use crate::stats;

pub const DEFAULT_MAX_REGRESSION: f64 = 0.05;
pub const TAIL_PERCENTILE: f64 = 99.0;

/// A bound, and the `path:line` that set it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    pub value: f64,
    pub at: Arc<str>,
}

/// Which duration stands for a transfer's samples.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, EnumString, VariantNames, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Statistic {
    #[default]
    Median,
    Mean,
    /// The duration that one sample in a hundred exceeds.
    P99,
}

impl Statistic {
    pub fn of(self, samples: &[f64]) -> f64 {
        match self {
            Self::Median => stats::median(samples),
            Self::Mean => stats::mean(samples),
            Self::P99 => stats::percentile(samples, TAIL_PERCENTILE),
        }
    }
}

/// An `expect` table. Rates are GB/s, latencies microseconds, and shares fractions.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    pub min: Option<Limit>,
    /// What the vendor accepts. Missing it is marked, and is no failure.
    pub target: Option<Limit>,
    pub max: Option<Limit>,
    /// Binds the run as a whole, so all its transfers carry the same.
    pub wall_min: Option<Limit>,
    pub latency_max: Option<Limit>,
    pub max_regression: Option<Limit>,
    pub siblings: Option<Limit>,
    pub counterparts: Option<Limit>,
    pub statistic: Statistic,
    pub source: Option<Arc<str>>,
    /// Set by `min = "none"`: without a floor on purpose.
    pub unlimited: bool,
    /// Nobody stated a limit, and `min` is only the floor that any working link keeps.
    pub is_general: bool,
}
