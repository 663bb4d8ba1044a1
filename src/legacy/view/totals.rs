//! One run of concurrent transfers, as matrices with the totals of rows and columns.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use itertools::Itertools;

use super::{destination_executes, devices, engine, label, measure_only_run, pair, print_aggregate, shown};
use crate::legacy::measurement::Measurement;
use crate::legacy::planned::Planned;
use crate::legacy::session::Session;
use crate::legacy::table::TextTable;
use crate::model::link::Link;
use crate::model::location::{Device, DeviceKind, ExecutorKind, Rank};
use crate::stats;

/// A row for each device and then `RTotal`; a column for each device and then `STotal` and `Actual`.
type RateGrid = Vec<Vec<Option<f64>>>;

/// A rank's number, and its rate.
type RankedRate = (usize, f64);

/// The column of the NIC ring that may run beside the GPUs' transfers.
fn ring_column(rank: Rank) -> Device {
    Device { rank, kind: DeviceKind::Nic, index: 0 }
}

/// The pair of each transfer, and its rate.
fn cells(session: &Session<'_>, planned: &Planned, measurement: &Measurement) -> Result<Vec<(Link, f64)>> {
    // A transfer that only reads or only writes does not show its pair, but the copy in its place does.
    let as_copies =
        (!planned.var("a2a_mode").is_undefined()).then(|| planned.with(session, "a2a_mode", "0")).transpose()?;
    let transfers = &as_copies.as_ref().unwrap_or(planned).runs[0].transfers;
    let links = transfers.iter().map(|transfer| {
        let link = pair(session.machine, planned, transfer);
        let is_ring = transfer.route.exe.kind == ExecutorKind::NearestNic && as_copies.is_some();
        if is_ring { Link { to: ring_column(link.from.rank), ..link } } else { link }
    });
    Ok(links.zip(measurement.figures()).collect())
}

fn grid(cells: &BTreeMap<Link, f64>, rows: &[Device], columns: &[Device]) -> RateGrid {
    let row = |from: &Device| {
        let row = columns.iter().map(|to| cells.get(&Link { from: *from, to: *to }).copied()).collect_vec();
        let rates = row.iter().flatten().copied().collect_vec();
        let actual = if rates.is_empty() { 0.0 } else { stats::min(&rates) * rates.len() as f64 };
        [row, vec![Some(total(rates)), Some(actual)]].concat()
    };
    let mut grid: RateGrid = rows.iter().map(row).collect();
    grid.push((0..columns.len() + 2).map(|column| Some(total(grid.iter().filter_map(|row| row[column])))).collect());
    grid
}

/// Summing nothing gives -0, which no scraper reads.
fn total(rates: impl IntoIterator<Item = f64>) -> f64 {
    rates.into_iter().fold(0.0, |sum, rate| sum + rate)
}

fn table(planned: &Planned, columns: impl ExactSizeIterator<Item = String>) -> TextTable {
    let (count, corner) = (columns.len(), if destination_executes(planned) { "SRC\\DST+EXE" } else { "SRC+EXE\\DST" });
    let heading = [corner.to_owned()].into_iter().chain(columns).chain(["STotal", "Actual"].map(String::from));
    TextTable::framed(heading, [1, count + 1, count + 2])
}

fn add_row(table: &mut TextTable, label: String, row: &[Option<f64>]) {
    table.row([label].into_iter().chain(row.iter().map(|rate| shown(*rate, 2))));
}

fn add_grid(table: &mut TextTable, rows: &[Device], grid: &RateGrid) {
    rows.iter().zip(grid).for_each(|(device, row)| add_row(table, label(*device), row));
    table.rule();
    add_row(table, "RTotal".to_owned(), &grid[rows.len()]);
}

