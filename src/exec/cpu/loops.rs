//! The vector loops of the CPU executor.

use std::ops::Range;
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::memory::{Buffer, ClaimedWords};
use crate::model::attempt::CpuLoop;
use crate::model::transfer::MOST_LOCATIONS;
use crate::sys::simd::{self, CacheLine, LINE_WORDS, Loop};

const LINES_PER_STEP: usize = 2;
/// Lanes that are a multiple of 4096 bytes apart collide in the caches, and streamed stores then run at a quarter of
/// their speed. So a lane is whole pages and this many lines more.
const SKEW_LINES: usize = 18;
const PAGE_LINES: usize = 64;
/// A source is copied to several destinations in blocks that stay in the first-level cache.
const STRING_BLOCK_WORDS: usize = 4096;
/// Stands for a number of sources or destinations that is known only at run time.
const ANY: usize = usize::MAX;

/// One thread's piece of a transfer, for one sample. It has claimed equally many words of every buffer.
pub struct Piece {
    sources: Vec<ClaimedWords>,
    destinations: Vec<ClaimedWords>,
    words: usize,
    fill: u32,
    chosen: CpuLoop,
}

impl Piece {
    pub fn claim(
        sources: &[Buffer],
        destinations: &[Buffer],
        range: Range<usize>,
        fill: u32,
        chosen: CpuLoop,
    ) -> Result<Self> {
        ensure!(sources.len().max(destinations.len()) <= MOST_LOCATIONS, "a transfer has too many locations");
        let mut misalignments = sources.iter().chain(destinations).map(|buffer| buffer.address() % (LINE_WORDS * 4));
        let claim =
            |buffers: &[Buffer]| buffers.iter().map(|buffer| buffer.claim(range.clone())).collect::<Result<_>>();
        Ok(Self {
            sources: claim(sources)?,
            destinations: claim(destinations)?,
            words: range.len(),
            fill,
            chosen: CpuLoop { streamed_stores: chosen.streamed_stores && misalignments.all_equal(), ..chosen },
        })
    }

    /// Moves single words, and returns their checksum.
    fn words(&mut self, range: Range<usize>) -> u32 {
        range.fold(0, |checksum, at| {
            let terms = self.sources.iter().map(|source| source[at]);
            let word =
                terms.reduce(|sum, term| (f32::from_bits(sum) + f32::from_bits(term)).to_bits()).unwrap_or(self.fill);
            for destination in &mut self.destinations {
                destination[at] = word;
            }
            checksum.wrapping_add(word)
        })
    }

    /// For at most one source.
    fn strings(&mut self) {
        let block = if self.destinations.len() > 1 { STRING_BLOCK_WORDS } else { self.words };
        for range in (0..self.words).step_by(block).map(|first| first..self.words.min(first + block)) {
            for destination in &mut self.destinations {
                match self.sources.first() {
                    Some(source) => simd::copy_string(&source[range.clone()], &mut destination[range.clone()]),
                    None => simd::fill_string(&mut destination[range.clone()], self.fill),
                }
            }
        }
    }

    /// Moves `lines` lines from the word `first` on. The lanes from `CACHED` on stream their stores.
    ///
    /// # Safety
    /// The lines lie within the piece. If a lane streams, `first` starts a line in every buffer. `SOURCES` and
    /// `DESTINATIONS` are the piece's own counts, or `ANY`.
    #[inline(always)]
    unsafe fn lines<
        L: CacheLine,
        const SOURCES: usize,
        const DESTINATIONS: usize,
        const LANES: usize,
        const CACHED: usize,
        const PREFETCHES: bool,
    >(
        &mut self,
        first: usize,
        lines: usize,
    ) -> u32 {
        let pointers = |claims: &mut [ClaimedWords]| {
            std::array::from_fn(|at| claims.get_mut(at).map_or(null_mut(), |words| words[first..].as_mut_ptr()))
        };
        let (from, to): ([_; MOST_LOCATIONS], [_; MOST_LOCATIONS]) =
            (pointers(&mut self.sources), pointers(&mut self.destinations));
        let from = &from[..if SOURCES == ANY { self.sources.len() } else { SOURCES }];
        let to = &to[..if DESTINATIONS == ANY { self.destinations.len() } else { DESTINATIONS }];
        let lane = match (lines / LANES).checked_sub(SKEW_LINES) {
            _ if LANES == 1 => lines / LINES_PER_STEP * LINES_PER_STEP,
            Some(rest) => rest / PAGE_LINES * PAGE_LINES + SKEW_LINES,
            None => 0,
        };
        let ahead = PREFETCHES.then_some(self.chosen.prefetch_bytes / 4);
        // SAFETY: the caller vouches for the lines, and only `Isa::run` can choose `L`.
        unsafe {
            let (fill, mut sums) = (L::splat(self.fill), [L::splat(0); LINES_PER_STEP]);
            let mut step = 0;
            while step < lane {
                for number in 0..LANES {
                    for (line, sum) in sums.iter_mut().enumerate() {
                        let at = (number * lane + step + line) * LINE_WORDS;
                        move_line(from, to, (at, ahead), number >= CACHED, fill, sum);
                    }
                }
                step += LINES_PER_STEP;
            }
            for line in LANES * lane..lines {
                move_line(from, to, (line * LINE_WORDS, ahead), LANES > CACHED, fill, &mut sums[0]);
            }
            let mut words = [0; LINE_WORDS];
            sums[0].add_words(sums[1]).store(words.as_mut_ptr());
            words.into_iter().fold(0, u32::wrapping_add)
        }
    }

