//! One attempt at one run: the timing loop of the executors, and what is read around any attempt.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use itertools::Itertools;

use super::calls::{CallMeasurer, StartAssistant};
use super::collect::SampleCollector;
use super::data::{Corruption, RunData};
use super::idle;
use super::sample::Sampler;
use super::stopping::{StoppingRule, is_warm};
use crate::exec::{self, RunContext, StartFlag};
use crate::memory::BufferPool;
use crate::model::attempt::{Attempt, FaultKind, Job};
use crate::model::location::{Device, DeviceKind, ExecutorKind};
use crate::model::options::{MAX_VAR_SUBEXEC, MIN_VAR_SUBEXEC, NEEDS_IDLE_GPUS, NUM_SUBITERATIONS};
use crate::model::transfer::Transfer;
use crate::stats;
use crate::sys::conditions::ConditionsMonitor;
use crate::sys::hardware::Hardware;
use crate::sys::ranks::Team;
use crate::sys::sensors::Sensors;

/// A sample of small CPU copies repeats them until it has moved this much, so that reading the clock does not count.
const LEAST_BYTES_PER_SAMPLE: u64 = 1 << 20;
const SAMPLES_PER_CANDIDATE: usize = 3;

/// What a worker keeps from run to run.
pub struct Measurer {
    hardware: Hardware,
    pool: BufferPool,
    calls: CallMeasurer,
    sensors: Sensors,
    flag: Option<Arc<StartFlag>>,
    verifies: bool,
    plants_corruption: bool,
}

impl Measurer {
    pub fn new(hardware: Hardware, verifies: bool, start_assistant: StartAssistant) -> Self {
        Self {
            hardware,
            pool: BufferPool::default(),
            calls: CallMeasurer::new(start_assistant),
            sensors: Sensors::default(),
            flag: None,
            verifies,
            plants_corruption: false,
        }
    }

    /// One whose every attempt at a copy must end as corrupt.
    pub(super) fn with_planted_corruption(hardware: Hardware) -> Self {
        Self {
            plants_corruption: true,
            ..Self::new(hardware, true, Box::new(|| anyhow::bail!("a trial has only one process")))
        }
    }

    /// The answer has the samples of the transfers that this rank executes, and the wall clock of all.
    pub fn attempt(&mut self, job: &Job, team: &Team<'_>) -> Attempt {
        let (began, machine) = (Instant::now(), &self.hardware.machine);
        let devices =
            machine.devices(&job.transfers).into_iter().filter(|device| team.is_own(device.rank)).collect_vec();
        let gpus = devices.iter().copied().filter(|device| device.kind == DeviceKind::Gpu).collect_vec();
        let needs_idle = job.options.is_on(NEEDS_IDLE_GPUS);
        // Once this worker has used a GPU, the driver counts it among the processes of some, and does not say of which.
        if let Some(first) = gpus.first().filter(|_| needs_idle && !self.hardware.has_opened_gpus()) {
            let all = (0..machine.count(first.rank, first.kind) as u32).map(|index| Device { index, ..*first });
            if let Some(busy) = idle::wait(&all.collect_vec(), machine, &self.sensors) {
                return busy;
            }
        }
        self.sensors.before_attempt(devices.into_iter(), machine);
        let monitor = ConditionsMonitor::start();
        let outcome = if job.has_calls() { Ok(self.measure_calls(job, &gpus, team)) } else { self.measure(job, team) };
        let outcome = outcome.unwrap_or_else(|error| match error.downcast::<Corruption>() {
            Ok(Corruption(flaws)) => Attempt::default().with_corruption(flaws),
            Err(error) => Attempt::failed(FaultKind::Failed, format!("{error:#}"), None),
        });
        let machine = &self.hardware.machine;
        let processes = gpus.iter().filter_map(|gpu| self.sensors.processes(machine.gpu(*gpu)?));
        let conditions = monitor.finish(processes.map(|count| count.saturating_sub(self.calls.assistants())));
        let may_be_disturbed = needs_idle && outcome.fault.as_ref().is_none_or(|fault| !fault.kind.is_failure());
        let outcome = may_be_disturbed
            .then(|| idle::check(&gpus, 1 + self.calls.assistants(), machine, &self.sensors))
            .flatten()
            .unwrap_or(outcome);
        let telemetry = self.sensors.after_attempt(machine);
        Attempt { seconds: began.elapsed().as_secs_f64(), conditions, telemetry, ..outcome }
    }

    fn measure_calls(&mut self, job: &Job, gpus: &[Device], team: &Team<'_>) -> Attempt {
        let attempt = self.calls.attempt(job, gpus, &self.hardware, team, self.verifies);
        self.sensors.after_last_sample(&self.hardware.machine);
        attempt
    }

