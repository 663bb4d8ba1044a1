//! How often `history report` is wrong, and how fast a large history is. `cargo bench --bench history -- quiet`,
//! `-- changes`, `-- pool`, `-- gate`, `-- year` or `-- crashes` runs one part.

mod common;
#[path = "../tests/e2e/history/made_up.rs"]
mod made_up;

use std::process::Child;
use std::time::{Duration, Instant};

use common::{Bench, list, median, number};
use made_up::{Factor, MadeUp, PLAIN, started};
use rusqlite::Connection;
use serde_json::Value;

const SEEDS: u64 = 200;
const POOL_SEEDS: u64 = 20;
/// Of 60 nights, so that 15 show the step.
const STEP_NIGHT: usize = 45;
const ONE_LINK: &str = "s/push[exe=D,size=256M,a=2,b=5]";

/// 500 transfers of a host with eight GPUs: 336 between GPUs, 128 to and from the host, and 36 within one memory.
const SUITE: &str = r#"
[[test]]
name = "push"
sweep = { exe = ["G", "D"], size = ["16M", "256M"], a = "{{ range(8) }}", b = "{{ range(8) }}" }
where = "a != b"
size = "{{ size }}"
transfers = "1 8 (G{{ a }}->{{ exe }}{{ a }}->G{{ b }})"
[[test]]
name = "pull"
sweep = { size = ["16M", "256M"], a = "{{ range(8) }}", b = "{{ range(8) }}" }
where = "a != b"
size = "{{ size }}"
transfers = "1 8 (G{{ a }}->G{{ b }}->G{{ b }})"
[[test]]
name = "upload"
sweep = { exe = ["G", "D"], size = ["16M", "256M"], node = [0, 1], a = "{{ range(8) }}" }
size = "{{ size }}"
transfers = "1 8 (C{{ node }}->{{ exe }}{{ a }}->G{{ a }})"
[[test]]
name = "download"
sweep = { exe = ["G", "D"], size = ["16M", "256M"], node = [0, 1], a = "{{ range(8) }}" }
size = "{{ size }}"
transfers = "1 8 (G{{ a }}->{{ exe }}{{ a }}->C{{ node }})"
[[test]]
name = "local"
sweep = { size = ["4M", "16M", "64M", "256M"], a = "{{ range(8) }}" }
size = "{{ size }}"
transfers = "1 8 (G{{ a }}->G{{ a }}->G{{ a }})"
[[test]]
name = "cpu"
sweep = { a = [0, 1], b = [0, 1] }
transfers = "1 8 (C{{ a }}->C{{ a }}->C{{ b }})"
"#;

fn is_one_of_56(case: &str) -> bool {
    case.starts_with("s/push[exe=D,size=256M,")
}

fn is_the_link(case: &str) -> bool {
    case == ONE_LINK
}

fn step(night: usize, drop: f64, is_struck: bool) -> f64 {
    if is_struck && night >= STEP_NIGHT { 1.0 - drop } else { 1.0 }
}

