//! `run --against` on simulated machines and on the CPU. `cargo bench --bench against` has the trials at full size.

mod bisect;
mod rates;
mod runtimes;

use serde_json::{Value, json};

use crate::sandbox::{RESULTS, Sandbox, fault, list, pairs};

const AGAINST: &str = "--against simulate=old.toml";
const NOISE: &str = "noise = '1%'\ndrift = '5%'\n";
/// Copies between the host and each GPU, by DMA and by kernels, in both directions.
const HOST_LINKS: &str = "[[test]]\nname = 'up'\nsweep = { exe = ['D', 'G'], g = '{{ range(gpus) }}' }\n\
    transfers = '1 4 (C0->{{ exe }}{{ g }}->G{{ g }})'\n\
    [[test]]\nname = 'down'\nsweep = { exe = ['D', 'G'], g = '{{ range(gpus) }}' }\n\
    transfers = '1 4 (G{{ g }}->{{ exe }}{{ g }}->C0)'\n";

/// The candidate `m.toml` and the reference `old.toml`, each with these lines in its `[simulate]` table.
fn sides(scenario: &str, gpus: usize, candidate: &str, reference: &str) -> Sandbox {
    let sandbox = Sandbox::with_scenario(scenario);
    for (file, keys) in [("m.toml", candidate), ("old.toml", reference)] {
        sandbox.write(file, format!("gpus = {gpus}\n[simulate]\n{keys}"));
    }
    sandbox
}

fn slow_link() -> Sandbox {
    sides(&pairs(""), 3, &(NOISE.to_owned() + &fault("G0->G1", "factor = 0.8")), NOISE)
}

fn slow_dma_to_host(factor: f64) -> String {
    (0..8).map(|gpu| fault(&format!("G{gpu}->C0"), &format!("factor = {factor}\nexe = 'D'"))).collect()
}

fn verdicts(results: &Value) -> Vec<Value> {
    let of_run = |run: &Value| json!([run["id"], run["verdict"], run["reasons"], run["transfers"][0]["against"]]);
    list(&results["runs"]).iter().map(of_run).collect()
}

#[test]
fn a_slow_link_is_named_and_only_it_takes_many_pairs() {
    let sandbox = slow_link();
    sandbox.simulate(AGAINST).exits(1).says("CAUSE  G0->G1").says("than the reference");
    assert_eq!(sandbox.exceptions(), ["fail s/pair[a=0,b=1]"]);
    let (slow, healthy) = (sandbox.case("s/pair[a=0,b=1]"), sandbox.case("s/pair[a=1,b=0]"));
    assert_eq!(list(&slow["attempts"]).len(), list(&slow["reference_attempts"]).len());
    assert!(list(&slow["attempts"]).len() > list(&healthy["attempts"]).len());
    assert!((slow["transfers"][0]["against"]["drop"].as_f64().unwrap() - 0.2).abs() < 0.02);
    assert_eq!(healthy["marks"], json!([]));
    sandbox.shell(slow["rerun"].as_str().unwrap()).exits(1);
    assert_eq!(sandbox.exceptions(), ["fail s/pair[a=0,b=1]"]);
}

#[test]
fn judge_reaches_the_same_verdicts_whatever_it_leaves_out_of_view() {
    let sandbox = sides(HOST_LINKS, 8, &(NOISE.to_owned() + &slow_dma_to_host(0.96)), NOISE);
    sandbox.simulate(&format!("{AGAINST} --max-regression 2% --out first")).exits(1);
    let first: Value = serde_json::from_str(&sandbox.read("first/results.json")).unwrap();
    for flags in ["", "--scenarios s.toml"] {
        sandbox.run(&format!("judge first/results.json {flags}")).exits(1);
        assert_eq!(verdicts(&sandbox.results()), verdicts(&first));
        assert_eq!(sandbox.results()["causes"], first["causes"]);
        sandbox.run(&format!("judge first/results.json {flags} --filter '*down[exe=D,g=3]'")).exits(1);
        assert!(matches!(&verdicts(&sandbox.results())[..], [only] if verdicts(&first).contains(only)));
    }
    sandbox.run("judge first/results.json --max-regression 10%").exits(0);
}

#[test]
fn related_transfers_are_one_finding_whether_it_fails_is_allowed_or_is_a_gain() {
    const FAMILY: &str = "Device-to-host transfers by DMA (64M or more)";
    let findings = |sandbox: &Sandbox| {
        let results = sandbox.results();
        let moved = list(&results["paired"]["families"]).iter().filter(|family| !family["change"].is_null());
        moved.map(|family| json!([family["name"], family["change"], list(&family["cases"]).len()])).collect::<Vec<_>>()
    };
    let sandbox = sides(HOST_LINKS, 8, &(NOISE.to_owned() + &slow_dma_to_host(0.965)), NOISE);
    sandbox.simulate(AGAINST).exits(0).says(FAMILY).says("that is allowed").says("could have seen a drop of");
    assert_eq!(findings(&sandbox), [json!([FAMILY, "slower", 8])]);
    assert!(sandbox.read("reports/latest/summary.md").contains(FAMILY));

    sandbox.simulate(&format!("{AGAINST} --max-regression 2%")).exits(1).says(&format!("CAUSE  {FAMILY}"));
    assert_eq!((list(&sandbox.results()["causes"]).len(), sandbox.exceptions().len()), (1, 8));
    sandbox.shell(sandbox.case("s/down[exe=D,g=0]")["rerun"].as_str().unwrap()).exits(1);
    assert_eq!(findings(&sandbox), [json!([FAMILY, "regressed", 8])]);

    sandbox.run("run s.toml --simulate old.toml --against simulate=m.toml").exits(0).says("faster than the reference");
    assert_eq!(findings(&sandbox), [json!([FAMILY, "faster", 8])]);
}

