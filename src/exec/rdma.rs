//! Executors `I` and `N`: a reliable queue pair for each sub-executor, and a thread for each NIC that posts and polls.

mod connect;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context as _, Result};

use self::connect::{BATCHES_UNDER_WAY, Connected, REQUESTS_PER_BATCH};
use super::context::{PlacedTransfer, RunContext};
use super::start::StartBarrier;
use super::work::{PreparedWork, TimedSpan, WorkList};
use crate::model::options::NIC_CQ_POLL_BATCH;
use crate::sys::threads::{Pending, ThreadSlot};
use crate::sys::verbs::{QueuePair, Request};

/// Software NICs, and other ranks, may need this thread's core.
const POLLS_BEFORE_YIELD: u32 = 256;

/// When each transfer was first posted, and when it last completed.
type Times = Vec<[Instant; 2]>;

struct NicWork<'a> {
    context: &'a RunContext<'a>,
    slot: ThreadSlot,
    /// The transfers that this NIC executes.
    transfers: Arc<Vec<Connected>>,
    /// Ends that only have to exist, for other NICs to write to or read from.
    _targets: Vec<Connected>,
    pending: Option<Pending<Result<Times>>>,
    times: Times,
}

/// Every rank of the run calls this, since the far end of a transfer needs preparing too.
pub fn prepare<'a>(context: &'a RunContext<'a>, transfers: &[&PlacedTransfer<'_>]) -> Result<WorkList<'a>> {
    let mut by_nic: BTreeMap<_, Vec<Connected>> = BTreeMap::new();
    for connected in connect::ends(context, transfers)? {
        by_nic.entry(connected.end.nic).or_default().push(connected);
    }
    let nics = by_nic.into_values().map(|ends| {
        let (transfers, _targets) = ends.into_iter().partition(|connected| connected.end.writes.is_some());
        let (slot, transfers) = (context.helper(), Arc::new(transfers));
        Box::new(NicWork { context, slot, transfers, _targets, pending: None, times: Times::new() })
            as Box<dyn PreparedWork>
    });
    Ok(nics.collect())
}

/// How far one queue pair has come in a sample.
struct PairProgress<'a> {
    /// Its place among the NIC's transfers.
    owner: usize,
    pair: &'a QueuePair,
    request: Request<'a>,
    piece: &'a Range<usize>,
    chunk_bytes: usize,
    unposted: Range<usize>,
    batches_under_way: usize,
    passes_left: u32,
}

impl PairProgress<'_> {
    /// Posts what there is room for. A pass begins only once the one before has completed.
    fn post(&mut self) -> Result<()> {
        if self.unposted.is_empty() && self.batches_under_way == 0 && self.passes_left > 0 {
            (self.unposted, self.passes_left) = (self.piece.clone(), self.passes_left - 1);
        }
        while !self.unposted.is_empty() && self.batches_under_way < BATCHES_UNDER_WAY {
            let (first, chunk) = (self.unposted.start, self.chunk_bytes);
            let end = self.unposted.end.min(first + chunk * REQUESTS_PER_BATCH);
            self.pair.post(&self.request, (first..end).step_by(chunk).map(|start| start..end.min(start + chunk)))?;
            (self.unposted.start, self.batches_under_way) = (end, self.batches_under_way + 1);
        }
        Ok(())
    }
}

fn flows(transfers: &[Connected], passes: u32) -> Vec<PairProgress<'_>> {
    let pairs = transfers
        .iter()
        .enumerate()
        .flat_map(|(owner, link)| link.end.pairs.iter().map(move |pair| (owner, link, pair)));
    let flows =
        pairs.enumerate().map(|(id, (owner, Connected { end, other, chunk_bytes, .. }, (pair, piece)))| PairProgress {
            owner,
            pair,
            request: Request { own: &end.region, other: *other, writes: end.writes == Some(true), id },
            piece,
            chunk_bytes: *chunk_bytes,
            unposted: 0..0,
            batches_under_way: 0,
            passes_left: passes,
        });
    flows.collect()
}

fn sample(transfers: &[Connected], passes: u32, poll_batch: usize, start: &StartBarrier) -> Result<Times> {
    let (mut flows, mut poll) = (flows(transfers, passes), transfers[0].end.completions.poller(poll_batch));
    let failure = |flow: &PairProgress<'_>| {
        format!("an RDMA {} failed {}", if flow.request.writes { "write" } else { "read" }, transfers[flow.owner].path)
    };
    let (mut times, mut busy, mut idle_polls) = (Times::with_capacity(transfers.len()), flows.len(), 0u32);
    start.arrive_and_wait();
    for flow in &mut flows {
        times.resize_with(flow.owner + 1, || [Instant::now(); 2]);
        flow.post().with_context(|| failure(flow))?;
    }
    while busy > 0 {
        let completed = poll(&mut |id, outcome| {
            let flow = flows
                .get_mut(id)
                .filter(|flow| flow.batches_under_way > 0)
                .context("the NIC completed a request that was never made")?;
            flow.batches_under_way -= 1;
            outcome.and_then(|()| flow.post()).with_context(|| failure(flow))?;
            if flow.batches_under_way == 0 {
                (times[flow.owner][1], busy) = (Instant::now(), busy - 1);
            }
            Ok(())
        })?;
        idle_polls = if completed == 0 { idle_polls.wrapping_add(1) } else { 1 };
        if idle_polls.is_multiple_of(POLLS_BEFORE_YIELD) {
            std::thread::yield_now();
        }
    }
    Ok(times)
}

impl PreparedWork for NicWork<'_> {
    fn arm(&mut self, start: &Arc<StartBarrier>) -> Result<()> {
        if self.transfers.is_empty() {
            return Ok(());
        }
        let (transfers, start, RunContext { passes, options, hardware, .. }) =
            (self.transfers.clone(), start.clone(), self.context);
        let (passes, poll_batch) = (*passes, options.count(NIC_CQ_POLL_BATCH));
        start.expect_party();
        self.pending = Some(hardware.threads.start(self.slot, move || sample(&transfers, passes, poll_batch, &start))?);
        Ok(())
    }

    fn wait(&mut self) -> Result<Instant> {
        self.times = self.pending.take().map_or(Ok(Times::new()), |pending| pending.wait()?)?;
        Ok(self.times.iter().map(|[_, ended]| *ended).max().unwrap_or_else(Instant::now))
    }

    fn spans(&mut self, start: &StartBarrier) -> Result<Vec<TimedSpan>> {
        let timed = self.transfers.iter().zip(&self.times);
        Ok(timed
            .map(|(link, times)| TimedSpan::on_host(link.end.transfer, start, *times, self.context.passes))
            .collect())
    }
}
