//! The GPU executors on GPU 0, beside whichever peers the environment names:
//! `TB_BENCH_GPU_CEILING` (the yardstick), `TB_BENCH_TRANSFERBENCH` (1.60) and `TB_BENCH_NVBANDWIDTH`.

mod common;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use common::{Bench, compare, numbers_in, output_of, peer, print_comparison_header};

/// Name, source, executor and destination.
type Shape = (&'static str, &'static str, &'static str, &'static str);

const DMA: [Shape; 3] =
    [("DMA within", "G0", "D0", "G0"), ("DMA from the host", "C0", "D0", "G0"), ("DMA to the host", "G0", "D0", "C0")];
const KERNELS: [Shape; 5] = [
    ("copy", "G0", "G0", "G0"),
    ("read", "G0", "G0", "N"),
    ("write", "N", "G0", "G0"),
    ("sum", "G0G0", "G0", "G0"),
    ("tensor copy", "G0", "T0", "G0"),
];
const SIZES: [usize; 2] = [256, 1024];

/// Compares default shapes at both sizes. `theirs` gives the peer's figures, size by size.
fn compare_defaults(bench: &Bench, shapes: &[Shape], theirs: impl Fn() -> Vec<f64>) {
    let cases = || SIZES.iter().flat_map(|mebibytes| shapes.iter().map(move |shape| (mebibytes, shape)));
    let tests = cases().map(|(mebibytes, (name, src, exe, dst))| {
        format!("[[test]]\nname = '{name} {mebibytes}'\nsize = '{mebibytes}M'\ntransfers = [{{ src = '{src}', exe = '{exe}', dst = '{dst}' }}]\n")
    });
    bench.write("shapes.toml", &tests.collect::<String>());
    let names: Vec<String> = cases().map(|(mebibytes, shape)| format!("{}, {mebibytes} MiB", shape.0)).collect();
    compare(&names, || bench.rates("run shapes.toml"), theirs);
}

/// For each size: the three DMA figures, then the best of each kernel over all launch shapes.
fn yardstick_figures(program: &Path) -> Vec<f64> {
    let output = output_of(&mut Command::new(program));
    let sections = output.split("MiB:").skip(1).flat_map(|section| {
        let rows: Vec<Vec<f64>> = section.lines().map(numbers_in).collect();
        let best = |column: usize| rows.iter().filter(|row| row.len() == 7).map(|row| row[column]).fold(0.0, f64::max);
        [rows[0][0], rows[0][1], rows[0][2], best(1).max(best(2)), best(3), best(4), best(5), best(6)]
    });
    sections.collect()
}

fn transferbench_figures(program: &Path, config: &Path, size: &str) -> Vec<f64> {
    let output = output_of(Command::new(program).arg(config).arg(size));
    let rows = output.lines().filter(|line| line.trim_start().starts_with("Transfer "));
    rows.filter_map(|row| numbers_in(row.split("GB/s").next()?).pop()).collect()
}

fn beside_transferbench(bench: &Bench, program: &Path) {
    let shapes: Vec<Shape> = DMA.into_iter().chain(KERNELS).filter(|shape| shape.2 != "T0").collect();
    let line = |subexecs: usize, (_, src, exe, dst): &Shape| {
        format!("1 {subexecs} ({src}->{exe}->{dst})\n").replace("N-", "N0-").replace("N)", "N0)")
    };
    print_comparison_header("TransferBench, best shape");
    let counts = [32, 132, 304, 528, 1056];
    bench.write("all.cfg", &shapes.iter().flat_map(|shape| counts.map(|count| line(count, shape))).collect::<String>());
    compare_defaults(bench, &shapes, || {
        let all: Vec<f64> = SIZES
            .iter()
            .flat_map(|size| transferbench_figures(program, &bench.path("all.cfg"), &format!("{size}M")))
            .collect();
        all.chunks(counts.len()).map(|rates| rates.iter().copied().fold(0.0, f64::max)).collect()
    });

    print_comparison_header("TransferBench, same line");
    let lines: Vec<String> = shapes.iter().flat_map(|shape| [4, 32].map(|count| line(count, shape))).collect();
    bench.write("stated.cfg", &lines.concat());
    let names: Vec<String> = lines.iter().map(|line| format!("`{}`", line.trim())).collect();
    // One team was the default of 1.60.
    let ours = || bench.rates("run stated.cfg --option gfx_single_team=true");
    compare(&names, ours, || transferbench_figures(program, &bench.path("stated.cfg"), "256M"));

    print_comparison_header("TransferBench");
    bench.write("twenty.cfg", &"1 32 (G0->G0->G0)\n".repeat(20));
    let seconds = |command: &mut Command| {
        let began = Instant::now();
        output_of(command.stdout(Stdio::null()));
        vec![began.elapsed().as_secs_f64()]
    };
    let ours = || seconds(&mut bench.command("run twenty.cfg --option num_iterations=10"));
    compare(&["twenty copies, seconds".to_owned()], ours, || {
        seconds(Command::new(program).arg(bench.path("twenty.cfg")).arg("256M"))
    });
}

fn nvbandwidth_figures(program: &Path) -> Vec<f64> {
    let figure = |mebibytes: &usize, test: &str| {
        let output = output_of(
            Command::new(program).args(["-b", &mebibytes.to_string(), "-t", test]).env("CUDA_VISIBLE_DEVICES", "0"),
        );
        output.lines().find_map(|line| numbers_in(line.strip_prefix("SUM ")?).pop()).expect("a SUM line")
    };
    let tests = ["device_local_copy", "host_to_device_memcpy_ce", "device_to_host_memcpy_ce"];
    SIZES.iter().flat_map(|size| tests.map(|test| figure(size, test))).collect()
}

fn main() {
    let bench = Bench::new();
    if let Some(program) = peer("TB_BENCH_GPU_CEILING") {
        print_comparison_header("Yardstick");
        compare_defaults(&bench, &[&DMA[..], &KERNELS].concat(), || yardstick_figures(&program));
    }
    if let Some(program) = peer("TB_BENCH_TRANSFERBENCH") {
        beside_transferbench(&bench, &program);
    }
    if let Some(program) = peer("TB_BENCH_NVBANDWIDTH") {
        print_comparison_header("nvbandwidth");
        compare_defaults(&bench, &DMA, || nvbandwidth_figures(&program));
    }
}
