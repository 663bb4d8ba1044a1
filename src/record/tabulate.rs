//! From a record to its table. Only figures that can be believed come out.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::{Record, RecordedRun};
use crate::figures::{Figure, Figures, Flaw, Header, Impossibility, Provenance, RunFigures};
use crate::model::attempt::{Attempt, Purpose};
use crate::model::call::CallKind;
use crate::model::case::Run;
use crate::model::limits::TAIL_PERCENTILE;
use crate::model::link::LinkClass;
use crate::model::location::{ExecutorKind, MemoryKind};
use crate::model::machine::Machine;
use crate::model::transfer::{Probe, Transfer};
use crate::model::units::{Unit, gb_per_s};
use crate::stats;

/// In GB/s, above what any cache delivers: for one CPU thread, within one GPU, and over any link.
const MOST_PER_THREAD: f64 = 1000.0;
const MOST_WITHIN_A_GPU: f64 = 100_000.0;
const MOST_OVER_A_LINK: f64 = 20_000.0;
/// Leaves room for a rating that is a little off.
const MOST_OF_PEAK: f64 = 1.5;
/// From these sizes on, caches cannot lift a figure past the rating of a link, or of GPU memory.
const UNCACHED_OVER_A_LINK: u64 = 128 << 20;
const UNCACHED_WITHIN_A_GPU: u64 = 1 << 30;
/// No clock in use resolves less, and a figure must have a logarithm.
const FINEST_TICK_MS: f64 = 1e-7;
/// A single sample may read this much too short, since the clocks of some virtual machines tick so slowly.
const COARSEST_TICK_MS: f64 = 1e-3;
/// A device's clock is not the host's, so its span may be this much longer: a share, and milliseconds on top.
const CLOCK_DISAGREEMENT: (f64, f64) = (0.02, 0.05);

impl Record {
    pub fn figures(&self) -> Figures {
        let Header { method, started, software, .. } = self.header.clone();
        let date = started.chars().take("YYYY-MM-DD".len()).collect();
        let provenance = Arc::new(Provenance { method, date, reason: String::new(), software });
        let runs = self.runs.iter().map(|recorded| {
            // The other side of a paired run is held to the same standards.
            let reference = self.header.against.as_ref().map(|_| {
                let attempts = recorded.reference_attempts.clone();
                let side = RecordedRun { attempts, ..RecordedRun::planned(recorded.run.clone(), false) };
                tabulate(&side, &self.header, &provenance).into()
            });
            RunFigures { reference, ..tabulate(recorded, &self.header, &provenance) }
        });
        Figures { header: self.header.clone(), runs: runs.collect(), checks: self.checks.clone() }
    }
}

fn tabulate(recorded: &RecordedRun, header: &Header, provenance: &Arc<Provenance>) -> RunFigures {
    let (RecordedRun { run, attempts, timeline, .. }, machine) = (recorded, &header.machine);
    let mut flaws =
        run.unmet.clone().map(Flaw::Unmet).into_iter().chain(recorded.faults().cloned().map(Flaw::Fault)).collect_vec();
    if flaws.is_empty()
        && (run.transfers.is_empty() || attempts.iter().all(|attempt| attempt.purpose != Purpose::Round))
    {
        flaws.push(if header.failed_fast && !header.complete { Flaw::NotReached } else { Flaw::NotMeasured });
    }
    // A fault that names a transfer leaves the samples of the others.
    let timed =
        attempts.iter().enumerate().filter(|(_, attempt)| attempt.fault.is_none() || !attempt.wall_ms.is_empty());
    let timed = timed.map(|(number, attempt)| {
        let is_brief = header.against.is_some() && attempt.purpose == Purpose::Confirm;
        (attempt, Figure { attempt: number, is_brief, ..shared(run, attempt) })
    });
    let (timed, count) = (timed.collect_vec(), run.transfers.len());
    let mut spoiled: HashSet<Option<usize>> = flaws.iter().map(|flaw| flaw.culprit(count)).collect();
    let columns = run.transfers.iter().enumerate().map(|(position, transfer)| {
        if spoiled.contains(&None) || spoiled.contains(&Some(position)) {
            return Vec::new();
        }
        let ceiling = ceiling(transfer, machine);
        let column = timed.iter().map(|(attempt, shared)| figure((position, transfer), ceiling, attempt, *shared));
        column.try_collect().unwrap_or_else(|flaw: Flaw| {
            spoiled.insert(flaw.culprit(count));
            flaws.push(flaw);
            Vec::new()
        })
    });
    let overlaps = attempts.iter().filter_map(|attempt| attempt.overlap).collect_vec();
    RunFigures {
        run: run.clone(),
        provenance: provenance.clone(),
        is_case: recorded.is_case(),
        columns: columns.collect(),
        flaws,
        timeline: timeline.clone(),
        glitch: timeline.as_ref().and_then(|timeline| figures_of(run, timeline.first_glitch.as_ref()?, machine).err()),
        seconds: attempts.iter().map(|attempt| attempt.seconds).sum(),
        overlap: (!overlaps.is_empty()).then(|| stats::median(&overlaps)),
        reference: None,
    }
}

