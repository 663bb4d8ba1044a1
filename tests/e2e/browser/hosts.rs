//! The pages of many hosts, and of many nights.

use super::report;
use crate::history::made_up::{MadeUp, PLAIN, started};
use crate::page::NAME;
use crate::sandbox::{RESULTS, Sandbox, fault, list, pairs, project};
use crate::signoff::{AGAINST, Lab, slow_dma_on_mi300x};

/// Of 1,000 hosts, `n617` has a slow link and the one whose name is markup did not finish. Most are copies of `n1`.
pub fn fleet(sandbox: &Sandbox) {
    sandbox.write("s.toml", pairs(""));
    for (host, faults) in [("n1", String::new()), ("n617", fault("G0->G1", "factor = 0.7"))] {
        sandbox.write("m.toml", format!("name = '{host}'\ngpus = 2\n[simulate]\n{faults}"));
        sandbox.simulate(&format!("--out 'rack #1/{host}'")).exits(0);
    }
    let healthy = sandbox.read("rack #1/n1/results.json");
    for number in (2..=1000).filter(|number| *number != 617) {
        sandbox.write(&format!("rack #1/n{number}/results.json"), healthy.replace("\"n1\"", &format!("\"n{number}\"")));
    }
    sandbox.edit_json("rack #1/n2/results.json", |results| {
        (results["host"], results["complete"]) = (NAME.into(), false.into());
    });
    report(sandbox, "fleet", "fleet 'rack #1'", 1);
}

/// Of 60 hosts, more are slow than get a card, and the last by name corrupts data.
pub fn sick_fleet(sandbox: &Sandbox) {
    let kinds = [("factor = 1", 38), ("factor = 0.8", 20), ("factor = 0.6", 1), ("kind = 'corrupt'", 1)];
    sandbox.write("s.toml", pairs(""));
    for ((how, count), letter) in kinds.into_iter().zip(["a", "b", "y", "z"]) {
        sandbox.write("m.toml", format!("name = 'NAME'\ngpus = 2\n{}", fault("G0->G1", how))).simulate("");
        for host in (0..count).map(|number| format!("{letter}{number}")) {
            sandbox.write(
                &format!("sick/{host}/results.json"),
                sandbox.read(RESULTS).replace("\"NAME\"", &format!("\"{host}\"")),
            );
        }
    }
    report(sandbox, "sick-fleet", "fleet sick", 1);
}

/// ROCm is updated on the 41st of 60 nights, to a version whose name is markup. It slows DMA, and one link of `n1` drifts.
pub fn history(sandbox: &Sandbox) {
    let own = crate::history::sandbox();
    own.make_up(MadeUp { hosts: 3, noise: 0.005, ..PLAIN }, &|host, night, case| match case {
        "s/pair[exe=G,a=0,b=1]" if host == 1 => 1.0 - night as f64 / 1500.0,
        _ if case.contains("exe=D") && night >= 40 => 0.94,
        _ => 1.0,
    });
    let [old, new] = ["7.1", NAME].map(|rocm| serde_json::json!({ "rocm": rocm }));
    own.sql(&format!("UPDATE software SET json = '{old}'; INSERT INTO software VALUES (2, '{new}')"));
    own.sql(&format!("UPDATE results SET software_id = 2 WHERE started >= '{}'", started(40)));
    std::fs::rename(own.path("h.db"), sandbox.path("h.db")).unwrap();
    report(sandbox, "history", "history report --db h.db", 1);
}

/// Of three hosts, all lose a tenth in `shared`, which is then accepted on two. `n1` loses 5.6% in `alone`, and the
/// latency of `n2` rises. `n0` has one bad night in `steady`, and its last two nights in `late` are at 60%.
pub fn eventful_history(sandbox: &Sandbox) {
    let test = |name: &str, transfers: &str| format!("[[test]]\nname = '{name}'\ntransfers = '{transfers}'\n");
    let link = |(at, name)| test(name, &format!("1 8 (G{at}->G{at}->G7)"));
    let links: String = ["shared", "alone", "steady", "late"].into_iter().enumerate().map(link).collect();
    let many: String = (0..44).map(|at| format!("(G{0}->D{0}->G{1})", at / 6, (at / 6 + at % 6 + 1) % 8)).collect();
    sandbox
        .write("s.toml", links + &test("lap", "1 1 (N->G4->G5)+9(N->G5->G4)") + &test("many", &format!("44 1 {many}")));
    sandbox.write("m.toml", "gpus = 8").simulate("").exits(0);
    sandbox.run(&format!("history add {RESULTS} --db template.db")).exits(0);
    let factor = |host: usize, night: usize, case: &str| match (case, host, night) {
        ("s/shared", _, 10..) => 0.9,
        ("s/alone", 1, 20..) => 0.944,
        ("s/lap", 2, 30..) => 1.25,
        ("s/steady", 0, 15) => 0.69,
        ("s/late", 0, 38..) => 0.6,
        _ => 1.0,
    };
    let nights = MadeUp { hosts: 3, nights: 40, noise: 0.002, ..PLAIN };
    nights.write(&sandbox.path("template.db"), &sandbox.path("events.db"), &factor).unwrap();
    report(sandbox, "unaccepted", "history report --db events.db", 1);
    let found: serde_json::Value = serde_json::from_str(&sandbox.read("unaccepted/history.json")).unwrap();
    let shared = list(&found["changes"]).iter().find(|change| change["cases"][0] == "s/shared").unwrap();
    for host in ["n0", "n1"] {
        sandbox.run(&format!("history accept {} --db events.db --host {host} --reason cables", shared["id"])).exits(0);
    }
    report(sandbox, "events", "history report --db events.db", 1);
    report(sandbox, "since", "history report --db events.db --since 2026-02-05", 0);
}

/// DMA is a tenth slower on MI300X, and a third model, whose name is markup, has no results.
pub fn signoff(sandbox: &Sandbox) {
    let lab = Lab::new();
    lab.measure(AGAINST, slow_dma_on_mi300x);
    std::fs::rename(lab.0.path("lab"), sandbox.path("lab")).unwrap();
    report(sandbox, "signoff", &format!("signoff lab --models 'mi300x,mi355x,{NAME}'"), 1);
}

/// One NIC is slow among 16 hosts under two switches, and among 1,024 that measure only writes of host memory.
pub fn clusters(sandbox: &Sandbox) {
    let machine = |hosts: &str, nic: &str| {
        format!("like = 'mi300x'\nhosts = '{hosts}'\nsimulate.fault = [{{ device = '{nic}', factor = 0.7 }}]")
    };
    let run = format!("run '{}' --simulate m.toml", project("scenarios/cluster").display());
    sandbox.write("topology.conf", "SwitchName=leaf1 Nodes=gpu[09-16]\nSwitchName=leaf2 Nodes=gpu[01-08]");
    sandbox.write("m.toml", machine("gpu[01-16]", "R5I3"));
    report(sandbox, "cluster-16", &format!("{run} --topology topology.conf --verbose"), 1);
    sandbox.write("m.toml", machine("n[0001-1024]", "R616I3"));
    sandbox.run(&format!("{run} --filter 'cluster/nics/write*' --out cluster-1024")).exits(1);
}
