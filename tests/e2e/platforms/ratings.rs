//! Links that the driver does not rate, and what a red platform is rerun with.

use super::{shipped, with_machine};
use crate::sandbox::{Outcome, Sandbox, project};

const HALF_FOR_COPIES: &str = "{ class = 'local', sources = 1, destinations = 1, factor = 0.45 }";

fn run(machine: &str, tag: &str) -> Outcome {
    shipped(&with_machine(machine), "run", &format!("--simulate m.toml --tag {tag} --option num_iterations=1"))
}

#[test]
fn peers_over_pcie_are_held_to_what_it_carries() {
    for (kind, rate, tag, code) in [
        ("kind = 'pcie'", 20.0, "quick", 0),
        ("kind = 'pcie'", 9.9, "quick", 1),
        ("kind = 'pcie'", 2.0, "health", 1),
        ("kind = 'pcie'", 157.0, "quick", 3),
        // CUDA does not say whether a link is NVLink, which is faster.
        ("", 2.0, "quick", 1),
        ("", 157.0, "quick", 0),
    ] {
        let machine = format!(
            "like = 'mi210'\ngpus = 2\n[[link]]\n{kind}\n[simulate]\nbandwidth.peer = {rate}\nrate = [{HALF_FOR_COPIES}]"
        );
        run(&machine, tag).exits(code);
    }
}

#[test]
fn dma_between_mi300a_at_half_speed_is_red() {
    for (rate, code) in [(90, 0), (45, 1)] {
        let machine = format!(
            "like = 'mi300x'\ngpus = 4\nevery_gpu = {{ cus = 228, xccs = 6, pci_id = '1002:74a0' }}\n\
             link = [{{ kind = 'xgmi', peak = 128 }}]\n[simulate]\nbandwidth.peer = 90\n\
             rate = [{{ class = 'peer', exe = 'D', gb_per_s = {rate} }}, {HALF_FOR_COPIES}]"
        );
        run(&machine, "quick").exits(code);
    }
}

#[test]
fn a_link_without_a_rating_is_said_to_have_had_only_the_floor() {
    let note = "no rating is known for the host link of G0, so only a floor of 1.00 GB/s applied";
    let machine = |rating| {
        format!(
            "gpus = 1\nevery_gpu = {{ arch = 'gfx1100', cus = 48, xccs = 1, memory_peak = 960{rating} }}\n\
             [simulate]\nbandwidth = {{ host = 7.17, local = 800 }}\nrate = [{HALF_FOR_COPIES}]"
        )
    };
    assert_eq!(run(&machine(""), "quick").exits(0).says(note).stdout.matches("no rating").count(), 1);
    assert!(!run(&machine(", host_peak = 7.9"), "quick").exits(0).stdout.contains("no rating"));
    let sandbox = with_machine(&machine(""));
    let floored = shipped(&sandbox, "run", "--simulate m.toml --tag quick --set link_floor=6").exits(0);
    assert!(!floored.stdout.contains("no rating"));
}

#[test]
fn a_failed_platform_is_rerun_with_one_brief_case() {
    for flags in ["--tag quick --repeat 2", "--tag burn-in --duration 1m"] {
        let sandbox = with_machine("like = 'mi300x'\ngpus = 7");
        shipped(&sandbox, "run", &format!("--simulate m.toml {flags}")).exits(1);
        let rerun = sandbox.case("platforms/mi300x")["rerun"].as_str().unwrap().to_owned();
        assert!(rerun.contains("--filter") && !rerun.contains("--duration") && !rerun.contains("--repeat"), "{rerun}");
        assert_eq!(rerun.contains("burn-in"), flags.contains("burn-in"), "{rerun}");
        sandbox.shell(&rerun).exits(1).says("8 are expected");
        sandbox.write("m.toml", "like = 'mi300x'").shell(&rerun).exits(0);
    }
}

#[test]
fn the_tests_for_a_real_gpu_are_planned_without_batched_copies() {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", "gpus = 1\nevery_gpu.lacks = ['batched_copy', 'tensor_copy']");
    sandbox.run(&format!("plan '{}' --machine m.toml", project("tests/e2e/gpu/executors.toml").display())).exits(0);
}
