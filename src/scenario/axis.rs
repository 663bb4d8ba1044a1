//! The axes of a `sweep` or an `each`, and the values on them.

use std::sync::Arc;

use itertools::{Either, Itertools};
use minijinja::Value;
use minijinja::value::ValueKind;

use super::MOST_COMBINATIONS;
use super::reader::{Condition, Dynamic, Field, Reader};
use super::template::{Bindings, text_of};
use super::tree::{Node, NodeKind, Table};
use crate::diagnostic::{Diagnostic, Span};
use crate::model::units::Size;

pub const RANGE_KEYS: [&str; 4] = ["from", "to", "step", "times"];
const MOST_AXES: usize = 64;

#[derive(Default)]
pub struct Sweep {
    pub axes: Vec<Axis>,
    pub filter: Option<Box<Condition>>,
}

pub struct Axis {
    pub name: Arc<str>,
    pub span: Span,
    /// The earlier axes that its values depend on.
    pub uses: Vec<Arc<str>>,
    values: Values,
}

enum Values {
    Listed(Dynamic),
    Range { from: Field<RangeNumber>, to: Field<RangeNumber>, stride: Box<Field<RangeNumber>>, multiplies: bool },
}

/// A whole number, and whether it was written as a size.
#[derive(Clone, Copy)]
struct RangeNumber(i64, bool);

fn parse_range_number(text: &str) -> Result<RangeNumber, Diagnostic> {
    match text.trim().parse::<i32>() {
        Ok(number) => Ok(RangeNumber(number.into(), false)),
        Err(_) => match text.parse::<Size>() {
            Ok(Size(bytes)) => Ok(RangeNumber(bytes as i64, has_unit(text))),
            Err(_) => Err(Diagnostic::new(
                format!("`{text}` cannot bound a range"),
                "use a whole number, or a size such as \"4K\"",
            )),
        },
    }
}

fn has_unit(text: &str) -> bool {
    text.trim_end().ends_with(|last: char| last.is_ascii_alphabetic())
}

impl Sweep {
    /// Reads the axes under `key` and the `where` beside them. The axes stay in the reader's scope.
    pub fn read(reader: &mut Reader<'_>, table: Table<'_>, key: &str) -> Self {
        let pairs = table.pairs(key, reader.errors);
        if let Some(surplus) = pairs.get(MOST_AXES) {
            let message = format!("more axes than the limit of {MOST_AXES}");
            reader.errors.refuse(&surplus.key_span, message, "use a list of tables as one axis");
        }
        let mut axes = Vec::new();
        for pair in pairs.iter().take(MOST_AXES) {
            let first_use = reader.used_axes.len();
            let values = Values::read(reader, &pair.value);
            let (name, uses) = (Arc::<str>::from(&*pair.key), reader.used_axes[first_use..].to_vec());
            reader.axes.push(name.clone());
            axes.extend(values.map(|values| Axis { name, span: pair.value.span.clone(), uses, values }));
        }
        Self { axes, filter: reader.condition(table, "where").map(Box::new) }
    }

    /// The axes that are not among `uses`, and that no used axis depends on.
    pub fn unused(&self, uses: &[Arc<str>]) -> Vec<&Axis> {
        let (mut uses, mut unused) = (uses.to_vec(), Vec::new());
        for axis in self.axes.iter().rev() {
            if axis.is_among(&uses) { uses.extend_from_slice(&axis.uses) } else { unused.push(axis) }
        }
        unused
    }
}

impl Values {
    fn read(reader: &mut Reader<'_>, node: &Node) -> Option<Self> {
        if !matches!(node.kind, NodeKind::Table(_)) {
            return reader.dynamic(node).map(Self::Listed);
        }
        let table = reader.table(node, "a range", &RANGE_KEYS);
        table.require(node, "this range", &[("from", "1"), ("to", "8")], reader.errors);
        let [from, to, step, times] = RANGE_KEYS.map(|key| reader.field(table.get(key), parse_range_number));
        if step.is_some() && times.is_some() {
            reader.errors.refuse(&node.span, "this range has both `step` and `times`", "keep one");
        }
        let multiplies = times.is_some();
        let stride = times.or(step).unwrap_or(Field::verbatim(RangeNumber(1, false), node.span.clone()));
        Some(Self::Range { from: from?, to: to?, stride: Box::new(stride), multiplies })
    }
}

impl Axis {
    /// Another axis of the same name does not count.
    pub fn is_among(&self, uses: &[Arc<str>]) -> bool {
        uses.iter().any(|used| Arc::ptr_eq(used, &self.name))
    }

    /// Its values, up to one more than a sweep may have.
    pub fn values(&self, scope: &Bindings) -> Result<Vec<Value>, Diagnostic> {
        Ok(self.each(scope)?.map(respell_size).collect())
    }

    /// How many `values` would give, without keeping them.
    pub fn count(&self, scope: &Bindings) -> Result<usize, Diagnostic> {
        let each = self.each(scope)?;
        Ok(each.try_len().unwrap_or_else(|_| each.count()))
    }

    fn each(&self, scope: &Bindings) -> Result<impl Iterator<Item = Value>, Diagnostic> {
        let values: Box<dyn Iterator<Item = Value>> = match &self.values {
            Values::Listed(dynamic) => {
                let value = dynamic.render(scope)?;
                match value.try_iter() {
                    Ok(items) if matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) => Box::new(items),
                    _ => Box::new(std::iter::once(value)),
                }
            }
            Values::Range { from, to, stride, multiplies } => {
                let range = range(from.get(scope)?, to.get(scope)?, stride.get(scope)?.0, *multiplies);
                Box::new(range.map_err(|error| error.at(&self.span))?)
            }
        };
        Ok(values.take(MOST_COMBINATIONS + 1))
    }

    /// What stands for `value` in an id.
    pub fn label(&self, value: &Value) -> Result<String, Diagnostic> {
        let label = match value.kind() {
            ValueKind::Map => match value.get_attr("name") {
                Ok(name) if !name.is_undefined() => text_of(&name, None),
                _ => Err(Diagnostic::new(
                    "a table on this axis has no `name`",
                    "add one; it stands for the table in ids",
                )),
            },
            _ => text_of(value, Some("-")),
        };
        label.map_err(|error| error.at(&self.span))
    }
}

fn respell_size(value: Value) -> Value {
    let size = value.as_str().filter(|text| text.starts_with(|first: char| first.is_ascii_digit()) && has_unit(text));
    size.and_then(|text| text.parse::<Size>().ok()).map_or(value, |size| size.to_string().into())
}

fn range(
    RangeNumber(from, from_is_size): RangeNumber,
    RangeNumber(to, to_is_size): RangeNumber,
    stride: i64,
    multiplies: bool,
) -> Result<impl Iterator<Item = Value>, Diagnostic> {
    if stride < 1 || (multiplies && (stride < 2 || from < 1)) {
        let remedy = "use a `step` of 1 or more, or `times` of 2 or more with a `from` of 1 or more";
        return Err(Diagnostic::new("this range never reaches its end", remedy));
    }
    let numbers = if multiplies {
        Either::Left(
            std::iter::successors(Some(from), move |value| value.checked_mul(stride))
                .take_while(move |value| *value <= to),
        )
    } else {
        Either::Right((from..=to).step_by(stride as usize))
    };
    let is_size = (from_is_size || to_is_size) && from >= 0;
    Ok(numbers.map(move |number| if is_size { Size(number as u64).to_string().into() } else { number.into() }))
}
