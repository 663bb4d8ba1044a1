//! One attempt from the parts that ranks had in it.

use itertools::{Either, Itertools};
use serde::{Deserialize, Serialize};

use super::protocol::Reply;
use crate::model::attempt::{Attempt, Clock, Conditions, Fault, FaultKind, Job};
use crate::model::joined;
use crate::model::network::ranks_of;
use crate::sys::ranks::{Answers, Ranks, Share};

const MOST_NAMED: usize = 4;

/// The positions of the transfers that a rank has timed, with their clocks and samples.
type OwnSamples = Vec<(usize, Clock, Vec<f64>)>;

/// A worker's reply, as it goes to rank 0.
#[derive(Serialize, Deserialize)]
pub enum RankPart {
    Share(Share),
    /// The samples stand apart, so that no rank sends an empty list for each transfer of the others.
    Done(Box<Attempt>, OwnSamples),
}

/// What rank 0 answers.
#[derive(Serialize, Deserialize)]
pub enum RankAnswer {
    /// With the common time.
    Shared(Share, f64),
    Done(Box<Attempt>),
}

impl RankPart {
    pub fn of(reply: Reply, job: &Job, rank: usize) -> Self {
        let mut attempt = match reply {
            Reply::Share(share) => return Self::Share(share),
            Reply::Done(attempt) => attempt,
        };
        // Rank 0 sends nothing, and a simulation makes all the transfers there.
        if rank == 0 || ranks_of(&job.transfers).len() == 1 {
            return Self::Done(attempt, OwnSamples::new());
        }
        let (clocks, samples) = (std::mem::take(&mut attempt.clocks), std::mem::take(&mut attempt.samples_ms));
        let timed = itertools::izip!(0..job.transfers.len(), clocks, samples);
        Self::Done(attempt, timed.filter(|(at, ..)| job.transfers[*at].route.exe.rank.number() == rank).collect())
    }
}

/// `parts` has the last of each rank, or `None` if it has no part in the run. The first `readers` get the samples.
pub fn decide(job: &Job, parts: Vec<Option<RankPart>>, ranks: &Ranks, readers: usize) -> Answers<RankAnswer> {
    let count = parts.len();
    let parts = parts.into_iter().enumerate().filter_map(|(rank, part)| Some((rank, part?)));
    let (shares, done): (Vec<_>, Vec<_>) = parts.partition_map(|(rank, part)| match part {
        RankPart::Share(share) => Either::Left(share),
        RankPart::Done(attempt, timed) => Either::Right(((rank, *attempt), timed)),
    });
    if done.is_empty() && !shares.is_empty() {
        let (answered_ms, _) = ranks.time_and_offset_ms();
        return Share::combine(shares, count).map(|share| RankAnswer::Shared(share, answered_ms));
    }
    let (done, timed): (Vec<_>, Vec<_>) = done.into_iter().unzip();
    let fault_of = |(_, part): &(usize, Attempt)| part.fault.as_ref().map(|fault| (fault.transfer, part.wall_ms.len()));
    // Wrong data that the last check found spoils no other transfer's samples.
    let spoils_all = done.iter().filter_map(fault_of).any(|(transfer, samples)| transfer.is_none() || samples == 0);
    let whole = if count > 1 && done.iter().any(|part| fault_of(part).is_some()) && (spoils_all || !shares.is_empty()) {
        blame(done, ranks)
    } else if shares.is_empty() {
        merged(job, done, timed.into_iter().flatten(), (count > 1).then_some(ranks))
    } else {
        Attempt::failed(FaultKind::Crashed, "the ranks' workers fell out of step".to_owned(), None)
    };
    if count <= readers {
        return Answers::ToAll(RankAnswer::Done(whole.into()));
    }
    let answer = |rank| RankAnswer::Done(Box::new(if rank < readers { whole.clone() } else { outline(&whole) }));
    Answers::ToEach((0..count).map(answer).collect())
}

