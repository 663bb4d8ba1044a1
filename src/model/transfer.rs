//! One piece of work: a copy, a pingpong, a probe or a call of the runtime.

use std::sync::Arc;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantNames};

use super::call::Call;
use super::limits::Limits;
use super::location::{DeviceKind, Executor, Location};
use super::units::{Size, Unit, gb_per_s};
use super::{is_default, joined};
use crate::diagnostic::Diagnostic;

/// The most sources, and the most destinations, of one transfer.
pub const MOST_LOCATIONS: usize = 8;
pub const MOST_TRANSFERS: usize = 65_536;
/// Under this size, the cost of starting a copy rules its rate.
pub const SMALL_BELOW: u64 = 1 << 20;

pub fn too_many() -> Diagnostic {
    let message = format!("more transfers than the limit of {MOST_TRANSFERS} in a run");
    Diagnostic::new(message, "split them over several runs")
}

/// An executor reads the sources, adds them as f32, and stores the sum in every destination.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, Display, JsonSchema)]
#[display("{}->{exe}->{}", side(srcs), side(dsts))]
pub struct Route {
    pub srcs: Vec<Location>,
    pub exe: Executor,
    pub dsts: Vec<Location>,
}

impl Route {
    pub fn locations(&self) -> impl Iterator<Item = Location> + Clone + '_ {
        self.srcs.iter().chain(&self.dsts).copied()
    }
}

/// The sources or the destinations of a route, as a line spells them.
pub fn side(locations: &[impl std::fmt::Display]) -> String {
    if locations.is_empty() { "N".to_owned() } else { joined(locations, "") }
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    EnumString,
    VariantNames,
    JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Probe {
    /// Reads of GPU memory that rotate through buffers, so that no cache helps.
    Hbm,
    /// The cost of launching a kernel that does nothing.
    Empty,
    /// How far the clocks of a GPU's XCCs are apart.
    Wallclock,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work<'a> {
    Copy,
    Pingpong { laps: u32, pong: &'a Route },
    Probe(Probe),
    Call(&'a Call),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transfer {
    #[serde(flatten)]
    pub route: Route,
    /// 0 asks for a search for the best count.
    pub subexecs: u32,
    pub bytes: u64,
    /// Whether the planner chose `subexecs`, to saturate the device.
    #[serde(default, skip_serializing_if = "is_default")]
    pub default_shape: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub laps: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pong: Option<Box<Route>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub probe: Option<Probe>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub call: Option<Arc<Call>>,
    /// Whether its figure is that of the slow end, in comparisons too. Stored figures keep this, but no limits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tail: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub expect: Arc<Limits>,
}

impl Transfer {
    pub fn work(&self) -> Work<'_> {
        match (&self.pong, self.probe) {
            (Some(pong), _) => Work::Pingpong { laps: self.laps, pong },
            (None, Some(probe)) => Work::Probe(probe),
            (None, None) => self.call.as_deref().map_or(Work::Copy, Work::Call),
        }
    }

    /// The route, and a pingpong's way back.
    pub fn routes(&self) -> impl Iterator<Item = &Route> + Clone {
        std::iter::once(&self.route).chain(self.pong.as_deref())
    }

    /// The place of each of its buffers, sources first. Each thread and process of a call has such a set.
    pub fn buffers(&self) -> impl Iterator<Item = Location> + Clone {
        let sources = self.routes().flat_map(|route| &route.srcs);
        let destinations = self.routes().flat_map(|route| &route.dsts).filter(|_| self.call.is_none());
        let of_steps = self.call.iter().flat_map(|call| &call.steps).filter_map(|step| step.buffer());
        sources.chain(destinations).copied().chain(of_steps)
    }

    /// How many threads of all processes do it at once.
    pub fn callers(&self) -> u32 {
        self.call.as_ref().map_or(1, |call| call.threads * call.processes)
    }

    /// The most bytes that one of its buffers takes. A call has an offset of its own.
    pub fn span(&self, offset: u64) -> u64 {
        let Some(call) = &self.call else { return self.bytes.saturating_add(offset) };
        let rows = call.rect.map(|rect| rect.rows().saturating_mul(rect.src_pitch.max(rect.dst_pitch)));
        rows.unwrap_or(self.bytes).saturating_add(call.offset)
    }

    pub fn uses_gpu(&self) -> bool {
        self.routes().any(|route| {
            route.exe.kind.indexed_by() == DeviceKind::Gpu
                || route.locations().any(|location| location.kind.indexed_by() == DeviceKind::Gpu)
        })
    }

    pub fn unit(&self) -> Unit {
        match self.work() {
            Work::Call(call) if !call.has_rate() || self.bytes < SMALL_BELOW => Unit::Microseconds,
            Work::Copy | Work::Probe(Probe::Hbm) | Work::Call(_) => Unit::GbPerS,
            Work::Pingpong { .. } | Work::Probe(_) => Unit::Microseconds,
        }
    }

    /// Whether its figure says how fast bytes move, although a small call states that as a time.
    pub fn has_rate(&self) -> bool {
        self.call.as_ref().map_or(self.unit() == Unit::GbPerS, |call| call.has_rate())
    }

    /// The figure, in this transfer's unit, that a sample of this duration stands for.
    pub fn figure(&self, milliseconds: f64) -> f64 {
        match self.unit() {
            Unit::GbPerS => gb_per_s(self.bytes, milliseconds),
            Unit::Microseconds => milliseconds * 1e3,
        }
    }

    /// The GB/s that a figure stands for, so that any two compare. Work without a size counts as one byte.
    pub fn rate(&self, figure: f64) -> f64 {
        match self.unit() {
            Unit::GbPerS => figure,
            Unit::Microseconds => gb_per_s(self.bytes.max(1), figure / 1e3),
        }
    }

    /// `G0->G0->G1` or `copy H0->G0 on G0`, without shape or size.
    pub fn name(&self) -> String {
        match self.work() {
            Work::Copy => self.route.to_string(),
            Work::Pingpong { laps, pong } => format!("({})+{laps}({pong})", self.route),
            Work::Probe(probe) => format!("{probe} on {}", self.route.exe),
            Work::Call(call) => {
                let places = self.route.srcs.iter().chain(call.steps.iter().flat_map(|step| &step.dst));
                let (calls, how) = (joined(call.steps.iter().map(|step| step.call), "+"), call.to_string());
                let how = if how.is_empty() { how } else { format!(" ({how})") };
                format!("{calls} {} on {}{how}", joined(places, "->"), self.route.exe)
            }
        }
    }
}

/// The transfers as one line of a `.cfg` file, which has no place for a probe or a call.
pub fn as_line(transfers: &[Transfer]) -> Option<String> {
    let entries = transfers.iter().map(|transfer| match transfer.work() {
        Work::Copy => Some(format!("({} {} {})", transfer.route, transfer.subexecs, Size(transfer.bytes))),
        Work::Pingpong { .. } => Some(transfer.name()),
        Work::Probe(_) | Work::Call(_) => None,
    });
    Some(format!("-{} {}", transfers.len(), entries.collect::<Option<Vec<_>>>()?.join(" ")))
}
