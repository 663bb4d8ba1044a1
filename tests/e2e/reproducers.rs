//! The files that show a cause without tb-suite.

use std::collections::BTreeMap;

use itertools::Itertools;
use regex_lite::Regex;
use serde_json::Value;

use crate::calls::call;
use crate::gpu::{LIBRARIES, hip};
use crate::page::NAME;
use crate::sandbox::{Sandbox, list, pairs, project};

const FIRST: &str = "reports/latest/reproduce/1";

/// One shipped run for each value of `kind`.
fn shipped(sandbox: &Sandbox, flags: &str, kind: impl Fn(&Value) -> Option<String>) -> Vec<Value> {
    let plan = sandbox.run(&format!("plan '{}' --machine m.toml --json {flags}", project("scenarios").display()));
    let plan = plan.exits(0).json();
    list(&plan["runs"]).iter().filter(|run| kind(run).is_some()).unique_by(|run| kind(run)).cloned().collect()
}

/// The path and the filter of a run.
fn chosen(run: &Value) -> String {
    format!("'{}' --filter \"{}\"", run["test"]["path"].as_str().unwrap(), run["id"].as_str().unwrap())
}

/// Makes this shipped run red, on a simulated machine that is slower than `m.toml`.
fn redden(sandbox: &Sandbox, run: &Value, flags: &str) {
    let faults = ["G0", "G1", "C0"].map(|device| format!("{{ device = '{device}', factor = 0.4 }}")).join(", ");
    sandbox.write("slow.toml", format!("{}\nsimulate.fault = [{faults}]", sandbox.read("m.toml")));
    sandbox.run(&format!("run {} --simulate slow.toml --against simulate=m.toml {flags}", chosen(run))).exits(1);
}

#[test]
fn a_script_gives_the_same_transfers_and_options_under_legacy() {
    let (sandbox, tags) = (Sandbox::new(), "--tag full --tag health --tag burn-in");
    sandbox.write("m.toml", "like = 'mi300x'\nsimulate.noise = 0");
    let runs = shipped(&sandbox, tags, |run| {
        let transfer = &run["transfers"][0];
        let shape = [&run["options"], &transfer["default_shape"], &transfer["probe"], &transfer["laps"]];
        let letters = transfer["exe"].as_str()?.replace(char::is_numeric, "");
        transfer["call"].is_null().then(|| format!("{} {letters} {shape:?}", run["test"]["file"]))
    });
    assert!(runs.len() > 25, "{}", runs.len());
    let legacy = "TB_DUMP_CFG_FILE=dump exec tb-suite legacy --simulate m.toml \"$@\"";
    sandbox.write("bin/TransferBench", format!("#!/bin/sh\nenv >env\n{legacy}"));
    for run in runs {
        redden(&sandbox, &run, "");
        let script = format!("chmod +x bin/*; rm -f dump; PATH=bin:$PATH {FIRST}/run.sh");
        let (printed, id) = (sandbox.shell(&script).exits(0).stdout, run["id"].as_str().unwrap());
        let environment = sandbox.read("env");
        let variables: BTreeMap<&str, &str> = environment.lines().filter_map(|line| line.split_once('=')).collect();
        for (key, value) in run["options"].as_object().into_iter().flatten() {
            let value = value.as_str().map_or(value.to_string(), str::to_owned);
            assert_eq!(variables.get(key.to_uppercase().as_str()), Some(&value.as_str()), "{id}");
        }
        let transfer = &run["transfers"][0];
        let is_kernel = transfer["exe"].as_str().unwrap().starts_with('G') && transfer["laps"].is_null();
        if is_kernel && run["options"]["gfx_single_team"].is_null() {
            assert_eq!(variables["GFX_SINGLE_TEAM"], if transfer["default_shape"] == true { "1" } else { "0" }, "{id}");
        }
        let plan = sandbox.run(&format!("plan {} --machine m.toml --cfg", chosen(&run))).stdout;
        match plan.lines().skip_while(|line| *line != format!("## {id}")).nth(1) {
            Some(line) => assert!(sandbox.read("dump").contains(line), "{id}: {}", sandbox.read("dump")),
            None => assert!(printed.contains(&format!(" {}", transfer["subexecs"])), "{id}: {printed}"),
        }
    }
}

#[test]
fn an_exported_line_names_the_options_that_it_needs() {
    let scenario = "[[test]]\nname = 't'\noptions.gfx_unroll = 2\ntransfers = [{ src = 'G0', exe = 'G0', dst = 'G0' }]";
    let outcome = Sandbox::with_scenario(scenario).run("plan s.toml --machine mi300x --cfg").exits(0);
    outcome.says("# The next line needs GFX_UNROLL=2 GFX_SINGLE_TEAM=1 GFX_TEMPORAL=3\n## s/t\n-1 (");
}

