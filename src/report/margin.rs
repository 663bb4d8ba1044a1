//! The cases that passed most narrowly.

use itertools::Itertools;

use super::explain::amounts::{figures_apart, percent_above_zero, percents_apart};
use super::results::{Case, Detail, Results};
use crate::model::margin::{LimitKey, Margin};
use crate::model::units::Unit;
use crate::model::verdict::Gate;

/// The green cases that meet their limits, each with the margin to its nearest one. The narrowest comes first.
pub fn nearest_to_limit(results: &Results) -> Vec<(Case<'_>, Margin)> {
    let margins = results.cases().filter_map(|case| Some((case, case.judgement.margin?)));
    // A waived or noisy case can be green beyond its limit.
    let is_within = |margin: &Margin| margin.room > -1e-12;
    let margins = margins.filter(|(case, margin)| case.judgement.gate == Gate::Green && is_within(margin));
    margins.sorted_by(|a, b| a.1.room.total_cmp(&b.1.room)).collect()
}

/// `48.20 GB/s is 3.1% above its min of 46.75 GB/s`
pub fn in_words(case: &Case<'_>, margin: &Margin) -> String {
    let unit = match (case.detail, margin.transfer) {
        (Detail::Run(result), Some(position)) => result.run.transfers[position].transfer.unit(),
        _ => Unit::GbPerS,
    };
    let [figure, limit] = figures_apart(unit, [margin.figure, margin.limit]);
    let is_paired = matches!(case.detail, Detail::Run(result) if !result.reference_attempts.is_empty());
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
        LimitKey::MaxRegression if is_paired => format!("the {limit} that `max_regression` allows"),
        LimitKey::MaxRegression => format!("the {limit} that the baseline allows"),
        key => format!("its {} of {limit}", key.name()),
    };
    if margin.figure >= 2.0 * margin.limit {
        return format!("{figure} is {:.1} times {whose}", margin.figure / margin.limit);
    }
    format!("{figure} is {} {side} {whose}", percent_above_zero(margin.room.abs()))
}
