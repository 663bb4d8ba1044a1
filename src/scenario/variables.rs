//! The `[vars]` table of a scenario, a suite or a platform.

use std::rc::Rc;

use minijinja::Value;

use super::reader::{Dynamic, Mention, Reader};
use super::tree::Table;
use crate::diagnostic::{Diagnostics, Span};
use crate::model::selection::Dialect;

/// In the order written; each may use those before it.
#[derive(Default)]
pub struct Variables(pub Vec<Variable>);

pub struct Variable {
    pub name: Rc<str>,
    pub span: Span,
    pub mentions: Vec<Mention>,
    pub value: Dynamic,
}

impl Variables {
    pub fn read(table: Table<'_>, errors: &mut Diagnostics) -> Self {
        let variables = table.pairs("vars", errors).iter().map(|pair| {
            let mut reader = Reader::new(errors, Dialect::default());
            // A variable with a broken template still exists, or each use of it would be a second error.
            let value = reader.dynamic(&pair.value).unwrap_or(Dynamic::Fixed(Value::UNDEFINED));
            Variable { name: pair.key.clone(), span: pair.key_span.clone(), mentions: reader.mentions, value }
        });
        Self(variables.collect())
    }
}
