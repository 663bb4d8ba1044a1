//! How devices were set and trained when they were discovered. It explains failures, and no verdict rests on it.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What could not be read is absent.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GpuState {
    pub pcie: Option<PciePath>,
    /// Such as `SPX` or `CPX`.
    pub compute_partition: Option<String>,
    /// Such as `NPS1`.
    pub memory_partition: Option<String>,
    /// How the driver chooses clocks: `auto`, `high`, `manual` and so on.
    pub performance_level: Option<String>,
    /// The highest level that the driver offers, of the cores' clock and of the memory's.
    pub core_mhz: Option<u32>,
    pub memory_mhz: Option<u32>,
    pub power_cap_watts: Option<Cap>,
    /// The kernel's number of the GPU's NUMA node, if this process may not use that node.
    pub unusable_numa_node: Option<u32>,
    /// The lanes that the card has, if its slot is wired for fewer.
    pub card_lanes: Option<u32>,
    /// What tells this card from the one that may replace it: its serial number, or else its unique id.
    pub serial: Option<String>,
}

/// A limit that is set lower than it comes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cap {
    pub set: u32,
    pub default: u32,
}

/// The narrowest and slowest of the PCIe links between a device and its root port.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PciePath {
    pub trained: PcieLink,
    pub capable: PcieLink,
    /// The device or bridge whose link is the slowest.
    pub at: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Display, JsonSchema)]
#[serde(deny_unknown_fields)]
#[display("{gt_per_s} GT/s x{lanes}")]
pub struct PcieLink {
    pub gt_per_s: f64,
    pub lanes: u32,
}

impl PcieLink {
    /// GB/s of payload, one way.
    pub fn peak(self) -> f64 {
        let payload_share = if self.gt_per_s < 8.0 { 8.0 / 10.0 } else { 128.0 / 130.0 };
        self.gt_per_s * f64::from(self.lanes) * payload_share / 8.0
    }
}
