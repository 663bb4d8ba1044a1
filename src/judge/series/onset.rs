//! Where along a series a lasting drop began. One noisy input that is just within the allowed drop must not move it.

use crate::stats;

/// An input with less than this share of the last drop is from before that drop.
const CLEARLY_BEFORE: f64 = 0.25;

/// `drops` holds how much slower each input is than the first, which is thus 0. The result is the position of the
/// first input after the step that fits them best.
pub fn first_after_step(drops: &[f64]) -> usize {
    let Some((last, earlier)) = drops.split_last() else { return 0 };
    let start = earlier.iter().rposition(|drop| *drop < CLEARLY_BEFORE * last).unwrap_or(0);
    let misfit = |split: &usize| {
        [&drops[start..*split], &drops[*split..]].map(|side| stats::Scatter::of(side).squares).iter().sum::<f64>()
    };
    (start + 1..drops.len()).min_by(|a, b| misfit(a).total_cmp(&misfit(b))).unwrap_or(0)
}
