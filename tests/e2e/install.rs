//! What an installed binary writes for itself. `.ci/test-packages` tests the packages.

use crate::sandbox::Sandbox;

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
