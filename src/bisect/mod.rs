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

/// Cases that became slower between two builds, with none between them that runs.
#[derive(Debug)]
pub struct BuildChange {
    pub last_good: usize,
    pub first_bad: usize,
    pub cases: Vec<CaseDrop>,
    /// The allowed drop at which those two builds were compared.
    pub threshold: f64,
}

/// Builds are known by their places in the list, oldest first.
#[derive(Debug, Default)]
pub struct Bisection {
    /// Oldest first.
    pub changes: Vec<BuildChange>,
    /// The builds that do not run, and why.
    pub skipped: BTreeMap<usize, String>,
    /// Cases that may have become slower, at no build that could be named.
    pub unclear: BTreeSet<String>,
    /// Whether both ends could be measured.
    pub has_both_ends: bool,
}

/// Cases that are slower in the build `bad` than in `good`.
struct Suspicion {
    good: usize,
    bad: usize,
    cases: Vec<CaseDrop>,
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

    /// The neighbours between which one of the `followed` cases first lost more than `threshold`. Every build is
    /// compared with the same good one, so that small steps add up.
    fn locate(&mut self, ends: (usize, usize), followed: &[CaseDrop], threshold: f64) -> Result<(usize, usize), E> {
        let (mut good, mut bad) = ends;
        loop {
            let between = (good + 1..bad).filter(|build| !self.found.skipped.contains_key(build));
            let Some(middle) = between.min_by_key(|build| (2 * build).abs_diff(good + bad)) else { break };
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
        let steps = match (last_good, first_bad) == (good, bad) {
            true => cases.clone(),
            false => self.ask(last_good, first_bad, &cases, threshold)?.drops,
        };
        let steps: BTreeMap<String, CaseDrop> =
            steps.into_iter().filter(|case| case.is_slower).map(|case| (case.id.clone(), case)).collect();

        let (explained, mut others): (Vec<_>, Vec<_>) = cases.into_iter().partition(|own| steps.contains_key(&own.id));
        if !followed.iter().any(|case| steps.contains_key(&case.id)) {
            self.found.unclear.extend(others.drain(..followed.len()).map(|case| case.id));
        }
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
        self.add(BuildChange { last_good, first_bad, cases: steps.into_values().collect(), threshold });
        Ok(open)
    }

    fn add(&mut self, change: BuildChange) {
        let changes = &mut self.found.changes;
        match changes.iter_mut().find(|known| known.first_bad == change.first_bad) {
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
