//! One allocation, and the claims through which the CPU works on it.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};

use super::pattern::Pattern;
use crate::sys::gpu::Allocation;
use crate::sys::gpu::fabric::Mapped;
use crate::sys::mapping::Mapping;
use crate::sys::storage::StorageFile;

pub(super) enum Backing {
    Pageable {
        mapping: Mapping,
        node: u32,
    },
    Pinned {
        allocation: Allocation,
        node: u32,
    },
    Device {
        allocation: Allocation,
        gpu: u32,
    },
    OnFabric {
        mapped: Mapped,
        gpu: u32,
    },
    File {
        file: StorageFile,
        bytes: usize,
    },
    /// Another rank's, which fills and verifies it. It is mapped here if a GPU of this rank works on it.
    Remote {
        mapped: Option<Mapped>,
        bytes: usize,
    },
}

pub(super) struct Block {
    pub backing: Backing,
    /// 0 for a file, and for memory that is not mapped in this process.
    pub address: usize,
    pub words: usize,
    /// The end of each claimed range of words, by its start. No two of them overlap.
    claims: Mutex<BTreeMap<usize, usize>>,
    /// Words that were filled for a later attempt, and what they hold.
    prefilled: Mutex<Option<(Range<usize>, Pattern)>>,
}

impl Block {
    pub fn new(backing: Backing) -> Arc<Self> {
        let (address, bytes) = match &backing {
            Backing::Pageable { mapping, .. } => mapping.extent(),
            Backing::Pinned { allocation, .. } | Backing::Device { allocation, .. } => {
                (allocation.address(), allocation.bytes())
            }
            Backing::OnFabric { mapped, .. } | Backing::Remote { mapped: Some(mapped), .. } => mapped.extent(),
            Backing::File { bytes, .. } | Backing::Remote { mapped: None, bytes } => (0, *bytes),
        };
        Arc::new(Self { backing, address, words: bytes / 4, claims: Mutex::default(), prefilled: Mutex::default() })
    }

    pub fn is_cpu_addressable(&self) -> bool {
        match &self.backing {
            Backing::Pageable { .. } => true,
            Backing::Pinned { allocation, .. } | Backing::Device { allocation, .. } => allocation.is_cpu_addressable(),
            Backing::OnFabric { .. } | Backing::File { .. } | Backing::Remote { .. } => false,
        }
    }

    pub fn prefilled(&self) -> MutexGuard<'_, Option<(Range<usize>, Pattern)>> {
        self.prefilled.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn claims(&self) -> MutexGuard<'_, BTreeMap<usize, usize>> {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn claim(self: &Arc<Self>, range: Range<usize>) -> Result<ClaimedWords> {
        ensure!(self.is_cpu_addressable(), "the CPU cannot address this memory");
        ensure!(!range.is_empty() && range.end <= self.words, "the words {range:?} lie outside their allocation");
        let mut claims = self.claims();
        let last_before_end = claims.range(..range.end).next_back();
        ensure!(last_before_end.is_none_or(|(_, end)| *end <= range.start), "the words {range:?} are already in use");
        claims.insert(range.start, range.end);
        Ok(ClaimedWords { address: self.address + range.start * 4, range, block: self.clone() })
    }
}

/// Words that no other thread of the CPU can reach until this value is dropped.
pub struct ClaimedWords {
    block: Arc<Block>,
    range: Range<usize>,
    address: usize,
}

impl Deref for ClaimedWords {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        // SAFETY: `Block::claim` checked that the CPU can address these words and that no other claim has them, and
        // `block` keeps them allocated. Only unsafe calls set a device to work, never on words in use here.
        unsafe { std::slice::from_raw_parts(self.address as *const u32, self.range.len()) }
    }
}

impl DerefMut for ClaimedWords {
    fn deref_mut(&mut self) -> &mut [u32] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut u32, self.range.len()) }
    }
}

impl Drop for ClaimedWords {
    fn drop(&mut self) {
        self.block.claims().remove(&self.range.start);
    }
}
