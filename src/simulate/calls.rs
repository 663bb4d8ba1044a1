//! How long a simulated call takes: a fixed time for each step, and what DMA takes over that step's link.

use super::Simulator;
use crate::model::attempt::Job;
use crate::model::call::Call;
use crate::model::link::Link;
use crate::model::location::{Device, DeviceKind, Executor, ExecutorKind, Location, MemoryKind};
use crate::model::transfer::{Route, Transfer};

fn memory_of(Device { rank, kind, index }: Device) -> Vec<Location> {
    vec![Location { rank, kind: if kind == DeviceKind::Gpu { MemoryKind::Device } else { MemoryKind::Pinned }, index }]
}

impl Simulator {
    pub(super) fn call_ms(&self, transfer: &Transfer, call: &Call, job: &Job) -> f64 {
        let moving_ms = |Link { from, to }| {
            let exe = Executor { kind: ExecutorKind::Dma, ..transfer.route.exe };
            let route = Route { srcs: memory_of(from), exe, dsts: memory_of(to) };
            let by_dma = Transfer { route, call: None, subexecs: 1, ..transfer.clone() };
            if call.has_rate() { transfer.bytes as f64 / self.rate(&by_dma, job) / 1e6 } else { 0.0 }
        };
        let timed = self.machine.step_links(&transfer.route, call).into_iter().skip(call.first_timed());
        timed.map(|link| self.simulation.call_us / 1e3 + moving_ms(link)).sum()
    }
}
