//! The page's table of what each device's sensors and counters showed over the whole run.

use itertools::Itertools;
use minijinja::{Value, context};

use crate::figures::Header;
use crate::model::location::{Device, DeviceKind};
use crate::model::telemetry::{Counter, DeviceTimeline, Throttling};

const MOST_DEVICES: usize = 128;
const UNKNOWN: &str = "unknown";

/// Each column by its title. A device has only those that its kind can have.
fn cells(device: Device, timeline: &DeviceTimeline) -> Vec<(&'static str, String)> {
    let worst = timeline.worst_since(0.0);
    let gauge = |value: Option<f32>, unit: &str| value.map(|value| format!("{value:.0} {unit}"));
    let counts = |counters: &[Counter]| {
        let each = counters.iter().map(|counter| {
            timeline.counters.get(counter).map_or(UNKNOWN.to_owned(), |counter| counter.count.to_string())
        });
        Some(each.dedup_by(|a, b| a == UNKNOWN && b == UNKNOWN).join(" / "))
    };
    let throttling = worst.throttling.map(|reason| match reason {
        Throttling::None => "no",
        Throttling::Power => "for power",
        Throttling::Heat => "for heat",
    });
    let [is_gpu, is_node, is_nic] =
        [DeviceKind::Gpu, DeviceKind::NumaNode, DeviceKind::Nic].map(|kind| device.kind == kind);
    let all = [
        (
            "Device",
            true,
            Some(if is_node { format!("{}CPUs and host memory", device.rank) } else { device.to_string() }),
        ),
        ("Hottest", !is_nic, gauge(worst.celsius, "°C")),
        ("Most power", is_gpu, gauge(worst.watts, "W")),
        ("Lowest core clock", is_gpu, gauge(worst.core_mhz, "MHz")),
        ("Lowest memory clock", is_gpu, gauge(worst.memory_mhz, "MHz")),
        ("Throttled", is_gpu, throttling.map(str::to_owned)),
        ("ECC errors", !is_nic, counts(&[Counter::EccCorrected, Counter::EccUncorrected])),
        ("xGMI errors", is_gpu, counts(&[Counter::XgmiCorrected, Counter::XgmiUncorrected])),
        ("PCIe link", !is_node, worst.pcie.map(|link| link.to_string())),
        ("PCIe errors", !is_node, counts(&[Counter::PcieCorrected, Counter::PcieUncorrected])),
        ("PCIe replays", is_gpu, counts(&[Counter::PcieReplays])),
        ("Port errors", is_nic, counts(&[Counter::PortErrors])),
        ("Link resets", is_nic, counts(&[Counter::PortResets])),
    ];
    all.map(|(title, applies, text)| (title, if applies { text.unwrap_or(UNKNOWN.to_owned()) } else { String::new() }))
        .into()
}

pub fn of(header: &Header) -> Option<Value> {
    let rows =
        header.telemetry.iter().take(MOST_DEVICES).map(|(device, timeline)| cells(*device, timeline)).collect_vec();
    let used =
        (0..rows.first()?.len()).filter(|column| rows.iter().any(|row| !row[*column].1.is_empty())).collect_vec();
    Some(context! {
        columns => Value::from_iter(used.iter().map(|column| rows[0][*column].0)),
        rows => Value::from_iter(rows.iter().map(|row| Value::from_iter(used.iter().map(|column| &row[*column].1)))),
    })
}
