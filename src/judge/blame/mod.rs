//! Groups red cases by what they share.

mod drain;
mod further;
mod search;
mod shared_loss;
mod suspects;

use std::collections::{BTreeMap, HashSet};

use itertools::{Itertools, chain};

pub use self::search::Blame;
use self::search::{BlameSearch, MOST_GROUPS};
pub use self::suspects::{Suspect, Symptom};
use super::findings::{CaseVerdict, Finding};
use crate::figures::{Figures, Flaw};
use crate::model::case::{Run, Unmet};
use crate::model::verdict::Basis;

/// Red cases that have something in common, by their places among the verdicts.
pub struct Cause {
    pub cases: Vec<usize>,
    pub kind: CauseKind,
}

pub enum CauseKind {
    Transfers(Box<Blame>),
    /// They regressed together against the reference. It holds the place of their family among the verdicts'.
    Family(usize),
    /// No transfer is to blame, and all have the finding of the first.
    SameFinding,
    Miscellaneous,
}

/// The runs that could narrow these causes.
pub fn further_pairs(causes: &[Cause], table: &Figures) -> Vec<Run> {
    let blames = causes.iter().filter_map(|cause| match &cause.kind {
        CauseKind::Transfers(blame) => Some(blame),
        _ => None,
    });
    let suspected: HashSet<_> = blames.clone().flat_map(|blame| &blame.indices).collect();
    blames
        .filter_map(|blame| further::pairs(blame.shared.as_ref()?, &blame.worst, &suspected, table))
        .flatten()
        .collect()
}

/// The most telling first.
pub fn find(table: &Figures, cases: &[CaseVerdict<'_>]) -> Vec<Cause> {
    let (suspects, others) = suspects::of(table, cases);
    let search = BlameSearch::new(table, cases, &suspects);
    // What the host lacks comes first, since it can explain all the rest.
    let is_unmet = |finding: &Finding<'_>| {
        matches!(finding, Finding::NoFigures(Flaw::Unmet(Unmet::Require(_))) | Finding::LostGpus(_))
    };
    let (unmet, others) = others
        .into_iter()
        .partition(|case| cases[*case].findings.iter().any(is_unmet) || cases[*case].device_fault().is_some());
    let (of_families, suspects) = by_family(suspects, cases);
    let by_symptom = suspects
        .into_iter()
        .into_group_map_by(|suspect| suspect.symptom)
        .into_iter()
        .sorted_by_key(|(symptom, _)| *symptom);
    let (noisy, graver): (Vec<_>, Vec<_>) = by_symptom.partition(|(symptom, _)| *symptom == Symptom::Noisy);
    let [noisy, graver] = [noisy, graver].map(|groups| {
        let blames = groups.into_iter().flat_map(|(_, suspects)| search.group(suspects));
        blames.map(|(blame, cases)| Cause { cases, kind: CauseKind::Transfers(blame.into()) })
    });
    chain!(by_finding(unmet, cases), graver, of_families, noisy, by_finding(others, cases)).collect()
}

/// A cause for each family that regressed against the reference, and the suspects that those leave unexplained.
fn by_family(mut suspects: Vec<Suspect>, cases: &[CaseVerdict<'_>]) -> (Vec<Cause>, Vec<Suspect>) {
    let members = cases.iter().enumerate().flat_map(|(case, verdict)| {
        let findings = verdict.findings.iter().filter_map(Finding::regressed_family);
        findings.map(move |(family, loss)| ((case, loss.position), family))
    });
    let members: BTreeMap<(usize, usize), usize> = members.collect();
    suspects.retain(|suspect| {
        !suspect
            .shortfall
            .is_some_and(|slow| slow.basis == Basis::Reference && members.contains_key(&(suspect.case, slow.transfer)))
    });
    let families = members.into_iter().map(|((case, _), family)| (family, case)).unique().into_group_map();
    let causes = families.into_iter().sorted().map(|(family, cases)| Cause { cases, kind: CauseKind::Family(family) });
    (causes.collect(), suspects)
}

fn by_finding(red: Vec<usize>, cases: &[CaseVerdict<'_>]) -> Vec<Cause> {
    let telling = |case: usize| cases[case].device_fault().or(cases[case].findings.first());
    let are_alike = |a: usize, b: usize| match (telling(a), telling(b)) {
        (Some(Finding::Missing(_)), Some(Finding::Missing(_)))
        | (Some(Finding::NeedsFigure(_)), Some(Finding::NeedsFigure(_))) => true,
        (first, second) => cases[a].denied == cases[b].denied && (cases[a].denied.is_some() || first == second),
    };
    let mut causes: Vec<Cause> = Vec::new();
    for case in red {
        let known = causes.iter().take(MOST_GROUPS).position(|cause| are_alike(cause.cases[0], case));
        let at = known.unwrap_or(causes.len().min(MOST_GROUPS));
        let kind = if at < MOST_GROUPS { CauseKind::SameFinding } else { CauseKind::Miscellaneous };
        causes.extend((at == causes.len()).then_some(Cause { cases: Vec::new(), kind }));
        causes[at].cases.push(case);
    }
    causes
}
