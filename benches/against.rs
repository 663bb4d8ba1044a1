//! How often `run --against` and `bisect` are wrong, and what they cost. `cargo bench --bench against -- simulated`,
//! `-- noisy`, `-- bisect`, `-- loaded` or `-- time` runs one part. A number after it runs that share of the trials, in
//! percent.

mod common;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use common::{Bench, list, median, number};
use serde_json::{Value, json};

const NOISE: &str = "noise = '1%'\ndrift = '5%'";
const BUILDS: usize = 32;
/// The links between eight GPUs.
const BISECTED_CASES: usize = 56;
const CPU_LINES: &str = "## copy\n1 1 (C0->C0->C0)\n## read\n1 1 (C0->C0->N)\n## write\n1 1 (N->C0->C0)\n";
const CPU_RUN: &str = "run host.cfg --size 16M --cpu-only --option num_iterations=10";
/// No library reads it, so the sides are identical.
const SAME_SIDE: &str = "--against env:UNUSED=1";
const LOAD_PERIOD: Duration = Duration::from_secs(3);

/// Each seed's outcome, from a thread and a folder for each core.
fn on_every_core<T: Send>(seeds: usize, trial: impl Fn(&Bench, usize) -> T + Sync) -> Vec<T> {
    let (cores, trial) = (std::thread::available_parallelism().map_or(1, usize::from), &trial);
    std::thread::scope(|scope| {
        let of_core = |core: usize| {
            scope.spawn(move || {
                let bench = Bench::new();
                (core..seeds).step_by(cores).map(|seed| trial(&bench, seed)).collect::<Vec<T>>()
            })
        };
        let threads: Vec<_> = (0..cores).map(of_core).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a finished trial")).collect()
    })
}

fn count(outcomes: impl IntoIterator<Item = bool>) -> usize {
    outcomes.into_iter().filter(|is_so| *is_so).count()
}

fn link_test(sources: &str, destinations: &str) -> String {
    let sweep = format!("sweep = {{ a = '{{{{ range({sources}) }}}}', b = '{{{{ range({destinations}) }}}}' }}");
    format!(
        "[[test]]\nname = 'link'\n{sweep}\nwhere = 'a != b'\ntransfers = '1 8 (G{{{{ a }}}}->G{{{{ a }}}}->G{{{{ b }}}})'\n"
    )
}

fn fault((a, b): (usize, usize), keys: &str) -> String {
    format!("[[simulate.fault]]\nlink = 'G{a}->G{b}'\n{keys}\n")
}

fn red_ids(results: &Value) -> Vec<&str> {
    list(&results["runs"]).iter().filter(|run| run["gate"] != "green").filter_map(|run| run["id"].as_str()).collect()
}

fn pairs_per_case(results: &Value) -> f64 {
    let runs = list(&results["runs"]).iter().filter_map(|run| run["reference_attempts"].as_array());
    runs.clone().map(Vec::len).sum::<usize>() as f64 / runs.count() as f64
}

/// 500 cases, each on a link of its own.
fn simulated(percent: usize) {
    let seeds = 2 * percent;
    let outcomes = on_every_core(seeds, |bench, seed| {
        bench.write("links.toml", &link_test("20", "20, 45"));
        bench.write("old.toml", &format!("gpus = 45\n[simulate]\n{NOISE}"));
        let run = |seed: usize, change: &str, allowed: &str| {
            bench.write("new.toml", &format!("gpus = 45\n[simulate]\nseed = {seed}\n{NOISE}\n{change}"));
            let sides = "--simulate new.toml --against simulate=old.toml";
            bench.exit_code(&format!("run links.toml {sides} --max-regression {allowed}"))
        };
        let is_false_alarm = run(3 * seed, "", "5%") != 0;
        let link @ (a, b) = (seed % 20, 20 + seed % 25);
        let is_named = run(3 * seed + 1, &fault(link, "factor = 0.96"), "2%") == 1
            && red_ids(&bench.results()) == [format!("links/link[a={a},b={b}]")];
        let is_one_finding = run(3 * seed + 2, "rate = [{ factor = 0.98 }]", "1%") == 1
            && matches!(list(&bench.results()["causes"]), [only] if list(&only["cases"]).len() == 500);
        [is_false_alarm, is_named, is_one_finding]
    });
    let trials = [
        "identical sides: red suites",
        "one link 4% slower, 2% allowed: it alone is named",
        "every link 2% slower, 1% allowed: one finding",
    ];
    for (at, trial) in trials.into_iter().enumerate() {
        println!("| Simulated, {trial} | {} of {seeds} |", count(outcomes.iter().map(|own| own[at])));
    }
}

