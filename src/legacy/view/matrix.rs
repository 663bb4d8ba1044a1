//! A figure for each pair of devices, gathered from any number of runs.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::ranked::{self, NicMemories, RankedMatrix, local_label, nic_name, rank_label};
use super::{ABSENT, destination_executes, devices, engine, label, pair, shown};
use crate::legacy::console::Console;
use crate::legacy::measurement::{Measurement, deviation};
use crate::legacy::planned::Planned;
use crate::legacy::remarks;
use crate::legacy::session::Session;
use crate::legacy::table::TextTable;
use crate::model::case::Run;
use crate::model::link::Link;
use crate::model::location::{Device, DeviceKind};
use crate::model::options::SHOW_ITERATIONS;
use crate::report::progress;
use crate::stats;

const EXTREMES_SHOWN: usize = 10;

/// One figure for each pair. A device's row has a line from each layer, which ends in the layer's mark.
struct Layer {
    mark: &'static str,
    cells: BTreeMap<Link, f64>,
}

impl Layer {
    fn new(mark: &'static str) -> Self {
        Self { mark, cells: BTreeMap::new() }
    }

    fn shown(&self, link: Link) -> String {
        shown(self.cells.get(&link).copied(), 2)
    }
}

fn print_matrix(
    console: &Console,
    corner: &str,
    devices: &[Device],
    marks: &[&str],
    cell: impl Fn(usize, Link) -> String,
) {
    let widest = devices.iter().map(|device| label(*device).len()).max().unwrap_or(0);
    let (first_width, width) = ((widest + 6).max(corner.len() + 1), (widest + 3).max(10));
    // GPUs stand a little apart from NUMA nodes.
    let width_at = |at: usize| width + if at > 0 && devices[at - 1].kind != devices[at].kind { 3 } else { 0 };
    let print_line = |first: String, cell: &dyn Fn(Device) -> String| {
        let cells = devices.iter().enumerate().map(|(at, to)| format!("{:>1$}", cell(*to), width_at(at)));
        console.cells([format!("{first:>first_width$}")].into_iter().chain(cells));
    };
    print_line(corner.to_owned(), &label);
    for (at, from) in devices.iter().copied().enumerate() {
        if at > 0 && (marks.len() > 1 || devices[at - 1].kind != from.kind) {
            console.line("");
        }
        for (layer, mark) in marks.iter().enumerate() {
            let first = if mark.is_empty() { label(from) } else { format!("{} {mark}", label(from)) };
            print_line(first, &|to| cell(layer, Link { from, to }));
        }
    }
}

fn print_pod_matrix(console: &Console, corner: &str, gpus: &[Device], layers: &[Layer]) {
    let mut matrix = RankedMatrix::new(gpus, &[corner, ""], 1, &[]);
    matrix.table.rule();
    matrix.heading(&["", "Mem Device"], local_label, &[]);
    for (from, layer) in gpus.iter().copied().cartesian_product(layers) {
        let name = if layers.len() > 1 { format!("{} {}", local_label(from), layer.mark) } else { local_label(from) };
        matrix.row(from, [name].into_iter().chain(gpus.iter().map(|to| layer.shown(Link { from, to: *to }))));
    }
    matrix.table.print(console);
}

fn print_pod_list(console: &Console, gpus: &[Device], layers: &[Layer]) {
    let direction = |text: &str| (layers.len() > 1).then(|| text.to_owned());
    let line = |from: [String; 2], mark, to: [String; 2], rate: String| {
        from.into_iter().chain(direction(mark)).chain(to).chain([rate]).collect_vec()
    };
    let names = |side: &str| ["Rank", "MEM"].map(|name| format!("{side} {name}"));
    let heading = line(names("SRC"), "Dir", names("DST"), "bw (GB/s)".to_owned());
    let mut table = TextTable::framed(&heading, [heading.len() - 3, heading.len() - 1]);
    let end = |gpu| [rank_label(gpu), local_label(gpu)];
    for from in gpus.iter().copied() {
        table.rule();
        for (to, layer) in gpus.iter().copied().cartesian_product(layers) {
            table.row(line(end(from), layer.mark, end(to), layer.shown(Link { from, to })));
        }
    }
    table.print(console);
}

