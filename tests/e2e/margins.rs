//! How near each case is to a limit, and which limits it missed.

use serde_json::json;

use crate::sandbox::{Sandbox, fault, pairs};

const CASE: &str = "s/pair[a=0,b=1]";

#[track_caller]
fn assert_margin(sandbox: &Sandbox, id: &str, key: &str, limit: f64, room: f64) {
    let margin = &sandbox.case(id)["margin"];
    let is_near = |field: &str, expected: f64| (margin[field].as_f64().unwrap() - expected).abs() < 1e-4;
    assert!(margin["key"] == key && is_near("limit", limit) && is_near("room", room), "{margin}");
}

#[test]
fn the_margin_is_that_to_the_nearest_limit() {
    let limits = [
        ("min = 40, max = 96, target = 47", "min", 40.0, 0.2),
        ("min = 40, max = 50", "max", 50.0, 0.04),
        ("min = 30, siblings = '20%'", "siblings", 38.4, 0.25),
        ("min = 30, wall_min = 32", "wall_min", 32.0, 0.5),
    ];
    for (expect, key, limit, room) in limits {
        let sandbox = Sandbox::with_scenario(&pairs(&format!("expect = {{ {expect} }}")));
        sandbox.simulate("").exits(0);
        assert_margin(&sandbox, CASE, key, limit, room);
    }
}

#[test]
fn a_red_case_names_every_limit_that_it_missed() {
    let sandbox = Sandbox::with_scenario(&pairs("expect = { min = 30, siblings = '20%' }"));
    let outcome = sandbox.record().simulate("--baseline base.json").exits(0);
    outcome.says("48.00 GB/s (fastest tenth) is 5.3% above the 45.60 GB/s that the baseline allows");
    sandbox.machine(&fault("G0->G1", "factor = 0.75")).simulate("--baseline base.json").exits(1);
    assert_eq!(sandbox.case(CASE)["missed"], json!(["siblings", "max_regression"]));
    assert_margin(&sandbox, CASE, "max_regression", 45.6, 36.0 / 45.6 - 1.0);
}

#[test]
fn a_failed_case_has_the_margin_of_its_miss_however_few_rounds_missed() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    let outcome = sandbox.machine(&fault("G0->G1", "factor = 0.5\nattempts = [1, 2]")).simulate("--repeat 7").exits(1);
    outcome.says("in 2 of 7 rounds").says("24.00 GB/s (rounds that missed)");
    assert_margin(&sandbox, CASE, "min", 40.0, -0.4);
    // One such round decides nothing, unless that is denied.
    sandbox.machine(&fault("G0->G1", "factor = 0.5\nattempts = [1]")).simulate("--repeat 7").exits(0);
    assert_margin(&sandbox, CASE, "min", 40.0, 0.2);
    sandbox.simulate("--repeat 7 --deny flaky").exits(1);
    assert_margin(&sandbox, CASE, "min", 40.0, -0.4);
}

#[test]
fn a_denied_target_is_a_limit_and_a_waived_miss_does_not_stand_for_a_failure() {
    let sandbox = Sandbox::with_scenario(&pairs("expect = { min = 40, target = 50 }"));
    sandbox.simulate("--deny below_target").exits(1);
    assert_margin(&sandbox, CASE, "target", 50.0, -0.04);

    let both = "[[test]]\nname = 'both'\ntransfers = '2 8 (G0->G0->G1) (G1->G1->G2)'\nexpect.min = 40";
    let waiver = "[[waiver]]\nlink = 'G0->G1'\nmin = 10\nuntil = 2999-12-31\nreason = 'known'";
    sandbox.write("w/s.toml", both).write("w/suite.toml", waiver);
    sandbox.machine(&(fault("G0->G1", "factor = 0.25") + &fault("G1->G2", "factor = 0.75")));
    sandbox.run("run w --simulate m.toml").exits(1);
    assert_margin(&sandbox, "s/both", "min", 40.0, -0.1);
}
