//! The code keeps to `docs/architecture.md`.

mod circles;

use std::collections::HashMap;

use regex_lite::Regex;

use crate::sandbox::project;

/// Each file's path below `src`, its top module, and its text.
fn sources() -> Vec<(String, String, String)> {
    let files = walkdir::WalkDir::new(project("src"))
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file());
    let sources = files.map(|file| {
        let path = file.path().strip_prefix(project("src")).unwrap().display().to_string();
        let module = path.split(['/', '.']).next().unwrap().to_owned();
        (path, module, std::fs::read_to_string(file.path()).unwrap())
    });
    sources.filter(|(_, module, _)| module != "lib" && module != "main").collect()
}

/// The row of each module in the page's table.
fn rows() -> HashMap<String, usize> {
    let page = std::fs::read_to_string(project("docs/architecture.md")).unwrap();
    let table =
        page.lines().skip_while(|line| !line.starts_with("| `src/`")).skip(2).take_while(|line| line.starts_with('|'));
    let modules = |(row, line): (usize, &str)| {
        line.split('|')
            .nth(1)
            .unwrap()
            .split('`')
            .skip(1)
            .step_by(2)
            .map(|name| (name.to_owned(), row))
            .collect::<Vec<_>>()
    };
    table.enumerate().flat_map(modules).collect()
}

#[test]
fn a_module_imports_only_from_its_own_row_and_those_above() {
    let (rows, mut imports) = (rows(), 0);
    let path_or_group = Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap();
    // In a group, only what follows its opening brace or a comma at its top level is a module.
    let (inner_group, member) = (Regex::new(r"::\{[^{}]*\}").unwrap(), Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap());
    for (path, module, text) in sources() {
        let own = rows.get(&module).unwrap_or_else(|| panic!("`{module}` is in no row of docs/architecture.md"));
        let climb_to_root = "super::".repeat(path.matches('/').count() + usize::from(!path.ends_with("mod.rs")));
        assert!(
            !text.lines().any(|line| line.starts_with(&format!("use {climb_to_root}"))),
            "{path} hides an import behind `super`"
        );
        for found in path_or_group.captures_iter(&text) {
            for used in member.captures_iter(&inner_group.replace_all(&found[1], "")) {
                assert!(rows[&used[1]] <= *own, "{path} imports `{}`, from a row below its own", &used[1]);
                imports += 1;
            }
        }
    }
    assert!(imports > 500);
}

#[test]
fn the_pure_modules_do_no_input_or_output() {
    let outside = Regex::new(r"std::(fs|env|io|net|process)\b|SystemTime|Instant|println!|crate::input\b").unwrap();
    let pure = ["model", "diagnostic", "stats", "grammar", "plan", "record", "figures", "schedule", "judge", "bisect"];
    for (path, _, text) in
        sources().iter().filter(|(path, module, _)| pure.contains(&&**module) && !path.contains("tests"))
    {
        assert_eq!(outside.find(text).map(|found| found.as_str()), None, "{path}");
    }
}

#[test]
fn no_two_types_share_a_name() {
    let declaration =
        r"(?m)^\s*(?:(?:pub(?:\(.*\))? )?(?:struct|enum|union|trait|type) |(?:function_table|lettered)!\()([A-Z]\w*)";
    let declaration = Regex::new(declaration).unwrap();
    // Every implementation of a trait repeats the names of its associated types.
    let associated = ["Err", "Error", "Item", "Output", "Target", "Value"];
    let mut files = HashMap::new();
    for (path, _, text) in sources() {
        for found in declaration.captures_iter(&text) {
            let name = &found[1];
            if found[0].trim_start().starts_with("type ") && associated.contains(&name) {
                continue;
            }
            if let Some(other) = files.insert(name.to_owned(), path.clone()) {
                panic!("both {other} and {path} declare a `{name}`");
            }
        }
    }
    assert!(files.len() > 400);
}

#[test]
fn every_dependency_is_used() {
    let manifest: toml::Table = std::fs::read_to_string(project("Cargo.toml")).unwrap().parse().unwrap();
    let code: String = sources().into_iter().map(|(.., text)| text).collect();
    for name in manifest["dependencies"].as_table().unwrap().keys() {
        assert!(code.contains(&format!("{}::", name.replace('-', "_"))), "nothing in src uses {name}");
    }
}
