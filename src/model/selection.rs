//! Which cases a command was asked for, and with what values.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::case::{Run, Unmet};
use super::check::Check;
use super::is_default;
use super::options::Options;
use super::unmatched::UnmatchedFilter;

/// The folder of a suite's platforms, and the FILE part of the id of a platform that the host does not meet.
pub const PLATFORMS: &str = "platforms";

/// Which release of TransferBench a line's memory letters come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Dialect {
    #[serde(rename = "1.60")]
    #[value(name = "1.60")]
    Old,
    #[default]
    #[serde(rename = "1.72")]
    #[value(name = "1.72")]
    Current,
}

/// A folder that was named on the command line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub path: String,
    /// What the ids of its cases start with; empty for the top of a suite, or where there is no suite.
    pub id_prefix: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub filters: Vec<String>,
    pub tags: Vec<String>,
    pub cpu_only: bool,
    /// Names and values from `--set`.
    pub set: Vec<(String, String)>,
    #[serde(skip_serializing_if = "is_default")]
    pub platform: Option<String>,
    pub size: Option<u64>,
    pub dialect: Dialect,
    /// Options from the command line, which win over those of scenarios.
    pub options: Options,
}

/// How much of a suite was planned, which tells a case that is gone from one that was left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    pub folders: Vec<Folder>,
    /// The FILE part of the ids of every file that was read.
    pub files: BTreeSet<String>,
    /// `FILE/TEST` of the tests that have none of the tags asked for.
    pub untagged_tests: BTreeSet<String>,
    /// Whether a suite has platforms, of which none matches the machine.
    #[serde(skip_serializing_if = "is_default")]
    pub lacks_platform: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub unmatched_filters: Vec<UnmatchedFilter>,
}

impl<T> Run<T> {
    /// An unmet platform bears on every case, so no filter or tag leaves it out.
    pub fn is_of_platform(&self) -> bool {
        matches!(self.unmet, Some(Unmet::Require(_))) && self.test.file == PLATFORMS
    }
}

impl Selection {
    /// The filters that choose none of these runs and checks.
    pub fn idle_filters<'a>(
        &self,
        runs: impl Iterator<Item = &'a Run> + Clone,
        checks: &[Check],
    ) -> impl Iterator<Item = &String> {
        self.filters.iter().filter(move |glob| {
            let filter = Filter::new([*glob]);
            !runs.clone().any(|run| !run.is_of_platform() && filter.takes(run))
                && !checks.iter().any(|check| filter.matches(&check.id))
        })
    }

    pub fn takes_tags(&self, tags: &[String]) -> bool {
        self.tags.is_empty() || tags.iter().any(|tag| self.tags.contains(tag))
    }
}

/// Globs that add up. Only `*` and `?` are special; with no glob, everything matches.
pub struct Filter(Vec<WildMatch>);

impl Filter {
    pub fn new<'a>(globs: impl IntoIterator<Item = &'a String>) -> Self {
        Self(globs.into_iter().map(|glob| WildMatch::new(glob)).collect())
    }

    pub fn matches(&self, id: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|glob| glob.matches(id))
    }

    /// Keeps the runs that match or that a matching check needs, and the checks that have a run left.
    pub fn narrow<R, C, T>(
        &self,
        runs: &mut Vec<R>,
        run: fn(&R) -> &Run<T>,
        checks: &mut Vec<C>,
        check: fn(&C) -> &Check,
    ) {
        let chosen = checks.iter().map(check).filter(|check| self.matches(&check.id));
        let needed: HashSet<&String> = chosen.flat_map(|check| &check.members).map(|member| &member.run).collect();
        runs.retain(|own| self.takes(run(own)) || needed.contains(&run(own).id));
        if !checks.is_empty() {
            let kept: HashSet<&String> = runs.iter().map(|own| &run(own).id).collect();
            checks.retain(|own| check(own).members.iter().any(|member| kept.contains(&member.run)));
        }
    }

    pub fn takes<T>(&self, run: &Run<T>) -> bool {
        if run.unmet.is_some() { run.is_of_platform() || self.reaches_into(&run.id) } else { self.matches(&run.id) }
    }

    /// Whether a glob names the test `FILE/TEST`, or cases of it.
    pub fn reaches_into(&self, test: &str) -> bool {
        let names_a_case = |glob: &WildMatch| {
            let glob = glob.pattern();
            glob.match_indices(['[', '/'])
                .any(|(at, _)| WildMatch::new(&glob[..at]).matches(test) && glob[..at].contains('/'))
        };
        self.matches(test) || self.0.iter().any(names_a_case)
    }
}
