//! How long a run will take, before anything is measured. It is a rough guess from sizes and rated peaks.

use crate::model::case::Run;
use crate::model::link::LinkClass;
use crate::model::location::ExecutorKind;
use crate::model::machine::Machine;
use crate::model::options::{NUM_ITERATIONS, NUM_SUBITERATIONS, NUM_WARMUPS, PREWARM_MSEC};
use crate::model::transfer::Transfer;
use crate::model::units::Unit;

/// A steady run stops after so many.
const USUAL_SAMPLES: i64 = 10;
const SHARE_OF_PEAK: f64 = 0.75;
const GB_PER_S_OF_A_THREAD: f64 = 8.0;
/// Buffers are filled and verified beside the transfers, which takes about as long as so many passes.
const PASSES_FOR_DATA: f64 = 4.0;
/// For allocating, launching and talking to the worker.
const SECONDS_BESIDE: f64 = 0.05;

/// In GB/s, for a link whose driver gives no rating.
fn unrated(class: LinkClass) -> f64 {
    match class {
        LinkClass::Local => 1000.0,
        LinkClass::Cpu => 100.0,
        LinkClass::Peer | LinkClass::Host | LinkClass::Nic => 25.0,
        LinkClass::Storage => 2.0,
    }
}

fn seconds_of_a_pass(transfer: &Transfer, machine: &Machine) -> f64 {
    let links = machine.links(transfer).into_iter();
    let links = links.map(|link| machine.rating(link).peak.map_or(unrated(link.class()), |peak| peak * SHARE_OF_PEAK));
    let threads = (transfer.route.exe.kind == ExecutorKind::Cpu).then_some(transfer.subexecs.max(1));
    let rates = links.chain(threads.map(|count| f64::from(count) * GB_PER_S_OF_A_THREAD));
    transfer.bytes as f64 / 1e9 / rates.filter(|rate| *rate > 0.0).fold(f64::INFINITY, f64::min)
}

/// Of one attempt.
pub fn seconds(run: &Run, machine: &Machine) -> f64 {
    if run.transfers.is_empty() {
        return 0.0;
    }
    let copies = run.transfers.iter().filter(|transfer| transfer.unit() == Unit::GbPerS);
    let pass = copies.map(|transfer| seconds_of_a_pass(transfer, machine)).fold(0.0, f64::max);
    let sample = pass * run.options.get(NUM_SUBITERATIONS).unwrap_or(1) as f64;
    let sampling = match run.options.get(NUM_ITERATIONS).unwrap_or(USUAL_SAMPLES) {
        count @ 1.. => count as f64 * sample,
        seconds => -seconds as f64,
    };
    let warming = (run.options.count(NUM_WARMUPS) as f64 * sample).max(run.options.count(PREWARM_MSEC) as f64 / 1e3);
    warming + sampling + PASSES_FOR_DATA * pass + SECONDS_BESIDE
}

/// `40 seconds`, `3 minutes`, `2 hours`
pub fn in_words(seconds: f64) -> String {
    let (unit, length) = match seconds {
        ..90.0 => ("second", 1.0),
        ..5400.0 => ("minute", 60.0),
        _ => ("hour", 3600.0),
    };
    crate::model::counted((seconds / length).round().max(1.0) as usize, unit)
}
