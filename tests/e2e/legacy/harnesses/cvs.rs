//! AMD's Cluster Validation Suite: ROCm/cvs at dddd9143 for the health tests and the preflight, at 328748b3 for their
//! charts, and at 2f573bb3 for the NIC tests. The floors are those of its configuration for MI300X.

use itertools::{Itertools, iproduct};

use super::{Check, all_reach, dead_link, failed, found, matches, presets, typed, unusable_gpus, wrong_data};
use crate::legacy::{on, simulated};
use crate::sandbox::{Outcome, Sandbox, fault};

/// The published hosts miss some of these floors, and this ideal one meets them.
const HOST: &str = "mi300x";
const DECIMAL: &str = r"\s+([0-9.]+)";
const PREFLIGHT: &str = "NUM_ITERATIONS=2 NUM_WARMUPS=0 SIZE_LIST=1K,16M ALWAYS_VALIDATE=1 USE_REMOTE_READ=1 \
    BLOCK_BYTES=256 RUN_PARALLEL=1 USE_BDMA=0 FORCE_SINGLE_POD=1 TransferBench smoketest";

/// The search that every health test makes. Its first two phrases end in a space, so "Test FAILED" is not one of them.
pub fn scan_objects(text: &str) -> bool {
    let phrases = ["test fail ", "test error ", "abort", "traceback", "no such file", "fatal", "process memory policy"];
    phrases.iter().any(|phrase| text.to_lowercase().contains(phrase))
}

/// A health test reads both streams, and never the exit code.
fn health(host: &Sandbox, line: &str, rule: impl Fn(&str) -> bool) -> bool {
    let text = typed(host, &format!("{line} 2>&1")).stdout;
    !scan_objects(&text) && rule(&text)
}

fn first_reaches(text: &str, pattern: &str, floors: &[f64]) -> bool {
    found(text, pattern).first().is_some_and(|figures| all_reach(figures, floors))
}

fn preflight_objects(Outcome { code, stdout, .. }: &Outcome) -> bool {
    *code != 0 || matches(stdout, r"(?i)\b(failed|failure|fatal|aborte?d?)\b|\[\s*(fail|error)\s*\]|\|\s*F\s*\|")
}

const CHECKS: [Check; 7] = [
    ("a2a", |host| {
        let row = format!(r"RTotal(?:\s+│)?{}", DECIMAL.repeat(8));
        health(host, "TransferBench a2a", |text| first_reaches(text, &row, &[320.0; 8]))
    }),
    ("p2p", |host| {
        let row = |way| format!(r"Averages\s+\(During\s+{way}\):{}", DECIMAL.repeat(4));
        health(host, "TransferBench p2p", |text| {
            first_reaches(text, &row("UniDir"), &[0.0, 0.0, 0.0, 33.9])
                && first_reaches(text, &row("BiDir"), &[0.0, 0.0, 0.0, 43.9])
        })
    }),
    ("healthcheck", |host| health(host, "TransferBench healthcheck", |_| true)),
    // It has no floor, so a short sweep stands for the whole.
    ("a2asweep", |host| health(host, "UNROLLS=2 NUM_SUB_EXECS=8 TransferBench a2asweep", |_| true)),
    ("scaling", |host| {
        let row = format!(r"(?m)^ *Best(?:\s+[0-9.]+\(\s*[0-9]+\)){{2}}{DECIMAL}");
        health(host, "GFX_TEMPORAL=3 GFX_UNROLL=32 TransferBench scaling", |text| first_reaches(text, &row, &[480.0]))
    }),
    ("schmoo", |host| {
        let (row, floors) = (format!("(?m)^ *32{}", DECIMAL.repeat(6)), [1650.0, 1250.0, 1250.0, 48.0, 48.0, 48.0]);
        health(host, "GFX_UNROLL=32 SWEEP_MIN=32 TransferBench schmoo", |text| first_reaches(text, &row, &floors))
    }),
    ("smoketest", |host| !preflight_objects(&typed(host, PREFLIGHT))),
];

#[test]
fn passes_a_host_that_meets_its_limits() {
    assert_eq!(failed(&CHECKS, &on(HOST)), [""; 0]);
}

#[test]
fn fails_a_dead_link() {
    assert_eq!(failed(&CHECKS, &dead_link(HOST, [2, 5])), ["a2a", "healthcheck"]);
    assert_eq!(failed(&CHECKS, &wrong_data(HOST, [0, 1])), CHECKS.map(|(name, _)| name));
}

#[test]
fn fails_a_host_without_a_usable_gpu() {
    assert_eq!(failed(&CHECKS, &unusable_gpus()), CHECKS.map(|(name, _)| name));
}

/// `tables.rs` holds the good run of every preset to the same search.
#[test]
fn every_preset_fails_in_words_that_the_search_knows() {
    let unfit = on("ranks = 2\ngpus = 0");
    for preset in presets() {
        let Outcome { code, stdout, .. } = simulated(&unfit, &preset);
        assert!(code != 0 && scan_objects(&stdout), "{preset}: {stdout}");
    }
    assert!(scan_objects(&unfit.shell("./TransferBench presets >/dev/full").exits(1).stderr));
    assert!(!scan_objects(&simulated(&unfit, "envvars").exits(0).stdout));
}

