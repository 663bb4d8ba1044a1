//! TransferBench's `.cfg` files: a test on each line.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use nom::Offset;

use super::MOST_RUNS;
use super::file::Scenario;
use super::reader::Field;
use super::suite::Suite;
use super::test::Test;
use crate::diagnostic::{Diagnostic, Diagnostics, Source};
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
    let lines = || source.text.split(['\n', '\r']);
    let span_of = |line: &str| source.span(source.text.offset(line)..source.text.offset(line) + line.len());
    if let Some(surplus) =
        lines().filter(|line| !line.trim_start().is_empty() && !line.trim_start().starts_with('#')).nth(MOST_RUNS)
    {
        let message = format!("with this line the file is over the limit of {MOST_RUNS} runs");
        errors.push(Diagnostic::new(message, "split it up").at(&span_of(surplus)));
        return Scenario::with_tests(source, id, suite, tests);
    }
    let mut label = None;
    let mut times_named: HashMap<String, usize> = HashMap::new();
    for text in lines() {
        if errors.is_full() {
            break;
        }
        if let Some(heading) = text.trim_start().strip_prefix("##") {
            let words: Vec<&str> = heading.trim_start_matches('#').split_whitespace().collect();
            label = (!words.is_empty()).then(|| words.join(" ")).or(label);
            continue;
        }
        let span = span_of(text);
        let parsed = grammar::parse_line(text, dialect).map_err(|error| error.diagnostic.at(&span.part(error.range)));
        let Some(line) = errors.keep(parsed).flatten().filter(|line| !line.entries.is_empty()) else { continue };
        let mut name = label.take().unwrap_or_else(|| line.to_string());
        let times = times_named.entry(name.clone()).or_default();
        *times += 1;
        if *times > 1 {
            name = format!("{name} #{times}");
        }
        let mut test = Test::of_line(name, Field::verbatim(Rc::new(line), span));
        if let Some(defaults) = &suite.defaults {
            test.take_defaults(defaults, dialect, errors);
        }
        tests.push(test);
    }
    Scenario::with_tests(source, id, suite, tests)
}
