//! The programs that run TransferBench and judge what it prints. Their rules are restated here from their source.

mod azure;
pub mod cvs;
mod safe;

use regex_lite::Regex;

use super::{measured, on, simulated};
use crate::sandbox::{Outcome, Sandbox, fault};

/// One of a harness's tests, and whether a host passes it.
type Check = (&'static str, fn(&Sandbox) -> bool);

fn failed(checks: &[Check], host: &Sandbox) -> Vec<&'static str> {
    checks.iter().filter(|(_, passes)| !passes(host)).map(|(name, _)| *name).collect()
}

/// The machine with a fault on the link between two GPUs, in both directions.
fn with_link(machine: &str, [a, b]: [u32; 2], trouble: &str) -> Sandbox {
    let faults = [(a, b), (b, a)].map(|(from, to)| fault(&format!("G{from}->G{to}"), trouble));
    on(&format!("like = '{machine}'\n{}", faults.concat()))
}

fn dead_link(machine: &str, gpus: [u32; 2]) -> Sandbox {
    with_link(machine, gpus, "factor = 0")
}

fn wrong_data(machine: &str, gpus: [u32; 2]) -> Sandbox {
    with_link(machine, gpus, "kind = 'corrupt'")
}

/// The names of the presets that measure something.
fn presets() -> Vec<String> {
    let listing = simulated(&on("mi300x"), "presets").exits(0).stdout;
    let names = listing.lines().filter_map(|line| Some(line.split_once(" - ")?.0.trim()));
    let presets: Vec<String> =
        names.filter(|name| !["envvars", "help", "presets"].contains(name)).map(str::to_owned).collect();
    assert_eq!(presets.len(), 28);
    presets
}

/// This host, not simulated, with eight MI300X on its PCI bus that no runtime offers.
fn unusable_gpus() -> Sandbox {
    let sandbox = Sandbox::new();
    for (card, (file, text)) in
        itertools::iproduct!(0..8, [("vendor", "0x1002"), ("device", "0x74a1"), ("class", "0x120000")])
    {
        sandbox.write(&format!("sys/bus/pci/devices/0000:{card}5:00.0/{file}"), text);
    }
    sandbox.set("TB_SUITE_SYSFS", "sys").set("HIP_VISIBLE_DEVICES", "-1").set("CUDA_VISIBLE_DEVICES", "-1");
    sandbox.shell("ln -s \"$(command -v tb-suite)\" TransferBench").exits(0);
    sandbox
}

fn typed(host: &Sandbox, line: &str) -> Outcome {
    host.shell(&format!("PATH=.:$PATH; {line}"))
}

fn matches(text: &str, pattern: &str) -> bool {
    Regex::new(pattern).unwrap().is_match(text)
}

/// The groups of each match.
fn found(text: &str, pattern: &str) -> Vec<Vec<f64>> {
    let numbers = |groups: regex_lite::Captures<'_>| {
        groups.iter().skip(1).flatten().map(|group| group.as_str().parse().unwrap()).collect()
    };
    Regex::new(pattern).unwrap().captures_iter(text).map(numbers).collect()
}

fn all_reach(figures: &[f64], floors: &[f64]) -> bool {
    figures.len() == floors.len() && figures.iter().zip(floors).all(|(figure, floor)| figure >= floor)
}

#[test]
fn presets_do_not_go_on_without_gpus_that_are_on_the_bus() {
    let host = unusable_gpus();
    host.set("SWEEP_TEST_LIMIT", "1").set("SWEEP_FILE", "log").set("NUM_CPU_SE", "1").set("NUM_CPU_DEVICES", "1");
    for preset in ["p2p", "sweep", "rsweep"] {
        measured(&host, &format!("{preset} 4K")).exits(2).says("8 GPUs on its PCI bus, but none can be used");
    }
    for preset in presets() {
        let Outcome { code, stdout, .. } = measured(&host, &format!("{preset} 4K"));
        assert!(code != 0 && cvs::scan_objects(&stdout), "{preset}: {stdout}");
    }
    for meant in ["NUM_GPU_DEVICES=0 p2p 4K", "--cpu-only p2p 4K", "cmdline 4K 1 1 C0 C0 C0"] {
        measured(&host, meant).exits(0);
    }
}

#[test]
fn a_stress_test_reads_the_number_of_gpus_from_the_remark() {
    let text = simulated(&on("numa_nodes = 2\ngpus = 3"), "SWEEP_TEST_LIMIT=1 rsweep").exits(0).stdout;
    assert_eq!(found(&text, r"NUM_GPU_DEVICES\s*=\s*([0-9]+)\s*:\s*Using\s+([0-9]+)\s+GPUs"), [[3.0, 3.0]]);
    assert!(
        matches(&text, r"Transfer\s+0\s*│\s*[0-9.]+\s*GB/s") && matches(&text, r"Aggregate \(CPU\) │\s*[0-9.]+ GB/s")
    );
}

#[test]
fn rows_of_a_pod_start_with_the_rank_and_the_gpu() {
    let pod = on(&format!("ranks = 2\ngpus = 2\n{}", fault("R1G0->R0G1", "factor = 0.5")));
    let list = simulated(&pod, "OUTPUT_FORMAT=0 P2P_MODE=1 podp2p").exits(0).stdout;
    let links = found(&list, r"Rank ([0-9]+)\s+GPU ([0-9]+) │\s+Rank ([0-9]+)\s+GPU ([0-9]+) │\s+([0-9.]+)");
    assert_eq!((links.len(), &links[9]), (16, &vec![1.0, 0.0, 0.0, 1.0, 24.0]));
    let matrix = simulated(&pod, "poda2a").exits(0).stdout;
    let sent = found(&matrix, r"(?m)^│\s*(?:Rank ([0-9]+))?\s*│\s*GPU ([0-9]+) │.*│ +([0-9.]+) │ +[0-9.]+ │$");
    assert_eq!(sent, [vec![0.0, 0.0, 144.0], vec![1.0, 144.0], vec![1.0, 0.0, 120.0], vec![1.0, 144.0]]);
}

#[test]
fn the_lines_of_amds_instructions_run() {
    let host = on("mi300x");
    typed(&host, "USE_FINE_GRAIN=1 GFX_UNROLL=2 ./TransferBench a2a 64M 8")
        .exits(0)
        .says("[GFX:8]")
        .says("uncached GPU");
    typed(&host, "./TransferBench cmdline 64M \"1 4 G0->G0->G1\"").exits(0).says("67108864 bytes │ G0 -> G0:4 -> G1");
}