/// The changes that the binary reports, for each seed.
fn reports(bench: &Bench, history: MadeUp, seeds: u64, factor: Factor<'_>) -> Vec<Vec<Value>> {
    let of_seed = |seed: u64, lane: u64| {
        let written =
            MadeUp { seed, ..history }.write(&bench.path("template.db"), &bench.path(&format!("{lane}.db")), factor);
        written.expect("a history");
        assert!(bench.exit_code(&format!("history report --db {lane}.db --out out{lane}")) <= 1);
        let report = std::fs::read(bench.path(&format!("out{lane}/history.json"))).expect("a report");
        list(&serde_json::from_slice::<Value>(&report).expect("JSON")["changes"]).to_vec()
    };
    let lanes = std::thread::available_parallelism().map_or(1, usize::from) as u64;
    std::thread::scope(|scope| {
        let in_lane = |lane: u64| {
            (0..seeds).filter(|seed| seed % lanes == lane).map(|seed| of_seed(seed, lane)).collect::<Vec<_>>()
        };
        let threads: Vec<_> = (0..lanes).map(|lane| scope.spawn(move || in_lane(lane))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a trial that ends")).collect()
    })
}

fn row(trial: &str, reports: &[Vec<Value>], counts: impl Fn(&[Value]) -> bool) {
    println!("| {trial} | {} of {} |", reports.iter().filter(|changes| counts(changes)).count(), reports.len());
}

/// Whether there is just one change, and it is a step of so many cases and hosts, dated within so many nights.
fn is_one_step(changes: &[Value], cases: usize, hosts: usize, nights: usize) -> bool {
    let is_dated = |change: &Value| {
        (STEP_NIGHT - nights..=STEP_NIGHT + nights).any(|night| change["first_after"] == started(night))
    };
    let has_extent = |change: &Value| (list(&change["cases"]).len(), list(&change["hosts"]).len()) == (cases, hosts);
    matches!(changes, [change] if change["kind"] == "step" && is_dated(change) && has_extent(change))
}

fn quiet(bench: &Bench) {
    for (name, history) in [
        ("Unchanged", PLAIN),
        ("Unchanged, with heavy tails", MadeUp { has_heavy_tails: true, ..PLAIN }),
        ("Unchanged, with 1% host-wide noise", MadeUp { host_noise: 0.01, ..PLAIN }),
        ("Unchanged, with both", MadeUp { host_noise: 0.01, has_heavy_tails: true, ..PLAIN }),
        (
            "Unchanged, with host-wide noise that keeps half of the night before",
            MadeUp { host_noise: 0.01, host_memory: 0.5, ..PLAIN },
        ),
        ("Unchanged, with heavy tails and only 12 nights", MadeUp { has_heavy_tails: true, nights: 12, ..PLAIN }),
    ] {
        row(&format!("{name}: any change"), &reports(bench, history, SEEDS, &|_, _, _| 1.0), |changes| {
            !changes.is_empty()
        });
    }
}

fn changes(bench: &Bench) {
    let all = reports(bench, PLAIN, SEEDS, &|_, night, case| step(night, 0.01, is_one_of_56(case)));
    row("1% on 56 links: one change of those 56, dated to the night", &all, |changes| is_one_step(changes, 56, 1, 0));
    for drop in [0.03, 0.02] {
        let all = reports(bench, PLAIN, SEEDS, &|_, night, case| step(night, drop, is_the_link(case)));
        let name = format!("{}% on one transfer", drop * 100.0);
        let is_found = |changes: &[Value]| is_one_step(changes, 1, 1, 2) && changes[0]["cases"][0] == ONE_LINK;
        row(&format!("{name}: one change of it alone, dated within two nights"), &all, is_found);
    }
    for (name, is_struck) in [("one transfer", is_the_link as fn(&str) -> bool), ("56 links", is_one_of_56)] {
        let all = reports(bench, PLAIN, SEEDS, &|_, night, case| {
            1.0 - 0.04 * night as f64 / 59.0 * f64::from(is_struck(case))
        });
        let is_found = |changes: &[Value]| matches!(changes, [change] if change["kind"] == "drift" && number(&change["drop"]) > 0.0);
        row(&format!("A drift of 4% on {name}: one change, called a drift"), &all, is_found);
    }
}

fn pool(bench: &Bench) {
    let history = MadeUp { hosts: 20, ..PLAIN };
    row("20 hosts, unchanged: any change", &reports(bench, history, POOL_SEEDS, &|_, _, _| 1.0), |changes| {
        !changes.is_empty()
    });
    let all = reports(bench, history, POOL_SEEDS, &|_, night, case| step(night, 0.01, is_the_link(case)));
    row("20 hosts, 1% on one transfer of each: one change of all 20, dated within two nights", &all, |own| {
        is_one_step(own, 1, 20, 2)
    });
}

/// Real runs of the simulator from a host's first night on, when its level rests on least.
fn gate(bench: &Bench) {
    const HOSTS: usize = 10;
    const NIGHTS: usize = 15;
    let run = |host: usize, night: usize, fault: &str| {
        let simulate = format!("seed = {}\nnoise = '1%'\n{fault}", 100 * host + night);
        bench.write("noisy.toml", &format!("gpus = 8\nnuma_nodes = 2\n[simulate]\n{simulate}"));
        bench.exit_code(&format!(
            "run s.toml --simulate noisy.toml --history gate{host}.db --allow first_run --out gate"
        ))
    };
    let nights = |nights: std::ops::Range<usize>| itertools::iproduct!(0..HOSTS, nights);
    let red = nights(0..NIGHTS).filter(|(host, night)| run(*host, *night, "") != 0).count();
    println!(
        "| `run --history`, unchanged, on a host's first {NIGHTS} nights: red runs | {red} of {} |",
        HOSTS * NIGHTS
    );
    let slow = "fault = [{ link = 'G2->G5', factor = 0.9 }]";
    let red = nights(NIGHTS..NIGHTS + 5).filter(|(host, night)| run(*host, *night, slow) == 1).count();
    println!("| `run --history`, on five more nights with one link 10% slower: red runs | {red} of {} |", HOSTS * 5);
}

/// Seconds, and the most memory in MB.
fn timed(bench: &Bench, arguments: &str) -> (f64, f64) {
    let (began, mut status) = (Instant::now(), 0);
    let process = bench.command(arguments).spawn().map(|child| child.id()).expect("tb-suite starts");
    // SAFETY: all zeros are a valid `rusage`, and both pointers are to locals.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(process as i32, &mut status, 0, &mut usage);
        usage
    };
    assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) <= 1, "{arguments}");
    (began.elapsed().as_secs_f64(), usage.ru_maxrss as f64 * 1024.0 / 1e6)
}

