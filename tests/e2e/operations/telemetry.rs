//! Sensors and error counters, on sysfs trees whose files change while a run goes on.

use std::os::unix::fs::symlink;
use std::process::Child;

use serde_json::{Value, json};

use crate::gpu::{BRIEF, hip, run_lines};
use crate::sandbox::{Outcome, RESULTS, Sandbox, wait_until};

const EDAC: &str = "sys/devices/system/edac/mc";
const GPU: &str = "sys/bus/pci/devices/0000:15:00.0";

/// A run of one line that waits for Enter before each of its two attempts.
struct PausedRun<'a> {
    sandbox: &'a Sandbox,
    child: Child,
}

impl<'a> PausedRun<'a> {
    fn after_first_attempt(sandbox: &'a Sandbox, line: &str) -> Self {
        let enter = "echo; while [ ! -e go ]; do sleep 0.02; done; echo";
        sandbox.write("s.cfg", line).shell("rm -f go log").exits(0);
        let child =
            sandbox.start_shell(&format!("({enter}) | tb-suite run s.cfg {BRIEF} --repeat 2 --interactive 2>log"));
        wait_until("it waits again", || {
            sandbox.path("log").exists() && sandbox.read("log").matches("press Enter").count() == 2
        });
        Self { sandbox, child }
    }

    fn finish(self) -> Outcome {
        self.sandbox.write("go", "");
        Outcome::of(self.child)
    }
}

fn with_edac() -> Sandbox {
    let sandbox = Sandbox::new();
    for (file, count) in [("mc0/ce_count", "7"), ("mc1/ce_count", "0"), ("mc0/ue_count", "1"), ("mc1/ue_count", "0")] {
        sandbox.write(&format!("{EDAC}/{file}"), count);
    }
    sandbox.set("TB_SUITE_SYSFS", "sys");
    sandbox
}

/// How far each known counter of a device rose.
fn rises(sandbox: &Sandbox, device: &str) -> Value {
    let counters = sandbox.results()["telemetry"][device]["counters"].as_object().cloned().unwrap_or_default();
    Value::Object(counters.into_iter().map(|(counter, own)| (counter, own["count"].clone())).collect())
}

fn aer(total: &str, count: u32) -> String {
    format!("Undefined 0\nBad TLP {count}\nTOTAL_ERR_{total} {count}\n")
}

#[test]
fn corrected_errors_are_shown_and_uncorrected_ones_are_red() {
    let sandbox = with_edac();
    let run = PausedRun::after_first_attempt(&sandbox, "1 1 (C0->C0->C0)");
    sandbox.write(&format!("{EDAC}/mc1/ce_count"), "3");
    run.finish().exits(0).says("the host's memory had 3 corrected ECC errors, first at ");
    assert_eq!(rises(&sandbox, "C0"), json!({ "ecc_corrected": 3, "ecc_uncorrected": 0 }));
    assert!(sandbox.read("reports/latest/metrics.prom").contains("device=\"C0\",counter=\"ecc_corrected\"} 3\n"));

    let run = PausedRun::after_first_attempt(&sandbox, "1 1 (C0->C0->C0)");
    sandbox.write(&format!("{EDAC}/mc1/ue_count"), "2");
    run.finish().exits(1).says("the host's memory reported 2 uncorrected ECC errors");
    sandbox.run(&format!("judge {RESULTS} --out again")).exits(1);
    sandbox.run(&format!("baseline save {RESULTS} --to base.json --force")).exits(1).says("uncorrected");
}

