//! `--duration`, on a simulated clock.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::sandbox::{Outcome, RESULTS, Sandbox, fault, list, project, wait_until};

/// Three links at once, in attempts of just over 10 seconds.
const RING: &str = "[[test]]\nname = 'ring'\ntransfers = '3 8 (G0->G0->G1) (G1->G1->G2) (G2->G2->G0)'\n\
                    options.num_iterations = -10\nexpect.min = 20\n";

fn ring(faults: &str) -> Sandbox {
    let sandbox = Sandbox::with_scenario(RING);
    sandbox.machine(&format!("noise = '0.5%'\n{faults}"));
    sandbox
}

fn titles(sandbox: &Sandbox) -> Vec<String> {
    let causes = sandbox.results()["causes"].as_array().cloned().unwrap_or_default();
    causes.iter().map(|cause| cause["title"].as_str().unwrap().to_owned()).collect()
}

/// The minutes in the first `(2h 5m into the run)` of a cause's evidence.
fn minutes(cause: &Value) -> u64 {
    let evidence = cause["evidence"].to_string();
    let span = evidence.split_once(" into the run").unwrap().0.rsplit_once('(').unwrap().1;
    humantime::parse_duration(span).unwrap().as_secs() / 60
}

#[test]
fn a_fade_dips_and_one_corruption_are_each_named_with_their_time() {
    let sandbox = Sandbox::new();
    let faults = "[{ device = 'G3', after = '20m', fade = '10%', celsius = 101 },\n\
                  { link = 'G2->G5', every = 50, factor = 0.5 }, { link = 'G6->G1', at = '30m', kind = 'corrupt' }]";
    sandbox.write("m.toml", format!("like = 'mi300x'\nsimulate.fault = {faults}"));
    let command = format!("run '{}' --tag burn-in --simulate m.toml --duration 1h", project("scenarios").display());
    let outcome = sandbox.run(&command).exits(1).says("and reached 101 °C").says("once, at ").says("dipped in 3 of");
    assert!(outcome.stdout.lines().count() + outcome.stderr.lines().count() <= 100);
    let expected = [
        "G6->G1: corrupt data in the one case through it",
        "G3: slows down over time in both cases through it",
        "G2->G5: recurring dips in the one case through it",
    ];
    assert_eq!(titles(&sandbox), expected);
    let times: Vec<u64> = list(&sandbox.results()["causes"]).iter().map(minutes).collect();
    assert!(times[0] == 30 && (20..30).contains(&times[1]) && times[2] == 18, "{times:?}");

    let before = sandbox.results();
    sandbox.run(&format!("judge {RESULTS} --out again")).exits(1);
    assert_eq!(serde_json::from_str::<Value>(&sandbox.read("again/results.json")).unwrap()["runs"], before["runs"]);
    sandbox.shell(before["causes"][2]["rerun"].as_str().unwrap()).exits(1).says("G2->G5: recurring dips");
}

#[test]
fn ten_times_as_long_keeps_no_more() {
    let sandbox = ring("");
    let sizes = ["1h", "10h"].map(|duration| {
        sandbox.simulate(&format!("--duration {duration}")).exits(0).says("a burn-in of ");
        sandbox.read(RESULTS).len()
    });
    assert!(sizes[1] < 2 * sizes[0], "{sizes:?}");
    let (results, run) = (sandbox.results(), sandbox.case("s/ring"));
    assert_eq!(run["timeline"]["attempts"], results["burn_in"]["rounds"]);
    assert!(run["timeline"]["attempts"].as_u64() > Some(3500) && list(&run["attempts"]).len() <= 40);
    assert!((36000.0..36011.0).contains(&results["measured_seconds"].as_f64().unwrap()));
}

