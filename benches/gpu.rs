//! The GPU executors on GPU 0, beside whichever peers the environment names:
//! `TB_BENCH_GPU_CEILING` (the yardstick), `TB_BENCH_TRANSFERBENCH` (1.60) and `TB_BENCH_NVBANDWIDTH`.

mod common;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use common::{Bench, median, number, numbers_in, output_of, peer};
use serde_json::Value;

/// A GPU's figures hardly move from round to round, and the peers are slow.
const ROUNDS: usize = 3;
const MEBIBYTES: [usize; 2] = [256, 1024];
/// TransferBench checks every transfer on the host, which takes seconds at the larger size.
const TRANSFERBENCH_MEBIBYTES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    name: &'static str,
    /// Source, executor and destination. `HOST` stands for the pinned memory nearest the GPU.
    route: [&'static str; 3],
}

const DMA_WITHIN: Shape = Shape { name: "DMA within the GPU", route: ["G0", "D0", "G0"] };
const DMA_IN: Shape = Shape { name: "DMA from the host", route: ["HOST", "D0", "G0"] };
const DMA_OUT: Shape = Shape { name: "DMA to the host", route: ["G0", "D0", "HOST"] };
const KERNEL_IN: Shape = Shape { name: "Kernel from the host", route: ["HOST", "G0", "G0"] };
const KERNEL_OUT: Shape = Shape { name: "Kernel to the host", route: ["G0", "G0", "HOST"] };
const COPY: Shape = Shape { name: "Kernel copy", route: ["G0", "G0", "G0"] };
const READ: Shape = Shape { name: "Kernel read", route: ["G0", "G0", "N"] };
const WRITE: Shape = Shape { name: "Kernel write", route: ["N", "G0", "G0"] };
const SUM: Shape = Shape { name: "Kernel sum of two", route: ["G0G0", "G0", "G0"] };
const TENSOR: Shape = Shape { name: "Tensor copy", route: ["G0", "T0", "G0"] };
const SHAPES: [Shape; 10] = [DMA_WITHIN, DMA_IN, DMA_OUT, KERNEL_IN, KERNEL_OUT, COPY, READ, WRITE, SUM, TENSOR];

/// One program's GB/s in one round, by shape and MiB.
type Rates = BTreeMap<(Shape, usize), f64>;

/// Keeps the best of each case.
fn best_rates(all: impl IntoIterator<Item = ((Shape, usize), f64)>) -> Rates {
    let mut best = Rates::new();
    for (case, rate) in all {
        best.entry(case).and_modify(|best| *best = rate.max(*best)).or_insert(rate);
    }
    best
}

struct Setup {
    bench: Bench,
    machine: Value,
}

impl Setup {
    fn new() -> Self {
        let bench = Bench::new();
        let machine: Value = serde_json::from_str(&output_of(bench.command("machine --json").stdout(Stdio::piped())))
            .expect("a machine file");
        assert!(machine["gpus"][0].is_object(), "this host has no usable GPU; `tb-suite selftest` says why");
        Self { bench, machine }
    }

    fn gpu(&self) -> &Value {
        &self.machine["gpus"][0]
    }

    fn route(&self, shape: Shape) -> [String; 3] {
        let host = format!("C{}", self.gpu()["numa"].as_u64().unwrap_or(0));
        shape.route.map(|part| part.replace("HOST", &host))
    }

    fn cases(&self) -> Vec<(Shape, usize)> {
        let lacks_tensor = self.gpu()["lacks"].as_array().is_some_and(|lacks| lacks.contains(&"tensor_copy".into()));
        let shapes = SHAPES.into_iter().filter(|shape| *shape != TENSOR || !lacks_tensor);
        MEBIBYTES.into_iter().flat_map(|mebibytes| shapes.clone().map(move |shape| (shape, mebibytes))).collect()
    }

    /// The default shapes. Kernels time themselves, and are also timed with events, as most peers time theirs.
    fn own_rates(&self) -> [Rates; 2] {
        let cases = self.cases();
        let by_events: Vec<_> = cases.iter().copied().filter(|(shape, _)| shape.route[1] != "D0").collect();
        let all = cases.iter().map(|case| (case, true)).chain(by_events.iter().map(|case| (case, false)));
        let tests = all.enumerate().map(|(number, ((shape, mebibytes), times_itself))| {
            let [src, exe, dst] = self.route(*shape);
            format!(
                "[[test]]\nname = 't{number}'\nsize = '{mebibytes}M'\noptions.use_single_stream = {times_itself}\n\
                 transfers = [{{ src = '{src}', exe = '{exe}', dst = '{dst}' }}]\n"
            )
        });
        self.bench.write("shapes.toml", &tests.collect::<String>());
        let mut rates = self.bench.rates(&format!("run shapes.toml {}", self.gpu_count_flag())).into_iter();
        [cases, by_events].map(|cases| cases.into_iter().zip(&mut rates).collect())
    }

