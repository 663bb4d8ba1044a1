//! What plans for several ranks, and the shipped scenarios for them.

use crate::sandbox::{Outcome, Sandbox, fault, project};

fn shipped(sandbox: &Sandbox, folder: &str, machine: &str) -> Outcome {
    sandbox
        .write("m.toml", machine)
        .run(&format!("run '{}' --simulate m.toml --deny unchecked", project(folder).display()))
}

#[test]
fn the_shipped_suite_passes_on_racks_and_pods() {
    let sandbox = Sandbox::new();
    shipped(&sandbox, "scenarios", "like = 'mi300x'\nranks = 2").exits(0);
    for (machine, passes) in [("like = 'h100'\nranks = 5", 22), ("ranks = 3\nnics = 2", 4), ("ranks = 4\ngpus = 4", 3)]
    {
        shipped(&sandbox, "scenarios/cluster", machine).exits(0).says(&format!("{passes} pass"));
    }
}

#[test]
fn one_slow_nic_fails_against_its_siblings() {
    let sandbox = Sandbox::new();
    let machine = format!("like = 'mi300x'\nranks = 3\n{}", fault("R1I5->R2I5", "factor = 0.7"));
    shipped(&sandbox, "scenarios/cluster", &machine).exits(1).says("R1I5 (nic5) -> R2I5 (nic5)");
    let failures = sandbox.exceptions().into_iter().filter(|case| !case.starts_with("skipped"));
    let expected = ["gpu-direct/write[step=1]", "gpu-direct/read[step=2]", "nics/write[rail=5]"];
    assert_eq!(failures.collect::<Vec<_>>(), expected.map(|id| format!("fail cluster/{id}")));
}

#[test]
fn what_cannot_cross_ranks_is_bad_input() {
    let sandbox = Sandbox::new();
    let host = |layer: &str, pod: &str| {
        format!("[[hosts]]\npod = '{pod}'\nnuma_nodes = [{{}}]\ngpus = [{{}}]\nnics = [{{ link_layer = '{layer}' }}]\n")
    };
    sandbox.write("m.toml", host("Ethernet", "a") + &host("InfiniBand", "b"));
    for (line, why) in [
        ("1 1 (R0C0->R0I0.0->R1C0)", "R0I0 is on Ethernet, and R1I0 on InfiniBand"),
        ("1 1 (R0G0->R0G0->R1G0)", "not in one pod"),
        ("1 1 (N->R0G0->R0G0)+9(N->R1G0->R1G0)", "not in one pod"),
        ("1 5000 (R0C0->R0I0.0->R0C0)", "limit of 4096"),
    ] {
        sandbox.write("s.cfg", line).run("plan s.cfg --machine m.toml").exits(2).says(why);
    }
}

#[test]
fn a_rank_with_other_devices_than_the_first_is_named() {
    let sandbox = Sandbox::new();
    let host = |nics: &str| format!("[[hosts]]\nname = 'n'\nnuma_nodes = [{{}}]\nnics = [{nics}]\n");
    let [one, two] = ["{ name = 'a' }", "{ name = 'a' }, { name = 'b' }"].map(host);
    shipped(&sandbox, "scenarios/cluster", &(one.clone() + &two))
        .exits(1)
        .says("rank 1 (n) has 2 NICs, and rank 0 has 1");
    shipped(&sandbox, "scenarios/cluster", &(two + &one)).exits(1).says("is missing on n");
}
