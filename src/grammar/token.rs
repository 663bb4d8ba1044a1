//! The single tokens of the compact syntax: memory lists and executors.

use std::ops::Range;

use nom::branch::alt;
use nom::bytes::complete::{tag, tag_no_case, take_while};
use nom::character::complete::{char, digit1, one_of, satisfy};
use nom::combinator::{opt, value};
use nom::error::{ErrorKind, ParseError};
use nom::multi::many0;
use nom::sequence::{preceded, terminated};
use nom::{Offset, Parser};

use super::ast::{ExecutorPattern, MemoryPattern, Set};
use crate::diagnostic::Diagnostic;
use crate::model::joined;
use crate::model::location::{ExecutorKind, MemoryKind};
use crate::model::selection::Dialect;
use crate::model::transfer::MOST_LOCATIONS;

/// A mistake, and the bytes of the parsed text that hold it.
#[derive(Debug)]
pub struct SyntaxError {
    pub range: Range<usize>,
    pub diagnostic: Diagnostic,
}

/// nom's error. One that explains itself is final; one that does not lets another rule try.
#[derive(Debug)]
pub(super) struct NomError<'a> {
    text: &'a str,
    diagnostic: Option<Diagnostic>,
}

impl<'a> ParseError<&'a str> for NomError<'a> {
    fn from_error_kind(text: &'a str, _: ErrorKind) -> Self {
        Self { text, diagnostic: None }
    }

    fn append(_: &'a str, _: ErrorKind, other: Self) -> Self {
        other
    }
}

pub(super) type ParseFailure<'a> = nom::Err<NomError<'a>>;
pub(super) type Parsed<'a, T> = Result<(&'a str, T), ParseFailure<'a>>;

pub(super) fn refuse<'a>(text: &'a str, message: impl Into<String>, remedy: impl Into<String>) -> ParseFailure<'a> {
    refuse_with(text, Diagnostic::new(message, remedy))
}

pub(super) fn refuse_with(text: &str, diagnostic: Diagnostic) -> ParseFailure<'_> {
    nom::Err::Failure(NomError { text, diagnostic: Some(diagnostic) })
}

pub(super) fn locate(whole: &str, failure: ParseFailure<'_>) -> SyntaxError {
    let (text, diagnostic) = match failure {
        nom::Err::Error(mistake) | nom::Err::Failure(mistake) => (mistake.text, mistake.diagnostic),
        nom::Err::Incomplete(_) => (whole, None),
    };
    let diagnostic = diagnostic.unwrap_or_else(|| Diagnostic::new(format!("unexpected `{text}`"), "remove it"));
    SyntaxError { range: whole.offset(text)..whole.offset(text) + text.len(), diagnostic }
}

/// The part of `from` that was consumed on the way to `rest`.
pub(super) fn consumed<'a>(from: &'a str, rest: &str) -> &'a str {
    &from[..from.offset(rest)]
}

pub(super) fn number(input: &str) -> Parsed<'_, u32> {
    let (rest, digits) = digit1(input)?;
    match digits.parse() {
        Ok(number) if number <= i32::MAX as u32 => Ok((rest, number)),
        _ => Err(refuse(digits, format!("{digits} is too large"), format!("use a number up to {}", i32::MAX))),
    }
}

fn slot(input: &str) -> Parsed<'_, u32> {
    satisfy(|letter| letter.is_ascii_alphabetic())
        .map(|letter| letter.to_ascii_uppercase() as u32 - 'A' as u32)
        .parse(input)
}

fn set<'a>(member: fn(&'a str) -> Parsed<'a, u32>, input: &'a str) -> Parsed<'a, Set> {
    alt((value(Set::All, char('*')), member.map(Set::One), |input| list(member, input))).parse(input)
}

fn list<'a>(member: fn(&'a str) -> Parsed<'a, u32>, input: &'a str) -> Parsed<'a, Set> {
    let commas = || take_while(|character| character == ',');
    let range = |from: &'a str| match (member, opt(preceded(tag(".."), member))).parse(from)? {
        (rest, (first, Some(last))) if last <= first => {
            let text = consumed(from, rest);
            Err(refuse(
                text,
                format!("the range `{text}` does not ascend"),
                "write the lower end first, or a single value",
            ))
        }
        (rest, (first, last)) => Ok((rest, first..=last.unwrap_or(first))),
    };
    let (rest, _) = (char('['), commas()).parse(input)?;
    let (rest, ranges) = many0(terminated(range, commas())).parse(rest)?;
    match rest.strip_prefix(']') {
        Some(rest) if !ranges.is_empty() => Ok((rest, Set::listed(ranges))),
        _ => Err(refuse(
            input,
            format!("`{input}` is not a list"),
            "write it without blanks or dashes, such as `[0,2..5]`",
        )),
    }
}

/// The numbers after `letter`, which `input` follows.
fn index<'a>(letter: &'a str, input: &'a str) -> Parsed<'a, Set> {
    match set(number, input) {
        Err(nom::Err::Error(_)) => {
            let remedy = format!("write `{letter}0`, `{letter}*` or `{letter}[0,1]`");
            Err(refuse(letter, format!("`{letter}` has no number after it"), remedy))
        }
        parsed => parsed,
    }
}

