//! The table of hosts and cases in the page of a history.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;

use super::plots::{HostRow, TrendPlotter, host_name};
use crate::diagnostic::printable;
use crate::judge::trend::{FEWEST_NIGHTS, RecentLoss, TrendChange, Trends};
use crate::model::counted;
use crate::report::explain::changes::{history_flags, recent_loss, title};
use crate::report::explain::phrases::changed;
use crate::report::html::{Row, TableCell, TrendPlot};

pub const COLUMNS: [&str; 2] = ["Nights", "Largest change"];
pub const MOST_CHANGES: usize = 200;
/// With more figures than this, a case has single plots only for a few hosts on which it moved.
const MOST_POINTS: usize = 1_500_000;
const MOST_HOSTS_THEN: usize = 4;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gravity {
    Level,
    Changed,
    SlowOfLate,
    Red,
}

struct TrendTable<'a> {
    trends: &'a Trends,
    plotter: &'a TrendPlotter<'a>,
    /// Those in view, and then those that are not.
    all_changes: Vec<&'a TrendChange>,
    /// The places there of the changes that moved a transfer, and whether it is red in each.
    changes: HashMap<HostRow, Vec<(usize, bool)>>,
    recent: HashMap<HostRow, &'a RecentLoss>,
    has_room: bool,
}

/// The name and the transfers of each case of a host that is in view.
fn cases_of(trends: &Trends, host: usize) -> impl Iterator<Item = (&str, impl Iterator<Item = HostRow>)> {
    let cases = trends.hosts[host].timeline.cases.iter().filter(|case| trends.filter.matches(&case.name));
    cases.map(move |case| (case.name.as_str(), case.rows.iter().map(move |row| (host, *row))))
}

fn transfers_of(trends: &Trends, host: usize) -> impl Iterator<Item = HostRow> {
    cases_of(trends, host).flat_map(|(_, transfers)| transfers)
}

impl<'a> TrendTable<'a> {
    fn new(trends: &'a Trends, plotter: &'a TrendPlotter<'a>) -> Self {
        let all_changes = trends.changes.iter().chain(&trends.hidden).collect_vec();
        let parts =
            all_changes.iter().zip(0..).flat_map(|(change, at)| change.parts.iter().map(move |part| (at, part)));
        let changes = parts.flat_map(|(at, part)| {
            let (_, shift) = part.of(&trends.hosts);
            let is_red = |row| shift.standing.red_rows.binary_search(&row).is_ok();
            shift.movement.rows().map(move |row| ((part.host, row), (at, is_red(row))))
        });
        let hosts = trends.hosts.iter().enumerate();
        let recent = hosts.clone().flat_map(|(at, host)| host.recent.iter().map(move |loss| ((at, loss.row), loss)));
        let points = hosts.map(|(at, host)| host.timeline.nights.len() * transfers_of(trends, at).count());
        let (changes, has_room) = (changes.into_group_map(), points.sum::<usize>() <= MOST_POINTS);
        Self { trends, plotter, all_changes, changes, recent: recent.collect(), has_room }
    }

    fn is_red(&self, transfer: &HostRow) -> bool {
        self.changes.get(transfer).is_some_and(|changes| changes.iter().any(|(_, is_red)| *is_red))
    }

    fn gravity(&self, transfer: &HostRow) -> Gravity {
        match transfer {
            _ if self.is_red(transfer) => Gravity::Red,
            _ if self.recent.contains_key(transfer) => Gravity::SlowOfLate,
            _ if self.changes.contains_key(transfer) => Gravity::Changed,
            _ => Gravity::Level,
        }
    }

    fn gravest(&self, members: &[HostRow]) -> Vec<HostRow> {
        members.iter().copied().max_set_by_key(|transfer| self.gravity(transfer))
    }

    /// A mean would hide one slow transfer among many, so the gravest come first by themselves.
    fn means(&self, which: &str, members: &[HostRow]) -> Vec<TrendPlot> {
        let gravest = self.gravest(members);
        let is_red = self.is_red(&gravest[0]);
        if gravest.len() == members.len() {
            return vec![self.plotter.plot(which, members, is_red)];
        }
        let some = format!("the {} transfers that {}", gravest.len(), if is_red { "are red" } else { "moved" });
        vec![self.plotter.plot(&some, &gravest, is_red), self.plotter.plot(which, members, false)]
    }

    fn largest_change(&self, gravest: &[HostRow]) -> TableCell {
        let changes = gravest.iter().filter_map(|key @ &(host, row)| {
            let host = &self.trends.hosts[host];
            Some(match self.recent.get(key).filter(|_| !self.is_red(key)) {
                Some(loss) => (loss.drop, recent_loss(loss, &host.timeline)),
                None => {
                    let drop = self.changes.get(key).map(|_| host.drop_of(row))?;
                    (drop, changed(host.timeline.transfer(row).unit(), drop))
                }
            })
        });
        let largest = changes.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
        largest.map_or(TableCell::default(), |(drop, words)| TableCell::number(words, -drop))
    }

