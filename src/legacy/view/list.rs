//! A row for each device, or for each run.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::ranked::{local_label, nic_name};
use super::{ABSENT, axis, engine, engine_shape, measure_only_run, memory, pair, print_aggregate, summary};
use crate::legacy::planned::Planned;
use crate::legacy::session::Session;
use crate::legacy::table::TextTable;
use crate::model::case::Run;
use crate::model::transfer::{Transfer, side};
use crate::stats;

pub type NamedStatistic = (&'static str, fn(&[f64]) -> f64);

pub const MIN: NamedStatistic = ("MIN", stats::min);
pub const AVG: NamedStatistic = ("AVG", stats::mean);
pub const MAX: NamedStatistic = ("MAX", stats::max);
const SUM: NamedStatistic = ("SUM", |rates| rates.iter().sum());

/// More rings than this do not fit side by side.
const RINGS_PER_TABLE: usize = 12;

/// The runs that agree on the first `axes` axes.
pub fn by_first_axes(runs: &[Run], axes: usize) -> impl Iterator<Item = &[Run]> {
    runs.chunk_by(move |a, b| a.axes[..axes] == b.axes[..axes])
}

pub fn subsets(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, index, peers) = (session.console, planned.count("exe_index").to_string(), planned.list("others"));
    let column = |text: String| format!("{text:<12}{}", if console.style.is_csv { "" } else { " " });
    for runs in by_first_axes(&planned.runs, 3) {
        let end = |letter: &str, is_own: bool| match letter {
            "N" => letter.to_owned(),
            _ => format!("{letter}{}", if is_own { &index } else { "*" }),
        };
        let [from, by, to] = ["from", "by", "to"].map(|name| axis(&runs[0], name));
        let is_inward = planned.is_on("sweep_dir");
        console.line(&format!("Executing ({} -> {by}{index} -> {})", end(from, !is_inward), end(to, is_inward)));
        console.cells(peers.iter().map(|peer| column(format!("   GPU {peer}"))));
        console.prose(&"-".repeat(13 * peers.len()));
        for run in runs {
            let rates: BTreeMap<&str, f64> =
                axis(run, "peers").split('-').zip(session.measure(run)?.figures()).collect();
            let cells = peers
                .iter()
                .map(|peer| column(rates.get(&*peer.to_string()).map_or(String::new(), |rate| format!("{rate:10.3}"))));
            let routes = run
                .transfers
                .iter()
                .map(|transfer| &transfer.route)
                .map(|route| format!("({} {} {})", side(&route.srcs), route.exe, side(&route.dsts)));
            console.cells(cells.chain([format!(
                " {} {} {}",
                rates.len(),
                run.transfers[0].subexecs,
                routes.format(" ")
            )]));
        }
    }
    Ok(())
}

pub fn rings(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let about = summary(session.machine, planned, &engine_shape(planned));
    let measurement = measure_only_run(session, planned, &format!("GPU-{} Rings benchmark:", engine(planned)), &about)?;
    let (size, edges, rates) = (planned.count("ring_size"), planned.count("total"), measurement.figures());
    session
        .console
        .line(&format!("Running {} parallel ring(s) each of {size} devices.  All numbers in GB/s:", edges / size));
    // The NICs' edges follow the GPUs', in the same order.
    let carriers = [engine(planned), "NIC"].into_iter().zip(rates.chunks(edges)).collect_vec();
    let device = |edge: usize| match pair(session.machine, planned, &measurement.transfers[edge]).from {
        gpu if session.machine.hosts.len() > 1 => format!("R{:02}:{}", gpu.rank.number(), gpu.index),
        gpu => gpu.index.to_string(),
    };
    for rings in (0..edges / size).collect_vec().chunks(RINGS_PER_TABLE) {
        let line = |first: &dyn Fn(usize) -> String, cell: &dyn Fn(&str, &[f64]) -> String| {
            let of_ring = |ring: &usize| {
                let cells = carriers.iter().map(|(name, rates)| cell(name, &rates[ring * size..][..size]));
                [first(*ring)].into_iter().chain(cells).collect_vec()
            };
            rings.iter().flat_map(of_ring).collect_vec()
        };
        let bars = (1..rings.len()).map(|ring| ring * (1 + carriers.len()));
        let mut table = TextTable::frame(bars);
        table.row(rings.iter().flat_map(|ring| vec![format!("Ring{ring:02}"); 1 + carriers.len()]));
        table.row(line(&|_| "Device".to_owned(), &|name, _| format!("{name} BW")));
        table.rule();
        (0..size)
            .for_each(|at| table.row(line(&|ring| device(ring * size + at), &|_, rates| format!("{:.2}", rates[at]))));
        table.rule();
        for (name, statistic) in [MIN, AVG, MAX, SUM] {
            if name == SUM.0 {
                table.rule();
            }
            table.row(line(&|_| name.to_owned(), &|_, rates| format!("{:.2}", statistic(rates))));
        }
        table.print(session.console);
    }
    print_aggregate(session, &measurement);
    Ok(())
}

