//! What other transfers of the same results show a transfer should reach.

use std::collections::{BTreeSet, HashMap};

use super::fixed::likeness;
use crate::model::case::Origin;
use crate::model::location::Device;
use crate::model::machine::Machine;
use crate::model::results::RunResult;
use crate::model::transfer::{Transfer, Work};
use crate::model::wiring::{Wiring, Wirings};
use crate::stats;

pub const FEWEST_SIBLINGS: usize = 3;

#[derive(PartialEq, Eq, Hash)]
enum Kin<'a> {
    Siblings(&'a str, &'a str, String, Vec<Wiring>),
    SameDevices(&'a str, BTreeSet<Device>, u64, usize),
    OtherDevices(&'a str, &'a str, String),
}

pub struct Peers<'a> {
    machine: &'a Machine,
    wirings: Wirings<'a>,
    members: HashMap<Kin<'a>, Vec<(&'a Transfer, f64)>>,
}

impl<'a> Peers<'a> {
    pub fn new(machine: &'a Machine, figures: impl Iterator<Item = (&'a RunResult, &'a Transfer, f64)>) -> Self {
        let mut peers = Self { machine, wirings: Wirings::new(machine), members: HashMap::new() };
        for (result, transfer, figure) in figures {
            for kin in [peers.sibling_key(result, transfer), peers.counterpart_key(result, transfer)] {
                peers.members.entry(kin).or_default().push((transfer, figure));
            }
        }
        peers
    }

    fn sibling_key(&self, result: &'a RunResult, transfer: &Transfer) -> Kin<'a> {
        let Origin { file, name, .. } = &*result.run.test;
        Kin::Siblings(file, name, likeness(transfer, &result.run.options, self.machine), self.wirings.of(transfer))
    }

    fn counterpart_key(&self, result: &'a RunResult, transfer: &Transfer) -> Kin<'a> {
        let Origin { file, name, .. } = &*result.run.test;
        let devices = self.machine.devices(std::slice::from_ref(transfer));
        if devices.len() > 1 && transfer.work() == Work::Copy && transfer.uses_gpu() {
            return Kin::SameDevices(file, devices, transfer.bytes, result.run.transfers.len());
        }
        let shapeless = Transfer { subexecs: 0, ..transfer.clone() };
        Kin::OtherDevices(file, name, likeness(&shapeless, &result.run.options, self.machine))
    }

    pub fn siblings(&self, result: &'a RunResult, transfer: &Transfer) -> Option<(f64, usize)> {
        let members = self.members.get(&self.sibling_key(result, transfer))?;
        let figures: Vec<f64> = members.iter().map(|(_, figure)| *figure).collect();
        (figures.len() >= FEWEST_SIBLINGS).then(|| (stats::median(&figures), figures.len()))
    }

    pub fn counterpart(&self, result: &'a RunResult, transfer: &Transfer) -> Option<(f64, &'a Transfer)> {
        let key = self.counterpart_key(result, transfer);
        let others = self.members.get(&key)?.iter().filter(|(other, _)| !std::ptr::eq(*other, transfer));
        let scaled = others.map(|(other, figure)| match key {
            Kin::OtherDevices(..) => {
                (figure * (f64::from(transfer.subexecs) / f64::from(other.subexecs)).min(1.0), *other)
            }
            _ => (*figure, *other),
        });
        scaled.max_by(|a, b| a.0.total_cmp(&b.0))
    }
}
