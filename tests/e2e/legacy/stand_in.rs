//! The presets on the real executors: against the stand-in libraries and, where there is one, on a GPU.

use super::{measured, numbers};
use crate::gpu::{hip, standin};
use crate::sandbox::Sandbox;

/// Every preset that one GPU allows, but the tensor copy and the batch, which not every GPU has.
const FOR_ONE_GPU: [&str; 11] = [
    "p2p",
    "A2A_LOCAL=1 a2a",
    "A2A_LOCAL=1 BLOCKSIZES=256 UNROLLS=2 NUM_SUB_EXECS=2 a2asweep",
    "SWEEP_MAX=2 scaling",
    "SWEEP_TEST_LIMIT=3 SWEEP_MAX=3 SWEEP_SEED=1 SWEEP_FILE=log rsweep",
    "rings",
    "TB_STORAGE_PATHS=. nvme",
    "BLOCKSIZES=256 UNROLLS=2,4 NUM_SUB_EXECS=2 gfxsweep",
    "BLOCKSIZES=256 UNROLLS=4 ELEM_BYTES=16 TEMPORAL_MASK=1 PREWARM_MSEC=5 USE_WALLCLOCK=0 hbm",
    "BATCHSIZES=0,2 empty",
    "smoketest",
];

fn run_all(sandbox: &Sandbox, presets: &[&str], size: &str) {
    for preset in presets {
        let text =
            measured(sandbox, &format!("NUM_ITERATIONS=2 NUM_WARMUPS=1 NUM_LAPS=20 {preset} {size}")).exits(0).stdout;
        assert!(!text.contains("NaN") && !text.contains(" inf"), "{text}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn real_gpu_runs_every_preset_that_one_allows() {
    let sandbox = Sandbox::new();
    run_all(&sandbox, &FOR_ONE_GPU, "64M");
    run_all(&sandbox, &["p2p_latency", "A2A_LOCAL=1 a2a_latency", "wallclock"], "64M");
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_runs_the_presets() {
    let sandbox = hip();
    run_all(sandbox.set("STANDIN_ARCH", "gfx1250").set("GFX_UNROLL", "2"), &FOR_ONE_GPU, "16K");
    let others = [
        "one2all",
        "SWEEP_MAX=1 schmoo",
        "NUM_SUB_EXECS=2 GFX_SUB_EXECS=2 bmasweep",
        "BLOCKSIZES=64 LDS_BYTES=8192 NUM_SUB_EXECS=2 tdmsweep",
        "p2p_latency",
        "one2all_latency",
        "a2a_latency",
        "ring_latency",
    ];
    run_all(&sandbox, &others, "16K");
}

#[test]
#[ignore = "needs the CUDA headers"]
fn cuda_runs_the_presets() {
    run_all(&standin("cuda"), &[&FOR_ONE_GPU[..], &["a2a", "p2p_latency", "wallclock"]].concat(), "16K");
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_shows_clocks_cus_and_wrong_data() {
    let sandbox = hip();
    let text = measured(&sandbox, "NUM_TIMESTAMPS=100 wallclock").exits(0).stdout;
    let row = numbers(&text, r"AVG │ +([0-9.]+) │ +([0-9.]+) │ +([0-9.]+) │");
    assert!(row[2] > 0.0 && (row[0] / 100.0 - row[1]).abs() < 0.01, "{text}");
    measured(&sandbox, "USE_BARRIER=0 USE_BLOCKCOUNT=3 wallclock").exits(0);

    let both = measured(&sandbox, "SHOW_ITERATIONS=1 NUM_ITERATIONS=2 cmdline 16K 2 2 G0 G0 G1 G0 G0 G0").exits(0);
    let text = both.says("CUs: 0:00 1:01 │ XCCs: 0 1").says("CUs: 0:02 1:03 │").stdout;
    let [executor, first, second] = ["Executor: GPU 00", "Transfer 0", "Transfer 1"]
        .map(|label| numbers(&text, &format!(r"{label} .*?([0-9.]+) ms"))[0]);
    assert!(executor >= first.max(second), "{text}");

    measured(&sandbox, "NUM_ITERATIONS=1 MAX_VAR_SUBEXEC=2 MIN_VAR_SUBEXEC=2 cmdline 16K 1 0 G0 G0 G1")
        .exits(0)
        .says("G0:2 -> G1");
    measured(&sandbox, "STANDIN_FAULT=corrupt cmdline 16K 1 1 G0 D0 G1").exits(1).says("data mismatch");
}