fn print_nic_pairs(session: &Session<'_>, planned: &Planned, layer: &Layer) {
    let (console, machine) = (session.console, session.machine);
    let (nics, memories) =
        (devices(machine, DeviceKind::Nic, planned.count("nics")), NicMemories::of(machine, planned));
    if !planned.is_on("output_format") {
        let heading = ["SRC Rank", "SRC NIC", "SRC MEM", "DST Rank", "DST NIC", "DST MEM", "bw (GB/s)"];
        let mut table = TextTable::framed(heading, [3, 6]);
        let end = |nic, memory: &String| [rank_label(nic), nic_name(machine, nic), memory.clone()];
        for link @ &Link { from, to } in layer.cells.keys() {
            let ends = [end(from, &memories.sources[&from]), end(to, &memories.destinations[&to])].concat();
            table.row(ends.into_iter().chain([layer.shown(*link)]));
        }
        return table.print(console);
    }
    let mut matrix = RankedMatrix::new(&nics, &[one_way_corner(planned), "", ""], 1, &[]);
    matrix.table.rule();
    matrix.heading(&["", "NIC Device", ""], |nic| nic_name(machine, nic), &[]);
    matrix.heading(&["", "", "Mem Device"], |nic| memories.destinations[&nic].clone(), &[]);
    for from in nics.iter().copied() {
        let rates = nics.iter().map(|to| layer.shown(Link { from, to: *to }));
        matrix.row(from, [nic_name(machine, from), memories.sources[&from].clone()].into_iter().chain(rates));
    }
    matrix.table.print(console);
}

fn one_way_corner(planned: &Planned) -> &'static str {
    if destination_executes(planned) { "SRC\\EXE+DST" } else { "SRC+EXE\\DST" }
}

/// The mean rate, and the least, the most and the deviation of the iterations.
fn rates(measurement: &Measurement, position: usize) -> [f64; 4] {
    let (mean, iterations) = (measurement.figure(position), measurement.iterations(position));
    [mean, stats::min(&iterations), stats::max(&iterations), deviation(&iterations, mean)]
}

/// Each of `ways` transfers in a row belongs to the same pair: out, and then back.
fn measure_layers(session: &mut Session<'_>, planned: &Planned, runs: &[Run], ways: usize) -> Result<Vec<Layer>> {
    let per_way = if runs[0].options.is_on(SHOW_ITERATIONS) { 4 } else { 1 };
    let marks =
        [" ->", "<- "].into_iter().take(ways).flat_map(|way| [way, "min", "max", " sd"].into_iter().take(per_way));
    let (mut layers, mut sums) = (marks.map(Layer::new).collect_vec(), Layer::new("<->"));
    for run in runs {
        let measurement = session.measure(run)?;
        for position in 0..run.transfers.len() {
            let link = pair(session.machine, planned, &run.transfers[position / ways * ways]);
            for (layer, rate) in
                layers[position % ways * per_way..][..per_way].iter_mut().zip(rates(&measurement, position))
            {
                layer.cells.insert(link, rate);
            }
            *sums.cells.entry(link).or_default() += measurement.figure(position);
        }
    }
    layers.extend((ways > 1).then_some(sums));
    Ok(layers)
}

/// Measures one way and then both ways. `print` gets `Uni` or `Bi`, the table's corner, and the figures.
fn each_mode(session: &mut Session<'_>, planned: &Planned, print: impl Fn(&str, &str, &[Layer])) -> Result<()> {
    let console = session.console;
    console.line(&format!("Bytes Per Direction{}{}", if console.style.is_csv { ',' } else { ' ' }, planned.bytes()));
    for runs in planned.runs.chunk_by(|a, b| a.test == b.test) {
        let (ways, prefix, corner) = match runs[0].test.name.as_str() {
            "both ways" => (2, "Bi", "SRC\\DST"),
            _ => (1, "Uni", one_way_corner(planned)),
        };
        let access =
            if destination_executes(planned) { "Remote read / Local write" } else { "Local read / Remote write" };
        console.line(&format!(
            "{prefix}directional copy peak bandwidth GB/s [{access}] (GPU-Executor: {})",
            engine(planned)
        ));
        print(prefix, corner, &measure_layers(session, planned, runs, ways)?);
    }
    Ok(())
}

pub fn pod_pairs(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, gpus) =
        (session.console, devices(session.machine, DeviceKind::Gpu, planned.count("num_gpu_devices")));
    each_mode(session, planned, |_, corner, layers| match planned.is_on("output_format") {
        true if layers.len() == 1 => print_pod_matrix(console, ranked::corner(planned), &gpus, layers),
        true => print_pod_matrix(console, corner, &gpus, layers),
        false => print_pod_list(console, &gpus, layers),
    })
}

pub fn pairs(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let console = session.console;
    let devices = [(DeviceKind::NumaNode, "num_cpu_devices"), (DeviceKind::Gpu, "num_gpu_devices")]
        .map(|(kind, count)| devices(session.machine, kind, planned.count(count)))
        .concat();
    each_mode(session, planned, |prefix, corner, layers| {
        let marks = layers.iter().map(|layer| layer.mark).collect_vec();
        print_matrix(console, corner, &devices, &marks, |layer, link| layers[layer].shown(link));
        // As in TransferBench, a pair's way back counts with its way out, whatever the kinds at its ends.
        let one_way = layers.iter().filter(|layer| matches!(layer.mark, " ->" | "<- ")).flat_map(|layer| &layer.cells);
        let by_kinds = one_way
            .filter(|(link, _)| link.from != link.to)
            .map(|(link, rate)| ((link.from.kind, link.to.kind), *rate))
            .into_group_map();
        let kinds = [DeviceKind::NumaNode, DeviceKind::Gpu];
        let means = kinds
            .into_iter()
            .cartesian_product(kinds)
            .map(|kinds| by_kinds.get(&kinds).map(|rates| stats::mean(rates)));
        console.prose(&format!("{:25}  CPU->CPU  CPU->GPU  GPU->CPU  GPU->GPU", ""));
        console.prose(&format!(
            "Averages (During {prefix:>3}Dir):{}",
            means.map(|mean| format!("{:>10}", shown(mean, 2))).join("")
        ));
        console.line("");
    })
}

