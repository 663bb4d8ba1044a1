//! `suite.toml`: what the files of a folder have in common.

use std::sync::Arc;

use toml::value::Datetime;

use super::platform::Platform;
use super::reader::Reader;
use super::tree::{Node, Table};
use super::variables::Variables;
use crate::diagnostic::{Diagnostic, Diagnostics, Source};
use crate::model::limits::Waiver;
use crate::model::link::Link;
use crate::model::selection::Dialect;
use crate::model::units::parse_rate;

pub const FILE_NAME: &str = "suite.toml";

#[derive(Default)]
pub struct Suite {
    pub vars: Variables,
    pub defaults: Option<Node>,
    pub waivers: Vec<Waiver>,
    pub platforms: Vec<Platform>,
}

impl Suite {
    pub fn read(source: &Arc<Source>, errors: &mut Diagnostics) -> Option<Self> {
        let root = Node::parse(source, errors)?;
        let table = Table::new(&root, FILE_NAME, &["vars", "defaults", "waiver"], errors);
        Some(Self {
            vars: Variables::read(table, errors),
            defaults: table.inner("defaults", errors).cloned(),
            waivers: table.items("waiver").iter().filter_map(|waiver| read_waiver(waiver, errors)).collect(),
            platforms: Vec::new(),
        })
    }
}

fn parse_date(text: &str) -> Result<String, Diagnostic> {
    match text.trim().parse() {
        Ok(Datetime { date: Some(date), time: None, .. }) => Ok(date.to_string()),
        _ => Err(Diagnostic::new(format!("`{text}` is not a date"), "write year-month-day, such as 2027-03-31")),
    }
}

fn parse_link(text: &str) -> Result<Link, Diagnostic> {
    text.parse().map_err(|message| Diagnostic::new(message, "write source and destination device, such as \"G2->G5\""))
}

fn read_waiver(node: &Node, errors: &mut Diagnostics) -> Option<Waiver> {
    let table = Table::new(node, "a waiver", &["cases", "host", "link", "min", "until", "reason"], errors);
    let required =
        [("link", "\"G2->G5\""), ("min", "\"20 GB/s\""), ("until", "2027-03-31"), ("reason", "\"cable on order\"")];
    table.require(node, "this waiver", &required, errors);
    let [cases, host, reason] = ["cases", "host", "reason"].map(|key| table.text(key, errors));
    let mut reader = Reader::new(errors, Dialect::default());
    let link = reader.field(table.get("link"), parse_link);
    let min = reader.field(table.get("min"), parse_rate);
    let until = reader.field(table.get("until"), parse_date);
    let nothing = &reader.without_variables("a waiver")?;
    let min = errors.keep(min?.limit(nothing))?;
    let (link, until) = (errors.keep(link?.get(nothing))?, errors.keep(until?.get(nothing))?);
    Some(Waiver { cases, host, link, min, until, reason: reason? })
}
