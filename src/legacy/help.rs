//! The banner, and the pages that measure nothing.

use super::console::Console;
use super::environment::common_options;
use super::preset;
use super::variables::{EnvVar, GENERAL};
use crate::model::location::{ExecutorKind, MemoryKind};

/// The release whose behaviour this follows.
const RELEASE: &str = "1.72.00";

const USAGE: &str = "\
Usage: TransferBench FILE [SIZE]             each line of a config file
       TransferBench PRESET [SIZE]           `presets` lists them
       TransferBench cmdline SIZE WORD...    the words, as one line
       TransferBench dryrun SIZE WORD...     list the transfers of that line
SIZE is the bytes of transfers that name none, with K, M or G for powers of 1024. It is 256M unless given, and 0 sweeps
it. `help` prints a sample config file, and `envvars` the variables.
";

const SAMPLE: &str = "\
# A line is one test, whose transfers are made at the same time. A transfer is (SOURCES->EXECUTOR->DESTINATIONS): the
# executor adds up the sources and stores the sum in each destination. `N` stands for no memory.
#
#   COUNT SUBEXECS TRANSFER...                  all with that many threads, CUs or queue pairs, at the size given
#   -COUNT (TRANSFER SUBEXECS BYTES)...         each with its own
#
# `*` and `[0,2..4]` in place of a number make several transfers, and `R1` before a letter names a rank.
# A line that starts with ## is printed when it is reached.

## Four CUs of GPU 0 copy from its memory to that of GPU 1
1 4 (G0->G0->G1)

## Both directions at once, by DMA
2 1 (G0->D0->G1) (G1->D1->G0)

## An upload of 1 MiB on 4 CUs, beside a download of 2 MiB on 8
-2 (C0->G0->G0 4 1M) (G0->G0->C0 8 2M)

## The round trip between two GPUs, over 1000 laps
1 1 (N->G0->G1)+1000(N->G1->G0)
";

pub fn banner(console: &Console, ranks: usize, is_simulated: bool) {
    let mode = if ranks > 1 { format!("Multi-node mode, {ranks} ranks") } else { "Single-node mode".to_owned() };
    let simulated = if is_simulated { " (SIMULATED)" } else { "" };
    console.title(&format!("TransferBench v{RELEASE} (tb-suite:{}) ({mode}){simulated}", env!("CARGO_PKG_VERSION")));
}

pub fn usage(console: &Console) {
    console.lines(USAGE);
}

pub fn page(command: &str) -> Option<fn(&Console)> {
    match command {
        "help" => Some(sample),
        "presets" => Some(presets),
        "envvars" => Some(variables),
        _ => None,
    }
}

/// Without the banner, so that it can be saved and run.
fn sample(console: &Console) {
    MemoryKind::ALL.iter().for_each(|kind| console.line(&format!("# Memory   {kind}")));
    ExecutorKind::ALL.iter().for_each(|kind| console.line(&format!("# Executor {kind}")));
    console.line("#");
    console.lines(SAMPLE);
}

fn presets(console: &Console) {
    banner(console, 1, false);
    let pages = [("envvars", "The environment variables"), ("help", "A sample config file"), ("presets", "This list")];
    let all = preset::ALL.iter().map(|preset| (preset.name, preset.summary)).chain(pages);
    all.for_each(|(name, summary)| console.line(&format!("  {name:<16} - {summary}")));
}

fn variables(console: &Console) {
    banner(console, 1, false);
    let common = GENERAL.iter().copied().chain(common_options().map(EnvVar::from)).collect();
    let of_presets = preset::ALL.iter().map(|preset| (preset.name, preset.variables()));
    for (block, variables) in [("Common", common)].into_iter().chain(of_presets) {
        console.line(&format!("[{block}]"));
        variables.iter().for_each(|variable| console.line(&format!("  {:<28} - {}", variable.name, variable.remark)));
    }
}
