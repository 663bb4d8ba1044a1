//! Verdicts in place of figures.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;

use super::{axis, label, pair};
use crate::figures::Header;
use crate::judge::Policy;
use crate::legacy::planned::Planned;
use crate::legacy::session::Session;
use crate::model::case::Run;
use crate::model::counted;
use crate::model::side::Side;
use crate::model::verdict::Gate;
use crate::pipeline;
use crate::record::{Record, RecordedRun};
use crate::report::results::Results;

/// A figure beside its floor.
struct FloorResult {
    what: String,
    rate: f64,
    floor: f64,
}

/// One test's runs and checks, as the judge of `run` sees them.
fn judged(session: &mut Session<'_>, planned: &Planned, runs: &[Run]) -> Result<Results> {
    let header = Header { machine: session.machine.clone(), complete: true, ..Header::default() };
    let checks = planned.checks.iter().filter(|check| check.test == runs[0].test).cloned().collect();
    let mut record =
        Record { header, runs: runs.iter().map(|run| RecordedRun::planned(run.clone(), false)).collect(), checks };
    for (place, run) in runs.iter().enumerate() {
        session
            .try_measure(run)?
            .into_iter()
            .for_each(|measurement| record.append(place, Side::Candidate, measurement.attempt));
    }
    Ok(pipeline::conclude(&record, &Policy::default()))
}

fn findings(session: &Session<'_>, planned: &Planned, results: &Results) -> Vec<FloorResult> {
    let of_transfers = results.runs.iter().flat_map(|result| &result.run.transfers).filter_map(|measured| {
        let link = pair(session.machine, planned, &measured.transfer);
        let is_peer = link.from != link.to && link.from.kind == link.to.kind;
        let from = label(measured.transfer.route.exe.device());
        let what = if is_peer { format!("{from} to {}:", label(link.to)) } else { format!("{from}: Measured:") };
        Some(FloorResult { what, rate: measured.gb_per_s?, floor: measured.transfer.expect.min.as_ref()?.value })
    });
    let of_checks = results.checks.iter().zip(&results.runs).filter_map(|(check, result)| {
        let what = format!("{}: Measured:", label(result.run.transfers.first()?.transfer.route.exe.device()));
        Some(FloorResult { what, rate: check.value?, floor: check.limit? })
    });
    of_transfers.chain(of_checks).collect()
}

/// Each test against the limits in its file.
pub fn limits(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    session.console.line("NOTE: Other work on this host also lowers these results, so run this test on an idle host");
    for runs in planned.runs.chunk_by(|a, b| a.test == b.test) {
        let (name, results) = (&runs[0].test.name, judged(session, planned, runs)?);
        let findings = findings(session, planned, &results);
        let misses = findings.iter().filter(|finding| finding.rate < finding.floor).count();
        let red = results.cases().filter(|case| case.judgement.gate != Gate::Green).collect_vec();
        let verdict =
            if red.is_empty() { "PASS".to_owned() } else { format!("FAIL ({} test(s))", misses.max(red.len())) };
        session.console.line(&format!("Testing {name:<35}{}{verdict}", ".".repeat(planned.count("gpus"))));
        for FloorResult { what, rate, floor } in
            findings.iter().filter(|finding| planned.is_on("verbose") || finding.rate < finding.floor)
        {
            session.console.line(&format!(" {what} {rate:6.2} GB/s      Criteria: {floor:6.2} GB/s"));
        }
        if misses > 0 {
            session.fail(format!("{name}: {} below the criteria", counted(misses, "figure")));
        } else if let Some(case) = red.first().filter(|_| results.runs.iter().all(|result| !result.attempts.is_empty()))
        {
            session.fail(format!("{name}: {}", case.judgement.reasons.join("; ")));
        }
    }
    Ok(())
}

/// Each pattern by each executor, with a character for each size.
pub fn data(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let console = session.console;
    let [counts, sizes] = ["gfx_se_list", "size_list"]
        .map(|name| planned.list(name).iter().map(ToString::to_string).unique().collect_vec());
    let (width, total) = (sizes.len().max(3) + 2, planned.count("total"));
    let line = |name: &str, gpu: &str, numbers: [String; 2], cells: Vec<String>| {
        let cells = cells.iter().map(|cell| format!("{cell:^width$}|")).collect_vec();
        let [dma, gfx] = numbers.map(|number| format!("{number:^6}|"));
        console.line(&format!("| {name:<25} | {gpu:>3} |{dma}{}{gfx}{}", cells[0], cells[1..].concat()));
    };
    let rule = || {
        console.line(&format!(
            "|{:-<27}|-----|------|{:-<width$}|------|{}",
            "",
            "",
            format!("{:-<width$}|", "").repeat(counts.len())
        ))
    };
    console.line(&format!("Running tests on {total} GPUs total across {} rank(s)", session.machine.hosts.len()));
    console.line("Legend: *=Pass .=Skip F=Fail");
    line(
        "Name",
        "GPU",
        ["Test"; 2].map(String::from),
        ["DMA".to_owned()].into_iter().chain(counts.iter().map(|count| format!("{count:0>3}"))).collect(),
    );
    rule();
    let by_cell: HashMap<[&str; 3], Vec<&Run>> =
        planned.runs.iter().into_group_map_by(|run| ["pattern", "column", "size"].map(|name| axis(run, name)));
    for (number, pattern) in (1..).zip(planned.list("patterns")) {
        let name = pattern.get_attr("name")?.to_string();
        // All to all is one run, however the others are made.
        let is_one_row = planned.is_on("run_parallel") || number > 6;
        for gpu in if is_one_row { vec!["ALL".to_owned()] } else { (0..total).map(|gpu| gpu.to_string()).collect() } {
            let mut cells = Vec::new();
            for column in ["DMA"].into_iter().chain(counts.iter().map(String::as_str)) {
                let mut cell = String::new();
                for size in &sizes {
                    let runs = by_cell
                        .get(&[&*name, column, size])
                        .into_iter()
                        .flatten()
                        .filter(|run| is_one_row || axis(run, "g") == gpu);
                    let outcomes: Vec<_> = runs.map(|run| session.try_measure(run)).try_collect()?;
                    cell.push(if outcomes.is_empty() {
                        '.'
                    } else if outcomes.iter().any(Option::is_none) {
                        'F'
                    } else {
                        '*'
                    });
                }
                cells.push(cell);
            }
            line(&name, &gpu, [number, number + 8].map(|number| format!("{number:02}")), cells);
        }
        rule();
    }
    if session.fault_count == 0 {
        console.line("All tests passed");
    }
    Ok(())
}
