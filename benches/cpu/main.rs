//! The CPU executor beside its peers. `cargo bench --bench cpu -- [MIB [ROUNDS]]` defaults to 256 MiB and 48 rounds.
//!
//! `TB_BENCH_CPU_CEILING` names the yardstick: a program that takes MiB and threads, and prints a line of name and
//! GB/s as it finishes each shape below. `TB_BENCH_LIKWID` names `likwid-bench`.

#[path = "../common/mod.rs"]
mod common;
mod peers;
mod ratio;

use std::sync::atomic::{AtomicBool, Ordering};

use common::{Bench, median, peer};
use peers::{Likwid, Yardstick};
use ratio::Ratio;

/// Each start of likwid-bench sleeps for a second, so it takes part in fewer rounds.
const ROUNDS_PER_LIKWID: usize = 4;

struct Shape {
    name: &'static str,
    route: &'static str,
    /// The yardstick reports the best of so many medians.
    variants: usize,
    /// likwid-bench's kernel, and its number of buffers.
    likwid: Option<(&'static str, usize)>,
}

const SHAPES: [Shape; 5] = [
    Shape { name: "copy", route: "C0->C0->C0", variants: 5, likwid: Some(("copy_mem", 2)) },
    Shape { name: "read", route: "C0->C0->N", variants: 4, likwid: Some(("load", 1)) },
    Shape { name: "write", route: "N->C0->C0", variants: 5, likwid: Some(("store_mem", 1)) },
    Shape { name: "two-source sum", route: "C0C0->C0->C0", variants: 4, likwid: Some(("stream_mem", 3)) },
    Shape { name: "two-destination broadcast", route: "C0->C0->C0C0", variants: 4, likwid: None },
];

/// One shape in one round, in GB/s.
struct Turn {
    /// As many medians of nine samples as the yardstick has variants.
    ours: Vec<f64>,
    yardstick: f64,
    likwid: Option<f64>,
}

impl Turn {
    fn best(&self) -> f64 {
        self.ours.iter().copied().fold(0.0, f64::max)
    }

    fn mean(&self) -> f64 {
        self.ours.iter().sum::<f64>() / self.ours.len() as f64
    }
}

struct Contest {
    bench: Bench,
    yardstick: std::path::PathBuf,
    likwid: Option<Likwid>,
    mib: usize,
}

impl Contest {
    fn ours(&self, shape: &Shape, threads: usize) -> Vec<f64> {
        self.bench.write("shape.cfg", &format!("1 {threads} ({})\n", shape.route).repeat(shape.variants));
        // The warm-ups are the default ones. The yardstick's variants warm the caches for each other.
        let options = "--option num_iterations=9";
        self.bench.rates(&format!("run shape.cfg --size {}M --cpu-only {options}", self.mib))
    }

    /// tb-suite measures each shape between the two peers, which change places from round to round.
    fn round(&self, number: usize, threads: usize) -> [Turn; 5] {
        let mut yardstick = Yardstick::new(&self.yardstick, self.mib, threads);
        let likwid = self.likwid.as_ref().filter(|_| (number / 2).is_multiple_of(ROUNDS_PER_LIKWID));
        SHAPES.each_ref().map(|shape| {
            let likwid = || likwid.zip(shape.likwid).map(|(own, kernel)| own.rate(kernel, self.mib, threads));
            match number % 2 {
                0 => Turn { yardstick: yardstick.next_rate(), ours: self.ours(shape, threads), likwid: likwid() },
                _ => Turn { likwid: likwid(), ours: self.ours(shape, threads), yardstick: yardstick.next_rate() },
            }
        })
    }
}

/// A hypervisor may move a virtual CPU that has gone idle, and two threads then get the rate of one or twice that.
/// This thread takes only the time that nothing else wants.
fn keep_a_core_awake(is_over: &AtomicBool) {
    // SAFETY: all zeroes are a valid `sched_param`, and the call changes only this thread's priority.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed()) };
    while !is_over.load(Ordering::Relaxed) {
        (0..64).for_each(|_| std::hint::spin_loop());
        std::thread::yield_now();
    }
}

/// Prints the shape's row, and returns its ratio to the better peer.
fn report(name: &str, turns: &[&Turn]) -> f64 {
    let rate = |of: fn(&Turn) -> f64| median(&turns.iter().map(|turn| of(turn)).collect::<Vec<_>>());
    let ratio = |of: fn(&Turn) -> Option<f64>| Ratio::of(turns.iter().filter_map(|turn| of(turn)));
    let to_yardstick = ratio(|turn| Some(turn.best() / turn.yardstick));
    let to_likwid = ratio(|turn| Some(turn.mean() / turn.likwid?));
    let cells = [to_yardstick, ratio(|turn| Some(turn.mean() / turn.yardstick)), to_likwid];
    let cells = cells.map(|ratio| ratio.map_or(String::new(), |ratio| ratio.to_string())).join(" | ");
    println!("| {name} | {:.1} | {:.1} | {cells} |", rate(Turn::best), rate(|turn| turn.yardstick));
    [to_yardstick, to_likwid].into_iter().flatten().map(|ratio| ratio.value).fold(f64::INFINITY, f64::min)
}

fn main() {
    let Some(yardstick) = peer("TB_BENCH_CPU_CEILING") else { return };
    let mut numbers = std::env::args().filter_map(|argument| argument.parse().ok());
    let (mib, rounds) = (numbers.next().unwrap_or(256), numbers.next().unwrap_or(48));
    let contest = Contest { bench: Bench::new(), yardstick, likwid: peer("TB_BENCH_LIKWID").map(Likwid), mib };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("\n| Shape | tb-suite | Yardstick | Ratio | Ratio of one median | Ratio to likwid-bench |");
    println!("|---|---|---|---|---|---|");
    let mut ratios = Vec::new();
    for (threads, label) in [(1, "1 thread".to_owned()), (cores, format!("{cores} threads"))] {
        let is_over = std::sync::Arc::new(AtomicBool::new(false));
        for is_over in std::iter::repeat_n(is_over.clone(), if threads > 1 { cores } else { 0 }) {
            std::thread::spawn(move || keep_a_core_awake(&is_over));
        }
        let rounds: Vec<[Turn; 5]> = (0..rounds).map(|number| contest.round(number, threads)).collect();
        is_over.store(true, Ordering::Relaxed);
        for (at, shape) in SHAPES.iter().enumerate() {
            let turns: Vec<&Turn> = rounds.iter().map(|round| &round[at]).collect();
            ratios.push(report(&format!("{}, {label}", shape.name), &turns));
        }
    }
    let mean = ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64;
    println!("\nGeometric mean of the ratios to the better peer: {:.3}", mean.exp());
}
