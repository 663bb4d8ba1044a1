//! Lists for the probes, with a row for each rank and GPU.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::list::{AVG, MAX, MIN, by_first_axes};
use super::shown;
use crate::legacy::measurement::Measurement;
use crate::legacy::planned::Planned;
use crate::legacy::session::Session;
use crate::legacy::table::TextTable;
use crate::model::case::Run;
use crate::model::options::{SHOW_ITERATIONS, SHOW_PERCENTILES};
use crate::stats;

fn measure_all(session: &mut Session<'_>, runs: &[Run]) -> Result<Vec<Measurement>> {
    runs.iter().map(|run| session.measure(run)).collect()
}

/// A probe has a transfer on each rank, for the same GPU.
fn rank_and_gpu(measurement: &Measurement, position: usize) -> [String; 2] {
    let exe = measurement.transfers[position].route.exe;
    [exe.rank.number().to_string(), exe.index.to_string()]
}

pub fn hbm(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    const SETTINGS: [&str; 5] = ["#SE", "Blocksize", "Unroll", "EBytes", "NonTemporal"];
    const WINNING_SETTINGS: usize = 4;
    const BARS: [usize; 2] = [2, 5];
    let (detail, criterion) = (planned.count("show_details"), planned.count("criteria"));
    let heading = |extras: usize| {
        ["Rank", "GPU", "MaxBw (GB/s)", "AvgBw (GB/s)", "MinBw (GB/s)"]
            .into_iter()
            .chain(SETTINGS.into_iter().take(extras))
    };
    let (mut every, mut winners) = (TextTable::framed(heading(SETTINGS.len()), BARS), BTreeMap::new());
    let configs = by_first_axes(&planned.runs, 1).next().map_or(0, <[Run]>::len);
    session.console.line(&format!("Testing on at least {} bytes ({configs} configs per GPU):", planned.bytes()));
    for run in &planned.runs {
        let measurement = session.measure(run)?;
        for (position, transfer) in run.transfers.iter().enumerate() {
            let iterations = measurement.iterations(position);
            let rates = [MAX, AVG, MIN].map(|(_, statistic)| statistic(&iterations));
            let settings = run.axes[1..].iter().map(|(_, value)| value.clone());
            let row = rank_and_gpu(&measurement, position)
                .into_iter()
                .chain(rates.map(|rate| format!("{rate:.2}")))
                .chain(settings)
                .collect_vec();
            every.row(&row);
            for (number, rate) in (1..).zip(iterations).filter(|_| detail > 1) {
                every.row([String::new(), format!("Iter {number:03}"), String::new(), format!("{rate:.2}")]);
            }
            let winner = winners.entry(transfer.route.exe).or_insert((0.0, Vec::new()));
            if rates[criterion] > winner.0 {
                *winner = (rates[criterion], row);
            }
        }
    }
    if detail > 0 {
        every.print(session.console);
    }
    let heading = heading(if planned.is_on("show_extra") { WINNING_SETTINGS } else { 0 });
    let (columns, mut table) = (heading.clone().count(), TextTable::framed(heading, BARS));
    winners.values().for_each(|(_, row)| table.row(row.iter().take(columns)));
    table.print(session.console);
    Ok(())
}

pub fn launches(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, options) = (session.console, &planned.runs[0].options);
    let listed = if options.is_on(SHOW_ITERATIONS) { planned.count("num_iterations") } else { 0 };
    let percents = options.list(SHOW_PERCENTILES);
    let names =
        (0..listed).map(|number| number.to_string()).chain(percents.iter().map(|percent| format!("p{percent}")));
    let names = names.chain(["Min", "Avg", "Max"].map(String::from));
    let print = |first: Vec<String>, figures: Vec<String>| {
        console.cells(
            first.iter().map(|cell| format!("{cell:>6}")).chain(figures.iter().map(|cell| format!("{cell:>10}"))),
        )
    };
    console.line("EmptyKernel preset: times in microseconds per kernel launch (averaged across batch size).");
    console.lines("\nEvt = hipEvent measured time\nCpu = CPU wallclock measured time\n\n");
    let timed = ["Evt", "Cpu"].into_iter().cartesian_product(names).map(|(timer, name)| format!("{timer}{name}"));
    print(["BatS", "GrdS", "BlkS", "Rank", "GPU"].map(String::from).to_vec(), timed.collect());
    for runs in by_first_axes(&planned.runs, 4) {
        let readings = measure_all(session, runs)?;
        for position in 0..runs[0].transfers.len() {
            let figures = readings.iter().flat_map(|measurement| {
                let all = measurement.iterations(position);
                let summary = percents.iter().map(|percent| stats::percentile(&all, *percent));
                let summary = summary.chain([MIN, AVG, MAX].map(|(_, statistic)| statistic(&all)));
                all.iter().copied().take(listed).chain(summary).map(|figure| format!("{figure:.3}")).collect_vec()
            });
            let shape = runs[0].axes[..3].iter().map(|(_, value)| value.clone());
            print(shape.chain(rank_and_gpu(&readings[0], position)).collect(), figures.collect());
        }
    }
    Ok(())
}

pub fn clocks(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let mut table = TextTable::gridded(["Rank", "GPU", "Iter", "Delta(cycles)", "Delta(usec)", "TS cost(usec)"]);
    let mut deltas: Vec<(f64, Option<f64>)> = Vec::new();
    for runs in by_first_axes(&planned.runs, 1) {
        let readings = measure_all(session, runs)?;
        let (skew, cost) = (&readings[0], readings.get(1));
        let cycles = |microseconds: f64| skew.attempt.details.clock_khz.map(|khz| microseconds * khz / 1e3);
        for position in 0..skew.transfers.len() {
            let mut add = |iteration: String, delta: f64, cost: Option<f64>| {
                let cells = [iteration, shown(cycles(delta), 2), format!("{delta:.2}"), shown(cost, 4)];
                table.row(rank_and_gpu(skew, position).into_iter().chain(cells));
            };
            let (all, costs) = (skew.iterations(position), cost.map(|cost| cost.iterations(position)));
            for (number, delta) in all.iter().enumerate().filter(|_| runs[0].options.is_on(SHOW_ITERATIONS)) {
                add(number.to_string(), *delta, costs.as_ref().map(|costs| costs[number]));
            }
            add("AVG".to_owned(), skew.figure(position), cost.map(|cost| cost.figure(position)));
            deltas.push((skew.figure(position), cycles(skew.figure(position))));
        }
    }
    table.print(session.console);
    let extremes = deltas.into_iter().minmax_by(|a, b| a.0.total_cmp(&b.0)).into_option();
    for (name, (delta, cycles)) in ["Minimum", "Maximum"].into_iter().zip(extremes.into_iter().flat_map(<[_; 2]>::from))
    {
        session.console.line(&format!("{name} Delta detected: {} cycles ({delta:.2} usec)", shown(cycles, 2)));
    }
    Ok(())
}
