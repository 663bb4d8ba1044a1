//! The rate of a device's clock, measured against the host's.

use std::time::{Duration, Instant};

use anyhow::Result;

const APART: Duration = Duration::from_millis(50);
const TRIES: usize = 16;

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

pub fn measure_khz(mut read_ticks: impl FnMut() -> Result<u64>) -> Result<f64> {
    let before = best_reading(&mut read_ticks)?;
    std::thread::sleep(APART);
    let after = best_reading(&mut read_ticks)?;
    let [began, ended] = [&before, &after].map(|reading| reading.asked + reading.took / 2);
    Ok(after.ticks.wrapping_sub(before.ticks) as f64 / (ended - began).as_secs_f64() / 1e3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_that_come_back_late_do_not_bend_the_rate() {
        let (epoch, mut readings) = (Instant::now(), 0);
        let khz = measure_khz(|| {
            let microseconds = epoch.elapsed().as_micros() as u64;
            readings += 1;
            if [1, 3, TRIES + 1, 2 * TRIES].contains(&readings) {
                std::thread::sleep(Duration::from_millis(readings as u64 * 4));
            }
            Ok(microseconds)
        });
        assert_eq!((khz.unwrap() / 10.0).round(), 100.0);
    }
}
