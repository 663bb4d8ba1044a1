//! What came of one step.

use std::fmt;

use serde::Serialize;

use crate::diagnostic::printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StepState {
    Ok,
    #[strum(to_string = "FAILED")]
    Failed,
    /// The host does not offer what the step needs.
    Skipped,
}

#[derive(Debug, Clone, Serialize)]
pub struct StepOutcome {
    pub name: String,
    pub state: StepState,
    /// What was found, the call that failed, or what the host lacks.
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

impl StepOutcome {
    pub fn ok(name: &str, detail: String) -> Self {
        Self { name: name.to_owned(), state: StepState::Ok, detail, remedy: None }
    }

    pub fn skipped(name: &str, reason: String) -> Self {
        Self { state: StepState::Skipped, ..Self::ok(name, reason) }
    }

    pub fn failed(name: &str, detail: String, remedy: &str) -> Self {
        Self { state: StepState::Failed, remedy: Some(remedy.to_owned()), ..Self::ok(name, detail) }
    }
}

impl fmt::Display for StepOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<8} {}", self.state, printable(&self.name))?;
        if !self.detail.is_empty() {
            write!(f, ": {}", printable(&self.detail))?;
        }
        self.remedy.as_ref().map_or(Ok(()), |remedy| write!(f, "\n{:<8} remedy: {remedy}", ""))
    }
}
