//! What the buffers of a call hold in one sample. `kernels/calls.hip` computes the same bytes on the GPU.

use crate::sys::gpu::kernels::Picture;

const EVERY_BYTE: u64 = 0x0101_0101_0101_0101;
const TOP_BIT: u8 = 0x80;
/// After the last row, which no call may write.
const GUARD_BYTES: usize = 256;

/// The top bit of every byte alternates from sample to sample. So no byte that a call leaves out can pass for new, even
/// in a copy of one byte, and no buffer has to be cleared in between.
#[derive(Debug, Clone, Copy)]
pub struct Contents {
    seed: u64,
    sample: u64,
    /// All bytes are the same, as a fill leaves them.
    is_uniform: bool,
}

impl Contents {
    /// Those of the first sample.
    pub fn new(seed: u64, is_uniform: bool) -> Self {
        Self { seed, sample: 0, is_uniform }
    }

    pub fn next(self) -> Self {
        Self { sample: self.sample.wrapping_add(1), ..self }
    }

    pub fn previous(self) -> Self {
        Self { sample: self.sample.wrapping_sub(1), ..self }
    }

    /// It is the same in every second sample, so that two graphs can hold all values.
    pub fn fill_value(self) -> u8 {
        (self.seed as u8 & !TOP_BIT) | self.top_bit()
    }

    /// Counts the samples from 1, warm-ups included.
    pub fn number(self) -> u64 {
        self.sample.wrapping_add(1)
    }

    /// 0 or 1, in turn.
    pub fn parity(self) -> usize {
        (self.sample % 2) as usize
    }

    fn top_bit(self) -> u8 {
        TOP_BIT * self.parity() as u8
    }

    /// The seed of this sample, the bits of a word that follow from it, and the bits that are set.
    fn terms(self) -> [u64; 3] {
        let (mask, bits) = if self.is_uniform { (0, self.fill_value()) } else { (!TOP_BIT, self.top_bit()) };
        let seed = self.seed.wrapping_add(self.sample.wrapping_mul(0xA076_1D64_78BD_642F));
        [seed, EVERY_BYTE * u64::from(mask), EVERY_BYTE * u64::from(bits)]
    }

    /// The bytes of a row, eight at a time.
    fn row(self, row: usize) -> impl Fn(usize) -> [u8; 8] {
        let [seed, mask, bits] = self.terms();
        let first = seed.wrapping_add((row as u64).wrapping_mul(0xD1B5_4A32_D192_ED03));
        move |word| {
            let mixed = first.wrapping_add(word as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            (((mixed ^ (mixed >> 29)) & mask) | bits).to_le_bytes()
        }
    }

    fn byte(self, row: usize, column: usize) -> u8 {
        self.row(row)(column / 8)[column % 8]
    }
}

/// Rows of data that start `offset` bytes into a buffer. Every other byte of it holds `padding`.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub offset: usize,
    pub width: usize,
    pub rows: usize,
    pub pitch: usize,
    pub padding: u8,
    /// Of the whole buffer. It is a multiple of eight.
    pub bytes: usize,
}

/// A byte that is not what it should be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WrongByte {
    pub position: usize,
    pub found: u8,
}

impl Layout {
    pub fn with_guard(offset: usize, width: usize, rows: usize, pitch: usize, padding: u8) -> Self {
        let bytes = (offset + rows * pitch + GUARD_BYTES).next_multiple_of(8);
        Self { offset, width, rows, pitch, padding, bytes }
    }

    /// One row that fills the buffer.
    pub fn whole(bytes: usize) -> Self {
        let bytes = bytes.next_multiple_of(8);
        Self { offset: 0, width: bytes, rows: 1, pitch: bytes, padding: 0, bytes }
    }

    pub(super) fn picture(self, address: usize, contents: Contents) -> Picture {
        let [address, words, offset, width, rows, pitch, padding] =
            [address, self.bytes / 8, self.offset, self.width, self.rows, self.pitch, self.padding.into()]
                .map(|number| number as u64);
        let [seed, mask, bits] = contents.terms();
        Picture { address, words, offset, width, rows, pitch, seed, mask, bits, padding }
    }

