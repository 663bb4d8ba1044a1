//! A range of words in host memory, GPU memory or a file, on this rank or another.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::block::{Backing, Block, ClaimedWords};
use super::pattern::Pattern;
use crate::sys::gpu::fabric::Mapped;
use crate::sys::storage::StorageFile;

/// Words after the end of each buffer, which no transfer may touch.
pub(super) const GUARD_WORDS: usize = 64;

/// It always lies within its block, and a clone names the same words. The CPU reaches them through `claim` alone.
/// A device is given their `address` in an unsafe call, and works on them only while no thread does.
#[derive(Clone)]
pub struct Buffer {
    block: Arc<Block>,
    /// Counted from the start of the block.
    first_word: usize,
    words: usize,
}

impl Buffer {
    pub(super) fn new(block: Arc<Block>, offset_bytes: usize, words: usize) -> Result<Self> {
        let first_word = offset_bytes / 4;
        let fits = first_word.checked_add(words).is_some_and(|end| end <= block.words);
        ensure!(fits && words > 0 && offset_bytes.is_multiple_of(4), "a buffer does not fit its allocation");
        Ok(Self { block, first_word, words })
    }

    pub fn words(&self) -> usize {
        self.words
    }

    /// For a file, the offset within it.
    pub fn address(&self) -> usize {
        self.block.address + self.first_word * 4
    }

    pub(super) fn backing(&self) -> &Backing {
        &self.block.backing
    }

    pub(super) fn is_cpu_addressable(&self) -> bool {
        self.block.is_cpu_addressable()
    }

    /// The GPU of this rank that holds it.
    pub fn gpu(&self) -> Option<u32> {
        match self.backing() {
            Backing::Device { gpu, .. } | Backing::OnFabric { gpu, .. } => Some(*gpu),
            _ => None,
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.backing(), Backing::Remote { .. })
    }

    /// Its mapping, if it is shared through a pod's fabric.
    pub fn on_fabric(&self) -> Option<&Mapped> {
        match self.backing() {
            Backing::OnFabric { mapped, .. } | Backing::Remote { mapped: Some(mapped), .. } => Some(mapped),
            _ => None,
        }
    }

    pub fn file(&self) -> Option<&StorageFile> {
        if let Backing::File { file, .. } = self.backing() { Some(file) } else { None }
    }

    /// One of its words, as a buffer.
    pub fn word(&self, position: usize) -> Result<Self> {
        ensure!(position < self.words, "word {position} lies outside its buffer");
        Self::new(self.block.clone(), (self.first_word + position) * 4, 1)
    }

    /// The words behind its end.
    pub fn guard(&self) -> Result<Self> {
        Self::new(self.block.clone(), (self.first_word + self.words) * 4, GUARD_WORDS)
    }

    /// Its own words, and those behind its end.
    pub fn with_guard(&self) -> Result<Self> {
        Self::new(self.block.clone(), self.first_word * 4, self.words + GUARD_WORDS)
    }

    /// Fails for memory that the CPU cannot address, and for words that another claim has.
    pub fn claim(&self, range: Range<usize>) -> Result<ClaimedWords> {
        ensure!(range.start < range.end && range.end <= self.words, "the words {range:?} lie outside their buffer");
        self.block.claim(self.first_word + range.start..self.first_word + range.end)
    }

    pub(super) fn mark_prefilled(&self, pattern: Pattern) {
        *self.block.prefilled() = Some((self.first_word..self.first_word + self.words, pattern));
    }

    /// What an earlier attempt has filled it with. Every attempt asks this of all its buffers, and the block then
    /// forgets it, so no contents serve twice.
    pub fn take_prefilled(&self) -> Option<Pattern> {
        let (range, pattern) = self.block.prefilled().take()?;
        (range.start == self.first_word && range.len() >= self.words).then_some(pattern)
    }

    /// Keeps the CPU's threads away from the whole buffer, for as long as a device works on it.
    pub(super) fn claim_if_addressable(&self) -> Result<Option<ClaimedWords>> {
        self.is_cpu_addressable().then(|| self.claim(0..self.words)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::mapping::Mapping;

    fn page() -> Arc<Block> {
        Block::new(Backing::Pageable { mapping: Mapping::new(4096).unwrap(), node: 0 })
    }

    #[test]
    fn no_word_is_claimed_twice_even_through_another_buffer() {
        let block = page();
        let (buffer, shifted) = (Buffer::new(block.clone(), 0, 100).unwrap(), Buffer::new(block, 40, 100).unwrap());
        let mut held = buffer.claim(20..30).unwrap();
        held.fill(7);
        for range in [0..21, 29..40, 22..25, 0..100, 20..30] {
            assert!(buffer.clone().claim(range.clone()).is_err(), "{range:?}");
        }
        assert!(shifted.claim(10..11).is_err());
        assert!(buffer.claim(0..20).is_ok() && buffer.claim(30..100).is_ok());
        drop(held);
        assert_eq!(*shifted.claim(9..12).unwrap(), [0, 7, 7]);
    }

    #[test]
    fn nothing_outside_an_allocation_or_out_of_the_cpus_reach_is_lent() {
        for (offset, words) in [(0, 1025), (4, 1024), (2, 1), (4, usize::MAX)] {
            assert!(Buffer::new(page(), offset, words).is_err(), "{words} words at {offset}");
        }
        let buffer = Buffer::new(page(), 0, 1024 - GUARD_WORDS).unwrap();
        assert!(buffer.claim(0..buffer.words() + 1).is_err());
        assert!(buffer.guard().unwrap().guard().is_err());
        let remote = Block::new(Backing::Remote { mapped: None, bytes: 4096 });
        assert!(Buffer::new(remote, 0, 1).unwrap().claim(0..1).is_err());
    }
}
