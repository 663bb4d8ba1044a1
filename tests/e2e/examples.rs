//! The pages on writing tests show real output, and describe everything that a template can use.

use regex_lite::Regex;

use crate::sandbox::{Sandbox, project};

fn read(path: &str) -> String {
    std::fs::read_to_string(project(path)).unwrap()
}

/// Saves each block that starts with its file's name, and holds each `$ command` to the lines below it.
#[test]
fn each_example_prints_what_its_page_shows() {
    for page in ["docs/scenarios.md", "docs/syntax.md", "docs/templates.md"] {
        let (sandbox, text, mut commands) = (Sandbox::new(), read(page), 0);
        for (language, block) in text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            if let Some((name, _)) = block.strip_prefix("# ").and_then(|rest| rest.split_once('\n')) {
                sandbox.write(name, block);
            }
            for (command, shown) in
                block.split("$ ").filter_map(|own| own.split_once('\n')).filter(|_| language == "console")
            {
                let printed = sandbox.shell(&format!("({command}) 2>&1")).stdout;
                let mut lines = printed.lines();
                assert!(shown.lines().all(|shown| lines.any(|line| line == shown)), "{page}: {command}\n{printed}");
                commands += 1;
            }
        }
        assert!(commands > 0, "{page}");
    }
}

#[test]
fn each_function_gives_what_its_page_shows() {
    let (page, row) = (read("docs/templates.md"), Regex::new(r"(?m)^\| `(.*?)` \| `(.*?)` \|").unwrap());
    let rows = row.captures_iter(page.split_once("## Functions").unwrap().1);
    let conditions = rows.map(|row| format!("({}) | string == ({}) | string", row[1].replace('\\', ""), &row[2]));
    let test = |(number, condition)| {
        format!("[[test]]\nname = 't{number}'\ntransfers = '1 1 (C0->C0->C0)'\nrequire = \"{condition}\"\n")
    };
    let scenario: String = conditions.enumerate().map(test).collect();
    Sandbox::with_scenario(&scenario.replace("(range(1, 7, 2))", "(range(1, 7, 2) | list)"))
        .simulate("")
        .exits(0)
        .says("7 pass");
}

#[test]
fn every_fact_and_function_of_templates_is_in_the_manual() {
    let (page, facts) = (read("docs/templates.md"), read("src/plan/facts.rs"));
    let names = |source: &str, before: &str| -> Vec<String> {
        let found = Regex::new(&format!(r#"{before}\(\s*"(\w+)","#)).unwrap();
        found.captures_iter(source).map(|name| name[1].to_owned()).collect()
    };
    let fields_of =
        |function: &str| names(facts.split_once(function).unwrap().1.split_once("\n}").unwrap().0, r"[\s\[]");
    let mut wanted = names(&facts, "define");
    wanted.extend(names(&read("src/scenario/template.rs"), "add_(?:function|filter)"));
    // Jinja has `chain` too.
    wanted.retain(|name| name != "chain");
    for (function, prefix) in
        [("fn gpu_facts", "gpu[i]"), ("fn nic_facts", "nic[i]"), ("fn link_facts", "link(a, b)"), ("fn facts", "[i]")]
    {
        wanted.extend(fields_of(function).iter().map(|field| format!("{prefix}.{field}`")));
    }
    let is_there = |name: &str| match name.ends_with('`') {
        true => page.contains(name),
        false => Regex::new(&format!(r"(?m)^\| `([^`]* )?{name}[`(\[]")).unwrap().is_match(&page),
    };
    let absent: Vec<&String> = wanted.iter().filter(|name| !is_there(name)).collect();
    assert!(wanted.len() > 50 && absent.is_empty(), "docs/templates.md lacks {absent:?}");
}
