//! What a burn-in costs, and how often it is wrong. `cargo bench --bench burn_in -- NAME` runs only `size`, `faults`,
//! `healthy`, `health`, `real` or `sensors`.

mod common;

use std::time::{Duration, Instant};

use common::{Bench, list, median, number};

const HEALTHY_SEEDS: usize = 100;
const REAL_MINUTES: u64 = 10;
const SENSOR_PAIRS: usize = 20;
const BURN_IN: &str = "run scenarios --tag burn-in --simulate machine.toml --duration";

fn machine(bench: &Bench, simulate: &str) {
    bench.write("machine.toml", &format!("like = 'mi300x'\n[simulate]\n{simulate}\n"));
}

fn titles(bench: &Bench) -> Vec<String> {
    let causes = bench.results()["causes"].as_array().cloned().unwrap_or_default();
    causes.iter().filter_map(|cause| Some(cause["title"].as_str()?.to_owned())).collect()
}

fn size(bench: &Bench) {
    machine(bench, "");
    let burn_in = ("`--tag burn-in`", " --tag burn-in");
    for (duration, (suite, tag)) in [("8h", burn_in), ("80h", burn_in), ("8h", ("the whole suite", ""))] {
        let mut command = bench.command(&format!("run scenarios{tag} --simulate machine.toml --duration {duration}"));
        let log = std::fs::File::create(bench.path("log")).expect("a writable folder");
        let [_, megabytes] = common::cost(command.stderr(log.try_clone().expect("a file")).stdout(log), 0);
        let reports = std::fs::read_dir(bench.path("reports/latest")).expect("reports").flatten();
        let bytes: u64 = reports.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
        let lines = std::fs::read_to_string(bench.path("log")).expect("a log").lines().count();
        let figures = format!("{megabytes:.0} MB of memory, {:.1} MB of reports, {lines} lines", bytes as f64 / 1e6);
        println!("| {duration} of {suite} | {figures} |");
    }
}

fn faults(bench: &Bench) {
    let faults = "{ device = 'G3', fade = '10%' }, { link = 'G2->G5', every = 50, factor = 0.5 }, \
                  { link = 'G6->G1', at = '2h', kind = 'corrupt' }";
    let named = (0..20).filter(|seed| {
        machine(bench, &format!("seed = {seed}\nfault = [{faults}]"));
        let is_red = bench.exit_code(&format!("{BURN_IN} 8h")) == 1;
        let expected = ["G6->G1: corrupt data", "G3: slows down", "G2->G5: recurring dips"];
        is_red
            && titles(bench).len() == 3
            && titles(bench).iter().zip(expected).all(|(own, start)| own.starts_with(start))
    });
    println!(
        "| A fade, dips and a corruption in one burn-in: these three causes and no other | {} of 20 |",
        named.count()
    );
}

fn healthy(bench: &Bench) {
    let rough = "noise = '1%'\ndegrees_of_freedom = 4\ndrift = '1%'\nburst_chance = '1%'";
    let red = (0..HEALTHY_SEEDS).filter(|seed| {
        machine(bench, &format!("seed = {seed}\n{rough}"));
        bench.exit_code(&format!("{BURN_IN} 8h")) != 0
    });
    println!("| Healthy burn-ins on a rough host: red | {} of {HEALTHY_SEEDS} |", red.count());
}

fn health(bench: &Bench) {
    let run = "run scenarios --tag health --simulate machine.toml";
    machine(bench, "");
    assert_eq!(bench.exit_code(run), 0);
    let results = bench.results();
    let samples = list(&results["runs"]).iter().flat_map(|run| list(&run["attempts"][0]["wall_ms"]));
    println!("| `--tag health`: time in samples | {:.2} s |", samples.map(number).sum::<f64>() / 1e3);

    let between = |kind: char, count: u32| {
        (0..count * count).map(move |pair| format!("{kind}{}->{kind}{}", pair / count, pair % count))
    };
    let to_host = (0..8).flat_map(|gpu| [format!("C{}->G{gpu}", gpu / 4), format!("G{gpu}->C{}", gpu / 4)]);
    let links: Vec<String> = between('G', 8).chain(between('C', 2)).chain(to_host).collect();
    let named = links.iter().enumerate().filter(|(seed, link)| {
        machine(bench, &format!("seed = {seed}\nfault = [{{ link = '{link}', factor = 0.7 }}]"));
        let name = if link[..2] == link[4..] { format!("The memory of {}:", &link[..2]) } else { format!("{link}:") };
        bench.exit_code(run) == 1 && matches!(&titles(bench)[..], [only] if only.starts_with(&name))
    });
    println!("| `--tag health`: each link in turn at 70%, named alone | {} of {} |", named.count(), links.len());
}

