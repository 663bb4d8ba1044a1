//! The table of one test: each executor, its transfers, and the whole.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::legacy::measurement::{Measurement, Throughput, deviation};
use crate::legacy::session::Session;
use crate::legacy::table::TextTable;
use crate::model::attempt::Cu;
use crate::model::location::{Executor, ExecutorKind};
use crate::model::options::{NUM_ITERATIONS, SHOW_ITERATIONS, SHOW_PERCENTILES};
use crate::model::transfer::{Route, Transfer, side};
use crate::stats;

fn executor_name(kind: ExecutorKind) -> &'static str {
    match kind {
        ExecutorKind::Cpu => "CPU",
        ExecutorKind::Kernel => "GPU",
        ExecutorKind::Dma => "DMA",
        ExecutorKind::Nic | ExecutorKind::NearestNic => "NIC",
        ExecutorKind::BatchedDma => "BMA",
        ExecutorKind::Tensor => "TDM",
        ExecutorKind::File => "FIO",
    }
}

fn describe(transfer: &Transfer) -> String {
    let way = |Route { srcs, exe, dsts }: &Route| {
        format!(
            "{} -> {}:{} -> {}",
            side(srcs),
            Executor { slot: 0, sub_slot: 0, ..*exe },
            transfer.subexecs,
            side(dsts)
        )
    };
    transfer.routes().map(way).join(&format!(" +{} ", transfer.laps))
}

fn timed(label: String, figure: f64, unit: &str, ms: f64) -> Vec<String> {
    vec![label, format!("{figure:8.3} {unit:<4} "), format!("{ms:8.3} ms ")]
}

fn whole_row(label: String, (figure, unit): (f64, &str), throughput: Throughput, last: String) -> Vec<String> {
    [timed(label, figure, unit, throughput.ms), vec![format!("{:12} bytes ", throughput.bytes), last]].concat()
}

/// An executor's row or that of the whole, under a rule.
fn add_total(table: &mut TextTable, label: String, throughput: Throughput, last: String) {
    table.rule();
    table.row(whole_row(label, (throughput.rate(), "GB/s"), throughput, last));
}

/// Prints it, and then the warnings that its run gave.
pub fn standard(session: &mut Session<'_>, measurement @ Measurement { number, options, .. }: &Measurement) {
    let (mut table, mut longest_ms) = (TextTable::open(1..5, &[4]), 0f64);
    for (exe, group) in measurement.executors(session.machine) {
        let sum: f64 = group.positions.iter().map(|position| measurement.throughput(*position).rate()).sum();
        let (rank, host) = match session.machine.host(exe.rank).filter(|_| session.machine.hosts.len() > 1) {
            Some(host) => (format!("Rank {} ", exe.rank.number()), format!(" [{}]", host.name)),
            None => Default::default(),
        };
        let label = format!(" Executor: {rank}{} {:02} ", executor_name(exe.kind), exe.index);
        add_total(&mut table, label, group.throughput, format!(" {sum:7.3} GB/s (sum){host}"));
        table.rule();
        group.positions.iter().for_each(|position| add_transfer(&mut table, measurement, *position));
        longest_ms = longest_ms.max(group.throughput.ms);
    }
    let all = measurement.aggregate();
    add_total(&mut table, "Aggregate (CPU) ".to_owned(), all, format!(" Overhead {:.3} ms", all.ms - longest_ms));
    if options.get(NUM_ITERATIONS).is_some_and(i64::is_negative) {
        table.row(["# Iters Run: ".to_owned(), format!("{} ", measurement.attempt.wall_ms.len())]);
    }
    session.console.prose(&format!("Test {number}:"));
    table.print(session.console);
    session.print_problems();
}

fn add_transfer(table: &mut TextTable, measurement @ Measurement { options, .. }: &Measurement, position: usize) {
    let (transfer, samples, throughput) =
        (&measurement.transfers[position], measurement.samples(position), measurement.throughput(position));
    let (figure, unit) = (measurement.figure(position), transfer.unit().symbol());
    table.row(whole_row(
        format!("Transfer {position:<4} "),
        (figure, unit),
        throughput,
        format!(" {}", describe(transfer)),
    ));
    if options.is_on(SHOW_ITERATIONS) {
        let cus = measurement.attempt.details.cus.iter().find(|(owner, _)| *owner == position).map(|(_, cus)| cus);
        for (number, ms) in samples.iter().enumerate().sorted_by(|a, b| a.1.total_cmp(b.1)) {
            let place = cus.and_then(|cus| cus.get(number)).map(place).unwrap_or_default();
            table.row([timed(format!("Iter {:03}    ", number + 1), transfer.figure(*ms), unit, *ms), place].concat());
        }
        let spread = deviation(&measurement.iterations(position), figure);
        table.row(timed("StandardDev ".to_owned(), spread, unit, deviation(samples, throughput.ms)));
    }
    for percent in options.list(SHOW_PERCENTILES) {
        let ms = stats::percentile(samples, *percent);
        table.row(timed(format!("p{percent} "), transfer.figure(ms), unit, ms));
    }
    if options.is_on(SHOW_ITERATIONS) {
        table.rule();
    }
}

fn place(cus: &BTreeSet<Cu>) -> Vec<String> {
    vec![
        format!(" CUs: {} ", cus.iter().map(|(xcc, cu)| format!("{xcc}:{cu:02}")).join(" ")),
        format!(" XCCs: {}", cus.iter().map(|(xcc, _)| xcc).dedup().join(" ")),
    ]
}
