//! The GPU executors against stand-in libraries, which are built from the vendors' headers and run the kernels'
//! source on the CPU.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use crate::sandbox::{Outcome, Sandbox, list, project};

pub const BRIEF: &str = "--size 64K --option num_iterations=3 --option num_warmups=1";
pub const NO_FLOORS: &str = "--set link_floor=none --set gpu_floor=none --set host_share=0 --set peer_share=0 --set memory_share=0 --set sibling_gap=none";

pub static LIBRARIES: LazyLock<PathBuf> = LazyLock::new(|| {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("standin");
    let headers = std::env::var_os("TB_TEST_HEADERS").expect("TB_TEST_HEADERS is not set; see .ci/install-tools");
    assert!(Command::new(project("tests/standin/build")).arg(headers).arg(&out).status().unwrap().success());
    out
});

/// Two stand-in GPUs, with what their drivers would put in sysfs. `libraries` is a folder of `LIBRARIES`.
pub fn standin(libraries: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for gpu in [1, 2] {
        let (node, device) =
            (format!("sys/class/kfd/kfd/topology/nodes/{gpu}"), format!("sys/bus/pci/devices/0000:{gpu}5:00.0"));
        let properties = format!(
            "simd_count 8\ndomain 0\nlocation_id {}\nnum_sdma_engines 2\nnum_sdma_xgmi_engines 4",
            (gpu * 16 + 5) << 8
        );
        sandbox.write(&format!("{node}/properties"), properties).write(&format!("{node}/gpu_id"), format!("{gpu}00"));
        sandbox.write(
            &format!("{node}/io_links/1/properties"),
            format!("type 11\nnode_to {}\nmax_bandwidth 64000", 3 - gpu),
        );
        let files = [
            ("vendor", "0x1002"),
            // The id of no product, so that no platform's limits apply.
            ("device", "0x0001"),
            ("class", "0x120000"),
            ("max_link_speed", "32.0 GT/s PCIe"),
            ("max_link_width", "16"),
        ];
        files.into_iter().for_each(|(file, text)| {
            sandbox.write(&format!("{device}/{file}"), text);
        });
    }
    sandbox.set("LD_LIBRARY_PATH", LIBRARIES.join(libraries)).set("TB_SUITE_SYSFS", "sys").set("STANDIN_LOG", "calls");
    sandbox
}

pub fn hip() -> Sandbox {
    standin("rocm/lib")
}

pub fn run_lines(sandbox: &Sandbox, lines: &str, flags: &str) -> Outcome {
    sandbox.write("calls", "").write("s.cfg", lines).run(&format!("run s.cfg {BRIEF} {flags}"))
}

pub fn calls(sandbox: &Sandbox, call: &str) -> usize {
    sandbox.read("calls").lines().filter(|line| *line == call).count()
}

pub fn run_every_executor(sandbox: &Sandbox) -> Outcome {
    sandbox.run(&format!("run '{}' --timeout 5m", project("tests/e2e/gpu/executors.toml").display())).exits(0)
}

