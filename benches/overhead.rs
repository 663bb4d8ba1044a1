//! What the harness costs: time outside transfers, memory beyond the buffers, planning, and large reports.
//! Medians of five. `cargo bench --bench overhead -- NAME` runs only `transfers`, `planning`, `fleet` or `page`.

mod common;

use common::{Bench, list, median, number};

fn cost(bench: &Bench, arguments: &str) -> [f64; 2] {
    cost_of_exit(bench, arguments, 0)
}

fn cost_of_exit(bench: &Bench, arguments: &str, code: i32) -> [f64; 2] {
    common::cost(&mut bench.command(arguments), code)
}

fn medians<const N: usize>(measure: impl Fn() -> [f64; N]) -> [f64; N] {
    let rounds = [(); 5].map(|()| measure());
    std::array::from_fn(|at| median(&rounds.map(|round| round[at])))
}

fn transfers(bench: &Bench) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    for threads in [1, cores] {
        bench.write("twenty.cfg", &format!("1 {threads} (C0->C0->C0)\n").repeat(20));
        let [seconds, megabytes, share] = medians(|| {
            let [seconds, megabytes] = cost(bench, "run twenty.cfg --cpu-only --option num_iterations=10");
            let moving: f64 =
                list(&bench.results()["runs"]).iter().map(|run| number(&run["attempts"][0]["transfer_seconds"])).sum();
            [seconds, megabytes, moving / seconds * 100.0]
        });
        println!(
            "| Twenty 256 MiB copies, threads: {threads} (buffers: 537 MB) | {seconds:.1} | {megabytes:.0} | {share:.1}% |"
        );
    }

    bench.write(
        "mixed.cfg",
        "-1 (C0 C0 N 1 1G)\n-1 (H0 C0 H0 1 400M)\n-1 (C0C0 C0 C0C0 1 256M)\n-1 (C0 C0 C0 1 500M)\n",
    );
    let [seconds, megabytes] = medians(|| cost(bench, "run mixed.cfg --cpu-only --option num_iterations=1"));
    println!("| Four runs of different shapes (largest buffers: 1074 MB) | {seconds:.1} | {megabytes:.0} | |");
}

fn planning(bench: &Bench) {
    bench.write("machine.toml", "gpus = 10\n");
    for sizes in [1000, 10_000] {
        let sweep =
            format!("a = '{{{{ range(gpus) }}}}', b = '{{{{ range(gpus) }}}}', kib = {{ from = 1, to = {sizes} }}");
        let rest = "transfers = '1 8 (G{{ a }}->G{{ a }}->G{{ b }})'\nsize = '{{ kib }}K'\nexpect = { min = '{{ 40 if kib > 64 else 1 }} GB/s' }";
        bench.write("sweep.toml", &format!("[[test]]\nname = 'pairs'\nsweep = {{ {sweep} }}\n{rest}\n"));
        let [seconds, megabytes] = medians(|| cost(bench, "plan sweep.toml --machine machine.toml"));
        println!("| Planning {} runs | {seconds:.2} | {megabytes:.0} | |", sizes * 100);
    }
}

/// A run for each of `sizes` sizes on each of 100 links.
fn links(bench: &Bench, sizes: usize) {
    let sweep = format!("a = '{{{{ range(10) }}}}', b = '{{{{ range(10, 20) }}}}', mib = {{ from = 1, to = {sizes} }}");
    let rest = "transfers = '1 8 (G{{ a }}->G{{ a }}->G{{ b }})'\nsize = '{{ mib }}M'\nexpect.min = 30";
    bench.write("links.toml", &format!("[[test]]\nname = 'link'\nsweep = {{ {sweep} }}\n{rest}\n"));
}

fn fleet(bench: &Bench) {
    links(bench, 5);
    for host in 0..1000 {
        let rate = if host == 617 { 40.8 } else { 48.0 };
        let simulate = format!("seed = {host}\nnoise = '1%'\nbandwidth.peer = {rate}");
        bench.write("host.toml", &format!("name = 'n{host}'\ngpus = 20\n[simulate]\n{simulate}"));
        assert_eq!(bench.exit_code("run links.toml --simulate host.toml"), 0);
        let folder = bench.path(&format!("hosts/{host}"));
        std::fs::create_dir_all(&folder).expect("a writable folder");
        std::fs::rename(bench.path("reports/latest/results.json"), folder.join("results.json")).expect("results");
    }
    let [seconds, megabytes] = medians(|| cost_of_exit(bench, "fleet hosts --hosts 1000", 1));
    assert_eq!(std::fs::read_to_string(bench.path("reports/latest/drain.txt")).expect("a list"), "n617\n");
    println!("| `fleet` on 1000 hosts of 500 cases | {seconds:.1} | {megabytes:.0} | |");
}

fn page(bench: &Bench) {
    let Some(_) = common::peer("TB_TEST_BROWSER") else { return };
    links(bench, 100);
    bench.write("host.toml", "gpus = 20\n[simulate]\nnoise = '1%'\n[[simulate.fault]]\nlink = 'G2->G15'\nfactor = 0.5");
    assert_eq!(bench.exit_code("run links.toml --simulate host.toml"), 1);
    let mut node = std::process::Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/page/time.mjs")).arg(bench.path("reports/latest/report.html"));
    let times = [(); 5].map(|()| common::numbers_in(&common::output_of(&mut node))[0]);
    println!("| Opening the page of 10000 cases in Chromium | {:.2} | | |", median(&times));
}

fn main() {
    let (bench, only) = (Bench::new(), std::env::args().skip(1).find(|argument| !argument.starts_with('-')));
    println!("| Job | Seconds | Peak MB | Time in transfers |\n|---|---|---|---|");
    for (name, part) in
        [("transfers", transfers as fn(&Bench)), ("planning", planning), ("fleet", fleet), ("page", page)]
    {
        if only.as_deref().is_none_or(|only| only == name) {
            part(&bench);
        }
    }
}
