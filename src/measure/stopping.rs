//! When to stop sampling.

use crate::model::options::{NUM_ITERATIONS, Options};
use crate::stats;

/// TransferBench's default.
const FEWEST_SAMPLES: usize = 10;
pub const MOST_SAMPLES: usize = 100;
/// Of all transfers together. The timing loop merges samples to stay below it; a caller that does not is stopped here.
const MOST_STORED_SAMPLES: usize = 1 << 20;
/// Beyond this, more samples teach nothing: what is left of the noise lies between attempts.
const ENOUGH_SECONDS: f64 = 0.25;
const STEADY_ERROR: f64 = 0.005;

pub enum StoppingRule {
    After(usize),
    AfterSeconds(f64),
    WhenSteady,
}

impl StoppingRule {
    pub fn new(options: &Options) -> Self {
        match options.get(NUM_ITERATIONS) {
            Some(count @ 1..) => Self::After(count as usize),
            Some(seconds) => Self::AfterSeconds(-seconds as f64),
            None => Self::WhenSteady,
        }
    }

    /// How many samples of each of this many transfers may be stored.
    pub fn capacity(&self, transfers: usize) -> usize {
        match self {
            Self::AfterSeconds(_) => (MOST_STORED_SAMPLES - 1) / transfers.max(1),
            Self::After(_) | Self::WhenSteady => usize::MAX,
        }
    }

    /// `samples` holds a list for each transfer, which together took `seconds`. Those of other ranks are empty.
    pub fn is_done(&self, samples: &[Vec<f64>], seconds: f64) -> bool {
        let own = || samples.iter().filter(|samples| !samples.is_empty());
        let Some(taken) = own().next().map(Vec::len) else { return true };
        match *self {
            Self::After(count) => taken >= count,
            Self::AfterSeconds(enough) => seconds > enough || taken * samples.len() >= MOST_STORED_SAMPLES,
            Self::WhenSteady => {
                let is_steady = || own().all(|samples| stats::relative_error_of_median(samples) < STEADY_ERROR);
                taken >= FEWEST_SAMPLES && (taken >= MOST_SAMPLES || seconds >= ENOUGH_SECONDS || is_steady())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sampling_goes_on_until_every_transfer_is_steady_or_time_is_up() {
        let (steady, noisy) = (vec![1.0; 10], (0..10).map(|step| 1.0 + f64::from(step) / 10.0).collect::<Vec<_>>());
        assert!(!StoppingRule::WhenSteady.is_done(&[steady[..9].to_vec()], 9.0));
        assert!(StoppingRule::WhenSteady.is_done(std::slice::from_ref(&steady), 0.01));
        let both = [steady, noisy];
        assert!(!StoppingRule::WhenSteady.is_done(&both, 0.01));
        assert!(StoppingRule::WhenSteady.is_done(&both, 0.3));
    }
}
