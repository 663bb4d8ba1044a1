//! The findings that only a burn-in's timeline can give. A fault in one attempt hides none of them.

use super::along_time;
use super::findings::{CaseVerdict, Finding};
use super::policy::Policy;
use super::waivers::Waivers;
use crate::figures::Flaw;
use crate::record::Record;

pub fn judge<'a>(place: usize, record: &Record, policy: &Policy, waivers: &Waivers<'a>, case: &mut CaseVerdict<'a>) {
    let recorded = &record.runs()[place];
    let Some(timeline) = &recorded.timeline else { return };
    let gravest = recorded.fault().map(|fault| fault.kind);
    let other_faults = timeline.faults.iter().filter(|tally| Some(tally.fault.kind) != gravest);
    case.findings.extend(other_faults.map(|tally| Finding::NoFigures(Flaw::Fault(tally.fault.clone()))));

    let transfers = timeline.transfers.iter().zip(&recorded.run.transfers).enumerate();
    for (position, (own, transfer)) in transfers.filter(|(_, (_, transfer))| !transfer.expect.unlimited) {
        let fade = along_time::fade(own, policy.allowed_drop(transfer));
        let waiver = |rate| waivers.status((place, position), None, rate);
        case.findings.extend(fade.map(|fade| Finding::Faded(position, fade, waiver(fade.is))));
        let dips = along_time::dips(own, fade.as_ref());
        case.findings.extend(dips.map(|dips| Finding::Dipped(position, dips, waiver(dips.lowest))));
    }
}
