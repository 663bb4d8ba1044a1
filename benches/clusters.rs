//! What ranks cost: planning a large all-to-all, keeping ranks in step over loopback, and the traffic of rank 0.
//! `-- planning`, `-- coordination` or `-- traffic` runs one part. Times are medians of five.

mod common;
#[path = "../tests/e2e/clusters/relay.rs"]
mod relay;

use std::process::Child;
use std::time::Instant;

use common::{Bench, median, number};

const SAMPLES: usize = 300;
const ADDRESS: &str = "127.0.0.1";
const PORT: u16 = 29500;
const ALL_TO_ALL: &str = "[[test]]
name = 'all to all'
[[test.transfers]]
each = { a = '{{ range(ranks) }}', g = '{{ range(gpus) }}', b = '{{ range(ranks) }}', h = '{{ range(gpus) }}' }
where = 'a != b or g != h'
src = 'R{{ a }}G{{ g }}'
dst = 'R{{ b }}G{{ h }}'
";

fn median_of_five(measure: impl Fn() -> f64) -> f64 {
    median(&[(); 5].map(|()| measure()))
}

fn planning() {
    let bench = Bench::new();
    bench.write("machine.toml", "ranks = 32\ngpus = 8\nnics = 8\n");
    bench.write("fabric.toml", &format!("{ALL_TO_ALL}exe = 'R{{{{ a }}}}G{{{{ g }}}}'\n"));
    bench.write("nics.toml", &format!("{ALL_TO_ALL}exe = 'N'\n"));
    bench.write("wildcards.cfg", "1 1 (R*G*->N->R*G*)\n");
    println!("| Planning an all-to-all of 256 GPUs | Seconds |\n|---|---|");
    for file in ["fabric.toml", "nics.toml", "wildcards.cfg"] {
        let seconds = median_of_five(|| {
            let began = Instant::now();
            assert_eq!(bench.exit_code(&format!("plan {file} --machine machine.toml")), 0);
            began.elapsed().as_secs_f64()
        });
        println!("| {file} | {seconds:.2} |");
    }
}

/// Every rank has so many tiny copies. The ranks other than 0 connect to `port`.
fn run_job(bench: &Bench, [ranks, copies]: [usize; 2], flags: &str, port: u16) {
    bench.write("tiny.cfg", &format!("{copies} 1{}\n", " (C0 C0 C0)".repeat(copies)));
    let start = |rank: usize| {
        let numbers = [
            ("TB_NUM_RANKS", ranks),
            ("TB_RANK", rank),
            ("TB_MASTER_PORT", if rank == 0 { PORT } else { port }.into()),
        ];
        bench
            .command(&format!("run tiny.cfg --cpu-only --size 4 --option num_warmups=0 {flags}"))
            .envs(numbers.map(|(name, number)| (name, number.to_string())))
            .envs([("TB_MASTER_ADDR", ADDRESS), ("TB_SUITE_TOKEN", "bench")])
            .spawn()
            .expect("tb-suite starts")
    };
    let mut all: Vec<Child> = (0..ranks).map(start).collect();
    assert!(all.iter_mut().all(|rank| rank.wait().is_ok_and(|status| status.success())));
}

/// The copies are so small that a sample's time is that of keeping in step.
fn coordination() {
    let bench = Bench::new();
    println!("| Ranks | Milliseconds for each sample |\n|---|---|");
    for ranks in [1, 2, 4, 8, 16, 32] {
        let milliseconds = median_of_five(|| {
            run_job(&bench, [ranks, 1], &format!("--option num_iterations={SAMPLES}"), PORT);
            number(&bench.results()["runs"][0]["attempts"][0]["seconds"]) * 1e3 / SAMPLES as f64
        });
        println!("| {ranks} | {milliseconds:.2} |");
    }
}

/// A job of three attempts, less one of a single attempt, tells the attempts from the start.
fn traffic() {
    let bench = Bench::new();
    println!("| Ranks | kB for each rank and attempt | kB for each rank at the start |\n|---|---|---|");
    for ranks in [4, 16, 64, 256] {
        let [one, three] = [1, 3].map(|rounds| {
            let (port, counter) = relay::start(ADDRESS, PORT, ranks - 1);
            run_job(&bench, [ranks, 8], &format!("--option num_iterations=10 --timeout 5m --repeat {rounds}"), port);
            counter.join().expect("the relay ends") as f64 / 1e3 / (ranks - 1) as f64
        });
        let attempt = (three - one) / 2.0;
        println!("| {ranks} | {attempt:.1} | {:.1} |", one - attempt);
    }
}

fn main() {
    common::run_parts(&[("planning", planning), ("coordination", coordination), ("traffic", traffic)]);
}
