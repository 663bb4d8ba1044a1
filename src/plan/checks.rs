//! Sorts a test's transfers into the groups of a check.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use minijinja::Value;

use super::bounds::PlanSize;
use crate::diagnostic::Diagnostic;
use crate::model::case::{Axes, Origin, Run, id_with_axes};
use crate::model::check::{Check, Member, Rule};
use crate::model::joined;
use crate::model::limits::Limit;
use crate::model::machine::Machine;
use crate::model::transfer::Route;
use crate::scenario::{Bindings, CheckRule, CheckSpec, Condition, Field, is_cache_key, is_scalar};

/// The `src`, `dst` and `exe` of a transfer, in the order of `CheckSpec::TRANSFER_NAMES`.
fn transfer_labels(route: &Route, machine: &Machine) -> [String; 3] {
    let Route { srcs, exe, dsts } = route;
    [joined(machine.ends(route, srcs), ""), joined(machine.ends(route, dsts), ""), exe.to_string()]
}

fn rule(spec: &CheckSpec, scope: &Bindings) -> Result<Rule, Diagnostic> {
    let bound = |field: &Option<Box<Field<Option<f64>>>>| {
        let Some(field) = field else { return Ok::<_, Diagnostic>(None) };
        Ok(field.get(scope)?.map(|value| Limit { value, at: field.span.place().into() }))
    };
    Ok(match &spec.rule {
        CheckRule::Bound { stat, min, target, max } => {
            Rule::Bound { stat: *stat, min: bound(min)?, target: bound(target)?, max: bound(max)? }
        }
        CheckRule::Dip { along, max_dip } => Rule::Dip { along: along.clone(), max_dip: max_dip.limit(scope)? },
        CheckRule::Share { min_share, target_share, .. } => {
            Rule::Share { min_share: bound(min_share)?, target_share: bound(target_share)? }
        }
    })
}

/// A transfer that a check may take as a member.
struct Candidate<'a> {
    run: &'a Run,
    run_scope: &'a Bindings,
    position: usize,
    labels: Rc<[String; 3]>,
}

impl Candidate<'_> {
    fn own_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        CheckSpec::TRANSFER_NAMES.into_iter().zip(self.labels.iter().map(String::as_str))
    }

    /// What stands for `name` in the id of a group.
    fn label(&self, name: &str) -> &str {
        let of_run = self.run.axes.iter().map(|(axis, label)| (&**axis, label.as_str()));
        self.own_labels().chain(of_run).find(|(axis, _)| *axis == name).map_or("", |(_, label)| label)
    }

    fn axis(&self, name: &str) -> Option<&Value> {
        self.run_scope.axes().iter().find(|(axis, _)| **axis == *name).map(|(_, value)| value)
    }

    /// With those of its own labels that are wanted. In a template, an axis called `src` stays that axis.
    fn scope(&self, is_wanted: impl Fn(&str) -> bool) -> Bindings {
        let labels = self.own_labels().filter(|(name, _)| is_wanted(name) && self.axis(name).is_none());
        labels.fold(self.run_scope.clone(), |scope, (name, label)| scope.with(&name.into(), label.into()))
    }

    /// The values that a template sees under these names, if each `is_key`.
    fn key(&self, names: &[Arc<str>], is_key: fn(&Value) -> bool) -> Option<Vec<Value>> {
        let values = names.iter().map(|name| self.axis(name).cloned().unwrap_or_else(|| self.label(name).into()));
        values.map(|value| is_key(&value).then_some(value)).collect()
    }
}

/// The names that a `where` uses, and those of them that it pins to one value.
#[derive(PartialEq, Eq, Hash)]
struct FilterNames<'a> {
    used: &'a [Arc<str>],
    pinned: Vec<Arc<str>>,
}

/// By the values of the pinned names: the places of the candidates, in classes that agree on all used names.
type ClassIndex = HashMap<Vec<Value>, Vec<Vec<usize>>>;

/// Holds what all checks of a test have in common, so that each costs little more than its own members.
pub struct Grouper<'a> {
    origin: &'a Arc<Origin>,
    candidates: Vec<Candidate<'a>>,
    indexes: HashMap<FilterNames<'a>, ClassIndex>,
}

