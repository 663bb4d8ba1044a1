//! The table of cases in a run's page.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::explain::amounts::{percents_apart, signed_percent};
use super::html::{Plot, Row, TableCell, thinned};
use super::margin::{figure_kind, rule, with_kind};
use super::results::{Case, Detail, Measured, Results, RunResult};
use super::standing::Standings;
use super::wording::{check_figures, figure_and_limit, leading, reasons_and_notes, time_held, together};
use crate::diagnostic::printable;
use crate::model::attempt::FaultKind;
use crate::model::case::Unmet;
use crate::model::check::Check;
use crate::model::link::Link;
use crate::model::machine::Machine;
use crate::model::margin::{LimitKey, Margin};
use crate::model::transfer::Transfer;
use crate::model::units::{Unit, percent};
use crate::model::verdict::{Gate, Verdict};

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
    standings: Standings<'a>,
    causes: HashMap<&'a str, Vec<String>>,
    charted: &'a Charted<'a>,
    columns: usize,
}

pub fn columns(results: &Results) -> Vec<String> {
    let change = results.has_comparisons().then(|| format!("Against the {}", results.compared_with()));
    COLUMNS.map(str::to_owned).into_iter().chain(change).collect()
}

/// The gravest first.
pub fn rows(results: &Results, charted: &Charted<'_>) -> Vec<Row> {
    let causes = results
        .causes
        .iter()
        .zip(1..)
        .flat_map(|(cause, number)| cause.cases.iter().map(move |id| (&**id, number.to_string())));
    let table = RowMaker {
        machine: &results.header.machine,
        runs: results.runs.iter().map(|result| (result.run.id.as_str(), result)).collect(),
        standings: Standings::of(results),
        causes: causes.into_group_map(),
        charted,
        columns: columns(results).len(),
    };
    let gravity = |Case { judgement, .. }: &Case<'_>| (judgement.gate, judgement.verdict, judgement.marks.len());
    results.cases().sorted_by_key(|case| Reverse(gravity(case))).take(MOST_CASES).map(|case| table.row(&case)).collect()
}

fn margin_cells(margin @ Margin { key, figure, limit, room, .. }: Margin, leader: Option<&Transfer>) -> [TableCell; 3] {
    let unit = leader.filter(|_| margin.transfer.is_some()).map_or(Unit::GbPerS, Transfer::unit);
    let [shown_figure, shown_limit] = match (key, percents_apart([figure, limit])) {
        (LimitKey::MaxDip, [dip, most]) => [format!("{dip} dip"), most],
        (LimitKey::MinShare | LimitKey::TargetShare, shares) => shares,
        _ => figure_and_limit(unit, figure, limit),
    };
    let kind = leader.and_then(|transfer| figure_kind(Some(margin), transfer));
    [
        TableCell::number(with_kind(shown_figure, kind), figure),
        TableCell::number(format!("{shown_limit} ({})", rule(&margin)), limit),
        TableCell::number(signed_percent(room), room),
    ]
}

/// The figure, the limit that decided and the margin between them.
fn figure_cells(case: &Case<'_>) -> [TableCell; 3] {
    let leader = if let Detail::Run(result) = case.detail { leading(result) } else { None };
    if let Some(margin) = case.judgement.margin {
        return margin_cells(margin, leader.map(|leader| &leader.transfer));
    }
    let figure = match (case.detail, leader) {
        (Detail::Check(result), _) => {
            check_figures(result).zip(result.value).map(|([text, _], value)| TableCell::number(text, value))
        }
        (_, Some(Measured { spoiled: Some(spoiled), .. })) => Some(TableCell::text(spoiled.name().to_owned())),
        (_, leader) => leader.and_then(|leader @ Measured { transfer, .. }| {
            let figure = leader.figure()?;
            Some(TableCell::number(with_kind(transfer.unit().show(figure), figure_kind(None, transfer)), figure))
        }),
    };
    [figure.unwrap_or_default(), TableCell::default(), TableCell::default()]
}

