//! Steps and drifts in the nights of a history. `docs/verdicts.md` gives the method.
//!
//! Each host is searched alone (`host`), and then the hosts of one hardware model together (`pool`). `ledger` says
//! which drops last and which were accepted, and `changes` joins what several hosts share.

mod changes;
mod host;
mod ledger;
mod pool;
mod recent;

use itertools::Itertools;

pub use self::changes::{TrendChange, is_named_after};
pub use self::host::{HostSearch, HostTrend, Shift};
pub use self::recent::RecentLoss;
use super::evidence::QUORUM;
use crate::model::selection::Filter;
use crate::model::verdict::Gate;

/// With fewer, a host can show no change.
pub const FEWEST_NIGHTS: usize = 2 * QUORUM;

#[derive(Default)]
pub struct Trends {
    pub hosts: Vec<HostTrend>,
    /// The red ones first, then the other drops that last, and then the rest from the newest on.
    pub changes: Vec<TrendChange>,
    pub allowed: f64,
    pub simulated: bool,
    /// The cases that are in view.
    pub filter: Filter,
    /// The changes that are out of view.
    pub hidden: Vec<TrendChange>,
    /// The history's file, as a command would name it, and the host if only one was read.
    pub path: String,
    pub only_host: Option<String>,
    /// Why there is no verdict.
    pub stopped: Option<String>,
}

impl Trends {
    pub fn stopped(why: String) -> Self {
        Self { stopped: Some(why), ..Self::default() }
    }

    /// `allowed` is the share of its speed that a transfer may lose without anyone accepting it.
    pub fn of(mut searches: Vec<HostSearch>, allowed: f64, today: &str) -> Self {
        pool::search_together(&mut searches);
        let hosts = searches.into_iter().map(|search| search.settled(allowed, today)).collect_vec();
        Self { changes: changes::of(&hosts), hosts, allowed, ..Self::default() }
    }

    /// Leaves changes out of view. They were found from all the evidence, so those that stay are as they were.
    pub fn narrow(&mut self, filter: Filter, since: Option<&str>) {
        (self.changes, self.hidden) = std::mem::take(&mut self.changes).into_iter().partition(|change| {
            let is_recent = |since: &str| change.parts.iter().any(|part| *part.end(&self.hosts).started >= *since);
            since.is_none_or(is_recent) && change.cases.iter().any(|case| filter.matches(case))
        });
        self.filter = filter;
    }

    pub fn red_changes(&self) -> impl Iterator<Item = &TrendChange> {
        self.changes.iter().filter(|change| change.is_red)
    }

    pub fn gate(&self) -> Gate {
        if self.stopped.is_some() {
            Gate::Error
        } else if self.red_changes().next().is_some() {
            Gate::Failure
        } else {
            Gate::Green
        }
    }
}
