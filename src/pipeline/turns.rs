//! Makes the attempts of a batch, on one side or on two. Only the end of a process surely frees its GPU queues, so a
//! side's worker ends before that of the other side starts.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::clock::RunClock;
use super::ledger::CounterLedger;
use super::observer::Observer;
use super::sides::PreparedSides;
use crate::model::attempt::{Attempt, Effort, Fault, FaultKind, Job, Moment, Purpose};
use crate::model::case::Run;
use crate::model::options::NEEDS_IDLE_GPUS;
use crate::model::side::Side;
use crate::model::signals::Interrupted;
use crate::model::timeline::BurnIn;
use crate::record::{Record, RecordedRun};
use crate::runner::{Round, Runner};
use crate::schedule::isolation::Isolation;
use crate::schedule::pairs::SideTurn;
use crate::schedule::timeouts::{TIMEOUTS_TO_ABANDON, Timeouts};
use crate::schedule::{Schedule, Wanted};
use crate::sys::lock::FolderLock;
use crate::sys::ranks::Lost;

/// A side goes on opening pairs for this many times as long as a worker takes to get going. That bounds both the
/// cost of changing sides and the time between the halves of a pair.
const STRETCH_PER_START_UP: u32 = 3;

pub struct TurnTaker<'a> {
    pub runner: &'a Runner,
    pub record: Record,
    pub observer: Observer<'a>,
    sides: &'a PreparedSides,
    timeouts: [Timeouts; 2],
    isolations: [Isolation; 2],
    live: Option<(Side, Round<'a>)>,
    /// It stands after `live`, so that the worker has ended before another job gets the host.
    host: Option<FolderLock>,
    start_up: Duration,
    stretch_began: Option<Instant>,
    clock: RunClock,
    /// When each run's last attempt began.
    last_began: HashMap<usize, f64>,
    ledger: CounterLedger,
    /// Once a GPU was busy, the other runs that need idle ones do not wait for it again.
    busy: Option<Fault>,
}

impl<'a> TurnTaker<'a> {
    pub fn new(runner: &'a Runner, sides: &'a PreparedSides, record: Record, observer: Observer<'a>) -> Self {
        let (timeouts, live, host, start_up, stretch_began, last_began, ledger, busy) = Default::default();
        let clock = RunClock::Stopped;
        Self {
            runner,
            record,
            observer,
            sides,
            timeouts,
            isolations: Default::default(),
            live,
            host,
            start_up,
            stretch_began,
            clock,
            last_began,
            ledger,
            busy,
        }
    }

    /// Waits for the host, and starts the clock.
    pub fn begin(&mut self, schedule: Schedule, wait: Duration) -> Result<()> {
        if !self.record.header.simulated {
            self.host = Some(self.runner.take_turn(wait, &mut |text| self.observer.remark(text))?);
        }
        let burn_in = |duration: Duration| BurnIn { seconds: duration.as_secs_f64(), rounds: 0, keeps_one_in: 1 };
        self.record.header.burn_in = schedule.duration.map(burn_in);
        self.clock = RunClock::start(&mut self.record.header);
        self.observer.progress.begin(&self.record, schedule.rounds);
        Ok(())
    }

    /// Each batch has a new worker.
    pub fn begin_batch(&mut self, wanted: &Wanted) {
        self.live = None;
        self.observer.progress.batch(wanted);
    }

    pub fn add(&mut self, runs: Vec<Run>, rounds: usize) {
        runs.iter().for_each(|run| self.observer.progress.add(run, &self.record.header.machine, rounds));
        self.record.runs.extend(runs.into_iter().map(|run| RecordedRun::planned(run, true)));
    }

    pub fn is_stretch_long(&self) -> bool {
        self.stretch_began.is_none_or(|began| began.elapsed() >= STRETCH_PER_START_UP * self.start_up)
    }

