//! Cases as the planner makes them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use super::options::Options;
use super::transfer::Transfer;

/// The test that a case belongs to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// The file, as a command would name it.
    pub path: String,
    /// The FILE part of ids.
    pub file: String,
    pub name: String,
    /// The test's earlier name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
}

impl Origin {
    /// `FILE/TEST`
    pub fn id(&self) -> String {
        format!("{}/{}", self.file, self.name)
    }

    /// What the case `id` was called under the test's earlier name.
    pub fn earlier_id(&self, id: &str) -> Option<String> {
        Some(format!("{}/{}{}", self.file, self.was.as_ref()?, id.strip_prefix(&self.id())?))
    }
}

/// A run's place in its sweep: axis names and values, in the order written.
pub type Axes = Vec<(Arc<str>, String)>;

/// `STEM[axis=value,...]`
pub fn id_with_axes(mut stem: String, axes: &[(Arc<str>, String)]) -> String {
    for (position, (axis, value)) in axes.iter().enumerate() {
        stem.extend([if position == 0 { "[" } else { "," }, axis, "=", value]);
    }
    if !axes.is_empty() {
        stem.push(']');
    }
    stem
}

/// How the reason starts for which a case fails that only the reference has.
pub const ONLY_IN_REFERENCE: &str = "the reference has this case";

/// The axis of a run that was added to narrow a cause. No scenario can have it.
pub const FURTHER_PAIR: &str = "further pair";

/// Why a test has no runs on this machine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unmet {
    /// Its `when` is false, so it is skipped.
    When(String),
    /// Its `require` is false, so it fails.
    Require(String),
}

/// Transfers that are made at the same time, or a test that has none here, and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run<T = Transfer> {
    pub id: String,
    pub test: Arc<Origin>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub axes: Axes,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Arc<Options>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unmet: Option<Unmet>,
    pub transfers: Vec<T>,
}

impl<T> Run<T> {
    pub fn without_transfers(id: String, test: Arc<Origin>, unmet: Option<Unmet>) -> Self {
        Self { id, test, axes: Axes::new(), options: Arc::default(), unmet, transfers: Vec::new() }
    }

    /// `convert` also gets each transfer's position.
    pub fn map_transfers<U>(self, convert: impl Fn(usize, T) -> U) -> Run<U> {
        let Self { id, test, axes, options, unmet, transfers } = self;
        let transfers =
            transfers.into_iter().enumerate().map(|(position, transfer)| convert(position, transfer)).collect();
        Run { id, test, axes, options, unmet, transfers }
    }
}

impl Default for Run {
    fn default() -> Self {
        Self::without_transfers(String::new(), Arc::default(), None)
    }
}

impl Run {
    /// Whether only the reference of a paired run has it.
    pub fn is_lost(&self) -> bool {
        matches!(&self.unmet, Some(Unmet::Require(why)) if why.starts_with(ONLY_IN_REFERENCE))
    }

    pub fn is_further_pair(&self) -> bool {
        self.axes.first().is_some_and(|(axis, _)| &**axis == FURTHER_PAIR)
    }

    /// Of all its transfers together.
    pub fn bytes(&self) -> u64 {
        self.transfers.iter().fold(0, |sum, transfer| sum.saturating_add(transfer.bytes))
    }
}
