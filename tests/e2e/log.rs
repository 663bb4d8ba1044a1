//! What `run` prints: short whatever the suite's size, with the cause at the end.

use regex_lite::Regex;

use crate::sandbox::{Outcome, RESULTS, Sandbox, fault, pairs, project};

/// Runs the shipped suite on an MI300X that has these faults.
fn shipped(faults: &str, flags: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.run("init scenarios").exits(0);
    sandbox.write("m.toml", format!("like = 'mi300x'\nname = 'node1'\n{faults}"));
    sandbox.run(&format!("run scenarios --simulate m.toml {flags}"))
}

#[track_caller]
fn assert_short(outcome: &Outcome) {
    let count = outcome.stdout.lines().count() + outcome.stderr.lines().count();
    assert!(count <= if outcome.code == 0 { 40 } else { 100 }, "{}{}", outcome.stderr, outcome.stdout);
}

#[track_caller]
fn assert_ends_with_cause(outcome: &Outcome, cause: &str) {
    let last: Vec<&str> = outcome.stdout.lines().rev().take(25).collect();
    let at = last.iter().position(|line| line.contains(&format!("CAUSE  {cause}")));
    assert!(
        at.is_some_and(|at| last[..at].iter().any(|line| line.contains("rerun: tb-suite run"))),
        "{}",
        outcome.stdout
    );
}

/// Lines of files are left out, so that a new comment in a scenario changes no snapshot.
#[track_caller]
fn snapshot(name: &str, outcome: &Outcome) {
    assert_short(outcome);
    let text = Regex::new(r"\d{4}-\d\d-\d\d(T[\d:]+Z)?").unwrap().replace_all(&outcome.stdout, "TIME");
    let text = Regex::new(r"\.toml:\d+").unwrap().replace_all(&text, ".toml:LINE");
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, { insta::assert_snapshot!(name, text) });
}

fn slow_links(is_slow: impl Fn(u32, u32) -> bool) -> String {
    let links = (0..8).flat_map(|from| (0..8).map(move |to| (from, to))).filter(|&(from, to)| is_slow(from, to));
    links.map(|(from, to)| fault(&format!("G{from}->G{to}"), "factor = 0.55")).collect()
}

#[test]
fn green() {
    snapshot("green", &shipped("", "").exits(0));
}

#[test]
fn green_in_ten_rounds() {
    snapshot("green_in_ten_rounds", &shipped("", "--repeat 10").exits(0));
}

#[test]
fn one_slow_link() {
    let outcome = shipped(&slow_links(|from, to| (from, to) == (2, 5)), "").exits(1);
    assert_ends_with_cause(&outcome, "G2->G5");
    snapshot("one_slow_link", &outcome);
}

#[test]
fn a_slow_gpu() {
    let outcome = shipped(&slow_links(|from, to| from == 3 || to == 3), "").exits(1);
    assert_ends_with_cause(&outcome, "The peer links of G3");
    snapshot("a_slow_gpu", &outcome);
}

#[test]
fn every_link_slow_in_ten_rounds() {
    let outcome = shipped(&slow_links(|from, to| from != to), "--repeat 10").exits(1);
    assert_ends_with_cause(&outcome, "The peer links");
    snapshot("every_link_slow_in_ten_rounds", &outcome);
}

