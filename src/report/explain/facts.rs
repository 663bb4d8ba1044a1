//! What was read from the host that could slow a transfer, and which transfers it could slow.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::remarks::NOTABLE_CORES;
use crate::model::attempt::Conditions;
use crate::model::link::{Link, LinkClass};
use crate::model::location::{Device, DeviceKind, ExecutorKind};
use crate::model::machine::{Gpu, Host, Machine, Peer};
use crate::model::rails::Rails;
use crate::model::transfer::Transfer;
use crate::model::{counted, joined_briefly};
use crate::record::RecordedRun;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FactSubject {
    Link(Link),
    /// Whatever crosses a GPU's PCIe link.
    Pcie(Device),
    /// Whatever a device executes, or holds in its memory.
    Work(Device),
    /// Whatever touches a device.
    Device(Device),
}

/// One thing that is so of some devices or links.
pub struct Fact {
    subjects: BTreeSet<FactSubject>,
    text: String,
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.subjects.iter().map(|subject| match subject {
            FactSubject::Link(link) => link.to_string(),
            FactSubject::Pcie(device) | FactSubject::Work(device) | FactSubject::Device(device) => device.to_string(),
        });
        write!(f, "{}: {}", joined_briefly(names, ", "), self.text)
    }
}

impl Fact {
    pub fn new(subject: FactSubject, text: String) -> Self {
        Self { subjects: [subject].into(), text }
    }

    pub fn bears_on(&self, transfer: &Transfer, machine: &Machine) -> bool {
        let touched = machine.links(transfer).into_iter().flat_map(|link| {
            let is_pcie = match link.class() {
                LinkClass::Peer => machine.peer(link).is_some_and(|peer| peer.kind.as_deref() == Some("pcie")),
                LinkClass::Local | LinkClass::Cpu => false,
                _ => true,
            };
            let pcie = [link.from, link.to].map(|end| is_pcie.then_some(FactSubject::Pcie(end)));
            let holder = (link.from == link.to).then_some(FactSubject::Work(link.from));
            let plain = [FactSubject::Link(link), FactSubject::Device(link.from), FactSubject::Device(link.to)];
            plain.into_iter().chain(pcie.into_iter().flatten()).chain(holder)
        });
        touched.chain([FactSubject::Work(transfer.route.exe.device())]).any(|subject| self.subjects.contains(&subject))
    }
}

/// Those of the fewest devices come first, since they tell the most.
pub fn of_machine(machine: &Machine) -> Vec<Fact> {
    let (mut found, rails) = (BTreeMap::<String, BTreeSet<FactSubject>>::new(), Rails::of(machine));
    for (rank, host) in (0..).zip(&machine.hosts) {
        let device = |kind, index| Device { rank: machine.rank(rank), kind, index };
        let mut add = |subject, text: String| found.entry(text).or_default().extend([subject]);
        for (index, gpu) in (0..).zip(&host.gpus) {
            of_gpu(gpu, device(DeviceKind::Gpu, index), host, &mut add);
        }
        for (from, peer, text) in odd_links(host) {
            add(
                FactSubject::Link(Link { from: device(DeviceKind::Gpu, from), to: device(DeviceKind::Gpu, peer.gpu) }),
                text,
            );
        }
        for (index, cap) in (0..).zip(&host.numa_nodes).filter_map(|(index, node)| Some((index, node.clock_cap_mhz?))) {
            let text = format!("its cores are capped at {} of {} MHz", cap.set, cap.default);
            add(FactSubject::Work(device(DeviceKind::NumaNode, index)), text);
        }
        for (nic, found) in (0..).map(|index| device(DeviceKind::Nic, index)).zip(&host.nics) {
            if found.down {
                add(FactSubject::Device(nic), "no port is active".to_owned());
            } else if let Some((own, usual)) = found.peak.zip(rails.peak(nic)).filter(|(own, usual)| own < usual) {
                add(FactSubject::Device(nic), format!("it is rated at {own} GB/s, and NICs like it at {usual}"));
            }
        }
    }
    let mut facts: Vec<Fact> = found.into_iter().map(|(text, subjects)| Fact { subjects, text }).collect();
    facts.sort_by_key(|fact| (fact.subjects.len(), fact.subjects.first().copied()));
    facts
}

