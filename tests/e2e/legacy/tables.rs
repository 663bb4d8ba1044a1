//! What each view prints. The link from GPU 0 to GPU 1 is at half speed, so that a figure in the wrong cell shows.

use super::harnesses::cvs::scan_objects;
use super::{on, simulated};
use crate::sandbox::fault;

const HOST: &str = "numa_nodes = 2\ngpus = 3\nnics = 3\nstorage = 1\ncus = 16";
const RANKS: &str = "name = 'node'\nranks = 2\ngpus = 2\nnics = 2\ncus = 16";

#[track_caller]
fn snapshot(name: &str, machine: &str, words: &str) {
    let link = if machine == RANKS { "R0G0->R0G1" } else { "G0->G1" };
    let outcome =
        simulated(&on(&format!("{machine}\n{}", fault(link, "factor = 0.5"))), &format!("HIDE_ENV=1 {words}"));
    assert_eq!(scan_objects(&format!("{}{}", outcome.stdout, outcome.stderr)), outcome.code != 0, "{}", outcome.stdout);
    let text = outcome.stdout.lines().skip_while(|line| line.starts_with("TransferBench v") || line.starts_with('='));
    let text = format!("$ {words}\n{}\nexit {}", text.collect::<Vec<_>>().join("\n"), outcome.code);
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, { insta::assert_snapshot!(name, text) });
}

macro_rules! snapshots {
    ($($name:ident: $machine:expr, $words:literal;)*) => {
        $(#[test]
        fn $name() {
            snapshot(stringify!($name), $machine, $words);
        })*
    };
}

snapshots! {
    topology: HOST, "";
    topology_as_csv: HOST, "OUTPUT_TO_CSV=1";
    topology_of_ranks: RANKS, "";
    standard: HOST, "cmdline 64M 3 8 G0 G0 G1 G0 G0 G2 C0 D1 G1";
    standard_as_csv: HOST, "OUTPUT_TO_CSV=1 cmdline 64M 2 8 G0 G0 G1 G0 G0 G2";
    standard_without_borders: HOST, "SHOW_BORDERS=0 NUM_ITERATIONS=-1 cmdline 64M 2 8 G0 G0.3 N N G1 F0 +10 N G0 F1";
    standard_with_iterations: HOST, "SHOW_ITERATIONS=1 SHOW_PERCENTILES=90,50 NUM_ITERATIONS=3 cmdline 1M 1 4 G0 G0 G1";
    standard_of_ranks: RANKS, "cmdline 64M 2 2 G0 G0 G1 R0G0 N R1G1";
    dryrun: HOST, "dryrun 1M '2 4 (G0->G0B.1->G[1,7]) (N G0 F1)+5(N G1 F0)'";
    a2a: HOST, "a2a";
    a2a_reading_beside_a_ring: HOST, "A2A_MODE=1 USE_REMOTE_READ=1 NUM_QUEUE_PAIRS=1 a2a";
    a2a_as_csv: HOST, "OUTPUT_TO_CSV=1 a2a";
    a2a_of_ranks: RANKS, "a2a";
    a2a_latency: HOST, "a2a_latency";
    a2a_n: HOST, "a2a_n";
    a2asweep: HOST, "SHOW_MIN_ONLY=0 BLOCKSIZES=256,512 UNROLLS=1,2 NUM_SUB_EXECS=4,8 a2asweep";
    bmasweep: HOST, "GFX_SUB_EXECS=8 bmasweep 1M";
    empty: HOST, "NUM_GPU_DEVICES=2 BATCHSIZES=1,16 SHOW_PERCENTILES=99 empty";
    gfxsweep: HOST, "BLOCKSIZES=256,512 UNROLLS=2,4 NUM_SUB_EXECS=4,8 gfxsweep";
    hbm: HOST, "SHOW_EXTRA=1 hbm";
    healthcheck: "numa_nodes = 2\ngpus = 8\n[simulate]\nbandwidth.local = 4900", "healthcheck";
    help: HOST, "help";
    nica2a: RANKS, "NUM_PLANES=2 PLANE_STRIDE=2 nica2a";
    nicp2p: RANKS, "nicp2p";
    nicp2p_as_list: RANKS, "OUTPUT_FORMAT=0 USE_CPU_DST_MEM=1 nicp2p";
    nicrings: RANKS, "nicrings";
    nvme: HOST, "nvme";
    one2all: HOST, "one2all";
    one2all_latency: HOST, "one2all_latency";
    p2p: HOST, "p2p";
    p2p_as_csv_with_iterations: HOST, "OUTPUT_TO_CSV=1 SHOW_ITERATIONS=1 NUM_CPU_DEVICES=0 NUM_GPU_DEVICES=2 p2p";
    p2p_latency: HOST, "p2p_latency";
    poda2a: RANKS, "NUM_GROUPS=2 poda2a";
    podp2p: RANKS, "P2P_MODE=1 podp2p";
    podp2p_as_list: RANKS, "P2P_MODE=2 OUTPUT_FORMAT=0 NUM_GPU_DEVICES=1 podp2p";
    presets: HOST, "presets";
    ring_latency: HOST, "ring_latency";
    rings: RANKS, "RING_SIZE=2 NUM_QUEUE_PAIRS=1 rings";
    rsweep: HOST, "SWEEP_SEED=1 SWEEP_EXE=G SWEEP_SRC=G SWEEP_DST=N SWEEP_MIN=2 NUM_GPU_DEVICES=2 SWEEP_TEST_LIMIT=1 rsweep";
    scaling: HOST, "SWEEP_MAX=3 scaling";
    schmoo: HOST, "SWEEP_MAX=3 schmoo";
    smoketest: HOST, "TEST_LIST=1-3,9-16 smoketest";
    sweep: HOST, "SWEEP_EXE=G SWEEP_SRC=N SWEEP_DST=CG NUM_CPU_DEVICES=1 NUM_GPU_DEVICES=1 sweep";
    tdmsweep: HOST, "BLOCKSIZES=64 LDS_BYTES=8192,0 NUM_SUB_EXECS=2,4 tdmsweep";
    wallclock: HOST, "SHOW_ITERATIONS=1 NUM_ITERATIONS=2 NUM_GPU_DEVICES=2 wallclock";
}
