//! A title, the evidence and the host's facts for each cause.

use itertools::Itertools;

use super::facts::{self, Fact};
use super::findings::Explainer;
use super::paired;
use super::phrases::{executor_name, with_links};
use super::scopes::scope_name;
use super::waivers::{self, OfferedScope};
use crate::figures::{Figures, Flaw, Header, Specimen};
use crate::judge::blame::{Blame, Cause, CauseKind, Suspect, Symptom};
use crate::judge::findings::{CaseVerdict, Finding, Subject};
use crate::judge::{Policy, Verdicts};
use crate::model::fabric::FabricPart;
use crate::model::machine::Machine;
use crate::model::scope::Place;
use crate::model::units::percent;
use crate::model::verdict::{Basis, Verdict};
use crate::model::{counted, joined_briefly};
use crate::record::Record;
use crate::report::results::{Case, CauseText};

const LONGEST_TITLE: usize = 160;
/// A drop that a baseline's figure must show before the baseline is said to have been faster.
const NOTABLE_DROP: f64 = 0.03;

pub struct CauseExplainer<'a> {
    pub record: &'a Record,
    pub table: &'a Figures,
    pub policy: &'a Policy,
    pub verdicts: &'a Verdicts<'a>,
    /// In the order of the verdicts.
    pub cases: Vec<Case<'a>>,
    pub facts: &'a [Fact],
}

fn title(blame: &Blame, red: usize, machine: &Machine) -> String {
    let symptom = match (&blame.loss, blame.worst.symptom) {
        (Some(loss), _) if loss.basis == Basis::Baseline => {
            format!("{} slower than the baseline throughout, and red", percent(loss.slowness))
        }
        (Some(_), _) => "near the limit throughout, and red".to_owned(),
        (None, Symptom::Corrupt) => "corrupt data".to_owned(),
        (None, Symptom::Leaking) => "a leak".to_owned(),
        (None, Symptom::Error) => "errors".to_owned(),
        (None, Symptom::Fading) => "slows down over time".to_owned(),
        (None, Symptom::Dipping) => "recurring dips".to_owned(),
        (None, Symptom::Slow) => "slow".to_owned(),
        (None, Symptom::Noisy) => "too noisy to tell".to_owned(),
    };
    let Some(scope) = &blame.shared else {
        return format!("Elsewhere: {symptom} in {}", counted(red, "case"));
    };
    let count = match (red, blame.green_runs) {
        (1, 0) => "the one case".to_owned(),
        (2, 0) => "both cases".to_owned(),
        (_, 0) => format!("all {red} cases"),
        (_, green) => format!("{red} of the {} cases", red + green),
    };
    let (name, through) = scope_name(scope, machine);
    let Some(executor) = scope.family.executor.map(executor_name) else {
        return format!("{name}: {symptom} in {count}{through}");
    };
    let fine = blame.fine.iter().copied().map(executor_name).sorted().dedup().collect_vec();
    let verb = if matches!(fine[..], [only] if !only.ends_with('s')) { "is" } else { "are" };
    format!("{name}, {executor} only: {symptom} in {count}{through}; {} {verb} fine", fine.join(" and "))
}

/// A case of a burn-in can have several symptoms, and each cause shows its own.
fn telling_finding<'v, 'a>(
    verdict: &'v CaseVerdict<'a>,
    suspect: &Suspect,
    position: usize,
) -> Option<&'v Finding<'a>> {
    let mut findings = verdict.findings.iter();
    match suspect.symptom {
        Symptom::Corrupt => findings
            .find(|finding| matches!(finding.flaw(), Some(Flaw::Fault(fault)) if fault.transfer == Some(position))),
        Symptom::Leaking => findings.find(|finding| finding.flaw().is_some()),
        Symptom::Error => findings.find(|finding| finding.verdict() == Verdict::Error),
        Symptom::Fading | Symptom::Dipping => findings.find(|finding| verdict.shortfall(finding) == suspect.shortfall),
        Symptom::Slow | Symptom::Noisy => clearest_miss(verdict, position),
    }
}

/// Of the limits that make the transfer at this position red, the one that it misses by most.
fn clearest_miss<'v, 'a>(verdict: &'v CaseVerdict<'a>, position: usize) -> Option<&'v Finding<'a>> {
    let excess = |finding: &Finding<'_>| match finding {
        Finding::Missed { miss, .. } | Finding::BelowTarget(miss) => miss.by,
        Finding::Regressed(loss) => 1.0 - (1.0 - loss.comparison.drop) / (1.0 - loss.allowed),
        _ => 0.0,
    };
    let is_of_transfer =
        |finding: &&Finding<'_>| verdict.shortfall(finding).is_some_and(|slow| slow.transfer == position);
    verdict.findings.iter().filter(is_of_transfer).max_by(|a, b| excess(a).total_cmp(&excess(b)))
}

