//! One sample: arm every executor, start them together, wait, and bring their clocks onto one line.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};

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
        if let Err(error) = armed.and_then(|()| if is_gated { team.meet_on_time() } else { Ok(()) }) {
            start.open();
            return Err(error);
        }
        start.arrive();
        let local = match self.finish(&start) {
            Err(error) if error.is::<GateTimedOut>() => None,
            outcome => Some(outcome?),
        };
        let own = local.as_ref().map(|sample| extremes(sample, team.common_ms(start.open())));
        let all = team.greatest([vec![vec![f64::from(own.is_none())]], own.unwrap_or_default()].concat())?;
        // If one rank must take the sample again without a gate, all must.
        let (Some(local), Some(([0.0], all))) = (local, all.split_first().map(|(flag, all)| (&flag[..], all))) else {
            return Err(GateTimedOut.into());
        };
        let (wall_ms, overlap) = wall_and_overlap(all).context("the ranks disagree on what was timed")?;
        self.all_seconds += wall_ms / 1e3;
        Ok(TimedSample { wall_ms, overlap, ..local })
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

/// What decides the wall clock and the overlap, in the common time, and such that the greatest of all ranks counts:
/// the earliest start, the latest end, the last transfer, the span that ends first and the span that starts last.
fn extremes(sample: &TimedSample, began_ms: f64) -> Vec<Vec<f64>> {
    let spans = || sample.spans.iter().map(|span| (began_ms + span.start_ms, began_ms + span.end_ms));
    let first_to_end = spans().min_by(|a, b| a.1.total_cmp(&b.1));
    let last_to_start = spans().max_by(|a, b| a.0.total_cmp(&b.0));
    let (Some(first), Some(last)) = (first_to_end, last_to_start) else { return Vec::new() };
    let last_transfer = sample.spans.iter().map(|span| span.transfer).max().unwrap_or(0) as f64;
    let wall = [vec![-began_ms], vec![began_ms + sample.wall_ms]];
    wall.into_iter().chain([vec![last_transfer], vec![-first.1, first.0], vec![last.0, last.1]]).collect()
}

/// The overlap is how much of the shorter one the two extreme spans have in common.
fn wall_and_overlap(extremes: &[Vec<f64>]) -> Option<(f64, Option<f64>)> {
    let [before, ended, last_transfer, before_first_end, first_start, last_start, last_end] = extremes.concat()[..]
    else {
        return extremes.is_empty().then_some((0.0, None));
    };
    let first_end = -before_first_end;
    let shorter = (first_end - first_start).min(last_end - last_start);
    let overlap = (last_transfer > 0.0 && shorter > 0.0).then(|| ((first_end - last_start) / shorter).clamp(0.0, 1.0));
    Some((ended + before, overlap))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(spans: &[(f64, f64)], first: usize) -> TimedSample {
        let wall_ms = spans.iter().map(|span| span.1).fold(0.0, f64::max);
        let spans = (first..).zip(spans);
        let spans =
            spans.map(|(transfer, &(start_ms, end_ms))| TimedSpan { transfer, start_ms, end_ms, ..Default::default() });
        TimedSample { wall_ms, overlap: None, spans: spans.collect(), cus: Vec::new() }
    }

    #[test]
    fn overlap_is_relative_to_the_shorter_span() {
        let overlap = |spans: &[_]| wall_and_overlap(&extremes(&sample(spans, 0), 0.0)).unwrap().1;
        assert_eq!(overlap(&[(0.0, 1.0)]), None);
        assert_eq!(overlap(&[(0.0, 10.0), (0.0, 1.0)]), Some(1.0));
        assert_eq!(overlap(&[(0.0, 10.0), (4.0, 5.0)]), Some(1.0));
        assert_eq!(overlap(&[(0.0, 2.0), (1.0, 9.0)]), Some(0.5));
        assert_eq!(overlap(&[(0.0, 2.0), (0.0, 2.0), (2.0, 4.0)]), Some(0.0));
    }

    #[test]
    fn a_rank_that_starts_late_lengthens_the_wall_clock_and_lessens_the_overlap() {
        let [early, late] =
            [(0, 100.0), (1, 103.0)].map(|(first, began)| extremes(&sample(&[(0.0, 4.0)], first), began));
        let greatest: Vec<_> = early.into_iter().zip(late).map(|(a, b)| if a > b { a } else { b }).collect();
        assert_eq!(wall_and_overlap(&greatest), Some((7.0, Some(0.25))));
    }
}
