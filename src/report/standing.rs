//! The figure and the limit that decided on each transfer, whether in its own run or in a check. Every chart draws these.

use std::collections::{HashMap, HashSet};

use super::results::{CheckResult, Measured, Results, RunResult};
use crate::model::margin::{LimitKey, Margin};
use crate::model::verdict::{Gate, Verdict};

#[derive(Clone, Copy)]
pub struct TransferStanding {
    pub margin: Option<Margin>,
    pub is_red: bool,
}

/// Each by its run and its position there.
pub struct Standings<'a> {
    slow: HashSet<(&'a str, usize)>,
    in_checks: HashMap<(&'a str, usize), TransferStanding>,
}

impl TransferStanding {
    /// The red one, or else the one with less room.
    fn or_graver(self, other: Self) -> Self {
        let gravity = |one: Self| (one.is_red, one.margin.map(|margin| -margin.room));
        if gravity(other) > gravity(self) { other } else { self }
    }
}

impl<'a> Standings<'a> {
    pub fn of(results: &'a Results) -> Self {
        let red = results.runs.iter().filter(|result| result.judgement.gate != Gate::Green);
        let slow = red.flat_map(|result| result.judgement.slow.iter().map(|slow| (&*result.run.id, slow.transfer)));
        let mut in_checks: HashMap<_, TransferStanding> = HashMap::new();
        for CheckResult { check, judgement, member_margins, .. } in &results.checks {
            for (number, margin) in member_margins.iter().filter_map(|margin| Some((margin.transfer?, *margin))) {
                let (member, is_red) = (&check.members[number], judgement.gate != Gate::Green && margin.is_missed());
                let own = TransferStanding { margin: Some(margin), is_red };
                let known = in_checks.entry((&*member.run, member.transfer)).or_insert(own);
                *known = known.or_graver(own);
            }
        }
        Self { slow: slow.collect(), in_checks }
    }

    pub fn get(&self, result: &RunResult, position: usize) -> TransferStanding {
        let (Measured { margin, spoiled, .. }, key) = (&result.run.transfers[position], (&*result.run.id, position));
        let (missed, is_slow) = (margin.filter(Margin::is_missed), self.slow.contains(&key));
        let is_denied = matches!(result.judgement.verdict, Verdict::Flaky | Verdict::Waived);
        let is_red = is_slow || spoiled.is_some() || missed.is_some_and(|miss| is_denied || miss.key == LimitKey::Max);
        // The longest transfer of a run stands for its `wall_min`.
        let of_wall = result.judgement.margin.filter(|margin| is_slow && margin.key == LimitKey::WallMin);
        let own = TransferStanding {
            margin: missed.or(of_wall).or(*margin),
            is_red: is_red && result.judgement.gate != Gate::Green,
        };
        self.in_checks.get(&key).filter(|_| !own.is_red).map_or(own, |in_check| own.or_graver(*in_check))
    }
}
