//! Groups red cases by what they share, and sets beside each group the facts that bear on it.

mod suspects;
mod traits;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use self::suspects::{Spot, Suspect, Symptom};
use self::traits::{Place, Trait, executor_name};
use super::against::History;
use super::evidence::describe;
use super::facts::{self, Fact};
use crate::model::case::Unmet;
use crate::model::cause::{Basis, Cause, Shortfall};
use crate::model::location::ExecutorKind;
use crate::model::results::{Case, Detail, Mark, Measured, Results};
use crate::model::units::percent;
use crate::model::{counted, joined};

/// For each symptom. Beyond it there is no pattern to speak of, and the rest are one group.
const MOST_GROUPS: usize = 8;
const LONGEST_NEWS: usize = 160;
/// A drop that a baseline's figure must show before the baseline is said to have been faster.
const NOTABLE_DROP: f64 = 0.03;

/// The transfers with some trait that have a figure and are under no suspicion.
#[derive(Default)]
struct Sound {
    transfers: usize,
    /// Whether any of them would have failed, had it been much slower.
    is_telling: bool,
    runs: Vec<usize>,
}

struct Inquiry<'a> {
    results: &'a Results,
    facts: &'a [Fact],
    history: &'a History,
    sound: HashMap<Trait<'a>, Sound>,
}

type Traced<'a> = (Suspect<'a>, BTreeSet<Trait<'a>>);

pub fn find(results: &Results, facts: &[Fact], history: &History) -> Vec<Cause> {
    let (suspects, others) = suspects::of(results);
    let mut inquiry = Inquiry { results, facts, history, sound: HashMap::new() };
    inquiry.count_sound(&suspects);
    let mut by_symptom: BTreeMap<Symptom, Vec<Traced<'_>>> = BTreeMap::new();
    for suspect in suspects {
        let traits = suspect.spots.iter().flat_map(|spot| inquiry.traits(*spot)).collect();
        by_symptom.entry(suspect.symptom).or_default().push((suspect, traits));
    }
    // What the host lacks comes first, since it can explain all the rest.
    let (unmet, others) = others.into_iter().partition(
        |case| matches!(case.detail, Detail::Run(result) if matches!(result.run.unmet, Some(Unmet::Require(_)))),
    );
    let grouped = by_symptom.into_values().flat_map(|suspects| inquiry.group(suspects));
    by_reason(unmet).into_iter().chain(grouped).chain(by_reason(others)).collect()
}

fn is_closely_bound(measured: &Measured) -> bool {
    let limits = &measured.transfer.expect;
    let has_close_floor = limits.min.as_ref().zip(measured.gb_per_s).is_some_and(|(min, rate)| min.value > rate / 2.0);
    has_close_floor || limits.siblings.is_some() || measured.baseline.is_some()
}

/// For cases that no transfer is to blame for.
fn by_reason(cases: Vec<Case<'_>>) -> Vec<Cause> {
    let mut causes: Vec<(&str, Cause)> = Vec::new();
    for case in cases {
        let reason = match case.judgement.reasons.first() {
            _ if case.judgement.marks.contains(&Mark::Missing) => "in the baseline, but no longer planned",
            Some(reason) if causes.len() < MOST_GROUPS || causes.iter().any(|(own, _)| own == reason) => reason,
            _ => "red for other reasons",
        };
        let at = causes.iter().position(|(own, _)| *own == reason).unwrap_or_else(|| {
            causes.push((reason, Cause { rerun: case.judgement.rerun.clone(), ..Cause::default() }));
            causes.len() - 1
        });
        causes[at].1.cases.push(case.id.to_owned());
    }
    let titled = causes.into_iter().map(|(reason, cause)| {
        let (news, advice) =
            reason.split_once("; ").map_or((reason, None), |(news, rest)| (news, Some(rest.to_owned())));
        let (short, whole) = match news.len() > LONGEST_NEWS {
            true => (format!("{}...", &news[..news.floor_char_boundary(LONGEST_NEWS)]), Some(news.to_owned())),
            false => (news.to_owned(), None),
        };
        let (whose, first) = match cause.cases.as_slice() {
            [only] => (only.clone(), None),
            all => (counted(all.len(), "case"), Some(format!("the first is {}", all[0]))),
        };
        Cause {
            title: format!("{whose}: {short}"),
            evidence: [whole, advice, first].into_iter().flatten().collect(),
            ..cause
        }
    });
    titled.collect()
}

