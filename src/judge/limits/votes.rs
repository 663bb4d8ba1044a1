//! Each round has one vote on each fixed limit, however many samples it holds.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::figures::TransferIndex;
use crate::judge::evidence::{GROSS_MISS, is_recurring};
use crate::judge::findings::{CaseNote, CaseVerdict, Finding, Miss};
use crate::model::attempt::Purpose;
use crate::model::margin::LimitKey;
use crate::model::verdict::Verdict;

/// What one round, or a retry of it, made of all the limits of a case.
#[derive(Clone)]
pub struct Vote<'a> {
    /// Its place among the attempts of a run.
    pub attempt: usize,
    /// A check's value.
    pub value: f64,
    pub misses: Vec<Miss<'a>>,
}

/// Tells the limits of one case apart. That of a check or of the wall clock names another transfer in each round.
fn limit_of(Miss { demand, .. }: &Miss<'_>) -> (LimitKey, Option<TransferIndex>) {
    (demand.key, (!demand.binds_many).then_some(demand.index))
}

/// Whether a limit fails that was `missed` in so many of the rounds, and by far in `gross` of those.
pub fn fails(missed: usize, gross: usize, rounds: usize) -> bool {
    2 * missed >= rounds || is_recurring(gross, rounds)
}

/// A finding for each limit that any round missed.
fn count<'a>(votes: &[Vote<'a>]) -> Vec<Finding<'a>> {
    let (all, rounds) = (votes.iter().flat_map(|vote| vote.misses.iter().copied()), votes.len());
    let by_limit: HashMap<_, Vec<Miss<'a>>> = all.clone().into_group_map_by(limit_of);
    let findings = all.map(|miss| limit_of(&miss)).unique().map(|limit| {
        let (waived, counted): (Vec<Miss<'a>>, Vec<Miss<'a>>) =
            by_limit[&limit].iter().partition(|miss| miss.waiver.is_waived());
        let gross = counted.iter().filter(|miss| miss.by >= GROSS_MISS - 1e-12).count();
        let fails = fails(counted.len(), gross, rounds);
        let (mut misses, verdict) = if counted.is_empty() {
            (waived, Verdict::Waived)
        } else {
            (counted, if fails { Verdict::Fail } else { Verdict::Flaky })
        };
        misses.sort_by(|a, b| a.by.total_cmp(&b.by));
        Finding::Missed { miss: misses[misses.len() / 2], missed: misses.len(), rounds, verdict }
    });
    findings.collect()
}

/// The round that did worst on a limit which fails, if one does.
fn worst_round(votes: &[Vote<'_>]) -> Option<usize> {
    let failing: HashSet<_> = count(votes).iter().filter_map(Finding::failed_limit).map(limit_of).collect();
    let misses = votes.iter().enumerate().flat_map(|(round, vote)| vote.misses.iter().map(move |miss| (round, miss)));
    let telling = misses.filter(|(_, miss)| !miss.waiver.is_waived() && failing.contains(&limit_of(miss)));
    telling.max_by(|(_, a), (_, b)| a.by.total_cmp(&b.by)).map(|(round, _)| round)
}

/// Adds the outcome to `case`, and returns the votes that it rests on. While a limit fails, each retry takes the
/// place of the worst round; `retry` gets the numbers of both.
pub fn tally<'a>(
    case: &mut CaseVerdict<'a>,
    rounds: Vec<Vote<'a>>,
    retries: usize,
    retry: impl Fn(usize, usize) -> Vote<'a>,
) -> Vec<Vote<'a>> {
    let (mut findings, mut votes, mut missed_too) = (count(&rounds), rounds.clone(), 0);
    for number in 0..retries {
        let Some(worst) = worst_round(&votes) else { break };
        votes[worst] = retry(number, worst);
        missed_too += usize::from(votes[worst].misses.iter().any(|miss| !miss.waiver.is_waived()));
        if worst_round(&votes).is_none() {
            for finding in &mut findings {
                if let Finding::Missed { verdict, .. } = finding {
                    *verdict = Verdict::Flaky.min(*verdict);
                }
            }
            case.findings
                .extend([Finding::PassedOnRetry { attempt: votes[worst].attempt }].into_iter().chain(findings));
            return votes;
        }
    }
    case.findings.extend(findings);
    case.wants = (case.gravest() == Verdict::Fail).then_some(Purpose::Retry);
    case.notes.extend((missed_too > 0).then_some(CaseNote::RetriesMissed(missed_too)));
    rounds
}
