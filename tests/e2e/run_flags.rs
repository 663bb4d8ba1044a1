//! `--exclude`, `--failed`, `--fail-fast` and `--host`.

use crate::sandbox::{RESULTS, Sandbox, fault, list, pairs};

const SLOW: &str = "s/pair[a=0,b=2]";
const CHECK: &str = "[[test.check]]\nname = 'mean'\nstat = 'mean'\nmin = 46";

fn with_slow_link(limits: &str) -> Sandbox {
    let sandbox = Sandbox::with_scenario(&pairs(limits));
    sandbox.machine(&fault("G0->G2", "factor = 0.5"));
    sandbox
}

fn ids(sandbox: &Sandbox) -> Vec<String> {
    sandbox.junit().into_iter().map(|(id, _)| id).collect()
}

fn attempts(sandbox: &Sandbox) -> Vec<usize> {
    list(&sandbox.results()["runs"]).iter().map(|run| list(&run["attempts"]).len()).collect()
}

#[test]
fn excluded_cases_get_no_verdict_and_are_not_missed_by_a_baseline() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    sandbox.record().machine(&fault("G0->G2", "kind = 'crash'"));
    sandbox.simulate("--baseline base.json --filter '*a=0*' --filter '*a=1*' --exclude '*b=2]'").exits(0);
    assert_eq!(ids(&sandbox), ["s/pair[a=0,b=1]", "s/pair[a=1,b=0]"]);
    assert!(sandbox.results()["supporting_runs"].is_null());
    assert_eq!(sandbox.run("plan s.toml --machine m.toml --json --exclude '*0*'").ids().len(), 2);
    let nothing = sandbox.simulate("--filter '*a=0*' --exclude '*'").exits(2).says("`--exclude`");
    assert!(!nothing.stderr.contains("did you mean"), "{}", nothing.stderr);
}

#[test]
fn excluded_cases_are_still_evidence() {
    let sandbox = with_slow_link("expect.siblings = '15%'");
    sandbox.simulate("--exclude '*a=1*' --exclude '*a=2*'").exits(1).says("of its 6 siblings");
    assert_eq!(ids(&sandbox).len(), 2);

    let sandbox = with_slow_link(CHECK);
    for command in [format!("run s.toml --simulate m.toml --exclude '{SLOW}'"), format!("judge {RESULTS} --out again")]
    {
        sandbox.run(&command).exits(1).says("the mean of 6 transfers, 44.00 GB/s").says("1 fail, 5 pass");
    }
    sandbox.simulate(&format!("--exclude '{SLOW}' --exclude '*/mean'")).exits(0).says(": 5 pass");
}

#[test]
fn corrupt_evidence_stays_red_when_it_is_judged_again() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.siblings = '15%'"));
    sandbox.machine(&fault("G0->G2", "kind = 'corrupt'"));
    for choice in [format!("--exclude '{SLOW}'"), "--filter '*a=1*'".to_owned()] {
        sandbox.simulate(&choice).exits(1);
        sandbox.run(&format!("judge {RESULTS} --out again")).exits(1).says("corrupt data");
    }
}

#[test]
fn failed_reruns_the_red_cases_to_the_same_verdict_in_the_same_folder() {
    let sandbox = with_slow_link("expect.siblings = '15%'");
    let failed = format!("--failed {RESULTS}");
    sandbox.simulate("").exits(1);
    sandbox.simulate(&format!("{failed} --set typo=1")).exits(2);
    sandbox.simulate(&failed).exits(1).says("of its 6 siblings");
    assert_eq!(ids(&sandbox), [SLOW]);
    sandbox.machine("").simulate(&failed).exits(0);
    assert_eq!((list(&sandbox.results()["runs"]).len(), sandbox.exceptions().len()), (1, 0));
    sandbox.simulate(&failed).exits(2).says("no case is red in");
    sandbox.simulate("--failed absent.json").exits(2).says("absent.json");
}

#[test]
fn failed_takes_ids_literally_and_says_what_it_could_not_rerun() {
    let test =
        |name: &str, min| format!("[[test]]\nname = '{name}'\ntransfers = '1 8 (G0->G0->G1)'\nexpect.min = {min}\n");
    let sandbox = Sandbox::with_scenario(&[test("a*", 99), test("ab", 1), test("gone", 99)].concat());
    sandbox.simulate("--out first").exits(1);
    sandbox.write("s.toml", test("a*", 1) + &test("ab", 1));
    let outcome = sandbox.simulate("--failed first/results.json").exits(3);
    outcome.says("1 of the 2 red cases that `--failed` chose did not run, such as s/gone");
    assert_eq!(ids(&sandbox), ["s/a*", "incomplete"]);
    sandbox.simulate("--failed first/results.json --exclude s/gone").exits(0);
}

#[test]
fn failed_takes_what_fail_fast_never_reached() {
    let sandbox = with_slow_link("expect.min = 40");
    sandbox.simulate("--fail-fast --out first").exits(1);
    sandbox.machine(&fault("G2->G0", "factor = 0.5")).simulate("--failed first").exits(1);
    assert_eq!(ids(&sandbox).len(), 5);
}

