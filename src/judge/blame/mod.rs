//! Groups red cases by what they share, no more narrowly than the evidence allows.

mod factors;
mod shared_loss;
mod suspects;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::{Itertools, chain};

use self::factors::Factor;
pub use self::factors::Place;
pub use self::shared_loss::SharedLoss;
pub use self::suspects::{Suspect, Symptom};
use super::findings::{CaseVerdict, Finding, Subject};
use crate::figures::Flaw;
use crate::figures::{Figures, TransferIndex};
use crate::model::case::Unmet;
use crate::model::location::ExecutorKind;
use crate::model::units::Unit;
use crate::model::verdict::{Basis, Comparison};

/// For each symptom. Beyond it there is no pattern to speak of, and the rest are one group.
const MOST_GROUPS: usize = 8;
/// A rate under this multiple of a red one is no sign of health.
const AS_SLOW: f64 = 1.1;

/// Red cases that have something in common, by their places among the verdicts.
pub struct Cause<'a> {
    pub cases: Vec<usize>,
    pub kind: CauseKind<'a>,
}

pub enum CauseKind<'a> {
    Transfers(Box<Blame<'a>>),
    /// They regressed together against the reference. It holds the place of their family among the verdicts'.
    Family(usize),
    /// No transfer is to blame, and all have the finding of the first.
    SameFinding,
    Miscellaneous,
}

pub struct Blame<'a> {
    /// Absent for what is left over.
    pub shared: Option<Factor<'a>>,
    /// The executors that do well in that place.
    pub fine: Vec<ExecutorKind>,
    /// How many runs with that factor are under no suspicion.
    pub green_runs: usize,
    pub loss: Option<SharedLoss>,
    pub worst: Suspect,
    pub indices: BTreeSet<TransferIndex>,
}

struct CauseFinder<'j, 'a> {
    table: &'a Figures,
    comparisons: HashMap<usize, &'j [Comparison]>,
    /// The transfers that have a figure and are under no suspicion.
    sound: HashMap<Factor<'a>, Vec<TransferIndex>>,
}

/// The most telling first.
pub fn find<'a>(table: &'a Figures, cases: &[CaseVerdict<'a>]) -> Vec<Cause<'a>> {
    let (suspects, others) = suspects::of(table, cases);
    let comparisons = cases.iter().filter_map(|case| match case.subject {
        Subject::Run(place) if case.comparisons.is_empty() => Some((place, &case.against[..])),
        Subject::Run(place) => Some((place, &case.comparisons[..])),
        _ => None,
    });
    let mut finder = CauseFinder { table, comparisons: comparisons.collect(), sound: HashMap::new() };
    let suspected: HashSet<TransferIndex> = suspects.iter().flat_map(|suspect| &suspect.indices).copied().collect();
    let measured = table.cases().filter(|_| !suspects.is_empty()).flat_map(|(place, figures)| {
        let has_rates = |column: &Vec<_>| !column.is_empty() || figures.timeline.is_some();
        figures.columns.iter().positions(has_rates).map(move |position| (place, position))
    });
    let sound = measured.filter(|index| !suspected.contains(index));
    finder.sound =
        sound.flat_map(|index| finder.factors(index).into_iter().map(move |own| (own, index))).into_group_map();
    // What the host lacks comes first, since it can explain all the rest.
    let is_unmet = |finding: &Finding<'_>| {
        matches!(finding, Finding::NoFigures(Flaw::Unmet(Unmet::Require(_))) | Finding::LostGpus(_))
    };
    let (unmet, others) = others
        .into_iter()
        .partition(|case| cases[*case].findings.iter().any(is_unmet) || cases[*case].device_fault().is_some());
    let (of_families, suspects) = by_family(suspects, cases);
    let by_symptom =
        suspects.into_iter().into_group_map_by(|suspect| suspect.symptom).into_iter().sorted_by_key(|(own, _)| *own);
    let (noisy, graver): (Vec<_>, Vec<_>) = by_symptom.partition(|(symptom, _)| *symptom == Symptom::Noisy);
    let [noisy, graver] = [noisy, graver].map(|own| own.into_iter().flat_map(|(_, suspects)| finder.group(suspects)));
    chain!(by_finding(unmet, cases), graver, of_families, noisy, by_finding(others, cases)).collect()
}

