//! Stands in for a whole attempt, so that a gate can be rehearsed. It allocates nothing, and says nothing of executors.

mod calls;
mod fabric;
mod faults;
mod noise;

use self::fabric::Contention;
use self::faults::{SLOWEST_FACTOR, is_run_by};
use self::noise::Noise;
use crate::measure::stopping::{MOST_SAMPLES, StoppingRule, TAIL_SAMPLES};
use crate::model::attempt::{Attempt, FaultKind, Job};
use crate::model::link::Link;
use crate::model::location::MemoryKind;
use crate::model::machine::Machine;
use crate::model::options::{MIN_VAR_SUBEXEC, NUM_ITERATIONS, NUM_SUBITERATIONS, NUM_WARMUPS};
use crate::model::simulation::{InjectedKind, Rate, Simulation};
use crate::model::transfer::Transfer;
use crate::model::units::Unit;

const DEFAULT_SAMPLES: usize = 10;
/// In a burn-in: what an attempt takes beside its samples, and the most that it takes over a dead link.
const SECONDS_BESIDE_SAMPLES: f64 = 0.05;
const MOST_SECONDS: f64 = 3600.0;

pub struct Simulator {
    pub machine: Machine,
    pub simulation: Simulation,
}

/// Drops the samples that the timing loop would not have taken.
fn stop_when_steady(job: &Job, Attempt { samples_ms, wall_ms, .. }: &mut Attempt) {
    let is_done = |count: &usize| {
        let taken: Vec<Vec<f64>> = samples_ms.iter().map(|samples| samples[..*count].to_vec()).collect();
        StoppingRule::new(job).is_done(&taken, wall_ms[..*count].iter().sum::<f64>() / 1e3)
    };
    let count = (1..MOST_SAMPLES).find(is_done).unwrap_or(MOST_SAMPLES);
    samples_ms.iter_mut().chain([wall_ms]).for_each(|samples| samples.truncate(count));
}

/// How long a real attempt with these samples would take.
fn seconds_of(job: &Job, wall_ms: &[f64]) -> f64 {
    let passes = job.options.get(NUM_SUBITERATIONS).unwrap_or(1) as f64;
    let sample = crate::stats::mean(wall_ms) * passes / 1e3;
    let stated = job.options.get(NUM_ITERATIONS).filter(|count| *count < 0);
    let sampling = stated.map_or(sample * wall_ms.len() as f64, |seconds| -seconds as f64);
    (sampling + sample * job.options.count(NUM_WARMUPS) as f64 + SECONDS_BESIDE_SAMPLES).min(MOST_SECONDS)
}

impl Simulator {
    fn applies(&self, rate: &Rate, transfer: &Transfer, job: &Job) -> bool {
        let (class, route) = (self.machine.class(transfer), &transfer.route);
        let links = || self.machine.links(transfer).into_iter().filter(|link| link.class() == class);
        let peak = || links().filter_map(|link| self.machine.rating(link).peak).reduce(f64::min);
        let is_within_package = |link: Link| {
            self.machine.gpu(link.from).zip(self.machine.gpu(link.to)).is_some_and(|(a, b)| a.shares_package_with(b))
        };
        let memory = route.locations().next().map(|location| location.kind);
        transfer.probe.is_none()
            && rate.class.is_none_or(|wanted| wanted == class)
            && is_run_by(transfer, &rate.exe)
            && rate.sources.is_none_or(|count| count == route.srcs.len())
            && rate.destinations.is_none_or(|count| count == route.dsts.len())
            && rate.memory.is_none_or(|letter| MemoryKind::from_letter(letter) == memory)
            && rate.subexecs.is_none_or(|count| count == transfer.subexecs)
            && rate.transfers <= job.transfers.len()
            && job.options.includes(&rate.options)
            && rate.peak.is_none_or(|wanted| Some(wanted) == peak())
            && rate.within_package.is_none_or(|wanted| wanted == links().all(is_within_package))
    }

    /// From -1 to 1, by how far along the ring of GPUs the destination lies, so that each GPU has links of every speed.
    fn place_in_spread(&self, transfer: &Transfer) -> f64 {
        let Some(link) = self.machine.links(transfer).pop() else { return 0.0 };
        let count = self.machine.count(link.from.rank, link.from.kind).max(3) as i64;
        let distance = (i64::from(link.to.index) - i64::from(link.from.index) - 1).rem_euclid(count);
        2.0 * distance.min(count - 2) as f64 / (count - 2) as f64 - 1.0
    }

    /// GB/s on healthy hardware.
    fn rate(&self, transfer: &Transfer, job: &Job) -> f64 {
        let (mut gb_per_s, mut per_subexec) = (self.simulation.bandwidth.of(self.machine.class(transfer)), f64::MAX);
        for rate in self.simulation.rate.iter().filter(|rate| self.applies(rate, transfer, job)) {
            if let Some(fixed) = rate.gb_per_s {
                (gb_per_s, per_subexec) = (fixed, f64::MAX);
            }
            gb_per_s *= rate.factor * (1.0 + rate.spread * self.place_in_spread(transfer));
            per_subexec = per_subexec.min(rate.per_subexec);
        }
        let subexecs = if transfer.subexecs == 0 { f64::INFINITY } else { transfer.subexecs.into() };
        gb_per_s.min(per_subexec * subexecs)
    }

