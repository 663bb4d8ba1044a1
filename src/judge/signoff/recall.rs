//! Judges stored results again. Their baseline may be far away, so their comparisons with it are taken as stored.

use std::collections::HashMap;

use crate::figures::Figures;
use crate::judge::findings::{CaseVerdict, Decision, Finding, Regression, Subject, Versus};
use crate::judge::waivers::Waivers;
use crate::judge::{self, Policy, Verdicts};
use crate::model::verdict::{Comparison, StoredVerdict, Verdict};

/// `allowed` may be less than it was for the stored verdict, which then proves nothing.
fn decision(comparison: &Comparison, allowed: f64, stored: Verdict) -> Decision {
    match stored {
        Verdict::Fail | Verdict::Waived if comparison.drop > allowed && comparison.interval[0] > 0.0 => {
            Decision::Regressed
        }
        Verdict::Inconclusive if comparison.interval[1] > allowed => Decision::Inconclusive,
        _ if comparison.drop > allowed => Decision::Inconclusive,
        _ => Decision::Pass,
    }
}

pub fn judge_again<'a>(table: &'a Figures, stored: &[StoredVerdict], policy: &Policy) -> Verdicts<'a> {
    let (verdicts, waivers) = (judge::judge(table, policy, false), Waivers::new(table, &policy.today));
    let stored: HashMap<&str, &StoredVerdict> = stored.iter().map(|case| (case.id.as_str(), case)).collect();
    let with_baseline = |mut case: CaseVerdict<'a>| {
        let (Subject::Run(place), Some(stored)) = (case.subject, stored.get(case.id(table))) else { return case };
        let figures = &table.runs[place];
        if stored.comparisons.len() != figures.run.transfers.len() || !figures.flaws.is_empty() {
            return case;
        }
        for (position, (transfer, &comparison)) in figures.run.transfers.iter().zip(&stored.comparisons).enumerate() {
            let allowed = policy.allowed_drop(transfer);
            let decision = decision(&comparison, allowed, stored.verdict);
            let figure = figures.typical(position).unwrap_or(comparison.is);
            case.findings.extend((decision != Decision::Pass).then(|| {
                let (waiver, versus) =
                    (waivers.status((place, position), None, figure, comparison.drop), Versus::Baseline(String::new()));
                Finding::Regressed(Regression { position, decision, allowed, comparison, versus, waiver })
            }));
        }
        CaseVerdict { comparisons: stored.comparisons.clone(), ..case }.settled(policy)
    };
    let cases: Vec<_> = verdicts.cases.into_iter().map(with_baseline).collect();
    Verdicts { waivers: waivers.uses(&cases, &policy.today), cases, families: verdicts.families }
}
