//! A burn-in's transfers against themselves: a fade under the rate that they opened with, and dips under their usual
//! one. A fault in one attempt hides none of these findings.

use super::changes::{ScoreSeries, segments};
use super::compare::{Bar, Estimate};
use super::evidence::{ENOUGH, GROSS_MISS, LEAST_DROP, NEARLY_ALL, NOTABLE, PROOF, QUORUM, SUSPICION, is_rare};
use super::findings::{CaseNote, CaseVerdict, Dips, Fade, Finding};
use super::policy::Policy;
use super::waivers::Waivers;
use crate::figures::{Figures, RunFigures};
use crate::model::location::Device;
use crate::model::telemetry::{DeviceTimeline, Throttling};
use crate::model::timeline::TransferTimeline;
use crate::stats::{self, logarithm, normal_quantile};

const SHORTEST_OUTAGE_SECONDS: f64 = 60.0;

pub fn judge<'a>(place: usize, table: &Figures, policy: &Policy, waivers: &Waivers<'a>, case: &mut CaseVerdict<'a>) {
    let RunFigures { run, timeline: Some(timeline), glitch, .. } = &table.runs[place] else { return };
    let devices = table.header.machine.devices(&run.transfers).into_iter();
    case.findings.extend(devices.filter_map(|device| overheated(device, table.header.telemetry.get(&device)?)));
    if is_rare(timeline.glitches, timeline.attempts) {
        case.notes.extend(glitch.as_ref().map(|_| CaseNote::Glitches(timeline.glitches)));
    } else {
        case.findings.extend(glitch.clone().map(Finding::NoFigures));
    }
    let transfers = timeline.transfers.iter().zip(&run.transfers).enumerate();
    for (position, (rates, transfer)) in transfers.filter(|(_, (_, transfer))| !transfer.expect.unlimited) {
        let allowed = policy.allowed_drop(transfer);
        let fade = fade(rates, allowed);
        let waiver = |rate: f64, was: f64| waivers.status((place, position), None, rate, 1.0 - rate / was);
        case.findings.extend(fade.map(|fade| Finding::Faded(position, fade, waiver(fade.is, fade.was))));
        case.findings.extend(
            dips(rates, fade, allowed).map(|dips| Finding::Dipped(position, dips, waiver(dips.lowest, dips.usual))),
        );
    }
}

fn overheated<'a>(device: Device, DeviceTimeline { throttled, attempts, .. }: &DeviceTimeline) -> Option<Finding<'a>> {
    let heat = throttled.get(&Throttling::Heat).filter(|heat| heat.count > 1 && heat.count <= *attempts)?;
    (heat.count as f64 / *attempts as f64 >= NOTABLE).then_some(Finding::Overheated(device, heat.first?))
}

/// The standard deviation of the attempts' logarithms. It comes from the fast ones, so dips do not widen it.
fn spread(timeline: &TransferTimeline) -> f64 {
    (timeline.quantile(0.9) / timeline.quantile(0.75)).ln() / (normal_quantile(0.9) - normal_quantile(0.75))
}

/// Its slowest segment against its start.
fn fade(timeline: &TransferTimeline, allowed: f64) -> Option<Fade> {
    let (times, scores): (Vec<f64>, Vec<f64>) =
        timeline.slots.iter().map(|(at, slot)| (at, f64::from(slot.1).ln())).unzip();
    let series = Some(ScoreSeries::of(scores)).filter(|_| times.len() >= 2 * QUORUM)?.winsorised();
    let segments = segments(&series);
    let (slowest, (slots, lowest)) = segments.iter().enumerate().min_by(|a, b| a.1.1.total_cmp(&b.1.1))?;

    // A host's speed wanders, so a segment is no surer than one slot is.
    let error_of = |attempts| series.noise().hypot(stats::error_of_median(spread(timeline), attempts));
    let error_in = |slots: usize| error_of(timeline.attempts() * slots / times.len());
    // A host can warm within the first slot, or even its first minute, which only the opening attempts show.
    let openings = [QUORUM, timeline.opening.len()].map(|count| (timeline.rate_of_first(count).ln(), error_of(count)));
    let starts = openings.into_iter().chain([(segments[0].1, error_in(segments[0].0.len()))]);
    let drops = starts.map(|(start, error)| Estimate::normal(start - lowest, error.hypot(error_in(slots.len()))));
    let (bar, clarity) = (Bar::last(logarithm(allowed), PROOF), |estimate: &Estimate| estimate.drop / estimate.error);
    let estimate = drops.filter(|drop| bar.suspects(*drop)).max_by(|a, b| clarity(a).total_cmp(&clarity(b)))?;

    let start = lowest + estimate.drop;
    let still_level = start - (SUSPICION * series.noise()).max(LEAST_DROP).min(estimate.drop / 2.0);
    let onset = segments[..slowest].iter().rfind(|(_, level)| *level >= still_level).map_or(0, |(slots, _)| slots.end);
    Some(Fade { was: start.exp(), is: lowest.exp(), since: times[onset], allowed, is_proven: bar.fails(estimate) })
}

