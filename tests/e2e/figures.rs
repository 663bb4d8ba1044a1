//! GPU figures, against a stand-in whose speed is known: it reads and writes 0.02 GB/s in all, by its own clock.

use serde_json::Value;

use crate::gpu::{calls, hip};
use crate::sandbox::{Sandbox, list};

fn metered() -> Sandbox {
    let sandbox = hip();
    sandbox.set("STANDIN_GB_PER_S", "0.02");
    sandbox
}

/// The one run that `line` makes.
fn measure(sandbox: &Sandbox, line: &str, flags: &str) -> Value {
    let brief = "--option num_iterations=3 --option num_warmups=1";
    sandbox.write("s.cfg", line).run(&format!("run s.cfg {brief} {flags}")).exits(0);
    sandbox.results()["runs"][0].clone()
}

#[track_caller]
fn assert_figures(run: &Value, clock: &str, gb_per_s: &[f64]) {
    let (attempt, transfers) = (&run["attempts"][0], list(&run["transfers"]));
    assert_eq!(transfers.len(), gb_per_s.len());
    for (at, (transfer, expected)) in transfers.iter().zip(gb_per_s).enumerate() {
        assert_eq!(attempt["clocks"][at], clock);
        assert!((transfer["gb_per_s"].as_f64().unwrap() / expected - 1.0).abs() < 1e-4, "not {expected}: {run}");
        for (sample, wall) in list(&attempt["samples_ms"][at]).iter().zip(list(&attempt["wall_ms"])) {
            assert!(sample.as_f64().unwrap() <= wall.as_f64().unwrap() * 1.0001, "{attempt}");
        }
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_kernels_are_timed_right_by_their_own_clock() {
    let sandbox = metered();
    // A copy both reads and writes each byte of its size, and a sum of two sources touches three.
    for (line, flags, gb_per_s) in [
        ("-1 (G0->G0->G1 1 64K)", "", 0.01),
        ("-1 (G0->G0->G1 3 100004)", "", 0.01),
        ("-1 (G0->G0->G1 2 64K)", "--option num_subiterations=4", 0.01),
        ("-1 (C0->G1->N 2 64K)", "", 0.02),
        ("-1 (G0G1->G0->G0 2 64K)", "", 0.02 / 3.0),
    ] {
        assert_figures(&measure(&sandbox, line, flags), "kernel", &[gb_per_s]);
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_kernel_figures_follow_the_clock_rate_that_the_driver_states() {
    // The stand-in's counter runs at 100 MHz. Told that it runs at 400, we must find the copy four times as fast.
    let run = measure(metered().set("STANDIN_CLOCK_KHZ", "400000"), "-1 (G0->G0->G1 1 64K)", "");
    assert_figures(&run, "kernel", &[0.04]);
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_copies_and_streams_are_timed_right_by_events() {
    let sandbox = metered();
    for (line, flags, gb_per_s) in [
        ("-1 (C0->D0->G0 1 64K)", "", &[0.01][..]),
        ("-1 (G0->D0->G1G1 1 64K)", "--option num_subiterations=3", &[0.005]),
        ("-1 (G0->B0->G1 4 64K)", "", &[0.01]),
        ("-2 (G0->G0->G1 1 64K) (G0->G0->N 2 32K)", "--option use_single_stream=0", &[0.01, 0.02]),
    ] {
        assert_figures(&measure(&sandbox, line, flags), "events", gb_per_s);
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_streams_beyond_the_hardware_queues_take_turns() {
    // Five copies of 6.55 ms each, which is one more than HIP has queues by default. We ask it for more.
    let (sandbox, line) = (metered(), format!("-5 {}", "(G0->D0->G1 1 64K) ".repeat(5)));
    assert_figures(&measure(&sandbox, &line, ""), "events", &[0.01; 5]);
    assert_eq!(calls(&sandbox, "a shared hardware queue"), 0);

    let in_turns = measure(sandbox.set("GPU_MAX_HW_QUEUES", "4"), &line, "");
    assert!(calls(&sandbox, "a shared hardware queue") > 0);
    assert!(in_turns["attempts"][0]["overlap"].as_f64().unwrap() < 1e-4, "{in_turns}");
    assert!(list(&in_turns["marks"]).contains(&"poor_overlap".into()), "{in_turns}");
    // Each figure is as good as before, and only the wall clock shows the turns.
    assert_figures(&in_turns, "events", &[0.01; 5]);
    assert!(list(&in_turns["attempts"][0]["wall_ms"]).iter().all(|wall| wall.as_f64() > Some(13.1)), "{in_turns}");
}
