//! Permission for some transfers to be slow, until a day or for as long as a version is in use.

use std::str::FromStr;

use derive_more::Display;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use wildmatch::WildMatch;

use super::is_default;
use super::limits::Limit;
use super::link::Link;
use super::machine::Software;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Display, SerializeDisplay, DeserializeFromStr, JsonSchema)]
#[schemars(with = "String")]
pub enum LinkPattern {
    One(Link),
    /// Such as `G*->C*`.
    Glob(String),
}

impl FromStr for LinkPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains(['*', '?']) {
            return text.parse().map(Self::One);
        }
        let glob = text.replace('→', "->").split_whitespace().join("").to_uppercase();
        let is_end = |end: &str| end.chars().all(|letter| letter.is_ascii_alphanumeric() || "*?".contains(letter));
        let is_glob = glob.split("->").all(is_end) && (glob == "*" || glob.matches("->").count() == 1);
        is_glob.then_some(Self::Glob(glob)).ok_or_else(|| format!("`{text}` is not a glob of links such as `G*->C*`"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum CaseGlobs {
    One(String),
    Several(Vec<String>),
}

/// It has `min` or `max_regression`, and `until` or `software` or both.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    pub cases: Option<CaseGlobs>,
    pub host: Option<String>,
    pub link: Option<LinkPattern>,
    /// The rate that its transfers must still reach.
    pub min: Option<Limit>,
    /// The share by which they may fall short of whatever they are held to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_regression: Option<Limit>,
    /// Globs of versions, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub software: Software,
    /// Its last day as `YYYY-MM-DD`, which sorts as dates do.
    pub until: Option<String>,
    pub reason: String,
}

impl Waiver {
    pub fn case_globs(&self) -> Vec<&str> {
        match &self.cases {
            None => vec!["*"],
            Some(CaseGlobs::One(glob)) => vec![glob],
            Some(CaseGlobs::Several(globs)) => globs.iter().map(String::as_str).collect(),
        }
    }

    /// The `path:line` of its limit.
    pub fn place(&self) -> &str {
        self.min.as_ref().or(self.max_regression.as_ref()).map_or("", |limit| &limit.at)
    }

    pub fn is_for_host(&self, host: &str) -> bool {
        self.host.as_ref().is_none_or(|glob| WildMatch::new(glob).matches(host))
    }

    pub fn is_for_software(&self, software: &Software) -> bool {
        self.software.iter().all(|(name, glob)| software.get(name).is_some_and(|is| WildMatch::new(glob).matches(is)))
    }

    pub fn has_expired(&self, today: &str) -> bool {
        self.until.as_ref().is_some_and(|until| until.as_str() < today)
    }
}
