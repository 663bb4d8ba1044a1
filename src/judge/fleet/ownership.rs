//! Whether a case that is red on a host lies with that host, or with what all hosts share: the release, or the suite.

use std::collections::HashMap;

use itertools::Itertools;

use super::digest::{Digest, RedCase};
use super::outliers::Gap;
use crate::judge::evidence::{ALIKE, WIDEST_NOISE};
use crate::judge::signature::Signature;
use crate::model::verdict::{Basis, Verdict};
use crate::stats::share;

/// On how many hosts of one model each case is red.
pub struct RedCounts<'a> {
    of_case: HashMap<&'a str, usize>,
    hosts: usize,
}

impl<'a> RedCounts<'a> {
    pub fn of(hosts: &[&'a Digest]) -> Self {
        let ids = hosts.iter().flat_map(|host| host.red.iter().map(|case| case.stored.id.as_str()).unique());
        Self { of_case: ids.counts(), hosts: hosts.len() }
    }

    /// The gravest red case that lies with the host. `gaps` are its own, and empty if it could not be compared.
    pub fn own_fault<'d>(&self, host: &'d Digest, gaps: &[Gap]) -> Option<&'d RedCase> {
        let lags: HashMap<Signature, f64> = gaps.iter().map(|gap| (gap.signature, share(-gap.size))).collect();
        let may_lag = gaps.first().is_none_or(|gap| share(-gap.size) >= WIDEST_NOISE);
        host.red.iter().find(|RedCase { stored, is_flawed, slow, is_own }| {
            if let Some(is_own) = is_own {
                return *is_own;
            }
            let is_shared = self.hosts > 1 && self.of_case[stored.id.as_str()] == self.hosts;
            let is_own = |&(signature, basis, loss): &(Signature, Basis, f64)| match (basis, lags.get(&signature)) {
                (Basis::Reference, _) => false,
                // The other hosts' typical figures say nothing of these.
                (Basis::Opening | Basis::Usual | Basis::WallLimit, _) | (_, None) => !is_shared,
                (_, Some(lag)) => *lag >= loss.max(WIDEST_NOISE) / ALIKE,
            };
            let is_of_check = stored.verdict == Verdict::Fail && stored.is_check;
            match stored.verdict {
                Verdict::Inconclusive => false,
                _ if *is_flawed || slow.is_empty() => !is_shared && (may_lag || !is_of_check),
                _ => slow.iter().any(is_own),
            }
        })
    }
}
