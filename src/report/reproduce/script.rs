//! `run.sh`: the transfers and the options of a run, for TransferBench. No text of a user's gets into it.

use itertools::{Itertools, chain};

use crate::figures::Specimen;
use crate::model::case::Run;
use crate::model::link::LinkClass;
use crate::model::location::MemoryKind;
use crate::model::machine::Machine;
use crate::model::options::{
    ALL, BATCH_SIZE, GFX_BLOCK_SIZE, GFX_SINGLE_TEAM, GFX_TEMPORAL, GFX_UNROLL, GFX_WORD_SIZE, Options, Spec,
    USE_SINGLE_STREAM,
};
use crate::model::setting::Setting;
use crate::model::transfer::{Probe, Transfer, as_line};
use crate::model::units::Size;

const LOADS_AND_STORES: i64 = 3;

/// What a line of these transfers needs beyond the defaults. A line states its shape, and so has no default one.
pub fn needed_options(Run { transfers, options, .. }: &Run, machine: &Machine) -> Options {
    let kernels = transfers.iter().filter(|transfer| GFX_SINGLE_TEAM.bears_on(transfer)).collect_vec();
    let is_default = !kernels.is_empty() && kernels.iter().all(|transfer| transfer.default_shape);
    let is_local_on_amd = |transfer: &&Transfer| {
        let gpu = machine.gpu(transfer.route.exe.device());
        machine.class(transfer) == LinkClass::Local && gpu.is_some_and(|gpu| gpu.arch.starts_with("gfx"))
    };
    let mut needed = Options::default();
    if is_default {
        needed.set(GFX_SINGLE_TEAM, Setting::Number(1));
    }
    if is_default && kernels.iter().all(is_local_on_amd) {
        needed.set(GFX_TEMPORAL, Setting::Number(LOADS_AND_STORES));
    }
    needed.overlay(options);
    needed
}

/// `GFX_UNROLL=2` for each that is stated.
pub fn assignments(options: &Options) -> impl Iterator<Item = String> {
    ALL.iter().filter_map(|spec| Some(format!("{}={}", spec.variable, options.stated(spec)?)))
}

/// TransferBench's defaults change between its releases, so none that bears on the run is left to it.
fn all_options(run: &Run, machine: &Machine) -> Options {
    let gpu = run.transfers.iter().find_map(|transfer| machine.gpu(transfer.route.exe.device()));
    let (mut all, unroll) = (Options::default(), gpu.map(|gpu| gpu.default_unroll().into()));
    let unset = [(GFX_SINGLE_TEAM, Some(0)), (GFX_TEMPORAL, Some(0)), (GFX_UNROLL, unroll)];
    for (spec, default) in ALL.iter().map(|spec| (*spec, spec.default)).chain(unset) {
        let bears = run.transfers.iter().any(|transfer| spec.bears_on(transfer));
        default.filter(|_| bears).into_iter().for_each(|number| all.set(spec, Setting::Number(number)));
    }
    all.overlay(&needed_options(run, machine));
    all
}

/// A probe is one point of a preset's sweep. These variables narrow the sweep to that point.
fn preset_variables(probe: Probe, transfer: &Transfer, options: &Options) -> Vec<String> {
    let (gpu, number) = (transfer.route.exe.index as usize, |spec: &Spec| options.count(spec));
    let variables = match probe {
        Probe::Hbm => {
            let kinds = [MemoryKind::Device, MemoryKind::FineGrained, MemoryKind::UncachedDevice, MemoryKind::Managed];
            vec![
                ("GPU_INDICES", gpu),
                ("NUM_SUB_EXECS", transfer.subexecs as usize),
                ("MEM_TYPE", kinds.iter().position(|kind| *kind == transfer.route.srcs[0].kind).unwrap_or(0)),
                ("BLOCKSIZES", number(GFX_BLOCK_SIZE)),
                ("UNROLLS", number(GFX_UNROLL)),
                ("ELEM_BYTES", 4 * number(GFX_WORD_SIZE)),
                ("TEMPORAL_MASK", 1 + number(GFX_TEMPORAL) % 2),
                ("USE_WALLCLOCK", number(USE_SINGLE_STREAM)),
            ]
        }
        Probe::Empty => vec![
            ("NUM_GPU_DEVICES", gpu + 1),
            ("BATCHSIZES", number(BATCH_SIZE)),
            ("BLOCKSIZES", number(GFX_BLOCK_SIZE)),
            ("GRIDSIZES", transfer.subexecs as usize),
        ],
        Probe::Wallclock => vec![("NUM_GPU_DEVICES", gpu + 1)],
    };
    variables.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// `settings` are those of the runtime.
pub fn write(specimen: &Specimen, figures: Option<String>, settings: Vec<String>) -> String {
    let Specimen { run, position, machine, .. } = specimen;
    let (transfer, options) = (&run.transfers[*position], all_options(run, machine));
    let size = Size(transfer.bytes.max(4));
    let copies = run.transfers.iter().filter(|transfer| transfer.probe.is_none()).cloned().collect_vec();
    let (variables, arguments) = match transfer.probe {
        Some(probe) => (preset_variables(probe, transfer, &options), format!("{probe} {size}")),
        None => (Vec::new(), format!("cmdline {size} '{}'", as_line(&copies).unwrap_or_default())),
    };
    let remarks = [
        Some(format!("Look at {}.", transfer.name())),
        figures.map(|figures| format!("tb-suite measured {figures}.")),
        (machine.hosts.len() > 1).then(|| format!("Launch this on {} ranks, one on each host.", machine.hosts.len())),
    ];
    let mut lines = chain!(
        ["#!/bin/sh".to_owned()],
        remarks.into_iter().flatten().map(|remark| format!("# {remark}")),
        chain!(settings, assignments(&options), variables).map(|assignment| format!("export {assignment}")),
        [format!("exec TransferBench {arguments}\n")],
    );
    lines.join("\n")
}
