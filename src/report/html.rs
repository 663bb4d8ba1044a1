//! Renders the templates in `reports/` into pages that need no other file.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};
use serde::Serialize;

use crate::diagnostic::printable;

const TEMPLATES: [(&str, &str); 3] = [
    ("layout.html", include_str!("../../reports/layout.html")),
    ("report.html", include_str!("../../reports/report.html")),
    ("fleet.html", include_str!("../../reports/fleet.html")),
];

/// For text and for quoted attributes. Unlike minijinja's own, it leaves ids and links as one would search for them.
fn escaped(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    text.replace('>', "&gt;").replace("-&gt;", "->")
}

/// Only letters, digits and `-._/` stay as they are, so a name can never become a scheme, a query or a fragment.
fn percent_encoded(bytes: &[u8]) -> String {
    let spelled = |byte: &u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b'/' => char::from(*byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    bytes.iter().map(spelled).collect()
}

/// A relative path as the target of a link.
pub fn address(path: &Path) -> String {
    percent_encoded(path.as_os_str().as_bytes())
}

/// `rows` become the JSON from which the script fills the table of cases.
pub fn render(template: &str, page: &impl Serialize, rows: &impl Serialize) -> Result<Vec<u8>> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(|out, _, value| {
        let text = value.to_string();
        Ok(out.write_str(&if value.is_safe() { text } else { escaped(&text) })?)
    });
    TEMPLATES.into_iter().try_for_each(|(name, text)| environment.add_template(name, text))?;
    // Nothing but a `<` can end a script element.
    let rows = serde_json::to_string(rows)?.replace('<', "\\u003c");
    let (style, script) = (include_str!("../../reports/page.css"), include_str!("../../reports/page.js"));
    for (name, text) in [("rows", rows), ("style", style.to_owned()), ("script", script.to_owned())] {
        environment.add_global(name, Value::from_safe_string(text));
    }
    Ok(environment.get_template(template)?.render(Value::from(Serde(page)))?.into_bytes())
}

/// A line of a page's table, as `reports/page.js` reads it. Its texts must be printable already.
#[derive(Serialize, Default)]
pub struct Row {
    pub id: String,
    pub verdict: &'static str,
    pub red: bool,
    /// The figure, the limit and the change, or whatever the page's columns are.
    pub cells: Vec<String>,
    /// The number of each cause that it falls under.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plots: Vec<Plot>,
    /// The address of a host's own report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<String>,
}

/// How some figures lie, beside what they are judged against.
#[derive(Serialize)]
pub struct Plot {
    pub name: String,
    pub unit: &'static str,
    /// Sorted.
    pub values: Vec<f32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<(&'static str, f32)>,
}

/// At most `most` of the values, evenly from the least to the greatest, in four digits.
pub fn thinned(mut values: Vec<f64>, most: usize) -> Vec<f32> {
    values.retain(|value| value.is_finite());
    values.sort_unstable_by(f64::total_cmp);
    let count = values.len().min(most);
    let kept = (0..count).map(|at| values[at * (values.len() - 1) / (count - 1).max(1)]);
    let rounded = |value: f64| {
        let scale = 10f64.powf(3.0 - value.abs().max(1e-30).log10().floor());
        ((value * scale).round() / scale) as f32
    };
    kept.map(rounded).collect()
}