#[test]
fn a_counter_that_cannot_be_read_is_unknown_and_one_that_was_cleared_is_no_error() {
    let sandbox = with_edac();
    let run = PausedRun::after_first_attempt(&sandbox, "1 1 (C0->C0->C0)");
    sandbox.write(&format!("{EDAC}/mc0/ce_count"), "garbage").write(&format!("{EDAC}/mc0/ue_count"), "0");
    run.finish().exits(0);
    assert_eq!(rises(&sandbox, "C0"), json!({ "ecc_uncorrected": 0 }));
    assert!(sandbox.read("reports/latest/report.html").contains("<td>unknown / 0</td>"));
    assert!(!sandbox.read("reports/latest/metrics.prom").contains("ecc_corrected"));
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_gpus_show_their_sensors_and_the_errors_on_their_path() {
    let sandbox = hip();
    let port = "sys/devices/pci0000:00/0000:00:01.1";
    std::fs::create_dir_all(sandbox.path(port)).unwrap();
    std::fs::rename(sandbox.path(GPU), sandbox.path(&format!("{port}/0000:15:00.0"))).unwrap();
    symlink(sandbox.path(&format!("{port}/0000:15:00.0")), sandbox.path(GPU)).unwrap();
    let set = |file: &str, text: &str| _ = sandbox.write(&format!("{GPU}/{file}"), text);
    for (file, text) in [
        ("hwmon/hwmon2/temp2_input", "61000"),
        ("hwmon/hwmon2/temp3_input", "52000"),
        ("hwmon/hwmon2/power1_input", "433000000"),
        ("hwmon/hwmon2/freq1_input", "2100000000"),
        ("current_link_speed", "32.0 GT/s PCIe"),
        ("current_link_width", "16"),
        ("pcie_replay_count", "5"),
        ("ras/umc_err_count", "ue: 0\nce: 1\nde: 0"),
        ("ras/aca_xgmi_wafl", "ue: 0\nce: 0"),
        ("ras/features", "feature mask: 0x3fff"),
        ("../aer_dev_correctable", &aer("COR", 2)),
        ("../aer_dev_fatal", &aer("FATAL", 0)),
    ] {
        set(file, text);
    }
    let run = PausedRun::after_first_attempt(&sandbox, "1 1 (G0->D0->G1)");
    set("pcie_replay_count", "4117");
    set("../aer_dev_correctable", &aer("COR", 6));
    set("hwmon/hwmon2/temp2_input", "101000");
    run.finish().exits(0).says("G0: its PCIe link replayed 4112 times").says("and reached 101 °C");
    let expected = json!({
        "ecc_corrected": 0, "ecc_uncorrected": 0, "xgmi_corrected": 0, "xgmi_uncorrected": 0,
        "pcie_corrected": 4, "pcie_uncorrected": 0, "pcie_replays": 4112,
    });
    assert_eq!((rises(&sandbox, "G0"), rises(&sandbox, "G1")), (expected, json!({})));
    let gauges =
        json!({ "celsius": 61.0, "watts": 433.0, "core_mhz": 2100.0, "pcie": { "gt_per_s": 32.0, "lanes": 16 } });
    assert_eq!(sandbox.results()["runs"][0]["attempts"][0]["telemetry"]["G0"]["gauges"], gauges);

    for (file, text, words) in [
        ("ras/umc_err_count", "ue: 0\nce: 1\nde: 1", "1 uncorrected ECC error"),
        ("ras/aca_xgmi_wafl", "ue: 2\nce: 0", "2 uncorrected xGMI errors"),
        ("../aer_dev_fatal", &aer("FATAL", 1), "1 uncorrected PCIe error"),
    ] {
        let run = PausedRun::after_first_attempt(&sandbox, "1 1 (G0->D0->G1)");
        set(file, text);
        run.finish().exits(1).says(&format!("G0 (0000:15:00.0) reported {words}"));
    }
    run_lines(&sandbox, "1 1 (G0->D0->G1)", "").exits(0);
}

#[test]
#[ignore = "needs the CUDA header"]
#[cfg(not(feature = "link-hip"))]
fn cuda_gpus_are_read_through_nvml() {
    let sandbox = crate::gpu::standin("cuda");
    run_lines(&sandbox, "1 1 (G0->D0->G1)", "").exits(0).says("G0: it throttled for heat").says("87 °C");
    assert_eq!((rises(&sandbox, "G0"), rises(&sandbox, "G1")), (json!({ "pcie_replays": 3 }), json!({})));
    run_lines(&sandbox, "1 1 (G0->D0->G1)", "--option needs_idle_gpus=1").exits(0);
    for (listed, hidden) in [("1", "0"), ("0", "1")] {
        sandbox.set("STANDIN_PROCESSES", listed).set("STANDIN_HIDDEN_PROCESSES", hidden);
        run_lines(&sandbox, "1 1 (G0->D0->G1)", "--option needs_idle_gpus=1")
            .exits(3)
            .says("another process is using G0");
    }
}
