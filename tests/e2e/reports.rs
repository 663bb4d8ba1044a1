//! What the reports and the terminal say, and that users' text stays text in them.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::sandbox::{JUNIT, RESULTS, Sandbox, fault, list, pairs};

/// A failing test whose name, source and label hold everything that XML, a terminal or a shell would act on.
fn hostile() -> Sandbox {
    let text = r#""a<b>&\"' ]]> $(touch hit) `touch hit` \u001b[31m \u0000 \n::error:: \uFFFF \u202e é""#;
    let sandbox = Sandbox::with_scenario(&format!(
        "[vars]\nv = 1\n[[test]]\nname = {text}\ntransfers = '1 1 (C0->C0->C0)'\nexpect = {{ min = 99, source = {text} }}\n\
         [[test]]\nname = 'other'\ntransfers = '1 1 (C0->C0->C0)'"
    ));
    let outcome = sandbox.simulate("--label ']]>\u{1b}' --set \"v=it's \u{1b} $(touch hit)\"").exits(1);
    for stream in [outcome.stdout, outcome.stderr] {
        assert!(!stream.contains(['\u{1b}', '\0', '\u{202e}']) && !stream.contains("\n::error"), "{stream}");
    }
    sandbox
}

#[test]
fn users_text_stays_text() {
    let sandbox = hostile();
    assert_eq!(
        sandbox.junit()[0].0,
        "s/a<b>&\"' ]]> $(touch hit) `touch hit` \\u{1b}[31m \\u{0} \\n::error:: \\u{ffff} \\u{202e} é"
    );
    let before = sandbox.results();
    sandbox.shell(before["runs"][0]["rerun"].as_str().unwrap()).exits(1);
    let after = sandbox.results();
    assert_eq!((list(&after["runs"]).len(), &after["selection"]["set"]), (1, &before["selection"]["set"]));
    assert!(!sandbox.path("hit").exists());
}

#[test]
#[ignore = "needs xmllint"]
fn xmllint_accepts_any_name() {
    hostile().shell(&format!("xmllint --noout {JUNIT}")).exits(0);
}

#[test]
fn a_failure_comes_last_and_says_which_link_how_far_and_how_to_rerun() {
    let sandbox = Sandbox::with_scenario(&pairs("expect = { min = '43.65 GB/s', source = 'the guide' }"));
    let gpus = "name = 'n1'\ngpus = [{ pci = '0000:05:00.0' }, { pci = '0000:26:00.0' }]\n";
    sandbox.write("m.toml", gpus).record().write("m.toml", format!("{gpus}{}", fault("G0->G1", "factor = 0.5")));
    let outcome = sandbox.simulate("--baseline base.json --size 256M --label 'build 7' --verbose").exits(1);
    let lines: Vec<&str> = outcome.stdout.lines().collect();
    assert!(
        lines[0].starts_with("SIMULATED") && lines[1].starts_with("Host:     n1, 20") && lines[1].ends_with("build 7")
    );
    assert_eq!(lines[2], "Hardware: 2 x GPU (gfx942, 304 CUs); CPU");
    let link = "G0->G0->G1 over G0 (0000:05:00.0) -> G1 (0000:26:00.0)";
    let miss = format!("    {link}: 24.00 GB/s is 45% under its min of 43.65 GB/s (s.toml:6; the guide)");
    let table = [
        "pass             48.00 GB/s (fastest tenth)    ±0.0%  max_regression 45.6  no change (±0%)       s/pair[a=1,b=0]",
        "",
        "FAIL             24.00 GB/s (fastest tenth)    ±0.0%  max_regression 45.6  50% slower (±0%)      s/pair[a=0,b=1]",
        &miss,
    ];
    assert_eq!(lines[8..12], table);
    let matrix = [
        "s/pair, 256M (! is red)",
        "from \\ to     G0      G1",
        "G0             -    24.0!",
        "G1          48.0       -",
    ];
    assert_eq!(lines[15..19], matrix);
    let rerun =
        "    rerun: tb-suite run s.toml --filter 's/pair[a=0,b=1]' --simulate m.toml --size 256M --baseline base.json";
    assert_eq!([lines[20], lines[24]], ["CAUSE  G0->G1: slow in the one case through it", rerun]);
    assert_eq!(lines.last(), Some(&"FAILED (SIMULATED): 1 fail, 1 pass"));
    let progress = "simulating 1 round of 2 runs\n[1/2] s/pair[a=0,b=1]: 24.00 GB/s\n";
    assert!(outcome.stderr.starts_with(progress), "{}", outcome.stderr);
    assert!([miss.trim(), rerun.trim(), "SIMULATED"].iter().all(|text| sandbox.read(JUNIT).contains(text)));
    assert_eq!(sandbox.results()["label"], "build 7");
}

