//! From a record to one figure for each transfer and attempt. Only figures that can be believed come out.

use crate::model::attempt::{Attempt, Fault, Purpose};
use crate::model::case::{Run, Unmet};
use crate::model::link::LinkClass;
use crate::model::location::{ExecutorKind, MemoryKind};
use crate::model::machine::Machine;
use crate::model::transfer::{Probe, Transfer};
use crate::model::units::{Unit, gb_per_s};
use crate::record::{Header, Record, RecordedRun};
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

/// One transfer in one attempt, in GB/s or microseconds.
#[derive(Debug, Clone, Copy)]
pub struct Figure {
    /// By the statistic that its limits name.
    pub value: f64,
    pub duration_ms: f64,
    pub median: f64,
    /// The figure that a tenth of the samples beat. Other work on the host disturbs it least.
    pub fast: f64,
    /// The error of the median as a share of it, as far as the attempt's own samples tell.
    pub error: f64,
}

#[derive(Debug)]
pub struct AttemptFigures {
    /// Its place among the attempts of its run.
    pub attempt: usize,
    pub purpose: Purpose,
    /// Half of a further pair. Its few samples say much beside the other half, and little alone.
    pub is_brief: bool,
    pub transfers: Vec<Figure>,
    pub wall_ms: f64,
}

/// Why a run has no figures.
#[derive(Debug, Clone, PartialEq)]
pub enum Flaw {
    Unmet(Unmet),
    Fault(Fault),
    NotMeasured,
    /// `--fail-fast` stopped before it.
    NotReached,
    Impossible {
        transfer: usize,
        figure: f64,
        why: Impossibility,
    },
    ImpossibleWallSpan(f64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Impossibility {
    FailedTimer,
    /// In GB/s.
    OverCeiling(f64),
    OutlastsWallClock {
        sample_ms: f64,
        wall_ms: f64,
    },
}

#[derive(Debug)]
pub struct RunFigures {
    pub attempts: Vec<AttemptFigures>,
}

/// For each run of a record.
pub type Figures = Vec<Result<RunFigures, Flaw>>;

pub fn of(record: &Record) -> Figures {
    record.runs().iter().map(|recorded| RunFigures::of(recorded, &record.header)).collect()
}

/// Of the other side of a paired run, which is held to the same standards.
pub fn of_reference(recorded: &RecordedRun, header: &Header) -> Result<RunFigures, Flaw> {
    let planned = RecordedRun::planned(recorded.run.clone(), recorded.is_supporting);
    RunFigures::of(&RecordedRun { attempts: recorded.reference_attempts.clone(), ..planned }, header)
}

/// Of an attempt that has no fault.
pub fn of_one(run: &Run, attempt: &Attempt, machine: &Machine) -> Result<AttemptFigures, Flaw> {
    let ceilings: Vec<f64> = run.transfers.iter().map(|transfer| ceiling(transfer, machine)).collect();
    of_attempt(run, &ceilings, 0, attempt)
}

impl RunFigures {
    fn of(recorded @ RecordedRun { run, attempts, .. }: &RecordedRun, header: &Header) -> Result<Self, Flaw> {
        if let Some(flaw) = run.unmet.clone().map(Flaw::Unmet).or(recorded.fault().cloned().map(Flaw::Fault)) {
            return Err(flaw);
        }
        if run.transfers.is_empty() || attempts.iter().all(|attempt| attempt.purpose != Purpose::Round) {
            return Err(if header.failed_fast && !header.complete { Flaw::NotReached } else { Flaw::NotMeasured });
        }
        let ceilings: Vec<f64> = run.transfers.iter().map(|transfer| ceiling(transfer, &header.machine)).collect();
        let each = attempts.iter().enumerate().map(|(number, attempt)| {
            let is_brief = header.against.is_some() && attempt.purpose == Purpose::Confirm;
            of_attempt(run, &ceilings, number, attempt).map(|figures| AttemptFigures { is_brief, ..figures })
        });
        Ok(Self { attempts: each.collect::<Result<_, _>>()? })
    }

    /// The attempts that the other side of a paired run has too.
    pub fn halves(&self) -> impl Iterator<Item = &AttemptFigures> {
        self.attempts.iter().filter(|attempt| attempt.purpose != Purpose::Retry)
    }

    /// The attempts that have a vote.
    pub fn rounds(&self) -> impl Iterator<Item = &AttemptFigures> {
        self.halves().filter(|attempt| !attempt.is_brief)
    }

    pub fn made_for(&self, purpose: Purpose) -> Vec<&AttemptFigures> {
        self.attempts.iter().filter(|attempt| attempt.purpose == purpose).collect()
    }

    /// A transfer's figure over all rounds, of which each counts once.
    pub fn typical(&self, position: usize) -> f64 {
        stats::median(&self.rounds().map(|round| round.transfers[position].value).collect::<Vec<_>>())
    }

    /// A transfer's figure in each attempt.
    pub fn of_transfer(&self, position: usize) -> impl Iterator<Item = Figure> + Clone {
        self.attempts.iter().map(move |attempt| attempt.transfers[position])
    }
}

fn of_attempt(run: &Run, ceilings: &[f64], number: usize, attempt: &Attempt) -> Result<AttemptFigures, Flaw> {
    let transfers = run.transfers.iter().zip(ceilings).enumerate().map(|(position, (transfer, ceiling))| {
        let samples = attempt.samples_ms.get(position).map_or(&[][..], Vec::as_slice);
        let duration_ms = transfer.expect.statistic.of(samples);
        if let Some((sample_ms, why)) = impossibility(transfer, *ceiling, duration_ms, samples, &attempt.wall_ms) {
            return Err(Flaw::Impossible { transfer: position, figure: transfer.figure(sample_ms), why });
        }
        let [median, fast] = [50.0, 10.0].map(|at| transfer.figure(stats::percentile(samples, at).max(FINEST_TICK_MS)));
        let error = stats::relative_error_of_median(samples);
        Ok(Figure { value: transfer.figure(duration_ms), duration_ms, median, fast, error })
    });
    let transfers = transfers.collect::<Result<_, _>>()?;
    match run.transfers[0].expect.statistic.of(&attempt.wall_ms) {
        wall_ms if wall_ms > 0.0 && wall_ms.is_finite() => {
            Ok(AttemptFigures { attempt: number, purpose: attempt.purpose, is_brief: false, transfers, wall_ms })
        }
        wall_ms => Err(Flaw::ImpossibleWallSpan(wall_ms)),
    }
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
    let links = machine.links(transfer).into_iter().map(|link| {
        let (absolute, uncached) = match link.class() {
            LinkClass::Local => (MOST_WITHIN_A_GPU, UNCACHED_WITHIN_A_GPU),
            _ => (MOST_OVER_A_LINK, UNCACHED_OVER_A_LINK),
        };
        // Managed pages move to the GPU that uses them, and then cross no link.
        let migrates = transfer.route.locations().any(|location| location.kind == MemoryKind::Managed);
        let rated = machine.most_possible(link).filter(|_| transfer.bytes >= uncached && !migrates);
        rated.map_or(absolute, |peak| absolute.min(peak * MOST_OF_PEAK))
    });
    let threads =
        (transfer.route.exe.kind == ExecutorKind::Cpu).then(|| MOST_PER_THREAD * f64::from(transfer.subexecs));
    threads.into_iter().chain(links).fold(f64::INFINITY, f64::min)
}
