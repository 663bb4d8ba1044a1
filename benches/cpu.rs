//! The CPU executor beside a yardstick, at 256 MiB. `TB_BENCH_CPU_CEILING` names the yardstick: a program that takes
//! MiB and threads, and prints a line of name and GB/s for each shape below.

mod common;

use std::process::Command;

use common::{Bench, compare, numbers_in, output_of, peer, print_comparison_header};

const TRIES: usize = 4;
const SHAPES: [(&str, &str); 5] = [
    ("copy", "C0->C0->C0"),
    ("read", "C0->C0->N"),
    ("write", "N->C0->C0"),
    ("two-source sum", "C0C0->C0->C0"),
    ("two-destination broadcast", "C0->C0->C0C0"),
];

fn main() {
    let Some(yardstick) = peer("TB_BENCH_CPU_CEILING") else { return };
    let (bench, cores) = (Bench::new(), std::thread::available_parallelism().map_or(1, usize::from));
    print_comparison_header("Yardstick");
    for (threads, label) in [(1, "1 thread".to_owned()), (cores, format!("{cores} threads"))] {
        bench.write("shapes.cfg", &SHAPES.map(|(_, route)| format!("1 {threads} ({route})\n").repeat(TRIES)).concat());
        // The yardstick reports the best of its four or five variants, which on a noisy host is a bias in its
        // favour. So beside a single median stands the best of four.
        let names = ["", ", best of 4"].map(|how| SHAPES.map(|(name, _)| format!("{name}, {label}{how}"))).concat();
        let ours = || {
            let tries =
                bench.rates("run shapes.cfg --size 256M --cpu-only --option num_iterations=9 --option num_warmups=1");
            let first = tries.chunks(TRIES).map(|rates| rates[0]);
            first.chain(tries.chunks(TRIES).map(|rates| rates.iter().copied().fold(0.0, f64::max))).collect()
        };
        compare(&names, ours, || {
            numbers_in(&output_of(Command::new(&yardstick).args(["256", &threads.to_string()]))).repeat(2)
        });
    }
}
