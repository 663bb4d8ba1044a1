//! From red cases to the transfers that are to blame for them.

use std::collections::HashMap;

use itertools::Itertools;

use crate::figures::{Figures, Flaw, TransferIndex};
use crate::judge::evidence::NOTABLE;
use crate::judge::findings::{CaseVerdict, Finding, Subject};
use crate::model::attempt::{Fault, FaultKind};
use crate::model::check::Check;
use crate::model::margin::LimitKey;
use crate::model::verdict::{Basis, Gate, Shortfall, Verdict};
use crate::stats;

/// Ordered from the gravest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symptom {
    Corrupt,
    Leaking,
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
    pub fn slowness(&self, table: &Figures) -> Option<f64> {
        let unit = table.transfer(self.indices[0]).unit();
        self.shortfall.map(|slow| 1.0 - unit.speed(slow.figure) / unit.speed(slow.expected))
    }
}

/// The suspects, and the red cases that have none.
pub fn of(table: &Figures, cases: &[CaseVerdict<'_>]) -> (Vec<Suspect>, Vec<usize>) {
    let (mut suspects, mut others) = (Vec::new(), Vec::new());
    let places = table.places_for_checks();
    for (case, verdict) in cases.iter().enumerate().filter(|(_, verdict)| verdict.gate != Gate::Green) {
        let symptom = if verdict.verdict == Verdict::Inconclusive { Symptom::Noisy } else { Symptom::Slow };
        let found = match (verdict.subject, &verdict.findings[..]) {
            (Subject::Run(place), findings) => {
                let each = |slow: Shortfall| {
                    let symptom = match slow.basis {
                        Basis::Opening => Symptom::Fading,
                        Basis::Usual => Symptom::Dipping,
                        _ => symptom,
                    };
                    Suspect { case, symptom, indices: vec![(place, slow.transfer)], shortfall: Some(slow) }
                };
                let flaws = findings.iter().filter_map(Finding::flaw);
                let flawed = flaws.filter_map(|flaw| of_flaw(case, place, flaw, table));
                flawed.chain(verdict.shortfalls().map(each)).collect()
            }
            (Subject::Check(_), [Finding::NeedsFigure(run)]) => Vec::from_iter(
                places.get(run).and_then(|&place| of_flaw(case, place, table.runs[place].flaws.first()?, table)),
            ),
            (Subject::Check(number), _) => {
                Vec::from_iter(of_check(case, verdict, &table.checks[number], table, &places))
            }
            (Subject::Missing, _) => Vec::new(),
        };
        others.extend((found.is_empty() || verdict.device_fault().is_some()).then_some(case));
        suspects.extend(found);
    }
    (suspects, others)
}

/// A fault that names no transfer, such as a hang, lies alike with all those of the ranks that it arose on.
fn of_flaw(case: usize, place: usize, flaw: &Flaw, table: &Figures) -> Option<Suspect> {
    let symptom = match flaw {
        Flaw::Fault(fault) if fault.kind.is_of_device() => return None,
        Flaw::Fault(fault) if fault.kind == FaultKind::Corrupt => Symptom::Corrupt,
        Flaw::Fault(fault) if fault.kind == FaultKind::Leaked => Symptom::Leaking,
        Flaw::Fault(_) | Flaw::Impossible { .. } | Flaw::ImpossibleWallSpan(_) => Symptom::Error,
        Flaw::Unmet(_) | Flaw::NotMeasured | Flaw::NotReached => return None,
    };
    let count = table.runs[place].columns.len();
    let positions = flaw.culprit(count).map_or(0..count, |culprit| culprit..culprit + 1);
    let mut indices = positions.map(|position| (place, position)).collect_vec();
    if let Flaw::Fault(Fault { transfer: None, ranks, .. }) = flaw {
        let is_there =
            |index: &TransferIndex| table.transfer(*index).ranks().any(|rank| ranks.contains(&rank.number()));
        indices.retain(|index| ranks.is_empty() || is_there(index));
    }
    (!indices.is_empty()).then_some(Suspect { case, symptom, indices, shortfall: None })
}

fn of_check(
    case: usize,
    verdict: &CaseVerdict<'_>,
    check: &Check,
    table: &Figures,
    places: &HashMap<&str, usize>,
) -> Option<Suspect> {
    let miss = match verdict.findings.first().filter(|_| verdict.verdict == Verdict::Fail)? {
        Finding::Missed { miss, .. } | Finding::BelowTarget(miss) => miss,
        _ => return None,
    };
    let indices = check.members.iter().map(|member| (places[member.run.as_str()], member.transfer)).collect_vec();
    let rate =
        |index: &TransferIndex| table.typical(*index).map_or(f64::NAN, |figure| table.transfer(*index).rate(figure));
    let (indices, shortfall) = match miss.demand.key {
        LimitKey::Max => return None,
        LimitKey::MaxDip => (indices, None),
        LimitKey::MinShare | LimitKey::TargetShare => (vec![miss.demand.index], None),
        _ if indices.len() == 1 => {
            let is_in_own_unit = table.transfer(indices[0]).unit() == miss.demand.unit;
            (indices, miss.shortfall().filter(|_| is_in_own_unit))
        }
        _ => {
            let median = stats::median(&indices.iter().map(rate).collect_vec());
            // Those that are notably slower than the others pulled the check down.
            let lagging = indices.iter().copied().filter(|index| rate(index) < median * (1.0 - NOTABLE)).collect_vec();
            (if lagging.is_empty() { indices } else { lagging }, None)
        }
    };
    Some(Suspect { case, symptom: Symptom::Slow, indices, shortfall })
}
