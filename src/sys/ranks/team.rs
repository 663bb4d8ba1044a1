//! A worker's view of the ranks that have a part in one run.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::clock::host_ms;
use super::world::Answers;
use crate::model::location::Rank;

/// The common start lies this many times as far ahead as the last answer took to reach every member.
const LEAD_PER_DELAY: f64 = 2.0;
const LONGEST_LEAD_MS: f64 = 20.0;
/// A sleep may last this much longer than it should.
const SLEEP_SLACK_MS: f64 = 0.5;

/// What a member gives, and what it gets back. Neither grows with the number of ranks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Share {
    /// Of the members' lists at each position, the greatest comes back.
    greatest: Vec<Vec<f64>>,
    /// Each goes to the one rank that it names.
    letters: Vec<(usize, Box<RawValue>)>,
}

/// What a runner tells its worker.
#[derive(Debug, Serialize, Deserialize)]
pub struct Relayed {
    pub share: Share,
    /// The common time at which rank 0 answered.
    pub answered_ms: f64,
    /// The common time, less this host's.
    pub offset_ms: f64,
}

impl Share {
    /// What each of so many ranks gets back.
    pub fn combine(shares: impl IntoIterator<Item = Self>, ranks: usize) -> Answers<Self> {
        let (mut common, mut letters) = (Self::default(), Vec::new());
        for share in shares {
            common.greatest.resize(common.greatest.len().max(share.greatest.len()), Vec::new());
            for (greatest, list) in common.greatest.iter_mut().zip(share.greatest) {
                if list > *greatest {
                    *greatest = list;
                }
            }
            letters.extend(share.letters);
        }
        if letters.is_empty() {
            return Answers::ToAll(common);
        }
        let mut answers = vec![common; ranks];
        for letter in letters.into_iter().filter(|(to, _)| *to < ranks) {
            answers[letter.0].letters.push(letter);
        }
        Answers::ToEach(answers)
    }
}

/// Passes a share through the runner to rank 0, and brings back its answer.
type Relay<'a> = &'a dyn Fn(Share) -> Result<Relayed>;

/// Every member makes the same calls in the same order. If one fails instead, the runners end the others.
/// The default is for a run within rank 0.
#[derive(Default)]
pub struct Team<'a> {
    own: usize,
    /// `None` for a run within one rank.
    relay: Option<Relay<'a>>,
    offset_ms: Cell<f64>,
    /// The common times at which the last answer was given, and at which it arrived.
    last_answer_ms: Cell<[f64; 2]>,
}

impl<'a> Team<'a> {
    pub fn new(own: usize, members: BTreeSet<usize>, relay: Relay<'a>) -> Self {
        Self { own, relay: (members.len() > 1).then_some(relay), ..Self::default() }
    }

    pub fn is_own(&self, rank: Rank) -> bool {
        rank.number() == self.own
    }

    fn now_ms(&self) -> f64 {
        host_ms() + self.offset_ms.get()
    }

    /// An instant that has passed, on the clock that all members share. One that is alone counts from it.
    pub fn common_ms(&self, instant: Instant) -> f64 {
        self.relay.map_or(0.0, |_| self.now_ms() - instant.elapsed().as_secs_f64() * 1e3)
    }

    fn share(&self, own: Share) -> Result<Share> {
        let Some(relay) = self.relay else { return Ok(own) };
        let Relayed { share, answered_ms, offset_ms } = relay(own)?;
        self.offset_ms.set(offset_ms);
        self.last_answer_ms.set([answered_ms, self.now_ms()]);
        Ok(share)
    }

    /// For each position, the greatest of the members' lists. Lists are ordered as words are, so an empty one is least.
    pub fn greatest(&self, own: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        Ok(self.share(Share { greatest: own, letters: Vec::new() })?.greatest)
    }

    /// For each position, the greatest of the members' numbers.
    pub fn maxima(&self, own: impl IntoIterator<Item = f64>) -> Result<Vec<f64>> {
        Ok(self.greatest(own.into_iter().map(|number| vec![number]).collect())?.concat())
    }

    /// Whether it holds for any member.
    pub fn any(&self, own: bool) -> Result<bool> {
        Ok(self.maxima([f64::from(own)])? != [0.0])
    }

    /// Sends each value to its rank, and gives those that were sent to this one.
    pub fn post<T: Serialize + DeserializeOwned>(&self, letters: Vec<(Rank, T)>) -> Result<Vec<T>> {
        let letters = letters.iter().map(|(to, letter)| Ok((to.number(), to_raw_value(letter)?)));
        let received = self.share(Share { greatest: Vec::new(), letters: letters.collect::<Result<_>>()? })?.letters;
        let read =
            |letter: &RawValue| serde_json::from_str(letter.get()).context("another rank's worker is out of step");
        received.iter().map(|(_, letter)| read(letter)).collect()
    }

    /// Returns once every member has called it.
    pub fn meet(&self) -> Result<()> {
        self.share(Share::default()).map(drop)
    }

    /// As `meet`, but all return at one moment, and not as rank 0's answer reaches each.
    pub fn meet_on_time(&self) -> Result<()> {
        let (Some(_), [answered_ms, arrived_ms]) = (self.relay, self.last_answer_ms.get()) else { return Ok(()) };
        let delay_ms = self.maxima([arrived_ms - answered_ms])?.into_iter().fold(0.0, f64::max);
        let [answered_ms, arrived_ms] = self.last_answer_ms.get();
        let due_ms = (answered_ms + LEAD_PER_DELAY * delay_ms).min(arrived_ms + LONGEST_LEAD_MS);
        std::thread::sleep(Duration::from_secs_f64((due_ms - arrived_ms - SLEEP_SLACK_MS).max(0.0) / 1e3));
        while self.now_ms() < due_ms {
            std::thread::yield_now();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_get_the_greatest_and_only_its_rank_gets_a_letter() {
        let share = |greatest: &[&[f64]], to: &[usize]| Share {
            greatest: greatest.iter().map(|list| list.to_vec()).collect(),
            letters: to.iter().map(|to| (*to, to_raw_value(to).unwrap())).collect(),
        };
        let shares = [share(&[&[1.0, 9.0], &[]], &[2]), share(&[&[2.0, 0.0], &[-5.0], &[3.0]], &[2, 0, 7])];
        let Answers::ToEach(answers) = Share::combine(shares, 3) else { panic!("letters go to one rank") };
        assert!(answers.iter().all(|answer| answer.greatest == [vec![2.0, 0.0], vec![-5.0], vec![3.0]]));
        assert_eq!(answers.iter().map(|answer| answer.letters.len()).collect::<Vec<_>>(), [1, 0, 2]);
    }

    #[test]
    fn a_member_waits_for_as_long_as_the_slowest_needs() {
        let answered = Cell::new(0.0);
        let relay = |_| {
            answered.set(host_ms() + 7000.0);
            let share = Share { greatest: vec![vec![4.0]], letters: Vec::new() };
            Ok(Relayed { share, answered_ms: answered.get(), offset_ms: 7000.0 })
        };
        let team = Team::new(0, [0, 1].into(), &relay);
        team.meet_on_time().unwrap();
        assert!(team.now_ms() >= answered.get() + 8.0);
    }
}
