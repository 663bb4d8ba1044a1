//! How long a run will take, before anything is measured. It is a rough guess from sizes and rated peaks.

use std::sync::Arc;

use crate::measure::stopping::{ENOUGH_SECONDS, MOST_SAMPLES, TAIL_SAMPLES};
use crate::model::call::Call;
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
/// What the smallest call takes, and the kernels that write and check its data.
const SECONDS_OF_A_CALL: f64 = 10e-6;
const SECONDS_BESIDE_A_CALL: f64 = 50e-6;
/// For another process to open the GPUs.
const SECONDS_OF_A_PROCESS: f64 = 2.0;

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

/// Each sample of a call has new data, which one thread for each caller writes or reads. Short ones are rarely steady.
fn seconds_of_calls(run: &Run, machine: &Machine) -> f64 {
    let calls = || run.transfers.iter().filter_map(|transfer| Some((transfer, transfer.call.as_ref()?)));
    let of_call = |(transfer, call): (&Transfer, &Arc<Call>)| {
        let passes = transfer.callers() as usize * call.steps.len();
        SECONDS_OF_A_CALL + seconds_of_a_pass(transfer, machine) * passes as f64
    };
    let timed: f64 = calls().map(of_call).sum();
    let of_data = calls().map(|(transfer, _)| transfer.span(0) as f64 / 1e9 / GB_PER_S_OF_A_THREAD).fold(0.0, f64::max);
    let sample = timed + 2.0 * of_data + SECONDS_BESIDE_A_CALL;
    let sampling = match run.options.get(NUM_ITERATIONS) {
        Some(count @ 1..) => count as f64 * sample,
        Some(seconds) => -seconds as f64,
        None if run.transfers[0].tail => TAIL_SAMPLES as f64 * sample,
        None => (ENOUGH_SECONDS / sample).clamp(USUAL_SAMPLES as f64, MOST_SAMPLES as f64) * sample,
    };
    let has_processes = calls().any(|(_, call)| call.processes > 1 || call.imports());
    let starting = if has_processes { SECONDS_OF_A_PROCESS } else { 0.0 };
    sampling + run.options.count(NUM_WARMUPS) as f64 * sample + PASSES_FOR_DATA * of_data + starting + SECONDS_BESIDE
}

/// Of one attempt.
pub fn seconds(run: &Run, machine: &Machine) -> f64 {
    if run.transfers.is_empty() {
        return 0.0;
    }
    if run.transfers[0].call.is_some() {
        return seconds_of_calls(run, machine);
    }
    let copies = run.transfers.iter().filter(|transfer| transfer.unit() == Unit::GbPerS);
    let pass = copies.map(|transfer| seconds_of_a_pass(transfer, machine)).fold(0.0, f64::max);
    let sample = pass * run.options.get(NUM_SUBITERATIONS).unwrap_or(1) as f64;
    let usual = if run.transfers[0].tail { TAIL_SAMPLES as i64 } else { USUAL_SAMPLES };
    let sampling = match run.options.get(NUM_ITERATIONS).unwrap_or(usual) {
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