/// Resident MB and open files of a process and its children.
fn held_by(process: u32) -> (f64, usize) {
    let read = |file: &str| std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default();
    let pages = read("statm").split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0.0);
    let own = (pages * 4096.0 / 1e6, std::fs::read_dir(format!("/proc/{process}/fd")).map_or(0, Iterator::count));
    let children = read(&format!("task/{process}/children"));
    let children = children.split_whitespace().filter_map(|child| child.parse().ok()).map(held_by);
    children.fold(own, |sum, child| (sum.0 + child.0, sum.1 + child.1))
}

fn real(bench: &Bench) {
    let command = format!("run scenarios --tag burn-in --cpu-only --duration {REAL_MINUTES}m");
    let (mut child, began) = (bench.command(&command).spawn().expect("tb-suite starts"), Instant::now());
    let mut minutes = vec![(Vec::new(), Vec::new()); REAL_MINUTES as usize];
    while let Some((megabytes, files)) = minutes.get_mut((began.elapsed().as_secs() / 60) as usize) {
        let held = held_by(child.id());
        megabytes.push(held.0);
        files.push(held.1 as f64);
        std::thread::sleep(Duration::from_secs(1));
    }
    child.wait().expect("tb-suite ends");
    for (name, (megabytes, files)) in [("second", &minutes[1]), ("last", &minutes[minutes.len() - 1])] {
        println!(
            "| A real burn-in on the CPU, in its {name} minute | {:.1} MB, {} open files |",
            median(megabytes),
            median(files)
        );
    }
}

/// Two sysfs trees that differ only in whether they have sensors and counters, in alternating order.
fn sensors(bench: &Bench) {
    for controller in 0..24 {
        let folder = format!("with/devices/system/edac/mc/mc{controller}");
        std::fs::create_dir_all(bench.path(&folder)).expect("a writable folder");
        ["ce_count", "ue_count"].into_iter().for_each(|file| bench.write(&format!("{folder}/{file}"), "0"));
    }
    bench.write("copy.cfg", "1 1 (C0->C0->C0)\n");
    let rate = |tree: &str| {
        let status =
            bench.command("run copy.cfg --cpu-only --size 128M --repeat 3").env("TB_SUITE_SYSFS", tree).status();
        assert!(status.is_ok_and(|status| status.success()));
        let results = bench.results();
        assert_eq!(results["telemetry"]["C0"]["counters"].is_object(), tree == "with");
        number(&results["runs"][0]["transfers"][0]["gb_per_s"]).ln()
    };
    let gain = |pair: usize| {
        if pair.is_multiple_of(2) { rate("with") - rate("without") } else { -rate("without") + rate("with") }
    };
    let gains: Vec<f64> = (0..SENSOR_PAIRS).map(gain).collect();
    let mean = gains.iter().sum::<f64>() / SENSOR_PAIRS as f64;
    let variance = gains.iter().map(|own| (own - mean).powi(2)).sum::<f64>() / (SENSOR_PAIRS - 1) as f64;
    let margin = 2.09 * (variance / SENSOR_PAIRS as f64).sqrt();
    println!(
        "| A real copy's rate with 48 counter files, against none | {:+.1}% ± {:.1}% |",
        mean * 100.0,
        margin * 100.0
    );
}

fn main() {
    let (bench, only) = (Bench::new(), std::env::args().skip(1).find(|argument| !argument.starts_with('-')));
    assert_eq!(bench.exit_code("init"), 0);
    println!("| Trial | Outcome |\n|---|---|");
    let parts = [size as fn(&Bench), faults, healthy, health, real, sensors];
    for (name, part) in ["size", "faults", "healthy", "health", "real", "sensors"].into_iter().zip(parts) {
        if only.as_deref().is_none_or(|only| only == name) {
            part(&bench);
        }
    }
}
