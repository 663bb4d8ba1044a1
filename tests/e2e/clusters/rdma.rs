//! Executors `I` and `N` against a stand-in for libibverbs, which reaches what soft-RoCE cannot: GPU memory, several
//! NICs, InfiniBand and faults.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use super::Job;
use crate::gpu::{BRIEF, LIBRARIES, calls, standin};
use crate::legacy::harnesses::cvs::nic_table;
use crate::sandbox::{Sandbox, list, project};

/// A warm-up and three samples.
const SAMPLES: usize = 4;
const WRITE: &str = "1 1 (R0C0->R0I0.1->R1C0)";

static VERBS: LazyLock<PathBuf> = LazyLock::new(|| {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("standin-verbs");
    std::fs::create_dir_all(&out).unwrap();
    let mut compiler = Command::new("g++");
    compiler.args(["-std=c++17", "-Wall", "-Wextra", "-Werror", "-fPIC", "-shared", "-o"]);
    assert!(
        compiler.arg(out.join("libibverbs.so.1")).arg(project("tests/standin/verbs.cpp")).status().unwrap().success()
    );
    out
});

/// Puts a NIC in the sandbox's sysfs, at this place in the PCIe tree.
fn plug(sandbox: &Sandbox, name: &str, place: &str, state: &str) {
    let nic = format!("sys/class/infiniband/{name}");
    sandbox.write(&format!("{nic}/ports/1/state"), state).write(&format!("{nic}/ports/1/link_layer"), "Ethernet");
    for index in 0..6 {
        sandbox.write(&format!("{nic}/ports/1/gid_attrs/types/{index}"), ["IB/RoCE v1", "RoCE v2"][index % 2]);
    }
    sandbox.write(&format!("sys/devices/{place}/numa_node"), "0");
    std::os::unix::fs::symlink(sandbox.path(&format!("sys/devices/{place}")), sandbox.path(&format!("{nic}/device")))
        .unwrap();
}

/// Two GPUs behind two switches of one root. The first shares its switch with `nic10`, and the second with `nic2`.
fn host(libraries: &str) -> Sandbox {
    let sandbox = standin(libraries);
    plug(&sandbox, "nic10", "pci0000:00/0000:00:01.0/0000:16:00.0", "4: ACTIVE");
    plug(&sandbox, "nic2", "pci0000:00/0000:00:02.0/0000:26:00.0", "4: ACTIVE");
    plug(&sandbox, "spare", "pci0000:00/0000:00:02.0/0000:26:00.1", "1: DOWN");
    for gpu in [1, 2] {
        let (listed, place) = (format!("0000:{gpu}5:00.0"), format!("sys/devices/pci0000:00/0000:00:0{gpu}.0"));
        sandbox
            .shell(&format!("mv sys/bus/pci/devices/{listed} {place}; ln -s $PWD/{place}/{listed} sys/bus/pci/devices"))
            .exits(0);
    }
    let path = std::env::join_paths([LIBRARIES.join(libraries), VERBS.clone()]).unwrap();
    sandbox.set("LD_LIBRARY_PATH", path).set("STANDIN_NICS", "nic2 nic10 spare");
    sandbox
}

#[test]
#[ignore = "needs the HIP and verbs headers"]
fn each_gpu_gets_the_nearest_working_nic_that_the_filter_leaves() {
    let sandbox = host("rocm/lib");
    let seen = |filter: &str| {
        let machine = sandbox.shell(&format!("TB_NIC_FILTER='{filter}' tb-suite machine --json")).exits(0).json();
        let each = |devices: &str, field: &str| {
            list(&machine[devices]).iter().map(|device| device[field].clone()).collect::<Vec<_>>()
        };
        json!([each("nics", "name"), each("gpus", "nic")])
    };
    assert_eq!(seen(""), json!([["nic2", "nic10", "spare"], [1, 0]]));
    assert_eq!(seen("nic10,spare"), json!([["nic10", "spare"], [0, 0]]));
    assert_eq!(seen("nic[0-9]"), json!([["nic2"], [0, 0]]));
    assert_eq!(seen("spare"), json!([["spare"], [null, null]]));
}

