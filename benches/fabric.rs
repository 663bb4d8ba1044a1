//! How often the shipped tests name the right part of a simulated fabric, and what 1,024 hosts cost.
//! `-- trials` or `-- cost` runs one part, and `SEEDS` shortens the first.

mod common;

use common::{Bench, list};
use itertools::Itertools;

const RUN: &str = "run scenarios/cluster --simulate m.toml --topology topology.conf";
const HOSTS_AT_A_LEAF: usize = 16;
const KINDS: [&str; 6] = ["A NIC", "A GPU's path", "A host", "A rail", "A switch", "Uplinks"];

fn cluster(hosts: usize) -> Bench {
    let bench = Bench::new();
    assert_eq!(bench.exit_code("init"), 0);
    let leaves = (0..hosts).step_by(HOSTS_AT_A_LEAF).enumerate();
    let lines =
        leaves.map(|(leaf, first)| format!("SwitchName=s{leaf} Nodes=n[{first}-{}]", first + HOSTS_AT_A_LEAF - 1));
    bench.write("topology.conf", &lines.format("\n").to_string());
    bench
}

fn describe(bench: &Bench, hosts: usize, seed: u64, faults: &[String]) {
    let faults = faults.iter().map(|place| format!("{{ {place}, factor = 0.7 }}")).join(", ");
    let simulate = format!("[simulate]\nnoise = '1%'\nseed = {seed}\nfault = [{faults}]");
    bench.write("m.toml", &format!("like = 'mi300x'\nhosts = 'n[0-{}]'\n{simulate}", hosts - 1));
}

/// The places to slow, and the name that the cause should have.
fn fault(kind: usize, host: usize, rail: usize) -> (Vec<String>, String) {
    let (nic, leaf) = (format!("nic{rail} of n{host} (R{host}I{rail})"), host / HOSTS_AT_A_LEAF);
    match kind {
        0 => (vec![format!("device = 'R{host}I{rail}'")], nic),
        1 => (vec![format!("device = 'R{host}G{rail}'")], format!("The path from GPU {rail} to {nic}")),
        2 => {
            ((0..8).map(|nic| format!("device = 'R{host}I{nic}'")).collect(), format!("The NICs of n{host} (R{host})"))
        }
        3 => (vec![format!("device = 'I{rail}'")], format!("Rail {rail} (nic{rail})")),
        4 => (vec![format!("switch = 's{leaf}'")], format!("The switch s{leaf}")),
        _ => (vec![format!("switch = 's{leaf}', uplinks = true")], format!("The uplinks of the switch s{leaf}")),
    }
}

/// Whether exactly these faults are named. They lie under different leaves and on different rails, so none hides another.
fn names_them(bench: &Bench, seed: u64, kinds: &[usize]) -> bool {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let [mut leaves, mut rails] = [256 / HOSTS_AT_A_LEAF, 8].map(|count| (0..count).collect_vec());
    [&mut leaves, &mut rails].into_iter().for_each(|all| rng.shuffle(all));
    let faults = itertools::izip!(kinds, leaves, rails)
        .map(|(kind, leaf, rail)| fault(*kind, leaf * HOSTS_AT_A_LEAF + rng.usize(..HOSTS_AT_A_LEAF), rail));
    let (places, names): (Vec<_>, Vec<_>) = faults.unzip();
    describe(bench, 256, seed, &places.concat());
    let code = bench.exit_code(RUN);
    if kinds.is_empty() || code != 1 {
        return kinds.is_empty() && code == 0;
    }
    let results = bench.results();
    let found = list(&results["causes"]).iter().filter_map(|cause| cause["title"].as_str()?.split(':').next());
    let is_right = found.clone().sorted().eq(names.iter().sorted());
    if !is_right {
        eprintln!("seed {seed}: {names:?} were named {:?}", found.collect_vec());
    }
    is_right
}

fn trials() {
    let seeds = std::env::var("SEEDS").map_or(100, |count| count.parse().expect("SEEDS is a number"));
    let bench = cluster(256);
    let row = |name: &str, kinds: &dyn Fn(u64) -> Vec<usize>| {
        println!(
            "| {name} | {} of {seeds} |",
            (0..seeds).filter(|seed| names_them(&bench, *seed, &kinds(*seed))).count()
        );
    };
    println!("| 256 hosts | Right |\n|---|---|");
    row("Healthy", &|_| Vec::new());
    KINDS.into_iter().enumerate().for_each(|(kind, name)| row(name, &|_| vec![kind]));
    row("Three faults", &|seed| {
        let rng = &mut fastrand::Rng::with_seed(!seed);
        (0..3).map(|_| rng.usize(..KINDS.len())).collect()
    });
}

fn cost() {
    let bench = cluster(1024);
    println!("| 1,024 hosts | Seconds | MB |\n|---|---|---|");
    for (name, faults, code) in [("Healthy", Vec::new(), 0), ("A slow rail", fault(3, 0, 3).0, 1)] {
        describe(&bench, 1024, 1, &faults);
        let [seconds, peak_mb] = common::cost(&mut bench.command(RUN), code);
        println!("| {name} | {seconds:.0} | {peak_mb:.0} |");
    }
}

fn main() {
    common::run_parts(&[("trials", trials), ("cost", cost)]);
}
