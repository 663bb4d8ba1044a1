//! A baseline's life: recording cases, and replacing them without losing anything unasked.

use std::collections::BTreeMap;

use super::{Baseline, Case, Cases, DEFAULT_MAX_REGRESSION, Figures, Key, case_for, missing};
use crate::model::joined;
use crate::model::results::{Results, RunResult, Verdict};
use crate::model::selection::Filter;
use crate::model::units::percent;
use crate::stats;

/// What a change would destroy or mix up, a line for each case.
pub type Refusal = Vec<String>;

/// Six digits keep lines short, and are far finer than any noise.
fn rounded(figures: &mut [f64]) {
    figures.iter_mut().for_each(|figure| *figure = format!("{figure:.5e}").parse().unwrap_or(*figure));
}

fn case_of(result: &RunResult, results: &Results, reason: &str) -> Option<Case> {
    let transfers = (0..result.run.transfers.len()).map(|position| {
        let mut figures = Figures::of(result, position);
        [&mut figures.median, &mut figures.fast].into_iter().for_each(|figures| rounded(figures));
        figures
    });
    let test = &result.run.test;
    let case = Case {
        id: result.run.id.clone(),
        path: test.path.clone(),
        file: test.file.clone(),
        test: test.name.clone(),
        tags: test.tags.clone(),
        options: result.run.options.clone(),
        method: results.method,
        date: results.started.chars().take("YYYY-MM-DD".len()).collect(),
        reason: reason.to_owned(),
        software: results.software.clone(),
        transfers: transfers.collect(),
    };
    (case.attempts() > 0 && result.judgement.verdict != Verdict::Error).then_some(case)
}

/// The measured cases that match `filter`. Results from one host add their attempts together.
pub fn recorded(all: &[Results], filter: &Filter, reason: &str) -> Result<BTreeMap<Key, Cases>, Refusal> {
    let (mut entries, mut refusal) = (BTreeMap::<Key, Cases>::new(), Refusal::new());
    for results in all {
        let chosen = results.runs.iter().filter(|result| filter.matches(&result.run.id));
        for case in chosen.filter_map(|result| case_of(result, results, reason)) {
            let cases = entries.entry(Key::of(results)).or_default();
            match cases.get_mut(&case.id).map(|first| (first.differences_from(&case), first)) {
                Some((differences, first)) if differences.is_empty() => first.add_attempts_of(&case),
                Some((differences, _)) => {
                    refusal.push(format!("{} differs between the results: {}", case.id, joined(differences, "; ")))
                }
                None => drop(cases.insert(case.id.clone(), case)),
            }
        }
    }
    if refusal.is_empty() { Ok(entries) } else { Err(refusal) }
}

/// Why `new` cannot simply take the place of `old`.
fn loss(old: &Case, new: &Case, result: &RunResult) -> Option<String> {
    let differences = old.differences_from(new);
    if !differences.is_empty() {
        return Some(format!("{} would be replaced by something else: {}", old.id, joined(differences, "; ")));
    }
    let score = |figures: &Figures| stats::mean(&figures.scores(&figures.fast));
    let mut drops = old.transfers.iter().zip(&new.transfers).zip(result.transfers()).map(|((old, new), transfer)| {
        let allowed = transfer.expect.max_regression.as_ref().map_or(DEFAULT_MAX_REGRESSION, |limit| limit.value);
        (1.0 - (score(new) - score(old)).exp(), allowed)
    });
    drops
        .find(|(drop, allowed)| drop > allowed)
        .map(|(drop, _)| format!("{} would be lowered by {}", old.id, percent(drop)))
}

impl Baseline {
    /// The cases that replacing whole entries by `new` would drop or lower.
    pub fn losses(&self, new: &BTreeMap<Key, Cases>, all: &[Results]) -> Refusal {
        let mut losses = Refusal::new();
        for (key, new, old) in
            new.iter().filter_map(|(key, new)| Some((key, new, &self.entries[self.own_key(key, false)?])))
        {
            let runs = all.iter().filter(|results| Key::of(results) == *key).flat_map(|results| &results.runs);
            let successors: BTreeMap<&str, (&Case, &RunResult)> = runs
                .filter_map(|result| Some((case_for(old, result)?.id.as_str(), (new.get(&result.run.id)?, result))))
                .collect();
            losses.extend(old.values().filter_map(|old| match successors.get(old.id.as_str()) {
                Some((new, result)) => loss(old, new, result),
                None => Some(format!("{} would be dropped", old.id)),
            }));
        }
        losses
    }

    /// Replaces the entries of these hosts, and leaves those of others.
    pub fn replace(&mut self, new: BTreeMap<Key, Cases>) {
        for (key, cases) in new {
            if let Some(old) = self.own_key(&key, false).cloned() {
                self.entries.remove(&old);
            }
            self.entries.insert(key, cases);
        }
    }

    /// Replaces the cases in `new` alone, and with `prune` removes the missing cases that match. Returns how many
    /// were removed.
    pub fn update(&mut self, new: &BTreeMap<Key, Cases>, all: &[Results], prune: Option<&Filter>) -> usize {
        let mut pruned = 0;
        for results in all {
            let (key, cpu_only) = (Key::of(results), results.selection.cpu_only);
            // A host that was judged by its model's cases keeps them; without them, they would all count as new.
            let inherited = self.reference(&key, cpu_only).map(|reference| reference.cases).unwrap_or_default();
            let own = self.own_key(&key, cpu_only).unwrap_or(&key).clone();
            let cases = self.entries.entry(own).or_insert(inherited);
            if let Some(filter) = prune {
                let is_measured = |id: &String| new.get(&key).is_some_and(|new| new.contains_key(id));
                let gone = missing(cases, results).into_iter().map(|case| case.id.clone());
                let gone: Vec<String> = gone.filter(|id| filter.matches(id) && !is_measured(id)).collect();
                pruned += gone.iter().filter_map(|id| cases.remove(id)).count();
            }
            for (result, case) in
                results.runs.iter().filter_map(|result| Some((result, new.get(&key)?.get(&result.run.id)?)))
            {
                if let Some(replaced) = case_for(cases, result).map(|old| old.id.clone()) {
                    cases.remove(&replaced);
                }
                cases.insert(case.id.clone(), case.clone());
            }
        }
        self.entries.retain(|_, cases| !cases.is_empty());
        pruned
    }
}
