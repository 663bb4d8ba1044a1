//! A figure for each run: a column for each value of the last axis, and a row for each value of the others.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::{axis, shown, standard};
use crate::legacy::measurement::Measurement;
use crate::legacy::planned::Planned;
use crate::legacy::session::Session;
use crate::legacy::table::TextTable;
use crate::model::case::Run;
use crate::model::location::{ExecutorKind, Location};
use crate::model::options::USE_HIP_EVENTS;
use crate::stats;

const SWEEP_RULE: usize = 87;

fn rows(runs: &[Run]) -> impl Iterator<Item = &[Run]> {
    runs.chunk_by(|a, b| a.axes[..a.axes.len() - 1] == b.axes[..b.axes.len() - 1])
}

/// The first row, whose runs stand for the columns.
fn columns(runs: &[Run]) -> impl Iterator<Item = &Run> + Clone {
    rows(runs).next().unwrap_or_default().iter()
}

/// Measures row by row, and prints each as its `label` and its `cell`s. Returns each run with its figure.
fn print_rows<'r>(
    session: &mut Session<'_>,
    runs: &'r [Run],
    label: impl Fn(&Run) -> String,
    mut cell: impl FnMut(&mut Session<'_>, &Run) -> Result<(Option<f64>, String)>,
) -> Result<Vec<(&'r Run, Option<f64>)>> {
    let mut figures = Vec::new();
    for row in rows(runs) {
        let (values, cells): (Vec<_>, Vec<_>) =
            row.iter().map(|run| cell(session, run)).process_results(|cells| cells.unzip())?;
        session.console.cells([label(&row[0])].into_iter().chain(cells));
        figures.extend(row.iter().zip(values));
    }
    Ok(figures)
}

/// The first of the fastest.
fn best<'r>(figures: impl Iterator<Item = (&'r Run, Option<f64>)>) -> Option<(&'r Run, f64)> {
    figures.filter_map(|(run, figure)| Some((run, figure?))).min_by(|a, b| b.1.total_cmp(&a.1))
}

fn best_of_columns<'r>(runs: &[Run], figures: &[(&'r Run, Option<f64>)]) -> Vec<Option<(&'r Run, f64)>> {
    let count = columns(runs).count();
    (0..count).map(|column| best(figures.iter().copied().skip(column).step_by(count))).collect()
}

pub fn scaling(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, runs) = (session.console, &planned.runs);
    console.title("GPU-GFX Scaling benchmark:");
    console.line(&format!(
        "- Copying {} bytes from GPU {} to other devices",
        planned.bytes(),
        planned.count("local_idx")
    ));
    console.lines("- All numbers reported as GB/sec\n\n");
    let targets = columns(runs)
        .map(|run| axis(run, "dst").split_at(1))
        .map(|(kind, index)| format!("   {kind}PU{index:0>2}     "));
    console.cells(["NumCUs".to_owned()].into_iter().chain(targets));
    let figures = print_rows(
        session,
        runs,
        |run| format!("{:>4}  ", axis(run, "cus")),
        |session, run| {
            let rate = session.measure(run)?.figure(0);
            Ok((Some(rate), format!(" {rate:7.2}     ")))
        },
    )?;
    let bests = best_of_columns(runs, &figures).into_iter().flatten();
    console.cells(
        [" Best ".to_owned()]
            .into_iter()
            .chain(bests.map(|(run, rate)| format!(" {rate:7.2}({:>3})", axis(run, "cus")))),
    );
    Ok(())
}

pub fn schmoo(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, runs) = (session.console, &planned.runs);
    let [local, remote] = ["local_idx", "remote_idx"].map(|name| planned.count(name));
    console.line(&format!("Bytes to transfer: {} Local GPU: {local} Remote GPU: {remote}", planned.bytes()));
    let end = |side: &[Location]| {
        side.first().map_or("N00".to_owned(), |end| format!("{}{:02}", end.kind.letter(), end.index))
    };
    let routes = columns(runs)
        .map(|run| &run.transfers[0].route)
        .map(|route| format!("{}->G{local:02}->{}", end(&route.srcs), end(&route.dsts)));
    let bar = if console.style.is_csv { "," } else { "|" };
    console.line(&format!(
        "       {bar}{}{bar}",
        columns(runs).map(|run| format!(" {:<12}", axis(run, "work"))).join(bar)
    ));
    console.line(&format!("  #CUs {bar}{}{bar}", routes.format(bar)));
    console.prose(&format!("|------|{}", "-------------|".repeat(columns(runs).count())));
    let rate = |session: &mut Session<'_>, run: &Run| Ok((None, format!("{:14.3}", session.measure(run)?.figure(0))));
    print_rows(session, runs, |run| format!("{:>6}", axis(run, "cus")), rate).map(drop)
}