/// Writes the template's results as those of another host and night.
fn copy_results(bench: &Bench, name: &str, host: &str, night: usize) {
    let mut results = bench.results();
    (results["host"], results["started"]) = (host.into(), started(night).into());
    bench.write(name, &results.to_string());
}

fn year(bench: &Bench) {
    // An update that costs all hosts 3% on 56 links, and a link of each tenth host that fails on a night of its own.
    let factor = |host: usize, night: usize, case: &str| {
        let update = if night >= 200 && is_one_of_56(case) { 0.97 } else { 1.0 };
        update * if host.is_multiple_of(10) && night >= 20 + 3 * host && case.ends_with("a=1,b=6]") { 0.9 } else { 1.0 }
    };
    MadeUp { hosts: 100, nights: 365, ..PLAIN }
        .write(&bench.path("template.db"), &bench.path("year.db"), &factor)
        .expect("a history");
    let file = std::fs::File::open(bench.path("year.db")).and_then(|file| file.sync_all().and(file.metadata()));
    println!("| A year of 100 hosts: the file | {:.0} MB |", file.expect("a history").len() as f64 / 1e6);
    let show = |name: &str, runs: Vec<(f64, f64)>| {
        let (seconds, memory): (Vec<f64>, Vec<f64>) = runs.into_iter().unzip();
        println!("| {name} | {:.2} s, {:.0} MB |", median(&seconds), memory.into_iter().fold(0.0, f64::max));
    };
    let add = |host: usize| {
        copy_results(bench, "next.json", &format!("n{host}"), 365);
        timed(bench, "history add next.json --db year.db")
    };
    show(
        "One host's report",
        (0..5).map(|host| timed(bench, &format!("history report --db year.db --host n{host}"))).collect(),
    );
    show("The pool's report", (0..3).map(|_| timed(bench, "history report --db year.db")).collect());
    let report: Value =
        serde_json::from_slice(&std::fs::read(bench.path("reports/history/history.json")).expect("a report"))
            .expect("JSON");
    let page = bench.path("reports/history/report.html").metadata().expect("a page").len();
    println!(
        "| Its changes, of the 11 that were made; its page | {}; {:.1} MB |",
        list(&report["changes"]).len(),
        page as f64 / 1e6
    );
    show("Adding one result", (0..5).map(add).collect());
}

