//! A whole line of the compact syntax. Nothing in it is skipped unread.

use nom::bytes::complete::{take_till, take_while};
use nom::character::complete::one_of;
use nom::combinator::opt;
use nom::sequence::preceded;
use nom::{Offset, Parser};

use super::ast::{ConfigLine, Entry, Tail, Triple};
use super::token::{Parsed, SyntaxError, consumed, executor, locate, memory, number, refuse, refuse_with};
use crate::model::counted;
use crate::model::selection::Dialect;
use crate::model::transfer::{MOST_TRANSFERS, too_many};
use crate::model::units::Size;

/// The hyphen, and what web pages and word processors turn it into.
const MINUS_SIGNS: &str = "-\u{2010}\u{2011}\u{2013}\u{2014}\u{2212}";

fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '(' | ')' | '\u{200b}' | '\u{feff}')
}

fn is_separator(character: char) -> bool {
    is_blank(character) || matches!(character, '>' | ':' | '→' | '⟶' | '➔') || MINUS_SIGNS.contains(character)
}

fn separators(input: &str) -> Parsed<'_, &str> {
    take_while(is_separator).parse(input)
}

/// The next token, which is empty at the end of the line.
fn token(input: &str) -> Parsed<'_, &str> {
    preceded(separators, take_till(|character| is_separator(character) || character == '+')).parse(input)
}

fn required<'a>(input: &'a str, what: &str) -> Parsed<'a, &'a str> {
    match token(input)? {
        (_, "") => {
            let remedy = "a transfer is (SOURCES->EXECUTOR->DESTINATIONS), with `N` for no memory";
            Err(refuse(input, format!("this transfer has no {what}"), remedy))
        }
        parsed => Ok(parsed),
    }
}

/// Skips to a number. TransferBench would drop a minus sign before it; here that is an error.
fn before_number(input: &str) -> Parsed<'_, ()> {
    let (rest, skipped) = separators(input)?;
    let unsigned = skipped.strip_suffix(|sign| MINUS_SIGNS.contains(sign));
    match unsigned {
        Some(unsigned) if !unsigned.is_empty() && rest.starts_with(|digit: char| digit.is_ascii_digit()) => {
            let signed = consumed(&input[unsigned.len()..], token(rest)?.0);
            Err(refuse(
                signed,
                format!("`{signed}` is negative"),
                "only the count that opens a line takes a minus sign",
            ))
        }
        _ => Ok((rest, ())),
    }
}

fn subexecs<'a>(input: &'a str, remedy: &str) -> Parsed<'a, u32> {
    let (rest, ()) = before_number(input)?;
    match opt(number).parse(rest)? {
        (rest, Some(count)) => Ok((rest, count)),
        (_, None) => Err(refuse(token(rest)?.1, "the number of sub-executors is missing", remedy)),
    }
}

fn size(input: &str) -> Parsed<'_, u64> {
    let (start, ()) = before_number(input)?;
    let (mut rest, text) = token(start)?;
    if text.is_empty() {
        let remedy =
            "with a negative count, each transfer ends in sub-executors and a size, such as `(G0->G0->G1 4 64M)`";
        return Err(refuse(input, "this transfer has no size", remedy));
    }
    // No location is a bare unit, so `64 MiB` cannot be a size and the start of the next transfer.
    let (after_unit, unit) = token(rest)?;
    if !unit.is_empty() && Size::shift_of(unit).is_some() {
        rest = after_unit;
    }
    let text = consumed(start, rest);
    text.parse().map(|Size(bytes)| (rest, bytes)).map_err(|diagnostic| refuse_with(text, diagnostic))
}

fn triple(input: &str, dialect: Dialect) -> Parsed<'_, Triple> {
    let (rest, srcs) = required(input, "source")?;
    let srcs = memory(srcs, dialect)?;
    let (rest, exe) = required(rest, "executor")?;
    let exe = executor(exe)?;
    let (rest, dsts) = required(rest, "destination")?;
    Ok((rest, Triple { srcs, exe, dsts: memory(dsts, dialect)? }))
}