#[test]
fn the_first_the_worst_and_the_last_failed_attempts_are_kept_whole() {
    let faults = fault("G0->G1", "factor = 0.9\nattempts = [78]") + &fault("G1->G2", "kind = 'corrupt'\nevery = 100");
    let sandbox = ring(&faults);
    sandbox.simulate("--duration 1h").exits(1).says("in 3 of 358 attempts, first at ");
    let run = sandbox.case("s/ring");
    let failed = list(&run["attempts"]).iter().filter(|attempt| attempt["fault"].is_object());
    assert_eq!(failed.map(|attempt| &attempt["round"]).collect::<Vec<_>>(), [99, 299]);
    assert_eq!([&run["attempts"][0]["round"], &run["timeline"]["worst"]["round"]], [0, 77]);
    assert_eq!(list(&run["timeline"]["worst"]["samples_ms"][0]).len(), 10);
}

#[test]
fn what_happens_in_a_round_that_is_not_kept_still_counts() {
    for (faults, code, verdict, words) in [
        ("factor = 0.5\nattempts = [78]", 0, "flaky", "it dipped in 1 of 358 attempts"),
        ("factor = 0.5\nevery = 2", 1, "fail", "it dipped in 179 of 358 attempts"),
        ("factor = 0.77\nspares = '50%'", 1, "fail", "G0->G1: recurring dips"),
        ("factor = 1e6\nattempts = [78]", 0, "pass", "1 attempt had an impossible figure"),
        ("factor = 1e6\nevery = 50", 3, "error", "is an impossible figure"),
        ("kind = 'crash'\nattempts = [78]", 3, "error", "once, at "),
    ] {
        let sandbox = ring(&fault("G0->G1", faults));
        sandbox.simulate("--duration 1h --verbose").exits(code).says(words);
        assert_eq!(sandbox.case("s/ring")["verdict"], verdict, "{faults}");
    }
    let sandbox = ring(&fault("G0->G1", "factor = 0.9\nattempts = [78]"));
    sandbox.write("s.toml", RING.replace("min = 20", "min = 45"));
    sandbox.simulate("--duration 1h --deny flaky").exits(1).says("in 1 of 358 rounds");
    sandbox.machine(&fault("G0->G1", "factor = 0.92\nevery = 2"));
    sandbox.simulate("--duration 1h").exits(1).says("in 179 of 358 rounds");
}

#[test]
fn a_link_that_dies_near_the_end_fails_however_few_attempts_that_is() {
    let sandbox = ring(&fault("G0->G1", "factor = 0.45\nafter = '7h 58m'"));
    sandbox.simulate("--duration 8h").exits(1).says("it had under half its rate from");
}

#[test]
fn a_loss_in_the_second_minute_and_one_on_every_link_fail_the_shipped_burn_in() {
    let sandbox = Sandbox::new();
    let command = format!("run '{}' --tag burn-in --simulate m.toml --duration 2h", project("scenarios").display());
    let of_all_gpus = (0..8).map(|gpu| format!("{{ device = 'G{gpu}', factor = 0.85, after = '80s' }},"));
    for (simulate, words) in [
        (format!("fault = [{}]", of_all_gpus.collect::<String>()), "slows down over time"),
        ("rate = [{ class = 'peer', transfers = 3, factor = 0.4 }]".to_owned(), "under its min of"),
    ] {
        sandbox.write("m.toml", format!("like = 'mi300x'\nsimulate.{simulate}")).run(&command).exits(1).says(words);
    }
}

#[test]
fn lasting_heat_fails_a_gpu_that_keeps_its_rate() {
    for (after, code) in [("30m", 1), ("57m", 0)] {
        let sandbox = ring(&format!("fault = [{{ device = 'G1', factor = 1, after = '{after}', celsius = 105 }}]"));
        sandbox.simulate("--duration 1h").exits(code).says("throttled for heat");
    }
}

#[test]
fn every_corrupt_link_is_named() {
    for (later, flags) in [("", ""), ("", "--duration 1h"), ("at = '30m'", "--duration 1h")] {
        let sandbox =
            ring(&(fault("G0->G1", "kind = 'corrupt'") + &fault("G2->G0", &format!("kind = 'corrupt'\n{later}"))));
        sandbox.simulate(flags).exits(1).says("corruption on G0->G1").says("also corrupt in that case: G2->G2->G0");
    }
}