fn rank(input: &str) -> Parsed<'_, Option<Set>> {
    match opt(one_of("Rr")).parse(input)? {
        (rest, Some(_)) => index(consumed(input, rest), rest).map(|(rest, ranks)| (rest, Some(ranks))),
        (rest, None) => Ok((rest, None)),
    }
}

/// The next character as `(text, value)`, or an error that lists the letters which may stand there.
fn letter<'a, T: ToString>(
    token: &'a str,
    input: &'a str,
    what: &str,
    read: impl Fn(char) -> Option<T>,
) -> Parsed<'a, (&'a str, T)> {
    let (text, rest) = input.split_at(input.chars().next().map_or(0, char::len_utf8));
    match text.chars().next().and_then(&read) {
        Some(kind) => Ok((rest, (text, kind))),
        None => {
            let known: Vec<String> = ('A'..='Z').filter(|letter| read(*letter).is_some()).map(String::from).collect();
            let remedy = format!("write one of the letters {} and an index, such as `G0`", joined(known, " "));
            Err(refuse(token, format!("`{token}` names no {what}"), remedy))
        }
    }
}

fn memory_kind(letter: char, dialect: Dialect) -> Option<MemoryKind> {
    match (dialect, letter.to_ascii_uppercase()) {
        (Dialect::Current, _) | (Dialect::Old, 'G' | 'M') => MemoryKind::from_letter(letter),
        (Dialect::Old, 'C') => Some(MemoryKind::NonCoherent),
        (Dialect::Old, 'B') => Some(MemoryKind::Pinned),
        (Dialect::Old, 'F') => Some(MemoryKind::UncachedDevice),
        (Dialect::Old, 'U') => Some(MemoryKind::Pageable),
        (Dialect::Old, _) => None,
    }
}

fn no_memory(input: &str) -> Parsed<'_, ()> {
    let word = alt((tag_no_case("null"), tag_no_case("none"), tag_no_case("n")));
    value((), (word, opt(|input| set(number, input)))).parse(input)
}

pub(super) fn memory(token: &str, dialect: Dialect) -> Result<Vec<MemoryPattern>, ParseFailure<'_>> {
    let mut patterns = Vec::with_capacity(1);
    let mut input = token;
    loop {
        let (rest, rank) = rank(input)?;
        input = match opt(no_memory).parse(rest)? {
            (rest, Some(())) if rest.is_empty() || dialect == Dialect::Old => rest,
            (rest, Some(())) => {
                let message = format!("`N` ends a list of locations, so `{rest}` would be dropped");
                return Err(refuse(rest, message, "remove the `N`, or pass `--dialect 1.60` for an old file"));
            }
            (_, None) => {
                let (rest, (text, kind)) = letter(token, rest, "memory", |letter| memory_kind(letter, dialect))?;
                let (rest, index) = index(text, rest)?;
                patterns.push(MemoryPattern { rank, kind, index });
                rest
            }
        };
        if patterns.len() > MOST_LOCATIONS {
            let message = format!("more locations than the limit of {MOST_LOCATIONS} sources or destinations");
            return Err(refuse(token, message, "split this into several transfers"));
        }
        if input.is_empty() {
            return Ok(patterns);
        }
    }
}

pub(super) fn executor(token: &str) -> Result<ExecutorPattern, ParseFailure<'_>> {
    if token.eq_ignore_ascii_case("n") {
        return Ok(ExecutorPattern::Nearest);
    }
    let slots = || opt(|input| set(slot, input)).map(|slots| slots.unwrap_or(Set::One(0)));
    let (rest, rank) = rank(token)?;
    let (rest, (text, kind)) = letter(token, rest, "executor", ExecutorKind::from_letter)?;
    let (rest, index) = index(text, rest)?;
    let subindex = opt(preceded(char('.'), |input| set(number, input)));
    let (rest, (slot, sub, sub_slot)) = (slots(), subindex, slots()).parse(rest)?;
    if !rest.is_empty() {
        let remedy = "name one executor, such as `G0` or `D0.2`; `G[0,1]` makes a transfer for each";
        return Err(refuse(token, format!("`{token}` is not one executor: `{rest}` is left over"), remedy));
    }
    if kind == ExecutorKind::Nic && sub.is_none() {
        return Err(refuse(
            token,
            format!("`{token}` names only one NIC"),
            "add the other NIC after a dot, such as `I0.1`",
        ));
    }
    Ok(ExecutorPattern::Named { rank, kind, index, slot, sub, sub_slot })
}

/// The `src` or `dst` of a structured transfer.
pub fn parse_memory(text: &str, dialect: Dialect) -> Result<Vec<MemoryPattern>, SyntaxError> {
    memory(text, dialect).map_err(|failure| locate(text, failure))
}

/// The `exe` of a structured transfer.
pub fn parse_executor(text: &str) -> Result<ExecutorPattern, SyntaxError> {
    executor(text).map_err(|failure| locate(text, failure))
}
