//! The search over `Scope` for what suspects share, no more narrowly than the evidence allows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::further;
use super::shared_loss::{self, SharedLoss};
use super::suspects::{Suspect, Symptom};
use crate::figures::{Figures, TransferIndex};
use crate::judge::evidence::{ALIKE, NEARLY_ALL, NOTABLE};
use crate::judge::findings::{CaseVerdict, Subject};
use crate::model::fabric::{FabricPart, Network};
use crate::model::family::Family;
use crate::model::link::{Link, LinkClass};
use crate::model::location::{Device, ExecutorKind};
use crate::model::scope::{Place, Scope};
use crate::model::units::Unit;
use crate::model::verdict::{Basis, Comparison};

/// For each symptom. Beyond it there is no pattern to speak of, and the rest are one group.
pub const MOST_GROUPS: usize = 8;

pub struct Blame {
    /// Absent for what is left over.
    pub shared: Option<Scope>,
    /// The executors that do well in that place.
    pub fine: Vec<ExecutorKind>,
    /// How many runs in that scope are under no suspicion.
    pub green_runs: usize,
    pub loss: Option<SharedLoss>,
    pub worst: Suspect,
    pub indices: BTreeSet<TransferIndex>,
    /// The NICs of a cluster whose transfers are nearly all among those.
    pub nics: BTreeSet<Device>,
}

pub struct BlameSearch<'a> {
    table: &'a Figures,
    fabric: Network<'a>,
    comparisons: HashMap<usize, &'a [Comparison]>,
    /// The transfers that have a figure and are under no suspicion, for the scopes that hold a suspect.
    sound: HashMap<Scope, Vec<TransferIndex>>,
}

/// Each place of a transfer, for all executors and for its own. A call has no executor, and its families instead.
fn scopes_of(index: TransferIndex, table: &Figures, fabric: &Network<'_>) -> BTreeSet<Scope> {
    let (transfer, machine, test) = (table.transfer(index), &table.header.machine, table.runs[index.0].run.test.id());
    if let Some((parts, [sender, receiver])) = fabric.parts(transfer).zip(machine.fabric_ends(transfer)) {
        let link = Link { from: sender.to, to: receiver.to };
        let plain = [Place::Link(link), Place::BothWays(link.undirected()), Place::Test(test.into()), Place::Anywhere];
        let memories = [sender.from, receiver.from].map(Place::Device);
        let places = plain.into_iter().chain(memories).chain(parts.into_iter().map(Place::Fabric));
        return places.map(|place| Scope { family: Family::default(), place }).chain([all_nic_links()]).collect();
    }
    let places = Place::around(transfer, machine).chain([Place::Test(test.into()), Place::Anywhere]);
    let places = places.map(|place| (place, None)).chain([(Place::Anywhere, Some(machine.class(transfer)))]);
    let narrowest = Family::of(transfer, machine);
    let both = places.flat_map(|place| [(place.clone(), None), (place, narrowest.executor)]);
    let of_calls = narrowest.call.into_iter().flat_map(|_| narrowest.with_wider());
    both.map(|((place, class), executor)| Scope { family: Family { class, executor, ..Family::default() }, place })
        .chain(of_calls.map(|family| Scope { family, place: Place::Anywhere }))
        .collect()
}

fn all_nic_links() -> Scope {
    Scope { family: Family { class: Some(LinkClass::Nic), ..Family::default() }, place: Place::Anywhere }
}

/// Of places that explain a fabric's transfers equally well, the lowest is named. Where only GPU memory was measured, a
/// GPU, its path and its NIC are such, and the NIC is the likeliest.
fn doubt_in_fabric(place: &Place) -> u8 {
    match place {
        Place::Link(_) | Place::BothWays(_) => 0,
        Place::Fabric(FabricPart::Nic(_) | FabricPart::Sending(_) | FabricPart::Receiving(_) | FabricPart::Path(_)) => {
            1
        }
        Place::Test(_) => 3,
        _ => 2,
    }
}

