//! A baseline's life: recording cases, and replacing them without losing anything unasked.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Baseline, BaselineCase, Cases, DEFAULT_MAX_REGRESSION, HostKey, TransferFigures, missing};
use crate::figures::RunFigures;
use crate::model::case::Run;
use crate::model::joined;
use crate::model::selection::Filter;
use crate::model::units::percent;
use crate::record::Header;
use crate::stored::StoredResults;

/// What a change would destroy or mix up, a line for each case.
pub type Refusal = Vec<String>;

/// Six digits keep lines short, and are far finer than any noise.
fn rounded(figures: &mut [f64]) {
    figures.iter_mut().for_each(|figure| *figure = format!("{figure:.5e}").parse().unwrap_or(*figure));
}

fn case_of(run: &Run, figures: &RunFigures, header: &Header, reason: &str) -> BaselineCase {
    let transfers = run.transfers.iter().enumerate().map(|(position, transfer)| {
        let full = figures.attempts.iter().filter(|attempt| !attempt.is_brief);
        let mut figures = TransferFigures::of(transfer, full.map(|attempt| attempt.transfers[position]));
        [&mut figures.median, &mut figures.fast].into_iter().for_each(|figures| rounded(figures));
        figures
    });
    BaselineCase {
        id: run.id.clone(),
        path: run.test.path.clone(),
        file: run.test.file.clone(),
        test: run.test.name.clone(),
        tags: run.test.tags.clone(),
        options: run.options.clone(),
        method: header.method,
        date: header.started.chars().take("YYYY-MM-DD".len()).collect(),
        reason: reason.to_owned(),
        software: header.software.clone(),
        transfers: transfers.collect(),
    }
}

/// The measured cases of `all`. One measurement comes once, in however many files and under whichever filters it stands.
pub fn distinct(all: &[StoredResults]) -> impl Iterator<Item = (&Header, &Run, &RunFigures)> {
    let measured = all.iter().flat_map(|StoredResults { record, figures, .. }| {
        record.cases().filter_map(move |(place, run)| Some((&record.header, run, figures[place].as_ref().ok()?)))
    });
    measured.unique_by(|&(header, run, figures)| {
        let walls = figures.attempts.iter().map(|attempt| attempt.wall_ms.to_bits()).collect_vec();
        (&header.host, &header.started, &run.id, walls)
    })
}

/// The measured cases that match `filter`. Results from one host add their attempts together.
pub fn recorded(all: &[StoredResults], filter: &Filter, reason: &str) -> Result<BTreeMap<HostKey, Cases>, Refusal> {
    let (mut entries, mut refusal) = (BTreeMap::<HostKey, Cases>::new(), Refusal::new());
    let chosen = distinct(all).filter(|(_, run, _)| filter.matches(&run.id)).collect_vec();
    for of_results in chosen.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        let cases = of_results.iter().map(|(header, run, figures)| case_of(run, figures, header, reason)).collect();
        for (id, differences) in entries.entry(HostKey::of(of_results[0].0)).or_default().merge(&cases) {
            refusal.push(format!("{id} differs between the results: {}", joined(differences, "; ")));
        }
    }
    if refusal.is_empty() { Ok(entries) } else { Err(refusal) }
}

/// Why `new` cannot simply take the place of `old`.
fn loss(old: &BaselineCase, new: &BaselineCase) -> Option<String> {
    let earlier = match old.in_order_of(new) {
        Ok(earlier) => earlier,
        Err(why) => return Some(format!("{} would be replaced by something else: {}", old.id, joined(why, "; "))),
    };
    let mut drops = (earlier.into_iter().zip(&new.transfers))
        .map(|(old, new)| (1.0 - new.speed_against(old), new.max_regression.unwrap_or(DEFAULT_MAX_REGRESSION)));
    drops
        .find(|(drop, allowed)| drop > allowed)
        .map(|(drop, _)| format!("{} would be lowered by {}", old.id, percent(drop)))
}

impl Baseline {
    /// What `save` would record of these results, whatever their verdicts.
    pub fn of(results: &StoredResults) -> Self {
        Self { entries: recorded(std::slice::from_ref(results), &Filter::new([]), "").unwrap_or_default() }
    }

    /// The cases that replacing whole entries by `new` would drop or lower.
    pub fn losses(&self, new: &BTreeMap<HostKey, Cases>, all: &[StoredResults]) -> Refusal {
        let mut losses = Refusal::new();
        for (key, new, old) in
            new.iter().filter_map(|(key, new)| Some((key, new, &self.entries[self.own_key(key, false)?])))
        {
            let runs =
                all.iter().filter(|own| HostKey::of(&own.record.header) == *key).flat_map(|own| own.record.cases());
            let successors: BTreeMap<&str, &BaselineCase> =
                runs.filter_map(|(_, run)| Some((old.of_run(run)?.id.as_str(), new.find(&run.id)?))).collect();
            losses.extend(old.values().filter_map(|old| match successors.get(old.id.as_str()) {
                Some(new) => loss(old, new),
                None => Some(format!("{} would be dropped", old.id)),
            }));
        }
        losses
    }

    /// Replaces the entries of these hosts, and leaves those of others.
    pub fn replace(&mut self, new: BTreeMap<HostKey, Cases>) {
        for (key, cases) in new {
            if let Some(old) = self.own_key(&key, false).cloned() {
                self.entries.remove(&old);
            }
            self.entries.insert(key, cases);
        }
    }

    /// Replaces the cases in `new` alone, and with `prune` removes the missing cases that match. Returns how many
    /// were removed.
    pub fn update(&mut self, new: &BTreeMap<HostKey, Cases>, all: &[StoredResults], prune: Option<&Filter>) -> usize {
        let mut pruned = 0;
        for StoredResults { record, .. } in all {
            let (key, cpu_only) = (HostKey::of(&record.header), record.header.selection.cpu_only);
            // A host that was judged by its model's cases keeps them; without them, they would all count as new.
            let inherited = self.reference(&key, cpu_only).map(|reference| reference.cases).unwrap_or_default();
            let own = self.own_key(&key, cpu_only).unwrap_or(&key).clone();
            let cases = self.entries.entry(own).or_insert(inherited);
            if let Some(filter) = prune {
                let is_measured = |id: &String| new.get(&key).is_some_and(|new| new.find(id).is_some());
                let gone = missing(cases, record).into_iter().map(|case| case.id.clone());
                let gone: Vec<String> = gone.filter(|id| filter.matches(id) && !is_measured(id)).collect();
                pruned += gone.iter().filter_map(|id| cases.remove(id)).count();
            }
            let measured = record.cases().filter_map(|(_, run)| Some((run, new.get(&key)?.find(&run.id)?)));
            let replaced = measured.clone().filter_map(|(run, _)| Some(cases.of_run(run)?.id.clone())).collect_vec();
            replaced.iter().for_each(|id| drop(cases.remove(id)));
            measured.for_each(|(_, case)| drop(cases.insert(case.clone())));
        }
        self.entries.retain(|_, cases| !cases.is_empty());
        pruned
    }
}
