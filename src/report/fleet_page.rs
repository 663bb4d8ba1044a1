//! The `report.html` of a fleet.

use anyhow::Result;
use itertools::Itertools;
use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::explain::hosts::{lines, notes, too_small};
use super::fleet::{MOST_HOSTS_EXPLAINED, explanation, headline, name, title, verdict};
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
}

fn own_page(host: &HostVerdict) -> Option<String> {
    host.digest.as_ref()?.page.as_deref().map(html::address)
}

fn red_host(host: &HostVerdict, fleet: &Fleet) -> Value {
    let Account { title, lines, .. } = explanation(host, fleet);
    context! { name => name(host), title, lines, page => own_page(host) }
}

fn tile_group(group: &HostGroup) -> Option<Value> {
    let tiles = group.hosts.iter().filter_map(|host| {
        Some(Tile { name: name(host), relative: *host.speeds.first()?, is_red: host.gate != Gate::Green })
    });
    let tiles = tiles.sorted_by(|a, b| a.relative.total_cmp(&b.relative)).collect_vec();
    let tiles = Gallery::new(tiles, |tile| tile.is_red, TILES_IN_SIGHT, |_| true);
    (!tiles.shown.is_empty() || too_small(group).is_some())
        .then(|| context! { title => title(group), tiles => Serde(tiles) })
}

fn row(host: &HostVerdict, group_title: &String, fleet: &Fleet) -> Row {
    let plot = Plot {
        name: "Its transfers against those of all hosts".to_owned(),
        unit: "%",
        values: thinned(host.speeds.iter().map(|speed| speed * 100.0).collect(), MOST_SPEEDS_PLOTTED),
        marks: vec![("median", 100.0)],
        ..Plot::default()
    };
    let share =
        |speed: f64| if speed.is_finite() { TableCell::number(percent(speed), speed) } else { Default::default() };
    Row {
        id: name(host),
        verdict: verdict(host),
        red: host.gate != Gate::Green,
        cells: [stats::median(&host.speeds), stats::min(&host.speeds)].map(share).into(),
        lines: lines(host, fleet).iter().chain([group_title]).map(|line| printable(line)).collect(),
        plots: Vec::from_iter((!plot.values.is_empty()).then_some(plot)),
        page: own_page(host),
        ..Row::default()
    }
}

pub fn render(fleet: &Fleet) -> Result<Vec<u8>> {
    let red = fleet.hosts().filter(|host| host.gate != Gate::Green);
    let page = context! {
        notes => notes(fleet),
        drain => super::drain::words(fleet.to_drain()).collect::<Vec<_>>(),
        unexplained => red.clone().skip(MOST_HOSTS_EXPLAINED).count(),
        red => Value::from_iter(red.take(MOST_HOSTS_EXPLAINED).map(|host| red_host(host, fleet))),
        groups => Value::from_iter(fleet.groups.iter().filter_map(tile_group)),
        columns => vec!["Typical", "Slowest"],
        ..Serde(headline(fleet))
    };
    let rows = fleet.groups.iter().flat_map(|group| {
        let title = title(group);
        group.hosts.iter().map(move |host| row(host, &title, fleet))
    });
    html::render("fleet.html", &page, &rows.sorted_by_key(|row| !row.red).collect_vec())
}
