//! The compact syntax, against our own conformance cases and against TransferBench's.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, list, project};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    line: String,
    ranks: Option<u32>,
    dialect: Option<String>,
    gives: Option<Vec<String>>,
    error: Option<String>,
    at: Option<String>,
}

fn route(transfer: &Value) -> String {
    let side = |key: &str| {
        Some(list(&transfer[key]).iter().map(|name| name.as_str().unwrap()).collect::<String>())
            .filter(|side| !side.is_empty())
    };
    let [srcs, dsts] = ["srcs", "dsts"].map(|key| side(key).unwrap_or("N".to_owned()));
    format!("{srcs}->{}->{dsts}", transfer["exe"].as_str().unwrap())
}

fn spelled(transfer: &Value) -> String {
    let name = match transfer.get("pong") {
        Some(pong) => format!("({})+{}({})", route(transfer), transfer["laps"], route(pong)),
        None => route(transfer),
    };
    format!("{name} {} {}", transfer["subexecs"], transfer["bytes"])
}

fn planned(plan: &Value) -> Vec<Value> {
    list(&plan["runs"]).iter().flat_map(|run| list(&run["transfers"]).to_vec()).collect()
}

#[test]
fn conformance_cases_hold() {
    #[derive(Deserialize)]
    struct Cases {
        case: Vec<Case>,
    }
    let (sandbox, text) = (Sandbox::new(), std::fs::read_to_string(project("grammar/cases.toml")).unwrap());
    for case in toml::from_str::<Cases>(&text).unwrap().case {
        let devices = "numa_nodes = 2\ngpus = 3\nxccs = 2\ndma_engines = 2\nnics = 3\nstorage = 2";
        sandbox.write("m.toml", format!("{devices}\nranks = {}", case.ranks.unwrap_or(1))).write("c.cfg", &case.line);
        let outcome = sandbox.run(&format!(
            "plan c.cfg --machine m.toml --json --size 4096 --dialect {}",
            case.dialect.as_deref().unwrap_or("1.72")
        ));
        if let Some(gives) = case.gives {
            let plan = outcome.exits(if gives.is_empty() { 2 } else { 0 }).json();
            assert_eq!(planned(&plan).iter().map(spelled).collect::<Vec<_>>(), gives, "{}", case.line);
            continue;
        }
        let stderr = outcome.exits(2).says(&case.error.unwrap()).says("c.cfg:1:").says("help:").stderr;
        let lines: Vec<&str> = stderr.lines().collect();
        let marks = lines.iter().position(|line| line.trim_end().ends_with('^')).unwrap();
        let marked: String = lines[marks - 1]
            .chars()
            .zip(lines[marks].chars())
            .filter(|(_, mark)| *mark == '^')
            .map(|(text, _)| text)
            .collect();
        assert_eq!(Some(marked), case.at, "{stderr}");
    }
}

/// What becomes of each line that TransferBench reads by accident: what was plainly meant, or a refusal.
fn instead_of_quirk(line: &str) -> Option<Vec<&'static str>> {
    match line.trim() {
        "(1 4 G0 G0 G1)" => Some(vec!["G0->G0->G1 4 268435456"]),
        "-1 (G0->G0->G1 4 1.5M)" => Some(vec!["G0->G0->G1 4 1572864"]),
        "-1 (G0->G0->G1 4 16MB)" => Some(vec!["G0->G0->G1 4 16777216"]),
        "-1 (G0->G0->G1 4 1M)" => Some(vec!["G0->G0->G1 4 1048576"]),
        "1 4 (P*->G0->G0)" => Some(vec![
            "P0->G0->G0 4 268435456",
            "P1->G0->G0 4 268435456",
            "P2->G0->G0 4 268435456",
            "P3->G0->G0 4 268435456",
        ]),
        _ => None,
    }
}

