//! A baseline as JSON for version control: sorted, with a line for each transfer, and commas only where a change to
//! one case cannot touch the lines of another.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Baseline, BaselineCase, HostKey};
use crate::diagnostic::{Diagnostic, Source};
use crate::input;
use crate::model::joined;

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
                let is_sound = |figures: &[f64]| !figures.is_empty() && figures.iter().all(|figure| *figure > 0.0);
                if case.transfers.is_empty()
                    || !case.transfers.iter().all(|figures| is_sound(&figures.median) && is_sound(&figures.fast))
                {
                    return Err(blame(&case.id, format!("the case `{}` lacks figures above 0", case.id)));
                }
                if let Some(twin) = known.insert(case) {
                    return Err(blame(&twin.id, format!("the case `{}` stands twice for one host", twin.id)));
                }
            }
        }
        Ok(baseline)
    }

    pub fn to_json(&self) -> String {
        let case = |case: &BaselineCase| {
            with_list(case, "  ", "transfers", case.transfers.iter().map(|figures| format!("   {}", json(figures))))
        };
        let entries = self.entries.iter().map(|(key, cases)| with_list(key, " ", "cases", cases.values().map(case)));
        with_list(&serde_json::json!({ "format": FORMAT }), "", "entries", entries) + "\n"
    }
}
