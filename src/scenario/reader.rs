//! Turns nodes into values that may hold templates. What holds none is parsed at once, so its errors show even in
//! a test that this machine skips.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use minijinja::Value;
use minijinja::value::ValueKind;

use super::template::{Bindings, Template, required_values, text_of};
use super::tree::{Node, NodeKind, Table};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::grammar::SyntaxError;
use crate::model::joined;
use crate::model::limits::Limit;
use crate::model::selection::Dialect;

/// A template's use of a name.
#[derive(Debug, Clone)]
pub struct Mention {
    pub name: String,
    pub span: Span,
}

/// Any TOML value, with templates at any depth.
pub enum Dynamic {
    Fixed(Value),
    Template(Template, Span),
    List(Vec<Dynamic>),
    Table(Vec<(String, Dynamic)>),
}

/// How many templates were begun, and the place of the one that has not ended.
static AT_WORK: Mutex<(u64, Option<Span>)> = Mutex::new((0, None));

/// For another thread, which watches the planner.
pub fn template_at_work() -> (u64, Option<Span>) {
    AT_WORK.lock().map_or((0, None), |at_work| at_work.clone())
}

fn watched<T>(span: &Span, work: impl FnOnce() -> Result<T, Diagnostic>) -> Result<T, Diagnostic> {
    let note = |span| AT_WORK.lock().map(|mut at_work| *at_work = (at_work.0 + 1, span)).ok();
    note(Some(span.clone()));
    let outcome = work();
    note(None);
    outcome.map_err(|error| error.at(span))
}

impl Dynamic {
    pub fn render(&self, scope: &Bindings) -> Result<Value, Diagnostic> {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Template(template, span) => watched(span, || template.render(scope)),
            Self::List(items) => {
                items.iter().map(|item| item.render(scope)).collect::<Result<Vec<_>, _>>().map(Value::from)
            }
            Self::Table(pairs) => {
                let pairs = pairs.iter().map(|(key, value)| Ok((key.as_str(), value.render(scope)?)));
                pairs.collect::<Result<Vec<_>, _>>().map(Value::from_pairs)
            }
        }
    }

    fn is_fixed(&self) -> bool {
        match self {
            Self::Fixed(_) => true,
            Self::Template(..) => false,
            Self::List(items) => items.iter().all(Self::is_fixed),
            Self::Table(pairs) => pairs.iter().all(|(_, value)| value.is_fixed()),
        }
    }
}

const MOST_REMEMBERED: usize = 1 << 14;

type FieldParser<T> = Box<dyn Fn(&Value) -> Result<T, SyntaxError>>;

/// The value of one key.
pub struct Field<T> {
    pub span: Span,
    /// Whether `span` holds exactly the text that was parsed, so that a part of one is a part of the other.
    verbatim: bool,
    content: Content<T>,
}

enum Content<T> {
    Fixed(T),
    Templated(Box<Templated<T>>),
}

struct Templated<T> {
    dynamic: Dynamic,
    parse: FieldParser<T>,
    axes: Vec<Arc<str>>,
    /// By the values of `axes`. Most templates use only some axes of a sweep, and so meet the same values often.
    known: RefCell<HashMap<Vec<Value>, T>>,
}

/// Whether every equal value renders as this one does. 1 and 1.0 are equal, and do not.
pub fn is_cache_key(value: &Value) -> bool {
    value.is_integer() || value.as_str().is_some()
}

impl<T: Clone> Templated<T> {
    fn get(&self, scope: &Bindings, span: &Span) -> Result<T, Diagnostic> {
        let key: Option<Vec<Value>> =
            self.axes.iter().map(|axis| scope.get(axis).cloned().filter(is_cache_key)).collect();
        let mut known = self.known.borrow_mut();
        if let Some(parsed) = key.as_ref().and_then(|key| known.get(key)) {
            return Ok(parsed.clone());
        }
        let value = self.dynamic.render(scope)?;
        let parsed = (self.parse)(&value).map_err(|error| match value.as_str() {
            Some(text) => error.diagnostic.at(span).note(format!("it rendered as `{text}`")),
            None => error.diagnostic.at(span),
        })?;
        if let Some(key) =
            key.filter(|_| known.len() < MOST_REMEMBERED && value.as_str().is_none_or(|text| text.len() < 1024))
        {
            known.insert(key, parsed.clone());
        }
        Ok(parsed)
    }
}