#[test]
fn a_host_without_gpus_says_so_once() {
    let sandbox = Sandbox::new();
    let suite = project("scenarios");
    let outcome =
        sandbox.write("m.toml", "gpus = 0").run(&format!("run '{}' --simulate m.toml", suite.display())).exits(0);
    let about_gpus: Vec<&str> = outcome.stdout.lines().filter(|line| line.contains("no GPU was found")).collect();
    let skipped = sandbox.read(RESULTS).matches(r#""reasons":["no GPU was found"]"#).count();
    assert!(skipped > 10 && !outcome.stdout.contains("when ="), "{}", outcome.stdout);
    assert_eq!(about_gpus, [format!("skip  no GPU was found: {skipped} tests skipped")]);
}

#[test]
fn a_skip_is_explained_by_its_author_or_else_by_its_condition() {
    let test = |name: &str, keys: &str| format!("[[test]]\nname = '{name}'\ntransfers = '1 1 (C0->C0->C0)'\n{keys}\n");
    let stated = "when = 'gpus > 3'\nskip_reason = 'there are only {{ gpus }} GPUs'";
    let sandbox = Sandbox::with_scenario(
        &[test("a", stated), test("b", stated), test("c", "when = 'nics > 9'"), test("d", "")].concat(),
    );
    sandbox
        .simulate("")
        .exits(0)
        .says("there are only 3 GPUs: 2 tests skipped")
        .says("`when = \"nics > 9\"` is false: nics = 0 (s.toml:14): 1 test skipped");
    sandbox.write("s.toml", test("a", "skip_reason = 'why'")).simulate("").exits(2).says("s.toml:4:");
    sandbox
        .write("s.toml", test("a", "when = 'true'\nskip_reason = '{{ gpu_s }}'"))
        .simulate("")
        .exits(2)
        .says("gpu_s");
}

#[test]
fn many_files_and_causes_keep_the_limits_and_verbose_shows_all() {
    let sandbox = Sandbox::new();
    for number in 0..30 {
        let tests = format!(
            "[[test]]\nname = 'runs'\ntransfers = '1 1 (G0->G0->G1)'\nexpect = {{ min = 40, target = 50 }}\n\
             [[test]]\nname = 'skips'\nwhen = 'gpus > {}'\ntransfers = '1 1 (G0->G0->G1)'\n",
            number + 3
        );
        sandbox.write(&format!("green/f{number}.toml"), tests);
        let requires =
            format!("[[test]]\nname = 't'\nrequire = 'gpus > {}'\ntransfers = '1 1 (G0->G0->G1)'", number + 3);
        sandbox.write(&format!("red/r{number}.toml"), requires);
    }
    assert_short(&sandbox.run("run green --simulate m.toml --repeat 3").exits(0).says("below target: f0/runs"));
    let red = sandbox.run("run green red --simulate m.toml").exits(1);
    assert_short(&red);
    assert_ends_with_cause(&red, "r0/t");
    assert!(
        red.stdout.lines().filter(|line| line.starts_with("FAIL ")).count() <= 20 && !red.stdout.contains("pass  f")
    );

    let verbose = sandbox.run("run green red --simulate m.toml --verbose").exits(1).says("[30/30] f9/runs: 48.00 GB/s");
    assert!(sandbox.junit().iter().all(|(id, _)| verbose.stdout.contains(id)), "{}", verbose.stdout);
}

#[test]
fn what_weakens_a_green_verdict_is_shown_without_the_table() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    sandbox.write("m.toml", format!("gpus = 8\n{}", fault("G0->G1", "factor = 0.5\nattempts = [1]")));
    sandbox.simulate("--retries 1 --no-verify").exits(0).says("WARNING:  the data was NOT verified");
    sandbox.edit_json(RESULTS, |results| {
        for run in results["runs"].as_array_mut().unwrap() {
            run["attempts"][0]["conditions"]["gpu_processes"] = 1.into();
        }
    });
    let outcome = sandbox.run(&format!("judge {RESULTS}")).exits(0);
    assert_short(&outcome);
    outcome
        .says("note  56 cases: other processes on its GPUs: 1")
        .says("flaky: s/pair[a=0,b=1]: it met its limits only");
}

#[test]
fn a_miss_has_enough_digits_to_be_seen() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 48.002"));
    sandbox.simulate("").exits(1).says("48.000 GB/s is 0.004% under its min of 48.002 GB/s").says("min 48.002");
}

#[test]
fn a_tiny_floor_keeps_its_digits_and_is_near_to_nothing() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 0.001"));
    let outcome = sandbox.simulate("").exits(0).says("min 0.001 ");
    assert!(sandbox.read("reports/latest/report.html").contains("48.00 GB/s is 48000.0 times its min"));
    assert!(!outcome.stdout.contains("Nearest"), "{}", outcome.stdout);
}

#[test]
fn gains_and_latencies_are_named_by_the_way_they_went() {
    let latency = "[[test]]\nname = 'trip'\ntransfers = '1 1 (N G0 F1)+5(N G1 F0)'\n";
    let sandbox = Sandbox::with_scenario(&(pairs("") + latency));
    sandbox.machine("latency_us = 2").record().machine("latency_us = 3\nbandwidth.peer = 48.432");
    let outcome = sandbox.simulate("--baseline base.json").exits(1).says("0.9% faster");
    let outcome = outcome.says("3.00 us is 50% higher than the baseline's 2.00 us; a rise of 5.3% is allowed");
    assert!(!outcome.stdout.contains("drop") && !sandbox.read(crate::sandbox::JUNIT).contains("drop of -"));
}

#[test]
fn a_lost_gpu_is_not_taken_for_a_change_to_the_suite() {
    let all_at_once = "[[test]]\nname = 'all'\ntransfers = '1 1 (G0->G0->G*)'\n";
    let sandbox = Sandbox::with_scenario(&(pairs("") + all_at_once));
    let outcome = sandbox.record().write("m.toml", "gpus = 2").simulate("--baseline base.json").exits(1);
    assert_ends_with_cause(&outcome, "5 cases: 1 GPU is lost (the baseline was recorded with 3, and now there are 2)");
    assert!(!sandbox.read(RESULTS).contains("baseline update"), "{}", outcome.stdout);

    sandbox.write("s.toml", "[[test]]\nname = 'host'\ntransfers = '1 1 (C0->C0->C0)'");
    sandbox.machine("").simulate("--baseline base.json").exits(1).says("--prune");
    sandbox.write("m.toml", "gpus = 0").simulate("--baseline base.json").exits(1).says("every GPU is lost");
}

#[test]
fn a_plan_estimates_its_time_from_the_sizes_and_the_options() {
    let seconds = |keys: &str| {
        let plan = Sandbox::with_scenario(&pairs(keys)).run("plan s.toml --machine m.toml --json").exits(0);
        plan.json()["estimated_seconds"].as_f64().unwrap()
    };
    assert!(seconds("size = '4G'") > 5.0 * seconds("") && seconds("options.num_iterations = 500") > 5.0 * seconds(""));
    let sandbox = Sandbox::with_scenario(&pairs("options.num_iterations = -30"));
    sandbox.run("plan s.toml --machine m.toml").exits(0).says("one round takes roughly 3 minutes");
}
