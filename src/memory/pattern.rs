//! What a buffer holds. `kernels/support.hip` computes the same words on the GPU.

use bytemuck::Zeroable;
use fastrand::Rng;

use crate::model::options::{FILL_COMPRESS, FILL_PATTERN, Options};
use crate::model::setting::pattern_words;
use crate::sys::gpu::kernels::PatternData;
use crate::sys::simd::{CacheLine, LINE_WORDS};

/// `cuts[0]` of a pattern that is not meant to be compressible.
const NO_CUTS: u32 = 101;
const SCRAMBLER: u32 = 0x85EB_CA77;

/// The f32 sum, in order, of one to eight terms, each of which depends on its seed and on the position.
#[derive(Debug, Clone, Copy)]
pub struct Pattern(pub(super) PatternData);

#[inline(always)]
fn weighted_sum(seed: u32, low: u32, high: u32) -> u32 {
    low.wrapping_mul(0x9E37_79B1).wrapping_add(seed).wrapping_add(high.wrapping_mul(0xC2B2_AE3D))
}

#[inline(always)]
fn mix(seed: u32, low: u32, high: u32) -> u32 {
    let sum = weighted_sum(seed, low, high);
    (sum ^ (sum >> 15) ^ seed).wrapping_mul(SCRAMBLER)
}

/// 1 to 2^20, so that a sum of eight is exact.
#[inline(always)]
fn small_integer(bits: u32) -> u32 {
    (((bits >> 12) + 1) as i32 as f32).to_bits()
}

/// A pattern from `Pattern::unique`, line after line in registers. It computes what `mix` and `small_integer` do.
pub(super) struct UniqueLines<L> {
    seed: L,
    sums: L,
}

impl<L: CacheLine> UniqueLines<L> {
    /// The lines from the word `first` on, which must not cross a multiple of 2^32.
    ///
    /// # Safety
    /// `Isa::run` chose `L`.
    #[inline(always)]
    pub unsafe fn new(seed: u32, first: usize) -> Self {
        let sums: [_; LINE_WORDS] =
            std::array::from_fn(|at| weighted_sum(seed, (first + at) as u32, (first >> 32) as u32));
        // SAFETY: the caller vouches for `L`, and `sums` is a whole line.
        unsafe { Self { seed: L::splat(seed), sums: L::load(sums.as_ptr()) } }
    }

    #[inline(always)]
    pub fn next_line(&mut self) -> L {
        let Self { seed, sums } = *self;
        // SAFETY: the caller of `new` vouched for `L`.
        unsafe {
            self.sums = sums.add_words(L::splat(weighted_sum(0, LINE_WORDS as u32, 0)));
            let bits = sums.xor(sums.shift_right(15)).xor(seed).multiply_words(L::splat(SCRAMBLER));
            bits.shift_right(12).add_words(L::splat(1)).to_floats()
        }
    }
}

impl Pattern {
    /// Words that no other buffer, attempt or position is likely to hold.
    pub fn unique(rng: &mut Rng) -> Self {
        let mut data = PatternData { terms: 1, cuts: [NO_CUTS; 4], ..PatternData::zeroed() };
        data.seeds[0] = rng.u32(..);
        Self(data)
    }

    /// If it is a pattern from `unique`.
    pub(super) fn unique_seed(&self) -> Option<u32> {
        (self.0.terms == 1 && self.0.cuts[0] == NO_CUTS).then_some(self.0.seeds[0])
    }

    pub fn constant(word: u32) -> Self {
        Self::repeating(&[word])
    }

    fn repeating(words: &[u32]) -> Self {
        let mut data = PatternData { terms: 1, period: words.len() as u32, ..PatternData::zeroed() };
        data.words[..words.len()].copy_from_slice(words);
        Self(data)
    }

    /// Ranks whose generators agree draw the same pattern.
    pub fn for_source(options: &Options, rng: &mut Rng) -> Self {
        if let Some(words) = options.text(FILL_PATTERN).and_then(pattern_words) {
            return Self::repeating(&words);
        }
        let (mut pattern, shares) = (Self::unique(rng), options.list(FILL_COMPRESS));
        if !shares.is_empty() {
            pattern.0.cuts = [1, 2, 3, 4].map(|kinds| shares.iter().take(kinds).sum::<f64>() as u32);
        }
        pattern
    }

    /// Whether `for_source` gives a unique pattern. Those that a user chooses repeat, or share their zeroes.
    pub fn is_unique_with(options: &Options) -> bool {
        options.text(FILL_PATTERN).and_then(pattern_words).is_none() && options.list(FILL_COMPRESS).is_empty()
    }

    /// The sum of patterns from `for_source`, all with the same options. With none, a constant of its own.
    pub fn sum(sources: &[Self], rng: &mut Rng) -> Self {
        let Some(mut sum) = sources.first().copied() else { return Self::constant(Self::unique(rng).word(0)) };
        sum.0.terms = sources.len() as u32;
        for (seed, source) in sum.0.seeds.iter_mut().zip(sources) {
            *seed = source.0.seeds[0];
        }
        sum
    }

    /// A word that this pattern never holds: a NaN, unless the user's own pattern has that one.
    pub fn poison(&self) -> u32 {
        (0xFFC0_DEAD..).find(|word| !self.0.words.contains(word)).unwrap_or(0)
    }

