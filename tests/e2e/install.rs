//! What an installed binary writes for itself. `.ci/test-packages` tests the packages.

use crate::sandbox::{Sandbox, project};

#[test]
fn init_writes_a_suite_that_passes_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    let said = sandbox.run("init 'my suite'").exits(0).stdout;
    let next = said.lines().last().unwrap();
    sandbox.shell(&format!("{next} --simulate mi300x")).exits(0);

    let schema =
        sandbox.read("my suite/host/memory.toml").lines().next().unwrap().replace("#:schema ", "my suite/host/");
    assert_eq!(sandbox.read(&schema), sandbox.run("schema").stdout);
    assert!(!sandbox.read("my suite/suite.toml").contains("#:schema"));

    sandbox.write("my suite/suite.toml", "# mine").shell("rm 'my suite/host/memory.toml'");
    sandbox.run("init 'my suite'").exits(0).says("Wrote 1 file to my suite, and kept the ");
    assert_eq!(sandbox.read("my suite/suite.toml"), "# mine");
    sandbox.run("init m.toml").exits(3).says("cannot write m.toml/");
    sandbox.run("init").exits(0).says("run scenarios");
}

#[test]
fn completions_and_manual_pages_know_every_command() {
    let sandbox = Sandbox::new();
    let complete = "source <(tb-suite completions bash); COMP_WORDS=(tb-suite run --base) COMP_CWORD=2; $(complete -p tb-suite | grep -o '_tb[^ ]*') tb-suite --base run";
    sandbox.shell(&format!("{complete}; echo \"${{COMPREPLY[@]}}\"")).exits(0).says("--baseline\n");
    sandbox.shell("tb-suite completions bash | grep -w worker").exits(1);
    sandbox.run("man pages").exits(0);
    assert!(
        sandbox.read("pages/tb-suite.1").contains("legacy")
            && sandbox.read("pages/tb-suite-run.1").contains("simulate")
    );
    assert!(!sandbox.path("pages/tb-suite-worker.1").exists());
}

#[test]
fn the_version_names_the_features() {
    let features = if cfg!(feature = "link-hip") { "link-hip" } else { "none" };
    Sandbox::new()
        .run("--version")
        .exits(0)
        .says(&format!("tb-suite {}\nfeatures: {features} ", env!("CARGO_PKG_VERSION")));
}

/// The suite of an earlier release, as far as the frozen files go: they replace today's, and `runtime` is absent.
fn older_suite() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    let frozen = project("tests/frozen/suite").display().to_string();
    sandbox.shell(&format!("rm -r scenarios/runtime && cp -r '{frozen}'/. scenarios")).exits(0);
    sandbox
}

#[test]
fn an_update_keeps_what_was_edited_and_its_command_accepts_what_changed() {
    const WAIVER: &str = "\n# ours\n[[waiver]]\nlink = 'G2->G5'\nmin = 20\nuntil = 2999-01-01\nreason = 'cable'\n";
    let (sandbox, gate) = (older_suite(), "run scenarios --simulate mi210 --baseline baseline.json --deny new");
    let edited = sandbox.read("scenarios/gpu/local.toml").replace("description = \"", "description = \"Ours. ");
    sandbox.write("scenarios/gpu/local.toml", &edited).write("scenarios/ours.cfg", "1 1 (C0->C0->C0)");
    sandbox.write("scenarios/suite.toml", sandbox.read("scenarios/suite.toml") + WAIVER);
    sandbox.write("scenarios/gpu/hbm.toml", sandbox.read("scenarios/gpu/hbm.toml").replace('\n', "\r\n"));
    sandbox.shell("tb-suite run scenarios --simulate mi210 --repeat 5 && tb-suite baseline save reports/latest --to baseline.json").exits(0);

    let outcome =
        sandbox.run("init --update").exits(0).says("Added 11 files: runtime/").says("Replaced 1 file: suite.toml");
    let outcome = outcome.says("Kept, since you have changed them: gpu/local.toml\n").says("\n-description = \"Ours. ");
    assert_eq!(sandbox.read("scenarios/gpu/local.toml"), edited);
    assert_eq!(
        sandbox.read("scenarios/suite.toml"),
        std::fs::read_to_string(project("scenarios/suite.toml")).unwrap() + WAIVER
    );
    sandbox.run(gate).exits(1);
    let command = outcome.stdout.lines().last().unwrap();
    assert!(command.ends_with("--reason 'new suite' --filter 'runtime/*'"), "{command}");
    sandbox.shell(&command.replace("--repeat 5", "--repeat 5 --simulate mi210")).exits(0);
    sandbox.run(gate).exits(0);
    assert!(!sandbox.run("init --update").exits(0).says("No case has changed").stdout.contains("Replaced"));
}

#[test]
fn an_update_says_when_an_edited_file_no_longer_fits_the_others() {
    let sandbox = older_suite();
    sandbox.write("scenarios/suite.toml", sandbox.read("scenarios/suite.toml").replace("\"15%\"", "\"20%\""));
    sandbox.run("init --update").exits(1).says("\n+largest_copy = ").says("cannot be planned as it is now");
    sandbox.run("init --update elsewhere").exits(2).says("holds no suite to update");
}