    /// Where each row starts, and where the padding behind it ends.
    fn spans(self) -> impl Iterator<Item = (usize, usize, usize)> {
        let start = move |row| self.offset + row * self.pitch;
        (0..self.rows).map(move |row| (row, start(row), if row + 1 < self.rows { start(row + 1) } else { self.bytes }))
    }

    pub(super) fn paint(self, buffer: &mut [u8], contents: Contents) {
        buffer[..self.offset].fill(self.padding);
        for (row, start, end) in self.spans() {
            let ((data, padding), word) = (buffer[start..end].split_at_mut(self.width), contents.row(row));
            let (words, rest) = data.as_chunks_mut::<8>();
            words.iter_mut().enumerate().for_each(|(at, bytes)| *bytes = word(at));
            rest.copy_from_slice(&word(words.len())[..rest.len()]);
            padding.fill(self.padding);
        }
    }

    /// The first.
    pub(super) fn inspect(self, buffer: &[u8], contents: Contents) -> Option<WrongByte> {
        let in_padding = |start: usize, end: usize| (start..end).find(|at| buffer[*at] != self.padding);
        let in_row = |(row, start, end): (usize, usize, usize)| {
            let (words, word) = (buffer[start..start + self.width].as_chunks::<8>().0, contents.row(row));
            let sound = words.iter().enumerate().position(|(at, bytes)| *bytes != word(at)).unwrap_or(words.len());
            let column = (8 * sound..self.width).find(|column| buffer[start + column] != contents.byte(row, *column));
            column.map(|column| start + column).or_else(|| in_padding(start + self.width, end))
        };
        let position = in_padding(0, self.offset).or_else(|| self.spans().find_map(in_row))?;
        Some(WrongByte { position, found: buffer[position] })
    }

    pub(super) fn explain(self, WrongByte { position, found }: WrongByte, contents: Contents) -> String {
        let Some(at) = position.checked_sub(self.offset) else {
            return format!("byte {} before its start was written", self.offset - position);
        };
        let row = (at / self.pitch).min(self.rows - 1);
        let column = at - row * self.pitch;
        if column >= self.width {
            return match self.rows - row {
                1 => format!("byte {} beyond its end was written", column - self.width + 1),
                _ => format!("the padding after row {row} was written"),
            };
        }
        let place = if self.rows > 1 { format!("byte {column} of row {row}") } else { format!("byte {column}") };
        if found == contents.previous().byte(row, column) {
            return format!("{place} still holds the old data");
        }
        format!("{place} holds {found:#04x}, not {:#04x}", contents.byte(row, column))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn painted(layout: Layout, contents: Contents) -> Vec<u8> {
        let mut buffer = vec![0; layout.bytes];
        layout.paint(&mut buffer, contents);
        buffer
    }

    #[test]
    fn every_single_byte_that_is_wrong_or_old_is_found() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let (width, contents) = (rng.usize(1..40), Contents::new(rng.u64(..), rng.bool()));
            let layout = Layout::with_guard(rng.usize(..9), width, rng.usize(1..4), width + rng.usize(..5), rng.u8(..));
            let (mut buffer, old) = (painted(layout, contents), painted(layout, contents.previous()));
            assert_eq!(layout.inspect(&buffer, contents), None);
            assert_eq!(buffer.iter().zip(&old).filter(|(new, old)| new != old).count(), layout.width * layout.rows);
            for position in 0..buffer.len() {
                buffer[position] ^= 4;
                assert_eq!(layout.inspect(&buffer, contents), Some(WrongByte { position, found: buffer[position] }));
                buffer[position] ^= 4;
            }
        }
    }

    #[test]
    fn a_wrong_byte_is_named_by_its_place() {
        let (layout, contents) = (Layout::with_guard(3, 10, 2, 12, 0xEE), Contents::new(7, false));
        let old = painted(layout, contents.previous());
        let said =
            [1, 13, 16, 25].map(|position| layout.explain(WrongByte { position, found: old[position] }, contents));
        let expected = [
            "byte 2 before its start was written",
            "the padding after row 0 was written",
            "byte 1 of row 1 still holds the old data",
            "byte 1 beyond its end was written",
        ];
        assert_eq!(said, expected);
    }
}
