//! The sets of transfers that one fault or one change in the software is likely to move together.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::figures::timeline::Timeline;
use crate::model::family::Family;
use crate::model::link::{Link, LinkClass};
use crate::model::location::Device;

/// What the transfers of a group have in common. Of several that hold the same transfers, the first names them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum GroupScope {
    /// By the id of its case, and its place there.
    Transfer(String, usize),
    Everything,
    Link(Link),
    BothWays(Link),
    Family(Family),
    Device(Device),
    DeviceLinks(Device, LinkClass),
    Leaving(Device),
    Entering(Device),
    Case(String),
    /// `FILE/TEST`
    Test(String),
    FamilyOfTest(String, Family),
}

pub struct TransferGroups {
    scopes: Vec<GroupScope>,
    /// The rows of each group, in ascending order.
    pub members: Vec<Vec<usize>>,
    families: Vec<Family>,
}

fn scopes_of(timeline: &Timeline, row: usize, family: Family) -> Vec<GroupScope> {
    let (transfer, machine, (case, _, position)) = (timeline.transfer(row), &timeline.machine, timeline.row_key(row));
    let test = timeline.case_of(row).latest.run.test.id();
    let mut scopes = vec![
        GroupScope::Transfer(case.to_owned(), position),
        GroupScope::Everything,
        GroupScope::Case(case.to_owned()),
    ];
    for link in machine.links(transfer) {
        scopes.extend([GroupScope::Link(link), GroupScope::BothWays(link.undirected())]);
        scopes.extend([GroupScope::Leaving(link.from), GroupScope::Entering(link.to)]);
        scopes.extend([link.from, link.to].map(|end| GroupScope::DeviceLinks(end, link.class())));
    }
    scopes.extend(machine.devices(std::slice::from_ref(transfer)).into_iter().map(GroupScope::Device));
    scopes.extend(
        family
            .with_wider()
            .flat_map(|wider| [GroupScope::Family(wider), GroupScope::FamilyOfTest(test.clone(), wider)]),
    );
    scopes.push(GroupScope::Test(test));
    scopes
}

impl TransferGroups {
    /// Of these rows of these timelines, which are numbered anew in their order.
    pub fn of<'a>(rows: impl Iterator<Item = (&'a Timeline, usize)>) -> Self {
        let (mut all, mut families) = (BTreeMap::<GroupScope, Vec<usize>>::new(), Vec::new());
        for (number, (timeline, row)) in rows.enumerate() {
            families.push(Family::of(timeline.transfer(row), &timeline.machine));
            for scope in scopes_of(timeline, row, families[number]) {
                let members = all.entry(scope).or_default();
                members.extend((members.last() != Some(&number)).then_some(number));
            }
        }
        let (scopes, members) = all.into_iter().unique_by(|(_, members)| members.clone()).unzip();
        Self { scopes, members, families }
    }

    /// The smallest group that holds all these rows, and its size.
    pub fn around(&self, rows: &[usize]) -> (GroupScope, usize) {
        let holds = |group: &usize| rows.iter().all(|row| self.members[*group].binary_search(row).is_ok());
        let group = (0..self.members.len()).filter(holds).min_by_key(|group| self.members[*group].len());
        let group = group.expect("one group holds every row");
        let families = self.members[group].iter().map(|row| self.families[*row]);
        let scope = match (self.scopes[group].clone(), families.reduce(Family::joined_with)) {
            (GroupScope::Family(_), Some(narrowest)) => GroupScope::Family(narrowest),
            (GroupScope::FamilyOfTest(test, _), Some(narrowest)) => GroupScope::FamilyOfTest(test, narrowest),
            (scope, _) => scope,
        };
        (scope, self.members[group].len())
    }
}
