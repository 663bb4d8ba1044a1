//! TransferBench's `.cfg` files: a test on each line.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use nom::Offset;

use super::MOST_RUNS;
use super::reader::{Field, Reader};
use super::test::Test;
use super::tree::Node;
use crate::diagnostic::{Diagnostics, Source};
use crate::grammar;
use crate::model::selection::Dialect;

pub fn tests(source: &Arc<Source>, defaults: Option<&Node>, dialect: Dialect, errors: &mut Diagnostics) -> Vec<Test> {
    let mut tests = Vec::new();
    let lines = || source.text.split(['\n', '\r']);
    let span_of = |line: &str| source.span(source.text.offset(line)..source.text.offset(line) + line.len());
    if let Some(surplus) =
        lines().filter(|line| !line.trim_start().is_empty() && !line.trim_start().starts_with('#')).nth(MOST_RUNS)
    {
        let message = format!("with this line the file is over the limit of {MOST_RUNS} runs");
        errors.refuse(&span_of(surplus), message, "split it up");
        return tests;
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
        tests.push(Test::of_line(
            name,
            Field::verbatim(Rc::new(line), span),
            defaults,
            &mut Reader::new(errors, dialect),
        ));
    }
    tests
}
