//! Groups of devices across ranks, each all to all within itself, with a matrix for each group.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;

use super::ranked::{NicMemories, RankedMatrix, TOTALS, corner, local_label, nic_name};
use super::totals::{RateGrid, cells, copy_shape, grid};
use super::{engine, measure_only_run, print_aggregate, shown, summary};
use crate::legacy::measurement::Measurement;
use crate::legacy::planned::Planned;
use crate::legacy::session::Session;
use crate::model::location::Device;

fn rates(row: &[Option<f64>]) -> impl Iterator<Item = String> {
    row.iter().map(|rate| shown(*rate, 2))
}

/// Each group's members and their rates. The transfers come group by group, each all to all within itself.
fn groups(session: &Session<'_>, planned: &Planned, measurement: &Measurement) -> Result<Vec<(Vec<Device>, RateGrid)>> {
    let mut cells = cells(session, planned, measurement)?;
    cells.retain(|(link, _)| link.from.kind == link.to.kind);
    let count = planned.count("num_groups") * planned.count("num_planes").max(1);
    let groups = cells.chunks(cells.len() / count).map(|cells| {
        let members = cells.iter().map(|(link, _)| link.from).collect::<BTreeSet<_>>().into_iter().collect_vec();
        let grid = grid(&cells.iter().copied().collect(), &members, &members);
        (members, grid)
    });
    Ok(groups.collect())
}

pub fn of_gpus(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, title) = (session.console, format!("GPU-{} IntraPod All-To-All benchmark:", engine(planned)));
    let about = summary(session.machine, planned, &copy_shape(planned));
    let measurement = measure_only_run(session, planned, &title, &about)?;
    let groups = groups(session, planned, &measurement)?;
    for (number, (gpus, _)) in groups.iter().enumerate() {
        let names = gpus.iter().map(|gpu| format!("R{}:G{}", gpu.rank.number(), gpu.index));
        console.line(&format!("A2A group {number}: {}", names.format(", ")));
    }
    for (number, (gpus, grid)) in groups.iter().enumerate() {
        console.lines(&format!("\n--- Pod AllToAll Group {number} ---"));
        let mut matrix = RankedMatrix::new(gpus, &[corner(planned), ""], 1, &TOTALS);
        matrix.table.rule();
        matrix.heading(&["", "Mem Device"], local_label, &[]);
        for (gpu, row) in gpus.iter().zip(grid) {
            matrix.row(*gpu, [local_label(*gpu)].into_iter().chain(rates(row)));
        }
        matrix.last_row(&["", "RTotal"], rates(&grid[gpus.len()]));
        matrix.table.print(console);
    }
    print_aggregate(session, &measurement);
    Ok(())
}

pub fn of_nics(session: &mut Session<'_>, planned: &Planned) -> Result<()> {
    let (console, machine, per_plane) = (session.console, session.machine, planned.count("num_groups"));
    let about = summary(machine, planned, &format!("[Total Transfers: {}]", planned.runs[0].transfers.len()));
    let measurement = measure_only_run(session, planned, "NIC All-To-All benchmark", &about)?;
    let memories = NicMemories::of(machine, planned);
    let groups = groups(session, planned, &measurement)?;
    let size = groups[0].0.len();
    console.line(&format!("Running {per_plane} parallel a2a group(s) each of {size} devices.  All numbers in GB/s:"));
    for (number, (nics, grid)) in groups.iter().enumerate() {
        let (plane, group) = (number / per_plane, number % per_plane);
        console.lines(&format!("\n--- NIC AllToAll Plane {plane:02} Group {group:02} ({size} NICs) ---"));
        let mut matrix = RankedMatrix::new(nics, &["Mem Device", "", ""], 2, &[]);
        matrix.heading(&[""; 3], |nic| memories.destinations[&nic].clone(), &[]);
        matrix.table.rule();
        matrix.heading(&["", "", corner(planned)], |nic| nic_name(machine, nic), &TOTALS);
        for (nic, row) in nics.iter().zip(grid) {
            matrix.row(*nic, [memories.sources[nic].clone(), nic_name(machine, *nic)].into_iter().chain(rates(row)));
        }
        matrix.last_row(&["", "", "RTotal"], rates(&grid[nics.len()]));
        matrix.table.print(console);
    }
    console.line("");
    print_aggregate(session, &measurement);
    Ok(())
}
