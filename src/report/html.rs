//! Renders the templates in `reports/` into pages that need no other file.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;

use crate::diagnostic::printable;
use crate::model::{is_default, joined};

/// The name and the text of each of these files in `reports/`.
macro_rules! assets {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../reports/", $name)))),*] };
}

const TEMPLATES: &[(&str, &str)] = assets![
    "layout.html",
    "parts.html",
    "charts.html",
    "timeline.html",
    "report.html",
    "fleet.html",
    "history.html",
    "signoff.html"
];
const STYLES: &[(&str, &str)] = assets!["style/base.css", "style/charts.css", "style/timeline.css", "style/table.css"];
/// They become one module, so `main.js` comes last.
const SCRIPTS: &[(&str, &str)] = assets![
    "script/dom.js",
    "script/address.js",
    "script/copy.js",
    "script/theme.js",
    "script/charts.js",
    "script/strip.js",
    "script/trend.js",
    "script/timeline.js",
    "script/select.js",
    "script/rows.js",
    "script/table.js",
    "script/main.js"
];

/// Only letters, digits and `-._/` stay as they are, so a name can never become a scheme, a query or a fragment.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/');

/// For text and for quoted attributes. Unlike minijinja's own, it leaves ids and links as one would search for them.
fn escaped(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    text.replace('>', "&gt;").replace("-&gt;", "->")
}

/// A sentence, in which what stands between backticks is code. `prose` in `script/dom.js` does the same.
fn prose(text: &str) -> Value {
    let (text, mut html) = (escaped(text), String::new());
    let mut rest = text.as_str();
    while let Some((before, (code, after))) = rest.split_once('`').and_then(|(a, b)| Some((a, b.split_once('`')?))) {
        html.extend([before, "<code>", code, "</code>"]);
        rest = after;
    }
    Value::from_safe_string(html + rest)
}

/// A relative path as the target of a link.
pub fn address(path: &Path) -> String {
    percent_encode(path.as_os_str().as_bytes(), ENCODED).to_string()
}

/// The view of one row, and of one of its plots, as `reports/script/address.js` reads it.
fn row_address(id: &str, plot: Option<usize>) -> String {
    let plot = plot.map_or(String::new(), |number| format!("&transfer={number}"));
    format!("#only={}{plot}", percent_encode(printable(id).as_bytes(), ENCODED))
}

fn bundled(files: &[(&str, &str)]) -> String {
    joined(files.iter().flat_map(|(_, text)| text.lines()).filter(|line| !line.starts_with("import ")), "\n")
}

/// JSON for a script element, which nothing but a `<` can end.
pub fn script_data(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?.replace('<', "\\u003c"))
}

/// `rows` become the JSON from which the script fills the table.
pub fn render(template: &str, page: &impl Serialize, rows: &[Row]) -> Result<Vec<u8>> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::Html);
    environment.set_formatter(|out, _, value| {
        let text = value.to_string();
        Ok(out.write_str(&if value.is_safe() { text } else { escaped(&text) })?)
    });
    environment.add_function("row_address", row_address);
    environment.add_filter("prose", prose);
    environment.add_filter("address", |text: &str| address(Path::new(text)));
    TEMPLATES.iter().try_for_each(|(name, text)| environment.add_template(name, text))?;
    for (name, text) in [("rows", script_data(&rows)?), ("style", bundled(STYLES)), ("script", bundled(SCRIPTS))] {
        environment.add_global(name, Value::from_safe_string(text));
    }
    Ok(environment.get_template(template)?.render(Value::from(Serde(page)))?.into_bytes())
}

/// Charts or tiles. The red ones are always in sight.
#[derive(Serialize)]
pub struct Gallery<T> {
    pub shown: Vec<T>,
    /// Behind a click.
    pub folded: Vec<T>,
    left_out: usize,
}

impl<T> Gallery<T> {
    /// Shows the red ones, and then others until `in_sight` are shown. The red ones are offered to `has_room` first.
    pub fn new(
        mut all: Vec<T>,
        is_red: impl Fn(&T) -> bool,
        in_sight: usize,
        has_room: impl FnMut(&T) -> bool,
    ) -> Self {
        let count = all.len();
        all.sort_by_key(|item| !is_red(item));
        all.retain(has_room);
        let left_out = count - all.len();
        let folded = all.split_off(all.partition_point(is_red).max(in_sight).min(all.len()));
        Self { shown: all, folded, left_out }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.shown.iter().chain(&self.folded)
    }
}

/// A line of a page's table, as `reports/script/select.js` reads it. Its texts must be printable already.
#[serde_with::apply(Vec => #[serde(skip_serializing_if = "Vec::is_empty")])]
#[serde_with::skip_serializing_none]
#[derive(Serialize, Default)]
pub struct Row {
    pub id: String,
    /// Of a case: its scenario, which the filter searches too.
    pub file: Option<String>,
    pub verdict: &'static str,
    pub red: bool,
    pub marks: Vec<String>,
    /// One for each of the page's `columns`.
    #[serde_with(skip_apply)]
    pub cells: Vec<TableCell>,
    /// The number of each cause that it falls under, counted from 1, or the id of each change.
    pub causes: Vec<String>,
    /// What the filter of links goes by. Without this list, it searches the `lines`.
    pub links: Option<Vec<String>>,
    pub lines: Vec<String>,
    pub rerun: Option<String>,
    pub plots: Vec<Plot>,
    pub trends: Vec<TrendPlot>,
    /// Of a case in a history: the same on each host, with the host's name as its id.
    pub hosts: Vec<Row>,
    /// The address of a host's own report.
    pub page: Option<String>,
}

/// Its text, and the number by which it is sorted.
#[derive(Serialize, Default)]
pub struct TableCell(String, Option<f32>);

impl TableCell {
    pub fn text(text: String) -> Self {
        Self(text, None)
    }

    pub fn number(text: String, number: f64) -> Self {
        Self(text, Some(number as f32))
    }
}

/// How some figures lie, beside what they are judged against.
#[derive(Serialize, Default)]
pub struct Plot {
    pub name: String,
    /// What an address calls it: a transfer's position in its run.
    pub number: usize,
    pub unit: &'static str,
    /// The one that decided, and what kind of figure that is, unless it is the median.
    pub figure: f32,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: Option<&'static str>,
    /// Sorted.
    pub values: Vec<f32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<(&'static str, f32)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub red: bool,
}

/// A speed or a latency over time. Its numbers are hundredths of a percent above that before any change.
#[derive(Serialize)]
pub struct TrendPlot {
    pub name: String,
    /// Which of the page's time axes it has.
    pub axis: usize,
    /// One for each place on that axis.
    pub values: Vec<Option<i32>>,
    /// The corners of the line that the changes draw, each by its place on the axis.
    pub level: Vec<(usize, i32)>,
    /// Of a red one: the level that would just be allowed.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<i32>,
    /// Of a single transfer: its figure before any change, and the unit.
    #[serde(skip_serializing_if = "is_default")]
    pub first: Option<(f32, &'static str)>,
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
