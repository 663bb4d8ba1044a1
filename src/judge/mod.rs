//! A table of figures and a policy in; typed verdicts and causes out. It changes nothing, and writes no prose.

pub mod blame;
mod burn_in;
mod changes;
mod compare;
pub mod evidence;
pub mod findings;
pub mod fleet;
pub mod level;
mod limits;
mod policy;
pub mod series;
mod signature;
pub mod signoff;
pub mod trend;
mod waivers;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use self::compare::baseline::BaselineJudge;
pub use self::compare::paired::FamilyVerdict;
use self::compare::paired::PairedJudge;
use self::findings::{CaseVerdict, Finding, Subject};
use self::limits::{Checks, FixedLimits};
pub use self::policy::{Deniable, HistoryStanding, Policy, Yardstick};
pub use self::waivers::WaiverUse;
use self::waivers::Waivers;
use crate::figures::Figures;
use crate::model::attempt::Purpose;
use crate::model::case::Run;
use crate::model::verdict::{Mark, Verdict};
use crate::model::waiver::Waiver;

const POOR_OVERLAP: f64 = 0.5;

pub struct Verdicts<'a> {
    /// Runs, then the baseline's missing cases, then checks.
    pub cases: Vec<CaseVerdict<'a>>,
    /// Of a paired run, the widest first.
    pub families: Vec<FamilyVerdict>,
    pub waivers: Vec<(&'a Waiver, WaiverUse)>,
}

/// `can_measure` says whether a doubtful run can still be measured again.
pub fn judge<'a>(table: &'a Figures, policy: &Policy, can_measure: bool) -> Verdicts<'a> {
    let (waivers, stored) = (&Waivers::new(table, &policy.today), policy.reference().map(|reference| &reference.cases));
    let baseline = stored.map(|cases| BaselineJudge::new(cases, table, policy, waivers));
    let missing = stored.iter().flat_map(|cases| cases.missing_from(table));
    let mut missing: BTreeMap<&String, &Arc<Run>> = missing.map(|case| (&case.run.id, &case.run)).collect();
    let with_missing = |mut case: CaseVerdict<'a>, stored: &Arc<Run>| {
        let lost_gpus = baseline.as_ref().and_then(|baseline| baseline.lost_gpus(stored));
        case.findings.splice(0..0, lost_gpus.into_iter().chain([Finding::Missing(stored.clone())]));
        case.marks.push(Mark::Missing);
        case
    };

    let checks = Checks { table, waivers, places: table.places_for_checks() };
    let checks = table.checks.iter().enumerate().map(|(number, check)| checks.judge(number, check)).collect_vec();
    let judged_checks = table.checks.iter().zip(&checks).filter(|(_, case)| case.gravest() != Verdict::Skipped);
    let checked: HashSet<&String> =
        judged_checks.flat_map(|(check, _)| &check.members).map(|member| &member.run).collect();

    let paired = table.header.against.is_some().then(|| PairedJudge::new(table, policy, waivers));
    let fixed = FixedLimits::new(table, waivers);
    let runs = table.cases().map(|(place, figures)| {
        let (mut case, is_bound) = fixed.judge(place);
        case.findings.splice(0..0, figures.flaws.iter().cloned().map(Finding::NoFigures));
        burn_in::judge(place, table, policy, waivers, &mut case);
        if !figures.flaws.is_empty() {
            // A test without axes that is now skipped has the very id of its missing case, and the two are one case.
            return missing.remove(&figures.run.id).into_iter().fold(case, with_missing);
        }
        match &baseline {
            Some(baseline) => baseline.judge(place, can_measure, &mut case),
            None => case.findings.extend(policy.yardstick.as_ref().map(|_| Finding::NoBaselineEntry)),
        }
        paired.iter().for_each(|paired| paired.judge(place, can_measure, &mut case));
        let is_compared = !case.comparisons.is_empty() || !case.against.is_empty();
        let is_unchecked = !is_bound && !is_compared && case.findings.is_empty() && !checked.contains(&figures.run.id);
        case.marks.extend(is_unchecked.then_some(Mark::Unchecked));
        case.marks.extend(figures.overlap.filter(|overlap| *overlap < POOR_OVERLAP).and(Some(Mark::PoorOverlap)));
        case
    });
    let runs = runs.collect_vec();
    let missing = missing.into_values().map(|stored| with_missing(CaseVerdict::default(), stored));
    let cases = runs.into_iter().chain(missing).chain(checks).map(|case| case.settled(policy)).collect_vec();
    let families = paired.iter().flat_map(PairedJudge::families).collect();
    Verdicts { waivers: waivers.uses(&cases, &policy.today), cases, families }
}

impl Verdicts<'_> {
    /// The runs whose verdicts another attempt could change, by place. A retry comes before a confirmation.
    pub fn in_doubt(&self, table: &Figures) -> Vec<(usize, Purpose)> {
        let (mut wanted, mut of_checks) = (Vec::new(), HashSet::new());
        for case in &self.cases {
            match case.subject {
                Subject::Run(place) => {
                    wanted.extend(case.wants_pair.then_some((place, Purpose::Confirm)));
                    wanted.extend(case.wants.map(|purpose| (place, purpose)));
                }
                Subject::Check(number) if case.wants.is_some() => {
                    of_checks.extend(table.checks[number].members.iter().map(|member| &member.run))
                }
                _ => {}
            }
        }
        wanted.extend(
            table
                .cases()
                .filter(|(_, case)| of_checks.contains(&case.run.id))
                .map(|(place, _)| (place, Purpose::Retry)),
        );
        wanted.sort_by_key(|&(place, purpose)| (place, purpose != Purpose::Retry));
        wanted
    }
}
