//! What the judge can find of a case. `report` puts it into words.

mod case;

use std::sync::Arc;

pub use self::case::{CaseNote, CaseVerdict, Subject};
use super::evidence::is_recurring;
use crate::figures::{Flaw, TransferIndex};
use crate::model::case::{Run, Unmet};
use crate::model::identity::Difference;
use crate::model::limits::Limit;
use crate::model::location::Device;
use crate::model::margin::{FigureKind, LimitKey, Margin};
use crate::model::transfer::Transfer;
use crate::model::units::Unit;
use crate::model::verdict::{Basis, Comparison, Shortfall, Verdict};
use crate::model::waiver::Waiver;

/// The waiver that a slow transfer has.
#[derive(Debug, Clone, Copy, PartialEq, strum::EnumIs)]
pub enum WaiverStatus<'a> {
    None,
    Waived(&'a Waiver),
    /// It is slower than even the waiver accepts.
    Exceeded(&'a Waiver),
}

/// One fixed limit on one transfer, or on several together.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Demand<'a> {
    pub key: LimitKey,
    pub limit: &'a Limit,
    /// The transfer, or the slowest of those that the limit binds together.
    pub index: TransferIndex,
    pub binds_many: bool,
    pub unit: Unit,
    /// The limit, or the figure that it is a share of.
    pub expected: f64,
    /// Whose figure that is: the median of so many siblings, or that of a counterpart, of the peak before a dip, or of
    /// what a share is relative to.
    pub siblings: usize,
    pub other: TransferIndex,
}

/// One limit that one attempt missed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Miss<'a> {
    pub demand: Demand<'a>,
    pub figure: f64,
    /// The share by which the figure misses what would just have passed.
    pub by: f64,
    pub waiver: WaiverStatus<'a>,
}

impl<'a> Demand<'a> {
    /// On the rates of several together.
    pub fn new(key: LimitKey, limit: &'a Limit, index: TransferIndex) -> Self {
        Self {
            key,
            limit,
            index,
            binds_many: true,
            unit: Unit::GbPerS,
            expected: limit.value,
            siblings: 0,
            other: index,
        }
    }

    pub fn margin(self, position: Option<usize>, figure: f64) -> Margin {
        match self.key {
            LimitKey::Max | LimitKey::LatencyMax => Margin::under_ceiling(self.key, position, figure, self.expected),
            LimitKey::Min | LimitKey::Target | LimitKey::WallMin | LimitKey::MinShare | LimitKey::TargetShare => {
                Margin::over_floor(self.key, position, figure, self.expected)
            }
            key => Margin::to_reference(key, self.index.1, self.unit, figure, self.expected, self.limit.value),
        }
    }

    pub fn missed_by(self, figure: f64) -> Option<Miss<'a>> {
        let margin @ Margin { limit, .. } = self.margin(None, figure);
        let by = 1.0 - figure.min(limit) / figure.max(limit);
        margin.is_missed().then_some(Miss { demand: self, figure, by, waiver: WaiverStatus::None })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Pass,
    /// Proven on the fast end of the samples.
    Regressed,
    /// Proven on the median alone: slow only part of the time.
    MedianRegressed,
    MeasureAgain,
    Inconclusive,
}

impl Decision {
    pub fn is_proven_drop(self) -> bool {
        matches!(self, Self::Regressed | Self::MedianRegressed)
    }

