//! Limits that need no floor: siblings, checks and waivers; and retries.

use serde_json::json;

use crate::sandbox::{Sandbox, fault, list, pairs};

const ALL_TO_ALL: &str = "[[test]]\nname = 'all'\n\
    transfers = [{ each = { a = '{{ range(gpus) }}', b = '{{ range(gpus) }}' }, where = 'a != b', src = 'F{{ a }}', exe = 'G{{ a }}', dst = 'F{{ b }}' }]\n";
const RECEIVES: &str = "[[test.check]]\nname = 'receives'\nstat = 'sum'\nby = ['dst']\nmin = 90";

fn waiver(link: &str, rest: &str) -> String {
    format!("[[waiver]]\nlink = '{link}'\nmin = 20\nreason = 'cable on order'\n{rest}\n")
}

#[test]
fn one_slow_link_of_56_fails_alone_among_its_siblings() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.siblings = '10%'"));
    sandbox.write("m.toml", format!("gpus = 8\n[simulate]\nnoise = '1%'\n{}", fault("G2->G5", "factor = 0.5")));
    sandbox.simulate("--deny unchecked").exits(1).says("of its 56 siblings");
    assert_eq!(sandbox.exceptions(), ["fail s/pair[a=2,b=5]"]);
    sandbox.shell(sandbox.case("s/pair[a=2,b=5]")["rerun"].as_str().unwrap()).exits(1).says("of its 56 siblings");

    sandbox.write("s.toml", format!("{ALL_TO_ALL}expect.siblings = '10%'")).simulate("").exits(1);
    let reasons = sandbox.case("s/all")["reasons"].clone();
    assert!(
        list(&reasons).len() == 1 && reasons[0].as_str().unwrap().starts_with("F2->G2->F5 over G2 -> G5"),
        "{reasons}"
    );
}

#[test]
fn only_like_transfers_are_siblings_and_fewer_than_three_bind_nothing() {
    let sandbox = Sandbox::with_scenario(
        "[[test]]\nname = 't'\ntransfers = '2 1 (G0->G0->G*) (C0->G0->G0)'\nexpect.siblings = '10%'",
    );
    sandbox
        .machine(&fault("G0->G1", "factor = 0.5"))
        .simulate("")
        .exits(0)
        .says("`siblings` was not checked")
        .says("PASSED (SIMULATED): 1 pass; 1 unchecked");
    assert_eq!(sandbox.case("s/t")["marks"], json!(["unchecked"]));
}

#[test]
fn each_group_of_a_check_is_a_case() {
    let sandbox = Sandbox::with_scenario(&pairs(RECEIVES));
    sandbox
        .machine(&fault("G0->G2", "factor = 0.5"))
        .simulate("--deny unchecked")
        .exits(1)
        .says("the slowest is G0->G0->G2");
    assert_eq!(sandbox.exceptions(), ["fail s/pair/receives[dst=G2]"]);
    let check = sandbox.case("s/pair/receives[dst=G2]");
    assert!((check["value"].as_f64().unwrap() - 72.0).abs() < 1e-9 && check["limit"] == 90.0);
    assert_eq!(sandbox.junit().len(), 9);

    sandbox.shell(check["rerun"].as_str().unwrap()).exits(1);
    assert_eq!(
        sandbox.junit().into_iter().map(|(id, _)| id).collect::<Vec<_>>(),
        ["s/pair[a=0,b=2]", "s/pair[a=1,b=2]", "s/pair/receives[dst=G2]"]
    );
    sandbox.simulate("--filter '*[a=0,b=2]'").exits(0);
    assert_eq!(sandbox.exceptions(), ["skipped s/pair/receives[dst=G2]"]);
    sandbox.machine(&fault("G0->G2", "kind = 'crash'")).simulate("").exits(3);
    assert_eq!(sandbox.exceptions(), ["error s/pair[a=0,b=2]", "error s/pair/receives[dst=G2]"]);
}

#[test]
fn checks_take_each_statistic_and_a_where() {
    let checks = ["sum", "mean", "min", "max"]
        .map(|stat| format!("[[test.check]]\nname = '{stat}'\nstat = '{stat}'\nwhere = 'a == 0'\nmax = 50\n"));
    let sandbox = Sandbox::with_scenario(&pairs(&checks.concat()));
    sandbox.machine(&fault("G0->G2", "factor = 0.5")).simulate("").exits(1);
    let values: Vec<f64> =
        list(&sandbox.results()["checks"]).iter().map(|check| check["value"].as_f64().unwrap().round()).collect();
    assert_eq!((values, sandbox.exceptions()), (vec![72.0, 36.0, 24.0, 48.0], vec!["fail s/pair/sum".to_owned()]));
}

#[test]
fn a_dip_is_measured_from_the_best_earlier_point_of_its_own_curve() {
    let curve = |points: &str| {
        let check = "[[test.check]]\nname = 'dip'\nalong = 'to'\nmax_dip = '20%'";
        format!(
            "[[test]]\nname = 't'\nsweep = {{ exe = ['G', 'D'], to = {points} }}\ntransfers = '1 1 (G0->{{{{ exe }}}}0->{{{{ to }}}})'\n{check}"
        )
    };
    Sandbox::with_scenario(&curve("['G1', 'C0', 'G2', 'G0']")).simulate("").exits(0);
    let sandbox = Sandbox::with_scenario(&curve("['G1', 'C0', 'G2']"));
    sandbox
        .machine(&fault("G0->G2", "factor = 0.88"))
        .simulate("")
        .exits(1)
        .says("42.24 GB/s at to=G2 is a dip of 23.2% from 55.00 GB/s at to=C0");
}