    fn gpu_count_flag(&self) -> String {
        format!("--gpus {}", common::list(&self.machine["gpus"]).len())
    }

    /// Each shape with the sub-executor counts that TransferBench is tried at.
    fn stated_shapes(&self) -> Vec<(Shape, usize)> {
        let cus = number(&self.gpu()["cus"]) as usize;
        let local = [COPY, READ, WRITE, SUM].into_iter().flat_map(|shape| [(shape, 4 * cus), (shape, 8 * cus)]);
        let others =
            [(DMA_WITHIN, 1), (DMA_IN, 1), (DMA_OUT, 1), (KERNEL_IN, 32), (KERNEL_OUT, 32), (COPY, 4), (COPY, 32)];
        others.into_iter().chain(local).collect()
    }

    fn line(&self, (shape, subexecs): (Shape, usize)) -> String {
        // TransferBench 1.60 wants an index after `N`.
        let route = self.route(shape).map(|part| part.replace('N', "N0"));
        format!("1 {subexecs} ({})", route.join("->"))
    }
}

/// The yardstick prints a section for each size: five figures in a line, then a table of its kernels by block count.
fn yardstick_rates(program: &Path) -> Rates {
    let output = output_of(&mut Command::new(program));
    let sections: Vec<&str> = output.split("MiB:").skip(1).collect();
    assert_eq!(sections.len(), MEBIBYTES.len(), "{output}");
    best_rates(sections.into_iter().zip(MEBIBYTES).flat_map(|(section, mebibytes)| {
        let mut rows = section.lines().map(numbers_in);
        let first =
            [DMA_WITHIN, DMA_IN, DMA_OUT, KERNEL_IN, KERNEL_OUT].into_iter().zip(rows.next().unwrap_or_default());
        let columns = [COPY, COPY, READ, WRITE, SUM, TENSOR];
        let table =
            rows.filter(|row| row.len() == 7).flat_map(move |row| columns.into_iter().zip(row.into_iter().skip(1)));
        first.chain(table).map(move |(shape, rate)| ((shape, mebibytes), rate))
    }))
}

fn nvbandwidth_rates(program: &Path) -> Rates {
    let tests = [
        (DMA_WITHIN, "device_local_copy"),
        (DMA_IN, "host_to_device_memcpy_ce"),
        (DMA_OUT, "device_to_host_memcpy_ce"),
        (KERNEL_IN, "host_to_device_memcpy_sm"),
        (KERNEL_OUT, "device_to_host_memcpy_sm"),
    ];
    best_rates(MEBIBYTES.into_iter().flat_map(|mebibytes| {
        let mut command = Command::new(program);
        command.args(["-b", &mebibytes.to_string(), "-i", "1", "-t"]).args(tests.map(|(_, test)| test));
        let output = output_of(command.env("CUDA_VISIBLE_DEVICES", "0"));
        tests.map(|(shape, test)| {
            let sum = output.lines().find_map(|line| numbers_in(line.strip_prefix(&format!("SUM {test}"))?).pop());
            ((shape, mebibytes), sum.unwrap_or_else(|| panic!("no sum for {test} in {output}")))
        })
    }))
}

/// The rate of each line of one `.cfg` file, and the seconds that the whole command took.
struct StatedRun {
    rates: Vec<f64>,
    seconds: f64,
}

impl StatedRun {
    fn timed(rates: impl FnOnce() -> Vec<f64>) -> Self {
        let began = Instant::now();
        Self { rates: rates(), seconds: began.elapsed().as_secs_f64() }
    }
}

/// The same lines through tb-suite, and through TransferBench.
fn stated_runs(setup: &Setup, program: &Path) -> [StatedRun; 2] {
    let lines: Vec<String> = setup.stated_shapes().into_iter().map(|shape| setup.line(shape) + "\n").collect();
    setup.bench.write("stated.cfg", &lines.concat());
    let size = format!("{TRANSFERBENCH_MEBIBYTES}M");
    // One team was the default of 1.60.
    let options = "--option gfx_single_team=true --option num_iterations=10";
    let ours = StatedRun::timed(|| {
        setup.bench.rates(&format!("run stated.cfg --size {size} {options} {}", setup.gpu_count_flag()))
    });
    let theirs = StatedRun::timed(|| {
        let output = output_of(Command::new(program).arg(setup.bench.path("stated.cfg")).arg(&size));
        let rows = output.lines().filter(|line| line.trim_start().starts_with("Transfer "));
        let rates: Vec<f64> = rows.filter_map(|row| numbers_in(row.split_once("GB/s")?.0).pop()).collect();
        assert_eq!(rates.len(), lines.len(), "{output}");
        rates
    });
    [ours, theirs]
}

