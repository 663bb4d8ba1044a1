//! The table of one line of a config file: a row for each transfer, and then the aggregate.

use itertools::Itertools;

use super::gathering::{Gathering, Printed, route, transfer};
use super::line::{LogLine, figure, pattern};
use crate::model::transfer::{MOST_TRANSFERS, Transfer, as_line};

/// With more, a checksum of them names the case.
const MOST_IN_NAME: usize = 4;

/// Until 1.60 an executor has a word in place of its letter, and `.*` stands for any engine.
fn executor(word: &str) -> String {
    let names = [("CPU", "C"), ("GPU", "G"), ("DMA", "D"), ("NIC", "I"), (".*", "")];
    names.into_iter().fold(word.to_owned(), |word, (name, letter)| word.replace(name, letter))
}

fn printed(rate: &str, bytes: &str, [srcs, exe, subexecs, dsts]: [&str; 4], is_old: bool) -> Option<Printed> {
    // Before 1.66, `U` was pageable host memory.
    let [srcs, dsts] = [srcs, dsts].map(|side| if is_old { side.replace('U', "H") } else { side.to_owned() });
    let transfer = transfer(route(&srcs, &executor(exe), &dsts)?, subexecs.parse().ok()?, bytes.parse().ok()?);
    Some((transfer, vec![figure(rate)?]))
}

/// With its number in the line.
fn row(line: &LogLine<'_>) -> Option<(usize, Printed)> {
    // The CSV of 1.50 really has the columns that its header names.
    if let Some(words) =
        line.capture(pattern!(r"\b\d+ (\d+) (\d+) ([A-Z]\w*) ([A-Z]\S+) ([A-Z]\w*) (\d+) (\S+) \d+\.\d+"))
    {
        let [number, bytes, srcs, exe, dsts, subexecs, rate] = words[..] else { return None };
        return Some((number.parse().ok()?, printed(rate, bytes, [srcs, exe, subexecs, dsts], true)?));
    }
    let words = line.capture(pattern!(
        r"Transfer (\d+) (\S+) (GB/s|us) \S+ ms (\d+) bytes (\S+) -> (\S+):(\d+) -> (\S+)(?: \+(\d+) (\S+) -> (\S+):\d+ -> (\S+))?$"
    ))?;
    let [number, rate, unit, bytes, srcs, exe, subexecs, dsts, laps, pong_srcs, pong_exe, pong_dsts] = words[..] else {
        return None;
    };
    let is_old = pattern!(r"^([CG]PU|DMA|[A-Z]0\d)").is_match(exe);
    let (mut transfer, figures) = printed(rate, bytes, [srcs, exe, subexecs, dsts], is_old)?;
    if unit == "us" {
        (transfer.laps, transfer.pong) = (laps.parse().ok()?, Some(route(pong_srcs, pong_exe, pong_dsts)?.into()));
    }
    let is_sound = !line.is_unfinished && (transfer.bytes > 0) == (unit == "GB/s") && laps.is_empty() == (unit != "us");
    is_sound.then_some((number.parse().ok()?, (transfer, figures)))
}

fn is_row(line: &LogLine<'_>) -> bool {
    line.has(pattern!(r"Transfer \d+ \d|\b\d+ \d+ \d+ [A-Z]\w* [A-Z]\S+ [A-Z]\w* \d+ \d"))
}

/// A case is named by its transfers, since the CSV layout has no labels. Those that ran alone are siblings.
fn add(line: &LogLine<'_>, printed: Vec<Printed>, found: &mut Gathering) {
    let transfers: Vec<Transfer> = printed.iter().map(|(transfer, _)| transfer.clone()).collect();
    let text = as_line(&transfers).unwrap_or_default();
    let text = text.split_once(' ').map_or("", |(_, transfers)| transfers).to_owned();
    match transfers.len() {
        1 => found.add(line, "config/alone", &[("transfer", text)], printed),
        ..=MOST_IN_NAME => found.add(line, &format!("config/{text}"), &[], printed),
        count => {
            found.add(line, &format!("config/{count} transfers {:08x}", crc32fast::hash(text.as_bytes())), &[], printed)
        }
    }
}

pub fn read(lines: &[LogLine<'_>], found: &mut Gathering) -> Option<usize> {
    let is_within = |line: &LogLine<'_>| {
        is_row(line)
            || line.has(pattern!(r"Executor: |Iter \d|StandardDev|(^| )p[\d.]+ |Iters Run|\d ALL \d+ ALL [A-Z]+\d"))
    };
    let count = lines.iter().take_while(|line| is_within(line)).count();
    let rows = lines[..count].iter().filter(|line| is_row(line)).collect_vec();
    let first =
        lines.first().filter(|first| count > 0 && (is_row(first) || first.has(pattern!("Executor: .* GB/s"))))?;
    let end = pattern!(r"Aggregate \(CPU\) \S+ GB/s \S+ ms (\d+) bytes|\d ALL (\d+) ALL ALL");
    let total: Option<u64> = lines.get(count).and_then(|line| line.capture(end)?.concat().parse().ok());
    let read = rows.iter().map(|line| row(line).ok_or(line)).collect::<Result<Vec<_>, _>>();
    match read.map(|read| read.into_iter().sorted_by_key(|(number, _)| *number).collect_vec()) {
        Err(line) => found.refuse(line, "this transfer cannot be read, so its test is left out"),
        Ok(read) if read.len() > MOST_TRANSFERS => found.refuse(first, "this test has too many transfers"),
        // Without all of its transfers, a test would be taken for another.
        Ok(read) => {
            let bytes = read.iter().fold(0u64, |sum, (_, (transfer, _))| sum.saturating_add(transfer.bytes));
            let is_whole = total == Some(bytes) && read.iter().zip(0..).all(|((number, _), place)| *number == place);
            match is_whole && !read.is_empty() {
                true => add(first, read.into_iter().map(|(_, printed)| printed).collect(), found),
                false => found.refuse(first, "this test is left out, because it lacks a transfer or its aggregate"),
            }
        }
    }
    Some(count)
}