#[test]
#[ignore = "needs the HIP and verbs headers"]
fn a_gpu_gets_a_nic_of_its_own_domain_and_none_of_the_front_end() {
    let sandbox = standin("rocm/lib");
    for (name, place, rate) in [
        ("nic0", "pci0000:00/0000:00:01.0/0000:01:00.0", "25 Gb/sec (1X EDR)"),
        ("nic1", "pci0001:40/0001:40:01.0/0001:42:00.0", "400 Gb/sec (4X NDR)"),
        ("nic2", "pci0000:40/0000:40:01.0/0000:42:00.0", "200 Gb/sec (2X NDR)"),
    ] {
        plug(&sandbox, name, place, "4: ACTIVE");
        sandbox.write(&format!("sys/class/infiniband/{name}/ports/1/rate"), rate);
    }
    let machine = sandbox.run("machine --json").exits(0).json();
    let each =
        |devices: &str, field: &str| json!(Vec::from_iter(list(&machine[devices]).iter().map(|one| &one[field])));
    assert_eq!([each("nics", "peak"), each("gpus", "nic")], [json!([3.125, 50.0, 25.0]), json!([2, 2])]);
}

#[test]
#[ignore = "needs the HIP and verbs headers"]
fn a_transfer_that_fails_between_ranks_leaves_the_others_their_figures() {
    let job = Job::within(host("rocm/lib"), 2);
    job.run_lines("-2 (R0C0 R0I0.0 R1C0 1 4K) (R0C0 R0I1.1 R1C0 1 15T)", "", "").exits(3).says("15.0 TiB");
    let transfers = job.results()["runs"][0]["transfers"].clone();
    assert!(transfers[0]["gb_per_s"].as_f64() > Some(0.0) && transfers[1]["gb_per_s"].is_null(), "{transfers}");
}

#[test]
#[ignore = "needs the HIP and verbs headers"]
fn nics_are_those_that_libibverbs_offers_in_its_order() {
    let sandbox = host("rocm/lib");
    let table = |offered: &str| nic_table(&sandbox.set("STANDIN_NICS", offered).run("legacy").exits(0).stdout);
    assert_eq!(table("spare nic10 nic2"), ["0 spare No", "1 nic10 Yes 0", "2 nic2 Yes 1"]);
    assert_eq!(table("nic10 spare"), ["0 nic10 Yes 0,1", "1 spare No"]);
    // A container without /dev/infiniband must fail the tests of its NICs, and not skip them.
    assert_eq!(table("").len(), 3);
    sandbox.run("legacy cmdline 4K 1 1 C0 I0.1 C0").exits(1).says("libibverbs does not list it");
}

#[test]
#[ignore = "needs the HIP, CUDA and verbs headers"]
fn gpu_memory_goes_through_dmabuf_or_else_as_peer_memory() {
    for libraries in ["rocm/lib", "cuda"] {
        let job = Job::within(host(libraries), 2);
        let lines = "2 2 (R0G0->N->R1G1) (R0G0->R1N1.0->R1G1)";
        job.run_lines(lines, "", "--option byte_offset=8").exits(0).says("reached GPU memory through dmabuf");
        assert_eq!([calls(&job, "write 32768 on nic10"), calls(&job, "read 32768 on nic2")], [2 * SAMPLES; 2]);
        assert_eq!(
            [calls(&job, "ibv_reg_dmabuf_mr relaxed"), calls(&job, "ibv_dereg_mr"), calls(&job, "ibv_destroy_qp")],
            [4, 4, 8]
        );
        job.run_lines(lines, "STANDIN_NIC_FAULT=no-dmabuf", "").exits(0).says("as peer memory");
        assert_eq!([calls(&job, "ibv_reg_dmabuf_mr relaxed"), calls(&job, "ibv_reg_mr relaxed")], [2, 2]);
    }
}

#[test]
#[ignore = "needs the HIP and verbs headers"]
fn every_option_reaches_the_nic() {
    let job = Job::within(host("rocm/lib"), 2);
    for (options, call, count) in [
        ("", "connect port 1 level 0 gid 3 class 0", 2),
        ("ip_address_family=6", "connect port 1 level 0 gid 5 class 0", 2),
        ("roce_version=1", "connect port 1 level 0 gid 2 class 0", 2),
        ("ib_gid_index=1 nic_service_level=3 nic_traffic_class=104", "connect port 1 level 3 gid 1 class 104", 2),
        ("ib_port_number=2", "connect port 2 level 0 lid 7", 2),
        ("nic_relax_order=false", "ibv_reg_mr strict", 2),
        ("nic_cq_poll_batch=9", "poll for 9", SAMPLES),
        ("nic_chunk_bytes=256 num_subiterations=2", "write 256 on nic2", 256 * 2 * SAMPLES),
    ] {
        let flags: String = options.split_whitespace().map(|option| format!(" --option {option}")).collect();
        job.run_lines(WRITE, "", &format!("--cpu-only {flags}")).exits(0);
        assert_eq!(calls(&job, call), count, "{options}");
    }
    job.run_lines(WRITE, "", "--option ib_gid_index=9").exits(3).says("its GID 9 is empty");
    job.run_lines(WRITE, "IB_PORT_NUMBER=2", "--env-options").exits(3).says("the other on InfiniBand");
}

