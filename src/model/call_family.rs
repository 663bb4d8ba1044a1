//! What calls have in common, if one change in the runtime is likely to move them together.

use itertools::iproduct;
use serde::Serialize;

use super::call::{Call, CallKind, HostMemory, Timed};
use super::location::MemoryKind;
use super::transfer::Transfer;

/// The largest size of each band but the last. At all but the first, some release of HIP changes its path.
pub const BAND_ENDS: [u64; 5] = [1 << 10, 16 << 10, 64 << 10, 1 << 20, 32 << 20];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub enum CallGroup {
    Single(CallKind),
    Steps,
    Graph,
}

/// What sets a call apart from others of its kind. Of several, the first counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub enum Manner {
    Tail,
    Return,
    LastStep,
    Processes,
    Threads,
    Ipc,
    Pool,
    OddPitch,
    Pitched,
    Unaligned,
    Host(HostMemory),
    Managed,
    Plain,
}

/// A trait that is absent may be anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct CallFamily {
    pub group: Option<CallGroup>,
    pub manner: Option<Manner>,
    /// The first and the last band of its sizes.
    pub bands: [u8; 2],
}

fn manner(transfer: &Transfer, call: &Call) -> Manner {
    let uses = |kind| transfer.buffers().any(|location| location.kind == kind);
    let is_odd = call.rect.is_some_and(|rect| !(rect.src_pitch | rect.dst_pitch).is_multiple_of(4));
    let manners = [
        (transfer.tail, Manner::Tail),
        (call.timed == Timed::Return, Manner::Return),
        (call.timed == Timed::LastStep, Manner::LastStep),
        (call.processes > 1, Manner::Processes),
        (call.threads > 1, Manner::Threads),
        (call.ipc, Manner::Ipc),
        (call.pool, Manner::Pool),
        (is_odd, Manner::OddPitch),
        (call.rect.is_some(), Manner::Pitched),
        (!call.offset.is_multiple_of(16) || !transfer.bytes.is_multiple_of(4), Manner::Unaligned),
        (uses(MemoryKind::Pageable), Manner::Host(call.host)),
        (uses(MemoryKind::Managed), Manner::Managed),
    ];
    manners.into_iter().find(|(applies, _)| *applies).map_or(Manner::Plain, |(_, manner)| manner)
}

impl CallFamily {
    const LAST_BAND: u8 = BAND_ENDS.len() as u8;

    /// The narrowest family of a transfer, if it is a call.
    pub fn of(transfer: &Transfer) -> Option<Self> {
        let call = transfer.call.as_deref()?;
        let group =
            if call.graph { CallGroup::Graph } else { call.single().map_or(CallGroup::Steps, CallGroup::Single) };
        let band = BAND_ENDS.partition_point(|end| *end < transfer.bytes) as u8;
        Some(Self { group: Some(group), manner: Some(manner(transfer, call)), bands: [band; 2] })
    }

    /// Itself, and every family that it is a part of.
    pub fn with_wider(self) -> impl Iterator<Item = Self> + Clone {
        iproduct!([self.group, None], [self.manner, None], 0..=self.bands[0], self.bands[1]..=Self::LAST_BAND)
            .map(|(group, manner, first, last)| Self { group, manner, bands: [first, last] })
    }

    /// The narrowest family that holds both.
    pub fn joined_with(self, other: Self) -> Self {
        Self {
            group: self.group.filter(|_| self.group == other.group),
            manner: self.manner.filter(|_| self.manner == other.manner),
            bands: [self.bands[0].min(other.bands[0]), self.bands[1].max(other.bands[1])],
        }
    }

    /// All calls of its group, if it has one.
    pub fn kind(self) -> Option<Self> {
        self.group.map(|group| Self { group: Some(group), manner: None, bands: [0, Self::LAST_BAND] })
    }

    /// The traits that may be anything, and the bands beyond one.
    pub fn open_traits(self) -> usize {
        usize::from(self.group.is_none())
            + usize::from(self.manner.is_none())
            + usize::from(self.bands[1] - self.bands[0])
    }

    /// The size that its sizes are over, and the size that they are up to.
    pub fn size_bounds(self) -> [Option<u64>; 2] {
        [self.bands[0].checked_sub(1), Some(self.bands[1])].map(|band| BAND_ENDS.get(usize::from(band?)).copied())
    }
}
