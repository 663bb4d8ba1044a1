//! A burn-in's transfers against themselves: a fade under the rate that they opened with, and dips under their usual one.

use itertools::Itertools;

use super::regression::{GROSS_MISS, is_recurring};
use crate::model::timeline::TransferTimeline;
use crate::stats::{self, share};

/// A level is the median of a tenth of the slots, and of at least so many.
const FEWEST_IN_WINDOW: usize = 3;
const WINDOWS: usize = 10;
const SHORTEST_OUTAGE_SECONDS: f64 = 60.0;
/// Standard errors by which a fade is proven, and by which it is worth a mention.
const PROVEN: f64 = 4.0;
const SUSPECTED: f64 = 2.0;
/// A fade began when the rate left its level by this part of the whole drop.
const ONSET_SHARE: f64 = 0.05;
const MEDIAN_OVER_MEAN_ERROR: f64 = 1.25;
/// Of a normal distribution, in standard deviations.
const FROM_75TH_TO_90TH_PERCENTILE: f64 = 0.607;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Fade {
    /// GB/s at the start, and in its slowest stretch.
    pub was: f64,
    pub is: f64,
    /// The second at which it began.
    pub since: f64,
    pub allowed: f64,
    /// Otherwise the host is too noisy to be sure.
    pub is_proven: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Dips {
    pub usual: f64,
    pub lowest: f64,
    pub count: usize,
    pub attempts: usize,
    /// The second of the first.
    pub first: f64,
    /// The seconds between which it had under half its rate, if that was for long.
    pub outage: Option<(f64, f64)>,
}

impl Dips {
    /// Otherwise they may be passing disturbances.
    pub fn are_recurring(&self) -> bool {
        self.outage.is_some() || is_recurring(self.count, self.attempts)
    }
}

/// The standard deviation of the attempts' logarithms. It comes from the fast ones, so dips do not widen it.
fn spread(timeline: &TransferTimeline) -> f64 {
    (timeline.quantile(0.9) / timeline.quantile(0.75)).ln() / FROM_75TH_TO_90TH_PERCENTILE
}

pub fn fade(timeline: &TransferTimeline, allowed: f64) -> Option<Fade> {
    let (times, levels): (Vec<f64>, Vec<f64>) =
        timeline.slots.iter().map(|(at, own)| (at, f64::from(own.1).ln())).unzip();
    if levels.len() < 2 * FEWEST_IN_WINDOW {
        return None;
    }
    let width = (levels.len() / WINDOWS).max(FEWEST_IN_WINDOW);
    let windows = levels.windows(width).map(stats::median).collect_vec();
    let slowest = windows.iter().position_min_by(|a, b| a.total_cmp(b))?;

    // A host's speed wanders, so a window is no surer than one slot is.
    let steps = levels.iter().tuple_windows().map(|(before, after)| after - before).collect_vec();
    let wander = stats::robust_deviation(&steps) / std::f64::consts::SQRT_2;
    let error_of = |attempts: usize| wander.hypot(MEDIAN_OVER_MEAN_ERROR * spread(timeline) / (attempts as f64).sqrt());
    let window_error = error_of(timeline.attempts() * width / levels.len());
    // A host can warm within the first slot, or even its first minute, which only the opening attempts show.
    let openings = [FEWEST_IN_WINDOW, timeline.opening.len()];
    let openings = openings.map(|attempts| (timeline.rate_of_first(attempts).ln(), error_of(attempts)));
    let starts = openings.into_iter().chain([(windows[0], window_error)]);
    let drops = starts.map(|(start, error)| (start, start - windows[slowest], error.hypot(window_error)));
    let beyond_allowed = drops.filter(|(_, drop, error)| share(*drop) > allowed && *drop > SUSPECTED * error);
    let (start, drop, error) = beyond_allowed.max_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2)))?;

    let still_level = start - (ONSET_SHARE * drop).max(SUSPECTED * wander).min(drop / 2.0);
    let smoothed = |slot: usize| stats::median(&levels[slot.saturating_sub(1)..(slot + 2).min(levels.len())]);
    let onset = (0..slowest + width / 2).rev().find(|slot| smoothed(*slot) >= still_level).map_or(0, |slot| slot + 1);
    let (was, is) = (start.exp(), windows[slowest].exp());
    Some(Fade { was, is, since: times[onset], allowed, is_proven: drop > PROVEN * error })
}

/// The attempts of a fade are no dips, unless they lie far under even its level.
pub fn dips(timeline: &TransferTimeline, fade: Option<&Fade>, allowed: f64) -> Option<Dips> {
    let usual = fade.map_or(timeline.quantile(0.75), |fade| fade.is.min(timeline.quantile(0.75)));
    let (attempts, beyond_noise) = (timeline.attempts(), (-PROVEN * spread(timeline)).exp());
    // A fade widens the spread too, which must not hide a link that halves.
    let deep = usual * beyond_noise.clamp(1.0 - 1.5 * GROSS_MISS, 1.0 - GROSS_MISS);
    let shallow = usual * beyond_noise.min(1.0 - 2.0 * allowed);
    // A quarter of the attempts are no disturbance, but a second speed.
    let has_two_speeds = attempts >= WINDOWS * FEWEST_IN_WINDOW && 4 * timeline.attempts_under(shallow) >= attempts;
    let threshold = if has_two_speeds { shallow.max(deep) } else { deep };
    let count = Some(timeline.attempts_under(threshold)).filter(|count| *count > 0)?;
    let outage = timeline.outage.map(|(from, to)| (f64::from(from), f64::from(to)));
    let outage = outage.filter(|(from, to)| to - from >= SHORTEST_OUTAGE_SECONDS);
    Some(Dips {
        usual: timeline.quantile(0.5).max(threshold).max(if has_two_speeds { usual } else { 0.0 }),
        lowest: timeline.lowest()?,
        first: timeline.first_under(threshold)?,
        count,
        attempts,
        outage,
    })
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
        assert_eq!(dips(&halved, fade(&halved, 0.05).as_ref(), 0.05), None);
        for (every, count) in [(500.0, 57), (20.0, 1439)] {
            let dipping = timeline(|at| if at > 0.0 && at % every == 0.0 { 25.0 } else { 50.0 });
            let found = dips(&dipping, None, 0.05).unwrap();
            assert_eq!((found.count, found.first, found.are_recurring()), (count, every, true));
        }
        assert_eq!(onset(|at| if at % 500.0 == 490.0 { 25.0 } else { 50.0 }), None);
    }
}
