//! One scenario file.

use std::rc::Rc;
use std::sync::Arc;

use super::reader::{Condition, Mention, Reader};
use super::suite::Suite;
use super::test::Test;
use super::tree::{Node, Table};
use super::variables::Variables;
use crate::diagnostic::{Diagnostic, Diagnostics, Source};
use crate::model::selection::Dialect;

pub const KEYS: [&str; 9] =
    ["description", "tags", "on_request", "when", "skip_reason", "require", "vars", "defaults", "test"];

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
    pub fn with_tests(source: &Source, id: String, suite: Rc<Suite>, tests: Vec<Test>) -> Self {
        let (path, vars) = (source.path.clone(), Variables::default());
        let (tags, is_on_request, when, require, mentions) = Default::default();
        Self { path, id, suite, tags, is_on_request, when, require, vars, mentions, tests }
    }

    pub fn read(
        source: &Arc<Source>,
        id: String,
        suite: Rc<Suite>,
        dialect: Dialect,
        errors: &mut Diagnostics,
    ) -> Option<Self> {
        let root = Node::parse(source, errors)?;
        let table = Table::new(&root, "a scenario file", &KEYS, errors);
        table.text("description", errors);
        if table.items("test").is_empty() {
            errors.push(
                Diagnostic::new("this file holds no test", "add a `[[test]]` with `name` and `transfers`")
                    .at(&root.span),
            );
        }
        let own_defaults = table.get("defaults").filter(|defaults| errors.keep(defaults.pairs("`defaults`")).is_some());
        let defaults: Vec<&Node> = own_defaults.into_iter().chain(&suite.defaults).collect();
        let tests = table.items("test").iter().filter_map(|test| {
            let merged = defaults.iter().fold(test.clone(), |test, defaults| test.over(defaults));
            if errors.is_full() { None } else { Test::read(&merged, dialect, errors) }
        });
        let tests = tests.collect();
        let (tags, vars) = (table.texts("tags", errors), Variables::read(table, errors));
        let is_on_request = table.is_on("on_request", errors);
        let mut reader = Reader::new(errors, dialect);
        let (when, require) = (reader.when(table), reader.condition(table, "require"));
        Some(Self {
            tags,
            is_on_request,
            when,
            require,
            vars,
            mentions: reader.mentions,
            ..Self::with_tests(source, id, suite, tests)
        })
    }
}
