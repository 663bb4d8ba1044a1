//! Runs against a baseline: comparability, regressions, and cases that are new or gone.

use std::collections::HashMap;

use itertools::Itertools;

use crate::figures::{Cases, Figures, RunFigures};
use crate::judge::findings::{CaseNote, CaseVerdict, Finding, GpuLoss, Regression, Versus};
use crate::judge::policy::Policy;
use crate::judge::regression::{Decision, decide, estimates, scatter_of, scatter_of_like};
use crate::judge::waivers::Waivers;
use crate::model::attempt::Purpose;
use crate::model::case::Run;
use crate::model::identity::likeness;
use crate::model::location::{Device, DeviceKind};
use crate::model::machine::Machine;
use crate::model::margin::{LimitKey, Margin};
use crate::model::verdict::Mark;
use crate::stats::{self, Scatter};

/// A gain worth recording, since a later drop could otherwise hide in it.
const LARGE_GAIN: f64 = 0.1;

pub struct BaselineJudge<'j, 'a> {
    table: &'a Figures,
    policy: &'j Policy,
    waivers: &'j Waivers<'a>,
    cases: &'j Cases,
    gpu_loss: Option<GpuLoss>,
    /// The scatter of the fast figures and of the medians, over the stored transfers that are alike. The table's own
    /// runs have no part in it, or a filter could change a verdict.
    like: HashMap<String, [Scatter; 2]>,
}

fn absent_gpus(run: &Run, machine: &Machine) -> impl Iterator<Item = Device> {
    let is_absent =
        |gpu: &Device| gpu.kind == DeviceKind::Gpu && machine.host(gpu.rank).is_some() && machine.gpu(*gpu).is_none();
    machine.devices(&run.transfers).into_iter().filter(is_absent)
}

/// The runtime numbers GPUs without gaps, so the highest that is absent tells how many there were.
fn gpu_loss(cases: &Cases, machine: &Machine) -> Option<GpuLoss> {
    let absent = cases.values().flat_map(|case| absent_gpus(&case.run, machine));
    let highest = absent.map(|gpu| (gpu.rank, gpu.index as usize)).into_grouping_map().max();
    let lost: usize = highest.iter().map(|(rank, index)| index + 1 - machine.count(*rank, DeviceKind::Gpu)).sum();
    let has = machine.hosts.iter().map(|host| host.gpus.len()).sum();
    (lost > 0).then_some(GpuLoss { had: has + lost, has })
}

impl<'j, 'a> BaselineJudge<'j, 'a> {
    pub fn new(cases: &'j Cases, table: &'a Figures, policy: &'j Policy, waivers: &'j Waivers<'a>) -> Self {
        let machine = &table.header.machine;
        let (gpu_loss, like) = (gpu_loss(cases, machine), scatter_of_like(cases.values(), machine));
        Self { table, policy, waivers, cases, gpu_loss, like }
    }

    /// The finding for a stored case that needs a GPU which is gone.
    pub fn lost_gpus(&self, stored: &Run) -> Option<Finding<'a>> {
        absent_gpus(stored, &self.table.header.machine).next().and(self.gpu_loss).map(Finding::LostGpus)
    }

    /// `can_measure` says whether a doubtful run can still be measured again.
    pub fn judge(&self, place: usize, can_measure: bool, case: &mut CaseVerdict<'a>) {
        let figures @ RunFigures { run, .. } = &self.table.runs[place];
        let Some(stored) = self.cases.of_run(run) else {
            return case.marks.push(Mark::New);
        };
        let earlier = match stored.in_order_of(figures) {
            Ok(earlier) => earlier,
            Err(why) => return case.findings.push(self.lost_gpus(&stored.run).unwrap_or(Finding::NotComparable(why))),
        };
        for (position, transfer) in run.transfers.iter().enumerate() {
            let like = self.like[&likeness(transfer, &run.options, &self.table.header.machine)];
            let own = scatter_of(&earlier, position);
            let estimates = estimates(&earlier, figures, position, [like[0] - own[0], like[1] - own[1]]);
            let allowed = self.policy.allowed_drop(transfer);
            let (decision, estimate) = decide(estimates, allowed, can_measure);
            let comparison = estimate.comparison(transfer.unit(), allowed);
            if decision != Decision::Pass {
                let medians = figures.columns[position].iter().map(|figure| figure.median).collect_vec();
                let waiver = self.waivers.status((place, position), None, stats::median(&medians));
                if decision == Decision::MeasureAgain && !waiver.is_waived() {
                    case.wants.get_or_insert(Purpose::Confirm);
                }
                let versus = Versus::Baseline(stored.provenance.date.clone());
                let regression = Regression { position, decision, allowed, comparison, versus, waiver };
                case.findings.push(Finding::Regressed(regression));
            } else if estimate.outliers > 0 {
                case.findings.push(Finding::Disturbed { position, count: estimate.outliers });
            } else if comparison.interval[1] < -LARGE_GAIN {
                case.notes.push(CaseNote::Gained(position));
            }
            let (key, unit) = (LimitKey::MaxRegression, transfer.unit());
            case.note_margins([Margin::to_reference(key, position, unit, comparison.is, comparison.was, allowed)]);
            case.comparisons.push(comparison);
        }
    }
}
