//! What the judge can find of a case. `report` puts it into words.

use std::sync::Arc;

use itertools::Itertools;

use super::evidence::is_recurring;
use super::policy::{Deniable, Policy};
use crate::figures::{Figures, Flaw, TransferIndex};
use crate::model::attempt::Purpose;
use crate::model::case::{Run, Unmet};
use crate::model::identity::Difference;
use crate::model::limits::Limit;
use crate::model::location::Device;
use crate::model::margin::{LimitKey, Margin};
use crate::model::units::Unit;
use crate::model::verdict::{Basis, Comparison, Gate, Mark, Shortfall, Verdict};
use crate::model::waiver::Waiver;

/// An inconclusive case that may have dropped this far is red even where it is allowed.
const LARGEST_ALLOWED_DOUBT: f64 = 0.2;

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

    /// A figure that equals its limit meets it, although the way through milliseconds may have cost it a last digit.
    pub fn missed_by(self, figure: f64) -> Option<Miss<'a>> {
        let Margin { limit, room, .. } = self.margin(None, figure);
        let by = 1.0 - figure.min(limit) / figure.max(limit);
        (room < -1e-12).then_some(Miss { demand: self, figure, by, waiver: WaiverStatus::None })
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

/// What a reader should know, though it changes no verdict.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CaseNote {
    RetriesMissed(usize),
    TooFewSiblings,
    /// So many attempts of a burn-in had an impossible figure, and were set aside.
    Glitches(usize),
    /// The transfer at this position is far faster than its baseline.
    Gained(usize),
    FasterThanReference(usize),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Subject {
    /// By its place in the record.
    Run(usize),
    Check(usize),
    /// A case of the baseline that the record lacks.
    #[default]
    Missing,
}

#[derive(Debug, Default)]
pub struct CaseVerdict<'a> {
    pub subject: Subject,
    pub verdict: Verdict,
    pub gate: Gate,
    pub marks: Vec<Mark>,
    /// What makes an otherwise green case red.
    pub denied: Option<Deniable>,
    /// The gravest first.
    pub findings: Vec<Finding<'a>>,
    pub notes: Vec<CaseNote>,
    /// Of a run: the attempts that have a vote, and each transfer against its baseline.
    pub counted: Vec<usize>,
    pub comparisons: Vec<Comparison>,
    /// Of a paired run: each transfer against the reference.
    pub against: Vec<Comparison>,
    /// Of a check: its value and its limit.
    pub value_and_limit: Option<(f64, f64)>,
    /// To its nearest limit.
    pub margin: Option<Margin>,
    /// Why another attempt could change the verdict, if it could.
    pub wants: Option<Purpose>,
    /// Its family may wait for another pair, even if the case has failed already.
    pub wants_pair: bool,
}

impl<'a> CaseVerdict<'a> {
    /// It is red until it is settled.
    pub fn new(subject: Subject, findings: Vec<Finding<'a>>) -> Self {
        Self { subject, findings, ..Self::default() }
    }

    /// Keeps the narrowest of these and its own.
    pub fn note_margins(&mut self, margins: impl IntoIterator<Item = Margin>) {
        self.margin = Margin::nearest(self.margin.into_iter().chain(margins));
    }

    /// In the order of the findings.
    pub fn missed_limits(&self) -> Vec<LimitKey> {
        let keys = self.findings.iter().filter_map(|finding| match finding {
            Finding::Missed { miss, .. } | Finding::BelowTarget(miss) => Some(miss.demand.key),
            Finding::Regressed(loss) if loss.decision.is_proven_drop() => Some(LimitKey::MaxRegression),
            _ => None,
        });
        keys.unique().collect()
    }

    pub fn gravest(&self) -> Verdict {
        self.findings.iter().map(Finding::verdict).max().unwrap_or(Verdict::Pass)
    }

