//! "These belong together": the transfers that one fault, or one change in the software, can move as one.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

use super::fabric::FabricPart;
use super::family::Family;
use super::link::{Link, LinkClass};
use super::location::Device;
use super::machine::Machine;
use super::transfer::Transfer;

/// Ordered from the most specific.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub enum Place {
    /// By the id of its case, and its position there.
    Transfer(Arc<str>, usize),
    Link(Link),
    BothWays(Link),
    /// One device's links of a class.
    Links(Device, LinkClass),
    Device(Device),
    Leaving(Device),
    Entering(Device),
    Case(Arc<str>),
    /// `FILE/TEST`
    Test(Arc<str>),
    Anywhere,
    /// It stands last, because a part that holds every transfer says nothing.
    Fabric(FabricPart),
}

/// The transfers of a family in a place.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Scope {
    pub family: Family,
    pub place: Place,
}

impl Place {
    /// The links that a transfer crosses, and the devices at their ends.
    pub fn around(transfer: &Transfer, machine: &Machine) -> impl Iterator<Item = Self> {
        machine.links(transfer).into_iter().flat_map(|link @ Link { from, to }| {
            let ends = [from, to].into_iter().flat_map(move |end| [Self::Links(end, link.class()), Self::Device(end)]);
            ends.chain([Self::Link(link)]).chain((from.kind == to.kind).then_some(Self::BothWays(link.undirected())))
        })
    }
}

/// The different sets that scopes make of some transfers.
pub struct ScopeIndex {
    scopes: Vec<Scope>,
    /// The numbers of each set's transfers, in ascending order.
    pub members: Vec<Vec<usize>>,
}

impl ScopeIndex {
    /// From the scopes of each transfer. Of several that hold the same set, a link names it best, and then a family.
    pub fn of(transfers: impl Iterator<Item = Vec<Scope>>) -> Self {
        let mut all = BTreeMap::<Scope, Vec<usize>>::new();
        for (number, scopes) in transfers.enumerate() {
            scopes.into_iter().unique().for_each(|scope| all.entry(scope).or_default().push(number));
        }
        let rank = |Scope { family, place }: &Scope| match place {
            Place::Transfer(..) | Place::Link(_) | Place::BothWays(_) => (0, 0),
            Place::Anywhere if *family == Family::default() => (1, 0),
            Place::Anywhere => (2, family.open_traits()),
            _ if *family == Family::default() => (3, 0),
            _ => (4, family.open_traits()),
        };
        let ranked = all.into_iter().sorted_by_key(|(scope, _)| rank(scope));
        let (scopes, members) = ranked.unique_by(|(_, members)| members.clone()).unzip();
        Self { scopes, members }
    }

    /// The smallest scope that holds all these transfers, and its size.
    pub fn around(&self, numbers: &[usize]) -> (Scope, usize) {
        let holds =
            |(_, members): &(_, &Vec<usize>)| numbers.iter().all(|number| members.binary_search(number).is_ok());
        let smallest = self.scopes.iter().zip(&self.members).filter(holds).min_by_key(|(_, members)| members.len());
        smallest.map(|(scope, members)| (scope.clone(), members.len())).expect("one scope holds every transfer")
    }
}
