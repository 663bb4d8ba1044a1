//! Finds the builds at which cases became slower. Pure: its caller measures each pair of builds that it asks about.

mod comparison;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

pub use self::comparison::{Answer, Breakage, BuildComparison, CaseDrop, Question};

/// The search follows enough of the worst cases for their drop to be this many deviations of a round of them.
const DEVIATIONS_PER_ROUND: f64 = 4.0;
const MOST_FOLLOWED: usize = 8;

/// Cases that became slower between two builds.
#[derive(Debug)]
pub struct BuildChange {
    pub last_good: usize,
    pub first_bad: usize,
    pub cases: Vec<CaseDrop>,
    /// The allowed drop at which those two builds were compared.
    pub threshold: f64,
    /// The loss is spread over the builds between them. Otherwise none of those runs.
    pub is_creep: bool,
}

/// Builds are known by their places in the list, oldest first.
#[derive(Debug, Default)]
pub struct Bisection {
    /// Oldest first.
    pub changes: Vec<BuildChange>,
    /// The builds that do not run, and why.
    pub skipped: BTreeMap<usize, String>,
    /// Cases that were too noisy to tell, or that a build did not run.
    pub unclear: BTreeSet<String>,
    /// Whether both ends could be measured.
    pub has_both_ends: bool,
}

/// Cases that are slower in the build `bad` than in `good`.
#[derive(Clone)]
struct Suspicion {
    good: usize,
    bad: usize,
    cases: Vec<CaseDrop>,
}

impl Suspicion {
    fn into_change(self, is_creep: bool) -> BuildChange {
        let threshold = self.cases.iter().map(|case| case.allowed).fold(1.0, f64::min);
        BuildChange { last_good: self.good, first_bad: self.bad, cases: self.cases, threshold, is_creep }
    }
}

struct Search<'a, E> {
    found: &'a mut Bisection,
    compare: &'a mut dyn FnMut(Question) -> Result<Answer, E>,
}

/// What was found is in `found`, also after an error. The same answers lead to the same questions, so a caller that
/// has kept them can take up a search where it stopped.
pub fn search<E>(
    builds: usize,
    found: &mut Bisection,
    compare: &mut dyn FnMut(Question) -> Result<Answer, E>,
) -> Result<(), E> {
    let mut search = Search { found, compare };
    let mut open = Vec::from_iter(search.compare_ends(builds)?);
    while let Some(suspicion) = open.pop() {
        if !suspicion.cases.is_empty() {
            open.extend(search.follow(suspicion)?);
        }
    }
    Ok(())
}

fn ids(cases: &[CaseDrop]) -> Vec<String> {
    cases.iter().map(|case| case.id.clone()).collect()
}

