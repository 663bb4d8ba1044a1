//! The matrices of the presets for several ranks, whose rows and columns are grouped by rank.

use std::collections::BTreeMap;

use super::{destination_executes, label, pair};
use crate::legacy::planned::Planned;
use crate::legacy::table::TextTable;
use crate::model::location::{Device, Rank};
use crate::model::machine::Machine;

pub const TOTALS: [&str; 2] = ["STotal", "Actual"];

/// The first heading, which tells whether the row's device or the column's runs the transfer.
pub fn corner(planned: &Planned) -> &'static str {
    if destination_executes(planned) { "SRC\\DST+EXE" } else { "SRC+EXE\\DST" }
}

pub fn rank_label(device: Device) -> String {
    format!("Rank {:02}", device.rank.number())
}

/// `GPU 03`, on whichever rank.
pub fn local_label(device: Device) -> String {
    label(Device { rank: Rank::default(), ..device })
}

pub fn nic_name(machine: &Machine, nic: Device) -> String {
    machine.nic(nic).map_or(String::new(), |nic| nic.name.clone())
}

/// For each NIC, the device whose memory it sends from, and the one whose memory it receives into.
pub struct NicMemories {
    pub sources: BTreeMap<Device, String>,
    pub destinations: BTreeMap<Device, String>,
}

impl NicMemories {
    pub fn of(machine: &Machine, planned: &Planned) -> Self {
        let (sources, destinations) = (planned.runs.iter().flat_map(|run| &run.transfers))
            .map(|transfer| {
                let (link, route) = (pair(machine, planned, transfer), &transfer.route);
                let [src, dst] = [route.srcs[0], route.dsts[0]].map(|memory| local_label(machine.device_of(memory)));
                ((link.from, src), (link.to, dst))
            })
            .unzip();
        Self { sources, destinations }
    }
}

/// Some columns of labels, a column for each device, and perhaps the totals.
pub struct RankedMatrix<'a> {
    devices: &'a [Device],
    pub table: TextTable,
    last_rank: Option<Rank>,
}

impl<'a> RankedMatrix<'a> {
    /// Starts with the heading that names the ranks. A bar stands before the column of labels `first_bar`.
    pub fn new(devices: &'a [Device], labels: &[&str], first_bar: usize, totals: &[&str]) -> Self {
        let starts_rank = |at: usize| at == 0 || devices[at - 1].rank != devices[at].rank;
        let bars = (0..devices.len() + TOTALS.len()).filter(|at| *at >= devices.len() || starts_rank(*at));
        let ranks = (0..devices.len()).map(|at| if starts_rank(at) { rank_label(devices[at]) } else { String::new() });
        let mut table = TextTable::frame(bars.map(|at| labels.len() + at).chain([first_bar]));
        table.row(texts(labels).chain(ranks).chain(texts(totals)));
        Self { devices, table, last_rank: None }
    }

    pub fn heading(&mut self, labels: &[&str], name: impl Fn(Device) -> String, totals: &[&str]) {
        self.table.row(texts(labels).chain(self.devices.iter().copied().map(name)).chain(texts(totals)));
    }

    /// Only the first row of a rank names it.
    pub fn row(&mut self, from: Device, cells: impl IntoIterator<Item = String>) {
        let starts_rank = self.last_rank.replace(from.rank) != Some(from.rank);
        if starts_rank {
            self.table.rule();
        }
        self.table.row([if starts_rank { rank_label(from) } else { String::new() }].into_iter().chain(cells));
    }

    pub fn last_row(&mut self, labels: &[&str], cells: impl IntoIterator<Item = String>) {
        self.table.rule();
        self.table.row(texts(labels).chain(cells));
    }
}

fn texts(texts: &[&str]) -> impl Iterator<Item = String> {
    texts.iter().map(ToString::to_string)
}
