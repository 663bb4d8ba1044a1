//! Slurm's way to name many hosts: `gpu[01-16,20],login1`.

use itertools::Itertools;
use nom::branch::alt;
use nom::bytes::complete::is_not;
use nom::character::complete::{char, digit1};
use nom::combinator::{all_consuming, opt};
use nom::multi::{many1, separated_list1};
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};

pub const MOST_NAMES: usize = 1 << 18;
const LONGEST_NAME: usize = 255;

enum NamePiece<'a> {
    Text(&'a str),
    /// Each first number, and the last if it is a range.
    Numbers(Vec<(&'a str, Option<&'a str>)>),
}

fn patterns(text: &str) -> IResult<&str, Vec<Vec<NamePiece<'_>>>> {
    let ranges = separated_list1(char(','), (digit1, opt(preceded(char('-'), digit1))));
    let piece =
        alt((is_not("[], \t").map(NamePiece::Text), delimited(char('['), ranges, char(']')).map(NamePiece::Numbers)));
    all_consuming(separated_list1(char(','), many1(piece))).parse(text)
}

impl NamePiece<'_> {
    /// At most one more than the limit.
    fn spellings(&self) -> Option<Vec<String>> {
        let ranges = match self {
            Self::Text(text) => return Some(vec![(*text).to_owned()]),
            Self::Numbers(ranges) => ranges.iter().map(|&(first, last)| {
                let numbers = first.parse::<u64>().ok()?..=last.unwrap_or(first).parse().ok()?;
                (!numbers.is_empty()).then(|| numbers.map(move |number| format!("{number:00$}", first.len())))
            }),
        };
        Some(ranges.collect::<Option<Vec<_>>>()?.into_iter().flatten().take(MOST_NAMES + 1).collect())
    }
}

/// The names in their order. The error completes a sentence about the text.
pub fn expand(text: &str) -> Result<Vec<String>, String> {
    let malformed = || "is not a list of hosts such as `gpu[01-16],login1`".to_owned();
    let too_many = || format!("is over the limit of {MOST_NAMES} hosts, or of {LONGEST_NAME} bytes in a name");
    let mut all = Vec::new();
    for pieces in patterns(text).map_err(|_| malformed())?.1 {
        let mut names = vec![String::new()];
        for piece in pieces {
            let ends = piece.spellings().ok_or_else(malformed)?;
            let longest = [&names, &ends].map(|texts| texts.iter().map(String::len).max().unwrap_or(0));
            if all.len() + names.len() * ends.len() > MOST_NAMES || longest[0] + longest[1] > LONGEST_NAME {
                return Err(too_many());
            }
            names = names.iter().cartesian_product(&ends).map(|(start, end)| format!("{start}{end}")).collect();
        }
        all.extend(names);
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_zeros_and_multiply() {
        let names = expand("gpu[08-10,3],r[1-2]n[0-1],login").unwrap();
        assert_eq!(names.join(" "), "gpu08 gpu09 gpu10 gpu3 r1n0 r1n1 r2n0 r2n1 login");
        for bad in ["", "a,", "a[2-1]", "a[1", "a[x]", "a b", "a[0-99999999999999999999]", "a[0-999]b[0-999]"] {
            assert!(expand(bad).is_err(), "{bad}");
        }
    }
}
