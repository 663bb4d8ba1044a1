//! The verdict on one case, which follows from its findings and the policy.

use itertools::Itertools;

use super::{Finding, Regression, Versus};
use crate::figures::{Figures, Flaw};
use crate::judge::policy::{Deniable, Policy};
use crate::model::attempt::Purpose;
use crate::model::case::Run;
use crate::model::margin::{LimitKey, Margin};
use crate::model::verdict::{Basis, Comparison, Gate, Mark, Shortfall, Verdict};

/// An inconclusive case that may have dropped this far is red even where it is allowed.
const LARGEST_ALLOWED_DOUBT: f64 = 0.2;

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
    /// Each with the verdict that rests on it. Once settled, each transfer has the one that decided, and the gravest
    /// and narrowest comes first.
    pub margins: Vec<(Verdict, Margin)>,
    /// Of a check: what it demands of single members.
    pub member_margins: Vec<Margin>,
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

    /// For limits that no finding rests on.
    pub fn note_margins(&mut self, margins: impl IntoIterator<Item = Margin>) {
        self.margins.extend(margins.into_iter().map(|margin| (Verdict::Pass, margin)));
    }

    pub fn note_comparison(&mut self, margin: Margin, loss: Option<Regression<'a>>) {
        let finding = loss.map(Finding::Regressed);
        self.margins.push((finding.as_ref().map_or(Verdict::Pass, Finding::verdict), margin));
        self.findings.extend(finding);
    }

    /// The one that decided, or else the narrowest. Room in its sound transfers says nothing of a case with a flaw.
    pub fn margin(&self) -> Option<Margin> {
        let is_flawed = self.findings.iter().any(|finding| finding.flaw().is_some());
        self.margins.first().filter(|(verdict, _)| *verdict == Verdict::Fail || !is_flawed).map(|(_, margin)| *margin)
    }

    /// A miss that leaves the case green did not decide, unless it took a waiver to do so.
    fn settle_margins(&mut self) {
        let decided = self.findings.iter().filter_map(|finding| {
            let verdict = match (finding.verdict(), self.denied) {
                (Verdict::Pass, Some(Deniable::BelowTarget)) => Verdict::Fail,
                (Verdict::Flaky, Some(Deniable::Flaky)) => Verdict::Flaky,
                (Verdict::Pass | Verdict::Flaky, _) => return None,
                (verdict, _) => verdict,
            };
            Some((verdict, finding.margin()?))
        });
        // A limit of 0 binds nothing.
        let all = self.margins.drain(..).chain(decided).filter(|(_, margin)| margin.room.is_finite());
        let ranked = all.sorted_by(|a, b| b.0.cmp(&a.0).then(a.1.room.total_cmp(&b.1.room)));
        self.margins = ranked.unique_by(|(_, margin)| margin.transfer).collect();
    }

    /// In the order of the findings.
    pub fn missed_limits(&self) -> Vec<LimitKey> {
        let keys = self.findings.iter().filter_map(|finding| match finding {
            Finding::Missed { miss, .. } | Finding::BelowTarget(miss) => Some(miss.demand.key),
            Finding::Regressed(loss) if loss.decision.is_proven_drop() => Some(LimitKey::MaxRegression),
            Finding::Faded(..) => Some(LimitKey::Fade),
            Finding::Dipped(..) => Some(LimitKey::Dips),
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
        self.settle_margins();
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
