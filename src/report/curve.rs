//! Rates by size, or the times of calls, drawn against their limit, their target, and their baseline or reference.

use indexmap::IndexMap;
use serde::Serialize;

use super::margin::{beside_its_limit, figure_kind, with_kind};
use super::results::{Measured, Results, RunResult};
use super::standing::Standings;
use crate::model::case::{Axes, id_with_axes};
use crate::model::joined;
use crate::model::margin::Margin;
use crate::model::units::{Size, Unit};
use crate::model::verdict::Verdict;
use crate::stats;

const FEWEST_POINTS: usize = 3;
const MOST_POINTS: usize = 256;
const MOST_LABELS: usize = 6;
/// The grid is as for a span of at least this share of the highest rate, so that noise does not fill the picture.
const LEAST_SPAN: f64 = 0.1;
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
    /// The one that decided.
    figure: f64,
    margin: Option<Margin>,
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
    target: String,
    baseline: String,
    /// Where a limit lies above the scale.
    beyond: Vec<f64>,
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
    /// What is drawn for a figure. A call has its time, since the rates of small ones could not be told apart.
    fn height(&self, figure: f64) -> f64 {
        let transfer = &self.measured.transfer;
        if self.is_call() { transfer.bytes as f64 / transfer.rate(figure) / 1e3 } else { figure }
    }

    fn is_call(&self) -> bool {
        self.measured.transfer.call.is_some()
    }

    fn limit(&self) -> Option<f64> {
        Some(self.margin?.limit)
    }

    fn target(&self) -> Option<f64> {
        let target = self.measured.transfer.expect.target.as_ref();
        target.filter(|_| self.measured.gb_per_s.is_some()).map(|target| target.value)
    }

    /// The figure of the reference, or else of the baseline.
    fn was(&self) -> Option<f64> {
        Some(self.measured.comparison()?.was_beside(self.margin))
    }

    /// `4M: 24.00 GB/s; limit 40.00 GB/s (min); baseline 48.00 GB/s`
    fn in_words(&self) -> String {
        let Measured { transfer, baseline, against, .. } = self.measured;
        let unit = if self.is_call() { Unit::Microseconds } else { Unit::GbPerS };
        let show = |figure| unit.show(self.height(figure));
        let own = match self.margin {
            Some(margin) => beside_its_limit(margin, transfer, unit, |figure| self.height(figure)),
            None => format!("{}; no limit", with_kind(show(self.figure), figure_kind(None, transfer))),
        };
        let [baseline, reference] = [baseline, against].map(|other| other.map(|other| other.was_beside(self.margin)));
        let others = [("target", self.target()), ("baseline", baseline), ("reference", reference)].into_iter();
        let others = others.filter_map(|(name, figure)| Some(format!("; {name} {}", show(figure?))));
        let doubt = if self.result.judgement.verdict == Verdict::Inconclusive { "; too noisy to tell" } else { "" };
        format!("{}: {own}{}{doubt}", Size(transfer.bytes), others.collect::<String>())
    }
}

/// The slowest transfer of a run that has its size on an axis, and the run's other axes. A red transfer goes first.
fn sample<'a>(result: &'a RunResult, standings: &Standings<'_>) -> Option<(Axes, Sample<'a>)> {
    let samples = result.run.transfers.iter().enumerate().filter_map(|(position, measured)| {
        let typical = measured.gb_per_s.or(measured.latency_us.filter(|_| measured.transfer.call.is_some()))?;
        let standing = standings.get(result, position);
        let (margin, is_red) = (standing.margin, standing.is_red);
        let figure = margin.map_or(typical, |margin| margin.figure);
        Some((measured.transfer.rate(typical), Sample { result, position, measured, figure, margin, is_red }))
    });
    let (_, sample) = samples.min_by(|a, b| b.1.is_red.cmp(&a.1.is_red).then(a.0.total_cmp(&b.0)))?;
    let (bytes, mut axes) = (sample.measured.transfer.bytes, result.run.axes.clone());
    let size = Size(bytes).to_string();
    axes.remove(axes.iter().rposition(|(_, value)| *value == size || value.parse() == Ok(bytes))?);
    Some((axes, sample))
}

pub fn all(results: &Results) -> Vec<Curve<'_>> {
    let (standings, mut groups) = (Standings::of(results), IndexMap::<String, Vec<Sample<'_>>>::new());
    for (axes, sample) in results.runs.iter().filter_map(|result| sample(result, &standings)) {
        let samples = groups.entry(id_with_axes(sample.result.run.test.id(), &axes)).or_default();
        samples.extend((samples.len() < MOST_POINTS).then_some(sample));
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
    // The limit of a call is mostly far above it, and would flatten its curve.
    let heights = samples.iter().flat_map(|sample| {
        let is_near = |figure: &f64| !sample.is_call() || sample.height(*figure) <= 2.0 * sample.height(sample.figure);
        let limits = [sample.limit(), sample.target()].map(|limit| limit.filter(is_near));
        [Some(sample.figure), sample.was()].into_iter().chain(limits).flatten().map(|figure| sample.height(figure))
    });
    let heights: Vec<f64> = heights.collect();
    let [lowest, highest] = [stats::min(&heights), stats::max(&heights)];
    if samples[0].is_call() {
        let [first, last] =
            [lowest.log10().floor(), highest.log10().floor() + 1.0].map(|power| power.clamp(-3.0, 12.0) as i32);
        return (first.min(last - 1)..=last).map(|power| 10f64.powi(power)).collect();
    }
    // On a scale from 0, a level curve could not be told from a limit that it just misses.
    let is_level = lowest > highest * 2.0 / 3.0;
    let step = tick(if is_level { (highest - lowest).max(highest * LEAST_SPAN) } else { highest });
    let first = if is_level { (lowest / step).ceil() - 1.0 } else { 0.0 };
    (first as u32..=(highest / step).ceil().max(1.0) as u32).map(|count| f64::from(count) * step).collect()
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
    let is_beyond = |sample: &Sample<'_>, figure: f64| scaled(sample.height(figure)) > top + 1e-9;
    let line = |figure: &dyn Fn(&Sample<'_>) -> Option<f64>| {
        let within =
            samples.iter().filter_map(|sample| Some((sample, figure(sample).filter(|at| !is_beyond(sample, *at))?)));
        let corners: Vec<(f64, f64)> = within.map(|(sample, figure)| (x(sample), y(sample.height(figure)))).collect();
        // A line through one point would not be seen.
        let corners = if let [(x, y)] = corners[..] { vec![(x - 7.0, y), (x + 7.0, y)] } else { corners };
        joined(corners.iter().map(|(x, y)| format!("{x},{y}")), " ")
    };
    let has_limit_beyond = |sample: &&Sample<'_>| sample.limit().is_some_and(|limit| is_beyond(sample, limit));
    let size = |sample: &Sample<'_>| Size(sample.measured.transfer.bytes).to_string();
    let points = samples.iter().map(|sample| Point {
        x: x(sample),
        y: y(sample.height(sample.figure)),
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
        line: line(&|sample| Some(sample.figure)),
        limit: line(&|sample| sample.limit()),
        target: line(&|sample| sample.target()),
        beyond: samples.iter().filter(has_limit_beyond).map(x).collect(),
        baseline: line(&|sample| sample.was()),
        sizes: samples
            .iter()
            .step_by(samples.len().div_ceil(MOST_LABELS))
            .map(|sample| (x(sample), size(sample)))
            .collect(),
        rates: grid.iter().map(|height| (y(*height), (height * 1e6).round() / 1e6)).collect(),
    }
}