/// A cause for each family that regressed against the reference, and the suspects that those leave unexplained.
fn by_family<'a>(mut suspects: Vec<Suspect>, cases: &[CaseVerdict<'_>]) -> (Vec<Cause<'a>>, Vec<Suspect>) {
    let members = cases.iter().enumerate().flat_map(|(case, verdict)| {
        let findings = verdict.findings.iter().filter_map(Finding::regressed_family);
        findings.map(move |(family, own)| ((case, own.position), family))
    });
    let members: BTreeMap<(usize, usize), usize> = members.collect();
    suspects.retain(|suspect| {
        !suspect
            .shortfall
            .is_some_and(|own| own.basis == Basis::Reference && members.contains_key(&(suspect.case, own.transfer)))
    });
    let families = members.into_iter().map(|((case, _), family)| (family, case)).unique().into_group_map();
    let causes = families.into_iter().sorted().map(|(family, cases)| Cause { cases, kind: CauseKind::Family(family) });
    (causes.collect(), suspects)
}

fn by_finding<'a>(red: Vec<usize>, cases: &[CaseVerdict<'_>]) -> Vec<Cause<'a>> {
    let telling = |case: usize| cases[case].device_fault().or(cases[case].findings.first());
    let are_alike = |a: usize, b: usize| match (telling(a), telling(b)) {
        (Some(Finding::Missing(_)), Some(Finding::Missing(_)))
        | (Some(Finding::NeedsFigure(_)), Some(Finding::NeedsFigure(_))) => true,
        (first, second) => cases[a].denied == cases[b].denied && (cases[a].denied.is_some() || first == second),
    };
    let mut causes: Vec<Cause<'a>> = Vec::new();
    for case in red {
        let known = causes.iter().take(MOST_GROUPS).position(|cause| are_alike(cause.cases[0], case));
        let at = known.unwrap_or(causes.len().min(MOST_GROUPS));
        let kind = if at < MOST_GROUPS { CauseKind::SameFinding } else { CauseKind::Miscellaneous };
        causes.extend((at == causes.len()).then_some(Cause { cases: Vec::new(), kind }));
        causes[at].cases.push(case);
    }
    causes
}

