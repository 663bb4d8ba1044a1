//! A limit over many transfers, across the runs of one test.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::case::Origin;
use super::is_default;
use super::limits::Limit;
use crate::stats;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Stat {
    Sum,
    Mean,
    Min,
    Max,
}

impl Stat {
    pub fn of(self, rates: &[f64]) -> f64 {
        match self {
            Self::Sum => rates.iter().sum(),
            Self::Mean => stats::mean(rates),
            Self::Min => stats::min(rates),
            Self::Max => stats::max(rates),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Bound {
        stat: Stat,
        min: Option<Limit>,
        #[serde(default, skip_serializing_if = "is_default")]
        target: Option<Limit>,
        max: Option<Limit>,
    },
    Dip {
        along: String,
        max_dip: Limit,
    },
    /// On the speed of the slowest member, as a share of the median speed of the references.
    Share {
        min_share: Option<Limit>,
        target_share: Option<Limit>,
    },
}

impl Rule {
    /// What the check's value and limit are in.
    pub fn unit(&self) -> &'static str {
        match self {
            Self::Bound { .. } => "GB/s",
            Self::Dip { .. } | Self::Share { .. } => "fraction",
        }
    }
}

/// One transfer under a check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    pub run: String,
    pub transfer: usize,
    /// For a dip: members with the same number form one curve, in the order listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub curve: usize,
    /// For a share: it is what the others are compared with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_reference: bool,
}

/// One `by` group of a `[[test.check]]`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub id: String,
    pub test: Arc<Origin>,
    pub rule: Rule,
    /// Where the limit comes from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Option<Arc<str>>,
    pub members: Vec<Member>,
}
