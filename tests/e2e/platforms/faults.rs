//! Gross faults are red under the shipped suite with no baseline, even where every link of a kind has them.

use itertools::Itertools;

use super::{MACHINES, shipped, with_machine};
use crate::sandbox::{Sandbox, fault, list};

/// The health check's thousand samples would only slow the tests.
const QUICK: &str = "--simulate m.toml --tag quick --option num_iterations=10";

fn slow(links: &[String], factor: f64, executors: &str) -> String {
    links.iter().map(|link| fault(link, &format!("factor = {factor}\nexe = '{executors}'"))).collect()
}

/// The links of eight GPUs on two NUMA nodes, of which each is `partitions` devices.
fn links(kind: &str, partitions: usize) -> Vec<String> {
    let gpus = (0..8).map(|package| (package / 4, package * partitions));
    match kind {
        "to the GPU" => gpus.map(|(node, gpu)| format!("C{node}->G{gpu}")).collect(),
        "to the host" => gpus.map(|(node, gpu)| format!("G{gpu}->C{node}")).collect(),
        "memory" => gpus.map(|(_, gpu)| format!("G{gpu}->G{gpu}")).collect(),
        "up" => gpus.array_combinations().map(|[(_, a), (_, b)]| format!("G{a}->G{b}")).collect(),
        "down" => gpus.array_combinations().map(|[(_, a), (_, b)]| format!("G{b}->G{a}")).collect(),
        "peer" => [links("up", partitions), links("down", partitions)].concat(),
        _ => [links("to the GPU", partitions), links("to the host", partitions)].concat(),
    }
}

fn causes(sandbox: &Sandbox) -> String {
    list(&sandbox.results()["causes"]).iter().map(|cause| cause["title"].as_str().unwrap()).join("\n")
}

#[test]
fn each_fault_that_is_the_same_on_every_link_is_red_and_named() {
    let one = |link: &str| [link.to_owned()];
    let narrow_slot = "every_gpu.state = { card_lanes = 16, pcie = { at = '0000:00:01.1', \
        trained = { gt_per_s = 32, lanes = 4 }, capable = { gt_per_s = 32, lanes = 4 } } }\n";
    let faults: [(&str, String, &[&str]); 7] = [
        ("mi300x", slow(&links("peer", 1), 0.05, "D"), &["DMA only", "kernels are fine"]),
        ("mi300x", slow(&links("host", 1), 0.05, "G"), &["The host links, kernels only"]),
        ("mi300x", slow(&one("C1->C1"), 0.1, "C"), &["The memory of C1: slow"]),
        ("mi250", slow(&one("G1->G3"), 0.05, "D"), &["G1->G3, DMA only"]),
        (
            "mi355x",
            slow(&links("host", 1), 34.0 / 56.0, "GD") + &slow(&links("memory", 1), 0.65, "G"),
            &["The host links: slow", "GPU memory: slow"],
        ),
        ("mi355x", "arch = 'gfx1250'\n".to_owned() + &slow(&one("G2->G5"), 0.7, "GD"), &["G2->G5: slow"]),
        ("mi300x", narrow_slot.to_owned() + &slow(&links("host", 1), 0.25, "GD"), &["The host links: slow"]),
    ];
    for (machine, faults, named) in faults {
        let sandbox = with_machine(&format!("like = '{machine}'\n{faults}"));
        let outcome = shipped(&sandbox, "run", QUICK).exits(1);
        assert!(named.iter().all(|name| causes(&sandbox).contains(name)), "{machine}, {named:?}: {}", causes(&sandbox));
        assert_eq!(faults.contains("card_lanes"), outcome.stdout.contains("x16 card in a slot that is wired for x4"));
    }
}

