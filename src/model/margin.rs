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
    /// In a burn-in, against its own start.
    Fade,
    /// In a burn-in, against its own usual rate.
    Dips,
}

impl LimitKey {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_target(self) -> bool {
        matches!(self, Self::Target | Self::TargetShare)
    }
}

/// Which of a transfer's figures a rule goes by, where that is not the statistic of its test over all rounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FigureKind {
    /// The figure that a tenth of the samples beat.
    FastestTenth,
    Median,
    /// The middle one of the rounds that missed the limit, where others met it.
    MissedRounds,
    SlowestSegment,
    SlowestAttempt,
}

/// A figure beside one of its limits. Both are GB/s or microseconds, or fractions for a check's dip or share.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
pub struct Margin {
    pub key: LimitKey,
    /// Its position in the run, or among the members of a check. A whole check has none, and neither has `wall_min`.
    pub transfer: Option<usize>,
    pub figure: f64,
    pub figure_kind: Option<FigureKind>,
    /// The figure that would just pass.
    pub limit: f64,
    /// The distance between the two, as a share of the limit. It is negative if the limit is missed.
    pub room: f64,
    /// The drop of the family whose verdict it takes. The room is then that of the family, and the limit is what the
    /// figure would be if the whole family had just the drop that is allowed.
    pub family_drop: Option<f64>,
}

impl Margin {
    fn new(key: LimitKey, transfer: Option<usize>, figure: f64, limit: f64, room: f64) -> Self {
        Self { key, transfer, figure, figure_kind: None, limit, room, family_drop: None }
    }

    pub fn over_floor(key: LimitKey, transfer: Option<usize>, figure: f64, limit: f64) -> Self {
        Self::new(key, transfer, figure, limit, figure / limit - 1.0)
    }

    pub fn under_ceiling(key: LimitKey, transfer: Option<usize>, figure: f64, limit: f64) -> Self {
        Self::new(key, transfer, figure, limit, 1.0 - figure / limit)
    }

    /// For a transfer that may be slower than `reference` by the share `allowed`.
    pub fn to_reference(key: LimitKey, transfer: usize, unit: Unit, figure: f64, reference: f64, allowed: f64) -> Self {
        match unit {
            Unit::GbPerS => Self::over_floor(key, Some(transfer), figure, reference * (1.0 - allowed)),
            Unit::Microseconds => Self::under_ceiling(key, Some(transfer), figure, reference / (1.0 - allowed)),
        }
    }

    /// For a figure that has lost the share `drop` of its speed.
    pub fn of_drop(key: LimitKey, transfer: usize, unit: Unit, figure: f64, drop: f64, allowed: f64) -> Self {
        Self::to_reference(key, transfer, unit, figure, unit.speed(unit.speed(figure) / (1.0 - drop)), allowed)
    }

    /// The room is that of the rate at the bottom of the dip, so that it compares with other margins.
    pub fn of_dip(dip: f64, max_dip: f64) -> Self {
        Self::new(LimitKey::MaxDip, None, dip, max_dip, (1.0 - dip) / (1.0 - max_dip) - 1.0)
    }

    pub fn by(self, figure_kind: Option<FigureKind>) -> Self {
        Self { figure_kind, ..self }
    }

    /// A figure that equals its limit meets it, although the way through milliseconds may have cost it a last digit.
    pub fn is_missed(&self) -> bool {
        self.room < -1e-12
    }
}
