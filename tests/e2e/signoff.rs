//! One verdict on a release from a simulated lab, and whom `fleet` drains there.

use serde_json::{Value, json};

use crate::sandbox::{Outcome, Sandbox, list};

const MODELS: [&str; 2] = ["mi300x", "mi355x"];
const SCENARIO: &str = r#"
[defaults]
transfers = "1 8 (G{{ a }}->{{ exe }}{{ a }}->G{{ b }})"
expect.min = 30

[[test]]
name = "pair"
sweep = { exe = ["D", "G"], a = "{{ range(4) }}", b = "{{ range(4) }}" }
where = "a != b"
"#;
const SLOW_DMA: &str = "simulate.rate = [{ exe = 'D', factor = 0.9 }]";
const BAD_CABLE: &str = "simulate.fault = [{ link = 'G0->G1', factor = 0.3 }]";
const WRONG_DATA: &str = "simulate.fault = [{ link = 'G0->G1', kind = 'corrupt' }]";

/// Three hosts of each model, such as `mi300x-1`. Their reports are in `lab`.
pub struct Lab(pub Sandbox);

impl Lab {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("suite/s.toml", SCENARIO).write("suite/suite.toml", "");
        Self(sandbox)
    }

    fn machine(&self, name: &str, host: &str, rocm: &str, rest: &str) {
        let (model, seed) = (host.split('-').next().unwrap(), crc32fast::hash(format!("{host}{name}").as_bytes()));
        let keys = format!("like = '{model}'\nname = '{host}'\nsoftware.rocm = '{rocm}'");
        self.0.write(name, format!("{keys}\nsimulate.noise = '1%'\nsimulate.seed = {seed}\n{rest}"));
    }

    /// `sides` gives the lines that a host's reference has, and those of its candidate.
    pub fn measure<'a>(&self, flags: &str, sides: impl Fn(&str) -> [&'a str; 2]) -> &Self {
        for host in MODELS.iter().flat_map(|model| [1, 2, 3].map(|number| format!("{model}-{number}"))) {
            let [old, new] = sides(&host);
            self.machine("old.toml", &host, "7.1.0", old);
            self.machine("new.toml", &host, "7.2.0", new);
            if flags.contains("--baseline") {
                self.0.run("run suite --simulate old.toml --repeat 10").exits(0);
                self.0.run("baseline save reports/latest --to base.json").exits(0);
            }
            self.0.run(&format!("run suite --simulate new.toml --out lab/{host} {flags}"));
        }
        self
    }

    pub fn sign(&self, flags: &str) -> Outcome {
        self.0.run(&format!("signoff lab --models mi300x,MI355X {flags}"))
    }

    fn report(&self) -> Value {
        serde_json::from_str(&self.0.read("reports/signoff/signoff.json")).unwrap()
    }

    fn titles(&self) -> Vec<String> {
        list(&self.report()["findings"]).iter().map(|found| found["title"].as_str().unwrap().to_owned()).collect()
    }

    fn drained(&self, code: i32) -> String {
        self.0.run("fleet lab").exits(code);
        self.0.read("reports/latest/drain.txt")
    }
}

pub const AGAINST: &str = "--against simulate=old.toml";
const BASELINE: &str = "--baseline base.json";

pub fn slow_dma_on_mi300x(host: &str) -> [&'static str; 2] {
    ["", if host.starts_with("mi300x") { SLOW_DMA } else { "" }]
}

#[test]
fn an_unchanged_release_may_ship() {
    for flags in [AGAINST, BASELINE] {
        let lab = Lab::new();
        let outcome = lab.measure(flags, |_| ["", ""]).sign("").exits(0);
        let outcome =
            outcome.says("PASSED (SIMULATED): the release may ship; models: 2 pass").says("Candidate:   rocm 7.2.0");
        outcome.says("Reference:   rocm 7.1.0").says("Not covered: nothing").says("in all together, on mi300x");
        let model = &lab.report()["models"][0];
        assert_eq!(
            [&model["name"], &model["verdict"], &model["cases"]],
            [&json!("mi300x"), &json!("pass"), &json!(24)]
        );
    }
}