/// 56 links, whose pairs scatter as those of a shared VM do. The drop is the smallest that a pass rules out.
fn noisy(percent: usize) {
    let seeds = 2 * percent;
    let outcomes = on_every_core(seeds, |bench, seed| {
        let machine = |keys: &str| format!("gpus = 8\n[simulate]\nnoise = '5%'\ndrift = '5%'\n{keys}");
        bench.write("links.toml", &link_test("8", "8"));
        bench.write("old.toml", &machine(""));
        let run = |seed: usize, change: &str| {
            bench.write("new.toml", &machine(&format!("seed = {seed}\n{change}")));
            bench.exit_code("run links.toml --simulate new.toml --against simulate=old.toml")
        };
        let (is_false_alarm, pairs) = (run(2 * seed, "") != 0, pairs_per_case(&bench.results()));
        let is_named = run(2 * seed + 1, &fault((0, 1), "factor = 0.9")) == 1
            && red_ids(&bench.results()) == ["links/link[a=0,b=1]"];
        ([is_false_alarm, is_named], pairs)
    });
    let [red, named] = [0, 1].map(|at| count(outcomes.iter().map(|(own, _)| own[at])));
    let pairs = median(&outcomes.iter().map(|(_, pairs)| *pairs).collect::<Vec<_>>());
    println!("| Noisy simulated host, identical sides: red suites | {red} of {seeds}, at {pairs:.1} pairs a case |");
    println!("| Noisy simulated host, one link 10% slower, 5% allowed: it alone is named | {named} of {seeds} |");
}

/// One link loses 10% at some build, and all seven from one GPU lose 15% at another.
fn bisect(seeds: usize) {
    let outcomes = on_every_core(seeds, |bench, seed| {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        let mut draw = |is_fit: &dyn Fn(usize) -> bool| loop {
            let build = rng.usize(1..BUILDS);
            if is_fit(build) {
                break build;
            }
        };
        let first = draw(&|_| true);
        let second = draw(&|build| build != first);
        let broken =
            draw(&|build| build < BUILDS - 1 && [first, second].iter().all(|bad| build + 1 != *bad && build != *bad));
        let links = || (0..8).flat_map(|a| (0..8).map(move |b| (a, b))).filter(|(a, b)| a != b);
        bench.write("links.toml", &link_test("8", "8"));
        let builds = (0..BUILDS).map(|build| {
            let faults = links().filter_map(|link| match link {
                _ if build == broken => Some(fault(link, "kind = 'crash'")),
                (0, 1) if build >= first => Some(fault(link, "factor = 0.9")),
                (5, _) if build >= second => Some(fault(link, "factor = 0.85")),
                _ => None,
            });
            let keys = format!("seed = {}\n{NOISE}\n{}", seed * BUILDS + build, faults.collect::<String>());
            bench.write(&format!("{build}.toml"), &format!("gpus = 8\n[simulate]\n{keys}"));
            format!(" simulate={build}.toml")
        });
        let code = bench.exit_code(&format!("bisect links.toml --builds{}", builds.collect::<String>()));
        let stored = std::fs::read(bench.path("reports/bisect/bisect.json")).expect("a report");
        let found: Value = serde_json::from_slice(&stored).expect("JSON");
        let named = list(&found["changes"]).iter().map(|own| json!([own["last_good"], own["first_bad"]]));
        let expected = [first.min(second), first.max(second)]
            .map(|bad| json!([format!("simulate={}.toml", bad - 1), format!("simulate={bad}.toml")]));
        let attempts: f64 = list(&found["comparisons"]).iter().map(|own| number(&own["answer"]["attempts"])).sum();
        (code == 1 && named.eq(expected), 100.0 * attempts / (BUILDS * BISECTED_CASES) as f64)
    });
    let shares: Vec<f64> = outcomes.iter().map(|(_, share)| *share).collect();
    println!("| `bisect`: both regressions named | {} of {seeds} |", count(outcomes.iter().map(|own| own.0)));
    println!(
        "| `bisect`: attempts, as a share of one run on every build | {:.0}%, at most {:.0}% |",
        median(&shares),
        shares.iter().copied().fold(0.0, f64::max)
    );
}

