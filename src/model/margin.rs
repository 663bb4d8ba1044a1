//! How far a figure is from a limit.

use schemars::JsonSchema;
use serde::Serialize;

use super::units::Unit;

/// A kind of limit, named by the key that sets it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, strum::IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LimitKey {
    Min,
    Max,
    Target,
    LatencyMax,
    WallMin,
    Siblings,
    Counterparts,
    MaxRegression,
    MaxDip,
    MinShare,
    TargetShare,
}

impl LimitKey {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_target(self) -> bool {
        matches!(self, Self::Target | Self::TargetShare)
    }
}

/// A figure beside one of its limits. Both are GB/s or microseconds, or fractions for a dip or a share.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
pub struct Margin {
    pub key: LimitKey,
    /// Its position in the run. A check has none, and neither has `wall_min`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer: Option<usize>,
    pub figure: f64,
    /// The figure that would just pass.
    pub limit: f64,
    /// The distance between the two, as a share of the limit. It is negative if the limit is missed.
    pub room: f64,
}

impl Margin {
    pub fn over_floor(key: LimitKey, transfer: Option<usize>, figure: f64, limit: f64) -> Self {
        Self { key, transfer, figure, limit, room: figure / limit - 1.0 }
    }

    pub fn under_ceiling(key: LimitKey, transfer: Option<usize>, figure: f64, limit: f64) -> Self {
        Self { key, transfer, figure, limit, room: 1.0 - figure / limit }
    }

    /// For a transfer that may be slower than `reference` by the share `allowed`.
    pub fn to_reference(key: LimitKey, transfer: usize, unit: Unit, figure: f64, reference: f64, allowed: f64) -> Self {
        match unit {
            Unit::GbPerS => Self::over_floor(key, Some(transfer), figure, reference * (1.0 - allowed)),
            Unit::Microseconds => Self::under_ceiling(key, Some(transfer), figure, reference / (1.0 - allowed)),
        }
    }

    /// The room is that of the rate at the bottom of the dip, so that it compares with other margins.
    pub fn of_dip(dip: f64, max_dip: f64) -> Self {
        let room = (1.0 - dip) / (1.0 - max_dip) - 1.0;
        Self { key: LimitKey::MaxDip, transfer: None, figure: dip, limit: max_dip, room }
    }

    /// The one with the least room. A limit of 0 binds nothing.
    pub fn nearest(margins: impl IntoIterator<Item = Self>) -> Option<Self> {
        margins.into_iter().filter(|margin| margin.room.is_finite()).min_by(|a, b| a.room.total_cmp(&b.room))
    }
}
