//! Sorts a test's transfers into the groups of a check.

use std::collections::HashMap;
use std::sync::Arc;

use minijinja::Value;

use crate::diagnostic::{Diagnostic, Span};
use crate::model::case::{Axes, Origin, Run, id_with_axes};
use crate::model::check::{Check, Member, Rule};
use crate::model::joined;
use crate::model::limits::Limit;
use crate::model::machine::Machine;
use crate::model::transfer::{Route, Transfer};
use crate::model::units::Unit;
use crate::scenario::{CheckRule, CheckSpec, Field, Scope};

/// The `src`, `dst` and `exe` of a transfer, in the order of `CheckSpec::TRANSFER_NAMES`.
fn transfer_labels(Transfer { route, .. }: &Transfer, machine: &Machine) -> [String; 3] {
    let Route { srcs, exe, dsts } = route;
    [joined(machine.ends(route, srcs), ""), joined(machine.ends(route, dsts), ""), exe.to_string()]
}

fn rule(spec: &CheckSpec, scope: &Scope) -> Result<Rule, Diagnostic> {
    let limit = |value: f64, span: &Span| Limit { value, at: span.place().into() };
    let bound = |field: &Option<Box<Field<Option<f64>>>>| match field {
        Some(field) => Ok::<_, Diagnostic>(field.get(scope)?.map(|value| limit(value, &field.span))),
        None => Ok(None),
    };
    Ok(match &spec.rule {
        CheckRule::Bound { stat, min, target, max } => {
            Rule::Bound { stat: *stat, min: bound(min)?, target: bound(target)?, max: bound(max)? }
        }
        CheckRule::Dip { along, max_dip } => {
            Rule::Dip { along: along.clone(), max_dip: limit(max_dip.get(scope)?, &max_dip.span) }
        }
    })
}

pub fn plan(
    spec: &CheckSpec,
    runs: &[(Run, Scope)],
    origin: &Arc<Origin>,
    machine: &Machine,
) -> Result<Vec<Check>, Diagnostic> {
    let names = CheckSpec::TRANSFER_NAMES.map(Arc::<str>::from);
    let mut checks: Vec<Check> = Vec::new();
    let mut group_of: HashMap<Axes, usize> = HashMap::new();
    let mut curve_of: HashMap<(usize, Axes, usize), usize> = HashMap::new();
    for (run, run_scope) in runs {
        for (position, transfer) in
            run.transfers.iter().enumerate().filter(|(_, transfer)| transfer.unit() == Unit::GbPerS)
        {
            let labels: Axes = names.iter().cloned().zip(transfer_labels(transfer, machine)).collect();
            // In a template, an axis called `src` stays that axis.
            let unshadowed = labels.iter().filter(|(name, _)| !run.axes.iter().any(|(axis, _)| axis == name));
            let scope = unshadowed.fold(run_scope.clone(), |scope, (name, label)| scope.with(name, Value::from(label)));
            if !spec.filter.as_ref().map_or(Ok(true), |filter| filter.holds(&scope))? {
                continue;
            }
            let key: Axes = spec
                .by
                .iter()
                .filter_map(|by| labels.iter().chain(&run.axes).find(|(name, _)| name == by))
                .cloned()
                .collect();
            let group = *group_of.entry(key.clone()).or_insert(checks.len());
            if group == checks.len() {
                let id = id_with_axes(format!("{}/{}", origin.id(), spec.name), &key);
                let source = spec.source.as_ref().map(|source| source.get(&scope)).transpose()?;
                let source = source.filter(|source| !source.is_empty());
                checks.push(Check { id, test: origin.clone(), rule: rule(spec, &scope)?, source, members: Vec::new() });
            }
            let curve = match &spec.rule {
                CheckRule::Bound { .. } => 0,
                CheckRule::Dip { along, .. } => {
                    let other_axes = run.axes.iter().filter(|(axis, _)| **axis != **along).cloned().collect();
                    let next = curve_of.len();
                    *curve_of.entry((group, other_axes, position)).or_insert(next)
                }
            };
            checks[group].members.push(Member { run: run.id.clone(), transfer: position, curve });
        }
    }
    if checks.is_empty() {
        let remedy = "loosen its `where`; `src`, `dst` and `exe` are text such as 'G0', unless an axis has that name";
        return Err(Diagnostic::new("this check matches no transfer with a rate", remedy).at(&spec.span));
    }
    if curve_of.len() == checks.iter().map(|check| check.members.len()).sum::<usize>() {
        let remedy = "sweep two values or more on that axis, and keep it out of `by` and of the other axes";
        return Err(
            Diagnostic::new("every curve of this check has a single point, so it cannot fail", remedy).at(&spec.span)
        );
    }
    checks.retain(|check| !matches!(check.rule, Rule::Bound { min: None, target: None, max: None, .. }));
    Ok(checks)
}