fn rules_missed(case: &Case<'_>) -> TableCell {
    let mut rules = case.judgement.missed.iter().map(|key| key.name()).collect_vec();
    if let Detail::Run(result) = case.detail {
        let has_fault =
            |kind| result.attempts.iter().flat_map(|attempt| &attempt.fault).any(|fault| fault.kind == kind);
        rules.extend(has_fault(FaultKind::Corrupt).then_some("corrupt data"));
        rules.extend(has_fault(FaultKind::Uncorrected).then_some("uncorrected error"));
        rules.extend(has_fault(FaultKind::Leaked).then_some("leak"));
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
            lines.extend(together(result).into_iter().chain(leading(result).and_then(time_held)));
            leading(result).and_then(|measured| measured.transfer.expect.source.as_ref())
        }
    };
    lines.extend(source.map(|source| format!("the limit comes from: {source}")));
    lines
}

/// What a transfer is judged against. Its baseline and its reference go by the statistic of its own figure.
fn plot_marks(measured: &Measured, margin: Option<Margin>) -> Vec<(&'static str, f32)> {
    let limits = &measured.transfer.expect;
    let fixed = [
        (LimitKey::Min, &limits.min),
        (LimitKey::Target, &limits.target),
        (LimitKey::Max, &limits.max),
        (LimitKey::LatencyMax, &limits.latency_max),
    ];
    let fixed = fixed.into_iter().filter_map(|(key, limit)| Some((key.name(), limit.as_ref()?.value)));
    let others = [("baseline", measured.baseline), ("reference", measured.against)].into_iter();
    let others = others.filter_map(|(name, comparison)| Some((name, comparison?.was_beside(margin))));
    let marks = margin.map(|margin| (margin.key.name(), margin.limit)).into_iter().chain(fixed).chain(others);
    marks
        .unique_by(|(name, _)| *name)
        .map(|(name, value)| (name, value as f32))
        .filter(|(_, at)| at.is_finite())
        .collect()
}

fn link_names(links: impl IntoIterator<Item = Link>) -> Vec<String> {
    links.into_iter().unique().map(|link| link.to_string()).collect()
}

impl RowMaker<'_> {
    fn row(&self, case: &Case<'_>) -> Row {
        let mut row = Row {
            id: printable(case.id),
            file: Some(printable(&case.test.path)),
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
        let nearest = result.judgement.margin.and_then(|margin| margin.transfer);
        let is_charted = |position| self.charted.contains(&(result.run.id.as_str(), position));
        let speeds = result.run.transfers.iter().enumerate().filter_map(|(at, measured)| Some((at, measured.speed()?)));
        let standings =
            speeds.sorted_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| (at, self.standings.get(result, at)));
        let ranked = standings.sorted_by_key(|(position, standing)| (!standing.is_red, nearest != Some(*position)));
        let kept = ranked.enumerate().filter(|(rank, (position, _))| *rank < MOST_PLOTS || is_charted(*position));
        let plots = kept.filter_map(|(_, (position, standing))| {
            let measured @ Measured { transfer, samples_ms, .. } = &result.run.transfers[position];
            // The rate over the wall clock is on another scale than the samples.
            let margin = standing.margin.filter(|margin| margin.transfer.is_some()).or(measured.margin);
            Some(Plot {
                name: printable(&transfer.name()),
                number: position,
                unit: transfer.unit().symbol(),
                figure: margin.map(|margin| margin.figure).or(measured.figure())? as f32,
                kind: figure_kind(margin, transfer),
                values: thinned(samples_ms.iter().map(|ms| transfer.figure(*ms)).collect(), MOST_SAMPLES),
                marks: plot_marks(measured, margin),
                links: link_names(self.machine.links(transfer)),
                red: standing.is_red,
            })
        });
        plots.filter(|plot| !plot.values.is_empty()).collect()
    }
}