/// What a rank needs to take the same next step as rank 0: the faults, and whether there are samples.
fn outline(whole: &Attempt) -> Attempt {
    let (fault, other_faults) = (whole.fault.clone(), whole.other_faults.clone());
    Attempt { fault, other_faults, wall_ms: whole.wall_ms.iter().copied().take(1).collect(), ..Attempt::default() }
}

/// With `ranks`, each fault says where it arose.
fn merged(
    job: &Job,
    mut parts: Vec<(usize, Attempt)>,
    timed: impl Iterator<Item = (usize, Clock, Vec<f64>)>,
    ranks: Option<&Ranks>,
) -> Attempt {
    let faults = parts.iter().flat_map(|(rank, part)| {
        part.faults().cloned().map(move |fault| match ranks.map(|ranks| ranks.name(*rank)) {
            Some(name) => Fault { message: format!("on {name}, {}", fault.message), ranks: vec![*rank], ..fault },
            None => fault,
        })
    });
    let mut faults = faults.collect_vec().into_iter();
    let others = parts.split_off(parts.len().min(1));
    let first = parts.pop().map_or_else(Attempt::default, |(_, first)| first);
    let mut whole = Attempt { fault: faults.next(), other_faults: faults.collect(), ..first };
    let count = job.transfers.len();
    for (at, clock, samples) in timed.filter(|(at, ..)| *at < count) {
        whole.samples_ms.resize(count, Vec::new());
        whole.clocks.resize(count, Clock::default());
        (whole.clocks[at], whole.samples_ms[at]) = (clock, samples);
    }
    for (_, part) in others {
        whole.seconds = whole.seconds.max(part.seconds);
        whole.conditions = worst(&whole.conditions, &part.conditions);
        whole.telemetry.extend(part.telemetry);
        whole.details.absorb(part.details);
        whole.notes.extend(part.notes);
        whole.notes.sort();
        whole.notes.dedup();
    }
    whole
}

fn worst(a: &Conditions, b: &Conditions) -> Conditions {
    let larger = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
    Conditions {
        load: larger(a.load, b.load),
        other_cores: larger(a.other_cores, b.other_cores),
        throttled_ms: larger(a.throttled_ms, b.throttled_ms),
        gpu_processes: a.gpu_processes.max(b.gpu_processes),
    }
}

/// Names the ranks at fault, the likeliest cause first: a worker that dies makes its peers' calls fail too.
fn blame(mut parts: Vec<(usize, Attempt)>, ranks: &Ranks) -> Attempt {
    use FaultKind::{Abandoned, Busy, Corrupt, Crashed, Failed, TimedOut};
    let order = [Corrupt, Busy, Crashed, TimedOut, Failed, Abandoned];
    let telemetry = parts.iter_mut().flat_map(|(_, part)| std::mem::take(&mut part.telemetry)).collect();
    parts.retain(|(_, part)| part.fault.is_some());
    parts.sort_by_key(|(_, part)| {
        order.iter().position(|kind| part.fault.as_ref().is_some_and(|fault| fault.kind == *kind))
    });
    let faults = parts.iter().filter_map(|(rank, part)| Some((ranks.name(*rank), &part.fault.as_ref()?.message)));
    let more = (parts.len() > MOST_NAMED).then(|| format!("and on {} more", parts.len() - MOST_NAMED));
    let message = joined(faults.take(MOST_NAMED).map(|(rank, why)| format!("on {rank}, {why}")).chain(more), "; ");
    let kind = |part: &Attempt| part.fault.as_ref().map(|fault| fault.kind);
    let gravest = parts.iter().filter(|(_, part)| kind(part) == kind(&parts[0].1)).map(|(rank, _)| *rank).collect();
    let (_, first) = parts.swap_remove(0);
    let fault = first.fault.clone().map(|fault| Fault { message, ranks: gravest, ..fault });
    // One rank has timed only its own transfers.
    Attempt { fault, telemetry, samples_ms: Vec::new(), wall_ms: Vec::new(), ..first }
}
