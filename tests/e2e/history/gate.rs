//! `run --history` follows gains and what was accepted, and nothing else.

use std::collections::HashMap;

use super::made_up::{MadeUp, PLAIN};
use super::{ONE, SUITE, sandbox};
use crate::sandbox::{Outcome, RESULTS, Sandbox, fault};

fn gate(sandbox: &Sandbox, simulate: &str) -> Outcome {
    sandbox.host("", simulate).simulate("--history h.db")
}

fn begin(sandbox: &Sandbox, simulate: &str) -> Outcome {
    sandbox.host("", simulate).simulate("--history h.db --allow first_run")
}

fn slow_link(factor: f64) -> String {
    fault("G0->G1", &format!("factor = {factor}\nexe = 'D'"))
}

/// Runs the command that a case's reason offers.
fn consent(sandbox: &Sandbox, case: &str) -> Outcome {
    let reason = sandbox.case(case)["reasons"][0].as_str().unwrap().to_owned();
    sandbox.shell(&reason.rsplit('`').nth(1).unwrap().replace("WHY", "meant")).exits(0)
}

#[test]
fn a_loss_stays_red_from_the_second_run_on_until_it_is_accepted() {
    let sandbox = sandbox();
    begin(&sandbox, "").exits(0).says("every case is new").says("the figures are in h.db");
    let slow = |seed: usize| format!("seed = {seed}\nnoise = '0.3%'\n{}", slow_link(0.9));
    for seed in 0..12 {
        gate(&sandbox, &slow(seed)).exits(1);
        assert_eq!(sandbox.exceptions(), [format!("fail {ONE}")]);
    }
    assert_eq!(sandbox.count("results"), 13);
    sandbox.shell(sandbox.case(ONE)["rerun"].as_str().unwrap()).exits(1);
    sandbox
        .run(&format!("history accept --cases '{ONE}' --db h.db --reason cable"))
        .exits(0)
        .says("accepted 1 case at");
    gate(&sandbox, &slow(12)).exits(0);
    gate(&sandbox, &slow_link(0.8)).exits(1);
}

#[test]
fn the_level_follows_a_gain_and_an_accepted_drop_but_no_creeping_loss() {
    let sandbox = sandbox();
    sandbox.make_up(PLAIN, &|_, night, _| if night < 30 { 1.0 } else { 1.1 });
    gate(&sandbox, "bandwidth.peer = 52.8").exits(0);
    gate(&sandbox, "bandwidth.peer = 48").exits(1);

    sandbox.make_up(MadeUp { nights: 90, ..PLAIN }, &|_, night, _| [1.0, 0.97, 0.93][night / 30]);
    let at_93_percent = "bandwidth.peer = 44.64";
    sandbox.host("", at_93_percent).simulate("").exits(0);
    sandbox.run(&format!("judge {RESULTS} --history h.db --out again")).exits(1).says("slower than the baseline");
    assert_eq!(sandbox.count("results"), 90);
    sandbox.accept(&sandbox.changes("", 1)[0], "");
    gate(&sandbox, at_93_percent).exits(0);
    sandbox.simulate("--history h.db --max-regression 2%").exits(1);

    sandbox.make_up(PLAIN, &|_, night, _| 1.0 - night as f64 / 800.0);
    gate(&sandbox, at_93_percent).exits(1);
}

#[test]
fn cases_that_are_gone_or_altered_are_red_until_they_are_accepted() {
    let (sandbox, extra) = (sandbox(), "[[test]]\nname = 'extra'\ntransfers = '1 1 (C0->C0->C0)'\n");
    sandbox.write("s.toml", format!("{SUITE}{extra}")).add_nights(0..3);
    let renamed = extra.replace("name = 'extra'", "name = 'more'\nwas = 'extra'");
    gate(sandbox.write("s.toml", format!("{SUITE}{renamed}")), "bandwidth.cpu = 20").exits(1);
    assert_eq!(sandbox.exceptions(), ["fail s/more"]);

    sandbox.write("s.toml", format!("{SUITE}{renamed}size = '1M'"));
    (0..2).for_each(|_| drop(gate(&sandbox, "").exits(1).says("not comparable with h.db")));
    consent(&sandbox, "s/more");
    gate(&sandbox, "").exits(0);

    sandbox.write("s.toml", SUITE);
    gate(&sandbox, "bandwidth.peer = 48.1").exits(1).says("no longer planned");
    consent(&sandbox, "s/more").says("1 case as no longer expected");
    gate(&sandbox, "").exits(0);
}

