//! One attempt at a run of calls. Callers time themselves, so that nothing stands between the clock and the runtime.

mod assistant;
mod crew;
mod leak;

use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;

use self::assistant::alongside;
pub use self::assistant::{Assistant, AssistantState, Errand, ErrandAnswer, StartAssistant};
use self::crew::{Crew, PassReport, Roster, Until};
use self::leak::Levels;
use super::stopping::{StoppingRule, is_warm};
use crate::exec::call::CallTimes;
use crate::model::attempt::{Attempt, Clock, Details, Fault, FaultKind, Job};
use crate::model::call::Timed;
use crate::model::location::Device;
use crate::model::transfer::Transfer;
use crate::stats;
use crate::store::results;
use crate::sys::barrier::SharedBarrier;
use crate::sys::hardware::Hardware;
use crate::sys::ranks::Team;

/// A pass that only confirms a leak ends after this time.
const LONGEST_REPEAT: Duration = Duration::from_secs(5);

/// The faults that end an attempt, the gravest first.
struct Faults(Vec<Fault>);

impl From<anyhow::Error> for Faults {
    fn from(error: anyhow::Error) -> Self {
        Self(vec![Fault::new(FaultKind::Failed, format!("{error:#}"), None)])
    }
}

/// What a worker keeps from one run of calls to the next.
pub struct CallMeasurer {
    start_assistant: StartAssistant,
    /// A process takes seconds to open the GPUs, so they stay for as long as the runs need them.
    assistants: Vec<Box<dyn Assistant>>,
}

/// All callers of one attempt.
struct Company<'a> {
    crew: Crew,
    assistants: &'a mut [Box<dyn Assistant>],
    barrier: &'a SharedBarrier,
}

impl Company<'_> {
    fn pass(&mut self, until: Until<'_>) -> Result<Vec<(usize, Vec<CallTimes>)>, Faults> {
        let Self { crew, assistants, barrier } = self;
        let (PassReport { mut times, mut faults }, others) =
            alongside(assistants, |_| Errand::Pass, || barrier.break_up(), || crew.pass(Some(until)));
        match others {
            Ok(others) => others.into_iter().for_each(|other| {
                times.extend(other.pass.times);
                faults.extend(other.pass.faults);
            }),
            Err(error) => faults.extend(Faults::from(error).0),
        }
        faults.sort_by_key(|fault| fault.kind != FaultKind::Corrupt);
        if faults.is_empty() { Ok(times) } else { Err(Faults(faults.into_iter().unique_by(Fault::key).collect())) }
    }
}

fn figure_ms(transfer: &Transfer, times: &CallTimes) -> f64 {
    if transfer.call.as_ref().is_some_and(|call| call.timed == Timed::Return) {
        times.returned_ms
    } else {
        times.done_ms
    }
}

fn seconds(samples: &[CallTimes]) -> f64 {
    samples.iter().map(|times| times.done_ms).sum::<f64>() / 1e3
}

/// For each sample, the longest duration in these lists. They may differ in length.
fn slowest(lists: impl Iterator<Item = Vec<f64>>) -> Vec<f64> {
    let longer = |a: Vec<f64>, b| a.into_iter().zip_longest(b).map(|pair| pair.reduce(f64::max)).collect();
    lists.reduce(longer).unwrap_or_default()
}

/// The slowest caller of a transfer gives its sample.
fn gathered(job: &Job, callers: &[(usize, Vec<CallTimes>)]) -> Attempt {
    let of = |position: Option<usize>, duration: &dyn Fn(&CallTimes) -> f64| {
        let own = callers.iter().filter(|(at, _)| position.is_none_or(|position| position == *at));
        slowest(own.map(|(_, samples)| samples.iter().map(duration).collect()))
    };
    let transfers = job.transfers.iter().enumerate();
    let is_asynchronous =
        |transfer: &Transfer| transfer.call.as_ref().is_some_and(|call| call.steps[0].call.is_queued());
    let held = transfers
        .clone()
        .filter(|(_, transfer)| is_asynchronous(transfer))
        .map(|(at, _)| (at, of(Some(at), &|times| times.returned_ms)));
    let held_ms =
        held.filter(|(_, all)| !all.is_empty()).map(|(at, all)| (at, stats::to_digits(stats::median(&all), 4)));
    Attempt {
        samples_ms: transfers.map(|(at, transfer)| of(Some(at), &|times| figure_ms(transfer, times))).collect(),
        clocks: vec![Clock::Host; job.transfers.len()],
        wall_ms: of(None, &|times| times.done_ms),
        details: Details { held_ms: held_ms.collect(), ..Details::default() },
        ..Attempt::default()
    }
}