impl<T: Clone> Field<T> {
    pub fn verbatim(value: T, span: Span) -> Self {
        Self { span, verbatim: true, content: Content::Fixed(value) }
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self.content, Content::Fixed(_))
    }

    pub fn get(&self, scope: &Bindings) -> Result<T, Diagnostic> {
        match &self.content {
            Content::Fixed(value) => Ok(value.clone()),
            Content::Templated(templated) => templated.get(scope, &self.span),
        }
    }

    /// The value of a key that may be left out.
    pub fn optional(field: Option<&Self>, scope: &Bindings) -> Result<Option<T>, Diagnostic> {
        field.map(|field| field.get(scope)).transpose()
    }

    /// Where a part of the parsed text stands, as nearly as can be told.
    pub fn part(&self, range: Range<usize>) -> Span {
        if self.verbatim { self.span.part(range) } else { self.span.clone() }
    }
}

impl Field<f64> {
    pub fn limit(&self, scope: &Bindings) -> Result<Limit, Diagnostic> {
        Ok(Limit { value: self.get(scope)?, at: self.span.place().into() })
    }
}

/// A `when`, `require` or `where`.
pub struct Condition {
    key: &'static str,
    text: String,
    value: Dynamic,
    /// The author's words for why it is false.
    pub stated_reason: Option<Field<String>>,
    /// The axes that it depends on.
    pub uses: Vec<Arc<str>>,
    pub span: Span,
}

impl Condition {
    pub fn holds(&self, scope: &Bindings) -> Result<bool, Diagnostic> {
        match self.value.render(scope)? {
            truth if truth.kind() == ValueKind::Bool => Ok(truth.is_true()),
            other => {
                let message = format!("`{}` gives a {}, not true or false", self.key, other.kind());
                Err(Diagnostic::new(message, "write a comparison, such as `gpus >= 2`").at(&self.span))
            }
        }
    }

    /// The axes that must each have one value for it to hold, as `n` must in `n == 17 and a < b`, and those values.
    pub fn pinned_axes(&self) -> (Vec<Arc<str>>, Vec<Value>) {
        let required = required_values(&self.text);
        self.uses.iter().filter_map(|axis| Some((axis.clone(), required.get(&**axis)?.clone()))).unzip()
    }

    /// The author's reason. Without one, it names the condition and the values that it saw.
    pub fn reason(&self, scope: &Bindings) -> Result<String, Diagnostic> {
        let stated = Field::optional(self.stated_reason.as_ref(), scope)?;
        Ok(stated.filter(|text| !text.is_empty()).unwrap_or_else(|| self.why_false(scope)))
    }

    /// Names the condition, the values that it saw, and its place.
    pub fn why_false(&self, scope: &Bindings) -> String {
        let names = if let Dynamic::Template(template, _) = &self.value { template.names() } else { Vec::new() };
        let value = |name: &String| Some(format!("{name} = {}", text_of(scope.get(name)?, None).ok()?));
        let values = joined(names.iter().filter_map(value), ", ");
        let values = if values.is_empty() { values } else { format!(": {values}") };
        format!("`{} = \"{}\"` is false{values} ({})", self.key, self.text, self.span.place())
    }
}

pub struct Reader<'a> {
    pub errors: &'a mut Diagnostics,
    pub dialect: Dialect,
    /// The axes that are in scope at the node being read.
    pub axes: Vec<Arc<str>>,
    /// Every use of another name, for the planner to check against the variables.
    pub mentions: Vec<Mention>,
    /// Every use of an axis, as a clone of its entry in `axes`, which tells it from another of the same name.
    pub used_axes: Vec<Arc<str>>,
}

impl<'a> Reader<'a> {
    pub fn new(errors: &'a mut Diagnostics, dialect: Dialect) -> Self {
        Self { errors, dialect, axes: Vec::new(), mentions: Vec::new(), used_axes: Vec::new() }
    }

