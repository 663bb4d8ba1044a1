//! A sentence for each thing that the judge can find of a case.

use std::sync::Arc;

use clap::ValueEnum;

use super::amounts::{change_and_allowance, figures_apart, percent_above_zero, percents_apart};
use super::changes::history_flags;
use super::phrases::{compared_with, hardware, likely_range, with_links};
use super::rerun::flag_words;
use super::{along_time, baseline, paired, waivers};
use crate::figures::{Figures, HostKey, TransferIndex};
use crate::figures::{Flaw, Impossibility};
use crate::judge::FamilyVerdict;
use crate::judge::Policy;
use crate::judge::evidence::QUORUM;
use crate::judge::findings::Decision;
use crate::judge::findings::{
    CaseNote, CaseVerdict, Demand, Finding, GpuLoss, Miss, Regression, Subject, Versus, WaiverStatus,
};
use crate::model::attempt::FaultKind;
use crate::model::case::Unmet;
use crate::model::check::{Check, Rule};
use crate::model::limits::Limit;
use crate::model::margin::LimitKey;
use crate::model::units::Unit;
use crate::model::verdict::{Comparison, Verdict};
use crate::model::{counted, joined};

/// Explains the verdict on one case.
pub struct Explainer<'a> {
    pub table: &'a Figures,
    pub policy: &'a Policy,
    pub families: &'a [FamilyVerdict],
    pub case: &'a CaseVerdict<'a>,
    /// A cause names the transfer on a line of its own.
    pub names_transfers: bool,
}

/// `(suite.toml:12; AMD's acceptance guide)`
fn provenance(limit: &Limit, source: Option<&Arc<str>>) -> String {
    format!("({})", joined([&limit.at].into_iter().chain(source), "; "))
}

