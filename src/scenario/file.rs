//! One scenario file.

use std::rc::Rc;
use std::sync::Arc;

use super::reader::{Condition, Mention, Reader};
use super::suite::Suite;
use super::test::Test;
use super::tree::{Node, Table};
use super::variables::Variables;
use crate::diagnostic::{Diagnostics, Source};
use crate::model::selection::Dialect;

pub const KEYS: [&str; 9] =
    ["description", "tags", "on_request", "when", "skip_reason", "require", "vars", "defaults", "test"];

#[derive(Default)]
pub struct Scenario {
    pub path: String,
    /// The FILE part of ids.
    pub id: String,
    pub suite: Rc<Suite>,
    pub tags: Vec<String>,
    /// Whether its folder alone does not choose it.
    pub is_on_request: bool,
    pub when: Option<Condition>,
    pub require: Option<Condition>,
    pub vars: Variables,
    pub mentions: Vec<Mention>,
    pub tests: Vec<Test>,
}

impl Scenario {
    /// Adds what a TOML file says. `None` if it cannot be parsed.
    pub fn read(mut self, source: &Arc<Source>, dialect: Dialect, errors: &mut Diagnostics) -> Option<Self> {
        let root = Node::parse(source, errors)?;
        let table = Table::new(&root, "a scenario file", &KEYS, errors);
        table.text("description", errors);
        if table.items("test").is_empty() {
            errors.refuse(&root.span, "this file holds no test", "add a `[[test]]` with `name` and `transfers`");
        }
        let defaults: Vec<&Node> = table.inner("defaults", errors).into_iter().chain(&self.suite.defaults).collect();
        self.tests.extend(table.items("test").iter().filter_map(|test| {
            let merged = defaults.iter().fold(test.clone(), |test, defaults| test.over(defaults));
            if errors.is_full() { None } else { Test::read(&merged, dialect, errors) }
        }));
        let (tags, vars) = (table.texts("tags", errors), Variables::read(table, errors));
        let is_on_request = table.is_on("on_request", errors);
        let mut reader = Reader::new(errors, dialect);
        let (when, require) = (reader.when(table), reader.condition(table, "require"));
        Some(Self { tags, is_on_request, when, require, vars, mentions: reader.mentions, ..self })
    }
}
