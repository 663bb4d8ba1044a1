//! Azure/AI-benchmarking-guide at 0fd3715f. It has no floors, and wants a figure above 0 wherever it expects one.

use itertools::Itertools;

use super::{Check, dead_link, failed, matches, typed, unusable_gpus, wrong_data};
use crate::legacy::on;

const HOST: &str = "mi300x-guide";

const MATRIX: &str = "P2P_MODE=2 NUM_CPU_DEVICES=0 NUM_GPU_SE=32 USE_REMOTE_READ=1 USE_GPU_DMA=0 USE_GPU_TDM=0 \
    SHOW_ITERATIONS=0 OUTPUT_TO_CSV=1 TransferBench p2p";

fn is_positive(text: &str) -> bool {
    text.trim().parse().is_ok_and(|rate: f64| rate.is_finite() && rate > 0.0)
}

const CHECKS: [Check; 2] = [
    ("host link", |host| {
        let text = typed(host.write("both.cfg", "1 32 (C0 G0 G0)\n1 32 (G0 G0 C0)\n"), "TransferBench both.cfg").stdout;
        let rows = text.lines().filter(|line| line.contains("sum") && !line.contains('='));
        let rows = rows.map(|line| line.split(['|', '│']).map(str::trim).collect_vec()).collect_vec();
        let is_sound = |cells: &Vec<&str>| {
            matches(cells[0], r"^Executor:\s+GPU\s+0+$") && cells[1].strip_suffix("GB/s").is_some_and(is_positive)
        };
        rows.len() == 2 && rows.iter().all(is_sound)
    }),
    ("matrix", |host| {
        let text = typed(host, MATRIX).stdout;
        let rows = text.lines().map(|line| line.trim_end_matches(',').split(',').map(str::trim).collect_vec());
        let Ok(heading) = rows.clone().filter(|row| row[0] == "SRC\\DST").exactly_one() else { return false };
        let (gpus, sums) = (&heading[1..], rows.filter(|row| row[0].ends_with("<->")).collect_vec());
        let is_sound = |(own, row): (&&str, &Vec<&str>)| {
            let mut cells = gpus.iter().zip(&row[1..]);
            row[0] == format!("{own} <->")
                && row.len() == heading.len()
                && cells.all(|(peer, cell)| *cell == "N/A" || peer != own && is_positive(cell))
        };
        gpus.len() >= 2
            && gpus.iter().all(|name| matches(name, r"^GPU\s+[0-9]+$"))
            && sums.len() == gpus.len()
            && gpus.iter().zip(&sums).all(is_sound)
    }),
];

#[test]
fn passes_a_healthy_host() {
    assert_eq!(failed(&CHECKS, &on(HOST)), [""; 0]);
}

#[test]
fn fails_a_dead_link() {
    assert_eq!(failed(&CHECKS, &dead_link(HOST, [2, 5])), ["matrix"]);
    assert_eq!(failed(&CHECKS, &wrong_data(HOST, [2, 5])), ["matrix"]);
}

#[test]
fn fails_a_host_without_a_usable_gpu() {
    assert_eq!(failed(&CHECKS, &unusable_gpus()), ["host link", "matrix"]);
}
