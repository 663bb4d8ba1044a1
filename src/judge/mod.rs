//! A record's figures, its limits and a baseline in; typed verdicts and causes out. It changes nothing, and writes no
//! prose.

pub mod along_time;
mod baseline;
mod burn_in;
pub mod causes;
mod checks;
pub mod findings;
mod fixed;
pub mod fleet;
pub mod level;
mod lost_gpus;
pub mod paired;
mod peers;
mod policy;
pub mod regression;
pub mod series;
pub mod trend;
mod votes;
mod waivers;

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use self::baseline::BaselineJudge;
use self::checks::Checks;
use self::findings::{CaseVerdict, Finding, Subject};
use self::fixed::FixedLimits;
pub use self::lost_gpus::GpuLoss;
use self::paired::{FamilyVerdict, PairedJudge};
pub use self::peers::FEWEST_SIBLINGS;
use self::peers::Peers;
pub use self::policy::{Deniable, HistoryStanding, Policy};
use self::waivers::Waivers;
use crate::baseline::{BaselineCase, HostKey, Reference};
use crate::figures::{Figures, Flaw};
use crate::model::attempt::Purpose;
use crate::model::limits::Waiver;
use crate::model::verdict::{Mark, Verdict};
use crate::record::{Record, RecordedRun};
use crate::stats;

const POOR_OVERLAP: f64 = 0.5;

pub struct Verdicts<'a> {
    /// Runs, then the baseline's missing cases, then checks.
    pub cases: Vec<CaseVerdict<'a>>,
    /// The baseline's cases for this host, if it has any.
    pub reference: Option<Reference>,
    /// Of a paired run, the widest first.
    pub families: Vec<FamilyVerdict>,
    pub expired_waivers: Vec<&'a Waiver>,
}

/// `can_measure` says whether a doubtful run can still be measured again.
pub fn judge<'a>(record: &'a Record, figures: &Figures, policy: &Policy, can_measure: bool) -> Verdicts<'a> {
    let (header, waivers) = (&record.header, &Waivers::new(record, &policy.today));
    let stored = policy.baseline.as_ref().filter(|_| !record.runs().is_empty());
    let reference = stored.and_then(|(stored, _)| stored.reference(&HostKey::of(header), header.selection.cpu_only));
    let baseline = reference.as_ref().map(|reference| BaselineJudge::new(reference, header, policy, waivers));
    let missing = reference.iter().flat_map(|reference| crate::baseline::missing(&reference.cases, record));
    let mut missing: BTreeMap<&String, &BaselineCase> = missing.map(|case| (&case.id, case)).collect();

    let with_missing = |mut case: CaseVerdict<'a>, stored: &BaselineCase| {
        let lost_gpus = baseline.as_ref().and_then(|baseline| baseline.lost_gpus(stored));
        case.findings.splice(0..0, lost_gpus.into_iter().chain([Finding::Missing(Box::new(stored.clone()))]));
        case.marks.push(Mark::Missing);
        case
    };

    let places = record.places_for_checks();
    let checks = Checks { figures, waivers, places: &places };
    let checks = record.checks().iter().enumerate().map(|(number, check)| checks.judge(number, check)).collect_vec();
    let judged_checks = record.checks().iter().zip(&checks).filter(|(_, case)| case.gravest() != Verdict::Skipped);
    let checked: HashSet<&String> = judged_checks.flat_map(|(check, _)| &check.members).map(|own| &own.run).collect();

    let paired = header.against.is_some().then(|| PairedJudge::new(record, figures, policy, waivers, can_measure));
    let fixed = FixedLimits { record, waivers, peers: Peers::new(record, figures) };
    let runs = record.cases().map(|(place, run)| {
        let figures = match &figures[place] {
            Ok(figures) => figures,
            Err(flaw) => {
                // A test without axes that is now skipped has the very id of its missing case, and the two are one case.
                let flaws =
                    [flaw.clone()].into_iter().chain(record.runs()[place].other_faults().cloned().map(Flaw::Fault));
                let mut case = CaseVerdict::new(Subject::Run(place), flaws.map(Finding::NoFigures).collect());
                burn_in::judge(place, record, policy, waivers, &mut case);
                return missing.remove(&run.id).into_iter().fold(case, with_missing);
            }
        };
        let (mut case, is_bound) = fixed.judge(place, run, figures);
        burn_in::judge(place, record, policy, waivers, &mut case);
        match &baseline {
            Some(baseline) => baseline.judge(place, run, figures, can_measure, &mut case),
            None => case.findings.extend(stored.map(|_| Finding::NoBaselineEntry)),
        }
        paired.iter().for_each(|paired| paired.judge(place, figures, &mut case));
        let is_compared = !case.comparisons.is_empty() || !case.against.is_empty();
        let is_unchecked = !is_bound && !is_compared && case.findings.is_empty() && !checked.contains(&run.id);
        case.marks.extend(is_unchecked.then_some(Mark::Unchecked));
        case.marks.extend((overlap(&record.runs()[place]) < POOR_OVERLAP).then_some(Mark::PoorOverlap));
        case
    });
    let runs = runs.collect_vec();
    let missing =
        missing.into_values().map(|stored| with_missing(CaseVerdict::new(Subject::Missing, Vec::new()), stored));
    let cases = runs.into_iter().chain(missing).chain(checks).map(|case| case.settled(policy)).collect();
    let families = paired.iter().flat_map(PairedJudge::families).collect();
    Verdicts { cases, reference, families, expired_waivers: waivers.expired.clone() }
}

/// How much of their time a run's transfers shared in the median attempt. NaN for a run of one transfer.
pub fn overlap(recorded: &RecordedRun) -> f64 {
    stats::median(&recorded.attempts.iter().filter_map(|attempt| attempt.overlap).collect_vec())
}

impl Verdicts<'_> {
    /// The runs whose verdicts another attempt could change, by place. A retry comes before a confirmation.
    pub fn in_doubt(&self, record: &Record) -> Vec<(usize, Purpose)> {
        let (mut wanted, mut of_checks) = (Vec::new(), HashSet::new());
        for case in &self.cases {
            match case.subject {
                Subject::Run(place) => {
                    wanted.extend(case.wants_pair.then_some((place, Purpose::Confirm)));
                    wanted.extend(case.wants.map(|purpose| (place, purpose)));
                }
                Subject::Check(number) if case.wants.is_some() => {
                    of_checks.extend(record.checks()[number].members.iter().map(|own| &own.run))
                }
                _ => {}
            }
        }
        wanted.extend(
            record.cases().filter(|(_, run)| of_checks.contains(&run.id)).map(|(place, _)| (place, Purpose::Retry)),
        );
        wanted.sort_by_key(|&(place, purpose)| (place, purpose != Purpose::Retry));
        wanted
    }
}
