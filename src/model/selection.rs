//! Which cases a command was asked for, and with what values.

use std::collections::{BTreeSet, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::case::{Run, Unmet};
use super::check::Check;
use super::is_default;
use super::options::Options;
use super::units::Size;
use super::unmatched::UnmatchedFilter;

/// The folder of a suite's platforms, and the FILE part of the id of a platform that the host does not meet.
pub const PLATFORMS: &str = "platforms";

/// Which release of TransferBench a line's memory letters come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, JsonSchema)]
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
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Folder {
    pub path: String,
    /// What the ids of its cases start with; empty for the top of a suite, or where there is no suite.
    pub id_prefix: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Selection {
    pub filters: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub excludes: Vec<String>,
    /// Under `--failed`, the ids of the cases that were red.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: Option<BTreeSet<String>>,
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
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// Those that shape the plan, for rerun commands. They choose no cases.
    pub fn flags(&self) -> Vec<String> {
        let dialect = clap::ValueEnum::to_possible_value(&self.dialect).filter(|_| self.dialect != Dialect::default());
        let flags = itertools::chain!(
            self.set.iter().map(|(name, value)| format!("--set={name}={value}")),
            self.platform.iter().map(|name| format!("--platform={name}")),
            self.size.map(|size| format!("--size={}", Size(size))),
            dialect.map(|dialect| format!("--dialect={}", dialect.get_name())),
            self.options.assignments().map(|option| format!("--option={option}")),
        );
        flags.collect()
    }

    pub fn leaves_cases_out(&self) -> bool {
        [&self.filters, &self.excludes, &self.tags].iter().any(|all| !all.is_empty())
            || self.failed.is_some()
            || self.cpu_only
    }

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

    /// Whether `--exclude` or `--failed` leaves out a case that this filter matches. Such a filter is no typing error.
    pub fn overrules<'a>(&self, glob: &str, mut ids: impl Iterator<Item = &'a String>) -> bool {
        let (glob, whole) = (WildMatch::new(glob), Filter::of(self));
        ids.any(|id| glob.matches(id) && !whole.matches(id))
    }

    /// Whether it may choose the tests of a file that runs only on request: by tags, by ids, or by the file's own name.
    pub fn requests(&self, file: &str) -> bool {
        let names_file = |id: &String| id.strip_prefix(file).is_some_and(|rest| rest.starts_with(['/', '*']));
        !self.tags.is_empty() || self.filters.iter().chain(self.failed.iter().flatten()).any(names_file)
    }

    pub fn takes_tags(&self, tags: &[String]) -> bool {
        self.tags.is_empty() || tags.iter().any(|tag| self.tags.contains(tag))
    }
}

/// Chooses cases by their ids. In a glob only `*` and `?` are special.
#[derive(Default)]
pub struct Filter {
    /// They add up. With none, everything matches.
    globs: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
    ids: Option<BTreeSet<String>>,
}

fn compiled<'a>(globs: impl IntoIterator<Item = &'a String>) -> Vec<WildMatch> {
    globs.into_iter().map(|glob| WildMatch::new(glob)).collect()
}

impl Filter {
    pub fn new<'a>(globs: impl IntoIterator<Item = &'a String>) -> Self {
        Self { globs: compiled(globs), ..Self::default() }
    }

    pub fn of(Selection { filters, excludes, failed, .. }: &Selection) -> Self {
        Self { globs: compiled(filters), excluded: compiled(excludes), ids: failed.clone() }
    }

    pub fn takes_everything(&self) -> bool {
        self.globs.is_empty() && self.excluded.is_empty() && self.ids.is_none()
    }

    pub fn excludes(&self, id: &str) -> bool {
        self.excluded.iter().any(|glob| glob.matches(id))
    }

    fn has_glob_for(&self, id: &str) -> bool {
        self.globs.is_empty() || self.globs.iter().any(|glob| glob.matches(id))
    }

    pub fn matches(&self, id: &str) -> bool {
        self.has_glob_for(id) && !self.excludes(id) && self.ids.as_ref().is_none_or(|ids| ids.contains(id))
    }

    /// Keeps the runs that match or that a matching check needs, and the checks that have a run left. Returns the
    /// excluded runs that those checks need, which are evidence but no cases.
    pub fn narrow<R, C, T>(
        &self,
        runs: &mut Vec<R>,
        run: fn(&R) -> &Run<T>,
        checks: &mut Vec<C>,
        check: fn(&C) -> &Check,
    ) -> Vec<R> {
        let needed_by = |checks: &[C]| -> HashSet<String> {
            let chosen = checks.iter().map(check).filter(|check| self.matches(&check.id));
            chosen.flat_map(|check| &check.members).map(|member| member.run.clone()).collect()
        };
        if self.takes_everything() && checks.is_empty() {
            return Vec::new();
        }
        let needed = needed_by(checks);
        let is_kept = |run: &Run<T>| self.takes(run) || (needed.contains(&run.id) && !self.excludes(&run.id));
        let left_out: Vec<R> = runs.extract_if(.., |item| !is_kept(run(item))).collect();
        let kept: HashSet<&String> = runs.iter().map(|item| &run(item).id).collect();
        checks.retain(|item| {
            let Check { id, members, .. } = check(item);
            let is_shown = self.matches(id) || (self.ids.is_none() && !self.excludes(id));
            is_shown && members.iter().any(|member| kept.contains(&member.run))
        });
        let needed = if left_out.is_empty() { HashSet::new() } else { needed_by(checks) };
        left_out.into_iter().filter(|item| needed.contains(&run(item).id)).collect()
    }

    pub fn takes<T>(&self, run: &Run<T>) -> bool {
        if run.unmet.is_some() { run.is_of_platform() || self.reaches_into(&run.id) } else { self.matches(&run.id) }
    }

    /// Whether it chooses the test `FILE/TEST`, or cases of it.
    pub fn reaches_into(&self, test: &str) -> bool {
        let names_a_case = |glob: &WildMatch| {
            let glob = glob.pattern();
            glob.match_indices(['[', '/'])
                .any(|(at, _)| WildMatch::new(&glob[..at]).matches(test) && glob[..at].contains('/'))
        };
        let holds_a_case = |ids: &BTreeSet<String>| {
            let mut rests = ids.range(test.to_owned()..).map_while(|id| id.strip_prefix(test));
            rests.any(|rest| rest.is_empty() || rest.starts_with(['[', '/']))
        };
        (self.has_glob_for(test) || self.globs.iter().any(names_a_case))
            && !self.excludes(test)
            && self.ids.as_ref().is_none_or(holds_a_case)
    }
}
