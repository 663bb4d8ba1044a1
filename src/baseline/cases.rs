//! The stored cases of one host.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::case::BaselineCase;
use crate::model::case::Run;
use crate::model::identity::{Difference, case_key};

#[derive(Debug, Clone, Default)]
pub struct Cases {
    by_id: BTreeMap<String, BaselineCase>,
    ids_by_key: HashMap<String, BTreeSet<String>>,
}

impl Cases {
    /// In the order of their ids.
    pub fn values(&self) -> impl Iterator<Item = &BaselineCase> + Clone {
        self.by_id.values()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// The case with exactly this id.
    pub fn get(&self, id: &str) -> Option<&BaselineCase> {
        self.by_id.get(id)
    }

    /// The case with this id, or else one whose id says the same in another order.
    pub fn find(&self, id: &str) -> Option<&BaselineCase> {
        self.get(id).or_else(|| self.get(self.ids_by_key.get(&case_key(id))?.first()?))
    }

    /// The stored case for a run: under its id, else under the id that it had before its test was renamed.
    pub fn of_run(&self, run: &Run) -> Option<&BaselineCase> {
        self.find(&run.id).or_else(|| self.find(&run.test.earlier_id(&run.id)?))
    }

    /// Returns the case that had this id before.
    pub fn insert(&mut self, case: BaselineCase) -> Option<BaselineCase> {
        self.ids_by_key.entry(case_key(&case.id)).or_default().insert(case.id.clone());
        self.by_id.insert(case.id.clone(), case)
    }

    pub fn remove(&mut self, id: &str) -> Option<BaselineCase> {
        self.ids_by_key.get_mut(&case_key(id))?.remove(id);
        self.by_id.remove(id)
    }

    /// Adds the attempts of each of `others` to the same case here. Returns the cases that do not compare with it,
    /// each with its differences.
    pub fn merge(&mut self, others: &Self) -> Vec<(String, Vec<Difference>)> {
        let mut unlike = Vec::new();
        for other in others.values() {
            // Two cases of one run stay two, even if their ids differ only in order.
            let same = self.find(&other.id).filter(|own| own.id == other.id || others.get(&own.id).is_none());
            match same.map(|own| own.id.clone()).and_then(|id| self.by_id.get_mut(&id)) {
                Some(own) => unlike.extend(own.add_attempts_of(other).err().map(|why| (other.id.clone(), why))),
                None => drop(self.insert(other.clone())),
            }
        }
        unlike
    }
}

impl FromIterator<BaselineCase> for Cases {
    fn from_iter<I: IntoIterator<Item = BaselineCase>>(all: I) -> Self {
        let mut cases = Self::default();
        all.into_iter().for_each(|case| drop(cases.insert(case)));
        cases
    }
}
