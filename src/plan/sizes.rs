//! The sizes of transfers that name none.

use crate::model::options::{Options, SAMPLING_FACTOR, SWEEP_MAX_POW2, SWEEP_MIN_POW2};

pub const DEFAULT_SIZE: u64 = 256 << 20;
/// As in TransferBench, and four times the largest GPU cache.
pub const DEFAULT_HBM_SIZE: u64 = 1 << 30;

/// TransferBench's sweep, which `--size 0` asks for: evenly spaced sizes in each octave, rounded down to whole floats.
pub fn sweep(options: &Options) -> Vec<u64> {
    let [first, last] = [SWEEP_MIN_POW2, SWEEP_MAX_POW2].map(|spec| options.count(spec));
    let octaves = (first.min(last)..=first.max(last)).map(|exponent| 1u64 << exponent);
    let steps = |start: u64| (start..2 * start).step_by((start as usize / options.count(SAMPLING_FACTOR)).max(1));
    let mut sizes: Vec<u64> = octaves.flat_map(steps).map(|size| size / 4 * 4).collect();
    sizes.dedup();
    sizes
}
