//! The one place that turns an outcome of the gate into an exit code.

use strum::{EnumIter, IntoEnumIterator};

use crate::diagnostic::{self, Diagnostic, Diagnostics};
use crate::model::signals::Interrupted;
use crate::model::verdict::Gate;
use crate::report::progress;

/// Of several, the last wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum Exit {
    Passed,
    Error,
    Failed,
    BadInput,
    Interrupted,
}

impl From<Gate> for Exit {
    fn from(gate: Gate) -> Self {
        match gate {
            Gate::Green => Self::Passed,
            Gate::Error => Self::Error,
            Gate::Failure => Self::Failed,
        }
    }
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::Error => 3,
            Self::Interrupted => 130,
        }
    }

    /// From the code of another rank.
    pub fn of_code(code: u8) -> Self {
        Self::iter().find(|exit| exit.code() == code).unwrap_or(Self::Error)
    }
}

/// What to print for an error, and how to exit.
pub fn explain(error: &anyhow::Error) -> (String, Exit) {
    let exit = match error {
        _ if error.is::<Diagnostics>() || error.is::<Diagnostic>() => Exit::BadInput,
        _ if error.is::<Interrupted>() => Exit::Interrupted,
        _ => Exit::Error,
    };
    (diagnostic::explain(error), exit)
}

/// The error as reports store it.
pub fn why(error: &anyhow::Error) -> String {
    let text = diagnostic::explain(error);
    text.strip_prefix("error: ").unwrap_or(&text).to_owned()
}

pub fn report(error: &anyhow::Error) -> Exit {
    let (text, exit) = explain(error);
    progress::say(&text);
    exit
}