#[test]
fn a_waiver_covers_one_link_down_to_its_own_floor_until_it_expires() {
    let sandbox = Sandbox::with_scenario(&format!(
        "{ALL_TO_ALL}expect = {{ min = 40, wall_min = 250, siblings = '10%' }}\n{RECEIVES}"
    ));
    let (slow, current) = (fault("G0->G2", "factor = 0.5"), "until = 2999-12-31");
    sandbox.machine(&slow).write("suite.toml", waiver("G0->G2", current)).simulate("").exits(0).says("cable on order");
    assert_eq!(sandbox.exceptions(), ["waived s/all", "waived s/all/receives[dst=G2]"]);

    sandbox.machine(&fault("G0->G2", "factor = 0.3")).simulate("").exits(1).says("under its waiver's 20.00 GB/s too");
    sandbox.machine(&(slow.clone() + &fault("G1->G2", "factor = 0.85"))).simulate("").exits(1);
    assert_eq!(sandbox.exceptions(), ["fail s/all", "fail s/all/receives[dst=G2]"]);
    sandbox
        .machine(&slow)
        .write("suite.toml", waiver("G0->G2", "until = '2020-01-01'"))
        .simulate("")
        .exits(1)
        .says("expired after 2020-01-01");
    for other in [
        waiver("G2->G0", current),
        waiver("G0->G2", &format!("{current}\nhost = 'elsewhere'")),
        waiver("G0->G2", &format!("{current}\ncases = 'x/*'")),
    ] {
        sandbox.write("suite.toml", other).simulate("").exits(1);
    }
}

#[test]
fn a_waiver_covers_a_regression_too() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox
        .record()
        .machine(&fault("G0->G2", "factor = 0.5"))
        .write("suite.toml", waiver("G0->G2", "until = 2999-12-31"));
    sandbox.simulate("--baseline base.json").exits(0);
    assert_eq!(sandbox.exceptions(), ["waived s/pair[a=0,b=2]"]);
}

#[test]
fn retries_stop_at_the_first_pass_and_every_attempt_is_kept() {
    let sandbox = Sandbox::with_scenario(&pairs(&format!("expect.min = 40\n{RECEIVES}")));
    sandbox.machine(&fault("G0->G2", "factor = 0.5\nattempts = [1, 2]")).simulate("--retries 5").exits(0);
    assert_eq!(sandbox.exceptions(), ["flaky s/pair[a=0,b=2]", "flaky s/pair/receives[dst=G2]"]);
    let attempts = |id| list(&sandbox.case(id)["attempts"]).len();
    assert_eq!(["s/pair[a=0,b=2]", "s/pair[a=1,b=2]", "s/pair[a=0,b=1]"].map(attempts), [3, 3, 1]);
    assert_eq!(sandbox.case("s/pair[a=0,b=2]")["transfers"][0]["gb_per_s"].as_f64().unwrap().round(), 48.0);
    sandbox.simulate("--retries 1").exits(1);
}

#[test]
fn a_pingpong_is_bound_by_its_round_trip() {
    let sandbox = Sandbox::with_scenario(
        "[[test]]\nname = 't'\ntransfers = '1 1 (N G0 F1)+100(N G1 F0)'\nexpect.latency_max = '3 us'",
    );
    sandbox.simulate("").exits(0);
    assert_eq!(sandbox.case("s/t")["transfers"][0]["latency_us"], 2.0);
    sandbox
        .record()
        .machine("latency_us = 2.5")
        .simulate("--baseline base.json")
        .exits(1)
        .says("2.50 us is 25% higher");
    sandbox
        .machine(&fault("G1->G0", "factor = 0.5"))
        .simulate("")
        .exits(1)
        .says("4.00 us is 33.3% over its latency_max of 3.00 us");
}

#[test]
fn each_check_gets_its_own_members_whatever_names_the_last_where_used() {
    let wheres = ["a == 0", "a == 1", "b == 0 or dst == 'G1'", "src == 'G2'", "a == 2", "true"];
    let check = |(at, keep)| format!("[[test.check]]\nname = 'c{at}'\nstat = 'sum'\nmin = 1\nwhere = \"{keep}\"\n");
    let sandbox = Sandbox::with_scenario(&pairs(&wheres.into_iter().enumerate().map(check).collect::<String>()));
    sandbox.simulate("").exits(0);
    let members = |check: &serde_json::Value| {
        let runs = list(&check["members"]).iter().map(|member| member["run"].as_str().unwrap());
        runs.map(|id| id.replace(|character: char| !character.is_ascii_digit(), "")).collect::<Vec<_>>().join(" ")
    };
    let all: Vec<String> = list(&sandbox.results()["checks"]).iter().map(members).collect();
    assert_eq!(all, ["01 02", "10 12", "01 10 20 21", "20 21", "20 21", "01 02 10 12 20 21"]);
}

#[test]
fn a_large_copy_without_a_limit_has_the_general_floor() {
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", "1 8 (G0->G0->G1)").machine("bandwidth.peer = 0.05");
    let run = |flags: &str| sandbox.run(&format!("run s.cfg --simulate m.toml {flags}"));
    run("").exits(1).says("the general `link_floor`");
    run("--size 1M").exits(0);
    sandbox.write("suite.toml", "vars.link_floor = '0.01 GB/s'");
    run("").exits(0);
    run("--deny unchecked").exits(1);
    sandbox.write("suite.toml", "defaults.expect.min = 'none'");
    run("").exits(0);
}