impl CauseExplainer<'_> {
    /// A link that is slow on both sides is the host's, and any other loss may end with the version.
    fn offered_waiver(&self, Cause { cases, kind }: &Cause, loss: f64) -> Option<String> {
        let header @ Header { software, .. } = &self.table.header;
        let blame = if let CauseKind::Transfers(blame) = kind { Some(&**blame) } else { None };
        if blame.is_some_and(|blame| blame.worst.symptom == Symptom::Noisy) {
            return None;
        }
        let of_host = blame.filter(|blame| blame.worst.shortfall.is_none_or(|slow| slow.basis != Basis::Reference));
        let scope = of_host.and_then(|blame| OfferedScope::of_place(&blame.shared.as_ref()?.place, header));
        let cases = cases.iter().map(|at| (self.cases[*at].test, self.cases[*at].id));
        let scope = scope.unwrap_or_else(|| OfferedScope::Cases(cases.collect(), software));
        waivers::offer(scope, loss, &self.policy.today)
    }

    fn specimen(&self, Cause { cases, kind }: &Cause) -> Option<Specimen> {
        let ((place, position), shortfall) = match kind {
            CauseKind::Transfers(blame) if blame.worst.symptom != Symptom::Noisy => {
                (blame.worst.indices[0], blame.worst.shortfall)
            }
            &CauseKind::Family(number) => {
                let members = cases.iter().map(|case| &self.verdicts.cases[*case]).flat_map(|case| {
                    case.findings.iter().filter_map(move |finding| match (finding.regressed_family()?, case.subject) {
                        ((family, loss), Subject::Run(place)) if family == number => {
                            Some(((place, loss.position), case.shortfall(finding), loss.comparison.drop))
                        }
                        _ => None,
                    })
                });
                // The largest drop of many is partly noise, so the typical one stands for them.
                let members = members.sorted_by(|a, b| a.2.total_cmp(&b.2)).collect_vec();
                members.get(members.len() / 2).map(|&(index, shortfall, _)| (index, shortfall))?
            }
            _ => return None,
        };
        let specimen = Specimen::new(&self.table.header, &self.table.runs[place].run, position, shortfall);
        let stored = self.policy.reference().and_then(|stored| stored.cases.of_run(&specimen.run));
        let reference = specimen.reference.or(stored.map(|case| case.provenance.software.clone()));
        Some(Specimen { reference, ..specimen })
    }

    pub fn explain(&self, cause: &Cause) -> CauseText {
        let cases = cause.cases.iter().map(|case| self.cases[*case].id.to_owned()).collect_vec();
        let (first, rerun) = (&self.cases[cause.cases[0]], |case: usize| self.cases[case].judgement.rerun.clone());
        let verdict = &self.verdicts.cases[cause.cases[0]];
        let of_device = verdict.device_fault().map(|finding| self.explainer(verdict, true).finding(finding));
        let loss = waivers::loss_to_cover(cause, self.verdicts);
        // A log has no suite to hold a waiver, and lacks most of its transfers' options.
        let is_ours = !self.table.header.is_imported();
        let waiver = loss.filter(|_| is_ours).and_then(|loss| self.offered_waiver(cause, loss));
        let (specimen, machine) = (self.specimen(cause).filter(|_| is_ours), &self.table.header.machine);
        let ranks = cause.ranks_to_drain(self.table, &self.verdicts.cases);
        let drain = ranks.into_iter().map(|rank| machine.host_name(rank)).unique().collect();
        let reason = match &cause.kind {
            CauseKind::Transfers(blame) => {
                let (title, evidence) = (title(blame, cases.len(), machine), self.evidence(blame));
                let (facts, rerun) = (self.facts(blame), rerun(blame.worst.case));
                return CauseText {
                    title,
                    evidence,
                    facts,
                    rerun,
                    waiver,
                    loss,
                    specimen,
                    cases,
                    drain,
                    blames_transfers: true,
                };
            }
            &CauseKind::Family(number) => {
                let (family, members) = (&self.verdicts.families[number], verdict.findings.iter());
                let found = members.filter_map(Finding::regressed_family).find(|(family, _)| *family == number);
                let evidence = found.map(|(_, found)| paired::family_evidence(family, found.allowed));
                let evidence = evidence.into_iter().chain([paired::family_devices(family, self.table)]).collect();
                let (title, rerun) = (paired::family_title(family), rerun(cause.cases[0]));
                return CauseText {
                    title,
                    evidence,
                    facts: Vec::new(),
                    rerun,
                    waiver,
                    loss,
                    specimen,
                    cases,
                    drain,
                    blames_transfers: true,
                };
            }
            CauseKind::Miscellaneous => "red for other reasons",
            _ if verdict.missing().is_some() && !verdict.has_lost_gpus() => "in the baseline, but no longer planned",
            _ => of_device.as_ref().or(first.judgement.reasons.first()).map_or("", String::as_str),
        };
        // A title has room for the first clause.
        let (clause, rest) =
            reason.split_once("; ").map_or((reason, None), |(clause, rest)| (clause, Some(rest.to_owned())));
        let shown = &clause[..clause.floor_char_boundary(LONGEST_TITLE)];
        let (dots, whole) = if shown == clause { ("", None) } else { ("...", Some(clause.to_owned())) };
        let (whose, example) = match cases.len() {
            1 => (first.id.to_owned(), None),
            count => (counted(count, "case"), Some(format!("the first is {}", first.id))),
        };
        let evidence = [whole, rest, example].into_iter().flatten().collect();
        CauseText {
            title: format!("{whose}: {shown}{dots}"),
            evidence,
            facts: Vec::new(),
            rerun: rerun(cause.cases[0]),
            waiver: None,
            loss: None,
            specimen: None,
            cases,
            drain,
            blames_transfers: false,
        }
    }

    fn explainer<'e>(&'e self, case: &'e CaseVerdict<'e>, names_transfers: bool) -> Explainer<'e> {
        Explainer { table: self.table, policy: self.policy, families: &self.verdicts.families, case, names_transfers }
    }

    fn evidence(&self, Blame { worst, loss, indices, shared, nics, .. }: &Blame) -> Vec<String> {
        let (case, index @ (place, position)) = (&self.cases[worst.case], worst.indices[0]);
        let (transfer, header) = (self.table.transfer(index), &self.table.header);
        let verdict = &self.verdicts.cases[worst.case];
        let finding = telling_finding(verdict, worst, position).or(verdict.findings.first());
        let is_one_transfer = worst.indices.len() == 1 && matches!(verdict.subject, Subject::Run(_));
        let explainer = self.explainer(verdict, !is_one_transfer);
        let how_far = [
            Some(format!("worst: {}", case.id)),
            is_one_transfer.then(|| with_links(transfer, &header.machine)),
            finding.map(|finding| explainer.finding(finding)),
        ];
        let has_other_basis = matches!(finding, Some(Finding::Missed { .. })) && worst.shortfall.is_some();
        let since = self.policy.reference().filter(|_| has_other_basis).and_then(|reference| {
            let run = self.verdicts.cases.iter().find(|case| case.subject == Subject::Run(place))?;
            let (comparison, stored) =
                (run.comparisons.get(position)?, reference.cases.of_run(&self.table.runs[place].run)?);
            let was = transfer.unit().show(comparison.was);
            let then = if comparison.drop > NOTABLE_DROP {
                format!("it still ran at {was}")
            } else {
                format!("it was no faster, at {was},")
            };
            let whose = if reference.hosts.contains(&header.host) { "" } else { ", on other hosts" };
            Some(format!("{then} in the baseline of {} ({}){whose}", stored.provenance.date, stored.provenance.reason))
        });
        let loss = loss.as_ref().map(|loss| {
            format!(
                "{} passed but are about as slow as the red ones, so no single link is to blame",
                counted(loss.green, "transfer")
            )
        });
        let others = indices.iter().filter(|other| worst.symptom == Symptom::Corrupt && other.0 == place);
        let others = others.filter(|other| !worst.indices.contains(other)).collect_vec();
        let others = (!others.is_empty()).then(|| {
            let names = others.iter().map(|other| self.table.transfer(**other).name());
            format!("also corrupt in that case: {}", joined_briefly(names, ", "))
        });
        let is_named = shared.as_ref().is_some_and(|scope| {
            matches!(scope.place, Place::Fabric(FabricPart::Nic(_) | FabricPart::Path(_)) | Place::BothWays(_))
        });
        let hosts = nics.iter().map(|nic| nic.rank.number()).dedup().map(|rank| header.machine.host_name(rank));
        let hosts = (!is_named && !nics.is_empty()).then(|| {
            format!("it holds {}, on {}", counted(nics.len(), "NIC"), joined_briefly(hosts.collect_vec().iter(), ", "))
        });
        loss.into_iter().chain(hosts).chain(how_far.into_iter().flatten()).chain(others).chain(since).collect()
    }

    /// A fact that touches only a few of the transfers cannot be their cause.
    fn facts(&self, Blame { indices, .. }: &Blame) -> Vec<String> {
        let (table, header) = (self.table, &self.table.header);
        let is_most = |count: usize| 2 * count >= indices.len();
        let touched = |fact: &Fact| {
            indices.iter().filter(|index| fact.bears_on(table.transfer(**index), &header.machine)).count()
        };
        let standing = self.facts.iter().filter(|fact| is_most(touched(fact))).map(ToString::to_string);
        let passing = indices
            .iter()
            .flat_map(|&index| facts::of_transfer(&self.record.runs[index.0], table.transfer(index), &header.machine));
        let passing = passing.counts().into_iter().filter(|(_, count)| is_most(*count)).map(|(text, _)| text).sorted();
        let changes = self
            .policy
            .reference()
            .into_iter()
            .flat_map(|reference| super::baseline::software_changes(reference, header));
        standing.chain(passing).chain(changes).collect()
    }
}