#[test]
fn lost_gpus_are_red_on_every_night_and_new_hardware_needs_consent() {
    let sandbox = sandbox();
    sandbox
        .write("s.toml", format!("{SUITE}when = 'gpus > 1'\n[[test]]\nname = 'cpu'\ntransfers = '1 1 (C0->C0->C0)'"))
        .add_nights(0..3);
    sandbox.simulate("--history h.db --cpu-only").exits(0);
    for gpus in [3, 3, 0, 0] {
        sandbox.host(&format!("gpus = {gpus}"), "").simulate("--history h.db").exits(1).says(" lost ");
    }
    for other in ["arch = 'gfx950'", "cus = 228"] {
        sandbox.host(other, "bandwidth.peer = 30");
        (0..2).for_each(|_| drop(sandbox.simulate("--history h.db").exits(3).says("knows `n0` as")));
        sandbox.simulate("--history h.db --host other").exits(3).says("has no results of");
        sandbox.simulate("--history h.db --allow first_run").exits(0).says("every case is new");
    }
    gate(&sandbox, "bandwidth.peer = 30").exits(1);
}

#[test]
fn a_history_begins_only_when_asked_and_then_with_five_rounds() {
    let sandbox = sandbox();
    gate(&sandbox, "").exits(3).says("there is no history at h.db").says("`--allow first_run`");
    sandbox.assert_reports_incomplete();
    sandbox.simulate("--history h.db --allow first_run --deny new").exits(1).says("a red run begins no level");
    assert!(!sandbox.path("h.db").exists());
    begin(&sandbox, "").exits(0);
    assert_eq!(sandbox.count("figures"), 5 * 24);
    begin(&sandbox, &slow_link(0.7)).exits(1);
    assert_eq!(sandbox.count("figures WHERE attempt = 5"), 24);
}

#[test]
fn a_host_with_a_new_name_is_held_to_the_others_of_its_model_also_in_a_retry() {
    let sandbox = sandbox();
    begin(&sandbox, "").exits(0);
    sandbox.host("", &slow_link(0.7));
    (0..2).for_each(|_| drop(sandbox.simulate("--history h.db --host pod-1").exits(1).says("no entry for `pod-1`")));
    sandbox.host("", "").simulate("--history h.db --host pod-1").exits(0).says("the figures are in h.db");
}

#[test]
fn a_link_that_is_slow_on_every_other_night_never_becomes_the_level() {
    let sandbox = sandbox();
    let is_slow = |night: usize| night % 2 == 1 || night > 30;
    sandbox.make_up(PLAIN, &|_, night, case| if case == ONE && is_slow(night) { 0.6 } else { 1.0 });
    gate(&sandbox, &slow_link(0.6)).exits(1);
    gate(&sandbox, "").exits(0);
}

#[test]
fn a_rerun_is_no_night_and_accepting_after_it_retires_nothing() {
    let sandbox = sandbox();
    begin(&sandbox, "").exits(0);
    gate(&sandbox, &slow_link(0.7)).exits(1);
    sandbox.shell(sandbox.case(ONE)["rerun"].as_str().unwrap()).exits(1).says("nothing was added");
    sandbox.run("history accept --cases 's/*' --db h.db --reason cable").exits(0).says("accepted 24 cases at");
    gate(&sandbox, &fault("G2->G3", "factor = 0.7")).exits(1);
}

#[test]
fn results_from_a_wrong_clock_are_left_out() {
    let sandbox = sandbox();
    for started in ["1970-01-01T00:02:00Z", "2099-01-01T00:00:00Z"] {
        let mut results = sandbox.results();
        results["started"] = started.into();
        sandbox.write("odd.json", results.to_string()).run("history add odd.json --db h.db").exits(3).says("clock");
    }
}

