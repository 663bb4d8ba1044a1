//! `metrics.prom`, in the text format of Prometheus. No label is a case's id, so the number of series stays bounded.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use itertools::Itertools;

use super::nics;
use super::results::Results;
use super::wording::headline;
use crate::diagnostic::printable;
use crate::model::link::Link;
use crate::model::verdict::{Gate, Verdict};

/// Of each metric but that of NICs, which has one for each. The links of 16 GPUs fit, by two executors.
const MOST_SERIES: usize = 1024;
const LONGEST_LABEL: usize = 200;

type Labels = Vec<(&'static str, String)>;

struct Exposition {
    text: String,
    /// On every series, so that the files of several suites can lie in one collector's folder.
    suite: String,
}

fn escaped(value: &str) -> String {
    let value = printable(value);
    value[..value.floor_char_boundary(LONGEST_LABEL)].replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

impl Exposition {
    fn gauge(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        self.whole_gauge(name, help, series.into_iter().take(MOST_SERIES));
    }

    fn whole_gauge(&mut self, name: &str, help: &str, series: impl Iterator<Item = (Labels, f64)>) {
        let lines = series.map(|(labels, value)| {
            let labels = [("suite", &self.suite)].into_iter().chain(labels.iter().map(|(key, value)| (*key, value)));
            let labels = labels.map(|(key, value)| format!("{key}=\"{}\"", escaped(value))).join(",");
            format!("tb_suite_{name}{{{labels}}} {value}\n")
        });
        let lines: String = lines.collect();
        if !lines.is_empty() {
            self.text += &format!("# HELP tb_suite_{name} {help}\n# TYPE tb_suite_{name} gauge\n{lines}");
        }
    }
}

fn link_rates(results: &Results) -> impl Iterator<Item = (Labels, f64)> {
    let transfers = results.runs.iter().flat_map(|result| &result.run.transfers);
    let rates = transfers.filter_map(|measured| {
        let route = &measured.transfer.route;
        let [link] = results.header.machine.links(&measured.transfer)[..] else { return None };
        let is_copy = route.srcs.len() == 1 && route.dsts.len() == 1;
        Some(((link, route.exe.kind.letter()), measured.gb_per_s.filter(|_| is_copy)?))
    });
    let fastest: BTreeMap<_, _> =
        rates.into_grouping_map().reduce(|most, _, rate| most.max(rate)).into_iter().collect();
    fastest.into_iter().map(|((link, executor), rate)| {
        (vec![("link", link.to_string()), ("executor", executor.to_string())], (rate * 1e9).round())
    })
}

fn nic_rates(results: &Results) -> impl Iterator<Item = (Labels, f64)> {
    let machine = &results.header.machine;
    nics::figures(results).into_iter().filter_map(|(nic, figure)| {
        let (host, name) = (machine.host_name(nic.rank.number()), machine.nic(nic)?.name.clone());
        Some((vec![("device", nic.to_string()), ("host", host), ("nic", name)], (figure.gb_per_s? * 1e9).round()))
    })
}

fn slow_links(results: &Results) -> BTreeSet<Link> {
    let red = results.runs.iter().filter(|result| result.judgement.gate != Gate::Green);
    let slow = red.flat_map(|result| result.judgement.slow.iter().map(|slow| &result.run.transfers[slow.transfer]));
    slow.flat_map(|measured| results.header.machine.links(&measured.transfer)).collect()
}

pub fn render(results: &Results) -> Result<Vec<u8>> {
    use Verdict::*;
    let (header, outcome) = (&results.header, headline(results).word.to_lowercase());
    let tags = &header.selection.tags;
    let suite = if tags.is_empty() { "all".to_owned() } else { tags.iter().sorted().join(",") };
    let mut out = Exposition { text: String::new(), suite };

    let about =
        [("host", &header.host), ("simulated", &header.simulated.to_string())].map(|(key, value)| (key, value.clone()));
    out.gauge("info", "The host that was measured.", [(about.into(), 1.0)]);
    let outcomes = ["passed", "failed", "error", "incomplete"];
    let outcomes = outcomes.map(|word| (vec![("verdict", word.to_owned())], f64::from(word == outcome)));
    out.gauge("verdict", "1 for the verdict on the run. A run that is under way is incomplete.", outcomes);
    let started = header.start_time().map(|time| (Labels::new(), time.as_secs_f64()));
    out.gauge("start_time_seconds", "When the run started, in Unix time.", started);
    let progressed = header.time_at(header.measured_seconds.unwrap_or(0.0)).map(|time| (Labels::new(), time as f64));
    out.gauge("last_attempt_time_seconds", "When the latest attempt ended, or else the run started.", progressed);

    let counts = results.cases().counts_by(|case| case.judgement.verdict.name());
    let states = [Pass, Flaky, Waived, Skipped, Fail, Error, Inconclusive].map(Verdict::name);
    let counts =
        states.map(|state| (vec![("state", state.to_owned())], counts.get(state).map_or(0.0, |count| *count as f64)));
    out.gauge("cases", "The number of cases in each state.", counts);
    let slow = slow_links(results).into_iter().map(|link| (vec![("link", link.to_string())], 1.0));
    out.gauge("link_slow", "1 for each link of a transfer that failed for being slow.", slow);
    out.gauge("link_bytes_per_second", "The fastest copy over a link, by the executor's letter.", link_rates(results));
    let help = "The median of what a NIC sent to other hosts and received from them.";
    out.whole_gauge("nic_bytes_per_second", help, nic_rates(results));

    let hottest = header.telemetry.iter().filter_map(|(device, timeline)| {
        Some((vec![("device", device.to_string())], f64::from(timeline.worst_since(0.0).celsius?.round())))
    });
    out.gauge("device_temperature_celsius", "The highest temperature during the run.", hottest);
    let errors = header.telemetry.iter().flat_map(|(device, timeline)| {
        let labels = |counter: &'static str| vec![("device", device.to_string()), ("counter", counter.to_owned())];
        timeline.counters.iter().map(move |(counter, tally)| (labels(counter.into()), tally.count as f64))
    });
    let help = "How far a counter rose during the run. One that is unknown has no series.";
    out.gauge("device_errors", help, errors.sorted_by_key(|(_, count)| *count == 0.0));
    Ok(out.text.into_bytes())
}
