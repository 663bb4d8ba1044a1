//! Which waiver, if any, covers a slow transfer.

mod index;

use std::collections::HashMap;

use itertools::Itertools;
use wildmatch::WildMatch;

use self::index::GlobIndex;
use super::findings::WaiverStatus;
use crate::figures::{Figures, TransferIndex};
use crate::model::limits::Waiver;
use crate::model::link::Link;
use crate::model::location::{Device, Rank};
use crate::model::units::Unit;

pub struct Waivers<'a> {
    table: &'a Figures,
    /// By their links and their globs of cases, each with its number.
    current: HashMap<Link, GlobIndex<'a, (usize, &'a Waiver)>>,
    pub expired: Vec<&'a Waiver>,
}

/// The ways in which a waiver can name this link: each end with its rank, or without one.
fn spellings(link: Link) -> impl Iterator<Item = Link> {
    let of_end = |end: Device| [Rank::default(), end.rank.named()].map(|rank| Device { rank, ..end });
    of_end(link.from).into_iter().cartesian_product(of_end(link.to)).map(|(from, to)| Link { from, to })
}

impl<'a> Waivers<'a> {
    pub fn new(table: &'a Figures, today: &str) -> Self {
        let is_here =
            |waiver: &&Waiver| waiver.host.as_ref().is_none_or(|host| WildMatch::new(host).matches(&table.header.host));
        let (current, expired): (Vec<&Waiver>, _) =
            table.header.waivers.iter().filter(is_here).partition(|waiver| waiver.until.as_str() >= today);
        let current = current.into_iter().unique_by(|waiver| (waiver.link, &waiver.cases)).enumerate();
        let by_link =
            current.map(|(number, waiver)| (waiver.link, (waiver.cases.as_deref().unwrap_or("*"), (number, waiver))));
        let current = by_link.into_group_map().into_iter().map(|(link, globs)| (link, GlobIndex::new(globs)));
        Self { table, current: current.collect(), expired }
    }

    /// For a transfer at this rate, in its own run or under the check with this id. The first waiver that fits decides.
    pub fn status(&self, index: TransferIndex, check: Option<&str>, rate: f64) -> WaiverStatus<'a> {
        let (transfer, id) = (self.table.transfer(index), &self.table.runs[index.0].run.id);
        if self.current.is_empty() || transfer.unit() != Unit::GbPerS {
            return WaiverStatus::None;
        }
        let links = self.table.header.machine.links(transfer).into_iter().flat_map(spellings);
        let globs = links.filter_map(|link| self.current.get(&link));
        let fitting = globs.flat_map(|globs| check.into_iter().chain([id.as_str()]).flat_map(|id| globs.matching(id)));
        match fitting.min_by_key(|(number, ..)| number) {
            Some((_, waiver)) if rate >= waiver.min.value => WaiverStatus::Waived(waiver),
            Some((_, waiver)) => WaiverStatus::Exceeded(waiver),
            None => WaiverStatus::None,
        }
    }
}
