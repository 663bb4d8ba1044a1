//! `--tag health`, and files that run only on request.

use crate::gpu::{hip, run_lines};
use crate::sandbox::{Sandbox, list, project};

const MACHINES: [&str; 9] =
    ["gfx942-published", "h100", "mi210", "mi250", "mi300x", "mi300x-cpx", "mi300x-guide", "mi350x", "mi355x"];

fn shipped(flags: &str) -> String {
    format!("run '{}' {flags}", project("scenarios").display())
}

#[test]
fn every_shipped_machine_is_healthy_and_survives_a_burn_in() {
    let sandbox = Sandbox::new();
    for machine in MACHINES {
        sandbox.run(&shipped(&format!("--tag health --simulate {machine}"))).exits(0);
        sandbox.run(&shipped(&format!("--tag burn-in --duration 3m --simulate {machine}"))).exits(0);
    }
}

#[test]
fn a_link_of_any_kind_at_70_percent_is_named_within_5_seconds_of_samples() {
    let sandbox = Sandbox::new();
    for (link, name) in [
        ("G2->G5", "G2->G5"),
        ("C1->G7", "C1->G7"),
        ("G0->C0", "G0->C0"),
        ("G4->G4", "The memory of G4"),
        ("C1->C1", "The memory of C1"),
        ("C0->C1", "C0->C1"),
    ] {
        sandbox.write("m.toml", format!("like = 'mi300x'\nsimulate.fault = [{{ link = '{link}', factor = 0.7 }}]"));
        sandbox.run(&shipped("--tag health --simulate m.toml")).exits(1).says(&format!("CAUSE  {name}: slow"));
    }
    let results = sandbox.results();
    let samples = list(&results["runs"]).iter().flat_map(|run| list(&run["attempts"][0]["wall_ms"]));
    assert!((100.0..5000.0).contains(&samples.map(|ms| ms.as_f64().unwrap()).sum::<f64>()));
}

#[test]
fn a_file_on_request_is_chosen_by_its_tag_its_path_or_its_id() {
    let sandbox = Sandbox::new();
    let test = "[[test]]\nname = 't'\ntransfers = '1 1 (C0->C0->C0)'";
    sandbox.write("d/usual.toml", test).write("d/rare.toml", format!("tags = ['x']\non_request = true\n{test}"));
    for (words, ids) in [
        ("d", &["usual/t"][..]),
        ("d --filter '*t'", &["usual/t"]),
        ("d --tag x", &["rare/t"]),
        ("d --filter 'rare/*'", &["rare/t"]),
        ("d d/rare.toml", &["rare/t", "usual/t"]),
    ] {
        assert_eq!(sandbox.run(&format!("plan {words} --machine m.toml --json")).exits(0).ids(), ids, "{words}");
    }
    sandbox.write("d/rare.toml", format!("on_request = 'yes'\n{test}")).run("plan d").exits(2).says("true or false");
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_gpus_that_are_busy_could_not_be_measured_and_are_never_slow() {
    let sandbox = hip();
    sandbox.write("sys/class/kfd/kfd/proc/4242/queues/0/gpuid", "200");
    let health = format!("run '{}' --filter 'health/*link*'", project("scenarios").display());
    let outcome = sandbox.run(&health).exits(3).says("could not measure, because another process is using G1");
    assert_eq!(outcome.stdout.matches("CAUSE").count(), 1, "{}", outcome.stdout);
    assert!(sandbox.exceptions().iter().all(|case| case.starts_with("error ")), "{:?}", sandbox.exceptions());

    run_lines(&sandbox, "1 1 (G0->D0->G1)", "").exits(0);
    std::fs::remove_dir_all(sandbox.path("sys/class/kfd/kfd/proc/4242")).unwrap();
    run_lines(&sandbox, "1 1 (G0->D0->G1)", "--option needs_idle_gpus=1").exits(0);
}

/// With a `tb-suite` that simulates `m.toml`, a `scontrol` that only notes its arguments, and the node's present
/// reason in the file `reason`.
fn node() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("bin/sinfo", "#!/bin/sh\ncat reason").write("reason", "none\n");
    let wrapper = format!("#!/bin/sh\nexec '{}' \"$@\" --simulate m.toml", env!("CARGO_BIN_EXE_tb-suite"));
    sandbox.write("bin/tb-suite", wrapper).write("bin/scontrol", "#!/bin/sh\necho \"scontrol $*\"");
    sandbox.write("bin/logger", "#!/bin/sh\necho \"$*\"").shell("chmod +x bin/*").exits(0);
    sandbox.set("TB_SUITE_SCENARIOS", project("scenarios")).set("TB_SUITE_REPORTS", "out").set("SLURMD_NODENAME", "n1");
    sandbox
}