/// One line of every rank's grid: the `extremes` fastest, the mean, and as many slowest, with their ranks.
fn add_across_ranks(table: &mut TextTable, name: &str, lines: &[&Vec<Option<f64>>], extremes: usize) {
    let ranked = (0..lines[0].len()).map(|column| {
        let rates = lines.iter().enumerate().filter_map(|(rank, line)| Some((rank, line[column]?)));
        rates.sorted_by(|a, b| b.1.total_cmp(&a.1)).collect_vec()
    });
    let ranked = ranked.collect_vec();
    let add_extreme = |table: &mut TextTable, what: &str, pick: &dyn Fn(&[RankedRate]) -> Option<RankedRate>| {
        let picked = ranked.iter().map(|column| pick(column)).collect_vec();
        add_row(table, format!("{name} {what}"), &picked.iter().map(|cell| cell.map(|(_, rate)| rate)).collect_vec());
        let ranks = picked.iter().map(|cell| cell.map_or(String::new(), |(rank, _)| format!("R{rank}")));
        table.row([String::new()].into_iter().chain(ranks));
    };
    (0..extremes).for_each(|place| add_extreme(table, "MAX", &|column| column.get(place).copied()));
    let mean = |column: &Vec<(usize, f64)>| {
        (!column.is_empty()).then(|| total(column.iter().map(|cell| cell.1)) / column.len() as f64)
    };
    add_row(table, format!("{name} AVG"), &ranked.iter().map(mean).collect_vec());
    (0..extremes).rev().for_each(|place| add_extreme(table, "MIN", &|column| column.iter().rev().nth(place).copied()));
    table.rule();
}

/// Every rank does the same by itself, so one matrix stands for all.
pub fn each_rank(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let uses_nics = planned.runs[0].transfers[0].route.exe.kind.is_rdma();
    let title = format!("GPU-{} All-To-All", if uses_nics { "RDMA" } else { engine(planned) });
    let measurement = measure_only_run(session, planned, &title)?;
    let cells: BTreeMap<Link, f64> = cells(session, planned, &measurement)?.into_iter().collect();
    let has_ring = cells.keys().any(|link| link.to.kind == DeviceKind::Nic);
    let gpus = devices(session.machine, DeviceKind::Gpu, planned.count("num_gpu_devices"));
    let grids = gpus.chunk_by(|a, b| a.rank == b.rank).map(|rows| {
        grid(&cells, rows, &rows.iter().copied().chain(has_ring.then(|| ring_column(rows[0].rank))).collect_vec())
    });
    let grids = grids.collect_vec();
    let own = gpus[..gpus.len() / grids.len()].iter().map(|gpu| Device { rank: Rank::default(), ..*gpu }).collect_vec();
    let names = own.iter().map(|gpu| label(*gpu));
    let mut table = table(planned, names.clone().chain(has_ring.then(|| "NIC".to_owned())).collect_vec().into_iter());
    match &grids[..] {
        [only] => add_grid(&mut table, &own, only),
        _ => names.chain(["RTotal".to_owned()]).enumerate().for_each(|(line, name)| {
            let lines = grids.iter().map(|grid| &grid[line]).collect_vec();
            add_across_ranks(&mut table, &name, &lines, planned.count("num_results").min(grids.len() / 2));
        }),
    }
    table.print(session.console);
    let (rates, timer) = (measurement.figures(), if uses_nics { "Tx Thread" } else { "GPU" });
    session.console.line(&format!("Average   bandwidth ({timer} Timed): {:8.3} GB/s", stats::mean(&rates)));
    session.console.line(&format!("Aggregate bandwidth ({timer} Timed): {:8.3} GB/s", total(rates)));
    print_aggregate(session, &measurement);
    Ok(())
}

/// The transfers come group by group, each all to all within itself.
pub fn each_group(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let uses_nics = planned.runs[0].transfers[0].route.exe.kind.is_rdma();
    let title =
        if uses_nics { "NIC All-To-All".to_owned() } else { format!("GPU-{} IntraPod All-To-All", engine(planned)) };
    let measurement = measure_only_run(session, planned, &title)?;
    let mut cells = cells(session, planned, &measurement)?;
    cells.retain(|(link, _)| link.from.kind == link.to.kind);
    let (groups, planes) = (planned.count("num_groups"), planned.count("num_planes").max(1));
    for (number, cells) in cells.chunks(cells.len() / (groups * planes)).enumerate() {
        let members = cells.iter().map(|(link, _)| link.from).collect::<BTreeSet<_>>().into_iter().collect_vec();
        let plane = if uses_nics { format!("Plane {:02} ", number / groups) } else { String::new() };
        let names = members.iter().map(|member| label(*member));
        session.console.line("");
        session.console.line(&format!("--- {plane}Group {:02}: {} ---", number % groups, names.clone().join(", ")));
        let mut table = table(planned, names);
        add_grid(&mut table, &members, &grid(&cells.iter().copied().collect(), &members, &members));
        table.print(session.console);
    }
    print_aggregate(session, &measurement);
    Ok(())
}
