//! The manual's examples run, its links lead somewhere, and its tables are the binary's.

use std::path::PathBuf;

use regex_lite::Regex;

use crate::sandbox::{Sandbox, project};

fn read(page: &str) -> String {
    std::fs::read_to_string(project(page)).unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(project("docs")).unwrap().map(|page| page.unwrap().path());
    let pages = docs
        .chain(["README.md", "CHANGELOG.md", "reports/README.md"].map(project))
        .filter(|page| page.extension().is_some_and(|own| own == "md"));
    pages.map(|page| (page.clone(), std::fs::read_to_string(page).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn commands(page: &str) -> Vec<String> {
    blocks(page, "sh")
        .iter()
        .flat_map(|block| block.replace("\\\n", " ").lines().map(str::to_owned).collect::<Vec<_>>())
        .collect()
}

/// Saves the page's named files, and runs its commands. One that is to fail says so in its remark.
fn follow(page: &str, adapt: impl Fn(&str) -> String) -> Sandbox {
    let (page, sandbox) = (read(page), Sandbox::new());
    for (name, text) in blocks(&page, "toml").iter().filter_map(|block| block.strip_prefix("# ")?.split_once('\n')) {
        sandbox.write(name, text);
    }
    let commands = commands(&page).into_iter().filter(|command| !command.starts_with("cargo "));
    let outcomes = commands.map(|command| sandbox.shell(&adapt(&command)).exits(command.contains("# exits 1").into()));
    assert!(outcomes.count() >= 3);
    sandbox
}

#[test]
fn the_readme_goes_red_and_the_manuals_waiver_makes_it_green() {
    let sandbox = follow("README.md", str::to_owned);
    assert!(read("README.md").lines().count() <= 80, "the README fits two screens");

    let reports = read("docs/reports.md");
    let run = || sandbox.run("run scenarios/ --tag quick --simulate slow.toml");
    run().exits(1).says(blocks(&reports, "text")[0]);
    let waiver = blocks(&reports, "toml").into_iter().find(|block| block.starts_with("[[waiver]]")).unwrap();
    let required: Vec<&str> = waiver.lines().filter(|line| !line.contains("optional")).collect();
    let lasting = required.join("\n").replace("2027", "2999");
    sandbox.write("scenarios/suite.toml", sandbox.read("scenarios/suite.toml") + &lasting);
    run().exits(0).says(blocks(&reports, "text").into_iter().find(|block| block.contains("waived")).unwrap());
}

#[test]
fn the_first_gate_and_the_drop_in_work_as_written() {
    follow("docs/first-gate.md", str::to_owned);
    let logs = "for preset in p2p a2a; do ./TransferBench --simulate mi300x $preset >$preset.log; done";
    follow("docs/migration.md", |command| command.replace("tb-suite import", &format!("{logs}; tb-suite import")));
}

/// A `text` block right after a `sh` block shows lines of its output.
#[test]
fn examples_show_real_output() {
    let example = Regex::new("```sh\n([^`]*)```\n\n```text\n((?s).*?)```").unwrap();
    let guides = ["first-gate", "migration", "clusters", "ci", "history", "burn-in", "health", "releases", "fabric"]
        .map(|name| format!("docs/{name}.md"));
    for name in guides.iter().map(String::as_str).chain(["README.md"]) {
        let (page, sandbox) = (read(name), Sandbox::new());
        for (name, text) in blocks(&page, "toml").iter().filter_map(|block| block.strip_prefix("# ")?.split_once('\n'))
        {
            sandbox.write(name, text);
        }
        assert!(example.is_match(&page));
        for found in example.captures_iter(&page) {
            let output = sandbox.shell(&format!("exec 2>&1\n{}", &found[1])).stdout;
            for line in found[2].lines().filter(|line| *line != "...") {
                assert!(
                    output.lines().any(|printed| printed == line),
                    "{name} shows `{line}`, but it prints\n{output}"
                );
            }
        }
    }
}

/// Jenkins runs a container as its own user, and the others as root.
#[test]
fn the_jenkins_recipe_adds_the_hosts_render_group() {
    let recipe = read("docs/recipes/Jenkinsfile");
    let lookup = Regex::new(r"def (\w+) = sh\(script: '(.*?)'").unwrap().captures(&recipe).unwrap();
    assert!(recipe.contains(&format!("--group-add ${{{}}}", &lookup[1])));
    let getent = "getent() { test \"$*\" = 'group render' && echo render:x:993:jenkins; }";
    assert_eq!(Sandbox::new().shell(&format!("{getent}; {}", &lookup[2])).exits(0).stdout, "993\n");
}

#[test]
fn the_rehearsal_of_a_release_finds_one_family() {
    let is_rehearsal =
        |command: &str| ["init", "--simulate", "--models mi300x"].iter().any(|part| command.contains(part));
    follow("docs/releases.md", |command| if is_rehearsal(command) { command } else { "true" }.to_owned());
}

#[test]
fn a_sound_cluster_is_accepted_and_the_rehearsal_drains_one_host() {
    let sandbox = follow("docs/fabric.md", |command| match command {
        _ if command.starts_with("sbatch ") => "true".to_owned(),
        _ if command.contains("# exits 1") || !command.contains("results/") => command.to_owned(),
        // The steps for real hosts, on three healthy ones.
        _ if command.contains("--tag health") => format!(
            "printf 'like = \"mi300x\"\\nhosts = \"n[1-3]\"' >sound.toml; printf 'n%s\\n' 1 2 3 >hosts.txt
            for HOSTNAME in n1 n2 n3; do {command} --simulate mi300x --host $HOSTNAME || exit; done"
        ),
        _ if command.contains(" fleet ") => format!("{command} && rm -r results"),
        _ => format!("{} --simulate sound.toml", command.replace("2h", "2m")),
    });
    assert_eq!(sandbox.read("reports/latest/drain.txt"), "gpu06\n");
}

#[test]
fn the_help_of_run_starts_with_the_ten_common_flags() {
    let flag = Regex::new(r"(?m)^ +(?:-\w, )?--([\w-]+)").unwrap();
    for help in ["run --help", "run -h"] {
        let text = Sandbox::new().run(help).exits(0).stdout;
        let flags: Vec<String> = flag.captures_iter(&text).take(11).map(|found| found[1].to_owned()).collect();
        assert_eq!(flags.join(" "), "tag filter rocm against baseline max-regression repeat set simulate out help");
    }
}

#[test]
fn every_command_in_the_manual_has_flags_that_exist() {
    let (sandbox, command, mut count) = (Sandbox::new(), Regex::new(r"tb-suite ([a-z][^|>&;#)]*)").unwrap(), 0);
    for line in pages().iter().flat_map(|(_, page)| commands(page)) {
        for found in
            command.captures_iter(line.split(" # ").next().unwrap()).filter(|found| !found[1].starts_with("legacy"))
        {
            sandbox.run(&format!("{} --help", &found[1])).exits(0);
            count += 1;
        }
    }
    assert!(count > 20);
}

#[test]
fn every_scenario_in_the_manual_passes_on_eight_gpus() {
    let pages = pages();
    let scenarios: Vec<&str> =
        pages.iter().flat_map(|(_, page)| blocks(page, "toml")).filter(|block| block.contains("[[test]]")).collect();
    assert!(scenarios.len() >= 3);
    for scenario in scenarios {
        let ranks = if scenario.contains("ranks") { 2 } else { 1 };
        Sandbox::with_scenario(scenario)
            .write("m.toml", format!("ranks = {ranks}\nnuma_nodes = 2\ngpus = 8\nnics = 8"))
            .simulate("")
            .exits(0);
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |heading: &str| {
        heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-").replace(['`', ',', '.', '\''], "")
    };
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has_heading = |name: &str| {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == name)
            };
            assert!(
                target.exists() && found.get(2).is_none_or(|name| has_heading(name.as_str())),
                "{} in {}",
                &found[0],
                path.display()
            );
        }
    }
}

#[test]
fn the_manual_lists_every_option_as_the_binary_does() {
    let (manual, listing) = (read("docs/options.md"), Sandbox::new().run("options").exits(0).stdout);
    assert!(
        listing.split("\n\n").all(|table| manual.contains(table)),
        "paste the output of `tb-suite options` into docs/options.md"
    );
}
