//! When and where an injected fault strikes, and what sensors then show.

use std::collections::BTreeMap;

use crate::model::attempt::{Attempt, Fault, FaultKind, Job};
use crate::model::location::{Device, DeviceKind};
use crate::model::machine::Machine;
use crate::model::simulation::{InjectedFault, InjectedKind, Simulation};
use crate::model::telemetry::{Gauges, Reading, Throttling};
use crate::model::transfer::Transfer;

/// A dead link is as slow as this, because a rate of 0 has no duration.
pub const SLOWEST_FACTOR: f64 = 1e-9;
/// Of a simulated GPU that no fault heats.
const USUAL_CELSIUS: f32 = 65.0;
const USUAL_CORE_MHZ: f64 = 2100.0;

/// The faults whose time it is. Outside a burn-in, the clock stands at 0.
pub fn striking<'a>(simulation: &'a Simulation, job: &Job) -> Vec<&'a InjectedFault> {
    let (now, previous) = job.moment.map_or((0.0, None), |moment| (moment.now, moment.previous));
    let strikes = |fault: &&InjectedFault| {
        fault.attempts.as_ref().is_none_or(|attempts| attempts.iter().any(|listed| listed.get() == job.attempt))
            && fault.every.is_none_or(|every| job.attempt % every == 0)
            && fault.after.is_none_or(|after| now >= after.seconds())
            && fault.at.is_none_or(|at| now >= at.seconds() && previous < Some(at.seconds()))
    };
    simulation.fault.iter().filter(strikes).collect()
}

/// No letters stand for every executor, and for calls.
pub fn is_run_by(transfer: &Transfer, letters: &str) -> bool {
    letters.is_empty() || (transfer.call.is_none() && letters.contains(transfer.route.exe.kind.letter()))
}

pub fn lies_on(fault: &InjectedFault, transfer: &Transfer, machine: &Machine) -> bool {
    let takes_part =
        |device: Device| machine.devices(std::slice::from_ref(transfer)).iter().any(|used| device.names(*used));
    let mut calls = transfer.call.iter().flat_map(|call| &call.steps).map(|step| step.call);
    let passes = |switch: &str| {
        let mut ends = machine.fabric_link(transfer).into_iter().flat_map(|link| [link.from, link.to]);
        !fault.uplinks && ends.any(|nic| machine.switch(nic.rank).is_some_and(|own| **own == *switch))
    };
    is_run_by(transfer, &fault.exe)
        && fault.switch.as_deref().is_none_or(passes)
        && (fault.calls.is_empty() || calls.any(|call| fault.calls.contains(&call)))
        && fault.from_size.is_none_or(|least| transfer.bytes >= least.0)
        && fault.to_size.is_none_or(|most| transfer.bytes <= most.0)
        && fault.link.is_none_or(|link| machine.links(transfer).into_iter().any(|crossed| link.names(crossed)))
        && fault.device.is_none_or(takes_part)
}

/// One worker stands for all ranks. So it reports a hang or a crash between hosts as the runner of that rank would.
pub fn of_rank(fault: &InjectedFault, transfer: &Transfer, machine: &Machine) -> Attempt {
    let devices = machine.devices(std::slice::from_ref(transfer));
    let struck = devices.into_iter().find(|used| fault.device.is_some_and(|device| device.names(*used)));
    let rank = struck.map_or(transfer.route.exe.rank, |device| device.rank).number();
    let (kind, what) = match fault.kind {
        Some(InjectedKind::Hang) => (FaultKind::TimedOut, "hang"),
        _ => (FaultKind::Crashed, "crash"),
    };
    let message = format!("on {}, a simulated {what}", machine.rank_name(rank));
    Attempt { fault: Some(Fault { kind, message, transfer: None, ranks: vec![rank] }), ..Attempt::default() }
}

/// What a fault that strikes leaves of the rate.
pub fn factor(fault: &InjectedFault, job: &Job) -> f64 {
    let start = fault.after.map_or(0.0, |after| after.seconds());
    let progress = job.moment.map_or(0.0, |moment| (moment.now - start) / (moment.end - start).max(f64::MIN_POSITIVE));
    fault.factor.unwrap_or(1.0) * (1.0 - fault.fade * progress.clamp(0.0, 1.0))
}

/// Simulated GPUs have sensors only if some fault gives a temperature.
pub fn telemetry(
    simulation: &Simulation,
    striking: &[&InjectedFault],
    job: &Job,
    machine: &Machine,
) -> BTreeMap<Device, Reading> {
    if simulation.fault.iter().all(|fault| fault.celsius.is_none()) {
        return BTreeMap::new();
    }
    let gpus = machine.devices(&job.transfers).into_iter().filter(|device| device.kind == DeviceKind::Gpu);
    let readings = gpus.map(|gpu| {
        let heating = striking.iter().find(|own| own.celsius.is_some() && own.device.is_some_and(|own| own.names(gpu)));
        let gauges = Gauges {
            celsius: Some(heating.and_then(|fault| fault.celsius).map_or(USUAL_CELSIUS, f32::from)),
            core_mhz: Some((USUAL_CORE_MHZ * heating.map_or(1.0, |fault| factor(fault, job))).round() as f32),
            throttling: Some(heating.map_or(Throttling::None, |_| Throttling::Heat)),
            ..Gauges::default()
        };
        (gpu, Reading { gauges, ..Reading::default() })
    });
    readings.collect()
}