    pub fn table<'n>(&mut self, node: &'n Node, what: &str, keys: &[&str]) -> Table<'n> {
        Table::new(node, what, keys, self.errors)
    }

    fn template(&mut self, text: &str, span: &Span) -> Option<Dynamic> {
        // minijinja overlooks some names, such as the `a` of `a[1:]`, and a value is reused until a used axis changes.
        let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
        let visible = self.axes.iter().rev().unique();
        self.used_axes.extend(visible.filter(|axis| words.clone().any(|word| word == &***axis)).cloned());
        // Compiling works out constants, which can take as long as rendering.
        let compile = if Template::is_one(text) { Template::new } else { Template::expression };
        let template = self.errors.keep(watched(span, || compile(text)))?;
        let others = template.names().into_iter().filter(|name| self.axes.iter().all(|axis| **axis != **name));
        self.mentions.extend(others.map(|name| Mention { name, span: span.clone() }));
        Some(Dynamic::Template(template, span.clone()))
    }

    pub fn dynamic(&mut self, node: &Node) -> Option<Dynamic> {
        match &node.kind {
            NodeKind::Text(text) if Template::is_one(text) => self.template(text, &node.span),
            NodeKind::Text(text) => Some(Dynamic::Fixed(Value::from(&**text))),
            NodeKind::Plain(value) => Some(Dynamic::Fixed(value.clone())),
            NodeKind::List(items) => Some(Dynamic::List(items.iter().filter_map(|item| self.dynamic(item)).collect())),
            NodeKind::Table(pairs) => {
                let pairs = pairs.iter().filter_map(|pair| Some((pair.key.to_string(), self.dynamic(&pair.value)?)));
                Some(Dynamic::Table(pairs.collect()))
            }
        }
    }

    /// A single value that `parse` reads from its text.
    pub fn field<T, E: Into<SyntaxError>>(
        &mut self,
        node: Option<&Node>,
        parse: impl Fn(&str) -> Result<T, E> + 'static,
    ) -> Option<Field<T>> {
        self.list_field(node, None, parse)
    }

    /// As `field`, but a list is taken too, joined by `separator`.
    pub fn list_field<T, E: Into<SyntaxError>>(
        &mut self,
        node: Option<&Node>,
        separator: Option<&'static str>,
        parse: impl Fn(&str) -> Result<T, E> + 'static,
    ) -> Option<Field<T>> {
        let node = node?;
        let parse = move |value: &Value| parse(&text_of(value, separator)?).map_err(Into::into);
        let first_use = self.used_axes.len();
        let dynamic = self.dynamic(node)?;
        if !dynamic.is_fixed() {
            let axes = self.used_axes[first_use..].to_vec();
            let content = Content::Templated(Box::new(Templated {
                dynamic,
                parse: Box::new(parse),
                axes,
                known: RefCell::default(),
            }));
            return Some(Field { span: node.span.clone(), verbatim: false, content });
        }
        let inside_quotes = match &node.kind {
            NodeKind::Text(text) => {
                node.span.text().rfind(&**text).map(|start| node.span.part(start..start + text.len()))
            }
            _ => None,
        };
        let (verbatim, span) = (inside_quotes.is_some(), inside_quotes.unwrap_or(node.span.clone()));
        let parsed = parse(&self.errors.keep(dynamic.render(&Bindings::default()))?).map_err(|error| {
            let is_exact = verbatim && error.range != (0..0);
            error.diagnostic.at(&if is_exact { span.part(error.range) } else { span.clone() })
        });
        Some(Field { content: Content::Fixed(self.errors.keep(parsed)?), span, verbatim })
    }

    pub fn condition(&mut self, table: Table<'_>, key: &'static str) -> Option<Condition> {
        let (node, first_use) = (table.get(key)?, self.used_axes.len());
        let (text, value) = match &node.kind {
            NodeKind::Text(text) => (text.to_string(), self.template(text, &node.span)?),
            _ => (node.span.text().to_owned(), self.dynamic(node)?),
        };
        let uses = self.used_axes[first_use..].to_vec();
        Some(Condition { key, text, value, stated_reason: None, uses, span: node.span.clone() })
    }

    /// The empty scope for the fields that were read, unless one of them names a variable, which `what` cannot.
    pub fn without_variables(self, what: &str) -> Option<Bindings> {
        let Some(mention) = self.mentions.last() else { return Some(Bindings::default()) };
        self.errors.refuse(&mention.span, format!("{what} cannot use variables"), "write the value out");
        None
    }

    /// A `when`, with its `skip_reason`.
    pub fn when(&mut self, table: Table<'_>) -> Option<Condition> {
        let reason = self.field(table.get("skip_reason"), |text| Ok::<_, Diagnostic>(text.trim().to_owned()));
        if let (Some(reason), None) = (&reason, table.get("when")) {
            let remedy = "put it beside the `when` that it explains, or remove it";
            self.errors.refuse(&reason.span, "`skip_reason` stands without a `when`", remedy);
        }
        Some(Condition { stated_reason: reason, ..self.condition(table, "when")? })
    }
}

/// An error about the text as a whole.
impl From<Diagnostic> for SyntaxError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { range: 0..0, diagnostic }
    }
}
