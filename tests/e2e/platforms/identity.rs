//! Hardware is known by what it is, whatever it is called.

use serde_json::json;

use super::{MACHINES, shipped, with_machine};
use crate::sandbox::{RESULTS, Sandbox, pairs, project};

#[test]
fn a_platform_matches_under_any_marketing_name() {
    for (machine, platform) in MACHINES {
        let sandbox = with_machine(&format!("like = '{machine}'\nevery_gpu.name = ''"));
        shipped(&sandbox, "run", "--simulate m.toml --filter 'host/memory/read*'").exits(0);
        assert_eq!(sandbox.results()["platform"], platform);
    }
    for (machine, id, platform) in [
        ("mi300x", "1002:74a5", json!("mi325x")),
        ("h100", "10de:2335", json!("h200")),
        ("mi355x", "1002:75a0", json!("mi350x")),
    ] {
        let sandbox = with_machine(&format!("like = '{machine}'\nevery_gpu.pci_id = '{id}'"));
        shipped(&sandbox, "run", "--simulate m.toml --filter 'host/memory/read*'").exits(0);
        assert_eq!(sandbox.results()["platform"], platform);
    }
}

#[test]
fn a_baseline_of_format_1_judges_the_same_hardware_under_another_name() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -r '{}'/. .", project("tests/frozen/format-1").display())).exits(0);
    let renamed = "every_gpu = { name = 'AMD Radeon Graphics', pci_id = '1002:74a1' }\n";
    sandbox.write("renamed.toml", renamed.to_owned() + &sandbox.read("machine.toml"));
    sandbox
        .run("run suite --simulate renamed.toml --baseline baseline.json --deny new")
        .exits(1)
        .says("20% slower than the baseline");
    assert_eq!(sandbox.exceptions(), ["waived links/pair[a=0,b=1]", "fail links/pair[a=1,b=0]", "skipped links/large"]);
    sandbox.run(&format!("compare baseline.json {RESULTS}")).exits(1).says("regressed");
    sandbox.run(&format!("baseline save {RESULTS} --to baseline.json --force")).exits(0);
    assert_eq!(sandbox.read("baseline.json").matches("\"host\"").count(), 1);
}

#[test]
fn another_pci_id_or_partition_mode_is_other_hardware_and_another_name_is_not() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let gpu = |host: &str, name: &str, id: &str, mode: &str| {
        let every_gpu = format!("{{ name = '{name}', pci_id = '{id}', state.memory_partition = '{mode}' }}");
        sandbox.write("m.toml", format!("name = '{host}'\ngpus = 2\nevery_gpu = {every_gpu}"))
    };
    gpu("n", "MI300X", "1002:74a1", "NPS1").record();
    gpu("n", "MI300X", "1002:74a5", "NPS1")
        .simulate("--baseline base.json")
        .exits(1)
        .says("1002:74a5")
        .says("1002:74a1");
    gpu("n", "MI300X", "1002:74a1", "NPS4").simulate("--baseline base.json").exits(1).says("not comparable");
    for (host, name) in [("a", "MI300X"), ("b", "AMD Radeon Graphics"), ("c", "")] {
        gpu(host, name, "1002:74a1", "NPS1")
            .simulate(&format!("--baseline base.json --deny new --out fleet/{host}"))
            .exits(0);
    }
    sandbox.run("fleet fleet").exits(0).says("3 pass");
}
