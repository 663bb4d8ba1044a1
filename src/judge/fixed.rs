//! Limits that need no baseline: `min`, `max`, `latency_max`, `wall_min` and `siblings`.

use std::sync::Arc;

use super::evidence::{Evidence, View, describe};
use super::peers::{FEWEST_SIBLINGS, Peers};
use super::waivers::{Waivers, waived_by};
use crate::model::cause::{Basis, Shortfall};
use crate::model::limits::{Limit, Limits};
use crate::model::location::Location;
use crate::model::machine::Machine;
use crate::model::options::Options;
use crate::model::results::{Judgement, Results, RunResult, Verdict};
use crate::model::transfer::Transfer;
use crate::model::units::{Unit, gb_per_s, percent};
use crate::model::{counted, joined};

/// Equal for transfers that should be equally fast on healthy hardware.
pub fn likeness(transfer: &Transfer, options: &Options, machine: &Machine) -> String {
    let routes = transfer.routes().map(|route| {
        let letters = |side: &[Location]| side.iter().map(|location| location.kind.letter()).collect::<String>();
        format!("{}>{}>{}", letters(&route.srcs), route.exe.kind.letter(), letters(&route.dsts))
    });
    let Transfer { bytes, subexecs, probe, .. } = transfer;
    format!(
        "{} {} {bytes} {subexecs} {probe:?} {}",
        machine.class(transfer).name(),
        joined(routes, " "),
        options.bearing_on(transfer)
    )
}

/// `(suite.toml:12; AMD's acceptance guide)`
pub fn provenance(limit: &Limit, source: Option<&Arc<str>>) -> String {
    format!("({})", joined([&limit.at].into_iter().chain(source), "; "))
}

struct Miss {
    reason: String,
    is_waived: bool,
    shortfall: Option<Shortfall>,
}

pub struct Fixed<'a> {
    machine: &'a Machine,
    waivers: &'a Waivers<'a>,
    peers: Peers<'a>,
}

impl<'a> Fixed<'a> {
    pub fn new(results: &'a Results, evidence: &[Result<Evidence, Box<Judgement>>], waivers: &'a Waivers<'a>) -> Self {
        let figures = results.runs.iter().zip(evidence).flat_map(|(result, evidence)| {
            let figures = evidence.iter().flat_map(|evidence| &evidence.regular.figures);
            result.transfers().zip(figures).map(move |(transfer, figure)| (result, transfer, *figure))
        });
        Self { machine: &results.machine, waivers, peers: Peers::new(&results.machine, figures) }
    }

