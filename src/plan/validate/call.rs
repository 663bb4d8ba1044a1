//! What each call asks of its transfer.

use super::memory;
use super::rules::{Checked, exists, rule};
use crate::diagnostic::Diagnostic;
use crate::model::call::{Call, CallKind, CallStep, HostMemory, Rect, Timed};
use crate::model::location::{ExecutorKind, Location, MemoryKind};
use crate::model::machine::Machine;
use crate::model::transfer::{Route, Transfer};
use crate::model::units::Size;

/// Of all transfers of a run together. Each has a thread, a stream and buffers.
const MOST_CALLERS: u32 = 256;
const MOST_BATCH_ENTRIES: u32 = 1 << 20;
/// HIP refuses a longer pitch.
const LONGEST_PITCH: u64 = i32::MAX as u64 - 1;
const LARGEST_RECT: u64 = 1 << 44;

pub fn check(transfer: &Transfer, call: &Call, machine: &Machine) -> Checked {
    let Route { srcs, exe, .. } = &transfer.route;
    rule(
        exe.kind == ExecutorKind::Kernel && *exe == exe.group() && exe.slot == 0,
        || format!("`{exe}` is not a GPU, which a call needs"),
        "name the GPU that is current, as in `exe = \"G0\"`; the runtime chooses what copies",
    )?;
    rule(srcs.len() <= 1, || "a call has only one source".to_owned(), "use several transfers")?;
    call.rect.map_or(Ok(()), |rect| rectangle(rect, call))?;
    rule(transfer.bytes > 0, || "a call needs a size of at least one byte".to_owned(), "give a larger `size`")?;
    for place in srcs.iter().chain(call.steps.iter().flat_map(|step| &step.dst)) {
        rule(place.rank == exe.rank, || format!("a call on {exe} cannot reach {place}"), "keep to one rank")?;
        rule(
            place.kind != MemoryKind::Storage,
            || "a call cannot reach storage".to_owned(),
            "use `H` with `host = \"file\"`",
        )?;
        exists(place.named_device(), machine)?;
    }
    transfer.buffers().try_for_each(|location| memory::is_offered(location, machine))?;
    steps(transfer, call, machine)?;
    entries(transfer, call)?;
    host_memory(transfer, call)?;
    manner(srcs.first().copied(), call)
}

fn rectangle(rect @ Rect { width, src_pitch, dst_pitch, .. }: Rect, call: &Call) -> Checked {
    use CallKind::{Copy, CopyAsync, Fill, FillAsync};
    rule(
        matches!(call.single(), Some(Copy | CopyAsync | Fill | FillAsync)),
        || "only a single `copy`, `copy_async`, `fill` or `fill_async` takes a `rect`".to_owned(),
        "remove `rect`, and give a `size`",
    )?;
    rule(rect.bytes() > 0, || "this `rect` is empty".to_owned(), "give a `width`, `height` and `depth` of 1 or more")?;
    for pitch in [src_pitch, dst_pitch] {
        rule(
            pitch >= width,
            || format!("a pitch of {pitch} is less than the width of {width}"),
            "widen it, or leave it out",
        )?;
        rule(
            pitch <= LONGEST_PITCH && pitch.saturating_mul(rect.rows()) <= LARGEST_RECT,
            || format!("this `rect` is over the limit of 2G for a pitch, or of {} for all rows", Size(LARGEST_RECT)),
            "use a smaller one",
        )?;
    }
    Ok(())
}

/// Follows the data from the source through each step.
fn steps(transfer: &Transfer, call: &Call, machine: &Machine) -> Checked {
    let (mut data, is_sequence) = (transfer.route.srcs.first().copied(), call.steps.len() > 1);
    for (at, &step @ CallStep { call: kind, dst }) in call.steps.iter().enumerate() {
        rule(
            kind.is_queued() || !is_sequence,
            || format!("`{kind}` cannot be one of several steps, because no stream orders it"),
            "use `copy_async`, `copy_peer`, `copy_batch`, `fill_async`, `prefetch` or `kernel`",
        )?;
        let next = call.steps.get(at + 1).filter(|next| !next.call.is_fill()).and_then(|next| next.buffer());
        let is = |location: Option<Location>, test: fn(MemoryKind) -> bool| location.is_some_and(|own| test(own.kind));
        let (fits, wanted) = match kind {
            CallKind::Copy | CallKind::CopyAsync | CallKind::CopyBatch | CallKind::Kernel => {
                (data.is_some() && dst.is_some(), "a `src` and a `dst`")
            }
            CallKind::CopyPeer => {
                (is(data, MemoryKind::is_gpu) && is(dst, MemoryKind::is_gpu), "a `src` and a `dst` on GPUs")
            }
            CallKind::Fill | CallKind::FillAsync if is_sequence && data.is_some() => {
                (dst.is_none() && is(next, MemoryKind::is_gpu), "no `dst` here, and a next step that writes GPU memory")
            }
            CallKind::Fill | CallKind::FillAsync => {
                (data.is_none() && is(dst, MemoryKind::is_gpu), "a `dst` on a GPU, and no `src`")
            }
            CallKind::Prefetch => (
                is(data, |kind| kind == MemoryKind::Managed)
                    && is(dst, |kind| matches!(kind, MemoryKind::Device | MemoryKind::Pinned)),
                "managed memory to move, and `G` or `C` as its `dst`",
            ),
            CallKind::Allocate => {
                let is_own = dst.is_some_and(|to| to.kind.is_host() || to.index == transfer.route.exe.index);
                (
                    data.is_none() && is_own && is(dst, |kind| kind != MemoryKind::Pageable),
                    "pinned memory or its own GPU's as `dst`, and no `src`",
                )
            }
            CallKind::Register => {
                (is(data, |kind| kind == MemoryKind::Pageable) && dst.is_none(), "`H` as its `src`, and no `dst`")
            }
        };
        rule(
            fits,
            || format!("`{kind}` needs {wanted}"),
            "change the locations; docs/calls.md has an example of each call",
        )?;
        if kind == CallKind::Kernel {
            data.into_iter()
                .chain(dst)
                .try_for_each(|location| memory::check(location, transfer.route.exe, machine))?;
        }
        data = step.buffer().or(data);
    }
    Ok(())
}

