//! What the harness costs: time outside transfers, memory beyond the buffers, and planning. Medians of five.

mod common;

use std::time::Instant;

use common::{Bench, list, median, number};

/// Seconds, and the peak memory in MB of the command or of its largest worker.
fn cost(bench: &Bench, arguments: &str) -> [f64; 2] {
    let began = Instant::now();
    #[expect(clippy::zombie_processes, reason = "`wait4` reaps it")]
    let child = bench.command(arguments).spawn().expect("tb-suite starts");
    let mut status = 0;
    // SAFETY: all zeroes are a valid `rusage`, and both pointers are to locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{arguments}");
    [began.elapsed().as_secs_f64(), usage.ru_maxrss as f64 * 1024.0 / 1e6]
}

fn medians<const N: usize>(measure: impl Fn() -> [f64; N]) -> [f64; N] {
    let rounds = [(); 5].map(|()| measure());
    std::array::from_fn(|at| median(&rounds.map(|round| round[at])))
}

fn main() {
    let (bench, cores) = (Bench::new(), std::thread::available_parallelism().map_or(1, usize::from));
    println!("| Job | Seconds | Peak MB | Time in transfers |\n|---|---|---|---|");
    for threads in [1, cores] {
        bench.write("twenty.cfg", &format!("1 {threads} (C0->C0->C0)\n").repeat(20));
        let [seconds, megabytes, share] = medians(|| {
            let [seconds, megabytes] = cost(&bench, "run twenty.cfg --cpu-only --option num_iterations=10");
            let moving: f64 =
                list(&bench.results()["runs"]).iter().map(|run| number(&run["attempts"][0]["transfer_seconds"])).sum();
            [seconds, megabytes, moving / seconds * 100.0]
        });
        println!(
            "| Twenty 256 MiB copies, threads: {threads} (buffers: 537 MB) | {seconds:.1} | {megabytes:.0} | {share:.0}% |"
        );
    }

    bench.write(
        "mixed.cfg",
        "-1 (C0 C0 N 1 1G)\n-1 (H0 C0 H0 1 400M)\n-1 (C0C0 C0 C0C0 1 256M)\n-1 (C0 C0 C0 1 500M)\n",
    );
    let [seconds, megabytes] = medians(|| cost(&bench, "run mixed.cfg --cpu-only --option num_iterations=1"));
    println!("| Four runs of different shapes (largest buffers: 1074 MB) | {seconds:.1} | {megabytes:.0} | |");

    bench.write("machine.toml", "gpus = 10\n");
    for sizes in [1000, 10_000] {
        let sweep =
            format!("a = '{{{{ range(gpus) }}}}', b = '{{{{ range(gpus) }}}}', kib = {{ from = 1, to = {sizes} }}");
        let rest = "transfers = '1 8 (G{{ a }}->G{{ a }}->G{{ b }})'\nsize = '{{ kib }}K'\nexpect = { min = '{{ 40 if kib > 64 else 1 }} GB/s' }";
        bench.write("sweep.toml", &format!("[[test]]\nname = 'pairs'\nsweep = {{ {sweep} }}\n{rest}\n"));
        let [seconds, megabytes] = medians(|| cost(&bench, "plan sweep.toml --machine machine.toml"));
        println!("| Planning {} runs | {seconds:.2} | {megabytes:.0} | |", sizes * 100);
    }
}
