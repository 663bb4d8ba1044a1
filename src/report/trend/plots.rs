//! Figures over time, as `reports/script/trend.js` draws them.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::diagnostic::printable;
use crate::figures::timeline::Timeline;
use crate::judge::trend::{HostTrend, Trends};
use crate::model::counted;
use crate::model::units::Unit;
use crate::report::explain::phrases::went;
use crate::report::html::TrendPlot;
use crate::report::wording::at_most;
use crate::stats;

/// Plots count in hundredths of a percent, which keeps a page small.
const STEPS_PER_WHOLE: f64 = 1e4;
const MOST_LINES_OF_A_MARK: usize = 5;
/// A night with a smaller share of a host's transfers, such as a rerun of one case, does not stand for them all.
const LEAST_SHARE: f64 = 1.0 / 3.0;

/// The nights of one host, or the days of all hosts.
#[derive(Serialize)]
pub struct TimeAxis {
    /// Since 1970.
    seconds: Vec<u64>,
    /// By the place on the axis: the label of those results, and what changed in the software with them.
    labels: BTreeMap<usize, String>,
    marks: BTreeMap<usize, Vec<String>>,
}

/// A transfer, by the place of its host and its row there.
pub type HostRow = (usize, usize);

pub struct TrendPlotter<'a> {
    trends: &'a Trends,
    /// On which any host has results.
    days: Vec<u64>,
    /// For each host and row, its score before any change.
    first_levels: Vec<Vec<f64>>,
}

#[derive(Clone, Copy, Default)]
struct PointSums {
    scores: f64,
    courses: f64,
    count: f64,
}

fn shortened(lines: Vec<String>) -> Vec<String> {
    at_most(lines.iter().map(|line| printable(line)), MOST_LINES_OF_A_MARK, |rest| format!("and {rest} more"))
}

fn updates(timeline: &Timeline) -> impl Iterator<Item = (usize, Vec<String>)> {
    let each = (1..timeline.nights.len())
        .map(|night| (night, timeline.differences(night - 1, night).iter().map(went).collect_vec()));
    each.filter(|(_, lines)| !lines.is_empty())
}

impl<'a> TrendPlotter<'a> {
    pub fn new(trends: &'a Trends) -> Self {
        let nights = trends.hosts.iter().flat_map(|host| &host.timeline.nights);
        let first_levels = trends
            .hosts
            .iter()
            .map(|host| (0..host.timeline.rows.len()).map(|row| host.first_level(row, &host.course_of(row))).collect());
        Self {
            trends,
            days: nights.map(|night| night.day()).sorted().dedup().collect(),
            first_levels: first_levels.collect(),
        }
    }

    fn place_of_day(&self, timeline: &Timeline, night: usize) -> usize {
        self.days.partition_point(|day| *day < timeline.nights[night].day())
    }

    /// That of each host, and then that of all.
    pub fn axes(&self) -> Vec<TimeAxis> {
        let timelines = || self.trends.hosts.iter().map(|host| &host.timeline);
        let of_hosts = timelines().map(|timeline| {
            let labels = timeline
                .nights
                .iter()
                .enumerate()
                .filter_map(|(at, night)| Some((at, printable(night.label.as_ref()?))));
            TimeAxis {
                seconds: timeline.nights.iter().map(|night| night.seconds).collect(),
                labels: labels.collect(),
                marks: updates(timeline).map(|(night, lines)| (night, shortened(lines))).collect(),
            }
        });
        let by_day = timelines()
            .flat_map(|past| updates(past).map(move |(night, lines)| (self.place_of_day(past, night), lines)));
        let marks = by_day.into_group_map().into_iter().map(|(day, lines)| {
            let counts = lines.concat().into_iter().sorted().dedup_with_count().sorted_by(|a, b| b.0.cmp(&a.0));
            (day, shortened(counts.map(|(count, line)| format!("{line} on {}", counted(count, "host"))).collect()))
        });
        let seconds = self.days.iter().map(|day| day * crate::figures::timeline::SECONDS_PER_DAY).collect();
        of_hosts.chain([TimeAxis { seconds, labels: BTreeMap::new(), marks: marks.collect() }]).collect()
    }

    /// The mean of these transfers, which are `which` if they are several: by night if they are of one host, and else
    /// by day. It has a limit if they are `red`.
    pub fn plot(&self, which: &str, members: &[HostRow], red: bool) -> TrendPlot {
        let hosts = &self.trends.hosts;
        let only = members.iter().map(|(host, _)| *host).all_equal_value().ok();
        let mut points =
            vec![PointSums::default(); only.map_or(self.days.len(), |host| hosts[host].timeline.nights.len())];
        for rows in members.chunk_by(|a, b| a.0 == b.0) {
            let (host, timeline) = (&hosts[rows[0].0], &hosts[rows[0].0].timeline);
            let at = |night| if only.is_some() { night } else { self.place_of_day(timeline, night) };
            let places = (0..timeline.nights.len()).map(at).collect_vec();
            for &(place, row) in rows {
                let nights = itertools::izip!(&places, &timeline.rows[row].scores, host.course_of(row));
                for (at, score, course) in nights.filter(|(_, score, _)| score.is_finite()) {
                    let point = &mut points[*at];
                    point.scores += score - self.first_levels[place][row];
                    (point.courses, point.count) = (point.courses + course, point.count + 1.0);
                }
            }
        }
        let mut units = members.iter().map(|(host, row)| hosts[*host].timeline.transfer(*row).unit());
        let unit = units.all_equal_value().unwrap_or(Unit::GbPerS);
        let in_steps = |score: f64| ((unit.speed(score.exp()) - 1.0) * STEPS_PER_WHOLE).round() as i32;
        let counts = points.iter().map(|point| point.count).filter(|count| *count > 0.0).collect_vec();
        let least_count = LEAST_SHARE * stats::median(&counts);
        let is_whole = |point: &PointSums| point.count >= least_count;
        let levels = points.iter().enumerate().filter(|(_, point)| is_whole(point));
        let levels = levels.map(|(at, point)| (at, in_steps(point.courses / point.count))).collect_vec();
        let ends = levels.chunk_by(|a, b| a.1 == b.1).flat_map(|flat| [flat[0], flat[flat.len() - 1]]).dedup();
        let limits = members.iter().map(|&(host, row)| {
            hosts[host].owed[row] - stats::logarithm(hosts[host].drop_of(row)) - stats::logarithm(self.trends.allowed)
        });
        let single = members.iter().exactly_one().ok();
        let name = match single {
            Some(&(host, row)) => {
                format!("{} on {}", hosts[host].timeline.transfer(row).name(), host_name(hosts, host))
            }
            None => format!("The mean {} of {which}", if unit == Unit::GbPerS { "speed" } else { "latency" }),
        };
        TrendPlot {
            name: printable(&name),
            axis: only.unwrap_or(hosts.len()),
            values: points.iter().map(|point| is_whole(point).then(|| in_steps(point.scores / point.count))).collect(),
            level: ends.collect(),
            limit: red.then(|| in_steps(stats::mean(&limits.collect_vec()))),
            first: single.map(|&(host, row)| (unit.speed(self.first_levels[host][row].exp()) as f32, unit.symbol())),
        }
    }
}

/// A host that has had several kinds of hardware has a name for each.
pub fn host_name(hosts: &[HostTrend], place: usize) -> String {
    let Timeline { host, nights, .. } = &hosts[place].timeline;
    let is_earlier = hosts.get(place + 1).is_some_and(|next| next.timeline.host == *host);
    if is_earlier { format!("{host} (as from {})", nights[0].started) } else { host.clone() }
}