/// The number of results, if the file is sound and each of them is whole.
fn whole_results(bench: &Bench, db: &str) -> i64 {
    let db = Connection::open(bench.path(db)).expect("a history");
    let check: String = db.query_row("PRAGMA integrity_check", [], |row| row.get(0)).expect("a check");
    let counts = "SELECT (SELECT count(*) FROM results), (SELECT count(*) FROM figures)";
    let (results, figures): (i64, i64) = db.query_row(counts, [], |row| row.try_into()).expect("counts");
    assert_eq!((check.as_str(), figures), ("ok", 500 * results));
    results
}

fn crashes(bench: &Bench) {
    const KILLS: usize = 100;
    const WRITERS: usize = 8;
    const FILES_OF_A_WRITER: usize = 25;
    let (mut rng, mut kills, mut in_a_write, mut night) = (fastrand::Rng::with_seed(1), 0, 0, 0);
    let add = "history add next.json --db killed.db";
    copy_results(bench, "next.json", "n0", night);
    let seconds = timed(bench, add).0;
    while kills < KILLS {
        night += 1;
        copy_results(bench, "next.json", "n0", night);
        let mut child = bench.command(add).spawn().expect("tb-suite starts");
        std::thread::sleep(Duration::from_secs_f64(seconds * rng.f64()));
        child.kill().expect("a child");
        kills += usize::from(child.wait().expect("a child").code().is_none());
        in_a_write += usize::from(bench.path("killed.db-journal").exists());
        assert_eq!((bench.exit_code(add), whole_results(bench, "killed.db")), (0, night as i64 + 1));
    }
    println!(
        "| `add` killed at {KILLS} random moments, {in_a_write} of them within a write: results kept | {} of {} |",
        whole_results(bench, "killed.db"),
        night + 1
    );

    let files = |writer: usize| (0..FILES_OF_A_WRITER).map(move |night| (format!("{writer}-{night}.json"), night));
    (0..WRITERS).for_each(|writer| {
        files(writer).for_each(|(name, night)| copy_results(bench, &name, &format!("n{writer}"), night))
    });
    let start = |writer: usize| {
        let names: Vec<String> = files(writer).map(|(name, _)| name).collect();
        bench.command(&format!("history add {} --db shared.db", names.join(" "))).spawn().expect("tb-suite starts")
    };
    let writers: Vec<Child> = (0..WRITERS).map(start).collect();
    assert!(writers.into_iter().all(|mut child| child.wait().is_ok_and(|status| status.success())));
    println!(
        "| {WRITERS} writers at once: results kept | {} of {} |",
        whole_results(bench, "shared.db"),
        WRITERS * FILES_OF_A_WRITER
    );
}

fn main() {
    let (bench, only) = (Bench::new(), std::env::args().skip(1).find(|argument| !argument.starts_with('-')));
    bench.write("s.toml", SUITE);
    bench.write("m.toml", "gpus = 8\nnuma_nodes = 2\n");
    assert_eq!(bench.exit_code("run s.toml --simulate m.toml"), 0);
    assert_eq!(bench.exit_code("history add reports/latest --db template.db"), 0);
    assert_eq!(whole_results(&bench, "template.db"), 1);
    println!("| Trial | Outcome |\n|---|---|");
    let parts = [
        ("quiet", quiet as fn(&Bench)),
        ("changes", changes),
        ("pool", pool),
        ("gate", gate),
        ("year", year),
        ("crashes", crashes),
    ];
    for (name, part) in parts {
        if only.as_deref().is_none_or(|only| only == name) {
            part(&bench);
        }
    }
}
