//! What each executor asks of its transfers.

use super::rules::{Checked, exists, needs, rule};
use crate::diagnostic::Diagnostic;
use crate::model::counted;
use crate::model::location::{Device, ExecutorKind, MemoryKind};
use crate::model::machine::{Feature, Machine, Storage};
use crate::model::options::Options;
use crate::model::transfer::{Probe, Route, Transfer};

pub fn copy(transfer: &Transfer, machine: &Machine) -> Checked {
    let Route { srcs, exe, dsts } = &transfer.route;
    let (kind, device) = (exe.kind, exe.device());
    let (fits, wanted) = match kind {
        ExecutorKind::Cpu | ExecutorKind::Kernel => (srcs.len() + dsts.len() > 0, "a source or a destination"),
        ExecutorKind::Dma | ExecutorKind::BatchedDma => {
            (srcs.len() == 1 && !dsts.is_empty(), "one source, and a destination or more")
        }
        _ => (srcs.len() == 1 && dsts.len() == 1, "one source and one destination"),
    };
    rule(
        fits,
        || format!("executor {kind} needs {wanted}"),
        "change the locations; only `C` and `G` can sum, fill or just read",
    )?;
    rule(
        transfer.subexecs > 0 || kind == ExecutorKind::Kernel,
        || format!("executor {kind} cannot search for its number of sub-executors"),
        "0 is for executor `G`; give 1 or more",
    )?;
    let gpu = machine.gpu(device);
    match (kind, exe.sub) {
        (ExecutorKind::Cpu, _) => rule(
            machine.node(device).is_some_and(|node| node.cores > 0),
            || format!("NUMA node {} has no core that this process may use", exe.index),
            "use another node as the executor, or widen the CPU affinity",
        ),
        (ExecutorKind::Kernel | ExecutorKind::Dma, None) => Ok(()),
        (ExecutorKind::Kernel, Some(xcc)) => {
            needs(Feature::XccChoice, device, exe, machine)?;
            subindex_below(xcc, gpu.map_or(0, |gpu| gpu.xccs), "XCC", device)
        }
        (ExecutorKind::Dma, Some(engine)) => {
            needs(Feature::HsaCopy, device, exe, machine)?;
            subindex_below(engine, gpu.map_or(0, |gpu| gpu.dma_engines), "DMA engine", device)
        }
        (ExecutorKind::Nic | ExecutorKind::NearestNic, _) => rdma(&transfer.route, machine),
        (_, Some(_)) => {
            Err(Diagnostic::new(format!("executor {kind} takes no subindex"), "remove the dot and what follows it"))
        }
        (ExecutorKind::BatchedDma, None) => {
            needs(Feature::BatchedCopy, device, format_args!("executor {kind}"), machine)
        }
        (ExecutorKind::Tensor, None) => needs(Feature::TensorCopy, device, format_args!("executor {kind}"), machine),
        (ExecutorKind::File, None) => storage(&transfer.route, machine),
    }
}

/// HSA copies only between memory that it has allocated for an agent, and only a GPU has engines.
pub fn through_hsa(route @ Route { srcs, exe, dsts }: &Route, options: &Options, machine: &Machine) -> Checked {
    if !options.copies_through_hsa(*exe) {
        return Ok(());
    }
    needs(Feature::HsaCopy, exe.device(), "`use_hsa_dma`", machine)?;
    for location in route.locations() {
        rule(
            !matches!(location.kind, MemoryKind::Pageable | MemoryKind::Managed),
            || format!("a copy through HSA cannot reach {location}: it takes only pinned and GPU memory"),
            "use `C` or `G` memory, or plain `D` with no engine's number and without `use_hsa_dma`",
        )?;
    }
    rule(
        exe.sub.is_none() || srcs[0].kind.is_gpu() || dsts.iter().all(|to| to.kind.is_gpu()),
        || format!("the engine {exe} cannot copy from host memory to host memory"),
        "put the source or the destination on a GPU, or use executor `C`",
    )
}

fn subindex_below(sub: u32, count: u32, noun: &str, gpu: Device) -> Checked {
    rule(
        sub < count,
        || format!("there is no {noun} {sub}: {gpu} has {}", counted(count as usize, noun)),
        "subindices count from 0",
    )
}

