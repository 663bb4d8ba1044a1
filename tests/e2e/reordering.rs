//! Cases and transfers are matched by what they are, and not by the order in which a scenario lists them.

use crate::sandbox::{RESULTS, Sandbox, fault, list, pairs};

const IN_ORDER: &str = "2 8 (G0->G0->G1) (G2->G2->G0)";
const SWAPPED: &str = "2 8 (G2->G2->G0) (G0->G0->G1)";

/// The two transfers differ in speed, so that pairing them wrongly shows as a regression.
fn uneven_machine(sandbox: &Sandbox, factor: f64) -> &Sandbox {
    sandbox.machine(&fault("G0->G1", &format!("factor = {factor:?}")))
}

fn with_axes_swapped(scenario: &str) -> String {
    scenario.replace("{ a = '{{ range(gpus) }}', b =", "{ b = '{{ range(gpus) }}', a =")
}

#[test]
fn transfers_in_another_order_keep_their_own_figures() {
    let scenario = |line: &str| format!("[[test]]\nname = 't'\ntransfers = '{line}'");
    let sandbox = Sandbox::with_scenario(&scenario(IN_ORDER));
    uneven_machine(&sandbox, 0.5).record().write("old.json", sandbox.read(RESULTS));
    sandbox.write("s.toml", scenario(SWAPPED)).simulate("--baseline base.json --deny new").exits(0);
    sandbox.run(&format!("compare old.json {RESULTS}")).exits(0).says("1 unchanged");
    sandbox.run(&format!("baseline save old.json {RESULTS} --to base.json")).exits(0);
    sandbox.run("judge old.json --scenarios s.toml --baseline base.json").exits(0);
    let case = sandbox.case("s/t");
    let rates = list(&case["transfers"]).iter().map(|own| own["gb_per_s"].as_f64().unwrap().round());
    assert_eq!(rates.collect::<Vec<_>>(), [48.0, 24.0]);

    uneven_machine(&sandbox, 0.4).simulate("--baseline base.json").exits(1).says("CAUSE  G0->G1");
    sandbox.run(&format!("compare old.json {RESULTS}")).exits(1).says("G0->G0->G1 is 20% slower");
    sandbox.write("s.toml", scenario("-2 (G2->G2->G0 8 256M) (G0->G0->G1 8 1M)"));
    let outcome = sandbox.simulate("--baseline base.json").exits(1).says("size was 256M, is 1M");
    assert!(!outcome.stdout.contains("the transfer was"), "{}", outcome.stdout);
}

#[test]
fn a_cfg_line_without_a_label_is_the_same_case_in_another_order() {
    let sandbox = Sandbox::new();
    uneven_machine(&sandbox, 0.5).write("s.cfg", IN_ORDER).run("run s.cfg --simulate m.toml --repeat 5").exits(0);
    sandbox.run(&format!("baseline save {RESULTS} --to base.json")).exits(0);
    sandbox.write("s.cfg", SWAPPED).run("run s.cfg --simulate m.toml --baseline base.json --deny new").exits(0);
    sandbox.write("s.cfg", format!("{IN_ORDER}\n{SWAPPED}")).run("run s.cfg --simulate m.toml").exits(0);
    sandbox.run(&format!("baseline save {RESULTS} --to base.json")).exits(0).says("saved 2 cases");
}

#[test]
fn axes_in_another_order_name_the_same_cases() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    uneven_machine(&sandbox, 0.5).record().write("old.json", sandbox.read(RESULTS));
    let swapped = with_axes_swapped(&pairs(""));
    for scenario in [swapped.clone(), swapped.replace("'pair'", "'link'\nwas = 'pair'")] {
        sandbox.write("s.toml", scenario).simulate("--baseline base.json --deny new").exits(0);
        assert_eq!(sandbox.junit().len(), 6);
        sandbox.run(&format!("compare old.json {RESULTS}")).exits(0).says(": 6 unchanged");
        sandbox.run("judge old.json --scenarios s.toml --baseline base.json --deny new").exits(0);
    }
    uneven_machine(&sandbox, 0.4).simulate("--baseline base.json").exits(1);
    assert_eq!(sandbox.exceptions(), ["fail s/link[b=1,a=0]"]);
    sandbox.run(&format!("baseline update {RESULTS} --to base.json --reason r --filter '*b=1*'")).exits(0);
    assert_eq!(sandbox.read("base.json").matches("\"id\"").count(), 6);
    sandbox.simulate("--baseline base.json --deny new").exits(0);
}

#[test]
fn commas_within_the_values_of_axes_do_not_mix_cases_up() {
    let scenario = |axes| format!("[[test]]\nname = 't'\ntransfers = '1 1 (C0->C0->C0)'\nsweep = {{ {axes} }}");
    let sandbox = Sandbox::with_scenario(&scenario("x = ['1,2'], y = ['3,4']"));
    sandbox.record().write("s.toml", scenario("y = ['3,4'], x = ['1,2']")).simulate("--baseline base.json").exits(0);
    sandbox.write("s.toml", scenario("y = ['3,2'], x = ['1,4']")).simulate("--baseline base.json").exits(1);
}
