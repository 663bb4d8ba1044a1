//! A baseline as JSON for version control: sorted, with a line for each transfer, and commas only where a change to
//! one case cannot touch the lines of another.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Diagnostic, Source};
use crate::figures::{Baseline, Figure, HostKey, Provenance, RunFigures};
use crate::input;
use crate::model::case::{Origin, Run};
use crate::model::limits::{Limit, Limits};
use crate::model::machine::Software;
use crate::model::options::Options;
use crate::model::transfer::Transfer;
use crate::model::{is_default, joined};

const FORMAT: u32 = 1;
const REMEDY: &str =
    "a baseline is written by `tb-suite baseline save RESULTS --to FILE`; after a merge, look for conflict marks";

#[derive(Deserialize)]
struct BaselineFile {
    entries: Vec<StoredEntry>,
}

#[derive(Deserialize)]
struct StoredEntry {
    #[serde(flatten)]
    key: HostKey,
    cases: Vec<BaselineCase>,
}

#[derive(Serialize, Deserialize)]
struct BaselineCase {
    id: String,
    path: String,
    file: String,
    test: String,
    #[serde(default, skip_serializing_if = "is_default")]
    tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    options: Arc<Options>,
    method: u32,
    date: String,
    reason: String,
    software: Software,
    #[serde(skip_serializing)]
    transfers: Vec<BaselineTransfer>,
}

#[derive(Serialize, Deserialize)]
struct BaselineTransfer {
    #[serde(flatten)]
    transfer: Transfer,
    median: Vec<f64>,
    fast: Vec<f64>,
    /// The drop that the transfer's test allowed, if it named one. `compare` has no scenario to ask.
    #[serde(default, skip_serializing_if = "is_default")]
    max_regression: Option<f64>,
}

impl BaselineCase {
    fn into_figures(self) -> RunFigures {
        let Self { id, path, file, test: name, tags, options, method, date, reason, software, transfers } = self;
        let each = transfers.into_iter().map(|BaselineTransfer { transfer, median, fast, max_regression }| {
            let max_regression = max_regression.map(|value| Limit { value, at: Arc::default() });
            let column = median.into_iter().zip(fast).map(|(median, fast)| Figure::stored(median, fast)).collect();
            (Transfer { expect: Limits { max_regression, ..Limits::default() }.into(), ..transfer }, column)
        });
        let ((transfers, columns), test) = (each.unzip(), Origin { path, file, name, was: None, tags }.into());
        let run = Run { id, test, options, transfers, ..Run::default() };
        RunFigures::stored(run, Provenance { method, date, reason, software }.into(), columns)
    }
}

/// Six digits keep lines short, and are far finer than any noise.
fn rounded(figure: f64) -> f64 {
    format!("{figure:.5e}").parse().unwrap_or(figure)
}

fn case_lines(RunFigures { run, provenance, columns, .. }: &RunFigures) -> String {
    let transfers = run.transfers.iter().zip(columns).map(|(transfer, column)| {
        let (median, fast) = column.iter().map(|figure| (rounded(figure.median), rounded(figure.fast))).unzip();
        let max_regression = transfer.expect.max_regression.as_ref().map(|limit| limit.value);
        let transfer = Transfer { expect: Arc::default(), ..transfer.clone() };
        format!("   {}", json(&BaselineTransfer { transfer, median, fast, max_regression }))
    });
    let (Origin { path, file, name: test, tags, .. }, options) = ((*run.test).clone(), run.options.clone());
    let (Provenance { method, date, reason, software }, id) = ((**provenance).clone(), run.id.clone());
    let case = BaselineCase { id, path, file, test, tags, options, method, date, reason, software, transfers: vec![] };
    with_list(&case, "  ", "transfers", transfers)
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// An object's own fields on one line, then its list `name`, which is closed on a line of its own.
fn with_list(object: &impl Serialize, indent: &str, name: &str, items: impl Iterator<Item = String>) -> String {
    let fields = json(object);
    format!(
        "{indent}{},\"{name}\":[\n{}\n{indent}]}}",
        fields.strip_suffix('}').unwrap_or(&fields),
        joined(items, ",\n")
    )
}

impl Baseline {
    pub fn load(path: &Path) -> Result<Self, Diagnostic> {
        Self::read(&input::read_stored(path)?)
    }

    pub fn read(source: &Arc<Source>) -> Result<Self, Diagnostic> {
        let blame = |text: &str, message: String| {
            let (quoted, text) = (json(&text), &source.text);
            let start = text.rfind(&quoted).unwrap_or(0);
            Diagnostic::new(message, "restore the file from version control, or record it again")
                .at(&source.span(start..start + quoted.len()))
        };
        let mut baseline = Self::default();
        for StoredEntry { key, cases } in input::stored::<BaselineFile>(source, FORMAT, REMEDY)?.entries {
            let known = baseline.entries.entry(key).or_default();
            for case in cases {
                let is_sound = |BaselineTransfer { median, fast, .. }: &BaselineTransfer| {
                    !median.is_empty()
                        && median.len() == fast.len()
                        && median.iter().chain(fast).all(|figure| *figure > 0.0)
                };
                if case.transfers.is_empty() || !case.transfers.iter().all(is_sound) {
                    return Err(blame(&case.id, format!("the case `{}` lacks figures above 0", case.id)));
                }
                if let Some(RunFigures { run: twin, .. }) = known.insert(case.into_figures()) {
                    return Err(blame(&twin.id, format!("the case `{}` stands twice for one host", twin.id)));
                }
            }
        }
        Ok(baseline)
    }

    pub fn to_json(&self) -> String {
        let entries =
            self.entries.iter().map(|(key, cases)| with_list(key, " ", "cases", cases.values().map(case_lines)));
        with_list(&serde_json::json!({ "format": FORMAT }), "", "entries", entries) + "\n"
    }
}
