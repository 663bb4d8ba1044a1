//! The variables that templates see, and the conditions on them.

use std::collections::{HashMap, HashSet};

use minijinja::Value;

use super::facts::may_be_shadowed;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::model::case::Unmet;
use crate::model::selection::Selection;
use crate::scenario::{Bindings, Condition, Mention, Platform, Scenario, Suite, Test, Variable, Variables, is_builtin};

/// A `--set` value is TOML where it reads as such, and otherwise text.
fn setting_value(text: &str) -> Value {
    fn convert(value: toml::Value) -> Value {
        match value {
            toml::Value::String(text) => text.into(),
            toml::Value::Integer(number) => number.into(),
            toml::Value::Float(number) => number.into(),
            toml::Value::Boolean(truth) => truth.into(),
            toml::Value::Datetime(date) => date.to_string().into(),
            toml::Value::Array(items) => items.into_iter().map(convert).collect::<Vec<_>>().into(),
            toml::Value::Table(table) => Value::from_pairs(table.into_iter().map(|(key, value)| (key, convert(value)))),
        }
    }
    text.parse().map_or_else(|_| text.into(), convert)
}

pub fn check_settings(scenarios: &[Scenario], suites: &[&Suite], selection: &Selection, errors: &mut Diagnostics) {
    let of_suites =
        suites.iter().flat_map(|suite| suite.platforms.iter().map(|platform| &platform.vars).chain([&suite.vars]));
    let tables: Vec<&Variables> = of_suites.chain(scenarios.iter().map(|scenario| &scenario.vars)).collect();
    let declared = || tables.iter().flat_map(|vars| &vars.0).map(|variable| &*variable.name);
    for (name, _) in selection.set.iter().filter(|(name, _)| !declared().any(|declared| declared == name)) {
        let known: std::collections::BTreeSet<&str> = declared().collect();
        errors.push(
            Diagnostic::unknown("variable", name, known).note("`--set` changes only what a `[vars]` table declares"),
        );
    }
}

fn is_known(scope: &Bindings, mention: &Mention) -> bool {
    scope.get(&mention.name).is_some() || is_builtin(&mention.name)
}

pub fn knows_all(scope: &Bindings, mentions: &[Mention], errors: &mut Diagnostics) -> bool {
    let unknown = || mentions.iter().filter(|mention| !is_known(scope, mention));
    for Mention { name, span } in unknown() {
        if !errors.is_full() {
            errors.push(Diagnostic::unknown("variable", name, itertools::sorted(scope.names())).at(span));
        }
    }
    unknown().next().is_none()
}

#[derive(Clone)]
pub struct FileScope {
    pub scope: Bindings,
    /// Why a variable has no value. That is an error only if a test applies, since `gpu[0].cus` needs a GPU.
    deferred_error: Option<Diagnostic>,
    /// Whether every name that the variables use is known.
    is_sound: bool,
}

/// Gives variables their values, in the order of the suite, its platform and the file.
pub struct VariableResolver<'a> {
    pub facts: &'a Bindings,
    pub platform: Option<&'a Platform>,
    pub selection: &'a Selection,
}

impl VariableResolver<'_> {
    fn of_platform(&self) -> &[Variable] {
        self.platform.map_or(&[], |platform| &platform.vars.0)
    }

    /// `None` after an error that leaves nothing of the suite to plan.
    pub fn of_suite(&self, suite: &Suite, errors: &mut Diagnostics) -> Option<FileScope> {
        let mut shared = FileScope { scope: self.facts.clone(), deferred_error: None, is_sound: true };
        let overrides: HashMap<&str, &Variable> =
            self.of_platform().iter().map(|variable| (&*variable.name, variable)).collect();
        // An override takes its variable's place if it can, so that later variables of the suite follow it.
        for variable in &suite.vars.0 {
            let is_ready = |other: &&Variable| other.mentions.iter().all(|mention| is_known(&shared.scope, mention));
            let variable = overrides.get(&*variable.name).copied().filter(is_ready).unwrap_or(variable);
            self.define(variable, &mut shared, errors);
        }
        self.of_platform().iter().for_each(|variable| self.define(variable, &mut shared, errors));
        let mentions = self.platform.map_or(&[][..], |platform| &platform.mentions);
        (knows_all(&shared.scope, mentions, errors) && shared.is_sound).then_some(shared)
    }

    /// `None` after an error that leaves nothing of the file to plan.
    pub fn of_file(&self, scenario: &Scenario, mut file: FileScope, errors: &mut Diagnostics) -> Option<FileScope> {
        let overridden: HashSet<&str> = self.of_platform().iter().map(|variable| &*variable.name).collect();
        for variable in scenario.vars.0.iter().filter(|variable| !overridden.contains(&*variable.name)) {
            self.define(variable, &mut file, errors);
        }
        (knows_all(&file.scope, &scenario.mentions, errors) && file.is_sound).then_some(file)
    }

    fn define(&self, variable: &Variable, file: &mut FileScope, errors: &mut Diagnostics) {
        if self.facts.get(&variable.name).is_some() && !may_be_shadowed(&variable.name) {
            let message = format!("`{}` is a fact of the machine, and cannot be a variable", variable.name);
            errors.refuse(&variable.span, message, "choose another name");
        }
        file.is_sound &= knows_all(&file.scope, &variable.mentions, errors);
        let value = match self.selection.set.iter().rfind(|(name, _)| **name == *variable.name) {
            Some((_, text)) => setting_value(text),
            None => variable.value.render(&file.scope).unwrap_or_else(|error| {
                file.deferred_error.get_or_insert(error);
                Value::UNDEFINED
            }),
        };
        file.scope.define(&variable.name, value);
    }
}

impl FileScope {
    /// Why the test has no runs on this machine, if it has none.
    pub fn unmet(&self, scenario: &Scenario, test: &Test) -> Result<Option<Unmet>, Diagnostic> {
        let first_false = |conditions| self.first_false(conditions).map_err(|error| self.root_cause(error));
        if let Some(reason) = first_false([scenario.when.as_ref(), test.when.as_deref()])? {
            return Ok(Some(Unmet::When(reason)));
        }
        match first_false([scenario.require.as_ref(), test.require.as_deref()])? {
            Some(reason) => Ok(Some(Unmet::Require(reason))),
            None => self.deferred_error.clone().map_or(Ok(None), Err),
        }
    }

    pub fn applies(&self, scenario: &Scenario) -> bool {
        matches!(self.first_false([scenario.when.as_ref(), None]), Ok(None))
    }

    /// A template that fails has most likely met a variable without a value, if there is one.
    pub fn root_cause(&self, error: Diagnostic) -> Diagnostic {
        self.deferred_error.clone().unwrap_or(error)
    }

    fn first_false(&self, conditions: [Option<&Condition>; 2]) -> Result<Option<String>, Diagnostic> {
        for condition in conditions.into_iter().flatten() {
            if !condition.holds(&self.scope)? {
                return Ok(Some(condition.reason(&self.scope)?));
            }
        }
        Ok(None)
    }
}
