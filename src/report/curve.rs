//! Rates by size, drawn against their limit and their baseline or reference.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::results::{CheckResult, Measured, Results, RunResult};
use crate::model::case::{Axes, id_with_axes};
use crate::model::check::Rule;
use crate::model::joined;
use crate::model::units::Size;
use crate::model::verdict::Gate;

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
    /// `4M: 24.00 GB/s; limit 40.00 GB/s; baseline 48.00 GB/s`
    fn in_words(&self) -> String {
        let (transfer, unit) = (&self.measured.transfer, self.measured.transfer.unit());
        let limit = self.limit.map_or("no fixed limit".to_owned(), |limit| format!("limit {}", unit.show(limit)));
        let baseline = [("baseline", self.measured.baseline), ("reference", self.measured.against)]
            .map(|(name, other)| other.map_or(String::new(), |other| format!("; {name} {}", unit.show(other.was))))
            .concat();
        format!("{}: {}; {limit}{baseline}", Size(transfer.bytes), unit.show(self.rate))
    }
}

/// The slowest transfer of a run that has its size on an axis, and the run's other axes.
fn sample(result: &RunResult) -> Option<(Axes, Sample<'_>)> {
    let rated =
        result.run.transfers.iter().enumerate().filter_map(|(at, measured)| Some((at, measured, measured.gb_per_s?)));
    let (position, measured, rate) = rated.min_by(|a, b| a.2.total_cmp(&b.2))?;
    let size = Size(measured.transfer.bytes).to_string();
    let mut axes = result.run.axes.clone();
    axes.remove(axes.iter().rposition(|(_, value)| *value == size || value.parse() == Ok(measured.transfer.bytes))?);
    let limit = measured.transfer.expect.min.as_ref().map(|min| min.value);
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

fn draw(title: String, mut samples: Vec<Sample<'_>>) -> Curve<'_> {
    samples.sort_by_key(|sample| sample.measured.transfer.bytes);
    let was = |sample: &Sample<'_>| Some(sample.measured.comparison()?.was);
    let highest =
        samples.iter().flat_map(|sample| [Some(sample.rate), sample.limit, was(sample)]).flatten().fold(0.0, f64::max);
    let step = tick(highest);
    let steps = (highest / step).ceil().max(1.0);
    let octave = |sample: &Sample<'_>| (sample.measured.transfer.bytes as f64).log2();
    let (first, last) = (octave(&samples[0]), octave(&samples[samples.len() - 1]));
    let x = |sample: &Sample<'_>| (LEFT + (RIGHT - LEFT) * (octave(sample) - first) / (last - first)).round();
    let y = |rate: f64| ((BOTTOM - (BOTTOM - TOP) * rate / (step * steps)) * 10.0).round() / 10.0;
    let line = |rate: &dyn Fn(&Sample<'_>) -> Option<f64>| {
        joined(samples.iter().filter_map(|sample| Some(format!("{},{}", x(sample), y(rate(sample)?)))), " ")
    };
    let size = |sample: &Sample<'_>| Size(sample.measured.transfer.bytes).to_string();
    let points = samples.iter().map(|sample| Point {
        x: x(sample),
        y: y(sample.rate),
        text: sample.in_words(),
        is_red: sample.is_red,
        case: &sample.result.run.id,
        transfer: sample.position,
    });
    let points: Vec<Point<'_>> = points.collect();
    Curve {
        title,
        is_red: points.iter().any(|point| point.is_red),
        points,
        line: line(&|sample| Some(sample.rate)),
        limit: line(&|sample| sample.limit),
        baseline: line(&was),
        sizes: samples
            .iter()
            .step_by(samples.len().div_ceil(MOST_LABELS))
            .map(|sample| (x(sample), size(sample)))
            .collect(),
        rates: (0..=steps as u32)
            .map(|count| f64::from(count) * step)
            .map(|rate| (y(rate), (rate * 1e6).round() / 1e6))
            .collect(),
    }
}