#[test]
fn judge_and_failed_keep_the_comparison_that_made_a_case_red() {
    let sandbox = with_slow_link("");
    sandbox.write("good.toml", "gpus = 3").run("run s.toml --simulate good.toml --repeat 5 --out good").exits(0);
    sandbox.run("baseline save good --to base.json").exits(0);
    sandbox.run("history add good --db h.db").exits(0);
    for comparison in ["--against simulate=good.toml", "--history h.db", "--baseline base.json"] {
        sandbox.simulate(&format!("{comparison} --out first")).exits(1);
        sandbox.run("judge first --out again").exits(1);
        sandbox.run("judge again --out third").exits(1);
        sandbox.simulate("--failed first").exits(1);
    }
    std::fs::remove_file(sandbox.path("base.json")).unwrap();
    sandbox.run("judge first --out again").exits(3).says("the baseline base.json, which is not here");
}

#[test]
fn a_failed_check_brings_its_runs() {
    let sandbox = with_slow_link(CHECK);
    sandbox.simulate("").exits(1);
    sandbox.simulate(&format!("--failed {RESULTS}")).exits(1);
    assert_eq!(sandbox.exceptions(), ["fail s/pair/mean"]);
}

#[test]
fn fail_fast_stops_at_a_failure_with_results_that_no_baseline_takes() {
    let sandbox = with_slow_link(&format!("expect.min = 40\n{CHECK}"));
    let outcome = sandbox.simulate("--fail-fast").exits(1).says(&format!("stopped the run, because {SLOW} failed"));
    assert!(outcome.stdout.ends_with("FAILED (SIMULATED): 1 fail, 1 pass, 5 skipped\n"), "{}", outcome.stdout);
    assert_eq!(attempts(&sandbox), [1, 1, 0, 0, 0, 0]);
    assert!(sandbox.results()["failed_fast"] == true && sandbox.results()["complete"] == false);
    sandbox.run(&format!("baseline save {RESULTS} --to base.json --force")).exits(3).says("--fail-fast");
    sandbox.run(&format!("judge {RESULTS} --out again")).exits(1);
    sandbox.write("s.toml", pairs("")).run(&format!("judge {RESULTS} --scenarios s.toml --out again")).exits(3);
}

#[test]
fn fail_fast_waits_until_no_round_or_retry_could_clear_the_case() {
    let sandbox = with_slow_link("expect.min = 40");
    sandbox.simulate("--fail-fast --repeat 4").exits(1);
    assert_eq!(attempts(&sandbox), [2, 2, 1, 1, 1, 1]);
    sandbox.machine(&fault("G0->G2", "factor = 0.5\nattempts = [1]"));
    for flags in ["--repeat 3", "--retries 1"] {
        sandbox.simulate(&format!("--fail-fast {flags}")).exits(0);
        assert_eq!(sandbox.exceptions(), [format!("flaky {SLOW}")]);
    }
}

#[test]
fn fail_fast_finishes_siblings_and_confirms_a_regression_before_it_stops() {
    let sandbox = Sandbox::new();
    let run = |flags: &str| sandbox.run(&format!("run suite --simulate m.toml {flags}"));
    for file in ["a", "b", "c", "d", "e"] {
        sandbox.write(&format!("suite/{file}.toml"), pairs("expect.siblings = '15%'"));
    }
    run("--repeat 5 --fail-fast").exits(0);
    sandbox.run(&format!("baseline save {RESULTS} --to base.json")).exits(0);
    let of_slow_link = || attempts(&sandbox).into_iter().skip(1).step_by(6).collect::<Vec<_>>();

    sandbox.machine(&fault("G0->G2", "factor = 0.5"));
    run("--fail-fast").exits(1).says("1 fail, 5 pass, 24 skipped");
    sandbox.machine(&fault("G0->G2", "factor = 0.9"));
    run("--fail-fast --baseline base.json").exits(1).says("because a/pair[a=0,b=2] failed");
    assert_eq!(of_slow_link(), [3, 2, 1, 0, 0]);
}

#[test]
fn host_finds_the_own_baseline_of_a_container_and_its_absence_is_warned_of() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let pod = |name: &str, peer: f64| {
        sandbox.write("m.toml", format!("name = '{name}'\ngpus = 3\nsimulate.bandwidth.peer = {peer}"))
    };
    for (host, peer) in [("n1", 50.0), ("n2", 44.0)] {
        pod("pod-old", peer).simulate(&format!("--repeat 5 --host {host}")).exits(0);
        sandbox.run(&format!("baseline save {RESULTS} --to base.json")).exits(0);
    }
    let outcome = pod("pod-x7", 46.5).simulate("--baseline base.json").exits(0);
    let warning = "base.json has no entry for `pod-x7`";
    assert!(outcome.stdout.lines().nth(1).unwrap().starts_with(&format!("WARNING:  {warning}")), "{}", outcome.stdout);
    for name in ["results.json", "junit.xml", "summary.md", "report.html"] {
        assert!(sandbox.read(&format!("reports/latest/{name}")).contains("a loss may go unseen"), "{name}");
    }
    sandbox.run(&format!("judge {RESULTS} --baseline base.json --host n1 --out again")).exits(1);

    let outcome = sandbox.simulate("--baseline base.json --host n1").exits(1).says("7% slower");
    assert!(!outcome.stdout.contains("WARNING") && sandbox.results()["host"] == "n1");
    sandbox.shell(sandbox.results()["causes"][0]["rerun"].as_str().unwrap()).exits(1);
    sandbox.simulate("--host ' '").exits(2).says("the name is empty");
}
