//! The table of cases in a run's page.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::html::{Plot, Row, TableCell, thinned};
use super::results::{Case, Detail, Measured, Results, RunResult};
use super::wording::{reasons_and_notes, short, slowest, time_held, together};
use crate::diagnostic::printable;
use crate::model::attempt::FaultKind;
use crate::model::case::Unmet;
use crate::model::check::{Check, Rule};
use crate::model::link::Link;
use crate::model::machine::Machine;
use crate::model::margin::{LimitKey, Margin};
use crate::model::units::{Unit, percent};
use crate::model::verdict::{Basis, Gate, Verdict};

/// Beyond these, a page would be slow to open. Red ones come first, and `results.json` has all.
pub const MOST_CASES: usize = 50_000;
/// Of a case, beside those that a chart links to.
const MOST_PLOTS: usize = 16;
const MOST_SAMPLES: usize = 40;

const COLUMNS: [&str; 4] = ["Measured", "Limit", "Margin", "Rule missed"];

/// The transfers that a chart links to, each as its case and its position there.
pub type Charted<'a> = HashSet<(&'a str, usize)>;

struct RowMaker<'a> {
    machine: &'a Machine,
    runs: HashMap<&'a str, &'a RunResult>,
    causes: HashMap<&'a str, Vec<usize>>,
    charted: &'a Charted<'a>,
    columns: usize,
}

pub fn columns(results: &Results) -> Vec<String> {
    let change = results.has_comparisons().then(|| format!("Against the {}", results.compared_with()));
    COLUMNS.map(str::to_owned).into_iter().chain(change).collect()
}

/// The gravest first.
pub fn rows(results: &Results, charted: &Charted<'_>) -> Vec<Row> {
    let causes =
        results.causes.iter().zip(1..).flat_map(|(cause, number)| cause.cases.iter().map(move |id| (&**id, number)));
    let table = RowMaker {
        machine: &results.header.machine,
        runs: results.runs.iter().map(|result| (result.run.id.as_str(), result)).collect(),
        causes: causes.into_group_map(),
        charted,
        columns: columns(results).len(),
    };
    let gravity = |Case { judgement, .. }: &Case<'_>| (judgement.gate, judgement.verdict, judgement.marks.len());
    results.cases().sorted_by_key(|case| Reverse(gravity(case))).take(MOST_CASES).map(|case| table.row(&case)).collect()
}

/// The transfer that is nearest to a limit, or else the slowest.
fn leading_transfer(result: &RunResult) -> Option<&Measured> {
    let nearest = result.judgement.margin.and_then(|margin| result.run.transfers.get(margin.transfer?));
    nearest.or_else(|| slowest(result))
}

fn margin_cells(Margin { key, figure, limit, room, .. }: Margin, unit: Unit) -> [TableCell; 3] {
    let [shown_figure, shown_limit] = match key {
        LimitKey::MaxDip => [format!("{} dip", percent(figure)), percent(limit)],
        LimitKey::MinShare => [percent(figure), percent(limit)],
        _ => [unit.show(figure), short(limit).to_string()],
    };
    [
        TableCell::number(shown_figure, figure),
        TableCell::number(format!("{shown_limit} ({})", key.name()), limit),
        TableCell::number(format!("{:+.1}%", room * 100.0), room),
    ]
}

/// The figure, its nearest limit and the margin between them.
fn figure_cells(case: &Case<'_>) -> [TableCell; 3] {
    let figure = match case.detail {
        Detail::Run(result) => {
            leading_transfer(result).and_then(|leader| Some((leader.figure()?, leader.transfer.unit())))
        }
        Detail::Check(result) if !matches!(result.check.rule, Rule::Bound { .. }) => None,
        Detail::Check(result) => result.value.map(|value| (value, Unit::GbPerS)),
    };
    match (case.judgement.margin, figure) {
        (Some(margin), Some((_, unit))) if margin.transfer.is_some() => margin_cells(margin, unit),
        (Some(margin), _) => margin_cells(margin, Unit::GbPerS),
        (None, Some((figure, unit))) => {
            [TableCell::number(unit.show(figure), figure), Default::default(), Default::default()]
        }
        (None, None) => Default::default(),
    }
}

fn rules_missed(case: &Case<'_>) -> TableCell {
    let mut rules = case.judgement.missed.iter().map(|key| key.name()).collect_vec();
    if let Detail::Run(result) = case.detail {
        let has_fault =
            |kind| result.attempts.iter().flat_map(|attempt| &attempt.fault).any(|fault| fault.kind == kind);
        rules.extend(has_fault(FaultKind::Corrupt).then_some("corrupt data"));
        rules.extend(has_fault(FaultKind::Uncorrected).then_some("uncorrected error"));
        rules.extend(has_fault(FaultKind::Leaked).then_some("leak"));
        for (basis, rule) in [(Basis::Opening, "fade"), (Basis::Usual, "dips")] {
            rules.extend(case.judgement.slow.iter().any(|slow| slow.basis == basis).then_some(rule));
        }
        rules.extend(matches!(result.run.unmet, Some(Unmet::Require(_))).then_some("require"));
    }
    TableCell::text(rules.join(", "))
}

/// Of the transfer that lost the most. Ascending order puts the largest loss first.
fn baseline_cell(case: &Case<'_>) -> TableCell {
    let Detail::Run(result) = case.detail else { return TableCell::default() };
    let compared =
        result.run.transfers.iter().filter_map(|measured| Some((measured.comparison()?, measured.transfer.unit())));
    let Some((worst, unit)) = compared.max_by(|a, b| a.0.drop.total_cmp(&b.0.drop)) else {
        return TableCell::default();
    };
    let change = worst.is / worst.was - 1.0;
    let (size, is_higher) = (percent(change.abs()), change > 0.0);
    let words = match unit {
        _ if size == percent(0.0) => "no change".to_owned(),
        Unit::GbPerS => format!("{size} {}", if is_higher { "faster" } else { "slower" }),
        Unit::Microseconds => format!("latency {} {size}", if is_higher { "rose" } else { "fell" }),
    };
    TableCell::number(words, -worst.drop)
}

