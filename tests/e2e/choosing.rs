//! Filters and tags that select nothing.

use crate::sandbox::{RESULTS, SIMULATE, Sandbox, pairs};

fn tagged() -> Sandbox {
    let other = "[[test]]\nname = 'upload'\ntags = ['pcie']\ntransfers = '1 1 (C0->G0->G0)'";
    Sandbox::with_scenario(&pairs(&format!("tags = ['quick']\n{other}")))
}

#[test]
fn a_tag_that_no_test_has_is_bad_input() {
    let sandbox = tagged();
    sandbox.simulate("--out all").exits(0);
    for command in [
        SIMULATE,
        "plan s.toml --machine m.toml",
        "judge all/results.json",
        "judge all/results.json --scenarios s.toml",
    ] {
        sandbox.run(&format!("{command} --tag quick --tag pcie")).exits(0);
        let outcome = sandbox.run(&format!("{command} --tag quick --tag pcei")).exits(2);
        outcome.says("unknown tag `pcei`").says("did you mean `pcie`?");
    }
}

#[test]
fn a_filter_that_matches_nothing_is_in_every_report() {
    let sandbox = tagged();
    sandbox.simulate("--out all").exits(0);
    for command in [SIMULATE, "judge all/results.json", "judge all/results.json --scenarios s.toml"] {
        let outcome = sandbox.run(&format!("{command} --filter 's/pair*' --filter s/uplaod")).exits(0);
        assert!(outcome.stdout.contains("the filter `s/uplaod` matches no case; did you mean `s/upload`?"));
        for name in ["results.json", "junit.xml", "summary.md", "report.html"] {
            let report = sandbox.read(&format!("reports/latest/{name}"));
            assert!(report.contains("matches no case; did you mean"), "{command}: {name}");
        }
    }
}

#[test]
fn the_nearest_filter_is_offered_and_it_works() {
    let sandbox = tagged();
    sandbox.record().write("all.json", sandbox.read(RESULTS));
    let offers = [
        ("s/pair", "s/pair*"),
        ("upload", "*upload"),
        ("s/piar*", "s/pair*"),
        ("s/pair[b=2,a=0]", "s/pair[a=0,b=2]"),
        ("*[a=0, b=2]", "*[a=0,b=2]"),
    ];
    let commands = [
        SIMULATE,
        "plan s.toml --machine m.toml",
        "judge all.json",
        "compare all.json all.json",
        "baseline update all.json --to base.json --reason r",
    ];
    for (typed, nearest) in offers {
        for command in commands {
            let outcome = sandbox.run(&format!("{command} --filter '{typed}'")).exits(2);
            outcome.says(&format!("the filter `{typed}` matches no case; did you mean `{nearest}`?"));
        }
        sandbox.simulate(&format!("--filter '{nearest}'")).exits(0);
    }
}
