//! What AMD's kernel driver knows of a GPU, beyond what HIP tells.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::{pci, sysfs};

const LINK_TYPE_XGMI: u32 = 11;
/// The driver's weight for each hop between whole GPUs. Partitions have weights of their own: 13 within a package,
/// and 41 across the one link between two packages.
const WEIGHT_OF_XGMI_HOP: u32 = 15;

/// Read once, since it cannot change while a process uses the GPUs.
pub static TOPOLOGY: LazyLock<KfdTopology> = LazyLock::new(KfdTopology::read);

#[derive(Default)]
pub struct KfdTopology {
    pub gpus: Vec<KfdNode>,
    /// The driver lets nobody read the node of a GPU that their cgroup may not use.
    pub has_unreadable_nodes: bool,
}

/// A whole GPU, or a partition of one.
pub struct KfdNode {
    pub number: u32,
    /// A partition's number stands in the place of the PCI function.
    pub address: String,
    folder: PathBuf,
    properties: String,
}

pub struct XgmiLink {
    pub hops: u32,
    /// Rated GB/s. The driver gives no rating between the partitions of two packages.
    pub peak: Option<f64>,
}

impl KfdTopology {
    fn read() -> Self {
        let mut topology = Self::default();
        for (name, folder) in sysfs::entries(sysfs::path("class/kfd/kfd/topology/nodes")) {
            let Ok(number) = name.parse() else { continue };
            let Some(properties) = sysfs::text(folder.join("properties")) else {
                topology.has_unreadable_nodes = true;
                continue;
            };
            if let Some(address) = gpu_address(&properties) {
                topology.gpus.push(KfdNode { number, address, folder, properties });
            }
        }
        topology.gpus.sort_by_key(|node| node.number);
        topology
    }

    /// The nodes of the card that has this address.
    pub fn on_card(&self, address: &str) -> impl Iterator<Item = &KfdNode> {
        let card = pci::card(address);
        self.gpus.iter().filter(move |node| pci::card(&node.address) == card)
    }
}

/// `None` for the node of a CPU.
fn gpu_address(properties: &str) -> Option<String> {
    let [simds, domain, location] =
        ["simd_count", "domain", "location_id"].map(|key| sysfs::field::<u32>(properties, key));
    let (domain, location) = (domain?, location?);
    (simds? > 0).then(|| format!("{domain:04x}:{:02x}:{:02x}.{}", location >> 8, (location >> 3) & 0x1f, location & 7))
}

impl KfdNode {
    /// Of a card's partitions, the one with exactly this address, else the first.
    pub fn at(address: &str) -> Option<&'static Self> {
        TOPOLOGY.on_card(address).min_by_key(|node| node.address != address)
    }

    pub fn property(&self, key: &str) -> Option<u32> {
        sysfs::field(&self.properties, key)
    }

    pub fn pci_id(&self) -> Option<String> {
        Some(pci::format_id(self.property("vendor_id")?, self.property("device_id")?))
    }

    /// The file through which a process uses this GPU.
    pub fn render_device(&self) -> Option<String> {
        self.property("drm_render_minor").map(|minor| format!("/dev/dri/renderD{minor}"))
    }

    /// Whether xGMI joins the two. A GPU without xGMI is in hive 0.
    pub fn shares_hive_with(&self, other: &Self) -> Option<bool> {
        let [this, other] = [self, other].map(|node| sysfs::field::<u64>(&node.properties, "hive_id"));
        Some(this? == other? && this != Some(0))
    }

    /// By the number of the node at the other end. The driver lists every GPU of the hive, neighbour or not.
    pub fn xgmi_links(&self) -> HashMap<u32, XgmiLink> {
        let links = sysfs::entries(self.folder.join("io_links")).into_iter().filter_map(|(_, folder)| {
            let properties = sysfs::text(folder.join("properties"))?;
            let field = |key| sysfs::field::<u32>(&properties, key).filter(|value| *value > 0);
            field("type").filter(|kind| *kind == LINK_TYPE_XGMI)?;
            let weight = field("weight").filter(|weight| weight.is_multiple_of(WEIGHT_OF_XGMI_HOP));
            let link = XgmiLink {
                hops: weight.map_or(1, |weight| weight / WEIGHT_OF_XGMI_HOP),
                peak: field("max_bandwidth").map(|megabytes| f64::from(megabytes) / 1e3),
            };
            Some((sysfs::field(&properties, "node_to")?, link))
        });
        links.collect()
    }

    /// How many processes have a queue on this GPU.
    pub fn processes(&self) -> Option<usize> {
        let id: u32 = sysfs::value(self.folder.join("gpu_id"))?;
        let uses_it = |process: &PathBuf| {
            sysfs::entries(process.join("queues"))
                .iter()
                .any(|(_, queue)| sysfs::value(queue.join("gpuid")) == Some(id))
        };
        Some(sysfs::entries(sysfs::path("class/kfd/kfd/proc")).iter().filter(|(_, process)| uses_it(process)).count())
    }
}
