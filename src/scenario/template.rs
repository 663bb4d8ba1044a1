//! minijinja, with limits on what a template may cost.

mod equalities;
mod errors;
mod lists;
mod text;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use minijinja::value::Object;
use minijinja::{Environment, ErrorKind, Expression, UndefinedBehavior, Value};

pub use self::equalities::is_scalar;
use self::errors::explain;
pub use self::errors::invalid;
pub use self::text::text_of;
use self::text::{Bounded, LARGEST_RENDERED, too_large};
use super::MOST_COMBINATIONS;
use crate::diagnostic::Diagnostic;
use crate::model::units::Size;

/// minijinja compiles a chain of operators by recursion, so a long one would overflow the stack.
const LONGEST_TEMPLATE: usize = 8 << 10;
const FUEL: u64 = 2_500_000;
const DEEPEST_RECURSION: usize = 64;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_debug(false);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(DEEPEST_RECURSION);
    environment.add_function("range", range);
    environment.add_function("names", lists::names);
    environment.add_function("turns", lists::turns);
    environment.add_filter("strided", lists::strided);
    environment.add_filter("subsets", lists::subsets);
    environment.add_filter("bytes", |size: Value| match text_of(&size, None).and_then(|text| text.parse()) {
        Ok(Size(bytes)) => Ok(bytes),
        Err(error) => Err(invalid(error)),
    });
    environment
});

/// minijinja's own stops at 100,000, which is under the limit on combinations.
fn range(first: i32, end: Option<i32>, step: Option<i32>) -> Result<Value, minijinja::Error> {
    let (first, end) = end.map_or((0, i64::from(first)), |end| (first.into(), end.into()));
    let step = i64::from(step.unwrap_or(1));
    if step == 0 {
        return Err(invalid("a range cannot have a step of 0"));
    }
    let count = ((end - first + step - step.signum()) / step).max(0) as usize;
    if count > MOST_COMBINATIONS {
        return Err(invalid(format!("this range is over the limit of {MOST_COMBINATIONS} combinations")));
    }
    Ok(Value::make_iterable(move || (0..count).map(move |at| first + at as i64 * step)))
}

/// Whether every template can use this name, as it can `range`.
pub fn is_builtin(name: &str) -> bool {
    ENVIRONMENT.globals().any(|(global, _)| global == name)
}

/// The names that a template can see. Cheap to clone and to extend by an axis.
#[derive(Debug, Clone, Default)]
pub struct Bindings {
    shared: Arc<HashMap<String, Value>>,
    axes: Arc<[(Arc<str>, Value)]>,
}

impl Bindings {
    pub fn define(&mut self, name: &str, value: Value) {
        Arc::make_mut(&mut self.shared).insert(name.to_owned(), value);
    }

    pub fn with(&self, axis: &Arc<str>, value: Value) -> Self {
        let axes = self.axes.iter().cloned().chain([(axis.clone(), value)]).collect();
        Self { shared: self.shared.clone(), axes }
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        let on_axis = self.axes.iter().rev().find(|(axis, _)| &**axis == name).map(|(_, value)| value);
        on_axis.or_else(|| self.shared.get(name))
    }

    pub fn axes(&self) -> &[(Arc<str>, Value)] {
        &self.axes
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.shared.keys().map(String::as_str)
    }
}

impl Object for Bindings {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.get(key).cloned()
    }
}

pub enum Template {
    /// Exactly one `{{ }}`, whose value keeps its type.
    Expression(Box<Expression<'static, 'static>>),
    Text(Box<minijinja::Template<'static, 'static>>),
}

impl Template {
    pub fn is_one(text: &str) -> bool {
        text.contains("{{") || text.contains("{%")
    }

    pub fn new(text: &str) -> Result<Self, Diagnostic> {
        check_length(text)?;
        if let Some(Ok(expression)) = sole_expression(text).map(Self::expression) {
            return Ok(expression);
        }
        // A compiled template borrows its text, and scenarios live until the process ends.
        let compiled = ENVIRONMENT.template_from_str(String::leak(text.to_owned()));
        compiled.map(|template| Self::Text(Box::new(template))).map_err(explain)
    }

    pub fn expression(text: &str) -> Result<Self, Diagnostic> {
        check_length(text)?;
        let compiled = ENVIRONMENT.compile_expression_owned(text.to_owned());
        compiled.map(|expression| Self::Expression(Box::new(expression))).map_err(explain)
    }

    /// In alphabetical order.
    pub fn names(&self) -> Vec<String> {
        let names = match self {
            Self::Expression(expression) => expression.undeclared_variables(false),
            Self::Text(template) => template.undeclared_variables(false),
        };
        itertools::sorted(names).collect()
    }

    pub fn render(&self, scope: &Bindings) -> Result<Value, Diagnostic> {
        let context = Value::from_object(scope.clone());
        let value = match self {
            Self::Expression(expression) => expression.eval(context),
            Self::Text(template) => {
                let mut text = Bounded::default();
                match template.render_captured_to(context, &mut text) {
                    Err(error) if error.kind() == ErrorKind::WriteFailure => return Err(too_large()),
                    outcome => outcome.map(|_| String::from_utf8_lossy(&text.0).into()),
                }
            }
        };
        match value.map_err(explain)? {
            value if value.is_undefined() => Err(explain(ErrorKind::UndefinedError.into())),
            value if value.as_str().is_some_and(|text| text.len() > LARGEST_RENDERED) => Err(too_large()),
            value => Ok(value),
        }
    }
}

/// What stands between the braces, if the text is exactly one `{{ }}`.
fn sole_expression(text: &str) -> Option<&str> {
    let inner = text.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    (!inner.contains("{{") && !inner.starts_with('-')).then_some(inner)
}

/// The values that some names must have for a condition to hold. It may stand in braces.
pub fn required_values(condition: &str) -> HashMap<String, Value> {
    equalities::in_expression(sole_expression(condition).unwrap_or(condition))
}

fn check_length(text: &str) -> Result<(), Diagnostic> {
    if text.len() > LONGEST_TEMPLATE {
        return Err(Diagnostic::new(
            "this template is longer than the limit of 8 KiB",
            "use `each`, a sweep or `[vars]`",
        ));
    }
    Ok(())
}