#[test]
fn a_fade_within_the_allowance_or_under_a_waiver_passes() {
    let sandbox = ring(&fault("G0->G1", "fade = '10%'"));
    sandbox.simulate("--duration 1h").exits(1).says("G0->G1: slows down over time");
    sandbox.run(&format!("judge {RESULTS} --max-regression 12% --out again")).exits(0);
    sandbox.write("suite.toml", "[[waiver]]\nlink = 'G0->G1'\nmin = 40\nuntil = 2999-12-31\nreason = 'fan on order'");
    sandbox.simulate("--duration 1h").exits(0).says("1 waived");
}

#[test]
fn a_timeline_follows_its_transfer_when_the_scenario_is_reordered() {
    let sandbox = ring(&fault("G0->G1", "fade = '10%'"));
    sandbox.simulate("--duration 1h").exits(1);
    sandbox.write("s.toml", RING.replace("(G0->G0->G1) (G1->G1->G2)", "(G1->G1->G2) (G0->G0->G1)"));
    sandbox.run(&format!("judge {RESULTS} --scenarios s.toml --out again")).exits(1).says("G0->G1: slows down");
    sandbox.edit_json(RESULTS, |results| results["runs"][0]["timeline"]["transfers"] = json!([]));
    sandbox.run(&format!("judge {RESULTS} --out again")).exits(2).says("does not fit its transfers");
}

#[test]
fn a_run_that_keeps_crashing_is_given_up_and_corruption_can_stop_it_all() {
    let sandbox = ring(&fault("G0->G1", "kind = 'crash'\nafter = '1m'"));
    sandbox.simulate("--duration 8h").exits(3).says("in 3 of 9 attempts");
    sandbox.machine(&fault("G0->G1", "kind = 'corrupt'\nafter = '1m'"));
    sandbox.simulate("--duration 8h --fail-fast").exits(1).says("a burn-in of 7 rounds in 1m 10s of the 8h");
}

#[test]
fn an_interrupted_burn_in_still_names_what_it_has_seen() {
    let sandbox = ring(&fault("G0->G1", "factor = 0.5\nevery = 5"));
    let child = sandbox.start("run s.toml --simulate m.toml --duration 9999days");
    wait_until("the reports name the dips", || {
        sandbox.path(RESULTS).exists() && sandbox.read(RESULTS).contains("recurring dips")
    });
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Outcome::of(child).exits(130).says("G0->G1: recurring dips").says("INCOMPLETE");
    sandbox.assert_reports_incomplete();
    assert!(sandbox.read("reports/latest/report.html").contains("id=\"timeline\""));
}

#[test]
fn the_frozen_burn_in_gives_the_causes_that_it_gave() {
    let (sandbox, frozen) = (Sandbox::new(), project("tests/frozen/format-1-burn-in/results.json"));
    sandbox.run(&format!("judge '{}'", frozen.display())).exits(1).says("reached 101 °C");
    let expected = ["G2->G0: corrupt data", "G0->G1: slows down over time", "G2->G0: recurring dips"];
    assert_eq!(titles(&sandbox), expected.map(|title| format!("{title} in the one case through it")));
}

#[test]
fn what_cannot_be_meant_is_refused() {
    let sandbox = ring("");
    for flags in ["--repeat 2", "--retries 1", "--against simulate=m.toml"] {
        sandbox.simulate(&format!("--duration 1h {flags}")).exits(2).says("cannot be used with");
    }
    sandbox.simulate("--duration 0").exits(2).says("no time above 0");
    for (keys, words) in [
        ("factor = 0.5\nafter = 'soon'", "`soon` is not a time"),
        ("factor = 0.5\nfade = '5%'", "either a `factor`"),
        ("factor = 0.5\ndevice = 'G0'", "either a `link` or a `device`"),
        ("factor = 0.5\ncelsius = 90", "needs a `device`"),
    ] {
        sandbox.machine(&fault("G0->G1", keys)).simulate("--duration 1h").exits(2).says(words).says("m.toml:");
    }
}