fn entries(&Transfer { subexecs, bytes, .. }: &Transfer, call: &Call) -> Checked {
    if call.steps.iter().all(|step| step.call != CallKind::CopyBatch) {
        return rule(
            subexecs == 1,
            || "among calls, only `copy_batch` takes `subexecs`".to_owned(),
            "remove it, or use `threads`",
        );
    }
    let most = bytes.min(MOST_BATCH_ENTRIES.into());
    rule(
        (1..=most).contains(&subexecs.into()),
        || format!("this batch can have 1 to {most} entries"),
        "change `subexecs`",
    )
}

fn host_memory(transfer: &Transfer, call @ &Call { host, .. }: &Call) -> Checked {
    let is_pageable = |location: Location| location.kind == MemoryKind::Pageable;
    rule(
        host == HostMemory::Heap || transfer.buffers().any(is_pageable),
        || format!("`host = \"{host}\"` says where `H` memory comes from, and this call has none"),
        "use `H0` in place of the host memory, or remove `host`",
    )?;
    let is_written = call.steps.iter().filter_map(|step| step.buffer()).any(is_pageable);
    let is_registered = call.single() == Some(CallKind::Register);
    match host {
        HostMemory::File | HostMemory::FilePrivate => rule(
            !is_written && !is_registered,
            || "a mapped file can only be the source of a copy".to_owned(),
            "use `host = \"fresh\"`",
        ),
        HostMemory::Registered => {
            rule(!is_registered, || "this memory is registered already".to_owned(), "remove `host`")
        }
        HostMemory::Heap | HostMemory::Fresh => Ok(()),
    }
}

fn manner(source: Option<Location>, call: &Call) -> Checked {
    let allocates_on_gpu = matches!(call.steps[..], [CallStep { call: CallKind::Allocate, dst: Some(to) }] if to.kind == MemoryKind::Device);
    let is_captured =
        |step: &CallStep| matches!(step.call, CallKind::CopyAsync | CallKind::FillAsync | CallKind::Kernel);
    let keeps_addresses = matches!(call.host, HostMemory::Heap | HostMemory::Registered);
    let is_shareable = allocates_on_gpu || source.is_some_and(|source| source.kind == MemoryKind::Device);
    let rules = [
        (
            call.graph && !call.steps.iter().all(is_captured),
            "a graph holds only `copy_async`, `fill_async` and `kernel`",
            "remove `graph`",
        ),
        (
            call.graph && !keeps_addresses,
            "a graph keeps its addresses, and this host memory is new for each call",
            "remove `graph` or `host`",
        ),
        (call.pool && !allocates_on_gpu, "only `allocate` of `G` memory takes `pool`", "remove it"),
        (
            call.ipc && (!is_shareable || call.pool),
            "`ipc` needs `G` memory, and none from a pool",
            "use `G0` as the `src`, or as the `dst` of `allocate`",
        ),
        (call.imports() && call.processes > 1, "`ipc` cannot be combined with `processes`", "use `threads`"),
        (call.is_acquisition() && call.offset > 0, "`allocate` and `register` take no `offset`", "remove it"),
        (
            call.timed == Timed::LastStep && (call.steps.len() < 2 || call.graph),
            "`timed = \"last_step\"` needs several steps, and no graph",
            "remove `timed`",
        ),
        (
            call.timed == Timed::Return && !call.steps[0].call.is_queued(),
            "`timed = \"return\"` needs an asynchronous call",
            "remove `timed`",
        ),
    ];
    rules.into_iter().try_for_each(|(is_broken, message, remedy)| rule(!is_broken, || message.to_owned(), remedy))
}

/// What is wrong with the calls of one run together.
pub fn together(transfers: &[Transfer]) -> Option<(usize, Diagnostic)> {
    let first = transfers.iter().position(|transfer| transfer.call.is_some())?;
    if transfers.iter().any(|transfer| transfer.call.is_none()) {
        let remedy = "put it in a test of its own; calls need a runtime with its default settings";
        return Some((first, Diagnostic::new("this call shares its run with other work", remedy)));
    }
    let of_rank = transfers.iter().filter(|transfer| transfer.route.exe.rank == transfers[first].route.exe.rank);
    let callers: u32 = of_rank.flat_map(|transfer| &transfer.call).map(|call| call.threads * call.processes).sum();
    let message = format!("this run has {callers} callers, which is over the limit of {MOST_CALLERS}");
    (callers > MOST_CALLERS).then(|| (first, Diagnostic::new(message, "use fewer transfers, `threads` or `processes`")))
}