#[test]
fn figures_follow_from_the_samples_beside_them() {
    let sandbox = Sandbox::new();
    sandbox.machine("noise = '5%'");
    for statistic in ["median", "mean"] {
        let options = "options = { num_iterations = 5, show_percentiles = [50, 99.9], show_iterations = true }";
        sandbox
            .write("s.toml", pairs(&format!("expect.statistic = '{statistic}'\n{options}")))
            .simulate("")
            .exits(0)
            .says("p99.9: ")
            .says("sample 5: ");
        let transfer = sandbox.results()["runs"][0]["transfers"][0].clone();
        let mut samples: Vec<f64> = list(&transfer["samples_ms"]).iter().map(|ms| ms.as_f64().unwrap()).collect();
        samples.sort_by(f64::total_cmp);
        let typical = if statistic == "mean" { samples.iter().sum::<f64>() / 5.0 } else { samples[2] };
        let is_near =
            |value: &serde_json::Value, expected: f64| (value.as_f64().unwrap() / expected - 1.0).abs() < 1e-12;
        assert!(is_near(&transfer["gb_per_s"], 268_435_456.0 / typical / 1e6));
        assert!(is_near(&transfer["spread"]["percentiles"][1]["ms"], samples[3] * 0.004 + samples[4] * 0.996));
        assert!(
            is_near(&transfer["spread"]["min_ms"], samples[0]) && is_near(&transfer["spread"]["max_ms"], samples[4])
        );
    }
}

#[test]
fn what_explains_noise_is_shown() {
    let sandbox = Sandbox::with_scenario("[[test]]\nname = 't'\ntransfers = '1 1 (G0->G0->G[1,2])'");
    sandbox.simulate("").exits(0).says("96.00 GB/s over the wall clock, overlap 100%");
    sandbox.edit_json(RESULTS, |results| {
        let attempt = &mut results["runs"][0]["attempts"][0];
        attempt["overlap"] = json!(0.1);
        attempt["conditions"] = json!({ "load": 9.5, "other_cores": 7.0, "throttled_ms": 40.0, "gpu_processes": 2 });
    });
    let said = [
        "poor_overlap",
        "overlapped by only 10%",
        "7.0 cores, at a load average of 9.5",
        "held it back for 40 ms",
        "processes on its GPUs: 2",
    ];
    let outcome = sandbox.run(&format!("judge {RESULTS}")).exits(0);
    assert!(
        said.iter().all(|text| outcome.stdout.contains(text) && sandbox.read(JUNIT).contains(text)),
        "{}",
        outcome.stdout
    );
    sandbox.run(&format!("judge {RESULTS} --deny poor_overlap")).exits(1);
}

#[test]
fn reports_can_be_read_by_other_users() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.shell("umask 022; tb-suite run s.toml --simulate m.toml | head -0; exit ${PIPESTATUS[0]}").exits(0);
    assert_eq!(
        [RESULTS, JUNIT].map(|name| sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777),
        [0o644; 2]
    );
}

#[test]
#[ignore = "needs util-linux's script"]
fn a_terminal_gets_a_bar_with_an_eta() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let outcome = sandbox.shell("TERM=xterm script -qec 'stty cols 120 rows 40; tb-suite run s.toml --simulate m.toml' /dev/null </dev/null").exits(0);
    assert!(outcome.stdout.contains("/6, ETA ") && !outcome.stdout.contains("[1/6]"), "{}", outcome.stdout);
}

#[test]
fn csv_has_a_row_for_each_transfer_and_no_formula() {
    let sandbox = Sandbox::new();
    sandbox.write("=x.cfg", "## a,\"b\"\n-1 (G0->G0->G[1,2] 8 48000)");
    let rows = ["id,verdict,transfer,subexecs,bytes,figure,unit,simulated".to_owned()]
        .into_iter()
        .chain(["G1", "G2"].map(|to| format!("\"'=x/a,\"\"b\"\"\",pass,G0->G0->{to},8,48000,48,GB/s,true")));
    assert_eq!(
        sandbox.run("run =x.cfg --simulate m.toml --csv").exits(0).stdout.lines().collect::<Vec<_>>(),
        rows.collect::<Vec<_>>()
    );
}

#[test]
fn an_interactive_run_waits_for_enter() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let run = "tb-suite run s.toml --simulate m.toml --interactive";
    sandbox.shell(&format!("yes '' | {run}")).exits(0).says("press Enter to measure s/pair[a=2,b=1] in process");
    let until_asked = "until grep -qs Enter log; do sleep 0.05; done";
    sandbox
        .shell(&format!("mkfifo keys; {run} <>keys 2>log & {until_asked}; sleep 0.3; kill $!; wait $!"))
        .exits(130)
        .says("INCOMPLETE (SIMULATED): 6 error");
}

#[test]
fn a_junit_failure_leads_with_its_cause_and_times_have_three_decimals() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    sandbox.machine(&fault("G0->G1", "factor = 0.5")).simulate("").exits(1);
    sandbox.edit_json(RESULTS, |results| results["runs"][0]["attempts"][0]["seconds"] = json!(1.118_000_4));
    sandbox.run(&format!("judge {RESULTS}")).exits(1);
    let text = sandbox.read(JUNIT);
    let document = roxmltree::Document::parse(&text).unwrap();
    let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    let cause = "G0->G1: slow in the one case through it";
    assert!(failure.attribute("message").unwrap().starts_with(&format!("{cause}. In this case: G0->G0->G1 over")));
    assert!(failure.text().unwrap().starts_with(&format!("cause: {cause}\n")));
    let case = failure.parent().unwrap();
    assert_eq!([case.attribute("time"), case.attribute("file")], [Some("1.119"), Some("s.toml")]);
    let decimals = document.descendants().filter_map(|node| Some(node.attribute("time")?.split_once('.')?.1.len()));
    assert_eq!(decimals.max(), Some(3));
    // The crate that writes the file states no such count.
    assert!(document.descendants().all(|node| !node.has_attribute("skipped")));

    sandbox.set("JENKINS_URL", "https://ci.example/").run(&format!("judge {RESULTS}")).exits(1);
    assert!(!sandbox.read(JUNIT).contains(" file="));
}
