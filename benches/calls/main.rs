//! What tb-suite adds to the time of a four-byte `hipMemcpy`, beside a plain C loop over the same library.
//! It needs `cc`, and HIP with a GPU or its stand-in.

#[path = "../common/mod.rs"]
mod common;

use std::process::Command;

use common::{Bench, median, number};

const ROUNDS: usize = 21;
const SAMPLES: usize = 5000;

fn main() {
    let bench = Bench::new();
    let transfer = "{ call = 'copy', src = 'P0', exe = 'G0', dst = 'G0', size = 4 }";
    bench.write(
        "s.toml",
        &format!("[[test]]\nname = 't'\noptions.num_iterations = {SAMPLES}\ntransfers = [{transfer}]"),
    );
    let library = (bench.exit_code("run s.toml") == 0).then(|| bench.results()["software"]["hip library"].clone());
    let Some(library) = library.as_ref().and_then(|library| library.as_str()) else {
        return println!("skipped: HIP has no GPU here");
    };
    bench.write("loop.c", include_str!("loop.c"));
    let built = Command::new("cc").args(["-O2", "loop.c", "-o", "loop", "-ldl"]).current_dir(bench.path("")).status();
    assert!(built.expect("a C compiler").success());
    let ours = || {
        assert_eq!(bench.exit_code("run s.toml"), 0);
        number(&bench.results()["runs"][0]["transfers"][0]["latency_us"])
    };
    let plain = || {
        let output = Command::new(bench.path("loop")).arg(library).arg(SAMPLES.to_string()).output().expect("the loop");
        assert!(output.status.success());
        let spans = String::from_utf8_lossy(&output.stdout).lines().flat_map(str::parse).collect::<Vec<f64>>();
        median(&spans)
    };
    let rounds = [(); ROUNDS].map(|()| (ours(), plain()));
    let mut added = rounds.map(|(ours, plain)| ours - plain);
    added.sort_by(f64::total_cmp);
    let [ours, plain] = [rounds.map(|round| round.0), rounds.map(|round| round.1)].map(|spans| median(&spans));
    println!("| tb-suite, us | Plain C, us | Added, us | Least and most of {ROUNDS} rounds |\n|---|---|---|---|");
    println!("| {ours:.3} | {plain:.3} | {:.3} | {:.3} to {:.3} |", median(&added), added[0], added[ROUNDS - 1]);
}
