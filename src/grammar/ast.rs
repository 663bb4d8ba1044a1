//! A compact line before its wildcards are expanded. Printing gives its normalised text.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use derive_more::Display;

use crate::model::joined;
use crate::model::location::{ExecutorKind, MemoryKind};
use crate::model::transfer::side;
use crate::model::units::Size;

/// The numbers or slots that a field runs over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Set {
    One(u32),
    All,
    /// Ascending, with gaps between the ranges.
    Listed(Vec<RangeInclusive<u32>>),
}

impl Set {
    pub fn listed(mut ranges: Vec<RangeInclusive<u32>>) -> Self {
        ranges.sort_unstable_by_key(|range| *range.start());
        let mut merged: Vec<RangeInclusive<u32>> = Vec::new();
        for range in ranges {
            match merged.last_mut() {
                Some(last) if *range.start() <= last.end().saturating_add(1) => {
                    *last = *last.start()..=*last.end().max(range.end());
                }
                _ => merged.push(range),
            }
        }
        match merged.as_slice() {
            [only] if only.start() == only.end() => Self::One(*only.start()),
            _ => Self::Listed(merged),
        }
    }

    /// The members in ascending order, where `*` runs over `0..all`.
    pub fn members(&self, all: usize) -> impl Iterator<Item = u32> + '_ {
        let (one, all, listed) = match self {
            Self::One(number) => (Some(*number), 0, &[][..]),
            Self::All => (None, all as u32, &[][..]),
            Self::Listed(ranges) => (None, 0, &ranges[..]),
        };
        one.into_iter().chain(0..all).chain(listed.iter().cloned().flatten())
    }

    fn text(&self, member: fn(u32) -> String) -> String {
        let range = |range: &RangeInclusive<u32>| match (*range.start(), *range.end()) {
            (first, last) if first == last => member(first),
            (first, last) => format!("{}..{}", member(first), member(last)),
        };
        match self {
            Self::One(number) => member(*number),
            Self::All => "*".to_owned(),
            Self::Listed(ranges) => format!("[{}]", joined(ranges.iter().map(range), ",")),
        }
    }

    fn numbers(&self) -> String {
        self.text(|number| number.to_string())
    }

    fn slots(&self) -> String {
        self.text(|slot| char::from(b'A' + slot as u8).to_string())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("{}{}{}", rank_prefix(rank), kind.letter(), index.numbers())]
pub struct MemoryPattern {
    pub rank: Option<Set>,
    pub kind: MemoryKind,
    pub index: Set,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ExecutorPattern {
    /// A bare `N`: the NICs nearest the source and the destination.
    Nearest,
    Named {
        rank: Option<Set>,
        kind: ExecutorKind,
        index: Set,
        slot: Set,
        sub: Option<Set>,
        sub_slot: Set,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("{}->{exe}->{}", side(srcs), side(dsts))]
pub struct Triple {
    pub srcs: Vec<MemoryPattern>,
    pub exe: ExecutorPattern,
    pub dsts: Vec<MemoryPattern>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tail {
    /// `bytes` is 0 where the line names no size.
    Copy {
        subexecs: u32,
        bytes: u64,
    },
    Pong {
        laps: u32,
        triple: Box<Triple>,
    },
}

#[derive(Debug, Clone, derive_more::PartialEq)]
pub struct Entry {
    pub triple: Triple,
    pub tail: Tail,
    /// Where it stands in the line.
    #[partial_eq(skip)]
    pub range: Range<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ConfigLine {
    /// The basic form's count for every entry; `None` in the advanced form.
    pub subexecs: Option<u32>,
    pub entries: Vec<Entry>,
}

fn rank_prefix(rank: &Option<Set>) -> String {
    rank.as_ref().map_or(String::new(), |rank| format!("R{}", rank.numbers()))
}

impl fmt::Display for ExecutorPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Named { rank, kind, index, slot, sub, sub_slot } = self else {
            return f.write_str("N");
        };
        let unless_first = |slot: &Set| if *slot == Set::One(0) { String::new() } else { slot.slots() };
        write!(f, "{}{}{}{}", rank_prefix(rank), kind.letter(), index.numbers(), unless_first(slot))?;
        match sub {
            Some(sub) => write!(f, ".{}{}", sub.numbers(), unless_first(sub_slot)),
            // Without a subindex between them, a lone slot would be read as the first.
            None if *slot == Set::One(0) && *sub_slot != Set::One(0) => write!(f, "A{}", sub_slot.slots()),
            None => f.write_str(&unless_first(sub_slot)),
        }
    }
}

impl fmt::Display for ConfigLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.subexecs {
            Some(subexecs) => write!(f, "{} {subexecs}", self.entries.len())?,
            None => write!(f, "-{}", self.entries.len())?,
        }
        self.entries.iter().try_for_each(|Entry { triple, tail, .. }| match tail {
            Tail::Pong { laps, triple: pong } => write!(f, " ({triple})+{laps}({pong})"),
            Tail::Copy { .. } if self.subexecs.is_some() => write!(f, " ({triple})"),
            Tail::Copy { subexecs, bytes } => write!(f, " ({triple} {subexecs} {})", Size(*bytes)),
        })
    }
}
