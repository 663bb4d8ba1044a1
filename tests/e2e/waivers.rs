//! Waivers for software, in every command that judges.

use crate::sandbox::{Sandbox, pairs};

const SOFTWARE: &str =
    "[[waiver]]\ncases = 's/pair*'\nmax_regression = '25%'\nsoftware.rocm = '7.2*'\nreason = 'known'\n";

fn machine(sandbox: &Sandbox, name: &str, rocm: &str, factor: f64) {
    let fault = format!("simulate.fault = [{{ link = 'G0->G1', factor = {factor} }}]");
    sandbox.write(name, format!("gpus = 3\nsoftware.rocm = '{rocm}'\n{fault}"));
}

/// The exit code of each command, on a link that is at this share of its speed in this ROCm.
fn codes(waiver: &str, rocm: &str, factor: f64) -> [i32; 9] {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 45"));
    machine(sandbox.write("suite.toml", waiver), "old.toml", "7.1", 1.0);
    machine(sandbox.write("platforms/gfx942.toml", "when = 'gpus > 0'"), "m.toml", rocm, factor);
    for host in 1..=3 {
        sandbox.run(&format!("run s.toml --simulate old.toml --repeat 5 --host n{host} --out hosts/n{host}")).exits(0);
    }
    sandbox.run("baseline save hosts/n1 --to base.json").exits(0);
    sandbox.run("run s.toml --simulate m.toml --host n4 --out hosts/n4");
    for night in 1..=16 {
        let results = sandbox.read(if night <= 8 { "hosts/n1/results.json" } else { "hosts/n4/results.json" });
        sandbox.write("night.json", results).edit_json("night.json", |results| {
            (results["host"], results["started"]) = ("n1".into(), format!("2026-03-{night:02}T01:00:00Z").into());
        });
        sandbox.run("history add night.json --db h.db");
    }
    [
        "run s.toml --simulate m.toml",
        "run s.toml --simulate m.toml --baseline base.json",
        "run s.toml --simulate m.toml --against simulate=old.toml --out paired",
        "judge paired",
        "signoff paired --models gfx942",
        "compare base.json hosts/n4",
        "fleet hosts",
        "bisect s.toml --builds simulate=old.toml simulate=m.toml",
        "history report --db h.db",
    ]
    .map(|command| sandbox.run(command).code)
}

#[test]
fn every_command_honours_a_waiver_and_its_bounds() {
    let of_link = "[[waiver]]\nlink = 'g* -> G1'\nmin = 36\nuntil = 2999-01-01\nreason = 'known'\n";
    for waiver in [SOFTWARE, of_link] {
        assert_eq!(codes(waiver, "7.2.1", 0.8), [0; 9], "{waiver}");
        assert_eq!(codes(waiver, "7.2.1", 0.5), [1; 9], "{waiver}");
    }
    assert_eq!(codes(SOFTWARE, "7.3", 0.8), [1; 9]);
}

#[test]
fn reports_open_with_the_waivers_in_use_and_those_of_no_use() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 45"));
    let needless = SOFTWARE.replace("'s/pair*'", "['gone/*', 'lost/*']");
    machine(sandbox.write("suite.toml", [SOFTWARE, &needless].concat()), "m.toml", "7.2", 0.8);
    let lines = [
        "waived in 1 case: s/pair*, by up to 25% in rocm 7.2*: known (suite.toml:3)",
        "the waiver for gone/* and lost/* matches nothing that is slow (suite.toml:8)",
    ];
    let log = sandbox.simulate("").exits(0).stdout;
    for line in lines {
        assert!(log.lines().take(7).any(|top| top.ends_with(line)), "{log}");
        assert!(sandbox.read("reports/latest/report.html").contains(line));
    }
    assert!(sandbox.read("reports/latest/summary.md").lines().nth(2).unwrap().contains("waived in 1 case"));
    assert!(!sandbox.simulate("--filter '*a=0*'").exits(0).stdout.contains("matches nothing"));
}

#[test]
fn the_waiver_that_a_cause_offers_covers_it_and_no_more() {
    let hostile = r#""q\"\\'`<b>""#;
    for (flags, scope) in [("", "link = \"G0->G1\""), ("--against simulate=old.toml", "software = { rocm = ")] {
        let sandbox = Sandbox::with_scenario(&pairs("expect.min = 45").replace("'pair'", hostile));
        machine(sandbox.write("suite.toml", ""), "old.toml", "7.1", 1.0);
        machine(&sandbox, "m.toml", "7.2", 0.8);
        sandbox.simulate(flags).exits(1).says("to waive it, add to suite.toml:").says(scope);
        sandbox.write("suite.toml", sandbox.results()["causes"][0]["waiver"].as_str().unwrap());
        sandbox.simulate(flags).exits(0).says("1 waived");
        machine(&sandbox, "m.toml", "7.2", 0.6);
        sandbox.simulate(flags).exits(1).says("that is more than its waiver allows");
    }
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.machine("fault = [{ link = 'G0->G1', kind = 'corrupt' }]").simulate("").exits(1);
    assert!(sandbox.results()["causes"][0]["waiver"].is_null());
}

#[test]
fn a_waiver_without_bounds_is_refused() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    for (line, other, message) in [
        ("cases = 's/pair*'", "", "has no `link` and no `cases`"),
        ("cases = 's/pair*'", "cases = []\nlink = '*'", "`cases` is empty"),
        ("cases = 's/pair*'", "link = 'G*-G1'", "is not a glob of links"),
        ("max_regression = '25%'", "", "has no `min` and no `max_regression`"),
        ("max_regression = '25%'", "max_regression = '25%'\nmin = 3", "stands beside `min`"),
        ("max_regression = '25%'", "max_regression = 25", "%"),
        ("software.rocm = '7.2*'", "", "has no `until` and no `software`"),
        ("software.rocm = '7.2*'", "software = {}", "names no version"),
        ("software.rocm = '7.2*'", "software.rocm = 7.20", "write it in quotes"),
    ] {
        sandbox
            .write("suite.toml", SOFTWARE.replace(line, other))
            .simulate("")
            .exits(2)
            .says(message)
            .says("suite.toml:");
    }
}
