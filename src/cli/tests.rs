//! Whatever is done to a sound scenario, loading and planning it ends in a plan or in placed errors, never in a panic.

use std::path::Path;

use include_dir::Dir;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::diagnostic::Source;
use crate::model::selection::{Dialect, Selection};
use crate::plan;
use crate::scenario::{Loaded, SHIPPED, Syntax, machine_file};

const SPLINTERS: [&str; 32] = [
    "",
    "0",
    "-1",
    "1.5",
    "4294967296",
    "9223372036854775807",
    "1e308",
    "nan",
    "true",
    "'x'",
    "\"\"",
    "[]",
    "{}",
    "[[]]",
    "1979-05-27",
    "{{",
    "}}",
    "{%",
    "[",
    "]",
    "\"",
    ",",
    "\n",
    "é",
    "\u{a0}",
    "*",
    "N",
    "R9",
    ".3",
    "none",
    "[test]",
    "[[test]]",
];

fn scenarios(folder: &'static Dir<'static>) -> Vec<&'static str> {
    let here = folder.files().filter_map(|file| file.contents_utf8()).filter(|text| text.contains("[[test]]"));
    here.chain(folder.dirs().flat_map(scenarios)).collect()
}

/// Each edit puts a splinter, or another word of the text, in place of a word.
fn damaged(text: &str, edits: &[(Index, Result<&str, Index>)]) -> String {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let characters: Vec<char> = text.chars().collect();
    let words: Vec<String> = characters.chunk_by(|a, b| is_word(*a) && is_word(*b)).map(String::from_iter).collect();
    let mut damaged: Vec<&str> = words.iter().map(String::as_str).collect();
    for (at, with) in edits {
        *at.get_mut(&mut damaged) = with.unwrap_or_else(|other| &words[other.index(words.len())]);
    }
    damaged.concat()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_scenario_is_planned_or_refused_with_a_place(
        text in select(scenarios(&SHIPPED)),
        edits in prop::collection::vec((any::<Index>(), prop::result::maybe_ok(select(&SPLINTERS[..]), any::<Index>())), 1..4),
    ) {
        let (mut machine, _) = machine_file::load(Path::new("mi300x")).unwrap();
        machine.hosts[0].gpus.truncate(2);
        machine.hosts[0].nics.truncate(2);
        let loaded = Loaded::from_source(&Source::new("s.toml", damaged(text, &edits)), "s", Syntax::Toml, Dialect::default());
        match plan::plan(loaded, &machine, &Selection::default()) {
            Ok(plan) => prop_assert!(plan.runs.iter().all(|run| run.unmet.is_some() == run.transfers.is_empty())),
            Err(errors) => {
                let text = errors.to_string();
                let count = |mark: &str| text.lines().filter(|line| line.trim_start().starts_with(mark)).count();
                prop_assert!(count("--> s.toml:") > 0 && count("--> s.toml:") == count("= help: "), "{text}");
            }
        }
    }
}