#[test]
fn charts_read_the_version_and_each_miss_of_the_published_host() {
    let text = simulated(&on("gfx942-published"), "healthcheck").exits(1).stdout;
    assert_eq!(found(&text, r"TransferBench\s+v([0-9]+\.[0-9]+)\.00 "), [[1.72]]);
    assert_eq!(found(&text, r"(?m)^Testing .+?\.{2,}PASS$").len(), 6);
    assert_eq!(found(&text, r"(?m)^Testing .+?\.{2,}FAIL \(([0-9]+) test\(s\)\)"), [[8.0], [56.0]]);
    let gpus = found(&text, r"GPU ([0-9]+): Measured:\s*([0-9.]+) GB/s\s*Criteria:\s*87\.30 GB/s");
    assert!(gpus.iter().map(|gpu| (gpu[0] as u32, gpu[1].round())).eq((0..8).map(|gpu| (gpu, 86.0))), "{text}");
    let links = found(&text, r"GPU ([0-9]+) to GPU ([0-9]+):\s*4[01]\.[0-9]+ GB/s\s*Criteria:\s*43\.65");
    let pairs = iproduct!(0..8, 0..8).filter(|(from, to)| from != to);
    assert!(links.iter().map(|link| (link[0] as u32, link[1] as u32)).eq(pairs), "{text}");
}

#[test]
fn charts_read_a_series_for_each_column_of_scaling_and_schmoo() {
    let host = on("numa_nodes = 2\ngpus = 2\n[simulate]\nrate = [{ per_subexec = 10 }]");
    let rows = |columns: usize| [1.0, 2.0].map(|cus| [vec![cus], vec![10.0 * cus; columns]].concat());
    let read = |text: &str, columns| found(text, &format!("(?m)^ *([0-9]+){}$", " +([0-9.]+)".repeat(columns)));
    let scaling = simulated(&host, "SWEEP_MAX=2 scaling").exits(0).stdout;
    assert!(matches(&scaling, r"(?m)^ *NumCUs\s+CPU00\s+CPU01\s+GPU00\s+GPU01$"));
    assert_eq!(read(&scaling, 4), rows(4));
    assert_eq!(found(&scaling, r"([0-9.]+)\(\s*([0-9]+)\)"), [[20.0, 2.0]; 4]);
    assert_eq!(read(&simulated(&host, "SWEEP_MAX=2 schmoo").exits(0).stdout, 6), rows(6));
}

#[test]
fn charts_read_the_grid_and_the_winner_of_a2asweep() {
    let rates = "rate = [{ per_subexec = 1 }, { options.gfx_block_size = 512, options.gfx_unroll = 3, gb_per_s = 40 }]";
    let text = simulated(&on(&format!("gpus = 2\n[simulate]\n{rates}")), "a2asweep").exits(0).stdout;
    let heading = format!(r"BlkS\s+UnR{}", r"\s+SE\s*([0-9]+)".repeat(6));
    assert_eq!(found(&text, &heading), [[4.0, 8.0, 12.0, 16.0, 24.0, 32.0]]);
    let rows = iproduct!([256.0, 512.0, 768.0, 1024.0], [1.0, 2.0, 3.0, 4.0, 6.0, 8.0]).map(|(block, unroll)| {
        let rates = if (block, unroll) == (512.0, 3.0) { [40.0; 6] } else { [4.0, 8.0, 12.0, 16.0, 24.0, 32.0] };
        [&[block, unroll][..], &rates].concat()
    });
    assert_eq!(found(&text, &format!("(?m)^ *([0-9]+) +([0-9]+){}$", " +([0-9.]+)".repeat(6))), rows.collect_vec());
    let winner = format!(
        r"Highest .*bandwidth found:{DECIMAL} GB/s\s+BlockSize\s*:{DECIMAL}\s+Unroll\s*:{DECIMAL}\s+NumSubExec\s*:"
    );
    assert_eq!(found(&text, &winner), [[40.0, 512.0, 3.0]]);
}

/// The number, name, state and nearest GPUs of each NIC. The table ends at the first other line that has text.
pub fn nic_table(text: &str) -> Vec<String> {
    let lines = text.lines().skip_while(|line| !matches(line, r"^\s*NIC\s*\|\s*Device Name\s*\|")).skip(1);
    let rows = lines.filter(|line| !line.trim().is_empty() && !line.starts_with('-'));
    let rows = rows
        .take_while(|line| matches(line, r"^\s*[0-9]+\s*\|\s*\S+\s*\|\s*(Yes|No)\s*\|\s*\S+\s*\|\s*\S*\s*\|[^|]*\|"));
    let cells = rows.map(|row| row.split('|').map(str::trim).collect_vec());
    cells.map(|cells| [0, 1, 2, 5].map(|column| cells[column]).join(" ").trim_end().to_owned()).collect()
}