fn lines(case: &Case<'_>) -> Vec<String> {
    let mut lines = reasons_and_notes(case.judgement);
    let source = match case.detail {
        Detail::Check(result) => result.check.source.as_ref(),
        Detail::Run(result) => {
            lines.extend(together(result).into_iter().chain(leading_transfer(result).and_then(time_held)));
            leading_transfer(result).and_then(|measured| measured.transfer.expect.source.as_ref())
        }
    };
    lines.extend(source.map(|source| format!("the limit comes from: {source}")));
    lines
}

/// What a transfer is judged against.
fn plot_marks(result: &RunResult, position: usize) -> Vec<(&'static str, f32)> {
    let measured = &result.run.transfers[position];
    let limits = &measured.transfer.expect;
    let fixed = [
        (LimitKey::Min, &limits.min),
        (LimitKey::Target, &limits.target),
        (LimitKey::Max, &limits.max),
        (LimitKey::LatencyMax, &limits.latency_max),
    ];
    let fixed = fixed.into_iter().filter_map(|(key, limit)| Some((key.name(), limit.as_ref()?.value)));
    // The other limits follow from other figures, and only the nearest of them is known.
    let is_relative = |key| matches!(key, LimitKey::Siblings | LimitKey::Counterparts | LimitKey::MaxRegression);
    let nearest = result.judgement.margin.filter(|margin| margin.transfer == Some(position) && is_relative(margin.key));
    let marks = fixed
        .chain(nearest.map(|margin| ("limit", margin.limit)))
        .chain(measured.baseline.map(|comparison| ("baseline", comparison.was)))
        .chain(measured.against.map(|comparison| ("reference", comparison.was)));
    marks.map(|(name, value)| (name, value as f32)).filter(|(_, value)| value.is_finite()).collect()
}

fn link_names(links: impl IntoIterator<Item = Link>) -> Vec<String> {
    links.into_iter().unique().map(|link| link.to_string()).collect()
}

impl RowMaker<'_> {
    fn row(&self, case: &Case<'_>) -> Row {
        let mut row = Row {
            id: printable(case.id),
            verdict: case.judgement.verdict.name(),
            red: case.judgement.gate != Gate::Green,
            marks: case.judgement.marks.iter().map(ToString::to_string).collect(),
            cells: figure_cells(case)
                .into_iter()
                .chain([rules_missed(case), baseline_cell(case)])
                .take(self.columns)
                .collect(),
            causes: self.causes.get(case.id).cloned().unwrap_or_default(),
            lines: lines(case).iter().map(|line| printable(line)).collect(),
            rerun: case.judgement.rerun.as_deref().map(printable),
            ..Row::default()
        };
        match case.detail {
            // A cause does not count a check that passed among the cases through its link, so neither does the filter.
            Detail::Check(result) if result.judgement.verdict <= Verdict::Pass => row.links = Some(Vec::new()),
            Detail::Check(result) => row.links = Some(link_names(self.links_of_check(&result.check))),
            Detail::Run(result) => {
                let transfers = &result.run.transfers;
                row.links =
                    Some(link_names(transfers.iter().flat_map(|measured| self.machine.links(&measured.transfer))));
                row.plots = self.plots(result);
                let rest = transfers.iter().filter(|measured| measured.figure().is_some()).count() - row.plots.len();
                row.lines
                    .extend((rest > 0).then(|| format!("the samples of {rest} more transfers are in results.json")));
            }
        }
        row
    }

    fn links_of_check(&self, check: &Check) -> impl Iterator<Item = Link> {
        let members =
            check.members.iter().filter_map(|member| self.runs.get(&*member.run)?.run.transfers.get(member.transfer));
        members.flat_map(|measured| self.machine.links(&measured.transfer))
    }

    /// The red transfers first, then the one nearest to a limit, and then the slowest.
    fn plots(&self, result: &RunResult) -> Vec<Plot> {
        let red: HashSet<usize> = result.judgement.slow.iter().map(|shortfall| shortfall.transfer).collect();
        let nearest = result.judgement.margin.and_then(|margin| margin.transfer);
        let is_charted = |position| self.charted.contains(&(result.run.id.as_str(), position));
        let speeds = result.run.transfers.iter().enumerate().filter_map(|(at, measured)| Some((at, measured.speed()?)));
        let positions = speeds.sorted_by(|a, b| a.1.total_cmp(&b.1)).map(|(position, _)| position);
        let ranked = positions.sorted_by_key(|position| (!red.contains(position), nearest != Some(*position)));
        let kept = ranked.enumerate().filter(|(rank, position)| *rank < MOST_PLOTS || is_charted(*position));
        let plots = kept.map(|(_, position)| {
            let Measured { transfer, samples_ms, .. } = &result.run.transfers[position];
            Plot {
                name: printable(&transfer.name()),
                number: position,
                unit: transfer.unit().symbol(),
                values: thinned(samples_ms.iter().map(|ms| transfer.figure(*ms)).collect(), MOST_SAMPLES),
                marks: plot_marks(result, position),
                links: link_names(self.machine.links(transfer)),
                red: red.contains(&position),
            }
        });
        plots.filter(|plot| !plot.values.is_empty()).collect()
    }
}
