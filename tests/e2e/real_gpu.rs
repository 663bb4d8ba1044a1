//! The tests that need a GPU. None asserts a speed that a working one could miss.

use serde_json::Value;

use crate::gpu::run_every_executor;
use crate::sandbox::{Sandbox, list, project};

/// No sample may outlast the wall-clock span around it, beyond what the clocks' steps explain.
fn assert_samples_fit_the_wall_clock(results: &Value) {
    let mut checked = 0;
    for run in list(&results["runs"]) {
        for attempt in list(&run["attempts"]) {
            for samples in list(&attempt["samples_ms"]) {
                for (own, wall) in list(samples).iter().zip(list(&attempt["wall_ms"])) {
                    let [own, wall] = [own, wall].map(|milliseconds| milliseconds.as_f64().unwrap());
                    assert!(own <= wall * 1.02 + 0.05, "{}: {own} ms within {wall} ms", run["id"]);
                    checked += 1;
                }
            }
        }
    }
    assert!(checked > 0);
}

#[test]
#[ignore = "needs a GPU"]
fn real_gpu_passes_every_executor() {
    let sandbox = Sandbox::new();
    run_every_executor(&sandbox);
    assert_samples_fit_the_wall_clock(&sandbox.results());
}

#[test]
#[ignore = "needs a GPU"]
fn real_gpu_reaches_past_four_gibibytes_and_agrees_with_the_wall_clock() {
    let sandbox = Sandbox::with_scenario(
        "[[test]]\nname = 't'\nsize = '4294971396'\noptions = { num_iterations = 5, num_subiterations = 4, byte_offset = 4 }\n\
         sweep.exe = ['G0', 'D0', 'T0']\nwhere = \"exe != 'T0' or 'tensor_copy' not in gpu[0].lacks\"\n\
         transfers = [{ src = 'G0', exe = '{{ exe }}', dst = 'G0' }]",
    );
    sandbox.run("run s.toml").exits(0);
    let results = sandbox.results();
    assert_samples_fit_the_wall_clock(&results);
    // A sample takes milliseconds, so the host's view of at least one is hardly longer than the GPU's.
    for run in list(&results["runs"]) {
        let attempt = &run["attempts"][0];
        let mut spans = list(&attempt["samples_ms"][0]).iter().zip(list(&attempt["wall_ms"]));
        assert!(spans.any(|(own, wall)| own.as_f64().unwrap() > 0.9 * wall.as_f64().unwrap()), "{run}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn real_gpu_passes_the_shipped_suite() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run '{}'", project("scenarios").display())).exits(0);
    assert_samples_fit_the_wall_clock(&sandbox.results());
}
