//! The little of a `results.json` that a fleet is judged on. Samples are passed over, so that thousands fit.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::Deserialize;

use crate::model::hardware::HardwareModel;
use crate::model::limits::Limits;
use crate::model::location::{Executor, Location};
use crate::model::machine::{Machine, Software};
use crate::model::options::Options;
use crate::model::results::Gate;
use crate::model::transfer::{Probe, Route, Transfer};

/// `Results` itself flattens its parts, for which serde would first build every sample in memory.
#[derive(Deserialize)]
pub struct Stored {
    pub format: u32,
    host: String,
    started: String,
    complete: bool,
    stopped: Option<String>,
    simulated: bool,
    method: u32,
    machine: Machine,
    software: Software,
    #[serde(default)]
    facts: Vec<String>,
    #[serde(default)]
    causes: Vec<StoredCause>,
    runs: Vec<StoredCase>,
    checks: Vec<StoredCase>,
}

#[derive(Deserialize)]
struct StoredCause {
    title: String,
}

#[derive(Deserialize)]
struct StoredCase {
    id: String,
    #[serde(default)]
    gate: Gate,
    reasons: Vec<String>,
    options: Option<Options>,
    #[serde(default)]
    transfers: Vec<StoredTransfer>,
}

#[derive(Deserialize)]
struct StoredTransfer {
    srcs: Vec<Location>,
    exe: Executor,
    dsts: Vec<Location>,
    subexecs: u32,
    bytes: u64,
    #[serde(default)]
    laps: u32,
    pong: Option<Box<Route>>,
    probe: Option<Probe>,
    gb_per_s: Option<f64>,
    latency_us: Option<f64>,
}

/// Equal for transfers whose figures compare from host to host.
pub type Signature = u64;

/// The case and the transfer behind each signature.
pub type Catalogue = HashMap<Signature, (String, Transfer)>;

pub struct Digest {
    pub host: String,
    pub started: String,
    pub incomplete: Option<String>,
    pub simulated: bool,
    pub model: HardwareModel,
    pub software: Software,
    pub facts: Vec<String>,
    /// What the host's own cases make of it, and why.
    pub gate: Gate,
    pub reasons: Vec<String>,
    /// Logarithms of speed.
    pub scores: Vec<(Signature, f64)>,
}

impl Stored {
    pub fn digest(self, catalogue: &mut Catalogue) -> Digest {
        let cases = || self.runs.iter().chain(&self.checks);
        let gate = cases().map(|case| case.gate).max().unwrap_or(Gate::Green);
        let mut reasons: Vec<String> = self.causes.into_iter().map(|cause| cause.title).collect();
        let first_red = cases().find(|case| case.gate != Gate::Green).filter(|_| reasons.is_empty());
        reasons.extend(first_red.map(|case| format!("{}: {}", case.id, case.reasons.join("; "))));
        let (mut scores, expect) = (Vec::new(), Arc::<Limits>::default());
        for StoredCase { id, options, transfers, .. } in self.runs {
            for (position, stored) in transfers.into_iter().enumerate() {
                let StoredTransfer { srcs, exe, dsts, subexecs, bytes, laps, pong, probe, gb_per_s, latency_us } =
                    stored;
                let (route, expect) = (Route { srcs, exe, dsts }, expect.clone());
                let transfer = Transfer { route, subexecs, bytes, default_shape: false, laps, pong, probe, expect };
                let score = gb_per_s.or(latency_us).map(|figure| transfer.unit().speed(figure).ln());
                let Some(score) = score.filter(|score| score.is_finite()) else { continue };
                let bearing =
                    options.as_ref().map(|options| options.bearing_on(&transfer).to_string()).unwrap_or_default();
                let mut hasher = DefaultHasher::new();
                (&id, position, &transfer.route, subexecs, bytes, laps, &transfer.pong, probe, bearing, self.method)
                    .hash(&mut hasher);
                catalogue.entry(hasher.finish()).or_insert_with(|| (id.clone(), transfer));
                scores.push((hasher.finish(), score));
            }
        }
        let why = self.stopped.as_deref().and_then(|why| why.lines().next()).unwrap_or("the run did not finish");
        Digest {
            incomplete: (!self.complete).then(|| why.to_owned()),
            model: HardwareModel::of(&self.machine),
            host: self.host,
            started: self.started,
            simulated: self.simulated,
            software: self.software,
            facts: self.facts,
            gate,
            reasons,
            scores,
        }
    }
}
