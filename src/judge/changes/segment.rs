//! The change points of one series, by penalised binary segmentation. A staircase may turn out to be a drift.
//!
//! A segment has `ENOUGH` nights, and anything shorter is a disturbance. The first and the last need only a `QUORUM`,
//! because chance has only one place to fake each.

use std::ops::Range;

use super::course::{Course, CourseFit, CourseFitter};
use super::series::{LEAST_NOISE, ScoreSeries};
use crate::judge::evidence::{ENOUGH, QUORUM};

/// In variances of one night, by which a fit must lower the squared residuals: for a cut, and for any other thing that
/// is free to be chosen, such as an end of a drift.
const CUT_PENALTY: f64 = 20.0;
pub const PENALTY: f64 = 14.0;

pub const SHORTEST_DRIFT: usize = 8;
/// The ends of a drift are first looked for at so many places.
const COARSE_PLACES: usize = 16;
const MOST_STAIRS_EACH_WAY: usize = 40;
/// A cut is put where it flatters the noise most, so it uses up more than one degree of freedom.
const NIGHTS_SPENT_ON_A_CUT: usize = 8;

#[derive(Debug, Clone)]
pub struct ChangePoint {
    pub course: Course,
    /// The nights between the changes before and after it.
    pub window: Range<usize>,
    pub size: f64,
    pub error: f64,
}

impl ChangePoint {
    pub fn clarity(&self) -> f64 {
        self.size.abs() / self.error
    }
}

fn best_by<T>(candidates: impl Iterator<Item = (T, f64)>) -> Option<(T, f64)> {
    candidates.max_by(|a, b| a.1.total_cmp(&b.1))
}

struct Segmenter<'a> {
    series: &'a ScoreSeries,
    fitter: CourseFitter<'a>,
    variance: f64,
}

/// Each with its mean.
pub fn segments(series: &ScoreSeries) -> Vec<(Range<usize>, f64)> {
    let segmenter = Segmenter::new(series);
    segmenter.bounds().windows(2).map(|ends| (ends[0]..ends[1], segmenter.fitter.mean(ends[0]..ends[1]))).collect()
}

/// The first night after the one step that fits best, where a step is known to be.
pub fn likeliest_step(series: &ScoreSeries) -> Option<usize> {
    let (fitter, whole) = (CourseFitter::new(series), 0..series.nights.len());
    best_by((1..whole.end).rev().map(|cut| (cut, fitter.step(&whole, cut).gain()))).map(|(cut, _)| series.nights[cut])
}

impl<'a> Segmenter<'a> {
    fn new(series: &'a ScoreSeries) -> Self {
        Self { series, fitter: CourseFitter::new(series), variance: series.noise().powi(2) }
    }

    fn worth(&self, fit: CourseFit) -> f64 {
        fit.gain() / self.variance
    }

    fn best_cut(&self, stretch: &Range<usize>) -> Option<(usize, f64)> {
        let shortest = |is_at_an_end| if is_at_an_end { QUORUM } else { ENOUGH };
        let [before, after] = [stretch.start == 0, stretch.end == self.series.nights.len()].map(shortest);
        let cuts = stretch.start + before..(stretch.end + 1).saturating_sub(after);
        best_by(cuts.map(|cut| (cut, self.worth(self.fitter.step(stretch, cut)))))
    }

    /// Also tries halves, quarters and so on, since a dip that ends shows in no single cut of the whole.
    fn best_cut_of_parts(&self, stretch: &Range<usize>) -> Option<(usize, f64)> {
        let halved = |length: &usize| Some(length / 2).filter(|half| *half >= 2 * ENOUGH);
        let parts = std::iter::successors(Some(stretch.len()), halved).flat_map(|length| {
            let ends = (stretch.start + length..=stretch.end).rev().step_by(length.div_ceil(2).max(1));
            ends.map(move |end| end - length..end)
        });
        best_by(parts.filter_map(|part| self.best_cut(&part)))
    }

