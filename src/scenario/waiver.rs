//! A `[[waiver]]` table of `suite.toml`.

use toml::value::Datetime;

use super::reader::{Field, Reader};
use super::tree::{Node, Table};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::model::selection::Dialect;
use crate::model::units::{parse_rate, parse_share};
use crate::model::waiver::{CaseGlobs, LinkPattern, Waiver};

const KEYS: [&str; 8] = ["cases", "host", "link", "min", "max_regression", "software", "until", "reason"];

fn parse_date(text: &str) -> Result<String, Diagnostic> {
    match text.trim().parse() {
        Ok(Datetime { date: Some(date), time: None, .. }) => Ok(date.to_string()),
        _ => Err(Diagnostic::new(format!("`{text}` is not a date"), "write year-month-day, such as 2027-03-31")),
    }
}

fn parse_link(text: &str) -> Result<LinkPattern, Diagnostic> {
    text.parse().map_err(|message| Diagnostic::new(message, "write source and destination device, such as \"G2->G5\""))
}

/// A waiver that lacked one of these would cover everything, at any speed, or for ever.
fn check_bounds(node: &Node, table: Table<'_>, errors: &mut Diagnostics) {
    let alternatives = [
        [("link", "\"G2->G5\""), ("cases", "\"gpu/dma/*\"")],
        [("min", "\"20 GB/s\""), ("max_regression", "\"10%\"")],
        [("until", "2027-03-31"), ("software", "{ rocm = \"7.2*\" }")],
    ];
    for [(key, example), (other, its_example)] in alternatives {
        if node.pairs("").is_ok() && table.items(key).is_empty() && table.items(other).is_empty() {
            let remedy = format!("add `{key} = {example}`, or `{other} = {its_example}`");
            errors.refuse(&node.span, format!("this waiver has no `{key}` and no `{other}`"), remedy);
        }
    }
    if let Some((second, _)) = table.get("max_regression").zip(table.get("min")) {
        errors.refuse(&second.span, "`max_regression` stands beside `min`", "keep one");
    }
    if let Some(empty) = table.get("software").filter(|node| node.pairs("").is_ok_and(<[_]>::is_empty)) {
        errors.refuse(&empty.span, "`software` names no version", "write one, such as `{ rocm = \"7.2*\" }`");
    }
    if let Some(empty) = table.get("cases").filter(|node| node.items().is_empty()) {
        errors.refuse(&empty.span, "`cases` is empty", "write a glob, such as \"gpu/dma/*\", or remove the key");
    }
}

pub fn read_waiver(node: &Node, errors: &mut Diagnostics) -> Option<Waiver> {
    let table = Table::new(node, "a waiver", &KEYS, errors);
    table.require(node, "this waiver", &[("reason", "\"cable on order\"")], errors);
    check_bounds(node, table, errors);
    let [host, reason] = ["host", "reason"].map(|key| table.text(key, errors));
    let cases = table.get("cases").map(|_| match <[String; 1]>::try_from(table.texts("cases", errors)) {
        Ok([only]) => CaseGlobs::One(only),
        Err(several) => CaseGlobs::Several(several),
    });
    let versions = table.pairs("software", errors).iter();
    let software = versions.filter_map(|pair| Some((pair.key.to_string(), errors.keep(pair.value.text())?.to_owned())));
    let software = software.collect();
    let mut reader = Reader::new(errors, Dialect::default());
    let (link, until) = (reader.field(table.get("link"), parse_link), reader.field(table.get("until"), parse_date));
    let limits = [reader.field(table.get("min"), parse_rate), reader.field(table.get("max_regression"), parse_share)];
    let nothing = &reader.without_variables("a waiver")?;
    let [min, max_regression] = limits.map(|field| errors.keep(field?.limit(nothing)));
    let link = errors.keep(Field::optional(link.as_ref(), nothing))?;
    let until = errors.keep(Field::optional(until.as_ref(), nothing))?;
    Some(Waiver { cases, host, link, min, max_regression, software, until, reason: reason? })
}
