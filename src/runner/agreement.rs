//! Ranks plan on their own, and must have planned the same.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use serde::Serialize;

use super::job::Runner;
use crate::diagnostic::Diagnostic;
use crate::model::identity::Identity;
use crate::model::limits::Limits;
use crate::model::options::{
    self, CU_MASK, IB_GID_INDEX, IB_PORT_NUMBER, Options, Spec, VALIDATE_DIRECT, VALIDATE_SOURCE, XCC_PREF_TABLE,
};
use crate::model::transfer::Transfer;
use crate::record::Record;

/// As in TransferBench, these may differ from rank to rank.
const OF_ONE_RANK: [&Spec; 6] =
    [CU_MASK, XCC_PREF_TABLE, IB_GID_INDEX, IB_PORT_NUMBER, VALIDATE_DIRECT, VALIDATE_SOURCE];

/// It leaves out the paths of files, which may lie in different places on different hosts.
pub fn digest<'a>(transfers: impl IntoIterator<Item = &'a Transfer>, options: &Options) -> u64 {
    let mut hasher = DefaultHasher::new();
    for transfer in transfers {
        let Limits { min, target, max, wall_min, latency_max, max_regression, siblings, counterparts, .. } =
            &*transfer.expect;
        let limits = [min, target, max, wall_min, latency_max, max_regression, siblings, counterparts];
        limits.map(|limit| limit.as_ref().map(|limit| limit.value.to_bits())).hash(&mut hasher);
        Identity::of(transfer, &Options::default()).hash(&mut hasher);
    }
    for spec in options::ALL.iter().filter(|spec| OF_ONE_RANK.iter().all(|exempt| exempt.variable != spec.variable)) {
        (options.get(spec), options.text(spec)).hash(&mut hasher);
        options.list(spec).iter().for_each(|item| item.to_bits().hash(&mut hasher));
    }
    hasher.finish()
}

impl Runner {
    /// Fails on every rank unless all have the same `value`. `what` names it, in the plural.
    pub fn agree(&self, what: &str, value: &impl Serialize) -> Result<()> {
        let odd = self.ranks.reduce(crc32fast::hash(&serde_json::to_vec(value)?), |digests| {
            digests.iter().position(|digest| *digest != digests[0]).map(|odd| self.ranks.name(odd))
        })?;
        let Some(odd) = odd else { return Ok(()) };
        let message = format!("{odd} has different {what} than rank 0");
        Err(Diagnostic::new(message, "start every rank with the same command, files and variables").into())
    }

    pub fn agree_on_plan(&self, record: &Record) -> Result<()> {
        let runs = record.runs.iter().filter(|_| self.ranks.count() > 1).map(|recorded| &recorded.run);
        let digests = runs.map(|run| (&run.id, digest(&run.transfers, &run.options)));
        self.agree("scenarios", &digests.collect::<Vec<_>>())
    }
}
