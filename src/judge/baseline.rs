//! Runs against a baseline: comparability, regressions, and cases that are new.

use std::collections::HashMap;

use super::findings::{CaseNote, CaseVerdict, Finding, Regression, Versus};
use super::lost_gpus::{GpuLoss, absent_gpus};
use super::policy::Policy;
use super::regression::{Decision, decide, estimates, scatter_of, scatter_of_like};
use super::waivers::Waivers;
use crate::baseline::{BaselineCase, Reference, TransferFigures};
use crate::figures::RunFigures;
use crate::model::attempt::Purpose;
use crate::model::case::Run;
use crate::model::identity::likeness;
use crate::model::margin::{LimitKey, Margin};
use crate::model::verdict::Mark;
use crate::record::Header;
use crate::stats::{self, Scatter};

/// A gain worth recording, since a later drop could otherwise hide in it.
const LARGE_GAIN: f64 = 0.1;

pub struct BaselineJudge<'j, 'a> {
    header: &'j Header,
    policy: &'j Policy,
    waivers: &'j Waivers<'a>,
    reference: &'j Reference,
    gpu_loss: Option<GpuLoss>,
    /// The scatter of the fast figures and of the medians, over the stored transfers that are alike. The record's own
    /// runs have no part in it, or a filter could change a verdict.
    like: HashMap<String, [Scatter; 2]>,
}

impl<'j, 'a> BaselineJudge<'j, 'a> {
    pub fn new(reference: &'j Reference, header: &'j Header, policy: &'j Policy, waivers: &'j Waivers<'a>) -> Self {
        let like = scatter_of_like(reference.cases.values(), &header.machine);
        Self { header, policy, waivers, reference, gpu_loss: GpuLoss::since(reference, &header.machine), like }
    }

    /// The finding for a stored case that needs a GPU which is gone.
    pub fn lost_gpus(&self, stored: &BaselineCase) -> Option<Finding<'a>> {
        absent_gpus(stored, &self.header.machine).next().and(self.gpu_loss).map(Finding::LostGpus)
    }

    /// `can_measure` says whether a doubtful run can still be measured again.
    pub fn judge(&self, place: usize, run: &Run, figures: &RunFigures, can_measure: bool, case: &mut CaseVerdict<'a>) {
        let Some(stored_case) = self.reference.cases.of_run(run) else {
            return case.marks.push(Mark::New);
        };
        let earlier = match stored_case.figures_for(run.transfers.iter(), &run.options, self.header.method) {
            Ok(earlier) => earlier,
            Err(differences) => {
                return case.findings.push(self.lost_gpus(stored_case).unwrap_or(Finding::NotComparable(differences)));
            }
        };
        for (position, (stored, transfer)) in earlier.into_iter().zip(&run.transfers).enumerate() {
            let measured = TransferFigures::of(transfer, figures.of_transfer(position));
            let like = self.like[&likeness(&stored.transfer, &stored_case.options, &self.header.machine)];
            let own = scatter_of(stored);
            let within = figures.of_transfer(position).map(|figure| figure.error).fold(0.0, f64::max);
            let estimates = estimates(stored, &measured, [like[0] - own[0], like[1] - own[1]], within);
            let allowed = self.policy.allowed_drop(transfer);
            let (decision, estimate) = decide(estimates, allowed, can_measure);
            let comparison = estimate.comparison(transfer.unit(), allowed);
            if decision != Decision::Pass {
                let waiver = self.waivers.status((place, position), None, stats::median(&measured.median));
                if decision == Decision::MeasureAgain && !waiver.is_waived() {
                    case.wants.get_or_insert(Purpose::Confirm);
                }
                let versus = Versus::Baseline(stored_case.date.clone());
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
