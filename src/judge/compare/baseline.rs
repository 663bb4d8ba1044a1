//! Runs against a baseline: comparability, regressions, and cases that are new or gone.

use itertools::Itertools;

use super::stored::{LikeTransfers, disturbed};
use crate::figures::{Cases, Figures, RunFigures};
use crate::judge::evidence::NOTABLE;
use crate::judge::findings::{CaseNote, CaseVerdict, Decision, Finding, GpuLoss, Regression, Versus};
use crate::judge::policy::Policy;
use crate::judge::waivers::Waivers;
use crate::model::attempt::Purpose;
use crate::model::case::Run;
use crate::model::location::{Device, DeviceKind};
use crate::model::machine::Machine;
use crate::model::verdict::Mark;
use crate::stats;

pub struct BaselineJudge<'j, 'a> {
    table: &'a Figures,
    policy: &'j Policy,
    waivers: &'j Waivers<'a>,
    cases: &'j Cases,
    gpu_loss: Option<GpuLoss>,
    /// The table's runs have no part in it, or a filter could change a verdict.
    like: LikeTransfers,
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
        let (gpu_loss, like) = (gpu_loss(cases, machine), LikeTransfers::new(cases.values()));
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
            let allowed = self.policy.allowed_drop(transfer);
            let (decision, comparison) = self.like.compare([&earlier, figures], position, allowed, can_measure);
            let mut loss = None;
            if decision != Decision::Pass {
                let medians = figures.columns[position].iter().map(|figure| figure.median).collect_vec();
                let waiver = self.waivers.status((place, position), None, stats::median(&medians), comparison.drop);
                if decision == Decision::MeasureAgain && !waiver.is_waived() {
                    case.wants.get_or_insert(Purpose::Confirm);
                }
                let versus = Versus::Baseline(stored.provenance.date.clone());
                loss = Some(Regression { position, decision, allowed, comparison, versus, waiver });
            } else if let count @ 1.. = disturbed(figures, position) {
                case.findings.push(Finding::Disturbed { position, count });
            } else if comparison.interval[1] < -NOTABLE {
                // A later drop could hide in such a gain.
                case.notes.push(CaseNote::Gained(position));
            }
            case.note_comparison(decision.margin(position, transfer, comparison, allowed), loss);
            case.comparisons.push(comparison);
        }
    }
}
