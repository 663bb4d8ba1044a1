//! One piece of work: a copy, a pingpong or a probe.

use std::sync::Arc;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantNames};

use super::limits::Limits;
use super::location::{DeviceKind, Executor, Location};
use super::units::{Size, Unit, gb_per_s};
use super::{is_default, joined};
use crate::diagnostic::Diagnostic;

/// The most sources, and the most destinations, of one transfer.
pub const MOST_LOCATIONS: usize = 8;
pub const MOST_TRANSFERS: usize = 65_536;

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
    pub expect: Arc<Limits>,
}

impl Transfer {
    pub fn work(&self) -> Work<'_> {
        match (&self.pong, self.probe) {
            (Some(pong), _) => Work::Pingpong { laps: self.laps, pong },
            (None, Some(probe)) => Work::Probe(probe),
            (None, None) => Work::Copy,
        }
    }

    /// The route, and a pingpong's way back.
    pub fn routes(&self) -> impl Iterator<Item = &Route> + Clone {
        std::iter::once(&self.route).chain(self.pong.as_deref())
    }

    pub fn uses_gpu(&self) -> bool {
        self.routes().any(|route| {
            route.exe.kind.indexed_by() == DeviceKind::Gpu
                || route.locations().any(|location| location.kind.indexed_by() == DeviceKind::Gpu)
        })
    }

    pub fn unit(&self) -> Unit {
        match self.work() {
            Work::Copy | Work::Probe(Probe::Hbm) => Unit::GbPerS,
            Work::Pingpong { .. } | Work::Probe(_) => Unit::Microseconds,
        }
    }

    /// The figure, in this transfer's unit, that a sample of this duration stands for.
    pub fn figure(&self, milliseconds: f64) -> f64 {
        match self.unit() {
            Unit::GbPerS => gb_per_s(self.bytes, milliseconds),
            Unit::Microseconds => milliseconds * 1e3,
        }
    }

    /// `G0->G0->G1`, without shape or size.
    pub fn name(&self) -> String {
        match self.work() {
            Work::Copy => self.route.to_string(),
            Work::Pingpong { laps, pong } => format!("({})+{laps}({pong})", self.route),
            Work::Probe(probe) => format!("{probe} on {}", self.route.exe),
        }
    }
}

/// The transfers as one line of a `.cfg` file, which has no place for a probe.
pub fn as_line(transfers: &[Transfer]) -> Option<String> {
    let entries = transfers.iter().map(|transfer| match transfer.work() {
        Work::Copy => Some(format!("({} {} {})", transfer.route, transfer.subexecs, Size(transfer.bytes))),
        Work::Pingpong { .. } => Some(transfer.name()),
        Work::Probe(_) => None,
    });
    Some(format!("-{} {}", transfers.len(), entries.collect::<Option<Vec<_>>>()?.join(" ")))
}
