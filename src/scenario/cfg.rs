//! TransferBench's `.cfg` files: a test on each line.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use nom::Offset;

use super::file::Scenario;
use super::reader::Field;
use super::suite::Suite;
use super::test::Test;
use crate::diagnostic::{Diagnostics, Source};
use crate::grammar;
use crate::model::selection::Dialect;

pub fn read(
    source: &Arc<Source>,
    id: String,
    suite: Rc<Suite>,
    dialect: Dialect,
    errors: &mut Diagnostics,
) -> Scenario {
    let mut tests = Vec::new();
    let mut label = None;
    let mut times_named: HashMap<String, usize> = HashMap::new();
    for text in source.text.split(['\n', '\r']) {
        if errors.is_full() {
            break;
        }
        if let Some(heading) = text.trim_start().strip_prefix("##") {
            let words: Vec<&str> = heading.trim_start_matches('#').split_whitespace().collect();
            label = (!words.is_empty()).then(|| words.join(" ")).or(label);
            continue;
        }
        let start = source.text.offset(text);
        let span = source.span(start..start + text.len());
        let parsed = grammar::parse_line(text, dialect).map_err(|error| error.diagnostic.at(&span.part(error.range)));
        let Some(line) = errors.keep(parsed).flatten().filter(|line| !line.entries.is_empty()) else { continue };
        let mut name = label.take().unwrap_or_else(|| line.to_string());
        let times = times_named.entry(name.clone()).or_default();
        *times += 1;
        if *times > 1 {
            name = format!("{name} #{times}");
        }
        let mut test = Test::of_line(name, Field::verbatim(line, span));
        if let Some(defaults) = &suite.defaults {
            test.take_defaults(defaults, dialect, errors);
        }
        tests.push(test);
    }
    Scenario::with_tests(source, id, suite, tests)
}
