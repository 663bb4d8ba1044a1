//! The `report.html` of a fleet.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::explain::amounts::signed_percent;
use super::explain::hosts::{lines, notes, rerun, rerun_place, too_small};
use super::fleet::{MOST_HOSTS_EXPLAINED, explanation, has_fault, headline, name, red_hosts, title, verdict};
use super::html::{self, Gallery, Plot, Row, TableCell, thinned};
use super::outcome::Account;
use crate::diagnostic::printable;
use crate::judge::fleet::{Fleet, HostGroup, HostVerdict};
use crate::model::units::percent;
use crate::model::verdict::Gate;
use crate::stats;

const MOST_SPEEDS_PLOTTED: usize = 40;
/// Of each group. The slowest come first.
const TILES_IN_SIGHT: usize = 33;

#[derive(Serialize)]
struct Tile {
    name: String,
    /// The speed of its slowest transfer, as a share of the median.
    relative: f64,
    is_red: bool,
    has_fault: bool,
}

fn own_page(host: &HostVerdict) -> Option<String> {
    host.digest.as_ref()?.page.as_deref().map(html::address)
}

fn red_host(host: &HostVerdict, fleet: &Fleet) -> Value {
    let Account { title, lines, command, .. } = explanation(host, fleet);
    context! { name => name(host), title, lines, rerun => command.map(|(_, command)| command), place => rerun_place(host), page => own_page(host) }
}

fn tile_group(group: &HostGroup) -> Option<Value> {
    let tiles = group.hosts.iter().filter_map(|host| {
        let (relative, is_red) = (*host.speeds.first()?, host.gate != Gate::Green);
        Some(Tile { name: name(host), relative, is_red, has_fault: has_fault(host) })
    });
    let tiles =
        tiles.sorted_by(|a, b| b.has_fault.cmp(&a.has_fault).then(a.relative.total_cmp(&b.relative))).collect_vec();
    let tiles = Gallery::new(tiles, |tile| tile.is_red, TILES_IN_SIGHT, |_| true);
    (!tiles.shown.is_empty() || too_small(group).is_some())
        .then(|| context! { title => title(group), tiles => Serde(tiles) })
}

fn row(host: &HostVerdict, group_title: &String, fleet: &Fleet) -> Row {
    let (slowest, limit) = (host.speeds.first().copied().unwrap_or(f64::NAN), 1.0 - fleet.expectation.tolerance);
    let plot = Plot {
        name: "Its transfers against those of all hosts".to_owned(),
        unit: "%",
        figure: (slowest * 100.0) as f32,
        kind: Some("slowest"),
        red: host.gate != Gate::Green && slowest < limit,
        values: thinned(host.speeds.iter().map(|speed| speed * 100.0).collect(), MOST_SPEEDS_PLOTTED),
        marks: vec![("limit", (limit * 100.0) as f32), ("median", 100.0)],
        ..Plot::default()
    };
    let share =
        |speed: f64| if speed.is_finite() { TableCell::number(percent(speed), speed) } else { Default::default() };
    // Room in its speed says nothing of a host that is red for another reason.
    let room = Some(slowest / limit - 1.0).filter(|room| *room < 0.0 || (room.is_finite() && host.gate == Gate::Green));
    let margin = room.map(|room| TableCell::number(signed_percent(room), room));
    Row {
        id: name(host),
        verdict: verdict(host),
        red: host.gate != Gate::Green,
        cells: vec![share(stats::median(&host.speeds)), share(slowest), margin.unwrap_or_default()],
        lines: lines(host, fleet).iter().chain([group_title]).map(|line| printable(line)).collect(),
        plots: Vec::from_iter((!plot.values.is_empty()).then_some(plot)),
        rerun: rerun(host, fleet).filter(|_| host.gate != Gate::Green).as_deref().map(printable),
        page: own_page(host),
        ..Row::default()
    }
}

pub fn render(fleet: &Fleet) -> Result<Vec<u8>> {
    let red = red_hosts(fleet);
    let page = context! {
        notes => notes(fleet),
        tolerance => percent(fleet.expectation.tolerance),
        drain => super::drain::words(fleet.to_drain()).collect::<Vec<_>>(),
        unexplained => red.len().saturating_sub(MOST_HOSTS_EXPLAINED),
        red => Value::from_iter(red.iter().take(MOST_HOSTS_EXPLAINED).map(|host| red_host(host, fleet))),
        groups => Value::from_iter(fleet.groups.iter().filter_map(tile_group)),
        columns => vec!["Typical", "Slowest", "Margin"],
        ..Serde(headline(fleet))
    };
    let rows = fleet.groups.iter().flat_map(|group| {
        let title = title(group);
        group.hosts.iter().map(move |host| row(host, &title, fleet))
    });
    let ranks: HashMap<String, usize> = red.iter().map(|host| name(host)).zip(0..).collect();
    let rows = rows.sorted_by_key(|row| ranks.get(&row.id).copied().unwrap_or(usize::MAX));
    html::render("fleet.html", &page, &rows.collect_vec())
}
