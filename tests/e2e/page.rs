//! The text of `report.html`, `summary.md`, and the schema of `results.json`.

use crate::sandbox::{RESULTS, SIMULATE, Sandbox, fault, pairs, project};

pub const NAME: &str =
    "<script>window.hit=1</script><img src=x onerror=hit=1> \" | `x` [a](http://b.example) @team <!--";

/// A red run against a baseline, with a curve, a check, a pingpong, and a test whose name is markup.
fn red_run() -> Sandbox {
    let sandbox = Sandbox::with_scenario(&pairs(&format!(
        "expect = {{ min = 40, siblings = '10%', source = '{NAME}' }}\n\
         [[test.check]]\nname = 'sum'\nstat = 'sum'\nmin = 1\nsource = 'a guide'\n\
         [[test]]\nname = '{NAME}'\nsweep.size = ['1M', '4M', '16M']\nsize = '{{{{ size }}}}'\n\
         transfers = '1 8 (G0->G0->G[1,2])'\ncheck = {{ name = 'dip', along = 'size', max_dip = '9%' }}\n\
         [[test]]\nname = 'lap'\ntransfers = '1 1 (N->G0->G2)+9(N->G2->G0)'\noptions.show_percentiles = [50]\n\
         [[test]]\nname = 'never'\nwhen = 'gpus > 9'\ntransfers = '1 1 (C0->C0->C0)'"
    )));
    sandbox.machine("noise = '0.5%'").record().machine(&format!("noise = '0.5%'\n{}", fault("G0->G1", "factor = 0.5")));
    sandbox.simulate(&format!("--baseline base.json --label '{NAME}'")).exits(1);
    sandbox
}

#[test]
fn users_text_is_no_markup_in_the_page_or_the_summary() {
    let sandbox = red_run();
    let [page, summary] = ["report.html", "summary.md"].map(|name| sandbox.read(&format!("reports/latest/{name}")));
    assert!(page.contains("&lt;script&gt;window.hit") && !page.contains("<script>window") && !page.contains("<img"));
    assert!(
        summary.contains("&lt;script>window.hit")
            && summary.contains("\\| \\`x\\` \\[a\\](http:&#8203;//b.example) &#64;&#8203;team")
    );
    assert!(!summary.contains('<'), "{summary}");
    assert!(summary.contains("| G0 |  | **2") && summary.starts_with("## FAILED (SIMULATED): "), "{summary}");
}

#[test]
fn the_summary_fits_into_a_comment_on_github() {
    let long = "<".repeat(900);
    let test = |number| format!("[[test]]\nname = '{number}{long}'\ntransfers = '1 1 (C0->C0->C0)'\nexpect.min = 99\n");
    let sandbox = Sandbox::with_scenario(&(0..100).map(test).collect::<String>());
    sandbox.simulate("").exits(1);
    let summary = sandbox.read("reports/latest/summary.md");
    assert!(
        summary.len() < 65_536 && summary.starts_with("## FAILED") && summary.ends_with("to fit GitHub's limit._\n")
    );
}

#[test]
fn no_green_page_or_summary_outlives_bad_input() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.simulate("").exits(0);
    sandbox.simulate("--set nothing=1").exits(2);
    for name in ["report.html", "summary.md"] {
        let text = sandbox.read(&format!("reports/latest/{name}"));
        assert!(text.contains("INCOMPLETE") && text.contains("unknown variable") && !text.contains("PASSED"), "{name}");
    }
}

/// Results of every kind, and their names.
fn all_kinds_of_results() -> (Sandbox, Vec<String>) {
    let sandbox = red_run();
    let [shipped, frozen] = ["scenarios", "tests/frozen/format-1"].map(|path| project(path).display().to_string());
    sandbox.write("seven.toml", format!("like = 'mi300x'\ngpus = 7\n{}", fault("G0->G0", "kind = 'corrupt'")));
    let commands = [
        format!("judge {RESULTS} --baseline base.json"),
        format!("judge '{frozen}/results.json' --baseline '{frozen}/baseline.json'"),
        format!("run '{shipped}' --simulate seven.toml --platform mi300x --filter 'gpu/hbm/*' --filter 'gpu/local/*'"),
        format!("run '{shipped}' --cpu-only --filter '*64K*' --set host_floor=0.001"),
        "run absent.toml".to_owned(),
        format!("{SIMULATE} --against option:gfx_unroll=2"),
        format!("judge '{}'", project("tests/frozen/format-1-burn-in/results.json").display()),
    ];
    let names = commands.iter().zip([1, 1, 1, 0, 2, 1, 1]).enumerate().map(|(number, (command, code))| {
        sandbox.run(command).exits(code);
        sandbox.write(&format!("{number}.json"), sandbox.read(RESULTS));
        format!("{number}.json")
    });
    let names = names.collect();
    (sandbox, names)
}

#[test]
#[ignore = "needs python3-jsonschema; see .ci/install-browser"]
fn results_conform_to_their_schema() {
    let (sandbox, names) = all_kinds_of_results();
    sandbox.write("schema.json", sandbox.run("schema results").exits(0).stdout);
    let validate = |name: &str| sandbox.shell(&format!("/usr/bin/python3 -m jsonschema -i '{name}' schema.json"));
    names.iter().for_each(|name| drop(validate(name).exits(0)));
    validate(&project("tests/frozen/format-1/results.json").display().to_string()).exits(0);
    sandbox.edit_json("0.json", |results| results["runs"][0]["verdict"] = "good".into());
    validate("0.json").exits(1);
}
