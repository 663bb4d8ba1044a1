//! Each round has one vote on a limit, and no filter hides the evidence for a verdict.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::sandbox::{RESULTS, Sandbox, fault, list, pairs};

const SLOW_CASE: &str = "s/pair[a=0,b=1]";

fn slow_in(attempts: impl IntoIterator<Item = usize>, factor: f64) -> String {
    fault("G0->G1", &format!("factor = {factor}\nattempts = {:?}", Vec::from_iter(attempts)))
}

/// Multiplies the durations of one attempt.
fn stretch(attempt: &mut Value, factor: f64) {
    let stretched = |samples: &Value| list(samples).iter().map(|ms| ms.as_f64().unwrap() * factor).collect::<Value>();
    attempt["samples_ms"] = list(&attempt["samples_ms"]).iter().map(stretched).collect();
    attempt["wall_ms"] = stretched(&attempt["wall_ms"]);
}

#[test]
fn a_round_with_many_samples_has_no_more_say() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 43.65"));
    sandbox.machine(&slow_in(1..=4, 30.0 / 48.0)).simulate("--repeat 5").exits(1);
    sandbox.edit_json(RESULTS, |results| {
        let last = &mut results["runs"][0]["attempts"][4];
        let many = json!(vec![last["wall_ms"][0].clone(); 100]);
        (last["samples_ms"], last["wall_ms"]) = (json!([many]), many.clone());
    });
    sandbox.run(&format!("judge {RESULTS}")).exits(1).says("in 4 of 5 rounds").says("30.00 GB/s is 31.3% under");
}

#[test]
fn half_of_the_rounds_fail_a_limit_and_so_do_two_gross_misses() {
    let check = "[[test.check]]\nname = 'least'\nstat = 'min'\nmin = 43";
    for (limit, case) in
        [("expect.min = 43", SLOW_CASE), ("expect.siblings = '10%'", SLOW_CASE), (check, "s/pair/least")]
    {
        let sandbox = Sandbox::with_scenario(&pairs(limit));
        for (misses, factor, verdict) in
            [(4, 0.3, "fail"), (2, 0.6, "fail"), (1, 0.3, "flaky"), (4, 0.8, "flaky"), (5, 0.8, "fail")]
        {
            let outcome = sandbox.machine(&slow_in(1..=misses, factor)).simulate("--repeat 10");
            assert_eq!(sandbox.exceptions(), [format!("{verdict} {case}")], "{limit}: {misses} at {factor}");
            outcome.exits((verdict == "fail").into());
        }
    }
}

#[test]
fn gross_misses_in_under_one_round_of_a_hundred_are_flaky() {
    let sandbox = Sandbox::with_scenario("[[test]]\nname = 't'\ntransfers = '1 1 (G0->G0->G1)'\nexpect.min = 43");
    sandbox.machine(&slow_in([7, 9], 0.3)).simulate("--repeat 200").exits(1);
    sandbox.simulate("--repeat 201").exits(0);
    assert_eq!(sandbox.exceptions(), ["flaky s/t"]);
}

#[test]
fn a_retry_replaces_one_vote_only() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 43"));
    sandbox.machine(&slow_in(1..=4, 0.8)).simulate("--repeat 5 --retries 1").exits(1);
    sandbox.simulate("--repeat 5 --retries 5").exits(0).says("only on a retry, in attempt 7");
    assert_eq!(sandbox.exceptions(), [format!("flaky {SLOW_CASE}")]);
}

