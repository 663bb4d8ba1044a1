//! A line of a log as words, so that the plain, the bordered and the CSV layout look alike, pasted or not.

use std::sync::Arc;

use itertools::Itertools;
use regex_lite::Regex;

use crate::diagnostic::Source;
use crate::model::is_pasted_blank;

macro_rules! pattern {
    ($text:literal) => {{
        static PATTERN: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($text).expect("the pattern is a constant"));
        &*PATTERN
    }};
}
pub(super) use pattern;

/// No table has a longer line, even of thousands of NICs.
const LONGEST_LINE: usize = 1 << 17;

pub struct LogLine<'a> {
    pub path: &'a str,
    /// From 1.
    pub number: usize,
    /// Its words, with one blank between them. Patterns never ask how it starts, so what a CI puts there does no harm.
    pub text: String,
    /// The file ends within it.
    pub is_unfinished: bool,
    /// It has borders, and neither a row nor a lower border follows.
    pub is_in_open_box: bool,
}

/// Those that have a word. Rules and borders are none, and neither is the time that a CI has put before them.
pub fn of(source: &Arc<Source>) -> Vec<LogLine<'_>> {
    let is_separator = |letter: char| {
        letter.is_whitespace() || is_pasted_blank(letter) || "|,\\\"".contains(letter) || ('─'..='╿').contains(&letter)
    };
    let ending = if source.text.contains('\n') { '\n' } else { '\r' };
    let all = source.text.split_inclusive(ending);
    let lines = all.clone().zip(all.skip(1).chain([""])).zip(1..).map(|((text, next), number)| {
        let is_in_open_box = text.contains('│') && !next.contains(['│', '┴']);
        let (is_unfinished, text) = (!text.ends_with(ending), &text[..text.floor_char_boundary(LONGEST_LINE)]);
        // Markdown escapes these two, and a terminal may colour anything.
        let plain = pattern!(r"\\([*_])|\x1b\[[\d;]*[A-Za-z]").replace_all(text, "$1");
        let words = plain.split(is_separator).filter(|word| !word.is_empty() && !word.starts_with("---"));
        LogLine { path: &source.path, number, text: words.format(" ").to_string(), is_unfinished, is_in_open_box }
    });
    lines.filter(|line| !line.has(pattern!(r"^(\[?[\dTZ.-]*\d:[\dTZ:.+-]*\]?)?\W*$"))).collect()
}

impl LogLine<'_> {
    pub fn has(&self, pattern: &Regex) -> bool {
        pattern.is_match(&self.text)
    }

    /// The groups of a pattern. One that took no part is empty.
    pub fn capture(&self, pattern: &Regex) -> Option<Vec<&str>> {
        Some(
            pattern
                .captures(&self.text)?
                .iter()
                .skip(1)
                .map(|group| group.map_or("", |group| group.as_str()))
                .collect(),
        )
    }

    pub fn has_figures(&self) -> bool {
        self.has(pattern!(r"(^| )(\d+\.\d+ (.* )?\d+\.\d+( |$)|\d+\.\d+ ?(GB/s|us\b))|Transfer \d+ \d"))
    }
}

/// Every table prints two or three decimals, so a figure with fewer has been cut.
pub fn figure(word: &str) -> Option<f64> {
    let is_whole = pattern!(r"^\d{1,9}\.\d{2,3}$").is_match(word);
    word.parse().ok().filter(|figure| is_whole && *figure > 0.0)
}

/// The cells of a row, of which `N/A` is none. All have as many decimals as the first.
pub fn cells(text: &str) -> Option<Vec<Option<f64>>> {
    let words = text.split(' ').filter(|word| !word.is_empty());
    let are_alike = words.clone().filter_map(|word| Some(word.split_once('.')?.1.len())).all_equal();
    words.map(|word| if word == "N/A" { Some(None) } else { figure(word).filter(|_| are_alike).map(Some) }).collect()
}

/// Whether figures add up to the total that was printed beside them, as far as their rounding lets them.
pub fn adds_up(cells: &[Option<f64>], total: Option<f64>) -> bool {
    (cells.iter().flatten().sum::<f64>() - total.unwrap_or(0.0)).abs() <= 0.006 * (cells.len() + 1) as f64
}