fn rdma(route @ Route { srcs, exe, dsts }: &Route, machine: &Machine) -> Checked {
    let (source, destination) = (srcs[0].rank, dsts[0].rank);
    rule(
        exe.rank == source || exe.rank == destination,
        || format!("{exe} is on neither the source's rank nor the destination's"),
        "put it on the source's rank to write, or on the destination's to read",
    )?;
    let no_far_end = || Diagnostic::new(format!("{exe} does not name the other NIC"), "name both NICs, as in `I0.1`");
    let [_, far] = route.rdma_ends().ok_or_else(no_far_end)?;
    exists(far, machine)?;
    for (end, slot) in [(exe.device(), exe.slot), (far, exe.sub_slot)] {
        rule(
            machine.gpu(end).is_none_or(|gpu| gpu.nic.is_some() && slot == 0),
            || format!("{end} has no nearest NIC in slot {}", char::from(b'A' + slot)),
            "name both NICs, as in `I0.1`",
        )?;
    }
    for nic in machine.nics(route).into_iter().flatten() {
        rule(
            machine.nic(nic).is_none_or(|nic| !nic.lacks_reliable),
            || format!("{} has no reliable queue pairs, which RDMA executors need", machine.name(nic)),
            "use another NIC, or skip the test with `when = \"nic[0].usable\"`",
        )?;
    }
    let layers =
        machine.nics(route).map(|nics| nics.map(|nic| (nic, machine.nic(nic).and_then(|nic| nic.link_layer.as_ref()))));
    match layers {
        Some([(near, Some(layer)), (far, Some(other))]) if layer != other => Err(Diagnostic::new(
            format!("{near} is on {layer}, and {far} on {other}"),
            "pair NICs of one network; TB_NIC_FILTER hides the others",
        )),
        _ => Ok(()),
    }
}

fn storage(route: &Route, machine: &Machine) -> Checked {
    let is_own_gpu = |location| machine.device_of(location) == route.exe.device();
    let has_gpu = route.locations().any(|location| location.kind == MemoryKind::Device && is_own_gpu(location));
    rule(
        has_gpu && route.locations().any(|location| location.kind == MemoryKind::Storage),
        || format!("executor {} moves data between storage and its own GPU's `G` memory", ExecutorKind::File),
        "write it as `S0->F0->G0` or `G0->F0->S0`",
    )?;
    let written = route.dsts.iter().filter(|location| location.kind == MemoryKind::Storage);
    match written.filter_map(|location| machine.host(location.rank)?.storage.get(location.index as usize)).next() {
        Some(Storage { path, protected: Some(why) }) => {
            Err(Diagnostic::new(format!("{path} will not be written"), why))
        }
        _ => Ok(()),
    }
}

/// One half of a pingpong.
pub fn pingpong(Route { srcs, exe, dsts }: &Route) -> Checked {
    rule(
        exe.kind == ExecutorKind::Kernel && exe.sub.is_none() && srcs.len() <= 1 && dsts.len() == 1,
        || "each half of a pingpong needs a plain `G` executor, one destination and at most one source".to_owned(),
        "write it as `(N->G0->F1)+1000(N->G1->F0)`",
    )
}

pub fn probe(probe: Probe, transfer: &Transfer, machine: &Machine) -> Checked {
    let Route { srcs, exe, dsts } = &transfer.route;
    let reads_own_memory = srcs.iter().all(|source| source.kind.is_gpu() && machine.device_of(*source) == exe.device());
    rule(
        exe.kind == ExecutorKind::Kernel && exe.sub.is_none() && dsts.is_empty() && transfer.subexecs > 0,
        || format!("the probe `{probe}` needs a plain `G` executor with sub-executors, and no destination"),
        "give `probe` and `exe = \"G0\"` alone",
    )?;
    rule(
        if probe == Probe::Hbm { reads_own_memory } else { srcs.is_empty() },
        || format!("the probe `{probe}` cannot read this source"),
        "only `hbm` takes a `src`, which picks a type of the executor's own memory",
    )
}
