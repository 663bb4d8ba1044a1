//! How often the gate is wrong. `cargo bench --bench gate -- healthy`, `-- simulated` or `-- measured` runs one part.

mod common;

use std::sync::atomic::{AtomicBool, Ordering};

use common::{Bench, list};

const SEEDS: usize = 200;
const HEALTHY_SEEDS: usize = 100;
const MACHINES: [&str; 9] =
    ["gfx942-published", "h100", "mi210", "mi250", "mi300x", "mi300x-cpx", "mi300x-guide", "mi350x", "mi355x"];
const SERIES: usize = 5;
const UNCHANGED_SUITES: usize = 20;
const LOADED_SUITES: usize = 10;

/// The ids of the cases with one of these verdicts.
fn ids(bench: &Bench, verdicts: &[&str]) -> Vec<String> {
    let results = bench.results();
    let chosen = list(&results["runs"]).iter().filter(|run| verdicts.iter().any(|verdict| run["verdict"] == *verdict));
    chosen.map(|run| run["id"].as_str().unwrap_or_default().to_owned()).collect()
}

/// A simulated host: its name in the table, its keys of `[simulate]`, and the rounds of its baseline.
struct Host {
    name: &'static str,
    keys: &'static str,
    baseline_rounds: usize,
}

const HOSTS: [Host; 2] = [
    Host { name: "Quiet", keys: "noise = '1%'", baseline_rounds: 5 },
    Host {
        name: "Rough",
        keys: "noise = '1%'\ndegrees_of_freedom = 4\ndrift = '1%'\nburst_chance = '1%'\nburst_drop = '20%'\n\
               real_stopping = true",
        baseline_rounds: 10,
    },
];

/// 500 cases, each on a link of its own, so that a slow link has one chance of being caught.
fn simulated(bench: &Bench, Host { name, keys, baseline_rounds }: &Host) {
    let sweep = "sweep = { a = '{{ range(20) }}', b = '{{ range(20, 45) }}' }";
    bench.write(
        "links.toml",
        &format!("[[test]]\nname = 'link'\n{sweep}\ntransfers = '1 8 (G{{{{ a }}}}->G{{{{ a }}}}->G{{{{ b }}}})'\n"),
    );
    let machine = |seed: usize, fault: &str| {
        bench.write("machine.toml", &format!("gpus = 45\n[simulate]\nseed = {seed}\n{keys}\n{fault}"))
    };
    let run = "run links.toml --simulate machine.toml";
    let (mut false_alarms, mut caught) = (0, 0);
    for seed in 0..SEEDS {
        machine(3 * seed, "");
        assert_eq!(bench.exit_code(&format!("{run} --repeat {baseline_rounds}")), 0);
        assert_eq!(bench.exit_code("baseline save reports/latest/results.json --to base.json --force"), 0);
        machine(3 * seed + 1, "");
        false_alarms += usize::from(bench.exit_code(&format!("{run} --baseline base.json")) != 0);
        let (a, b) = (seed % 20, 20 + seed % 25);
        machine(3 * seed + 2, &format!("[[simulate.fault]]\nlink = 'G{a}->G{b}'\nfactor = 0.9\n"));
        let is_red = bench.exit_code(&format!("{run} --baseline base.json")) == 1;
        caught += usize::from(is_red && ids(bench, &["fail"]) == [format!("links/link[a={a},b={b}]")]);
    }
    println!("| {name} simulated host, unchanged: red suites | {false_alarms} of {SEEDS} |");
    println!("| {name} simulated host, one link 10% slower: caught, and it alone named | {caught} of {SEEDS} |");
}

/// The shipped suite on each shipped machine, with no baseline and no fault.
fn healthy(bench: &Bench) {
    let scenarios = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios");
    std::os::unix::fs::symlink(scenarios, bench.path("scenarios")).expect("a writable folder");
    let mut red = 0;
    for (machine, seed) in MACHINES.into_iter().flat_map(|machine| (0..HEALTHY_SEEDS).map(move |seed| (machine, seed)))
    {
        bench.write("machine.toml", &format!("like = '{machine}'\nsimulate.seed = {seed}\n"));
        red += usize::from(bench.exit_code("run scenarios --tag quick --simulate machine.toml") != 0);
    }
    println!("| Shipped machines, healthy, no baseline: red suites | {red} of {} |", MACHINES.len() * HEALTHY_SEEDS);
}

