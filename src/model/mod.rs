//! The vocabulary of the program. No I/O.

pub mod attempt;
pub mod call;
pub mod call_family;
pub mod case;
pub mod check;
pub mod crossing;
pub mod fabric;
pub mod family;
pub mod firmware;
pub mod groups;
pub mod hardware;
pub mod identity;
pub mod limits;
pub mod link;
pub mod location;
pub mod machine;
pub mod margin;
pub mod network;
pub mod options;
pub mod rails;
pub mod renames;
pub mod runtime_settings;
pub mod scope;
pub mod selection;
pub mod setting;
pub mod setup;
pub mod side;
pub mod signals;
pub mod simulation;
pub mod slots;
pub mod state;
pub mod telemetry;
pub mod timeline;
pub mod transfer;
pub mod units;
pub mod unmatched;
pub mod verdict;
pub mod waiver;
pub mod wiring;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The items' texts with `separator` between them.
pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// As `joined`, but with a count in place of all after the first eight: `G0, G1, ..., G7, 3 more`.
pub fn joined_briefly<T: ToString>(items: impl ExactSizeIterator<Item = T>, separator: &str) -> String {
    const MOST_NAMED: usize = 8;
    let more = (items.len() > MOST_NAMED).then(|| format!("{} more", items.len() - MOST_NAMED));
    joined(items.take(MOST_NAMED).map(|item| item.to_string()).chain(more), separator)
}

/// A key that sorts the host `n2` before `n10`.
pub fn in_natural_order(name: &str) -> (String, usize, String) {
    (name.trim_end_matches(|last: char| last.is_ascii_digit()).to_owned(), name.len(), name.to_owned())
}

/// `1 GPU`, `2 GPUs`
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A no-break space, or another that web pages and word processors put for a blank.
pub fn is_pasted_blank(character: char) -> bool {
    matches!(character, '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}')
}