pub fn nic_rings(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (machine, ranks) = (session.machine, session.machine.hosts.len());
    let firsts = planned.runs[0].transfers.iter().step_by(ranks);
    let about = format!(
        "{} parallel RDMA-{} rings(s) using {} memory across {ranks} ranks\n\
         {} queue pairs per NIC.  {} bytes per Transfer.  All numbers are GB/s",
        firsts.len(),
        if planned.is_on("use_rdma_read") { "read" } else { "write" },
        memory(planned),
        planned.count("num_queue_pairs"),
        planned.bytes()
    );
    let measurement = measure_only_run(session, planned, "NIC Rings benchmark", &about)?;
    let mut table = TextTable::frame(2..firsts.len() + 3);
    let mut heading = |labels: [&str; 2], name: &dyn Fn(&Transfer) -> String, total: &str| {
        table.row(labels.map(String::from).into_iter().chain(firsts.clone().map(name)).chain([total.to_owned()]));
    };
    let nic = |first: &Transfer| pair(machine, planned, first).from;
    heading(["", ""], &|first| local_label(machine.device_of(first.route.srcs[0])), "");
    heading(["", ""], &|first| local_label(nic(first)), "TOTAL");
    heading(["Rank", "Name"], &|first| nic_name(machine, nic(first)), "(GB/s)");
    table.rule();
    let mut columns = measurement.figures().chunks(ranks).map(<[f64]>::to_vec).collect_vec();
    columns.push((0..ranks).map(|rank| columns.iter().map(|ring| ring[rank]).sum()).collect());
    let row = |first: [String; 2], of: &dyn Fn(&[f64]) -> f64| {
        first.into_iter().chain(columns.iter().map(|rates| format!("{:.2}", of(rates)))).collect_vec()
    };
    for (rank, host) in machine.hosts.iter().enumerate() {
        table.row(row([rank.to_string(), host.name.clone()], &|rates| rates[rank]));
    }
    table.rule();
    [MAX, AVG, MIN]
        .into_iter()
        .for_each(|(name, statistic)| table.row(row([name.to_owned(), "(GB/s)".to_owned()], &statistic)));
    table.print(session.console);
    print_aggregate(session, &measurement);
    Ok(())
}

pub fn storage(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let paths = session.machine.hosts[0].storage.iter().enumerate();
    paths.for_each(|(index, storage)| session.console.line(&format!("Storage {index} (S{index}): {}", storage.path)));
    session.console.line(&format!("Bytes Per Transfer {}", planned.bytes()));
    let threads = planned.count("num_file_se");
    session.console.line(&format!("GPU <-> storage bandwidth GB/s ({threads} I/O thread(s) per Transfer)"));
    let mut table =
        TextTable::gridded(["GPU", "Storage", "Write (GB/s)", "Write path", "Read (GB/s)", "Read path", "Result"]);
    let mut passed = 0;
    for runs in by_first_axes(&planned.runs, 2) {
        let mut row = vec![format!("GPU {:0>2}", axis(&runs[0], "g")), format!("S{}", axis(&runs[0], "s"))];
        let mut result = if session.settings.verifies { "PASS" } else { "UNVALIDATED" };
        for way in ["write", "read"] {
            let outcome =
                runs.iter().find(|run| axis(run, "way") == way).map(|run| session.try_measure(run)).transpose()?;
            row.extend(match outcome {
                Some(Some(measurement)) => {
                    passed += 1;
                    let path = if measurement.attempt.details.staged_on_host { "compat" } else { "unknown" };
                    [format!("{:.3}", measurement.figure(0)), path.to_owned()]
                }
                Some(None) => {
                    result = "FAIL";
                    [ABSENT; 2].map(String::from)
                }
                None => [ABSENT; 2].map(String::from),
            });
        }
        table.row(row.into_iter().chain([result.to_owned()]));
    }
    table.print(session.console);
    if passed == planned.runs.len() {
        session.console.line(&format!("All {passed} Transfers passed"));
    }
    Ok(())
}
