//! What scenarios plan to, and how cases are named and chosen.

use rustix::process::{Pid, Signal};
use serde_json::json;

use crate::sandbox::{Outcome, SIMULATE, Sandbox, list, pairs, project, wait_until};

const PLAN: &str = "plan s.toml --machine m.toml --json";
const NO_PEERS: &str = "gpus = [{ arch = 'sm_89', peers = [{ gpu = 1, hops = 1, access = false }] }, {}]";
const COPY: &str = "transfers = '1 1 (C0->C0->C0)'";

fn ids_of_sweep(sweep: &str) -> Vec<String> {
    let ids = Sandbox::with_scenario(&format!("[[test]]\nname = 't'\n{COPY}\n{sweep}")).run(PLAN).exits(0).ids();
    ids.iter().map(|id| id["s/t[".len()..id.len() - 1].to_owned()).collect()
}

#[test]
fn axes_expand_in_the_order_written() {
    assert_eq!(
        ids_of_sweep("sweep = { z = [2, 1], a = ['x', true] }"),
        ["z=2,a=x", "z=2,a=true", "z=1,a=x", "z=1,a=true"]
    );
    assert_eq!(
        ids_of_sweep("sweep = { a = '{{ range(gpus) }}', b = '{{ range(a) }}' }"),
        ["a=1,b=0", "a=2,b=0", "a=2,b=1"]
    );
    assert_eq!(ids_of_sweep("sweep.n = { from = 1, to = '{{ gpus + 4 }}', step = 3 }"), ["n=1", "n=4", "n=7"]);
    assert_eq!(ids_of_sweep("sweep.n = '{{ range(5, 0, -2) }}'"), ["n=5", "n=3", "n=1"]);
    assert_eq!(ids_of_sweep("sweep.s = { from = '512K', to = '2M', times = 2 }"), ["s=512K", "s=1M", "s=2M"]);
    assert_eq!(ids_of_sweep("sweep.s = ['1024K', '1.5 MiB', '4K']\nwhere = 's | bytes > 4096'"), ["s=1M", "s=1536K"]);
    assert_eq!(
        ids_of_sweep("sweep.k = [{ name = 'big', n = 9 }, { name = 'small', n = 1 }]\nwhere = 'k.n > 5'"),
        ["k=big"]
    );
}

#[test]
fn structured_transfers_run_together_and_share_the_default_shape() {
    let each = "each = { b = '{{ range(1, gpus) }}' }\nsrc = 'F0'\nexe = 'G0'\ndst = ['F{{ b }}', 'C0']";
    let scenario = format!(
        "[[test]]\nname = 't'\nsize = '1M'\n[[test.transfers]]\n{each}\n[[test.transfers]]\nsrc = 'G1'\nexe = 'G1'\nsubexecs = 3\nsize = '8K'"
    );
    let run = Sandbox::with_scenario(&scenario).run(PLAN).exits(0).json()["runs"][0].clone();
    let fan_out = |to| json!({ "srcs": ["F0"], "exe": "G0", "dsts": [to, "C0"], "subexecs": 152, "bytes": 1 << 20, "default_shape": true });
    assert_eq!(
        run["transfers"],
        json!([fan_out("F1"), fan_out("F2"), { "srcs": ["G1"], "exe": "G1", "dsts": [], "subexecs": 3, "bytes": 8192 }])
    );
    assert_eq!(run["memory"], (6 << 20) + 8192);
}

#[test]
fn later_layers_win_and_tables_merge_key_by_key() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "d/suite.toml",
        "[vars]\nfloor = 1\ncap = 90\n[defaults]\nsize = '2M'\noptions.num_warmups = 1\nexpect.max = '{{ cap }}'",
    );
    let file = format!(
        "[vars]\nfloor = '{{{{ floor + 1 }}}}'\n[defaults]\nexpect.min = '{{{{ floor }}}} GB/s'\n[[test]]\nname = 't'\n{COPY}\noptions.byte_offset = 4"
    );
    sandbox.write("d/sub/f.toml", file);
    let plan = |flags: &str| {
        sandbox.run(&format!("plan d --machine m.toml --json --size 8M {flags}")).exits(0).json()["runs"][0].clone()
    };
    let (run, changed) = (plan(""), plan("--set floor=7.5 --option BYTE_OFFSET=8"));
    assert_eq!((&run["id"], &run["options"]), (&json!("sub/f/t"), &json!({ "byte_offset": 4, "num_warmups": 1 })));
    let limits =
        json!({ "min": { "value": 2.0, "at": "d/sub/f.toml:4" }, "max": { "value": 90.0, "at": "d/suite.toml:7" } });
    assert_eq!((&run["transfers"][0]["bytes"], &run["transfers"][0]["expect"]), (&json!(2 << 20), &limits));
    assert_eq!(
        (&changed["transfers"][0]["expect"]["min"]["value"], &changed["options"]["byte_offset"]),
        (&json!(7.5), &json!(8))
    );
}