impl Explainer<'_> {
    /// The gravest first.
    pub fn reasons(&self) -> Vec<String> {
        let denied = self.case.denied.and_then(|denied| denied.to_possible_value());
        let denied = denied.map(|denied| format!("`--deny {}` makes this case red", denied.get_name()));
        denied.into_iter().chain(self.case.findings.iter().map(|finding| self.finding(finding))).collect()
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let gain = |other, comparisons: &[Comparison], position| {
            let transfer = self.table.transfer(self.index(position));
            format!("{}: {}", transfer.name(), compared_with(other, &comparisons[position], transfer.unit()))
        };
        self.case.notes.iter().map(move |note| match *note {
            CaseNote::RetriesMissed(count) => format!("{} missed too", counted(count, "further attempt")),
            CaseNote::Glitches(count) => format!("{} had an impossible figure, and no vote", counted(count, "attempt")),
            CaseNote::TooFewSiblings => {
                format!("`siblings` was not checked, because fewer than {QUORUM} transfers of the test are alike")
            }
            CaseNote::FasterThanReference(position) => gain("reference", &self.case.against, position),
            CaseNote::Gained(position) => {
                let advice = if self.policy.history().is_some() {
                    "if it lasts, it becomes the new level"
                } else {
                    "record the gain with `baseline update`, or a later loss can hide in it"
                };
                format!("{}; {advice}", gain("baseline", &self.case.comparisons, position))
            }
        })
    }

    fn index(&self, position: usize) -> TransferIndex {
        (if let Subject::Run(place) = self.case.subject { place } else { 0 }, position)
    }

    fn transfer(&self, index: TransferIndex) -> String {
        with_links(self.table.transfer(index), &self.table.header.machine)
    }

    /// What a sentence about one transfer starts with.
    fn lead(&self, index: TransferIndex) -> String {
        if self.names_transfers { format!("{}: ", self.transfer(index)) } else { String::new() }
    }

    /// What is said of the transfer at this position, with its lead and its waiver.
    fn about(&self, position: usize, how: &str, waiver: WaiverStatus<'_>) -> String {
        format!("{}{how}{}", self.lead(self.index(position)), waivers::clause(waiver))
    }

    /// How to say that a case is meant to be as it is now. `with_baseline` is how in a baseline's file.
    fn consent(&self, with_baseline: &str, id: &str) -> String {
        if self.policy.history().is_none() {
            return with_baseline.to_owned();
        }
        let flags = history_flags(&baseline::path(self.policy), Some(&self.table.header.host));
        format!("run `tb-suite history accept {} {flags} --reason WHY`", flag_words(&format!("--cases={id}")))
    }

    pub fn finding(&self, finding: &Finding<'_>) -> String {
        let (header, path) = (&self.table.header, baseline::path(self.policy));
        let recorded = || &self.table.runs[self.index(0).0];
        match finding {
            Finding::NoFigures(flaw) => self.flaw(flaw),
            Finding::Missed { miss, missed, rounds, verdict } => {
                let mut flaky = self.case.findings.iter().filter(|other| other.verdict() == Verdict::Flaky);
                let was_retried =
                    *verdict == Verdict::Flaky && matches!(flaky.next(), Some(Finding::PassedOnRetry { .. }));
                let when = if was_retried { "at first, " } else { "" };
                let votes = if *rounds > 1 { format!("in {missed} of {rounds} rounds, ") } else { String::new() };
                format!("{when}{votes}{}", self.miss(miss))
            }
            Finding::PassedOnRetry { attempt } => {
                format!("it met its limits only on a retry, in attempt {}", attempt + 1)
            }
            Finding::BelowTarget(miss) => self.miss(miss),
            Finding::NeedsLeftOut(run) => format!("it needs {run}, which was left out"),
            Finding::NeedsFigure(run) => format!("it needs {run}, which gave no figure"),
            Finding::NoBaselineEntry => self.no_entry(),
            &Finding::LostGpus(GpuLoss { had, has }) => format!(
                "{} {} lost (the baseline was recorded with {had}, and now there {} {has}); \
                 `tb-suite machine` lists what is left, and `dmesg` may say why",
                counted(had - has, "GPU"),
                if had - has == 1 { "is" } else { "are" },
                if has == 1 { "is" } else { "are" },
            ),
            Finding::NotComparable(differences) => {
                let consent = self.consent("record it with `baseline update`", &recorded().run.id);
                format!("not comparable with {path}: {}; if that is meant, {consent}", joined(differences, "; "))
            }
            Finding::Regressed(regression) => self.regression(regression),
            Finding::NoReference(flaw) => format!("the reference could not be measured: {}", self.flaw(flaw)),
            &Finding::OftenSlower { position, count, pairs } => {
                let how =
                    format!("it was much slower than the reference in {count} of {pairs} pairs, but not in the others");
                self.about(position, &how, WaiverStatus::None)
            }
            Finding::Faded(position, fade, waiver) => self.about(*position, &along_time::fade(fade, header), *waiver),
            Finding::Dipped(position, dips, waiver) => self.about(*position, &along_time::dips(dips, header), *waiver),
            &Finding::Overheated(device, since) => along_time::overheated(device, since, header),
            &Finding::Disturbed { position, count } => {
                let (name, all) = (self.transfer(self.index(position)), recorded().attempts());
                format!("{name}: {count} of {all} attempts were much slower than the others, which match the baseline")
            }
            Finding::Missing(_) if self.case.has_lost_gpus() => {
                format!("it is in {path}, and cannot run without that GPU")
            }
            Finding::Missing(stored) => format!(
                "it is in {path} ({}), but no longer planned; if that is meant, rename it with `was` or {}",
                joined(stored.transfers.first().map(|transfer| transfer.name()), ""),
                self.consent("drop it with `baseline update --prune`", &stored.id)
            ),
        }
    }

    fn no_entry(&self) -> String {
        let (header, path) = (&self.table.header, baseline::path(self.policy));
        let (this, keys) = (HostKey::of(header), || self.policy.yardstick.iter().flat_map(|yardstick| &yardstick.keys));
        let had_gpus =
            |key: &&HostKey| key.host == this.host && key.simulated == this.simulated && key.model.has_gpus();
        match keys().find(had_gpus).filter(|_| !this.model.has_gpus() && !header.selection.cpu_only) {
            Some(stored) => {
                format!("every GPU is lost ({path} has this host as {}); `tb-suite machine` may say why", stored.model)
            }
            None => {
                format!(
                    "not comparable: {path} has no entry for a {}, only for: {}",
                    hardware([&this]),
                    hardware(keys())
                )
            }
        }
    }

    fn flaw(&self, flaw: &Flaw) -> String {
        match flaw {
            Flaw::Unmet(Unmet::When(reason) | Unmet::Require(reason)) => reason.clone(),
            Flaw::Fault(fault) => {
                let recorded = &self.table.runs[self.index(0).0];
                let count = if fault.kind.is_of_device() { 0 } else { recorded.run.transfers.len() };
                let culprit = fault.transfer.or((count == 1).then_some(0)).filter(|position| *position < count);
                let culprit = culprit.map_or(String::new(), |position| self.lead(self.index(position)));
                format!(
                    "{culprit}{}{}{}",
                    along_time::fault_times(fault, recorded, &self.table.header).unwrap_or_default(),
                    if fault.kind == FaultKind::Corrupt { "corrupt data: " } else { "" },
                    fault.message
                )
            }
            Flaw::NotMeasured => "not measured".to_owned(),
            Flaw::NotReached => "`--fail-fast` stopped the run first".to_owned(),
            Flaw::Impossible { transfer, figure, why } => {
                let why = match why {
                    Impossibility::FailedTimer => "a timer failed".to_owned(),
                    Impossibility::OverCeiling(most) => {
                        format!("the hardware cannot exceed {}", Unit::GbPerS.show(*most))
                    }
                    Impossibility::OutlastsWallClock { sample_ms, wall_ms } => {
                        format!(
                            "a sample of {sample_ms:.3} ms is longer than the {wall_ms:.3} ms that the wall clock measured around it"
                        )
                    }
                };
                let figure = self.table.transfer(self.index(*transfer)).unit().show(*figure);
                self.about(*transfer, &format!("{figure} is an impossible figure: {why}"), WaiverStatus::None)
            }
            Flaw::ImpossibleWallSpan(ms) => format!("a wall-clock span of {ms} ms is an impossible figure"),
        }
    }

    fn regression(
        &self,
        loss @ &Regression { position, decision, allowed, comparison, waiver, .. }: &Regression<'_>,
    ) -> String {
        let (index, path) = (self.index(position), baseline::path(self.policy));
        let (unit, limit) = (self.table.transfer(index).unit(), &self.table.transfer(index).expect.max_regression);
        let date = match loss.versus {
            Versus::Baseline(ref date) => date,
            Versus::Reference { pairs, family, .. } => {
                let how = paired::regression(loss, pairs, family.map(|number| &self.families[number]), unit);
                let origin = limit.as_ref().map_or(String::new(), |limit| format!(" ({})", limit.at));
                return self.about(position, &(how + &origin), waiver);
            }
        };
        let [is, was] = figures_apart(unit, [comparison.is, comparison.was]);
        let [change, allowance] = change_and_allowance(unit, comparison.drop, allowed);
        let attempts = counted(self.table.runs[index.0].attempts(), "attempt");
        let figures = format!("{is} is {change} than the baseline's {was}");
        let what = match decision {
            Decision::Regressed => format!("regressed in {attempts}, even in its fastest samples: {figures}"),
            Decision::MedianRegressed => {
                format!("regressed at the median of {attempts}, though not in its fastest samples: {figures}")
            }
            _ => format!(
                "too noisy to tell after {attempts}: {figures}, but it may be anywhere {}",
                likely_range(unit, comparison.interval)
            ),
        };
        let limit = limit.as_ref().map_or(String::new(), |limit| format!("{}; ", limit.at));
        let date = if date.is_empty() { String::new() } else { format!(" of {date}") };
        self.about(position, &format!("{what}; {allowance} ({limit}{path}{date})"), waiver)
    }

    fn miss(&self, miss: &Miss<'_>) -> String {
        let sentence = match self.case.subject {
            Subject::Check(number) => self.of_check(miss, &self.table.checks[number]),
            _ => self.of_transfer(miss),
        };
        sentence + &waivers::clause(miss.waiver)
    }

    fn of_transfer(&self, &Miss { demand, figure, .. }: &Miss<'_>) -> String {
        let Demand { key, limit, index, unit, expected, siblings, other, .. } = demand;
        let limits = &self.table.transfer(index).expect;
        let [change, allowance] =
            change_and_allowance(unit, 1.0 - unit.speed(figure) / unit.speed(expected), limit.value);
        let distance = percent_above_zero((figure / expected - 1.0).abs());
        let [figure, expected] = figures_apart(unit, [figure, expected]);
        // Of several limits, the source belongs to the one that was most likely published.
        let is_sourced = match key {
            LimitKey::Min => limits.target.is_none(),
            LimitKey::Siblings => {
                [&limits.min, &limits.target, &limits.max, &limits.latency_max].into_iter().all(Option::is_none)
            }
            key => key != LimitKey::Counterparts,
        };
        let origin = provenance(limit, limits.source.as_ref().filter(|_| is_sourced));
        let how = match key {
            LimitKey::WallMin => {
                let how = format!("{figure} over the wall clock is under its wall_min of {expected} {origin}");
                return format!("{how}; the longest transfer is {}", self.transfer(index));
            }
            LimitKey::Siblings => format!("{change} than the {expected} of its {siblings} siblings; {allowance}"),
            LimitKey::Counterparts => {
                format!(
                    "{change} than the {expected} of its counterpart {}; {allowance}",
                    self.table.transfer(other).name()
                )
            }
            LimitKey::Max | LimitKey::LatencyMax => format!("{distance} over its {} of {expected}", key.name()),
            _ => format!("{distance} under its {} of {expected}", key.name()),
        };
        format!("{}{figure} is {how} {origin}", self.lead(index))
    }

    fn of_check(&self, miss: &Miss<'_>, check: &Check) -> String {
        let Demand { key, limit, index, expected, other, .. } = miss.demand;
        let [dip, allowed] = percents_apart([1.0 - miss.figure / expected, limit.value]);
        let ([figure, expected], name) = (figures_apart(Unit::GbPerS, [miss.figure, expected]), self.transfer(index));
        let has_target =
            matches!(check.rule, Rule::Bound { target: Some(_), .. } | Rule::Share { target_share: Some(_), .. });
        let origin = provenance(limit, check.source.as_ref().filter(|_| !has_target || key.is_target()));
        match &check.rule {
            Rule::Dip { along, .. } => {
                let [low, high] = [index, other].map(|(place, _)| {
                    let value = self.table.runs[place].run.axes.iter().find(|(axis, _)| **axis == **along);
                    format!("{along}={}", value.map_or("", |(_, value)| value))
                });
                format!(
                    "{name}: {figure} at {low} is a dip of {dip} from {expected} at {high}; {allowed} is allowed {origin}"
                )
            }
            Rule::Share { .. } => {
                let [own, reference] = [index, other].map(|index| {
                    let figure = self.table.transfer(index).unit().show(self.table.typical(index).unwrap_or(f64::NAN));
                    format!("{figure} in {}", self.table.runs[index.0].run.id)
                });
                let [share, least] = percents_apart([miss.figure, limit.value]);
                format!("{own} is {share} of the speed of {reference}; its {} is {least} {origin}", key.name())
            }
            Rule::Bound { stat, .. } => {
                let slowest = self.table.typical(index).filter(|_| key != LimitKey::Target);
                let slowest = slowest.map(|figure| self.table.transfer(index).rate(figure));
                let slowest = slowest
                    .map_or(String::new(), |rate| format!("; the slowest is {name}, at {}", Unit::GbPerS.show(rate)));
                let (count, side) =
                    (counted(check.members.len(), "transfer"), if key == LimitKey::Max { "over" } else { "under" });
                format!("the {stat} of {count}, {figure}, is {side} its {} of {expected} {origin}{slowest}", key.name())
            }
        }
    }
}
