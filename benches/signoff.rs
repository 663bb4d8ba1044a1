//! How often `signoff` is wrong in a simulated lab, and what 1,000 results cost it. `-- trials` or `-- cost` runs one part.

mod common;

use common::{Bench, list};
use serde_json::{Value, json};

const SEEDS: usize = 200;
const MODELS: [&str; 3] = ["mi250", "mi300x", "mi355x"];
const SIGNOFF: &str = "signoff lab --models mi250,mi300x,mi355x";
/// 112 copies between GPUs and 32 over host links, half of them by DMA.
const SCENARIO: &str = r#"
[defaults]
sweep = { exe = ["D", "G"], a = "{{ range(8) }}" }
expect.siblings = "40%"

[[test]]
name = "peers"
sweep.b = "{{ range(8) }}"
where = "a != b"
transfers = "1 8 (G{{ a }}->{{ exe }}{{ a }}->G{{ b }})"

[[test]]
name = "host"
sweep.up = [true, false]
transfers = "1 8 ({{ 'P' if up else 'G' }}{{ a }}->{{ exe }}{{ a }}->{{ 'G' if up else 'P' }}{{ a }})"
"#;

/// `both` and `candidate` are further lines of the machines. `what` names the scenarios, with flags.
fn measure(bench: &Bench, seed: usize, (model, host): (usize, usize), [both, candidate]: [&str; 2], what: &str) {
    let (name, seed) = (format!("{}-{host}", MODELS[model]), 100 * seed + 10 * model + host);
    let machine =
        format!("like = '{}'\nname = '{name}'\nsimulate.noise = '1%'\nsimulate.seed = {seed}\n{both}", MODELS[model]);
    bench.write("old.toml", &format!("{machine}\nsoftware.rocm = '7.1'"));
    bench.write("new.toml", &format!("{machine}\nsoftware.rocm = '7.2'\n{candidate}"));
    assert_ne!(
        bench.exit_code(&format!("run {what} --simulate new.toml --against simulate=old.toml --out lab/{name}")),
        2
    );
}

/// Whether each trial came out right.
fn trial(bench: &Bench, seed: usize) -> [bool; 5] {
    let (hosts, strict) = (|| itertools::iproduct!(0..3, 0..3), "s.toml --max-regression 1%");
    hosts().for_each(|host| measure(bench, seed, host, ["", ""], "s.toml"));
    let unchanged = bench.exit_code(SIGNOFF) == 0;
    let missing = bench.exit_code(&format!("{SIGNOFF},mi210")) == 3;
    measure(bench, seed, (seed % 3, 0), ["simulate.fault = [{ link = 'G2->G5', factor = 0.4 }]", ""], "s.toml");
    let cable = bench.exit_code(SIGNOFF) == 0;
    hosts().for_each(|host| measure(bench, seed, host, ["", ""], strict));
    let strictly_unchanged = bench.exit_code(SIGNOFF) == 0;
    let sides = ["", "simulate.rate = [{ exe = 'D', factor = 0.98 }]"];
    (0..3).for_each(|host| measure(bench, seed, (1, host), sides, strict));
    let is_red = bench.exit_code(SIGNOFF) == 1;
    let report: Value =
        serde_json::from_slice(&std::fs::read(bench.path("reports/signoff/signoff.json")).expect("a report"))
            .expect("JSON");
    let names_it =
        |found: &Value| found["models"] == json!([MODELS[1]]) && found["title"].to_string().contains("by DMA");
    [
        unchanged,
        strictly_unchanged,
        is_red && matches!(list(&report["findings"]), [only] if names_it(only)),
        cable,
        missing,
    ]
}

fn trials() {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let some = |first: usize| {
        let bench = Bench::new();
        bench.write("s.toml", SCENARIO);
        (first..SEEDS).step_by(threads).map(|seed| trial(&bench, seed)).collect::<Vec<_>>()
    };
    let all: Vec<[bool; 5]> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || some(first))).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("no trial panics")).collect()
    });
    let names = [
        "Unchanged: it may ship",
        "Unchanged, 1% allowed: it may ship",
        "DMA 2% slower on one model, 1% allowed: one finding, which names both",
        "A bad cable on one host: it may ship",
        "A model without results: exit 3",
    ];
    println!("| Trial | Outcome |\n|---|---|");
    for (at, name) in names.into_iter().enumerate() {
        println!("| {name} | {} of {SEEDS} |", all.iter().filter(|outcomes| outcomes[at]).count());
    }
}

/// Nine results of the shipped quick tests are copied under other names.
fn cost() {
    let bench = Bench::new();
    assert_eq!(bench.exit_code("init"), 0);
    itertools::iproduct!(0..3, 0..3).for_each(|host| measure(&bench, 0, host, ["", ""], "scenarios --tag quick"));
    let mut bytes = 0;
    for number in 9..1000 {
        let name = format!("{}-{}", MODELS[number % 3], number / 3 % 3);
        let text = std::fs::read_to_string(bench.path(&format!("lab/{name}/results.json"))).expect("results");
        std::fs::create_dir(bench.path(&format!("lab/{number}"))).expect("a new folder");
        bench.write(&format!("lab/{number}/results.json"), &text.replace(&name, &format!("n{number}")));
        bytes += text.len();
    }
    let [seconds, peak_mb] = common::cost(&mut bench.command(SIGNOFF), 0);
    println!("1,000 results of {} MB in all: {seconds:.1} s, {peak_mb:.0} MB", bytes / 1_000_000);
}

fn main() {
    common::run_parts(&[("trials", trials), ("cost", cost)]);
}