#[test]
fn the_environment_sets_options_only_when_asked_to() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.set("GFX_UNROLL", "2");
    assert_eq!(sandbox.run(PLAN).json()["runs"][0].get("options"), None);
    assert_eq!(sandbox.run(&format!("{PLAN} --env-options")).json()["runs"][0]["options"], json!({ "gfx_unroll": 2 }));
    sandbox.set("GFX_UNROLL", "two").run(&format!("{PLAN} --env-options")).exits(2).says("GFX_UNROLL");
}

#[test]
fn templates_see_the_machine() {
    let facts = "{{ [numa_nodes, cores, gpus, gpu[1].arch, gpu[1].numa, link(0, 1).class, link('C0', 'G1').peak, link(1, 1).peak is defined] }}";
    let sandbox = Sandbox::with_scenario(&format!("[[test]]\nname = 't'\n{COPY}\nsweep.f = [\"{facts}\"]"));
    sandbox.write("m.toml", "numa_nodes = 2\ngpus = [{}, { arch = 'gfx950', numa = 1, host_peak = 63 }]");
    assert_eq!(sandbox.run(PLAN).exits(0).ids(), ["s/t[f=2-32-2-gfx950-1-peer-63.0-false]"]);
}

#[test]
fn ids_do_not_depend_on_how_a_file_is_reached() {
    let (sandbox, test) = (Sandbox::new(), format!("[[test]]\nname = 't'\n{COPY}"));
    sandbox
        .write("d/suite.toml", "")
        .write("d/b/x.TOML", &test)
        .write("d/a.cfg", "##  My  label\n1 1 c0 c0 c0\n\n01 1 C0:C0:N\n1 1 (C0->C0->N0)");
    sandbox
        .write("d/presets/p.toml", &test)
        .write("d/machines/m.toml", "gpus = 1")
        .write("d/notes.txt", "prose")
        .write("loose/y.toml", &test);
    let ids = |paths: &str| sandbox.run(&format!("plan {paths} --machine m.toml --json")).exits(0).ids();
    assert_eq!(ids("d"), ["a/My label", "a/1 1 (C0->C0->N)", "a/1 1 (C0->C0->N) #2", "b/x/t"]);
    assert_eq!(ids("./d/b/../b/x.TOML d/b d/suite.toml"), ["b/x/t"]);
    assert_eq!(ids("d/presets loose"), ["presets/p/t", "y/t"]);
}

#[test]
fn filters_and_tags_add_up() {
    let sandbox = Sandbox::with_scenario(&format!(
        "tags = ['all']\n{}[[test]]\nname = 'host'\ntags = ['quick']\n{COPY}",
        pairs("")
    ));
    let ids = |flags: &str| sandbox.run(&format!("{PLAN} {flags}")).exits(0).ids();
    assert_eq!(ids("--filter 's/pair[a=0,b=1]' --filter '*h?st'"), ["s/pair[a=0,b=1]", "s/host"]);
    assert_eq!(ids("--tag quick"), ["s/host"]);
    assert_eq!(ids("--tag quick --tag all").len(), 7);
    assert_eq!(ids("--tag all --filter '*b=2]'"), ["s/pair[a=0,b=2]", "s/pair[a=1,b=2]"]);
    assert_eq!(ids("--cpu-only"), ["s/host"]);
}

#[test]
fn files_mean_the_same_however_they_were_saved() {
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect::<Vec<u8>>()
    };
    let sandbox = Sandbox::new();
    for (name, text) in
        [("s.toml", pairs("expect.min = 40")), ("s.cfg", "## Größe\n1 4 (G0->G0->G1)\n-1 (C0 C0 N 1 4K)\n".to_owned())]
    {
        let plan = |contents: &[u8]| {
            sandbox.write(name, contents).run(&format!("plan {name} --machine m.toml --json")).exits(0).stdout
        };
        let (clean, windows) = (plan(text.as_bytes()), text.replace('\n', "\r\n"));
        for saved in [
            windows.clone().into_bytes(),
            format!("\u{feff}{text}").into_bytes(),
            utf16(&windows, u16::to_le_bytes),
            utf16(&text, u16::to_be_bytes),
        ] {
            assert_eq!(plan(&saved), clean);
        }
    }
    sandbox
        .write("s.cfg", b"1 1 (C0 C0 N)\n## Gr\xf6\xdfe")
        .run("plan s.cfg --machine m.toml")
        .exits(2)
        .says("s.cfg:2:6")
        .says("UTF-8");
}

#[test]
fn this_machine_can_be_planned_for_from_its_own_description() {
    let sandbox = Sandbox::new();
    let (machine, suite) = (sandbox.run("machine --json").exits(0), project("scenarios"));
    assert!(list(&machine.json()["numa_nodes"]).iter().any(|node| node["cores"].as_u64() > Some(0)));
    sandbox.write("m.json", &machine.stdout).run("machine").exits(0).says("C0  NUMA node");
    let plan =
        |flags: &str| sandbox.run(&format!("plan '{}' {flags}", suite.display())).exits(0).says("memory needed").stdout;
    assert_eq!(plan("--machine m.json"), plan(""));
}

