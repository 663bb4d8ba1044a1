//! A stretch of words in host memory, GPU memory or a file, on this rank or another.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::host::{self, NOTHING_WRONG};
use super::{Pattern, device};
use crate::sys::gpu::Allocation;
use crate::sys::gpu::fabric::Mapped;
use crate::sys::gpu::kernels::Findings;
use crate::sys::hardware::Hardware;
use crate::sys::mapping::Mapping;
use crate::sys::storage::StorageFile;

/// Words after the end of each buffer, which no transfer may touch.
pub(super) const GUARD_WORDS: usize = 64;
/// How much passes through the host at a time, for memory that the CPU does not address.
const STAGED_WORDS: usize = 1 << 20;
const SPOTS: usize = 16;

pub(super) enum Block {
    Host {
        mapping: Mapping,
        node: u32,
    },
    Pinned {
        allocation: Allocation,
        node: u32,
    },
    Device {
        allocation: DeviceMemory,
        gpu: u32,
    },
    File(StorageFile),
    /// Another rank's, which fills and verifies it. It is mapped here if a GPU of this rank works on it.
    Remote(Option<Mapped>),
}

pub(super) enum DeviceMemory {
    Private(Allocation),
    OnFabric(Mapped),
}

/// How the words of a GPU buffer are compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Kernel,
    InPlace,
    Download,
}

/// A clone names the same words. They are written by one party at a time: executors during a sample, each within
/// its own piece, and this module between samples.
#[derive(Clone)]
pub struct Buffer {
    pub(super) block: Arc<Block>,
    pub(super) offset: usize,
    pub words: usize,
}

impl Buffer {
    /// For a file, the offset within it.
    pub fn address(&self) -> usize {
        self.offset
            + match &*self.block {
                Block::Host { mapping, .. } => mapping.address(),
                Block::Pinned { allocation, .. }
                | Block::Device { allocation: DeviceMemory::Private(allocation), .. } => allocation.address(),
                Block::Device { allocation: DeviceMemory::OnFabric(mapped), .. } | Block::Remote(Some(mapped)) => {
                    mapped.address()
                }
                Block::File(_) | Block::Remote(None) => 0,
            }
    }

    pub fn is_remote(&self) -> bool {
        matches!(*self.block, Block::Remote(_))
    }

    /// Its mapping, if it is shared through a pod's fabric.
    pub fn on_fabric(&self) -> Option<&Mapped> {
        match &*self.block {
            Block::Device { allocation: DeviceMemory::OnFabric(mapped), .. } | Block::Remote(Some(mapped)) => {
                Some(mapped)
            }
            _ => None,
        }
    }

    pub fn file(&self) -> Option<&StorageFile> {
        if let Block::File(file) = &*self.block { Some(file) } else { None }
    }

    pub fn guard(&self) -> Self {
        Self { block: self.block.clone(), offset: self.offset + self.words * 4, words: GUARD_WORDS }
    }

    /// Lends words that the CPU can address.
    fn in_place<T>(&self, range: std::ops::Range<usize>, work: impl FnOnce(&mut [u32]) -> T) -> T {
        assert!(range.end <= self.words && self.file().is_none() && !self.is_remote());
        // SAFETY: the range lies within the block, which `self` keeps alive. No sample is under way, and threads
        // are given ranges that do not overlap.
        work(unsafe { std::slice::from_raw_parts_mut((self.address() as *mut u32).add(range.start), range.len()) })
    }

    fn read(&self, first: usize, words: &mut [u32], hardware: &Hardware) -> Result<()> {
        assert!(first + words.len() <= self.words);
        let address = self.address() + first * 4;
        match &*self.block {
            Block::File(file) => file.cached.read_exact_at(bytemuck::cast_slice_mut(words), address as u64)?,
            // SAFETY: the range was checked to lie within the buffer.
            Block::Device { gpu, .. } => unsafe { hardware.gpu(*gpu)?.utility.download(address, words) }?,
            _ => self.in_place(first..first + words.len(), |own| words.copy_from_slice(own)),
        }
        Ok(())
    }

    fn stages(&self) -> impl Iterator<Item = (usize, Vec<u32>)> {
        (0..self.words).step_by(STAGED_WORDS).map(|first| (first, vec![0; STAGED_WORDS.min(self.words - first)]))
    }

