//! When to stop warming up, and when to stop sampling.

use std::time::Duration;

use crate::model::attempt::{Effort, Job};
use crate::model::location::ExecutorKind;
use crate::model::options::{NUM_ITERATIONS, NUM_WARMUPS, PREWARM_MSEC};
use crate::stats;

/// TransferBench's default.
const FEWEST_SAMPLES: usize = 10;
pub const MOST_SAMPLES: usize = 100;
/// Of all transfers together. The timing loop merges samples to stay below it; a caller that does not is stopped here.
const MOST_STORED_SAMPLES: usize = 1 << 20;
/// Of each caller. Calls are not merged, since that would hide their tail.
const MOST_STORED_CALLS: usize = 1 << 18;
/// Beyond this, more samples teach nothing: what is left of the noise lies between attempts.
pub const ENOUGH_SECONDS: f64 = 0.25;
/// The noise between the halves of a pair hardly falls as they grow, so time is better spent on more pairs.
const ENOUGH_SECONDS_IN_PAIR: f64 = 0.015;
const FEWEST_BRIEF_SAMPLES: usize = 3;
/// For the warm-ups of a further pair, and again for its samples.
const BRIEF_SECONDS: f64 = 0.003;
/// Ten of so many lie beyond the 99th percentile.
pub const TAIL_SAMPLES: usize = 1000;
const ENOUGH_SECONDS_FOR_TAIL: f64 = 2.0;
/// A CPU's caches take dozens of passes to settle on what they keep. What takes longer than this fits none.
const PASSES_TO_SETTLE: usize = 48;
const SECONDS_TO_SETTLE: f64 = 0.03;
const STEADY_ERROR: f64 = 0.005;

pub enum StoppingRule {
    After(usize),
    AfterSeconds(f64),
    /// A figure is that of the slow end.
    ForTail,
    WhenSteady {
        fewest: usize,
        enough_seconds: f64,
    },
}

/// Whether so many warm-ups, which took `seconds` together, will do.
pub fn is_warm(Job { options, effort, transfers, .. }: &Job, warm_ups: usize, seconds: f64) -> bool {
    let has_the_usual = warm_ups >= options.count(NUM_WARMUPS);
    let is_on_cpus = || transfers.iter().any(|transfer| transfer.route.exe.kind == ExecutorKind::Cpu);
    let has_enough = match (options.stated(NUM_WARMUPS), effort) {
        (Some(_), _) => has_the_usual,
        (None, Effort::Brief) => has_the_usual || seconds >= BRIEF_SECONDS,
        (None, _) => has_the_usual && (warm_ups >= PASSES_TO_SETTLE || seconds >= SECONDS_TO_SETTLE || !is_on_cpus()),
    };
    has_enough && seconds * 1e3 >= options.count(PREWARM_MSEC) as f64
}

impl StoppingRule {
    pub fn new(job: &Job) -> Self {
        match job.options.get(NUM_ITERATIONS) {
            Some(count @ 1..) => Self::After(count as usize),
            Some(seconds) => Self::AfterSeconds(-seconds as f64),
            None if job.transfers.iter().any(|transfer| transfer.tail) => Self::ForTail,
            None => match job.effort {
                Effort::Full => Self::WhenSteady { fewest: FEWEST_SAMPLES, enough_seconds: ENOUGH_SECONDS },
                Effort::Paired => Self::WhenSteady { fewest: FEWEST_SAMPLES, enough_seconds: ENOUGH_SECONDS_IN_PAIR },
                Effort::Brief => Self::WhenSteady { fewest: FEWEST_BRIEF_SAMPLES, enough_seconds: BRIEF_SECONDS },
            },
        }
    }

    /// How many samples of each of this many transfers may be stored.
    pub fn capacity(&self, transfers: usize) -> usize {
        match self {
            Self::AfterSeconds(_) => (MOST_STORED_SAMPLES - 1) / transfers.max(1),
            Self::After(_) | Self::ForTail | Self::WhenSteady { .. } => usize::MAX,
        }
    }

