//! `[[test.check]]` tables.

use std::sync::Arc;

use super::expect::{read_source, unless_none};
use super::reader::{Condition, Field, Reader};
use super::tree::{Node, Table};
use crate::diagnostic::{Diagnostic, Span};
use crate::model::check::Stat;
use crate::model::units::{parse_percentage, parse_rate, parse_share};

pub const KEYS: [&str; 13] = [
    "name",
    "where",
    "by",
    "stat",
    "min",
    "target",
    "max",
    "along",
    "max_dip",
    "relative_to",
    "min_share",
    "target_share",
    "source",
];

pub struct CheckSpec {
    pub name: String,
    pub span: Span,
    pub filter: Option<Condition>,
    pub by: Vec<Arc<str>>,
    pub rule: CheckRule,
    pub source: Option<Field<Arc<str>>>,
}

/// A bound that is "none" is lifted, and a group that has none left is no case.
pub type CheckBound = Option<Box<Field<Option<f64>>>>;

pub enum CheckRule {
    Bound { stat: Stat, min: CheckBound, target: CheckBound, max: CheckBound },
    Dip { along: String, max_dip: Field<f64> },
    Share { relative_to: Box<Condition>, min_share: CheckBound, target_share: CheckBound },
}

impl CheckSpec {
    /// What a check knows of each transfer, beside the axes of its run.
    pub const TRANSFER_NAMES: [&str; 3] = ["src", "dst", "exe"];

    /// The reader's scope holds the test's axes.
    pub fn read(reader: &mut Reader<'_>, node: &Node) -> Option<Self> {
        let table = reader.table(node, "a check", &KEYS);
        table.require(node, "this check", &[("name", "\"each GPU receives\"")], reader.errors);
        let axes = reader.axes.clone();
        reader.axes.extend(Self::TRANSFER_NAMES.map(Arc::from));
        let (filter, relative_to) = (reader.condition(table, "where"), reader.condition(table, "relative_to"));
        let groupings = std::mem::take(&mut reader.axes);
        let by: Vec<Arc<str>> = table
            .items("by")
            .iter()
            .filter_map(|item| reader.errors.keep(one_of(item, "grouping", &groupings)))
            .collect();
        // A limit is one number for a whole group, so it can use only what the group has in common.
        reader.axes = by.clone();
        let rule = CheckRule::read(reader, node, table, &axes, relative_to);
        let source = read_source(reader, table);
        reader.axes = axes;
        Some(Self {
            name: table.text("name", reader.errors)?,
            span: node.span.clone(),
            filter,
            by,
            rule: rule?,
            source,
        })
    }
}

fn one_of(node: &Node, what: &str, known: &[Arc<str>]) -> Result<Arc<str>, Diagnostic> {
    let name = node.text()?;
    let found = known.iter().find(|known| ***known == *name).cloned();
    found.ok_or_else(|| Diagnostic::unknown(what, name, known.iter().map(|known| &**known)).at(&node.span))
}

impl CheckRule {
    fn read(
        reader: &mut Reader<'_>,
        node: &Node,
        table: Table<'_>,
        axes: &[Arc<str>],
        relative_to: Option<Condition>,
    ) -> Option<Self> {
        let has = |keys: &[&str]| keys.iter().any(|key| table.get(key).is_some());
        let share = (has(&["relative_to"]), has(&["min_share", "target_share"]));
        match (table.get("stat"), has(&["min", "target", "max"]), table.get("along"), table.get("max_dip"), share) {
            (None, false, None, None, (true, true)) => {
                let [min_share, target_share] = ["min_share", "target_share"]
                    .map(|key| reader.field(table.get(key), |text| unless_none(text, parse_percentage)).map(Box::new));
                Some(Self::Share { relative_to: Box::new(relative_to?), min_share, target_share })
            }
            (Some(stat), true, None, None, (false, false)) => {
                let [min, target, max] = ["min", "target", "max"]
                    .map(|key| reader.field(table.get(key), |text| unless_none(text, parse_rate)).map(Box::new));
                let named = stat.text().and_then(|name| Diagnostic::choice("stat", name));
                Some(Self::Bound {
                    stat: reader.errors.keep(named.map_err(|error| error.at(&stat.span)))?,
                    min,
                    target,
                    max,
                })
            }
            (None, false, Some(along), Some(max_dip), (false, false)) => {
                let max_dip = reader.field(Some(max_dip), parse_share);
                Some(Self::Dip {
                    along: reader.errors.keep(one_of(along, "axis", axes))?.to_string(),
                    max_dip: max_dip?,
                })
            }
            _ => {
                let remedy = "give either `stat` with `min`, `target` or `max`, or `along` with `max_dip`, \
                              or `relative_to` with `min_share` or `target_share`";
                reader.errors.refuse(&node.span, "this check has no single rule", remedy);
                None
            }
        }
    }
}
