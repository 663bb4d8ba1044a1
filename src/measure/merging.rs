//! Keeps any number of samples in bounded memory. When the room is used up, neighbours are merged in pairs, so every
//! stored sample stands for equally many in a row, and a slow stretch keeps its place and its share.

/// What becomes of the newest sample.
#[derive(Debug, Clone, Copy)]
pub enum Placement {
    Append,
    /// The stored ones are merged in pairs to make room for it.
    HalveAndAppend,
    /// It joins the last stored one, which then stands for this many.
    Join(usize),
}

pub struct Merger {
    capacity: usize,
    /// How many samples each stored one stands for. The last may stand for fewer.
    pub group_size: usize,
    pub taken: usize,
}

impl Merger {
    pub fn new(capacity: usize) -> Self {
        Self { capacity: (capacity / 2).max(1) * 2, group_size: 1, taken: 0 }
    }

    pub fn place_next(&mut self) -> Placement {
        let (full_groups, in_last_group) = (self.taken / self.group_size, self.taken % self.group_size);
        self.taken += 1;
        if in_last_group > 0 {
            return Placement::Join(in_last_group + 1);
        }
        if full_groups < self.capacity {
            return Placement::Append;
        }
        self.group_size *= 2;
        Placement::HalveAndAppend
    }
}

impl Placement {
    /// `merge` is given an earlier sample, a later one, and the later one's share of the result.
    pub fn store<T>(self, stored: &mut Vec<T>, sample: T, merge: impl Fn(&T, &T, f64) -> T) {
        match (self, stored.last_mut()) {
            (Self::Join(count), Some(last)) => *last = merge(last, &sample, 1.0 / count as f64),
            (Self::HalveAndAppend, _) => {
                *stored = stored.chunks_exact(2).map(|pair| merge(&pair[0], &pair[1], 0.5)).chain([sample]).collect();
            }
            _ => stored.push(sample),
        }
    }

    pub fn store_mean(self, stored: &mut Vec<f64>, sample: f64) {
        self.store(stored, sample, |earlier, later, share| earlier + (later - earlier) * share);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats;

    fn stored(samples: &[f64], capacity: usize) -> (Vec<f64>, usize) {
        let (mut merger, mut stored) = (Merger::new(capacity), Vec::new());
        for sample in samples {
            merger.place_next().store_mean(&mut stored, *sample);
            assert!(stored.len() <= capacity);
        }
        (stored, merger.group_size)
    }

    #[test]
    fn each_stored_sample_is_the_mean_of_its_neighbours() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for (count, expected_size) in [(1, 1), (10, 1), (11, 2), (20, 2), (21, 4), (1003, 128)] {
            let samples: Vec<f64> = (0..count).map(|_| rng.f64()).collect();
            let (stored, group_size) = stored(&samples, 11);
            assert_eq!((group_size, stored.len()), (expected_size, samples.chunks(group_size).len()));
            for (merged, group) in stored.iter().zip(samples.chunks(group_size)) {
                assert!((merged - stats::mean(group)).abs() < 1e-12);
            }
        }
    }

    #[test]
    fn a_slow_stretch_keeps_its_place_and_its_share() {
        let samples: Vec<f64> = (0..6400).map(|at| if (5120..5760).contains(&at) { 3.0 } else { 1.0 }).collect();
        assert_eq!(stored(&samples, 100).0, [vec![1.0; 80], vec![3.0; 10], vec![1.0; 10]].concat());
    }
}
