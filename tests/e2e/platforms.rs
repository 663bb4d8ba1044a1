//! Platforms, and the shipped machines and suite.

use serde_json::{Value, json};

use crate::sandbox::{Outcome, RESULTS, Sandbox, fault, list, pairs, project};

mod causes;
mod faults;
mod identity;
mod new;
mod published;
mod ratings;

/// Each shipped machine, and its platform.
const MACHINES: [(&str, &str); 9] = [
    ("mi300x", "mi300x"),
    ("mi250", "mi250"),
    ("mi350x", "mi350x"),
    ("mi355x", "mi355x"),
    ("h100", "h100"),
    ("gfx942-published", "mi300x"),
    ("mi300x-guide", "mi300x"),
    ("mi210", "mi210"),
    ("mi300x-cpx", "mi300x-partitioned"),
];

const SUMMARY: &str = "reports/latest/summary.md";
const PAGE: &str = "reports/latest/report.html";

fn shipped(sandbox: &Sandbox, command: &str, flags: &str) -> Outcome {
    sandbox.run(&format!("{command} '{}' {flags}", project("scenarios").display()))
}

fn with_machine(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", text);
    sandbox
}

#[test]
fn each_shipped_machine_passes_the_shipped_suite_under_its_platform() {
    for (machine, platform) in MACHINES {
        let sandbox = Sandbox::new();
        shipped(&sandbox, "run", &format!("--simulate {machine} --deny unchecked,flaky -v"))
            .exits(0)
            .says("from \\ to");
        assert_eq!(sandbox.results()["platform"], platform);
        let needs_other_hardware =
            |case: &String| case.starts_with("skipped cluster/") || case.starts_with("skipped gpu/partitions/");
        assert!(machine != "mi300x" || sandbox.exceptions().iter().all(needs_other_hardware));
    }
}

#[test]
fn the_tag_full_is_everything_and_the_first_ids_are_kept() {
    let ids =
        |flags: &str| shipped(&Sandbox::new(), "plan", &format!("--machine mi300x --json {flags}")).exits(0).ids();
    let (all, quick) = (ids(""), ids("--tag quick"));
    assert_eq!(all, ids("--tag full"));
    let kept = [
        "gpu/peers/pair[exe=D,src=2,dst=5]",
        "gpu/peers/all to all",
        "gpu/host-link/host to device[exe=G,g=7]",
        "gpu/local/read[g=0]",
    ];
    assert!(kept.iter().all(|id| quick.iter().any(|own| own == id)));
    assert!(all.iter().any(|id| id == "gpu/curve/host to device[size=256K]") && quick.len() < all.len());
}

/// Every target of a plan with a source, or else the floor, as `case = figure`.
fn published_figures(plan: &Value) -> Vec<String> {
    let bound = |limits: &Value| limits[if limits["target"].is_null() { "min" } else { "target" }].clone();
    let of_runs = list(&plan["runs"]).iter().flat_map(|run| {
        list(&run["transfers"])
            .iter()
            .map(|transfer| (&run["id"], bound(&transfer["expect"]), &transfer["expect"]["source"]))
    });
    let of_checks =
        list(&plan["checks"]).iter().map(|check| (&check["id"], bound(&check["rule"]["bound"]), &check["source"]));
    let sourced = of_runs.chain(of_checks).filter(|(_, min, source)| !min.is_null() && !source.is_null());
    sourced.map(|(id, min, _)| format!("{} = {}", id.as_str().unwrap(), min["value"].as_f64().unwrap())).collect()
}

