//! Comparing with a baseline, its life under version control, and judging stored results.

use serde_json::json;

use crate::sandbox::{Outcome, RESULTS, Sandbox, fault, list, pairs};

const GATE: &str = "--baseline base.json";

fn recorded(test: &str) -> Sandbox {
    let sandbox = Sandbox::with_scenario(&pairs(test));
    sandbox.machine("noise = '1%'").record().machine("noise = '1%'\nseed = 2");
    sandbox
}

fn baseline(sandbox: &Sandbox, command: &str, flags: &str) -> Outcome {
    sandbox.run(&format!("baseline {command} {RESULTS} --to base.json {flags}"))
}

#[test]
fn only_the_doubtful_run_is_measured_again_and_its_drop_is_reported_with_an_interval() {
    let sandbox = recorded("");
    sandbox.machine(&format!("noise = '1%'\nseed = 2\n{}", fault("G1->G2", "factor = 0.9")));
    sandbox.simulate(GATE).exits(1).says("% slower (±").says("this host's own entry").says("0 days old");
    let junit = sandbox.read(crate::sandbox::JUNIT);
    assert!(junit.contains("90% confidence it is between") && junit.contains("a drop of 5% or more would be caught"));
    assert_eq!(sandbox.exceptions(), ["fail s/pair[a=1,b=2]"]);
    let attempts: Vec<usize> =
        list(&sandbox.results()["runs"]).iter().map(|run| list(&run["attempts"]).len()).collect();
    assert_eq!(attempts, [1, 1, 1, 3, 1, 1]);
    let comparison = &sandbox.case("s/pair[a=1,b=2]")["transfers"][0]["baseline"];
    let [low, drop, high] = [&comparison["interval"][0], &comparison["drop"], &comparison["interval"][1]]
        .map(|share| share.as_f64().unwrap());
    assert!(0.06 < low && low < drop && drop < high && high < 0.14, "{comparison}");

    sandbox.simulate(&format!("{GATE} --max-regression 15%")).exits(0);
    sandbox
        .write("s.toml", pairs("expect.max_regression = '2%'"))
        .simulate(&format!("{GATE} --max-regression 15%"))
        .exits(1);
}

#[test]
fn noise_raises_no_false_alarm_and_hides_no_drop() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let machine = |seed: u32, fault: &str| {
        sandbox.write("m.toml", format!("gpus = 8\n[simulate]\nnoise = '1%'\nseed = {seed}\n{fault}"))
    };
    machine(0, "").record();
    for seed in 1..=10 {
        machine(seed, "").simulate(GATE).exits(0);
        machine(seed, &fault("G2->G5", "factor = 0.9")).simulate(GATE).exits(1);
        assert_eq!(sandbox.exceptions(), ["fail s/pair[a=2,b=5]"]);
    }
}

#[test]
fn one_slow_attempt_among_healthy_ones_is_flaky_and_two_far_slower_ones_are_red() {
    let sandbox = recorded("");
    sandbox.machine(&fault("G0->G1", "factor = 0.5\nattempts = [1]")).simulate(GATE).exits(0).says("1 of 5 attempts");
    assert_eq!(sandbox.exceptions(), ["flaky s/pair[a=0,b=1]"]);
    sandbox.machine(&fault("G0->G1", "factor = 0.5\nattempts = [1, 2]")).simulate(GATE).exits(3);
}

