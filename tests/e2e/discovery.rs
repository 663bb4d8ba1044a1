//! What `machine` makes of hosts: real driver topologies, slots, cpusets and containers.

mod tree;
mod working_hosts;

use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use self::tree::{AMD, BROADCOM, GEN5_SLOT, INTEL, NODES, NVIDIA, Port, add_card, add_node, gpus, host, published};
use crate::sandbox::{Sandbox, list, project};

const GEN4_SLOT: [Port; 2] = [(INTEL, 16.0, 16), (AMD, 16.0, 16)];

fn column(gpus: &[Value], field: &str) -> Vec<Value> {
    gpus.iter().map(|gpu| gpu[field].clone()).collect()
}

/// `expected` gives the kind, hops and peak from one GPU to another.
#[track_caller]
fn assert_peers(gpus: &[Value], expected: impl Fn(usize, usize) -> (&'static str, u32, Option<f64>)) {
    for (own, gpu) in gpus.iter().enumerate() {
        let peers = (0..gpus.len()).filter(|other| *other != own).map(|other| {
            let (kind, hops, peak) = expected(own, other);
            json!({ "gpu": other, "kind": kind, "hops": hops, "peak": peak, "access": true })
        });
        assert_eq!(list(&gpu["peers"]), peers.collect::<Vec<_>>(), "G{own}");
    }
}

/// Whole GPUs in no hive, the first on NUMA node 0 and the second on node 1.
fn two_cards(path: &[Port]) -> Sandbox {
    let sandbox = host();
    for node in [0, 1] {
        add_node(&sandbox, node, 0);
        add_card(&sandbox, &format!("0000:{node}5:00.0"), 0x74a1, node, path);
    }
    sandbox
}

#[test]
#[ignore = "needs the HIP headers"]
fn firmware_serial_numbers_and_settings_are_recorded_but_no_secret() {
    let sandbox = two_cards(&GEN5_SLOT);

    sandbox
        .write("sys/class/dmi/id/bios_version", "2.4.1\n")
        .set("HSA_NO_SCRATCH_RECLAIM", "1")
        .set("GPU_FARM_TOKEN", "hunter2");
    for (card, file, text) in [
        (0, "vbios_version", "113-M3000100-102"),
        (1, "vbios_version", "113-M3000100-103"),
        (0, "fw_version/sdma_fw_version", "0x00000013"),
        (0, "fw_version/uvd_fw_version", "0x00000000"),
        (0, "serial_number", "692251001124"),
        (1, "serial_number", ""),
        (1, "unique_id", "8932f937d72c4106"),
    ] {
        sandbox.write(&format!("sys/bus/pci/devices/0000:{card}5:00.0/{file}"), format!("{text}\n"));
    }
    let machine = sandbox.run("machine --json").exits(0).json();
    let found = ["bios", "vbios", "sdma firmware", "uvd firmware", "HSA_NO_SCRATCH_RECLAIM"]
        .map(|name| &machine["software"][name]);
    assert_eq!(json!(found), json!(["2.4.1", "113-M3000100-102 and 113-M3000100-103", "0x00000013", null, "1"]));
    assert_eq!([0, 1].map(|gpu| &machine["gpus"][gpu]["state"]["serial"]), ["692251001124", "8932f937d72c4106"]);
    assert!(machine["software"]["kernel command line"].is_string() && !machine.to_string().contains("hunter2"));
    sandbox.run("selftest --out tried");
    let shared = sandbox.read("tried/selftest.json");
    assert!(shared.contains("113-M3000100-102") && !shared.contains("\"serial\""), "{shared}");
}

#[test]
#[ignore = "needs the HIP headers and ../shared"]
fn published_files_of_mi210_give_two_hives() {
    let sandbox = published("kfd-mi210", 64, &GEN4_SLOT);
    let gpus = gpus(&sandbox);
    assert_eq!(column(&gpus, "numa"), [0, 0, 0, 0, 1, 1, 1, 1]);
    for gpu in &gpus {
        let facts = ["arch", "cus", "pci_id", "package", "dma_engines"].map(|field| &gpu[field]);
        assert_eq!(json!(facts), json!(["gfx90a", 104, "1002:740f", null, 5]));
        assert_eq!(gpu["host_peak"].as_f64().unwrap().round(), 32.0);
    }
    assert_peers(&gpus, |own, other| if own / 4 == other / 4 { ("xgmi", 1, Some(50.0)) } else { ("pcie", 3, None) });
}

#[test]
#[ignore = "needs the HIP headers and ../shared"]
fn published_files_of_partitioned_hosts_give_packages_and_no_ratings() {
    for (archive, gibibytes, pci_id, cus, count, per_package) in
        [("kfd-mi300x-cpx", 24, "1002:74a1", 38, 63, 8), ("kfd-mi308x-cpx", 48, "1002:74a2", 20, 32, 4)]
    {
        let sandbox = published(archive, gibibytes, &GEN5_SLOT);
        let gpus = gpus(&sandbox);
        assert_eq!(gpus.len(), count);
        for (index, gpu) in gpus.iter().enumerate() {
            let package = index / per_package;
            let facts = ["arch", "cus", "xccs", "pci_id", "package", "numa", "memory_peak"].map(|field| &gpu[field]);
            assert_eq!(json!(facts), json!(["gfx942", cus, 1, pci_id, package, package / 4, 5324.8]), "G{index}");
            assert_eq!(gpu["host_peak"].as_f64().unwrap().round(), 63.0);
        }
        assert_peers(&gpus, |_, _| ("xgmi", 1, None));
    }
}

#[test]
#[ignore = "needs the HIP headers and ../shared"]
fn published_files_number_packages_in_the_order_of_the_visible_gpus() {
    let sandbox = published("kfd-mi300x-cpx", 24, &GEN5_SLOT);
    assert_eq!(column(&gpus(sandbox.set("ROCR_VISIBLE_DEVICES", "62,3,56,17")), "package"), [0, 1, 0, 2]);
}

/// The bytes of a planned run's buffers on the GPU that holds most.
fn largest_demand(run: &Value) -> u64 {
    let buffers = list(&run["transfers"]).iter().flat_map(|transfer| {
        let locations = list(&transfer["srcs"]).iter().chain(list(&transfer["dsts"]));
        let gpus = locations.filter_map(|location| location.as_str().unwrap().strip_prefix(['G', 'F', 'U']));
        gpus.map(move |gpu| (gpu, transfer["bytes"].as_u64().unwrap()))
    });
    buffers.into_grouping_map().sum().into_values().max().unwrap_or(0)
}

#[test]
#[ignore = "needs the HIP headers and ../shared"]
fn published_files_get_a_suite_that_fits_their_memory_and_crosses_every_link() {
    let plan = format!("plan '{}' --json", project("scenarios").display());
    let unpartitioned = Sandbox::new().run(&format!("{plan} --machine mi300x")).exits(0).ids().len();
    for (archive, gibibytes, slot, per_package) in
        [("kfd-mi210", 64, GEN4_SLOT, 1), ("kfd-mi300x-cpx", 24, GEN5_SLOT, 8), ("kfd-mi308x-cpx", 48, GEN5_SLOT, 4)]
    {
        let planned = published(archive, gibibytes, &slot).run(&plan).exits(0);
        let (ids, demand) = (planned.ids(), list(&planned.json()["runs"]).iter().map(largest_demand).max().unwrap());
        // Half is left for the driver, and for buffers that are kept from earlier runs.
        assert!((1 << 30..=gibibytes << 29).contains(&demand), "{archive}: {demand}");
        assert!(ids.len() < 2 * unpartitioned, "{archive}: {} runs against {unpartitioned}", ids.len());
        let firsts = (0..8).map(|package| package * per_package);
        for (exe, src, dst) in iproduct!(["G", "D"], firsts.clone(), firsts).filter(|(_, src, dst)| src != dst) {
            let id = format!("gpu/peers/pair[exe={exe},src={src},dst={dst}]");
            assert!(ids.contains(&id), "{archive} lacks {id}");
        }
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_lone_partition_is_known_by_the_mode_of_its_card() {
    let sandbox = two_cards(&GEN5_SLOT);
    for (card, mode) in [(0, "SPX"), (1, "CPX")] {
        sandbox.write(&format!("sys/bus/pci/devices/0000:{card}5:00.0/current_compute_partition"), mode);
    }
    assert_eq!(column(&gpus(&sandbox), "package"), [json!(null), json!(0)]);
}

#[test]
#[ignore = "needs the HIP headers"]
fn gpus_of_a_hive_that_are_not_neighbours_keep_their_hops() {
    let sandbox = host();
    for node in 0..3u32 {
        add_node(&sandbox, node, 7);
        for (link, other) in (0..3).filter(|other| *other != node).enumerate() {
            let (weight, rating) = if node.abs_diff(other) == 1 { (15, 50000) } else { (30, 0) };
            let properties = format!("type 11\nnode_to {other}\nweight {weight}\nmax_bandwidth {rating}");
            sandbox.write(&format!("{NODES}/{node}/io_links/{link}/properties"), properties);
        }
    }
    let gpus = gpus(&sandbox);
    assert_peers(
        &gpus,
        |own, other| if own.abs_diff(other) == 1 { ("xgmi", 1, Some(50.0)) } else { ("xgmi", 2, None) },
    );
    // There is no PCI tree, so the id is the driver's.
    assert_eq!(column(&gpus, "pci_id"), ["1002:74a1"; 3]);
}

#[test]
#[ignore = "needs the HIP headers"]
fn gpus_with_no_path_between_them_are_on_pcie_without_access() {
    let peers = gpus(&two_cards(&GEN5_SLOT))[0]["peers"].clone();
    assert_eq!(peers, json!([{ "gpu": 1, "kind": "pcie", "hops": 1, "peak": null, "access": false }]));
}

#[test]
#[ignore = "needs the HIP headers"]
fn the_host_link_is_rated_by_the_lanes_of_the_card() {
    let (card, switch) = ((AMD, 32.0, 16), (BROADCOM, 32.0, 16));
    let slots: [(&str, &[Port], _, _); 13] = [
        ("a full slot", &GEN5_SLOT, Some(63.0), None),
        ("a x4 slot", &[(INTEL, 32.0, 4), card], Some(63.0), Some(16)),
        ("a x1 slot", &[(INTEL, 32.0, 1), card], Some(63.0), Some(16)),
        ("a x4 slot, and the card's bridges", &[(INTEL, 32.0, 4), card, card, card], Some(63.0), Some(16)),
        ("a gen4 slot", &[(INTEL, 16.0, 16), card], Some(32.0), None),
        ("a x8 card", &[(INTEL, 32.0, 16), (AMD, 32.0, 8), card, card], Some(32.0), None),
        ("an emulated root port", &[(0x1b36, 2.5, 1), card], None, None),
        ("the root port of a later QEMU", &[(0x1b36, 16.0, 32), card], None, None),
        ("a narrow link above a switch", &[(INTEL, 16.0, 8), switch, switch, card], Some(16.0), None),
        (
            "a narrow but fast link above a switch",
            &[(INTEL, 32.0, 8), switch, (BROADCOM, 16.0, 16), card],
            Some(32.0),
            None,
        ),
        ("a x4 slot of a switch", &[(INTEL, 32.0, 16), switch, (BROADCOM, 32.0, 4), card], Some(63.0), Some(16)),
        ("a module whose GPU shows one lane", &[(INTEL, 16.0, 1), (NVIDIA, 32.0, 1)], None, None),
        ("a module whose root port shows one lane", &[(NVIDIA, 16.0, 1), (NVIDIA, 32.0, 16)], None, None),
    ];
    for (what, path, peak, card_lanes) in slots {
        let gpu = &gpus(&two_cards(path))[0];
        assert_eq!(gpu["host_peak"].as_f64().map(f64::round), peak, "{what}");
        assert_eq!(gpu["state"]["card_lanes"], json!(card_lanes), "{what}");
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_gpu_whose_numa_node_is_outside_the_cpuset_says_so() {
    let nodes = |sandbox: &Sandbox| {
        json!(gpus(sandbox).iter().map(|gpu| [&gpu["numa"], &gpu["state"]["unusable_numa_node"]]).collect::<Vec<_>>())
    };
    let sandbox = two_cards(&GEN5_SLOT);
    assert_eq!(nodes(&sandbox), json!([[0, null], [1, null]]));
    tree::allow_nodes(&sandbox, "1");
    assert_eq!(nodes(&sandbox), json!([[null, 0], [0, null]]));
    tree::allow_nodes(&sandbox, "0-1");
    assert_eq!(nodes(sandbox.write("sys/devices/system/node/node1/cpulist", "5000")), json!([[0, null], [null, 1]]));
    sandbox.write("sys/bus/pci/devices/0000:15:00.0/numa_node", "-1");
    assert_eq!(nodes(&sandbox), json!([[0, null], [null, null]]));
}

#[test]
#[ignore = "needs the HIP headers"]
fn fine_grained_memory_is_refused_where_hip_would_make_it_coarse() {
    let sandbox = two_cards(&GEN5_SLOT);
    let plan = |line: &str| sandbox.write("s.cfg", line).run("plan s.cfg");
    plan("1 1 (F0->G0->G0)").exits(2).says("set HSA_FORCE_FINE_GRAIN_PCIE=1");
    // Uncached memory comes from a pool of its own, which only gfx1200 and its kin lack.
    plan("1 1 (G0->G0->U0)").exits(0);
    sandbox.shell(&format!("sed -i s/90402/120001/ {NODES}/0/properties")).exits(0);
    plan("1 1 (G0->G0->U0)").exits(2).says("gfx1201").says("set HSA_FORCE_FINE_GRAIN_PCIE=1");
    sandbox.set("HSA_FORCE_FINE_GRAIN_PCIE", "1");
    plan("1 1 (F0->G0->U0)").exits(0);
}

#[test]
fn without_fine_grained_memory_the_shipped_files_take_uncached_memory_where_there_is_some() {
    let sandbox = Sandbox::new();
    for (arch, memory) in [("gfx90a", "U"), ("gfx1201", "G"), ("sm_90", "G")] {
        sandbox.write("m.toml", format!("gpus = 2\narch = '{arch}'\nevery_gpu.lacks = ['fine_grained_memory']"));
        for file in ["gpu/latency", "presets/a2a"] {
            let file = project(&format!("scenarios/{file}.toml"));
            let plan = sandbox.run(&format!("plan '{}' --machine m.toml --json", file.display()));
            plan.exits(0).says(&format!(r#""dsts":["{memory}1"]"#));
        }
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_container_with_some_gpus_is_told_from_a_driver_that_lost_one() {
    let cause = |sandbox: &Sandbox| {
        let outcome = sandbox.write("s.cfg", "1 1 (G0->D0->G0)").run("run s.cfg").exits(3).says("0000:15:00.0");
        ["given only some of the host's GPUs", "see `dmesg`", "vfio-pci"].map(|words| outcome.stderr.contains(words))
    };
    let without_device_file = two_cards(&GEN5_SLOT);
    without_device_file.set("STANDIN_KFD", "given");
    without_device_file.shell(&format!("mkdir given && cp -r {NODES}/0 given")).exits(0);
    assert_eq!(cause(&without_device_file), [true, false, false]);

    let sandbox = two_cards(&GEN5_SLOT);
    sandbox.shell(&format!("rm {NODES}/1/properties")).exits(0);
    assert_eq!(cause(&sandbox), [true, false, false], "a node that cannot be read");
    sandbox.shell(&format!("rm -r {NODES}/1")).exits(0);
    assert_eq!(cause(&sandbox), [false, true, false], "no node");
    tree::bind_driver(&sandbox, "0000:15:00.0", "vfio-pci");
    assert_eq!(cause(&sandbox), [false, false, true], "another driver");
}

#[test]
#[cfg(not(feature = "link-hip"))]
#[ignore = "needs the CUDA header"]
fn nvidia_gpus_have_a_pci_id_and_their_container_is_named() {
    let sandbox = host();
    // More cards than any host that runs this test has device files.
    for address in (0x15..0x35).map(|bus| format!("0000:{bus:02x}:00.0")) {
        add_card(&sandbox, &address, 0x2330, 0, &[(INTEL, 32.0, 16), (NVIDIA, 32.0, 16)]);
        tree::bind_driver(&sandbox, &address, "nvidia");
    }
    sandbox.set("LD_LIBRARY_PATH", crate::gpu::LIBRARIES.join("cuda"));
    assert_eq!(column(&gpus(&sandbox), "pci_id"), ["10de:2330"; 2]);
    sandbox.run("machine").says("given only some of the host's GPUs");
}
