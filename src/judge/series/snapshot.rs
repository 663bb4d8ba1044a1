//! Results and baselines in one form, and the noise that a whole series shows.

use std::collections::{HashMap, HashSet};

use super::change::ChangeDetail;
use crate::figures::{Baseline, Cases, Header, HostKey, StoredResults};
use crate::judge::compare::stored::LikeTransfers;
use crate::judge::waivers::WaiversInForce;
use crate::model::machine::Software;
use crate::model::renames::LatestIds;
use crate::model::verdict::{Mark, StoredVerdict};

/// One input of a series.
pub struct Snapshot {
    pub name: String,
    pub figures: Baseline,
    /// Absent for a baseline.
    pub results: Option<StoredResults>,
}

impl Snapshot {
    pub fn header(&self) -> Option<&Header> {
        self.results.as_ref().map(|results| &results.figures.header)
    }

    fn verdicts(&self) -> impl Iterator<Item = &StoredVerdict> + Clone {
        self.results.iter().flat_map(|stored| &stored.verdicts).filter(|stored| !stored.marks.contains(&Mark::Missing))
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> + Clone {
        self.figures.ids().chain(self.verdicts().map(|case| case.id.as_str()))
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
    pub like: LikeTransfers,
    /// Those of the last input, unless that is a baseline.
    pub waivers: Option<WaiversInForce<'a>>,
}

impl<'a> Steps<'a> {
    /// The error is the place of the input that has nothing to compare with `key`.
    pub fn new(series: &'a [Snapshot], key: &HostKey, today: &str) -> Result<Self, usize> {
        let cpu_only = series.iter().filter_map(Snapshot::header).any(|header| header.selection.cpu_only);
        let of_host = series.iter().enumerate().map(|(place, snapshot)| {
            let is_empty = snapshot.figures.keys().next().is_none();
            let stored = snapshot.figures.reference(key, cpu_only).map(|reference| reference.cases);
            stored.or(is_empty.then(Cases::default)).ok_or(place)
        });
        let of_host: Vec<Cases> = of_host.collect::<Result<_, _>>()?;
        let mut latest_ids = LatestIds::default();
        let backwards = series.iter().zip(&of_host).rev().map(|(snapshot, cases)| {
            let ids = cases.values().map(|case| &case.run.id).chain(snapshot.verdicts().map(|case| &case.id));
            let runs = snapshot.results.iter().flat_map(|stored| stored.figures.cases()).map(|(_, case)| &case.run);
            let renames = runs.filter_map(|run| Some((run.id.as_str(), run.test.earlier_id(&run.id)?)));
            (snapshot, cases, latest_ids.of_input(&ids.map(String::as_str).collect(), renames))
        });
        let (mut all, mut earlier) = (Vec::new(), Cases::default());
        for (snapshot, cases, ids) in backwards.collect::<Vec<_>>().into_iter().rev() {
            let step = HostSnapshot::new(snapshot, cases, &ids, &earlier);
            step.cases.values().for_each(|case| drop(earlier.insert(case.clone())));
            all.push(step);
        }
        let like = LikeTransfers::new(all.iter().flat_map(|step| step.cases.values()));
        let waivers = series.last().and_then(Snapshot::header).map(|header| WaiversInForce::of(header, today));
        Ok(Self { all, like, waivers })
    }
}

impl<'a> HostSnapshot<'a> {
    /// `latest_ids` has what each of the input's cases is called in the end.
    fn new(snapshot: &'a Snapshot, cases: &Cases, latest_ids: &HashMap<&str, String>, earlier: &Cases) -> Self {
        let table = snapshot.results.as_ref().map(|results| &results.figures);
        let newest = cases.values().map(|case| &case.provenance).max_by_key(|provenance| &provenance.date);
        let software = table.map(|table| &table.header.software).or(newest.map(|provenance| &provenance.software));
        let cases = cases.values().map(|case| {
            let id = &latest_ids[case.run.id.as_str()];
            earlier.get(id).and_then(|before| case.in_order_of(before).ok()).unwrap_or_else(|| case.clone()).renamed(id)
        });
        Self {
            software: software.cloned().unwrap_or_default(),
            judged: snapshot.verdicts().map(|case| (latest_ids[case.id.as_str()].clone(), case)).collect(),
            lost: table.map(|table| earlier.missing_from(table).into_iter().map(|case| case.run.id.clone()).collect()),
            cases: cases.collect(),
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.cases.values().map(|case| &case.run.id).chain(self.judged.keys()).map(String::as_str)
    }

    /// False for a case that a filter, a tag or the paths left out.
    pub fn should_have(&self, id: &str) -> bool {
        self.lost.as_ref().is_none_or(|lost| lost.contains(id))
    }

    pub fn reason(&self, id: &str) -> ChangeDetail {
        self.judged
            .get(id)
            .and_then(|case| case.reasons.first())
            .cloned()
            .map_or(ChangeDetail::None, ChangeDetail::Stored)
    }
}
