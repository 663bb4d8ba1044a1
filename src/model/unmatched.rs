//! Filters and tags that select nothing, and the nearest that would select something.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::identity::case_key;
use crate::diagnostic::Diagnostic;

/// These two keep the search for the nearest filter short in a plan of a million runs.
const MOST_IDS_TRIED: usize = 5_000;
const LONGEST_COMPARED: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnmatchedFilter {
    pub glob: String,
    /// A similar glob that does match.
    pub nearest: Option<String>,
}

impl UnmatchedFilter {
    /// `ids` are those that could have been chosen.
    pub fn new<'a>(glob: &str, ids: impl Iterator<Item = &'a str> + Clone) -> Self {
        Self { glob: glob.to_owned(), nearest: nearest(glob, ids).filter(|nearest| nearest != glob) }
    }

    /// Those of `globs` that match none of `ids`.
    pub fn among<'a>(globs: &[String], ids: impl Iterator<Item = &'a str> + Clone) -> Vec<Self> {
        globs.iter().filter(|glob| !matches_any(glob, ids.clone())).map(|glob| Self::new(glob, ids.clone())).collect()
    }

    /// For a command whose filters must each match.
    pub fn refuse<'a>(globs: &[String], ids: impl Iterator<Item = &'a str> + Clone) -> Result<(), Diagnostic> {
        match Self::among(globs, ids).as_slice() {
            [] => Ok(()),
            all => Err(Self::explain(all, Diagnostic::new("a filter matches nothing", "correct or remove it"))),
        }
    }

    /// The error, with a note for each of `all`.
    pub fn explain(all: &[Self], error: Diagnostic) -> Diagnostic {
        all.iter().map(Self::to_string).fold(error, Diagnostic::note)
    }
}

impl fmt::Display for UnmatchedFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the filter `{}` matches no case", self.glob)?;
        self.nearest.iter().try_for_each(|nearest| write!(f, "; did you mean `{nearest}`?"))
    }
}

fn matches_any<'a>(glob: &str, mut ids: impl Iterator<Item = &'a str>) -> bool {
    let glob = WildMatch::new(glob);
    ids.any(|id| glob.matches(id))
}

fn nearest<'a>(glob: &str, ids: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    let widened = [glob.to_owned(), format!("{glob}*"), format!("*{glob}"), format!("*{glob}*")];
    if let Some(widened) = widened.into_iter().find(|widened| matches_any(widened, ids.clone())) {
        return Some(widened);
    }
    let (tried, key) = (ids.k_smallest(MOST_IDS_TRIED).collect_vec(), case_key(glob));
    if let Some(reordered) = tried.iter().find(|id| case_key(id) == key) {
        return Some((*reordered).to_owned());
    }
    let head = |text: &str| text.chars().take(LONGEST_COMPARED).collect::<String>().to_lowercase();
    let (typed, globs) = (head(glob), tried.into_iter().flat_map(globs_for).collect::<BTreeSet<_>>());
    globs.into_iter().min_by_key(|other| strsim::levenshtein(&typed, &head(other)))
}

/// The ways in which people choose a case: by its id, a folder, its file, its test, or its axes.
fn globs_for(id: &str) -> Vec<String> {
    let id_start = &id[..id.floor_char_boundary(LONGEST_COMPARED)];
    let (stem, axes) = id_start.split_at(id_start.find('[').unwrap_or(id_start.len()));
    let folders = stem.match_indices('/').map(|(at, _)| format!("{}/*", &stem[..at]));
    let names = stem.split('/').map(|name| format!("*{name}*"));
    let by_axes = (!axes.is_empty() && id_start == id).then(|| format!("*{axes}"));
    folders.chain(names).chain([id.to_owned(), format!("{stem}*")]).chain(by_axes).collect()
}

/// A misspelled tag would leave its tests out in silence, so it is an error even beside a tag that exists.
pub fn check_tags<'a>(asked: &[String], known: impl Iterator<Item = &'a String>) -> Result<(), Diagnostic> {
    let known: BTreeSet<&str> = known.map(String::as_str).collect();
    match asked.iter().find(|tag| !known.contains(tag.as_str())) {
        Some(tag) => Err(Diagnostic::unknown("tag", tag, known).note("none of the given tests has this tag")),
        None => Ok(()),
    }
}