#[test]
#[ignore = "needs the HIP and verbs headers"]
fn data_is_verified_where_it_lands_and_faults_name_their_rank() {
    let job = Job::within(host("rocm/lib"), 2);
    let (write, read) = ("1 1 (R1C0->R1I0.1->R0G0)", "1 1 (R0C0->R1I0.1->R1C0)");
    for (line, fault, code, rank, why) in [
        (write, "corrupt", 1, 0, "in destination R0G0"),
        (write, "skip", 1, 0, "was never written"),
        (read, "corrupt", 1, 1, "in destination R1C0"),
        (read, "refuse", 3, 1, "an RDMA read failed between R1I0 (nic2) and R0I1 (nic10): remote access error"),
        (WRITE, "down", 3, 1, "cannot use R1I1 (nic10): its port 1 is not active"),
        (read, "hang", 3, 1, "timed out after 20s"),
    ] {
        let lines = format!("## struck\n{line}\n## after\n1 1 (R0C0->R0I0.0->R0C0)");
        let outcome = job.run_lines(&lines, &format!("STANDIN_NIC_FAULT={fault}"), "--timeout 20s");
        outcome.exits(code).says(&format!("on rank {rank} (")).says(why);
        assert_eq!((job.exceptions().len(), &job.case("s/after")["verdict"]), (1, &json!("pass")));
    }
}

#[test]
#[ignore = "needs the HIP and verbs headers"]
fn the_shipped_scenarios_run_on_two_ranks_of_a_pod() {
    let job = Job::within(host("rocm/lib"), 2);
    let (scenarios, limits) = (project("scenarios/cluster"), "--set link_floor=none --set sibling_gap=none");
    let run = format!(
        "run '{}' {BRIEF} {limits} --filter '*write*' --filter '*read*' --filter '*/ring*'",
        scenarios.display()
    );
    job.set("TB_FORCE_SINGLE_POD", "1");
    job.pair("", &run).exits(0).says("PASSED: 8 pass\n");
}

#[test]
#[ignore = "needs the HIP and verbs headers"]
fn the_presets_for_ranks_and_nics_move_their_data() {
    let brief = [
        ("NUM_ITERATIONS", "2"),
        ("NUM_WARMUPS", "1"),
        ("NUM_LAPS", "20"),
        ("PNP_SPIN_LIMIT", "0"),
        ("NIC_FILTER", "nic.*"),
    ];
    let [alone, ranks] = [host("rocm/lib"), host("rocm/lib")];
    for (sandbox, (name, value)) in itertools::iproduct!([&alone, &ranks], brief) {
        sandbox.set(name, value);
    }
    alone.run("legacy a2a_n 16K").exits(0).says("(4 Transfers)");
    let job = Job::within(ranks, 2);
    job.pair("", "legacy poda2a 16K").exits(2).says("not in one pod");
    job.pair("", "legacy a2a_latency").exits(0).says("over 4 pairs");
    job.set("FORCE_SINGLE_POD", "1").set("NUM_QUEUE_PAIRS", "1");
    let presets = [
        ("a2a", "RTotal AVG"),
        ("rings", "NIC BW"),
        ("poda2a", "A2A group 0: R0:G0, R0:G1, R1:G0, R1:G1"),
        ("podp2p", "GPU 01 <->"),
        ("nicrings", "NIC 01 │ NIC 00 │"),
        ("nicp2p", "R01:nic10"),
        ("nica2a", "[Total Transfers: 12]"),
        ("a2a_latency", "over 12 pairs"),
        ("smoketest", "All tests passed"),
    ];
    for (preset, text) in presets {
        assert!(!job.pair("", &format!("legacy {preset} 16K")).exits(0).says(text).stdout.contains("NaN"));
    }
    job.pair("STANDIN_FAULT=corrupt", "legacy poda2a 16K").exits(2).says("data mismatch");
}
