//! Makes the pages that the tests in `tests/page` use in a real browser.

use itertools::Itertools;

use crate::history::made_up::{MadeUp, PLAIN, started};
use crate::page::NAME;
use crate::sandbox::{Sandbox, fault, pairs, project};
use crate::signoff::{AGAINST, Lab, slow_dma_on_mi300x};

const SIZES: &str = "sweep.size = ['1M', '4M', '16M', '64M']\nsize = '{{ size }}'";

fn test(name: &str, transfers: &str, rest: &str) -> String {
    format!("[[test]]\nname = '{name}'\ntransfers = '{transfers}'\n{rest}\n")
}

/// `G2->G5` has lost half of its speed since the baseline, the memory of `G3` corrupts data, and ROCm is newer.
fn red(sandbox: &Sandbox) {
    let all_to_all = (0..6).permutations(2).map(|ends| format!("(G{0}->G{0}->G{1})", ends[0], ends[1])).join(" ");
    let tests = [
        pairs(&format!(
            "expect = {{ min = 40, source = '{NAME}' }}\ncheck = {{ name = 'sum', stat = 'sum', min = 1 }}"
        )),
        test("all", &format!("30 8 {all_to_all}"), SIZES),
        test("dma", "1 1 (G2->D2->G5)", ""),
        test("pull", "1 8 (G2->G5->G5)", ""),
        test("relay", "1 8 (G2->G0->G5)", ""),
        test("curve", "1 8 (G2->G2->G5)", &format!("{SIZES}\nexpect.min = 40")),
        test(NAME, "2 8 (G0->G0->G1) (G1->G1->G0)", SIZES),
        test("tight", "1 8 (G0->G0->G4)", "expect.min = 47.5"),
        test("lap", "1 1 (N->G2->G5)+9(N->G5->G2)", ""),
        test("memory", "1 8 (G3->G3->G3)", ""),
        test("never", "1 1 (C0->C0->C0)", "when = 'gpus > 9'"),
    ];
    let machine = |rocm: &str, faults: &str| format!("gpus = 6\nsoftware.rocm = '{rocm}'\n[simulate]\n{faults}");
    sandbox.write("s.toml", tests.concat()).write("m.toml", machine("7.1", "")).record();
    let faults = fault("G2->G5", "factor = 0.5") + &fault("G3->G3", "kind = 'corrupt'");
    sandbox.write("m.toml", machine("7.2", &faults));
    sandbox.simulate(&format!("--baseline base.json --label '{NAME}' --out red")).exits(1);
}

/// Of the links between 12 GPUs, `G1->G2` is waived and `G1->G11` is slow in its first attempt.
fn green(sandbox: &Sandbox) {
    let faults = fault("G1->G2", "factor = 0.5") + &fault("G1->G11", "factor = 0.8\nattempts = [1]");
    let waiver = "[[waiver]]\nlink = 'G1->G2'\nmin = 20\nuntil = 2999-12-31\nreason = 'cable on order'";
    sandbox.write("waived/s.toml", pairs("expect.min = 40")).write("waived/suite.toml", waiver);
    sandbox.write("m.toml", format!("gpus = 12\n[simulate]\nnoise = '0.5%'\n{faults}"));
    sandbox.run("run waived/s.toml --simulate m.toml --retries 1 --out green").exits(0);
}

/// Against the reference, DMA to the host has lost a fifth, kernels that push to a peer have gained, and ROCm is newer.
fn paired(sandbox: &Sandbox) {
    let each_gpu = "sweep.g = '{{ range(gpus) }}'";
    let tests = [
        pairs(""),
        test("down", "1 1 (G{{ g }}->D{{ g }}->C0)", &format!("{each_gpu}\n{SIZES}")),
        test("memory", "1 8 (G{{ g }}->G{{ g }}->G{{ g }})", each_gpu),
    ];
    let machine = |rocm: &str, rates: &str| {
        format!("gpus = 4\nsoftware.rocm = '''{rocm}'''\n[simulate]\nnoise = '0.2%'\nrate = [{rates}]")
    };
    let rates = "{ class = 'host', factor = 0.8 }, { class = 'peer', factor = 1.1 }";
    sandbox.write("s.toml", tests.concat()).write("old.toml", machine(NAME, "")).write("m.toml", machine("7.2", rates));
    sandbox.simulate("--against simulate=old.toml --out paired").exits(1);
}

