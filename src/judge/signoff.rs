//! One verdict on a release, from the results of many hosts and models.

mod model;
mod pool;
mod recall;
mod testimony;

use std::collections::BTreeMap;

use itertools::Itertools;

pub use self::model::{ModelVerdict, Owner};
pub use self::pool::PooledFamily;
pub use self::recall::judge_again;
pub use self::testimony::{CauseWords, Judged, SharedTransfers, Testimony, Trouble, Unsound};
use super::evidence::is_like_size;
use crate::figures::Header;
use crate::model::machine::Software;
use crate::model::verdict::Gate;

/// The versions that name a release. Drivers and firmware rightly differ between models.
const RELEASE_VERSIONS: [&str; 3] = ["rocm", "hip", "cuda"];

pub enum FindingSource<'s> {
    Family(&'s PooledFamily<'s>),
    /// As the first host that has it shows it.
    Trouble(&'s Testimony, &'s Trouble, Owner),
}

/// What keeps a release from shipping.
pub struct ReleaseFinding<'s> {
    pub source: FindingSource<'s>,
    pub models: Vec<&'s str>,
    pub hosts: Vec<&'s str>,
    pub cases: Vec<&'s str>,
    pub drop: Option<f64>,
    /// What a waiver would have to cover, on any host.
    pub worst_drop: Option<f64>,
}

pub struct Signoff<'a> {
    /// Those that were named come first.
    pub models: Vec<ModelVerdict<'a>>,
    /// The transfers of each model.
    pub shared: &'a BTreeMap<String, SharedTransfers>,
    /// Two results that are not of one candidate.
    pub conflict: Option<[&'a Testimony; 2]>,
}

pub fn release_versions(software: &Software) -> Software {
    let versions = software.iter().filter(|(name, _)| RELEASE_VERSIONS.contains(&name.as_str()));
    versions.map(|(name, version)| (name.clone(), version.clone())).collect()
}

/// Its versions, and the settings by which it differs from its reference.
pub fn candidate(header: &Header) -> Software {
    let settings = header.against.iter().flat_map(|side| &side.settings);
    release_versions(&header.software)
        .into_iter()
        .chain(settings.map(|set| (set.field.clone(), set.is.clone())))
        .collect()
}

/// A lab may have GPUs of two makers, and so only versions of the same name must agree.
fn conflict(results: &[Testimony]) -> Option<[&Testimony; 2]> {
    let measured = results.iter().filter(|result| !result.tests.is_empty());
    let kinds = measured.map(|result| ((candidate(&result.header), result.header.simulated), result));
    let kinds = kinds.unique_by(|(kind, _)| kind.clone()).collect_vec();
    kinds.iter().array_combinations().find_map(|[((one, is_simulated), first), ((other, also), second)]| {
        let differs = one.iter().any(|(name, version)| other.get(name).is_some_and(|theirs| theirs != version));
        let is_unknown = release_versions(one).is_empty() != release_versions(other).is_empty();
        (differs || is_unknown || is_simulated != also).then_some([*first, *second])
    })
}

impl ReleaseFinding<'_> {
    /// Whether it is a family that one host shows in this way.
    fn has_part(&self, part: &Self) -> bool {
        matches!(self.source, FindingSource::Family(_))
            && self.models.contains(&part.models[0])
            && part.cases.iter().any(|case| self.cases.binary_search(case).is_ok())
    }

    fn is_same_as(&self, other: &Self) -> bool {
        let owner = |finding: &Self| match finding.source {
            FindingSource::Trouble(.., owner @ (Owner::Candidate | Owner::EveryHost)) => Some(owner),
            _ => None,
        };
        let shared = other.cases.iter().filter(|case| self.cases.binary_search(case).is_ok()).count();
        owner(self) == owner(other)
            && self.drop.zip(other.drop).is_none_or(|(one, other)| is_like_size(one, other))
            && 2 * shared > self.cases.len().min(other.cases.len())
    }
}

impl<'a> Signoff<'a> {
    /// `shared` has an entry for each model that has results, and for each of `named`.
    pub fn of(results: &'a [Testimony], shared: &'a BTreeMap<String, SharedTransfers>, named: &[String]) -> Self {
        let names = named.iter().chain(shared.keys()).unique();
        let models = names.map(|name| {
            let of_model = results.iter().filter(|result| result.model == *name).collect();
            ModelVerdict::of(name.clone(), named.contains(name), of_model, &shared[name])
        });
        Self { models: models.collect(), shared, conflict: conflict(results) }
    }

    pub fn gate(&self) -> Gate {
        let of_models = self.models.iter().map(ModelVerdict::gate).max();
        of_models.filter(|_| self.conflict.is_none()).unwrap_or(Gate::Error)
    }

    /// Each once, however many hosts and models show it. Wrong data comes first, and then the largest loss.
    pub fn findings(&self) -> Vec<ReleaseFinding<'_>> {
        let of_families = self.models.iter().flat_map(|model| {
            model.families.iter().filter(|whole| !whole.red.is_empty()).map(|whole| {
                let cases = whole.red.iter().map(|signature| &*self.shared[&model.name][signature].id).collect();
                let (source, models) = (FindingSource::Family(whole), vec![model.name.as_str()]);
                let (drop, worst_drop) = (Some(whole.drop), Some(whole.drop));
                ReleaseFinding { source, models, hosts: model.hosts(), cases, drop, worst_drop }
            })
        });
        let of_troubles = self.models.iter().flat_map(|model| {
            let blocking = model.troubles.iter().filter(|(.., owner)| *owner != Owner::Host);
            blocking.map(|&(result, trouble, owner)| ReleaseFinding {
                source: FindingSource::Trouble(result, trouble, owner),
                models: vec![&model.name],
                hosts: vec![&result.header.host],
                cases: trouble.cases.iter().map(String::as_str).collect(),
                drop: if let Owner::Regression(drop) = owner { Some(drop) } else { None },
                worst_drop: trouble.words.loss.filter(|_| owner != Owner::Candidate),
            })
        });
        let mut findings: Vec<ReleaseFinding<'_>> = Vec::new();
        for mut finding in of_families.chain(of_troubles) {
            finding.cases = finding.cases.into_iter().sorted().dedup().collect();
            let is_part = matches!(finding.source, FindingSource::Trouble(.., Owner::Family));
            match findings
                .iter_mut()
                .find(|known| if is_part { known.has_part(&finding) } else { known.is_same_as(&finding) })
            {
                Some(known) => {
                    known.models.extend(finding.models);
                    known.hosts.extend(finding.hosts);
                    known.worst_drop = known.worst_drop.into_iter().chain(finding.worst_drop).reduce(f64::max);
                    known.cases = known.cases.iter().copied().merge(finding.cases).dedup().collect();
                }
                None if is_part => {}
                None => findings.push(finding),
            }
        }
        for ReleaseFinding { models, hosts, .. } in &mut findings {
            [models, hosts].into_iter().for_each(|names| *names = names.iter().copied().unique().collect());
        }
        findings.sort_by(|a, b| b.drop.unwrap_or(1.0).total_cmp(&a.drop.unwrap_or(1.0)));
        findings
    }
}