#[test]
fn comparability_goes_field_by_field() {
    let sandbox = recorded("");
    let same =
        ["options = { num_iterations = 7, gfx_block_size = 256, use_hsa_dma = true }", "expect.min = 1\ntags = ['x']"];
    same.into_iter().for_each(|test| drop(sandbox.write("s.toml", pairs(test)).simulate(GATE).exits(0)));
    sandbox
        .write("s.toml", pairs("options.gfx_block_size = 512"))
        .simulate(GATE)
        .exits(1)
        .says("gfx_block_size was 256, is 512");
    sandbox.write("s.toml", pairs("").replace("1 8", "1 4")).simulate(GATE).exits(1).says("subexecs was 8, is 4");
    sandbox.write("s.toml", pairs("")).simulate(&format!("{GATE} --size 1M")).exits(1).says("size was 256M, is 1M");

    sandbox.write("m.toml", "gpus = 3\nsoftware.rocm = '7.2'\n[simulate]\nbandwidth.peer = 60");
    sandbox
        .simulate(&format!("{GATE} --verbose"))
        .exits(0)
        .says("rocm went from absent to 7.2")
        .says("% faster than the baseline's");
    sandbox
        .write("m.toml", "gpus = 3\narch = 'gfx950'")
        .simulate(GATE)
        .exits(1)
        .says("has no entry for a simulated GPU (gfx950");
    sandbox.machine("").edit_json("base.json", |baseline| baseline["entries"][0]["simulated"] = json!(false));
    sandbox.simulate(GATE).exits(1).says("only for: measured");
}

#[test]
fn a_host_uses_its_own_entry_and_else_its_models() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let host = |name: &str, rate: u32| {
        sandbox.write("m.toml", format!("name = '{name}'\ngpus = 3\n[simulate]\nbandwidth.peer = {rate}"))
    };
    host("fast", 48).record();
    host("slow", 40).simulate(GATE).exits(1).says("the entries of fast");
    let before = sandbox.read("base.json");
    baseline(&sandbox, "update", "--reason 'narrow slot' --filter '*a=0,*'").exits(0);
    sandbox.simulate(&format!("{GATE} --deny new")).exits(1).says("own entry");
    assert_eq!(sandbox.exceptions().len(), 4, "the other cases are still judged");
    host("fast", 48).simulate(GATE).exits(0);
    assert!(
        before.lines().filter(|line| line.contains("\"srcs\"")).all(|line| sandbox.read("base.json").contains(line))
    );
}

#[test]
fn cases_that_were_left_out_are_not_missing_but_lost_ones_are() {
    let (sandbox, host) = (Sandbox::new(), "[[test]]\nname = 'host'\ntags = ['quick']\ntransfers = '1 1 (C0->C0->C0)'");
    sandbox
        .write("d/suite.toml", "")
        .write("d/gpu/peers.toml", pairs(""))
        .write("d/cpu/host.toml", host)
        .write("other/x.toml", host);
    let run = |arguments: &str| sandbox.run(&format!("run --simulate m.toml {arguments}"));
    run("d other --repeat 5").exits(0);
    baseline(&sandbox, "save", "").exits(0);
    for chosen in ["d", "other", "d/cpu", "d/gpu/peers.toml", "d --tag quick", "d --filter '*b=1]'", "d --cpu-only"] {
        run(&format!("{chosen} {GATE} --deny new")).exits(0);
    }
    sandbox.write("m.toml", "gpus = 2");
    run(&format!("d {GATE}")).exits(1).says("1 GPU is lost");
    assert_eq!(sandbox.exceptions().len(), 4);

    sandbox.machine("").shell("rm d/cpu/host.toml && mv d moved").exits(0);
    run(&format!("moved {GATE}")).exits(1);
    assert!(sandbox.exceptions().contains(&"fail cpu/host/host".to_owned()));
    sandbox.shell(sandbox.case("cpu/host/host")["rerun"].as_str().unwrap()).says("nothing to measure");
}

#[test]
fn a_renamed_test_keeps_its_figures_through_was() {
    let sandbox = recorded("");
    sandbox.write("s.toml", pairs("").replace("'pair'", "'peer'")).simulate(GATE).exits(1).says("no longer planned");
    sandbox
        .write("s.toml", pairs("was = 'pair'").replace("name = 'pair'", "name = 'peer'"))
        .simulate(&format!("{GATE} --deny new --repeat 5"))
        .exits(0);
    baseline(&sandbox, "update", "--reason renamed").exits(0);
    assert!(sandbox.read("base.json").contains("s/peer[") && !sandbox.read("base.json").contains("s/pair["));
}

