//! How many bytes the reports take.

use crate::sandbox::{RESULTS, Sandbox, list};

#[test]
fn five_rounds_of_the_shipped_suite_stay_small_and_are_judged_alike_from_the_file() {
    let sandbox = Sandbox::new();
    sandbox.write("noisy.toml", "like = 'mi300x'\nsimulate.noise = '1%'").run("init").exits(0);
    sandbox.run("run scenarios/ --simulate noisy.toml --repeat 5").exits(0);
    let measured = sandbox.results();
    let cases = list(&measured["runs"]).len() + list(&measured["checks"]).len();
    for (file, most_for_each) in [("results.json", 6_000), ("report.html", 900), ("junit.xml", 265)] {
        let bytes = sandbox.read(&format!("reports/latest/{file}")).len();
        assert!(bytes < most_for_each * cases, "{file} has {bytes} bytes for {cases} cases");
    }
    sandbox.run(&format!("judge {RESULTS}")).exits(0);
    let judged = sandbox.results();
    assert!(list(&measured["runs"]).len() > 400);
    assert!(measured["runs"] == judged["runs"] && measured["checks"] == judged["checks"]);
}

#[test]
fn real_samples_have_seven_digits() {
    let sandbox = Sandbox::new();
    // Each sample is a third of a whole number of nanoseconds.
    sandbox.write("s.cfg", "1 1 (C0->C0->C0)");
    sandbox.run("run s.cfg --cpu-only --size 64K --option num_iterations=20 --option num_subiterations=3").exits(0);
    let attempt = &sandbox.results()["runs"][0]["attempts"][0];
    for sample in list(&attempt["samples_ms"][0]).iter().chain(list(&attempt["wall_ms"])) {
        let sample = sample.as_f64().unwrap();
        assert_eq!(format!("{sample:.6e}").parse(), Ok(sample));
    }
}
