//! What ranks cost: planning a large all-to-all, and keeping ranks in step over loopback. Medians of five.

mod common;

use std::process::Child;
use std::time::Instant;

use common::{Bench, median, number};

const SAMPLES: usize = 300;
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

fn planning(bench: &Bench) {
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

/// The copies are so small that a sample's time is that of keeping in step.
fn coordination(bench: &Bench) {
    bench.write("tiny.cfg", "-1 (C0 C0 C0 1 4)\n");
    let run = format!("run tiny.cfg --cpu-only --option num_warmups=0 --option num_iterations={SAMPLES}");
    println!("\n| Ranks | Milliseconds for each sample |\n|---|---|");
    for ranks in [1, 2, 4, 8, 16, 32] {
        let start = |rank: usize| {
            let variables = [("TB_NUM_RANKS", ranks.to_string()), ("TB_RANK", rank.to_string())];
            bench
                .command(&run)
                .envs(variables)
                .envs([("TB_MASTER_ADDR", "127.0.0.1"), ("TB_SUITE_TOKEN", "bench")])
                .spawn()
                .expect("tb-suite starts")
        };
        let milliseconds = median_of_five(|| {
            let mut all: Vec<Child> = (0..ranks).map(start).collect();
            assert!(all.iter_mut().all(|rank| rank.wait().is_ok_and(|status| status.success())));
            number(&bench.results()["runs"][0]["attempts"][0]["seconds"]) * 1e3 / SAMPLES as f64
        });
        println!("| {ranks} | {milliseconds:.2} |");
    }
}

fn main() {
    let bench = Bench::new();
    planning(&bench);
    coordination(&bench);
}