#[test]
fn each_platform_matches_its_hardware_and_binds_its_floors() {
    let hive = "[[link]]\nkind = 'pcie'\nhops = 3\n[[link]]\nkind = 'xgmi'\npairs = [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]";
    let mi300x = [
        "published/healthcheck/HBM[kind=read] = 4830.6",
        "published/healthcheck/host to device[g=3] = 48.5",
        "published/healthcheck/both ways/sum[exe=D3] = 87.3",
        "published/healthcheck/all to all = 43.65",
        "published/acceptance/a2a/mean = 32.9",
        "published/acceptance/p2p both ways/mean = 43.9",
        "published/acceptance/example[test=2] = 43.5",
        "published/acceptance/example 3 = 38.9",
        "published/cvs/scaling/best = 480",
        "published/cvs/schmoo[kind=remote copy] = 48",
        "gpu/peers/pair/share of the peak[src=G2,dst=G5] = 32",
    ];
    let nvidia = ["gpu/dma/host to device[g=0] = 48", "gpu/dma/peer read[g=0,peer=1] = 335"];
    let platforms: [(&str, String, &[&str]); 8] = [
        ("mi300x", "like = 'mi300x'".into(), &mi300x),
        ("mi325x", "like = 'mi300x'\nevery_gpu.memory = 274877906944".into(), &mi300x),
        (
            "mi300a",
            "like = 'mi300x'\ngpus = 4\ncus = 228".into(),
            &["published/acceptance/a2a/sum = 700", "published/acceptance/p2p one way/mean = 80"],
        ),
        (
            "mi355x",
            "like = 'mi355x'".into(),
            &["published/acceptance/a2a/mean = 48.9", "published/acceptance/example[test=6] = 55.8"],
        ),
        (
            "mi250",
            "like = 'mi250'".into(),
            &["published/acceptance/a2a/sum = 800", "gpu/peers/pair/share of the peak[src=G0,dst=G1] = 100"],
        ),
        (
            "mi210",
            format!("like = 'mi250'\nevery_gpu.name = 'AMD Instinct MI210'\n{hive}"),
            &[
                "published/acceptance/a2a/each GPU[src=G3] = 80",
                "published/acceptance/p2p both ways/near pair[a=0,b=3] = 65",
            ],
        ),
        ("h100", "like = 'h100'".into(), &nvidia),
        ("h200", "like = 'h100'\nevery_gpu.name = 'NVIDIA H200'".into(), &nvidia),
    ];
    for (platform, machine, floors) in platforms {
        let sandbox = with_machine(&machine);
        let plan = |flags: &str| shipped(&sandbox, "plan", &format!("--machine m.toml --json {flags}")).exits(0).json();
        let (matched, found) = (plan(""), published_figures(&plan(&format!("--platform {platform}"))));
        assert!(published_figures(&matched) == found, "{platform}");
        assert!(list(&matched["unmet"]).iter().all(|run| run["unmet"]["require"].is_null()), "{platform}");
        assert!(floors.iter().all(|floor| found.iter().any(|own| own == floor)), "{platform}: {found:#?}");
        assert!(!found.iter().any(|floor| floor.contains("near pair[a=0,b=4]")), "{platform}");
    }
}

#[test]
fn a_slow_link_or_a_lost_gpu_is_named_where_a_reader_looks_first() {
    let slow = fault("G2->G5", "factor = 0.6");
    let cut = "[[link]]\npairs = [[2, 5]]\naccess = false";
    for (change, flags, named) in [
        (&*slow, "", "G2->G5: slow in "),
        ("gpus = 7", "", "the host has 7 GPUs, and 8 are expected"),
        ("gpus = 7", "--filter 'host/memory/*' --tag quick", "the host has 7 GPUs"),
        (cut, "--tag quick", "no peer access on G2->G5, G5->G2"),
    ] {
        let sandbox = with_machine(&format!("like = 'mi300x'\n{change}"));
        let outcome = shipped(&sandbox, "run", &format!("--simulate m.toml {flags}")).exits(1);
        assert!(outcome.stdout.lines().rev().take(25).any(|line| line.contains(named)), "{}", outcome.stdout);
        assert!(sandbox.read(SUMMARY).lines().take(3).any(|line| line.contains(named)));
        assert!(sandbox.read(PAGE).lines().take(5).any(|line| line.contains(named)));
        if !flags.is_empty() {
            sandbox.run(&format!("judge {RESULTS} --filter 'host/memory/read*' --out judged")).exits(1).says(named);
            sandbox.shell(sandbox.results()["causes"][0]["rerun"].as_str().unwrap()).exits(1).says(named);
        }
    }
    shipped(&with_machine("like = 'mi300x'\nranks = 2"), "plan", "--machine m.toml").exits(0);
    shipped(&with_machine("like = 'mi300x'\ngpus = 4"), "run", "--simulate m.toml --set expected_gpus=4").exits(0);
}

#[test]
fn unknown_hardware_is_told_so_and_still_held_to_its_peaks() {
    let sandbox = with_machine("like = 'mi300x'\ncus = 80\nsimulate.bandwidth.host = 28");
    let outcome = shipped(&sandbox, "run", "--simulate m.toml --filter 'gpu/host-link/*'").exits(1);
    assert!(outcome.stdout.lines().nth(1).unwrap().starts_with("WARNING:  no platform matches"));
    assert!(sandbox.read(SUMMARY).lines().nth(2).unwrap().contains("no platform matches"));
    outcome.says("under its min of 31.50 GB/s").says("50% of the link's rated 63.0 GB/s");
}