pub fn all_to_all(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, uses_events) = (session.console, planned.runs[0].options.is_on(USE_HIP_EVENTS));
    console.line(&format!(
        "GPU-GFX All-To-All Sweep benchmark ({} bytes, local={}). All values are {} GB/s",
        planned.bytes(),
        if planned.is_on("a2a_local") { "yes" } else { "no" },
        if uses_events { "GPU-Event-Timed (min over GPUs)" } else { "CPU-Timed" }
    ));
    console.line(&"=".repeat(SWEEP_RULE));
    // The file has the unroll factor as its last axis, but the columns are the CU counts.
    let mut runs = planned.runs.clone();
    runs.iter_mut().for_each(|run| run.axes.swap(1, 2));
    let place = |name: &str, run: &Run| planned.runs.iter().position(|other| axis(other, name) == axis(run, name));
    runs.sort_by_cached_key(|run| [place("block", run), place("unroll", run)]);

    let extremes = if uses_events && !planned.is_on("show_min_only") { 2 } else { 1 };
    let comma = if console.style.is_csv { "," } else { "" };
    let names = columns(&runs).map(|run| format!("{:0>3}", axis(run, "cus")));
    let names = names.map(|cus| [format!("   SE {cus}"), format!("  SE{cus}Mx")][..extremes].join(comma));
    console.cells([format!(" BlkS{comma}   UnR ")].into_iter().chain(names));
    let label = |run: &Run| format!("{:>5}{comma}{:>6} ", axis(run, "block"), axis(run, "unroll"));
    let mut details = Vec::new();
    let figures = print_rows(session, &runs, label, |session, run| {
        let measurement = session.measure(run)?;
        // A spray's bytes count once, though each peer gets them.
        let peers = if planned.is_on("use_spray") { run.transfers[0].route.dsts.len().max(1) } else { 1 };
        let rates = if uses_events {
            measurement.executor_rates(session.machine)
        } else {
            vec![measurement.aggregate().rate()]
        };
        let rates = [stats::min(&rates), stats::max(&rates)].map(|rate| rate * peers as f64);
        details.extend(planned.is_on("verbose").then_some(measurement));
        Ok((Some(rates[0]), rates.map(|rate| format!(" {rate:8.2}"))[..extremes].join(comma)))
    })?;
    console.line(&"=".repeat(SWEEP_RULE));
    for (run, measurement) in runs.iter().zip(&details) {
        let [block, cus, unroll] = ["block", "cus", "unroll"].map(|name| axis(run, name));
        console.line(&format!("BlockSize: {block} SubExecs: {cus} Unroll: {unroll}"));
        standard(session, measurement);
    }
    let Some((winner, rate)) = best(figures.into_iter()) else { bail!("no combination ran") };
    let timer = if uses_events { "GPU-event-timed (min)" } else { "CPU-timed" };
    console.line(&format!("Highest {timer} bandwidth found: {rate:7.2} GB/s"));
    for (name, key) in [("BlockSize", "block"), ("Unroll", "unroll"), ("NumSubExec", "cus")] {
        console.line(&format!("          {name:<11}: {:>7}", axis(winner, key)));
    }
    Ok(())
}

pub fn engines(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let receivers = planned.runs[0].transfers[0].route.dsts.len();
    session.console.line(&format!(
        "Performing {receivers} simultaneous DMA Transfers from GPU {} to other GPUs",
        planned.count("exe_index")
    ));
    let names = columns(&planned.runs).map(|run| match axis(run, "engine").split_at(3) {
        (name, "") => name.to_owned(),
        (name, count) => format!("{name}({count:0>2})"),
    });
    let mut table = TextTable::gridded(["Bytes".to_owned()].into_iter().chain(names));
    for row in rows(&planned.runs) {
        let mut cells = vec![row[0].transfers[0].bytes.to_string()];
        for run in row {
            let copies = if run.transfers[0].route.exe.kind == ExecutorKind::Kernel { 1 } else { receivers };
            cells.push(format!("{:.2}", session.measure(run)?.figure(0) * copies as f64));
        }
        table.row(cells);
    }
    table.print(session.console);
    session
        .console
        .line(&format!("Reported numbers are all GB/s, normalized for per Transfer for {receivers} Transfers"));
    Ok(())
}