/// `G1` fades and throttles from half-time, and data is corrupt once, at three quarters.
fn burn_in(sandbox: &Sandbox) {
    let ring = test(NAME, "3 8 (G0->G0->G1) (G1->G1->G2) (G2->G2->G0)", "options.num_iterations = -20");
    let faults = "{ device = 'G1', after = '30m', fade = '20%', celsius = 101 }, { link = 'G2->G0', at = '45m', kind = 'corrupt' }";
    sandbox.write("s.toml", ring).machine(&format!("noise = '0.5%'\nfault = [{faults}]"));
    sandbox.simulate("--duration 1h --out burn-in").exits(1);
}

/// One run stopped after two of its six cases, and another never began.
fn incomplete(sandbox: &Sandbox) {
    sandbox.write("s.toml", pairs("expect.min = 40")).machine("").simulate("--out whole").exits(0);
    sandbox.edit_json("whole/results.json", |results| {
        (results["complete"], results["stopped"]) = (false.into(), "interrupted".into());
        (2..6).for_each(|run| results["runs"][run]["attempts"] = serde_json::json!([]));
    });
    sandbox.run("judge whole/results.json --out stopped").exits(3);
    sandbox.write("s.toml", NAME).simulate("--out refused").exits(2);
}

/// Of 1,000 hosts, `n617` has a slow link and the one whose name is markup did not finish. Most are copies of `n1`.
fn fleet(sandbox: &Sandbox) {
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
    sandbox.run("fleet 'rack #1' --out fleet").exits(1);
}

/// ROCm is updated on the 41st of 60 nights, to a version whose name is markup. It slows DMA, and one link of `n1` drifts.
fn history(sandbox: &Sandbox) {
    let own = crate::history::sandbox();
    own.make_up(MadeUp { hosts: 3, noise: 0.005, ..PLAIN }, &|host, night, case| match case {
        "s/pair[exe=G,a=0,b=1]" if host == 1 => 1.0 - night as f64 / 1500.0,
        _ if case.contains("exe=D") && night >= 40 => 0.94,
        _ => 1.0,
    });
    let [old, new] = ["7.1", NAME].map(|rocm| serde_json::json!({ "rocm": rocm }));
    own.sql(&format!("UPDATE software SET json = '{old}'; INSERT INTO software VALUES (2, '{new}')"));
    own.sql(&format!("UPDATE results SET software_id = 2 WHERE started >= '{}'", started(40)));
    own.run(&format!("history report --db h.db --out '{}'", sandbox.path("history").display())).exits(1);
}

/// DMA is a tenth slower on MI300X, and a third model, whose name is markup, has no results.
fn signoff(sandbox: &Sandbox) {
    let lab = Lab::new();
    lab.measure(AGAINST, slow_dma_on_mi300x);
    std::fs::rename(lab.0.path("lab"), sandbox.path("lab")).unwrap();
    sandbox.run(&format!("signoff lab --models 'mi300x,mi355x,{NAME}' --out signoff")).exits(1);
}

/// One NIC is slow among 16 hosts under two switches, and among 1,024 that measure only writes of host memory.
fn clusters(sandbox: &Sandbox) {
    let machine = |hosts: &str, nic: &str| {
        format!("like = 'mi300x'\nhosts = '{hosts}'\nsimulate.fault = [{{ device = '{nic}', factor = 0.7 }}]")
    };
    let run = format!("run '{}' --simulate m.toml", project("scenarios/cluster").display());
    sandbox.write("topology.conf", "SwitchName=leaf1 Nodes=gpu[09-16]\nSwitchName=leaf2 Nodes=gpu[01-08]");
    sandbox.write("m.toml", machine("gpu[01-16]", "R5I3"));
    sandbox.run(&format!("{run} --topology topology.conf --out cluster-16")).exits(1);
    sandbox.write("m.toml", machine("n[0001-1024]", "R616I3"));
    sandbox.run(&format!("{run} --filter 'cluster/nics/write*' --out cluster-1024")).exits(1);
}

#[test]
#[ignore = "needs a browser; see .ci/install-browser"]
fn the_pages_work_in_a_browser() {
    let sandbox = Sandbox::new();
    for make_page in [red, green, paired, burn_in, incomplete, fleet, history, signoff, clusters] {
        make_page(&sandbox);
    }
    sandbox.set("MARKUP", NAME).shell(&format!("node '{}'", project("tests/page/all.mjs").display())).exits(0);
}