#[test]
fn the_nic_table_is_read_and_follows_the_filter() {
    let table = |host: &Sandbox, words: &str| nic_table(&simulated(host, words).exits(0).stdout);
    let host = on(HOST);
    assert_eq!(table(&host, ""), (0..8).map(|nic| format!("{nic} nic{nic} Yes {nic}")).collect_vec());
    let filtered = ["0 nic1 Yes 0,1", "1 nic2 Yes 2,3", "2 nic6 Yes 4,5,6,7"];
    assert_eq!(table(&host, "'TB_NIC_FILTER=^(nic1|nic2|nic6)$'"), filtered);
    assert_eq!(table(&host, "OUTPUT_TO_CSV=1 NIC_FILTER=nic1,nic2,nic6"), filtered);
    let down = on("gpus = 1\nnics = [{ name = 'rdma3' }, { name = 'rdma0', down = true }]");
    assert_eq!(table(&down, ""), ["0 rdma3 Yes 0", "1 rdma0 No"]);
    host.write("nic.cfg", "1 1 (G0->I0.2->G1)").run("plan nic.cfg --machine mi300x").exits(0);
    host.set("TB_NIC_FILTER", "nic[01]").run("run nic.cfg --simulate mi300x").exits(2).says("NIC 2");
}

/// It measures each pair of NICs between two hosts, and flags those under 90% of the median.
#[test]
fn the_nic_matrix_flags_a_dead_link() {
    let flagged = |faults: &str| {
        let host = on(&format!("ranks = 2\ngpus = 2\nnics = 2\n{faults}"));
        let pairs = iproduct!(0..2, 0..2, 0..2).collect_vec();
        let lines = pairs.iter().map(|(rank, a, b)| format!("1 4 (R{rank}G{a}->R{rank}I{a}.{b}->R{}G{b})\n", 1 - rank));
        host.write("pairs", lines.collect::<String>());
        let text = simulated(&host, "NUM_ITERATIONS=10 NUM_WARMUPS=3 NIC_TRAFFIC_CLASS=0 pairs 64M").exits(0).stdout;
        let rows = found(&text, r"Executor:\s*Rank\s+([0-9]+)\s+NIC\s+([0-9]+)\s*[|│]\s*([0-9.]+)\s*GB/s");
        assert!(rows.iter().map(|row| (row[0] as i32, row[1] as i32)).eq(pairs.iter().map(|pair| (pair.0, pair.1))));
        let median = rows.iter().map(|row| row[2]).sorted_by(f64::total_cmp).nth(rows.len() / 2).unwrap();
        rows.iter().positions(|row| row[2] < 0.9 * median).map(|at| pairs[at]).collect_vec()
    };
    assert_eq!(flagged(""), []);
    assert_eq!(flagged(&fault("R1I0->R0I1", "factor = 0")), [(1, 0, 1)]);
    simulated(&on("ranks = 2\ngpus = 0\nnics = 2"), "cmdline 64M 1 4 R0G0 R0I0.0 R1G0").exits(1);
}

#[test]
fn in_cluster_mode_every_node_prints_and_exits_alike() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let sandbox = Sandbox::new();
    sandbox.set("TB_NUM_RANKS", "2").set("TB_MASTER_ADDR", "127.0.0.1").set("TB_MASTER_PORT", port.to_string());
    let on_both = |words: &str| {
        let ranks = ["1", "0"].map(|rank| sandbox.set("TB_RANK", rank).start(&format!("legacy {words}")));
        ranks.map(Outcome::of)
    };
    for outcome in on_both("--cpu-only cmdline 64K 1 1 C0 C0 C0") {
        outcome.exits(0).says("2 ranks").says("Executor: Rank 1 CPU 00").says("R1C0 -> R1C0:1 -> R1C0");
    }
    for outcome in on_both("--cpu-only smoketest") {
        assert!(scan_objects(&outcome.exits(2).stdout));
    }
    sandbox.set("TB_SINGLE_LOG", "1").write("m.toml", "ranks = 2\ngpus = 8");
    let [second, first] = on_both("--simulate m.toml smoketest").map(|outcome| outcome.exits(0).stdout);
    assert!(
        second.is_empty() && first.contains("16 GPUs total across 2 rank(s)") && first.contains("All tests passed")
    );
}

#[test]
fn wrong_data_is_marked_in_the_tables_of_verdicts() {
    let host = wrong_data(HOST, [0, 1]);
    typed(&host, "TransferBench healthcheck").exits(1).says("XGMI copies             ........FAIL (1 test(s))");
    let text = typed(&host, PREFLIGHT).exits(2).says("| Copy (D2D) (Remote Write) | ALL |  03  | FF  |").stdout;
    assert!(text.contains("data mismatch") && !text.contains("All tests passed"));
    for unsupported in ["h100", "mi250", "like = 'mi300x'\ngpus = 7"] {
        assert!(scan_objects(&simulated(&on(unsupported), "healthcheck").exits(1).stdout));
    }
}
