//! Calls on the stand-ins for HIP and CUDA, which have no defect here.

use super::call;
use crate::gpu::{calls, hip};
use crate::sandbox::{Outcome, Sandbox, list, project};

/// No limit binds, since the stand-in has the host's noise.
pub const UNHURRIED: &str = "--set largest_copy=1M --set call_patience=10000000 --retries 0";

fn run_shipped(sandbox: &Sandbox) -> Outcome {
    let brief = "--option num_iterations=2 --option num_warmups=0 --timeout 5m";
    sandbox.run(&format!("run '{}' {UNHURRIED} {brief}", project("scenarios/runtime").display()))
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_makes_every_shipped_call() {
    let sandbox = hip();
    run_shipped(sandbox.set("STANDIN_TALLY", "tally")).exits(0).says("PASSED: 377 pass, 3 skipped");
    let tally = sandbox.read("tally");
    let count = |function: &str| tally.lines().filter(|line| *line == function).count();
    let made = "hipMemcpy hipMemcpy2D hipMemcpy2DAsync hipMemcpy3D hipMemcpy3DAsync hipMemcpyPeerAsync hipMemcpyBatchAsync \
                hipMemset hipMemsetAsync hipMemset2D hipMemset2DAsync hipMemset3D hipMemset3DAsync hipMemPrefetchAsync \
                hipGraphLaunch hipIpcGetMemHandle";
    made.split_whitespace().for_each(|function| assert!(count(function) > 0, "{function}"));
    let pairs = [
        ("hipMallocAsync", "hipFreeAsync"),
        ("hipHostRegister", "hipHostUnregister"),
        ("hipIpcOpenMemHandle", "hipIpcCloseMemHandle"),
        ("hipGraphInstantiate", "hipGraphExecDestroy"),
    ];
    for (taken, returned) in pairs {
        assert!(count(taken) > 0 && count(taken) == count(returned), "{taken}");
    }
}

#[test]
#[ignore = "needs the CUDA header"]
#[cfg(not(feature = "link-hip"))]
fn cuda_makes_every_shipped_call() {
    let sandbox = crate::gpu::standin("cuda");
    run_shipped(&sandbox).exits(0).says("the runtime has no HSA");
    assert!(sandbox.results()["software"]["cuda"].is_string());
}

#[test]
#[ignore = "needs the HIP headers"]
fn calls_have_the_runtimes_default_settings_and_executors_have_more_queues() {
    let sandbox = hip();
    let scenario =
        call("call = 'copy'; src = 'C0'; dst = 'G0'", "") + "[[test]]\nname = 'dma'\ntransfers = '1 1 (C0->D0->G0)'";
    sandbox.write("s.toml", scenario).run("run s.toml --size 4K").exits(0);
    // Discovery is the other worker with more queues.
    assert_eq!(["GPU_MAX_HW_QUEUES=", "GPU_MAX_HW_QUEUES=16"].map(|line| calls(&sandbox, line)), [1, 2]);
}

#[test]
#[ignore = "needs the HIP headers"]
fn the_figure_covers_the_work_and_the_time_held_stands_beside_it() {
    let sandbox = hip();
    let steps = "steps = [{ call = 'copy_async', dst = 'G0' }, { call = 'copy_async', dst = 'C0' }]";
    let rest = "size = 4\nsweep.timed = ['done', 'last_step', 'return']\noptions.num_iterations = 5";
    sandbox.write("s.toml", call(&format!("src = 'C0'; timed = '{{{{ timed }}}}'; {steps}"), rest));
    // Each call returns after 20 ms, and is done after 40 ms.
    sandbox.set("STANDIN_CALL_US", "40000").run("run s.toml").exits(0).says("it holds its caller for");
    for (timed, figure, held) in [("done", 80e3, 40e3), ("last_step", 40e3, 20e3), ("return", 40e3, 40e3)] {
        let transfer = &sandbox.case(&format!("s/t[timed={timed}]"))["transfers"][0];
        let fastest =
            list(&transfer["samples_ms"]).iter().map(|ms| ms.as_f64().unwrap() * 1e3).fold(f64::MAX, f64::min);
        assert!(
            (figure..1.9 * figure).contains(&fastest) && transfer["held_us"].as_f64().unwrap() >= held,
            "{transfer}"
        );
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn only_a_small_call_is_primed_and_never_the_first() {
    for (keys, samples, made) in [("size = 4", 2, 2), ("size = 4", 5, 9), ("size = '128K'", 5, 5)] {
        let (sandbox, rest) = (hip(), format!("{keys}\noptions = {{ num_iterations = {samples}, num_warmups = 0 }}"));
        sandbox.write("s.toml", call("call = 'fill'; dst = 'G0'", &rest));
        sandbox.set("STANDIN_TALLY", "tally").run("run s.toml").exits(0);
        assert_eq!(sandbox.read("tally").lines().filter(|line| *line == "hipMemset").count(), made, "{keys}");
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_mapped_file_is_our_own_and_leaves_nothing_behind() {
    let sandbox = hip();
    sandbox
        .write("temporary/other", "")
        .write("s.toml", call("call = 'copy'; src = 'H0'; dst = 'G0'; host = 'file'", ""));
    sandbox.set("TMPDIR", "temporary").set("STANDIN_DEFECT", "crash:file").run("run s.toml --size 4K").exits(3);
    assert_eq!(std::fs::read_dir(sandbox.path("temporary")).unwrap().count(), 1);
    sandbox.set("TMPDIR", "absent").run("run s.toml --size 4K").exits(3).says("cannot make a temporary file");
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_runtime_without_pools_or_migration_skips_those_calls() {
    for (lacking, file, reason) in
        [("pool", "allocation", "memory pools"), ("prefetch", "managed", "memory that migrates")]
    {
        let (sandbox, path) = (hip(), project(&format!("scenarios/runtime/{file}.toml")));
        let command = format!("run '{}' {UNHURRIED} --option num_iterations=1", path.display());
        sandbox.set("STANDIN_LACKS", lacking).run(&command).exits(0).says(reason);
    }
}