pub fn nic_pairs(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, machine) = (session.console, session.machine);
    console.line("Unidirectional copy peak bandwidth GB/s (NIC RDMA Using Nearest Device)");
    let (mut layer, total) = (Layer::new(" ->"), planned.runs.iter().map(|run| run.transfers.len()).sum::<usize>());
    for run in &planned.runs {
        let links = run.transfers.iter().map(|transfer| pair(machine, planned, transfer));
        layer.cells.extend(links.zip(session.measure(run)?.figures()));
        if console.is_enabled {
            progress::say(&format!("Completed {}/{total} pairs", layer.cells.len()));
        }
    }
    let ranked = layer.cells.clone().into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1)).collect_vec();
    print_nic_pairs(session, planned, &layer);
    console.line(&format!("Summary of top {EXTREMES_SHOWN} fastest/slowest connection"));
    let name = |nic: Device| format!("R{:02}:{}", nic.rank.number(), nic_name(machine, nic));
    let mut table =
        TextTable::gridded(["Fastest Bandwidth (GB/s)", "Src", "Dst", "Slowest Bandwidth (GB/s)", "Src", "Dst"]);
    for (fast, slow) in ranked.iter().zip(ranked.iter().rev()).take(EXTREMES_SHOWN) {
        table.row([fast, slow].map(|(link, rate)| [format!("{rate:.2}"), name(link.from), name(link.to)]).concat());
    }
    table.print(console);
    Ok(())
}

fn latency_mode(planned: &Planned) -> String {
    match planned.name {
        "p2p_latency" => "each pair run by itself".to_owned(),
        "one2all_latency" => "each PING executor run against all PONG executors in parallel".to_owned(),
        "a2a_latency" => "all pairs run in parallel".to_owned(),
        _ => {
            let (rings, size, stride) =
                (planned.list("rings").len(), planned.count("ring_size"), planned.count("stride"));
            let stride = if stride == 1 { String::new() } else { format!(" (stride {stride})") };
            format!("{rings} parallel ring(s) of {size}{stride}, each GPU pinging its neighbor")
        }
    }
}

pub fn latency(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, machine) = (session.console, session.machine);
    let polling = if destination_executes(planned) { "local write / remote poll" } else { "remote write / local poll" };
    let flags = remarks::memory_name(planned.count("gpu_mem_type"), false);
    console.line(&format!("Pingpong round-trip latency per lap (us), {}", latency_mode(planned)));
    console.line(&format!("[{} laps] [{flags} memory flags] [{polling}]", planned.count("num_laps")));
    for (number, ring) in planned.list("rings").iter().enumerate() {
        let members = ring.try_iter()?.filter_map(|name| name.to_string().parse().ok()).map(label).collect_vec();
        console.line(&format!("Ring {number:02}: {}", members.iter().chain(members.first()).join(" -> ")));
    }
    let mut cells: BTreeMap<Link, Option<f64>> = BTreeMap::new();
    for run in &planned.runs {
        let measurement = session.try_measure(run)?;
        for (position, transfer) in run.transfers.iter().enumerate() {
            cells.insert(
                pair(machine, planned, transfer),
                measurement.as_ref().map(|measurement| measurement.figure(position)),
            );
        }
    }
    let gpus = devices(machine, DeviceKind::Gpu, planned.count("num_gpu_devices"));
    print_matrix(console, "PING\\PONG", &gpus, &[""], |_, link| match cells.get(&link) {
        Some(Some(microseconds)) => format!("{microseconds:.3}"),
        Some(None) => "FAIL".to_owned(),
        None => ABSENT.to_owned(),
    });
    let apart =
        cells.iter().filter(|(link, _)| link.from != link.to).filter_map(|(link, figure)| Some((link, (*figure)?)));
    if let Some((least, most)) = apart.clone().minmax_by(|a, b| a.1.total_cmp(&b.1)).into_option() {
        let figures = apart.map(|(_, figure)| figure).collect_vec();
        console.line("");
        console.line(&format!("Average latency: {:8.3} us over {} pairs", stats::mean(&figures), figures.len()));
        for (name, (link, figure)) in [("Minimum", least), ("Maximum", most)] {
            console.line(&format!(
                "{name} latency: {figure:8.3} us (PING {}, PONG {})",
                label(link.from),
                label(link.to)
            ));
        }
    }
    Ok(())
}