fn index(candidates: &[Candidate<'_>], names: &FilterNames<'_>) -> ClassIndex {
    let mut classes: IndexMap<_, Vec<usize>> = IndexMap::new();
    for (at, candidate) in candidates.iter().enumerate() {
        // A candidate without a key is a class of its own.
        classes.entry(candidate.key(names.used, is_cache_key).ok_or(at)).or_default().push(at);
    }
    // A list or a table equals no pinned value.
    let filed = |class: Vec<usize>| Some((candidates[class[0]].key(&names.pinned, is_scalar)?, class));
    classes.into_values().filter_map(filed).into_group_map()
}

impl<'a> Grouper<'a> {
    pub fn new(runs: &'a [(Run, Bindings)], origin: &'a Arc<Origin>, machine: &Machine) -> Self {
        let (mut candidates, mut labels_of) = (Vec::new(), HashMap::new());
        for (run, run_scope) in runs.iter() {
            for (position, transfer) in run.transfers.iter().enumerate() {
                let route = &transfer.route;
                let labels = labels_of.entry(route).or_insert_with(|| Rc::new(transfer_labels(route, machine))).clone();
                candidates.push(Candidate { run, run_scope, position, labels });
            }
        }
        Self { origin, candidates, indexes: HashMap::new() }
    }

    /// Counts what a check will cost, so that too many are refused before any is made. Comes before its `groups`.
    pub fn prepare(&mut self, spec: &'a CheckSpec, size: &mut PlanSize) -> Result<(), Diagnostic> {
        if let CheckRule::Share { relative_to, .. } = &spec.rule {
            self.index_for(relative_to, size)?;
        }
        match &spec.filter {
            Some(filter) => self.index_for(filter, size),
            None => size.add_members(self.candidates.len()),
        }
    }

    fn index_for(&mut self, filter: &'a Condition, size: &mut PlanSize) -> Result<(), Diagnostic> {
        let names = FilterNames { used: &filter.uses, pinned: filter.pinned_axes().0 };
        if let Entry::Vacant(entry) = self.indexes.entry(names) {
            size.add_comparisons(self.candidates.len())?;
            let index = index(&self.candidates, entry.key());
            entry.insert(index);
        }
        size.add_comparisons(self.classes(filter).len())
    }

    /// The classes that `filter` may keep, and so has to be tried on.
    fn classes(&self, filter: &'a Condition) -> &[Vec<usize>] {
        let (pinned, values) = filter.pinned_axes();
        self.indexes[&FilterNames { used: &filter.uses, pinned }].get(&values).map_or(&[], Vec::as_slice)
    }

    /// The places of the candidates that `filter` keeps, in order.
    fn kept(&self, filter: Option<&'a Condition>, size: &mut PlanSize) -> Result<Vec<usize>, Diagnostic> {
        let Some(filter) = filter else { return Ok((0..self.candidates.len()).collect()) };
        let is_used = |name: &str| filter.uses.iter().any(|used| **used == *name);
        let mut kept = Vec::new();
        for class in self.classes(filter).iter() {
            if filter.holds(&self.candidates[class[0]].scope(is_used))? {
                size.add_members(class.len())?;
                kept.extend(class);
            }
        }
        kept.sort_unstable();
        Ok(kept)
    }

    pub fn groups(&self, spec: &'a CheckSpec, size: &mut PlanSize) -> Result<Vec<Check>, Diagnostic> {
        let mut kept = self.kept(spec.filter.as_ref(), size)?;
        let references = match &spec.rule {
            CheckRule::Share { relative_to, .. } => self.kept(Some(relative_to), size)?,
            _ => {
                kept.retain(|at| self.candidates[*at].run.transfers[self.candidates[*at].position].has_rate());
                Vec::new()
            }
        };
        kept.retain(|at| references.binary_search(at).is_err());
        let mut checks: Vec<Check> = Vec::new();
        let mut group_of: HashMap<Vec<&str>, usize> = HashMap::new();
        let mut curve_of: HashMap<(usize, Vec<&str>, usize), usize> = HashMap::new();
        for candidate in kept.into_iter().map(|at| &self.candidates[at]) {
            let Candidate { run, position, .. } = *candidate;
            let group = *group_of.entry(spec.by.iter().map(|by| candidate.label(by)).collect()).or_insert(checks.len());
            if group == checks.len() {
                let key: Axes = spec.by.iter().map(|by| (by.clone(), candidate.label(by).to_owned())).collect();
                let id = id_with_axes(format!("{}/{}", self.origin.id(), spec.name), &key);
                size.add_id(&id)?;
                let scope = candidate.scope(|_| true);
                let source = Field::optional(spec.source.as_ref(), &scope)?.filter(|source| !source.is_empty());
                let (test, rule) = (self.origin.clone(), rule(spec, &scope)?);
                checks.push(Check { id, test, rule, source, members: Vec::new() });
            }
            let curve = match &spec.rule {
                CheckRule::Bound { .. } | CheckRule::Share { .. } => 0,
                CheckRule::Dip { along, .. } => {
                    let other_axes = run.axes.iter().filter(|(axis, _)| **axis != **along);
                    let next = curve_of.len();
                    *curve_of.entry((group, other_axes.map(|(_, label)| &**label).collect(), position)).or_insert(next)
                }
            };
            size.add_id(&run.id)?;
            checks[group].members.push(Member { run: run.id.clone(), transfer: position, curve, is_reference: false });
        }
        if checks.is_empty() {
            let remedy =
                "loosen its `where`; `src`, `dst` and `exe` are text such as 'G0', unless an axis has that name";
            return Err(Diagnostic::new("this check matches no transfer with a rate", remedy).at(&spec.span));
        }
        for reference @ &Candidate { run, position, .. } in references.iter().map(|at| &self.candidates[*at]) {
            if let Some(group) = group_of.get(&spec.by.iter().map(|by| reference.label(by)).collect_vec()) {
                size.add_id(&run.id)?;
                checks[*group].members.push(Member {
                    run: run.id.clone(),
                    transfer: position,
                    curve: 0,
                    is_reference: true,
                });
            }
        }
        if let CheckRule::Share { relative_to, .. } = &spec.rule
            && let Some(alone) = checks.iter().find(|check| !check.members.iter().any(|member| member.is_reference))
        {
            let remedy = "loosen `relative_to`, and keep the axes that it names out of `by`";
            return Err(
                Diagnostic::new(format!("`{}` has nothing to be a share of", alone.id), remedy).at(&relative_to.span)
            );
        }
        if curve_of.len() == checks.iter().map(|check| check.members.len()).sum::<usize>() {
            let remedy = "sweep two values or more on that axis, and keep it out of `by` and of the other axes";
            return Err(Diagnostic::new("every curve of this check has a single point, so it cannot fail", remedy)
                .at(&spec.span));
        }
        checks.retain(|check| {
            !matches!(
                check.rule,
                Rule::Bound { min: None, target: None, max: None, .. }
                    | Rule::Share { min_share: None, target_share: None }
            )
        });
        Ok(checks)
    }
}
