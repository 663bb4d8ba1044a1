//! `platform new`

use crate::sandbox::{RESULTS, Sandbox, fault, pairs};

const NEW: &str = "platform new reports/latest/results.json --name ours --to scenarios/platforms/ours.toml";

#[test]
fn a_platform_from_a_trusted_host_passes_its_like_and_fails_a_loss_that_the_shipped_floors_allow() {
    let unlisted = "like = 'mi250'\narch = 'gfx1250'\ncpu = 'a \"CPU\" {{ x }} \\ é'";
    for (machine, slower) in
        [("like = 'mi300x'", "simulate.bandwidth.peer = 42"), (unlisted, "simulate.bandwidth.peer = 32")]
    {
        let sandbox = Sandbox::new();
        let run = |rest: &str| {
            sandbox.write("m.toml", format!("{machine}\n{rest}"));
            sandbox.run("run scenarios/gpu/host-link.toml scenarios/gpu/peers.toml --simulate m.toml")
        };
        sandbox.run("init").exits(0);
        run(slower).exits(0);
        run("").exits(0);
        sandbox.run(NEW).exits(0).says("floors from 1 result");
        let text = sandbox.read("scenarios/platforms/ours.toml");
        assert!(
            text.contains("SIMULATED") && text.contains("like = \"mi300x\"") == machine.contains("mi300x"),
            "{text}"
        );
        run("simulate.seed = 2").exits(0).says("platform ours");
        sandbox.run(NEW).exits(2).says("--force");
        sandbox.run(&format!("{NEW} --force")).exits(0);
        assert_eq!(sandbox.read("scenarios/platforms/ours.toml").contains("like ="), text.contains("like ="));
        run(slower).exits(1).says("platforms/ours.toml:");
        run("gpus = 7").exits(1).says("the host has 7 of 8 GPUs");
    }
}

#[test]
fn floors_lie_under_the_slowest_host_and_bind_only_the_size_that_was_measured() {
    let sandbox = Sandbox::new();
    sandbox.write("scenarios/suite.toml", "").write("scenarios/s.toml", pairs(""));
    let run = |simulate: &str, flags: &str| {
        sandbox.machine(simulate).run(&format!("run scenarios --simulate m.toml {flags}"))
    };
    run(&fault("G0->G1", "factor = 0.9"), "--out slower").exits(0);
    run("", "").exits(0);
    sandbox.run(&format!("{NEW} slower/results.json --margin 5%")).exits(0);
    let floor = r#"{ cases = "s/pair[a=*,b=*]", size = "256M", min = "41.04 GB/s" }"#;
    assert!(sandbox.read("scenarios/platforms/ours.toml").contains(floor));
    run("bandwidth.peer = 40", "").exits(1);
    sandbox.run(&format!("platform new {RESULTS} --name p --to p.toml")).exits(1).says("red");
    run("bandwidth.peer = 40", "--size 1M").exits(0);
    sandbox
        .write("m.toml", "gpus = 3\ncus = 80")
        .run("run scenarios --simulate m.toml")
        .exits(0)
        .says("no platform matches");
    sandbox
        .run(&format!("platform new {RESULTS} slower/results.json --name p --to p.toml"))
        .exits(2)
        .says("not of one model");
}

#[test]
fn a_circle_of_likes_and_a_floor_without_a_size_are_refused_with_their_place() {
    let sandbox = Sandbox::new();
    sandbox.write("d/suite.toml", "").write("d/s.toml", pairs("")).write("d/platforms/a.toml", "like = 'b'");
    sandbox
        .write("d/platforms/b.toml", "like = 'a'")
        .run("plan d --machine m.toml")
        .exits(2)
        .says("in a circle")
        .says("a.toml:1:");
    sandbox.write("d/platforms/b.toml", "floors = [{ cases = '*', min = 1 }]");
    sandbox.run("plan d --machine m.toml").exits(2).says("`size`").says("b.toml:1:");
}

#[test]
fn a_flaky_round_lowers_no_floor() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    sandbox.machine(&fault("G0->G1", "factor = 0.2\nattempts = [2]")).simulate("--repeat 5").exits(0);
    sandbox.run("platform new reports/latest --name ours --to ours.toml").exits(0);
    assert!(sandbox.read("ours.toml").contains("min = \"43.20 GB/s\""), "{}", sandbox.read("ours.toml"));
}
