//! What templates see of a cluster's rails.

use itertools::Itertools;
use minijinja::Value;

use crate::model::joined_briefly;
use crate::model::machine::Machine;
use crate::model::rails::{Absence, Rail, Rails};

/// `mlx5_3 is down on gpu06, gpu07`, or nothing.
fn absences(rail: &Rail, machine: &Machine) -> String {
    let kinds =
        [(Absence::Missing, "missing"), (Absence::Down, "down"), (Absence::OnOtherNetwork, "on another network")];
    let mut sentences = kinds.into_iter().filter_map(|(kind, words)| {
        let ranks = rail.absences().filter(|(_, absence)| *absence == kind).map(|(rank, _)| rank).collect_vec();
        let hosts = joined_briefly(ranks.iter().map(|rank| machine.host_name(*rank)), ", ");
        (!ranks.is_empty()).then(|| format!("{} is {words} on {hosts}", rail.name))
    });
    sentences.join(", and ")
}

pub fn of(machine: &Machine) -> Value {
    let facts = Rails::of(machine).all.into_iter().map(|rail| {
        let ends = rail.nics.iter().flatten().map(|nic| {
            let node = machine.hosts[nic.rank.number()].nic_node(nic.index as usize).unwrap_or(0);
            Value::from_pairs([("rank", nic.rank.number() as u32), ("nic", nic.index), ("numa", node)])
        });
        let facts = [
            ("ends", ends.collect_vec().into()),
            ("absent", absences(&rail, machine).into()),
            ("name", rail.name.into()),
            ("gpus", rail.gpus.into()),
            ("back_end", rail.is_back_end.into()),
        ];
        Value::from_pairs(facts.into_iter().chain(rail.peak.map(|peak| ("peak", Value::from(peak)))))
    });
    facts.collect_vec().into()
}