fn health_check() -> String {
    format!("PATH=$PWD/bin:$PATH '{}'", project("docs/recipes/health-check").display())
}

#[test]
fn a_node_whose_hung_gpus_use_up_the_time_is_drained() {
    let sandbox = node();
    sandbox.write(
        "m.toml",
        "like = 'mi300x'\nsimulate.fault = [{ device = 'G3', kind = 'hang' }, { device = 'G5', kind = 'hang' }]",
    );
    sandbox
        .set("TB_SUITE_SECONDS", "4")
        .shell(&health_check())
        .exits(124)
        .says("State=DRAIN Reason=tb-suite: no end within 4 s");
}

#[test]
fn the_reason_of_an_operator_stays_and_our_own_is_renewed() {
    let sandbox = node();
    sandbox.write("m.toml", "like = 'mi300x'\nsimulate.fault = [{ link = 'G2->G5', factor = 0.7 }]");
    for (reason, is_replaced) in [("fan swap, ticket 7\n", false), ("tb-suite: G0->G1: slow\n", true)] {
        let outcome = sandbox.write("reason", reason).shell(&health_check()).exits(1);
        assert_eq!(outcome.stdout.contains("scontrol update"), is_replaced, "{reason}");
    }
}

#[test]
fn the_kubernetes_jobs_ask_for_no_capability() {
    for job in ["measure", "fleet"] {
        let manifest = std::fs::read_to_string(project(&format!("docs/recipes/kubernetes-{job}.yml"))).unwrap();
        assert!(!manifest.contains("capabilities:"), "{job}");
    }
}

#[test]
fn the_recipes_drain_a_slow_node_and_leave_a_busy_one_alone() {
    let (sandbox, recipes) = (node(), project("docs/recipes").display().to_string());
    let epilog = format!("PATH=$PWD/bin:$PATH SLURM_JOB_GPUS=0 '{recipes}/epilog'");
    let nhc = format!(
        "PATH=$PWD/bin:$PATH; die() {{ echo \"died: $2\"; }}; . '{recipes}/tb_suite.nhc'; check_tb_suite '{recipes}/health-check'"
    );

    sandbox.write("m.toml", "like = 'mi300x'");
    assert_eq!([&epilog, &nhc].map(|script| sandbox.shell(script).exits(0).stdout), ["", ""]);
    sandbox.write("m.toml", "like = 'mi300x'\nsimulate.fault = [{ link = 'G2->G5', factor = 0.7 }]");
    sandbox.shell(&epilog).exits(0).says("scontrol update NodeName=n1 State=DRAIN Reason=tb-suite: G2->G5: slow");
    assert!(!sandbox.shell(&nhc).exits(1).says("died: tb-suite: G2->G5: slow").stdout.contains("scontrol"));

    let busy = serde_json::json!({ "fault": { "kind": "busy" } });
    for status in [3, 124] {
        sandbox.write("out/results.json", busy.to_string()).write("bin/tb-suite", format!("#!/bin/sh\nexit {status}"));
        assert!(!sandbox.shell(&epilog).exits(0).says("gave no verdict").stdout.contains("scontrol"));
    }
}
