//! The machine, as TransferBench shows it when given no argument.

use itertools::Itertools;

use super::ABSENT;
use crate::legacy::console::Console;
use crate::legacy::table::TextTable;
use crate::model::machine::{Gpu, Host, Machine};
use crate::model::{counted, joined};

fn known(value: Option<impl ToString>) -> String {
    value.map_or(ABSENT.to_owned(), |value| value.to_string())
}

/// Ranks that would look alike are shown once.
pub fn topology(console: &Console, machine: &Machine) {
    let mut groups: Vec<(Vec<String>, &Host)> = Vec::new();
    for (rank, host) in machine.hosts.iter().enumerate() {
        let name = format!("{rank} {}", host.name).trim_end().to_owned();
        let cores = |host: &Host| host.numa_nodes.iter().map(|node| node.cores).collect_vec();
        let nics = |host: &Host| host.nics.iter().map(|nic| (nic.name.clone(), nic.numa)).collect_vec();
        let gpus = |host: &Host| {
            host.gpus.iter().map(|gpu| (gpu.arch.clone(), gpu.cus, gpu.numa, gpu.nic, gpu.peers.clone())).collect_vec()
        };
        match groups
            .iter_mut()
            .find(|(_, like)| cores(like) == cores(host) && nics(like) == nics(host) && gpus(like) == gpus(host))
        {
            Some((names, _)) => names.push(name),
            None => groups.push((vec![name], host)),
        }
    }
    for (names, host) in groups {
        console.line("");
        if machine.hosts.len() > 1 {
            console.line(&format!("Ranks: {}", names.join(", ")));
        }
        print_host(console, host);
    }
}

fn print_host(console: &Console, host: &Host) {
    let counts = [(host.numa_nodes.len(), "NUMA node"), (host.gpus.len(), "GPU"), (host.nics.len(), "NIC")];
    console.line(&format!("Detected topology: {}", joined(counts.map(|(count, noun)| counted(count, noun)), ", ")));
    let gpus_near = |is_near: &dyn Fn(&Gpu) -> bool| host.gpus.iter().positions(is_near).join(" ");
    if !host.nics.is_empty() {
        let mut table = TextTable::gridded(["NIC", "Device Name", "PCIe Bus ID", "NUMA", "Closest GPU(s)"]);
        for (index, nic) in (0..).zip(&host.nics) {
            let gpus = gpus_near(&|gpu| gpu.nic == Some(index));
            table.row([format!("NIC {index:02}"), nic.name.clone(), known(nic.pci.as_ref()), known(nic.numa), gpus]);
        }
        table.print(console);
    }
    let mut table = TextTable::gridded(["NUMA", "#Cpus", "Closest GPU(s)"]);
    for (index, node) in (0..).zip(&host.numa_nodes) {
        table.row([
            format!("NUMA {index:02} ({:02})", node.id),
            node.cores.to_string(),
            gpus_near(&|gpu| gpu.numa == Some(index)),
        ]);
    }
    table.print(console);
    if !host.gpus.is_empty() {
        gpu_table(&host.gpus).print(console);
    }
    for (index, storage) in host.storage.iter().enumerate() {
        let protected = if storage.protected.is_some() { " (read only)" } else { "" };
        console.line(&format!("Storage {index} (S{index}): {}{protected}", storage.path));
    }
}

fn gpu_table(gpus: &[Gpu]) -> TextTable {
    let names = (0..gpus.len()).map(|index| format!("GPU {index:02}"));
    let facts = ["Arch", "PCIe Bus ID", "#CUs", "NUMA", "#DMA", "#XCC", "NIC"].map(String::from);
    let mut table = TextTable::gridded([String::new()].into_iter().chain(names.clone()).chain(facts));
    for ((index, gpu), name) in (0..).zip(gpus).zip(names) {
        let links = (0..gpus.len() as u32).map(|other| match gpu.peers.iter().find(|peer| peer.gpu == other) {
            _ if other == index => ABSENT.to_owned(),
            Some(peer) if !peer.access => "none".to_owned(),
            Some(peer) => format!("{}-{}", peer.kind.as_deref().unwrap_or("link").to_uppercase(), peer.hops),
            None => "LINK-1".to_owned(),
        });
        let numbers = [Some(gpu.cus), gpu.numa, Some(gpu.dma_engines), Some(gpu.xccs), gpu.nic].map(known);
        table.row([name].into_iter().chain(links).chain([gpu.arch.clone(), known(gpu.pci.as_ref())]).chain(numbers));
    }
    table
}
