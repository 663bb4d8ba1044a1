//! One run of concurrent transfers, as matrices with the totals of rows and columns.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::ranked::{TOTALS, local_label};
use super::{devices, engine, engine_shape, measure_only_run, pair, print_aggregate, shown, standard, summary};
use crate::legacy::measurement::Measurement;
use crate::legacy::planned::Planned;
use crate::legacy::session::Session;
use crate::legacy::table::TextTable;
use crate::model::link::Link;
use crate::model::location::{Device, DeviceKind, ExecutorKind, Rank};
use crate::stats;

const PLAIN_CORNER: &str = "SRC\\DST";

/// A row for each device and then `RTotal`; a column for each device and then `STotal` and `Actual`.
pub type RateGrid = Vec<Vec<Option<f64>>>;

/// A rank's number, and its rate.
type RankedRate = (usize, f64);

/// The column of the NIC ring that may run beside the GPUs' transfers.
fn ring_column(rank: Rank) -> Device {
    Device { rank, kind: DeviceKind::Nic, index: 0 }
}

/// The pair of each transfer, and its rate.
pub fn cells(session: &Session<'_>, planned: &Planned, measurement: &Measurement) -> Result<Vec<(Link, f64)>> {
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

pub fn grid(cells: &BTreeMap<Link, f64>, rows: &[Device], columns: &[Device]) -> RateGrid {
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

/// One line of every rank's grid: the `extremes` fastest with their ranks, the mean, and as many slowest.
fn add_across_ranks(table: &mut TextTable, name: &str, lines: &[&Vec<Option<f64>>], extremes: usize) {
    let columns = (0..lines[0].len()).map(|column| {
        let rates = lines.iter().enumerate().filter_map(|(rank, line)| Some((rank, line[column]?)));
        rates.sorted_by(|a, b| b.1.total_cmp(&a.1)).collect_vec()
    });
    let columns = columns.collect_vec();
    let means = columns.iter().map(|column| {
        let rates = column.iter().map(|(_, rate)| *rate).collect_vec();
        shown((!rates.is_empty()).then(|| stats::mean(&rates)), 2)
    });
    if extremes == 0 {
        return table.row([name.to_owned()].into_iter().chain(means));
    }
    let extreme = |what: &str, place: usize, pick: fn(&[RankedRate], usize) -> Option<&RankedRate>| {
        let cells = columns.iter().flat_map(|column| match pick(column, place) {
            Some((rank, rate)) => [format!("{rate:.2}"), rank.to_string()],
            None => Default::default(),
        });
        [if place == 0 { format!("{name} {what}") } else { String::new() }].into_iter().chain(cells).collect_vec()
    };
    (0..extremes).for_each(|place| table.row(extreme("MAX", place, |column, place| column.get(place))));
    table.row([format!("{name} AVG")].into_iter().chain(means.flat_map(|mean| [mean, String::new()])));
    for place in (0..extremes).rev() {
        table.row(extreme("MIN", place, |column, place| column.iter().rev().nth(place)));
    }
    table.rule();
}

/// The heading of `a2a`. With `shows_ranks`, each column of rates has a column of ranks beside it.
fn table(gpus: &[String], has_ring: bool, shows_ranks: bool) -> TextTable {
    let names = gpus.iter().map(String::as_str).chain(has_ring.then_some("NIC")).chain(TOTALS).collect_vec();
    let width = 1 + usize::from(shows_ranks);
    let bars = (0..names.len()).filter(|at| shows_ranks || *at == 0 || *at >= gpus.len()).map(|at| 1 + at * width);
    let heading = names.iter().flat_map(|name| [*name, "(Rnk)"].into_iter().take(width));
    TextTable::framed([PLAIN_CORNER].into_iter().chain(heading), bars)
}

fn print_means(session: &Session<'_>, measurement: &Measurement, timer: &str) {
    let rates = measurement.figures();
    session.console.line("");
    session.console.line(&format!("Average   bandwidth ({timer} Timed): {:8.3} GB/s", stats::mean(&rates)));
    session.console.line(&format!("Aggregate bandwidth ({timer} Timed): {:8.3} GB/s", total(rates)));
}

pub fn copy_shape(planned: &Planned) -> String {
    format!("{} [{} Read(s) {} Write(s)]", engine_shape(planned), planned.count("reads"), planned.count("writes"))
}

/// Every rank does the same by itself, so one matrix stands for all.
pub fn each_rank(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let title = format!("GPU-{} All-To-All benchmark:", engine(planned));
    let about = summary(session.machine, planned, &copy_shape(planned));
    let measurement = measure_only_run(session, planned, &title, &about)?;
    let cells: BTreeMap<Link, f64> = cells(session, planned, &measurement)?.into_iter().collect();
    let has_ring = cells.keys().any(|link| link.to.kind == DeviceKind::Nic);
    let gpus = devices(session.machine, DeviceKind::Gpu, planned.count("num_gpu_devices"));
    let grids = gpus.chunk_by(|a, b| a.rank == b.rank).map(|rows| {
        grid(&cells, rows, &rows.iter().copied().chain(has_ring.then(|| ring_column(rows[0].rank))).collect_vec())
    });
    let grids = grids.collect_vec();
    let names = gpus[..gpus.len() / grids.len()].iter().copied().map(local_label).collect_vec();
    let extremes = planned.count("num_results").min(grids.len() / 2);
    let line = |at: usize| grids.iter().map(|grid| &grid[at]).collect_vec();

    let mut table = table(&names, has_ring, extremes > 0);
    names.iter().enumerate().for_each(|(at, name)| add_across_ranks(&mut table, name, &line(at), extremes));
    table.rule();
    add_across_ranks(&mut table, "RTotal", &line(names.len()), extremes);
    table.rule();
    table.row_at_right(["CPU Timed:".to_owned(), format!("{:.2}", measurement.aggregate().rate())]);
    table.print(session.console);
    print_means(session, &measurement, "GPU");
    print_aggregate(session, &measurement);
    Ok(())
}

/// `a2a_n` prints every transfer, and then a matrix without a frame.
pub fn through_nics(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, run, bytes) = (session.console, &planned.runs[0], planned.bytes());
    let about = format!(
        "- Copying {bytes} bytes between all pairs of GPUs using {} QPs per Transfer ({} Transfers)",
        planned.count("num_queue_pairs"),
        run.transfers.len()
    );
    let measurement = measure_only_run(session, planned, "GPU-RDMA All-To-All benchmark:", &about)?;
    standard(session, &measurement);
    let gpus = devices(session.machine, DeviceKind::Gpu, planned.count("num_gpu_devices"));
    let mut grid = grid(&cells(session, planned, &measurement)?.into_iter().collect(), &gpus, &gpus);
    // The last row ends with the lowest and the highest `Actual`, in place of their sum.
    let actuals = grid[..gpus.len()].iter().filter_map(|row| *row.last()?).collect_vec();
    grid[gpus.len()].splice(gpus.len() + 1.., [stats::min(&actuals), stats::max(&actuals)].map(Some));

    let names =
        |last: &'static [&str]| gpus.iter().copied().map(local_label).chain(last.iter().map(|&name| name.into()));
    let print = |name: &str, cells: Vec<String>| {
        console.cells([format!("{name:<7}")].into_iter().chain(cells.iter().map(|cell| format!(" {cell:>10}"))));
    };
    console.line("");
    console.title(&format!("Summary: [{bytes} bytes per Transfer]"));
    print(PLAIN_CORNER, names(&TOTALS).collect());
    for (name, row) in names(&["RTotal"]).zip(&grid) {
        print(&name, row.iter().map(|rate| shown(*rate, 3)).collect());
    }
    print_means(session, &measurement, "Tx Thread");
    console.line(&format!("Aggregate bandwidth       (CPU Timed): {:8.3} GB/s", measurement.aggregate().rate()));
    Ok(())
}
