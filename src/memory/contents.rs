//! Filling and verifying a buffer, wherever it lies.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Result, bail, ensure};

use super::block::Backing;
use super::buffer::Buffer;
use super::device::{self, DeviceCheck};
use super::host::{self, NOTHING_WRONG};
use super::pattern::Pattern;
use crate::sys::gpu::kernels::Findings;
use crate::sys::hardware::Hardware;
use crate::sys::storage::StorageFile;

/// How much passes through the host at a time, for memory that the CPU does not address.
const STAGED_WORDS: usize = 1 << 20;
const SPOTS: usize = 16;

/// How the words of a GPU buffer are compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WordComparison {
    Kernel,
    InPlace,
    Download,
}

impl Buffer {
    fn read(&self, first: usize, words: &mut [u32], hardware: &Hardware) -> Result<()> {
        let range = first..first + words.len();
        ensure!(range.end <= self.words(), "the words {range:?} lie outside their buffer");
        let address = self.address() + first * 4;
        match (self.file(), self.gpu()) {
            (Some(file), _) => file.cached.read_exact_at(bytemuck::cast_slice_mut(words), address as u64)?,
            (_, Some(gpu)) => {
                let _claim = self.claim_if_addressable()?;
                // SAFETY: the range was checked to lie within the buffer, which no thread of the CPU is using.
                unsafe { hardware.gpu(gpu)?.utility.download(address, words) }?
            }
            _ => words.copy_from_slice(&self.claim(range)?),
        }
        Ok(())
    }

    fn stages(&self) -> impl Iterator<Item = (usize, Vec<u32>)> {
        (0..self.words()).step_by(STAGED_WORDS).map(|first| (first, vec![0; STAGED_WORDS.min(self.words() - first)]))
    }

    /// Each GPU fills its own, with one wait, while the CPU fills the rest.
    pub fn fill_all(all: &[(Self, Pattern)], hardware: &Hardware) -> Result<()> {
        let (on_gpus, others): (Vec<_>, Vec<_>) = all.iter().partition(|(buffer, _)| buffer.gpu().is_some());
        device::fill(&on_gpus, hardware, || {
            others.iter().try_for_each(|(buffer, pattern)| buffer.fill(*pattern, hardware))
        })
    }

    pub fn fill(&self, pattern: Pattern, hardware: &Hardware) -> Result<()> {
        match self.backing() {
            Backing::Pageable { node, .. } | Backing::Pinned { node, .. } => {
                let buffer = self.clone();
                let fill = move |range: Range<usize>| {
                    buffer.claim(range.clone()).map(|mut words| host::fill(&pattern, range.start, &mut words))
                };
                host::in_parallel(hardware, *node, self.words(), fill)?.into_iter().collect()
            }
            Backing::Device { .. } | Backing::OnFabric { .. } => {
                device::fill(&[&(self.clone(), pattern)], hardware, || Ok(()))
            }
            Backing::Remote { .. } => Ok(()),
            Backing::File { file, .. } => {
                for (first, mut words) in self.stages() {
                    host::fill(&pattern, first, &mut words);
                    file.cached.write_all_at(bytemuck::cast_slice(&words), (self.address() + first * 4) as u64)?;
                }
                Ok(file.drop_cache()?)
            }
        }
    }

    /// The NUMA node whose threads work on it.
    fn node(&self) -> u32 {
        if let Backing::Pageable { node, .. } | Backing::Pinned { node, .. } = self.backing() { *node } else { 0 }
    }

    fn compare_in_place(&self, pattern: Pattern, hardware: &Hardware) -> Result<Findings> {
        let buffer = self.clone();
        let compare =
            move |range: Range<usize>| anyhow::Ok(host::compare(&pattern, range.start, &buffer.claim(range)?));
        let parts = host::in_parallel(hardware, self.node(), self.words(), compare)?;
        parts.into_iter().try_fold(NOTHING_WRONG, |findings, part| Ok(host::merged(findings, part?)))
    }

    /// As `verify`, for host memory. After a copy, the same pass gives `source` new contents for the next attempt.
    pub fn verify_and_prefill(&self, pattern: Pattern, source: &Self, hardware: &Hardware) -> Result<Option<String>> {
        let (next, buffers) = (Pattern::unique(&mut fastrand::Rng::new()), [self.clone(), source.clone()]);
        let Some(seeds) = pattern.unique_seed().zip(next.unique_seed()) else {
            return self.verify(pattern, WordComparison::InPlace, hardware);
        };
        let check = move |range: Range<usize>| {
            let (found, mut to) = (buffers[0].claim(range.clone())?, buffers[1].claim(range.clone())?);
            anyhow::Ok(host::check_and_fill(seeds.into(), range.start, &found, &mut to))
        };
        let parts: Result<Vec<bool>> =
            host::in_parallel(hardware, self.node(), self.words(), check)?.into_iter().collect();
        if !parts?.contains(&false) {
            source.mark_prefilled(next);
            return Ok(None);
        }
        let flaw = self.verify(pattern, WordComparison::InPlace, hardware)?;
        Ok(flaw
            .or_else(|| Some("a word was wrong when it was first read, and right when it was read again".to_owned())))
    }

