//! The `report.html` of a history.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::plots::{HostRows, TimeAxis, TrendPlotter};
use crate::diagnostic::printable;
use crate::judge::trend::{FEWEST_NIGHTS, HostTrend, TrendChange, Trends};
use crate::model::counted;
use crate::model::units::percent;
use crate::report::explain::changes::{contents, explain, headline, history_flags, notes};
use crate::report::html::{self, Row, TableCell, TrendPlot};

const MOST_CHANGES: usize = 200;
/// With more figures than this, a page plots each case as a whole, and no single transfers.
const MOST_POINTS: usize = 1_500_000;
const MOST_PLOTS_OF_A_CASE: usize = 128;

#[derive(Serialize)]
struct ChangePlots {
    axes: Vec<TimeAxis>,
    changes: Vec<TrendPlot>,
}

struct TrendTable<'a> {
    trends: &'a Trends,
    plotter: &'a TrendPlotter<'a>,
    /// By host and row: the changes that moved it, and whether it is red in each.
    changes: HashMap<(usize, usize), Vec<(usize, bool)>>,
    has_single_transfers: bool,
}

fn members(trends: &Trends, change: &TrendChange) -> Vec<HostRows> {
    change.parts.iter().map(|part| (part.host, part.of(&trends.hosts).1.movement.rows().collect())).collect()
}

fn rows_in_view(trends: &Trends, host: &HostTrend) -> impl Iterator<Item = usize> {
    let cases = host.timeline.cases.iter().filter(|case| trends.filter.matches(&case.name));
    cases.flat_map(|case| case.rows.iter().copied())
}

impl<'a> TrendTable<'a> {
    fn new(trends: &'a Trends, plotter: &'a TrendPlotter<'a>) -> Self {
        let parts = trends
            .changes
            .iter()
            .enumerate()
            .flat_map(|(number, change)| change.parts.iter().map(move |part| (number, part)));
        let changes = parts.flat_map(|(number, part)| {
            let (_, shift) = part.of(&trends.hosts);
            let is_red = |row| shift.standing.red_rows.binary_search(&row).is_ok();
            shift.movement.rows().map(move |row| ((part.host, row), (number, is_red(row))))
        });
        let points = trends.hosts.iter().map(|host| host.timeline.nights.len() * rows_in_view(trends, host).count());
        let has_single_transfers = points.sum::<usize>() <= MOST_POINTS;
        Self { trends, plotter, changes: changes.into_group_map(), has_single_transfers }
    }

    fn changes_of(&self, members: &[HostRows]) -> impl Iterator<Item = &(usize, bool)> {
        let rows = members.iter().flat_map(|(host, rows)| rows.iter().map(|row| (*host, *row)));
        rows.filter_map(|key| self.changes.get(&key)).flatten()
    }

    fn plot(&self, name: &str, members: &[HostRows]) -> TrendPlot {
        self.plotter.plot(name, members, self.changes_of(members).any(|(_, is_red)| *is_red))
    }

    /// `plots` starts with that of all its members.
    fn row(&self, id: &str, mark: &str, members: &[HostRows], plots: Vec<TrendPlot>) -> Row {
        let changes: BTreeSet<usize> = self.changes_of(members).map(|(number, _)| *number).collect();
        let (points, red) = (plots[0].values.iter().flatten().count(), plots[0].red);
        let moved = plots[0].level.last().map_or(0.0, |(_, steps)| f64::from(*steps) / 1e4);
        let sign = if moved > 0.0 { "+" } else { "" };
        let moved_text = if changes.is_empty() { String::new() } else { format!("{sign}{}", percent(moved)) };
        Row {
            id: printable(id),
            verdict: if red {
                "fail"
            } else if !changes.is_empty() {
                "changed"
            } else if points < FEWEST_NIGHTS {
                "skipped"
            } else {
                "pass"
            },
            red,
            marks: vec![mark.to_owned()],
            cells: vec![TableCell::number(points.to_string(), points as f64), TableCell::number(moved_text, moved)],
            causes: changes.into_iter().filter(|number| *number < MOST_CHANGES).map(|number| number + 1).collect(),
            links: Some(Vec::new()),
            trends: plots,
            ..Row::default()
        }
    }

