//! The machine, as TransferBench shows it when given no argument.

use itertools::Itertools;

use super::ABSENT;
use crate::legacy::console::Console;
use crate::model::machine::{Gpu, Host, Machine};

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

/// The topology's tables have no frame, and `|` between their columns. The first `headings` rows stand above a rule.
fn print_table(console: &Console, headings: usize, rows: &[Vec<String>], is_csv: bool) {
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(String::len).max().unwrap_or(0);
    let widths = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect_vec();
    console.line("");
    for (at, row) in rows.iter().enumerate() {
        if at == headings {
            console.prose(&widths.iter().map(|width| "-".repeat(width + 2)).join("+"));
        }
        let mut cells = row.iter().zip(&widths).map(|(cell, width)| format!(" {cell:<width$} "));
        console.line(&cells.join(if is_csv { "," } else { "|" }));
    }
}

fn heading<const N: usize>(names: [&str; N]) -> Vec<String> {
    names.map(String::from).to_vec()
}

fn print_host(console: &Console, host: &Host) {
    let (is_csv, [cpus, gpus, nics]) =
        (console.style.is_csv, [host.numa_nodes.len(), host.gpus.len(), host.nics.len()]);
    if is_csv {
        console.lines(&format!("NumCpus,{cpus}\nNumGpus,{gpus}\nNumNics,{nics}"));
    } else {
        console.title("Detected Topology:");
        console.lines(&format!(
            "  {cpus} configured CPU NUMA node(s)\n  {gpus} GPU device(s)\n  {nics} Supported NIC device(s)"
        ));
    }
    let gpus_near = |is_near: &dyn Fn(&Gpu) -> bool, between| host.gpus.iter().positions(is_near).join(between);
    let mut rows = vec![heading(["", "#Cpus", "Closest GPU(s)"])];
    rows.extend((0..).zip(&host.numa_nodes).map(|(index, node)| {
        let near = gpus_near(&|gpu| gpu.numa == Some(index), " ");
        vec![format!("NUMA {index:02} ({:02})", node.id), node.cores.to_string(), near]
    }));
    print_table(console, 1, &rows, is_csv);
    if nics > 0 {
        let mut rows =
            vec![heading(["NIC", "Device Name", "Active", "PCIe Bus ID", "NUMA", "Closest GPU(s)", "Link Layer"])];
        rows.extend((0..).zip(&host.nics).map(|(index, nic): (u32, _)| {
            let active = if nic.down { "No" } else { "Yes" }.to_owned();
            let (pci, link_layer) = (known(nic.pci.as_ref()), known(nic.link_layer.as_ref()));
            let near = gpus_near(&|gpu| gpu.nic == Some(index), ",");
            vec![index.to_string(), nic.name.clone(), active, pci, known(nic.numa), near, link_layer]
        }));
        // A cell holds commas, so TransferBench keeps the bars of this table in CSV.
        print_table(console, 1, &rows, false);
    }
    if gpus > 0 {
        print_table(console, 2 - usize::from(is_csv), &gpu_rows(&host.gpus)[usize::from(is_csv)..], is_csv);
    }
    for (index, storage) in host.storage.iter().enumerate() {
        let protected = if storage.protected.is_some() { " (read only)" } else { "" };
        console.line(&format!("Storage {index} (S{index}): {}{protected}", storage.path));
    }
}

/// Two rows of headings, of which the first has the architectures, and a row for each GPU.
fn gpu_rows(gpus: &[Gpu]) -> Vec<Vec<String>> {
    let names = (0..gpus.len()).map(|index| format!("GPU {index:02}"));
    let facts = heading(["PCIe Bus ID", "#CUs", "NUMA", "#DMA", "#XCC", "NIC"]);
    let mut rows = vec![
        [String::new()].into_iter().chain(gpus.iter().map(|gpu| gpu.arch.clone())).chain([String::new()]).collect(),
        [String::new()].into_iter().chain(names.clone()).chain(facts).collect(),
    ];
    for ((index, gpu), name) in (0..).zip(gpus).zip(names) {
        let links = (0..gpus.len() as u32).map(|other| match gpu.peers.iter().find(|peer| peer.gpu == other) {
            _ if other == index => ABSENT.to_owned(),
            Some(peer) if !peer.access => "none".to_owned(),
            Some(peer) => format!("{}-{}", peer.kind.as_deref().unwrap_or("link").to_uppercase(), peer.hops),
            None => "LINK-1".to_owned(),
        });
        let numbers = [Some(gpu.cus), gpu.numa, Some(gpu.dma_engines), Some(gpu.xccs), gpu.nic].map(known);
        rows.push([name].into_iter().chain(links).chain([known(gpu.pci.as_ref())]).chain(numbers).collect());
    }
    rows
}
