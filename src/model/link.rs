//! A link between two devices.

use std::str::FromStr;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::location::{Device, DeviceKind, Rank};

/// From a source device to a destination device.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Display, SerializeDisplay, DeserializeFromStr, JsonSchema,
)]
#[schemars(with = "String")]
#[display("{from}->{to}")]
pub struct Link {
    pub from: Device,
    pub to: Device,
}

/// Ordered from the fastest kind of link to the slowest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LinkClass {
    /// Within one GPU.
    Local,
    /// Within host memory.
    Cpu,
    /// Between two GPUs.
    Peer,
    /// Between host memory and a GPU.
    Host,
    Nic,
    Storage,
}

impl Device {
    /// Whether this device, as a user wrote it, stands for `other`. Without a rank, it is on any rank.
    pub fn names(self, other: Self) -> bool {
        (self.kind, self.index) == (other.kind, other.index)
            && (self.rank == Rank::default() || self.rank.number() == other.rank.number())
    }
}

impl Link {
    /// Whether this link, as a user wrote it, stands for `other`. An end without a rank is on any rank.
    pub fn names(self, other: Self) -> bool {
        self.from.names(other.from) && self.to.names(other.to)
    }

    /// The same for both directions.
    pub fn undirected(self) -> Self {
        Self { from: self.from.min(self.to), to: self.from.max(self.to) }
    }

    pub fn class(self) -> LinkClass {
        use DeviceKind::{Gpu, Nic, NumaNode, Storage};
        match (self.from.kind, self.to.kind) {
            (Storage, _) | (_, Storage) => LinkClass::Storage,
            (Nic, _) | (_, Nic) => LinkClass::Nic,
            (NumaNode, NumaNode) => LinkClass::Cpu,
            (Gpu, Gpu) if self.from == self.to => LinkClass::Local,
            (Gpu, Gpu) => LinkClass::Peer,
            (Gpu, NumaNode) | (NumaNode, Gpu) => LinkClass::Host,
        }
    }
}

impl FromStr for Link {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (from, to) = text
            .split_once("->")
            .or(text.split_once('→'))
            .ok_or_else(|| format!("`{text}` is not a link such as `G2->G5`"))?;
        Ok(Self { from: from.trim().parse()?, to: to.trim().parse()? })
    }
}
