//! From the keys of a machine file to hosts.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::devices::{Devices, Hosts, replace};
use super::merge::{MachineError, merged, refuse};
use crate::model::machine::{Gpu, Host, Machine, Nic, NumaNode, Peer, Software, Storage};
use crate::model::simulation::Simulation;

const MOST_RANKS: usize = 4096;
const MOST_DEVICES_IN_ALL: usize = 1 << 17;
const MOST_LINKS_IN_ALL: usize = 1 << 21;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MachineFile {
    #[serde(rename = "format")]
    _format: Option<u32>,
    pub like: Option<String>,
    hosts: Option<Hosts>,
    ranks: Option<usize>,
    name: Option<String>,
    cpu: Option<String>,
    pod: Option<String>,
    #[serde(alias = "cpus")]
    numa_nodes: Option<Devices<NumaNode>>,
    gpus: Option<Devices<Gpu>>,
    nics: Option<Devices<Nic>>,
    storage: Option<Devices<Storage>>,
    #[serde(default)]
    software: Software,
    arch: Option<String>,
    cus: Option<u16>,
    xccs: Option<u8>,
    dma_engines: Option<u8>,
    gpu_nic: Option<Vec<u32>>,
    gpu_pci: Option<Vec<String>>,
    /// How many partitions each GPU is split into.
    partitions: Option<Vec<u32>>,
    #[serde(default)]
    link: Vec<LinkTable>,
    /// What every GPU has. This and the next two are only checked here, and merged from what was written.
    #[serde(rename = "every_gpu")]
    _every_gpu: Option<Gpu>,
    #[serde(rename = "every_nic")]
    _every_nic: Option<Nic>,
    #[serde(rename = "simulate")]
    _simulate: Option<Simulation>,
}

/// Links between GPUs, both ways. Of several for one pair, the last holds.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LinkTable {
    /// Absent, every pair.
    pairs: Option<Vec<[u32; 2]>>,
    kind: Option<String>,
    hops: Option<u32>,
    peak: Option<f64>,
    access: Option<bool>,
}

impl MachineFile {
    /// `base` has no host unless the file is `like` another.
    pub fn into_machine(mut self, mut base: Machine, written: &Value) -> Result<Machine, MachineError> {
        let (names, listed) = match self.hosts.take() {
            Some(Hosts::Named(names)) => (names, None),
            Some(Hosts::Listed(hosts)) => (Vec::new(), Some(hosts)),
            None => (Vec::new(), None),
        };
        if !names.is_empty() && (self.name.is_some() || self.ranks.is_some()) {
            return refuse("hosts", "the names in `hosts` take the place of `name` and `ranks`");
        }
        self.ranks = self.ranks.or((!names.is_empty()).then_some(names.len()));
        let has_counts = self.like.is_some()
            || self.ranks.is_some()
            || self.numa_nodes.is_some()
            || self.gpus.is_some()
            || self.nics.is_some();
        if listed.as_ref().map_or(!has_counts, |hosts| hosts.is_empty() || has_counts) {
            let message = "a machine needs either counts such as `gpus = 8` or a `like`, or else a list of `hosts`";
            return refuse("hosts", message);
        }
        if let Some(hosts) = listed {
            return Ok(Machine { hosts });
        }
        let plain = || Host { cpu: "CPU".to_owned(), numa_nodes: vec![NumaNode::default()], ..Host::default() };
        let mut host = base.hosts.pop().unwrap_or_else(plain);
        self.count_devices(&mut host);
        self.describe_gpus(&mut host.gpus, &written["every_gpu"])?;
        for nic in &mut host.nics {
            *nic = merged(nic, &written["every_nic"], "every_nic")?;
        }
        wire(&mut host.gpus, &self.link)?;
        if let Some(counts) = &self.partitions {
            host.gpus = partitioned(&host.gpus, counts)?;
        }
        let ranks = self.ranks.unwrap_or(1);
        let devices = host.numa_nodes.len() + host.gpus.len() + host.nics.len() + host.storage.len();
        let links: usize = host.gpus.iter().map(|gpu| gpu.peers.len()).sum();
        if !(1..=MOST_RANKS).contains(&ranks)
            || ranks * devices > MOST_DEVICES_IN_ALL
            || ranks * links > MOST_LINKS_IN_ALL
        {
            let all = format!("{MOST_DEVICES_IN_ALL} devices and {MOST_LINKS_IN_ALL} links in all");
            return refuse("ranks", format!("the limit is 1 to {MOST_RANKS} ranks, and {all}"));
        }
        (host.name, host.cpu) = (self.name.unwrap_or(host.name), self.cpu.unwrap_or(host.cpu));
        host.pod = self.pod;
        host.software.extend(self.software);
        let mut hosts = vec![host; ranks];
        hosts.iter_mut().zip(names).for_each(|(host, name)| host.name = name);
        Ok(Machine { hosts })
    }

