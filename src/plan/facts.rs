//! What templates see of the machine.

use std::collections::HashSet;
use std::sync::Arc;

use minijinja::value::{Serde, ValueKind};
use minijinja::{State, Value};

use crate::model::joined;
use crate::model::link::Link;
use crate::model::location::Device;
use crate::model::machine::{Gpu, Host, Machine, NumaNode, Peer};
use crate::model::units::parse_rate;
use crate::scenario::{Bindings, invalid, text_of, unless_none};

/// Each costs about as much as this many steps of a template.
const FUEL_PER_SHARE: u64 = 10;

/// Facts that a variable may hide, because scenarios could use these names before the facts existed.
pub fn may_be_shadowed(name: &str) -> bool {
    matches!(name, "node" | "nic" | "disk" | "no_access" | "packages" | "mesh" | "share_of" | "cpu" | "fabric")
}

/// The facts of rank 0's host.
pub fn facts(machine: &Machine) -> Bindings {
    let nowhere = Host::default();
    let host = machine.hosts.first().unwrap_or(&nowhere);
    let mut scope = Bindings::default();
    scope.define("ranks", machine.hosts.len().into());
    scope.define("cpu", host.cpu.as_str().into());
    scope.define("numa_nodes", host.numa_nodes.len().into());
    scope.define("cores", host.numa_nodes.iter().map(|node| u64::from(node.cores)).sum::<u64>().into());
    scope.define("memory", host.numa_nodes.iter().fold(0u64, |sum, node| sum.saturating_add(node.memory)).into());
    scope.define("gpus", host.gpus.len().into());
    scope.define("packages", host.packages().into());
    scope.define("mesh", host.is_mesh().into());
    scope.define("share_of", Value::from_function(share_of));
    scope.define("nics", host.nics.len().into());
    scope.define("storage", host.storage.len().into());
    let gpus = host.gpus.iter().zip(neighbours(host)).map(|(gpu, neighbours)| gpu_facts(gpu, neighbours));
    scope.define("gpu", gpus.collect::<Vec<_>>().into());
    let cut_off = host.gpus.iter().enumerate().flat_map(|(from, gpu)| {
        gpu.peers.iter().filter(|peer| !peer.access).map(move |peer| format!("G{from}->G{}", peer.gpu))
    });
    scope.define("no_access", joined(cut_off, ", ").into());
    let node_facts = |node: &NumaNode| Value::from_pairs([("cores", u64::from(node.cores)), ("memory", node.memory)]);
    scope.define("node", host.numa_nodes.iter().map(node_facts).collect::<Vec<_>>().into());
    scope.define("nic", (0..host.nics.len()).map(|index| nic_facts(host, index)).collect::<Vec<_>>().into());
    scope.define("fabric", super::rail_facts::of(machine));
    let disks = host.storage.iter().map(|disk| known([("protected", Some(disk.protected.is_some().into()))]));
    scope.define("disk", disks.collect::<Vec<_>>().into());
    let machine = Arc::new(machine.clone());
    scope.define("link", Value::from_function(move |from: Value, to: Value| link_facts(&machine, &from, &to)));
    scope
}

/// `percent` of a rate, or of each in a list or table. Where there is no rate, or `percent` is 0, it gives
/// `otherwise`, which is "none" unless it is stated.
fn share_of(state: &State, rate: Value, percent: f64, otherwise: Option<Value>) -> Result<Value, minijinja::Error> {
    state.consume_fuel(FUEL_PER_SHARE)?;
    let each = |item: Value| share_of(state, item, percent, otherwise.clone());
    match rate.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            return Ok(rate.try_iter()?.map(each).collect::<Result<Vec<_>, _>>()?.into());
        }
        ValueKind::Map => {
            let pairs = rate.try_iter()?.map(|key| Ok((key.clone(), each(rate.get_item(&key)?)?)));
            return Ok(Value::from_pairs(pairs.collect::<Result<Vec<_>, minijinja::Error>>()?));
        }
        _ => {}
    }
    let text = if rate.is_undefined() { "none".to_owned() } else { rate.to_string() };
    let whole = unless_none(&text, parse_rate).map_err(invalid)?.unwrap_or(0.0);
    // Rounding keeps 97% of 45 from being shown as 43.650000000000006.
    let share = (whole * percent * 1e4).round() / 1e6;
    Ok(if share > 0.0 { share.into() } else { otherwise.unwrap_or("none".into()) })
}

