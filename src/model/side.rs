//! The two sides of a paired run, and the ways in which one can differ from the other.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::identity::Difference;
use super::machine::Software;
use super::options::{self, Spec};
use super::setting::Setting;
use crate::diagnostic::Diagnostic;

const FORMS: &str = "write rocm=DIR, env:NAME=VALUE, env:NAME (to unset it), option:KEY=VALUE or simulate=MACHINE";
/// People choose a ROCm with these, and the loader silently takes another if they lead nowhere.
const FOLDER_VARIABLES: [&str; 2] = ["ROCM_PATH", "LD_LIBRARY_PATH"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    #[default]
    Candidate,
    Reference,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Candidate => Self::Reference,
            Self::Reference => Self::Candidate,
        }
    }
}

/// One thing that a side has of its own.
#[derive(Debug, Clone)]
pub enum Variation {
    Rocm(PathBuf),
    /// Without a value, it is unset.
    Variable(String, Option<String>),
    Option(&'static Spec, Setting),
    Simulate(PathBuf),
}

/// What a record keeps of the reference as a whole.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReferenceSide {
    /// Its variations, as `--against` spells them.
    pub side: Vec<String>,
    pub software: Software,
    /// The variables and options that were named, if they differ. `was` is the reference's value.
    pub settings: Vec<Difference>,
    /// What `--max-regression` said, so that `judge` needs no telling.
    pub max_regression: Option<f64>,
}

/// The baseline or the history that a record was compared with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoredReference {
    pub path: String,
    pub is_history: bool,
    pub max_regression: Option<f64>,
    /// That of its newest figures.
    #[serde(default, skip_serializing_if = "Software::is_empty")]
    pub software: Software,
}

impl Variation {
    /// What it sets, such as `rocm` or `env:HSA_XNACK`.
    pub fn key(&self) -> String {
        match self {
            Self::Rocm(_) => "rocm".to_owned(),
            Self::Variable(name, _) => format!("env:{name}"),
            Self::Option(spec, _) => format!("option:{}", spec.key()),
            Self::Simulate(_) => "simulate".to_owned(),
        }
    }

    pub fn path(&self) -> Option<&PathBuf> {
        if let Self::Rocm(path) | Self::Simulate(path) = self { Some(path) } else { None }
    }

    /// The folders in which a variable makes the loader look for a ROCm.
    pub fn search_path(&self) -> Vec<PathBuf> {
        match self {
            Self::Variable(name, Some(value)) if FOLDER_VARIABLES.contains(&name.as_str()) => {
                value.split(':').filter(|folder| !folder.is_empty()).map(PathBuf::from).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Only workers get a side's variables, so one that tb-suite itself reads would change nothing.
    fn variable(name: &str, value: Option<&str>) -> Result<Self, Diagnostic> {
        if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
            return Err(Diagnostic::new(format!("`{name}` is not the name of a variable"), FORMS));
        }
        if let Some(spec) = options::ALL.iter().find(|spec| spec.variable == name) {
            let remedy = format!("write option:{}={}", spec.key(), value.unwrap_or("VALUE"));
            return Err(Diagnostic::new(format!("{name} is an option of tb-suite, which no runtime reads"), remedy));
        }
        if name.starts_with("TB_") {
            let message = format!("{name} is a variable of tb-suite, and holds for both sides");
            return Err(Diagnostic::new(message, "name a variable that the runtime reads, such as HSA_ENABLE_SDMA"));
        }
        Ok(Self::Variable(name.to_owned(), value.map(str::to_owned)))
    }
}

impl FromStr for Variation {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value.trim())));
        let stated = || {
            let missing = || Diagnostic::new(format!("`{}` has no value", key.trim()), FORMS);
            value.filter(|value| !value.is_empty()).ok_or_else(missing)
        };
        match key.split_once(':').map_or((key.trim(), None), |(kind, name)| (kind.trim(), Some(name.trim()))) {
            ("rocm", None) => Ok(Self::Rocm(stated()?.into())),
            ("simulate", None) => Ok(Self::Simulate(stated()?.into())),
            ("env", Some(name)) => Self::variable(name, value),
            ("option", Some(name)) => {
                let spec = Spec::named(name)?;
                Ok(Self::Option(spec, spec.parse(stated()?)?))
            }
            _ => Err(Diagnostic::new(format!("`{text}` does not say what differs"), FORMS)),
        }
    }
}

impl fmt::Display for Variation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key())?;
        match self {
            Self::Rocm(path) | Self::Simulate(path) => write!(f, "={}", path.display()),
            Self::Variable(_, value) => value.iter().try_for_each(|value| write!(f, "={value}")),
            Self::Option(_, setting) => write!(f, "={setting}"),
        }
    }
}
