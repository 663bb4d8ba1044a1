//! The findings that only a burn-in's timeline can give. A fault in one attempt hides none of them.

use super::along_time;
use super::findings::{CaseNote, CaseVerdict, Finding};
use super::policy::Policy;
use super::regression::is_rare;
use super::waivers::Waivers;
use crate::figures::Figures;
use crate::model::location::Device;
use crate::model::telemetry::{DeviceTimeline, Throttling};

/// The GPUs of this run that throttled for heat in a tenth of their attempts, each with the second of the first.
fn overheated(place: usize, table: &Figures) -> impl Iterator<Item = (Device, f64)> {
    table.header.machine.devices(&table.runs[place].run.transfers).into_iter().filter_map(|device| {
        let DeviceTimeline { throttled, attempts, .. } = table.header.telemetry.get(&device)?;
        let heat = throttled.get(&Throttling::Heat).filter(|heat| heat.count > 1 && heat.count <= *attempts)?;
        (10 * heat.count >= *attempts).then_some((device, heat.first?))
    })
}

pub fn judge<'a>(place: usize, table: &Figures, policy: &Policy, waivers: &Waivers<'a>, case: &mut CaseVerdict<'a>) {
    let figures = &table.runs[place];
    let Some(timeline) = &figures.timeline else { return };
    case.findings.extend(overheated(place, table).map(|(device, since)| Finding::Overheated(device, since)));
    if let Some(glitch) = &figures.glitch {
        if is_rare(timeline.glitches, timeline.attempts) {
            case.notes.push(CaseNote::Glitches(timeline.glitches));
        } else {
            case.findings.push(Finding::NoFigures(glitch.clone()));
        }
    }

    let transfers = timeline.transfers.iter().zip(&figures.run.transfers).enumerate();
    for (position, (rates, transfer)) in transfers.filter(|(_, (_, transfer))| !transfer.expect.unlimited) {
        let allowed = policy.allowed_drop(transfer);
        let (fade, waiver) = (along_time::fade(rates, allowed), |rate| waivers.status((place, position), None, rate));
        case.findings.extend(fade.map(|fade| Finding::Faded(position, fade, waiver(fade.is))));
        let dips = along_time::dips(rates, fade.as_ref(), allowed);
        case.findings.extend(dips.map(|dips| Finding::Dipped(position, dips, waiver(dips.lowest))));
    }
}
