//! The GPU executors against the stand-in for CUDA.
#![cfg(not(feature = "link-hip"))]

use crate::gpu::{calls, run_every_executor, run_lines, run_starter_suite, standin};

#[test]
#[ignore = "needs the CUDA header"]
fn cuda_runs_every_executor_and_refuses_what_it_lacks() {
    let sandbox = standin("cuda");
    run_every_executor(&sandbox).says("PASSED: 34 pass; 34 unchecked\n");
    run_starter_suite(&sandbox);
    assert_eq!(sandbox.results()["machine"]["gpus"][0]["memory_peak"], 3352.32);
    for (line, flags) in [
        ("F0 G0 G0", ""),
        ("B0 G0 G0", ""),
        ("G0 C0 C0", ""),
        ("H0 G0 G0", ""),
        ("G0 D0.0 G1", ""),
        ("G0 G0 G1", "--option cu_mask=0"),
        ("G0 D0 G1", "--option use_hsa_dma=1"),
    ] {
        run_lines(&sandbox, &format!("1 1 {line}"), flags).exits(2).says("G0 (Stand-in GPU, sm_90) lacks");
    }
    run_lines(&sandbox, "1 1 (C0->D0->G0)", "--dialect 1.60").exits(0);
    run_lines(sandbox.set("STANDIN_FAULT", "skip"), "1 1 (G0->D0->G1)", "").exits(1).says("was never written");
}

#[test]
#[ignore = "needs the CUDA header"]
fn cuda_batches_copies_with_the_call_that_its_driver_has() {
    let sandbox = standin("cuda");
    for (version, older_calls) in [("12080", 4), ("12090", 4), ("13000", 0)] {
        run_lines(sandbox.set("STANDIN_CUDA_VERSION", version), "1 3 (G0->B0->G0C0)", "").exits(0);
        assert_eq!(calls(&sandbox, "cuMemcpyBatchAsync of CUDA 12"), older_calls, "{version}");
    }
}

#[test]
#[ignore = "needs the CUDA header"]
fn cuda_finds_its_compiler_among_the_packages_of_python() {
    let sandbox = standin("cuda");
    let library = crate::gpu::LIBRARIES.join("cuda/libcuda.so");
    sandbox.shell(&format!("mkdir driver && ln -s '{}' driver/", library.display())).exits(0);
    sandbox.set("LD_LIBRARY_PATH", sandbox.path("driver")).set("PYTHONPATH", sandbox.path("site"));
    // The stand-in is a driver and a compiler in one, so this library only brings it under the compiler's name.
    let build = "mkdir -p site/nvidia/cu13/lib && c++ -shared -x c++ /dev/null -Wl,--no-as-needed -Ldriver -lcuda \
        -Wl,-soname,libnvrtc.so.13 -o site/nvidia/cu13/lib/libnvrtc.so.13";
    sandbox.shell(build).exits(0);
    crate::gpu::run_lines(&sandbox, "1 1 (G0->G0->G0)", "").exits(0);
}