impl<'a> Inquiry<'a> {
    fn measured(&self, (place, position): Spot) -> &'a Measured {
        &self.results.runs[place].run.transfers[position]
    }

    fn traits(&self, spot: Spot) -> BTreeSet<Trait<'a>> {
        traits::of(&self.measured(spot).transfer, &self.results.runs[spot.0].run.test, &self.results.machine)
    }

    fn count_sound(&mut self, suspects: &[Suspect<'_>]) {
        let suspected: HashSet<Spot> = suspects.iter().flat_map(|suspect| &suspect.spots).copied().collect();
        for (place, result) in self.results.runs.iter().enumerate().filter(|_| !suspects.is_empty()) {
            for spot in (0..result.run.transfers.len()).map(|position| (place, position)) {
                if suspected.contains(&spot) || self.measured(spot).figure().is_none() {
                    continue;
                }
                let is_telling = is_closely_bound(self.measured(spot));
                for own in self.traits(spot) {
                    let sound = self.sound.entry(own).or_default();
                    sound.transfers += 1;
                    sound.is_telling |= is_telling;
                    sound.runs.extend((sound.runs.last() != Some(&place)).then_some(place));
                }
            }
        }
    }

    /// Takes, again and again, the trait that covers the most suspects and the fewest sound transfers.
    fn group(&self, mut suspects: Vec<Traced<'a>>) -> Vec<Cause> {
        let mut causes = Vec::new();
        while !suspects.is_empty() {
            // A transfer that misses several limits is one piece of evidence.
            let mut covered: BTreeMap<Trait<'_>, HashSet<Spot>> = BTreeMap::new();
            for (suspect, traits) in &suspects {
                traits.iter().for_each(|own| covered.entry(*own).or_default().extend([suspect.spots[0]]));
            }
            // An executor is blamed only where another is seen to do well.
            let is_cleared = |kind, place| {
                let own = (Some(kind), place);
                !covered.contains_key(&own) && self.sound.get(&own).is_some_and(|sound| sound.is_telling)
            };
            let cleared = |place| ExecutorKind::ALL.iter().copied().filter(move |kind| is_cleared(*kind, place));
            let score = |(own, spots): &(&Trait<'_>, &HashSet<Spot>)| {
                let (guilty, sound) = (spots.len() as f64, self.sound.get(own).map_or(0, |sound| sound.transfers));
                guilty * guilty / (guilty + sound as f64)
            };
            let candidates =
                covered.iter().filter(|((executor, place), _)| executor.is_none() || cleared(*place).next().is_some());
            let best = candidates.min_by(|a, b| score(b).total_cmp(&score(a))).filter(|_| causes.len() < MOST_GROUPS);
            let shared = best.map(|(own, _)| *own);
            let fine = shared.iter().flat_map(|(_, place)| cleared(*place)).map(executor_name).collect();
            let (group, rest) =
                suspects.into_iter().partition(|(_, traits)| shared.is_none_or(|shared| traits.contains(&shared)));
            suspects = rest;
            causes.push(self.cause(shared, &fine, group));
        }
        causes
    }

    /// `shared` is absent for what is left over, and `fine` names the executors that do well there.
    fn cause(&self, shared: Option<Trait<'a>>, fine: &BTreeSet<&str>, group: Vec<Traced<'a>>) -> Cause {
        let mut seen = HashSet::new();
        let ids = group.iter().map(|(suspect, _)| suspect.case.id).filter(|id| seen.insert(*id));
        let cases: Vec<String> = ids.map(str::to_owned).collect();
        // A rate says more than a latency does.
        let severity = |suspect: &Suspect<'_>| {
            let has_rate = self.measured(suspect.spots[0]).gb_per_s.is_some();
            suspect.shortfall.map_or(0.0, |shortfall| self.slowness(suspect, shortfall) + f64::from(u8::from(has_rate)))
        };
        let suspects = || group.iter().map(|(suspect, _)| suspect);
        let worst = suspects().min_by(|a, b| severity(b).total_cmp(&severity(a))).unwrap_or(&group[0].0);
        let symptom = match worst.symptom {
            Symptom::Corrupt => "corrupt data",
            Symptom::Error => "errors",
            Symptom::Slow => "slow",
            Symptom::Noisy => "too noisy to tell",
        };
        let title = match shared {
            Some(shared) => self.title(narrowed(shared, &group), symptom, &group, cases.len(), fine),
            None => format!("Elsewhere: {symptom} in {}", counted(cases.len(), "case")),
        };
        let (evidence, rerun) = (self.evidence(worst), worst.case.judgement.rerun.clone());
        Cause { title, evidence, facts: self.facts_for(&suspects().collect::<Vec<_>>()), rerun, cases }
    }

    fn title(
        &self,
        shared @ (executor, place): Trait<'a>,
        symptom: &str,
        group: &[Traced<'a>],
        red: usize,
        fine: &BTreeSet<&str>,
    ) -> String {
        let suspected: HashSet<usize> =
            group.iter().flat_map(|(suspect, _)| &suspect.spots).map(|spot| spot.0).collect();
        let runs = self.sound.get(&shared).into_iter().flat_map(|sound| &sound.runs);
        let count = match (red, runs.filter(|run| !suspected.contains(run)).count()) {
            (1, 0) => "the one case".to_owned(),
            (_, 0) => format!("all {red} cases"),
            (_, sound) => format!("{red} of the {} cases", red + sound),
        };
        let (name, through) = place.name();
        let Some(executor) = executor.map(executor_name) else {
            return format!("{name}: {symptom} in {count}{through}");
        };
        let verb = if fine.len() > 1 || fine.iter().any(|name| name.ends_with('s')) { "are" } else { "is" };
        format!("{name}, {executor} only: {symptom} in {count}{through}; {} {verb} fine", joined(fine, " and "))
    }

    /// How much of the expected speed is missing, as a share.
    fn slowness(&self, suspect: &Suspect<'_>, shortfall: Shortfall) -> f64 {
        let unit = self.measured(suspect.spots[0]).transfer.unit();
        1.0 - unit.speed(shortfall.figure) / unit.speed(shortfall.expected)
    }

    fn evidence(&self, worst: &Suspect<'_>) -> Vec<String> {
        let Some(shortfall) = worst.shortfall else {
            return vec![format!(
                "{}: {}",
                worst.case.id,
                worst.case.judgement.reasons.first().map_or("", String::as_str)
            )];
        };
        let measured = self.measured(worst.spots[0]);
        let (unit, machine) = (measured.transfer.unit(), &self.results.machine);
        let basis = match shortfall.basis {
            Basis::Limit => "its limit",
            Basis::WallLimit => "the run's limit over the wall clock",
            Basis::Target => "its target",
            Basis::Siblings => "its siblings",
            Basis::Counterpart => "its counterpart",
            Basis::Baseline => "the baseline",
        };
        let [figure, expected] = [shortfall.figure, shortfall.expected].map(|figure| unit.show(figure));
        let how_far = format!(
            "worst: {figure}, {} slower than the {expected} of {basis}, in {}",
            percent(self.slowness(worst, shortfall)),
            worst.case.id
        );
        let recorded = self.history.recorded.get(&self.results.runs[worst.spots[0].0].run.id);
        let since = measured.baseline.as_ref().zip(recorded).map(|(comparison, recorded)| {
            let was = unit.show(comparison.was);
            if comparison.drop > NOTABLE_DROP {
                format!("it still ran at {was} in the baseline of {recorded}")
            } else {
                format!("it was no faster, at {was}, in the baseline of {recorded}")
            }
        });
        [how_far, describe(&measured.transfer, machine)].into_iter().chain(since).collect()
    }

    /// A fact that touches only a few of the group cannot be its cause.
    fn facts_for(&self, group: &[&Suspect<'_>]) -> Vec<String> {
        let machine = &self.results.machine;
        let spots: BTreeSet<Spot> = group.iter().flat_map(|suspect| &suspect.spots).copied().collect();
        let is_most = |count: usize| 2 * count >= spots.len();
        let standing = self.facts.iter().filter(|fact| {
            is_most(spots.iter().filter(|spot| fact.bears_on(&self.measured(**spot).transfer, machine)).count())
        });
        let mut passing: BTreeMap<String, usize> = BTreeMap::new();
        for &spot in &spots {
            let seen = facts::of_transfer(&self.results.runs[spot.0], &self.measured(spot).transfer, machine);
            seen.into_iter().for_each(|text| *passing.entry(text).or_default() += 1);
        }
        let passing = passing.into_iter().filter(|(_, count)| is_most(*count)).map(|(text, _)| text);
        standing.map(ToString::to_string).chain(passing).chain(self.history.changes.iter().cloned()).collect()
    }
}

/// The one link that a whole group crosses, if there is one, says more than any wider place.
fn narrowed<'a>(shared @ (executor, _): Trait<'a>, group: &[Traced<'a>]) -> Trait<'a> {
    let is_link = |(own, place): &&Trait<'_>| *own == executor && matches!(place, Place::Link(_));
    let links: BTreeSet<&Trait<'_>> = group.iter().flat_map(|(_, traits)| traits).filter(is_link).collect();
    if let [only] = Vec::from_iter(links)[..] { *only } else { shared }
}