#[test]
fn a_filter_and_the_rerun_command_keep_siblings_and_counterparts_as_evidence() {
    for limit in ["expect.siblings = '10%'", "expect.counterparts = '10%'"] {
        let sandbox = Sandbox::with_scenario(&pairs(limit));
        sandbox.machine(&fault("G0->G1", "factor = 0.5")).simulate("").exits(1);
        let rerun = sandbox.case(SLOW_CASE)["rerun"].as_str().unwrap().to_owned();
        sandbox.write("all.json", sandbox.read(RESULTS));
        let filtered = format!("tb-suite judge all.json --filter '{SLOW_CASE}'");
        let again = format!("tb-suite judge {RESULTS}");
        for command in [&filtered, &again, &format!("{filtered} --scenarios s.toml"), &rerun, &again] {
            sandbox.shell(command).exits(1);
            assert_eq!(sandbox.junit(), [(SLOW_CASE.to_owned(), "failure".to_owned())], "{command}");
        }
        sandbox.simulate("--filter '*a=1,b=0]'").exits(0).says("1 pass");
        sandbox.machine(&fault("G0->G1", "kind = 'corrupt'")).simulate("--filter '*a=1,b=0]'").exits(1).says("corrupt");
    }
}

/// Results in `all.json` whose links are near their limits, and differ from round to round.
fn marginal_results(seed: u64) -> Sandbox {
    let limits =
        "expect = { min = 42, siblings = '8%' }\n[[test.check]]\nname = 'mean'\nby = ['a']\nstat = 'mean'\nmin = 46";
    let sandbox = Sandbox::with_scenario(&pairs(limits));
    sandbox.machine(&format!("seed = {seed}\nnoise = '1%'")).record();
    let faults = fault("G0->G1", "factor = 0.9") + &fault("G2->G0", "factor = 0.5\nspares = '70%'");
    sandbox.machine(&format!("seed = 1{seed}\nnoise = '6%'\n{faults}")).simulate("--repeat 4 --retries 1");
    sandbox.write("all.json", sandbox.read(RESULTS));
    sandbox
}

#[test]
fn no_filter_changes_the_verdict_of_a_case_that_it_keeps() {
    for seed in 0..4 {
        let sandbox = marginal_results(seed);
        sandbox.run("judge all.json --baseline base.json");
        let all = sandbox.results();
        for case in [list(&all["runs"]), list(&all["checks"])].concat() {
            let id = case["id"].as_str().unwrap();
            sandbox.run(&format!("judge all.json --baseline base.json --filter '{id}'"));
            assert_eq!(sandbox.case(id), case, "seed {seed}");
        }
    }
}

#[test]
fn the_order_of_rounds_does_not_matter_to_fixed_limits() {
    for seed in 0..8 {
        let (sandbox, mut order) = (marginal_results(seed), [0, 1, 2, 3]);
        let before = sandbox.exceptions();
        assert!(!before.is_empty());
        Rng::with_seed(seed).shuffle(&mut order);
        sandbox.edit_json("all.json", |results| {
            for attempts in results["runs"].as_array_mut().unwrap().iter_mut().map(|run| &mut run["attempts"]) {
                let old = attempts.clone();
                order.iter().enumerate().for_each(|(new, from)| attempts[new] = old[from].clone());
            }
        });
        sandbox.run("judge all.json");
        assert_eq!(sandbox.exceptions(), before, "seed {seed}");
    }
}

#[test]
fn slowing_a_transfer_never_turns_its_failure_into_a_pass() {
    let mut failures = 0;
    for seed in 0..8 {
        let (sandbox, mut rng) = (marginal_results(seed), Rng::with_seed(seed));
        let results = sandbox.results();
        for (place, run) in list(&results["runs"]).iter().enumerate().filter(|(_, run)| run["verdict"] == "fail") {
            let mut slower = results.clone();
            let attempts = slower["runs"][place]["attempts"].as_array_mut().unwrap();
            attempts.iter_mut().for_each(|attempt| stretch(attempt, 1.0 + 4.0 * rng.f64().powi(4)));
            sandbox.write("slower.json", slower.to_string()).run("judge slower.json").exits(1);
            assert_eq!(sandbox.case(run["id"].as_str().unwrap())["verdict"], "fail", "seed {seed}");
            failures += 1;
        }
    }
    assert!(failures >= 5, "{failures}");
}