    fn measure(&mut self, job: &Job, team: &Team<'_>) -> Result<Attempt> {
        self.hardware.begin_run();
        let mut executors = job.transfers.iter().flat_map(Transfer::routes).map(|route| route.exe);
        let on_gpu = executors.find(|exe| exe.kind.runs_on_gpu() && team.is_own(exe.rank));
        if let (None, Some(exe)) = (&self.flag, on_gpu) {
            self.flag = Some(StartFlag::new(self.hardware.gpu(exe.index)?)?);
        }
        let mut data = RunData::stage(job, &mut self.pool, &self.hardware, team, self.verifies, passes(job))?;
        if self.plants_corruption {
            data.plant_corruption()?;
        }
        let best_subexecs = self.search(job, &mut data)?;
        let context = RunContext::new(&self.hardware, data.team, &job.options, passes(job));
        let mut sampler = Sampler::new(exec::prepare(&context, &data.placed)?, &data, self.flag.clone());
        let mut warm_ups = 0;
        while !is_warm(job, warm_ups, sampler.all_seconds) {
            sampler.warm_up()?;
            warm_ups += 1;
        }
        data.poison()?;
        let stopping = StoppingRule::new(job);
        let mut samples = SampleCollector::new(job, context.passes, stopping.capacity(job.transfers.len()));
        let began = Instant::now();
        loop {
            samples.add(&sampler.take()?);
            // Tiny transfers fill a small part of the time, so a stated time is counted on the wall clock.
            let seconds = match stopping {
                StoppingRule::AfterSeconds(_) => began.elapsed().as_secs_f64(),
                _ => sampler.timed_seconds,
            };
            if !team.any(!stopping.is_done(samples.samples_ms(), seconds))? {
                break;
            }
            data.check_between_samples()?;
        }
        self.sensors.after_last_sample(&self.hardware.machine);
        let Corruption(flaws) =
            data.verify(true).map_or_else(|error| error.downcast(), |()| Ok(Corruption(Vec::new())))?;
        let mut attempt = samples.finish(context.details.take()).with_corruption(flaws);
        attempt.notes.extend(context.notes.take().into_iter().chain(sampler.note()).chain(data.notes()));
        Ok(Attempt { transfer_seconds: sampler.all_seconds, best_subexecs, ..attempt })
    }

    /// For a sub-executor count of 0: tries each count briefly, and leaves the fastest in `data`. The winner is then
    /// measured afresh, because the best of many brief tries is biased.
    fn search(&self, job: &Job, data: &mut RunData<'_>) -> Result<Option<u32>> {
        let Some(first) = job.transfers.first().filter(|transfer| transfer.subexecs == 0) else { return Ok(None) };
        let sharers = job.transfers.iter().counts_by(|transfer| transfer.route.exe.group());
        let cus = self.hardware.machine.gpu(first.route.exe.device()).map_or(1, |gpu| gpu.cus);
        let [least, most] = [MIN_VAR_SUBEXEC, MAX_VAR_SUBEXEC].map(|spec| job.options.count(spec) as u32);
        let most = if most > 0 { most } else { (cus / sharers.into_values().max().unwrap_or(1) as u32).max(least) };
        let mut best = (f64::INFINITY, least);
        for subexecs in least..=most {
            data.set_subexecs(subexecs);
            let context = RunContext::new(&self.hardware, data.team, &job.options, passes(job));
            let mut sampler = Sampler::new(exec::prepare(&context, &data.placed)?, data, self.flag.clone());
            let walls = (0..SAMPLES_PER_CANDIDATE)
                .map(|_| sampler.take().map(|sample| sample.wall_ms))
                .collect::<Result<Vec<_>>>()?;
            if stats::median(&walls) < best.0 {
                best = (stats::median(&walls), subexecs);
            }
            drop(sampler);
            self.hardware.begin_run();
        }
        data.set_subexecs(best.1);
        Ok(Some(best.1))
    }
}

fn passes(job: &Job) -> u32 {
    let may_repeat =
        job.transfers.iter().all(|transfer| transfer.default_shape && transfer.route.exe.kind == ExecutorKind::Cpu);
    let per_thread =
        job.transfers.iter().map(|transfer| transfer.bytes / u64::from(transfer.subexecs.max(1))).max().unwrap_or(0);
    let unstated = if may_repeat { (LEAST_BYTES_PER_SAMPLE / per_thread.max(256)).max(1) } else { 1 };
    job.options.get(NUM_SUBITERATIONS).map_or(unstated as u32, |stated| stated as u32)
}
