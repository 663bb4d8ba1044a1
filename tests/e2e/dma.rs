//! What HIP and HSA really do with the copies of `D` and `B`.

use crate::sandbox::Sandbox;

#[test]
fn a_copy_that_reaches_no_engine_says_so() {
    let sandbox = Sandbox::new();
    for (software, line, size, why) in [
        ("", "1 1 (C0->D0->G0)", "16K", Some("a copy of up to 16K between the host and a GPU")),
        ("", "1 1 (G0->D0->C0)", "20K", None),
        ("hip = '6.3.42134'", "1 1 (C0->D0->G0)", "16K", None),
        ("hip = '6.3.42134'", "1 1 (G0->D0->G1)", "1M", Some("a copy of up to 1M between GPUs")),
        ("", "1 1 (G0->D0->G1)", "2M", None),
        ("ROC_P2P_SDMA_SIZE = '0'", "1 1 (G0->D0->G1)", "1M", None),
        ("", "1 1 (G0->D0.1->G1)", "1M", None),
        ("", "1 1 (G0->D0->G0)", "4K", None),
        ("", "1 4 (G0->B0->G0)", "4M", Some("a piece of up to 1M within a GPU")),
        ("", "1 2 (G0->B0->G1)", "4M", None),
        ("", "1 1 (C0->D0->C0)", "64M", Some("within host memory")),
        ("", "1 1 (C0->D0->M0)", "64M", Some("managed memory")),
        ("HSA_ENABLE_SDMA = '0'", "1 1 (G0->D0->G1)", "64M", Some("made by kernels")),
    ] {
        sandbox.write("m.toml", format!("like = 'mi300x'\n[software]\n{software}")).write("s.cfg", line);
        sandbox.run(&format!("run s.cfg --simulate m.toml --size {size}")).exits(0);
        let notes = sandbox.results()["runs"][0]["notes"].to_string();
        assert!(why.map_or(!notes.contains("DMA"), |why| notes.contains(why)), "{line} at {size}: {notes}");
    }
    sandbox.write("s.cfg", "1 1 (C0->D0->G0)");
    assert!(!sandbox.run("run s.cfg --simulate h100 --size 4K").exits(0).stdout.contains("no DMA engine"));
}

#[test]
fn a_copy_that_hsa_can_never_make_is_refused_by_the_plan() {
    let sandbox = Sandbox::new();
    let plan =
        |line: &str, flags: &str| sandbox.write("s.cfg", line).run(&format!("plan s.cfg --machine mi300x {flags}"));
    for line in ["1 1 (H0->D0->G0)", "1 1 (G0->D0->G1M0)"] {
        plan(line, "").exits(0);
        plan(line, "--option use_hsa_dma=1").exits(2).says("only pinned and GPU memory").says("s.cfg:1");
        plan(&line.replace("D0", "D0.1"), "").exits(2).says("only pinned and GPU memory");
    }
    plan("1 1 (C0->D0.1->G0C1)", "").exits(2).says("cannot copy from host memory to host memory");
    plan("1 1 (C0->D0->C1)", "--option use_hsa_dma=1").exits(0);
}
