//! `[[test]]` tables.

use std::rc::Rc;
use std::sync::Arc;

use super::axis::Sweep;
use super::call::{self, CallSpec, read_memory};
use super::check::CheckSpec;
use super::expect::Expect;
use super::reader::{Condition, Field, Mention, Reader};
use super::tree::{Node, NodeKind, Table};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::grammar::{self, ConfigLine, ExecutorPattern, MemoryPattern, SyntaxError};
use crate::model::options::Spec;
use crate::model::selection::Dialect;
use crate::model::setting::Setting;
use crate::model::transfer::Probe;
use crate::model::units::Size;

pub const KEYS: [&str; 13] = [
    "name",
    "was",
    "tags",
    "when",
    "skip_reason",
    "require",
    "sweep",
    "where",
    "transfers",
    "size",
    "options",
    "expect",
    "check",
];
const TRANSFER_KEYS: [&str; 9] = ["each", "where", "src", "exe", "dst", "probe", "subexecs", "size", "expect"];

pub fn transfer_keys() -> Vec<&'static str> {
    [&TRANSFER_KEYS[..], &call::KEYS].concat()
}

pub struct Test {
    pub name: String,
    pub span: Span,
    pub was: Option<String>,
    pub tags: Vec<String>,
    pub when: Option<Box<Condition>>,
    pub require: Option<Box<Condition>>,
    pub sweep: Sweep,
    pub transfers: Transfers,
    pub size: Option<Box<Field<Size>>>,
    pub options: Vec<(&'static Spec, Field<Setting>)>,
    pub expect: Expect,
    pub checks: Vec<CheckSpec>,
    pub mentions: Vec<Mention>,
}

pub enum Transfers {
    Compact(Field<Rc<ConfigLine>>),
    Structured(Vec<Structured>),
}

pub struct Structured {
    pub span: Span,
    pub each: Sweep,
    pub src: Option<Field<Vec<MemoryPattern>>>,
    pub exe: Field<ExecutorPattern>,
    pub dst: Option<Field<Vec<MemoryPattern>>>,
    pub probe: Option<Field<Probe>>,
    pub call: Option<Box<CallSpec>>,
    pub subexecs: Option<Field<u32>>,
    pub size: Option<Field<Size>>,
    pub expect: Expect,
    /// The axes that its transfers depend on, apart from their limits.
    uses: Vec<Arc<str>>,
}

impl Test {
    /// A line of a `.cfg` file, with those of a suite's defaults that make sense for it.
    pub fn of_line(
        name: String,
        line: Field<Rc<ConfigLine>>,
        defaults: Option<&Node>,
        reader: &mut Reader<'_>,
    ) -> Self {
        let table = defaults.map(|defaults| reader.table(defaults, "`defaults`", &KEYS)).unwrap_or_default();
        Self {
            name,
            span: line.span.clone(),
            was: None,
            tags: table.texts("tags", reader.errors),
            when: reader.when(table).map(Box::new),
            require: reader.condition(table, "require").map(Box::new),
            sweep: Sweep::default(),
            transfers: Transfers::Compact(line),
            size: reader.field(table.get("size"), str::parse::<Size>).map(Box::new),
            options: read_options(reader, table),
            expect: Expect::read(reader, table.get("expect")),
            checks: Vec::new(),
            mentions: std::mem::take(&mut reader.mentions),
        }
    }

    /// With `transfers = []`, it becomes a case only where a condition is false.
    pub fn has_only_conditions(&self) -> bool {
        matches!(&self.transfers, Transfers::Structured(tables) if tables.is_empty())
    }