impl<'a> CauseFinder<'_, 'a> {
    fn factors(&self, index: TransferIndex) -> BTreeSet<Factor<'a>> {
        factors::of(self.table.transfer(index), &self.table.runs[index.0].run.test, &self.table.header.machine)
    }

    fn sound(&self, shared: Factor<'a>) -> &[TransferIndex] {
        self.sound.get(&shared).map_or(&[], Vec::as_slice)
    }

    /// The share of its baseline's speed, or of its `min`, that a transfer lacks.
    fn slowness(&self, index @ (place, position): TransferIndex, basis: Basis) -> Option<f64> {
        if basis == Basis::Baseline {
            return Some(self.comparisons.get(&place)?.get(position)?.drop);
        }
        let min = self.table.transfer(index).expect.min.as_ref()?;
        Some(1.0 - self.rate(index)? / min.value)
    }

    /// A latency has none.
    fn rate(&self, index: TransferIndex) -> Option<f64> {
        self.table.typical(index).filter(|_| self.table.transfer(index).unit() == Unit::GbPerS)
    }

    /// Whether it would have failed, had it been much slower.
    fn is_telling(&self, index: &TransferIndex) -> bool {
        self.table.transfer(*index).expect.siblings.is_some()
            || self.slowness(*index, Basis::Baseline).is_some()
            || self.slowness(*index, Basis::Limit).is_some_and(|slowness| slowness > -1.0)
    }

    fn loss(&self, shared: Factor<'a>, red: &HashMap<TransferIndex, f64>, bases: &[Basis]) -> Option<SharedLoss> {
        bases.iter().find_map(|&basis| {
            let all =
                red.keys().chain(self.sound(shared)).filter_map(|index| Some((*index, self.slowness(*index, basis)?)));
            shared_loss::among(&all.collect_vec(), basis, |index| red.contains_key(index))
        })
    }

    /// Green transfers that are no faster than a red one over the same links. They only have a looser limit, and clear
    /// nothing.
    fn as_slow_as(&self, suspects: &[Suspect]) -> HashSet<TransferIndex> {
        let links = |index: TransferIndex| self.table.header.machine.links(self.table.transfer(index));
        let rate = |index| self.rate(index).unwrap_or(f64::NAN);
        let slow = suspects.iter().filter(|own| own.symptom == Symptom::Slow).flat_map(|own| &own.indices);
        let red =
            slow.map(|index| (links(*index), rate(*index))).into_grouping_map().reduce(|most, _, own| most.max(own));
        let is_as_slow =
            |index: &TransferIndex| red.get(&links(*index)).is_some_and(|red| rate(*index) < red * AS_SLOW);
        self.sound((None, Place::Anywhere)).iter().copied().filter(is_as_slow).collect()
    }

    /// Takes, again and again, the factor that covers the most suspects and the fewest sound transfers.
    fn group(&self, suspects: Vec<Suspect>) -> Vec<Cause<'a>> {
        let as_slow = self.as_slow_as(&suspects);
        let traced =
            suspects.into_iter().map(|own| (own.indices.iter().map(|index| self.factors(*index)).collect_vec(), own));
        let (mut suspects, mut causes) = (traced.collect_vec(), Vec::new());
        while !suspects.is_empty() {
            // A transfer that misses several limits is one piece of evidence. So are the transfers of one hang together.
            let mut covered: BTreeMap<Factor<'a>, HashMap<TransferIndex, f64>> = BTreeMap::new();
            for (factors, suspect) in &suspects {
                for (own, index) in factors
                    .iter()
                    .zip(&suspect.indices)
                    .flat_map(|(all, index)| all.iter().map(move |own| (own, index)))
                {
                    let weight = covered.entry(*own).or_default().entry(*index).or_default();
                    *weight = weight.max(1.0 / suspect.indices.len() as f64);
                }
            }
            // An executor is blamed only where another is seen to do well.
            let fine = |place| {
                let is_fine =
                    |own| !covered.contains_key(&own) && self.sound(own).iter().any(|index| self.is_telling(index));
                ExecutorKind::ALL.iter().copied().filter(|kind| is_fine((Some(*kind), place))).collect_vec()
            };
            let is_used =
                |basis: &Basis| suspects.iter().any(|(_, own)| own.shortfall.is_some_and(|own| own.basis == *basis));
            let bases = [Basis::Baseline, Basis::Limit].into_iter().filter(is_used).collect_vec();
            let candidates =
                covered.iter().filter(|((executor, place), _)| executor.is_none() || !fine(*place).is_empty());
            let scored = candidates.map(|(own, red)| {
                let guilty = (red.values().sum::<f64>() * 1e6).round() / 1e6;
                let score = guilty * guilty
                    / (guilty + self.sound(*own).iter().filter(|index| !as_slow.contains(index)).count() as f64);
                let loss = self.loss(*own, red, &bases).filter(|loss| loss.score > score);
                // A loss on all links of a class is not the fault of the test that saw it.
                let is_apt = loss.is_none() || !matches!(own.1, Place::Test(..));
                ((loss.as_ref().map_or(score, |loss| loss.score), is_apt), *own, loss)
            });
            let best = scored
                .reduce(|best, own| if own.0 > best.0 { own } else { best })
                .filter(|_| causes.len() < MOST_GROUPS);
            let (shared, loss) = best.map_or((None, None), |(_, own, loss)| (Some(own), loss));
            let group: Vec<_>;
            (group, suspects) = suspects.into_iter().partition(|(factors, suspect)| match &loss {
                Some(loss) => suspect.indices.iter().any(|index| loss.red.contains(index)),
                None => shared.is_none_or(|shared| factors.iter().any(|own| own.contains(&shared))),
            });
            let fine = shared.map_or(Vec::new(), |(_, place)| fine(place));
            let all_factors = group.iter().flat_map(|(factors, _)| factors).flatten();
            let shared = shared.map(|shared| if loss.is_some() { shared } else { narrowed(shared, all_factors) });
            causes.push(self.cause(shared, fine, loss, &group.iter().map(|(_, suspect)| suspect).collect_vec()));
        }
        causes
    }

    fn cause(
        &self,
        shared: Option<Factor<'a>>,
        fine: Vec<ExecutorKind>,
        loss: Option<SharedLoss>,
        group: &[&Suspect],
    ) -> Cause<'a> {
        // A rate says more than a latency does, and a single transfer more than many together.
        let severity = |suspect: &Suspect| {
            let has_rate = self.table.transfer(suspect.indices[0]).unit() == Unit::GbPerS;
            (suspect.slowness(self.table).map(|slowness| (has_rate, slowness)), suspect.indices.len() == 1)
        };
        let worst =
            group.iter().fold(group[0], |worst, own| if severity(own) > severity(worst) { own } else { worst }).clone();
        let indices: BTreeSet<TransferIndex> = group.iter().flat_map(|suspect| &suspect.indices).copied().collect();
        let suspected: HashSet<usize> = indices.iter().map(|(place, _)| *place).collect();
        let sound_runs = shared.iter().flat_map(|own| self.sound(*own)).map(|(place, _)| place).dedup();
        let green_runs = sound_runs.filter(|place| !suspected.contains(place)).count();
        let cases = group.iter().map(|suspect| suspect.case).dedup().collect();
        Cause { cases, kind: CauseKind::Transfers(Box::new(Blame { shared, fine, green_runs, loss, worst, indices })) }
    }
}

/// The one link that a whole group crosses, if there is one, says more than any wider place.
fn narrowed<'a: 't, 't>(shared: Factor<'a>, all: impl Iterator<Item = &'t Factor<'a>>) -> Factor<'a> {
    let links = all.filter(|(executor, place)| *executor == shared.0 && matches!(place, Place::Link(_)));
    links.unique().exactly_one().map_or(shared, |only| *only)
}
