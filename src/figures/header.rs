//! The host, its hardware and software, and how its figures came about.

use std::time::{Duration, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::attempt::{IMPORTED_METHOD, METHOD};
use crate::model::is_default;
use crate::model::machine::{Machine, Software};
use crate::model::selection::{Coverage, Selection};
use crate::model::side::{ReferenceSide, StoredReference};
use crate::model::telemetry::Telemetry;
use crate::model::timeline::BurnIn;
use crate::model::waiver::Waiver;

/// What is true of all the runs together.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    pub host: String,
    #[serialize_always]
    pub label: Option<String>,
    /// RFC 3339, in UTC.
    pub started: String,
    pub complete: bool,
    /// Why the record is not complete.
    pub stopped: Option<String>,
    /// Whether it was `--fail-fast` that stopped it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_fast: bool,
    pub simulated: bool,
    pub method: u32,
    pub machine: Machine,
    pub software: Software,
    /// The platform whose limits were used; the names of several, if suites differ.
    pub platform: Option<String>,
    /// The data that arrived was not checked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unverified: bool,
    /// The flags that bore on planning and measuring, for rerun commands.
    #[serde(default)]
    pub flags: Vec<String>,
    #[serde(default)]
    pub selection: Selection,
    #[serde(default)]
    pub coverage: Coverage,
    #[serde(default)]
    pub waivers: Vec<Waiver>,
    /// The other side of a paired run.
    pub against: Option<ReferenceSide>,
    pub compared_with: Option<StoredReference>,
    /// When the first attempt began, in RFC 3339. All other times are seconds since then.
    pub measured_from: Option<String>,
    /// When the last attempt ended.
    pub measured_seconds: Option<f64>,
    pub burn_in: Option<BurnIn>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub telemetry: Telemetry,
}

impl Header {
    /// Of a record that holds nothing yet, and so is red.
    pub fn begun(host: String, started: String, label: Option<String>, simulated: bool) -> Self {
        Self { host, label, started, simulated, method: METHOD, ..Self::default() }
    }

    /// Counted from 1970. `None` only if someone edited the file.
    pub fn start_time(&self) -> Option<Duration> {
        humantime::parse_rfc3339_weak(&self.started).ok()?.duration_since(UNIX_EPOCH).ok()
    }

    /// So many seconds after measuring began, counted from 1970.
    pub fn time_at(&self, second: f64) -> Option<u64> {
        let from = humantime::parse_rfc3339_weak(self.measured_from.as_ref().unwrap_or(&self.started)).ok()?;
        from.duration_since(UNIX_EPOCH).ok()?.as_secs().checked_add(second as u64)
    }

    pub fn is_imported(&self) -> bool {
        self.method == IMPORTED_METHOD
    }

    pub fn why_incomplete(&self) -> Option<&str> {
        (!self.complete).then(|| self.stopped.as_deref().unwrap_or("the run did not finish"))
    }

    pub fn stop(&mut self, why: String) {
        (self.complete, self.stopped) = (false, Some(why));
    }

    pub fn fail_fast(&mut self, id: &str) {
        self.stop(format!("`--fail-fast` stopped the run, because {id} failed"));
        self.failed_fast = true;
    }

    /// For `--host`, which rerun commands then have as well.
    pub fn renamed(mut self, host: Option<&str>) -> Self {
        let Some(host) = host else { return self };
        self.machine.hosts.iter_mut().take(1).for_each(|first| host.clone_into(&mut first.name));
        self.flags.retain(|flag| !flag.starts_with("--host="));
        self.flags.push(format!("--host={host}"));
        Self { host: host.to_owned(), ..self }
    }
}