impl CallMeasurer {
    pub fn new(start_assistant: StartAssistant) -> Self {
        Self { start_assistant, assistants: Vec::new() }
    }

    /// The processes beside the worker that have the GPUs open.
    pub fn assistants(&self) -> usize {
        self.assistants.len()
    }

    /// `gpus` are those of this rank that the run uses.
    pub fn attempt(
        &mut self,
        job: &Job,
        gpus: &[Device],
        hardware: &Hardware,
        team: &Team<'_>,
        verifies: bool,
    ) -> Attempt {
        self.measure(job, gpus, hardware, team, verifies).unwrap_or_else(|Faults(faults)| {
            let mut faults = faults.into_iter();
            Attempt { fault: faults.next(), other_faults: faults.collect(), ..Attempt::default() }
        })
    }

    fn measure(
        &mut self,
        job: &Job,
        gpus: &[Device],
        hardware: &Hardware,
        team: &Team<'_>,
        verifies: bool,
    ) -> Result<Attempt, Faults> {
        let transfers = job.transfers.iter().cloned().enumerate();
        let transfers = transfers.filter(|(_, transfer)| team.is_own(transfer.route.exe.rank)).collect_vec();
        let (barrier, roster) = self.enlist(transfers, verifies)?;
        let ((), staged) =
            alongside(&mut self.assistants, |process| Errand::Stage(roster.clone(), process), || {}, || {});
        let borrowed = staged?.into_iter().flat_map(|report| report.lent).collect();
        let crew = Crew::stage(&roster, 0, &borrowed, hardware)?;
        let mut company = Company { crew, assistants: &mut self.assistants, barrier: &barrier };
        team.meet()?;
        let warm_ups = company.pass(&|samples, _| is_warm(job, samples.len(), seconds(samples)))?;
        let levels = Levels::read(gpus, hardware)?;
        let (stopping, first) = (StoppingRule::new(job), &roster.transfers[0].1);
        let callers = company.pass(&|samples, lasted| {
            stopping.has_enough_calls(samples.len(), lasted, || {
                samples.iter().map(|times| figure_ms(first, times)).collect()
            })
        })?;
        let count = callers[0].1.len();
        let leak = levels.leak(|| {
            let began = Instant::now();
            let repeated = company.pass(&|samples, lasted| samples.len() >= count || lasted > LONGEST_REPEAT)?;
            Ok::<_, Faults>((repeated[0].1.len(), began.elapsed()))
        })?;
        if let Some(message) = leak {
            return Ok(Attempt::failed(FaultKind::Leaked, message, None));
        }
        // Borrowed memory is closed before its lender frees it.
        drop(company);
        alongside(&mut self.assistants, |_| Errand::Leave, || {}, || {}).1?;
        let mut attempt = gathered(job, &callers);
        attempt.wall_ms = team.maxima(attempt.wall_ms)?;
        results::round_samples(&mut attempt);
        let notes = Vec::from_iter((!verifies).then(|| super::data::UNVERIFIED.to_owned()));
        Ok(Attempt { transfer_seconds: seconds(&warm_ups[0].1) + seconds(&callers[0].1), notes, ..attempt })
    }

    /// Has exactly as many assistants as these calls need.
    fn enlist(&mut self, transfers: Vec<(usize, Transfer)>, verifies: bool) -> Result<(SharedBarrier, Roster)> {
        let needed = transfers.iter().map(|(_, transfer)| crew::processes(transfer) as usize - 1).max().unwrap_or(0);
        self.assistants.truncate(needed);
        while self.assistants.len() < needed {
            self.assistants.push((self.start_assistant)()?);
        }
        let barrier = SharedBarrier::new(crew::parties(&transfers))?;
        let roster = Roster { transfers, seed: fastrand::u64(..), verifies, barrier: barrier.path()? };
        Ok((barrier, roster))
    }
}