    /// A host that has had several kinds of hardware has a row for each.
    fn host_name(&self, place: usize) -> String {
        let timeline = &self.trends.hosts[place].timeline;
        let is_earlier = self.trends.hosts.get(place + 1).is_some_and(|next| next.timeline.host == timeline.host);
        if is_earlier {
            format!("{} (as from {})", timeline.host, timeline.nights[0].started)
        } else {
            timeline.host.clone()
        }
    }

    fn host_row(&self, place: usize) -> Option<Row> {
        let timeline = &self.trends.hosts[place].timeline;
        let members = [(place, rows_in_view(self.trends, &self.trends.hosts[place]).collect_vec())];
        let name = format!("The mean of its {}", counted(members[0].1.len(), "transfer"));
        let (first, last) = (timeline.nights.first()?.date(), timeline.nights.last()?.date());
        let flags = history_flags(&self.trends.path, Some(&timeline.host));
        (!members[0].1.is_empty()).then(|| Row {
            lines: vec![printable(&format!("{}, from {first} to {last}", timeline.model.in_full()))],
            rerun: (!self.has_single_transfers && self.trends.only_host.is_none())
                .then(|| format!("tb-suite history report {flags}")),
            ..self.row(&self.host_name(place), "host", &members, vec![self.plot(&name, &members)])
        })
    }

    fn case_row(&self, id: &str, members: &[HostRows]) -> Row {
        let timeline = |host: usize| &self.trends.hosts[host].timeline;
        let all = members.iter().flat_map(|(host, rows)| rows.iter().map(|row| (*host, *row))).collect_vec();
        let single = |&(host, row): &(usize, usize)| {
            self.plot(
                &format!("{} on {}", timeline(host).transfer(row).name(), self.host_name(host)),
                &[(host, vec![row])],
            )
        };
        let name = format!("The mean of {} on {}", counted(all.len(), "transfer"), counted(members.len(), "host"));
        let mut plots = vec![if let [only] = all.as_slice() { single(only) } else { self.plot(&name, members) }];
        let room = if self.has_single_transfers && all.len() > 1 { MOST_PLOTS_OF_A_CASE } else { 0 };
        plots.extend(all.iter().sorted_by_key(|key| !self.changes.contains_key(key)).take(room).map(single));
        plots.retain(|plot| plot.values.iter().any(Option::is_some));
        let advice = "With `--host` or `--filter`, the report has room to plot more of its single transfers.";
        let (host, rows) = &members[0];
        let links = rows.iter().flat_map(|row| timeline(*host).machine.links(timeline(*host).transfer(*row)));
        Row {
            lines: Vec::from_iter((all.len() > room.max(1)).then(|| advice.to_owned())),
            links: Some(links.unique().map(|link| link.to_string()).collect()),
            ..self.row(id, "case", members, plots)
        }
    }

    fn rows(&self) -> Vec<Row> {
        let mut cases: IndexMap<&str, Vec<HostRows>> = IndexMap::new();
        for (place, host) in self.trends.hosts.iter().enumerate() {
            for case in host.timeline.cases.iter().filter(|case| self.trends.filter.matches(&case.name)) {
                let members = cases.entry(&case.name).or_default();
                match members.last_mut() {
                    Some((last, rows)) if *last == place => rows.extend(&case.rows),
                    _ => members.push((place, case.rows.clone())),
                }
            }
        }
        let hosts = (0..self.trends.hosts.len()).filter_map(|place| self.host_row(place));
        hosts
            .chain(cases.iter().map(|(id, members)| self.case_row(id, members)))
            .sorted_by_key(|row| !row.red)
            .collect()
    }
}

pub fn render(trends: &Trends) -> Result<Vec<u8>> {
    let (plotter, shown) = (TrendPlotter::new(trends), trends.changes.iter().take(MOST_CHANGES));
    let plots = shown
        .clone()
        .map(|change| plotter.plot("The mean speed of its transfers", &members(trends, change), change.is_red));
    let page = context! {
        contents => contents(trends),
        notes => notes(trends),
        plots => html::script_data(&ChangePlots { axes: plotter.axes(), changes: plots.collect() })?,
        changes => Value::from_iter(shown.map(|change| Serde(explain(trends, change)))),
        left_out => trends.changes.len().saturating_sub(MOST_CHANGES),
        columns => vec!["Nights", "Change"],
        ..Serde(headline(trends))
    };
    html::render("history.html", &page, &TrendTable::new(trends, &plotter).rows())
}