/// Copies memory during the periods that a coin picks.
fn changing_load(seed: u64, is_over: &AtomicBool) {
    let (mut rng, source, mut destination) = (fastrand::Rng::with_seed(seed), vec![1u8; 64 << 20], vec![0u8; 64 << 20]);
    while !is_over.load(Ordering::Relaxed) {
        let (is_busy, began) = (rng.bool(), Instant::now());
        while began.elapsed() < LOAD_PERIOD {
            match is_busy {
                true => std::hint::black_box(&mut destination).copy_from_slice(&source),
                false => std::thread::sleep(LOAD_PERIOD),
            }
        }
    }
}

/// Paired runs take turns with runs against a baseline that was recorded under the same load.
fn loaded(percent: usize) {
    let (bench, runs, is_over) = (Bench::new(), (30 * percent).div_ceil(100), AtomicBool::new(false));
    bench.write("host.cfg", CPU_LINES);
    let codes: Vec<[i32; 2]> = std::thread::scope(|scope| {
        for core in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            let is_over = &is_over;
            scope.spawn(move || changing_load(core as u64, is_over));
        }
        // Long enough for the baseline to meet several levels of load.
        bench.exit_code(&format!("{CPU_RUN} --repeat 100"));
        bench.exit_code("baseline save reports/latest/results.json --to host.json");
        let gate = |flags: &str| {
            let (began, code) = (Instant::now(), bench.exit_code(&format!("{CPU_RUN} {flags}")));
            let cause = bench.results()["causes"][0]["title"].as_str().unwrap_or_default().to_owned();
            eprintln!("{flags}: exit {code} after {:.1?} {cause}", began.elapsed());
            code
        };
        let both = |_| [SAME_SIDE, "--baseline host.json"].map(gate);
        let codes = (0..runs).map(both).collect();
        is_over.store(true, Ordering::Relaxed);
        codes
    });
    assert!(codes.iter().flatten().all(|code| [0, 1, 3].contains(code)), "{codes:?}");
    for (at, gate) in ["identical sides", "a stored baseline"].into_iter().enumerate() {
        let [failed, undecided] = [1, 3].map(|code| count(codes.iter().map(|own| own[at] == code)));
        println!(
            "| Measured beside a changing load, {gate} | {failed} of {runs} failed, {} decided |",
            runs - undecided
        );
    }
}

fn time(percent: usize) {
    let bench = Bench::new();
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios"), bench.path("scenarios"))
        .expect("a writable folder");
    bench.write("quiet.toml", &format!("like = 'mi300x'\n[simulate]\n{NOISE}"));
    let suites = [
        ("the shipped suite on a simulated MI300X", "run scenarios --simulate quiet.toml --set link_floor=none"),
        ("the shipped quick tests, measured on the CPU", "run scenarios --tag quick --cpu-only"),
    ];
    for (name, run) in suites {
        let seconds = |arguments: &str| {
            let began = Instant::now();
            assert_ne!(bench.exit_code(arguments), 2, "{arguments}");
            began.elapsed().as_secs_f64()
        };
        let trial =
            |_| (seconds(run).recip() * seconds(&format!("{run} {SAME_SIDE}")), pairs_per_case(&bench.results()));
        let (ratios, pairs): (Vec<f64>, Vec<f64>) = (0..(15 * percent).div_ceil(100)).map(trial).unzip();
        println!(
            "| Time with `--against`, {name} | {:.1} times as long, at {:.2} pairs a case |",
            median(&ratios),
            median(&pairs)
        );
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let percent = arguments.iter().find_map(|argument| argument.parse().ok()).unwrap_or(100);
    let only = arguments.iter().find(|argument| argument.parse::<usize>().is_err());
    println!("| Trial | Outcome |\n|---|---|");
    let parts = [simulated, noisy, bisect, loaded, time];
    for (name, part) in ["simulated", "noisy", "bisect", "loaded", "time"].into_iter().zip(parts) {
        if only.is_none_or(|only| only == name) {
            part(percent);
        }
    }
}
