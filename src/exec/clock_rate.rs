//! The rate of a device's clock, measured against the host's.

use std::time::{Duration, Instant};

use anyhow::Result;
use bytemuck::Zeroable;

use super::gate::queue_gate;
use super::start::{StartBarrier, StartFlag};
use crate::sys::gpu::GpuDevice;
use crate::sys::gpu::kernels::{Stamp, Variant};

const APART: Duration = Duration::from_millis(50);
const TRIES: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct ClockRate {
    pub khz: f64,
    /// The most that it can be off by, as a share of it.
    pub uncertainty: f64,
}

/// The device showed `ticks` at some time within `took` after `asked`.
struct ClockReading {
    ticks: u64,
    asked: Instant,
    took: Duration,
}

/// The quickest of several, since a host that was held up in one would misjudge the rate, and so every later figure.
fn best_reading(read_ticks: &mut impl FnMut() -> Result<u64>) -> Result<ClockReading> {
    let mut read = || {
        let asked = Instant::now();
        read_ticks().map(|ticks| ClockReading { ticks, asked, took: asked.elapsed() })
    };
    (1..TRIES).try_fold(read()?, |best, _| Ok(std::cmp::min_by_key(best, read()?, |reading| reading.took)))
}

fn measure(mut read_ticks: impl FnMut() -> Result<u64>) -> Result<ClockRate> {
    let before = best_reading(&mut read_ticks)?;
    std::thread::sleep(APART);
    let after = best_reading(&mut read_ticks)?;
    let [began, ended] = [&before, &after].map(|reading| reading.asked + reading.took / 2);
    Ok(ClockRate {
        khz: after.ticks.wrapping_sub(before.ticks) as f64 / (ended - began).as_secs_f64() / 1e3,
        uncertainty: ((before.took + after.took) / 2).div_duration_f64(ended - began),
    })
}

/// The clock that kernels read.
pub fn of_kernels(device: &GpuDevice) -> Result<ClockRate> {
    let (flag, stamps) = (StartFlag::new(device)?, device.scratch(&[Stamp::zeroed()])?);
    let gate = device.kernel(Variant::Support, 0)?;
    measure(|| {
        let start = StartBarrier::new(0, Some(flag.clone()));
        start.open();
        queue_gate(&device.utility, gate, &stamps, &start, 0)?;
        device.utility.synchronize()?;
        Ok(stamps.read()?[0].stop)
    })
}

/// The clock of events, as one that claims to count nanoseconds.
pub fn of_events(device: &GpuDevice) -> Result<ClockRate> {
    let stream = device.stream(&[])?;
    stream.record_start()?;
    measure(|| {
        stream.record_end()?;
        stream.synchronize()?;
        Ok((stream.elapsed_ms()? * 1e6) as u64)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_that_come_back_late_do_not_bend_the_rate() {
        let (epoch, mut readings) = (Instant::now(), 0);
        let rate = measure(|| {
            let microseconds = epoch.elapsed().as_micros() as u64;
            readings += 1;
            if [1, 3, TRIES + 1, 2 * TRIES].contains(&readings) {
                std::thread::sleep(Duration::from_millis(readings as u64 * 4));
            }
            Ok(microseconds)
        });
        assert_eq!((rate.unwrap().khz / 10.0).round(), 100.0);
    }
}