impl<E> Search<'_, E> {
    /// An end that does not run gives way to its neighbour.
    fn compare_ends(&mut self, builds: usize) -> Result<Option<Suspicion>, E> {
        let (mut good, mut bad) = (0, builds - 1);
        while good < bad {
            let answer = (self.compare)(Question { older: good, newer: bad, cases: None, threshold: None })?;
            match answer.breakage.clone().filter(|_| answer.drops.is_empty()) {
                Some(Breakage { build, why }) => {
                    self.found.skipped.insert(build, why);
                    (good, bad) = if build == good { (good + 1, bad) } else { (good, bad - 1) };
                }
                None => {
                    self.found.has_both_ends = self.found.skipped.is_empty();
                    return Ok(Some(self.suspicion(good, bad, answer)));
                }
            }
        }
        Ok(None)
    }

    fn suspicion(&mut self, good: usize, bad: usize, answer: Answer) -> Suspicion {
        self.found.unclear.extend(answer.unclear);
        Suspicion { good, bad, cases: answer.drops.into_iter().filter(|case| case.is_slower).collect() }
    }

    fn ask(&mut self, older: usize, newer: usize, cases: &[CaseDrop], threshold: f64) -> Result<Answer, E> {
        (self.compare)(Question { older, newer, cases: Some(ids(cases)), threshold: Some(threshold) })
    }

    fn middle(&self, good: usize, bad: usize) -> Option<usize> {
        let between = (good + 1..bad).filter(|build| !self.found.skipped.contains_key(build));
        between.min_by_key(|build| (2 * build).abs_diff(good + bad))
    }

    /// The neighbours between which one of the `followed` cases first lost more than `threshold`. Every build is
    /// compared with the same good one, so that small steps add up.
    fn locate(&mut self, ends: (usize, usize), followed: &[CaseDrop], threshold: f64) -> Result<(usize, usize), E> {
        let (mut good, mut bad) = ends;
        while let Some(middle) = self.middle(good, bad) {
            let answer = self.ask(ends.0, middle, followed, threshold)?;
            // Where it is too noisy to tell, the estimate has to do. The neighbours are compared in the end.
            let is_bad =
                |case: &CaseDrop| case.is_slower || (answer.unclear.contains(&case.id) && case.drop > threshold);
            match answer.breakage.clone() {
                _ if answer.drops.iter().any(is_bad) => bad = middle,
                Some(Breakage { why, .. }) => drop(self.found.skipped.insert(middle, why)),
                None => good = middle,
            }
        }
        Ok((good, bad))
    }

    /// Finds where the worst of the cases became slower, and returns what that leaves unexplained.
    fn follow(&mut self, Suspicion { good, bad, mut cases }: Suspicion) -> Result<Vec<Suspicion>, E> {
        cases.sort_by(|a, b| b.drop.total_cmp(&a.drop));
        let count = (DEVIATIONS_PER_ROUND * cases[0].noise / cases[0].drop).powi(2).ceil() as usize;
        let followed = cases.iter().take(count.clamp(1, MOST_FOLLOWED)).cloned().collect_vec();
        let threshold = followed.iter().map(|case| case.allowed.min(case.drop / 2.0)).fold(1.0, f64::min);
        let (last_good, first_bad) = self.locate((good, bad), &followed, threshold)?;
        let steps = if (last_good, first_bad) == (good, bad) {
            cases.clone()
        } else {
            self.ask(last_good, first_bad, &cases, threshold)?.drops
        };
        let steps: BTreeMap<String, CaseDrop> =
            steps.into_iter().filter(|case| case.is_slower).map(|case| (case.id.clone(), case)).collect();

        if !followed.iter().any(|case| steps.contains_key(&case.id)) {
            return self.sift(Suspicion { good, bad, cases }).map(|()| Vec::new());
        }
        let (explained, others): (Vec<_>, Vec<_>) = cases.into_iter().partition(|case| steps.contains_key(&case.id));
        let mut open = vec![Suspicion { good, bad, cases: others }];
        // A case that lost more than this step explains has regressed twice.
        let rest = |case: &CaseDrop| 1.0 - (1.0 - case.drop) / (1.0 - steps[&case.id].drop);
        let twice = explained.into_iter().filter(|case| rest(case) > case.allowed).collect_vec();
        for (older, newer) in [(good, last_good), (first_bad, bad)] {
            if older < newer && !twice.is_empty() {
                let question = Question { older, newer, cases: Some(ids(&twice)), threshold: None };
                let answer = (self.compare)(question)?;
                open.push(self.suspicion(older, newer, answer));
            }
        }
        self.add(BuildChange {
            last_good,
            first_bad,
            cases: steps.into_values().collect(),
            threshold,
            is_creep: false,
        });
        Ok(open)
    }

    /// Where one loss crept in, others likely did, and a search for each would be wasted. So all cases go down both
    /// halves together, for as long as they are slower within one. What reaches two neighbours is a step.
    fn sift(&mut self, whole: Suspicion) -> Result<(), E> {
        let (mut open, mut stepped) = (vec![whole.clone()], BTreeSet::new());
        while let Some(part @ Suspicion { good, bad, .. }) = open.pop() {
            let Some(middle) = self.middle(good, bad) else {
                stepped.extend(ids(&part.cases));
                self.add(part.into_change(false));
                continue;
            };
            for (older, newer) in [(good, middle), (middle, bad)] {
                let question = Question { older, newer, cases: Some(ids(&part.cases)), threshold: None };
                let Answer { mut drops, breakage, .. } = (self.compare)(question)?;
                if let Some(Breakage { why, .. }) = breakage.filter(|_| drops.is_empty()) {
                    self.found.skipped.insert(middle, why);
                    open.push(part);
                    break;
                }
                drops.retain(|case| case.is_slower);
                open.extend((!drops.is_empty()).then_some(Suspicion { good: older, bad: newer, cases: drops }));
            }
        }
        let cases = whole.cases.into_iter().filter(|case| !stepped.contains(&case.id)).collect();
        self.add(Suspicion { cases, ..whole }.into_change(true));
        Ok(())
    }

    fn add(&mut self, change: BuildChange) {
        let (changes, ends) = (&mut self.found.changes, |change: &BuildChange| (change.last_good, change.first_bad));
        match changes.iter_mut().find(|known| ends(known) == ends(&change)) {
            Some(known) => {
                known.cases = known.cases.drain(..).chain(change.cases).unique_by(|case| case.id.clone()).collect();
                known.threshold = known.threshold.min(change.threshold);
            }
            None if change.cases.is_empty() => {}
            None => changes.push(change),
        }
        changes.sort_by_key(|change| change.first_bad);
    }
}