    /// Draws the verdict from the findings, and the gate from the verdict.
    pub fn settled(mut self, policy: &Policy) -> Self {
        self.findings.sort_by_key(|finding| std::cmp::Reverse(finding.verdict()));
        self.verdict = self.gravest();
        self.marks.extend(
            self.findings.iter().any(|finding| matches!(finding, Finding::BelowTarget(_))).then_some(Mark::BelowTarget),
        );
        let is_denied = |denied: &Deniable| match denied {
            Deniable::New => self.marks.contains(&Mark::New),
            Deniable::Unchecked => self.marks.contains(&Mark::Unchecked),
            Deniable::PoorOverlap => self.marks.contains(&Mark::PoorOverlap),
            Deniable::BelowTarget => self.marks.contains(&Mark::BelowTarget),
            Deniable::Flaky => self.verdict == Verdict::Flaky,
            Deniable::Waived => self.verdict == Verdict::Waived,
            Deniable::Skipped => {
                self.verdict == Verdict::Skipped && !self.findings.contains(&Finding::NoFigures(Flaw::NotReached))
            }
        };
        self.denied = policy.deny.iter().copied().find(is_denied).filter(|_| self.verdict < Verdict::Error);
        if self.denied == Some(Deniable::BelowTarget) {
            self.verdict = Verdict::Fail;
        }
        let may_be_large =
            self.comparisons.iter().chain(&self.against).any(|change| change.drop >= LARGEST_ALLOWED_DOUBT);
        self.gate = match self.verdict {
            verdict if verdict == Verdict::Fail || self.denied.is_some() => Gate::Failure,
            Verdict::Error => Gate::Error,
            Verdict::Inconclusive if !policy.allows_inconclusive || may_be_large => Gate::Error,
            _ => Gate::Green,
        };
        self
    }

    pub fn id<'s>(&'s self, table: &'s Figures) -> &'s str {
        match self.subject {
            Subject::Run(place) => &table.runs[place].run.id,
            Subject::Check(number) => &table.checks[number].id,
            Subject::Missing => self.missing().map_or("", |stored| &stored.id),
        }
    }

    /// Its case in the baseline, if that is no longer planned.
    pub fn missing(&self) -> Option<&Run> {
        self.findings
            .iter()
            .find_map(|finding| if let Finding::Missing(stored) = finding { Some(&**stored) } else { None })
    }

    /// The finding of a fault that lies with a device, and with no transfer.
    pub fn device_fault(&self) -> Option<&Finding<'a>> {
        self.findings.iter().find(|finding| match finding {
            Finding::NoFigures(Flaw::Fault(fault)) => fault.kind.is_of_device(),
            // Heat that slowed a transfer is told with that transfer's cause.
            other => matches!(other, Finding::Overheated(..)) && self.shortfalls().next().is_none(),
        })
    }

    pub fn has_lost_gpus(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding, Finding::LostGpus(_)))
    }

    /// The transfers that make a run red by being slow.
    pub fn shortfalls(&self) -> impl Iterator<Item = Shortfall> {
        self.findings.iter().filter_map(|finding| self.shortfall(finding))
    }

    pub fn shortfall(&self, finding: &Finding<'_>) -> Option<Shortfall> {
        match finding {
            _ if matches!(self.subject, Subject::Check(_)) => None,
            Finding::Missed { miss, verdict: Verdict::Fail, .. } => miss.shortfall(),
            Finding::BelowTarget(miss) if self.denied == Some(Deniable::BelowTarget) => miss.shortfall(),
            Finding::Regressed(loss) if !loss.waiver.is_waived() && finding.verdict() == self.verdict => {
                let basis = if let Versus::Baseline(_) = loss.versus { Basis::Baseline } else { Basis::Reference };
                let Comparison { is: figure, was: expected, .. } = loss.comparison;
                Some(Shortfall { transfer: loss.position, figure, expected, basis })
            }
            &Finding::Faded(transfer, fade, _) if finding.verdict() == Verdict::Fail => {
                Some(Shortfall { transfer, figure: fade.is, expected: fade.was, basis: Basis::Opening })
            }
            &Finding::Dipped(transfer, dips, _) if finding.verdict() == Verdict::Fail => {
                Some(Shortfall { transfer, figure: dips.lowest, expected: dips.usual, basis: Basis::Usual })
            }
            _ => None,
        }
    }
}

impl Miss<'_> {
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