/// For each axis but the last, which is an option's key: its column's heading, and its name in the summary.
type AxisHeadings = &'static [(&'static str, &'static str)];

const KERNEL_AXES: AxisHeadings = &[
    ("WvO", "WaveOrder"),
    ("WSz", "WordSize"),
    ("TpM", "Temporal Mode"),
    ("BlkS", "BlockSize"),
    ("UnR", "Unroll"),
    ("KrN", "Kernel"),
];
const TENSOR_AXES: AxisHeadings = &[("BlkO", "BlockOrder"), ("BlkS", "BlockSize"), ("LDSBytes", "LDS Bytes")];

pub fn tuning(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (parameters, kind, line) = match planned.name {
        "tdmsweep" => (TENSOR_AXES, ExecutorKind::Tensor, "tdm_transfer"),
        _ => (KERNEL_AXES, ExecutorKind::Kernel, "gfx_transfer"),
    };
    let (console, runs, transfers) = (session.console, &planned.runs, &planned.runs[0].transfers);
    let fits = transfers.iter().all(|transfer| transfer.route.exe.kind == kind && transfer.pong.is_none());
    ensure!(fits, "{} may hold only copies by executor {kind}", line.to_uppercase());
    let shares_executor = transfers.iter().map(|transfer| transfer.route.exe.group()).all_equal();
    let mode = planned
        .var("timing_mode")
        .as_usize()
        .unwrap_or(usize::from(shares_executor) + usize::from(transfers.len() == 1));
    let figure = |measurement: Measurement, session: &Session<'_>| match mode {
        0 => measurement.aggregate().rate(),
        1 => stats::max(&measurement.executor_rates(session.machine)),
        _ => stats::max(&measurement.figures()),
    };
    transfers
        .iter()
        .enumerate()
        .for_each(|(number, transfer)| console.line(&format!("Transfer {number:5}: ({})", transfer.route)));
    let comma = if console.style.is_csv { "," } else { "" };
    let settings = |values: Vec<&str>| {
        parameters.iter().zip(values).map(|((heading, _), value)| format!("{value:>0$}", heading.len() + 2)).join(comma)
    };
    let headings = || settings(parameters.iter().map(|(heading, _)| *heading).collect());
    console.cells([headings()].into_iter().chain(columns(runs).map(|run| format!("    SE {:0>3}", axis(run, "cus")))));
    let label = |run: &Run| settings(run.axes.iter().map(|(_, value)| value.as_str()).collect());
    let figures = print_rows(session, runs, label, |session, run| {
        // Tensor engines are new, and may refuse some shapes.
        let measurement =
            if kind == ExecutorKind::Tensor { session.try_measure(run)? } else { Some(session.measure(run)?) };
        let rate = measurement.map(|measurement| figure(measurement, session));
        Ok((rate, format!("{:>10}", shown(rate, 2))))
    })?;
    let bests =
        best_of_columns(runs, &figures).into_iter().map(|best| format!("{:>10}", shown(best.map(|best| best.1), 2)));
    console.cells([headings()].into_iter().chain(bests));
    let Some((winner, rate)) = best(figures.into_iter()) else { bail!("no combination ran") };
    console.line(&"=".repeat(SWEEP_RULE));
    console.line(&format!(
        "Highest bandwidth found: {rate:8.2} GB/s ({}-timed)",
        ["CPU", "Executor", "GPU wallclock"][mode]
    ));
    let assignments = winner
        .axes
        .iter()
        .take(parameters.len())
        .map(|(key, value)| format!("{}={value}", key.to_uppercase()))
        .collect_vec();
    for (((_, name), (_, value)), assignment) in parameters.iter().zip(&winner.axes).zip(&assignments) {
        console.line(&format!("          {name:<13}: {value:>7}  [{assignment}]"));
    }
    console.line(&format!("          {:<13}: {:>7}", "NumSubExec", axis(winner, "cus")));
    let line = format!("{} {} {}", planned.count("num_transfers"), axis(winner, "cus"), planned.var(line));
    console.line("Command to run best result:");
    console.line(&format!(
        "{} ./TransferBench cmdline {} {}",
        assignments.join(" "),
        planned.bytes(),
        shlex::try_quote(&line)?
    ));
    Ok(())
}
