//! What can become of a case along a series.

use crate::figures::HostKey;
use crate::model::identity::Difference;
use crate::model::transfer::Transfer;
use crate::model::verdict::{Comparison, Gate};
use crate::model::waiver::Waiver;

/// What became of a case by the end of the series. Ordered from the gravest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ChangeKind {
    Regressed,
    /// It was not red at first, and is now, for another reason than a regression.
    #[strum(serialize = "newly failing")]
    Failing,
    Missing,
    #[strum(serialize = "not comparable")]
    NotComparable,
    Error,
    #[strum(serialize = "too noisy to tell")]
    Unclear,
    Waived,
    /// It regressed, and is now within the allowed drop, but not back at its earlier speed.
    #[strum(serialize = "still slower")]
    StillSlower,
    Recovered,
    Gained,
    New,
    Unchanged,
}

impl ChangeKind {
    pub fn gate(self) -> Gate {
        match self {
            Self::Regressed | Self::Failing | Self::Missing | Self::NotComparable => Gate::Failure,
            Self::Error | Self::Unclear => Gate::Error,
            _ => Gate::Green,
        }
    }
}

#[derive(Clone)]
pub enum ChangeDetail {
    None,
    /// The transfer that changed the most.
    Transfer(TransferChange),
    Differences(Vec<Difference>),
    /// The reason that was stored with the case.
    Stored(String),
    /// The last input lacks the host.
    HostDropped,
    /// The input at this place has no figures of this hardware.
    OtherHardware(usize, Box<HostKey>),
}

#[derive(Clone)]
pub struct TransferChange {
    pub position: usize,
    pub transfer: Transfer,
    pub comparison: Comparison,
    pub allowed: f64,
    /// Boxed, since few have one.
    pub waiver: Option<Box<Waiver>>,
}

pub struct Change {
    /// Absent where it concerns every case of a host.
    pub id: Option<String>,
    pub kind: ChangeKind,
    pub detail: ChangeDetail,
    /// The figure of the transfer that changed the most, in each input.
    pub trend: Vec<Option<f64>>,
    /// Where it most likely went bad.
    pub turn: Option<Turn>,
    /// From where on it is red in every input. Noise can put this later than `turn`.
    pub red_since: Option<Turn>,
}

/// Two places in the series.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Turn {
    pub first_bad: usize,
    pub last_good: usize,
}

impl ChangeDetail {
    /// How far the figure moved, in either direction.
    pub fn size(&self) -> f64 {
        if let Self::Transfer(change) = self { change.comparison.drop.abs() } else { 0.0 }
    }
}
