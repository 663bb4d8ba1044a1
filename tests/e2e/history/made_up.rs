//! Makes long histories in moments, by writing to the documented tables. `benches/history.rs` uses it too.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use rusqlite::Connection;

/// 2026-01-01T01:00:00Z
const FIRST_NIGHT: u64 = 1_767_229_200;

pub fn started(night: usize) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(FIRST_NIGHT + 86_400 * night as u64)).to_string()
}

/// Hosts `n0`, `n1` and so on, with one round a night. Noise is a standard deviation, as a share.
#[derive(Clone, Copy)]
pub struct MadeUp {
    pub seed: u64,
    pub hosts: usize,
    pub nights: usize,
    pub noise: f64,
    /// Student's t with four degrees of freedom, in place of the normal distribution.
    pub has_heavy_tails: bool,
    /// What all transfers of a host share, and how much of that a night keeps from the night before.
    pub host_noise: f64,
    pub host_memory: f64,
}

pub const PLAIN: MadeUp =
    MadeUp { seed: 0, hosts: 1, nights: 60, noise: 0.01, has_heavy_tails: false, host_noise: 0.0, host_memory: 0.0 };

/// The factor on the speed of a case, by host, night and the case's id. With NaN it is not measured.
pub type Factor<'a> = &'a (dyn Fn(usize, usize, &str) -> f64 + Sync);

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

impl MadeUp {
    fn deviate(&self, rng: &mut Rng) -> f64 {
        let squares = if self.has_heavy_tails { (0..4).map(|_| normal(rng).powi(2)).sum() } else { 2.0 };
        normal(rng) * f64::sqrt(2.0 / squares)
    }

    /// `template` is a history of one result, which gives the healthy rates.
    pub fn write(&self, template: &Path, path: &Path, factor: Factor<'_>) -> rusqlite::Result<()> {
        std::fs::copy(template, path).expect("a writable folder");
        let (db, mut rng) = (Connection::open(path)?, Rng::with_seed(self.seed));
        let healthy = "SELECT transfer_id, cases.name, median FROM figures \
                       JOIN transfers ON transfers.id = transfer_id JOIN cases ON cases.id = case_id ORDER BY 1";
        let healthy: Vec<(i64, String, f64)> =
            db.prepare(healthy)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        db.execute_batch("PRAGMA synchronous = OFF; BEGIN; DELETE FROM figures; DELETE FROM results")?;
        let mut results = db.prepare("INSERT INTO results VALUES (NULL, ?, ?, NULL, 1, 1, 1)")?;
        let mut figures = db.prepare("INSERT INTO figures VALUES (?1, ?2, 1, ?3, ?3)")?;
        let mut shared: Vec<f64> = (0..self.hosts).map(|_| normal(&mut rng)).collect();
        for (night, host) in itertools::iproduct!(0..self.nights, 0..self.hosts) {
            shared[host] = self.host_memory * shared[host] + (1.0 - self.host_memory.powi(2)).sqrt() * normal(&mut rng);
            let mut result = None;
            for (transfer, case, rate) in &healthy {
                let noise = self.noise * self.deviate(&mut rng) + self.host_noise * shared[host];
                let rate = rate * factor(host, night, case) * noise.exp();
                if rate.is_finite() {
                    result = Some(result.map_or_else(|| results.insert((format!("n{host}"), started(night))), Ok)?);
                    figures.execute((result, transfer, rate))?;
                }
            }
        }
        db.execute_batch("COMMIT")
    }
}