#[test]
fn the_starter_suite_adapts_to_the_machine() {
    let sandbox = Sandbox::new();
    let machines = [
        ("gpus = 0", [9, 0]),
        ("gpus = 1", [34, 460]),
        (NO_PEERS, [47, 460]),
        ("gpus = 8\nnuma_nodes = 2", [363, 501]),
    ];
    for (machine, runs) in machines {
        let command = format!("run '{}' --simulate m.toml --deny unchecked", project("scenarios").display());
        sandbox.write("m.toml", machine).run(&command).exits(0).says("no platform matches");
        let results = sandbox.results();
        let measured = list(&results["runs"]).iter().filter(|run| run["verdict"] == "pass");
        let (calls, others): (Vec<_>, Vec<_>) =
            measured.partition(|run| run["id"].as_str().unwrap().starts_with("runtime/"));
        assert_eq!([others.len(), calls.len()], runs, "{machine}");
    }
}

#[test]
fn a_size_of_0_sweeps_the_transfers_that_name_none() {
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", "## swept\n1 1 (C0->C0->N)\n## fixed\n-1 (C0->C0->N 1 4K)");
    let ids = |flags: &str| sandbox.run(&format!("plan s.cfg --machine m.toml --json --size 0 {flags}")).exits(0).ids();
    assert_eq!(ids("")[19..], ["s/swept[bytes=512M]", "s/fixed"]);
    let thirds = ["s/swept[bytes=1K]", "s/swept[bytes=1364]", "s/swept[bytes=1704]", "s/swept[bytes=2044]", "s/fixed"];
    assert_eq!(ids("--option sweep_max_pow2=10 --option sampling_factor=3"), thirds);
}

#[test]
fn a_plan_printed_as_cfg_lines_plans_the_same_transfers() {
    let sandbox = Sandbox::with_scenario(
        &(pairs("") + "[[test]]\nname = 'p'\ntransfers = '2 3 (N G0 F1)+5(N G1 F0) (C* G0.1 N)'"),
    );
    sandbox.write("c.cfg", sandbox.run("plan s.toml --machine m.toml --cfg").exits(0).stdout);
    let transfers = |file: &str| {
        let plan = sandbox.run(&format!("plan {file} --machine m.toml --json")).exits(0).json();
        list(&plan["runs"]).iter().map(|run| run["transfers"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(transfers("c.cfg"), transfers("s.toml"));
}

/// Sends `signal` once the process has spent half a second of CPU time, by when it is planning.
fn interrupt_planning(sandbox: &Sandbox, arguments: &str, signal: Signal) -> Outcome {
    let mut child = sandbox.start(arguments);
    wait_until("it is busy", || {
        assert_eq!(child.try_wait().unwrap(), None);
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
        let user_ticks = stat.rsplit_once(") ").unwrap().1.split(' ').nth(11).unwrap();
        user_ticks.parse::<u64>().unwrap() >= rustix::param::clock_ticks_per_second() / 2
    });
    rustix::process::kill_process(Pid::from_child(&child), signal).unwrap();
    wait_until("it has ended", || child.try_wait().unwrap().is_some());
    Outcome::of(child)
}

#[test]
fn a_signal_ends_the_planning_of_run_and_judge_and_leaves_red_reports() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.simulate("--out before").exits(0);
    // Each test is within every limit, and together they would plan for longer than `wait_until` waits.
    let slow = |number| {
        format!(
            "[[test]]\nname = 't{number}'\nsweep.p = '{{{{ range(20) }}}}'\n[[test.transfers]]\n\
             each = {{ a = '{{{{ range(1000) }}}}', b = '{{{{ range(1000) }}}}' }}\n\
             where = 'a + b + p == p'\nsrc = 'G0'\nexe = 'G0'\n"
        )
    };
    sandbox.write("s.toml", (0..100).map(slow).collect::<String>());
    for command in [SIMULATE, "judge before/results.json --scenarios s.toml"] {
        for signal in [Signal::INT, Signal::TERM] {
            interrupt_planning(&sandbox, command, signal).exits(130).says("stopped by a signal");
            sandbox.assert_reports_incomplete();
        }
    }
}

#[test]
fn a_signal_ends_the_planning_of_a_rank() {
    // Left alone, it would exit 1 at the limit on transfers.
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", "1 1 (G*G*G*G*->G*->G*G*G*G*)\n".repeat(1000));
    sandbox.set("PMI_RANK", "0").set("PMI_SIZE", "1");
    for signal in [Signal::INT, Signal::TERM] {
        interrupt_planning(&sandbox, "legacy --simulate m.toml s.cfg", signal).exits(130);
    }
}
