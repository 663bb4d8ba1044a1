//! `run --history` follows gains and what was accepted, and nothing else.

use super::made_up::{MadeUp, PLAIN};
use super::{ONE, SUITE, sandbox};
use crate::sandbox::{Outcome, RESULTS, Sandbox, fault};

fn gate(sandbox: &Sandbox, simulate: &str) -> Outcome {
    sandbox.host("", simulate).simulate("--history h.db")
}

/// Runs the command that a case's reason offers.
fn consent(sandbox: &Sandbox, case: &str) -> Outcome {
    let reason = sandbox.case(case)["reasons"][0].as_str().unwrap().to_owned();
    sandbox.shell(&reason.rsplit('`').nth(1).unwrap().replace("WHY", "meant")).exits(0)
}

#[test]
fn a_loss_stays_red_from_the_second_run_on_until_it_is_accepted() {
    let sandbox = sandbox();
    gate(&sandbox, "").exits(0).says("every case is new").says("the figures are in h.db");
    let slow = |seed: usize| format!("seed = {seed}\nnoise = '0.3%'\n{}", fault("G0->G1", "factor = 0.9\nexe = 'D'"));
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
    gate(&sandbox, &fault("G0->G1", "factor = 0.8\nexe = 'D'")).exits(1);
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
fn lost_gpus_are_red_on_every_night_and_new_hardware_begins_anew() {
    let sandbox = sandbox();
    sandbox
        .write("s.toml", format!("{SUITE}when = 'gpus > 1'\n[[test]]\nname = 'cpu'\ntransfers = '1 1 (C0->C0->C0)'"))
        .add_nights(0..3);
    sandbox.simulate("--history h.db --cpu-only").exits(0);
    for gpus in [3, 3, 0, 0] {
        sandbox.host(&format!("gpus = {gpus}"), "").simulate("--history h.db").exits(1).says(" lost ");
    }
    sandbox
        .host("arch = 'gfx950'", "bandwidth.peer = 30")
        .simulate("--history h.db")
        .exits(0)
        .says("every case is new");
    sandbox.simulate("--history h.db --host other --deny new").exits(1);
    gate(&sandbox, "bandwidth.peer = 30").exits(1);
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
    sandbox.run(&format!("history add {RESULTS} --db other.db")).exits(0);
}
