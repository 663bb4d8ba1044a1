//! What sensors and counters showed that could explain a slow transfer.

use super::facts::{Fact, FactSubject};
use super::times::moment;
use crate::figures::Header;
use crate::model::counted;
use crate::model::location::{Device, DeviceKind};
use crate::model::telemetry::{Counter, DeviceTimeline, Throttling};

/// Data-centre GPUs and CPUs begin to throttle near this, which tells where a driver does not report throttling.
const HOT_CELSIUS: f32 = 95.0;

fn heat(timeline: &DeviceTimeline, header: &Header) -> Option<String> {
    let Some(first) = timeline.throttled.get(&Throttling::Heat).and_then(|tally| tally.first) else {
        let (at, _) = timeline.slots.iter().find(|(_, slot)| slot.gauges.celsius >= Some(HOT_CELSIUS))?;
        let most = timeline.worst_since(at).celsius?;
        return Some(format!("it was hot from about {}, and reached {most:.0} °C", moment(at, header)));
    };
    let worst = timeline.worst_since(first);
    let celsius = worst.celsius.map_or(String::new(), |most| format!(", and reached {most:.0} °C"));
    let clock = worst.core_mhz.map_or(String::new(), |least| format!("; its core clock was as low as {least:.0} MHz"));
    Some(format!("it throttled for heat from {}{celsius}{clock}", moment(first, header)))
}

fn power(timeline: &DeviceTimeline, header: &Header) -> Option<String> {
    let throttled = timeline.throttled.get(&Throttling::Power)?;
    let (attempts, first) = (counted(throttled.count as usize, "attempt"), moment(throttled.first?, header));
    Some(format!("it throttled at its power limit in {attempts}, first at {first}"))
}

/// An idle GPU may lower the speed of its link, but never the width.
fn lost_lanes(timeline: &DeviceTimeline, header: &Header) -> Option<String> {
    let mut links = timeline.slots.iter().filter_map(|(at, slot)| Some((at, slot.gauges.pcie?)));
    let (_, first) = links.next()?;
    let (at, narrower) = links.find(|(_, link)| link.lanes < first.lanes)?;
    Some(format!("its PCIe link fell from {first} to {narrower} at about {}", moment(at, header)))
}

fn of_device(device: Device, timeline: &DeviceTimeline, header: &Header) -> Vec<Fact> {
    let (whole, pcie) = (FactSubject::Device(device), FactSubject::Pcie(device));
    let errors = timeline.counters.iter().filter_map(|(counter, tally)| {
        let (first, count) = (moment(tally.first?, header), tally.count as usize);
        let what = match (counter, device.kind) {
            (Counter::PcieReplays, _) => format!("its PCIe link replayed {}", counted(count, "time")),
            (_, DeviceKind::NumaNode) => format!("the host's memory had {}", counted(count, counter.noun())),
            _ => format!("it had {}", counted(count, counter.noun())),
        };
        let is_of_pcie = matches!(counter, Counter::PcieReplays | Counter::PcieCorrected | Counter::PcieUncorrected);
        Some(Fact::new(if is_of_pcie { pcie } else { whole }, format!("{what}, first at {first}")))
    });
    let others =
        [(whole, heat(timeline, header)), (pcie, lost_lanes(timeline, header)), (whole, power(timeline, header))];
    let others = others.into_iter().filter_map(|(subject, text)| Some(Fact::new(subject, text?)));
    errors.chain(others).collect()
}

pub fn facts(header: &Header) -> Vec<Fact> {
    header.telemetry.iter().flat_map(|(device, timeline)| of_device(*device, timeline, header)).collect()
}
