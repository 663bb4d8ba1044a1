//! What else goes on in the host while an attempt runs.

use std::time::Instant;

use super::sysfs;
use crate::model::attempt::Conditions;

/// The kernel counts CPU time in ticks of 10 ms, which say nothing of a shorter attempt.
const SHORTEST_TELLING_SECONDS: f64 = 0.1;

pub struct ConditionsMonitor {
    started: Instant,
    other_ticks: Option<f64>,
    throttled_ms: Option<f64>,
}

/// CPU time that the host spent, or had stolen, outside this process.
fn other_ticks() -> Option<f64> {
    let sum = |text: &str, columns: &[usize]| {
        let words: Vec<&str> = text.split_whitespace().collect();
        columns.iter().map(|column| words.get(*column)?.parse::<f64>().ok()).sum::<Option<f64>>()
    };
    let (user, nice, system, irq, soft_irq, steal) = (1, 2, 3, 6, 7, 8);
    let host = sum(sysfs::text("/proc/stat")?.lines().next()?, &[user, nice, system, irq, soft_irq, steal])?;
    let (own_user, own_system) = (11, 12);
    Some(host - sum(sysfs::text("/proc/self/stat")?.rsplit_once(')')?.1, &[own_user, own_system])?)
}

fn throttled_ms() -> Option<f64> {
    let throttled = sysfs::cgroups("cpu").into_iter().filter_map(|group| {
        let stat = sysfs::text(group.join("cpu.stat"))?;
        let microseconds = sysfs::field::<f64>(&stat, "throttled_usec");
        microseconds.or(sysfs::field::<f64>(&stat, "throttled_time").map(|nanoseconds| nanoseconds / 1e3))
    });
    throttled.reduce(|a, b| a + b).map(|microseconds| microseconds / 1e3).filter(|total| total.is_finite())
}

impl ConditionsMonitor {
    pub fn start() -> Self {
        Self { started: Instant::now(), other_ticks: other_ticks(), throttled_ms: throttled_ms() }
    }

    /// `processes` has the number of all processes on each GPU that this one has used.
    pub fn finish(self, processes: impl Iterator<Item = usize>) -> Conditions {
        let seconds = self.started.elapsed().as_secs_f64();
        let since = |before: Option<f64>, now: Option<f64>| Some((now? - before?).max(0.0));
        let ticks = since(self.other_ticks, other_ticks()).filter(|_| seconds >= SHORTEST_TELLING_SECONDS);
        Conditions {
            load: sysfs::value("/proc/loadavg"),
            other_cores: ticks.map(|ticks| ticks / rustix::param::clock_ticks_per_second() as f64 / seconds),
            throttled_ms: since(self.throttled_ms, throttled_ms()),
            // The driver lists the host's process ids, which a container cannot match with its own.
            gpu_processes: processes.max().map(|all| all.saturating_sub(1)),
        }
    }
}
