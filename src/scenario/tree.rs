//! TOML as a tree whose nodes remember their file, so that tables from several files can be merged.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::input;

/// Of a longer file only the first mistake is named, since a list of millions would not fit in memory.
const LONGEST_RECOVERED: usize = 1 << 20;

#[derive(Debug, Clone)]
pub struct Node {
    pub span: Span,
    pub kind: NodeKind,
}

#[derive(Debug, Clone)]
pub enum NodeKind {
    Text(Rc<str>),
    /// A number, a boolean or a date.
    Plain(Value),
    List(Rc<[Node]>),
    Table(Rc<[Pair]>),
}

#[derive(Debug, Clone)]
pub struct Pair {
    pub key: Rc<str>,
    pub key_span: Span,
    pub value: Node,
}

impl Node {
    pub fn parse(source: &Arc<Source>, errors: &mut Diagnostics) -> Option<Self> {
        let (table, mistakes) = if source.text.len() <= LONGEST_RECOVERED {
            DeTable::parse_recoverable(&source.text)
        } else {
            match DeTable::parse(&source.text) {
                Ok(table) => (table, Vec::new()),
                Err(first) => (Spanned::new(0..0, DeTable::new()), vec![first]),
            }
        };
        let mut last_line = None;
        for mistake in &mistakes {
            // The parser stumbles on to the end of the line; only its first complaint there is the cause.
            let line = Some(source.span(mistake.span().unwrap_or(0..0)).place());
            if std::mem::replace(&mut last_line, line) != last_line {
                let remedy = "mend the TOML; text, sizes, units and templates go in quotes, such as `size = \"64M\"`";
                errors.push(input::toml_error(source, mistake, remedy));
            }
            if errors.is_full() {
                break;
            }
        }
        let root = || Self { span: source.span(0..0), kind: table_of(source, table.into_inner(), errors) };
        mistakes.is_empty().then(root)
    }

    /// This value in place of `default`; two tables merge key by key.
    pub fn over(&self, default: &Self) -> Self {
        let (NodeKind::Table(stated), NodeKind::Table(defaults)) = (&self.kind, &default.kind) else {
            return self.clone();
        };
        let mut merged: IndexMap<&str, Pair> = defaults.iter().map(|pair| (&*pair.key, pair.clone())).collect();
        for pair in stated.iter() {
            let value = merged.get(&*pair.key).map_or(pair.value.clone(), |default| pair.value.over(&default.value));
            merged.insert(&pair.key, Pair { value, ..pair.clone() });
        }
        Self { span: self.span.clone(), kind: NodeKind::Table(merged.into_values().collect()) }
    }

    /// The items of a list. Anything else is a list of one, so `[test]` reads as `[[test]]`.
    pub fn items(&self) -> &[Self] {
        match &self.kind {
            NodeKind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn pairs(&self, what: &str) -> Result<&[Pair], Diagnostic> {
        match &self.kind {
            NodeKind::Table(pairs) => Ok(pairs),
            _ => {
                Err(Diagnostic::new(format!("{what} must be a table"), "write it as `{ key = value }`").at(&self.span))
            }
        }
    }

    pub fn text(&self) -> Result<&str, Diagnostic> {
        match &self.kind {
            NodeKind::Text(text) if !text.trim().is_empty() => Ok(text),
            _ => Err(Diagnostic::new("expected some text", "write it in quotes, and not empty").at(&self.span)),
        }
    }
}

/// A table whose keys were checked.
#[derive(Default, Clone, Copy)]
pub struct Table<'a>(&'a [Pair]);

impl<'a> Table<'a> {
    pub fn new(node: &'a Node, what: &str, keys: &[&str], errors: &mut Diagnostics) -> Self {
        let pairs = errors.keep(node.pairs(what)).unwrap_or_default();
        for pair in pairs.iter().filter(|pair| !keys.contains(&&*pair.key)) {
            if errors.is_full() {
                break;
            }
            let unknown = Diagnostic::unknown("key", &pair.key, keys.iter().copied());
            errors.push(unknown.at(&pair.key_span).note(format!("in {what}")));
        }
        Self(pairs)
    }