/// One for each transfer of an attempt that has no fault.
pub fn figures_of(run: &Run, attempt: &Attempt, machine: &Machine) -> Result<Vec<Figure>, Flaw> {
    let (shared, transfers) = (shared(run, attempt), run.transfers.iter().enumerate());
    transfers
        .map(|(position, transfer)| figure((position, transfer), ceiling(transfer, machine), attempt, shared))
        .collect()
}

/// What all figures of an attempt have in common.
fn shared(run: &Run, attempt: &Attempt) -> Figure {
    let wall_ms = run.transfers.first().map_or(0.0, |first| first.expect.statistic.of(&attempt.wall_ms));
    Figure { purpose: attempt.purpose, wall_ms, ..Figure::default() }
}

fn figure(
    (position, transfer): (usize, &Transfer),
    ceiling: f64,
    attempt: &Attempt,
    shared: Figure,
) -> Result<Figure, Flaw> {
    let samples = attempt.samples_ms.get(position).map_or(&[][..], Vec::as_slice);
    let duration_ms = transfer.expect.statistic.of(samples);
    if let Some((sample_ms, why)) = impossibility(transfer, ceiling, duration_ms, samples, &attempt.wall_ms) {
        return Err(Flaw::Impossible { transfer: position, figure: transfer.figure(sample_ms), why });
    } else if !(shared.wall_ms > 0.0 && shared.wall_ms.is_finite()) {
        return Err(Flaw::ImpossibleWallSpan(shared.wall_ms));
    }
    // Comparisons read only these two, so the tail stands for both where it is what counts.
    let percents = if transfer.tail { [TAIL_PERCENTILE; 2] } else { [50.0, 10.0] };
    let [median, fast] = percents.map(|at| transfer.figure(stats::percentile(samples, at).max(FINEST_TICK_MS)));
    let error = if transfer.tail {
        stats::relative_error_of_percentile(samples, TAIL_PERCENTILE)
    } else {
        stats::relative_error_of_median(samples)
    };
    Ok(Figure { value: transfer.figure(duration_ms), duration_ms, median, fast, error, ..shared })
}

/// The duration that cannot be true, and why not.
fn impossibility(
    transfer: &Transfer,
    ceiling: f64,
    typical_ms: f64,
    samples: &[f64],
    walls: &[f64],
) -> Option<(f64, Impossibility)> {
    let (figure, shortest_ms) = (transfer.figure(typical_ms), stats::min(samples));
    if !figure.is_finite() || shortest_ms < 0.0 || (figure == 0.0 && transfer.probe != Some(Probe::Wallclock)) {
        return Some((if shortest_ms < 0.0 { shortest_ms } else { typical_ms }, Impossibility::FailedTimer));
    }
    if transfer.unit() != Unit::GbPerS {
        return None;
    }
    let too_fast =
        [typical_ms, shortest_ms + COARSEST_TICK_MS].into_iter().find(|ms| gb_per_s(transfer.bytes, *ms) > ceiling);
    // A sample without a span of its own is held to the longest.
    let spans = walls.iter().copied().chain(std::iter::repeat(stats::max(walls)));
    let (share, extra_ms) = CLOCK_DISAGREEMENT;
    let too_long = samples.iter().copied().zip(spans).find(|(ms, wall_ms)| *ms > wall_ms * (1.0 + share) + extra_ms);
    let too_long =
        too_long.map(|(sample_ms, wall_ms)| (sample_ms, Impossibility::OutlastsWallClock { sample_ms, wall_ms }));
    too_fast.map(|ms| (ms, Impossibility::OverCeiling(ceiling))).or(too_long)
}

fn ceiling(transfer: &Transfer, machine: &Machine) -> f64 {
    let links = match &transfer.call {
        // A prefetch may rightly find that nothing has to move.
        Some(call) => {
            let timed = machine.step_links(&transfer.route, call).into_iter().zip(&call.steps).skip(call.first_timed());
            timed.filter(|(_, step)| step.call != CallKind::Prefetch).map(|(link, _)| link).collect()
        }
        None => machine.links(transfer),
    };
    let links = links.into_iter().map(|link| {
        let (absolute, uncached) = match link.class() {
            LinkClass::Local => (MOST_WITHIN_A_GPU, UNCACHED_WITHIN_A_GPU),
            _ => (MOST_OVER_A_LINK, UNCACHED_OVER_A_LINK),
        };
        // Managed pages move to the GPU that uses them, and then cross no link.
        let migrates = transfer.buffers().any(|location| location.kind == MemoryKind::Managed);
        let rated = machine.most_possible(link).filter(|_| transfer.bytes >= uncached && !migrates);
        rated.map_or(absolute, |peak| absolute.min(peak * MOST_OF_PEAK))
    });
    let threads =
        (transfer.route.exe.kind == ExecutorKind::Cpu).then(|| MOST_PER_THREAD * f64::from(transfer.subexecs));
    threads.into_iter().chain(links).fold(f64::INFINITY, f64::min)
}
