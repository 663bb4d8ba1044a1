//! The pages of single runs.

use itertools::Itertools;

use super::{report, simulated};
use crate::page::NAME;
use crate::sandbox::{RESULTS, Sandbox, fault, pairs, project};

const SIZES: &str = "sweep.size = ['1M', '4M', '16M', '64M']\nsize = '{{ size }}'";

fn test(name: &str, transfers: &str, rest: &str) -> String {
    format!("[[test]]\nname = '{name}'\ntransfers = '{transfers}'\n{rest}\n")
}

/// `G2->G5` has lost half of its speed since the baseline, the memory of `G3` corrupts data, and ROCm is newer.
pub fn red(sandbox: &Sandbox) {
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
    simulated(sandbox, "red", &format!("--baseline base.json --label '{NAME}'"), 1);
}

/// Of the links between 12 GPUs, `G1->G2` is waived and `G1->G11` is slow in its first attempt.
pub fn green(sandbox: &Sandbox) {
    let faults = fault("G1->G2", "factor = 0.5") + &fault("G1->G11", "factor = 0.8\nattempts = [1]");
    let waiver = "[[waiver]]\nlink = 'G1->G2'\nmin = 20\nuntil = 2999-12-31\nreason = 'cable on order'";
    sandbox.write("waived/s.toml", pairs("expect.min = 40")).write("waived/suite.toml", waiver);
    sandbox.write("m.toml", format!("gpus = 12\n[simulate]\nnoise = '0.5%'\n{faults}"));
    report(sandbox, "green", "run waived/s.toml --simulate m.toml --retries 1 --verbose", 0);
}

/// Against the reference, DMA to the host has lost a fifth, kernels that push to a peer have gained, and ROCm is newer.
pub fn paired(sandbox: &Sandbox) {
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
    simulated(sandbox, "paired", "--against simulate=old.toml", 1);
}

/// `G1` fades and throttles from half-time, and data is corrupt once, at three quarters.
pub fn burn_in(sandbox: &Sandbox) {
    let ring = test(NAME, "3 8 (G0->G0->G1) (G1->G1->G2) (G2->G2->G0)", "options.num_iterations = -20");
    let faults = "{ device = 'G1', after = '30m', fade = '20%', celsius = 101 }, { link = 'G2->G0', at = '45m', kind = 'corrupt' }";
    sandbox.write("s.toml", ring).machine(&format!("noise = '0.5%'\nfault = [{faults}]"));
    simulated(sandbox, "burn-in", "--duration 1h", 1);
}

/// In eight hours, `G0->G1` corrupts data again and again from the second on, and `G1->G2` often halves.
pub fn long_burn_in(sandbox: &Sandbox) {
    let long = "options.num_iterations = -60";
    let tests = test("one", "1 8 (G0->G0->G1)", long) + &test("two", "2 8 (G1->G1->G2) (G2->G2->G0)", long);
    let faults =
        fault("G0->G1", "kind = 'corrupt'\nafter = '2h'\nevery = 4") + &fault("G1->G2", "factor = 0.5\nevery = 20");
    sandbox.write("s.toml", tests).machine(&format!("noise = '0.5%'\n{faults}"));
    simulated(sandbox, "eight-hours", "--duration 8h", 1);
}

/// A run whose fastest samples are a quarter faster than its median, against a baseline that was made from it. The
/// floor of `floored` is nearer than what the baseline allows.
pub fn itself(sandbox: &Sandbox) {
    let floored = test("floored", "1 8 (G0->G0->G2)", &format!("{SIZES}\nexpect.min = 38"));
    sandbox.write("s.toml", test("wide", "1 8 (G0->G0->G1)", SIZES) + &floored);
    sandbox.machine("fault = [{ device = 'G0', factor = 0.8 }]").simulate("--repeat 5").exits(0);
    sandbox.edit_json(RESULTS, |results| {
        for attempt in
            results["runs"].as_array_mut().unwrap().iter_mut().flat_map(|run| run["attempts"].as_array_mut().unwrap())
        {
            let samples = attempt["samples_ms"][0].as_array_mut().unwrap();
            samples.iter_mut().step_by(4).for_each(|ms| *ms = (ms.as_f64().unwrap() * 0.8).into());
        }
    });
    sandbox.run(&format!("baseline save {RESULTS} --to own.json")).exits(0);
    report(sandbox, "itself", &format!("judge {RESULTS} --baseline own.json --verbose"), 0);
}

