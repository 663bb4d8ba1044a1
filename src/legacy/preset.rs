//! The presets: each a scenario file in the binary, and a view that measures its runs and prints them.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, bail};

use super::environment::Environment;
use super::exit::{BAD_INPUT, PRESET_FAILED};
use super::planned::{self, Planned};
use super::session::Session;
use super::variables::EnvVar;
use super::view::{checklist, curve, list, matrix, probes, totals};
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
    a2a: "AllToAll", totals::each_rank, "Every GPU to every other, at once";
    a2a_latency: "Latency", matrix::latency, "Pingpongs between all pairs of GPUs, at once";
    a2a_n: "AllToAll Network", totals::each_rank, "Every GPU to every GPU through their nearest NICs, at once";
    a2asweep: "AllToAll", curve::all_to_all, "All to all, for each block size, CU count and unroll factor";
    bmasweep: "BMA Sweep", curve::engines, "One GPU to all the others by DMA, batched DMA and kernels, at each size";
    empty: "EmptyKernel", probes::launches, "The cost of launching a kernel";
    gfxsweep: "GFX Sweep", curve::kernel_tuning, "The best launch options for a kernel transfer";
    hbm: "HBM", probes::hbm, "Each GPU's best rate of reading its own memory";
    healthcheck: "Healthcheck", checklist::limits, "HBM, host links and all to all on eight gfx942 GPUs, against fixed limits";
    nica2a: "NIC A2A", totals::each_group, "NICs in planes and groups, all to all within each";
    nicp2p: "P2P Network", matrix::nic_pairs, "Every pair of NICs on all ranks";
    nicrings: "NIC-Rings", list::nic_rings, "A ring through the ranks for each NIC";
    nvme: "NVMe", list::storage, "Each GPU to and from each storage path";
    one2all: "One-To-All", list::subsets, "One GPU to every subset of its peers";
    one2all_latency: "Latency", matrix::latency, "Pingpongs from each GPU to all the others, at once";
    p2p: "P2P", matrix::pairs, "Every pair of NUMA nodes and GPUs, one way and both";
    p2p_latency: "Latency", matrix::latency, "A pingpong between each pair of GPUs, by itself";
    poda2a: "AllToAll", totals::each_group, "A pod's GPUs in groups, all to all within each";
    podp2p: "P2P", matrix::pairs, "Every pair of a pod's GPUs, one way and both";
    ring_latency: "Latency", matrix::latency, "Pingpongs along rings of GPUs, at once";
    rings: "Rings", list::rings, "GPUs in rings, each copying to the next";
    rsweep: "Sweep", subsets::at_random, "Random sets of transfers, until stopped";
    scaling: "Scaling", curve::scaling, "One GPU to each device, with more and more CUs";
    schmoo: "Schmoo", curve::schmoo, "Local and remote reads, writes and copies, with more and more CUs";
    smoketest: "smoketest-preset", checklist::data, "Sixteen patterns, whose data must arrive";
    sweep: "Sweep", subsets::in_order, "Every set of transfers, smallest first";
    tdmsweep: "TDM Sweep", curve::tensor_tuning, "The best launch options for a tensor copy";
    wallclock: "WallClock", probes::clocks, "The skew between the clocks of a GPU's XCCs";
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

    /// The environment variables that it reads, beyond the common ones.
    pub fn variables(&self) -> Vec<EnvVar> {
        let scenarios = planned::load(self.name).scenarios;
        scenarios.iter().flat_map(|scenario| &scenario.vars.0).filter_map(|var| EnvVar::for_key(&var.name)).collect()
    }

    /// The common `selection`, with the preset's own variables. An option that the file sets stays the file's, which
    /// takes it from a variable where the environment may change it.
    pub fn selection(&self, mut selection: Selection, environment: &Environment) -> Result<Selection, Diagnostic> {
        if selection.size == Some(0) {
            return Err(Diagnostic::new("a preset cannot sweep its size", "give a size above 0, or none"));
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
            listing::list_settings(session.console, session.settings, &options);
            let values = self
                .variables()
                .into_iter()
                .map(|variable| (variable, planned.var(&variable.name.to_ascii_lowercase())));
            listing::list_variables(session.console, session.settings, self.block, values);
        }
        let has_gpu = session.machine.hosts.iter().any(|host| !host.gpus.is_empty());
        match planned.unmet.iter().find(|unmet| matches!(unmet, Unmet::Require(_)) || planned.runs.is_empty()) {
            Some(Unmet::When(_))
                if MAY_HAVE_NO_PAIR.contains(&self.name) && has_gpu && session.machine.hosts.len() == 1 =>
            {
                session.console.warn("there is no pair of GPUs, so nothing was measured");
                return Ok(());
            }
            Some(Unmet::When(why)) => bail!("the preset `{}` is not for this machine: {why}", self.name),
            Some(Unmet::Require(why)) => bail!("the preset `{}` cannot run like this: {why}", self.name),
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
