//! Filling and comparing words with the CPU, on as many threads as the size is worth.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use itertools::Itertools;

use super::pattern::{Pattern, UniqueLines};
use crate::sys::gpu::kernels::Findings;
use crate::sys::hardware::Hardware;
use crate::sys::simd::{self, CacheLine, Isa, LINE_WORDS, Loop};
use crate::sys::threads::{Pending, ThreadSlot};

/// So short that the CPU computes one chunk's pattern while it waits for the memory of another. It divides 2^32.
const CHUNK_WORDS: usize = 128;
const PREFETCH_WORDS: usize = 512;
/// The least that is worth a thread, and streamed stores.
const PART_WORDS: usize = 1 << 20;

pub const NOTHING_WRONG: Findings = Findings { first_wrong: u64::MAX, wrong_words: 0 };

pub fn merged(a: Findings, b: Findings) -> Findings {
    Findings { first_wrong: a.first_wrong.min(b.first_wrong), wrong_words: a.wrong_words + b.wrong_words }
}

/// Calls `work` with parts of `0..words` on the threads of `node`. Each part starts on a chunk.
pub fn in_parallel<T: Send + 'static>(
    hardware: &Hardware,
    node: u32,
    words: usize,
    work: impl Fn(Range<usize>) -> T + Clone + Send + 'static,
) -> Result<Vec<T>> {
    let cores = hardware.topology.nodes.get(node as usize).map_or(1, |node| node.facts.cores as usize);
    let threads = (words / PART_WORDS).min(cores);
    if threads <= 1 {
        return Ok(vec![work(0..words)]);
    }
    // Each thread takes the next part when it is free, so one that starts late or shares its core holds nobody up.
    let taken = Arc::new(AtomicUsize::new(0));
    let started = (0..threads).map(|number| {
        let (work, taken) = (work.clone(), taken.clone());
        let firsts = std::iter::repeat_with(move || taken.fetch_add(PART_WORDS, Ordering::Relaxed));
        let parts =
            firsts.take_while(move |first| *first < words).map(move |first| first..words.min(first + PART_WORDS));
        hardware.threads.start(ThreadSlot { node: Some(node), number }, move || parts.map(work).collect_vec())
    });
    started.collect::<Result<Vec<_>>>()?.into_iter().map(Pending::wait).flatten_ok().collect()
}

/// Hands `visit` the pattern's words chunk by chunk, with their distance from the start of `range`.
#[inline(always)]
fn for_each_chunk(pattern: &Pattern, range: Range<usize>, mut visit: impl FnMut(usize, &[u32])) {
    let mut chunk = [0; CHUNK_WORDS];
    let (first, whole) = (range.start, range.len() / CHUNK_WORDS * CHUNK_WORDS);
    // Whole chunks are apart from the rest so that the compiler knows their length.
    for at in (0..whole).step_by(CHUNK_WORDS) {
        pattern.generate(first + at, &mut chunk);
        visit(at, &chunk);
    }
    let rest = &mut chunk[..range.len() - whole];
    pattern.generate(first + whole, rest);
    visit(whole, rest);
}

/// Whether stores to these words should bypass the caches, and can.
fn streams_to(words: &[u32]) -> bool {
    words.len() >= PART_WORDS && words.as_ptr().addr().is_multiple_of(LINE_WORDS * 4)
}

/// # Safety
/// `Isa::run` chose `L`. If `streams`, `to` starts on a line.
#[inline(always)]
unsafe fn store_chunk<L: CacheLine>(chunk: &[u32], to: &mut [u32], streams: bool) {
    if !streams || chunk.len() < CHUNK_WORDS {
        return to.copy_from_slice(chunk);
    }
    for (to, from) in to.chunks_exact_mut(LINE_WORDS).zip(chunk.chunks_exact(LINE_WORDS)) {
        // SAFETY: both are whole lines, and the caller vouches for the rest.
        unsafe { L::load(from.as_ptr()).stream(to.as_mut_ptr()) };
    }
}

struct Fill<'a>(&'a Pattern, usize, &'a mut [u32]);

impl Loop for Fill<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: CacheLine>(self) {
        let Self(pattern, first, words) = self;
        let streams = streams_to(words);
        for_each_chunk(
            pattern,
            first..first + words.len(),
            #[inline(always)]
            // SAFETY: `Isa::run` chose `L`, and chunks are whole lines apart.
            |at, chunk| unsafe { store_chunk::<L>(chunk, &mut words[at..at + chunk.len()], streams) },
        );
        simd::drain_stores();
    }
}

/// `first`, the position of `words[0]`, is the start of a chunk.
pub fn fill(pattern: &Pattern, first: usize, words: &mut [u32]) {
    Isa::widest().run(Fill(pattern, first, words));
}

struct Compare<'a>(&'a Pattern, usize, &'a [u32]);

