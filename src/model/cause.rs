//! Why results are red, as far as the evidence tells.

use serde::{Deserialize, Serialize};

use super::is_default;

/// What a figure fell short of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Limit,
    /// The run's `wall_min`, which its longest transfer stands for.
    WallLimit,
    Target,
    Siblings,
    Counterpart,
    Baseline,
}

/// A transfer that makes its run red by being slow.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    /// Its position in the run.
    pub transfer: usize,
    pub figure: f64,
    pub expected: f64,
    pub basis: Basis,
}

/// Red cases that have something in common.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    /// What they share, and how many share it.
    pub title: String,
    /// The worst of them, and how it did in the baseline.
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: Vec<String>,
    /// What was read from the host and bears on most of them.
    #[serde(skip_serializing_if = "is_default")]
    pub facts: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub rerun: Option<String>,
    pub cases: Vec<String>,
}
