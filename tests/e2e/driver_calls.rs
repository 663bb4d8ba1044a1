//! How often the stand-in for HIP is called. A call that is repeated for nothing changes a count here.

use itertools::Itertools;

use crate::gpu::{BRIEF, NO_FLOORS, hip, run_lines, standin};
use crate::sandbox::{Sandbox, project};

fn tallied() -> Sandbox {
    let sandbox = hip();
    sandbox.set("STANDIN_TALLY", "tally");
    sandbox
}

/// Of each function, since the last time that this was asked.
fn counts<const N: usize>(sandbox: &Sandbox, functions: [&str; N]) -> [usize; N] {
    let tally = sandbox.read("tally");
    sandbox.write("tally", "");
    functions.map(|function| tally.lines().filter(|line| *line == function).count())
}

#[test]
#[ignore = "needs the HIP headers"]
fn the_quick_suite_makes_these_calls_and_no_more() {
    let (sandbox, suite) = (tallied(), project("scenarios/gpu"));
    let command = format!("run '{}' --tag quick {BRIEF} {NO_FLOORS} --retries 0 --timeout 5m", suite.display());
    sandbox.set("STANDIN_GPUS", "3").run(&command).exits(0);
    let tally = sandbox.read("tally");
    let counted = tally.lines().sorted().dedup_with_count().map(|(count, function)| format!("{count:5} {function}"));
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("driver_calls", counted.format("\n").to_string());
    });
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_kernel_is_compiled_once_for_each_side_however_many_workers_load_it() {
    let (sandbox, lines) = (tallied(), "2 1 (G0->G0->G1) (G1->G1->G0)");
    // The transfer's module and the supporting one, on two GPUs, in three rounds.
    run_lines(&sandbox, lines, "--repeat 3").exits(0);
    assert_eq!(counts(&sandbox, ["hiprtcCompileProgram", "hipModuleLoadData"]), [2, 12]);
    // The verdict is left to chance, since the stand-in has the host's noise.
    run_lines(&sandbox, lines, "--against env:SIDE=other");
    let [compiled, workers] = counts(&sandbox, ["hiprtcCompileProgram", "hipInit"]);
    assert!(compiled == 4 && workers > 4, "{compiled} modules for {workers} workers");
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_gpu_that_rests_keeps_its_buffers_unless_they_are_large() {
    let sandbox = tallied();
    for (memory, frees) in [(16 << 20, 0), (1 << 20, 4)] {
        let lines = "1 1 (G0->D0->G0)\n1 1 (G1->D1->G1)\n1 1 (G0->D0->G0)";
        run_lines(sandbox.set("STANDIN_MEMORY", memory.to_string()), lines, "").exits(0);
        assert_eq!(counts(&sandbox, ["hipFree"]), [frees]);
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn among_destinations_that_are_checked_together_the_wrong_one_is_blamed() {
    // Only GPU 0 skips its transfers, and the check between samples is the first to see that.
    let lines = "4 1 (G1->G1->C0) (G1->G1->G1) (G0->D0->G1) (G1->G1->G0)";
    let sandbox = hip();
    run_lines(sandbox.set("STANDIN_FAULT", "skip"), lines, "").exits(1);
    let fault = &sandbox.results()["runs"][0]["attempts"][0]["fault"];
    assert!(fault["transfer"] == 2 && fault["message"].to_string().contains("16 of 16 words"), "{fault}");
}

#[test]
#[ignore = "needs the CUDA header"]
fn a_check_that_the_runtime_drops_is_no_pass() {
    let sandbox = standin("cuda");
    sandbox.set("STANDIN_FAULT", "unverified");
    run_lines(&sandbox, "1 1 (G0->G0->G1)", "").exits(3).says("the kernel that verifies the data did not run");
}