/// What follows a pingpong's `+`.
fn pong(input: &str, dialect: Dialect) -> Parsed<'_, Tail> {
    let (rest, text) = take_till(is_separator).parse(input)?;
    let laps = match opt(number).parse(text)? {
        ("", None) => 1,
        ("", Some(laps)) if laps > 0 => laps,
        _ => {
            return Err(refuse(
                text,
                format!("`{text}` is not a number of laps"),
                "write a whole number from 1, such as `+1000`",
            ));
        }
    };
    triple(rest, dialect).map(|(rest, triple)| (rest, Tail::Pong { laps, triple: Box::new(triple) }))
}

fn tail(input: &str, shared_subexecs: Option<u32>, dialect: Dialect) -> Parsed<'_, Tail> {
    if let Some(rest) = separators(input)?.0.strip_prefix('+') {
        return pong(rest, dialect);
    }
    if let Some(subexecs) = shared_subexecs {
        return Ok((input, Tail::Copy { subexecs, bytes: 0 }));
    }
    let (rest, subexecs) = subexecs(input, "with a negative count, write each transfer as `(G0->G0->G1 4 64M)`")?;
    size(rest).map(|(rest, bytes)| (rest, Tail::Copy { subexecs, bytes }))
}

fn line(whole: &str, dialect: Dialect) -> Parsed<'_, ConfigLine> {
    let (start, _) = take_while(is_blank).parse(whole)?;
    let (rest, (minus, count)) = (opt(one_of(MINUS_SIGNS)), opt(number)).parse(start)?;
    let Some(count) = count.map(|count| count as usize) else {
        let remedy = "open it with the number of transfers and of sub-executors, as in `1 4 (G0->G0->G1)`, or with `#` for a remark";
        return Err(refuse(start.trim_end(), "this line does not start with a count", remedy));
    };
    let count_text = consumed(start, rest);
    if count > MOST_TRANSFERS {
        return Err(refuse_with(count_text, too_many()));
    }
    let (mut rest, shared_subexecs) = match minus {
        Some(_) if count > 0 => (rest, None),
        _ => subexecs(rest, "put it after the count, as in `1 4 (G0->G0->G1)`")
            .map(|(rest, count)| (rest, Some(count)))?,
    };
    let mut entries = Vec::with_capacity(count.min(4));
    while entries.len() < count {
        let (from, _) = separators(rest)?;
        if from.is_empty() {
            let message = format!("the count is {count}, but the line has {}", counted(entries.len(), "transfer"));
            return Err(refuse(count_text, message, "correct the count; an entry with wildcards counts once"));
        }
        let (after_triple, triple) = triple(from, dialect)?;
        let (after_tail, tail) = tail(after_triple, shared_subexecs, dialect)?;
        entries.push(Entry { triple, tail, range: whole.offset(from)..whole.offset(after_tail) });
        rest = after_tail;
    }
    match separators(rest)?.0.trim_end_matches(is_separator) {
        "" => Ok(("", ConfigLine { subexecs: shared_subexecs, entries })),
        surplus => {
            let message = format!("the count is {count}, so `{surplus}` would be dropped");
            let remedy = if whole.to_ascii_uppercase().contains(":N") {
                "`:` parts fields as `->` does, so the draft form `N0:N1` is two of them; two NICs are `N0.1`"
            } else {
                "raise the count; make it negative to give each transfer its own size; or start a remark with `#`"
            };
            Err(refuse(surplus, message, remedy))
        }
    }
}

/// `None` for a line that is blank or a remark.
pub fn parse_line(text: &str, dialect: Dialect) -> Result<Option<ConfigLine>, SyntaxError> {
    let code = text.split('#').next().unwrap_or(text);
    if let Some(line_break) = text[code.len()..].trim_end().find(['\n', '\r']) {
        let hidden = &text[code.len() + line_break..];
        return Err(locate(text, refuse(hidden, "a remark would hide this text", "put the remark last")));
    }
    if code.chars().all(is_blank) {
        return Ok(None);
    }
    line(code, dialect).map(|(_, line)| Some(line)).map_err(|failure| locate(text, failure))
}
