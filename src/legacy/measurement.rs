//! An attempt as TransferBench reports it: bytes over the mean duration, for transfers, executors and the whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::attempt::Attempt;
use crate::model::location::{Executor, ExecutorKind};
use crate::model::machine::Machine;
use crate::model::options::Options;
use crate::model::transfer::Transfer;
use crate::model::units::gb_per_s;
use crate::stats;

pub struct Measurement {
    /// Of its test, counted from 1.
    pub number: usize,
    pub transfers: Vec<Transfer>,
    pub options: Arc<Options>,
    pub attempt: Attempt,
}

/// So many bytes in so many milliseconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Throughput {
    pub bytes: u64,
    pub ms: f64,
}

impl Throughput {
    pub fn rate(self) -> f64 {
        if self.bytes == 0 { 0.0 } else { gb_per_s(self.bytes, self.ms) }
    }
}

#[derive(Default)]
pub struct ExecutorTotal {
    /// Pingpongs are left out of it.
    pub throughput: Throughput,
    pub positions: Vec<usize>,
}

/// Over all of `values`, not one fewer, and around a given centre.
pub fn deviation(values: &[f64], centre: f64) -> f64 {
    stats::mean(&values.iter().map(|value| (value - centre).powi(2)).collect::<Vec<_>>()).sqrt()
}

impl Measurement {
    pub fn samples(&self, position: usize) -> &[f64] {
        &self.attempt.samples_ms[position]
    }

    pub fn throughput(&self, position: usize) -> Throughput {
        Throughput { bytes: self.transfers[position].bytes, ms: stats::mean(self.samples(position)) }
    }

    /// GB/s or microseconds.
    pub fn figure(&self, position: usize) -> f64 {
        self.transfers[position].figure(self.throughput(position).ms)
    }

    pub fn figures(&self) -> Vec<f64> {
        (0..self.transfers.len()).map(|position| self.figure(position)).collect()
    }

    /// The figure of each iteration.
    pub fn iterations(&self, position: usize) -> Vec<f64> {
        self.samples(position).iter().map(|ms| self.transfers[position].figure(*ms)).collect()
    }

    pub fn aggregate(&self) -> Throughput {
        Throughput {
            bytes: self.transfers.iter().map(|transfer| transfer.bytes).sum(),
            ms: stats::mean(&self.attempt.wall_ms),
        }
    }

    /// In TransferBench's order. An `N` executor counts as its NIC.
    pub fn executors(&self, machine: &Machine) -> BTreeMap<Executor, ExecutorTotal> {
        let mut groups: BTreeMap<Executor, ExecutorTotal> = BTreeMap::new();
        for (position, transfer) in self.transfers.iter().enumerate() {
            let named = transfer.route.exe.group();
            let nic = machine.nics(&transfer.route).map(|[near, _]| near.index);
            let exe = nic.map_or(named, |index| Executor { kind: ExecutorKind::Nic, index, slot: 0, ..named });
            let group = groups.entry(exe).or_default();
            group.positions.push(position);
            if transfer.pong.is_none() {
                let span_ms = self.attempt.details.executor_ms.get(&named).copied().unwrap_or(0.0);
                let ms = group.throughput.ms.max(self.throughput(position).ms).max(span_ms);
                group.throughput = Throughput { bytes: group.throughput.bytes + transfer.bytes, ms };
            }
        }
        groups
    }

    pub fn executor_rates(&self, machine: &Machine) -> Vec<f64> {
        self.executors(machine).values().map(|group| group.throughput.rate()).collect()
    }
}
