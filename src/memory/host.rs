//! Filling and comparing words with the CPU, on as many threads as the size is worth.

use std::ops::Range;

use anyhow::Result;

use super::pattern::Pattern;
use crate::sys::gpu::kernels::Findings;
use crate::sys::hardware::Hardware;
use crate::sys::simd::{self, CacheLine, Isa, LINE_WORDS, Loop};
use crate::sys::threads::ThreadSlot;

/// Stays in the first-level cache, and divides 2^32.
const CHUNK_WORDS: usize = 1024;
const WORDS_PER_THREAD: usize = 1 << 20;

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
    let threads = (words / WORDS_PER_THREAD).min(cores);
    if threads <= 1 {
        return Ok(vec![work(0..words)]);
    }
    let share = words.div_ceil(threads).next_multiple_of(CHUNK_WORDS);
    let parts = (0..words).step_by(share).enumerate().map(|(number, first)| {
        let work = work.clone();
        hardware.threads.start(ThreadSlot { node: Some(node), number }, move || work(first..words.min(first + share)))
    });
    parts.collect::<Result<Vec<_>>>()?.into_iter().map(|part| part.wait()).collect()
}

/// Hands `visit` the pattern's words chunk by chunk, with their distance from the start of `range`.
#[inline(always)]
fn for_each_chunk(pattern: &Pattern, range: Range<usize>, mut visit: impl FnMut(usize, &[u32])) {
    let mut chunk = [0; CHUNK_WORDS];
    for first in range.clone().step_by(CHUNK_WORDS) {
        let words = &mut chunk[..CHUNK_WORDS.min(range.end - first)];
        pattern.generate(first, words);
        visit(first - range.start, words);
    }
}

/// `first`, the position of `words[0]`, is the start of a chunk.
pub fn fill(pattern: &Pattern, first: usize, words: &mut [u32]) {
    struct Fill<'a>(&'a Pattern, usize, &'a mut [u32]);

    impl Loop for Fill<'_> {
        type Output = ();

        #[inline(always)]
        fn run<L: CacheLine>(self) {
            let Self(pattern, first, words) = self;
            let streams = words.len() >= WORDS_PER_THREAD && words.as_ptr().addr().is_multiple_of(LINE_WORDS * 4);
            for_each_chunk(
                pattern,
                first..first + words.len(),
                #[inline(always)]
                |at, chunk| {
                    let to = &mut words[at..at + chunk.len()];
                    if !streams || chunk.len() < CHUNK_WORDS {
                        return to.copy_from_slice(chunk);
                    }
                    for (to, from) in to.chunks_exact_mut(LINE_WORDS).zip(chunk.chunks_exact(LINE_WORDS)) {
                        // SAFETY: both are whole lines, `to` is aligned to one, and `Isa::run` chose `L`.
                        unsafe { L::load(from.as_ptr()).stream(to.as_mut_ptr()) };
                    }
                },
            );
            simd::drain_stores();
        }
    }

    Isa::widest().run(Fill(pattern, first, words));
}

/// As for `fill`.
pub fn compare(pattern: &Pattern, first: usize, words: &[u32]) -> Findings {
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
                    // Fetches the next chunk while its pattern is computed.
                    (0..CHUNK_WORDS)
                        .step_by(LINE_WORDS)
                        .for_each(|line| simd::prefetch(found.as_ptr().wrapping_add(CHUNK_WORDS + line)));
                    if found != chunk {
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

    Isa::widest().run(Compare(pattern, first, words))
}

/// The wrapping sum of the pattern's first `words` words, which is what a transfer without a destination reports.
pub fn checksum(pattern: Pattern, words: usize, hardware: &Hardware) -> Result<u32> {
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

    let parts = in_parallel(hardware, 0, words, move |range| Isa::widest().run(Checksum(pattern, range)))?;
    Ok(parts.into_iter().fold(0, u32::wrapping_add))
}
