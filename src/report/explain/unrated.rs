//! Links that have no rating, and that nothing else held to a speed near their own.

use std::collections::{BTreeMap, HashSet};

use crate::figures::Figures;
use crate::model::check::Rule;
use crate::model::joined_briefly;
use crate::model::link::{Link, LinkClass};
use crate::model::location::DeviceKind;
use crate::model::machine::Machine;
use crate::model::units::Unit;
use crate::report::results::Results;

/// A floor under this share of a figure would pass the link at half its speed.
const TELLING_SHARE: f64 = 0.5;

/// What the note calls a link without a rating. Both directions have one name.
fn unrated_name(link: Link, machine: &Machine) -> Option<String> {
    let gpu = if link.from.kind == DeviceKind::Gpu { link.from } else { link.to };
    if machine.gpu(gpu)?.generic || machine.rating(link).peak.or(machine.pcie_peak(link)).is_some() {
        return None;
    }
    match link.class() {
        LinkClass::Host | LinkClass::Local => Some(gpu.to_string()),
        LinkClass::Peer => Some(format!("{}<->{}", link.from.min(link.to), link.from.max(link.to))),
        _ => None,
    }
}

/// A limit that is a share of a rating vanishes with the rating, and a green run must not hide that.
pub fn notes(table: &Figures, results: &Results) -> Vec<String> {
    let bounded = table.checks.iter().filter(|check| matches!(check.rule, Rule::Bound { min: Some(_), .. }));
    let checked: HashSet<&String> = bounded.flat_map(|check| &check.members).map(|member| &member.run).collect();
    let (machine, mut floors, mut held) = (&table.header.machine, BTreeMap::new(), HashSet::new());
    for run in results.runs.iter().map(|result| &result.run) {
        for measured in run.transfers.iter().filter(|measured| measured.transfer.call.is_none()) {
            let (transfer, min) = (&measured.transfer, measured.transfer.expect.min.as_ref());
            let Some((floor, figure)) = min.map(|min| min.value).zip(measured.gb_per_s) else { continue };
            let is_held =
                floor >= TELLING_SHARE * figure || checked.contains(&run.id) || measured.comparison().is_some();
            let class = machine.class(transfer);
            let links = machine.links(transfer).into_iter().filter(|link| link.class() == class);
            for key in links.filter_map(|link| Some((class, unrated_name(link, machine)?))) {
                held.extend(is_held.then(|| key.clone()));
                floors.entry(key).and_modify(|highest| *highest = floor.max(*highest)).or_insert(floor);
            }
        }
    }
    floors.retain(|key, _| !held.contains(key));
    let kinds =
        [(LinkClass::Host, "the host link of"), (LinkClass::Peer, "the link"), (LinkClass::Local, "the memory of")];
    let notes = kinds.into_iter().filter_map(|(class, noun)| {
        let of_class: Vec<_> = floors.iter().filter(|((other, _), _)| *other == class).collect();
        let floor = Unit::GbPerS.show(of_class.iter().map(|(_, floor)| **floor).reduce(f64::max)?);
        let names = joined_briefly(of_class.iter().map(|((_, name), _)| name), ", ");
        Some(format!(
            "no rating is known for {noun} {names}, so only a floor of {floor} applied; a baseline would see more"
        ))
    });
    notes.collect()
}
