//! The `report.html` of a fleet.

use anyhow::Result;
use serde::Serialize;

use super::explain::hosts::{lines, notes, too_small};
use super::fleet::{MOST_HOSTS_EXPLAINED, counts, drain_words, explanation, is_simulated, name, title, verdict, word};
use super::html::{self, Plot, Row, thinned};
use crate::diagnostic::printable;
use crate::judge::fleet::{Fleet, HostGroup, HostVerdict};
use crate::model::units::percent;
use crate::model::verdict::Gate;
use crate::stats;

const MOST_SPEEDS_PLOTTED: usize = 40;

fn row(host: &HostVerdict, group: &HostGroup, fleet: &Fleet) -> Row {
    let values = thinned(host.speeds.iter().map(|speed| speed * 100.0).collect(), MOST_SPEEDS_PLOTTED);
    let plot =
        Plot { name: "Its transfers".to_owned(), unit: "% of the median", values, marks: vec![("median", 100.0)] };
    let share = |speed: f64| if speed.is_nan() { String::new() } else { percent(speed) };
    Row {
        id: name(host),
        verdict: verdict(host),
        red: host.gate != Gate::Green,
        cells: [stats::median(&host.speeds), stats::min(&host.speeds)].map(share).into(),
        lines: lines(host, fleet).iter().chain([&title(group)]).map(|line| printable(line)).collect(),
        plots: Vec::from_iter((!plot.values.is_empty()).then_some(plot)),
        page: host.digest.as_ref().and_then(|digest| digest.page.as_deref()).map(html::address),
        ..Row::default()
    }
}

pub fn render(fleet: &Fleet) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Tile<'a> {
        name: &'a str,
        relative: f64,
        is_red: bool,
    }
    let is_worth_showing =
        |group: &&HostGroup| too_small(group).is_some() || group.hosts.iter().any(|host| !host.speeds.is_empty());
    let groups = fleet.groups.iter().filter(is_worth_showing).map(|group| {
        let tiles = group.hosts.iter().filter_map(|host| {
            Some(Tile { name: host.name.as_ref()?, relative: *host.speeds.first()?, is_red: host.gate != Gate::Green })
        });
        serde_json::json!({ "title": title(group), "hosts": tiles.collect::<Vec<_>>() })
    });
    let red = fleet
        .hosts()
        .filter(|host| host.gate != Gate::Green)
        .map(|host| explanation(host, fleet))
        .take(MOST_HOSTS_EXPLAINED)
        .map(|(title, lines)| serde_json::json!({ "title": title, "lines": lines }));
    let page = serde_json::json!({
        "outcome": word(fleet),
        "is_green": fleet.gate() == Gate::Green,
    "simulated": is_simulated(fleet),
        "counts": counts(fleet),
        "warning": null,
        "stopped": fleet.stopped.as_ref().map(|why| why.lines().collect::<Vec<_>>()),
        "heading": notes(fleet),
        "drain": drain_words(fleet),
        "red": red.collect::<Vec<_>>(),
        "groups": groups.collect::<Vec<_>>(),
        "columns": ["Typical", "Slowest"],
    });
    let mut rows: Vec<Row> =
        fleet.groups.iter().flat_map(|group| group.hosts.iter().map(move |host| row(host, group, fleet))).collect();
    rows.sort_by_key(|row| !row.red);
    html::render("fleet.html", &page, &rows)
}
