//! Whether a location exists, and whether an executor can reach it.

use super::rules::{Checked, exists, needs, rule};
use crate::model::link::Link;
use crate::model::location::{Device, DeviceKind, Executor, ExecutorKind, Location, MemoryKind};
use crate::model::machine::{Feature, Gpu, Machine};

pub fn check(location: Location, exe: Executor, machine: &Machine) -> Checked {
    rule(
        location.kind != MemoryKind::Storage || exe.kind == ExecutorKind::File,
        || format!("executor {} cannot reach storage", exe.kind),
        "use executor `F`, as in `S0->F0->G0`",
    )?;
    is_offered(location, machine)?;
    reach(location, location.named_device(), exe, machine)
}

/// Whether the machine has such memory.
pub fn is_offered(location: Location, machine: &Machine) -> Checked {
    let named = location.named_device();
    exists(named, machine)?;
    let what = format_args!("memory {}", location.kind);
    // Host memory comes from the runtime of the host's GPUs, which all agree on what it offers.
    let any_gpu = Device { kind: DeviceKind::Gpu, index: 0, ..named };
    match location.kind {
        MemoryKind::PinnedNearGpu => rule(
            machine.device_of(location).kind == DeviceKind::NumaNode,
            || format!("the NUMA node nearest {named} is unknown"),
            "name the node, as in `C0`",
        )?,
        MemoryKind::Coherent | MemoryKind::NonCoherent => needs(Feature::HostCoherenceChoice, any_gpu, what, machine)?,
        MemoryKind::UncachedHost => needs(Feature::UncachedHostMemory, any_gpu, what, machine)?,
        MemoryKind::UncachedDevice if machine.gpu(named).is_some_and(Gpu::has_uncached_memory) => {}
        MemoryKind::FineGrained | MemoryKind::UncachedDevice => {
            needs(Feature::FineGrainedMemory, named, what, machine)?
        }
        _ => {}
    }
    Ok(())
}

fn reach(location: Location, named: Device, exe: Executor, machine: &Machine) -> Checked {
    if exe.kind.is_rdma() {
        return Ok(());
    }
    let is_on_gpu = !matches!(exe.kind, ExecutorKind::Cpu | ExecutorKind::File);
    rule(
        location.rank == exe.rank || (is_on_gpu && location.kind.is_gpu()),
        || format!("{exe} cannot reach {location} on another rank"),
        "use an RDMA executor, `I` or `N`",
    )?;
    if location.rank != exe.rank {
        let message = || format!("{exe} cannot reach managed memory on another rank");
        rule(location.kind != MemoryKind::Managed, message, "use `G`, `F` or `U` memory")?;
        return rule(
            machine.has_access(Link { from: exe.device(), to: named }),
            || format!("{exe} cannot reach {location}: their ranks are not in one pod"),
            "use an RDMA executor, `I` or `N`; if they are in one, set TB_FORCE_SINGLE_POD=1",
        );
    }
    if location.kind == MemoryKind::Pageable && matches!(exe.kind, ExecutorKind::Kernel | ExecutorKind::Tensor) {
        return needs(Feature::PageableAccess, exe.device(), format_args!("a kernel on {location}"), machine);
    }
    if !location.kind.is_gpu() || location.kind == MemoryKind::Managed {
        return Ok(());
    }
    if exe.kind == ExecutorKind::Cpu {
        return needs(Feature::LargeBar, named, format_args!("a CPU executor on {location}"), machine);
    }
    rule(
        machine.has_access(Link { from: exe.device(), to: named }),
        || format!("{} has no peer access to {named}", exe.device()),
        "skip the pair with `where = \"link(a, b).access\"`, or copy through host memory",
    )
}