#[test]
fn an_update_changes_only_the_lines_of_its_cases() {
    let sandbox = recorded("");
    let before = sandbox.read("base.json");
    assert_eq!(before.lines().filter(|line| line.contains("\"srcs\"")).count(), 6);
    sandbox.machine(&fault("G2->G1", "factor = 0.8")).simulate(GATE).exits(1);
    baseline(&sandbox, "update", "--filter '*b=1]'").exits(2).says("--reason");
    baseline(&sandbox, "update", "--filter nothing --reason x").exits(2);
    baseline(&sandbox, "update", "--filter '*a=2,b=1]' --reason 'firmware 2.1'").exits(0).says("fewer than 5 attempts");
    let after = sandbox.read("base.json");
    let changed: Vec<&str> =
        after.lines().zip(before.lines()).filter(|(after, before)| after != before).map(|(after, _)| after).collect();
    assert!(changed.len() == 2 && changed[0].contains("a=2,b=1") && changed[0].contains("firmware 2.1"), "{changed:?}");
    sandbox.simulate(GATE).exits(0);

    sandbox.write("m.toml", "gpus = 2").simulate(GATE).exits(1);
    baseline(&sandbox, "update", "--reason 'two GPUs'").exits(0).says("pruned 0");
    baseline(&sandbox, "update", "--reason 'two GPUs' --prune").exits(0).says("pruned 4");
    sandbox.simulate(GATE).exits(0);
}

#[test]
fn red_or_partial_results_never_replace_a_good_file_unasked() {
    let sandbox = recorded("expect.min = 30");
    let good = sandbox.read("base.json");
    let assert_refused = |commands: &[&str], code, why: &str| {
        for command in commands {
            let (command, flags) = command.split_once(' ').unwrap_or((command, ""));
            baseline(&sandbox, command, &format!("{flags} --reason x")).exits(code).says(why);
            assert_eq!(sandbox.read("base.json"), good);
        }
    };
    sandbox.simulate("--filter '*b=1]'").exits(0);
    assert_refused(&["save"], 1, "s/pair[a=0,b=2] would be dropped");
    sandbox.machine(&fault("G0->G1", "factor = 0.8")).simulate("").exits(0);
    assert_refused(&["save"], 1, "would be lowered by");
    sandbox.machine(&fault("G0->G1", "kind = 'corrupt'")).simulate("").exits(1);
    assert_refused(&["save --force", "update --force --filter '*b=2]'"], 1, "corrupt");
    sandbox.machine("").simulate("").exits(0);
    sandbox.edit_json(RESULTS, |results| results["complete"] = json!(false));
    assert_refused(&["save --force", "update --force"], 3, "incomplete");
    sandbox.machine(&fault("G0->G1", "factor = 0.5")).simulate("").exits(1);
    assert_refused(&["save", "update"], 1, "red");
    baseline(&sandbox, "save", "--force").exits(0);
    assert_ne!(sandbox.read("base.json"), good);
    sandbox.run(&format!("baseline save {RESULTS} --to s.toml --force")).exits(2);
    assert_eq!(sandbox.read("s.toml"), pairs("expect.min = 30"));
}

#[test]
fn results_of_one_host_add_their_attempts_together() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.simulate("--repeat 2 --out a").exits(0);
    sandbox.simulate("--repeat 3 --out b").exits(0);
    assert_eq!(sandbox.run("baseline save a/results.json b/results.json --to base.json").exits(0).stderr, "");
    assert!(sandbox.read("base.json").contains("\"median\":[48.0,48.0,48.0,48.0,48.0]"));
    sandbox.run("baseline save a/results.json --to thin.json").exits(0).says("fewer than 5 attempts");
    sandbox
        .machine(&fault("G0->G1", "factor = 0.9"))
        .simulate("--baseline thin.json")
        .exits(1)
        .says("their noise is estimated from this run");
}

