//! A run that cannot fit into a GPU is bad input.

use crate::sandbox::{Outcome, Sandbox};

/// On two GPUs of 1 GiB each.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", "gpus = 2\nevery_gpu.memory = 1073741824");
    sandbox
}

fn plan(line: &str, flags: &str) -> Outcome {
    sandbox().write("s.cfg", line).run(&format!("plan s.cfg --machine m.toml {flags}"))
}

#[test]
fn a_run_beyond_the_memory_of_a_gpu_is_refused_at_the_transfer_that_overfills_it() {
    let sandbox = sandbox();
    sandbox.write("s.cfg", "-3 (G0->G0->G1 1 512M) (F1->G1->U1 1 384M) (G1->D1->C0 1 256M)");
    for command in ["plan s.cfg --machine m.toml", "run s.cfg --simulate m.toml"] {
        let outcome = sandbox.run(command).exits(2).says("s.cfg:1:2").says("use a smaller size");
        outcome.says("this run needs 1.5 GiB of G1's memory for 4 buffers, but G1 has 1.0 GiB");
    }
}

#[test]
fn only_what_a_run_allocates_on_one_gpu_counts() {
    plan("-1 (G0->G0->G1 1 1000M)\n-1 (G1->G1->G0 1 1000M)", "").exits(0);
    plan("-1 (M0->G0->C0 1 8G)", "").exits(0);
    plan("1 1 (N G0 F1)+20(N G1 F0)", "--size 8G").exits(0);
    plan("-1 (G0->G0->G1G1 1 1000M)", "").exits(2).says("for 2 buffers");
    plan("-1 (G0->G0->N 1 1G)", "--option byte_offset=4").exits(2).says("1073741828 bytes").says("1073741824 bytes");
}

#[test]
fn the_hbm_probe_counts_all_its_buffers() {
    let sandbox = sandbox();
    sandbox.write("s.toml", "[[test]]\nname = 'hbm'\nsize = '400M'\ntransfers = [{ probe = 'hbm', exe = 'G0' }]");
    sandbox.run("plan s.toml --machine m.toml --option num_buffers=2").exits(0);
    sandbox.run("plan s.toml --machine m.toml --option num_buffers=3").exits(2).says("for 3 buffers");
}
