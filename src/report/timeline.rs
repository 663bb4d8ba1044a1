//! A burn-in's rates, temperatures, clocks and errors, drawn on one time axis.

use std::collections::BTreeMap;

use itertools::Itertools;
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::explain::times::{moment, span};
use super::margin::beside_its_limit;
use super::results::{Measured, Results};
use super::standing::Standings;
use crate::figures::Header;
use crate::model::counted;
use crate::model::location::Device;
use crate::model::telemetry::Gauges;
use crate::model::timeline::{FaultTally, RateSlot};
use crate::model::units::Unit;
use crate::stats;

/// The plot's edges in percent of a panel's width, so that all of it fits any screen.
const LEFT: f64 = 11.0;
const RIGHT: f64 = 96.0;
/// In pixels.
const TOP: f64 = 8.0;
const BOTTOM: f64 = 108.0;
const MOST_LINES: usize = 128;
/// More could not be told apart by their colours and dashes.
const MOST_NAMED: usize = 5;
const MOST_RED_TRANSFERS: usize = 3;
const MOST_ERROR_ROWS: usize = 12;
const MOST_TICKS: f64 = 6.0;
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

    /// `least_range` keeps noise from filling the panel. The lines that stray from the usual are named, and so are all
    /// beside a `limit`.
    fn panel(&self, title: &str, least_range: f64, lines: Vec<(String, Points)>, limit: Option<f64>) -> Option<Value> {
        let values = |points: &Points| points.iter().map(|(_, value)| *value).collect_vec();
        let all = lines.iter().flat_map(|(_, points)| values(points)).chain(limit).collect_vec();
        let (usual, least, most) = (stats::median(&all), stats::min(&all), stats::max(&all));
        let mut round_steps = (-3..12).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
        let step = round_steps.find(|step| 3.0 * step >= (most - least).max(least_range))?;
        let (low, high) = ((least / step).floor(), (most / step).floor() + 1.0);
        let y = |value: f64| ((BOTTOM - (BOTTOM - TOP) * (value / step - low) / (high - low)) * 10.0).round() / 10.0;
        let stray = |points: &Points| points.iter().map(|(_, value)| (value - usual).abs()).fold(0.0, f64::max);
        let lines = lines.into_iter().filter(|(_, points)| !points.is_empty());
        let lines = lines.sorted_by(|a, b| stray(&b.1).total_cmp(&stray(&a.1))).collect_vec();
        let strays = lines.partition_point(|(_, points)| limit.is_some() || stray(points) >= least_range / 4.0);
        let drawn = lines.iter().take(MOST_LINES).map(|(name, points)| {
            let corners = points.iter().map(|(at, value)| format!("{},{}", self.x(*at), y(*value))).join(" ");
            let ends = [stats::min, stats::max].map(|end| stats::to_digits(end(&values(points)), 4).to_string());
            context! { name, points => corners, range => ends.iter().dedup().join(" to ") }
        });
        let levels = (0..=((high - low) as usize).min(4)).map(|level| (low + level as f64) * step);
        let levels = levels.map(|at| (y(at), ((at * 1e6).round() / 1e6).to_string()));
        (!lines.is_empty()).then(|| {
            context! {
                title,
                levels => Serde(levels.collect_vec()),
                lines => Value::from_iter(drawn),
                named => strays.min(MOST_NAMED),
                unnamed => strays.saturating_sub(MOST_NAMED),
                left_out => lines.len().saturating_sub(MOST_LINES),
                limit => limit.map(y),
            }
        })
    }
}

