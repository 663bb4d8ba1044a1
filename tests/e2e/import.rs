//! TransferBench's logs as results.

use itertools::Itertools;
use regex_lite::Regex;
use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox, list, project};

const MACHINE: &str = "gpus = 3\nnics = 3\nsimulate.noise = '2%'";
const CONFIG: &str =
    "## a\n2 4 (G0->G0->G1) (C0->D1->G1G0)\n1 1 (N->G0->F1)+10(N->G1->F0)\n1 1 (C0->I0.1->C0)\n1 1 (G0->G0->N)";

fn log(sandbox: &Sandbox, variables: &str, what: &str) -> String {
    sandbox.shell(&format!("{variables} tb-suite legacy --simulate m.toml {what} >log.txt 2>&1"));
    sandbox.read("log.txt")
}

fn import(sandbox: &Sandbox, text: &str, flags: &str) -> Outcome {
    sandbox.write("log.txt", text).run(&format!("import log.txt --machine m.toml {flags}"))
}

/// Each transfer's case and route, with its figure as a log would print it.
fn figures(sandbox: &Sandbox) -> Vec<(String, f64)> {
    let of_run = |run: &Value| {
        let each = list(&run["transfers"]).iter().map(|transfer| {
            let figure = transfer["gb_per_s"].as_f64().or(transfer["latency_us"].as_f64()).unwrap();
            (
                format!("{} {}{}{}", run["id"], transfer["srcs"], transfer["exe"], transfer["dsts"]),
                (figure * 1e3).round() / 1e3,
            )
        });
        each.collect_vec()
    };
    list(&sandbox.results()["runs"]).iter().flat_map(of_run).collect()
}

#[track_caller]
fn assert_printed(sandbox: &Sandbox, text: &str, count: usize) {
    let printed =
        Regex::new(r"\d+\.\d+").unwrap().find_iter(text).map(|word| word.as_str().parse().unwrap()).collect_vec();
    let figures = figures(sandbox);
    assert_eq!(figures.len(), count, "{text}");
    figures.iter().for_each(|(name, figure)| assert!(printed.contains(figure), "{name}: {figure} in\n{text}"));
}

#[test]
fn our_own_tables_import_alike_in_every_layout_and_when_pasted() {
    let presets = [("c.cfg", 1, 5), ("p2p", 1, 40), ("a2a", 1, 6), ("hbm", 1, 3), ("a2a_n", 1, 18)];
    let of_ranks = [("c.cfg", 2, 12), ("a2a", 2, 6), ("nicrings", 2, 6), ("nicp2p", 2, 36), ("nica2a", 2, 30)];
    for (what, ranks, count) in presets.into_iter().chain(of_ranks) {
        let sandbox = Sandbox::new();
        sandbox.write("c.cfg", CONFIG).write("m.toml", format!("ranks = {ranks}\n{MACHINE}"));
        let text = log(&sandbox, "", what);
        import(&sandbox, &text, "").exits(0).says("imported from TransferBench's logs");
        assert_printed(&sandbox, &text, count);
        let (expected, others) =
            (figures(&sandbox), ["OUTPUT_TO_CSV=1", "SHOW_BORDERS=0", "SHOW_ITERATIONS=1 SHOW_PERCENTILES=90"]);
        let pasted =
            text.split('\n').map(|line| format!("2025-03-31T01:02:03.456Z {}", line.split_whitespace().join("\u{a0}")));
        let pasted = pasted.map(|line| line.replace('\\', "\\\\").replace('│', "\\|")).join("\r\n");
        for text in others.map(|variables| log(&sandbox, variables, what)).into_iter().chain([pasted]) {
            import(&sandbox, &text, "").exits(0);
            assert_eq!(figures(&sandbox), expected, "{text}");
        }
    }
}

#[test]
fn a_figure_goes_to_its_own_link() {
    for (what, id) in [("p2p", "p2p/one way by GFX[src=G2,dst=G1,size=256M]"), ("a2a", "a2a/by GFX[size=256M]")] {
        let sandbox = Sandbox::new();
        import(&sandbox, &log(sandbox.machine("fault = [{ link = 'G2->G1', factor = 0.5 }]"), "", what), "")
            .exits(1)
            .says("CAUSE  G2->G1: slow");
        assert!(sandbox.case(id)["verdict"] == "fail" && !sandbox.path("reports/latest/reproduce").exists());
    }
}

#[test]
fn the_layouts_of_old_releases_give_the_same_case() {
    let sandbox = Sandbox::new();
    let end = " Aggregate (CPU)  |  42.490 GB/s |    1.579 ms |     67108864 bytes | Overhead: 0.175 ms\n";
    let row = |route| format!("     Transfer 00  |  47.774 GB/s |    1.405 ms |     67108864 bytes | {route}\n{end}");
    let csv =
        "1,0,67108864,U0,DMA01,G1,1,47.774,1.405,0x7f00,0x7e00\n1,ALL,67108864,ALL,ALL,ALL,ALL,42.490,1.579,ALL,ALL\n";
    for text in [row("U0 -> DMA01.*:001 -> G1"), row("U0 -> D001:001 -> G1"), row("H0 -> D1:1 -> G1"), csv.to_owned()] {
        import(&sandbox, &text, "").exits(0);
        let name = r#""config/alone[transfer=(H0->D1->G1 1 64M)]" ["H0"]"D1"["G1"]"#;
        assert_eq!(figures(&sandbox), [(name.to_owned(), 47.774)], "{text}");
    }
}

