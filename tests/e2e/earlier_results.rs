//! No command destroys measurements, and every command takes a folder of results.

use serde_json::Value;

use crate::sandbox::{RESULTS, Sandbox, fault, pairs};

const EARLIER: &str = "reports/latest/earlier";

/// The contents of each kept file.
fn earlier(sandbox: &Sandbox) -> Vec<String> {
    let files = std::fs::read_dir(sandbox.path(EARLIER)).into_iter().flatten();
    files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

fn with_a_slow_link() -> Sandbox {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    sandbox.machine(&format!("noise = '1%'\n{}", fault("G0->G1", "factor = 0.5")));
    sandbox
}

#[test]
fn results_that_a_command_replaces_are_kept_whole() {
    for (command, code) in [
        ("run s.toml --simulate m.toml --tag quik", 2),
        ("run s.toml --simulate m.toml --bogus", 2),
        ("run s.toml --simulate m.toml --filter 's/pair[a=0,b=1]'", 1),
        ("run s.toml --simulate m.toml --failed reports/latest", 1),
        ("judge", 2),
        ("judge --out reports/latest", 2),
        ("judge reports/latest/result.json", 2),
    ] {
        let sandbox = with_a_slow_link();
        sandbox.simulate("").exits(1);
        let (before, started) = (sandbox.read(RESULTS), sandbox.results()["started"].as_str().unwrap().to_owned());
        let outcome = sandbox.run(command).exits(code);
        let kept = format!("{EARLIER}/{}.json", started.replace(':', "-"));
        assert_eq!(sandbox.read(&kept), before, "{command}");
        assert_ne!(sandbox.read(RESULTS), before, "{command}");
        assert_eq!(outcome.stderr.contains(&kept), code == 2, "{command}");
    }
}

#[test]
fn the_last_ten_are_kept_and_neither_mistakes_nor_verdicts_push_any_out() {
    let sandbox = with_a_slow_link();
    sandbox.write(&format!("{EARLIER}/notes.json"), r#"{"label": "mine"}"#);
    for night in 0..13 {
        sandbox.machine(&format!("noise = '1%'\nseed = {night}")).simulate(&format!("--label {night}")).exits(0);
    }
    let labels = || {
        let label = |text: &String| serde_json::from_str::<Value>(text).unwrap()["label"].as_str().unwrap().to_owned();
        let mut labels: Vec<String> = earlier(&sandbox).iter().map(label).collect();
        labels.sort_by_key(|label| label.parse::<u32>().ok());
        labels.join(" ")
    };
    assert_eq!(labels(), "mine 2 3 4 5 6 7 8 9 10 11");
    sandbox.write("copy.json", sandbox.read(RESULTS));
    for _ in 0..3 {
        sandbox.run("judge copy.json").exits(0);
        sandbox.run("judge").exits(2);
    }
    assert_eq!(labels(), "mine 3 4 5 6 7 8 9 10 11 12");

    // The oldest would make room for the present results, were it not the input.
    sandbox.machine("noise = '2%'").simulate("--label 13").exits(0);
    sandbox.shell(&format!(r#"tb-suite judge "$(grep -l '"label":"3"' {EARLIER}/*)""#)).exits(0);
    assert_eq!(sandbox.results()["label"], "3");
}

#[test]
fn damaged_results_are_kept_too() {
    let sandbox = with_a_slow_link();
    sandbox.write(RESULTS, r#"{"started": "../../x", "runs": [{"#).simulate("").exits(1);
    assert_eq!(earlier(&sandbox), [r#"{"started": "../../x", "runs": [{"#]);
}

#[test]
fn every_command_takes_a_folder_and_no_search_finds_earlier_results() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    sandbox.machine("noise = '1%'").simulate("").exits(0);
    sandbox.simulate("--repeat 5").exits(0);
    let attempts = sandbox.results()["runs"][0]["attempts"].clone();
    sandbox.run("judge reports/latest --bogus").exits(2);
    for command in [
        "judge reports/latest",
        "baseline save reports/latest --to base.json",
        "baseline update reports/latest --to base.json --reason again",
        "compare base.json reports/latest",
        "compare reports/latest reports/latest",
        "platform new reports/latest --name ours --to ours.toml",
    ] {
        sandbox.run(command).exits(0);
        assert_eq!(sandbox.results()["runs"][0]["attempts"], attempts, "{command}");
    }
    assert_eq!(earlier(&sandbox).len(), 1);
    sandbox.run("history add reports --db h.db").exits(0).says("1 result");
    sandbox.run("compare reports base.json").exits(2).says("cannot read reports/results.json");
}

#[test]
fn a_later_run_clears_the_temporary_files_of_a_killed_one() {
    let sandbox = with_a_slow_link();
    sandbox.write("reports/latest/.tb-suite-a1B2c3", "{").write("reports/latest/.mine", "").simulate("").exits(1);
    assert_eq!(
        [".tb-suite-a1B2c3", ".mine"].map(|name| sandbox.path("reports/latest").join(name).exists()),
        [false, true]
    );
}
