//! The floor of a large copy that runs alone and has no limit, so that a dead link passes no bare `.cfg` line.

use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::model::case::Run;
use crate::model::family::LARGE_FROM;
use crate::model::limits::{Limit, Limits};
use crate::model::link::LinkClass;
use crate::model::location::{ExecutorKind, MemoryKind};
use crate::model::machine::Machine;
use crate::model::transfer::{Transfer, Work};
use crate::model::units::parse_rate;
use crate::scenario::{Bindings, unless_none};

/// Each with the variable that replaces it, and in GB/s.
const HOST_FLOOR: (&str, f64) = ("host_floor", 0.5);
const LINK_FLOOR: (&str, f64) = ("link_floor", 1.0);
const GPU_FLOOR: (&str, f64) = ("gpu_floor", 20.0);
/// Fewer CUs may not reach the floor of a GPU's memory.
const FEWEST_FOR_GPU_FLOOR: u32 = 16;

/// There is none where a working host can be that slow: over a NIC, on storage, and where a CPU reads a GPU's memory
/// or pages migrate.
fn floor_of(transfer: &Transfer, machine: &Machine) -> Option<(&'static str, f64)> {
    let route = &transfer.route;
    let has = |kind| route.locations().any(|location| location.kind == kind);
    let is_plain_copy = transfer.work() == Work::Copy && route.srcs.len() <= 1 && route.dsts.len() <= 1;
    match (route.exe.kind, machine.class(transfer)) {
        _ if transfer.bytes < LARGE_FROM || !is_plain_copy || has(MemoryKind::Managed) => None,
        (_, LinkClass::Nic | LinkClass::Storage) => None,
        (ExecutorKind::Cpu, LinkClass::Cpu) if !has(MemoryKind::UncachedHost) => Some(HOST_FLOOR),
        (ExecutorKind::Cpu, _) => None,
        (ExecutorKind::Kernel, _) if has(MemoryKind::Pageable) => None,
        (ExecutorKind::Kernel, LinkClass::Local) if transfer.subexecs >= FEWEST_FOR_GPU_FLOOR => Some(GPU_FLOOR),
        _ => Some(LINK_FLOOR),
    }
}

pub fn apply(run: &mut Run, scope: &Bindings, machine: &Machine) -> Result<(), Diagnostic> {
    let [transfer] = &mut run.transfers[..] else { return Ok(()) };
    let Limits { max_regression, statistic, source, .. } = (*transfer.expect).clone();
    let bare = Limits { max_regression, statistic, source, ..Limits::default() };
    let Some((variable, usual)) = floor_of(transfer, machine).filter(|_| *transfer.expect == bare) else {
        return Ok(());
    };
    let floor = scope.get(variable).map_or(Ok(Some(usual)), |stated| unless_none(&stated.to_string(), parse_rate));
    if let Some(value) =
        floor.map_err(|error| error.note(format!("in `{variable}`, the general floor of this test")))?
    {
        let min = Some(Limit { value, at: format!("the general `{variable}`").into() });
        transfer.expect = Arc::new(Limits { min, is_general: true, source: None, ..bare });
    }
    Ok(())
}
