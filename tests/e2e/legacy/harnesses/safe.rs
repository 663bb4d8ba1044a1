//! The node checks of AMD-AGI/Primus-SaFE at 01e8d9e9, with its floors for every GPU but MI355X.

use itertools::Itertools;

use super::{Check, all_reach, dead_link, failed, typed, unusable_gpus, wrong_data};
use crate::legacy::on;
use crate::sandbox::Sandbox;

const HOST: &str = "gfx942-published";

/// The transfers of TransferBench's `examples/example.cfg`.
const SIX_TESTS: &str = "1 4 (G0->G0->G1)\n1 1 (G0->D0->G1)\n-2 (G0->G0->G1 4 1M) (G1->G1->G0 8 2M)\n\
    1 32 (N0->G0->G0)\n1 4 (C0->C0->N0)\n1 16 (G0->G0->G0G1)\n";

/// The words of each line that starts so, or nothing if the exit code is not 0.
fn lines(host: &Sandbox, command: &str, start: &str) -> Vec<Vec<String>> {
    let outcome = typed(host, command);
    let lines = outcome.stdout.lines().filter(|line| outcome.code == 0 && line.trim_start().starts_with(start));
    lines.map(|line| line.split_whitespace().map(str::to_owned).collect()).collect()
}

const CHECKS: [Check; 3] = [
    ("a2a", |host| {
        let means = lines(host, "TransferBench a2a", "Average ");
        all_reach(&means.iter().filter_map(|words| words[4].parse().ok()).collect_vec(), &[29.6])
    }),
    // Its arithmetic fails on `N/A` without failing the check, so only the exit code can tell it of missing GPUs.
    ("p2p", |host| {
        let means = lines(host, "TransferBench p2p", "Averages");
        let is_low = |words: &[String], floor: f64| {
            words[3..].iter().any(|word| word.parse().is_ok_and(|mean: f64| mean < floor))
        };
        means.len() == 2 && !is_low(&means[0], 30.5) && !is_low(&means[1], 39.5)
    }),
    ("example", |host| {
        let executors = lines(host.write("example.cfg", SIX_TESTS), "TransferBench example.cfg", "Executor");
        let sums = executors.iter().filter_map(|words| words[words.len() - 3].parse().ok()).collect_vec();
        all_reach(&sums, &[42.4, 43.5, 28.7, 35.0, 1137.0, 0.0, 43.7])
    }),
];

#[test]
fn passes_a_host_that_meets_its_limits() {
    assert_eq!(failed(&CHECKS, &on(HOST)), [""; 0]);
}

/// Users' baselines rest on the rates of `mi300x`, so the manual names another machine for this harness.
#[test]
fn fails_the_slow_cpus_of_the_ideal_machine() {
    assert_eq!(failed(&CHECKS, &on("mi300x")), ["p2p"]);
}

#[test]
fn fails_a_dead_link_that_it_can_see() {
    assert_eq!(failed(&CHECKS, &dead_link(HOST, [0, 1])), ["example"]);
    assert_eq!(failed(&CHECKS, &wrong_data(HOST, [2, 5])), ["a2a", "p2p"]);
    // Elsewhere it reads only means over all links, as the manual warns.
    assert_eq!(failed(&CHECKS, &dead_link(HOST, [2, 5])), [""; 0]);
}

#[test]
fn fails_a_host_without_a_usable_gpu() {
    assert_eq!(failed(&CHECKS, &unusable_gpus()), ["a2a", "p2p", "example"]);
}