#[test]
fn on_every_machine_one_link_at_half_speed_is_red_and_so_are_all_at_45_percent() {
    let kinds = ["to the GPU", "to the host", "up", "down"];
    for (number, (machine, (kind, executor))) in MACHINES
        .iter()
        .map(|(machine, _)| machine)
        .cartesian_product(kinds.into_iter().cartesian_product(["G", "D"]))
        .enumerate()
    {
        let partitions = if *machine == "mi300x-cpx" { 8 } else { 1 };
        let some = links(kind, partitions);
        let one = &some[number * 5 % some.len()..][..1];
        // Every peer link in both directions is the harder fault, since then no sibling is left to compare with.
        let all = if kind == "up" { links("peer", partitions) } else { some.clone() };
        // The files that cross no such link would only take time.
        let files = if kind.starts_with("to") { "--filter 'gpu/host-link/*'" } else { "--filter 'gpu/peers/pair*'" };
        for faults in [slow(one, 0.5, executor), slow(&all, 0.45, executor)] {
            let sandbox = with_machine(&format!("like = '{machine}'\n{faults}"));
            let outcome = shipped(&sandbox, "run", &format!("{QUICK} {files}"));
            assert_eq!(outcome.code, 1, "{machine}:\n{faults}\n{}", outcome.stderr);
        }
    }
}

#[test]
fn none_of_a_hundred_healthy_seeds_is_red() {
    for (seed, (machine, _)) in (1..=100).zip(MACHINES.iter().cycle()) {
        shipped(&with_machine(&format!("like = '{machine}'\nsimulate.seed = {seed}")), "run", QUICK).exits(0);
    }
}

#[test]
fn where_nothing_is_rated_a_link_is_held_to_its_counterparts_and_a_node_to_the_other() {
    let bare = "gpus = 1\narch = 'gfx1250'\nnuma_nodes = [{ cores = 48 }, { id = 1, cores = 4 }]\n\
        simulate = { bandwidth.cpu = 200, rate = [{ exe = 'C', per_subexec = 6 }] }\n";
    let sandbox = with_machine(bare);
    shipped(&sandbox, "run", QUICK).exits(0);
    let with =
        |link: &str, rest: &str| bare.replace("] }\n", &format!("], fault = [{{ link = '{link}', {rest} }}] }}\n"));
    for (machine, named) in [
        (with("C0->G0", "factor = 0.45, exe = 'G'"), "55% slower than the 55.00 GB/s of its counterpart"),
        (with("G0->C0", "factor = 0.45"), "G0->C0: slow"),
        (with("C1->C1", "factor = 0.1"), "The memory of C1: slow"),
    ] {
        shipped(sandbox.write("m.toml", machine), "run", QUICK).exits(1).says(named);
    }
}

#[test]
fn a_partitioned_host_is_planned_like_a_whole_one_and_crosses_every_link() {
    let ids = |machine: &str| shipped(&Sandbox::new(), "plan", &format!("--machine {machine} --json")).exits(0).ids();
    let (whole, split) = (ids("mi300x"), ids("mi300x-cpx"));
    assert!(split.len() <= whole.len(), "{}", split.len());
    let pairs =
        (0..8).permutations(2).map(|pair| format!("gpu/peers/pair[exe=G,src={},dst={}]", pair[0] * 8, pair[1] * 8));
    let partitions = (0..63).map(|gpu| format!("gpu/hbm/read[g={gpu}]"));
    assert!(pairs.chain(partitions).all(|id| split.contains(&id)));
    let lost = with_machine("like = 'mi300x-cpx'\ngpus = 56");
    shipped(&lost, "run", QUICK).exits(1).says("belong to 7 of the 8 GPUs");
}

#[test]
fn a_gpu_whose_numa_node_may_not_be_used_is_named_at_the_top() {
    let sandbox = with_machine("arch = 'gfx1250'\ngpus = [{ numa = 0 }, { state.unusable_numa_node = 1 }]");
    shipped(&sandbox, "run", QUICK).exits(0).says("Note:     G1: this process may not use its NUMA node 1");
}
