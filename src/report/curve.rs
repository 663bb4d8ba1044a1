//! Rates by size, or the times of calls, drawn against their limit and their baseline or reference.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::results::{CheckResult, Measured, Results, RunResult};
use crate::model::case::{Axes, id_with_axes};
use crate::model::check::Rule;
use crate::model::joined;
use crate::model::limits::Limits;
use crate::model::units::{Size, Unit};
use crate::model::verdict::Gate;
use crate::stats;

const FEWEST_POINTS: usize = 3;
const MOST_POINTS: usize = 256;
const MOST_LABELS: usize = 6;
/// The plot's edges within the picture.
const LEFT: f64 = 48.0;
const RIGHT: f64 = 344.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 160.0;

struct Sample<'a> {
    result: &'a RunResult,
    /// Of `measured`, in its run.
    position: usize,
    measured: &'a Measured,
    rate: f64,
    limit: Option<f64>,
    is_red: bool,
}

/// In the coordinates of the page's pictures.
#[derive(Serialize)]
pub struct Curve<'a> {
    title: String,
    pub is_red: bool,
    pub points: Vec<Point<'a>>,
    /// Each as the `points` of an SVG polyline.
    line: String,
    limit: String,
    baseline: String,
    sizes: Vec<(f64, String)>,
    rates: Vec<(f64, f64)>,
}

#[derive(Serialize)]
pub struct Point<'a> {
    x: f64,
    y: f64,
    text: String,
    is_red: bool,
    pub case: &'a str,
    /// Its position in that case.
    pub transfer: usize,
}

impl Sample<'_> {
    /// What is drawn for a rate. A call has its time, since the rates of small ones could not be told apart.
    fn height(&self, rate: f64) -> f64 {
        if self.is_call() { self.measured.transfer.bytes as f64 / rate / 1e3 } else { rate }
    }

    fn is_call(&self) -> bool {
        self.measured.transfer.call.is_some()
    }

    /// The rate of the reference, or else of the baseline.
    fn was(&self) -> Option<f64> {
        Some(self.measured.transfer.rate(self.measured.comparison()?.was))
    }

    /// `4M: 24.00 GB/s; limit 40.00 GB/s; baseline 48.00 GB/s`
    fn in_words(&self) -> String {
        let transfer = &self.measured.transfer;
        let show = |rate| if self.is_call() { Unit::Microseconds } else { Unit::GbPerS }.show(self.height(rate));
        let limit = self.limit.map_or("no fixed limit".to_owned(), |limit| format!("limit {}", show(limit)));
        let baseline = [("baseline", self.measured.baseline), ("reference", self.measured.against)]
            .map(|(name, other)| {
                other.map_or(String::new(), |other| format!("; {name} {}", show(transfer.rate(other.was))))
            })
            .concat();
        format!("{}: {}; {limit}{baseline}", Size(transfer.bytes), show(self.rate))
    }
}

/// The slowest transfer of a run that has its size on an axis, and the run's other axes.
fn sample(result: &RunResult) -> Option<(Axes, Sample<'_>)> {
    let rated = result.run.transfers.iter().enumerate().filter_map(|(at, measured)| {
        let figure = measured.gb_per_s.or(measured.latency_us.filter(|_| measured.transfer.call.is_some()))?;
        Some((at, measured, measured.transfer.rate(figure)))
    });
    let (position, measured, rate) = rated.min_by(|a, b| a.2.total_cmp(&b.2))?;
    let size = Size(measured.transfer.bytes).to_string();
    let mut axes = result.run.axes.clone();
    axes.remove(axes.iter().rposition(|(_, value)| *value == size || value.parse() == Ok(measured.transfer.bytes))?);
    let Limits { min, latency_max, .. } = &*measured.transfer.expect;
    let limit = min.as_ref().or(latency_max.as_ref()).map(|limit| measured.transfer.rate(limit.value));
    Some((axes, Sample { result, position, measured, rate, limit, is_red: result.judgement.gate != Gate::Green }))
}