pub fn run_starter_suite(sandbox: &Sandbox) {
    sandbox
        .run(&format!("run '{}' --tag quick {BRIEF} {NO_FLOORS} --timeout 5m", project("scenarios/gpu").display()))
        .exits(0)
        .says("PASSED: 24 pass");
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_runs_every_executor() {
    let sandbox = hip();
    run_every_executor(sandbox.set("STANDIN_ARCH", "gfx1250")).says("PASSED: 34 pass; 34 unchecked\n");
    assert!(sandbox.case("executors/search")["notes"].to_string().contains("the search chose"));
    let clocks = |id: &str| sandbox.case(&format!("executors/{id}"))["attempts"][0]["clocks"].clone();
    assert_eq!(clocks("streams[events=true]"), json!(["events", "events", "events", "events"]));
    assert_eq!(clocks("streams[events=false]"), json!(["host", "host", "host", "host"]));
    assert_eq!(clocks("copies"), json!(["events", "host", "host", "host", "events", "host"]));
    assert_eq!(clocks("orders[order=0]"), json!(["kernel", "kernel"]));
    assert!(sandbox.case("executors/pingpong[flags=moving]")["transfers"][0]["latency_us"].as_f64() > Some(0.0));
    assert!(
        calls(&sandbox, "hipMemcpyBatchAsync 6") > 0
            && calls(&sandbox, "hiprtcCompileProgram --offload-arch=gfx1250:sramecc+:xnack-") > 0
    );
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_runs_the_starter_suite_peers_included() {
    let sandbox = hip();
    run_starter_suite(&sandbox);
    assert!(calls(&sandbox, "hipMemcpyAsync NoCU") > 0 && calls(&sandbox, "GPU_MAX_HW_QUEUES=16") > 0);
    let results = sandbox.results();
    let gpu = &results["machine"]["gpus"][1];
    assert_eq!(
        (&gpu["arch"], &gpu["pci"], &gpu["dma_engines"], &gpu["memory_peak"]),
        (&json!("gfx942"), &json!("0000:25:00.0"), &json!(6), &json!(5324.8))
    );
    assert_eq!(gpu["peers"], json!([{ "gpu": 0, "kind": "xgmi", "hops": 1, "peak": 64.0, "access": true }]));
    assert_eq!(gpu["host_peak"].as_f64().unwrap().round(), 63.0);
    assert_eq!(
        (&results["software"]["rocm"], &results["software"]["GPU_MAX_HW_QUEUES"]),
        (&json!("7.1.0-standin"), &json!("16"))
    );
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_gives_each_memory_letter_its_own_flags() {
    let sandbox = hip();
    run_lines(&sandbox, "1 1 (C0B0D0K0->G1->F0U1M0)\n1 1 (F0->C0->U1)", "--option validate_direct=1").exits(0);
    let expected = [
        ("hipHostMalloc NumaUser", 1),
        // Also the start flag, and the receipts of two GPUs.
        ("hipHostMalloc NumaUser Coherent", 4),
        ("hipHostMalloc NumaUser NonCoherent", 1),
        ("hipHostMalloc NumaUser Uncached", 1),
        ("hipExtMallocWithFlags Finegrained", 1),
        ("hipExtMallocWithFlags Uncached", 1),
        ("hipMallocManaged", 1),
    ];
    assert_eq!(expected.map(|(call, _)| (call, calls(&sandbox, call))), expected);
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_honours_engines_xccs_masks_and_slots() {
    let sandbox = hip();
    run_lines(&sandbox, "2 1 (G0->D0.3->G1) (C0->D1.0->G1G1)", "").exits(0);
    assert_eq!([3, 0].map(|engine| calls(&sandbox, &format!("hsa_amd_memory_async_copy_on_engine {engine}"))), [4, 8]);
    run_lines(&sandbox, "1 1 (G1->D1->C0)", "--option use_hsa_dma=1").exits(0);
    assert_eq!(calls(&sandbox, "hsa_amd_memory_async_copy"), 4);
    run_lines(&sandbox, "1 1 (G0->D0.5->G1)", "").exits(3).says("DMA engine 5 does not serve");
    run_lines(&sandbox, "1 1 (H0->D0.1->G1)", "").exits(2).says("only pinned and GPU memory");
    run_lines(
        &sandbox,
        "2 2 (G0->G0.*->N) (G0->G0B->G1)\n1 1 (N G0 F1)+20(N G1 F0)",
        "--option xcc_pref_table=0,1,1,0 --option cu_mask=0",
    )
    .exits(0);
    assert_eq!(calls(&sandbox, "hipExtStreamCreateWithCUMask 3"), 2);
    run_lines(&sandbox, "1 1 (G0->T0->G1)", "").exits(2).says("needs a tensor copy engine");
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_reuses_buffers_streams_and_kernels_within_a_round() {
    let sandbox = hip();
    let made = |lines: usize| {
        run_lines(&sandbox, &"2 1 (G0->G0->G1) (G1->G1->G0)\n".repeat(lines), "").exits(0);
        sandbox.read("calls")
    };
    assert_eq!(made(1), made(4));
    assert_eq!(calls(&sandbox, "hiprtcCompileProgram --offload-arch=gfx942:sramecc+:xnack-"), 2);
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_frees_the_buffers_that_a_larger_run_cannot_use() {
    let sandbox = hip();
    run_lines(&sandbox, "-1 (C0->D0->G0 1 64K)\n-1 (C0->D0->G0 1 1M)", "").exits(0);
    assert_eq!(["hipFree", "hipHostFree", "a bad free"].map(|call| calls(&sandbox, call)), [1, 1, 0]);
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_that_corrupts_or_skips_a_copy_is_red() {
    let lines = [
        "1 1 (G0->G0->G1)",
        "1 1 (G0->G0->N)",
        "1 1 (N->G0->C0)",
        "1 1 (G0->D0->G1)",
        "1 1 (G0->D0.2->C0)",
        "1 1 (G0->B0->G0)",
    ];
    for (fault, line) in ["corrupt", "skip", "skip-one"].into_iter().flat_map(|fault| lines.map(|line| (fault, line))) {
        let sandbox = hip();
        run_lines(
            sandbox.set("STANDIN_FAULT", fault),
            &format!("## hit\n{line}\n## spared\n1 1 (G1->G1->G1)"),
            "--retries 2",
        )
        .exits(1)
        .says("corrupt data");
        assert_eq!(sandbox.exceptions(), ["fail s/hit"], "{fault} in {line}");
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_faults_cost_one_case() {
    let sandbox = hip();
    let lines = "## hit\n1 1 (G0->D0->G0)\n## spared\n1 1 (G1->D1->G1)";
    run_lines(&sandbox, &format!("-1 (G0->D0->G1 1 1000M)\n{lines}"), "")
        .exits(3)
        .says("cannot allocate 1000.0 MiB of G0: hipMalloc failed: out of memory (2)");
    assert_eq!(sandbox.exceptions().len(), 1);
    for (fault, message) in [("crash", "Memory access fault by GPU"), ("hang", "timed out after 3s")] {
        run_lines(sandbox.set("STANDIN_FAULT", fault), lines, "--timeout 3s").exits(3).says(message);
        assert_eq!(sandbox.exceptions(), ["error s/hit"]);
    }
    run_lines(sandbox.set("STANDIN_FAULT", "block"), lines, "").exits(0).says("had no common start");
    run_lines(sandbox.set("STANDIN_GPUS", "1"), lines, "").exits(3).says("1 GPU on the PCI bus").says("0000:25:00.0");
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_pingpong_whose_flags_never_arrive_gives_up_at_its_limit() {
    let sandbox = hip();
    let lines = "## hit\n1 1 (N G0 F1)+20(N G1 F0)\n## spared\n1 1 (G1->G1->G1)";
    run_lines(sandbox.set("STANDIN_FAULT", "unseen"), lines, "--option pnp_spin_limit=5")
        .exits(3)
        .says("gave up waiting");
    assert_eq!(sandbox.exceptions(), ["error s/hit"]);
    // The serve, a first look for the answer, and five more.
    assert_eq!(calls(&sandbox, "a lost flag"), 7);
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_without_a_clock_rate_is_timed_against_the_host_and_rivals_are_counted() {
    let sandbox = hip();
    for process in ["71", "72"] {
        sandbox.write(&format!("sys/class/kfd/kfd/proc/{process}/queues/0/gpuid"), "100");
    }
    run_lines(sandbox.set("STANDIN_CLOCK_KHZ", "0"), "1 1 (G0->G0->G0)", "")
        .exits(0)
        .says("other processes on its GPUs: 1");
    let attempt = sandbox.results()["runs"][0]["attempts"][0].clone();
    let mut spans = list(&attempt["samples_ms"][0]).iter().zip(list(&attempt["wall_ms"]));
    assert!(spans.all(|(own, wall)| (0.0..wall.as_f64().unwrap() * 2.0).contains(&own.as_f64().unwrap())), "{attempt}");
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_storage_is_verified_and_never_overwritten_unasked() {
    for (libraries, how) in [("rocm/lib", "through pinned host memory"), ("rocm-hipfile/lib", "through hipFile")] {
        let (sandbox, data) =
            (standin(libraries), (0..100_000u32).map(|number| (number % 251) as u8).collect::<Vec<u8>>());
        sandbox.write("folder/other", "").write("data", &data);
        let both_ways = "-3 (G0->F0->S0 3 9000004) (S0->F1->G1 2 20004) (G1->F1->S1 1 4)";
        run_lines(&sandbox, both_ways, "--storage folder,new --option byte_offset=12 --option tb_storage_timed_sync=1")
            .exits(0)
            .says(how);
        assert!(!sandbox.path("new").exists() && sandbox.path("folder").read_dir().unwrap().count() == 1);

        run_lines(&sandbox, "1 2 (S0->F0->G0)", "--storage data").exits(0);
        run_lines(&sandbox, "1 2 (S0->F0->G0)", "--storage data --option byte_offset=1M").exits(3).says("holds only");
        run_lines(&sandbox, "1 2 (G0->F0->S0)", "--storage data").exits(2).says("--overwrite-files");
        run_lines(&sandbox, "1 2 (G0->F0->S0)", "--storage /dev/absent").exits(2).says("no such device");
        assert_eq!(std::fs::read(sandbox.path("data")).unwrap(), data);
        run_lines(&sandbox, "1 2 (G0->F0->S0)", "--storage data --overwrite-files").exits(0);
        assert_ne!(std::fs::read(sandbox.path("data")).unwrap(), data);
    }
}

#[test]
#[cfg(not(feature = "link-hip"))]
#[ignore = "needs the HIP headers and ROCm's libraries"]
fn the_rocm_flag_takes_that_rocm_and_no_other() {
    let sandbox = hip();
    run_lines(&sandbox, "1 1 (G0->D0->G1)", "--rocm sys").exits(3).says("cannot open libamdhip64 in sys/lib");
    run_lines(&sandbox, "1 1 (G0->D0->G1)", "--rocm absent").exits(2);
    run_lines(
        sandbox.set("LD_LIBRARY_PATH", ""),
        "1 1 (G0->D0->G1)",
        &format!("--rocm '{}'", LIBRARIES.join("rocm").display()),
    )
    .exits(0);
    // The real library has every function in the table, and gets as far as looking for a device.
    let real = format!("machine --rocm '{}'", std::env::var("TB_TEST_ROCM").unwrap());
    sandbox.set("ROCR_VISIBLE_DEVICES", "").run(&real).exits(3).says("hipInit failed");
}
