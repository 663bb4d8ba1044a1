//! No command believes a record unchecked, and no run loses or overwrites reports.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStderr};
use std::time::Duration;

use serde_json::{Value, json};

use crate::sandbox::{Outcome, RESULTS, SIMULATE, Sandbox, fault, list, pairs};

fn measured() -> Sandbox {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 30"));
    sandbox.machine("noise = '1%'").simulate("").exits(0);
    sandbox.write("good.json", sandbox.read(RESULTS));
    sandbox
}

#[test]
fn every_command_refuses_samples_that_cannot_be_true() {
    let sandbox = measured();
    let one_of_ten = |ms: f64| json!([[5.4, 5.4, 5.4, 5.4, 5.4, 5.4, 5.4, 5.4, 5.4, ms]]);
    for samples in
        [json!([[0.0]]), json!([[-1.0]]), json!([[]]), json!([]), one_of_ten(0.0), one_of_ten(-1.0), one_of_ten(7.0)]
    {
        sandbox.write("bad.json", sandbox.read("good.json"));
        sandbox.edit_json("bad.json", |results| results["runs"][0]["attempts"][0]["samples_ms"] = samples);
        sandbox.run("judge bad.json").exits(3).says("impossible figure");
        for command in [
            "compare good.json bad.json",
            "fleet bad.json",
            "baseline save bad.json --to b.json --force",
            "baseline update bad.json --to b.json --reason r",
            "platform new bad.json --name p --to b.json",
        ] {
            sandbox.run(command).exits(2).says("`s/pair[a=0,b=1]` is stored as green").says("bad.json:1:");
            assert!(!sandbox.path("b.json").exists());
        }
    }
    sandbox.run("judge bad.json").says("a sample of 7.000 ms is longer than the 5.");
}

#[test]
fn a_run_that_stands_twice_is_refused() {
    let sandbox = measured();
    sandbox.edit_json("good.json", |results| results["runs"][1] = results["runs"][0].clone());
    sandbox.run("judge good.json").exits(2).says("stands twice");
}

#[test]
fn the_same_measurement_counts_once() {
    let sandbox = measured();
    sandbox.run("judge good.json --filter '*b=1]' --out part").exits(0);
    sandbox.write("copy.json", sandbox.read("good.json"));
    let outcome = sandbox.run("baseline save good.json good.json good.json copy.json part/results.json --to b.json");
    outcome.exits(0).says("count once").says("fewer than 5 attempts");
    let baseline: Value = serde_json::from_str(&sandbox.read("b.json")).unwrap();
    assert!(list(&baseline["entries"][0]["cases"]).iter().all(|case| list(&case["transfers"][0]["median"]).len() == 1));
}

#[test]
fn unverified_results_never_become_a_reference() {
    let sandbox = measured();
    sandbox.record().simulate("--no-verify").exits(0);
    sandbox.run(&format!("judge {RESULTS}")).exits(0);
    let before = sandbox.read("base.json");
    for command in ["baseline save", "baseline update --reason r", "platform new --name p"] {
        sandbox.run(&format!("{command} {RESULTS} --to base.json --force")).exits(1).says("not verified");
        assert_eq!(sandbox.read("base.json"), before);
    }
}

/// A run that waits for a line on the FIFO `keys` before each attempt, once it waits for the first.
fn paused_run(sandbox: &Sandbox) -> (Child, BufReader<ChildStderr>) {
    let mut run = sandbox.start_shell(&format!("mkfifo keys; exec tb-suite {SIMULATE} --interactive <>keys"));
    let mut log = BufReader::new(run.stderr.take().unwrap());
    assert!((&mut log).lines().any(|line| line.unwrap().contains("press Enter")));
    (run, log)
}

fn resume(sandbox: &Sandbox, (run, log): (Child, BufReader<ChildStderr>)) -> Outcome {
    std::fs::File::create(sandbox.path("keys")).unwrap().write_all(&[b'\n'; 6]).unwrap();
    Outcome { stderr: std::io::read_to_string(log).unwrap(), ..Outcome::of(run) }
}

#[test]
fn a_deleted_out_folder_is_made_again() {
    let sandbox = measured();
    let run = paused_run(&sandbox);
    std::fs::remove_dir_all(sandbox.path("reports")).unwrap();
    resume(&sandbox, run).exits(0);
    assert_eq!((sandbox.junit().len(), &sandbox.results()["complete"]), (6, &json!(true)));
}

#[test]
fn the_reports_of_a_job_that_took_over_the_folder_are_left_alone() {
    let sandbox = measured();
    let run = paused_run(&sandbox);
    std::fs::remove_dir_all(sandbox.path("reports")).unwrap();
    sandbox.machine(&fault("G0->G1", "factor = 0.5")).simulate("").exits(1);
    let theirs = sandbox.read(RESULTS);
    let outcome = resume(&sandbox, run).exits(3).says("another job has replaced reports/latest");
    assert!(sandbox.read(RESULTS) == theirs && !outcome.stdout.contains("PASSED"));
    sandbox.shell("tb-suite judge reports/latest-*/results.json --out again").exits(0).says("6 pass");
}

#[test]
fn no_report_is_written_during_an_attempt() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 30"));
    let mut run = sandbox
        .machine(&fault("G0->G2", "kind = 'hang'"))
        .start_shell(&format!("exec tb-suite {SIMULATE} --interactive </dev/null"));
    let mut log = BufReader::new(run.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("press Enter to measure s/pair[a=0,b=2]")));
    let changed = || sandbox.path("reports/latest").metadata().unwrap().modified().unwrap();
    let before = changed();
    assert_eq!(sandbox.case("s/pair[a=0,b=1]")["verdict"], "pass");
    std::thread::sleep(Duration::from_millis(3200));
    assert_eq!(changed(), before);
    run.kill().unwrap();
    run.wait().unwrap();
}