    /// As `is_done`, for a caller that has taken so many samples. Their data takes longer than they do, so all time
    /// counts. `durations` is asked only where a rule keeps the samples few.
    pub fn has_enough_calls(&self, taken: usize, lasted: Duration, durations: impl FnOnce() -> Vec<f64>) -> bool {
        match *self {
            Self::After(count) => taken >= count,
            _ if taken == 0 => false,
            Self::AfterSeconds(enough) => lasted.as_secs_f64() > enough || taken >= MOST_STORED_CALLS,
            Self::ForTail | Self::WhenSteady { .. } => self.is_done(&[durations()], lasted.as_secs_f64()),
        }
    }

    /// `samples` holds a list for each transfer, which together took `seconds`. Those of other ranks are empty.
    pub fn is_done(&self, samples: &[Vec<f64>], seconds: f64) -> bool {
        let sampled = || samples.iter().filter(|samples| !samples.is_empty());
        let Some(taken) = sampled().next().map(Vec::len) else { return true };
        match *self {
            Self::After(count) => taken >= count,
            Self::AfterSeconds(enough) => seconds > enough || taken * samples.len() >= MOST_STORED_SAMPLES,
            Self::ForTail => taken >= TAIL_SAMPLES || (taken >= MOST_SAMPLES && seconds >= ENOUGH_SECONDS_FOR_TAIL),
            Self::WhenSteady { fewest, enough_seconds } => {
                let is_steady = || {
                    taken >= FEWEST_SAMPLES
                        && sampled().all(|samples| stats::relative_error_of_median(samples) < STEADY_ERROR)
                };
                taken >= fewest && (taken >= MOST_SAMPLES || seconds >= enough_seconds || is_steady())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::options::{Options, Spec};

    #[test]
    fn further_pairs_are_brief_unless_the_options_say_otherwise() {
        let job = |effort, stated: &[(&'static Spec, &str)]| {
            let mut options = Options::default();
            stated.iter().for_each(|(spec, text)| options.set(spec, spec.parse(text).unwrap()));
            Job { id: String::new(), attempt: 1, transfers: Vec::new(), options: options.into(), moment: None, effort }
        };
        let counts = |job: Job| {
            let warm_ups = (0..).find(|count| is_warm(&job, *count, *count as f64 / 100.0));
            let noisy = |count: usize| [(0..count).map(|step| 10.0 + step as f64).collect()];
            (warm_ups, (1..).find(|count| StoppingRule::new(&job).is_done(&noisy(*count), *count as f64 / 100.0)))
        };
        assert_eq!(counts(job(Effort::Full, &[])), (Some(3), Some(25)));
        assert_eq!(counts(job(Effort::Paired, &[])), (Some(3), Some(10)));
        assert_eq!(counts(job(Effort::Brief, &[])), (Some(1), Some(3)));
        assert_eq!(counts(job(Effort::Brief, &[(NUM_WARMUPS, "2"), (NUM_ITERATIONS, "7")])), (Some(2), Some(7)));
    }

    #[test]
    fn a_quick_cpu_transfer_warms_up_until_the_caches_have_settled() {
        let stored = crate::store::results::record("tests/frozen/format-1/results.json".as_ref()).unwrap();
        let mut job = Job { options: Default::default(), ..stored.runs[0].next_job() };
        let mut warm_ups = |kind, seconds_each: f64| {
            job.transfers.iter_mut().for_each(|transfer| transfer.route.exe.kind = kind);
            (0..).find(|count| is_warm(&job, *count, *count as f64 * seconds_each)).unwrap()
        };
        assert_eq!([1e-5, 0.004, 0.02].map(|seconds| warm_ups(ExecutorKind::Cpu, seconds)), [48, 8, 3]);
        assert_eq!(warm_ups(ExecutorKind::Kernel, 1e-5), 3);
    }

    #[test]
    fn sampling_goes_on_until_every_transfer_is_steady_or_time_is_up() {
        let rule = StoppingRule::WhenSteady { fewest: FEWEST_SAMPLES, enough_seconds: ENOUGH_SECONDS };
        let (steady, noisy) = (vec![1.0; 10], (0..10).map(|step| 1.0 + f64::from(step) / 10.0).collect::<Vec<_>>());
        assert!(!rule.is_done(&[steady[..9].to_vec()], 9.0));
        assert!(rule.is_done(std::slice::from_ref(&steady), 0.01));
        let both = [steady, noisy];
        assert!(!rule.is_done(&both, 0.01));
        assert!(rule.is_done(&both, 0.3));
    }
}
