//! Results and baselines in one form, and the noise that a whole series shows.

use std::collections::{HashMap, HashSet};

use super::change::ChangeDetail;
use crate::baseline::{self, Baseline, BaselineCase, Cases, HostKey};
use crate::judge::regression::scatter_of_like;
use crate::model::identity::likeness;
use crate::model::machine::{Machine, Software};
use crate::model::renames::LatestIds;
use crate::model::transfer::Transfer;
use crate::model::verdict::Mark;
use crate::record::Header;
use crate::stats::{self, Scatter};
use crate::stored::{StoredResults, StoredVerdict};

/// One input of a series.
pub struct Snapshot {
    pub name: String,
    pub figures: Baseline,
    /// Absent for a baseline.
    pub results: Option<StoredResults>,
}

impl Snapshot {
    pub fn header(&self) -> Option<&Header> {
        self.results.as_ref().map(|results| &results.record.header)
    }

    fn verdicts(&self) -> impl Iterator<Item = &StoredVerdict> + Clone {
        self.results.iter().flat_map(|own| &own.verdicts).filter(|own| !own.marks.contains(&Mark::Missing))
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> + Clone {
        self.figures.ids().chain(self.verdicts().map(|own| own.id.as_str()))
    }

    pub fn keys(&self) -> Vec<HostKey> {
        self.header().map_or_else(|| self.figures.keys().cloned().collect(), |header| vec![HostKey::of(header)])
    }
}

/// What one input holds for one host.
pub struct HostSnapshot<'a> {
    /// By their latest ids, and with their transfers in the order of the input before.
    pub cases: Cases,
    pub software: Software,
    pub judged: HashMap<String, &'a StoredVerdict>,
    /// Of the cases of earlier inputs, those that this one should have and lacks. A baseline should have all.
    lost: Option<HashSet<String>>,
}

pub struct Steps<'a> {
    pub all: Vec<HostSnapshot<'a>>,
    /// For transfers that are alike: the scatter between attempts, and the typical error within one.
    scatters: HashMap<String, [Scatter; 2]>,
    errors: HashMap<String, f64>,
}

impl<'a> Steps<'a> {
    /// The error is the place of the input that has nothing to compare with `key`.
    pub fn new(series: &'a [Snapshot], key: &HostKey) -> Result<Self, usize> {
        let cpu_only = series.iter().filter_map(Snapshot::header).any(|header| header.selection.cpu_only);
        let of_host = series.iter().enumerate().map(|(place, snapshot)| {
            let is_empty = snapshot.figures.keys().next().is_none();
            let stored = snapshot.figures.reference(key, cpu_only).map(|reference| reference.cases);
            stored.or(is_empty.then(Cases::default)).ok_or(place)
        });
        let of_host: Vec<Cases> = of_host.collect::<Result<_, _>>()?;
        let mut latest_ids = LatestIds::default();
        let backwards = series.iter().zip(&of_host).rev().map(|(snapshot, cases)| {
            let ids = cases.values().map(|case| &case.id).chain(snapshot.verdicts().map(|own| &own.id));
            let runs = snapshot.results.iter().flat_map(|own| own.record.cases());
            let renames = runs.filter_map(|(_, run)| Some((run.id.as_str(), run.test.earlier_id(&run.id)?)));
            (snapshot, cases, latest_ids.of_input(&ids.map(String::as_str).collect(), renames))
        });
        let (mut all, mut earlier) = (Vec::new(), Cases::default());
        for (snapshot, cases, ids) in backwards.collect::<Vec<_>>().into_iter().rev() {
            let step = HostSnapshot::new(snapshot, cases, &ids, &earlier);
            step.cases.values().for_each(|case| drop(earlier.insert(case.clone())));
            all.push(step);
        }
        let scatters = scatter_of_like(all.iter().flat_map(|step| step.cases.values()), &Machine::default());
        Ok(Self { all, scatters, errors: typical_errors(series) })
    }

    pub fn noise(&self, case: &BaselineCase, transfer: &Transfer) -> ([Scatter; 2], f64) {
        let key = likeness(transfer, &case.options, &Machine::default());
        (self.scatters[&key], self.errors.get(&key).copied().unwrap_or(0.0))
    }
}

fn typical_errors(series: &[Snapshot]) -> HashMap<String, f64> {
    let mut errors: HashMap<String, Vec<f64>> = HashMap::new();
    let results = series.iter().flat_map(|snapshot| &snapshot.results);
    for (_, run, figures) in results.flat_map(|own| baseline::distinct(std::slice::from_ref(own))) {
        for (position, transfer) in run.transfers.iter().enumerate() {
            let widest = figures.of_transfer(position).map(|figure| figure.error).fold(0.0, f64::max);
            errors.entry(likeness(transfer, &run.options, &Machine::default())).or_default().push(widest);
        }
    }
    errors.into_iter().map(|(key, errors)| (key, stats::median(&errors))).collect()
}

impl<'a> HostSnapshot<'a> {
    /// `latest_ids` has what each of the input's cases is called in the end.
    fn new(snapshot: &'a Snapshot, cases: &Cases, latest_ids: &HashMap<&str, String>, earlier: &Cases) -> Self {
        let record = snapshot.results.as_ref().map(|own| &own.record);
        let newest = cases.values().max_by_key(|case| &case.date);
        let software = record.map(|record| &record.header.software).or(newest.map(|case| &case.software));
        let cases = cases.values().map(|case| {
            let id = latest_ids[case.id.as_str()].clone();
            let reordered = earlier.get(&id).and_then(|before| case.in_order_of(before).ok());
            let transfers = reordered.map_or_else(|| case.transfers.clone(), |own| own.into_iter().cloned().collect());
            BaselineCase { id, transfers, ..case.clone() }
        });
        let cases = cases.collect();
        Self {
            software: software.cloned().unwrap_or_default(),
            judged: snapshot.verdicts().map(|own| (latest_ids[own.id.as_str()].clone(), own)).collect(),
            lost: record
                .map(|record| baseline::missing(earlier, record).into_iter().map(|case| case.id.clone()).collect()),
            cases,
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.cases.values().map(|case| &case.id).chain(self.judged.keys()).map(String::as_str)
    }

    /// False for a case that a filter, a tag or the paths left out.
    pub fn should_have(&self, case: &BaselineCase) -> bool {
        self.lost.as_ref().is_none_or(|lost| lost.contains(&case.id))
    }

    pub fn reason(&self, id: &str) -> ChangeDetail {
        self.judged
            .get(id)
            .and_then(|own| own.reasons.first())
            .cloned()
            .map_or(ChangeDetail::None, ChangeDetail::Stored)
    }
}
