//! The search on builds whose speeds are known exactly.

use std::convert::Infallible;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const BUILDS: usize = 32;
const CASES: [&str; 3] = ["a", "b", "c"];
const ALLOWED: f64 = 0.05;

/// From this build on, this case has this factor on its speed.
type Slowdown = (usize, &'static str, f64);

fn bisect(slowdowns: &[Slowdown], broken: &[usize]) -> (Bisection, usize) {
    let speed = |build: usize, id: &str| -> f64 {
        slowdowns.iter().filter(|(first, case, _)| *first <= build && *case == id).map(|slowdown| slowdown.2).product()
    };
    let (mut found, mut questions) = (Bisection::default(), 0);
    let mut compare = |Question { older, newer, cases, threshold }: Question| {
        questions += 1;
        if let Some(build) = [newer, older].into_iter().find(|build| broken.contains(build)) {
            return Ok(Answer { breakage: Some(Breakage { build, why: String::new() }), ..Answer::default() });
        }
        let drops = cases.unwrap_or(CASES.map(str::to_owned).into()).into_iter().map(|id| {
            let (drop, allowed) = (1.0 - speed(newer, &id) / speed(older, &id), threshold.unwrap_or(ALLOWED));
            CaseDrop { id, test: Default::default(), drop, allowed, noise: 0.0, is_slower: drop > allowed }
        });
        Ok::<_, Infallible>(Answer { drops: drops.collect(), ..Answer::default() })
    };
    let Ok(()) = search(BUILDS, &mut found, &mut compare);
    (found, questions)
}

fn changes(found: &Bisection) -> Vec<(usize, usize, String)> {
    let cases = |change: &BuildChange| ids(&change.cases).into_iter().sorted().join("");
    found.changes.iter().map(|change| (change.last_good, change.first_bad, cases(change))).collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_step_is_found_with_its_cases(
        slowdowns in prop::collection::vec((1..BUILDS, prop::sample::select(&CASES[..]), 0.5..0.9), 0..5),
    ) {
        let (found, questions) = bisect(&slowdowns, &[]);
        let by_build = slowdowns.iter().map(|&(build, case, _)| (build, case)).sorted().dedup().into_group_map();
        let expected = by_build.into_iter().sorted().map(|(build, cases)| (build - 1, build, cases.concat()));
        prop_assert_eq!(changes(&found), expected.collect_vec());
        prop_assert!(found.unclear.is_empty() && questions <= 1 + 8 * slowdowns.len());
    }
}

#[test]
fn a_broken_build_beside_the_change_widens_it() {
    let (found, _) = bisect(&[(16, "a", 0.8)], &[15]);
    assert_eq!(changes(&found), [(14, 16, "a".to_owned())]);
    assert_eq!(found.skipped.keys().collect_vec(), [&15]);
}

#[test]
fn a_broken_end_is_stepped_over_but_vouches_for_nothing() {
    let (found, _) = bisect(&[(9, "b", 0.8)], &[0, 31]);
    assert_eq!(changes(&found), [(8, 9, "b".to_owned())]);
    assert!(!found.has_both_ends && bisect(&[], &[5]).0.has_both_ends);
}

#[test]
fn a_creep_is_reported_with_its_range_and_hides_no_step() {
    let creep = (1..BUILDS).flat_map(|build| [(build, "a", 0.995), (build, "c", 0.99)]);
    let (found, questions) = bisect(&creep.chain([(20, "b", 0.9)]).collect_vec(), &[8]);
    assert_eq!(changes(&found), [(19, 20, "b".to_owned()), (0, 31, "ac".to_owned())]);
    assert_eq!(found.changes.iter().map(|change| change.is_creep).collect_vec(), [false, true]);
    assert!(questions < BUILDS, "{questions}");
}
