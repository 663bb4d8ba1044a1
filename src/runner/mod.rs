//! Supervises workers round by round, and tells an observer what happens.

pub mod serve;
mod turn;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use self::serve::Role;
use self::worker::{Trouble, Worker};
use crate::judge::{self, Again, Policy};
use crate::model::attempt::{Attempt, FaultKind, Job, Purpose};
use crate::model::location::Device;
use crate::model::results::Results;
use crate::sys::discover::{Access, Discovery};
use crate::sys::ranks::Ranks;

const TIMEOUTS_TO_ABANDON: usize = 3;
/// Loading a driver for eight GPUs can take this long, however short the time-out for an attempt is.
const LEAST_DISCOVERY_TIME: Duration = Duration::from_secs(20);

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
        for signal in [SIGINT, SIGTERM, SIGHUP] {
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

pub struct Runner<'a> {
    pub ranks: &'a dyn Ranks,
    pub signals: Signals,
    /// For each attempt.
    pub timeout: Duration,
    pub is_interactive: bool,
}

impl Runner<'_> {
    /// What each rank finds on its host.
    pub fn discover(&self, access: &Access) -> Result<Vec<Discovery>> {
        let deadline = self.timeout.max(LEAST_DISCOVERY_TIME);
        let own = Worker::start(&Role::Discover)
            .and_then(|mut worker| worker.ask(access, deadline, &self.signals, &mut || {}));
        let own: Result<Discovery, String> = match own {
            Err(Trouble::Interrupted) => return Err(Interrupted.into()),
            Err(trouble) => Err(trouble.into_fault(deadline).1),
            Ok(found) => found,
        };
        let all = self.ranks.gather(&own)?.into_iter();
        all.map(|found| found.map_err(|message| anyhow!("cannot look at the hardware: {message}"))).collect()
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
                false => self.ranks.decided(&judge::judge(results, policy))?,
            };
            let can_be_measured = |place: &usize| {
                let result = &results.runs[*place];
                !result.run.transfers.is_empty() && result.attempts.iter().all(|attempt| attempt.fault.is_none())
            };
            let wanted: Vec<(usize, Purpose)> =
                wanted.into_iter().filter(|(place, _)| can_be_measured(place)).collect();
            if wanted.is_empty() {
                break;
            }
            observer(Event::Round { number, runs: wanted.len() }, results);
            let mut worker = None;
            for (place, purpose) in wanted {
                let job = results.runs[place].next_job();
                let devices = results.machine.devices(&job.transfers);
                let attempt = match devices.iter().find(|device| timeouts.get(device) >= Some(&TIMEOUTS_TO_ABANDON)) {
                    Some(device) => Attempt::failed(
                        FaultKind::Abandoned,
                        format!("not tried: {device} timed out {TIMEOUTS_TO_ABANDON} times in a row"),
                        None,
                    ),
                    None => self.attempt(&mut worker, role, &job, &mut |event| observer(event, results))?,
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

    fn await_enter(&self) -> Result<(), Interrupted> {
        let reader = std::thread::spawn(|| std::io::stdin().read_line(&mut String::new()));
        while !reader.is_finished() {
            self.signals.check()?;
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    fn attempt(
        &self,
        worker: &mut Option<Worker>,
        role: &Role,
        job: &Job,
        observer: &mut dyn FnMut(Event<'_>),
    ) -> Result<Attempt> {
        self.signals.check()?;
        let began = Instant::now();
        let answer = worker.take().map_or_else(|| Worker::start(role), Ok).and_then(|mut running| {
            if self.is_interactive {
                observer(Event::Remark(&format!("press Enter to measure {} in process {}", job.id, running.id())));
                self.await_enter().map_err(|_| Trouble::Interrupted)?;
            }
            let attempt: Attempt = running.ask(job, self.timeout, &self.signals, &mut || observer(Event::Waiting))?;
            running.output().lines().for_each(|line| observer(Event::Remark(line)));
            // After a fault, nothing in that process is trusted again.
            *worker = attempt.fault.is_none().then_some(running);
            Ok(attempt)
        });
        match answer {
            Ok(attempt) => Ok(attempt),
            Err(Trouble::Interrupted) => Err(Interrupted.into()),
            Err(trouble) => {
                let (kind, message) = trouble.into_fault(self.timeout);
                Ok(Attempt { seconds: began.elapsed().as_secs_f64(), ..Attempt::failed(kind, message, None) })
            }
        }
    }
}
