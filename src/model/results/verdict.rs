//! What is said of one case.

use serde::{Deserialize, Serialize};

use crate::model::cause::Shortfall;
use crate::model::is_default;

/// Ordered from harmless to red.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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
        match self {
            Self::Skipped => "skipped",
            Self::Pass => "pass",
            Self::Waived => "waived",
            Self::Flaky => "flaky",
            Self::Inconclusive => "inconclusive",
            Self::Error => "error",
            Self::Fail => "fail",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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

impl Mark {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Unchecked => "unchecked",
            Self::PoorOverlap => "poor_overlap",
            Self::Missing => "missing",
            Self::BelowTarget => "below_target",
        }
    }
}

/// What a case does to the exit code, given `--deny` and `--allow`. Of several, the last wins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Green,
    #[default]
    Error,
    Failure,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub marks: Vec<Mark>,
    /// Why the verdict is what it is.
    pub reasons: Vec<String>,
    /// What else a reader should know.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    #[serde(default)]
    pub gate: Gate,
    /// The command that reruns a red case.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerun: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub slow: Vec<Shortfall>,
}