    fn count_devices(&mut self, host: &mut Host) {
        let node = host.numa_nodes.first().cloned().unwrap_or_default();
        let peak = host.nics.first().and_then(|nic| nic.peak);
        let nic = |index, _| Nic { name: format!("nic{index}"), peak, ..Nic::default() };
        let storage = |index, _| Storage { path: format!("storage{index}"), protected: None };
        replace(&mut host.numa_nodes, self.numa_nodes.take(), |id, _| NumaNode { id, ..node });
        replace(&mut host.nics, self.nics.take(), nic);
        replace(&mut host.storage, self.storage.take(), storage);
        let (nodes, nics) = (host.numa_nodes.len() as u32, host.nics.len() as u32);
        let spread_over = |others: u32, index: u32, count: u32| (others > 0).then(|| index * others / count);
        let inherited = host.gpus.len() as u32;
        for (index, gpu) in (0..).zip(&mut host.gpus) {
            gpu.numa = gpu.numa.filter(|node| *node < nodes).or(nodes.checked_sub(1));
            gpu.nic = spread_over(nics, index, inherited);
        }
        let is_counted = !matches!(self.gpus, Some(Devices::Listed(_)));
        let model = host.gpus.first().cloned().unwrap_or(Gpu { generic: true, ..Gpu::default() });
        replace(&mut host.gpus, self.gpus.take(), |index, count| Gpu {
            numa: spread_over(nodes, index, count),
            nic: spread_over(nics, index, count),
            pci: None,
            package: None,
            peers: Vec::new(),
            ..model.clone()
        });
        let count = host.gpus.len() as u32;
        host.gpus.iter_mut().filter(|_| is_counted).for_each(|gpu| gpu.peers.retain(|peer| peer.gpu < count));
    }

    fn describe_gpus(&self, gpus: &mut [Gpu], every_gpu: &Value) -> Result<(), MachineError> {
        let lists = [
            ("gpu_nic", "NIC", self.gpu_nic.as_ref().map(Vec::len)),
            ("gpu_pci", "address", self.gpu_pci.as_ref().map(Vec::len)),
        ];
        if let Some((key, noun, _)) =
            lists.iter().find(|(.., length)| length.is_some_and(|length| length != gpus.len()))
        {
            return refuse(key, format!("`{key}` must name one {noun} for each GPU"));
        }
        if every_gpu.get("peers").is_some() {
            return refuse("peers", "GPUs have different peers, so `every_gpu` takes none; use `[[link]]`");
        }
        for (index, gpu) in gpus.iter_mut().enumerate() {
            gpu.generic &= self.cus.is_none() && every_gpu.get("cus").is_none();
            *gpu = merged(gpu, every_gpu, "every_gpu")?;
            gpu.arch = self.arch.clone().unwrap_or(std::mem::take(&mut gpu.arch));
            gpu.cus = self.cus.map_or(gpu.cus, u32::from);
            gpu.xccs = self.xccs.map_or(gpu.xccs, u32::from);
            gpu.dma_engines = self.dma_engines.map_or(gpu.dma_engines, u32::from);
            gpu.nic = self.gpu_nic.as_ref().map(|nearest| nearest[index]).or(gpu.nic);
            gpu.pci = self.gpu_pci.as_ref().map(|addresses| addresses[index].clone()).or(gpu.pci.take());
        }
        Ok(())
    }
}

/// Each partition is wired as its GPU was, and directly to the other partitions of that GPU.
fn partitioned(gpus: &[Gpu], counts: &[u32]) -> Result<Vec<Gpu>, MachineError> {
    if counts.len() != gpus.len() || gpus.len() > 128 || counts.iter().any(|count| !(1..=8).contains(count)) {
        return refuse("partitions", "`partitions` must give 1 to 8 for each of at most 128 GPUs");
    }
    let parts: Vec<(u32, u32)> =
        (0..).zip(counts).flat_map(|(package, count)| (0..*count).map(move |part| (package, part))).collect();
    let partitions = (0..).zip(&parts).map(|(index, &(package, part))| {
        let whole = &gpus[package as usize];
        let peers = (0..).zip(&parts).filter(|(other, _)| *other != index).filter_map(|(gpu, &(far, _))| {
            let inner = || Peer { gpu, kind: Some("xgmi".to_owned()), hops: 1, peak: None, access: true };
            let outer = whole.peers.iter().find(|peer| peer.gpu == far).map(|peer| Peer { gpu, ..peer.clone() });
            if far == package { Some(inner()) } else { outer }
        });
        let pci = whole.pci.as_ref().and_then(|address| Some(format!("{}.{part}", address.rsplit_once('.')?.0)));
        Gpu { package: Some(package), pci, peers: peers.collect(), ..whole.clone() }
    });
    Ok(partitions.collect())
}

fn wire(gpus: &mut [Gpu], links: &[LinkTable]) -> Result<(), MachineError> {
    let count = gpus.len() as u32;
    let (mut of_all, mut of_pair) = (None, HashMap::new());
    for link in links {
        let Some(pairs) = &link.pairs else {
            (of_all, of_pair) = (Some(link), HashMap::new());
            continue;
        };
        if let Some([a, b]) = pairs.iter().find(|[a, b]| a == b || *a.max(b) >= count) {
            return refuse("pairs", format!("[{a}, {b}] is no pair of this machine's GPUs"));
        }
        of_pair.extend(pairs.iter().flat_map(|&[a, b]| [((a, b), link), ((b, a), link)]));
    }
    for (index, gpu) in (0..).zip(gpus).filter(|_| !links.is_empty()) {
        let mut before: HashMap<u32, Peer> = gpu.peers.drain(..).map(|peer| (peer.gpu, peer)).collect();
        gpu.peers.extend((0..count).filter(|other| *other != index).filter_map(|other| {
            let Some(LinkTable { kind, hops, peak, access, .. }) = of_pair.get(&(index, other)).copied().or(of_all)
            else {
                return before.remove(&other);
            };
            let (hops, access) = (hops.unwrap_or(1), access.unwrap_or(true));
            Some(Peer { gpu: other, kind: kind.clone(), hops, peak: *peak, access })
        }));
    }
    Ok(())
}