    pub fn take(&mut self, turn: SideTurn) -> Result<()> {
        self.stretch_began = (!turn.closes_pair).then(|| self.stretch_began.unwrap_or_else(Instant::now));
        if turn.is_needed(&self.record) {
            self.measure(turn)?;
        }
        if turn.closes_pair {
            self.observer.progress.measured(turn.place, &self.record);
        }
        Ok(())
    }

    fn measure(&mut self, turn: SideTurn) -> Result<()> {
        let (SideTurn { side, place, purpose, closes_pair }, began) = (turn, Instant::now());
        let recorded = &self.record.runs[place];
        self.observer.progress.measuring(&recorded.run.id);
        let now = self.clock.now();
        let moment = now.zip(self.record.header.burn_in).map(|(now, burn_in)| Moment {
            now,
            previous: self.last_began.insert(place, now),
            end: burn_in.seconds,
        });
        let effort = match (&self.sides.reference, purpose) {
            (Some(_), Purpose::Round) => Effort::Paired,
            (Some(_), Purpose::Confirm) => Effort::Brief,
            _ => Effort::Full,
        };
        let job = match side {
            Side::Candidate => Ok(Job { moment, effort, ..recorded.next_job() }),
            Side::Reference => {
                self.sides.reference_job(&recorded.run, recorded.attempts.len() + usize::from(!closes_pair), effort)
            }
        };
        let outcome = match job {
            Ok(job) => self.attempt(side, &job),
            Err(why) => Ok(Attempt::failed(FaultKind::Failed, why.to_owned(), None)),
        };
        match outcome {
            Ok(mut attempt) => {
                self.clock.advance_past(&attempt);
                self.record.header.measured_seconds = self.clock.now();
                self.ledger.enter(&mut attempt, now.unwrap_or(0.0), &mut self.record.header);
                self.record.append(place, side, Attempt { purpose, began: now, ..attempt });
                Ok(())
            }
            Err(error) if error.is::<Interrupted>() => {
                let time = humantime::format_duration(Duration::from_secs(began.elapsed().as_secs()));
                Err(error.context(format!("{} had not finished after {time}", self.record.runs[place].run.id)))
            }
            Err(error) => {
                if let Some(lost) = error.downcast_ref::<Lost>() {
                    self.record.append(
                        place,
                        Side::Candidate,
                        Attempt::failed(FaultKind::Crashed, lost.to_string(), None),
                    );
                }
                Err(error)
            }
        }
    }

    fn attempt(&mut self, side: Side, job: &Job) -> Result<Attempt> {
        if let Some(busy) = self.busy.as_ref().filter(|_| job.options.is_on(NEEDS_IDLE_GPUS)) {
            return Ok(Attempt { fault: Some(busy.clone()), ..Attempt::default() });
        }
        let (timeouts, machine) = (&mut self.timeouts[side as usize], &self.record.header.machine);
        if let Some(culprit) = timeouts.abandons(&job.transfers, machine) {
            let why = format!("not tried: {culprit} timed out {TIMEOUTS_TO_ABANDON} times in a row");
            return Ok(Attempt::failed(FaultKind::Abandoned, why, None));
        }
        let began = Instant::now();
        self.live.take_if(|(live, _)| *live != side);
        let is_new = self.live.is_none();
        let role = self.sides.reference.as_ref().filter(|_| side == Side::Reference).unwrap_or(&self.sides.candidate);
        let (_, round) = self.live.get_or_insert_with(|| (side, self.runner.round(role)));
        let attempt = self.isolations[side as usize]
            .attempt(job, machine, &mut |part| round.attempt(part, &mut |event| self.observer.event(event)))?;
        if is_new && attempt.fault.is_none() {
            let transferring = Duration::try_from_secs_f64(attempt.transfer_seconds).unwrap_or_default();
            self.start_up = began.elapsed().saturating_sub(transferring);
        }
        timeouts.count(&attempt, &job.transfers, machine);
        self.busy = self.busy.take().or(attempt.fault.clone().filter(|fault| fault.kind == FaultKind::Busy));
        Ok(attempt)
    }
}