/// The transfers that missed a limit by most, each with that limit.
fn red_transfers(results: &Results, axis: &RunAxis) -> Vec<Value> {
    let (standings, mut red) = (Standings::of(results), Vec::new());
    for (result, timeline) in results.runs.iter().filter_map(|result| Some((result, result.timeline.as_ref()?))) {
        for (position, (measured, rates)) in result.run.transfers.iter().zip(&timeline.transfers).enumerate() {
            let is_red = standings.get(result, position).is_red && rates.attempts() > 0;
            let missed = measured.margin.filter(|margin| is_red && margin.is_missed());
            red.extend(missed.map(|margin| (margin, &result.run.id, measured, rates)));
        }
    }
    let worst = red.into_iter().sorted_by(|a, b| a.0.room.total_cmp(&b.0.room)).take(MOST_RED_TRANSFERS);
    let panels = worst.filter_map(|(margin, id, Measured { transfer, .. }, rates)| {
        let line = |name: &str, rate: fn(&RateSlot) -> f32| {
            (name.to_owned(), rates.slots.iter().map(|(at, slot)| (at, f64::from(rate(slot)))).collect())
        };
        let lines = vec![line("mean", |slot| slot.1), line("slowest attempt", |slot| slot.2)];
        let miss = beside_its_limit(margin, transfer, Unit::GbPerS, |rate| rate);
        axis.panel(&format!("✗ {} in {id}: {miss}", transfer.name()), margin.limit / 10.0, lines, Some(margin.limit))
    });
    panels.collect()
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

/// A row for each kind of fault in each transfer, and one for each device whose counters rose. Of a fault, only the
/// first and the last time are known, so a bar joins them.
fn errors(results: &Results, axis: &RunAxis) -> Vec<Value> {
    let header = &results.header;
    let runs = results.runs.iter().filter_map(|result| Some((&result.run, result.timeline.as_ref()?)));
    let faults =
        runs.flat_map(|(run, timeline)| timeline.faults.iter().map(move |tally| (run, timeline.attempts, tally)));
    let faults = faults.map(|(run, attempts, FaultTally { fault, count, first, last })| {
        let transfer = fault.transfer.and_then(|position| run.transfers.get(position));
        let lead = transfer.map_or(String::new(), |measured| format!("{} in ", measured.transfer.name()));
        let times = [first, last].iter().dedup().map(|at| moment(**at, header)).join(" to ");
        let when = if *count > 1 { format!("in {count} of {attempts} attempts, from") } else { "once, at".to_owned() };
        let marks = [first, last].iter().dedup().map(|at| axis.x(**at)).collect_vec();
        context! { text => format!("{lead}{}: {when} {times}: {}", run.id, fault.message), marks, is_joined => *count > 2 }
    });
    let of_devices = header.telemetry.iter().filter_map(|(device, timeline)| {
        let slots = timeline.slots.iter().filter(|(_, slot)| slot.errors > 0);
        let (count, marks) =
            (slots.clone().map(|(_, slot)| slot.errors as usize).sum(), slots.map(|(at, _)| axis.x(at)));
        let text = format!("{device} counted {}", counted(count, "error"));
        (count > 0).then(|| context! { text, marks => marks.collect_vec(), is_joined => false })
    });
    faults.chain(of_devices).collect()
}

pub fn draw(results: &Results) -> Option<Value> {
    let header = &results.header;
    let axis = RunAxis(header.burn_in.and(header.measured_seconds)?.max(1.0));
    let [means, lows] = rates(results);
    let panels = [
        ("Rate through each device, in % of its start", 10.0, means),
        ("Slowest attempt on each link, in % of its start", 20.0, lows),
        ("Temperature, in °C", 20.0, gauge(header, |gauges| gauges.celsius)),
        ("Core clock, in MHz", 200.0, gauge(header, |gauges| gauges.core_mhz)),
        ("Memory clock, in MHz", 200.0, gauge(header, |gauges| gauges.memory_mhz)),
        ("Power, in W", 100.0, gauge(header, |gauges| gauges.watts)),
    ];
    let panels =
        panels.into_iter().filter_map(|(title, least_range, lines)| axis.panel(title, least_range, lines, None));
    let errors = errors(results, &axis);
    Some(context! {
        began => header.measured_from.as_deref().unwrap_or_default(),
        left => LEFT,
        right => RIGHT,
        ticks => Serde(axis.ticks()),
        panels => Value::from_iter(red_transfers(results, &axis).into_iter().chain(panels)),
        more_errors => errors.len().saturating_sub(MOST_ERROR_ROWS),
        errors => Value::from_iter(errors.into_iter().take(MOST_ERROR_ROWS)),
    })
}