#[test]
fn a_platform_overrides_the_suite_and_the_file_and_set_overrides_it() {
    let sandbox = Sandbox::new();
    sandbox
        .write("s/suite.toml", "[vars]\nbase = 1\nderived = '{{ base * 2 }}'")
        .write("s/t.toml", format!("[vars]\nown = 1\n{}", pairs("expect.min = '{{ derived + own }}'")))
        .write(
            "s/platforms/a.toml",
            "when = \"gpu[0].cus == 304\"\nrequire = 'gpus == 3'\nvars = { base = 10, own = 5 }",
        )
        .write("s/platforms/b.toml", "like = 'a'\nwhen = 'gpus == 2'\nvars.own = 7");
    let floor = |flags: &str| {
        let plan = sandbox.run(&format!("plan s/t.toml s/platforms --machine m.toml --json {flags}")).exits(0).json();
        plan["runs"][0]["transfers"][0]["expect"]["min"]["value"].clone()
    };
    assert_eq!([floor(""), floor("--set own=9"), floor("--set base=3")], [25.0, 29.0, 11.0]);
    let plan = |flags: &str| sandbox.run(&format!("plan s --machine m.toml {flags}"));
    plan("--platform b").exits(2).says("not of the platform `b`").says("b.toml:2:8").says("gpus = 3");
    plan("--platform c").exits(2).says("unknown platform `c`");
    sandbox.write("m.toml", "gpus = 2");
    assert_eq!([floor(""), floor("--platform a")], [27.0, 25.0], "a platform wins over the one that it is like");
    sandbox.write("s/platforms/c.toml", "when = 'gpus == 2'");
    plan("").exits(2).says("several platforms match this machine: b, c");
    sandbox.run("run s --simulate m.toml --platform b").exits(1).says("`require = \"gpus == 3\"` is false: gpus = 2");
    assert_eq!(sandbox.exceptions(), ["fail platforms/b"]);
    sandbox.write("s/platforms/b.toml", "when = 'gpu_count == 2'\nfloor = 1");
    plan("").exits(2).says("unknown key `floor`").says("unknown variable `gpu_count`");
    sandbox.write("s/platforms/b.toml", "");
    plan("").exits(2).says("this platform is empty");
}

#[test]
fn a_suite_without_platforms_says_nothing_of_them() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    assert!(!sandbox.simulate("").exits(0).stdout.contains("platform"));
    sandbox.simulate("--platform mi300x").exits(2).says("unknown platform");
}

#[test]
fn a_machine_file_changes_a_shipped_one_key_by_key() {
    let sandbox = Sandbox::with_scenario(&pairs("[[test]]\nname = 'up'\ntransfers = '1 1 (P4->D4->G4)'"));
    sandbox
        .write("m.toml", "like = 'mi300x'\ngpus = 5\n[simulate]\nnoise = '0%'\noverhead_us = 0\nbandwidth.peer = 30");
    sandbox.simulate("").exits(0);
    let rate = |id: &str| sandbox.case(id)["transfers"][0]["gb_per_s"].as_f64().unwrap().round();
    assert_eq!([rate("s/pair[a=0,b=4]"), rate("s/up")], [30.0, 56.0]);
    let last = &sandbox.results()["machine"]["gpus"][4];
    assert_eq!((&last["pci"], &last["numa"], list(&last["peers"]).len()), (&json!("0000:85:00.0"), &json!(1), 4));
    sandbox.write("h100", "gpus = 6").run("plan s.toml --machine h100").exits(0).says("31 runs");
    sandbox.run("plan s.toml --machine mi300").exits(2).says("did you mean `mi300x`");
    for (text, message) in [
        ("\nlike = 'mi3000x'", "m.toml:2:9"),
        ("like = 'h100'\n[[link]]\npairs = [[0, 8]]", "no pair of this machine's GPUs"),
        ("like = 'h100'\nevery_gpu.cores = 1", "unknown field `cores`"),
        ("format = 2\nracks = 1", "format 2"),
    ] {
        sandbox.write("m.toml", text).simulate("").exits(2).says(message);
    }
}
