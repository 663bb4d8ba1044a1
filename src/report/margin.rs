//! Margins in words, and the cases that passed most narrowly.

use itertools::Itertools;

use super::explain::amounts::{change, figures_apart, percent_above_zero, percents_apart};
use super::results::{Case, Detail, Results};
use crate::model::limits::Statistic;
use crate::model::margin::{FigureKind, LimitKey, Margin};
use crate::model::transfer::Transfer;
use crate::model::units::Unit;
use crate::model::verdict::Gate;

/// The green cases that meet their limits, each with the margin to its nearest one. The narrowest comes first.
pub fn nearest_to_limit(results: &Results) -> Vec<(Case<'_>, Margin)> {
    let margins = results.cases().filter_map(|case| Some((case, case.judgement.margin?)));
    // A waived or noisy case can be green beyond its limit.
    let margins = margins.filter(|(case, margin)| case.judgement.gate == Gate::Green && !margin.is_missed());
    margins.sorted_by(|a, b| a.1.room.total_cmp(&b.1.room)).collect()
}

/// What kind of figure it is, unless it is a plain median.
pub fn figure_kind(margin: Option<Margin>, transfer: &Transfer) -> Option<&'static str> {
    match (margin.and_then(|margin| margin.figure_kind), transfer.expect.statistic) {
        (Some(FigureKind::FastestTenth), _) => Some("fastest tenth"),
        (Some(FigureKind::MissedRounds), _) => Some("rounds that missed"),
        (Some(FigureKind::SlowestSegment), _) => Some("slowest segment"),
        (Some(FigureKind::SlowestAttempt), _) => Some("slowest attempt"),
        _ if margin.is_some_and(|margin| margin.key == LimitKey::WallMin) => Some("wall clock"),
        (Some(FigureKind::Median), _) | (None, Statistic::Median) => None,
        (None, Statistic::Mean) => Some("mean"),
        (None, Statistic::P99) => Some("p99"),
    }
}

/// `48.00 GB/s (fastest tenth)`
pub fn with_kind(figure: String, kind: Option<&str>) -> String {
    kind.map_or(figure.clone(), |kind| format!("{figure} ({kind})"))
}

/// The key that sets the limit.
pub fn rule(margin: &Margin) -> &'static str {
    if margin.family_drop.is_some() { "max_regression of its family" } else { margin.key.name() }
}

/// `24.00 GB/s (fastest tenth); limit 45.60 GB/s (max_regression)`. `shown` turns a figure into one of `unit`.
pub fn beside_its_limit(margin: Margin, transfer: &Transfer, unit: Unit, shown: impl Fn(f64) -> f64) -> String {
    let [figure, limit] = figures_apart(unit, [margin.figure, margin.limit].map(shown));
    format!("{}; limit {limit} ({})", with_kind(figure, figure_kind(Some(margin), transfer)), rule(&margin))
}

/// `48.20 GB/s is 3.1% above its min of 46.75 GB/s`
pub fn in_words(case: &Case<'_>, margin: &Margin) -> String {
    let measured = match (case.detail, margin.transfer) {
        (Detail::Run(result), Some(position)) => Some(&result.run.transfers[position]),
        _ => None,
    };
    let unit = measured.map_or(Unit::GbPerS, |measured| measured.transfer.unit());
    let [figure, limit] = figures_apart(unit, [margin.figure, margin.limit]);
    let kind = margin.figure_kind.and(measured).and_then(|measured| figure_kind(Some(*margin), &measured.transfer));
    let figure = with_kind(figure, kind);
    let is_paired = measured.and_then(|measured| measured.against).is_some_and(|against| against.is == margin.figure);
    let side = if margin.figure < margin.limit { "below" } else { "above" };
    let whose = match margin.key {
        LimitKey::MaxDip => {
            let [dip, allowed] = percents_apart([margin.figure, margin.limit]);
            return format!("it dips by {dip}, and {allowed} is allowed");
        }
        LimitKey::MinShare => {
            let [share, least] = percents_apart([margin.figure, margin.limit]);
            return format!("it reaches a share of {share}, and {least} is needed");
        }
        LimitKey::Siblings => format!("the {limit} that its siblings allow"),
        LimitKey::Counterparts => format!("the {limit} that its counterpart allows"),
        LimitKey::MaxRegression if is_paired => match margin.family_drop.and_then(|drop| change(unit, drop)) {
            Some(change) => format!("the {limit} that the reference allows, with its family {change}"),
            None => format!("the {limit} that the reference allows"),
        },
        LimitKey::MaxRegression => format!("the {limit} that the baseline allows"),
        key => format!("its {} of {limit}", key.name()),
    };
    if margin.figure >= 2.0 * margin.limit {
        return format!("{figure} is {:.1} times {whose}", margin.figure / margin.limit);
    }
    format!("{figure} is {} {side} {whose}", percent_above_zero(margin.room.abs()))
}
