//! No files of `src` import each other in a circle.
//!
//! A file imports another if it names something that the other defines, whichever file re-exports it. A `mod` line is
//! no import, and a `pub use` is one only if the file uses the name itself. Unit tests are left out.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use regex_lite::{Captures, Regex};

struct Module {
    file: String,
    /// The path behind each name that a `use` brings in.
    aliases: BTreeMap<String, String>,
    /// Every path that the file's own code depends on.
    paths: BTreeSet<String>,
}

/// Modules by their paths, such as `crate::plan::checks`.
struct Modules(BTreeMap<String, Module>);

/// For each file, the files that it imports, each with one of the paths that lead there.
type Imports<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>;

/// `a::{b, c::{self, d}}` becomes `a::b`, `a::c` and `a::c::d`.
fn flattened(tree: &str) -> Vec<String> {
    let innermost_group = Regex::new(r"([\w:]+)::\{([^{}]*)\}").unwrap();
    let mut tree = tree.to_owned();
    while innermost_group.is_match(&tree) {
        let spell_out = |group: &Captures<'_>| {
            let members = group[2].split(',').map(str::trim).filter(|member| !member.is_empty());
            members.map(|member| format!("{}::{member}", &group[1])).join(",")
        };
        tree = innermost_group.replace(&tree, spell_out).into_owned();
    }
    tree.split(',').map(|path| path.replace("::self", "")).collect()
}

impl Module {
    fn read(file: &str, text: &str) -> Self {
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = Regex::new(r"//.*|\bmod \w+;").unwrap().replace_all(code, "");
        let use_line = Regex::new(r"(?m)^ *(pub(?:\(\w+\))? )?use ([^;]+);").unwrap();
        let body = use_line.replace_all(&code, "");
        let words: BTreeSet<&str> =
            body.split(|character: char| !character.is_alphanumeric() && !"_:".contains(character)).collect();
        let mut paths: BTreeSet<String> =
            words.iter().filter(|word| word.contains("::")).map(|path| path.trim_matches(':').to_owned()).collect();
        let mut aliases = BTreeMap::new();
        for line in use_line.captures_iter(&code) {
            for import in flattened(&line[2]) {
                let (path, name) = import.split_once(" as ").unwrap_or((&import, import.rsplit("::").next().unwrap()));
                if line.get(1).is_none() || words.contains(name) {
                    paths.insert(path.to_owned());
                }
                aliases.insert(name.to_owned(), path.to_owned());
            }
        }
        Self { file: file.to_owned(), aliases, paths }
    }
}

impl Modules {
    /// From each file's path below `src`, and its text.
    fn read<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let modules = files.into_iter().filter(|(file, _)| !file.ends_with("tests.rs")).map(|(file, text)| {
            let path = file.trim_end_matches(".rs").trim_end_matches("/mod").replace('/', "::");
            (format!("crate::{path}"), Module::read(file, text))
        });
        Self(modules.collect())
    }

    /// The module that defines what `path` means in the module `from`, unless another crate does.
    fn definer(&self, from: &str, path: &str) -> Option<String> {
        let mut module = from.to_owned();
        for (position, segment) in path.split("::").enumerate() {
            let child = format!("{module}::{segment}");
            let alias = self.0.get(&module).and_then(|module| module.aliases.get(segment));
            module = match (segment, alias) {
                ("crate", _) => "crate".to_owned(),
                ("self", _) => module,
                ("super", _) => module.rsplit_once("::")?.0.to_owned(),
                _ if self.0.contains_key(&child) => child,
                (_, Some(alias)) if alias.split("::").next() != Some(segment) => self.definer(&module, alias)?,
                _ => return (position > 0).then_some(module),
            };
        }
        Some(module)
    }

    fn imports(&self) -> Imports<'_> {
        let mut imports = Imports::new();
        for (name, module) in &self.0 {
            for path in &module.paths {
                let Some(other) = self.definer(name, path).and_then(|definer| self.0.get(&definer)) else { continue };
                if other.file != module.file {
                    imports.entry(&module.file).or_default().entry(&other.file).or_insert(path);
                }
            }
        }
        imports
    }
}

/// The files that `start` imports, directly or through others.
fn reached<'a>(imports: &Imports<'a>, start: &'a str) -> BTreeSet<&'a str> {
    let (mut reached, mut unvisited) = (BTreeSet::new(), vec![start]);
    while let Some(file) = unvisited.pop() {
        let imported = imports.get(file).into_iter().flat_map(BTreeMap::keys);
        unvisited.extend(imported.filter(|other| reached.insert(**other)));
    }
    reached
}

/// Names the files of each circle, and the imports among them.
fn circles(imports: &Imports<'_>) -> Vec<String> {
    let reach: BTreeMap<&str, BTreeSet<&str>> = imports.keys().map(|file| (*file, reached(imports, file))).collect();
    let circle_of = |file: &str| {
        let leads_back = |other: &&str| reach.get(other).is_some_and(|reached| reached.contains(file));
        reach[file].iter().copied().filter(leads_back).collect_vec()
    };
    let describe = |files: Vec<&str>| {
        let mut closing = files
            .iter()
            .cartesian_product(&files)
            .filter_map(|(file, other)| Some(format!("\n  {file} takes `{}` from {other}", imports[file].get(other)?)));
        format!("a circle of {}:{}", files.join(", "), closing.join(""))
    };
    reach.keys().map(|file| circle_of(file)).filter(|files| !files.is_empty()).unique().map(describe).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let sources = super::sources();
    let modules = Modules::read(sources.iter().map(|(file, _, text)| (&**file, &**text)));
    assert!(modules.imports().values().map(BTreeMap::len).sum::<usize>() > 500);
    let circles = circles(&modules.imports());
    assert!(circles.is_empty(), "{}", circles.join("\n"));
}

#[test]
fn a_circle_is_found_through_a_parent_or_a_re_export_but_declaring_is_none() {
    let circles_in = |parent: &str, a: &str, b: &str| {
        circles(&Modules::read([("f/mod.rs", parent), ("f/a.rs", a), ("f/b.rs", b)]).imports()).concat()
    };
    let parent = "mod a;\nmod b;\npub use self::a::A;\npub use b::B;\nstruct Shared;";
    assert_eq!(circles_in(parent, "use super::{B, Shared};", "use super::Shared; // not super::A"), "");
    assert_eq!(circles_in(parent, "use super::B;", "#[cfg(test)]\nmod tests {\n    use crate::f::A;\n}"), "");
    assert_eq!(
        circles_in(parent, "use super::B;", "use crate::{f::{self}, g};\nfn new() -> f::A {}"),
        "a circle of f/a.rs, f/b.rs:\n  f/a.rs takes `super::B` from f/b.rs\n  f/b.rs takes `f::A` from f/a.rs"
    );
    for own_use in ["fn new() -> A {}", "fn new() { A::new() }", "fn new() { a::new() }"] {
        let found = circles_in(&format!("{parent}\n{own_use}"), "use super::*;", "");
        assert!(found.starts_with("a circle of f/a.rs, f/mod.rs:"), "{own_use}: {found}");
    }
}
