//! `compare`

use crate::sandbox::{Outcome, Sandbox, fault, pairs};

/// Simulates one round into the folder `name`, which is its label and its ROCm too.
fn measure(sandbox: &Sandbox, name: &str, faults: &[(&str, f64)], flags: &str) {
    let faults: String = faults.iter().map(|(link, factor)| fault(link, &format!("factor = {factor:?}"))).collect();
    let seed = name.bytes().map(u64::from).sum::<u64>();
    sandbox.write(
        "m.toml",
        format!("gpus = 3\nsoftware.rocm = '{name}'\n[simulate]\nnoise = '0.5%'\nseed = {seed}\n{faults}"),
    );
    sandbox.simulate(&format!("--out {name} --label {name} {flags}")).exits(0);
}

fn lines_of<'a>(text: &'a str, kind: &str) -> Vec<&'a str> {
    text.lines().filter(|line| line.split_once(": ").is_some_and(|(_, rest)| rest.starts_with(kind))).collect()
}

#[test]
fn regressions_gains_and_new_and_missing_cases_are_listed() {
    let copy = |name: &str| format!("[[test]]\nname = '{name}'\ntransfers = '1 1 (C0->C0->C0)'");
    let sandbox = Sandbox::with_scenario(&pairs(&copy("old")));
    measure(&sandbox, "a", &[], "");
    measure(&sandbox, "same", &[], "");
    sandbox.run("compare a/results.json same/results.json").exits(0).says("PASSED (SIMULATED): 7 unchanged");
    sandbox.write("s.toml", pairs(&copy("<b>|new")));
    measure(&sandbox, "b", &[("G0->G1", 0.85), ("G1->G2", 1.3)], "");
    let command = "compare a/results.json b/results.json";
    let text = sandbox.run(command).exits(1).says("1 regressed, 1 missing, 1 gained, 1 new, 4 unchanged").stdout;
    for (kind, id) in
        [("REGRESSED", "s/pair[a=0,b=1]"), ("gained", "s/pair[a=1,b=2]"), ("MISSING", "s/old"), ("new", "s/<b>|new")]
    {
        assert!(matches!(lines_of(&text, kind)[..], [line] if line.contains(id)), "{text}");
    }
    let markdown =
        sandbox.run(&format!("{command} --format md --no-fail")).exits(0).says("| `s/pair[a=0,b=1]` | G0->G0->G1 is 1");
    markdown.says("| s/&lt;b>\\|new |").says("rocm went from a to b");
    sandbox.run(&format!("{command} --max-regression 20% --filter 's/pair*'")).exits(0);
    sandbox.run(&format!("{command} --filter nothing")).exits(2).says("nothing to compare");
}

#[test]
fn a_series_has_a_last_good_and_a_first_bad() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let slow = ("G0->G1", 0.8);
    let series: [(&str, &[_]); 5] =
        [("r1", &[]), ("r2", &[slow, ("G2->G0", 0.5)]), ("r3", &[]), ("r4", &[slow]), ("r5", &[slow])];
    series.iter().for_each(|(name, faults)| measure(&sandbox, name, faults, ""));
    let outcome = sandbox.shell("tb-suite compare r?/results.json").exits(1);
    let outcome = outcome.says("last good: r3/results.json (r3)\n").says("first bad: r4/results.json (r4)\n");
    let outcome = outcome.says("in between, rocm went from r3 to r4");
    let regressed = lines_of(&outcome.stdout, "REGRESSED")[0].replace('▇', "█").replace('▂', "▁");
    assert!(regressed.contains("█▁█▁▁ s/pair[a=0,b=1]: G0->G0->G1 is "), "{regressed}");
    assert!(regressed.ends_with("since r4/results.json"), "{regressed}");
    assert!(lines_of(&outcome.stdout, "recovered")[0].contains("s/pair[a=2,b=0]"));
}

#[test]
fn a_slow_drift_and_a_lost_gain_are_regressions() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    for (name, drift, gain) in [("r1", 1.0, 1.0), ("r2", 0.96, 1.3), ("r3", 0.92, 1.0), ("r4", 0.88, 1.0)] {
        measure(&sandbox, name, &[("G0->G1", drift), ("G1->G0", gain)], "");
    }
    sandbox.shell("tb-suite compare r?/results.json").exits(1).says("2 regressed, 4 unchanged");
}

#[test]
fn baselines_compare_with_results_and_with_each_other() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    for (name, faults) in [("a", &[][..]), ("b", &[("G2->G1", 0.9)])] {
        measure(&sandbox, name, faults, "--repeat 5");
        sandbox.run(&format!("baseline save {name}/results.json --to {name}.json")).exits(0);
    }
    for inputs in ["a.json b.json", "a.json b/results.json", "a/results.json b.json"] {
        sandbox.run(&format!("compare {inputs}")).exits(1).says("s/pair[a=2,b=1]").says("1 regressed, 5 unchanged");
    }
    sandbox.run("compare b.json a.json").exits(0).says("1 gained");
}