    /// A shape that has no loop with the chosen lanes gets one lane.
    ///
    /// # Safety
    /// As for the arguments of `lines`.
    #[inline(always)]
    unsafe fn lines_of_any_shape<L: CacheLine>(&mut self, first: usize, lines: usize) -> u32 {
        let CpuLoop { streamed_stores, lanes, cached_lanes, prefetch_bytes, .. } = self.chosen;
        let cached = if streamed_stores { cached_lanes } else { lanes };
        // SAFETY: the caller vouches for the lines, and the counts are those that were matched.
        unsafe {
            match (self.sources.len(), self.destinations.len(), lanes, cached, prefetch_bytes > 0) {
                (1, 0, 8, ..) => self.lines::<L, 1, 0, 8, 8, false>(first, lines),
                (1, 0, 2, _, true) => self.lines::<L, 1, 0, 2, 2, true>(first, lines),
                (1, 0, 2, ..) => self.lines::<L, 1, 0, 2, 2, false>(first, lines),
                (1, 0, ..) => self.lines::<L, 1, 0, 1, 1, false>(first, lines),
                (1, 1, 4, 0, true) => self.lines::<L, 1, 1, 4, 0, true>(first, lines),
                (1, 1, 4, 0, false) => self.lines::<L, 1, 1, 4, 0, false>(first, lines),
                (1, 1, 2, 0, _) => self.lines::<L, 1, 1, 2, 0, true>(first, lines),
                (1, 1, 4, 4, _) => self.lines::<L, 1, 1, 4, 4, false>(first, lines),
                (1, 1, _, 1.., _) => self.lines::<L, 1, 1, 1, 1, false>(first, lines),
                (0, 1, _, 0, _) => self.lines::<L, 0, 1, 1, 0, false>(first, lines),
                (0, 1, 2, 1, _) => self.lines::<L, 0, 1, 2, 1, false>(first, lines),
                (0, 1, 8, 8, _) => self.lines::<L, 0, 1, 8, 8, false>(first, lines),
                (0, 1, ..) => self.lines::<L, 0, 1, 1, 1, false>(first, lines),
                (2, 1, 2, 0, _) => self.lines::<L, 2, 1, 2, 0, false>(first, lines),
                (2, 1, _, 0, true) => self.lines::<L, 2, 1, 1, 0, true>(first, lines),
                (2, 1, _, 0, false) => self.lines::<L, 2, 1, 1, 0, false>(first, lines),
                (2, 1, 2, 1, _) => self.lines::<L, 2, 1, 2, 1, false>(first, lines),
                (2, 1, 4, 4, _) => self.lines::<L, 2, 1, 4, 4, false>(first, lines),
                (2, 1, ..) => self.lines::<L, 2, 1, 1, 1, false>(first, lines),
                (1, 2, 4, 0, _) => self.lines::<L, 1, 2, 4, 0, true>(first, lines),
                (1, 2, _, 0, _) => self.lines::<L, 1, 2, 1, 0, true>(first, lines),
                (1, 2, 2, 1, _) => self.lines::<L, 1, 2, 2, 1, false>(first, lines),
                (1, 2, 2, 2, _) => self.lines::<L, 1, 2, 2, 2, false>(first, lines),
                (1, 2, ..) => self.lines::<L, 1, 2, 1, 1, false>(first, lines),
                (.., 0, true) => self.lines::<L, ANY, ANY, 1, 0, true>(first, lines),
                (.., 0, false) => self.lines::<L, ANY, ANY, 1, 0, false>(first, lines),
                (.., true) => self.lines::<L, ANY, ANY, 1, 1, true>(first, lines),
                _ => self.lines::<L, ANY, ANY, 1, 1, false>(first, lines),
            }
        }
    }
}

