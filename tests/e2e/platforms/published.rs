//! Hosts that are known to work are green. The figures are those that their sources publish.

use serde_json::{Value, json};

use super::{PAGE, SUMMARY, shipped, with_machine};
use crate::sandbox::{JUNIT, RESULTS, Sandbox, list};

/// The start of the ids of some runs, and the GB/s that their transfers take in turn.
type Figures<'a> = &'a [(&'a str, &'a [f64])];

/// TransferBench 1.67 on eight gfx942 GPUs, from the tests of ROCm/cvs at 328748b3.
const GFX942: Figures = &[
    ("published/healthcheck/both ways", &[43.085, 43.045]),
    ("published/healthcheck/all to all", &[40.30, 40.73, 41.22, 40.71]),
    ("published/acceptance/a2a", &[46.38, 46.68]),
    ("published/acceptance/p2p one way", &[48.76]),
    ("published/acceptance/p2p both ways", &[45.82]),
    ("published/cvs/scaling", &[843.62]),
    ("published/cvs/schmoo[kind=local read]", &[3465.2]),
    ("published/cvs/schmoo[kind=local write]", &[1642.6]),
    ("published/cvs/schmoo[kind=local copy]", &[806.2]),
    ("published/cvs/schmoo[kind=remote read]", &[49.07]),
    ("published/cvs/schmoo[kind=remote write]", &[49.91]),
    ("published/cvs/schmoo[kind=remote copy]", &[49.31]),
    ("gpu/host-link/device to host[exe=G", &[54.70]),
    ("gpu/peers/pair[exe=G", &[48.66, 49.90]),
];

/// Seven links whose mean and extremes are those of the acceptance guide's `a2a`.
const GUIDE_LINKS: &[f64] = &[28.6, 43.7, 35.6, 35.7, 35.6, 35.7, 35.7];

const OTHER_SAMPLES: [(&str, &str, Figures); 10] = [
    (
        "AMD's acceptance guide",
        "mi300x",
        &[
            ("published/acceptance/a2a", GUIDE_LINKS),
            ("published/healthcheck/all to all", GUIDE_LINKS),
            ("gpu/peers/all to all", GUIDE_LINKS),
            ("published/acceptance/p2p one way", &[48.44]),
            ("published/acceptance/p2p both ways", &[46.24]),
            ("published/acceptance/example[test=1]", &[47.8]),
            ("published/acceptance/example[test=2]", &[48.35]),
            ("published/acceptance/example 3", &[32.8, 39.6]),
            ("published/acceptance/example[test=4]", &[1275.0]),
            ("published/acceptance/example[test=5]", &[20.3]),
            ("published/acceptance/example[test=6]", &[48.9]),
            ("gpu/host-link/device to host", &[55.24, 55.7, 56.3]),
            ("gpu/both-ways/host", &[43.84, 43.75]),
        ],
    ),
    ("AMD's blog on xGMI", "mi300x", &[("published/healthcheck/all to all", &[45.1, 47.2])]),
    (
        "TransferBench's manual, MI300X",
        "mi300x",
        &[
            ("published/cvs/schmoo[kind=local read]", &[1693.0]),
            ("published/cvs/schmoo[kind=local write]", &[1420.0]),
            ("published/cvs/schmoo[kind=local copy]", &[1427.0]),
            ("published/cvs/schmoo[kind=remote", &[49.6, 49.4, 49.4]),
            ("published/cvs/scaling", &[493.0]),
            ("gpu/peers/pair[exe=G", &[48.2, 49.6]),
            ("gpu/peers/all to all", &[315.0 / 7.0]),
        ],
    ),
    (
        "TransferBench's manual and AGFHC, MI350X, under the limits of MI355X",
        "mi355x",
        &[
            ("gpu/host-link/", &[54.8]),
            ("gpu/both-ways/host[exe=D", &[100.5 / 2.0]),
            ("gpu/peers/pair[exe=G", &[58.9, 59.1]),
            ("gpu/peers/all to all", &[360.0 / 7.0]),
            ("published/acceptance/a2a", &[360.0 / 7.0]),
        ],
    ),
    (
        "TransferBench 1.62 and its manual, MI350X",
        "mi350x",
        &[
            ("gpu/host-link/", &[54.8]),
            ("gpu/peers/pair[exe=G", &[57.3, 58.9, 59.1]),
            ("gpu/peers/all to all", &[51.4]),
            ("gpu/local/copy", &[2122.0]),
        ],
    ),
    (
        "rocm-bandwidth-test on ARCHER2",
        "like = 'mi210'\ngpus = 4\n[[link]]\nkind = 'xgmi'\npeak = 50",
        &[
            ("gpu/dma/host to device", &[26.98]),
            ("gpu/dma/device to host", &[28.17]),
            ("gpu/peers/pair[exe=D", &[42.11, 42.29]),
            ("gpu/both-ways/host[exe=D", &[40.48 / 2.0, 42.53 / 2.0]),
        ],
    ),
    (
        "reports on A100",
        "like = 'h100'\nevery_gpu = { name = 'A100', arch = 'sm_80', cus = 108, host_peak = 31.5 }\nsimulate.bandwidth.host = 25.5",
        &[("gpu/both-ways/host[exe=D", &[11.0, 24.0, 13.0, 25.0, 13.0, 25.0])],
    ),
    ("a report on MI308X", "like = 'mi300x'\ncus = 80", &[("gpu/host-link/device to host[exe=D", &[56.0])]),
    (
        "reports on H100",
        "h100",
        &[
            ("gpu/host-link/host to device[exe=G", &[35.2]),
            ("gpu/host-link/device to host[exe=G", &[52.8]),
            ("gpu/dma/host to device", &[51.0]),
            ("gpu/dma/device to host", &[52.0]),
            ("gpu/dma/peer read", &[380.0]),
            ("gpu/both-ways/peers", &[749.0 / 2.0]),
            ("gpu/local/copy", &[2900.0 / 2.0]),
        ],
    ),
    (
        "a report on H100 PCIe with 12 links",
        "like = 'h100'\ngpus = 2\ncus = 114\nsimulate.bandwidth.peer = 256.6\n[[link]]",
        &[("gpu/dma/peer read", &[256.6])],
    ),
];