    fn row(&self, id: &str, members: &[HostRow], mut plots: Vec<TrendPlot>) -> Row {
        plots.retain(|plot| plot.values.iter().any(Option::is_some));
        let nights = plots.iter().map(|plot| plot.values.iter().flatten().count()).max().unwrap_or(0);
        let changes = members.iter().filter_map(|transfer| self.changes.get(transfer)).flatten();
        let changes = changes.map(|(at, _)| *at).collect::<BTreeSet<usize>>().into_iter();
        let (shown, others): (Vec<_>, Vec<_>) =
            changes.partition(|at| *at < self.trends.changes.len().min(MOST_CHANGES));
        let hidden = others.into_iter().filter(|at| *at >= self.trends.changes.len());
        let hidden = hidden
            .map(|at| format!("`--filter` or `--since` leaves out: {}", title(self.trends, self.all_changes[at])));
        let gravest = self.gravest(members);
        Row {
            id: printable(id),
            verdict: match self.gravity(&gravest[0]) {
                Gravity::Red => "fail",
                Gravity::SlowOfLate => "inconclusive",
                Gravity::Changed => "changed",
                Gravity::Level if nights < FEWEST_NIGHTS => "skipped",
                Gravity::Level => "pass",
            },
            red: self.is_red(&gravest[0]),
            cells: vec![TableCell::number(nights.to_string(), nights as f64), self.largest_change(&gravest)],
            causes: shown.into_iter().map(|at| self.all_changes[at].id.clone()).collect(),
            lines: hidden.map(|line| printable(&line)).collect(),
            trends: plots,
            ..Row::default()
        }
    }

    fn host_row(&self, place: usize) -> Option<Row> {
        let timeline = &self.trends.hosts[place].timeline;
        let members = Some(transfers_of(self.trends, place).collect_vec()).filter(|members| !members.is_empty())?;
        let (first, last) = (timeline.nights.first()?.date(), timeline.nights.last()?.date());
        let plots = self.means(&format!("its {} transfers", members.len()), &members);
        let mut row = self.row(&host_name(&self.trends.hosts, place), &members, plots);
        row.lines.push(printable(&format!("{}, from {first} to {last}", timeline.model.in_full())));
        let command = format!("tb-suite history report {}", history_flags(&self.trends.path, Some(&timeline.host)));
        Some(Row {
            marks: vec!["host".to_owned()],
            links: Some(Vec::new()),
            rerun: (!self.has_room && self.trends.only_host.is_none()).then(|| printable(&command)),
            ..row
        })
    }

    /// With a plot of each of its transfers, the gravest first.
    fn case_on_host(&self, members: &[HostRow]) -> Row {
        let ranked = members.iter().sorted_by_key(|transfer| std::cmp::Reverse(self.gravity(transfer)));
        let plots = ranked.map(|transfer| self.plotter.plot("", &[*transfer], self.is_red(transfer)));
        self.row(&host_name(&self.trends.hosts, members[0].0), members, plots.collect())
    }

    fn case_row(&self, id: &str, members: &[HostRow]) -> Row {
        let gravity = |of_host: &[HostRow]| of_host.iter().map(|transfer| self.gravity(transfer)).max();
        let by_host = members.chunk_by(|a, b| a.0 == b.0).sorted_by_key(|of_host| std::cmp::Reverse(gravity(of_host)));
        let count = by_host.len();
        let kept = by_host.enumerate().take_while(|(rank, of_host)| {
            self.has_room || (*rank < MOST_HOSTS_THEN && gravity(of_host) > Some(Gravity::Level))
        });
        let hosts = kept.map(|(_, of_host)| self.case_on_host(of_host)).collect_vec();
        let which = format!("{} transfers on {}", members.len(), counted(count, "host"));
        let mut row = self.row(id, members, self.means(&which, members));
        row.lines.extend((hosts.len() < count).then(|| {
            let rest = counted(count - hosts.len(), "more host");
            format!("With `--host` or `--filter`, the report has room to plot this case on {rest}.")
        }));
        // The plot of its only transfer is in the row of that host already.
        row.trends.retain(|_| members.len() > 1 || hosts.is_empty());
        let timeline = &self.trends.hosts[members[0].0].timeline;
        let of_first_host = members.iter().take_while(|(host, _)| *host == members[0].0);
        let links = of_first_host.flat_map(|(_, row)| timeline.machine.links(timeline.transfer(*row)));
        let links = links.unique().map(|link| link.to_string());
        Row { marks: vec!["case".to_owned()], links: Some(links.collect()), hosts, ..row }
    }
}

/// The red ones first, and then those that are slow of late.
pub fn rows(trends: &Trends, plotter: &TrendPlotter<'_>) -> Vec<Row> {
    let (table, mut cases) = (TrendTable::new(trends, plotter), IndexMap::<&str, Vec<HostRow>>::new());
    for (id, transfers) in (0..trends.hosts.len()).flat_map(|host| cases_of(trends, host)) {
        cases.entry(id).or_default().extend(transfers);
    }
    let hosts = (0..trends.hosts.len()).filter_map(|place| table.host_row(place));
    let cases =
        cases.iter().filter(|(_, members)| !members.is_empty()).map(|(id, members)| table.case_row(id, members));
    hosts.chain(cases).sorted_by_key(|row| (!row.red, row.verdict != "inconclusive")).collect()
}