    /// The verdict, the figures that it rests on, and whether anything bound them.
    pub fn judge<'e>(&self, result: &'a RunResult, evidence: &'e Evidence) -> (Judgement, &'e View, bool) {
        let is_met = |misses: &[Miss]| misses.iter().all(|miss| miss.is_waived);
        let (mut judgement, mut shown, first) =
            (Judgement::passed(), &evidence.regular, self.misses(result, &evidence.regular, true));
        let rescue = evidence.retries.iter().find(|retry| !is_met(&first) && is_met(&self.misses(result, retry, true)));
        if let Some(retry) = rescue {
            shown = retry;
            judgement.add(
                Verdict::Flaky,
                format!("it met its limits only on a retry, in attempt {}", retry.first_attempt()),
            );
        }
        if is_met(&first) {
            let lapses = evidence.singles.iter().filter_map(|single| {
                Some((single, self.misses(result, single, false).into_iter().find(|miss| !miss.is_waived)?))
            });
            for (single, miss) in lapses {
                judgement.add(
                    Verdict::Flaky,
                    format!(
                        "the attempts together met its limits, but not attempt {}: {}",
                        single.first_attempt(),
                        miss.reason
                    ),
                );
            }
        }
        for Miss { reason, is_waived, shortfall } in first {
            match (is_waived, rescue) {
                (true, _) => judgement.add(Verdict::Waived, reason),
                (false, Some(_)) => judgement.add(Verdict::Flaky, format!("at first, {reason}")),
                (false, None) => {
                    judgement.add(Verdict::Fail, reason);
                    judgement.slow.extend(shortfall);
                }
            }
        }
        if judgement.verdict == Verdict::Fail && !evidence.retries.is_empty() {
            judgement.notes.push(format!("{} missed too", counted(evidence.retries.len(), "further attempt")));
        }
        for (position, (transfer, &figure)) in result.transfers().zip(&shown.figures).enumerate() {
            let (limits, unit) = (&transfer.expect, transfer.unit());
            let Some(target) =
                limits.target.as_ref().filter(|target| unit == Unit::GbPerS && is_under(figure, target.value))
            else {
                continue;
            };
            if judgement.slow.iter().all(|slow| slow.transfer != position)
                && self.waivers.covering(&[&result.run.id], transfer, figure).is_none()
            {
                judgement.below_target(format!(
                    "{}: {} is {} under its target of {} {}",
                    describe(transfer, self.machine),
                    unit.show(figure),
                    percent(1.0 - figure / target.value),
                    unit.show(target.value),
                    provenance(target, limits.source.as_ref())
                ));
            }
        }
        let mut is_bound = false;
        for transfer in result.transfers() {
            let Limits { min, target, max, wall_min, latency_max, siblings, counterparts, unlimited, .. } =
                &*transfer.expect;
            let has_siblings = self.siblings(result, transfer).is_some();
            is_bound |= *unlimited
                || has_siblings
                || [min, target, max, wall_min, latency_max].iter().any(|limit| limit.is_some());
            is_bound |= counterparts.is_some() && self.peers.counterpart(result, transfer).is_some();
            let note =
                format!("`siblings` binds nothing where fewer than {FEWEST_SIBLINGS} transfers of the test are alike");
            if siblings.is_some() && !has_siblings && !judgement.notes.contains(&note) {
                judgement.notes.push(note);
            }
        }
        (judgement, shown, is_bound)
    }

    fn siblings<'t>(&self, result: &'a RunResult, transfer: &'t Transfer) -> Option<(&'t Limit, f64, usize)> {
        let limit = transfer.expect.siblings.as_ref()?;
        self.peers.siblings(result, transfer).map(|(median, count)| (limit, median, count))
    }

    fn misses(&self, result: &'a RunResult, view: &View, with_siblings: bool) -> Vec<Miss> {
        let mut misses = Vec::new();
        for (position, (transfer, &figure)) in result.transfers().zip(&view.figures).enumerate() {
            let (limits, unit) = (&*transfer.expect, transfer.unit());
            let (floor, ceiling, ceiling_key) = match unit {
                Unit::GbPerS => (limits.min.as_ref(), limits.max.as_ref(), "max"),
                Unit::Microseconds => (None, limits.latency_max.as_ref(), "latency_max"),
            };
            // `short_of` is absent where the transfer is too fast.
            let mut miss = |how: String, origin: String, short_of: Option<(f64, Basis)>| {
                let excuse = short_of.map(|_| self.waivers.excuse(&result.run.id, transfer, figure));
                let (is_waived, excuse) = excuse.unwrap_or_default();
                let reason =
                    format!("{}: {} is {how} {origin}{excuse}", describe(transfer, self.machine), unit.show(figure));
                let shortfall =
                    short_of.map(|(expected, basis)| Shortfall { transfer: position, figure, expected, basis });
                misses.push(Miss { reason, is_waived, shortfall });
            };
            if let Some(min) = floor.filter(|min| is_under(figure, min.value)) {
                let how = format!("{} under its min of {}", percent(1.0 - figure / min.value), unit.show(min.value));
                // Beside a target, the source is the target's.
                let source = limits.source.as_ref().filter(|_| limits.target.is_none());
                miss(how, provenance(min, source), Some((min.value, Basis::Limit)));
            }
            if let Some(limit) = limits.counterparts.as_ref().filter(|_| with_siblings && unit == Unit::GbPerS)
                && let Some((best, other)) = self.peers.counterpart(result, transfer)
                && is_under(figure / best, 1.0 - limit.value)
            {
                let (drop, allowed) = (percent(1.0 - figure / best), percent(limit.value));
                let how = format!(
                    "{drop} slower than the {} of its counterpart {}; {allowed} is allowed",
                    unit.show(best),
                    other.name()
                );
                miss(how, provenance(limit, None), Some((best, Basis::Counterpart)));
            }
            if let Some(max) = ceiling.filter(|max| is_under(max.value, figure)) {
                let how = format!("over its {ceiling_key} of {}", unit.show(max.value));
                let short_of = (unit == Unit::Microseconds).then_some((max.value, Basis::Limit));
                miss(how, provenance(max, limits.source.as_ref()), short_of);
            }
            if let Some((limit, median, count)) = self.siblings(result, transfer).filter(|_| with_siblings) {
                let speed = unit.speed(figure) / unit.speed(median);
                if is_under(speed, 1.0 - limit.value) {
                    let (drop, typical, allowed) = (percent(1.0 - speed), unit.show(median), percent(limit.value));
                    let how = format!("{drop} slower than the {typical} of its {count} siblings; {allowed} is allowed");
                    // Beside a bound, the source is the bound's.
                    let source = limits.source.as_ref().filter(|_| floor.or(ceiling).is_none());
                    miss(how, provenance(limit, source), Some((median, Basis::Siblings)));
                }
            }
        }
        misses.extend(self.wall_miss(result, view));
        misses
    }

    fn wall_miss(&self, result: &RunResult, view: &View) -> Option<Miss> {
        let limits = &result.transfers().next()?.expect;
        let min = limits.wall_min.as_ref().filter(|min| is_under(view.wall(), min.value))?;
        let timed = result.transfers().zip(&view.figures).zip(&view.durations_ms);
        let timed: Vec<_> = timed
            .map(|((transfer, figure), ms)| {
                (transfer, *ms, self.waivers.covering(&[&result.run.id], transfer, *figure))
            })
            .collect();
        let (position, (slowest, longest_ms, waiver)) =
            timed.iter().enumerate().max_by(|(_, a), (_, b)| a.1.total_cmp(&b.1))?;
        // Would the span have been short enough, had the waived links ended with the others?
        let others_ms = timed.iter().filter(|(.., waiver)| waiver.is_none()).map(|(_, ms, _)| *ms).reduce(f64::max);
        let waiver = waiver.filter(|_| {
            others_ms
                .is_none_or(|others| !is_under(gb_per_s(view.bytes, view.wall_ms - longest_ms + others), min.value))
        });
        let [wall, floor] = [view.wall(), min.value].map(|rate| Unit::GbPerS.show(rate));
        let reason = format!(
            "{wall} over the wall clock is under its wall_min of {floor} {}; the longest transfer is {}{}",
            provenance(min, limits.source.as_ref()),
            describe(slowest, self.machine),
            waiver.map_or(String::new(), waived_by),
        );
        let shortfall =
            Shortfall { transfer: position, figure: view.wall(), expected: min.value, basis: Basis::WallLimit };
        Some(Miss { reason, is_waived: waiver.is_some(), shortfall: Some(shortfall) })
    }
}

/// A figure that equals its limit meets it, although the way through milliseconds may have cost it a last digit.
pub fn is_under(figure: f64, limit: f64) -> bool {
    figure < limit * (1.0 - 1e-12)
}
