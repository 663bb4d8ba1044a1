//! Follows each case through a series, though its test was renamed or its axes were put in another order.

use std::collections::{HashMap, HashSet};

use super::identity::case_key;

/// Is shown the inputs from the last to the first.
#[derive(Default)]
pub struct LatestIds(HashMap<String, String>);

impl LatestIds {
    /// For each of an input's `ids`, what that case is called in the latest input that has it. `renames` has the ids
    /// of its renamed cases, each with the id before.
    pub fn of_input<'a>(
        &mut self,
        ids: &HashSet<&'a str>,
        renames: impl Iterator<Item = (&'a str, String)>,
    ) -> HashMap<&'a str, String> {
        let (mut latest, mut taken) = (HashMap::new(), HashSet::new());
        for &id in itertools::sorted(ids) {
            let later = self.0.entry(case_key(id)).or_insert_with(|| id.to_owned()).clone();
            let is_free = !ids.contains(later.as_str()) && taken.insert(later.clone());
            latest.insert(id, if is_free { later } else { id.to_owned() });
        }
        for (id, earlier) in renames {
            if let Some(later) = latest.get(id) {
                self.0.insert(case_key(&earlier), later.clone());
            }
        }
        latest
    }
}