    pub fn word(&self, position: usize) -> u32 {
        let mut word = [0];
        self.generate(position, &mut word);
        word[0]
    }

    /// The words from `first` on, which must not cross a multiple of 2^32.
    #[inline(always)]
    pub(super) fn generate(&self, first: usize, words: &mut [u32]) {
        self.term(self.0.seeds[0], first, words, |_, term| term);
        for seed in &self.0.seeds[1..self.0.terms as usize] {
            self.term(*seed, first, words, |sum, term| (f32::from_bits(sum) + f32::from_bits(term)).to_bits());
        }
    }

    #[inline(always)]
    fn term(&self, seed: u32, first: usize, words: &mut [u32], combine: impl Fn(u32, u32) -> u32) {
        let PatternData { period, cuts, words: repeated, .. } = &self.0;
        let (low, high) = (first as u32, (first >> 32) as u32);
        if *period == 1 {
            words.iter_mut().for_each(|word| *word = combine(*word, repeated[0]));
        } else if *period > 1 {
            let terms = repeated[..*period as usize].iter().cycle().skip(first % *period as usize);
            words.iter_mut().zip(terms).for_each(|(word, term)| *word = combine(*word, *term));
        } else if cuts[0] == NO_CUTS {
            for (at, word) in words.iter_mut().enumerate() {
                *word = combine(*word, small_integer(mix(seed, low.wrapping_add(at as u32), high)));
            }
        } else {
            words
                .iter_mut()
                .zip(first..)
                .for_each(|(word, position)| *word = combine(*word, compressible(seed, position, cuts)));
        }
    }
}

/// Each 64-byte line draws one of five kinds, which zero more or less of it.
#[inline(always)]
fn compressible(seed: u32, position: usize, cuts: &[u32; 4]) -> u32 {
    let hash = |seed, number: usize| mix(seed, number as u32, (number >> 32) as u32);
    let (word, draw) = ((hash(seed, position) >> 9) | 0x4700_0000, (hash(!seed, position / 16) >> 8) % 100);
    match cuts.iter().position(|cut| draw < *cut) {
        Some(0) => word,
        Some(1) => word & 0x00FF_00FF,
        Some(2) => word & 0x0000_FFFF,
        Some(_) if position & 1 != 0 => 0,
        None if position & 8 != 0 => 0,
        _ => word,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::sys::simd::{Isa, Loop, test_with_each_isa};

    struct SecondLine(u32, usize);

    impl Loop for SecondLine {
        type Output = [u32; LINE_WORDS];

        fn run<L: CacheLine>(self) -> Self::Output {
            let mut words = [0; LINE_WORDS];
            // SAFETY: `Isa::run` chose `L`, and `words` is a whole line.
            unsafe {
                let mut lines = UniqueLines::<L>::new(self.0, self.1);
                lines.next_line();
                lines.next_line().store(words.as_mut_ptr());
            }
            words
        }
    }

    test_with_each_isa!(lines_in_registers_hold_the_same_words);

    fn lines_in_registers_hold_the_same_words(isa: Isa) {
        let pattern = Pattern::unique(&mut Rng::with_seed(1));
        for first in [0, 1 << 20, (5 << 32) + 64] {
            let expected = std::array::from_fn(|at| pattern.word(first + LINE_WORDS + at));
            assert_eq!(isa.run(SecondLine(pattern.unique_seed().unwrap(), first)), expected, "{isa:?} at {first}");
        }
    }

    fn words(pattern: &Pattern, count: usize) -> Vec<u32> {
        (0..count).map(|position| pattern.word(position)).collect()
    }

    #[test]
    fn sums_of_eight_are_exact() {
        let rng = &mut Rng::with_seed(1);
        let sources = [(); 8].map(|()| Pattern::unique(rng));
        for position in [0, 1, 383, 1 << 33] {
            let exact: f64 = sources.iter().map(|source| f64::from(f32::from_bits(source.word(position)))).sum();
            assert_eq!(f64::from(f32::from_bits(Pattern::sum(&sources, rng).word(position))), exact);
        }
    }

    #[test]
    fn another_buffer_or_position_holds_other_words() {
        let rng = &mut Rng::with_seed(2);
        let (own, other) = (Pattern::unique(rng), Pattern::unique(rng));
        assert!(words(&own, 4096).into_iter().collect::<HashSet<_>>().len() > 4000);
        for shift in [0, 1, 383, 1 << 19, 1 << 32] {
            let alike = |pattern: &Pattern| (0..4096).filter(|at| own.word(*at) == pattern.word(at + shift)).count();
            assert!(alike(&other) < 4 && (shift == 0 || alike(&own) < 4), "{shift}");
        }
    }

    #[test]
    fn compressible_lines_come_in_the_stated_shares() {
        let rng = &mut Rng::with_seed(3);
        let mut options = Options::default();
        options.set(FILL_COMPRESS, FILL_COMPRESS.parse("25,0,0,0,75").unwrap());
        let all = words(&Pattern::for_source(&options, rng), 16 * 2000);
        let half_zero = all.chunks(16).filter(|line| line[8..] == [0; 8] && !line[..8].contains(&0)).count();
        assert!((1400..1600).contains(&half_zero), "{half_zero}");
    }
}
