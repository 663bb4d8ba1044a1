//! Where data lies, and what moves it.

use std::fmt;
use std::str::FromStr;

use derive_more::Display;
use nom::Parser;
use nom::character::complete::{anychar, char, one_of, satisfy, u32};
use nom::combinator::opt;
use nom::sequence::preceded;
use schemars::JsonSchema;
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// Declares an enum whose variants are written as one letter each. It displays as `G (GPU kernel)`.
macro_rules! lettered {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $letter:literal $noun:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Display, serde::Serialize)]
        #[display("{} ({})", self.letter(), self.noun())]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn letter(self) -> char {
                match self { $(Self::$variant => $letter),* }
            }

            pub fn noun(self) -> &'static str {
                match self { $(Self::$variant => $noun),* }
            }

            pub fn from_letter(letter: char) -> Option<Self> {
                Self::ALL.iter().copied().find(|kind| kind.letter() == letter.to_ascii_uppercase())
            }
        }
    };
}

lettered!(MemoryKind {
    Pinned = 'C' "pinned host",
    PinnedNearGpu = 'P' "pinned host nearest a GPU",
    Coherent = 'B' "coherent pinned host",
    NonCoherent = 'D' "non-coherent pinned host",
    UncachedHost = 'K' "uncached pinned host",
    Pageable = 'H' "pageable host",
    Device = 'G' "GPU",
    FineGrained = 'F' "fine-grained GPU",
    UncachedDevice = 'U' "uncached GPU",
    Managed = 'M' "managed",
    Storage = 'S' "storage",
});

lettered!(ExecutorKind {
    Cpu = 'C' "CPU threads",
    Kernel = 'G' "GPU kernel",
    Dma = 'D' "DMA engine",
    Nic = 'I' "RDMA",
    NearestNic = 'N' "RDMA through the nearest NIC",
    BatchedDma = 'B' "batched DMA",
    Tensor = 'T' "tensor copy",
    File = 'F' "storage I/O",
});

lettered!(
    /// What an index counts.
    DeviceKind {
        NumaNode = 'C' "NUMA node",
        Gpu = 'G' "GPU",
        Nic = 'I' "NIC",
        Storage = 'S' "storage path",
    }
);

impl MemoryKind {
    pub fn indexed_by(self) -> DeviceKind {
        match self {
            Self::Storage => DeviceKind::Storage,
            Self::PinnedNearGpu => DeviceKind::Gpu,
            _ if self.is_host() => DeviceKind::NumaNode,
            _ => DeviceKind::Gpu,
        }
    }

    pub fn is_host(self) -> bool {
        !self.is_gpu() && self != Self::Storage
    }

    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Device | Self::FineGrained | Self::UncachedDevice | Self::Managed)
    }
}

impl ExecutorKind {
    pub fn indexed_by(self) -> DeviceKind {
        match self {
            Self::Cpu => DeviceKind::NumaNode,
            Self::Nic => DeviceKind::Nic,
            _ => DeviceKind::Gpu,
        }
    }

    pub fn runs_on_gpu(self) -> bool {
        self.indexed_by() == DeviceKind::Gpu && !self.is_rdma()
    }

    pub fn is_rdma(self) -> bool {
        matches!(self, Self::Nic | Self::NearestNic)
    }
}

/// The host that something belongs to. On a machine of one host it goes unnamed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
pub struct Rank(Option<u32>);

impl Rank {
    pub fn new(number: u32, ranks: usize) -> Self {
        Self((ranks > 1 || number > 0).then_some(number))
    }

    /// With its number spelled out, even on a machine of one host.
    pub fn named(self) -> Self {
        Self(self.0.or(Some(0)))
    }

    pub fn number(self) -> usize {
        self.0.unwrap_or(0) as usize
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |number| write!(f, "R{number}"))
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Display, SerializeDisplay, DeserializeFromStr, JsonSchema,
)]
#[schemars(with = "String")]
#[display("{rank}{}{index}", kind.letter())]
pub struct Device {
    pub rank: Rank,
    pub kind: DeviceKind,
    pub index: u32,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Display, SerializeDisplay, DeserializeFromStr, JsonSchema,
)]
#[schemars(with = "String")]
#[display("{rank}{}{index}", kind.letter())]
pub struct Location {
    pub rank: Rank,
    pub kind: MemoryKind,
    pub index: u32,
}

/// Slots count from 0, which is written `A` or left out.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr, JsonSchema,
)]
#[schemars(with = "String")]
pub struct Executor {
    pub rank: Rank,
    pub kind: ExecutorKind,
    pub index: u32,
    pub slot: u8,
    pub sub: Option<u32>,
    pub sub_slot: u8,
}

impl Location {
    /// What its index counts. That is not where `P` memory lies, which `Machine::device_of` tells.
    pub fn named_device(self) -> Device {
        Device { rank: self.rank, kind: self.kind.indexed_by(), index: self.index }
    }
}

impl Executor {
    /// In the first slot, and without a subindex.
    pub fn on(Device { rank, index, .. }: Device, kind: ExecutorKind) -> Self {
        Self { rank, kind, index, slot: 0, sub: None, sub_slot: 0 }
    }

    pub fn device(self) -> Device {
        Device { rank: self.rank, kind: self.kind.indexed_by(), index: self.index }
    }

    /// Transfers whose executors agree on this are launched as one group.
    pub fn group(self) -> Self {
        Self { sub: None, sub_slot: 0, ..self }
    }
}

impl fmt::Display for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slot =
            |f: &mut fmt::Formatter<'_>, slot| if slot > 0 { write!(f, "{}", (b'A' + slot) as char) } else { Ok(()) };
        write!(f, "{}{}{}", self.rank, self.kind.letter(), self.index)?;
        slot(f, self.slot)?;
        self.sub.map_or(Ok(()), |sub| write!(f, ".{sub}"))?;
        slot(f, self.sub_slot)
    }
}

/// A printed name such as `R1G2`, as its rank, the kind that its letter stands for, and its index.
fn name<'a, K>(kind: impl Fn(char) -> Option<K>) -> impl Parser<&'a str, Output = (Rank, K, u32), Error = ()> {
    (opt(preceded(one_of("Rr"), u32)).map(Rank), anychar.map_opt(kind), u32)
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match name(MemoryKind::from_letter).parse(text) {
            Ok(("", (rank, kind, index))) => Ok(Self { rank, kind, index }),
            _ => Err(format!("`{text}` is not a memory location")),
        }
    }
}

impl FromStr for Executor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let slot = || {
            opt(satisfy(|letter| letter.is_ascii_uppercase()))
                .map(|letter| letter.map_or(0, |letter| letter as u8 - b'A'))
        };
        match (name(ExecutorKind::from_letter), slot(), opt(preceded(char('.'), u32)), slot()).parse(text) {
            Ok(("", ((rank, kind, index), slot, sub, sub_slot))) => Ok(Self { rank, kind, index, slot, sub, sub_slot }),
            _ => Err(format!("`{text}` is not an executor")),
        }
    }
}

/// Takes any memory letter for the device that it counts, so `F2` is GPU 2.
impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let of_memory = |letter| MemoryKind::from_letter(letter).filter(|kind| *kind != MemoryKind::PinnedNearGpu);
        let kind = |letter| DeviceKind::from_letter(letter).or_else(|| Some(of_memory(letter)?.indexed_by()));
        match name(kind).parse(text) {
            Ok(("", (rank, kind, index))) => Ok(Self { rank, kind, index }),
            _ => Err(format!("`{text}` is not a GPU (G2), a NUMA node (C0), a NIC (I1) or a storage path (S0)")),
        }
    }
}
