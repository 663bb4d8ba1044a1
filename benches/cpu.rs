//! The CPU executor beside a yardstick, at 256 MiB. `TB_BENCH_CPU_CEILING` names the yardstick: a program that takes
//! MiB and threads, and prints a line of name and GB/s for each shape below.

mod common;

use std::process::Command;

use common::{Bench, compare, numbers_in, output_of, peer, print_comparison_header};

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
        bench.write("shapes.cfg", &SHAPES.map(|(_, route)| format!("1 {threads} ({route})\n")).concat());
        compare(
            &SHAPES.map(|(name, _)| format!("{name}, {label}")),
            || bench.rates("run shapes.cfg --size 256M --cpu-only"),
            || numbers_in(&output_of(Command::new(&yardstick).args(["256", &threads.to_string()]))),
        );
    }
}
