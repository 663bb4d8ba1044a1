//! Turns the counters that workers read into rises, and enters each attempt's readings in the record. It outlives the
//! workers, so an error that crashes one is still seen by the next.

use std::collections::HashMap;

use crate::figures::Header;
use crate::model::attempt::{Attempt, Fault, FaultKind};
use crate::model::counted;
use crate::model::location::{Device, DeviceKind};
use crate::model::machine::Machine;
use crate::model::telemetry::{Counter, DeviceSlot, DeviceTimeline, Reading, Throttling};

/// Each counter as it last stood.
#[derive(Default)]
pub struct CounterLedger(HashMap<(Device, Counter), u64>);

fn uncorrected(device: Device, reading: &Reading, machine: &Machine) -> Option<Fault> {
    let (counter, rise) = reading.errors.iter().find(|(counter, _)| counter.is_uncorrected())?;
    let name = if device.kind == DeviceKind::NumaNode { "the host's memory".to_owned() } else { machine.name(device) };
    let message = format!("{name} reported {}; `dmesg` may say more", counted(*rise as usize, counter.noun()));
    let ranks = Vec::from_iter((machine.hosts.len() > 1).then_some(device.rank.number()));
    Some(Fault { ranks, ..Fault::new(FaultKind::Uncorrected, message, None) })
}

impl CounterLedger {
    /// The attempt began at this second. An uncorrected error becomes its fault, unless its data was corrupt too.
    pub fn enter(&mut self, attempt: &mut Attempt, at: f64, header: &mut Header) {
        for (device, reading) in &mut attempt.telemetry {
            let timeline = header.telemetry.entry(*device).or_default();
            self.count(*device, reading, at, timeline);
            timeline.attempts += u64::from(reading.gauges.throttling.is_some());
            if let Some(reason) = reading.gauges.throttling.filter(|reason| *reason != Throttling::None) {
                timeline.throttled.entry(reason).or_default().add(1, at);
            }
            if *reading != Reading::default() {
                let errors = reading.errors.values().copied().fold(0, u64::saturating_add);
                timeline.slots.add(at, DeviceSlot { gauges: reading.gauges, errors });
            }
            if !attempt.fault.as_ref().is_some_and(|fault| fault.kind.is_failure()) {
                attempt.fault = uncorrected(*device, reading, &header.machine).or(attempt.fault.take());
            }
        }
        attempt.telemetry.retain(|_, reading| *reading != Reading::default());
    }

    fn count(&mut self, device: Device, reading: &mut Reading, at: f64, timeline: &mut DeviceTimeline) {
        let (before, after) = (std::mem::take(&mut reading.counted_before), std::mem::take(&mut reading.counted_after));
        for (counter, count) in before {
            self.0.entry((device, counter)).or_insert(count);
        }
        // A counter that can no longer be read may have risen since.
        timeline.counters.retain(|counter, tally| tally.count > 0 || after.contains_key(counter));
        for (counter, count) in after {
            let Some(last) = self.0.insert((device, counter), count) else { continue };
            // A counter that fell was cleared, and what it still holds may be older than this run.
            let rise = count.saturating_sub(last);
            timeline.counters.entry(counter).or_default().add(rise, at);
            reading.errors.extend((rise > 0).then_some((counter, rise)));
        }
    }
}
