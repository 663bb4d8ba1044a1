//! One attempt from the parts that ranks had in it.

use super::protocol::Reply;
use crate::model::attempt::{Attempt, Conditions, Fault, FaultKind, Job};
use crate::model::joined;
use crate::sys::ranks::Ranks;

const MOST_NAMED: usize = 4;

/// `replies` has the last of each rank, or `None` if it had no part.
pub fn attempts(job: &Job, replies: Vec<Option<Reply>>, ranks: &Ranks) -> Attempt {
    let has_several_ranks = replies.len() > 1;
    let is_cut_short = replies.iter().flatten().any(|reply| reply.shared().is_some());
    let done = replies.into_iter().enumerate().filter_map(|(rank, reply)| match reply? {
        Reply::Done(attempt) => Some((rank, *attempt)),
        Reply::Share(_) => None,
    });
    let mut parts: Vec<(usize, Attempt)> = done.collect();
    if has_several_ranks && parts.iter().any(|(_, part)| part.fault.is_some()) {
        return blame(parts, ranks);
    }
    if is_cut_short {
        return Attempt::failed(FaultKind::Crashed, "the ranks' workers fell out of step".to_owned(), None);
    }
    let mut whole = parts.pop().map_or_else(Attempt::default, |(_, last)| last);
    for (rank, part) in parts {
        let timed = job.transfers.iter().zip(part.samples_ms.into_iter().zip(part.clocks));
        let places = whole.samples_ms.iter_mut().zip(&mut whole.clocks);
        for (place, (_, measured)) in
            places.zip(timed).filter(|(_, (transfer, _))| transfer.route.exe.rank.number() == rank)
        {
            (*place.0, *place.1) = measured;
        }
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
