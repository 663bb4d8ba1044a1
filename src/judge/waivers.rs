//! Which waiver, if any, covers a slow transfer.

use std::collections::HashMap;

use itertools::Itertools;
use wildmatch::WildMatch;

use super::findings::WaiverStatus;
use crate::model::limits::Waiver;
use crate::model::link::Link;
use crate::model::units::Unit;
use crate::record::{Record, TransferIndex};

/// A waiver with its number and its glob of cases.
type Numbered<'a> = (usize, &'a Waiver, WildMatch);

pub struct Waivers<'a> {
    record: &'a Record,
    /// By their links' devices, on whichever rank.
    current: HashMap<(u32, u32), Vec<Numbered<'a>>>,
    pub expired: Vec<&'a Waiver>,
}

fn device_numbers(link: Link) -> (u32, u32) {
    (link.from.index, link.to.index)
}

impl<'a> Waivers<'a> {
    pub fn new(record: &'a Record, today: &str) -> Self {
        let is_here = |waiver: &&Waiver| {
            waiver.host.as_ref().is_none_or(|host| WildMatch::new(host).matches(&record.header.host))
        };
        let (current, expired): (Vec<&Waiver>, _) =
            record.header.waivers.iter().filter(is_here).partition(|waiver| waiver.until.as_str() >= today);
        let current = current.into_iter().enumerate().map(|(number, waiver)| {
            (device_numbers(waiver.link), (number, waiver, WildMatch::new(waiver.cases.as_deref().unwrap_or("*"))))
        });
        Self { record, current: current.into_group_map(), expired }
    }

    /// For a transfer at this rate, in its own run or under the check with this id. The first waiver that fits decides.
    pub fn status(&self, index: TransferIndex, check: Option<&str>, rate: f64) -> WaiverStatus<'a> {
        let (transfer, id) = (self.record.transfer(index), &self.record.runs()[index.0].run.id);
        if self.current.is_empty() || transfer.unit() != Unit::GbPerS {
            return WaiverStatus::None;
        }
        let fitting = self.record.header.machine.links(transfer).into_iter().filter_map(|link| {
            self.current.get(&device_numbers(link))?.iter().find(|(_, waiver, cases)| {
                waiver.link.names(link) && (cases.matches(id) || check.is_some_and(|check| cases.matches(check)))
            })
        });
        match fitting.min_by_key(|(number, ..)| number) {
            Some((_, waiver, _)) if rate >= waiver.min.value => WaiverStatus::Waived(waiver),
            Some((_, waiver, _)) => WaiverStatus::Exceeded(waiver),
            None => WaiverStatus::None,
        }
    }
}
