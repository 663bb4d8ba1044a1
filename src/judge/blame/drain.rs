//! The hosts of a cluster that a cause lies with. A rail, a switch and a release lie with none.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Cause, CauseKind, Symptom};
use crate::figures::{Figures, Flaw};
use crate::judge::evidence::QUORUM;
use crate::judge::findings::{CaseVerdict, Finding};
use crate::model::case::Unmet;
use crate::model::location::Device;
use crate::model::rails::Rails;
use crate::model::scope::Place;
use crate::model::verdict::Basis;

/// Those that lack a NIC on a rail that was measured. Where many do, its switch is the likelier cause.
fn lacking_a_nic(table: &Figures) -> BTreeSet<usize> {
    let (machine, transfers) = (&table.header.machine, table.runs.iter().flat_map(|figures| &figures.run.transfers));
    let rails = Rails::of(machine);
    let measured = transfers.filter_map(|transfer| rails.number(machine.fabric_link(transfer)?.from)).unique();
    let absent = measured.map(|rail| rails.all[rail].absences().map(|(rank, _)| rank).collect_vec());
    absent.filter(|ranks| ranks.len() < QUORUM).flatten().collect()
}

impl Cause {
    /// None in a run of one rank, where `fleet` decides.
    pub fn ranks_to_drain(&self, table: &Figures, cases: &[CaseVerdict<'_>]) -> BTreeSet<usize> {
        let CauseKind::Transfers(blame) = &self.kind else {
            let case = &cases[self.cases[0]];
            let is_unmet = |finding: &Finding<'_>| matches!(finding.flaw(), Some(Flaw::Unmet(Unmet::Require(_))));
            return match case.device_fault().and_then(Finding::flaw) {
                Some(Flaw::Fault(fault)) if fault.kind.is_failure() => fault.ranks.iter().copied().collect(),
                _ if case.findings.iter().any(is_unmet) => lacking_a_nic(table),
                _ => BTreeSet::new(),
            };
        };
        let is_of_release = blame.worst.shortfall.is_some_and(|slow| slow.basis == Basis::Reference);
        if table.header.machine.hosts.len() < 2 || is_of_release || blame.worst.symptom == Symptom::Noisy {
            return BTreeSet::new();
        }
        let rank = match blame.shared.as_ref().map(|scope| &scope.place) {
            Some(Place::Fabric(part)) => part.rank(),
            Some(&(Place::Device(Device { rank, .. }) | Place::Links(Device { rank, .. }, _))) => Some(rank),
            _ => blame.indices.iter().flat_map(|index| table.transfer(*index).ranks()).all_equal_value().ok(),
        };
        rank.into_iter().map(|rank| rank.number()).collect()
    }
}
