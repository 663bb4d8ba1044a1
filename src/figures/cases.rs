//! The stored cases of one host.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{Figures, Header, RunFigures};
use crate::model::case::Run;
use crate::model::identity::{Difference, case_key};
use crate::model::selection::{Filter, Folder};

#[derive(Debug, Clone, Default)]
pub struct Cases {
    by_id: BTreeMap<String, RunFigures>,
    ids_by_key: HashMap<String, BTreeSet<String>>,
}

impl Cases {
    /// In the order of their ids.
    pub fn values(&self) -> impl Iterator<Item = &RunFigures> + Clone {
        self.by_id.values()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// The case with exactly this id.
    pub fn get(&self, id: &str) -> Option<&RunFigures> {
        self.by_id.get(id)
    }

    /// The case with this id, or else one whose id says the same in another order.
    pub fn find(&self, id: &str) -> Option<&RunFigures> {
        self.get(id).or_else(|| self.get(self.ids_by_key.get(&case_key(id))?.first()?))
    }

    /// The stored case for a run: under its id, else under the id that it had before its test was renamed.
    pub fn of_run(&self, run: &Run) -> Option<&RunFigures> {
        self.find(&run.id).or_else(|| self.find(&run.test.earlier_id(&run.id)?))
    }

    /// Returns the case that had this id before.
    pub fn insert(&mut self, case: RunFigures) -> Option<RunFigures> {
        self.ids_by_key.entry(case_key(&case.run.id)).or_default().insert(case.run.id.clone());
        self.by_id.insert(case.run.id.clone(), case)
    }

    pub fn remove(&mut self, id: &str) -> Option<RunFigures> {
        self.ids_by_key.get_mut(&case_key(id))?.remove(id);
        self.by_id.remove(id)
    }

    /// Adds the attempts of each of `others` to the same case here. Returns the cases that do not compare with it,
    /// each with its differences.
    pub fn merge(&mut self, others: &Self) -> Vec<(String, Vec<Difference>)> {
        let mut unlike = Vec::new();
        for other in others.values() {
            // Two cases of one run stay two, even if their ids differ only in order.
            let id = &other.run.id;
            let same = self.find(id).filter(|known| known.run.id == *id || others.get(&known.run.id).is_none());
            match same.map(|known| known.in_order_of(other)) {
                Some(Ok(mut known)) => {
                    known.columns.iter_mut().zip(&other.columns).for_each(|(column, more)| column.extend(more));
                    self.insert(known);
                }
                Some(Err(differences)) => unlike.push((id.clone(), differences)),
                None => drop(self.insert(other.clone())),
            }
        }
        unlike
    }

    /// The cases that should have been measured for this table, and have no run in it.
    pub fn missing_from(&self, table: &Figures) -> Vec<&RunFigures> {
        let Header { selection, coverage, .. } = &table.header;
        let runs = table.cases().map(|(_, case)| &case.run).filter(|run| !run.transfers.is_empty());
        let planned: HashSet<&String> = runs.filter_map(|run| Some(&self.of_run(run)?.run.id)).collect();
        let lies_in = |run: &Run, folder: &Folder| std::path::Path::new(&run.test.path).starts_with(&folder.path);
        // Paths tell apart folders whose ids look alike, but only if the folder has not moved since the recording.
        let is_known = |folder| self.values().any(|case| lies_in(&case.run, folder));
        let folders: Vec<(&Folder, bool)> = coverage.folders.iter().map(|folder| (folder, is_known(folder))).collect();
        let filter = Filter::of(selection);
        let was_asked_for = |run @ Run { id, test, transfers, .. }: &Run| {
            let in_paths = coverage.files.contains(&test.file)
                || folders
                    .iter()
                    .any(|(folder, is_known)| id.starts_with(&folder.id_prefix) && (!is_known || lies_in(run, folder)));
            in_paths
                && filter.matches(id)
                && selection.takes_tags(&test.tags)
                && !coverage.untagged_tests.contains(&test.id())
                && !(selection.cpu_only && transfers.iter().any(|transfer| transfer.uses_gpu()))
        };
        self.values().filter(|case| !planned.contains(&case.run.id) && was_asked_for(&case.run)).collect()
    }
}

impl FromIterator<RunFigures> for Cases {
    fn from_iter<I: IntoIterator<Item = RunFigures>>(all: I) -> Self {
        let mut cases = Self::default();
        all.into_iter().for_each(|case| drop(cases.insert(case)));
        cases
    }
}