#[test]
fn a_log_that_is_cut_anywhere_gives_no_wrong_figure_and_no_green_half_table() {
    for (what, first, last) in
        [("c.cfg", "Test 1:", " bytes │ Overhead"), ("p2p", "Unidir", "GPU 02  ->"), ("a2a", "SRC", "│  GPU 02 │ ")]
    {
        let sandbox = Sandbox::new();
        let text = log(sandbox.write("c.cfg", CONFIG).write("m.toml", MACHINE), "HIDE_ENV=1", what);
        import(&sandbox, &text, "").exits(0);
        let (whole, start) = (figures(&sandbox), text.find(first).unwrap());
        let end = text.find(last).unwrap() - 30;
        for cut in (start + 90..end).step_by(23).map(|at| text.floor_char_boundary(at)) {
            let outcome = import(&sandbox, &text[..cut], "");
            assert!(
                [2, 3].contains(&outcome.code) && figures(&sandbox).iter().all(|found| whole.contains(found)),
                "{}",
                &text[..cut]
            );
            outcome.says("log.txt:");
        }
    }
}

#[test]
fn what_cannot_be_read_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    let text = log(&sandbox, "HIDE_ENV=1", "a2a");
    let lines = text.lines().count();
    for (text, code, words) in [
        (text.replacen("48.00", "84.00", 1), 3, "do not add up".to_owned()),
        (text.clone() + &log(&sandbox, "", "scaling"), 3, "belong to no table that can be read".to_owned()),
        (text.clone() + "[ERROR] Unexpected mismatch at index 7\n", 1, format!("log/log.txt:{}", lines + 1)),
        (text.replace("GPU 02", "GPU 07"), 3, "the machine has no G7".to_owned()),
        ("hello".to_owned(), 2, "has no table of TransferBench's".to_owned()),
    ] {
        import(&sandbox, &text, "").exits(code).says(&words);
    }
}

#[test]
fn healthcheck_fails_where_the_log_does() {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", "like = 'mi300x'\nsimulate.fault = [{ link = 'G0->G1', factor = 0.5 }]");
    let text = log(&sandbox, "", "healthcheck");
    import(&sandbox, &text, "").exits(1).says("FAILED: 1 fail, 7 skipped").says("under its min of 43.65 GB/s");
    assert_printed(&sandbox, &text, 1);
}

#[test]
fn other_commands_work_on_imported_figures_and_keep_them_from_ours() {
    let sandbox = Sandbox::new();
    let (healthy, slow) =
        (log(&sandbox, "", "p2p"), log(sandbox.machine("fault = [{ device = 'G1', factor = 0.88 }]"), "", "p2p"));
    for night in 1..=12 {
        let (text, flags) =
            (if night > 6 { &slow } else { &healthy }, format!("--started 2024-03-{night:02} --out {night}"));
        import(&sandbox, text, &format!("{flags} --host n1")).exits(0);
        sandbox.run(&format!("history add {night} --db h.db")).exits(0);
    }
    sandbox.run("history report --db h.db").exits(1).says("2024-03-07");
    sandbox.run("baseline save 1 2 3 4 5 --to base.json").exits(0);
    sandbox.run("compare base.json 6").exits(0);
    assert_ne!(sandbox.run("compare base.json 7").says("12% slower").code, 0);
    for host in 1..=4 {
        import(&sandbox, if host == 4 { &slow } else { &healthy }, &format!("--host n{host} --out hosts/n{host}"))
            .exits(0);
    }
    sandbox.run("fleet hosts").exits(1).says("drain: n4\n");

    sandbox.write("ours.json", sandbox.read("6/results.json").replace("\"method\":1000", "\"method\":1"));
    sandbox.run("compare base.json ours.json").exits(1).says("the timing method was that of a log");
    sandbox.run("fleet hosts ours.json").exits(2).says("is imported, and ours.json is not");
}

#[test]
#[ignore = "needs ../shared"]
fn published_logs_import_with_their_printed_figures() {
    for (name, machine, code, count) in [
        ("1.50-mi250-p2p-4M", "mi250", 0, 280),
        ("1.67-gfx942-healthcheck", "mi300x", 1, 6),
        ("1.68-hbm", "mi300x", 0, 1),
        ("guide-mi300x-a2a", "mi300x", 0, 56),
        ("guide-mi300x-example-cfg", "mi300x", 0, 7),
        ("guide-mi300x-p2p", "mi300x", 0, 280),
        ("manual-a2a-dma-4-queues", "mi300x", 0, 56),
        ("manual-mi350x-nicrings-4-ranks", "mi350x", 0, 32),
    ] {
        let (sandbox, path) = (Sandbox::new(), project(&format!("../shared/field/real-logs/tb-{name}.txt")));
        sandbox.run(&format!("import '{}' --machine {machine}", path.display())).exits(code);
        assert_printed(&sandbox, &std::fs::read_to_string(path).unwrap(), count);
    }
}
