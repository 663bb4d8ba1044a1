//! A burn-in's rates, temperatures, clocks and errors, drawn on one time axis.

use std::collections::BTreeMap;

use itertools::Itertools;
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::explain::times::{moment, span};
use super::results::Results;
use crate::figures::Header;
use crate::model::counted;
use crate::model::location::Device;
use crate::model::telemetry::Gauges;
use crate::stats;

/// The plot's place within each panel. Names of lines stand to its right.
const LEFT: f64 = 48.0;
const RIGHT: f64 = 640.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 108.0;
const ROW_HEIGHT: f64 = 18.0;
const MOST_LINES: usize = 64;
const MOST_ERROR_ROWS: usize = 12;
const MOST_TICKS: f64 = 8.0;
const TICK_SECONDS: [f64; 13] = [1., 5., 15., 30., 60., 120., 300., 900., 1800., 3600., 7200., 14400., 43200.];

/// Seconds and values.
type Points = Vec<(f64, f64)>;

struct RunAxis(f64);

impl RunAxis {
    fn x(&self, second: f64) -> f64 {
        ((LEFT + (RIGHT - LEFT) * (second / self.0).clamp(0.0, 1.0)) * 10.0).round() / 10.0
    }

    fn ticks(&self) -> Vec<(f64, String)> {
        let whole_days = 86400.0 * (self.0 / 86400.0 / MOST_TICKS).ceil();
        let step = TICK_SECONDS.into_iter().find(|step| self.0 / step <= MOST_TICKS).unwrap_or(whole_days);
        (0..=(self.0 / step) as usize).map(|tick| tick as f64 * step).map(|at| (self.x(at), span(at))).collect()
    }
}

/// `least_range` keeps noise from filling the panel.
fn panel(title: &'static str, least_range: f64, lines: Vec<(String, Points)>, axis: &RunAxis) -> Option<Value> {
    let values = lines.iter().flat_map(|(_, points)| points).map(|(_, value)| *value).collect_vec();
    let (usual, least, most) = (stats::median(&values), stats::min(&values), stats::max(&values));
    let mut round_steps = (0..12).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    let step = round_steps.find(|step| 3.0 * step >= (most - least).max(least_range))?;
    let (low, high) = ((least / step).floor(), (most / step).floor() + 1.0);
    let y = |value: f64| ((BOTTOM - (BOTTOM - TOP) * (value / step - low) / (high - low)) * 10.0).round() / 10.0;
    let stray = |points: &Points| points.iter().map(|(_, value)| (value - usual).abs()).fold(0.0, f64::max);
    let lines = lines.into_iter().filter(|(_, points)| !points.is_empty());
    let lines = lines.sorted_by(|a, b| stray(&b.1).total_cmp(&stray(&a.1))).take(MOST_LINES).enumerate();
    let lines = lines.map(|(rank, (name, points))| {
        // Only the one line that strays furthest has its name beside it.
        let label = points.last().filter(|_| rank == 0 && stray(&points) >= least_range / 4.0);
        let corners = points.iter().map(|(at, value)| format!("{},{}", axis.x(*at), y(*value))).join(" ");
        context! { name, points => corners, label_y => label.map(|(_, last)| y(*last)) }
    });
    // The line that strays most is drawn last, on top.
    let lines = lines.rev().collect_vec();
    let levels = (0..=((high - low) as usize).min(4)).map(|level| (low + level as f64) * step);
    let levels = Serde(levels.map(|at| (y(at), at.to_string())).collect_vec());
    (!lines.is_empty()).then(|| context! { title, levels, lines })
}

