//! A baseline's life: recording cases, and replacing them without losing anything unasked.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::figures::{Baseline, Figures, Header, HostKey, Provenance, RunFigures};
use crate::judge::Policy;
use crate::model::joined;
use crate::model::selection::Filter;
use crate::model::units::percent;
use crate::stats::share;

/// What a change would destroy or mix up, a line for each case.
pub type Refusal = Vec<String>;

/// The measured cases of `all`. One measurement comes once, in however many files and under whichever filters it stands.
pub fn distinct<'a>(all: &[&'a Figures]) -> impl Iterator<Item = (&'a Header, &'a RunFigures)> {
    let measured = all.iter().flat_map(|table| table.measured().map(|case| (&table.header, case)));
    measured.unique_by(|&(header, case)| {
        let walls = case.columns[0].iter().map(|figure| figure.wall_ms.to_bits()).collect_vec();
        (&header.host, &header.started, &case.run.id, walls)
    })
}

/// The measured cases that match `filter`. Results from one host add their attempts together.
pub fn recorded(all: &[&Figures], filter: &Filter, reason: &str) -> Result<Baseline, Refusal> {
    let (mut baseline, mut refusal) = (Baseline::default(), Refusal::new());
    let chosen = distinct(all).filter(|(_, case)| filter.matches(&case.run.id)).collect_vec();
    for of_results in chosen.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        let (header, first) = of_results[0];
        let provenance = Arc::new(Provenance { reason: reason.to_owned(), ..(*first.provenance).clone() });
        let cases = of_results.iter().map(|(_, case)| {
            let full =
                case.columns.iter().map(|column| column.iter().copied().filter(|figure| !figure.is_brief).collect());
            RunFigures::stored((*case.run).clone(), provenance.clone(), full.collect())
        });
        for (id, differences) in baseline.entries.entry(HostKey::of(header)).or_default().merge(&cases.collect()) {
            refusal.push(format!("{id} differs between the results: {}", joined(differences, "; ")));
        }
    }
    if refusal.is_empty() { Ok(baseline) } else { Err(refusal) }
}

/// Why `new` cannot simply take the place of `old`.
fn loss(old: &RunFigures, new: &RunFigures) -> Option<String> {
    let earlier = match old.in_order_of(new) {
        Ok(earlier) => earlier,
        Err(why) => return Some(format!("{} would be replaced by something else: {}", old.run.id, joined(why, "; "))),
    };
    new.run.transfers.iter().enumerate().find_map(|(position, transfer)| {
        let drop = share(earlier.level(position) - new.level(position));
        let allowed = Policy::default().allowed_drop(transfer);
        (drop > allowed).then(|| format!("{} would be lowered by {}", old.run.id, percent(drop)))
    })
}

impl Baseline {
    /// The cases that replacing whole entries by `new` would drop or lower.
    pub fn losses(&self, new: &Self) -> Refusal {
        let replaced = new.entries.iter().filter_map(|(key, new)| Some((self.own_cases(key)?, new)));
        let losses = replaced.flat_map(|(old, new)| {
            let successors: BTreeMap<&String, &RunFigures> =
                new.values().filter_map(|case| Some((&old.of_run(&case.run)?.run.id, case))).collect();
            old.values().filter_map(move |old| match successors.get(&old.run.id) {
                Some(new) => loss(old, new),
                None => Some(format!("{} would be dropped", old.run.id)),
            })
        });
        losses.collect()
    }

    /// Replaces the entries of these hosts, and leaves those of others.
    pub fn replace(&mut self, new: Self) {
        for (key, cases) in new.entries {
            if let Some(old) = self.own_key(&key, false).cloned() {
                self.entries.remove(&old);
            }
            self.entries.insert(key, cases);
        }
    }

    /// Replaces the cases in `new` alone, and with `prune` removes the missing cases that match. Returns how many
    /// were removed.
    pub fn update(&mut self, new: &Self, all: &[&Figures], prune: Option<&Filter>) -> usize {
        let mut pruned = 0;
        for table in all {
            let (key, cpu_only) = (HostKey::of(&table.header), table.header.selection.cpu_only);
            // A host that was judged by its model's cases keeps them; without them, they would all count as new.
            let inherited = self.reference(&key, cpu_only).map(|reference| reference.cases).unwrap_or_default();
            let cases = self.entries.entry(self.own_key(&key, cpu_only).unwrap_or(&key).clone()).or_insert(inherited);
            let successor = |id: &str| new.entries.get(&key)?.find(id);
            if let Some(filter) = prune {
                let gone = cases.missing_from(table).into_iter().map(|case| case.run.id.clone());
                let gone = gone.filter(|id| filter.matches(id) && successor(id).is_none()).collect_vec();
                pruned += gone.iter().filter_map(|id| cases.remove(id)).count();
            }
            let measured = table.cases().filter_map(|(_, case)| Some((&case.run, successor(&case.run.id)?)));
            let replaced =
                measured.clone().filter_map(|(run, _)| Some(cases.of_run(run)?.run.id.clone())).collect_vec();
            replaced.iter().for_each(|id| drop(cases.remove(id)));
            measured.for_each(|(_, case)| drop(cases.insert(case.clone())));
        }
        self.entries.retain(|_, cases| !cases.is_empty());
        pruned
    }
}