#[test]
#[ignore = "needs ../shared"]
fn transferbench_cases_hold() {
    let cases: Vec<Value> =
        serde_json::from_slice(&std::fs::read(project("../shared/legacy/syntax-cases.json")).unwrap()).unwrap();
    let sandbox = Sandbox::new();
    for case in &cases {
        let line = case["line"].as_str().unwrap();
        let outcome = sandbox
            .write("m.json", case["topology"].to_string())
            .write("c.cfg", line)
            .run("plan c.cfg --machine m.json --json");
        match (case.get("quirk").map(|_| instead_of_quirk(line)), case.get("expect")) {
            (Some(Some(meant)), _) => {
                assert_eq!(planned(&outcome.exits(0).json()).iter().map(spelled).collect::<Vec<_>>(), meant)
            }
            (Some(None), _) | (None, None) => drop(outcome.exits(2).says("c.cfg:1:")),
            (None, Some(expected)) => {
                let mut expected = list(expected).to_vec();
                let unsized_copies =
                    expected.iter_mut().filter(|transfer| transfer["bytes"] == 0 && transfer.get("pong").is_none());
                unsized_copies.for_each(|transfer| transfer["bytes"] = json!(256 << 20));
                let mut found = planned(&outcome.exits(if expected.is_empty() { 2 } else { 0 }).json());
                // TransferBench's lines have no limits, and ours may have the general floor.
                for limits in found.iter_mut().filter_map(|transfer| transfer.as_object_mut()?.remove("expect")) {
                    assert_eq!(limits["is_general"], true, "{line}");
                }
                assert_eq!(found, expected, "{line}");
            }
        }
    }
    assert!(cases.len() >= 80);
}

#[test]
#[ignore = "needs ../shared"]
fn published_files_are_read_or_refused_with_their_line() {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", "numa_nodes = 2\ngpus = 8\nnics = 8");
    let plan = |name: &str| {
        sandbox.run(&format!(
            "plan '{}' --machine m.toml --json",
            project("../shared/field/real-configs").join(name).display()
        ))
    };
    for (name, runs) in
        [("azure-transferbench.cfg", 2), ("example-v1.52.cfg", 6), ("basic-p2p.cfg", 6), ("advanced-mixed.cfg", 5)]
    {
        assert_eq!(plan(name).exits(0).ids().len(), runs, "{name}");
    }
    assert!(plan("azure-transferbench.cfg").ids()[0].starts_with("azure-transferbench/Host -> GPU"));
    let advanced = project("../shared/field/real-configs/advanced-mixed.cfg");
    sandbox
        .write("three.toml", "gpus = 3")
        .run(&format!("plan '{}' --machine three.toml", advanced.display()))
        .exits(2);
    sandbox.run(&format!("run '{}' --simulate m.toml", advanced.with_file_name("basic-p2p.cfg").display())).exits(0);
    assert!(sandbox.junit().iter().any(|(name, _)| name.contains("\"Memset\" benchmark")));
    plan("example-rdma-draft.cfg").says("two NICs are `N0.1`");
    for sweep in ["transferbench_singlenode_config.json", "transferbench_multinode_config.json"] {
        plan(sweep).exits(2).says("is neither");
    }
    for (name, line) in [
        ("example-rdma-draft.cfg", 8),
        ("all_rdma_connectins_dell.cfg", 1),
        ("all_rdma_connections.cfg", 1),
        ("rccl-early-example.cfg", 4),
    ] {
        plan(name).exits(2).says(&format!("{name}:{line}:"));
    }
}

#[test]
fn a_template_follows_its_axis_however_it_names_it() {
    for exe in ["G{{ end[1:] }}", "{% set end = end %}{{ end }}", "{% with end = end %}{{ end }}{% endwith %}"] {
        let test =
            format!("[[test]]\nname = 't'\nsweep.end = ['G0', 'G2']\ntransfers = [{{ src = 'G0', exe = '{exe}' }}]");
        let plan = Sandbox::with_scenario(&test).run("plan s.toml --machine m.toml --json").exits(0).json();
        assert_eq!([0, 1].map(|run| plan["runs"][run]["transfers"][0]["exe"].clone()), ["G0", "G2"], "{exe}");
    }
}