#[test]
fn a_loss_on_one_model_is_one_finding_that_drains_nobody_and_one_waiver_covers() {
    for flags in [AGAINST, BASELINE] {
        let lab = Lab::new();
        lab.measure(flags, slow_dma_on_mi300x).0.write("base.json", "it is not needed");
        let outcome = lab.sign("").exits(1).says("the release may not ship; 1 finding; models: 1 fail, 1 pass");
        let found = &lab.report()["findings"][0];
        assert!(lab.titles()[0].starts_with("Peer pushes by DMA (64M or more): "), "{}", outcome.stdout);
        assert_eq!(
            [&found["models"], &found["hosts"]],
            [&json!(["mi300x"]), &json!(["mi300x-1", "mi300x-2", "mi300x-3"])]
        );
        assert!((found["drop"].as_f64().unwrap() - 0.1).abs() < 0.01 && list(&found["cases"]).len() == 12);
        let junit = lab.0.read("reports/signoff/junit.xml");
        assert_eq!([junit.matches("<testcase").count(), junit.matches("<failure").count()], [3, 2]);
        assert!(lab.0.read("reports/signoff/summary.md").lines().take(14).any(|line| line.contains("Could see")));
        assert_eq!(lab.drained(1), "");

        let waiver = found["waiver"].as_str().unwrap();
        assert!(waiver.contains("cases = \"s/pair[exe=D,*]\"") && waiver.contains("software = { rocm = \"7.2.0\" }"));
        lab.0.write("suite/suite.toml", waiver);
        lab.sign("--scenarios suite").exits(0).says("Waivers:     waived in 12 cases").says("that is waived: WHY");
        lab.0.write("suite/suite.toml", waiver.replace("7.2.0", "7.1*"));
        lab.sign("--scenarios suite").exits(1).says("no longer applies, since it is for rocm 7.1*");
    }
}

#[test]
fn a_loss_on_every_model_is_still_one_finding() {
    let lab = Lab::new();
    lab.measure(AGAINST, |_| ["", SLOW_DMA]).sign("").exits(1);
    assert!(matches!(&lab.titles()[..], [only] if only.ends_with("on mi300x, mi355x")), "{:?}", lab.titles());
}

#[test]
fn hosts_together_show_a_loss_that_each_of_them_passes() {
    let (lab, slower) = (Lab::new(), SLOW_DMA.replace("0.9", "0.975"));
    lab.measure(BASELINE, |_| ["", &slower]).sign("").exits(0).says("on mi300x; that is allowed");
    lab.drained(0);
    lab.sign("--max-regression 1.5% --allow inconclusive").exits(1).says("1 finding").says("1.5% is allowed");
}

#[test]
fn a_bad_cable_blocks_nothing_and_hides_nothing() {
    for (flags, before) in [(AGAINST, BAD_CABLE), (BASELINE, "")] {
        let lab = Lab::new();
        lab.measure(flags, |host| if host == "mi300x-2" { [before, BAD_CABLE] } else { ["", ""] });
        lab.sign("").exits(0).says("Host faults: mi300x-2: G0->G1: slow");
        assert_eq!(lab.drained(1), "mi300x-2\n");

        let (lab, both) = (Lab::new(), format!("{BAD_CABLE}\n{SLOW_DMA}"));
        lab.measure(flags, |host| if host == "mi300x-2" { [before, &both] } else { slow_dma_on_mi300x(host) });
        lab.sign("").exits(1).says("1 finding").says("Host faults: mi300x-2: ").says(",a=0,b=1]");
        assert_eq!(lab.drained(1), "mi300x-2\n");
    }
}

#[test]
fn a_fault_of_every_host_blocks_until_it_is_waived() {
    let lab = Lab::new();
    lab.measure(AGAINST, |host| [if host.starts_with("mi355x") { BAD_CABLE } else { "" }; 2]);
    lab.sign("").exits(1).says("every host has it");
    assert_eq!(lab.titles(), ["G0->G1: slow in both cases through it, on mi355x"]);
    assert_eq!(lab.drained(1), "");
    lab.0.write("suite/suite.toml", lab.report()["findings"][0]["waiver"].as_str().unwrap());
    lab.sign("--scenarios suite").exits(0);
}