#[test]
fn a_member_that_misses_a_fixed_limit_does_not_hold_up_its_family() {
    let scenario = HOST_LINKS.to_owned() + "expect.min = '{{ 999 if g == 0 else 1 }}'";
    let sandbox = sides(&scenario, 8, &(NOISE.to_owned() + &slow_dma_to_host(0.965)), NOISE);
    for retries in [0, 1] {
        let outcome = sandbox.simulate(&format!("{AGAINST} --max-regression 2% --retries {retries}"));
        outcome.exits(1).says("Device-to-host transfers by DMA").says("in all 8 transfers");
    }
}

/// With this seed, the first three pairs of the healthy link scatter too much to prove that it differs.
#[test]
fn a_healthy_link_is_not_swept_into_the_finding_of_its_family() {
    let slow = [0, 1, 2, 3, 4, 6, 7].map(|to| fault(&format!("G5->G{to}"), "factor = 0.85")).concat();
    let sandbox = sides("", 8, &format!("seed = 13\n{NOISE}{slow}"), NOISE);
    let links = pairs("").replace("'pair'", "'link'");
    let filters = "--filter '*a=5,*' --filter '*a=0,b=1]'";
    sandbox.write("links.toml", links).run(&format!("run links.toml {filters} --simulate m.toml {AGAINST}")).exits(1);
    assert_eq!((sandbox.exceptions().len(), &sandbox.case("links/link[a=0,b=1]")["verdict"]), (7, &json!("pass")));
}

#[test]
fn a_noisy_run_claims_no_more_than_it_could_have_seen() {
    let sandbox = sides(&pairs(""), 2, "noise = '20%'", "noise = '20%'");
    sandbox.simulate(&format!("{AGAINST} --max-regression 90% --repeat 5")).exits(0);
    sandbox.run(&format!("judge {RESULTS} --max-regression 1%")).exits(3).says("too noisy to tell");
    assert!(sandbox.results()["paired"]["families"][0]["detectable"].as_f64().unwrap() > 0.03);
}

#[test]
fn one_link_that_gains_or_lags_is_told_from_its_family() {
    let sandbox = slow_link();
    sandbox.run("run s.toml --simulate old.toml --against simulate=m.toml").exits(0).says("in s/pair[a=0,b=1]");
    let all_slower = format!("{NOISE}rate = [{{ factor = 0.9 }}]\n{}", fault("G0->G1", "factor = 0.5"));
    let sandbox = sides(&pairs(""), 5, &all_slower, NOISE);
    sandbox.simulate(AGAINST).exits(1).says("in 19 of the 20 transfers").says("CAUSE  G0->G1");
}

#[test]
fn a_reference_that_crashes_hangs_or_corrupts_is_never_a_pass() {
    for (kind, words) in [("crash", "the worker crashed"), ("hang", "timed out"), ("corrupt", "corrupt data")] {
        let sandbox = sides(&pairs(""), 2, "", &fault("G0->G1", &format!("kind = '{kind}'")));
        let outcome = sandbox.simulate(&format!("{AGAINST} --timeout 2s --allow inconclusive"));
        outcome.exits(3).says("the reference could not be measured").says(words);
        assert_eq!(sandbox.exceptions(), ["error s/pair[a=0,b=1]"]);
        sandbox.run(&format!("judge {RESULTS}")).exits(3);
    }
}

#[test]
fn a_case_that_only_one_side_has_is_red() {
    let sandbox = sides(&pairs(""), 3, "", "");
    sandbox.write("old.toml", "gpus = 2").simulate(AGAINST).exits(3).says("no such case");
    sandbox.run("run s.toml --simulate old.toml --against simulate=m.toml").exits(1).says("the candidate does not");
    assert_eq!(sandbox.exceptions().len(), 4);
    sandbox.run(&format!("judge {RESULTS} --scenarios s.toml")).exits(1);
}

#[test]
fn fixed_limits_and_a_baseline_judge_the_candidate_alone() {
    let sandbox = sides(&pairs("expect.min = 40"), 3, "", "bandwidth.peer = 30");
    sandbox.record().simulate(&format!("{AGAINST} --baseline base.json")).exits(0);
    let transfer = &sandbox.case("s/pair[a=0,b=1]")["transfers"][0];
    assert_eq!(["baseline", "against"].map(|key| transfer[key]["was"].as_f64().unwrap().round()), [48.0, 30.0]);
    sandbox.machine("bandwidth.peer = 35").simulate(&format!("{AGAINST} --retries 2")).exits(1).says("under its min");
}