/// Against a baseline and a dozen new versions, `C0->G0` runs at 88%, which is over its floor and under its target.
/// `G1->G2` misses its floor in only two of five rounds, `G2->G0` dips at one size, and `G1->G0` is waived.
pub fn slowed(sandbox: &Sandbox) {
    let tests = [
        test("upload", "1 1 (C0->D0->G0)", &format!("{SIZES}\nexpect = {{ min = 35, target = 50 }}")),
        test("twice", "1 8 (G1->G1->G2)", &format!("{SIZES}\nexpect.min = 40")),
        test(
            "dip",
            "1 8 (G2->G2->G0)",
            &format!("{SIZES}\ncheck = {{ name = 'even', along = 'size', max_dip = '2%' }}"),
        ),
        test("known", "1 8 (G1->G1->G0)", ""),
        test("never", "1 1 (C0->C0->C0)", "when = 'gpus > 9'"),
    ];
    let waiver = "[[waiver]]\nlink = 'G1->G0'\nmin = 20\nuntil = 2999-12-31\nreason = 'cable on order'";
    let machine = |version: &str, faults: &str| {
        let libraries =
            (0..12).map(|at| format!("'lib{at} library' = '/opt/rocm-{version}/lib/libpart{at}.so.{version}'"));
        let software = libraries.chain([format!("rocm = '{version}'")]).join(", ");
        format!("gpus = 3\nsoftware = {{ {software} }}\n[simulate]\nbandwidth.host = 55.4\n{faults}")
    };
    let run = "run links/ --simulate m.toml --repeat 5";
    sandbox.write("links/transfers.toml", tests.concat()).write("links/suite.toml", waiver);
    sandbox.write("m.toml", machine("7.1", "")).run(run).exits(0);
    sandbox.run(&format!("baseline save {RESULTS} --to links.json")).exits(0);
    let faults = [
        fault("C0->G0", "factor = 0.88"),
        fault("G1->G2", "factor = 0.5\nattempts = [1, 2]"),
        fault("G2->G0", "factor = 0.97\nfrom_size = '16M'\nto_size = '16M'"),
        fault("G1->G0", "factor = 0.5"),
    ];
    sandbox.write("m.toml", machine("7.2", &faults.concat()));
    report(sandbox, "slowed", &format!("{run} --baseline links.json --verbose"), 1);
}

/// DMA is 4% slower than the reference, with 5% allowed and then with 3%. The noise puts single members on either side
/// of both, and the limit of the siblings is far off.
pub fn family(sandbox: &Sandbox) {
    let sweep = format!("sweep.exe = ['D', 'G']\nsweep.g = '{{{{ range(gpus) }}}}'\n{SIZES}\nexpect.siblings = '20%'");
    let machine = |rates: &str| format!("gpus = 4\n[simulate]\nnoise = '1.5%'\nrate = [{rates}]");
    sandbox.write("s.toml", test("down", "1 4 (G{{ g }}->{{ exe }}{{ g }}->C0)", &sweep));
    sandbox.write("old.toml", machine("")).write("m.toml", machine("{ exe = 'D', factor = 0.96 }"));
    simulated(sandbox, "allowed", "--against simulate=old.toml", 0);
    report(sandbox, "strict", "judge allowed --max-regression 3% --verbose", 1);
}

/// Of all links at once, and of each alone, `G0->G1` corrupts data. Small calls are far within their limit.
pub fn corrupt(sandbox: &Sandbox) {
    let all_to_all = (0..3).permutations(2).map(|ends| format!("(G{0}->G{0}->G{1})", ends[0], ends[1])).join(" ");
    let calls = "[[test]]\nname = 'call'\nsweep.size = [4, 64, '1K']\nsize = '{{ size }}'\nexpect.latency_max = '50 ms'\n\
                 transfers = [{ call = 'copy', src = 'C0', exe = 'G2', dst = 'G2' }]\n";
    let rest = "expect.min = 40\ncheck = { name = 'sum', stat = 'sum', min = 1 }";
    sandbox.write("s.toml", pairs(rest) + &test("all", &format!("6 8 {all_to_all}"), rest) + calls);
    sandbox.machine(&fault("G0->G1", "kind = 'corrupt'"));
    simulated(sandbox, "corrupt", "", 1);
}

/// Calls have lost half of their speed against the reference. Then two noisy links leave a wide interval.
pub fn calls_and_noise(sandbox: &Sandbox) {
    let calls = "[[test]]\nname = 'call'\nsweep.size = [4, 64, '1K']\nsize = '{{ size }}'\n\
                 transfers = [{ call = 'copy', src = 'C0', exe = 'G0', dst = 'G0' }]";
    sandbox
        .write("s.toml", calls)
        .write("old.toml", "gpus = 3")
        .machine("fault = [{ calls = ['copy'], factor = 0.5 }]");
    simulated(sandbox, "calls", "--against simulate=old.toml", 1);
    sandbox.write("s.toml", test("two", "2 8 (G0->G0->G1) (G1->G1->G0)", "")).machine("noise = '10%'");
    simulated(sandbox, "lenient", "--against simulate=old.toml --max-regression 40%", 0);
    report(sandbox, "noisy", "judge lenient --max-regression 1% --verbose", 3);
}

pub fn without_gpus(sandbox: &Sandbox) {
    let run = format!("run '{}' --tag quick --simulate m.toml --verbose", project("scenarios").display());
    report(sandbox.write("m.toml", "gpus = 0"), "no-gpu", &run, 0);
}

/// One run stopped after two of its six cases, and another never began.
pub fn incomplete(sandbox: &Sandbox) {
    sandbox.write("s.toml", pairs("expect.min = 40")).machine("").simulate("--out whole").exits(0);
    sandbox.edit_json("whole/results.json", |results| {
        (results["complete"], results["stopped"]) = (false.into(), "interrupted".into());
        (2..6).for_each(|run| results["runs"][run]["attempts"] = serde_json::json!([]));
    });
    sandbox.run("judge whole/results.json --out stopped").exits(3);
    sandbox.write("s.toml", NAME).simulate("--out refused").exits(2);
}
