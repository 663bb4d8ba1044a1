use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{collection, option, sample};

use super::ast::Entry;
use super::*;
use crate::model::location::{ExecutorKind, MemoryKind};
use crate::model::selection::Dialect;

fn set(below: u32) -> impl Strategy<Value = Set> {
    let range = (0..below, 0..below).prop_map(|(a, b)| a.min(b)..=a.max(b));
    prop_oneof![(0..below).prop_map(Set::One), Just(Set::All), collection::vec(range, 1..4).prop_map(Set::listed)]
}

fn side() -> impl Strategy<Value = Vec<MemoryPattern>> {
    let location = (option::of(set(9)), sample::select(MemoryKind::ALL), set(300));
    collection::vec(location.prop_map(|(rank, kind, index)| MemoryPattern { rank, kind, index }), 0..4)
}

fn triple() -> impl Strategy<Value = Triple> {
    let slot = || prop_oneof![Just(Set::One(0)), set(26)];
    let named = (option::of(set(9)), sample::select(ExecutorKind::ALL), set(300), slot(), option::of(set(20)), slot());
    let named = named.prop_map(|(rank, kind, index, slot, sub, sub_slot)| {
        let sub = sub.or((kind == ExecutorKind::Nic).then_some(Set::All));
        ExecutorPattern::Named { rank, kind, index, slot, sub, sub_slot }
    });
    let exe = prop_oneof![1 => Just(ExecutorPattern::Nearest), 9 => named];
    (side(), exe, side()).prop_map(|(srcs, exe, dsts)| Triple { srcs, exe, dsts })
}

fn line() -> impl Strategy<Value = ConfigLine> {
    let entry = (triple(), option::weighted(0.2, (1..i32::MAX as u32, triple())), 0..2000u32, 0..1u64 << 12, 0..32u32);
    (option::of(0..2000u32), collection::vec(entry, 1..4)).prop_map(|(shared, entries)| {
        let entries = entries.into_iter().map(|(triple, pong, subexecs, bytes, shift)| {
            let tail = match (pong, shared) {
                (Some((laps, triple)), _) => Tail::Pong { laps, triple: Box::new(triple) },
                (None, Some(subexecs)) => Tail::Copy { subexecs, bytes: 0 },
                (None, None) => Tail::Copy { subexecs, bytes: bytes << shift },
            };
            Entry { triple, tail, range: 0..0 }
        });
        ConfigLine { subexecs: shared, entries: entries.collect() }
    })
}

/// Either the text means something that prints and reads back, or the error points into it.
fn assert_read_or_refused(text: &str) {
    for dialect in [Dialect::Current, Dialect::Old] {
        match parse_line(text, dialect) {
            Ok(Some(line)) => assert_eq!(parse_line(&line.to_string(), Dialect::Current).unwrap(), Some(line)),
            Ok(None) => assert!(!text.split('#').next().unwrap().contains(char::is_alphanumeric)),
            Err(error) => assert!(text.get(error.range).is_some()),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(72), failure_persistence: None, ..Default::default() })]

    #[test]
    fn printing_and_parsing_round_trip(line in line()) {
        prop_assert_eq!(parse_line(&line.to_string(), Dialect::Current).unwrap(), Some(line));
    }

    #[test]
    fn no_text_panics(text in prop_oneof![".*", "-?[0-3] [0-9]?[-GCNRDIe0-9*\\[\\].,+()> #→\u{a0}é]{0,30}"]) {
        assert_read_or_refused(&text);
    }

    #[test]
    fn no_damage_to_a_valid_line_panics(line in line(), at: sample::Index, cut in 0..4usize, put in "[-+*.,0-9A-Z\\[\\] é]{0,3}") {
        let mut text = line.to_string();
        let at = at.index(text.len());
        text.replace_range(at..text.len().min(at + cut), &put);
        assert_read_or_refused(&text);
    }
}