/// What is not known stays undefined.
fn known<const N: usize>(pairs: [(&str, Option<Value>); N]) -> Value {
    Value::from_pairs(pairs.into_iter().filter_map(|(name, value)| Some((name, value?))))
}

/// For each GPU, how many others are one hop away with access both ways.
fn neighbours(host: &Host) -> Vec<usize> {
    let mut distant = vec![HashSet::new(); host.gpus.len()];
    for (index, gpu) in host.gpus.iter().enumerate() {
        let apart = gpu.peers.iter().filter(|peer| !peer.access || peer.hops > 1).map(|peer| peer.gpu as usize);
        for other in apart.filter(|other| *other < host.gpus.len() && *other != index) {
            distant[index].insert(other);
            distant[other].insert(index);
        }
    }
    distant.iter().map(|distant| host.gpus.len() - 1 - distant.len()).collect()
}

fn gpu_facts(gpu: &Gpu, neighbours: usize) -> Value {
    known([
        ("name", Some(gpu.name.as_str().into())),
        ("arch", Some(gpu.arch.as_str().into())),
        ("pci_id", gpu.pci_id.as_deref().map(Value::from)),
        ("package", gpu.package.map(Value::from)),
        ("cus", Some(gpu.cus.into())),
        ("xccs", Some(gpu.xccs.into())),
        ("dma_engines", Some(gpu.dma_engines.into())),
        ("numa", gpu.numa.map(Value::from)),
        ("nic", gpu.nic.map(Value::from)),
        ("memory", Some(gpu.memory.into())),
        ("shared_memory", Some(gpu.shared_memory.into())),
        ("neighbours", Some(neighbours.into())),
        ("partition", gpu.state.compute_partition.as_deref().map(Value::from)),
        ("memory_partition", gpu.state.memory_partition.as_deref().map(Value::from)),
        ("lacks", Some(Value::from(Serde(&gpu.lacks)))),
        ("generic", Some(gpu.generic.into())),
        ("has_uncached_memory", Some(gpu.has_uncached_memory().into())),
    ])
}

fn nic_facts(host: &Host, index: usize) -> Value {
    let nic = &host.nics[index];
    let served = host.gpus.iter().position(|gpu| gpu.nic == Some(index as u32));
    let gpu = served.or_else(|| host.gpus.iter().position(|gpu| gpu.numa.is_some() && gpu.numa == nic.numa));
    known([
        ("name", Some(nic.name.as_str().into())),
        ("numa", host.nic_node(index).map(Value::from)),
        ("peak", nic.peak.map(Value::from)),
        ("gpu", gpu.map(Value::from)),
        ("down", Some(nic.down.into())),
        ("usable", Some(nic.is_usable().into())),
        ("link_layer", nic.link_layer.as_deref().map(Value::from)),
    ])
}

/// Each end is a device such as `"G0"` or `"C1"`, or the number of a GPU.
fn link_facts(machine: &Machine, from: &Value, to: &Value) -> Result<Value, minijinja::Error> {
    let device = |end: &Value| {
        let name = text_of(end, None).map_err(invalid)?;
        let name = if end.is_integer() { format!("G{name}") } else { name };
        let device: Device = name.parse().map_err(invalid)?;
        if !machine.has(device) {
            return Err(invalid(format!("this machine has no {device}")));
        }
        Ok(Device { rank: machine.rank(device.rank.number() as u32), ..device })
    };
    let link = Link { from: device(from)?, to: device(to)? };
    let rating = machine.rating(link);
    Ok(known([
        ("class", Some(link.class().to_string().into())),
        ("kind", machine.peer(link).and_then(|peer| peer.kind.as_deref()).map(Value::from)),
        ("direct", Some(machine.peer(link).is_none_or(Peer::is_direct).into())),
        ("hops", Some(rating.hops.into())),
        ("peak", rating.peak.map(Value::from)),
        ("pcie_peak", machine.pcie_peak(link).map(Value::from)),
        ("access", Some(machine.has_access(link).into())),
    ]))
}
