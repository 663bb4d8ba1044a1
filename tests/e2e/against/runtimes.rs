//! Two stand-in ROCm installations, each with a speed of its own.
#![cfg(not(feature = "link-hip"))]

use serde_json::Value;

use crate::gpu::{BRIEF, calls, hip};
use crate::rocm::{PARTS, install};
use crate::sandbox::{Outcome, Sandbox};

/// Each folder with its GB/s. They are so low that the stand-in can keep to them.
fn with_installations(speeds: &[(&str, f64)]) -> Sandbox {
    let sandbox = hip();
    for (folder, speed) in speeds {
        install(&sandbox, folder);
        sandbox.write(&format!("{folder}/lib/STANDIN_GB_PER_S"), speed.to_string());
        sandbox.write(&format!("{folder}/.info/version"), folder);
    }
    sandbox.set("LD_LIBRARY_PATH", "").write("s.cfg", "## dma\n1 1 (G0->D0->G1)\n");
    sandbox
}

fn run(sandbox: &Sandbox, flags: &str) -> Outcome {
    sandbox.run(&format!("run s.cfg {BRIEF} {flags}"))
}

#[test]
#[ignore = "needs the HIP headers"]
fn the_slower_of_two_runtimes_fails_and_each_side_loads_only_its_own() {
    let sandbox = with_installations(&[("fast", 0.05), ("slow", 0.04)]);
    for (candidate, reference, code, drop) in [("slow", "fast", 1, 0.2), ("fast", "slow", 0, -0.25)] {
        let outcome = run(&sandbox, &format!("--rocm {candidate} --against rocm={reference}")).exits(code);
        outcome.says(&format!("rocm is {candidate} in the candidate, and {reference} in the reference"));
        let results = sandbox.results();
        assert!((results["runs"][0]["transfers"][0]["against"]["drop"].as_f64().unwrap() - drop).abs() < 0.01);
        for (software, folder) in [(&results["software"], candidate), (&results["against"]["software"], reference)] {
            for (part, file) in PARTS {
                let own = sandbox.path(&format!("{folder}/lib/{file}")).canonicalize().unwrap();
                assert_eq!(software[part].as_str(), own.to_str());
            }
        }
    }
    assert_eq!(calls(&sandbox, "another process has the GPUs open"), 0);
}

#[test]
#[ignore = "needs the HIP headers"]
fn two_names_for_one_installation_are_refused() {
    let sandbox = with_installations(&[("real", 0.05)]);
    sandbox.shell("ln -s real link").exits(0);
    run(&sandbox, "--rocm real --against rocm=link").exits(2).says("both sides loaded the same libraries");
    run(&sandbox, "--rocm real --against rocm=real/").exits(0).says("both sides have the same versions");
    run(sandbox.set("ROCM_PATH", "real"), "--against rocm=link").exits(2).says("libamdhip64.so.7");
    for variable in ["ROCM_PATH", "LD_LIBRARY_PATH"] {
        run(&sandbox, &format!("--rocm real --against env:{variable}=mistyped")).exits(2).says("the same libraries");
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_broken_reference_runtime_is_never_a_pass() {
    let sandbox = with_installations(&[("new", 0.05), ("old", 0.05)]);
    for (fault, words) in [("crash", "Memory access fault"), ("hang", "timed out"), ("corrupt", "corrupt data")] {
        sandbox.write("old/lib/STANDIN_FAULT", fault);
        let timeout = if fault == "hang" { "3s" } else { "60s" };
        run(&sandbox, &format!("--rocm new --against rocm=old --timeout {timeout}")).exits(3).says(words);
    }
    sandbox.write("old/lib/libamdhip64.so.7", "");
    run(&sandbox, "--rocm new --against rocm=old").exits(3).says("the reference (rocm=old) cannot be used");
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_variable_is_set_or_unset_for_the_reference_alone() {
    let sandbox = hip();
    sandbox.write("s.cfg", "1 1 (G0->D0->G1)").set("STANDIN_GB_PER_S", "0.04").set("HSA_XNACK", "1");
    let outcome = run(&sandbox, "--against env:STANDIN_GB_PER_S=0.05 --against env:HSA_XNACK").exits(1);
    outcome.says("20% slower").says("HSA_XNACK is 1 in the candidate, and unset in the reference");
    assert!(sandbox.results()["against"]["software"]["HSA_XNACK"].is_null());
}

#[test]
#[ignore = "needs the HIP headers"]
fn bisect_steps_over_a_folder_that_does_not_load() {
    let sandbox = with_installations(&[("b1", 0.05), ("b2", 0.05), ("b3", 0.05), ("b4", 0.05), ("b5", 0.04)]);
    sandbox.write("b3/lib/libamdhip64.so.7", "");
    sandbox.run(&format!("bisect s.cfg {BRIEF} --builds rocm=b1 rocm=b2 rocm=b3 rocm=b4 rocm=b5")).exits(1);
    let found: Value = serde_json::from_str(&sandbox.read("reports/bisect/bisect.json")).unwrap();
    assert_eq!([&found["changes"][0]["last_good"], &found["skipped"][0]], ["rocm=b4", "rocm=b3"]);
    sandbox.shell(found["changes"][0]["command"].as_str().unwrap()).exits(1);
}
