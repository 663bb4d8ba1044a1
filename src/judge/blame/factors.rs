//! What transfers can have in common.

use std::collections::BTreeSet;

use crate::model::case::Origin;
use crate::model::link::{Link, LinkClass};
use crate::model::location::{Device, ExecutorKind};
use crate::model::machine::Machine;
use crate::model::transfer::Transfer;

/// Ordered from the most specific, which wins a tie.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place<'a> {
    Link(Link),
    /// A link in both directions.
    Pair(Link),
    /// One device's links of a class.
    Links(Device, LinkClass),
    Device(Device),
    /// The FILE and TEST parts of ids.
    Test(&'a str, &'a str),
    Class(LinkClass),
    Anywhere,
}

/// Transfers in a place: all, or those of one executor.
pub type Factor<'a> = (Option<ExecutorKind>, Place<'a>);

pub fn of<'a>(transfer: &Transfer, test: &'a Origin, machine: &Machine) -> BTreeSet<Factor<'a>> {
    let mut places = vec![Place::Test(&test.file, &test.name), Place::Class(machine.class(transfer)), Place::Anywhere];
    for link @ Link { from, to } in machine.links(transfer) {
        places.push(Place::Link(link));
        places.extend((from.kind == to.kind).then_some(Place::Pair(link.undirected())));
        places.extend([from, to].into_iter().flat_map(|end| [Place::Links(end, link.class()), Place::Device(end)]));
    }
    places.into_iter().flat_map(|place| [(None, place), (Some(transfer.route.exe.kind), place)]).collect()
}
