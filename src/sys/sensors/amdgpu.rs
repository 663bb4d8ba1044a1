//! The sensors and counters in the sysfs folder of an AMD GPU.

use std::path::Path;

use super::counters::{known, number, sum};
use super::gpu_metrics::{GpuMetrics, ThrottleState};
use crate::model::telemetry::{Counter, Counts, Gauges};
use crate::sys::sysfs;

pub fn throttle_state(folder: &Path) -> Option<ThrottleState> {
    GpuMetrics::read(folder)?.throttle_state()
}

/// From a hwmon file, which counts thousandths of a degree. A sensor that is absent can read 0 or 65,535 degrees.
pub fn celsius(file: &Path) -> Option<f32> {
    sysfs::value::<u32>(file).map(|milli| milli as f32 / 1e3).filter(|celsius| (1.0..200.0).contains(celsius))
}

/// `earlier` is from the start of the attempt.
pub fn gauges(folder: &Path, earlier: Option<ThrottleState>) -> Gauges {
    let throttling = throttle_state(folder).and_then(|now| now.since(earlier));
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
    let replays = match GpuMetrics::read(folder).filter(GpuMetrics::counts_replays) {
        Some(metrics) => metrics.pcie_replays(),
        None => sum([folder.join("pcie_replay_count")], number),
    };
    let mut counts = known([(Counter::PcieReplays, replays)]);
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
