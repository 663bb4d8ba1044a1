//! What sensors and error counters showed around attempts. What could not be read is absent, and never 0.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use super::location::Device;
use super::slots::{Slots, Summary};
use super::state::PcieLink;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Counter {
    EccCorrected,
    EccUncorrected,
    XgmiCorrected,
    XgmiUncorrected,
    PcieCorrected,
    PcieUncorrected,
    PcieReplays,
    /// Damaged symbols and packets on a NIC's ports.
    PortErrors,
    /// How often a NIC's link had to be trained again, or went down.
    PortResets,
    /// How often a NIC had to send packets again.
    Retransmissions,
}

impl Counter {
    pub fn is_uncorrected(self) -> bool {
        matches!(self, Self::EccUncorrected | Self::XgmiUncorrected | Self::PcieUncorrected)
    }

    /// What it counts, in the singular.
    pub fn noun(self) -> &'static str {
        match self {
            Self::EccCorrected => "corrected ECC error",
            Self::EccUncorrected => "uncorrected ECC error",
            Self::XgmiCorrected => "corrected xGMI error",
            Self::XgmiUncorrected => "uncorrected xGMI error",
            Self::PcieCorrected => "corrected PCIe error",
            Self::PcieUncorrected => "uncorrected PCIe error",
            Self::PcieReplays => "PCIe replay",
            Self::PortErrors => "port error",
            Self::PortResets => "link reset",
            Self::Retransmissions => "retransmission",
        }
    }
}

pub type Counts = BTreeMap<Counter, u64>;

/// Why a GPU lowered its clocks. Ordered from the harmless.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Throttling {
    None,
    Power,
    Heat,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gauges {
    /// Of the device's hottest sensor.
    pub celsius: Option<f32>,
    pub watts: Option<f32>,
    pub core_mhz: Option<f32>,
    pub memory_mhz: Option<f32>,
    pub throttling: Option<Throttling>,
    pub pcie: Option<PcieLink>,
}

/// Keeps the worse of each.
impl Summary for Gauges {
    fn absorb(&mut self, later: Self) {
        let of_both =
            |this: Option<f32>, other, worse: fn(f32, f32) -> f32| this.into_iter().chain(other).reduce(worse);
        *self = Self {
            celsius: of_both(self.celsius, later.celsius, f32::max),
            watts: of_both(self.watts, later.watts, f32::max),
            core_mhz: of_both(self.core_mhz, later.core_mhz, f32::min),
            memory_mhz: of_both(self.memory_mhz, later.memory_mhz, f32::min),
            throttling: self.throttling.max(later.throttling),
            pcie: self.pcie.into_iter().chain(later.pcie).min_by(|a, b| a.peak().total_cmp(&b.peak())),
        };
    }
}

/// One device in one attempt.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reading {
    /// Right after the last sample.
    pub gauges: Gauges,
    /// The counters that rose since the device's last attempt.
    pub errors: Counts,
    /// From a worker only: the counters as they stood when it first met the device, and after this attempt.
    pub counted_before: Counts,
    pub counted_after: Counts,
}

/// How often something happened, and first at which second of the measuring.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Occurrences {
    pub count: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub first: Option<f64>,
}

impl Occurrences {
    pub fn add(&mut self, count: u64, at: f64) {
        self.count = self.count.saturating_add(count);
        self.first = self.first.or((count > 0).then_some(at));
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeviceSlot {
    pub gauges: Gauges,
    /// The rises of all its counters together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub errors: u64,
}

impl Summary for DeviceSlot {
    fn absorb(&mut self, later: Self) {
        self.gauges.absorb(later.gauges);
        self.errors = self.errors.saturating_add(later.errors);
    }
}

/// One device over the whole run.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DeviceTimeline {
    /// A counter that is absent is unknown.
    pub counters: BTreeMap<Counter, Occurrences>,
    /// Those in which it was known whether it throttled. Earlier releases did not count them.
    pub attempts: u64,
    /// In attempts, for each reason.
    pub throttled: BTreeMap<Throttling, Occurrences>,
    pub slots: Slots<DeviceSlot>,
}

impl DeviceTimeline {
    /// The worst of each gauge from this second on.
    pub fn worst_since(&self, second: f64) -> Gauges {
        let mut worst = Gauges::default();
        let slots = self.slots.iter().filter(|(began, _)| began + self.slots.seconds() > second);
        slots.for_each(|(_, slot)| worst.absorb(slot.gauges));
        worst
    }
}

pub type Telemetry = BTreeMap<Device, DeviceTimeline>;