    /// The first point of each segment, and then the end.
    fn bounds(&self) -> Vec<usize> {
        let count = self.series.nights.len();
        let (mut bounds, mut open) = (vec![0, count], Vec::from_iter(std::iter::once(0..count)));
        while let Some(stretch) = open.pop() {
            if let Some((cut, _)) = self.best_cut_of_parts(&stretch).filter(|(_, worth)| *worth > CUT_PENALTY) {
                bounds.push(cut);
                open.extend([stretch.start..cut, cut..stretch.end]);
            }
        }
        bounds.sort_unstable();
        // Each cut is placed again, now that its neighbours are known.
        let mut at = 1;
        while at + 1 < bounds.len() {
            match self.best_cut(&(bounds[at - 1]..bounds[at + 1])).filter(|(_, worth)| *worth > CUT_PENALTY) {
                Some((cut, _)) => (bounds[at], at) = (cut, at + 1),
                None => drop(bounds.remove(at)),
            }
        }
        bounds
    }

    fn best_drift(&self, stretch: &Range<usize>) -> Option<(Course, f64)> {
        let (first, last, nights) = (stretch.start, stretch.end - 1, &self.series.nights);
        let course = |(from, to): (usize, usize)| Course { first: nights[from] + 1, last: nights[to] };
        let best_of = |starts: &[usize], ends: &[usize]| {
            let pairs = starts.iter().flat_map(|from| ends.iter().map(move |to| (*from, *to)));
            best_by(pairs.filter(|(from, to)| from + SHORTEST_DRIFT <= *to).map(|(from, to)| {
                let bends = f64::from(u8::from(from > first) + u8::from(to < last));
                ((from, to), self.worth(self.fitter.fit(stretch, course((from, to)))) - bends * PENALTY)
            }))
        };
        let stride = stretch.len().div_ceil(COARSE_PLACES);
        let places: Vec<usize> = (first..last).step_by(stride).chain([last]).collect();
        let ((from, to), _) = best_of(&places, &places)?;
        let near = |at: usize| Vec::from_iter(at.saturating_sub(stride).max(first)..=(at + stride).min(last));
        let ((from, _), _) = best_of(&near(from), &[to])?;
        best_of(&[from], &near(to)).map(|(ends, worth)| (course(ends), worth))
    }

    /// Of steps at the inner ones of these bounds. A step may be at any night, so even the first has a penalty.
    fn worth_of_stairs(&self, bounds: &[usize]) -> f64 {
        let whole = bounds[0]..bounds[bounds.len() - 1];
        let mean = self.fitter.mean(whole.clone());
        let gains = bounds
            .windows(2)
            .map(|ends| (ends[1] - ends[0]) as f64 * (self.fitter.mean(ends[0]..ends[1]) - mean).powi(2));
        let penalty_of_first = 2.0 * (whole.len() as f64 / ENOUGH as f64).ln();
        gains.sum::<f64>() / self.variance - penalty_of_first - (bounds.len() - 3) as f64 * PENALTY
    }

    /// The course of the clearest change, and the places in `bounds` of the ends of its stretch.
    fn clearest(&self, bounds: &[usize]) -> Option<(Course, usize, usize)> {
        let step = |at: usize| self.fitter.step(&(bounds[at - 1]..bounds[at + 1]), bounds[at]);
        let (at, _) = best_by((1..bounds.len() - 1).map(|at| (at, step(at).gain())))?;
        let goes_along = |other: &usize| step(*other).size * step(at).size > 0.0;
        let earlier = (1..at).rev().take_while(goes_along).take(MOST_STAIRS_EACH_WAY).count();
        let later = (at + 1..bounds.len() - 1).take_while(goes_along).take(MOST_STAIRS_EACH_WAY).count();
        let staircases = (at - 1 - earlier..at).flat_map(|from| (at + 1..=at + 1 + later).map(move |to| (from, to)));
        let drifts = staircases.filter_map(|(from, to)| {
            let (course, worth) = self.best_drift(&(bounds[from]..bounds[to]))?;
            Some(((course, from, to), worth - self.worth_of_stairs(&bounds[from..=to])))
        });
        let drift = best_by(drifts).filter(|(_, advantage)| *advantage > 0.0);
        Some(drift.map_or((Course::step(self.series.nights[bounds[at]]), at - 1, at + 1), |(drift, _)| drift))
    }