pub fn all(results: &Results) -> Vec<Curve<'_>> {
    let mut allowed_dips: HashMap<&str, (f64, Gate)> = HashMap::new();
    for CheckResult { check, judgement, .. } in &results.checks {
        if let Rule::Dip { along, max_dip } = &check.rule
            && ["size", "bytes"].contains(&along.as_str())
        {
            allowed_dips
                .extend(check.members.iter().map(|member| (member.run.as_str(), (max_dip.value, judgement.gate))));
        }
    }
    let mut groups: IndexMap<String, Vec<Sample<'_>>> = IndexMap::new();
    for (axes, mut sample) in results.runs.iter().filter_map(sample) {
        let samples = groups.entry(id_with_axes(sample.result.run.test.id(), &axes)).or_default();
        if samples.len() < MOST_POINTS {
            let best = samples.iter().map(|earlier| earlier.rate).reduce(f64::max);
            if let Some((&(dip, gate), best)) = allowed_dips.get(sample.result.run.id.as_str()).zip(best) {
                let floor = best * (1.0 - dip);
                sample.limit = Some(sample.limit.map_or(floor, |min| min.max(floor)));
                sample.is_red |= gate != Gate::Green && sample.rate < floor;
            }
            samples.push(sample);
        }
    }
    let drawn = groups.into_iter().filter(|(_, samples)| samples.len() >= FEWEST_POINTS);
    drawn.map(|(title, samples)| draw(title, samples)).collect()
}

/// The step of 1, 2 or 5 times a power of ten of which at most four reach `highest`.
fn tick(highest: f64) -> f64 {
    let power = 10f64.powf((highest / 4.0).log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|step| step * 4.0 >= highest).unwrap_or(10.0 * power)
}

/// The lines of the grid, from the bottom to the top. They are evenly spaced on the page, on either kind of scale.
fn grid(samples: &[Sample<'_>]) -> Vec<f64> {
    // The limit of a call is mostly far off, and would flatten its curve.
    let shown = |sample: &Sample<'_>| [Some(sample.rate), sample.limit.filter(|_| !sample.is_call()), sample.was()];
    let heights = samples.iter().flat_map(|sample| shown(sample).into_iter().flatten().map(|rate| sample.height(rate)));
    let heights: Vec<f64> = heights.collect();
    let [lowest, highest] = [stats::min(&heights), stats::max(&heights)];
    if samples[0].is_call() {
        let [first, last] =
            [lowest.log10().floor(), highest.log10().floor() + 1.0].map(|power| power.clamp(-3.0, 12.0) as i32);
        return (first.min(last - 1)..=last).map(|power| 10f64.powi(power)).collect();
    }
    let step = tick(highest);
    (0..=(highest / step).ceil().max(1.0) as u32).map(|count| f64::from(count) * step).collect()
}

fn draw(title: String, mut samples: Vec<Sample<'_>>) -> Curve<'_> {
    samples.sort_by_key(|sample| sample.measured.transfer.bytes);
    let (grid, is_call) = (grid(&samples), samples[0].is_call());
    let scaled = |height: f64| if is_call { height.log10() } else { height };
    let [bottom, top] = [grid[0], grid[grid.len() - 1]].map(scaled);
    let octave = |sample: &Sample<'_>| (sample.measured.transfer.bytes as f64).log2();
    let (first, last) = (octave(&samples[0]), octave(&samples[samples.len() - 1]));
    let x = |sample: &Sample<'_>| (LEFT + (RIGHT - LEFT) * (octave(sample) - first) / (last - first)).round();
    let y = |height: f64| {
        let share = ((scaled(height) - bottom) / (top - bottom)).clamp(0.0, 1.0);
        ((BOTTOM - (BOTTOM - TOP) * share) * 10.0).round() / 10.0
    };
    let line = |rate: &dyn Fn(&Sample<'_>) -> Option<f64>| {
        let heights = samples.iter().filter_map(|sample| Some((sample, sample.height(rate(sample)?))));
        let within = heights.filter(|(_, height)| !is_call || scaled(*height) <= top);
        joined(within.map(|(sample, height)| format!("{},{}", x(sample), y(height))), " ")
    };
    let size = |sample: &Sample<'_>| Size(sample.measured.transfer.bytes).to_string();
    let points = samples.iter().map(|sample| Point {
        x: x(sample),
        y: y(sample.height(sample.rate)),
        text: sample.in_words(),
        is_red: sample.is_red,
        case: &sample.result.run.id,
        transfer: sample.position,
    });
    let points: Vec<Point<'_>> = points.collect();
    Curve {
        title: if is_call { format!("{title}, in us") } else { title },
        is_red: points.iter().any(|point| point.is_red),
        points,
        line: line(&|sample| Some(sample.rate)),
        limit: line(&|sample| sample.limit),
        baseline: line(&|sample| sample.was()),
        sizes: samples
            .iter()
            .step_by(samples.len().div_ceil(MOST_LABELS))
            .map(|sample| (x(sample), size(sample)))
            .collect(),
        rates: grid.iter().map(|height| (y(*height), (height * 1e6).round() / 1e6)).collect(),
    }
}