    /// What is wrong, if any word differs from the pattern.
    pub fn verify(&self, pattern: Pattern, comparison: WordComparison, hardware: &Hardware) -> Result<Option<String>> {
        let findings = match (self.backing(), comparison) {
            (Backing::Pageable { .. } | Backing::Pinned { .. }, _) => self.compare_in_place(pattern, hardware)?,
            (Backing::Remote { .. }, _) => NOTHING_WRONG,
            (_, WordComparison::InPlace) if self.is_cpu_addressable() => self.compare_in_place(pattern, hardware)?,
            (_, WordComparison::Kernel) if self.gpu().is_some() => {
                let whole = DeviceCheck { buffer: self, pattern: &pattern, stride: 1, poison: None };
                device::compare(&[whole], hardware)?[0]
            }
            _ => self.stages().try_fold(NOTHING_WRONG, |findings, (first, mut words)| {
                self.read(first, &mut words, hardware)
                    .map(|()| host::merged(findings, host::compare(&pattern, first, &words)))
            })?,
        };
        self.explain(findings, self.words(), pattern, hardware)
    }

    /// As `verify` by kernels, with one wait for each GPU. All the buffers lie on GPUs.
    pub fn verify_on_gpus(all: &[(Self, Pattern)], hardware: &Hardware) -> Result<Vec<Option<String>>> {
        let checks = all.iter().map(|(buffer, pattern)| DeviceCheck { buffer, pattern, stride: 1, poison: None });
        let found = all.iter().zip(device::compare(&checks.collect::<Vec<_>>(), hardware)?);
        found
            .map(|((buffer, pattern), findings)| buffer.explain(findings, buffer.words(), *pattern, hardware))
            .collect()
    }

    fn spot_stride(&self) -> usize {
        ((self.words() - 1) / (SPOTS - 1)).max(1)
    }

    /// The positions of the words that `spot_check` looks at.
    pub fn spots(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.words()).step_by(self.spot_stride())
    }

    fn spot_check_on_host(&self, pattern: Pattern, hardware: &Hardware) -> Result<Findings> {
        let (mut findings, poison) = (NOTHING_WRONG, pattern.poison());
        for position in self.spots() {
            let mut found = [0];
            self.read(position, &mut found, hardware)?;
            match self.file() {
                _ if found[0] != pattern.word(position) => {
                    findings = host::merged(findings, Findings { first_wrong: position as u64, wrong_words: 1 });
                }
                Some(file) => {
                    file.cached.write_all_at(&poison.to_ne_bytes(), (self.address() + position * 4) as u64)?
                }
                None => self.claim(position..position + 1)?[0] = poison,
            }
        }
        Ok(self.file().map_or(Ok(()), StorageFile::drop_cache).map(|()| findings)?)
    }

    /// Verifies a few words of each and poisons them again, which shows a sample that moved nothing at almost no cost.
    pub fn spot_check(all: &[(Self, Pattern)], hardware: &Hardware) -> Result<Vec<Option<String>>> {
        let on_gpus = all.iter().filter(|(buffer, _)| buffer.gpu().is_some()).map(|(buffer, pattern)| DeviceCheck {
            buffer,
            pattern,
            stride: buffer.spot_stride(),
            poison: Some(pattern.poison()),
        });
        let mut found = device::compare(&on_gpus.collect::<Vec<_>>(), hardware)?.into_iter();
        let flaws = all.iter().map(|(buffer, pattern)| {
            let on_gpu = buffer.gpu().and_then(|_| found.next());
            let findings = on_gpu.map_or_else(|| buffer.spot_check_on_host(*pattern, hardware), Ok)?;
            buffer.explain(findings, buffer.spots().count(), *pattern, hardware)
        });
        flaws.collect()
    }

    /// As `verify`, against a source that could not be filled because it may only be read.
    pub fn verify_against(&self, source: &Self, hardware: &Hardware) -> Result<Option<String>> {
        if source.words() != self.words() {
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
        let position = (first_wrong as usize).min(self.words() - 1);
        self.read(position, &mut found, hardware)?;
        let what = match found[0] {
            word if word == pattern.poison() => "was never written".to_owned(),
            word => format!("holds {word:#010x}, not {:#010x}", pattern.word(position)),
        };
        Ok(Some(format!("{wrong} of {checked} words checked are wrong; the first, at byte {}, {what}", position * 4)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{BufferPool, BufferRequest};
    use crate::model::machine::Machine;

    #[test]
    fn the_pass_that_fills_the_next_source_still_finds_each_wrong_word() {
        let (hardware, mut pool) = (Hardware::new(Machine::default(), Default::default(), 0), BufferPool::default());
        for (words, offset) in [(1, 0), (300, 4), ((2 << 20) + 5, 0)] {
            let request =
                BufferRequest { location: "H0".parse().unwrap(), bytes: words * 4, offset, is_on_fabric: false };
            let [source, destination] = &pool.acquire(&[request; 2], &hardware).unwrap()[..] else { panic!() };
            let sent = Pattern::unique(&mut fastrand::Rng::with_seed(1));
            destination.fill(sent, &hardware).unwrap();
            assert_eq!(destination.verify_and_prefill(sent, source, &hardware).unwrap(), None);

            let next = source.take_prefilled().unwrap();
            assert!(source.take_prefilled().is_none());
            assert_eq!(source.verify(next, WordComparison::InPlace, &hardware).unwrap(), None);
            assert!(destination.verify(next, WordComparison::InPlace, &hardware).unwrap().is_some());

            for wrong in [0, words / 2, words - 1] {
                destination.fill(sent, &hardware).unwrap();
                destination.word(wrong).unwrap().fill(Pattern::constant(7), &hardware).unwrap();
                let flaw = destination.verify_and_prefill(sent, source, &hardware).unwrap().unwrap();
                assert!(flaw.starts_with(&format!("1 of {words} words")), "{flaw}");
                assert!(flaw.contains(&format!("byte {},", wrong * 4)), "{flaw}");
            }
        }
    }
}
