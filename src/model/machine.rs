//! The hardware that scenarios are planned for: a list of hosts, one per rank.

use std::collections::BTreeMap;
use std::sync::Arc;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use smart_default::SmartDefault;

use super::is_default;
use super::link::Link;
use super::location::{Device, DeviceKind, Rank};
use super::state::{Cap, GpuState};

/// Stands for "enough" where a machine file states no memory size.
const AMPLE_MEMORY: u64 = 1 << 50;

/// Versions and settings by name, such as `rocm` or `GPU_MAX_HW_QUEUES`.
pub type Software = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(extend("anyOf" = [{ "$ref": "#/definitions/Host" }, { "required": ["hosts"] }]))]
pub struct Machine {
    #[schemars(skip_serializing_if = "is_default")]
    pub hosts: Vec<Host>,
}

/// A single host is stored as itself.
impl Serialize for Machine {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.hosts[..] {
            [only] => only.serialize(serializer),
            hosts => serializer.collect_map([("hosts", hosts)]),
        }
    }
}

/// Not through an untagged enum, which would not say what is wrong with a host.
impl TryFrom<serde_json::Value> for Machine {
    type Error = serde_json::Error;

    fn try_from(stored: serde_json::Value) -> Result<Self, Self::Error> {
        let hosts =
            stored.get("hosts").map_or_else(|| Host::deserialize(&stored).map(|host| vec![host]), Vec::deserialize);
        Ok(Self { hosts: hosts? })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Host {
    pub name: String,
    pub cpu: String,
    pub numa_nodes: Vec<NumaNode>,
    pub gpus: Vec<Gpu>,
    pub nics: Vec<Nic>,
    pub storage: Vec<Storage>,
    pub software: Software,
    /// Hosts whose GPUs share a fabric have the same pod.
    #[serde(skip_serializing_if = "is_default")]
    pub pod: Option<String>,
    /// The leaf switch that its NICs hang on, if a topology says so.
    #[serde(skip_serializing_if = "is_default")]
    pub switch: Option<Arc<str>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, SmartDefault, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NumaNode {
    /// The kernel's number for the node. Scenarios count only the usable nodes, without gaps.
    pub id: u32,
    /// The physical cores that this process may use.
    #[default(16)]
    pub cores: u32,
    #[default(AMPLE_MEMORY)]
    pub memory: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub clock_cap_mhz: Option<Cap>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, SmartDefault, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gpu {
    #[default("GPU".to_owned())]
    pub name: String,
    /// Without features: `gfx942`, `sm_90`.
    #[default("gfx942".to_owned())]
    pub arch: String,
    #[default(304)]
    pub cus: u32,
    #[default(8)]
    pub xccs: u32,
    #[default(16)]
    pub dma_engines: u32,
    #[default(64)]
    pub warp_size: u32,
    #[default(AMPLE_MEMORY)]
    pub memory: u64,
    /// Bytes of shared memory (LDS) that one block may have.
    #[default(64 << 10)]
    pub shared_memory: u32,
    pub numa: Option<u32>,
    pub pci: Option<String>,
    /// The PCI vendor and device id in lower-case hex, such as `1002:74a1`.
    #[serde(skip_serializing_if = "is_default")]
    pub pci_id: Option<String>,
    /// The partitions of one physical GPU share this number. A whole GPU has none.
    #[serde(skip_serializing_if = "is_default")]
    pub package: Option<u32>,
    /// The nearest NIC.
    pub nic: Option<u32>,
    /// Rated GB/s of the GPU's memory.
    pub memory_peak: Option<f64>,
    /// Rated GB/s of its link to the host, one way.
    pub host_peak: Option<f64>,
    /// A GPU that is not listed is one hop away, and can be reached.
    pub peers: Vec<Peer>,
    #[serde(skip_serializing_if = "is_default")]
    pub lacks: Vec<Feature>,
    /// From a machine of counts that does not say which product it is, so that `arch` and `cus` are only defaults.
    #[serde(skip_serializing_if = "is_default")]
    pub generic: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub state: GpuState,
}

impl Gpu {
    pub fn is_nvidia(&self) -> bool {
        self.arch.starts_with("sm_")
    }

    /// TransferBench's, so that its published figures apply.
    pub fn default_unroll(&self) -> u32 {
        match self.arch.as_str() {
            "gfx906" | "gfx90a" => 8,
            "gfx1250" => 32,
            _ => 4,
        }
    }

    /// ROCm has a pool of uncached memory even where it has none of fine-grained memory, except on gfx1200 and its kin.
    pub fn has_uncached_memory(&self) -> bool {
        let has_own_pool = self.arch.starts_with("gfx") && !self.arch.starts_with("gfx120");
        has_own_pool || !self.lacks.contains(&Feature::FineGrainedMemory)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub gpu: u32,
    /// `xgmi`, `pcie` or `nvlink`, where known.
    pub kind: Option<String>,
    pub hops: u32,
    pub peak: Option<f64>,
    /// Whether this GPU can address the peer's memory.
    pub access: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Nic {
    pub name: String,
    pub pci: Option<String>,
    pub numa: Option<u32>,
    /// As for a GPU.
    #[serde(skip_serializing_if = "is_default")]
    pub pci_id: Option<String>,
    /// Rated GB/s one way: that of its port, or of its PCIe link if that is less.
    #[serde(skip_serializing_if = "is_default")]
    pub peak: Option<f64>,
    /// None of its ports is active.
    #[serde(skip_serializing_if = "is_default")]
    pub down: bool,
    /// `InfiniBand` or `Ethernet`.
    #[serde(skip_serializing_if = "is_default")]
    pub link_layer: Option<String>,
    /// It has no reliable connected queue pairs, like AWS's EFA.
    #[serde(skip_serializing_if = "is_default")]
    pub lacks_reliable: bool,
}

impl Nic {
    /// Whether the RDMA executors can use it.
    pub fn is_usable(&self) -> bool {
        !self.down && !self.lacks_reliable
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    pub path: String,
    /// Why it may only be read, if so.
    pub protected: Option<String>,
}

/// Something that only some GPUs or runtimes can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    #[display("a choice of coherence for host memory (AMD only)")]
    HostCoherenceChoice,
    #[display("uncached host memory (ROCm 7 or later)")]
    UncachedHostMemory,
    #[display("fine-grained GPU memory (AMD only; without xGMI, set HSA_FORCE_FINE_GRAIN_PCIE=1)")]
    FineGrainedMemory,
    #[display("memory that the CPU can address (AMD with a large BAR)")]
    LargeBar,
    #[display("access to pageable memory (on AMD, HSA_XNACK=1)")]
    PageableAccess,
    #[display("a tensor copy engine (gfx1250, or sm_90 and later)")]
    TensorCopy,
    #[display("batched copies (HIP 7.1 or CUDA 12.8, or later)")]
    BatchedCopy,
    #[display("memory pools")]
    MemoryPool,
    #[display("managed memory that migrates")]
    Prefetch,
    #[display("copies through HSA (AMD only)")]
    HsaCopy,
    #[display("a choice of XCC (AMD up to gfx950)")]
    XccChoice,
    #[display("CU masks (AMD only)")]
    CuMask,
    #[display("a fabric to the GPUs of other hosts (a pod)")]
    Fabric,
}

impl Host {
    pub fn count(&self, kind: DeviceKind) -> usize {
        match kind {
            DeviceKind::NumaNode => self.numa_nodes.len(),
            DeviceKind::Gpu => self.gpus.len(),
            DeviceKind::Nic => self.nics.len(),
            DeviceKind::Storage => self.storage.len(),
        }
    }
}

impl Machine {
    pub fn rank(&self, number: u32) -> Rank {
        Rank::new(number, self.hosts.len())
    }

    pub fn host(&self, rank: Rank) -> Option<&Host> {
        self.hosts.get(rank.number())
    }

    pub fn count(&self, rank: Rank, kind: DeviceKind) -> usize {
        self.host(rank).map_or(0, |host| host.count(kind))
    }

    pub fn has(&self, device: Device) -> bool {
        (device.index as usize) < self.count(device.rank, device.kind)
    }

    pub fn gpu(&self, device: Device) -> Option<&Gpu> {
        self.host(device.rank)?.gpus.get(device.index as usize).filter(|_| device.kind == DeviceKind::Gpu)
    }

    pub fn node(&self, device: Device) -> Option<&NumaNode> {
        self.host(device.rank)?.numa_nodes.get(device.index as usize).filter(|_| device.kind == DeviceKind::NumaNode)
    }

    pub fn peer(&self, link: Link) -> Option<&Peer> {
        let peers = &self.gpu(link.from).filter(|_| link.from.rank == link.to.rank)?.peers;
        peers.iter().find(|peer| peer.gpu == link.to.index)
    }
}