/// What a person has accepted is all that the model knows of levels.
#[test]
fn no_sequence_of_events_passes_a_loss_that_nobody_accepted() {
    let (mut passes, mut losses) = (0, 0);
    for seed in 0..6 {
        let (sandbox, mut rng) = (sandbox(), fastrand::Rng::with_seed(seed));
        begin(&sandbox, "").exits(0);
        let (mut factor, mut host, mut test, mut events) = (1.0, 0, "pair".to_owned(), Vec::new());
        let (mut accepted, mut last_stored) = (HashMap::from([(0, 1.0)]), HashMap::from([(0, 1.0)]));
        for night in 0..40 {
            let event = rng.usize(..12);
            events.push(event);
            let mut filter = "";
            match event {
                0 => factor *= 0.7,
                1..=3 => factor *= 0.97,
                4 => factor = 1.0,
                5 => filter = "--filter '*exe=D,a=0,b=1*'",
                6 => host = rng.usize(..3),
                7 if test == "pair" => {
                    test = "link".to_owned();
                    sandbox.write("s.toml", SUITE.replace("name = 'pair'", "name = 'link'\nwas = 'pair'"));
                }
                8 if last_stored.contains_key(&host) => {
                    let accept =
                        format!("history accept --cases '*exe=D,a=0,b=1*' --host n{host} --db h.db --reason x");
                    sandbox.run(&accept).exits(0);
                    accepted.insert(host, last_stored[&host]);
                }
                // To the next run, it is as if its own clock had jumped the other way.
                9 => {
                    let years = [-3, 3][rng.usize(..2)];
                    sandbox.sql(&format!(
                        "UPDATE results SET started = strftime('%Y-%m-%dT%H:%M:%SZ', started, '{years} years') \
                         WHERE id = (SELECT max(id) FROM results)"
                    ));
                }
                _ => (),
            }
            let simulate = format!("seed = {}\nnoise = '0.3%'\n{}", 100 * seed + night, slow_link(factor));
            let (before, flags) = (sandbox.count("results"), format!("--history h.db --host n{host} {filter}"));
            let code = sandbox.host("", &simulate).simulate(&flags).code;
            let of_others = accepted.values().copied().fold(1.0, f64::min);
            let is_loss = factor <= 0.8 * accepted.get(&host).unwrap_or(&of_others);
            assert!(if is_loss { code == 1 } else { factor < 1.0 || code == 0 }, "seed {seed}: {code} in {events:?}");
            if sandbox.count("results") > before {
                last_stored.insert(host, factor);
                accepted.entry(host).or_insert(of_others);
            }
            (passes, losses) = (passes + usize::from(code == 0), losses + usize::from(is_loss));
        }
    }
    assert!(passes > 40 && losses > 40, "{passes} passes, {losses} losses");
}

#[test]
fn a_run_adds_no_corrupt_or_unfinished_results_and_stops_early_at_a_wrong_file() {
    let sandbox = sandbox();
    sandbox.add_nights([0]);
    gate(&sandbox, &fault("G0->G1", "kind = 'corrupt'"))
        .exits(1)
        .says("nothing was added to h.db, because data was corrupt");
    sandbox.host("", "").simulate("--history h.db --no-verify").exits(0).says("because the data was not verified");
    sandbox.simulate("--history h.db --filter nothing").exits(2);
    assert_eq!(sandbox.count("results"), 1);
    sandbox
        .write("cpu.cfg", "1 1 (C0->C0->C0)")
        .run("run cpu.cfg --cpu-only --history h.db")
        .exits(2)
        .says("holds simulated results");
    sandbox.simulate("--history s.toml").exits(2).says("s.toml is not a history");
    sandbox.assert_reports_incomplete();

    sandbox.sql("CREATE TRIGGER full BEFORE INSERT ON results BEGIN SELECT raise(FAIL, 'no room'); END");
    gate(&sandbox, "").exits(3).says("cannot write h.db").says("INCOMPLETE");
    assert!(sandbox.read("reports/latest/junit.xml").contains("no room"));
    sandbox.run(&format!("history add {RESULTS} --db other.db")).exits(0);
}