/// With all figures a quarter higher, so that the unchanged host has lost 20%.
fn write_faster_baseline(bench: &Bench) {
    let text = std::fs::read_to_string(bench.path("host.json")).expect("a baseline");
    let lists = regex_lite::Regex::new(r#"("(?:median|fast)":)(\[[^\]]*\])"#).expect("a fixed expression");
    let faster = lists.replace_all(&text, |found: &regex_lite::Captures<'_>| {
        let rates: Vec<f64> = serde_json::from_str(&found[2]).expect("a list of rates");
        format!("{}{:?}", &found[1], rates.iter().map(|rate| rate * 1.25).collect::<Vec<_>>())
    });
    bench.write("faster.json", &faster);
}

fn measured(bench: &Bench) {
    bench.write("host.cfg", "## copy\n1 1 (C0->C0->C0)\n## read\n1 1 (C0->C0->N)\n## write\n1 1 (N->C0->C0)\n");
    let run = "run host.cfg --size 128M --cpu-only";
    let gate = || bench.exit_code(&format!("{run} --baseline host.json --allow inconclusive"));
    let (mut red, mut decided, mut caught, mut healthy) = (0, 0, 0, Vec::new());
    for _ in 0..SERIES {
        healthy = bench.rates(&format!("{run} --repeat 10"));
        std::fs::remove_file(bench.path("host.json")).ok();
        assert_eq!(bench.exit_code("baseline save reports/latest --to host.json"), 0);
        write_faster_baseline(bench);
        for suite in 0..UNCHANGED_SUITES {
            red += usize::from(gate() != 0);
            decided += ids(bench, &["pass", "fail"]).len();
            if suite % 5 == 0 {
                bench.exit_code(&format!("{run} --baseline faster.json"));
                caught += ids(bench, &["fail"]).len();
            }
        }
    }
    let (suites, cases) = (SERIES * UNCHANGED_SUITES, SERIES * UNCHANGED_SUITES * healthy.len());
    println!("| Measured, unchanged: red suites | {red} of {suites} |");
    println!("| Measured, unchanged: cases decided | {decided} of {cases} |");
    println!("| Measured, 20% under the baseline: cases that fail | {caught} of {} |", cases / 5);

    // A busy thread on every core takes half of the measuring thread's time.
    let (is_over, mut shares) = (AtomicBool::new(false), Vec::new());
    let red = std::thread::scope(|scope| {
        let allowed = rustix::thread::sched_getaffinity(None).expect("an affinity mask");
        for cpu in (0..rustix::thread::CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)) {
            let (mut only, is_over) = (rustix::thread::CpuSet::new(), &is_over);
            only.set(cpu);
            scope.spawn(move || {
                rustix::thread::sched_setaffinity(None, &only).expect("an allowed CPU");
                while !is_over.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let red = (0..LOADED_SUITES).filter(|_| {
            let is_red = gate() != 0;
            let results = bench.results();
            shares.extend(
                list(&results["runs"])
                    .iter()
                    .zip(&healthy)
                    .filter_map(|(run, rate)| Some(run["transfers"][0]["gb_per_s"].as_f64()? / rate)),
            );
            is_red
        });
        let red = red.count();
        is_over.store(true, Ordering::Relaxed);
        red
    });
    println!(
        "| Measured, beside a load that leaves {:.0}% of the rate: red suites | {red} of {LOADED_SUITES} |",
        common::median(&shares) * 100.0
    );
}

fn main() {
    let (bench, only) = (Bench::new(), std::env::args().skip(1).find(|argument| !argument.starts_with('-')));
    println!("| Trial | Outcome |\n|---|---|");
    let both_hosts: fn(&Bench) = |bench| HOSTS.iter().for_each(|host| simulated(bench, host));
    for (name, part) in [("healthy", healthy as fn(&Bench)), ("simulated", both_hosts), ("measured", measured)] {
        if only.as_deref().is_none_or(|only| only == name) {
            part(&bench);
        }
    }
}
