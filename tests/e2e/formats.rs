//! What users have stored keeps opening, and what a later release stored is refused by name.

use crate::sandbox::{Sandbox, project};

/// The files in `tests/frozen` never change: a later format gets a folder of its own.
#[test]
fn format_1_opens_whole() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -r '{}'/. .", project("tests/frozen/format-1").display())).exits(0);
    let expected = ["waived links/pair[a=0,b=1]", "fail links/pair[a=1,b=0]", "skipped links/large"];
    for command in ["judge results.json", "judge results.json --scenarios suite", "run suite --simulate machine.toml"] {
        sandbox
            .run(&format!("{command} --baseline baseline.json --deny new,unchecked"))
            .exits(1)
            .says("20% slower than the baseline");
        assert_eq!(sandbox.exceptions(), expected, "{command}");
        assert_eq!(sandbox.junit().len(), 8);
    }
    sandbox.run("plan suite --machine machine.json").exits(0).says("6 runs and 1 check");
}

#[test]
fn a_newer_format_is_refused_by_name_whatever_it_holds() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -r '{}'/. .", project("tests/frozen/format-1").display())).exits(0);
    sandbox
        .write("new.json", r#"{"unheard_of": [], "runs": 7, "format": 2}"#)
        .write("new.toml", "format = 2\ngpus = 'many'");
    let commands = [
        "judge new.json",
        "judge results.json --baseline new.json",
        "baseline save new.json --to b.json",
        "baseline save results.json --force --to new.json",
        "baseline update results.json --reason r --to new.json",
        "compare results.json new.json",
        "fleet results.json new.json",
        "plan suite --machine new.json",
        "run suite --simulate new.toml",
    ];
    for command in commands {
        let outcome = sandbox.run(command).says("this file has format 2, and this tb-suite reads up to format 1");
        assert_ne!(outcome.code, 0, "{command}");
    }
    assert!(sandbox.read("new.json").contains("unheard_of"));
}

#[test]
fn the_schema_is_the_one_that_the_binary_generates() {
    let stored = std::fs::read_to_string(project("grammar/scenario.schema.json")).unwrap();
    assert!(
        Sandbox::new().run("schema").exits(0).stdout == stored,
        "run `tb-suite schema > grammar/scenario.schema.json`"
    );
}

#[test]
#[ignore = "needs ../shared"]
fn every_variable_of_transferbench_is_an_option_or_is_accounted_for() {
    let (page, listing) = (
        std::fs::read_to_string(project("../shared/legacy/options.md")).unwrap(),
        Sandbox::new().run("options").stdout,
    );
    let rows = page
        .split("## Other software")
        .next()
        .unwrap()
        .lines()
        .filter_map(|row| row.strip_prefix("| ")?.split(' ').next());
    let variables: Vec<&str> = rows.filter(|name| name.contains('_')).collect();
    let absent: Vec<_> =
        variables.iter().filter(|name| !listing.to_uppercase().contains(&format!("| `{name}` |"))).collect();
    assert!(variables.len() > 60 && absent.is_empty(), "{absent:?}");
}

#[test]
fn results_that_are_unverified_only_by_their_flags_become_no_baseline() {
    let sandbox = Sandbox::with_scenario(&crate::sandbox::pairs(""));
    sandbox.simulate("--no-verify --out old").exits(0);
    sandbox.edit_json("old/results.json", |results| drop(results.as_object_mut().unwrap().remove("unverified")));
    sandbox.run("baseline save old --to base.json --force").exits(1).says("not verified");
}