#[test]
fn a_report_has_versions_and_figures_but_names_no_host_and_users_text_stays_text() {
    let named = format!("'''{NAME}*/ $(touch hit) \\'''");
    let of_call = call("call = 'copy_peer'; src = 'G0'; dst = 'G1'", "").replace("'t'", &named);
    for scenario in [pairs("").replace("'pair'", &named), of_call] {
        let sandbox = Sandbox::with_scenario(&scenario);
        let machine = |rocm: &str, rest: &str| {
            let software = format!("rocm = '{rocm}', kernel = '6.8-secret7', HSA_XNACK = '1; touch hit'");
            let names = "name = 'secret7.lab.example'\nevery_gpu.state.serial = 'PCB052715'";
            format!("gpus = 3\n{names}\nsoftware = {{ {software} }}\n{rest}")
        };
        sandbox.write("old.toml", machine("7.1.0", ""));
        sandbox.write("m.toml", machine("7.2.0", "simulate.fault = [{ link = 'G0->G1', factor = 0.5 }]"));
        sandbox.simulate("--against simulate=old.toml").exits(1);
        sandbox.run("bisect s.toml --builds simulate=./old.toml simulate=./m.toml").exits(1);
        let figures = Regex::new(r"measured 2[34]\.\d+ GB/s on the candidate, and 4[78]\.").unwrap();
        for folder in [FIRST, "reports/bisect/reproduce/1"] {
            let all = sandbox.shell(&format!("cat {folder}/*")).exits(0).stdout;
            assert!(["secret7", "PCB052715", "<script", "<img"].iter().all(|word| !all.contains(word)), "{all}");
            let report = sandbox.read(&format!("{folder}/report.md"));
            assert!(report.contains("| rocm | 7.2.0 | 7.1.0 |") && report.contains("gfx942"), "{report}");
            assert!(figures.is_match(&report) && !all.replace(&report, "").contains("touch"), "{all}");
        }
        assert!(sandbox.read("reports/bisect/reproduce/1/report.md").starts_with("## m.toml is the first bad build"));

        sandbox.write(&format!("{FIRST}/a.out"), "").simulate("").exits(0);
        assert_eq!(sandbox.shell("find reports/latest/reproduce -type f").stdout, format!("{FIRST}/a.out\n"));
    }
}

/// Builds the first reproducer against the real headers and the stand-in.
fn build(sandbox: &Sandbox) {
    let root = LIBRARIES.join("rocm").display().to_string();
    let flags = format!("-std=c++17 -Wall -Wextra -Werror -pthread -D__HIP_PLATFORM_AMD__ -isystem '{root}/include'");
    sandbox.shell(&format!("g++ {flags} {FIRST}/main.cpp -L'{root}/lib' -lamdhip64 -l:libhiprtc.so.7")).exits(0);
}

/// The time that the program measures, in some unit.
fn duration(sandbox: &Sandbox, defect: &str) -> f64 {
    let outcome = sandbox.shell(&format!("STANDIN_CALL_US=1000 STANDIN_DEFECT={defect} ./a.out")).exits(0);
    let printed = outcome.says("tb-suite measured").stdout;
    let words = printed.split_whitespace().collect_vec();
    let figure: f64 = words[3].parse().unwrap();
    if words[4] == "us" { figure } else { 1.0 / figure }
}

#[test]
#[ignore = "needs the HIP headers"]
fn the_program_for_each_kind_of_shipped_call_shows_a_planted_regression() {
    let (sandbox, flags) = (hip(), "--tag runtime --set largest_copy=1M --option num_iterations=3");
    sandbox.write("m.toml", "gpus = 2");
    let runs = shipped(&sandbox, flags, |run| {
        let transfer = &run["transfers"][0];
        let traits = transfer["call"].as_object()?.iter().map(|(key, value)| match key.as_str() {
            "rect" => format!("{}", value["depth"] == 1),
            "offset" => String::new(),
            _ => value.to_string(),
        });
        Some(format!("{} {} {}", transfer["srcs"], list(&run["transfers"]).len(), traits.format("")))
    });
    assert!(runs.len() > 60, "{}", runs.len());
    for run in runs {
        redden(&sandbox, &run, flags);
        build(&sandbox);
        let is_of_return = run["transfers"][0]["call"]["timed"] == "return";
        let defect = if is_of_return { "slow=60:return" } else { "slow=30:from=0" };
        let [healthy, slow] = ["", defect].map(|defect| duration(&sandbox, defect));
        assert!(slow > 2.0 * healthy, "{}: {healthy} and {slow}", run["id"]);
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_program_shows_the_wrong_data_the_error_or_the_leak_of_its_run() {
    for (defect, filter, code, words) in [
        ("overrun:odd-pitch", "pitch/with the host[*async,way=upload,pitch=1042,rows=64]", 1, "byte 1024 of b1"),
        ("early:download,after-kernel", "order/there, through*false,size=40]", 1, "wrong data: byte 0 of b3"),
        ("skip:imported", "concurrency/from another process[to=0,size=4K]", 1, "wrong data: byte 0 of b1"),
        ("error:pool", "allocation/from a pool[threads=1,size=4K]", 2, "hipMallocAsync"),
        ("leak:export", "allocation/with an IPC handle[size=1M]", 1, "a leak: 30 MiB of the GPU's memory"),
    ] {
        let (sandbox, suite) = (hip(), project("scenarios/runtime"));
        let run = format!("run '{}' --filter 'runtime/{filter}' --set call_patience=10000000", suite.display());
        sandbox.shell(&format!("STANDIN_DEFECT={defect} tb-suite {run}"));
        build(&sandbox);
        sandbox.shell("./a.out").exits(0);
        sandbox.shell(&format!("STANDIN_DEFECT={defect} ./a.out")).exits(code).says(words);
    }
}
