//! From red cases to the transfers that are to blame for them.

use std::collections::HashMap;

use itertools::Itertools;

use crate::figures::{Figures, Flaw};
use crate::judge::findings::{Bound, CaseVerdict, Finding, Subject};
use crate::model::attempt::FaultKind;
use crate::model::check::Check;
use crate::model::verdict::{Basis, Gate, Shortfall, Verdict};
use crate::record::{Record, TransferIndex};
use crate::stats;

/// A member of a check that is under this share of the others' median is what pulled it down.
const LAGGING: f64 = 0.9;

/// Ordered from the gravest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symptom {
    Corrupt,
    Error,
    Fading,
    Dipping,
    Slow,
    Noisy,
}

/// One of these transfers, or all together, made a case red.
#[derive(Clone)]
pub struct Suspect {
    /// Its place among the verdicts.
    pub case: usize,
    pub symptom: Symptom,
    pub indices: Vec<TransferIndex>,
    /// Of a single transfer.
    pub shortfall: Option<Shortfall>,
}

impl Suspect {
    /// How much of the expected speed is missing, as a share.
    pub fn slowness(&self, record: &Record) -> Option<f64> {
        let unit = record.transfer(self.indices[0]).unit();
        self.shortfall.map(|own| 1.0 - unit.speed(own.figure) / unit.speed(own.expected))
    }
}

/// The suspects, and the red cases that have none.
pub fn of(record: &Record, figures: &Figures, cases: &[CaseVerdict<'_>]) -> (Vec<Suspect>, Vec<usize>) {
    let (mut suspects, mut others) = (Vec::new(), Vec::new());
    let places = record.places_for_checks();
    for (case, verdict) in cases.iter().enumerate().filter(|(_, verdict)| verdict.gate != Gate::Green) {
        let symptom = if verdict.verdict == Verdict::Inconclusive { Symptom::Noisy } else { Symptom::Slow };
        let found = match (verdict.subject, &verdict.findings[..]) {
            (Subject::Run(place), findings) => {
                let each = |own: Shortfall| {
                    let symptom = match own.basis {
                        Basis::Opening => Symptom::Fading,
                        Basis::Usual => Symptom::Dipping,
                        _ => symptom,
                    };
                    Suspect { case, symptom, indices: vec![(place, own.transfer)], shortfall: Some(own) }
                };
                let flaws = findings.iter().filter_map(Finding::flaw);
                let flawed = flaws.filter_map(|flaw| of_flaw(case, place, flaw, record));
                flawed.chain(verdict.shortfalls().map(each)).collect()
            }
            (Subject::Check(_), [Finding::NeedsFigure(run)]) => Vec::from_iter(
                places.get(run).and_then(|&place| of_flaw(case, place, figures[place].as_ref().err()?, record)),
            ),
            (Subject::Check(number), _) => {
                Vec::from_iter(of_check(case, verdict, &record.checks()[number], figures, &places))
            }
            (Subject::Missing, _) => Vec::new(),
        };
        others.extend((found.is_empty() || verdict.device_fault().is_some()).then_some(case));
        suspects.extend(found);
    }
    (suspects, others)
}

/// A fault that names no transfer, such as a hang, lies with all of them alike.
fn of_flaw(case: usize, place: usize, flaw: &Flaw, record: &Record) -> Option<Suspect> {
    let (symptom, culprit) = match flaw {
        Flaw::Fault(fault) if fault.kind.is_of_device() => return None,
        Flaw::Fault(fault) if fault.kind == FaultKind::Corrupt => (Symptom::Corrupt, fault.transfer),
        Flaw::Fault(fault) => (Symptom::Error, fault.transfer),
        Flaw::Impossible { transfer, .. } => (Symptom::Error, Some(*transfer)),
        Flaw::ImpossibleWallSpan(_) => (Symptom::Error, None),
        Flaw::Unmet(_) | Flaw::NotMeasured | Flaw::NotReached => return None,
    };
    let all = 0..record.runs()[place].run.transfers.len();
    let positions = culprit.filter(|culprit| all.contains(culprit)).map_or(all, |culprit| culprit..culprit + 1);
    let indices = positions.map(|position| (place, position)).collect_vec();
    (!indices.is_empty()).then_some(Suspect { case, symptom, indices, shortfall: None })
}

fn of_check(
    case: usize,
    verdict: &CaseVerdict<'_>,
    check: &Check,
    figures: &Figures,
    places: &HashMap<&str, usize>,
) -> Option<Suspect> {
    let miss = match verdict.findings.first().filter(|_| verdict.verdict == Verdict::Fail)? {
        Finding::Missed { miss, .. } | Finding::BelowTarget(miss) => miss,
        _ => return None,
    };
    let indices = check.members.iter().map(|member| (places[member.run.as_str()], member.transfer)).collect_vec();
    let rate =
        |&(place, position): &TransferIndex| figures[place].as_ref().map_or(f64::NAN, |own| own.typical(position));
    let (indices, shortfall) = match (miss.bound, &indices[..]) {
        (Bound::CheckMax { .. }, _) => return None,
        (Bound::Dip(_), _) => (indices, None),
        (bound, &[(_, transfer)]) => {
            let basis = if bound == Bound::CheckTarget { Basis::Target } else { Basis::Limit };
            (indices, Some(Shortfall { transfer, figure: miss.figure, expected: miss.expected, basis }))
        }
        _ => {
            let median = stats::median(&indices.iter().map(rate).collect_vec());
            let lagging = indices.iter().copied().filter(|index| rate(index) < median * LAGGING).collect_vec();
            (if lagging.is_empty() { indices } else { lagging }, None)
        }
    };
    Some(Suspect { case, symptom: Symptom::Slow, indices, shortfall })
}