#[test]
fn an_option_reaches_only_the_reference() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.machine("rate = [{ options.gfx_unroll = 2, factor = 1.25 }]");
    sandbox.simulate("--against option:gfx_unroll=2").exits(1).says("20% slower than the reference");
    sandbox.simulate("--against option:GFX_UNROLL=8 --option gfx_unroll=2").exits(0).says("25% faster");
    assert_eq!(
        sandbox.results()["paired"]["differences"],
        json!(["gfx_unroll is 2 in the candidate, and 8 in the reference"])
    );
}

#[test]
fn other_commands_take_the_candidates_figures() {
    let sandbox = slow_link();
    sandbox.record().shell(&format!("cp {RESULTS} plain.json")).exits(0);
    sandbox.simulate(AGAINST).exits(1);
    sandbox.run(&format!("baseline save {RESULTS} --to new.json")).exits(1);
    sandbox.run(&format!("compare plain.json {RESULTS}")).exits(1).says("s/pair[a=0,b=1]");
    sandbox.run(&format!("fleet {RESULTS} --out fleet")).exits(1).says("G0->G1");
    sandbox.run(&format!("baseline update {RESULTS} --to base.json --reason accepted")).exits(0);
    sandbox.simulate("--baseline base.json --max-regression 15%").exits(0);
    assert!(sandbox.case("s/pair[a=0,b=1]")["transfers"][0]["baseline"]["was"].as_f64().unwrap() < 43.0);
}

#[test]
fn a_side_that_would_compare_nothing_is_refused() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let refusals = [
        ("--against /opt/rocm", "write rocm=DIR"),
        ("--against rocm=", "has no value"),
        ("--against rocm=.", "would not be loaded"),
        ("--against 'env:A B=1'", "not the name of a variable"),
        ("--against env:GFX_UNROLL=2", "write option:gfx_unroll=2"),
        ("--against env:TB_NIC_FILTER", "holds for both sides"),
        ("--against option:gfx_unrol=2", "gfx_unroll"),
        ("--against env:A=1 --against env:A=2", "sets env:A twice"),
        ("--against simulate=absent.toml", "absent.toml"),
        ("--against simulate=mi250", "the same hardware"),
        ("--max-regression 2%", "`--baseline`, `--against` or `--duration`"),
    ];
    for (flags, words) in refusals {
        sandbox.simulate(flags).exits(2).says(words);
    }
    sandbox.run("run s.toml --against rocm=absent").exits(2).says("names no folder");
    sandbox.run("run s.toml --against simulate=m.toml").exits(2).says("real transfers");
}

#[test]
fn both_sides_of_a_real_run_are_measured() {
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", "## copy\n1 1 (C0->C0->C0)\n## read\n1 1 (C0->C0->N)\n");
    let run = "run s.cfg --cpu-only --size 64K --option num_iterations=5 --max-regression 90%";
    sandbox
        .run(&format!("{run} --against env:UNUSED=1 --against option:num_iterations=7"))
        .exits(0)
        .says("UNUSED is unset");
    let samples = |side: &str| list(&sandbox.case("s/copy")[side][0]["samples_ms"][0]).len();
    assert_eq!([samples("attempts"), samples("reference_attempts")], [5, 7]);
}

#[test]
fn brief_pairs_have_no_vote_on_a_floor_and_enter_no_baseline() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    sandbox.write("good.toml", "gpus = 3").machine(&fault("G0->G1", "factor = 0.8\nattempts = [1]"));
    sandbox.simulate("--against simulate=good.toml").exits(1).says("under its min of");
    assert!(list(&sandbox.case("s/pair[a=0,b=1]")["attempts"]).len() > 2);
    sandbox.run("baseline save reports/latest --to base.json --force").exits(0);
    assert!(!sandbox.read("base.json").contains("48.0,48.0"), "{}", sandbox.read("base.json"));
}

#[test]
fn the_value_of_a_variable_that_no_runtime_reads_is_in_no_report() {
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", "1 1 (C0->C0->C0)").set("CI_JOB_TOKEN", "hunter2").set("HSA_XNACK", "1");
    let sides = "--against env:CI_JOB_TOKEN --against env:HSA_XNACK --max-regression 95% --allow inconclusive";
    let outcome = sandbox.run(&format!("run s.cfg --cpu-only --size 64K {sides}"));
    let differences = json!([
        {"field": "CI_JOB_TOKEN", "was": "unset", "is": "set"},
        {"field": "HSA_XNACK", "was": "unset", "is": "1"},
    ]);
    assert_eq!(sandbox.results()["against"]["settings"], differences);
    assert!(!(outcome.stdout + &outcome.stderr).contains("hunter2"));
    sandbox.shell("grep -r hunter2 reports").exits(1);
}
