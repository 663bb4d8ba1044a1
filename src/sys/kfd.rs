//! What AMD's kernel driver knows of a GPU, beyond what HIP tells.

use std::path::PathBuf;

use super::{pci, sysfs};

const LINK_TYPE_XGMI: u32 = 11;

pub struct KfdNode {
    number: u32,
    folder: PathBuf,
    properties: String,
}

impl KfdNode {
    /// Of a card's partitions, the one with exactly this address, else the first.
    pub fn at(address: &str) -> Option<Self> {
        let nodes =
            sysfs::entries(sysfs::path("class/kfd/kfd/topology/nodes")).into_iter().filter_map(|(name, folder)| {
                Some(Self { number: name.parse().ok()?, properties: sysfs::text(folder.join("properties"))?, folder })
            });
        let on_card = nodes.filter(|node| node.address().is_some_and(|own| pci::card(&own) == pci::card(address)));
        on_card.min_by_key(|node| node.address().as_deref() != Some(address))
    }

    fn address(&self) -> Option<String> {
        let (domain, location) = (self.property("domain")?, self.property("location_id")?);
        self.property("simd_count").filter(|count| *count > 0)?;
        Some(format!("{domain:04x}:{:02x}:{:02x}.{}", location >> 8, (location >> 3) & 0x1f, location & 7))
    }

    pub fn property(&self, key: &str) -> Option<u32> {
        sysfs::field(&self.properties, key)
    }

    /// The rated GB/s of a direct xGMI link to `other`.
    pub fn xgmi_peak(&self, other: &Self) -> Option<f64> {
        let mut links = sysfs::entries(self.folder.join("io_links"))
            .into_iter()
            .filter_map(|(_, link)| sysfs::text(link.join("properties")));
        let link = links.find(|link| {
            sysfs::field(link, "node_to") == Some(other.number) && sysfs::field(link, "type") == Some(LINK_TYPE_XGMI)
        })?;
        sysfs::field::<u32>(&link, "max_bandwidth")
            .filter(|megabytes| *megabytes > 0)
            .map(|megabytes| f64::from(megabytes) / 1e3)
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
