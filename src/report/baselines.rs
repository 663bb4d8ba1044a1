//! What `baseline show` and `baseline diff` print.

use itertools::Itertools;

use super::explain::amounts::change;
use super::explain::phrases::{hardware, went};
use super::wording::{at_most, tally};
use crate::figures::{Baseline, Cases, HostKey, RunFigures};
use crate::model::firmware::is_below_the_system;
use crate::model::identity::software_differences;
use crate::model::selection::Filter;
use crate::model::{counted, in_natural_order, joined};
use crate::stats;

/// Of each host, unless all are asked for.
const MOST_CHANGED_CASES: usize = 10;

/// Which entries and cases to speak of.
pub struct BaselineView<'a> {
    pub host: Option<&'a str>,
    pub filter: Filter,
    pub is_verbose: bool,
}

/// `5`, or `3 to 5`
fn span<T: Ord + Clone + ToString>(values: impl Iterator<Item = T>) -> String {
    joined(values.minmax().into_option().into_iter().flat_map(|(least, most)| [least, most]).dedup(), " to ")
}

fn case_lines(RunFigures { run, provenance, columns, .. }: &RunFigures) -> impl Iterator<Item = String> {
    run.transfers.iter().zip(columns).map(move |(transfer, column)| {
        let figure = transfer.unit().show(stats::median(&column.iter().map(|figure| figure.median).collect_vec()));
        let (name, attempts) = (transfer.name(), counted(column.len(), "attempt"));
        format!("    {}: {name} {figure} in {attempts}, {} ({})", run.id, provenance.date, provenance.reason)
    })
}

/// The largest change of its speed, and the line that says how the case differs.
fn case_difference(old: &RunFigures, new: &RunFigures) -> Option<(f64, String)> {
    let earlier = match old.in_order_of(new) {
        Ok(earlier) => earlier,
        Err(why) => return Some((f64::INFINITY, format!("{}: not comparable: {}", new.run.id, joined(why, "; ")))),
    };
    let changed = new.run.transfers.iter().enumerate().filter(|(at, _)| earlier.columns[*at] != new.columns[*at]);
    let drops = changed.map(|(at, transfer)| (stats::share(earlier.level(at) - new.level(at)), transfer));
    let (drop, transfer) = drops.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()))?;
    let how = change(transfer.unit(), drop).unwrap_or("as fast as before".to_owned());
    Some((
        drop.abs(),
        format!("{}: {} is {how} ({}, {})", new.run.id, transfer.name(), new.provenance.date, new.provenance.reason),
    ))
}

impl BaselineView<'_> {
    fn cases<'a>(&self, cases: &'a Cases) -> impl Iterator<Item = &'a RunFigures> + Clone {
        cases.values().filter(|case| self.filter.matches(&case.run.id))
    }

    fn entries<'a>(&self, baseline: &'a Baseline) -> impl Iterator<Item = (&'a HostKey, &'a Cases)> {
        let entries = baseline.entries.iter().filter(|(key, _)| self.host.is_none_or(|host| key.host == host));
        entries.sorted_by_cached_key(|(key, _)| in_natural_order(&key.host))
    }

    pub fn show(&self, baseline: &Baseline) -> Vec<String> {
        let entries = self.entries(baseline).filter(|(_, cases)| self.cases(cases).next().is_some()).collect_vec();
        let lines = entries.iter().flat_map(|(key, cases)| {
            let cases = self.cases(cases);
            let (attempts, dates) =
                (span(cases.clone().map(RunFigures::attempts)), span(cases.clone().map(|case| &case.provenance.date)));
            let software = cases.clone().flat_map(|case| &case.provenance.software).sorted().dedup();
            let software = software.filter(|(name, _)| !name.ends_with(" library") && !is_below_the_system(name));
            let software = software.map(|(name, value)| format!("{name} {value}")).join(", ");
            let heading = [
                format!(
                    "{}: {}, recorded {dates}; attempts: {attempts}",
                    key.host,
                    counted(cases.clone().count(), "case")
                ),
                format!("    {}", hardware([*key])),
            ];
            let heading = heading.into_iter().chain((!software.is_empty()).then(|| format!("    {software}")));
            heading.chain(cases.filter(|_| self.is_verbose).flat_map(case_lines))
        });
        lines.chain([counted(entries.iter().map(|(key, _)| &key.host).dedup().count(), "host")]).collect()
    }

    /// `None` if the two are the same.
    fn entry_difference(&self, host: &str, old: &Cases, new: &Cases) -> Option<Vec<String>> {
        let removed = self
            .cases(old)
            .filter(|case| new.find(&case.run.id).is_none())
            .map(|case| format!("{}: removed", case.run.id));
        let added = self
            .cases(new)
            .filter(|case| old.find(&case.run.id).is_none())
            .map(|case| format!("{}: added", case.run.id));
        let kept = self.cases(new).filter_map(|case| Some((old.find(&case.run.id)?, case))).collect_vec();
        let changed =
            kept.iter().filter_map(|(old, new)| case_difference(old, new)).sorted_by(|a, b| b.0.total_cmp(&a.0));
        let kinds = [
            ("removed", removed.collect_vec()),
            ("changed", changed.map(|(_, line)| line).collect()),
            ("added", added.collect()),
        ];
        let counts = tally(kinds.iter().map(|(name, lines)| (lines.len(), *name)));
        let software = kept.iter().map(|(old, new)| (&old.provenance.software, &new.provenance.software)).unique();
        let software = software.flat_map(|(was, is)| software_differences(was, is)).sorted().dedup();
        let most = if self.is_verbose { usize::MAX } else { MOST_CHANGED_CASES };
        let cases = kinds.into_iter().flat_map(|(name, lines)| {
            at_most(lines, most, |rest| format!("and {rest} more {name}, which `--verbose` shows"))
        });
        let details = software.map(|change| went(&change)).chain(cases).map(|line| format!("    {line}"));
        (!counts.is_empty()).then(|| [format!("{host}: {counts}")].into_iter().chain(details).collect())
    }

    pub fn diff(&self, old: &Baseline, new: &Baseline) -> Vec<String> {
        let whole = |what: &str, key: &HostKey, cases| {
            vec![format!(
                "{}: {what}, with {} ({})",
                key.host,
                counted(self.cases(cases).count(), "case"),
                hardware([key])
            )]
        };
        let removed = self.entries(old).filter(|(key, _)| new.own_cases(key).is_none());
        let removed = removed.map(|(key, cases)| Some(whole("removed", key, cases)));
        let others = self.entries(new).map(|(key, cases)| match old.own_cases(key) {
            Some(earlier) => self.entry_difference(&key.host, earlier, cases),
            None => Some(whole("added", key, cases)),
        });
        let all = removed.chain(others).collect_vec();
        let last = format!("entries that differ: {} of {}", all.iter().flatten().count(), all.len());
        all.into_iter().flatten().flatten().chain([last]).collect()
    }
}