    pub fn fill(&self, pattern: Pattern, hardware: &Hardware) -> Result<()> {
        match &*self.block {
            Block::Host { node, .. } | Block::Pinned { node, .. } => {
                let buffer = self.clone();
                let fill = move |range: std::ops::Range<usize>| {
                    buffer.in_place(range.clone(), |words| host::fill(&pattern, range.start, words))
                };
                host::in_parallel(hardware, *node, self.words, fill).map(drop)
            }
            Block::Device { gpu, .. } => device::fill(hardware.gpu(*gpu)?, self, &pattern),
            Block::Remote(_) => Ok(()),
            Block::File(file) => {
                for (first, mut words) in self.stages() {
                    host::fill(&pattern, first, &mut words);
                    file.cached.write_all_at(bytemuck::cast_slice(&words), (self.address() + first * 4) as u64)?;
                }
                Ok(file.drop_cache()?)
            }
        }
    }

    /// What is wrong, if any word differs from the pattern.
    pub fn verify(&self, pattern: Pattern, comparison: Comparison, hardware: &Hardware) -> Result<Option<String>> {
        let in_place = |node| {
            let buffer = self.clone();
            let compare = move |range: std::ops::Range<usize>| {
                buffer.in_place(range.clone(), |words| host::compare(&pattern, range.start, words))
            };
            anyhow::Ok(
                host::in_parallel(hardware, node, self.words, compare)?.into_iter().fold(NOTHING_WRONG, host::merged),
            )
        };
        let findings = match (&*self.block, comparison) {
            (Block::Host { node, .. } | Block::Pinned { node, .. }, _) => in_place(*node)?,
            (Block::Remote(_), _) => NOTHING_WRONG,
            (Block::Device { allocation: DeviceMemory::Private(_), .. }, Comparison::InPlace) => in_place(0)?,
            (Block::Device { gpu, .. }, Comparison::Kernel) => {
                device::compare(hardware.gpu(*gpu)?, self, &pattern, 1, None)?
            }
            _ => self.stages().try_fold(NOTHING_WRONG, |findings, (first, mut words)| {
                self.read(first, &mut words, hardware)
                    .map(|()| host::merged(findings, host::compare(&pattern, first, &words)))
            })?,
        };
        self.explain(findings, self.words, pattern, hardware)
    }

    /// Verifies a few words and poisons them again, which shows a sample that moved nothing at almost no cost.
    pub fn spot_check(&self, pattern: Pattern, hardware: &Hardware) -> Result<Option<String>> {
        let (stride, poison) = (((self.words - 1) / (SPOTS - 1)).max(1), pattern.poison());
        let mut findings = NOTHING_WRONG;
        if let Block::Device { gpu, .. } = &*self.block {
            findings = device::compare(hardware.gpu(*gpu)?, self, &pattern, stride, Some(poison))?;
        } else {
            for position in (0..self.words).step_by(stride) {
                let mut found = [0];
                self.read(position, &mut found, hardware)?;
                match self.file() {
                    _ if found[0] != pattern.word(position) => {
                        findings = host::merged(findings, Findings { first_wrong: position as u64, wrong_words: 1 });
                    }
                    Some(file) => {
                        file.cached.write_all_at(&poison.to_ne_bytes(), (self.address() + position * 4) as u64)?
                    }
                    None => self.in_place(position..position + 1, |word| word[0] = poison),
                }
            }
            self.file().map_or(Ok(()), StorageFile::drop_cache)?;
        }
        self.explain(findings, self.words.div_ceil(stride), pattern, hardware)
    }

    /// As `verify`, against a source that could not be filled because it may only be read.
    pub fn verify_against(&self, source: &Self, hardware: &Hardware) -> Result<Option<String>> {
        if source.words != self.words {
            bail!("a source and its destination differ in size");
        }
        for (first, mut found) in self.stages() {
            let mut expected = found.clone();
            self.read(first, &mut found, hardware)?;
            source.read(first, &mut expected, hardware)?;
            if let Some(at) = found.iter().zip(&expected).position(|(found, expected)| found != expected) {
                return Ok(Some(format!("at byte {} it differs from what the storage holds", (first + at) * 4)));
            }
        }
        Ok(None)
    }

    fn explain(
        &self,
        findings: Findings,
        checked: usize,
        pattern: Pattern,
        hardware: &Hardware,
    ) -> Result<Option<String>> {
        let (Findings { first_wrong, wrong_words: wrong @ 1.. }, mut found) = (findings, [0]) else { return Ok(None) };
        let position = (first_wrong as usize).min(self.words - 1);
        self.read(position, &mut found, hardware)?;
        let what = match found[0] {
            word if word == pattern.poison() => "was never written".to_owned(),
            word => format!("holds {word:#010x}, not {:#010x}", pattern.word(position)),
        };
        Ok(Some(format!("{wrong} of {checked} words checked are wrong; the first, at byte {}, {what}", position * 4)))
    }
}
