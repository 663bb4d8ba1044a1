//! The banner, and the pages that measure nothing.

use super::console::Console;
use super::environment::common_options;
use super::preset;
use super::variables::{EnvVar, GENERAL};
use crate::model::location::{ExecutorKind, MemoryKind};

/// The release whose behaviour this follows.
const RELEASE: &str = "1.72.00";

pub const USAGE: &str = "\
Usage: TransferBench FILE [SIZE]             Run each line of a config file
       TransferBench PRESET [SIZE]           Run a preset
       TransferBench cmdline SIZE LINE       Run one config line
       TransferBench dryrun SIZE LINE        List the transfers of one config line, and run nothing
       TransferBench presets                 List the presets
       TransferBench envvars                 List the environment variables
       TransferBench help                    Print a sample config file
SIZE is the number of bytes for each transfer that has no size of its own. K, M and G are powers of 1024.
The default is 256M. A size of 0 repeats each line over a range of sizes.
";

const SAMPLE: &str = "\
# Each line is one test. The transfers of a line run at the same time.
# A transfer is written (SOURCES->EXECUTOR->DESTINATIONS).
# The executor adds up the sources and writes the sum to each destination. `N` means no memory.
#
# A line has one of two forms. SUBEXECS is the number of CPU threads, GPU CUs or queue pairs.
#   COUNT SUBEXECS TRANSFER...             All transfers use that number, and the size on the command line.
#   -COUNT (TRANSFER SUBEXECS BYTES)...    Each transfer has its own number and size.
#
# To get several transfers from one, write `*` or a list such as `[0,2..4]` in place of a device number.
# To name a device on another rank, put the rank before it, as in `R1G0`.
# A line that starts with # is a comment. One that starts with ## is also printed.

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
    let pages = [
        ("envvars", "Lists the environment variables"),
        ("help", "Prints a sample config file"),
        ("presets", "Prints this list"),
    ];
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