impl Loop for Compare<'_> {
    type Output = Findings;

    #[inline(always)]
    fn run<L: CacheLine>(self) -> Findings {
        let (Self(pattern, first, words), mut findings) = (self, NOTHING_WRONG);
        for_each_chunk(
            pattern,
            first..first + words.len(),
            #[inline(always)]
            |at, chunk| {
                let found = &words[at..at + chunk.len()];
                // Unlike `!=`, this needs no call and no branch for each line.
                if found.iter().zip(chunk).fold(0, |bits, (found, expected)| bits | (found ^ expected)) != 0 {
                    let wrong = (0..chunk.len()).filter(|word| found[*word] != chunk[*word]);
                    findings = wrong
                        .map(|word| Findings { first_wrong: (first + at + word) as u64, wrong_words: 1 })
                        .fold(findings, merged);
                }
            },
        );
        findings
    }
}

/// As for `fill`.
pub fn compare(pattern: &Pattern, first: usize, words: &[u32]) -> Findings {
    Isa::widest().run(Compare(pattern, first, words))
}

struct CheckAndFill<'a>([u32; 2], usize, &'a [u32], &'a mut [u32]);

impl Loop for CheckAndFill<'_> {
    type Output = bool;

    // No chunk is kept on the stack here, because loading from it can wait for a streamed store.
    #[inline(always)]
    fn run<L: CacheLine>(self) -> bool {
        let Self(seeds, first, words, to) = self;
        let (streams, mut line) = (streams_to(to), [0; LINE_WORDS]);
        let ((lines, rest), (to_lines, to_rest)) = (words.as_chunks::<LINE_WORDS>(), to.as_chunks_mut::<LINE_WORDS>());
        // SAFETY: `Isa::run` chose `L`, each pointer is to a whole line, and `streams_to` checked the alignment.
        unsafe {
            let (mut expected, mut next) =
                (UniqueLines::<L>::new(seeds[0], first), UniqueLines::<L>::new(seeds[1], first));
            let mut wrong_bits = L::splat(0);
            for (found, to) in lines.iter().zip(to_lines) {
                simd::prefetch(found.as_ptr().wrapping_add(PREFETCH_WORDS));
                wrong_bits = wrong_bits.or(L::load(found.as_ptr()).xor(expected.next_line()));
                if streams { next.next_line().stream(to.as_mut_ptr()) } else { next.next_line().store(to.as_mut_ptr()) }
            }
            simd::drain_stores();
            let [next, expected, wrong_bits] = [next.next_line(), expected.next_line(), wrong_bits].map(|vector| {
                vector.store(line.as_mut_ptr());
                line
            });
            to_rest.copy_from_slice(&next[..to_rest.len()]);
            wrong_bits == [0; LINE_WORDS] && expected.starts_with(rest)
        }
    }
}

/// Whether `words` hold the unique pattern of the first seed. In the same pass, `to` is filled with that of the second.
/// Memory reads and writes at the same time, so that takes no longer.
pub fn check_and_fill(seeds: [u32; 2], first: usize, words: &[u32], to: &mut [u32]) -> bool {
    assert_eq!(words.len(), to.len());
    Isa::widest().run(CheckAndFill(seeds, first, words, to))
}

struct Checksum(Pattern, Range<usize>);

impl Loop for Checksum {
    type Output = u32;

    #[inline(always)]
    fn run<L: CacheLine>(self) -> u32 {
        let mut sum = 0;
        for_each_chunk(
            &self.0,
            self.1,
            #[inline(always)]
            |_, chunk| sum = chunk.iter().copied().fold(sum, u32::wrapping_add),
        );
        sum
    }
}

/// The wrapping sum of the pattern's first `words` words, which is what a transfer without a destination reports.
pub fn checksum(pattern: Pattern, words: usize, hardware: &Hardware) -> Result<u32> {
    let parts = in_parallel(hardware, 0, words, move |range| Isa::widest().run(Checksum(pattern, range)))?;
    Ok(parts.into_iter().fold(0, u32::wrapping_add))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::simd::test_with_each_isa;

    test_with_each_isa!(filling_and_checking_follow_the_pattern);

    fn filling_and_checking_follow_the_pattern(isa: Isa) {
        let [pattern, next] = [1, 2].map(|seed| Pattern::unique(&mut fastrand::Rng::with_seed(seed)));
        let seeds = [pattern, next].map(|pattern| pattern.unique_seed().unwrap());
        // The longer one is streamed.
        for count in [301, PART_WORDS + 5] {
            let mut memory = [(); 2].map(|()| vec![0u32; count + LINE_WORDS]);
            let [words, to] = memory.each_mut().map(|words| {
                let first = words.as_ptr().align_offset(LINE_WORDS * 4);
                &mut words[first..first + count]
            });
            isa.run(Fill(&pattern, 0, words));
            assert!(isa.run(CheckAndFill(seeds, 0, words, to)));
            assert!((0..count).step_by(100).all(|at| [words[at], to[at]] == [pattern.word(at), next.word(at)]));
            let sum = words[..301].iter().copied().fold(0, u32::wrapping_add);
            assert_eq!(isa.run(Checksum(pattern, 0..301)), sum);

            words[200] ^= 1;
            assert!(!isa.run(CheckAndFill(seeds, 0, &words[..301], &mut to[..301])));
            let Findings { first_wrong, wrong_words } = isa.run(Compare(&pattern, 0, &words[..301]));
            assert_eq!((first_wrong, wrong_words), (200, 1));
        }
    }
}