    pub fn attempt(&self, job: &Job) -> Attempt {
        let (mut noise, stated) = (Noise::new(&self.simulation, job), job.options.get(NUM_ITERATIONS));
        let has_tail = job.transfers.iter().any(|transfer| transfer.tail);
        let stops_when_steady = self.simulation.real_stopping && stated.is_none() && !has_tail;
        let usual = match (has_tail, stops_when_steady) {
            (true, _) => TAIL_SAMPLES,
            (_, true) => MOST_SAMPLES,
            _ => DEFAULT_SAMPLES,
        };
        let samples = stated.filter(|count| *count > 0).map_or(usual, |count| count as usize);
        let mut attempt = Attempt {
            wall_ms: vec![0.0; samples],
            overlap: (job.transfers.len() > 1).then_some(1.0),
            ..Attempt::default()
        };
        let (striking, mut corruption) = (faults::striking(&self.simulation, job), Vec::new());
        let contention = Contention::new(&self.machine, &self.simulation, job, &striking);
        for (position, transfer) in job.transfers.iter().enumerate() {
            let faulty = striking.iter().filter(|fault| faults::lies_on(fault, transfer, &self.machine));
            let (mut factor, mut tails) = (1.0, Vec::new());
            for fault in faulty.filter(|fault| !noise.happens(fault.spares)) {
                match fault.kind {
                    Some(InjectedKind::Corrupt) => {
                        corruption.push((position, format!("simulated corruption on {}", fault.place())));
                    }
                    Some(InjectedKind::Crash | InjectedKind::Hang) if !corruption.is_empty() => {}
                    Some(InjectedKind::Crash | InjectedKind::Hang) if self.machine.fabric_link(transfer).is_some() => {
                        return faults::of_rank(fault, transfer, &self.machine);
                    }
                    Some(InjectedKind::Crash) => std::process::abort(),
                    Some(InjectedKind::Hang) => loop {
                        std::thread::park();
                    },
                    Some(InjectedKind::Leak) if corruption.is_empty() && transfer.call.is_some() => {
                        return Attempt::failed(
                            FaultKind::Leaked,
                            format!("simulated leak in {}", fault.place()),
                            None,
                        );
                    }
                    Some(InjectedKind::Leak) => {}
                    None => match fault.every_sample {
                        Some(every) => tails.push((every, faults::factor(fault, job).max(SLOWEST_FACTOR))),
                        None => factor *= faults::factor(fault, job),
                    },
                }
            }
            let healthy_ms = match (&transfer.call, transfer.unit()) {
                (Some(call), _) => self.call_ms(transfer, call, job),
                (_, Unit::GbPerS) => {
                    let (alone, nics) = (self.rate(transfer, job), self.machine.nic_link(&transfer.route));
                    let rate = nics.map_or(alone, |link| contention.rate(link, alone));
                    transfer.bytes as f64 / rate / 1e6 + self.simulation.overhead_us / 1e3
                }
                (_, Unit::Microseconds) => self.simulation.latency_us / 1e3,
            };
            let typical_ms = healthy_ms / factor.max(SLOWEST_FACTOR) * noise.shared_factor * noise.factor();
            let tail = |number: usize| {
                tails.iter().filter(|(every, _)| number % *every == 0).map(|(_, factor)| factor).product::<f64>()
            };
            let durations: Vec<f64> =
                (1..=samples).map(|number| (typical_ms / tail(number) * noise.factor()).min(f64::MAX)).collect();
            let laps = f64::from(transfer.laps.max(1));
            attempt
                .wall_ms
                .iter_mut()
                .zip(&durations)
                .for_each(|(wall, duration)| *wall = wall.max(duration * laps).min(f64::MAX));
            attempt.samples_ms.push(durations);
        }
        // Without noise, a figure is exactly the rate in the machine file, and so meets a limit of that rate.
        if self.simulation.noise > 0.0 {
            crate::store::results::round_samples(&mut attempt);
        }
        if stops_when_steady {
            stop_when_steady(job, &mut attempt);
        }
        let searches = job.transfers.iter().any(|transfer| transfer.subexecs == 0);
        attempt.best_subexecs = searches.then(|| job.options.count(MIN_VAR_SUBEXEC) as u32);
        let seconds = job.moment.map_or(0.0, |_| seconds_of(job, &attempt.wall_ms));
        let telemetry = faults::telemetry(&self.simulation, &striking, job, &self.machine);
        Attempt { seconds, telemetry, ..attempt.with_corruption(corruption) }
    }
}
