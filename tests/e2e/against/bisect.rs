//! `bisect` over simulated builds.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::NOISE;
use crate::sandbox::{Outcome, Sandbox, fault, list, pairs, wait_until};

const STORED: &str = "reports/bisect/bisect.json";

/// The command for so many builds of eight GPUs. `faults` gives those of each.
fn builds(sandbox: &Sandbox, count: usize, seed: usize, faults: impl Fn(usize) -> String) -> String {
    let sides = (0..count).map(|build| {
        let keys = format!("seed = {}\n{NOISE}{}", seed * count + build, faults(build));
        sandbox.write(&format!("b{build}.toml"), format!("gpus = 8\n[simulate]\n{keys}"));
        format!(" simulate=b{build}.toml")
    });
    format!("bisect s.toml --builds{}", sides.collect::<String>())
}

fn slow_from(first_bad: usize, build: usize, link: &str) -> String {
    if build >= first_bad { fault(link, "factor = 0.85") } else { String::new() }
}

fn stored(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read(STORED)).unwrap()
}

fn changes(sandbox: &Sandbox) -> Vec<Value> {
    let found = stored(sandbox);
    list(&found["changes"]).iter().map(|own| json!([own["last_good"], own["first_bad"], own["cases"]])).collect()
}

#[test]
fn two_regressions_are_found_past_a_broken_build_in_a_quarter_of_the_measuring() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let command = builds(&sandbox, 32, 1, |build| match build {
        15 => ["G0->G1", "G5->G2"].map(|link| fault(link, "kind = 'crash'")).concat(),
        _ => slow_from(9, build, "G0->G1") + &slow_from(24, build, "G5->G2"),
    });
    sandbox.run(&command).exits(1).says("simulate=b9.toml is the first bad build").says("does not run");
    let expected = [
        json!(["simulate=b8.toml", "simulate=b9.toml", ["s/pair[a=0,b=1]"]]),
        json!(["simulate=b23.toml", "simulate=b24.toml", ["s/pair[a=5,b=2]"]]),
    ];
    assert_eq!(changes(&sandbox), expected);
    let found = stored(&sandbox);
    assert_eq!(found["skipped"], json!(["simulate=b15.toml"]));
    assert!((found["changes"][0]["drop"].as_f64().unwrap() - 0.15).abs() < 0.02);
    let attempts: u64 = list(&found["comparisons"]).iter().map(|own| own["answer"]["attempts"].as_u64().unwrap()).sum();
    assert!(attempts < 32 * 56 / 4, "{attempts}");
    sandbox.shell(found["changes"][1]["command"].as_str().unwrap()).exits(1).says("G5->G2");
}

#[test]
fn ends_that_agree_pass_and_an_end_that_does_not_run_cannot_tell() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.run(&builds(&sandbox, 4, 2, |_| String::new())).exits(0).says("no slower than the first");
    assert_eq!(list(&stored(&sandbox)["comparisons"]).len(), 1);
    let command =
        builds(&sandbox, 4, 2, |build| if build == 3 { fault("G0->G1", "kind = 'corrupt'") } else { String::new() });
    sandbox.run(&command).exits(3).says("No build could be named for: s/pair[a=0,b=1]");
    sandbox.run(&format!("{command} --filter '*[a=0,b=1]'")).exits(3).says("do not run: simulate=b3.toml");
}

#[test]
fn an_interrupted_search_goes_on_where_it_stopped() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let faults = |build| if build == 3 { fault("G0->G1", "kind = 'hang'") } else { slow_from(6, build, "G0->G1") };
    let command = builds(&sandbox, 8, 3, faults) + " --timeout 3s";
    let child = sandbox.start(&command);
    wait_until("the ends are compared", || {
        sandbox.path(STORED).exists() && stored(&sandbox)["comparisons"] != json!([])
    });
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Outcome::of(child).exits(130).says("INCOMPLETE");

    sandbox.run(&format!("{command} --builds simulate=typo.toml")).exits(2);
    let interrupted = sandbox.read(STORED);
    let resumed = sandbox.run(&command).exits(1).says("of an earlier search");
    assert!(!resumed.stderr.contains("on every case"), "{}", resumed.stderr);
    assert_eq!(changes(&sandbox), [json!(["simulate=b5.toml", "simulate=b6.toml", ["s/pair[a=0,b=1]"]])]);

    sandbox.write(STORED, &interrupted).edit_json(STORED, |own| own["comparisons"][0]["question"]["newer"] = json!(99));
    sandbox.run(&command).exits(1).says("on every case");
    // An installer may give a new file the old one's modification time.
    sandbox.write(STORED, &interrupted).shell("cp -p b7.toml new && mv new b7.toml").exits(0);
    assert!(!sandbox.run(&command).exits(1).stderr.contains("of an earlier search"));
}

#[test]
fn a_creep_and_a_skipped_neighbour_are_reported_as_ranges() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let command = builds(&sandbox, 8, 4, |build| format!("rate = [{{ factor = {} }}]", 1.0 - 0.015 * build as f64));
    sandbox.run(&command).exits(1).says("a loss crept in up to simulate=b7.toml, in no single step: 56 cases lost");
    assert!(list(&stored(&sandbox)["comparisons"]).len() <= 12);

    let faults = |build| if build == 2 { fault("G0->G1", "kind = 'crash'") } else { slow_from(3, build, "G0->G1") };
    let outcome = sandbox.run(&builds(&sandbox, 5, 5, faults)).exits(1);
    outcome.says("the first bad build is simulate=b3.toml, or one that does not run (simulate=b2.toml)");
}

#[test]
fn the_values_of_an_option_can_be_bisected() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.machine("rate = [{ options.gfx_unroll = 4, factor = 0.8 }, { options.gfx_unroll = 8, factor = 0.8 }]");
    let builds = [1, 2, 4, 8].map(|unroll| format!("option:gfx_unroll={unroll}")).join(" ");
    sandbox.run(&format!("bisect s.toml --simulate m.toml --builds {builds}")).exits(1).says("6 cases lost 20%");
    assert_eq!(changes(&sandbox)[0][1], "option:gfx_unroll=4");
    sandbox.shell(stored(&sandbox)["changes"][0]["command"].as_str().unwrap()).exits(1);
}

#[test]
fn builds_that_are_no_series_are_refused_and_no_old_verdict_survives() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.run("bisect s.toml --builds simulate=m.toml simulate=./m.toml").exits(0);
    let refusals = [
        ("simulate=m.toml", "only one build"),
        ("simulate=m.toml simulate=m.toml", "twice"),
        ("env:A=1 env:B=1", "another sets env:B"),
        ("rocm=. rocm=absent", "names no folder"),
        ("simulate=m.toml simulate=mi250 --simulate m.toml", "already says what runs"),
    ];
    for (builds, words) in refusals {
        sandbox.run(&format!("bisect s.toml --builds {builds}")).exits(2).says(words);
    }
    assert_eq!(stored(&sandbox)["gate"], "error");
    sandbox.run("bisect s.toml --builds simulate=m.toml simulate=./m.toml").exits(0);
    sandbox.run("bisect s.toml --builds simulate=m.toml simulate=./m.toml --max-regression 2").exits(2);
    assert!(stored(&sandbox)["gate"] == "error" && sandbox.read("reports/bisect/summary.md").contains("INCOMPLETE"));
    sandbox.write("s.toml", "[[test").run("bisect s.toml --builds simulate=m.toml simulate=./m.toml").exits(2);
}
