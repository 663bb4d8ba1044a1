//! The causes and host facts that explain a red run.

use serde_json::json;

use crate::sandbox::{RESULTS, Sandbox, fault, list, pairs};

const BY_KERNEL_AND_DMA: &str = "[[test]]\nname = 'pair'\nwhere = 'a != b'\nexpect.min = 40\n\
    sweep = { exe = ['G', 'D'], a = '{{ range(gpus) }}', b = '{{ range(gpus) }}' }\n\
    transfers = '1 8 (G{{ a }}->{{ exe }}{{ a }}->G{{ b }})'";

fn titles(sandbox: &Sandbox) -> Vec<String> {
    list(&sandbox.results()["causes"]).iter().map(|cause| cause["title"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn failures_are_grouped_by_what_they_share() {
    let sandbox = Sandbox::with_scenario(BY_KERNEL_AND_DMA);
    let slow = |links: &[&str]| links.iter().map(|link| fault(link, "factor = 0.5")).collect::<String>();
    let all_of_g3 = slow(&["G3->G0", "G3->G1", "G3->G2", "G0->G3", "G1->G3", "G2->G3"]);
    let causes: [(String, &[&str]); 5] = [
        (all_of_g3, &["The peer links of G3: slow in all 12 cases through them"]),
        (
            slow(&["G0->G1", "G1->G0", "G2->G3"]),
            &["G0->G1 and G1->G0: slow in all 4 cases through them", "G2->G3: slow in both cases through it"],
        ),
        (
            "rate = [{ exe = 'D', factor = 0.5 }]".into(),
            &["The test s/pair, DMA only: slow in all 12 cases; kernels are fine"],
        ),
        (
            fault("G1->G2", "factor = 0.5\nexe = 'G'"),
            &["G1->G2, kernels only: slow in the one case through it; DMA is fine"],
        ),
        (
            slow(&["G0->G1"]) + &fault("G2->G3", "kind = 'corrupt'"),
            &["G2->G3: corrupt data in both cases through it", "G0->G1: slow in both cases through it"],
        ),
    ];
    for (simulate, expected) in causes {
        sandbox.write("m.toml", format!("gpus = 4\n[simulate]\n{simulate}")).simulate("").exits(1);
        assert_eq!(titles(&sandbox), expected);
    }
}

#[test]
fn a_small_loss_on_every_link_is_one_finding_and_hides_no_dead_link() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let machine = |seed: u32, rest: &str| {
        sandbox.write("m.toml", format!("gpus = 8\n[simulate]\nnoise = '1%'\nseed = {seed}\n{rest}"))
    };
    let lower = "bandwidth.peer = 46.08\n";
    machine(0, "").record();
    for seed in 1..=5 {
        machine(seed, lower).simulate("--baseline base.json --max-regression 4.5%").exits(1);
        let titles = titles(&sandbox);
        assert!(
            titles.len() == 1 && titles[0].starts_with("The peer links: ") && titles[0].contains("throughout"),
            "{titles:?}"
        );
    }
    machine(1, &(lower.to_owned() + &fault("G2->G5", "factor = 0.5")))
        .simulate("--baseline base.json --max-regression 4.5%");
    assert_eq!(titles(&sandbox)[1..], ["G2->G5: slow in the one case through it"]);

    sandbox.write("s.toml", pairs("expect.min = 45.5"));
    machine(1, lower).simulate("").exits(1);
    assert!(matches!(&titles(&sandbox)[..], [only] if only.starts_with("The peer links: near the limit throughout")));
    machine(1, &fault("G2->G5", "factor = 0.92")).simulate("").exits(1);
    assert_eq!(titles(&sandbox), ["G2->G5: slow in the one case through it"]);
}

#[test]
fn a_hang_among_many_transfers_is_blamed_on_one_only_with_other_evidence() {
    let all = "[[test]]\nname = 'all'\n[[test.transfers]]\neach = { a = [0, 1, 2], b = [0, 1, 2] }\nwhere = 'a != b'\n\
        src = 'G{{ a }}'\nexe = 'G{{ a }}'\ndst = 'G{{ b }}'\n";
    let sandbox = Sandbox::with_scenario(all);
    sandbox.machine(&fault("G1->G2", "kind = 'hang'")).simulate("--timeout 1s").exits(3);
    assert_eq!(titles(&sandbox), ["The test s/all: errors in the one case"]);
    sandbox.write("s.toml", all.to_owned() + &pairs("")).simulate("--timeout 1s").exits(3);
    assert_eq!(titles(&sandbox), ["G1->G2: errors in both cases through it"]);
}

#[test]
fn an_executor_that_nothing_binds_is_not_called_fine() {
    let sandbox = Sandbox::with_scenario(&BY_KERNEL_AND_DMA.replace("= 40", "= \"{{ 40 if exe == 'G' else 1 }}\""));
    sandbox.machine(&fault("G0->G1", "factor = 0.5")).simulate("").exits(1);
    assert_eq!(titles(&sandbox), ["G0->G1: slow in 1 of the 2 cases through it"]);
}

#[test]
fn a_cause_has_the_facts_that_bear_on_it_and_no_others() {
    let sandbox = Sandbox::with_scenario(&pairs("[[test]]\nname = 'up'\ntransfers = '1 1 (C1->D0->G0)'"));
    let machine = |rest: &str| sandbox.write("m.toml", format!("like = 'mi300x'\n{rest}"));
    machine("software.rocm = '7.1'").record();
    let faults = fault("G2->G5", "factor = 0.5") + &fault("C1->G0", "factor = 0.5");
    machine(&format!("software.rocm = '7.2'\n[[link]]\npairs = [[2, 5]]\nkind = 'pcie'\nhops = 2\n{faults}"));
    sandbox.simulate("--baseline base.json").exits(1);
    sandbox.edit_json(RESULTS, |results| {
        let link = |lanes| json!({ "gt_per_s": 32, "lanes": lanes });
        results["machine"]["gpus"][0]["state"] =
            json!({ "pcie": { "trained": link(8), "capable": link(16), "at": "0000:05:00.0" } });
        results["machine"]["gpus"][7]["state"] = json!({ "power_cap_watts": { "set": 400, "default": 750 } });
        results["runs"][56]["attempts"][0]["conditions"] = json!({ "gpu_processes": 1 });
    });
    sandbox
        .run(&format!("judge {RESULTS} --baseline base.json"))
        .exits(1)
        .says("Note:     G7: its power is capped at 400 of 750 W");
    let results = sandbox.results();
    let cause = |link: &str| {
        list(&results["causes"]).iter().find(|cause| cause["title"].as_str().unwrap().starts_with(link)).unwrap()
    };
    let changed = "since the baseline, rocm went from 7.1 to 7.2";
    let missing = "G2->G5, G5->G2: the direct xGMI link that other pairs have is missing; data takes 2 hops over pcie";
    assert_eq!(cause("G2->G5")["facts"], json!([missing, changed]));
    assert!(cause("G2->G5")["evidence"][2].as_str().unwrap().contains("slower than the baseline's 5"));
    let of_host_link = [
        "G0: its PCIe link trained to 32 GT/s x8, and can do 32 GT/s x16",
        "another process was using a GPU of the run",
        "the host memory is on C1, but G0 is attached to C0",
        changed,
    ];
    assert_eq!(cause("C1->G0")["facts"], json!(of_host_link));
}

#[test]
fn partitions_and_clocks_are_facts_only_where_they_are_unusual() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let usual =
        "{ state = { compute_partition = 'SPX', performance_level = 'auto', core_mhz = 2100, memory_mhz = 1300 } }";
    let odd =
        "{ state = { compute_partition = 'CPX', performance_level = 'low', core_mhz = 1500, memory_mhz = 1300 } }";
    sandbox.write("m.toml", format!("gpus = [{usual}, {odd}]")).simulate("").exits(0);
    let facts = [
        "G1: its core clock is capped at 1500 MHz, where others reach 2100",
        "G1: its performance level is `low`, which can cap its clocks",
        "G1: its compute partition mode is CPX, not SPX",
    ];
    assert_eq!(sandbox.results()["facts"], json!(facts));
    sandbox.run("run s.toml --simulate mi250").exits(0);
    assert!(sandbox.results()["facts"].is_null());
}

#[test]
fn capped_cores_are_read_from_sysfs() {
    let sandbox = Sandbox::new();
    let cap = |set: &str| {
        for cpu in 0..512 {
            let folder = format!("sys/devices/system/cpu/cpu{cpu}/cpufreq");
            sandbox
                .write(&format!("{folder}/scaling_max_freq"), set)
                .write(&format!("{folder}/cpuinfo_max_freq"), "3700000\n");
        }
        sandbox.set("TB_SUITE_SYSFS", "sys").run("machine --cpu-only").exits(0).stdout
    };
    assert!(cap("1500000\n").contains("note: C0: its cores are capped at 1500 of 3700 MHz"));
    assert!(["3700000", "", "<unknown>"].iter().all(|set| !cap(set).contains("capped")));
}