    pub fn read(node: &Node, dialect: Dialect, errors: &mut Diagnostics) -> Option<Self> {
        let reader = &mut Reader::new(errors, dialect);
        let table = reader.table(node, "a test", &KEYS);
        let required = [("name", "\"host copy\""), ("transfers", "\"1 4 (C0->C0->C0)\"")];
        table.require(node, "this test", &required, reader.errors);
        let (name, was) = (table.text("name", reader.errors), table.text("was", reader.errors));
        let tags = table.texts("tags", reader.errors);
        let [when, require] =
            [reader.when(table), reader.condition(table, "require")].map(|condition| condition.map(Box::new));
        let sweep = Sweep::read(reader, table, "sweep");
        let first_use = reader.used_axes.len();
        let has_condition = when.is_some() || require.is_some();
        let transfers = table.get("transfers").and_then(|transfers| match &transfers.kind {
            NodeKind::List(none) if none.is_empty() && has_condition => Some(Transfers::Structured(Vec::new())),
            _ => Transfers::read(reader, transfers),
        });
        let mut measured_uses = match &transfers {
            Some(Transfers::Structured(tables)) => tables.iter().flat_map(|table| table.uses.clone()).collect(),
            _ => reader.used_axes[first_use..].to_vec(),
        };
        let first_use = reader.used_axes.len();
        let size = reader.field(table.get("size"), str::parse::<Size>).map(Box::new);
        let options = read_options(reader, table);
        measured_uses.extend_from_slice(&reader.used_axes[first_use..]);
        let expect = Expect::read(reader, table.get("expect"));
        let checks = table.items("check").iter().filter_map(|check| CheckSpec::read(reader, check)).collect();
        let (span, mentions) = (table.get("name")?.span.clone(), std::mem::take(&mut reader.mentions));
        let (name, transfers) = (name?, transfers?);
        let has_calls =
            matches!(&transfers, Transfers::Structured(all) if all.iter().any(|table| table.call.is_some()));
        let owner = (format!("the test `{name}`"), has_calls);
        refuse_misleading_axes(&sweep, &measured_uses, &reader.used_axes, owner, reader.errors);
        Some(Self { name, span, was, tags, when, require, sweep, transfers, size, options, expect, checks, mentions })
    }
}

/// An unused axis repeats a run. But one that is named like a key only seems to set that key, and ids would claim
/// differences that were never measured. For a size, a count or an option, a use in a limit or a `where` is too little.
fn refuse_misleading_axes(
    sweep: &Sweep,
    measured_uses: &[Arc<str>],
    all_uses: &[Arc<str>],
    (owner, has_calls): (String, bool),
    errors: &mut Diagnostics,
) {
    for axis in sweep.unused(measured_uses) {
        let (name, key) = (&axis.name, axis.name.to_ascii_lowercase());
        let is_key = KEYS.contains(&&*key) || TRANSFER_KEYS.contains(&&*key);
        let fix = match &*key {
            _ if Spec::named(&key).is_ok() => format!("add `options.{key} = \"{{{{ {name} }}}}\"` to"),
            "size" => format!("add `size = \"{{{{ {name} }}}}\"` to"),
            _ if key == "subexecs" || (has_calls && call::KEYS.contains(&&*key)) => {
                format!("use `{{{{ {name} }}}}` in the transfers of")
            }
            _ if is_key && !axis.is_among(all_uses) => format!("use `{{{{ {name} }}}}` in"),
            _ => continue,
        };
        let message = format!("the axis `{name}` is named like a key, but changes nothing that is measured");
        let remedy = format!("{fix} {owner}, or give the axis another name if it only repeats");
        errors.refuse(&axis.span, message, remedy);
    }
}

fn read_options(reader: &mut Reader<'_>, table: Table<'_>) -> Vec<(&'static Spec, Field<Setting>)> {
    let options = table.pairs("options", reader.errors).iter().filter_map(|pair| {
        if reader.errors.is_full() {
            return None;
        }
        let spec = reader.errors.keep(Spec::named(&pair.key).map_err(|error| error.at(&pair.key_span)))?;
        Some((spec, reader.list_field(Some(&pair.value), Some(","), move |text| spec.parse(text))?))
    });
    options.collect()
}

impl Transfers {
    fn read(reader: &mut Reader<'_>, node: &Node) -> Option<Self> {
        if node.items().iter().all(|item| matches!(item.kind, NodeKind::Table(_))) && !node.items().is_empty() {
            let tables: Vec<_> = node.items().iter().map(|item| Structured::read(reader, item)).collect();
            return tables.into_iter().collect::<Option<_>>().map(Self::Structured);
        }
        if matches!(node.kind, NodeKind::List(_)) {
            let remedy = "write one line, such as \"2 4 (G0->G0->G1) (G1->G1->G0)\", or `[[test.transfers]]` tables";
            reader.errors.refuse(&node.span, "`transfers` is neither a line nor a list of tables", remedy);
            return None;
        }
        let dialect = reader.dialect;
        let line = reader.field(Some(node), move |text| match grammar::parse_line(text, dialect)? {
            Some(line) if !line.entries.is_empty() => Ok(Rc::new(line)),
            _ => Err(SyntaxError::from(Diagnostic::new(
                "this holds no transfer",
                "write a line such as \"1 4 (C0->C0->C0)\"",
            ))),
        });
        line.map(Self::Compact)
    }
}

fn parse_subexecs(text: &str) -> Result<u32, Diagnostic> {
    let count = text
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|count| count.fract() == 0.0 && (0.0..=f64::from(i32::MAX)).contains(count));
    count.map(|count| count as u32).ok_or_else(|| {
        let remedy = "use a whole number (`//` divides without a remainder), or leave it out to saturate the device";
        Diagnostic::new(format!("`{text}` is not a number of sub-executors"), remedy)
    })
}

impl Structured {
    fn read(reader: &mut Reader<'_>, node: &Node) -> Option<Self> {
        let table = reader.table(node, "a transfer", &transfer_keys());
        table.require(node, "this transfer", &[("exe", "\"G0\"")], reader.errors);
        let (outer_axes, first_use) = (reader.axes.len(), reader.used_axes.len());
        let each = Sweep::read(reader, table, "each");
        let first_use_by_keys = reader.used_axes.len();
        let (src, call) = (read_memory(reader, table.get("src")), CallSpec::read(reader, table).map(Box::new));
        let dst = read_memory(reader, table.get("dst").filter(|_| call.is_none()));
        let exe = reader.field(table.get("exe"), |text| grammar::parse_executor(text.trim()));
        let probe = reader.field(table.get("probe"), |text| Diagnostic::choice("probe", text));
        let subexecs = reader.field(table.get("subexecs"), parse_subexecs);
        let size = reader.field(table.get("size"), str::parse::<Size>);
        let (uses, measured_uses) =
            (reader.used_axes[first_use..].to_vec(), reader.used_axes[first_use_by_keys..].to_vec());
        let expect = Expect::read(reader, table.get("expect"));
        let owner = ("this transfer".to_owned(), call.is_some());
        refuse_misleading_axes(&each, &measured_uses, &reader.used_axes[first_use..], owner, reader.errors);
        if let Some(span) = expect.span_of("wall_min") {
            let message = "`wall_min` binds a whole run, not one transfer";
            reader.errors.refuse(span, message, "move it to the test's own `expect`");
        }
        reader.axes.truncate(outer_axes);
        Some(Self { span: node.span.clone(), each, src, exe: exe?, dst, probe, call, subexecs, size, expect, uses })
    }
}
