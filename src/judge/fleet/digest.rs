//! The little of a host's results that a fleet is judged on, so that thousands fit in memory.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::sync::Arc;

use crate::figures::{Header, RunFigures, StoredResults};
use crate::judge::waivers::Waivers;
use crate::model::case::Origin;
use crate::model::hardware::HardwareModel;
use crate::model::identity::{Identity, case_key};
use crate::model::machine::Machine;
use crate::model::transfer::Transfer;
use crate::model::verdict::{Gate, StoredVerdict};

/// Equal for transfers whose figures compare from host to host.
pub type Signature = u64;

/// The case and the transfer behind each signature.
pub type Catalogue = HashMap<Signature, CatalogueEntry>;

pub struct CatalogueEntry {
    pub id: String,
    pub test: Arc<Origin>,
    pub transfer: Transfer,
}

pub struct Digest {
    /// Without its machine.
    pub header: Header,
    pub model: HardwareModel,
    pub facts: Vec<String>,
    /// The gravest of the host's own cases, if that is red, and the causes that were named.
    pub red: Option<StoredVerdict>,
    pub causes: Vec<String>,
    /// Logarithms of speed.
    pub scores: Vec<(Signature, f64)>,
    /// The transfers that a waiver covers at their present rate.
    pub waived: HashSet<Signature>,
    /// The way from the fleet's reports to the host's own page, if it has one.
    pub page: Option<PathBuf>,
}

impl Digest {
    pub fn of(
        StoredResults { figures: table, verdicts, causes, facts }: StoredResults,
        catalogue: &mut Catalogue,
        today: &str,
    ) -> Self {
        let (waivers, mut waived) = (Waivers::new(&table, today), HashSet::new());
        let (mut scores, mut occurrences) = (Vec::new(), HashMap::<Signature, usize>::new());
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        for (place, figures @ RunFigures { run, .. }) in table.cases().filter(|(_, case)| case.flaws.is_empty()) {
            let case = case_key(&run.id);
            for (position, transfer) in run.transfers.iter().enumerate() {
                let identity = hasher.hash_one((&case, Identity::of(transfer, &run.options), table.header.method));
                // A run may hold the same transfer twice.
                let occurrence = occurrences.entry(identity).and_modify(|count| *count += 1).or_default();
                let signature = hasher.hash_one((identity, *occurrence));
                catalogue.entry(signature).or_insert_with(|| CatalogueEntry {
                    id: run.id.clone(),
                    test: run.test.clone(),
                    transfer: transfer.clone(),
                });
                let typical = figures.typical(position).unwrap_or(f64::NAN);
                waived.extend(waivers.status((place, position), None, typical).is_waived().then_some(signature));
                scores.push((signature, transfer.unit().speed(typical).ln()));
            }
        }
        scores.retain(|(_, score)| score.is_finite());
        let red = verdicts.into_iter().filter(|case| case.gate != Gate::Green).rev().max_by_key(|case| case.gate);
        let (model, header) = (HardwareModel::of(&table.header.machine), table.header);
        Self {
            header: Header { machine: Machine::default(), ..header },
            model,
            facts,
            red,
            causes,
            scores,
            waived,
            page: None,
        }
    }
}
