//! What disturbs a simulated attempt. The same seed, id and attempt give the same noise, whatever else is run.

use fastrand::Rng;

use crate::model::attempt::Job;
use crate::model::simulation::Simulation;

/// The correlation between the drift of one round and that of the next.
const DRIFT_MEMORY: f64 = 0.5;
/// The drift starts afresh after so many rounds, so that a late round of a burn-in costs no more than an early one.
const DRIFT_ERA: usize = 256;

pub struct Noise<'a> {
    simulation: &'a Simulation,
    deviations: Rng,
    /// Apart from the deviations, so that a burst or a fault changes no other figure.
    chances: Rng,
    /// What drift and a burst do to every duration of this attempt.
    pub shared_factor: f64,
}

fn seeded(seed: u64, words: impl Iterator<Item = u64>) -> Rng {
    Rng::with_seed(words.fold(Rng::with_seed(seed).u64(..), |seed, word| Rng::with_seed(seed ^ word).u64(..)))
}

/// A standard normal deviate, by Box and Muller.
fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

impl<'a> Noise<'a> {
    pub fn new(simulation: &'a Simulation, job: &Job) -> Self {
        let words = || job.id.bytes().map(u64::from).chain([job.attempt as u64]);
        let (era, rounds_before) =
            (job.attempt.saturating_sub(1) / DRIFT_ERA, job.attempt.saturating_sub(1) % DRIFT_ERA);
        let (mut chances, mut of_host) =
            (seeded(!simulation.seed, words()), seeded(simulation.seed, (era > 0).then_some(era as u64).into_iter()));
        let first = normal(&mut of_host);
        let drift = (0..rounds_before)
            .fold(first, |last, _| DRIFT_MEMORY * last + (1.0 - DRIFT_MEMORY.powi(2)).sqrt() * normal(&mut of_host));
        let burst = if chances.f64() < simulation.burst_chance { simulation.burst_drop } else { 0.0 };
        let shared_factor = (simulation.drift * drift).exp() / (1.0 - burst);
        Self { simulation, deviations: seeded(simulation.seed, words()), chances, shared_factor }
    }

    /// A factor on one duration.
    pub fn factor(&mut self) -> f64 {
        let deviate = normal(&mut self.deviations);
        let heaviness = self.simulation.degrees_of_freedom.map_or(1.0, |count| {
            let squares: f64 = (0..count).map(|_| normal(&mut self.deviations).powi(2)).sum();
            (f64::from(count - 2) / squares).sqrt()
        });
        (self.simulation.noise * deviate * heaviness).exp()
    }

    /// True in this share of attempts.
    pub fn happens(&mut self, share: f64) -> bool {
        self.chances.f64() < share
    }
}
