//! Results and baselines in one form, and the noise that a whole series shows.

use std::collections::{HashMap, HashSet};

use super::change::ChangeDetail;
use crate::baseline::{self, Baseline, BaselineCase, Cases, HostKey};
use crate::figures::RunFigures;
use crate::judge::regression::scatter_of;
use crate::model::case::Run;
use crate::model::identity::likeness;
use crate::model::machine::{Machine, Software};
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

    pub fn keys(&self) -> Vec<HostKey> {
        self.header().map_or_else(|| self.figures.keys().cloned().collect(), |header| vec![HostKey::of(header)])
    }
}

/// What one input holds for one host.
pub struct HostSnapshot<'a> {
    /// By their latest ids.
    pub cases: Cases,
    pub software: Software,
    pub judged: HashMap<&'a str, &'a StoredVerdict>,
    runs: HashMap<&'a str, (&'a Run, &'a RunFigures)>,
    /// Of the cases of earlier inputs, those that this one should have and lacks. A baseline should have all.
    lost: Option<HashSet<String>>,
}

pub struct Steps<'a> {
    pub all: Vec<HostSnapshot<'a>>,
    /// For transfers that are alike: the scatter between attempts, and the typical error within one.
    noise: HashMap<String, ([Scatter; 2], f64)>,
}

fn family(case: &BaselineCase, transfer: &Transfer) -> String {
    likeness(transfer, &case.options, &Machine::default())
}

impl<'a> Steps<'a> {
    /// The error is the place of the input that has nothing to compare with `key`.
    pub fn new(series: &'a [Snapshot], key: &HostKey) -> Result<Self, usize> {
        let cpu_only = series.iter().filter_map(Snapshot::header).any(|header| header.selection.cpu_only);
        let runs =
            series.iter().flat_map(|snapshot| &snapshot.results).flat_map(|own| own.record.cases()).map(|(_, run)| run);
        let renamed: HashMap<String, &String> =
            runs.filter_map(|run| Some((run.test.earlier_id(&run.id)?, &run.id))).collect();
        let (mut all, mut earlier) = (Vec::new(), Cases::new());
        for (place, snapshot) in series.iter().enumerate() {
            let is_empty = snapshot.figures.keys().next().is_none();
            let stored = snapshot.figures.reference(key, cpu_only).map(|reference| reference.cases);
            let mut cases = stored.or(is_empty.then(Cases::new)).ok_or(place)?;
            for (old, new) in &renamed {
                let moved = if cases.contains_key(*new) { None } else { cases.remove(old) };
                cases.extend(moved.map(|case| ((*new).clone(), BaselineCase { id: (*new).clone(), ..case })));
            }
            let step = HostSnapshot::new(snapshot.results.as_ref(), cases, &earlier);
            earlier.extend(step.cases.clone());
            all.push(step);
        }
        Ok(Self { noise: noise(&all), all })
    }

    pub fn noise(&self, case: &BaselineCase, transfer: &Transfer) -> ([Scatter; 2], f64) {
        self.noise.get(&family(case, transfer)).copied().unwrap_or_default()
    }
}

fn noise(steps: &[HostSnapshot<'_>]) -> HashMap<String, ([Scatter; 2], f64)> {
    let mut families: HashMap<String, ([Scatter; 2], Vec<f64>)> = HashMap::new();
    for (step, case) in steps.iter().flat_map(|step| step.cases.values().map(move |case| (step, case))) {
        for (position, figures) in case.transfers.iter().enumerate() {
            let (pooled, errors) = families.entry(family(case, &figures.transfer)).or_default();
            pooled.iter_mut().zip(scatter_of(figures)).for_each(|(pooled, own)| *pooled = *pooled + own);
            let attempts = step.runs.get(case.id.as_str()).map(|(_, own)| own.of_transfer(position));
            errors.extend(attempts.map(|attempts| attempts.map(|figure| figure.error).fold(0.0, f64::max)));
        }
    }
    let typical = |errors: &[f64]| if errors.is_empty() { 0.0 } else { stats::median(errors) };
    families.into_iter().map(|(family, (scatter, errors))| (family, (scatter, typical(&errors)))).collect()
}

impl<'a> HostSnapshot<'a> {
    fn new(results: Option<&'a StoredResults>, cases: Cases, earlier: &Cases) -> Self {
        let (record, newest) = (results.map(|own| &own.record), cases.values().max_by_key(|case| &case.date));
        let software = record.map(|record| &record.header.software).or(newest.map(|case| &case.software));
        let judged =
            results.into_iter().flat_map(|own| &own.verdicts).filter(|own| !own.marks.contains(&Mark::Missing));
        let runs = results.into_iter().flat_map(|own| {
            own.record
                .cases()
                .filter_map(|(place, run)| Some((run.id.as_str(), (run, own.figures[place].as_ref().ok()?))))
        });
        Self {
            software: software.cloned().unwrap_or_default(),
            judged: judged.map(|own| (own.id.as_str(), own)).collect(),
            runs: runs.collect(),
            lost: record
                .map(|record| baseline::missing(earlier, record).into_iter().map(|case| case.id.clone()).collect()),
            cases,
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.cases.keys().map(String::as_str).chain(self.judged.keys().copied())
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

    /// The regression that the transfer's own test allows.
    pub fn allowed(&self, id: &str, position: usize) -> Option<f64> {
        Some(self.runs.get(id)?.0.transfers.get(position)?.expect.max_regression.as_ref()?.value)
    }
}