/// For each device, the mean of its transfers. For each link, its slowest attempt. Both in percent of the opening rates.
fn rates(results: &Results) -> [Vec<(String, Points)>; 2] {
    let (mut means, mut lows) = (BTreeMap::<Device, BTreeMap<u64, Vec<f64>>>::new(), BTreeMap::new());
    let runs = results.runs.iter().filter_map(|result| Some((&result.run.transfers, result.timeline.as_ref()?)));
    let transfers = runs.flat_map(|(transfers, timeline)| transfers.iter().zip(&timeline.transfers)).collect_vec();
    let slot_seconds = transfers.iter().map(|(_, timeline)| timeline.slots.seconds()).fold(1.0, f64::max);
    for (measured, timeline) in transfers {
        let (machine, opening) = (&results.header.machine, timeline.opening_rate());
        let devices = machine.devices(std::slice::from_ref(&measured.transfer));
        let link: &mut BTreeMap<u64, Vec<f64>> =
            lows.entry(machine.links(&measured.transfer).iter().join(", ")).or_default();
        for (at, slot) in timeline.slots.iter() {
            let (index, percent) = ((at / slot_seconds) as u64, |rate: f32| 100.0 * f64::from(rate) / opening);
            link.entry(index).or_default().push(percent(slot.2));
            devices
                .iter()
                .for_each(|device| means.entry(*device).or_default().entry(index).or_default().push(percent(slot.1)));
        }
    }
    let points = |slots: BTreeMap<u64, Vec<f64>>, of: fn(&[f64]) -> f64| -> Points {
        slots.into_iter().map(|(index, values)| (index as f64 * slot_seconds, of(&values))).collect()
    };
    [
        means.into_iter().map(|(device, slots)| (device.to_string(), points(slots, stats::mean))).collect(),
        lows.into_iter().map(|(link, slots)| (link, points(slots, stats::min))).collect(),
    ]
}

fn gauge(header: &Header, read: fn(&Gauges) -> Option<f32>) -> Vec<(String, Points)> {
    let lines = header.telemetry.iter().map(|(device, timeline)| {
        let points = timeline.slots.iter().filter_map(|(at, slot)| Some((at, f64::from(read(&slot.gauges)?))));
        (device.to_string(), points.collect())
    });
    lines.collect()
}

/// A row for the runs' faults, and one for each device whose counters rose.
fn errors(results: &Results, axis: &RunAxis) -> Vec<Value> {
    let header = &results.header;
    let mark = |at: f64, what: String| (axis.x(at), format!("{}: {what}", moment(at, header)));
    let runs = results.runs.iter().filter_map(|result| Some((&result.run.id, result.timeline.as_ref()?)));
    let faults = runs.flat_map(|(id, timeline)| timeline.faults.iter().map(move |tally| (id, tally)));
    let faults = faults
        .flat_map(|(id, tally)| [tally.first, tally.last].map(|at| mark(at, format!("{id}: {}", tally.fault.message))));
    let of_devices = header.telemetry.iter().map(|(device, timeline)| {
        let slots = timeline.slots.iter().filter(|(_, slot)| slot.errors > 0);
        (device.to_string(), slots.map(|(at, slot)| mark(at, counted(slot.errors as usize, "error"))).collect_vec())
    });
    let rows =
        [("faults".to_owned(), faults.unique_by(|(x, _)| *x as u32).collect_vec())].into_iter().chain(of_devices);
    let rows = rows.filter(|(_, marks)| !marks.is_empty()).take(MOST_ERROR_ROWS).enumerate();
    rows.map(|(row, (name, marks))| context! { name, y => TOP + ROW_HEIGHT * row as f64, marks => Serde(marks) })
        .collect()
}

pub fn draw(results: &Results) -> Option<Value> {
    let header = &results.header;
    let axis = RunAxis(header.burn_in.and(header.measured_seconds)?.max(1.0));
    let [means, lows] = rates(results);
    let panels = [
        panel("Rate through each device, in % of its start", 10.0, means, &axis),
        panel("Slowest attempt on each link, in % of its start", 20.0, lows, &axis),
        panel("Temperature, in °C", 20.0, gauge(header, |gauges| gauges.celsius), &axis),
        panel("Core clock, in MHz", 200.0, gauge(header, |gauges| gauges.core_mhz), &axis),
        panel("Memory clock, in MHz", 200.0, gauge(header, |gauges| gauges.memory_mhz), &axis),
        panel("Power, in W", 100.0, gauge(header, |gauges| gauges.watts), &axis),
    ];
    let errors = errors(results, &axis);
    Some(context! {
        began => header.measured_from.as_deref().unwrap_or_default(),
        ticks => Serde(axis.ticks()),
        panels => Value::from_iter(panels.into_iter().flatten()),
        errors_height => TOP + ROW_HEIGHT * errors.len() as f64,
        errors,
    })
}
