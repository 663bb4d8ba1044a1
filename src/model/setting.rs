//! The kinds of value that an option takes, and how each is read from text.

use std::fmt;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::joined;
use super::units::Size;
use crate::diagnostic::Diagnostic;

const LONGEST_LIST: usize = 4096;
/// The GPU kernels hold a fill pattern in 64 words.
const LONGEST_PATTERN_WORDS: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Display, strum::EnumTryAs, JsonSchema)]
#[serde(untagged)]
pub enum Setting {
    Number(i64),
    #[display("{}", joined(_0, ","))]
    List(Vec<f64>),
    Text(String),
}

#[derive(Debug, Clone, Copy)]
pub enum SettingKind {
    Switch,
    /// From, to, and what it must be a multiple of.
    Whole(i64, i64, i64),
    /// Up to this many either side of 0, but not 0.
    NonZero(i64),
    OneOf(&'static [i64]),
    /// A name, or its number; the first name has the given number.
    Named(i64, &'static [&'static str]),
    /// Whole numbers up to the given one; `a-b` stands for a range.
    List(i64),
    /// Up to five whole percentages that add up to 100.
    Shares,
    Percentiles,
    Hex,
}

/// Large numbers with their suffix.
fn short(number: i64) -> String {
    if number >= 1 << 20 { Size(number as u64).to_string() } else { number.to_string() }
}

impl SettingKind {
    /// A value as a scenario would write it.
    pub fn spell(self, number: i64) -> String {
        match self {
            Self::Switch => (number != 0).to_string(),
            Self::Named(first, names) => {
                names.get((number - first) as usize).map_or(short(number), |name| name.to_string())
            }
            _ => short(number),
        }
    }

    pub fn parse(self, name: &str, text: &str) -> Result<Setting, Diagnostic> {
        let text = text.trim();
        let setting = match self {
            Self::Switch => match text.to_ascii_lowercase().as_str() {
                "1" | "true" => Some(Setting::Number(1)),
                "0" | "false" => Some(Setting::Number(0)),
                _ => None,
            },
            Self::Whole(min, max, step) => {
                whole(text).filter(|number| (min..=max).contains(number) && number % step == 0).map(Setting::Number)
            }
            Self::NonZero(max) => whole(text).filter(|number| (1..=max).contains(&number.abs())).map(Setting::Number),
            Self::OneOf(choices) => whole(text).filter(|number| choices.contains(number)).map(Setting::Number),
            Self::Named(first, names) => (first..)
                .zip(names)
                .find(|(number, name)| text.eq_ignore_ascii_case(name) || whole(text) == Some(*number))
                .map(|(number, _)| Setting::Number(number)),
            Self::List(max) => list(text, max).map(Setting::List),
            Self::Shares => list(text, 100)
                .filter(|shares| shares.len() <= 5 && shares.iter().sum::<f64>() == 100.0)
                .map(Setting::List),
            Self::Percentiles => percentiles(text).map(Setting::List),
            Self::Hex => pattern_words(text).map(|_| Setting::Text(text.to_ascii_uppercase())),
        };
        setting.ok_or_else(|| Diagnostic::new(format!("`{name}` cannot be `{text}`"), format!("`{name}` takes {self}")))
    }
}

impl fmt::Display for SettingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Switch => write!(f, "true or false"),
            Self::Whole(min, max, 1) => write!(f, "{min} to {}", short(max)),
            Self::Whole(min, max, step) => write!(f, "a multiple of {step} from {min} to {}", short(max)),
            Self::NonZero(max) => write!(f, "1 to {0}, or -1 to -{0}", short(max)),
            Self::OneOf(choices) => write!(f, "one of {}", joined(choices, ", ")),
            Self::Named(first, names) => {
                f.write_str(&joined((first..).zip(names).map(|(number, name)| format!("{name} ({number})")), ", "))
            }
            Self::List(max) => write!(f, "a list of numbers or ranges (`0-3`) up to {max}"),
            Self::Shares => write!(f, "up to five percentages that add up to 100"),
            Self::Percentiles => write!(f, "a list of numbers above 0 and below 100"),
            Self::Hex => write!(f, "pairs of hex digits that repeat within {} bytes", LONGEST_PATTERN_WORDS * 4),
        }
    }
}

fn whole(text: &str) -> Option<i64> {
    let (sign, magnitude) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    magnitude.parse::<Size>().ok().map(|size| sign * size.0 as i64)
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn list(text: &str, max: i64) -> Option<Vec<f64>> {
    let mut numbers = Vec::new();
    for item in items(text) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (i64, i64) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if first > last || last > max || numbers.len() >= LONGEST_LIST {
            return None;
        }
        numbers.extend((first..=last).map(|number| number as f64));
    }
    Some(numbers)
}

fn percentiles(text: &str) -> Option<Vec<f64>> {
    let percentile = |item: &str| item.parse().ok().filter(|value| *value > 0.0 && *value < 100.0);
    let mut values: Vec<f64> = items(text).map(percentile).collect::<Option<_>>()?;
    values.sort_unstable_by(f64::total_cmp);
    values.dedup();
    (values.len() <= LONGEST_LIST).then_some(values)
}

/// The words that repeat in memory. As in TransferBench, the bytes lie in reverse order.
pub fn pattern_words(hex: &str) -> Option<Vec<u32>> {
    if hex.is_empty() || !hex.len().is_multiple_of(2) || !hex.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    let period = hex.len() / 2;
    let words = period >> period.trailing_zeros().min(2);
    let byte = |at: usize| u8::from_str_radix(&hex[(period - 1 - at % period) * 2..][..2], 16).unwrap_or(0);
    let word = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|part| byte(at * 4 + part)));
    (words <= LONGEST_PATTERN_WORDS).then(|| (0..words).map(word).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_lies_in_memory_reversed_and_repeats_on_a_word() {
        assert_eq!(pattern_words("0A0B0C0D").unwrap(), [0x0A0B_0C0D]);
        assert_eq!(pattern_words("7f").unwrap(), [0x7F7F_7F7F]);
        assert_eq!(pattern_words("010203").unwrap(), [0x0301_0203, 0x0203_0102, 0x0102_0301]);
        assert_eq!(["", "ABC", "0x12", "é"].map(pattern_words), [None, None, None, None]);
    }

    #[test]
    fn malformed_values_are_refused_not_read_as_zero() {
        assert_eq!(SettingKind::Whole(0, 1 << 30, 4).parse("x", "4K").unwrap(), Setting::Number(4096));
        assert_eq!(SettingKind::List(9).parse("x", "7, 0-2").unwrap(), Setting::List(vec![7.0, 0.0, 1.0, 2.0]));
        assert_eq!(SettingKind::Percentiles.parse("x", "99.9,50,50").unwrap(), Setting::List(vec![50.0, 99.9]));
        assert_eq!(SettingKind::Named(-1, &["auto", "general"]).parse("x", "Auto").unwrap(), Setting::Number(-1));
        let refused = [
            (SettingKind::Switch, "yes please"),
            (SettingKind::Whole(0, 100, 4), "6"),
            (SettingKind::NonZero(9), "0"),
            (SettingKind::List(9), "3-1"),
            (SettingKind::Shares, "50,49"),
            (SettingKind::Percentiles, "100"),
        ];
        for (kind, text) in refused {
            assert!(kind.parse("x", text).is_err(), "{text}");
        }
    }
}
