//! Finds the globs that match an id without trying each, since a suite may have a waiver for every case.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use wildmatch::WildMatch;

/// Each glob is filed under one stretch of its plain text, which every id that it matches must contain.
pub struct GlobIndex<'a, T> {
    by_text: HashMap<&'a [u8], Vec<(WildMatch, T)>>,
    text_lengths: BTreeSet<usize>,
}

fn plain_parts(glob: &str) -> impl Iterator<Item = &[u8]> {
    glob.split(['*', '?']).map(str::as_bytes).filter(|part| !part.is_empty())
}

impl<'a, T> GlobIndex<'a, T> {
    pub fn new(globs: Vec<(&'a str, T)>) -> Self {
        let uses = globs.iter().flat_map(|(glob, _)| plain_parts(glob)).counts();
        let filed = globs.into_iter().map(|(glob, value)| {
            let rarest = plain_parts(glob).min_by_key(|part| uses[part]).unwrap_or_default();
            (rarest, (WildMatch::new(glob), value))
        });
        let by_text = filed.into_group_map();
        Self { text_lengths: by_text.keys().map(|text| text.len()).collect(), by_text }
    }

    fn candidates<'s>(&'s self, id: &'s str) -> impl Iterator<Item = &'s (WildMatch, T)> {
        let windows = self.text_lengths.range(1..).flat_map(|length| id.as_bytes().windows(*length));
        windows.chain([&[][..]]).filter_map(|text| self.by_text.get(text)).flatten()
    }

    /// In no order, and perhaps more than once.
    pub fn matching<'s>(&'s self, id: &'s str) -> impl Iterator<Item = &'s T> {
        self.candidates(id).filter(move |(glob, _)| glob.matches(id)).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_tries_few_of_many_waivers_and_still_finds_its_own() {
        let count = 4000;
        let glob = |number: usize| match number % 4 {
            0 => format!("gpu/peers/pair[exe=G,n={number}]"),
            1 => format!("*,n={number}]"),
            2 => format!("gpu/peers/pair[exe=?,n={number}]"),
            _ => format!("*/pair[*n={number}]*"),
        };
        let globs = (0..count).map(glob).chain(["*".to_owned()]).collect_vec();
        let index = GlobIndex::new(globs.iter().map(String::as_str).zip(0..).collect());
        let mut tried = 0;
        for number in 0..count {
            let id = format!("gpu/peers/pair[exe=G,n={number}]");
            assert_eq!(index.matching(&id).copied().sorted().dedup().collect_vec(), [number, count]);
            tried += index.candidates(&id).count();
        }
        assert!(tried <= 3 * count, "{tried} globs were tried for {count} runs");
    }
}
