//! What `plan`, `machine` and `options` print.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::estimate;
use super::explain::facts;
use super::reproduce::script;
use crate::diagnostic::printable;
use crate::model::case::{Run, Unmet};
use crate::model::check::Check;
use crate::model::location::Device;
use crate::model::machine::{Gpu, Host, Machine};
use crate::model::options::{self, Affects, BYTE_OFFSET};
use crate::model::transfer::as_line;
use crate::model::units::Size;
use crate::model::{counted, joined};
use crate::plan::Plan;
use crate::sys::discover::Discovery;

/// The bytes that a run's buffers take on each device.
fn memory(run: &Run, machine: &Machine) -> BTreeMap<Device, u64> {
    let (mut needed, offset) = (BTreeMap::new(), run.options.count(BYTE_OFFSET) as u64);
    for transfer in &run.transfers {
        for location in transfer.buffers() {
            let bytes: &mut u64 = needed.entry(machine.device_of(location)).or_default();
            *bytes = bytes.saturating_add(transfer.span(offset).saturating_mul(transfer.callers().into()));
        }
    }
    needed
}

fn total(memory: &BTreeMap<Device, u64>) -> u64 {
    memory.values().fold(0, |sum, bytes| sum.saturating_add(*bytes))
}

/// Of one round, without retries or confirmations.
fn estimated_seconds(plan: &Plan, machine: &Machine) -> f64 {
    plan.runs.iter().chain(&plan.supporting).map(|run| estimate::seconds(run, machine)).sum()
}

pub fn plan(plan: &Plan, machine: &Machine, out: &mut dyn Write) -> io::Result<()> {
    let mut most: BTreeMap<Device, u64> = BTreeMap::new();
    for run in &plan.runs {
        let (id, needed) = (&run.id, memory(run, machine));
        let (count, size) = (counted(run.transfers.len(), "transfer"), Size(total(&needed)).rounded());
        let line = match &run.unmet {
            Some(Unmet::When(reason)) => format!("{:>25}  {id}: {reason}", "skipped"),
            Some(Unmet::Require(reason)) => format!("{:>25}  {id}: {reason}", "will fail"),
            None => format!("{count:>14} {size:>10}  {id}"),
        };
        writeln!(out, "{}", printable(&line))?;
        for (device, bytes) in needed {
            most.entry(device).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
        }
    }
    plan.checks.iter().try_for_each(|check| writeln!(out, "{:>25}  {}", "check", printable(&check.id)))?;
    if !plan.supporting.is_empty() {
        writeln!(
            out,
            "\n{} will also be measured, because the limits of these cases refer to them",
            counted(plan.supporting.len(), "other run")
        )?;
    }
    let runs = plan.runs.iter().filter(|run| run.unmet.is_none()).count();
    let needs = joined(most.iter().map(|(device, bytes)| format!("{} on {device}", Size(*bytes).rounded())), ", ");
    writeln!(
        out,
        "\n{} and {}; memory needed: {}",
        counted(runs, "run"),
        counted(plan.checks.len(), "check"),
        if needs.is_empty() { "none" } else { &needs }
    )?;
    if runs > 0 {
        writeln!(out, "one round takes roughly {}", estimate::in_words(estimated_seconds(plan, machine)))?;
    }
    Ok(())
}

pub fn plan_json(plan: &Plan, machine: &Machine, out: &mut dyn Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Listed<'a> {
        #[serde(flatten)]
        run: &'a Run,
        memory: u64,
    }
    #[derive(Serialize)]
    struct Listing<'a> {
        runs: Vec<Listed<'a>>,
        /// Tests that have no runs on this machine.
        unmet: Vec<&'a Run>,
        checks: &'a [Check],
        estimated_seconds: f64,
    }
    let (runs, unmet): (Vec<&Run>, _) = plan.runs.iter().partition(|run| run.unmet.is_none());
    let runs = runs.into_iter().map(|run| Listed { run, memory: total(&memory(run, machine)) }).collect();
    let estimated_seconds = estimated_seconds(plan, machine);
    serde_json::to_writer(&mut *out, &Listing { runs, unmet, checks: &plan.checks, estimated_seconds })?;
    writeln!(out)
}

