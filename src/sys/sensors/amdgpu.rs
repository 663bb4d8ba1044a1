//! The sensors and counters in the sysfs folder of an AMD GPU.

use std::path::Path;

use super::counters::{known, number, sum};
use crate::model::telemetry::{Counter, Counts, Gauges, Throttling};
use crate::sys::sysfs;

/// In `indep_throttle_status`: the bits for power and current, and those for temperatures and PROCHOT.
const POWER_BITS: u64 = 0xffff_ffff;
const HEAT_BITS: u64 = 0xffff << 32;

/// What the binary file `gpu_metrics` says of throttling. Its layouts are in the kernel's `kgd_pp_interface.h`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ThrottleState {
    /// Format 1.3, of MI200.
    Present(Throttling),
    /// Formats 1.6 to 1.8, of MI300 and later: the time spent throttling for PROCHOT, for power, and for the heat of
    /// the chip, the voltage regulators and the memory.
    Accumulated([u32; 5]),
}

impl ThrottleState {
    pub fn read(folder: &Path) -> Option<Self> {
        Self::parse(&std::fs::read(folder.join("gpu_metrics")).ok()?)
    }

    /// The firmware fills what it does not know with ones.
    fn parse(table: &[u8]) -> Option<Self> {
        let accumulated = |offset: usize| {
            let words: [u32; 5] = bytemuck::pod_read_unaligned(table.get(offset..offset + 20)?);
            words.iter().any(|word| *word != u32::MAX).then_some(Self::Accumulated(words))
        };
        match table.get(2..4)? {
            [1, 3] => match u64::from_le_bytes(*table.get(112..)?.first_chunk()?) {
                u64::MAX => None,
                bits if bits & HEAT_BITS != 0 => Some(Self::Present(Throttling::Heat)),
                bits if bits & POWER_BITS != 0 => Some(Self::Present(Throttling::Power)),
                _ => Some(Self::Present(Throttling::None)),
            },
            [1, 6] => accumulated(36),
            [1, 7 | 8] => accumulated(44),
            _ => None,
        }
    }

    fn since(self, earlier: Option<Self>) -> Option<Throttling> {
        match (self, earlier) {
            (Self::Present(throttling), _) => Some(throttling),
            (Self::Accumulated(now), Some(Self::Accumulated(before))) => {
                let reasons =
                    [Throttling::Heat, Throttling::Power, Throttling::Heat, Throttling::Heat, Throttling::Heat];
                (0..now.len()).map(|at| if now[at] > before[at] { reasons[at] } else { Throttling::None }).max()
            }
            _ => None,
        }
    }
}

/// From a hwmon file, which counts thousandths of a degree. A sensor that is absent can read 0 or 65,535 degrees.
pub fn celsius(file: &Path) -> Option<f32> {
    sysfs::value::<u32>(file).map(|milli| milli as f32 / 1e3).filter(|celsius| (1.0..200.0).contains(celsius))
}

/// `earlier` is from the start of the attempt.
pub fn gauges(folder: &Path, earlier: Option<ThrottleState>) -> Gauges {
    let throttling = ThrottleState::read(folder).and_then(|now| now.since(earlier));
    let Some((_, monitor)) = sysfs::entries(folder.join("hwmon")).pop() else {
        return Gauges { throttling, ..Gauges::default() };
    };
    // Power is in microwatts, and clocks are in hertz.
    let millions = |file| sysfs::value::<u64>(monitor.join(file)).map(|value| (value as f64 / 1e6).round() as f32);
    let sensors = ["temp1_input", "temp2_input", "temp3_input"].into_iter();
    Gauges {
        celsius: sensors.filter_map(|file| celsius(&monitor.join(file))).reduce(f32::max),
        watts: millions("power1_average").or_else(|| millions("power1_input")),
        core_mhz: millions("freq1_input"),
        memory_mhz: millions("freq2_input"),
        throttling,
        pcie: None,
    }
}

/// `xgmi_error` is left alone, because reading it clears it for the operator's own tools.
pub fn counters(folder: &Path) -> Counts {
    let mut counts = known([(Counter::PcieReplays, sum([folder.join("pcie_replay_count")], number))]);
    // Each block of the GPU has a file, which is named `aca_umc` or `umc_err_count` depending on the driver.
    let blocks = sysfs::entries(folder.join("ras")).into_iter();
    let blocks = blocks.filter(|(name, _)| name.ends_with("_err_count") || name.starts_with("aca_"));
    let (links, others): (Vec<_>, Vec<_>) = blocks.partition(|(name, _)| name.contains("xgmi"));
    for (blocks, corrected, uncorrected) in [
        (links, Counter::XgmiCorrected, Counter::XgmiUncorrected),
        (others, Counter::EccCorrected, Counter::EccUncorrected),
    ] {
        // Each read asks the firmware, so a file is read only once.
        let texts: Vec<String> = blocks.iter().map(|(_, file)| sysfs::text(file).unwrap_or_default()).collect();
        let total = |count: fn(&str) -> Option<u64>| {
            texts.iter().map(|text| count(text)).reduce(|a, b| a?.checked_add(b?)).flatten()
        };
        // A deferred error is uncorrected too; nobody has used the damaged data yet.
        let lost = total(|text| sysfs::field::<u64>(text, "ue")?.checked_add(sysfs::field(text, "de").unwrap_or(0)));
        counts.extend(known([(corrected, total(|text| sysfs::field(text, "ce"))), (uncorrected, lost)]));
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(revision: u8, offset: usize, value: &[u8]) -> Option<ThrottleState> {
        let mut table = [0; 128];
        table[2..4].copy_from_slice(&[1, revision]);
        table[offset..offset + value.len()].copy_from_slice(value);
        ThrottleState::parse(&table)
    }

    #[test]
    fn throttling_is_read_from_each_layout_that_has_it() {
        let since_zero =
            |revision, offset, value: &[u8]| table(revision, offset, value)?.since(table(revision, 4, &[]));
        for (revision, offset, value, expected) in [
            (3, 112, &[0][..], Some(Throttling::None)),
            (3, 112, &[1], Some(Throttling::Power)),
            (3, 116, &[0x10], Some(Throttling::Heat)),
            (3, 112, &[0xff; 8], None),
            (6, 32, &[9], Some(Throttling::None)),
            (6, 40, &[9], Some(Throttling::Power)),
            (6, 52, &[9], Some(Throttling::Heat)),
            (8, 48, &[9], Some(Throttling::Power)),
            (7, 52, &[9], Some(Throttling::Heat)),
            (7, 44, &[0xff; 20], None),
            (5, 72, &[9], None),
        ] {
            assert_eq!(since_zero(revision, offset, value), expected, "1.{revision} at {offset}");
        }
        assert_eq!([&[][..], &[0, 0, 1, 3], &[0, 0, 1, 6, 0]].map(ThrottleState::parse), [None; 3]);
    }
}