    /// Of the comparison that led to it.
    pub fn margin(self, position: usize, transfer: &Transfer, comparison: Comparison, allowed: f64) -> Margin {
        let (Comparison { is, was, .. }, unit) = (comparison, transfer.unit());
        let kind = if self == Self::MedianRegressed { FigureKind::Median } else { FigureKind::FastestTenth };
        // Where the tail counts, it stands for both.
        Margin::to_reference(LimitKey::MaxRegression, position, unit, is, was, allowed)
            .by((!transfer.tail).then_some(kind))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Fade {
    /// GB/s at the start, and in its slowest segment.
    pub was: f64,
    pub is: f64,
    /// The second at which it began.
    pub since: f64,
    pub allowed: f64,
    /// Otherwise the host is too noisy to be sure.
    pub is_proven: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Dips {
    pub usual: f64,
    pub lowest: f64,
    /// An attempt under this rate is a dip.
    pub threshold: f64,
    pub count: usize,
    pub attempts: usize,
    /// The second of the first.
    pub first: f64,
    /// The seconds between which it had under half its rate, if that was for long.
    pub outage: Option<(f64, f64)>,
}

/// A transfer that did not pass against its baseline, or against the reference.
#[derive(Debug, Clone, PartialEq)]
pub struct Regression<'a> {
    pub position: usize,
    pub decision: Decision,
    pub allowed: f64,
    pub comparison: Comparison,
    pub versus: Versus,
    pub waiver: WaiverStatus<'a>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Versus {
    /// With the day on which it was recorded, if that is known.
    Baseline(String),
    /// `noise` is the deviation of one pair. `family` is the place of the family that it regressed with.
    Reference { pairs: usize, noise: f64, family: Option<usize> },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GpuLoss {
    pub had: usize,
    pub has: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Finding<'a> {
    NoFigures(Flaw),
    /// A typical miss of one limit, which `missed` of the `rounds` did not meet.
    Missed {
        miss: Miss<'a>,
        missed: usize,
        rounds: usize,
        verdict: Verdict,
    },
    /// Its limits were met only after this attempt, which was a retry.
    PassedOnRetry {
        attempt: usize,
    },
    BelowTarget(Miss<'a>),
    /// A check needs the run with this id.
    NeedsLeftOut(&'a str),
    NeedsFigure(&'a str),
    NoBaselineEntry,
    NotComparable(Vec<Difference>),
    Regressed(Regression<'a>),
    /// The transfer at this position passes its baseline once so many slow attempts are set aside.
    Disturbed {
        position: usize,
        count: usize,
    },
    /// It is in the baseline, and no longer planned.
    Missing(Arc<Run>),
    /// Its case in the baseline needs a GPU that is gone.
    LostGpus(GpuLoss),
    /// The other side of a paired run has no figures.
    NoReference(Flaw),
    /// The transfer at this position passes, although it was far slower than the reference in `count` of its pairs.
    OftenSlower {
        position: usize,
        count: usize,
        pairs: usize,
    },
    /// In a burn-in, of the transfer at this position.
    Faded(usize, Fade, WaiverStatus<'a>),
    Dipped(usize, Dips, WaiverStatus<'a>),
    /// In a burn-in, from this second on.
    Overheated(Device, f64),
}

impl<'a> Finding<'a> {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::NoFigures(Flaw::Unmet(Unmet::When(_)) | Flaw::NotReached) | Self::NeedsLeftOut(_) => Verdict::Skipped,
            Self::NoFigures(Flaw::Unmet(Unmet::Require(_))) | Self::LostGpus(_) | Self::Overheated(..) => Verdict::Fail,
            Self::NoFigures(Flaw::Fault(fault)) if fault.kind.is_failure() => Verdict::Fail,
            Self::NoFigures(_) | Self::NeedsFigure(_) | Self::NoReference(_) => Verdict::Error,
            Self::Missed { verdict, .. } => *verdict,
            Self::PassedOnRetry { .. } | Self::Disturbed { .. } | Self::OftenSlower { .. } => Verdict::Flaky,
            Self::Faded(.., waiver) | Self::Dipped(.., waiver) if waiver.is_waived() => Verdict::Waived,
            Self::Faded(_, fade, _) if fade.is_proven => Verdict::Fail,
            Self::Dipped(_, dips, _) if dips.outage.is_some() || is_recurring(dips.count, dips.attempts) => {
                Verdict::Fail
            }
            Self::Faded(..) | Self::Dipped(..) => Verdict::Flaky,
            Self::BelowTarget(_) => Verdict::Pass,
            Self::Regressed(loss) if loss.waiver.is_waived() => Verdict::Waived,
            Self::Regressed(loss) if !loss.decision.is_proven_drop() => Verdict::Inconclusive,
            Self::NoBaselineEntry | Self::NotComparable(_) | Self::Regressed(_) | Self::Missing(_) => Verdict::Fail,
        }
    }

    /// The waiver that keeps it from being red.
    pub fn waiver(&self) -> Option<&'a Waiver> {
        match *self {
            Self::Missed { miss: Miss { waiver: WaiverStatus::Waived(waiver), .. }, .. }
            | Self::Regressed(Regression { waiver: WaiverStatus::Waived(waiver), .. })
            | Self::Faded(.., WaiverStatus::Waived(waiver))
            | Self::Dipped(.., WaiverStatus::Waived(waiver)) => Some(waiver),
            _ => None,
        }
    }

    /// The figure and the limit that it rests on. That of a regression is noted with its comparison.
    fn margin(&self) -> Option<Margin> {
        Some(match *self {
            Self::Missed { miss, missed, rounds, .. } => {
                miss.margin().by((missed < rounds).then_some(FigureKind::MissedRounds))
            }
            Self::BelowTarget(miss) => miss.margin(),
            Self::Faded(position, Fade { is, was, allowed, .. }, _) => {
                Margin::to_reference(LimitKey::Fade, position, Unit::GbPerS, is, was, allowed)
                    .by(Some(FigureKind::SlowestSegment))
            }
            Self::Dipped(position, Dips { lowest, threshold, .. }, _) => {
                Margin::over_floor(LimitKey::Dips, Some(position), lowest, threshold)
                    .by(Some(FigureKind::SlowestAttempt))
            }
            _ => return None,
        })
    }

    pub fn flaw(&self) -> Option<&Flaw> {
        if let Self::NoFigures(flaw) = self { Some(flaw) } else { None }
    }

    /// The typical miss, if this says that a fixed limit fails the case.
    pub fn failed_limit(&self) -> Option<&Miss<'a>> {
        if let Self::Missed { miss, verdict: Verdict::Fail, .. } = self { Some(miss) } else { None }
    }

    /// The family that a transfer fails with, if this says that one does.
    pub fn regressed_family(&self) -> Option<(usize, &Regression<'_>)> {
        match self {
            Self::Regressed(loss @ Regression { versus: Versus::Reference { family, .. }, .. }) => {
                family.filter(|_| self.verdict() == Verdict::Fail).zip(Some(loss))
            }
            _ => None,
        }
    }
}

impl Miss<'_> {
    fn margin(&self) -> Margin {
        let Self { demand, figure, .. } = *self;
        match demand.key {
            LimitKey::MaxDip => Margin::of_dip(1.0 - figure / demand.expected, demand.limit.value),
            _ => demand.margin((!demand.binds_many).then_some(demand.index.1), figure),
        }
    }

    /// Unless it is too fast, a dip or a share.
    pub fn shortfall(&self) -> Option<Shortfall> {
        let basis = match self.demand.key {
            LimitKey::Min | LimitKey::LatencyMax => Basis::Limit,
            LimitKey::Target => Basis::Target,
            LimitKey::WallMin => Basis::WallLimit,
            LimitKey::Siblings => Basis::Siblings,
            LimitKey::Counterparts => Basis::Counterpart,
            _ => return None,
        };
        Some(Shortfall { transfer: self.demand.index.1, figure: self.figure, expected: self.demand.expected, basis })
    }
}