    pub fn get(self, key: &str) -> Option<&'a Node> {
        self.0.iter().find(|pair| &*pair.key == key).map(|pair| &pair.value)
    }

    pub fn items(self, key: &str) -> &'a [Node] {
        self.get(key).map_or(&[], Node::items)
    }

    /// The value of `key`, which must be a table.
    pub fn inner(self, key: &str, errors: &mut Diagnostics) -> Option<&'a Node> {
        self.get(key).filter(|node| errors.keep(node.pairs(&format!("`{key}`"))).is_some())
    }

    /// Those of the table under `key`, whose keys the user chooses.
    pub fn pairs(self, key: &str, errors: &mut Diagnostics) -> &'a [Pair] {
        self.inner(key, errors).and_then(|node| node.pairs(key).ok()).unwrap_or_default()
    }

    pub fn text(self, key: &str, errors: &mut Diagnostics) -> Option<String> {
        errors.keep(self.get(key)?.text()).map(str::to_owned)
    }

    /// False if it is left out.
    pub fn is_on(self, key: &str, errors: &mut Diagnostics) -> bool {
        let value = self.get(key).map(|node| match &node.kind {
            NodeKind::Plain(value) if value.kind() == minijinja::value::ValueKind::Bool => Ok(value.is_true()),
            _ => Err(Diagnostic::new("expected true or false", "write one of them, without quotes").at(&node.span)),
        });
        errors.keep(value.transpose()).flatten().unwrap_or(false)
    }

    pub fn texts(self, key: &str, errors: &mut Diagnostics) -> Vec<String> {
        self.items(key).iter().filter_map(|item| errors.keep(item.text()).map(str::to_owned)).collect()
    }

    /// Records an error for each of `keys` that `owner`, this table's node, lacks.
    pub fn require(self, owner: &Node, what: &str, keys: &[(&str, &str)], errors: &mut Diagnostics) {
        let is_table = matches!(owner.kind, NodeKind::Table(_));
        for (key, example) in keys.iter().filter(|(key, _)| is_table && self.get(key).is_none()) {
            errors.refuse(&owner.span, format!("{what} has no `{key}`"), format!("add `{key} = {example}`"));
        }
    }
}

fn table_of(source: &Arc<Source>, table: DeTable<'_>, errors: &mut Diagnostics) -> NodeKind {
    let pairs = table.into_iter().map(|(key, value)| Pair {
        key_span: source.span(key.span()),
        key: key.into_inner().into(),
        value: node_of(source, value, errors),
    });
    NodeKind::Table(pairs.collect())
}

fn node_of(source: &Arc<Source>, value: Spanned<DeValue<'_>>, errors: &mut Diagnostics) -> Node {
    let span = source.span(value.span());
    let mut number = |parsed: Option<Value>| {
        let checked = parsed
            .ok_or_else(|| Diagnostic::new("this is no finite number of 64 bits", "use an ordinary number").at(&span));
        NodeKind::Plain(errors.keep(checked).unwrap_or(Value::from(1)))
    };
    let kind = match value.into_inner() {
        DeValue::String(text) => NodeKind::Text(text.into()),
        DeValue::Integer(whole) => number(i64::from_str_radix(whole.as_str(), whole.radix()).ok().map(Value::from)),
        DeValue::Float(float) => {
            number(float.as_str().parse::<f64>().ok().filter(|float| float.is_finite()).map(Value::from))
        }
        DeValue::Boolean(truth) => NodeKind::Plain(truth.into()),
        DeValue::Datetime(date) => NodeKind::Plain(date.to_string().into()),
        DeValue::Array(items) => NodeKind::List(items.into_iter().map(|item| node_of(source, item, errors)).collect()),
        DeValue::Table(table) => table_of(source, table, errors),
    };
    Node { span, kind }
}
