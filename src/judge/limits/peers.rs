//! What other transfers of the same record show that a transfer should reach.

use std::collections::HashMap;

use itertools::Itertools;

use crate::figures::{Figures, TransferIndex};
use crate::judge::evidence::QUORUM;
use crate::model::groups::{Group, Grouping};
use crate::stats;

struct Members {
    median: f64,
    count: usize,
    /// The two fastest for each number of sub-executors, so that one is left for either of them.
    fastest: Vec<(TransferIndex, f64)>,
}

pub struct Peers<'a> {
    table: &'a Figures,
    grouping: Grouping<'a>,
    groups: HashMap<Group<'a>, Members>,
}

impl<'a> Peers<'a> {
    pub fn new(table: &'a Figures) -> Self {
        let grouping = Grouping::new(&table.header.machine);
        let needed = grouping.needed_by(table.cases().map(|(_, case)| &*case.run));
        let mut groups: HashMap<Group<'a>, Vec<(TransferIndex, f64)>> = HashMap::new();
        // A further pair has the fabric to itself, so it is no measure for the others.
        let runs = table.runs.iter().enumerate().filter(|(_, figures)| !figures.run.is_further_pair());
        for (place, figures) in runs.filter(|_| !needed.is_empty()) {
            for (position, transfer) in figures.run.transfers.iter().enumerate() {
                let Some(typical) = figures.typical(position) else { continue };
                for group in grouping.of(&figures.run, transfer).into_iter().filter(|group| needed.contains(group)) {
                    groups.entry(group).or_default().push(((place, position), typical));
                }
            }
        }
        let groups = groups.into_iter().map(|(group, mut members)| {
            // Slow rails must not become the norm, however many they are.
            let by_rail = members.iter().map(|(index, figure)| (grouping.rail(table.transfer(*index)), *figure));
            let of_rails = by_rail.into_group_map().into_iter().filter(|(rail, all)| rail.is_some() && all.len() > 1);
            let of_best_rail = of_rails.map(|(_, figures)| stats::median(&figures)).reduce(f64::max);
            let of_all = || stats::median(&members.iter().map(|(_, figure)| *figure).collect_vec());
            let (median, count) = (of_best_rail.unwrap_or_else(of_all), members.len());
            members.sort_by(|a, b| b.1.total_cmp(&a.1));
            let mut seen: HashMap<u32, usize> = HashMap::new();
            members.retain(|(index, _)| {
                *seen.entry(table.transfer(*index).subexecs).and_modify(|rank| *rank += 1).or_insert(1) <= 2
            });
            (group, Members { median, count, fastest: members })
        });
        let groups = groups.collect();
        Self { table, grouping, groups }
    }

    /// Their median, or that of their fastest rail, and their number, if they are enough.
    pub fn siblings(&self, index: TransferIndex) -> Option<(f64, usize)> {
        let transfer = self.table.transfer(index);
        let members = self.groups.get(&self.grouping.siblings(&self.table.runs[index.0].run, transfer))?;
        (members.count >= QUORUM).then_some((members.median, members.count))
    }

    /// The fastest. One with more sub-executors counts for that much less.
    pub fn counterpart(&self, index: TransferIndex) -> Option<(f64, TransferIndex)> {
        let transfer = self.table.transfer(index);
        let group = self.grouping.counterparts(&self.table.runs[index.0].run, transfer);
        let share = |other: TransferIndex| match group {
            Group::OtherDevices { .. } => {
                (f64::from(transfer.subexecs) / f64::from(self.table.transfer(other).subexecs)).min(1.0)
            }
            _ => 1.0,
        };
        let others = self.groups.get(&group)?.fastest.iter().filter(|(other, _)| *other != index);
        others.map(|&(other, figure)| (figure * share(other), other)).max_by(|a, b| a.0.total_cmp(&b.0))
    }
}
