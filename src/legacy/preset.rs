//! The presets: each a scenario file in the binary, and a view that measures its runs and prints them.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, bail};

use super::environment::Environment;
use super::exit::{BAD_INPUT, PRESET_FAILED};
use super::planned::{self, Planned};
use super::session::Session;
use super::variables::EnvVar;
use super::view::{checklist, curve, groups, list, matrix, probes, totals};
use super::{listing, subsets};
use crate::diagnostic::Diagnostic;
use crate::model::case::Unmet;
use crate::model::selection::Selection;
use crate::model::units::Size;

type PresetView = fn(&mut Session<'_>, &Planned) -> Result<()>;

pub struct Preset {
    pub name: &'static str,
    /// What its block of settings is called.
    block: &'static str,
    view: PresetView,
    pub summary: &'static str,
}

macro_rules! presets {
    ($($name:ident: $block:literal, $view:path, $summary:literal;)*) => {
        pub const ALL: &[Preset] = &[$(Preset { name: stringify!($name), block: $block, view: $view, summary: $summary }),*];
    };
}

presets! {
    a2a: "AllToAll", totals::each_rank, "Copies from every GPU to every other GPU at the same time";
    a2a_latency: "Latency", matrix::latency, "Measures the round-trip time of all GPU pairs at the same time";
    a2a_n: "AllToAll Network", totals::through_nics, "Copies between all GPUs at the same time, through their nearest NICs";
    a2asweep: "AllToAll", curve::all_to_all, "Repeats a2a for each block size, unroll factor and number of CUs";
    bmasweep: "BMA Sweep", curve::engines, "Compares DMA, batched DMA and kernels for copies from one GPU to all the others";
    empty: "EmptyKernel", probes::launches, "Measures the time to launch an empty kernel";
    gfxsweep: "GFX Sweep", curve::tuning, "Finds the fastest kernel settings for a transfer";
    hbm: "HBM", probes::hbm, "Measures how fast each GPU reads its own memory";
    healthcheck: "Healthcheck", checklist::limits, "Checks HBM, PCIe and xGMI bandwidth of eight gfx942 GPUs against fixed limits";
    nica2a: "NIC A2A", groups::of_nics, "Splits the NICs into groups, and copies between all NICs of each group";
    nicp2p: "P2P Network", matrix::nic_pairs, "Copies between each pair of NICs, on all ranks";
    nicrings: "NIC-Rings", list::nic_rings, "Copies from each rank to the next, through each NIC";
    nvme: "NVMe", list::storage, "Writes from each GPU to each storage path, and reads back";
    one2all: "One-To-All", list::subsets, "Copies from one GPU to each combination of the other GPUs";
    one2all_latency: "Latency", matrix::latency, "Measures the round-trip time from one GPU to all the others, for each GPU in turn";
    p2p: "P2P", matrix::pairs, "Copies between each pair of NUMA nodes and GPUs, one way and then both ways";
    p2p_latency: "Latency", matrix::latency, "Measures the round-trip time of one GPU pair at a time";
    poda2a: "AllToAll", groups::of_gpus, "Splits the GPUs of a pod into groups, and copies between all GPUs of each group";
    podp2p: "P2P", matrix::pod_pairs, "Copies between each pair of GPUs in a pod, one way and then both ways";
    ring_latency: "Latency", matrix::latency, "Measures the round-trip time between neighbours in rings of GPUs";
    rings: "Rings", list::rings, "Arranges the GPUs in rings, and copies from each GPU to the next";
    rsweep: "Sweep", subsets::at_random, "Runs random combinations of transfers until you stop it";
    scaling: "Scaling", curve::scaling, "Copies from one GPU to each device, with a growing number of CUs";
    schmoo: "Schmoo", curve::schmoo, "Reads, writes and copies local and remote GPU memory, with a growing number of CUs";
    smoketest: "smoketest-preset", checklist::data, "Runs sixteen short tests, and checks that the data arrives unchanged";
    sweep: "Sweep", subsets::in_order, "Runs every combination of transfers, starting with single transfers";
    tdmsweep: "TDM Sweep", curve::tuning, "Finds the fastest settings for a copy by the Tensor Data Mover (TDM)";
    wallclock: "WallClock", probes::clocks, "Measures how far the clocks of a GPU's compute dies (XCCs) differ";
}

/// With one GPU these have no pair, which TransferBench only warns of.
const MAY_HAVE_NO_PAIR: [&str; 4] = ["a2a", "a2a_latency", "a2asweep", "one2all_latency"];

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|preset| preset.name == name)
    }

    /// The limits of `healthcheck` hold only for the options that its file sets.
    pub fn takes_options(&self) -> bool {
        self.name != "healthcheck"
    }

    pub fn failure_code(&self) -> u8 {
        if self.name == "healthcheck" { BAD_INPUT } else { PRESET_FAILED }
    }

    /// Whether it takes every GPU that it finds, so that it would go on without any.
    pub fn wants_gpus(&self, environment: &Environment) -> bool {
        let name = "NUM_GPU_DEVICES";
        self.variables().iter().any(|variable| variable.name == name) && environment.number(name) != Some(0)
    }

    /// The environment variables that it reads, beyond the common ones.
    pub fn variables(&self) -> Vec<EnvVar> {
        let scenarios = planned::load(self.name).scenarios;
        scenarios.iter().flat_map(|scenario| &scenario.vars.0).filter_map(|var| EnvVar::for_key(&var.name)).collect()
    }

    /// The common `selection`, with the preset's own variables. An option that the file sets stays the file's, which
    /// takes it from a variable where the environment may change it.
    pub fn selection(&self, mut selection: Selection, environment: &Environment) -> Result<Selection, Diagnostic> {
        if selection.size == Some(0) {
            return Err(Diagnostic::new(
                "a preset cannot sweep over sizes, which a size of 0 asks for",
                "give a size above 0, or leave the size out",
            ));
        }
        for variable in self.variables() {
            let value = match (variable.name, environment.get(variable.name), selection.size) {
                ("SIZE_LIST", _, Some(bytes)) => variable.parse(&Size(bytes).to_string())?,
                (_, Some(text), _) => variable.parse(text)?,
                ("SWEEP_SEED", ..) => (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32).into(),
                _ => continue,
            };
            selection.set.push((variable.name.to_ascii_lowercase(), value.to_string()));
        }
        let scenarios = planned::load(self.name).scenarios;
        for (spec, _) in scenarios.iter().flat_map(|scenario| &scenario.tests).flat_map(|test| &test.options) {
            selection.options.unset(spec);
        }
        Ok(selection)
    }

    pub fn run(&self, session: &mut Session<'_>, selection: Selection) -> Result<()> {
        let planned = Planned::new(self.name, session, selection)?;
        let options = planned.runs.first().map_or(Arc::default(), |run| run.options.clone());
        if self.takes_options() {
            listing::list_settings(session, &options);
            listing::list_variables(session, &planned, self.block, self.variables());
        }
        let has_gpu = session.machine.hosts.iter().any(|host| !host.gpus.is_empty());
        match planned.unmet.iter().find(|unmet| matches!(unmet, Unmet::Require(_)) || planned.runs.is_empty()) {
            Some(Unmet::When(_))
                if MAY_HAVE_NO_PAIR.contains(&self.name) && has_gpu && session.machine.hosts.len() == 1 =>
            {
                session.console.warn("there is no pair of GPUs, so nothing was measured");
                return Ok(());
            }
            Some(Unmet::When(why)) => bail!("the preset `{}` does not support this machine: {why}", self.name),
            Some(Unmet::Require(why)) => {
                bail!("the preset `{}` cannot run with these settings on this machine: {why}", self.name)
            }
            None => {}
        }
        for (dma, tensor) in [("use_dma_exec", "use_tdm_exec"), ("use_gpu_dma", "use_gpu_tdm")] {
            if planned.is_on(dma) && planned.is_on(tensor) {
                session.warn(format!("{} is ignored, since {} is set", tensor.to_uppercase(), dma.to_uppercase()));
            }
        }
        let outcome = (self.view)(session, &planned);
        session.finish(outcome)
    }
}