#[test]
fn what_does_not_compare_is_red_and_what_was_left_out_is_not() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    measure(&sandbox, "a", &[], "");
    let against = |name: &str| sandbox.run(&format!("compare a/results.json {name}/results.json"));
    measure(&sandbox, "part", &[], "--filter '*a=0*'");
    against("part").exits(0).says("2 unchanged");
    measure(&sandbox, "small", &[], "--size 1M");
    against("small").exits(1).says("size was 256M, is 1M");
    sandbox.machine(&fault("G0->G1", "kind = 'corrupt'")).simulate("--out corrupt");
    against("corrupt").exits(1).says("corrupt data");
    sandbox.machine(&fault("G0->G1", "kind = 'crash'")).simulate("--out crash");
    against("crash").exits(3).says("1 error");
    sandbox.write("s.toml", pairs("").replace("'pair'", "'link'\nwas = 'pair'"));
    measure(&sandbox, "b", &[], "");
    against("b").exits(0).says("PASSED (SIMULATED): 6 unchanged");
    sandbox.edit_json("b/results.json", |results| results["complete"] = false.into());
    sandbox.run("compare a/results.json b/results.json --no-fail").exits(3).says("b/results.json is incomplete");
    sandbox.edit_json("part/results.json", |results| results["simulated"] = false.into());
    against("part").exits(1).says("has no figures of a measured");
    sandbox.write("new/results.json", "{\"format\": 2, \"runs\": 1}");
    against("new").exits(2).says("format 2");
    sandbox.run("compare a/results.json s.toml").exits(2).says("s.toml:1:");
}

fn set_night(sandbox: &Sandbox, name: &str, night: usize) {
    let started = format!("2026-03-{night:02}T01:00:00Z");
    sandbox.edit_json(&format!("{name}/results.json"), |results| results["started"] = started.into());
}

#[test]
fn results_whose_times_run_backwards_are_refused_unless_taken_as_given() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    for (name, night, factor) in [("night-2", 2, 1.0), ("night-10", 10, 0.8), ("twin", 10, 1.0)] {
        measure(&sandbox, name, &[("G0->G1", factor)], "");
        set_night(&sandbox, name, night);
    }
    let by_name = "compare night-10/results.json night-2/results.json";
    let outcome = sandbox.run(&format!("{by_name} --no-fail")).exits(2).says("--as-given");
    outcome.says("night-10/results.json is given before night-2/results.json, but it was measured later");
    sandbox.run(&format!("{by_name} --as-given")).exits(0).says("1 gained");
    sandbox.run("compare twin/results.json night-10/results.json").exits(1).says("1 regressed");
    sandbox.run("compare night-10/results.json twin/results.json").exits(0).says("1 gained");
    sandbox.run("baseline save night-10/results.json --to base.json").exits(0);
    sandbox.run("compare base.json night-2/results.json").exits(0).says("1 gained");
    sandbox.run("compare night-10/results.json base.json night-2/results.json").exits(2);
}

/// Compares a night for each of these speeds of one link, which has no noise but what the speeds show.
fn nights(speeds: &[f64]) -> Outcome {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    for (night, speed) in speeds.iter().enumerate() {
        sandbox.machine(&fault("G0->G1", &format!("factor = {speed:?}"))).simulate(&format!("--out n{}", night + 1));
    }
    sandbox.shell("tb-suite compare n?/results.json")
}

#[test]
fn a_lasting_step_has_not_recovered_and_began_when_the_figures_fell() {
    let outcome = nights(&[1.0, 1.0, 0.96, 0.945, 0.96]).exits(0).says("1 still slower, 5 unchanged");
    outcome.says("G0->G0->G1 is 4% slower (5% is allowed), from 48.00 GB/s to 46.08 GB/s, since n3/results.json");
    nights(&[1.0, 0.945, 0.995]).exits(0).says("1 recovered");
    let outcome = nights(&[1.0, 0.985, 0.995, 0.955, 0.945, 0.96, 0.945]).exits(1);
    outcome.says("last good: n3/results.json").says("first bad: n4/results.json");
}

#[test]
fn a_tests_own_max_regression_holds_between_baselines_too() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.max_regression = '2%'"));
    for (name, factor) in [("a", 1.0), ("b", 0.965)] {
        sandbox
            .machine(&fault("G0->G1", &format!("factor = {factor:?}")))
            .simulate(&format!("--repeat 5 --out {name}"));
        sandbox.run(&format!("baseline save {name}/results.json --to {name}.json")).exits(0);
    }
    for inputs in ["a/results.json b/results.json", "a.json b.json", "a/results.json b.json"] {
        sandbox.run(&format!("compare {inputs}")).exits(1).says("is 3.5% slower (2% is allowed)");
    }
}

#[test]
fn every_line_names_its_host() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    for (name, factor) in [("a", 1.0), ("b", 1.1), ("c", 0.8)] {
        let machine = format!("name = 'node7'\ngpus = 3\n{}", fault("G0->G1", &format!("factor = {factor:?}")));
        sandbox.write("m.toml", machine).simulate(&format!("--out {name}"));
    }
    let text =
        sandbox.shell("tb-suite compare ?/results.json").exits(1).says("overall 1.6% faster than at first").stdout;
    assert!(text.lines().all(|line| line.is_empty() || line.contains("node7")), "{text}");
}

#[test]
fn what_judge_cannot_tell_compare_does_not_pass() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.machine("noise = '10%'").record();
    sandbox.machine("noise = '10%'\nseed = 9\nbandwidth.peer = 49").simulate("--out new").exits(0);
    sandbox.run("judge new --baseline base.json");
    let exceptions = sandbox.exceptions();
    let unclear: Vec<&str> = exceptions.iter().filter_map(|line| line.strip_prefix("inconclusive ")).collect();
    assert!(!unclear.is_empty(), "{exceptions:?}");
    for id in unclear {
        sandbox.run(&format!("compare base.json new --filter '{id}'")).exits(3).says("too noisy to tell");
    }
}