#[test]
fn what_only_the_candidate_has_on_one_host_is_the_releases() {
    let crash = WRONG_DATA.replace("corrupt", "crash");
    for (sides, code, words) in [
        (["", WRONG_DATA], 1, "G0->G1: corrupt data in both cases through it, on mi300x"),
        (["", &crash], 1, "G0->G1: errors in both cases through it, on mi300x"),
        (["", BAD_CABLE], 1, "the candidate has it on mi300x-1"),
        ([WRONG_DATA, WRONG_DATA], 0, "Host faults: mi300x-1: G0->G1: corrupt data"),
    ] {
        Lab::new()
            .measure(AGAINST, |host| if host == "mi300x-1" { sides } else { ["", ""] })
            .sign("")
            .exits(code)
            .says(words);
    }
}

#[test]
fn a_small_loss_of_one_transfer_on_one_host_needs_the_others() {
    let one = "simulate.fault = [{ link = 'G0->G1', exe = 'D', factor = 0.968 }]";
    let two = one.replace("exe = 'D', ", "");
    for (fault, hosts, code) in [(one, "mi300x-1", 0), (&two, "mi300x-1", 1), (one, "mi300x", 1)] {
        let (lab, flags) = (Lab::new(), format!("{AGAINST} --max-regression 1%"));
        lab.measure(&flags, |host| ["", if host.starts_with(hosts) { fault } else { "" }]);
        lab.sign("").exits(code).says("G0->G1");
    }
}

#[test]
fn no_evidence_is_no_pass() {
    let lab = Lab::new();
    lab.measure(AGAINST, |_| ["", ""]);
    lab.sign("--models mi210").exits(3).says("Not covered: mi210: it has no results");
    assert!(lab.0.read("reports/signoff/junit.xml").contains("<error"));

    let again = |flags: &str| {
        (1..=3).for_each(|host| {
            drop(lab.0.run(&format!("run suite --host mi355x-{host} --out lab/mi355x-{host} {flags}")))
        });
        lab.sign("")
    };
    again("--simulate new.toml").exits(3).says("they were compared with no reference and no baseline");
    again("--simulate new.toml --against simulate=old.toml --no-verify").exits(3).says("their data was not verified");
    let outcome = again("--simulate old.toml --against simulate=old.toml").exits(3);
    outcome.says("of different candidates: mi300x-1 has rocm 7.2.0, simulated, and mi355x-1 has rocm 7.1.0");
    lab.0.write("old.toml", format!("{}\n{}", lab.0.read("old.toml"), WRONG_DATA.replace("corrupt", "crash")));
    again("--simulate new.toml --against simulate=old.toml").exits(3).says("mi355x: no host could compare 2 cases");

    lab.measure(AGAINST, |_| ["", ""]).sign("").exits(0);
    lab.0.write("lab/mi300x-1/results.json", &lab.0.read("lab/mi300x-1/results.json")[..900]);
    lab.sign("").exits(3).says("results cannot be read").says("mi300x-1/results.json");
    assert!(lab.0.read("reports/signoff/junit.xml").contains("<error"));
}

#[test]
fn a_mistyped_flag_leaves_no_green_report() {
    let lab = Lab::new();
    lab.measure(AGAINST, |_| ["", ""]).sign("").exits(0);
    lab.sign("--modles mi210").exits(2);
    assert_eq!(lab.report()["gate"], "error");
}

#[test]
fn fleet_takes_several_results_of_one_host() {
    let lab = Lab::new();
    lab.measure("", |_| ["", ""]);
    for host in 1..=3 {
        lab.machine(
            "new.toml",
            &format!("mi300x-{host}"),
            "7.2.0",
            if host == 3 { "simulate.fault = [{ link = 'G0->G1', fade = '20%' }]" } else { "" },
        );
        lab.0.run(&format!("run suite --simulate new.toml --duration 10m --size 1G --out lab/burn-in-{host}"));
    }
    assert_eq!(lab.drained(1), "mi300x-3\n");
    lab.0.run("fleet lab --hosts 6").says("1 fail, 5 pass");
    lab.0.run("run suite --simulate mi355x --host mi300x-1 --out lab/other").exits(0);
    lab.0.run("fleet lab").exits(2).says("are both of the host `mi300x-1`, but not of the same hardware");
}
