//! What the search asks about two builds, and what it takes from their paired run.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::figures::{Figures, Flaw, Specimen};
use crate::judge::findings::{CaseVerdict, Finding, Subject, Versus};
use crate::judge::{self, Policy, Verdicts};
use crate::model::case::{Origin, Unmet};
use crate::model::verdict::Verdict;

/// How much slower is the newer build?
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub older: usize,
    pub newer: usize,
    /// Absent, all.
    pub cases: Option<Vec<String>>,
    /// In place of the drop that each case is allowed.
    pub threshold: Option<f64>,
}

/// Of a case's worst transfer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CaseDrop {
    pub id: String,
    pub test: Arc<Origin>,
    /// That of its family, if it regressed with one.
    pub drop: f64,
    pub allowed: f64,
    /// The deviation of one pair.
    pub noise: f64,
    pub is_slower: bool,
}

/// A build on which a case could not be measured.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Breakage {
    pub build: usize,
    pub why: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Answer {
    /// Of the cases that both builds ran.
    pub drops: Vec<CaseDrop>,
    /// The cases that were too noisy to tell, or that a build did not run.
    pub unclear: Vec<String>,
    pub breakage: Option<Breakage>,
    /// On both builds together.
    pub attempts: usize,
    /// The case that lost the most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub specimen: Option<Box<Specimen>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BuildComparison {
    pub question: Question,
    pub answer: Answer,
}

fn case_drop(table: &Figures, place: usize, case: &CaseVerdict<'_>, verdicts: &Verdicts<'_>) -> Option<CaseDrop> {
    let run = &table.runs[place].run;
    let failures = case.findings.iter().filter(|finding| finding.verdict() == Verdict::Fail);
    let proven = failures.filter_map(|finding| {
        let Finding::Regressed(loss) = finding else { return None };
        let Versus::Reference { noise, family, .. } = loss.versus else { return None };
        Some((family.map_or(loss.comparison.drop, |family| verdicts.families[family].drop), loss.allowed, noise, true))
    });
    let estimated = case.against.iter().map(|pair| (pair.drop, 0.0, 0.0, false));
    let worst = proven.chain(estimated).max_by(|a, b| a.3.cmp(&b.3).then(a.0.total_cmp(&b.0)));
    let (drop, allowed, noise, is_slower) = worst?;
    Some(CaseDrop { id: run.id.clone(), test: run.test.clone(), drop, allowed, noise, is_slower })
}

impl Answer {
    /// Fixed limits have no part in it. `explain` gives the reason of a case that has no figures.
    pub fn of(question: &Question, table: &Figures, policy: &Policy, explain: impl Fn(&str) -> String) -> Self {
        let verdicts = judge::judge(table, policy, false);
        let sides = table.runs.iter().flat_map(|side| side.reference.as_deref().into_iter().chain([side]));
        let attempts = sides
            .map(|side| side.attempts().max(side.flaws.iter().filter(|flaw| matches!(flaw, Flaw::Fault(_))).count()))
            .sum();
        let slow = verdicts.cases.iter().filter(|case| case.verdict == Verdict::Fail).flat_map(|case| {
            case.shortfalls().filter_map(|slow| match case.subject {
                Subject::Run(place) => Some((&table.runs[place].run, slow, case.against.get(slow.transfer)?.drop)),
                _ => None,
            })
        });
        let worst = slow.max_by(|a, b| a.2.total_cmp(&b.2));
        let specimen = worst.map(|(run, slow, _)| Specimen::new(&table.header, run, slow.transfer, Some(slow)).into());
        let mut answer = Self { attempts, specimen, ..Self::default() };
        for case in &verdicts.cases {
            let Subject::Run(place) = case.subject else { continue };
            let id = &table.runs[place].run.id;
            let broken = case.findings.iter().find_map(|finding| match finding {
                Finding::NoFigures(Flaw::Unmet(Unmet::When(_))) => None,
                Finding::NoFigures(_) => Some(question.newer),
                Finding::NoReference(_) => Some(question.older),
                _ => None,
            });
            let is_noisy = case.findings.iter().any(|finding| finding.verdict() == Verdict::Inconclusive);
            let drop = case_drop(table, place, case, &verdicts);
            if broken.is_some() || (is_noisy && drop.as_ref().is_some_and(|measured| !measured.is_slower)) {
                answer.unclear.push(id.clone());
            }
            answer.breakage = answer.breakage.or_else(|| Some(Breakage { build: broken?, why: explain(id) }));
            answer.drops.extend(drop);
        }
        answer
    }
}
