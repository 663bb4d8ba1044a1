//! A number for each transfer that is the same on every host, so that thousands of results fit in memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::figures::Figures;
use crate::model::identity::{Identity, case_key};

/// Equal for transfers whose figures compare from host to host.
pub type Signature = u64;

pub fn hashed(value: impl std::hash::Hash) -> Signature {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Of each transfer of the run in this place.
pub fn signatures(table: &Figures, place: usize) -> Vec<Signature> {
    let (run, mut occurrences) = (&table.runs[place].run, HashMap::<Signature, usize>::new());
    let case = case_key(&run.id);
    let each = run.transfers.iter().map(|transfer| {
        let identity = hashed((&case, Identity::of(transfer, &run.options), table.header.method));
        // A run may hold the same transfer twice.
        hashed((identity, *occurrences.entry(identity).and_modify(|count| *count += 1).or_default()))
    });
    each.collect()
}