/// Runs the shipped suite on a machine, and stores that as `simulated.json`.
fn simulated(machine: &str) -> Sandbox {
    let sandbox = with_machine(&if machine.contains('=') { machine.to_owned() } else { format!("like = '{machine}'") });
    shipped(&sandbox, "run", "--simulate m.toml --option num_iterations=1").exits(0);
    sandbox.write("simulated.json", sandbox.read(RESULTS));
    sandbox
}

/// Puts `figures` times `factor` in the place of the simulated samples, and stores that as `published.json`.
fn with_figures<'a>(sandbox: &'a Sandbox, figures: Figures, factor: f64) -> &'a Sandbox {
    sandbox.write("published.json", sandbox.read("simulated.json")).edit_json("published.json", |results| {
        for (prefix, rates) in figures {
            let mut rates = rates.iter().cycle();
            let runs = results["runs"].as_array_mut().unwrap().iter_mut();
            let chosen: Vec<&mut Value> = runs.filter(|run| run["id"].as_str().unwrap().starts_with(prefix)).collect();
            assert!(!chosen.is_empty(), "{prefix}");
            for run in chosen {
                let duration =
                    |transfer: &Value| transfer["bytes"].as_f64().unwrap() / rates.next().unwrap() / factor / 1e6;
                let durations: Vec<f64> = list(&run["transfers"]).iter().map(duration).collect();
                run["attempts"][0]["wall_ms"] = json!([durations.iter().copied().fold(0.0, f64::max)]);
                run["attempts"][0]["samples_ms"] = durations.iter().map(|ms| json!([ms])).collect();
            }
        }
    });
    sandbox
}

fn below_target(sandbox: &Sandbox) -> Vec<String> {
    let results = sandbox.results();
    let cases = list(&results["runs"]).iter().chain(list(&results["checks"]));
    let marked = cases.filter(|case| list(&case["marks"]).contains(&json!("below_target")));
    marked.map(|case| case["id"].as_str().unwrap().to_owned()).collect()
}

fn the_ten_misses() -> Vec<String> {
    let runs = ["published/cvs/schmoo[kind=local copy]", "published/healthcheck/all to all"].map(str::to_owned);
    runs.into_iter().chain((0..8).map(|gpu| format!("published/healthcheck/both ways/sum[exe=D{gpu}]"))).collect()
}

#[test]
fn the_published_gfx942_run_passes_below_ten_targets_and_fails_where_those_are_denied() {
    let sandbox = simulated("mi300x");
    with_figures(&sandbox, GFX942, 1.0);
    sandbox.run("judge published.json").exits(0).says("10 below target").says("is under its target of 87.30 GB/s");
    assert_eq!(below_target(&sandbox), the_ten_misses());
    for report in [JUNIT, SUMMARY, PAGE] {
        assert!(sandbox.read(report).replace('\\', "").matches("below_target").count() >= 10, "{report}");
    }
    sandbox.run("judge published.json --deny below_target").exits(1);
    let failed: Vec<String> = the_ten_misses().iter().map(|id| format!("fail {id}")).collect();
    assert!(sandbox.exceptions().iter().filter(|case| !case.starts_with("skipped")).eq(&failed));
}

#[test]
fn the_machine_that_is_fitted_to_that_run_misses_the_same_ten() {
    let sandbox = Sandbox::new();
    shipped(&sandbox, "run", "--simulate gfx942-published").exits(0);
    assert_eq!(below_target(&sandbox), the_ten_misses());
    for (prefix, published) in GFX942.iter().filter(|(prefix, _)| *prefix != "published/cvs/scaling") {
        let results = sandbox.results();
        let run = list(&results["runs"]).iter().find(|run| run["id"].as_str().unwrap().starts_with(prefix)).unwrap();
        let simulated = run["transfers"][0]["gb_per_s"].as_f64().unwrap();
        assert!((simulated / published[0] - 1.0).abs() < 0.02, "{prefix}: {simulated}");
    }
}

#[test]
fn every_published_sample_of_a_working_host_passes_even_if_it_were_five_percent_slower() {
    for (source, machine, figures) in OTHER_SAMPLES.into_iter().chain([("ROCm/cvs", "mi300x", GFX942)]) {
        let sandbox = simulated(machine);
        for factor in [1.0, 0.95] {
            let outcome = with_figures(&sandbox, figures, factor).run("judge published.json");
            assert_eq!(outcome.code, 0, "{source}, times {factor}: {}", outcome.stdout);
        }
    }
}