    /// What is left when `course` is taken from its stretch, and then its mean from each level.
    fn residuals(&self, levels: &[usize], stretch: &Range<usize>, course: Course, size: f64) -> Vec<f64> {
        let moved =
            |at: usize| if stretch.contains(&at) { size * course.progress(self.series.nights[at]) } else { 0.0 };
        let mut residuals: Vec<f64> =
            self.series.scores.iter().enumerate().map(|(at, score)| score - moved(at)).collect();
        for ends in levels.windows(2) {
            let level = &mut residuals[ends[0]..ends[1]];
            let mean = crate::stats::mean(level);
            level.iter_mut().for_each(|residual| *residual -= mean);
        }
        residuals
    }
}

/// The variance that counts for a mean of many nights. It is larger if a slow night tends to follow a slow night.
fn long_run_variance(residuals: &[f64], freedom: f64) -> f64 {
    const MOST_CORRELATION: f64 = 0.9;
    let squares = residuals.iter().map(|value| value * value).sum::<f64>().max(freedom * LEAST_NOISE * LEAST_NOISE);
    let correlation = residuals.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / squares;
    let correlation = if correlation > 2.0 / freedom.sqrt() { correlation.min(MOST_CORRELATION) } else { 0.0 };
    squares / freedom * (1.0 + correlation) / (1.0 - correlation)
}

/// The clearest change, if chance would not fake it in any of `signals` such signals. `known` are the courses of
/// changes that were found elsewhere.
pub fn clearest(series: &ScoreSeries, known: &[Course], signals: usize) -> Option<ChangePoint> {
    let segmenter = Segmenter::new(series);
    let (bounds, count) = (segmenter.bounds(), series.nights.len());
    let (found, from, to) = segmenter.clearest(&bounds)?;
    let stretch = bounds[from]..bounds[to];
    let worth = |course: Course| segmenter.worth(segmenter.fitter.fit(&stretch, course));
    // A known change is preferred, since its date is no longer free.
    let best_known = best_by(known.iter().map(|course| (*course, worth(*course))));
    let course = best_known.filter(|(_, gain)| gain + PENALTY / 2.0 > worth(found)).map_or(found, |(course, _)| course);

    let fit = segmenter.fitter.fit(&stretch, course);
    let levels = [&bounds[..=from], &bounds[to..]].concat();
    let other_cuts = levels.len() - 2;
    let freedom = (count - 2).saturating_sub(NIGHTS_SPENT_ON_A_CUT * other_cuts).max(count / 3) as f64;
    let variance = long_run_variance(&segmenter.residuals(&levels, &stretch, course, fit.size), freedom);
    // Chance has a try for each night on which the change could begin, and again for each end that its stretch chose.
    let is_throughout = course.first <= series.nights[0] + 1 && course.last >= series.nights[count - 1];
    let tries = signals * if is_throughout { 4 } else { 2 * count } * if other_cuts > 0 { count } else { 1 };
    // Heavy tails fake a short level far more often than normal noise does.
    let is_short = course.is_step() && fit.information < ENOUGH as f64 - 1.0;
    let tries = tries * if is_short { count } else { 1 };
    let point = ChangePoint {
        course,
        window: series.nights[stretch.start]..series.nights[stretch.end - 1] + 1,
        size: fit.size,
        error: (variance / fit.information).sqrt(),
    };
    (point.clarity() > crate::stats::student(crate::stats::bonferroni_bound(tries), freedom)).then_some(point)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In 60 nights with about 1% of noise, as one of 1,000 series.
    fn found(seed: u64, score: impl Fn(f64) -> f64) -> Option<Course> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let scores = (0..60).map(|night| score(f64::from(night)) + 0.02 * (rng.f64() + rng.f64() + rng.f64()));
        clearest(&ScoreSeries::of(scores).winsorised(), &[], 1000).map(|point| point.course)
    }

    #[test]
    fn a_step_is_dated_a_slope_is_a_drift_and_a_bad_night_is_nothing() {
        for seed in 0..20 {
            assert_eq!(found(seed, |night| if night < 40.0 { 0.0 } else { -0.08 }), Some(Course::step(40)));
            assert!(found(seed, |night| -0.002 * night).is_some_and(|course| !course.is_step()));
            assert_eq!(found(seed, |night| if night == 40.0 { -0.5 } else { 0.0 }), None);
        }
    }
}