struct Round {
    own: Rates,
    own_by_events: Rates,
    /// The yardstick, TransferBench and nvbandwidth. One that was not named has no rates.
    peers: [Rates; 3],
    stated: Option<[StatedRun; 2]>,
}

/// The median of the rounds, and their range.
fn ratio_cell(ratios: &[f64]) -> String {
    let (least, most) = (ratios.iter().copied().reduce(f64::min), ratios.iter().copied().reduce(f64::max));
    least.zip(most).map_or(String::new(), |(least, most)| format!("{:.3} ({least:.3} to {most:.3})", median(ratios)))
}

fn print_default_shapes(setup: &Setup, rounds: &[Round]) {
    println!("\n| Shape | MiB | tb-suite | By events | Yardstick | TransferBench | nvbandwidth | Ratio to the best |");
    println!("|---|---|---|---|---|---|---|---|");
    let mut cases = setup.cases();
    cases.sort_by_key(|(shape, _)| SHAPES.iter().position(|listed| listed == shape));
    for case in cases {
        let cell = |of: &dyn Fn(&Round) -> &Rates| {
            let rates: Vec<f64> = rounds.iter().filter_map(|round| of(round).get(&case).copied()).collect();
            if rates.is_empty() { String::new() } else { format!("{:.1}", median(&rates)) }
        };
        let ratios = rounds.iter().filter_map(|round| {
            let best = round.peers.iter().filter_map(|rates| rates.get(&case).copied()).reduce(f64::max)?;
            Some(round.own[&case] / best)
        });
        let own = [cell(&|round| &round.own), cell(&|round| &round.own_by_events)].join(" | ");
        let peers = [0, 1, 2].map(|peer| cell(&|round| &round.peers[peer])).join(" | ");
        println!("| {} | {} | {own} | {peers} | {} |", case.0.name, case.1, ratio_cell(&ratios.collect::<Vec<_>>()));
    }
}

fn print_stated_shapes(setup: &Setup, runs: &[&[StatedRun; 2]]) {
    println!(
        "\n| The same line at {TRANSFERBENCH_MEBIBYTES} MiB | tb-suite | TransferBench | Ratio |\n|---|---|---|---|"
    );
    let row = |name: &str, figure: &dyn Fn(&StatedRun) -> f64| {
        let [ours, theirs] = [0, 1].map(|side| median(&runs.iter().map(|run| figure(&run[side])).collect::<Vec<_>>()));
        let ratios: Vec<f64> = runs.iter().map(|[ours, theirs]| figure(ours) / figure(theirs)).collect();
        println!("| {name} | {ours:.1} | {theirs:.1} | {} |", ratio_cell(&ratios));
    };
    for (position, shape) in setup.stated_shapes().into_iter().enumerate() {
        row(&format!("`{}`", setup.line(shape)), &|run| run.rates[position]);
    }
    row("Seconds for them all", &|run| run.seconds);
}

fn main() {
    let setup = Setup::new();
    println!("{} ({}), {}", setup.gpu()["name"], setup.gpu()["arch"], setup.machine["software"]);
    let [yardstick, transferbench, nvbandwidth] =
        ["TB_BENCH_GPU_CEILING", "TB_BENCH_TRANSFERBENCH", "TB_BENCH_NVBANDWIDTH"].map(peer);
    let round = |_| {
        let [own, own_by_events] = setup.own_rates();
        let stated = transferbench.as_deref().map(|program| stated_runs(&setup, program));
        let best_stated = stated.as_ref().map(|[_, theirs]| {
            let cases = setup.stated_shapes().into_iter().map(|(shape, _)| (shape, TRANSFERBENCH_MEBIBYTES));
            best_rates(cases.zip(theirs.rates.iter().copied()))
        });
        let peers =
            [yardstick.as_deref().map(yardstick_rates), best_stated, nvbandwidth.as_deref().map(nvbandwidth_rates)];
        Round { own, own_by_events, peers: peers.map(Option::unwrap_or_default), stated }
    };
    let rounds: Vec<Round> = (0..ROUNDS).map(round).collect();
    print_default_shapes(&setup, &rounds);
    let stated: Vec<_> = rounds.iter().filter_map(|round| round.stated.as_ref()).collect();
    if !stated.is_empty() {
        print_stated_shapes(&setup, &stated);
    }
}
