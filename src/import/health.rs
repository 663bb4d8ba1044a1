//! The preset `healthcheck`, which prints a figure only where it misses its criterion.

use std::sync::Arc;

use itertools::Itertools;

use super::gathering::{Gathering, Printed, route, transfer};
use super::line::{LogLine, figure, pattern};
use crate::model::case::Unmet;
use crate::model::limits::{Limit, Limits};
use crate::model::transfer::Transfer;

/// The log has no size. This one is too small for a figure to be held to a link's rating, which a sum of both
/// directions may exceed.
const BYTES: u64 = 64 << 20;

fn row(test: &str, line: &LogLine<'_>) -> Option<(Vec<(&'static str, String)>, Printed)> {
    let words = line.capture(pattern!(r"GPU (\d+)(?: to GPU (\d+))?: (?:Measured: )?(\S+) GB/s Criteria: (\S+)"))?;
    let [gpu, peer] = [words[0], words[1]].map(|number| number.parse::<u32>().ok().map(|number| format!("G{number}")));
    let gpu = gpu?;
    let host = gpu.replace('G', "P");
    let (from, to) = match &peer {
        Some(peer) => (gpu.as_str(), peer.as_str()),
        None if test.contains("READ") => (gpu.as_str(), "N"),
        None if test.contains("WRITE") => ("N", gpu.as_str()),
        None if test.contains("HBM") => (gpu.as_str(), gpu.as_str()),
        None if test.contains("device to host") => (gpu.as_str(), host.as_str()),
        None => (host.as_str(), gpu.as_str()),
    };
    let min = Some(Limit { value: figure(words[3])?, at: format!("{}:{}", line.path, line.number).into() });
    let expect = Arc::new(Limits { min, source: Some("the criterion in the log".into()), ..Limits::default() });
    let printed = (Transfer { expect, ..transfer(route(from, &gpu, to)?, 1, BYTES) }, vec![figure(words[2])?]);
    Some(([("gpu", gpu.clone())].into_iter().chain(peer.clone().map(|peer| ("to", peer))).collect(), printed))
}

pub fn read(lines: &[LogLine<'_>], found: &mut Gathering) -> Option<usize> {
    let title =
        lines[0].capture(pattern!(r"Testing (HBM [^.]*\w\]?|\w+directional [^.]*\w|all-to-all [^.]*\w) ?\.*(.*)"))?;
    let name = format!("healthcheck/{}", title[0].replace(['[', ']'], ""));
    let rows = lines[1..].iter().take_while(|line| line.has(pattern!(r"GPU \d+( to GPU \d+)?:"))).collect_vec();
    let read = rows.iter().filter_map(|line| Some((line, row(title[0], line)?))).collect_vec();
    let (count, place) = (read.len(), format!("{}:{}", lines[0].path, lines[0].number));
    read.into_iter().for_each(|(line, (axes, printed))| found.add(line, &name, &axes, vec![printed]));
    match title[1].trim() {
        "PASS" if rows.is_empty() => {
            found.unmet(&lines[0], &name, Unmet::When("`healthcheck` prints no figure for what passes".to_owned()))
        }
        verdict if verdict == format!("FAIL ({count} test(s))") && count > 0 => {}
        verdict if verdict.starts_with("FAIL") => {
            let why = format!("{place} says {verdict}, and the figures of {count} could be read");
            found.unmet(&lines[0], &name, Unmet::Require(why));
        }
        _ => found.refuse(&lines[0], "this test has no verdict"),
    }
    // The errors that close a failed check only count its failures.
    let is_count =
        |line: &&LogLine<'_>| line.has(pattern!(r"\[ERROR\] (.* below the criteria|\d+ tests? FAILED|Test FAILED)"));
    Some(1 + rows.len() + lines[1 + rows.len()..].iter().take_while(is_count).count())
}