/// The attempts of a fade are no dips, unless they lie far under even its level.
fn dips(timeline: &TransferTimeline, fade: Option<Fade>, allowed: f64) -> Option<Dips> {
    let usual = fade.map_or(f64::INFINITY, |fade| fade.is).min(timeline.quantile(NEARLY_ALL));
    let (attempts, beyond_noise) = (timeline.attempts(), (-PROOF * spread(timeline)).exp());
    // A fade widens the spread too, which must not hide a link that halves.
    let deep = usual * beyond_noise.clamp(1.0 - 1.5 * GROSS_MISS, 1.0 - GROSS_MISS);
    let shallow = usual * beyond_noise.min(1.0 - 2.0 * allowed);
    // A quarter of the attempts are no disturbance, but a second speed, once that quarter is enough to show a level.
    let slower = timeline.attempts_under(shallow);
    let has_two_speeds = slower > ENOUGH && (attempts - slower) as f64 <= NEARLY_ALL * attempts as f64;
    let threshold = if has_two_speeds { shallow.max(deep) } else { deep };
    let count = Some(timeline.attempts_under(threshold)).filter(|count| *count > 0)?;
    let outage = timeline.outage.map(|(from, to)| (f64::from(from), f64::from(to)));
    let outage = outage.filter(|(from, to)| to - from >= SHORTEST_OUTAGE_SECONDS);
    let usual = timeline.quantile(0.5).max(threshold).max(if has_two_speeds { usual } else { 0.0 });
    let (lowest, first) = (timeline.lowest()?, timeline.first_under(threshold)?);
    Some(Dips { usual, lowest, threshold, first, count, attempts, outage })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An attempt every 10 seconds for 8 hours, with about 1% of noise.
    fn timeline(rate: impl Fn(f64) -> f64) -> TransferTimeline {
        let (mut timeline, mut noise) = (TransferTimeline::default(), fastrand::Rng::with_seed(7));
        for at in (0..2880).map(|attempt| f64::from(attempt) * 10.0) {
            timeline.add(at, rate(at) * (0.98 + 0.02 * (noise.f64() + noise.f64())));
        }
        timeline
    }

    fn onset(rate: impl Fn(f64) -> f64) -> Option<f64> {
        fade(&timeline(rate), 0.05).filter(|fade| fade.is_proven).map(|fade| fade.since)
    }

    #[test]
    fn a_fade_is_found_wherever_it_begins_and_even_if_it_ends() {
        let slow = |from: f64, to: f64| move |at: f64| if (from..to).contains(&at) { 45.0 } else { 50.0 };
        for (from, to) in [(120.0, 1e9), (7200.0, 1e9), (7200.0, 14400.0), (26000.0, 1e9)] {
            assert!(onset(slow(from, to)).is_some_and(|since| (since - from).abs() <= 256.0), "{from} to {to}");
        }
    }

    #[test]
    fn a_level_rate_a_gain_and_an_allowed_loss_are_no_fade() {
        for end in [50.0, 60.0, 48.5] {
            assert_eq!(onset(|at| 50.0 + (end - 50.0) * at / 28800.0), None);
        }
    }

    #[test]
    fn a_deep_fade_is_no_dip_and_dips_are_no_fade() {
        let halved = timeline(|at| if at > 20000.0 { 25.0 } else { 50.0 });
        assert_eq!(dips(&halved, fade(&halved, 0.05), 0.05), None);
        for (every, count) in [(500.0, 57), (20.0, 1439)] {
            let dipping = timeline(|at| if at > 0.0 && at % every == 0.0 { 25.0 } else { 50.0 });
            let found = dips(&dipping, None, 0.05).unwrap();
            assert_eq!((found.count, found.first), (count, every));
        }
        assert_eq!(onset(|at| if at % 500.0 == 490.0 { 25.0 } else { 50.0 }), None);
    }
}
