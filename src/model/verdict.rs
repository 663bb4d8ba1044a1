//! What is said of one case.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::margin::{LimitKey, Margin};

/// Ordered from harmless to red.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Skipped,
    Pass,
    Waived,
    Flaky,
    Inconclusive,
    #[default]
    Error,
    Fail,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mark {
    /// Not in the baseline.
    New,
    /// Nothing bound its speed.
    Unchecked,
    /// Its transfers hardly ran at the same time, so each had the hardware to itself.
    PoorOverlap,
    /// In the baseline, but no longer planned.
    Missing,
    /// It is slower than its vendor accepts.
    BelowTarget,
}

/// What a case does to the exit code, given `--deny` and `--allow`. Of several, the last wins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Green,
    #[default]
    Error,
    Failure,
}

/// What a figure fell short of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Limit,
    /// The run's `wall_min`, which its longest transfer stands for.
    WallLimit,
    Target,
    Siblings,
    Counterpart,
    Baseline,
    /// The other side of a paired run.
    Reference,
    /// Its own rate at the start of a burn-in.
    Opening,
    /// Its own rate in most attempts of a burn-in.
    Usual,
}

/// A transfer that makes its run red by being slow.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shortfall {
    /// Its position in the run.
    pub transfer: usize,
    pub figure: f64,
    pub expected: f64,
    pub basis: Basis,
}

/// A transfer against its baseline, or against the reference. Shares are fractions, and a negative drop is a gain.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    /// The baseline's figure and this run's, by the statistic that decided.
    pub was: f64,
    pub is: f64,
    pub drop: f64,
    /// The 90% interval of the drop.
    pub interval: [f64; 2],
    /// The smallest drop that these attempts would have failed.
    pub detectable: f64,
    /// The baseline's median, to stand beside a figure that a fixed limit goes by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was_median: Option<f64>,
}

impl Comparison {
    /// What the baseline reached, by the statistic that this margin goes by.
    pub fn was_beside(&self, margin: Option<Margin>) -> f64 {
        let is_of_fixed_limit = margin.is_some_and(|margin| margin.key != LimitKey::MaxRegression);
        self.was_median.filter(|_| is_of_fixed_limit).unwrap_or(self.was)
    }
}

/// What results say of a case.
#[derive(Clone, Default)]
pub struct StoredVerdict {
    pub id: String,
    pub is_check: bool,
    pub verdict: Verdict,
    pub gate: Gate,
    pub marks: Vec<Mark>,
    pub reasons: Vec<String>,
    pub rerun: Option<String>,
    pub slow: Vec<Shortfall>,
    /// Of each transfer with its baseline, if it had one.
    pub comparisons: Vec<Comparison>,
}