/// Each run as a labelled line of a `.cfg` file, which has no place for limits, probes or calls. Options are comments.
pub fn plan_cfg(plan: &Plan, machine: &Machine, out: &mut dyn Write) -> io::Result<()> {
    for run in plan.runs.iter().filter(|run| run.unmet.is_none()) {
        match as_line(&run.transfers) {
            Some(line) => {
                let needed = joined(script::assignments(&script::needed_options(run, machine)), " ");
                if !needed.is_empty() {
                    writeln!(out, "# The next line needs {needed}")?;
                }
                writeln!(out, "## {}\n{line}", printable(&run.id))?
            }
            None => {
                let work = if run.transfers[0].call.is_some() { "a call" } else { "a probe" };
                writeln!(out, "# {} is {work}", printable(&run.id))?
            }
        }
    }
    Ok(())
}

fn gpu_lines(index: usize, gpu: &Gpu) -> Vec<String> {
    let peak = |what: &str, peak: Option<f64>| peak.map(|peak| format!("{what} rated {peak:.0} GB/s"));
    let facts = [
        Some(format!("{} ({}), {} CUs, {}", gpu.name, gpu.arch, gpu.cus, Size(gpu.memory).rounded())),
        gpu.pci.clone(),
        gpu.numa.map(|node| format!("near C{node}")),
        peak("memory", gpu.memory_peak),
        peak("host link", gpu.host_peak),
        gpu.state.pcie.as_ref().map(|path| format!("PCIe at {}", path.trained)),
    ];
    let peers = gpu.peers.iter().map(|peer| match (peer.access, &peer.kind) {
        (false, _) => format!("G{} no access", peer.gpu),
        (true, kind) => {
            format!("G{} {} {}", peer.gpu, kind.as_deref().unwrap_or("link"), counted(peer.hops as usize, "hop"))
        }
    });
    let links = (!gpu.peers.is_empty()).then(|| format!("    links: {}", joined(peers, ", ")));
    [format!("G{index}  {}", joined(facts.into_iter().flatten(), ", "))].into_iter().chain(links).collect()
}

pub fn host_lines(host: &Host) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", host.name, host.cpu)];
    for (index, node) in host.numa_nodes.iter().enumerate() {
        lines.push(format!(
            "C{index}  NUMA node {}, {}, {}",
            node.id,
            counted(node.cores as usize, "core"),
            Size(node.memory).rounded()
        ));
    }
    lines.extend(host.gpus.iter().enumerate().flat_map(|(index, gpu)| gpu_lines(index, gpu)));
    lines.extend(
        host.nics
            .iter()
            .enumerate()
            .map(|(index, nic)| format!("I{index}  {}", joined([&nic.name].into_iter().chain(&nic.pci), ", "))),
    );
    for (index, storage) in host.storage.iter().enumerate() {
        lines.push(format!(
            "S{index}  {}{}",
            storage.path,
            if storage.protected.is_some() { " (read only)" } else { "" }
        ));
    }
    let software = joined(host.software.iter().map(|(name, version)| format!("{name} {version}")), ", ");
    lines.extend((!software.is_empty()).then(|| format!("software: {software}")));
    lines
}

pub fn machine(machine: &Machine) -> Vec<String> {
    let facts = facts::of_machine(machine).into_iter().map(|fact| format!("note: {fact}"));
    machine.hosts.iter().flat_map(host_lines).chain(facts).collect()
}

/// A warning for each host that has some.
pub fn unusable_gpus(found: &[Discovery]) -> impl Iterator<Item = String> {
    let hosts = found.iter().filter(|found| !found.unusable_gpus.is_empty());
    hosts.map(|found| format!("the GPUs at {} cannot be used: {}", joined(&found.unusable_gpus, ", "), found.cause))
}

/// The two tables of `docs/options.md`.
pub fn options(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "| Key | Takes | Default | Bears on | Meaning |\n|---|---|---|---|---|")?;
    for spec in options::ALL {
        let bears = match spec.bears {
            Affects::Nothing => String::new(),
            Affects::Everything => "all".to_owned(),
            Affects::On(letters) => joined(letters.chars(), " "),
            Affects::Pingpong => "pingpong".to_owned(),
            Affects::Search => "search".to_owned(),
            Affects::OnProbe(probe) => probe.to_string(),
        };
        let default = spec.default.map_or(String::new(), |default| spec.kind.spell(default));
        writeln!(out, "| `{}` | {} | {default} | {bears} | {} |", spec.key(), spec.kind, spec.help)?;
    }
    writeln!(out, "\n| TransferBench's variable | Here |\n|---|---|")?;
    options::ELSEWHERE.iter().try_for_each(|(variable, instead)| writeln!(out, "| `{variable}` | {instead} |"))
}
