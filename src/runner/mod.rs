//! Supervises workers round by round, and tells an observer what happens.

mod agreement;
mod merge;
mod round;
pub mod serve;
mod survey;
#[cfg(test)]
mod tests;
mod turn;
mod worker;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use self::serve::Role;
pub use self::survey::{Source, Survey, discover_for_first};
use crate::diagnostic::printable;
use crate::judge::{self, Again, Policy};
use crate::model::attempt::{Attempt, FaultKind, Purpose};
use crate::model::location::Device;
use crate::model::results::Results;
use crate::report::progress;
use crate::sys::ranks::{self, Launch, Lost, Ranks, WaitPolicy};
use crate::sys::signals::is_ignored;

const TIMEOUTS_TO_ABANDON: usize = 3;

pub enum Event<'a> {
    Round {
        number: usize,
        runs: usize,
    },
    /// The run at this place has a new attempt.
    Measured(usize),
    /// Sent every second while a worker or another job is waited for.
    Waiting,
    Remark(&'a str),
}

pub type Observer<'a> = &'a mut dyn FnMut(Event<'_>, &mut Results);

/// A signal asked the program to stop.
#[derive(Debug)]
pub struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the run was stopped by a signal")
    }
}

impl std::error::Error for Interrupted {}

/// The default catches nothing, so a signal ends the process as usual.
#[derive(Clone, Default)]
pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    /// From now on a signal only sets a flag, so that reports can be written first.
    pub fn catch() -> Result<Self> {
        let caught = Arc::new(AtomicUsize::new(0));
        // `nohup` works by ignoring SIGHUP, and a handler would undo that.
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)?;
        }
        // A file-size limit should fail the write, as a full disk does.
        signal_hook::flag::register_usize(SIGXFSZ, Arc::default(), 0)?;
        Ok(Self(caught))
    }

    pub fn check(&self) -> Result<(), Interrupted> {
        if self.0.load(Ordering::SeqCst) == 0 { Ok(()) } else { Err(Interrupted) }
    }
}

/// Joins the ranks that the environment names. A rank that is silent for `patience` counts as lost.
pub fn join(signals: &Signals, patience: Duration) -> Result<Box<dyn Ranks>> {
    join_as(Launch::from_environment()?, signals, patience, None)
}

pub fn join_as(launch: Launch, signals: &Signals, patience: Duration, out: Option<&Path>) -> Result<Box<dyn Ranks>> {
    let signals = signals.clone();
    let check_signals = Box::new(move || Ok(signals.check()?));
    let meeting_place = out.map(Path::to_owned);
    ranks::join(
        launch,
        WaitPolicy { patience, check_signals, meeting_place, say: |text| progress::say(&printable(text)) },
    )
}

pub struct Runner<'a> {
    pub ranks: &'a dyn Ranks,
    pub signals: Signals,
    /// For each attempt. `Duration::MAX` means none.
    pub timeout: Duration,
    pub is_interactive: bool,
}

impl Runner<'_> {
    /// Whether this is rank 0, which alone prints results and writes reports.
    pub fn is_first(&self) -> bool {
        self.ranks.own() == 0
    }

    /// Fails after a signal or the loss of a rank. The ranks come first, since they can tell if one caused the other.
    fn tend(&self) -> Result<()> {
        let signal = self.signals.check();
        self.ranks.heartbeat().and_then(|()| Ok(signal?))
    }

    /// Measures everything `rounds` times, and then what the judge asks for until it asks no more.
    pub fn measure(
        &self,
        results: &mut Results,
        role: &Role,
        rounds: usize,
        policy: &Policy,
        observer: Observer<'_>,
    ) -> Result<()> {
        let mut timeouts: HashMap<Device, usize> = HashMap::new();
        for number in 1.. {
            let wanted: Again = match number <= rounds {
                true => (0..results.runs.len()).map(|place| (place, Purpose::Round)).collect(),
                false => {
                    self.ranks.decided(&if self.is_first() { judge::judge(results, policy) } else { Again::new() })?
                }
            };
            let can_be_measured = |place: &usize| {
                results.runs.get(*place).is_some_and(|result| {
                    !result.run.transfers.is_empty() && result.attempts.iter().all(|attempt| attempt.fault.is_none())
                })
            };
            let wanted: Vec<(usize, Purpose)> =
                wanted.into_iter().filter(|(place, _)| can_be_measured(place)).collect();
            if wanted.is_empty() {
                break;
            }
            observer(Event::Round { number, runs: wanted.len() }, results);
            let mut round = self.round(role);
            for (place, purpose) in wanted {
                let job = results.runs[place].next_job();
                let devices = results.machine.devices(&job.transfers);
                let attempt = match devices.iter().find(|device| timeouts.get(device) >= Some(&TIMEOUTS_TO_ABANDON)) {
                    Some(device) => Attempt::failed(
                        FaultKind::Abandoned,
                        format!("not tried: {device} timed out {TIMEOUTS_TO_ABANDON} times in a row"),
                        None,
                    ),
                    None => round.attempt(&job, &mut |event| observer(event, results)).inspect_err(|error| {
                        let lost = error.downcast_ref().map(Lost::to_string);
                        results.runs[place]
                            .attempts
                            .extend(lost.map(|why| Attempt::failed(FaultKind::Crashed, why, None)));
                    })?,
                };
                match attempt.fault.as_ref().map(|fault| fault.kind) {
                    Some(FaultKind::TimedOut) => {
                        devices.into_iter().for_each(|device| *timeouts.entry(device).or_default() += 1)
                    }
                    Some(FaultKind::Abandoned) => {}
                    _ => timeouts.retain(|device, _| !devices.contains(device)),
                }
                results.runs[place].attempts.push(Attempt { purpose, ..attempt });
                observer(Event::Measured(place), results);
            }
        }
        Ok(())
    }
}
