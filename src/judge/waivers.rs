//! Which waiver, if any, covers a slow transfer.

mod index;

use std::collections::HashMap;

use itertools::Itertools;
use wildmatch::WildMatch;

use self::index::GlobIndex;
use super::findings::{CaseVerdict, Finding, WaiverStatus};
use crate::figures::{Figures, Header, TransferIndex};
use crate::model::link::Link;
use crate::model::location::{Device, Rank};
use crate::model::machine::{Machine, Software};
use crate::model::transfer::Transfer;
use crate::model::units::Unit;
use crate::model::waiver::{LinkPattern, Waiver};

/// The waivers that hold on one host today.
pub struct WaiversInForce<'a> {
    machine: &'a Machine,
    /// By their one link if they have that, and by their globs of cases. Each comes with its number.
    by_link: HashMap<Option<Link>, GlobIndex<'a, (usize, &'a Waiver)>>,
}

/// Those of a table.
pub struct Waivers<'a> {
    table: &'a Figures,
    in_force: WaiversInForce<'a>,
}

/// What became of a waiver. Ordered from the most telling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaiverUse {
    /// So many cases.
    Covers(usize),
    Expired,
    OtherSoftware,
    Needless,
}

/// The ways in which a waiver can name this link: each end with its rank, or without one if it is on the waiver's host.
fn spellings(link: Link, is_on_host: &dyn Fn(Rank) -> bool) -> impl Iterator<Item = Link> + use<> {
    let of_end = |end: Device| {
        let plain = if is_on_host(end.rank) { Rank::default() } else { end.rank.named() };
        [plain, end.rank.named()].map(|rank| Device { rank, ..end })
    };
    of_end(link.from).into_iter().cartesian_product(of_end(link.to)).map(|(from, to)| Link { from, to })
}

/// Of several ranks, any may be on its host.
fn is_for_job(waiver: &Waiver, host: &str, machine: &Machine) -> bool {
    match &machine.hosts[..] {
        [] | [_] => waiver.is_for_host(host),
        all => (0..all.len()).any(|rank| waiver.is_for_host(&machine.host_name(rank))),
    }
}

/// The largest share of its speed that a waiver lets a transfer lose, which has this figure.
fn room(waiver: &Waiver, transfer: &Transfer, figure: f64) -> Option<f64> {
    let Some(min) = &waiver.min else { return Some(waiver.max_regression.as_ref()?.value) };
    let has_rate = transfer.unit() == Unit::GbPerS || (transfer.call.is_some() && transfer.has_rate());
    has_rate.then(|| if transfer.rate(figure) >= min.value { f64::INFINITY } else { f64::NEG_INFINITY })
}

impl<'a> WaiversInForce<'a> {
    pub fn new(all: &'a [Waiver], host: &str, software: &Software, machine: &'a Machine, today: &str) -> Self {
        let holds = |waiver: &&Waiver| {
            is_for_job(waiver, host, machine) && waiver.is_for_software(software) && !waiver.has_expired(today)
        };
        let distinct = all.iter().filter(holds).unique_by(|waiver| {
            let limits = [&waiver.min, &waiver.max_regression].map(|limit| Some(limit.as_ref()?.value.to_bits()));
            (&waiver.link, &waiver.cases, &waiver.host, limits)
        });
        let filed = distinct.enumerate().flat_map(|(number, waiver)| {
            let link = if let Some(LinkPattern::One(link)) = waiver.link { Some(link) } else { None };
            waiver.case_globs().into_iter().map(move |glob| (link, (glob, (number, waiver))))
        });
        let by_link = filed.into_group_map().into_iter().map(|(link, globs)| (link, GlobIndex::new(globs)));
        Self { machine, by_link: by_link.collect() }
    }

    pub fn of(Header { waivers, host, software, machine, .. }: &'a Header, today: &str) -> Self {
        Self::new(waivers, host, software, machine, today)
    }

    /// Of those that name a transfer under one of these ids, the one that leaves it the most room, and that room.
    pub fn widest(&self, ids: &[&str], transfer: &Transfer, figure: f64) -> Option<(&'a Waiver, f64)> {
        if self.by_link.is_empty() {
            return None;
        }
        let links = self.machine.links(transfer);
        let spelled = links.iter().flat_map(|link| spellings(*link, &|_| true));
        let indices = spelled.map(Some).chain([None]).filter_map(|link| self.by_link.get(&link));
        let named = indices.flat_map(|globs| ids.iter().flat_map(|id| globs.matching(id)));
        let fitting = named.filter(|(_, waiver)| {
            let is_on_host =
                |rank: Rank| self.machine.hosts.len() < 2 || waiver.is_for_host(&self.machine.host_name(rank.number()));
            let mut spelled = links.iter().flat_map(|link| spellings(*link, &is_on_host));
            transfer.ranks().any(is_on_host)
                && match &waiver.link {
                    Some(LinkPattern::Glob(glob)) => {
                        spelled.any(|link| WildMatch::new(glob).matches(&link.to_string()))
                    }
                    Some(LinkPattern::One(named)) => spelled.contains(named),
                    None => true,
                }
        });
        let rooms = fitting.filter_map(|&(number, waiver)| Some((number, waiver, room(waiver, transfer, figure)?)));
        rooms.max_by(|a, b| a.2.total_cmp(&b.2).then(b.0.cmp(&a.0))).map(|(_, waiver, room)| (waiver, room))
    }

    /// `loss` is the share by which the figure falls short of what it is held to.
    pub fn status(&self, ids: &[&str], transfer: &Transfer, figure: f64, loss: f64) -> WaiverStatus<'a> {
        match self.widest(ids, transfer, figure) {
            Some((waiver, room)) if loss <= room => WaiverStatus::Waived(waiver),
            Some((waiver, _)) => WaiverStatus::Exceeded(waiver),
            None => WaiverStatus::None,
        }
    }
}

impl<'a> Waivers<'a> {
    pub fn new(table: &'a Figures, today: &str) -> Self {
        Self { table, in_force: WaiversInForce::of(&table.header, today) }
    }

    /// For a transfer in its own run, or under the check with this id.
    pub fn status(&self, index: TransferIndex, check: Option<&str>, figure: f64, loss: f64) -> WaiverStatus<'a> {
        let id = self.table.runs[index.0].run.id.as_str();
        self.in_force.status(&[id, check.unwrap_or(id)], self.table.transfer(index), figure, loss)
    }

    /// Of each waiver for this host. A run of only some cases cannot tell that one is needless.
    pub fn uses(&self, cases: &[CaseVerdict<'a>], today: &str) -> Vec<(&'a Waiver, WaiverUse)> {
        let Header { waivers, host, software, selection, complete, machine, .. } = &self.table.header;
        let of_case = |case: &CaseVerdict<'a>| case.findings.iter().filter_map(Finding::waiver).collect_vec();
        let covered = cases.iter().flat_map(|case| of_case(case).into_iter().map(std::ptr::from_ref).unique()).counts();
        let is_whole = *complete && !selection.leaves_cases_out();
        let uses = waivers.iter().filter(|waiver| is_for_job(waiver, host, machine)).filter_map(|waiver| {
            let state = match covered.get(&std::ptr::from_ref(waiver)) {
                Some(count) => WaiverUse::Covers(*count),
                None if waiver.has_expired(today) => WaiverUse::Expired,
                None if !waiver.is_for_software(software) => WaiverUse::OtherSoftware,
                None => is_whole.then_some(WaiverUse::Needless)?,
            };
            Some((waiver, state))
        });
        uses.collect()
    }
}
