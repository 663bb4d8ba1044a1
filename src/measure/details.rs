//! Gathers, sample by sample, the spans of whole executors and the CUs that kernels ran on.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::merging::Placement;
use super::sample::TimedSample;
use crate::model::attempt::{Cu, Details, Job};
use crate::model::location::{Executor, ExecutorKind};
use crate::model::options::SHOW_ITERATIONS;
use crate::model::transfer::Work;

#[derive(Default)]
pub struct DetailsCollector {
    /// The executor of each copy that shares one, by position.
    shared: BTreeMap<usize, Executor>,
    total_ms: BTreeMap<Executor, f64>,
    cus: BTreeMap<usize, Vec<BTreeSet<Cu>>>,
    samples: usize,
}

impl DetailsCollector {
    pub fn new(job: &Job) -> Self {
        let mut groups: BTreeMap<Executor, Vec<usize>> = BTreeMap::new();
        let mut details = Self::default();
        for (position, copy) in job.transfers.iter().enumerate().filter(|(_, transfer)| transfer.work() == Work::Copy) {
            groups.entry(copy.route.exe.group()).or_default().push(position);
            if copy.route.exe.kind == ExecutorKind::Kernel && job.options.is_on(SHOW_ITERATIONS) {
                details.cus.insert(position, Vec::new());
            }
        }
        for (exe, positions) in groups.into_iter().filter(|(_, positions)| positions.len() > 1) {
            details.shared.extend(positions.into_iter().map(|position| (position, exe)));
        }
        details
    }

    pub fn add(&mut self, sample: &TimedSample, placement: Placement) {
        let mut extents: BTreeMap<Executor, (f64, f64)> = BTreeMap::new();
        for span in &sample.spans {
            let Some(exe) = self.shared.get(&span.transfer) else { continue };
            let [start, end] = [span.start_ms, span.end_ms].map(|time| time / f64::from(span.repeats));
            let extent = extents.entry(*exe).or_insert((start, end));
            *extent = (extent.0.min(start), extent.1.max(end));
        }
        for (exe, (start, end)) in extents {
            *self.total_ms.entry(exe).or_default() += end - start;
        }
        let used = sample.cus.iter().copied().filter(|(position, _)| self.cus.contains_key(position));
        for (position, cus) in used.into_grouping_map().collect::<BTreeSet<Cu>>() {
            placement.store(self.cus.entry(position).or_default(), cus, |earlier, later, _| earlier | later);
        }
        self.samples += 1;
    }

    pub fn finish(self, from_executors: Details) -> Details {
        Details {
            executor_ms: self.total_ms.into_iter().map(|(exe, total)| (exe, total / self.samples as f64)).collect(),
            cus: self.cus.into_iter().filter(|(_, samples)| !samples.is_empty()).collect(),
            ..from_executors
        }
    }
}
