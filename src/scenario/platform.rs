//! `platforms/NAME.toml`: the variables of one hardware model, and what a host of that model must have.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::reader::{Condition, Field, Mention, Reader};
use super::tree::{Node, NodeKind, Table};
use super::variables::Variables;
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::model::selection::Dialect;

const KEYS: [&str; 5] = ["description", "like", "when", "require", "vars"];

pub struct Platform {
    pub name: String,
    pub span: Span,
    /// Sees only the facts of the machine.
    pub when: Option<Condition>,
    pub when_mentions: Vec<Mention>,
    pub requirements: Vec<Requirement>,
    pub mentions: Vec<Mention>,
    pub vars: Variables,
}

pub struct Requirement {
    pub holds: Condition,
    /// What to say where it does not hold.
    pub otherwise: Option<Field<String>>,
}

/// Every platform among these files, in the order of their names.
pub fn read_all(sources: &[Arc<Source>], errors: &mut Diagnostics) -> Vec<Platform> {
    let parsed = sources.iter().filter_map(|source| {
        let name = Path::new(&source.path).file_stem()?.to_string_lossy().into_owned();
        Some((name, Node::parse(source, errors)?))
    });
    let nodes: BTreeMap<String, Node> = parsed.collect();
    let platforms = nodes.iter().filter_map(|(name, node)| {
        let merged = with_its_like(node, &nodes);
        Some(Platform::read(name, &errors.keep(merged)?, errors))
    });
    platforms.collect()
}

fn like(node: &Node) -> Option<&Node> {
    node.pairs("").ok()?.iter().find(|pair| &*pair.key == "like").map(|pair| &pair.value)
}

fn with_its_like(node: &Node, all: &BTreeMap<String, Node>) -> Result<Node, Diagnostic> {
    let Some(named) = like(node) else { return Ok(node.clone()) };
    let unknown = |name| Diagnostic::unknown("platform", name, all.keys().map(String::as_str)).at(&named.span);
    match all.get(named.text()?) {
        None => Err(unknown(named.text()?)),
        Some(base) if like(base).is_some() => {
            Err(Diagnostic::new("that platform is itself `like` another", "name one that is not").at(&named.span))
        }
        Some(base) => Ok(node.over(base)),
    }
}

impl Platform {
    fn read(name: &str, root: &Node, errors: &mut Diagnostics) -> Self {
        let table = Table::new(root, "a platform", &KEYS, errors);
        table.text("description", errors);
        if root.pairs("a platform").is_ok_and(<[_]>::is_empty) {
            let remedy = "give it a `when` and `[vars]`, or remove the file";
            errors
                .push(Diagnostic::new("this platform is empty, and would match every machine", remedy).at(&root.span));
        }
        let vars = Variables::read(table, errors);
        let reader = &mut Reader::new(errors, Dialect::default());
        let when = reader.condition(table, "when");
        let when_mentions = std::mem::take(&mut reader.mentions);
        let requirements = match table.get("require").map(|node| &node.kind) {
            Some(NodeKind::List(_) | NodeKind::Table(_)) => {
                table.items("require").iter().filter_map(|node| Requirement::read(reader, node)).collect()
            }
            _ => Vec::from_iter(reader.condition(table, "require").map(|holds| Requirement { holds, otherwise: None })),
        };
        let (span, mentions) = (table.get("when").unwrap_or(root).span.clone(), std::mem::take(&mut reader.mentions));
        Self { name: name.to_owned(), span, when, when_mentions, requirements, mentions, vars }
    }
}

impl Requirement {
    fn read(reader: &mut Reader<'_>, node: &Node) -> Option<Self> {
        let table = reader.table(node, "a requirement", &["holds", "otherwise"]);
        table.require(node, "this requirement", &[("holds", "\"gpus == 8\"")], reader.errors);
        let otherwise = reader.field(table.get("otherwise"), |text| Ok::<_, Diagnostic>(text.to_owned()));
        Some(Self { holds: reader.condition(table, "holds")?, otherwise })
    }
}
