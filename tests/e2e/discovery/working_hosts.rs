//! Published hosts that work are green, from their sysfs to the verdict.

use serde_json::{Value, json};

use super::tree::{AMD, BROADCOM, INTEL, NVIDIA, Port, add_card, add_node, gpus, host};
use crate::sandbox::{Outcome, Sandbox, project};

const H100: Port = (NVIDIA, 32.0, 16);
const SWITCH: Port = (BROADCOM, 32.0, 16);

/// The shipped suite on eight H100, rated as discovery rates a card on this path. `rate` is that of their host links.
fn on_h100(path: &[Port], rate: f64) -> Outcome {
    let found = host();
    add_node(&found, 0, 0);
    add_card(&found, "0000:05:00.0", 0x2330, 0, path);
    let rating = gpus(&found)[0]["host_peak"].as_f64().map_or(String::new(), |peak| format!("host_peak = {peak}"));
    let shipped = std::fs::read_to_string(project("scenarios/machines/h100.toml")).unwrap();
    let machine = shipped.replace("host_peak = 63", &rating).replace("host = 53", &format!("host = {rate}"));
    let command = format!("run '{}' --simulate m.toml --option num_iterations=1", project("scenarios").display());
    Sandbox::new().write("m.toml", machine).run(&command)
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_card_behind_an_emulated_root_port_passes_and_is_said_to_be_unrated() {
    on_h100(&[(0x1b36, 16.0, 32), H100], 55.0).exits(0).says("no rating is known for the host link of G0, G1");
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_narrow_uplink_is_a_design_and_a_narrow_slot_is_a_fault() {
    let aws_p5 = [(AMD, 16.0, 8), SWITCH, SWITCH, H100];
    assert!(!on_h100(&aws_p5, 14.2).exits(0).stdout.contains("below target"));
    on_h100(&aws_p5, 7.1).exits(1);
    on_h100(&[(AMD, 32.0, 16), SWITCH, (BROADCOM, 32.0, 4), H100], 14.2).exits(1);
}

#[test]
#[ignore = "needs the HIP headers"]
fn the_figure_of_azure_binds_only_hosts_that_are_wired_like_its_own() {
    on_h100(&[(INTEL, 16.0, 16), H100], 26.0).exits(0);
    on_h100(&[(INTEL, 32.0, 16), H100], 38.0).exits(1).says("under its min of 40.80 GB/s");
}

#[test]
#[ignore = "needs the HIP headers"]
fn cards_under_one_switch_are_not_rated_by_its_uplink() {
    let sandbox = host();
    for node in [0, 1, 2] {
        add_node(&sandbox, node, 0);
        add_card(
            &sandbox,
            &format!("0000:{node}5:00.0"),
            0x740f,
            0,
            &[(INTEL, 16.0, 4), SWITCH, SWITCH, (AMD, 16.0, 16)],
        );
    }
    let (from, to) = ("sys/devices/pci0000:15:00.0", "sys/devices/pci0000:05:00.0");
    let (switch, link) = ("0000:f0:00.0/0000:f1:00.0", "sys/bus/pci/devices/0000:15:00.0");
    let port = format!("{to}/{switch}/0000:f2:01.0");
    sandbox
        .shell(&format!("mv {from}/{switch}/0000:f2:00.0 {port} && ln -sfn $PWD/{port}/0000:15:00.0 {link}"))
        .exits(0);
    let gpu = &gpus(&sandbox)[0];
    let peaks = [&gpu["host_peak"], &gpu["peers"][0]["peak"], &gpu["peers"][1]["peak"]];
    assert_eq!(peaks.map(|peak| peak.as_f64().map(f64::round)), [Some(8.0), Some(32.0), None]);
}

#[test]
fn a_nic_without_reliable_queue_pairs_is_not_tried() {
    let sandbox = Sandbox::new();
    for (file, text) in
        [("node_type", "7: unspecified"), ("ports/1/state", "4: ACTIVE"), ("ports/1/link_layer", "Unknown")]
    {
        sandbox.write(&format!("sys/class/infiniband/rdmap79s0/{file}"), text);
    }
    sandbox.set("TB_SUITE_SYSFS", "sys");
    sandbox.run("selftest --cpu-only").exits(0).says("no active NIC has reliable queue pairs");
    let nic: Value = sandbox.run("machine --json --cpu-only").exits(0).json()["nics"][0].clone();
    assert_eq!(json!([nic["name"], nic["lacks_reliable"]]), json!(["rdmap79s0", true]));
    sandbox
        .write("s.cfg", "1 1 (H0->I0.0->H0)")
        .run("plan s.cfg --cpu-only")
        .exits(2)
        .says("has no reliable queue pairs");
}
