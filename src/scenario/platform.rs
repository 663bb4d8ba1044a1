//! `platforms/NAME.toml`: the variables of one hardware model, and what a host of that model must have.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::reader::{Condition, Mention, Reader};
use super::tree::{Node, NodeKind, Table};
use super::variables::Variables;
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::model::limits::Limit;
use crate::model::selection::Dialect;
use crate::model::units::{Size, parse_rate};

const KEYS: [&str; 6] = ["description", "like", "when", "require", "floors", "vars"];

pub struct Platform {
    pub name: String,
    pub span: Span,
    /// The platforms that it is `like`, directly or through others.
    pub bases: Vec<String>,
    pub floors: Vec<CaseFloor>,
    /// Sees only the facts of the machine.
    pub when: Option<Condition>,
    pub when_mentions: Vec<Mention>,
    pub requirements: Vec<Condition>,
    pub mentions: Vec<Mention>,
    pub vars: Variables,
}

/// Raises the `min` of the transfers of one size in some cases.
pub struct CaseFloor {
    /// A glob.
    pub cases: String,
    pub bytes: u64,
    pub min: Limit,
}

/// Every platform among these files, in the order of their names.
pub fn read_all(sources: &[Arc<Source>], errors: &mut Diagnostics) -> Vec<Platform> {
    let parsed = sources.iter().filter_map(|source| {
        let name = Path::new(&source.path).file_stem()?.to_string_lossy().into_owned();
        Some((name, Node::parse(source, errors)?))
    });
    let nodes: BTreeMap<String, Node> = parsed.collect();
    let platforms = nodes.iter().filter_map(|(name, node)| {
        let (merged, bases) = errors.keep(with_its_bases(node, &nodes))?;
        Some(Platform::read(name, &merged, bases, errors))
    });
    platforms.collect()
}

fn like(node: &Node) -> Option<&Node> {
    node.pairs("").ok()?.iter().find(|pair| &*pair.key == "like").map(|pair| &pair.value)
}

fn with_its_bases(node: &Node, all: &BTreeMap<String, Node>) -> Result<(Node, Vec<String>), Diagnostic> {
    let (mut merged, mut bases, mut next) = (node.clone(), Vec::new(), like(node));
    while let Some(named) = next {
        let name = named.text()?.to_owned();
        let base = all
            .get(&name)
            .ok_or_else(|| Diagnostic::unknown("platform", &name, all.keys().map(String::as_str)).at(&named.span))?;
        if bases.contains(&name) {
            return Err(Diagnostic::new("these platforms are `like` each other in a circle", "remove one `like`")
                .at(&named.span));
        }
        (merged, next) = (merged.over(base), like(base));
        bases.push(name);
    }
    Ok((merged, bases))
}

fn read_floor(node: &Node, errors: &mut Diagnostics) -> Option<CaseFloor> {
    let table = Table::new(node, "a floor", &["cases", "size", "min"], errors);
    table.require(
        node,
        "this floor",
        &[("cases", "\"gpu/peers/*\""), ("size", "\"256M\""), ("min", "\"40 GB/s\"")],
        errors,
    );
    let cases = table.text("cases", errors);
    let mut reader = Reader::new(errors, Dialect::default());
    let (size, min) = (reader.field(table.get("size"), str::parse::<Size>), reader.field(table.get("min"), parse_rate));
    let nothing = &reader.without_variables("a floor")?;
    let min = errors.keep(min?.limit(nothing))?;
    Some(CaseFloor { cases: cases?, bytes: errors.keep(size?.get(nothing))?.0, min })
}

impl Platform {
    fn read(name: &str, root: &Node, bases: Vec<String>, errors: &mut Diagnostics) -> Self {
        let table = Table::new(root, "a platform", &KEYS, errors);
        table.text("description", errors);
        if root.pairs("a platform").is_ok_and(<[_]>::is_empty) {
            let remedy = "give it a `when` and `[vars]`, or remove the file";
            errors.refuse(&root.span, "this platform is empty, and would match every machine", remedy);
        }
        let vars = Variables::read(table, errors);
        let floors = table.items("floors").iter().filter_map(|floor| read_floor(floor, errors)).collect();
        let reader = &mut Reader::new(errors, Dialect::default());
        let when = reader.condition(table, "when");
        let when_mentions = std::mem::take(&mut reader.mentions);
        let requirements = match table.get("require").map(|node| &node.kind) {
            Some(NodeKind::List(_) | NodeKind::Table(_)) => {
                table.items("require").iter().filter_map(|node| read_requirement(reader, node)).collect()
            }
            _ => Vec::from_iter(reader.condition(table, "require")),
        };
        let (span, mentions) = (table.get("when").unwrap_or(root).span.clone(), std::mem::take(&mut reader.mentions));
        Self { name: name.to_owned(), span, bases, floors, when, when_mentions, requirements, mentions, vars }
    }
}

fn read_requirement(reader: &mut Reader<'_>, node: &Node) -> Option<Condition> {
    let table = reader.table(node, "a requirement", &["holds", "otherwise"]);
    table.require(node, "this requirement", &[("holds", "\"gpus == 8\"")], reader.errors);
    let otherwise = reader.field(table.get("otherwise"), |text| Ok::<_, Diagnostic>(text.to_owned()));
    let mut condition = reader.condition(table, "holds")?;
    condition.stated_reason = otherwise;
    Some(condition)
}
