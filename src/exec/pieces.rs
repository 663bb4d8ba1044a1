//! Dealing a transfer to its sub-executors, exactly as TransferBench does.

use std::ops::Range;

/// Whole units for each, with spare ones going to the later pieces. Sub-executors beyond the units get no piece.
pub fn pieces(length: usize, subexecs: u32, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let working = (subexecs as usize).min(length.div_ceil(unit));
    (0..working).scan(0, move |start, dealt| {
        let left = length - *start;
        let first = std::mem::replace(start, *start + left.min(unit * (left.div_ceil(unit) / (working - dealt))));
        Some(first..*start)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_match_transferbench() {
        assert_eq!(pieces(2600, 4, 256).map(|piece| piece.len()).collect::<Vec<_>>(), [512, 768, 768, 552]);
        assert_eq!(pieces(300, 8, 256).collect::<Vec<_>>(), [0..256, 256..300]);
    }
}