impl<'a> BlameSearch<'a> {
    pub fn new(table: &'a Figures, cases: &'a [CaseVerdict<'_>], suspects: &[Suspect]) -> Self {
        let comparisons = cases.iter().filter_map(|case| match case.subject {
            Subject::Run(place) if case.comparisons.is_empty() => Some((place, &case.against[..])),
            Subject::Run(place) => Some((place, &case.comparisons[..])),
            _ => None,
        });
        let suspected: HashSet<&TransferIndex> = suspects.iter().flat_map(|suspect| &suspect.indices).collect();
        let measured = table.cases().filter(|_| !suspects.is_empty()).flat_map(|(place, figures)| {
            let has_rates = |column: &Vec<_>| !column.is_empty() || figures.timeline.is_some();
            figures.columns.iter().positions(has_rates).map(move |position| (place, position))
        });
        let sound = measured.filter(|index| !suspected.contains(index));
        let fabric = Network::of(&table.header.machine);
        let of_suspects: HashSet<Scope> =
            suspected.iter().flat_map(|index| scopes_of(**index, table, &fabric)).collect();
        let is_needed = |scope: &Scope| scope.family.executor.is_some() || of_suspects.contains(scope);
        let sound = sound.flat_map(|index| {
            scopes_of(index, table, &fabric).into_iter().filter(is_needed).map(move |scope| (scope, index))
        });
        let sound = sound.into_group_map();
        Self { table, fabric, comparisons: comparisons.collect(), sound }
    }

    fn sound(&self, scope: &Scope) -> &[TransferIndex] {
        self.sound.get(scope).map_or(&[], Vec::as_slice)
    }

    fn is_call(&self, index: TransferIndex) -> bool {
        self.table.transfer(index).call.is_some()
    }

    fn is_between_hosts(&self, index: &TransferIndex) -> bool {
        self.table.header.machine.fabric_link(self.table.transfer(*index)).is_some()
    }

    /// A wide part of a fabric holds many red transfers by chance, as every host does when five rails are slow. So nearly
    /// all of its transfers must be red, or a far larger share than elsewhere. Each pair counts the red and the sound.
    fn stands_out([red, sound]: [f64; 2], [all_red, all_sound]: [f64; 2]) -> bool {
        let (inside, outside) = (red / (red + sound), (all_red - red) / (all_red - red + all_sound - sound));
        inside >= NEARLY_ALL || (sound < all_sound && inside >= ALIKE * outside)
    }

    fn nics_at_fault(&self, indices: &BTreeSet<TransferIndex>) -> BTreeSet<Device> {
        let links =
            indices.iter().filter_map(|index| self.table.header.machine.fabric_link(self.table.transfer(*index)));
        let counts = links.flat_map(|link| [link.from, link.to]).counts().into_iter();
        let at_fault = counts.filter(|&(nic, red)| {
            let sound = self.sound(&Scope { family: Family::default(), place: Place::Fabric(FabricPart::Nic(nic)) });
            red as f64 >= NEARLY_ALL * (red + sound.len()) as f64
        });
        at_fault.map(|(nic, _)| nic).collect()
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

    fn loss(&self, shared: &Scope, red: &HashMap<TransferIndex, f64>, bases: &[Basis]) -> Option<SharedLoss> {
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
        let slow =
            suspects.iter().filter(|suspect| suspect.symptom == Symptom::Slow).flat_map(|suspect| &suspect.indices);
        // The size of a call rules its rate more than its link does.
        let slow = slow.filter(|index| !self.is_call(**index));
        let red =
            slow.map(|index| (links(*index), rate(*index))).into_grouping_map().reduce(|most, _, next| most.max(next));
        let is_as_slow =
            |index: &TransferIndex| red.get(&links(*index)).is_some_and(|red| rate(*index) < red * (1.0 + NOTABLE));
        self.sound(&Scope { family: Family::default(), place: Place::Anywhere })
            .iter()
            .copied()
            .filter(is_as_slow)
            .collect()
    }

    /// Takes, again and again, the scope that covers the most suspects and the fewest sound transfers. Each blame
    /// comes with its cases.
    pub fn group(&self, suspects: Vec<Suspect>) -> Vec<(Blame, Vec<usize>)> {
        let as_slow = self.as_slow_as(&suspects);
        let indices = suspects.iter().flat_map(|suspect| &suspect.indices).unique();
        let scopes: HashMap<TransferIndex, _> =
            indices.map(|index| (*index, scopes_of(*index, self.table, &self.fabric))).collect();
        let between_hosts: HashSet<&TransferIndex> =
            scopes.keys().filter(|index| self.is_between_hosts(index)).collect();
        let (mut suspects, mut blames) = (suspects, Vec::new());
        while !suspects.is_empty() {
            // A transfer that misses several limits is one piece of evidence. So are the transfers of one hang together.
            let mut covered: BTreeMap<&Scope, HashMap<TransferIndex, f64>> = BTreeMap::new();
            for Suspect { indices, .. } in &suspects {
                for (scope, index) in indices.iter().flat_map(|index| scopes[index].iter().map(|scope| (scope, *index)))
                {
                    let weight = covered.entry(scope).or_default().entry(index).or_default();
                    *weight = weight.max(1.0 / indices.len() as f64);
                }
            }
            // An executor is blamed only where another is seen to do well.
            let fine = |scope: &Scope| {
                let is_fine = |kind: &ExecutorKind| {
                    let other = Scope { family: Family { executor: Some(*kind), ..scope.family }, ..scope.clone() };
                    !covered.contains_key(&other) && self.sound(&other).iter().any(|index| self.is_telling(index))
                };
                ExecutorKind::ALL.iter().copied().filter(is_fine).collect_vec()
            };
            let is_used =
                |basis: &Basis| suspects.iter().flat_map(|suspect| suspect.shortfall).any(|slow| slow.basis == *basis);
            let bases = [Basis::Baseline, Basis::Limit].into_iter().filter(is_used).collect_vec();
            let candidates =
                covered.iter().filter(|(scope, _)| scope.family.executor.is_none() || !fine(scope).is_empty());
            let count = |scope: &Scope| {
                let guilty =
                    (covered.get(scope).into_iter().flat_map(HashMap::values).sum::<f64>() * 1e6).round() / 1e6;
                [guilty, self.sound(scope).iter().filter(|index| !as_slow.contains(index)).count() as f64]
            };
            let over_nics = count(&all_nic_links());
            let scored = candidates.filter_map(|(&scope @ Scope { family, place }, red)| {
                let (counts @ [guilty, innocent], is_in_fabric) =
                    (count(scope), red.keys().all(|index| between_hosts.contains(index)));
                let score = guilty * guilty / (guilty + innocent);
                let loss = self.loss(scope, red, &bases).filter(|loss| loss.score > score);
                if is_in_fabric && loss.is_none() && !Self::stands_out(counts, over_nics) {
                    return None;
                }
                // A loss on all links of a class is not the fault of the test that saw it.
                let is_apt = loss.is_none() || !matches!(place, Place::Test(_));
                // Calls that are red alone say nothing against their link. Their narrowest family names them best, or
                // else their test.
                let is_test_of_calls = matches!(place, Place::Test(_)) && red.keys().all(|index| self.is_call(*index));
                let of_calls = (family.call.map(|_| Reverse(family.open_traits())), is_test_of_calls);
                let tie = (
                    of_calls,
                    Reverse((
                        is_in_fabric.then(|| doubt_in_fabric(place)),
                        family.executor,
                        place,
                        family.class.is_none(),
                    )),
                );
                Some(((loss.as_ref().map_or(score, |loss| loss.score), is_apt, tie), scope, loss))
            });
            let best = scored.reduce(|best, other| if other.0 > best.0 { other } else { best });
            let (shared, loss) =
                best.filter(|_| blames.len() < MOST_GROUPS).map(|(_, scope, loss)| (scope, loss)).unzip();
            let (fine, loss) = (shared.map_or(Vec::new(), fine), loss.flatten());
            let is_explained = |index: &TransferIndex| match &loss {
                Some(loss) => loss.red.contains(index),
                None => shared.is_none_or(|shared| scopes[index].contains(shared)),
            };
            let group = suspects.extract_if(.., |suspect| suspect.indices.iter().any(is_explained)).collect_vec();
            let indices: BTreeSet<TransferIndex> = group.iter().flat_map(|suspect| &suspect.indices).copied().collect();
            let has_only_calls = indices.iter().all(|index| self.is_call(*index));
            // The one link that a whole group crosses, if there is one, says more than any wider place.
            let shared = shared.map(|shared| {
                let is_link = |scope: &&Scope| {
                    scope.family.executor == shared.family.executor && matches!(scope.place, Place::Link(_))
                };
                let links = indices.iter().flat_map(|index| &scopes[index]).filter(is_link).unique();
                links.exactly_one().ok().filter(|_| loss.is_none() && !has_only_calls).unwrap_or(shared).clone()
            });
            let suspected: HashSet<usize> = indices.iter().map(|(place, _)| *place).collect();
            let sound_runs = shared.iter().flat_map(|scope| self.sound(scope)).map(|(place, _)| place).dedup();
            let green_runs = sound_runs.filter(|place| !suspected.contains(place)).count();
            let (worst, mut nics) = (self.worst_of(&group).clone(), self.nics_at_fault(&indices));
            let end = shared.as_ref().and_then(|scope| further::end_at_fault(scope, &worst, self.table));
            nics.retain(|nic| end.as_ref().is_none_or(|end| end.rank() == Some(nic.rank)));
            let shared = end.map(|end| Scope { family: Family::default(), place: Place::Fabric(end) }).or(shared);
            let blame = Blame { shared, fine, green_runs, loss, worst, indices, nics };
            blames.push((blame, group.iter().map(|suspect| suspect.case).dedup().collect()));
        }
        blames
    }

    /// A rate says more than a latency does, and a single transfer more than many together.
    fn worst_of<'s>(&self, group: &'s [Suspect]) -> &'s Suspect {
        let severity = |suspect: &Suspect| {
            let has_rate = self.table.transfer(suspect.indices[0]).unit() == Unit::GbPerS;
            (suspect.slowness(self.table).map(|slowness| (has_rate, slowness)), suspect.indices.len() == 1)
        };
        group.iter().fold(&group[0], |worst, other| if severity(other) > severity(worst) { other } else { worst })
    }
}
