//! One sample: arm every executor, start them together, wait, and bring their clocks onto one line.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::data::{Corruption, RunData};
use crate::exec::{GateTimedOut, StartBarrier, StartFlag, TimedSpan, WorkList};
use crate::model::attempt::Cu;

pub struct TimedSample {
    pub wall_ms: f64,
    pub overlap: Option<f64>,
    /// One for each transfer that this rank executes.
    pub spans: Vec<TimedSpan>,
    /// Each kernel sub-executor's transfer, and where it ran.
    pub cus: Vec<(usize, Cu)>,
}

/// What each rank tells the others after a sample. Its times count from its own start.
#[derive(Serialize, Deserialize)]
struct RankSummary {
    wall_ms: f64,
    /// Those of its spans that decide the overlap.
    extremes: Vec<(f64, f64)>,
}

pub struct Sampler<'a> {
    executors: WorkList<'a>,
    data: &'a RunData<'a>,
    flag: Option<Arc<StartFlag>>,
    taken: usize,
    /// False once a runtime has blocked while work was queued behind a gate.
    holds_gates: bool,
    pub timed_seconds: f64,
    pub all_seconds: f64,
}

impl<'a> Sampler<'a> {
    pub fn new(executors: WorkList<'a>, data: &'a RunData<'a>, flag: Option<Arc<StartFlag>>) -> Self {
        Self { executors, data, flag, taken: 0, holds_gates: true, timed_seconds: 0.0, all_seconds: 0.0 }
    }

    /// Ungated, since a runtime's first use of a queue or an engine may wait for the device.
    pub fn warm_up(&mut self) -> Result<()> {
        self.run(false).map(drop)
    }

    pub fn take(&mut self) -> Result<TimedSample> {
        let sample = match self.run(self.holds_gates) {
            Err(error) if self.holds_gates && error.is::<GateTimedOut>() => {
                self.holds_gates = false;
                self.run(false)
            }
            outcome => outcome,
        }?;
        self.timed_seconds += sample.wall_ms / 1e3;
        Ok(sample)
    }

    pub fn note(&self) -> Option<String> {
        (!self.holds_gates)
            .then(|| "the runtime blocked while work was queued, so the transfers had no common start".to_owned())
    }

    fn run(&mut self, is_gated: bool) -> Result<TimedSample> {
        let (start, team) = (StartBarrier::new(self.taken, self.flag.clone()), self.data.team);
        self.taken += 1;
        self.data.reset_flags()?;
        // No rank may write to another that is still checking or poisoning.
        team.meet()?;
        if !is_gated {
            start.open();
        }
        let armed = self.executors.iter_mut().try_for_each(|executor| executor.arm(&start));
        if let Err(error) = armed.and_then(|()| if is_gated { team.meet() } else { Ok(()) }) {
            start.open();
            return Err(error);
        }
        start.arrive();
        let local = match self.finish(&start) {
            Err(error) if error.is::<GateTimedOut>() => None,
            outcome => Some(outcome?),
        };
        let summary = local.as_ref().map(|TimedSample { wall_ms, spans, .. }| RankSummary {
            wall_ms: *wall_ms,
            extremes: extremes(spans.iter().map(|span| (span.start_ms, span.end_ms)).collect()),
        });
        // If one rank must take the sample again without a gate, all must.
        let all: Option<Vec<RankSummary>> = team.share(summary)?.into_iter().collect();
        let (local, all) = local.zip(all).ok_or(GateTimedOut)?;
        let wall_ms = all.iter().map(|rank| rank.wall_ms).fold(0.0, f64::max);
        self.all_seconds += wall_ms / 1e3;
        Ok(TimedSample {
            wall_ms,
            overlap: least_overlap(all.into_iter().flat_map(|rank| rank.extremes).collect()),
            ..local
        })
    }

    /// The sample as this rank saw it.
    fn finish(&mut self, start: &StartBarrier) -> Result<TimedSample> {
        let ends: Vec<_> = self.executors.iter_mut().map(|executor| executor.wait()).collect();
        let last_end = ends.into_iter().collect::<Result<Vec<_>>>()?.into_iter().max();
        let mut spans = Vec::new();
        for executor in &mut self.executors {
            spans.extend(executor.spans(start)?);
        }
        let cus = spans.iter().filter_map(|span| Some((span.transfer, span.cu?))).collect();
        let spans = whole_transfers(spans, self.data.executed())?;
        spans.iter().try_for_each(|span| self.data.check_checksum(span.transfer, start.sample, span.checksum))?;
        Ok(TimedSample {
            wall_ms: last_end.map_or(0.0, |end| start.milliseconds_until(end)),
            overlap: None,
            spans,
            cus,
        })
    }
}

/// One span for each transfer, from its earliest start to its latest end, counted from the common start.
fn whole_transfers(
    parts: Vec<TimedSpan>,
    transfers: impl Iterator<Item = usize>,
) -> Result<Vec<TimedSpan>, Corruption> {
    // A GPU sees the common start when the first of its gates opens.
    let mut released: HashMap<Option<u32>, f64> = HashMap::new();
    for part in &parts {
        released.entry(part.gpu).and_modify(|first| *first = first.min(part.released_ms)).or_insert(part.released_ms);
    }
    let mut wholes: BTreeMap<usize, TimedSpan> = BTreeMap::new();
    for part in parts {
        let (start_ms, end_ms) = (part.start_ms - released[&part.gpu], part.end_ms - released[&part.gpu]);
        let whole = wholes.entry(part.transfer).or_insert(TimedSpan { start_ms, end_ms, checksum: 0, ..part });
        (whole.start_ms, whole.end_ms) = (whole.start_ms.min(start_ms), whole.end_ms.max(end_ms));
        whole.checksum = whole.checksum.wrapping_add(part.checksum);
    }
    let never_ran = |transfer| Corruption(vec![(transfer, "none of its sub-executors ran".to_owned())]);
    transfers.map(|transfer| wholes.remove(&transfer).ok_or_else(|| never_ran(transfer))).collect()
}

/// The span that ends first and the span that starts last, or the only one.
fn extremes(spans: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    let first_to_end = spans.iter().min_by(|a, b| a.1.total_cmp(&b.1));
    let last_to_start = spans.iter().max_by(|a, b| a.0.total_cmp(&b.0));
    first_to_end.into_iter().chain(last_to_start).take(spans.len()).copied().collect()
}

/// How much of the shorter one the two extremes have in common.
fn least_overlap(spans: Vec<(f64, f64)>) -> Option<f64> {
    let [first_to_end, last_to_start] = extremes(spans)[..] else { return None };
    let shorter = (first_to_end.1 - first_to_end.0).min(last_to_start.1 - last_to_start.0);
    (shorter > 0.0).then(|| ((first_to_end.1 - last_to_start.0) / shorter).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlap_is_relative_to_the_shorter_span() {
        assert_eq!(least_overlap(vec![(0.0, 1.0)]), None);
        assert_eq!(least_overlap(vec![(0.0, 10.0), (0.0, 1.0)]), Some(1.0));
        assert_eq!(least_overlap(vec![(0.0, 10.0), (4.0, 5.0)]), Some(1.0));
        assert_eq!(least_overlap(vec![(0.0, 2.0), (1.0, 9.0)]), Some(0.5));
        assert_eq!(least_overlap(vec![(0.0, 2.0), (0.0, 2.0), (2.0, 4.0)]), Some(0.0));
    }
}
