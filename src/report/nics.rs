//! What each NIC of a cluster reached, and the maps of hosts by rails.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::margin::beside_its_limit;
use super::matrix::{Cell, Matrix, MatrixRow};
use super::results::{Results, RunResult};
use super::standing::Standings;
use crate::model::location::Device;
use crate::model::rails::{Absence, Rails};
use crate::model::verdict::Gate;
use crate::stats;

/// Without a topology, a map has so many hosts.
const HOSTS_IN_A_MAP: usize = 32;

/// The middle one of the transfers that a NIC sent or received. One slow partner does not move it.
pub struct NicFigure<'a> {
    pub gb_per_s: Option<f64>,
    /// Most of them are too slow, or have no figure.
    is_red: bool,
    result: &'a RunResult,
    position: usize,
}

pub fn figures(results: &Results) -> BTreeMap<Device, NicFigure<'_>> {
    let mut all = BTreeMap::<Device, Vec<NicFigure<'_>>>::new();
    for result in results.runs.iter().filter(|result| !result.attempts.is_empty()) {
        let slow = result.judgement.slow.iter().filter(|_| result.judgement.gate != Gate::Green);
        let slow: HashSet<usize> = slow.map(|slow| slow.transfer).collect();
        for (position, measured) in result.run.transfers.iter().enumerate() {
            let Some(link) = results.header.machine.fabric_link(&measured.transfer) else { continue };
            let (gb_per_s, is_red) = (measured.gb_per_s, measured.gb_per_s.is_none() || slow.contains(&position));
            for nic in [link.from, link.to] {
                all.entry(nic).or_default().push(NicFigure { gb_per_s, is_red, result, position });
            }
        }
    }
    let middle = |(nic, mut transfers): (Device, Vec<_>)| {
        transfers.sort_by(|a: &NicFigure<'_>, b| a.gb_per_s.unwrap_or(0.0).total_cmp(&b.gb_per_s.unwrap_or(0.0)));
        let is_red = 2 * transfers.iter().filter(|transfer| transfer.is_red).count() > transfers.len();
        (nic, NicFigure { is_red, ..transfers.swap_remove(transfers.len() / 2) })
    };
    all.into_iter().map(middle).collect()
}

/// One for each leaf switch.
pub fn maps(results: &Results) -> Vec<Matrix<'_>> {
    let (machine, figures) = (&results.header.machine, figures(results));
    let Some(first) = figures.values().next() else { return Vec::new() };
    let (rails, median) =
        (Rails::of(machine), stats::median(&figures.values().flat_map(|nic| nic.gb_per_s).collect_vec()));
    let measured = figures.keys().filter_map(|nic| rails.number(*nic)).sorted().dedup().collect_vec();
    // A host without a NIC has no transfer to link to, so it leads to the first red case.
    let red = results.runs.iter().find(|result| result.judgement.gate != Gate::Green && result.run.unmet.is_some());
    let standings = Standings::of(results);
    let cell = |rank: usize, rail: usize| {
        let subject = format!("{} of {}", rails.all[rail].name, machine.host_name(rank));
        let figure = match rails.all[rail].nics[rank] {
            Ok(nic) => figures.get(&nic)?,
            Err(absence) => {
                let text = if absence == Absence::Down { "down" } else { "none" }.to_owned();
                let case = &red.unwrap_or(first.result).run.id;
                return Some(Cell {
                    text,
                    relative: 0.0,
                    is_red: red.is_some(),
                    subject,
                    unit: "",
                    miss: None,
                    case,
                    transfer: 0,
                });
            }
        };
        Some(Cell {
            text: figure.gb_per_s.map_or("error".to_owned(), |rate| format!("{rate:.1}")),
            relative: figure.gb_per_s.map_or(0.0, |rate| rate / median),
            is_red: figure.is_red,
            subject,
            unit: figure.gb_per_s.map_or("", |_| "GB/s"),
            miss: standings.get(figure.result, figure.position).margin.filter(|_| figure.is_red).map(|margin| {
                let transfer = &figure.result.run.transfers[figure.position].transfer;
                beside_its_limit(margin, transfer, transfer.unit(), |rate| rate)
            }),
            case: &figure.result.run.id,
            transfer: figure.position,
        })
    };
    let group = |rank: &usize| machine.hosts[*rank].switch.as_ref().ok_or(rank / HOSTS_IN_A_MAP);
    let groups = (0..machine.hosts.len()).into_group_map_by(group).into_iter().sorted_by_key(|(_, ranks)| ranks[0]);
    let maps = groups.map(|(switch, ranks)| {
        let row = |rank: &usize| MatrixRow {
            name: machine.host_name(*rank),
            cells: measured.iter().map(|rail| cell(*rank, *rail)).collect(),
        };
        let rows = ranks.iter().map(row).collect_vec();
        let span = || format!("{} to {}", rows[0].name, rows[rows.len() - 1].name);
        Matrix {
            title: switch.map_or_else(|_| span(), |switch| format!("Switch {switch}")),
            corner: "rail",
            columns: measured.iter().map(ToString::to_string).collect(),
            red_cells: rows.iter().flat_map(|row| &row.cells).flatten().filter(|cell| cell.is_red).count(),
            rows,
        }
    });
    maps.collect()
}
