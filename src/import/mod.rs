//! Reads the tables that TransferBench prints into runs with figures.

mod config;
mod fabric;
mod gathering;
mod health;
mod line;
mod matrix;

use std::sync::Arc;

pub use self::gathering::Gathering;
use self::line::{LogLine, pattern};
use crate::diagnostic::Source;
use crate::model::attempt::FaultKind;
use crate::model::options::{Affects, Spec};

/// Reads the table that starts at the first of the lines, if it is of its kind, and says how many lines it took.
type TableReader = fn(&[LogLine<'_>], &mut Gathering) -> Option<usize>;

const READERS: [TableReader; 7] =
    [config::read, matrix::pairs, matrix::all_to_all, matrix::hbm, health::read, fabric::rings, fabric::square];

/// What a line outside the tables says of the log or of the next table.
fn note(line: &LogLine<'_>, found: &mut Gathering) {
    if let Some(version) = line.capture(pattern!(r"TransferBench v(\d[\d.]*)")) {
        found.software.insert("transferbench".to_owned(), version[0].to_owned());
    }
    let setting = line.capture(pattern!(r"\b([A-Z][A-Z_]+) (?:= )?(-?\d+) "));
    if let Some((spec, words)) = setting.and_then(|words| Some((Spec::named(words[0]).ok()?, words))) {
        let differs = spec.default.is_some_and(|default| default.to_string() != words[1]);
        let setting = (differs && spec.bears != Affects::Nothing).then(|| (words[0].to_owned(), words[1].to_owned()));
        found.software.extend(setting);
    }
    let size = pattern!(r"(?i)(?:Bytes Per Direction|Copying|at least) (\d+)|(\d+) bytes per Transfer");
    found.heading.bytes = line.capture(size).and_then(|words| words.concat().parse().ok()).or(found.heading.bytes);
    if let Some(words) = line.capture(pattern!(r"GPU-(\w+) All-To-All")) {
        found.heading.executor = Some(words[0].to_owned());
    }
    if let Some(words) = line.capture(pattern!(r"\[(?:GFX|DMA|TDM):(\d+)\]|using (\d+) (?:CUs|QPs)")) {
        found.heading.subexecs = words.concat().parse().ok();
    }
}

/// It only repeats what the rows of a table said.
fn is_summary(line: &LogLine<'_>) -> bool {
    line.has(pattern!(
        r"Executor:|Aggregate|Average|RTotal|CPU Timed|Iter \d|StandardDev|(^| )p[\d.]+ |(MAX|AVG|MIN) \(GB/s\)|R\d+:\S+ R\d+:|\d ALL \d|\[WARN\]|[A-Z] = "
    ))
}

pub fn read_log(source: &Arc<Source>, found: &mut Gathering) {
    let lines = line::of(source);
    let (mut at, mut unread_until) = (0, 0);
    found.heading = Default::default();
    while let Some(line) = lines.get(at) {
        if let Some(taken) = READERS.iter().find_map(|read| read(&lines[at..], found)) {
            at += taken;
            found.heading.executor = None;
            continue;
        }
        note(line, found);
        at += 1;
        if let Some(words) = line.capture(pattern!(r"\[ERROR\] ?(.*)")) {
            let kind = if line.has(pattern!("(?i)mismatch")) { FaultKind::Corrupt } else { FaultKind::Failed };
            found.fault(line, kind, &format!("TransferBench reported an error: {}", words[0]));
        } else if line.has_figures() && !is_summary(line) {
            // The rows of one table are named once.
            if at > unread_until {
                found.refuse(line, "these figures belong to no table that can be read");
            }
            unread_until = at + 1;
        } else if at == lines.len()
            && line.has(pattern!(r"Test \d+:|benchmark|bytes per Transfer|Bytes Per|at least|SRC|directional"))
        {
            found.refuse(line, "the log ends before the table that this announces");
        }
    }
}