#[test]
fn judge_gives_the_same_verdicts_again_and_new_ones_for_new_limits() {
    let sandbox = recorded("expect.min = '{{ floor }}'\n[vars]\nfloor = 30");
    sandbox.machine(&fault("G0->G1", "factor = 0.8")).simulate(GATE).exits(1);
    let first = sandbox.results();
    sandbox.write("stored.json", first.to_string()).shell("rm m.toml").exits(0);
    sandbox.run(&format!("judge {RESULTS} {GATE}")).exits(1);
    assert_eq!(sandbox.results(), first);

    sandbox.run("judge stored.json").exits(1).says("SIMULATED");
    sandbox.edit_json("stored.json", |results| drop(results["compared_with"].take()));
    sandbox.run(&format!("judge stored.json {GATE} --filter '*b=2]'")).exits(0);
    sandbox.run("judge stored.json --scenarios s.toml --set floor=40").exits(1);
    assert_eq!(sandbox.exceptions(), ["fail s/pair[a=0,b=1]"]);
    sandbox.run("judge stored.json --set floor=40").exits(2).says("--scenarios");
    sandbox.run("judge stored.json --scenarios s.toml --size 1M").exits(3).says("size was 256M, is 1M");
    sandbox.write("s.toml", pairs("") + "[[test]]\nname = 'u'\ntransfers = '1 1 (C0->C0->N)'");
    sandbox.run("judge stored.json --scenarios s.toml").exits(3).says("not measured");
    sandbox.edit_json("stored.json", |results| results["complete"] = json!(false));
    sandbox.run("judge stored.json").exits(3).says("incomplete");
}

#[test]
fn judge_trusts_only_the_attempts() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 30"));
    sandbox.simulate("").exits(0);
    let healthy = sandbox.read(RESULTS);
    for samples in [json!([[0.0]]), json!([[-1.0]]), json!([[]]), json!([])] {
        sandbox
            .write("r.json", &healthy)
            .edit_json("r.json", |results| results["runs"][0]["attempts"][0]["samples_ms"] = samples);
        sandbox.run("judge r.json").exits(3).says("impossible figure");
    }
}

#[test]
fn a_skipped_test_that_the_baseline_holds_is_one_failed_case() {
    let test = |name: &str, gpus: u32| {
        format!("[[test]]\nname = '{name}'\nwhen = 'gpus >= {gpus}'\ntransfers = '1 1 (G0->G0->N)'\n")
    };
    let sandbox = Sandbox::with_scenario(&(test("any", 1) + &test("three", 3)));
    sandbox.record().write("m.toml", "gpus = 2").simulate(GATE).exits(1).says("gpus = 2");
    assert_eq!(sandbox.exceptions(), ["fail s/three"]);
    sandbox.run(&format!("judge {RESULTS}")).exits(1);
    sandbox.edit_json(RESULTS, |results| drop(results["compared_with"].take()));
    sandbox.run(&format!("judge {RESULTS}")).exits(0);
    assert_eq!(sandbox.exceptions(), ["skipped s/three"]);
}

#[test]
fn judging_in_place_never_costs_a_measurement() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 30"));
    sandbox.simulate("").exits(0);
    let measured = sandbox.read(RESULTS);
    sandbox.run(&format!("judge {RESULTS} --filter '*b=1]'")).exits(0);
    assert_eq!((sandbox.read(RESULTS), sandbox.junit().len()), (measured.clone(), 2));
    sandbox.run(&format!("judge {RESULTS} --scenarios s.toml --size 1M")).exits(3);
    assert_eq!(sandbox.read(RESULTS), measured);
    sandbox.write("s.toml", pairs("expect.min = 99")).run(&format!("judge {RESULTS} --scenarios s.toml")).exits(1);
    assert_eq!(sandbox.exceptions().len(), 6);
}

#[test]
fn judging_in_place_never_erases_a_record_of_corruption() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 30"));
    sandbox.machine(&fault("G0->G2", "kind = 'corrupt'")).simulate("").exits(1);
    let measured = sandbox.read(RESULTS);
    sandbox.run(&format!("judge {RESULTS} --filter '*b=0]' --filter '*b=1]' --filter '*a=1,*'")).exits(0);
    assert_eq!((sandbox.read(RESULTS), sandbox.junit().len()), (measured, 5));
}