fn of_gpu(gpu: &Gpu, device: Device, host: &Host, add: &mut impl FnMut(FactSubject, String)) {
    let (state, pcie, work) = (&gpu.state, FactSubject::Pcie(device), FactSubject::Work(device));
    if let Some(path) = state.pcie.as_ref().filter(|path| path.trained.peak() < path.capable.peak()) {
        let bridge = if gpu.pci.as_ref() == Some(&path.at) { String::new() } else { format!(" at {}", path.at) };
        // Lanes do not come back under load, but speed can.
        let doubt = if path.trained.lanes < path.capable.lanes { "" } else { "; some GPUs slow it only while idle" };
        add(pcie, format!("its PCIe link{bridge} trained to {}, and can do {}{doubt}", path.trained, path.capable));
    }
    if let Some((lanes, path)) = state.card_lanes.zip(state.pcie.as_ref()) {
        add(pcie, format!("it is a x{lanes} card in a slot that is wired for x{}", path.capable.lanes));
    }
    if let Some(node) = state.unusable_numa_node {
        let text = format!(
            "this process may not use its NUMA node {node}, so it is measured with far host memory; widen the cpuset"
        );
        add(pcie, text);
    } else if gpu.numa.is_none() && host.numa_nodes.len() > 1 && gpu.pci.is_some() {
        add(pcie, "its NUMA node is unknown, so host memory may be far from it".to_owned());
    }
    for (kind, mode, whole) in
        [("compute", &state.compute_partition, "SPX"), ("memory", &state.memory_partition, "NPS1")]
    {
        if let Some(mode) = mode.as_ref().filter(|mode| *mode != whole) {
            add(FactSubject::Device(device), format!("its {kind} partition mode is {mode}, not {whole}"));
        }
    }
    if let Some(level) =
        state.performance_level.as_ref().filter(|level| !["auto", "high", "profile_peak"].contains(&level.as_str()))
    {
        add(work, format!("its performance level is `{level}`, which can cap its clocks"));
    }
    type ReadClock = fn(&Gpu) -> Option<u32>;
    for (name, clock) in [("core", (|gpu| gpu.state.core_mhz) as ReadClock), ("memory", |gpu| gpu.state.memory_mhz)] {
        let highest = host
            .gpus
            .iter()
            .filter(|other| (&other.arch, &other.pci_id) == (&gpu.arch, &gpu.pci_id))
            .filter_map(clock)
            .max();
        // The list of levels holds the present clock too, which can be a little over the top one.
        if let Some((cap, highest)) = clock(gpu).zip(highest).filter(|(cap, highest)| *cap < highest - highest / 20) {
            add(work, format!("its {name} clock is capped at {cap} MHz, where others reach {highest}"));
        }
    }
    if let Some(cap) = state.power_cap_watts {
        add(work, format!("its power is capped at {} of {} W", cap.set, cap.default));
    }
}

/// The links that differ from how nearly all pairs of the host are wired.
fn odd_links(host: &Host) -> Vec<(u32, &Peer, String)> {
    let Some(usual) = host.usual_link().filter(|usual| usual.kind.is_some()) else { return Vec::new() };
    let odd = host.links_between_packages().filter_map(|(index, peer)| {
        let text = if peer.hops > 1 || peer.kind != usual.kind {
            let way = peer.kind.as_ref().map_or(String::new(), |kind| format!(" over {kind}"));
            format!(
                "the direct {} link that other pairs have is missing; data takes {}{way}",
                if usual.kind.as_deref() == Some("xgmi") { "xGMI" } else { "NVLink" },
                counted(peer.hops as usize, "hop")
            )
        } else {
            let (peak, best) = peer.peak.zip(usual.peak).filter(|(peak, best)| peak < best)?;
            format!("the driver rates it at {peak} GB/s, and other links at {best}")
        };
        Some((index, peer, text))
    });
    odd.collect()
}

/// What was so of one transfer while it was measured.
pub fn of_transfer(recorded: &RecordedRun, transfer: &Transfer, machine: &Machine) -> Vec<String> {
    let was = |is_so: fn(&Conditions) -> bool| recorded.attempts.iter().any(|attempt| is_so(&attempt.conditions));
    let on_cpu = transfer.route.exe.kind == ExecutorKind::Cpu;
    let conditions = [
        (transfer.uses_gpu() && was(|then| then.gpu_processes > Some(0)), "another process was using a GPU of the run"),
        (on_cpu && was(|then| then.other_cores >= Some(NOTABLE_CORES)), "other work was running on the host's cores"),
        (on_cpu && was(|then| then.throttled_ms > Some(0.0)), "the cgroup's CPU quota held the worker back"),
    ];
    let far_memory =
        machine.links(transfer).into_iter().filter(|link| link.class() == LinkClass::Host).filter_map(|link| {
            let (gpu, node) =
                if link.from.kind == DeviceKind::Gpu { (link.from, link.to) } else { (link.to, link.from) };
            let near = Device { index: machine.gpu(gpu)?.numa?, ..node };
            (near != node && gpu.rank == node.rank)
                .then(|| format!("the host memory is on {node}, but {gpu} is attached to {near}"))
        });
    let seen = conditions.into_iter().filter(|(is_so, _)| *is_so).map(|(_, text)| text.to_owned());
    seen.chain(far_memory).collect::<BTreeSet<_>>().into_iter().collect()
}
