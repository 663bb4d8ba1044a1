//! A host's sysfs, built around the driver's topology, with the HIP stand-in describing its devices from it.

use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::gpu::LIBRARIES;
use crate::sandbox::{Sandbox, list, project};

pub const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
pub const AMD: u32 = 0x1002;
pub const NVIDIA: u32 = 0x10de;
pub const BROADCOM: u32 = 0x1000;
pub const INTEL: u32 = 0x8086;

/// A PCIe port or device: its vendor, and the GT/s and lanes that it is capable of.
pub type Port = (u32, f32, u32);
pub const GEN5_SLOT: [Port; 2] = [(INTEL, 32.0, 16), (AMD, 32.0, 16)];

/// Two NUMA nodes that this process may use, and no GPU yet.
pub fn host() -> Sandbox {
    let sandbox = Sandbox::new();
    for node in ["node0", "node1"] {
        let folder = format!("sys/devices/system/node/{node}");
        sandbox.write(&format!("{folder}/cpulist"), "0-1023");
        sandbox.write(&format!("{folder}/meminfo"), "MemTotal: 1073741824 kB");
    }
    allow_nodes(&sandbox, "0-1");
    sandbox.set("LD_PRELOAD", LIBRARIES.join("libcpuset.so")).set("STANDIN_STATUS", "status");
    sandbox.set("LD_LIBRARY_PATH", LIBRARIES.join("rocm/lib")).set("STANDIN_KFD", NODES).set("TB_SUITE_SYSFS", "sys");
    std::fs::create_dir_all(sandbox.path("sys/bus/pci/devices")).unwrap();
    sandbox
}

pub fn allow_nodes(sandbox: &Sandbox, nodes: &str) {
    sandbox.write("status", format!("Mems_allowed_list:\t{nodes}\n"));
}

/// Puts a GPU on the bus. `path` runs from the root port to the GPU, and trains as far as all of it can.
pub fn add_card(sandbox: &Sandbox, address: &str, device: u32, numa_node: u32, path: &[Port]) {
    let mut folder = format!("sys/devices/pci{address}");
    let least_lanes = path.iter().map(|(.., lanes)| lanes).min().unwrap();
    for (depth, (vendor, speed, lanes)) in path.iter().enumerate() {
        folder += &if depth + 1 == path.len() { format!("/{address}") } else { format!("/0000:f{depth}:00.0") };
        for (file, text) in [
            ("vendor", format!("{vendor:#06x}")),
            ("max_link_speed", format!("{speed:.1} GT/s PCIe")),
            ("current_link_speed", format!("{speed:.1} GT/s PCIe")),
            ("max_link_width", lanes.to_string()),
            ("current_link_width", least_lanes.to_string()),
        ] {
            sandbox.write(&format!("{folder}/{file}"), text);
        }
    }
    let class = if path[path.len() - 1].0 == NVIDIA { "0x030200" } else { "0x120000" };
    sandbox.write(&format!("{folder}/device"), format!("{device:#06x}")).write(&format!("{folder}/class"), class);
    sandbox.write(&format!("{folder}/numa_node"), numa_node.to_string());
    symlink(sandbox.path(&folder), sandbox.path(&format!("sys/bus/pci/devices/{address}"))).unwrap();
}

pub fn bind_driver(sandbox: &Sandbox, address: &str, driver: &str) {
    symlink(format!("../../drivers/{driver}"), sandbox.path(&format!("sys/bus/pci/devices/{address}/driver"))).unwrap();
}

/// The driver's node of a whole MI300X at `0000:N5:00.0`, where N is the node's number and counts from 0.
pub fn add_node(sandbox: &Sandbox, node: u32, hive: u32) {
    let fixed = "simd_count 1216\nsimd_per_cu 4\ngfx_target_version 90402\nvendor_id 4098\ndevice_id 29857\ndomain 0";
    // No real device file has so high a number.
    let (location, minor) = ((node * 16 + 5) << 8, 9000 + node);
    let properties = format!("{fixed}\nlocation_id {location}\nhive_id {hive}\ndrm_render_minor {minor}\nnum_xcc 8\n");
    sandbox.write(&format!("{NODES}/{node}/properties"), properties);
}

fn property(sandbox: &Sandbox, folder: &str, key: &str) -> u32 {
    let text = sandbox.read(&format!("{folder}/properties"));
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')).unwrap().parse().unwrap()
}

/// A host around one of the published topologies, whose nodes 0 and 1 are its CPUs.
pub fn published(archive: &str, gibibytes: u64, path: &[Port]) -> Sandbox {
    let sandbox = host();
    let archive = project(&format!("../shared/field/real-hosts/{archive}.tar.gz"));
    sandbox.shell(&format!("mkdir -p {NODES} && tar -xzf '{}' -C {NODES}/..", archive.display())).exits(0);
    for node in (2..).map(|node| format!("{NODES}/{node}")).take_while(|node| sandbox.path(node).exists()) {
        let [domain, location, device] =
            ["domain", "location_id", "device_id"].map(|key| property(&sandbox, &node, key));
        if location % 8 == 0 {
            let mut links = (0..).map(|link| property(&sandbox, &format!("{node}/io_links/{link}"), "node_to"));
            let cpu = links.find(|to| *to < 2).unwrap();
            add_card(&sandbox, &format!("{domain:04x}:{:02x}:00.0", location >> 8), device, cpu, path);
        }
    }
    sandbox.set("STANDIN_MEMORY", (gibibytes << 30).to_string());
    sandbox
}

pub fn gpus(sandbox: &Sandbox) -> Vec<Value> {
    list(&sandbox.run("machine --json").exits(0).json()["gpus"]).to_vec()
}