/// # Safety
/// As for the methods of `CacheLine`, at the word `at` of every pointer.
#[inline(always)]
unsafe fn move_line<L: CacheLine>(
    from: &[*mut u32],
    to: &[*mut u32],
    (at, prefetch_words): (usize, Option<usize>),
    streams: bool,
    fill: L,
    checksum: &mut L,
) {
    // SAFETY: the caller vouches for the pointers and for `L`.
    unsafe {
        let mut line = fill;
        for (number, source) in from.iter().enumerate() {
            match prefetch_words {
                None => {}
                Some(ahead) if from.len() > to.len() => simd::prefetch_to_l2(source.wrapping_add(at + ahead)),
                Some(ahead) => simd::prefetch(source.wrapping_add(at + ahead)),
            }
            let term = L::load(source.add(at));
            line = if number == 0 { term } else { line.add_floats(term) };
        }
        for destination in to {
            if streams { line.stream(destination.add(at)) } else { line.store(destination.add(at)) }
        }
        if to.is_empty() {
            *checksum = checksum.add_words(line);
        }
    }
}

/// One pass. Its output is the checksum of the sum of the sources, which only counts without a destination.
impl Loop for &mut Piece {
    type Output = u32;

    #[inline(always)]
    fn run<L: CacheLine>(self) -> u32 {
        if self.chosen.strings && self.sources.len() <= 1 {
            self.strings();
            return 0;
        }
        let address = self.destinations.first().or(self.sources.first()).map_or(0, |words| words.as_ptr().addr());
        let head = ((address.next_multiple_of(LINE_WORDS * 4) - address) / 4).min(self.words);
        let lines = (self.words - head) / LINE_WORDS;
        let edges = self.words(0..head).wrapping_add(self.words(head + lines * LINE_WORDS..self.words));
        // SAFETY: the lines end within the piece. It streams only if all its buffers are misaligned alike, so
        // `head` starts a line in each.
        let checksum = unsafe { self.lines_of_any_shape::<L>(head, lines) };
        if self.chosen.streamed_stores {
            simd::drain_stores();
        }
        edges.wrapping_add(checksum)
    }
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;
    use crate::exec::cpu::tuning::{CpuWork, choose};
    use crate::memory::{self, BufferPool, BufferRequest, Pattern, WordComparison};
    use crate::sys::hardware::Hardware;
    use crate::sys::simd::{CpuFamily, Isa, test_with_each_isa};
    use crate::sys::topology::Caches;

    /// Whatever any CPU can be given for this shape.
    fn every_choice((sources, destinations): (usize, usize)) -> Vec<CpuLoop> {
        use CpuFamily::*;
        let caches = Caches { second_level: 1 << 20, last_level: 32 << 20 };
        let all = iproduct!([Zen3OrEarlier, Zen4, Zen5OrLater, Skylake, Other], 10..31, [1, 2, 16]);
        let all = all.map(|(family, power, threads)| {
            choose(&CpuWork { sources, destinations, bytes: 1 << power, threads }, family, caches)
        });
        all.unique_by(|chosen| format!("{chosen:?}")).collect()
    }

    test_with_each_isa!(every_loop_moves_exactly_its_piece);

    fn every_loop_moves_exactly_its_piece(isa: Isa) {
        let (hardware, mut pool) = (Hardware::new(Default::default(), Default::default(), 0), BufferPool::default());
        let shapes = [(1, 1), (1, 0), (0, 1), (2, 1), (1, 2), (3, 0), (0, 3), (8, 8)];
        let sizes = [(1, 0), (17, 60), (1152, 0), (9011, 4)];
        let loops =
            shapes.into_iter().flat_map(|shape| every_choice(shape).into_iter().map(move |chosen| (chosen, shape)));
        for ((chosen, (sources, destinations)), (words, offset)) in iproduct!(loops.collect_vec(), sizes) {
            let request =
                BufferRequest { location: "H0".parse().unwrap(), bytes: words * 4, offset, is_on_fabric: false };
            let buffers = pool.acquire(&vec![request; sources + destinations], &hardware).unwrap();
            let (from, to) = buffers.split_at(sources);
            let rng = &mut fastrand::Rng::with_seed(1);
            let patterns: Vec<Pattern> = from.iter().map(|_| Pattern::unique(rng)).collect();
            from.iter().zip(&patterns).for_each(|(buffer, pattern)| buffer.fill(*pattern, &hardware).unwrap());
            let (sum, untouched) = (Pattern::sum(&patterns, rng), Pattern::constant(7));
            to.iter().for_each(|buffer| buffer.guard().unwrap().fill(untouched, &hardware).unwrap());

            let checksum = isa.run(&mut Piece::claim(from, to, 0..words, sum.word(0), chosen).unwrap());

            let case = format!("{isa:?}, {chosen:?}, {sources} to {destinations}, {words} words at {offset}");
            assert!(destinations > 0 || checksum == memory::checksum(sum, words, &hardware).unwrap(), "{case}");
            for (buffer, pattern) in
                to.iter().flat_map(|buffer| [(buffer.clone(), sum), (buffer.guard().unwrap(), untouched)])
            {
                assert_eq!(buffer.verify(pattern, WordComparison::Kernel, &hardware).unwrap(), None, "{case}");
            }
        }
    }
}
