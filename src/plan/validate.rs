//! The rules that a run must keep on a given machine.

mod call;
mod capacity;
mod executor;
mod memory;
mod options;
mod rules;

use std::collections::{BTreeMap, HashMap};

use self::rules::{Checked, exists, rule};
use crate::diagnostic::Diagnostic;
use crate::model::counted;
use crate::model::location::{Executor, ExecutorKind};
use crate::model::machine::Machine;
use crate::model::options::{GFX_SE_TYPE, Options};
use crate::model::transfer::{Transfer, Work};
use crate::model::units::Unit;

/// More than any device runs at once, and few enough that their descriptors and threads can exist.
const MOST_GPU_SUBEXECS: u32 = 1 << 20;
const MOST_THREADS: u32 = 4096;

/// What is wrong with the run, by the position of the transfer at fault.
pub fn run(transfers: &[Transfer], options: &Options, machine: &Machine) -> Vec<(usize, Diagnostic)> {
    let alone = transfers.iter().enumerate().filter_map(|(at, transfer)| {
        let flaw = one(transfer, options, machine).err()?;
        Some((at, flaw.note(format!("in the transfer {}", transfer.name()))))
    });
    let flaws: Vec<(usize, Diagnostic)> = alone.collect();
    if !flaws.is_empty() {
        return flaws;
    }
    together(transfers)
        .or_else(|| call::together(transfers))
        .or_else(|| capacity::check(transfers, options, machine))
        .into_iter()
        .collect()
}

fn one(transfer: &Transfer, options: &Options, machine: &Machine) -> Checked {
    for route in transfer.routes() {
        exists(route.exe.device(), machine)?;
    }
    if let Some(stated) = &transfer.call {
        return call::check(transfer, stated, machine);
    }
    for (location, mut executors) in transfer.uses() {
        executors.try_for_each(|exe| memory::check(location, exe, machine))?;
    }
    if transfer.unit() == Unit::GbPerS {
        let bytes = transfer.bytes;
        let message = || format!("a size of {bytes} bytes is not a positive multiple of 4");
        rule(bytes > 0 && bytes.is_multiple_of(4), message, "transfers move 4-byte floats; round the size")?;
    }
    match transfer.work() {
        Work::Copy => {
            executor::copy(transfer, machine)?;
            executor::through_hsa(&transfer.route, options, machine)?;
        }
        Work::Pingpong { .. } => transfer.routes().try_for_each(executor::pingpong)?,
        Work::Probe(probe) => executor::probe(probe, transfer, machine)?,
        Work::Call(_) => {}
    }
    let kind = transfer.route.exe.kind;
    let most = if kind.runs_on_gpu() && kind != ExecutorKind::File { MOST_GPU_SUBEXECS } else { MOST_THREADS };
    rule(transfer.subexecs <= most, || format!("more sub-executors than the limit of {most}"), "use fewer")?;
    options::check(transfer, options, machine)
}

fn together(transfers: &[Transfer]) -> Option<(usize, Diagnostic)> {
    let copies = || transfers.iter().enumerate().filter(|(_, transfer)| transfer.work() == Work::Copy);
    if let Some((at, _)) = copies().find(|(_, transfer)| transfer.subexecs == 0)
        && transfers.iter().any(|transfer| transfer.subexecs != 0)
    {
        return Some((
            at,
            Diagnostic::new(
                "a sub-executor count of 0 is mixed with others",
                "search with 0 on every transfer, or on none",
            ),
        ));
    }
    let mut has_subindex: HashMap<Executor, bool> = HashMap::new();
    let (at, transfer) = copies().find(|(_, transfer)| {
        let exe = transfer.route.exe;
        transfers.len() > 1
            && matches!(exe.kind, ExecutorKind::Kernel | ExecutorKind::Dma)
            && *has_subindex.entry(exe.group()).or_insert(exe.sub.is_some()) != exe.sub.is_some()
    })?;
    let message = format!("only some transfers of executor {} have a subindex", transfer.route.exe.group());
    Some((at, Diagnostic::new(message, "give one to all of them, or to none")))
}

/// What is allowed, but likely to make a figure mean something else than it seems to.
pub fn warnings<'a>(
    transfers: impl Iterator<Item = &'a Transfer>,
    options: &Options,
    machine: &Machine,
) -> Vec<String> {
    let (mut warnings, mut lacks_engines) = (Vec::new(), false);
    let mut asked: BTreeMap<Executor, u64> = BTreeMap::new();
    for transfer in transfers.filter(|transfer| transfer.work() == Work::Copy) {
        let route = &transfer.route;
        if !transfer.default_shape {
            *asked.entry(route.exe.group()).or_default() += u64::from(transfer.subexecs);
        }
        let owner =
            route.locations().find(|location| location.kind.is_gpu()).map(|location| machine.device_of(location));
        let is_dma = matches!(route.exe.kind, ExecutorKind::Dma | ExecutorKind::BatchedDma);
        if is_dma && owner != Some(route.exe.device()) {
            warnings
                .push(format!("the runtime may copy {route} with another engine than one of {}", route.exe.device()));
        }
        let uses_engines = machine.host(route.exe.rank).and_then(|host| host.software.get("HSA_ENABLE_SDMA"));
        let is_amd = machine.gpu(route.exe.device()).is_some_and(|gpu| !gpu.is_nvidia());
        lacks_engines |= is_dma && is_amd && uses_engines.is_some_and(|value| value == "0");
    }
    warnings.extend(lacks_engines.then(|| "DMA copies are made by kernels, since HSA_ENABLE_SDMA is 0".to_owned()));
    for (exe, asked) in asked {
        let available = match exe.kind {
            ExecutorKind::Cpu => machine.node(exe.device()).map(|node| (node.cores, "core")),
            ExecutorKind::Kernel | ExecutorKind::Tensor if !options.is_on(GFX_SE_TYPE) => {
                machine.gpu(exe.device()).map(|gpu| (gpu.cus, "CU"))
            }
            _ => None,
        };
        if let Some((available, noun)) = available.filter(|(available, _)| asked > u64::from(*available)) {
            warnings.push(format!("{asked} sub-executors share the {} of {exe}", counted(available as usize, noun)));
        }
    }
    warnings
}
