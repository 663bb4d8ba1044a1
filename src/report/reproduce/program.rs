//! `main.cpp`: the calls of a run in plain HIP. No text of a user's gets into it.

use anyhow::Result;
use itertools::Itertools;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value, context};

use crate::figures::Specimen;
use crate::model::call::{Call, CallKind};
use crate::model::location::Location;
use crate::model::machine::Machine;
use crate::model::options::NUM_ITERATIONS;
use crate::model::transfer::{SMALL_BELOW, Transfer};
use crate::model::units::Unit;

pub const BUILD: &str = "hipcc -O2 -pthread main.cpp -lhiprtc";
const TEMPLATE: &str = include_str!("../../../reports/reproducer.cpp.jinja");

fn buffer(location: Location, pitch: u64, machine: &Machine) -> Value {
    let node = machine.node(machine.device_of(location)).filter(|_| location.kind.is_host()).map(|node| node.id);
    context! { kind => location.kind.letter().to_string(), index => location.index, node, pitch }
}

fn caller(transfer: &Transfer, call: &Call, machine: &Machine) -> Value {
    let (sources, gpu) = (transfer.route.srcs.len(), transfer.route.exe.index);
    let pitch =
        |place| call.rect.map_or(transfer.bytes, |rect| if place < sources { rect.src_pitch } else { rect.dst_pitch });
    let buffers = transfer.buffers().enumerate().map(|(place, location)| buffer(location, pitch(place), machine));
    let steps = call.steps.iter().scan(sources, |filled, step| {
        // It reads the buffer before `to`. A prefetch moves that one to its target, which is a GPU or else the host.
        let to = std::mem::replace(filled, *filled + usize::from(step.buffer().is_some()));
        let target = step.dst.filter(|to| to.kind.is_gpu()).map(|to| to.index);
        Some(context! { call => step.call.to_string(), to, target, writes => step.buffer().is_some() })
    });
    let gpus = transfer.buffers().filter(|location| location.kind.is_gpu()).map(|location| location.index);
    context! {
        name => transfer.name(),
        gpu,
        peers => Value::from_iter(gpus.filter(|other| *other != gpu).unique()),
        buffers => Value::from_iter(buffers),
        steps => Value::from_iter(steps),
        has_source => sources > 0,
        width => call.rect.map_or(transfer.bytes, |rect| rect.width),
        rows => call.rect.map_or(1, |rect| rect.rows()),
        rect => Serde(call.rect),
        entries => transfer.subexecs,
        first_timed => call.first_timed(),
        blocks => !call.steps[0].call.is_queued(),
        waits => call.needs_wait(transfer.route.srcs.first().copied()) && !call.is_acquisition(),
        imports => call.imports(),
        host => call.host.to_string(),
        timed => call.timed.to_string(),
        offset => call.offset,
        graph => call.graph,
        ipc => call.ipc,
        pool => call.pool,
        threads => call.threads,
        processes => call.processes,
    }
}

pub fn write(Specimen { run, position, machine, .. }: &Specimen, figures: Option<String>) -> Result<String> {
    let shown = &run.transfers[*position];
    let is_beside = |other: &&Transfer| !std::ptr::eq(*other, shown) && other.route.exe.rank == shown.route.exe.rank;
    let transfers = [shown].into_iter().chain(run.transfers.iter().filter(is_beside));
    let calls = transfers.filter_map(|transfer| Some((transfer, transfer.call.as_deref()?))).collect_vec();
    let makes = |kind| calls.iter().flat_map(|(_, call)| &call.steps).any(|step| step.call == kind);
    let usual = match shown.bytes {
        _ if shown.tail => 1000,
        ..SMALL_BELOW => 200,
        _ => 20,
    };
    let program = context! {
        build => BUILD,
        figures,
        callers => Value::from_iter(calls.iter().map(|(transfer, call)| caller(transfer, call, machine))),
        lanes => calls.iter().map(|(_, call)| call.threads * (call.processes + u32::from(call.imports()))).sum::<u32>(),
        processes => calls.iter().map(|(_, call)| call.processes + u32::from(call.imports())).max(),
        samples => run.options.get(NUM_ITERATIONS).filter(|count| *count > 0).unwrap_or(usual),
        percentile => if shown.tail { 99 } else { 50 },
        rate_of => (shown.unit() == Unit::GbPerS).then_some(shown.bytes),
        has_kernel => makes(CallKind::Kernel),
        has_batch => makes(CallKind::CopyBatch),
    };
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    Ok(environment.render_str(TEMPLATE, program)? + "\n")
}
