//! The exact transfers of each preset, on small machines.

use itertools::{Itertools, iproduct};
use serde_json::Value;

use super::{on, simulated};
use crate::sandbox::{list, project};

const TWO: &str = "numa_nodes = 1\ngpus = 2\nnics = 2\nstorage = 2\ncus = 16";
const FOUR: &str = "numa_nodes = 2\ngpus = 4\ncus = 16";
const TWO_RANKS: &str = "ranks = 2\ngpus = 2\nnics = 2\ncus = 16";
/// GPUs 0 and 2 are two hops apart.
const CHAIN: &str = "gpus = [{ peers = [{ gpu = 2, hops = 2, access = true }] }, {}, { peers = [{ gpu = 0, hops = 2, access = true }] }]";

/// Each run's transfers, and its options.
#[track_caller]
fn runs_with_options(machine: &str, words: &str) -> Vec<(String, String)> {
    let text = simulated(&on(machine), &format!("TB_VERBOSE=1 {words}")).exits(0).stdout;
    let runs = text.lines().filter_map(|line| line.strip_prefix("[INFO] ")?.split_once(';')?.0.split_once(" with "));
    runs.map(|(line, options)| (line[line.find('(').unwrap()..].to_owned(), options.to_owned())).collect()
}

#[track_caller]
fn runs(machine: &str, words: &str) -> Vec<String> {
    runs_with_options(machine, words).into_iter().map(|(line, _)| line).collect()
}

/// Runs are apart by `;`, and a run's routes by blanks. All have the same `shape`.
fn expected(routes: &str, shape: &str) -> Vec<String> {
    let run =
        |run: &str| run.split_whitespace().map(|route| format!("({} {shape})", route.replace('>', "->"))).join(" ");
    routes.split(';').map(run).collect()
}

/// The values of `keys` in each run's options.
fn options(runs: &[(String, String)], keys: &[&str]) -> Vec<String> {
    let value = |options: &str, key: &str| {
        options.split(' ').find_map(|option| option.strip_prefix(&format!("{key}="))).unwrap().to_owned()
    };
    runs.iter().map(|(_, options)| keys.iter().map(|key| value(options, key)).join(" ")).collect()
}

#[test]
fn p2p() {
    let one_way = [
        expected("C0>C0>C0; C0>C0>G0; C0>C0>G1", "4 256M"),
        expected("G0>G0>C0; G0>G0>G0; G0>G0>G1; G1>G1>C0; G1>G1>G0; G1>G1>G1", "16 256M"),
    ]
    .concat();
    let [up, down] = [|gpu| format!("(C0->C0->G{gpu} 4 256M)"), |gpu| format!("(G{gpu}->G{gpu}->C0 16 256M)")]
        as [fn(u32) -> String; 2];
    let peers = expected("G0>G0>G1 G1>G1>G0; G1>G1>G0 G0>G0>G1", "16 256M");
    let both = [
        [up(0), down(0)].join(" "),
        [up(1), down(1)].join(" "),
        [down(0), up(0)].join(" "),
        peers[0].clone(),
        [down(1), up(1)].join(" "),
        peers[1].clone(),
    ];
    assert_eq!(runs(TWO, "p2p"), [one_way, both.to_vec()].concat());
    let remote = "P2P_MODE=1 USE_REMOTE_READ=1 USE_GPU_DMA=1 NUM_GPU_DEVICES=1 NUM_CPU_SE=1 CPU_MEM_TYPE=4 GPU_MEM_TYPE=1 p2p 4M";
    assert_eq!(runs(TWO, remote), expected("H0>C0>H0; H0>D0>F0; F0>C0>H0; F0>D0>F0", "1 4M"));
    // NVIDIA's memory is out of the CPU's reach, and a node without cores executes nothing.
    let lacking = "numa_nodes = [{}, { id = 1, cores = 0 }]\ngpus = [{ cus = 4, lacks = ['large_bar'] }]";
    assert_eq!(runs(lacking, "p2p"), expected("C0>C0>C0; C0>C0>C1; G0>G0>C0; G0>G0>C1; G0>G0>G0", "4 256M"));
}

#[test]
fn a2a() {
    let all = runs_with_options("gpus = 3", "USE_SINGLE_STREAM=0 a2a");
    assert_eq!([all[0].0.clone()], *expected("U0>G0>U1 U0>G0>U2 U1>G1>U0 U1>G1>U2 U2>G2>U0 U2>G2>U1", "8 256M"));
    assert_eq!(options(&all, &["gfx_unroll", "use_single_stream", "num_iterations"]), ["2 1 10"]);
    assert_eq!(options(&runs_with_options(TWO, "GFX_UNROLL=8 a2a"), &["gfx_unroll"]), ["8"]);
    assert_eq!(runs(CHAIN, "MEM_TYPE=0 a2a"), expected("G0>G0>G1 G1>G1>G0 G1>G1>G2 G2>G2>G1", "8 256M"));
    assert_eq!(runs(CHAIN, "A2A_DIRECT=0 a2a")[0].matches('(').count(), 6);
    let variants = [
        ("A2A_LOCAL=1 USE_DMA_EXEC=1 USE_TDM_EXEC=1", "U0>D0>U0 U0>D0>U1 U1>D1>U0 U1>D1>U1"),
        ("A2A_MODE=1 USE_REMOTE_READ=1", "U0>G1>N U1>G0>N"),
        ("A2A_MODE=2", "N>G0>U1 N>G1>U0"),
        ("A2A_MODE=2:3", "U0U0>G0>U1U0U0 U1U1>G1>U0U1U1"),
        ("USE_TDM_EXEC=1 NUM_QUEUE_PAIRS=8", "U0>T0>U1 U1>T1>U0 U0>N0.1>U1 U1>N1.0>U0"),
    ];
    for (variables, routes) in variants {
        assert_eq!(runs(TWO, &format!("{variables} a2a")), expected(routes, "8 256M"), "{variables}");
    }
    assert_eq!(
        runs(TWO_RANKS, "a2a"),
        expected("R0U0>R0G0>R0U1 R1U0>R1G0>R1U1 R0U1>R0G1>R0U0 R1U1>R1G1>R1U0", "8 256M")
    );
    assert_eq!(runs(TWO, "a2a_n"), expected("U0>N0.0>U0 U0>N0.1>U1 U1>N1.0>U0 U1>N1.1>U1", "1 256M"));
}

#[test]
fn a2asweep() {
    let (all, grid) = (
        runs_with_options(TWO, "GFX_UNROLL=32 BLOCKSIZES=256 a2asweep"),
        iproduct!([1, 2, 3, 4, 6, 8], [4, 8, 12, 16, 24, 32]),
    );
    let lines = grid.clone().flat_map(|(_, cus)| expected("U0>G0>U1 U1>G1>U0", &format!("{cus} 256M")));
    assert!(all.iter().map(|(line, _)| line.clone()).eq(lines));
    assert_eq!(
        options(&all, &["gfx_block_size", "gfx_unroll"]),
        grid.map(|(unroll, _)| format!("256 {unroll}")).collect_vec()
    );
    let spray = runs("gpus = 3", "USE_SPRAY=1 BLOCKSIZES=256 UNROLLS=2 NUM_SUB_EXECS=4 a2asweep");
    assert_eq!(spray, expected("U0>G0>U1U2 U1>G1>U0U2 U2>G2>U0U1", "8 256M"));
}

#[test]
fn one2all() {
    let subsets = "G0>G0>G1; G0>G0>G2; G0>G0>G3; G0>G0>G1 G0>G0>G2; G0>G0>G1 G0>G0>G3; G0>G0>G2 G0>G0>G3; G0>G0>G1 G0>G0>G2 G0>G0>G3";
    assert_eq!(runs(FOUR, "one2all"), expected(subsets, "4 256M"));
    let letters = runs(TWO, "EXE_INDEX=1 SWEEP_DIR=1 SWEEP_SRC=GN SWEEP_EXE=GD SWEEP_DST=GN one2all");
    assert_eq!(letters, expected("G0>G1>G1; G0>G1>N; G0>D1>G1; N>G1>G1", "4 256M"));
    assert_eq!(runs(FOUR, "rwrite 1M 2 3 3 3"), expected("N>G3>G0 N>G3>G1 N>G3>G2", "2 1M"));
}

#[test]
fn scaling_and_schmoo() {
    let for_counts = |counts: std::ops::RangeInclusive<u32>, routes| {
        counts.flat_map(|cus| expected(routes, &format!("{cus} 256M"))).collect_vec()
    };
    assert_eq!(runs(TWO, "scaling"), for_counts(1..=32, "G0>G0>C0; G0>G0>G0; G0>G0>G1"));
    assert_eq!(runs(TWO, "CPU_MEM_TYPE=1 scaling 256M 2 1"), for_counts(1..=2, "G1>G1>B0; G1>G1>G0; G1>G1>G1"));
    assert_eq!(runs(TWO, "schmoo"), for_counts(1..=32, "G0>G0>N; N>G0>G0; G0>G0>G0; G1>G0>N; N>G0>G1; G0>G0>G1"));
    let moved = runs(FOUR, "LOCAL_IDX=2 REMOTE_IDX=3 SWEEP_MIN=32 GPU_MEM_TYPE=3 schmoo");
    assert_eq!(moved, for_counts(32..=32, "M2>G2>N; N>G2>M2; M2>G2>M2; M3>G2>N; N>G2>M3; M2>G2>M3"));
}

#[test]
fn sweep_and_rsweep() {
    let pool = iproduct!(["C0", "D0", "G0"], ["C0", "G0"], ["C0", "G0"])
        .map(|(exe, src, dst)| format!("({src}->{exe}->{dst} 4 256M)"))
        .collect_vec();
    let subsets = (1..=2).flat_map(|size| pool.iter().combinations(size)).map(|subset| subset.into_iter().join(" "));
    assert_eq!(runs("gpus = 1", "SWEEP_MAX=2 sweep"), subsets.collect_vec());
    let gpus_only = "SWEEP_MAX=1 SWEEP_EXE=G SWEEP_SRC=G SWEEP_DST=N";
    assert_eq!(runs(CHAIN, &format!("{gpus_only} SWEEP_XGMI_MIN=2 sweep")), expected("G2>G0>N; G0>G2>N", "4 256M"));
    assert_eq!(
        runs(CHAIN, &format!("{gpus_only} SWEEP_XGMI_MAX=0 sweep")),
        expected("G0>G0>N; G1>G1>N; G2>G2>N", "4 256M")
    );
    let unreachable =
        runs("gpus = [{ lacks = ['large_bar'] }]", "SWEEP_MAX=1 SWEEP_EXE=C SWEEP_SRC=CGN SWEEP_DST=CGN sweep");
    assert_eq!(unreachable, expected("C0>C0>C0; C0>C0>N; N>C0>C0", "4 256M"));

    let random =
        |seed| runs("gpus = 1", &format!("SWEEP_SEED={seed} SWEEP_MIN=2 SWEEP_MAX=4 SWEEP_TEST_LIMIT=30 rsweep"));
    assert!(random(1) == random(1) && random(1) != random(2));
    let drawn = random(1).iter().map(|run| pool.iter().filter(|entry| run.contains(*entry)).count()).collect_vec();
    assert_eq!((drawn.len(), drawn.into_iter().unique().sorted().collect_vec()), (30, vec![2, 3, 4]));

    let sandbox = on("gpus = 1");
    simulated(&sandbox, "SWEEP_RAND_BYTES=1 SWEEP_TEST_LIMIT=5 TB_DUMP_CFG_FILE=first.cfg rsweep 1K").exits(0);
    simulated(&sandbox, "TB_DUMP_CFG_FILE=again.cfg sweep.cfg").exits(0);
    assert!(
        sandbox.read("first.cfg") == sandbox.read("again.cfg") && sandbox.read("sweep.cfg").contains("# Test 5\n-")
    );
    assert!(sandbox.read("sweep.cfg").split(')').filter_map(|entry| entry.rsplit(' ').next()).unique().count() > 5);
}

#[test]
fn rings_and_pods() {
    assert_eq!(runs(FOUR, "rings"), expected("G0>G0>G1 G1>G1>G2 G2>G2>G3 G3>G3>G0", "16 256M"));
    let strided = runs(FOUR, "RING_SIZE=2 STRIDE=2 USE_DMA_EXEC=1 USE_REMOTE_READ=1 rings");
    assert_eq!(strided, expected("G0>D2>G2 G2>D0>G0 G1>D3>G3 G3>D1>G1", "1 256M"));
    let doubled = runs(TWO_RANKS, "NUM_GPU_DEVICES=1 NUM_SUB_EXEC=2 NUM_QUEUE_PAIRS=2 rings");
    assert_eq!(doubled, expected("R0G0>R0G0>R1G0 R1G0>R1G0>R0G0 R0G0>R0N0.0>R1G0 R1G0>R1N0.0>R0G0", "2 256M"));
    let groups = runs(TWO_RANKS, "NUM_GROUPS=2 GROUP_STRIDE=2 poda2a");
    assert_eq!(groups, expected("R0G0>R0G0>R1G0 R1G0>R1G0>R0G0 R0G1>R0G1>R1G1 R1G1>R1G1>R0G1", "8 256M"));
    let (out, back) = ("R0G0>R0G0>R1G0", "R1G0>R1G0>R0G0");
    let serial = format!("R0G0>R0G0>R0G0; {out}; {back}; R1G0>R1G0>R1G0; {out} {back}; {back} {out}");
    assert_eq!(runs(TWO_RANKS, "NUM_GPU_DEVICES=1 podp2p"), expected(&serial, "16 256M"));
    let at_once = runs("ranks = 4\ngpus = 1\ncus = 16", "PARALLEL_LVL=1 P2P_MODE=1 podp2p");
    assert_eq!((at_once.len(), &at_once[..1]), (7, &*expected("R0G0>R0G0>R3G0 R1G0>R1G0>R2G0", "16 256M")));
}

#[test]
fn nics() {
    assert_eq!(
        runs(TWO_RANKS, "nicrings"),
        expected("R0G0>R0I0.0>R1G0 R1G0>R1I0.0>R0G0 R0G1>R0I1.1>R1G1 R1G1>R1I1.1>R0G1", "1 256M")
    );
    let read = runs("ranks = 2\nnics = 1", "USE_CPU_MEM=1 USE_RDMA_READ=1 nicrings");
    assert_eq!(read, expected("R0C0>R1I0.0>R1C0 R1C0>R0I0.0>R0C0", "1 256M"));
    let pairs = "R0U0>R0I0.0>R1U0 R0U1>R0I1.1>R1U1; R0U0>R0I0.1>R1U1 R0U1>R0I1.0>R1U0;
        R1U0>R1I0.0>R0U0 R1U1>R1I1.1>R0U1; R1U0>R1I0.1>R0U1 R1U1>R1I1.0>R0U0;
        R0U0>R0I0.0>R0U0 R0U1>R0I1.1>R0U1 R1U0>R1I0.0>R1U0 R1U1>R1I1.1>R1U1;
        R0U0>R0I0.1>R0U1 R0U1>R0I1.0>R0U0 R1U0>R1I0.1>R1U1 R1U1>R1I1.0>R1U0";
    assert_eq!(runs(TWO_RANKS, "nicp2p"), expected(pairs, "1 256M"));
    assert_eq!(runs(TWO_RANKS, "PARALLEL_NODE=0 NIC_PARALLEL_LEVEL=1 nicp2p").iter().unique().count(), 16);
    let planes = runs(TWO_RANKS, "NUM_PLANES=2 PLANE_STRIDE=2 nica2a");
    assert_eq!(planes, expected("R0G0>R0I0.0>R1G0 R1G0>R1I0.0>R0G0 R0G1>R0I1.1>R1G1 R1G1>R1I1.1>R0G1", "1 256M"));
    assert_eq!(runs(TWO_RANKS, "nica2a")[0].matches('(').count(), 12);
}

#[test]
fn nvme() {
    let every = "G0>F0>S0; S0>F0>G0; G0>F0>S1; S1>F0>G0; G1>F1>S0; S0>F1>G1; G1>F1>S1; S1>F1>G1";
    assert_eq!(runs(TWO, "nvme"), expected(every, "4 256M"));
    assert_eq!(runs(TWO, "NVME_PAIRED=1 NVME_MODE=1 NUM_FILE_SE=2 nvme"), expected("G0>F0>S0; G1>F1>S1", "2 256M"));
    assert_eq!(
        runs("gpus = 1\nstorage = [{ path = 'disk', protected = 'it holds data' }]", "nvme"),
        expected("S0>F0>G0", "4 256M")
    );
}

#[test]
fn tuning_sweeps() {
    let (all, grid) =
        (runs_with_options(TWO, "gfxsweep"), iproduct!([256, 512, 768, 1024], [1, 2, 4, 8, 16], [4, 8, 16, 32, 64]));
    assert!(
        all.iter().map(|(line, _)| line.clone()).eq(grid.clone().map(|(.., cus)| format!("(G0->G0->G0 {cus} 256M)")))
    );
    let keys = ["gfx_wave_order", "gfx_word_size", "gfx_temporal", "gfx_block_size", "gfx_unroll", "gfx_kernel"];
    assert_eq!(options(&all, &keys), grid.map(|(block, unroll, _)| format!("0 4 0 {block} {unroll} 0")).collect_vec());
    let wild = runs(TWO, "'GFX_TRANSFER=G0 G0 G*' BLOCKSIZES=256 UNROLLS=4 NUM_SUB_EXECS=2 KERNELS=-1 gfxsweep");
    assert_eq!(wild, expected("G0>G0>G0 G0>G0>G1", "2 256M"));

    let (all, grid) = (
        runs_with_options(TWO, "tdmsweep"),
        iproduct!([64, 128, 256, 512, 1024], [8192, 16384, 32768, 65536, 0], [2, 4, 8, 16, 32, 64]),
    );
    assert!(
        all.iter().map(|(line, _)| line.clone()).eq(grid.clone().map(|(.., cus)| format!("(G0->T0->G0 {cus} 256M)")))
    );
    let keys = ["tdm_block_order", "tdm_block_size", "tdm_lds_bytes"];
    assert_eq!(options(&all, &keys), grid.map(|(block, staging, _)| format!("0 {block} {staging}")).collect_vec());

    let sizes = (12..=30).map(|power| format!("{}{}", 1 << (power % 10), ["K", "M", "G"][power / 10 - 1]));
    let batches = iproduct!(sizes, [("D", 1), ("B", 1), ("B", 2), ("B", 4), ("B", 8)]);
    assert_eq!(
        runs(FOUR, "bmasweep"),
        batches.map(|(size, (exe, count))| format!("(G0->{exe}0->G1G2G3 {count} {size})")).collect_vec()
    );
    let one_size = runs(TWO, "EXE_INDEX=1 LOCAL_COPY=1 NUM_SUB_EXECS=1 GFX_SUB_EXECS=1 bmasweep 8M");
    assert_eq!(one_size, expected("G1>D1>G0G1; G1>B1>G0G1; G1>G1>G0G1", "1 8M"));
}

#[test]
fn latencies() {
    let pingpongs = |runs: &str| {
        let one = |pair: &str| format!("(N->G{0}->G{1})+1000(N->G{1}->G{0})", &pair[..1], &pair[1..]);
        runs.split(';').map(|run| run.split_whitespace().map(one).join(" ")).collect_vec()
    };
    assert_eq!(runs(TWO, "p2p_latency"), pingpongs("00; 01; 10; 11"));
    assert_eq!(runs("gpus = 3", "one2all_latency"), pingpongs("01 02; 10 12; 20 21"));
    assert_eq!(runs("gpus = 3", "a2a_latency"), pingpongs("01 02 10 12 20 21"));
    assert_eq!(runs(TWO, "A2A_LOCAL=1 a2a_latency"), pingpongs("00 01 10 11"));
    assert_eq!(runs(FOUR, "ring_latency"), pingpongs("01 12 23 30"));
    assert_eq!(runs(FOUR, "RING_SIZE=2 STRIDE=2 ring_latency"), pingpongs("02 20 13 31"));
    assert_eq!(runs(TWO, "USE_REMOTE_READ=1 GPU_MEM_TYPE=1 NUM_LAPS=5 p2p_latency")[1], "(N->G0->F0)+5(N->G1->F1)");
}

#[test]
fn probes() {
    let (all, grid) = (runs_with_options(TWO, "hbm"), iproduct!([0, 1], [256, 512], [16, 8, 4], [4, 2], [0, 1]));
    assert!(
        all.iter().map(|(line, _)| line.clone()).eq(grid.clone().map(|(gpu, ..)| format!("(hbm on G{gpu} 16 1G)")))
    );
    let keys = [
        "gfx_block_size",
        "gfx_unroll",
        "gfx_word_size",
        "gfx_temporal",
        "num_iterations",
        "num_buffers",
        "prewarm_msec",
    ];
    assert_eq!(
        options(&all, &keys),
        grid.map(|(_, block, unroll, floats, hint)| format!("{block} {unroll} {floats} {hint} 100 2 50")).collect_vec()
    );

    let (all, grid) = (runs_with_options(TWO, "empty"), iproduct!([0, 1, 16, 256], [0, 1], [1, 0]));
    assert!(
        all.iter().map(|(line, _)| line.clone()).eq(grid.clone().map(|(_, gpu, _)| format!("(empty on G{gpu} 16 0)")))
    );
    let keys = ["batch_size", "use_hip_events", "gfx_block_size", "num_iterations"];
    assert_eq!(
        options(&all, &keys),
        grid.map(|(launches, _, events)| format!("{launches} {events} 256 5")).collect_vec()
    );

    let all = runs_with_options(TWO, "XCC_MASK=3 wallclock");
    assert!(all.iter().map(|(line, _)| line.clone()).eq([0, 0, 1, 1].map(|gpu| format!("(wallclock on G{gpu} 1 0)"))));
    assert_eq!(options(&all, &["num_timestamps", "use_barrier", "xcc_mask"]), ["0 1 3", "10000 1 3"].repeat(2));
}

#[test]
fn healthcheck() {
    for (cus, shapes) in [(304, ["384 7", "256 4", "320 8", "256 7"]), (64, ["448 8", "448 3", "448 8", "384 7"])] {
        let machine = format!("numa_nodes = 2\ngpus = 8\ncus = {cus}\n[simulate]\nbandwidth.local = 4900");
        let all = runs_with_options(&machine, "NUM_ITERATIONS=1 GFX_WORD_SIZE=1 healthcheck 4K");
        let each = |route: &str, between| {
            (0..8).map(|gpu| route.replace('i', &gpu.to_string()).replace('x', &(gpu / 4).to_string())).join(between)
        };
        let hbm = ["Gi>Gi>N", "N>Gi>Gi", "Gi>Gi>Gi", "GiGi>Gi>Gi"].map(|route| each(route, " ")).join(";");
        let host = ["Cx>Di>Gi", "Gi>Di>Cx", "Cx>Di>Gi Gi>Di>Cx"].map(|route| each(route, ";")).join(";");
        let peers = iproduct!(0..8, 0..8).filter(|(a, b)| a != b).map(|(a, b)| format!("F{a}>G{a}>F{b}")).join(" ");
        let size = if cus == 304 { "4864M" } else { "1G" };
        let lines =
            [expected(&hbm, &format!("{cus} {size}")), expected(&host, "1 256M"), expected(&peers, "8 256M")].concat();
        assert_eq!(all.iter().map(|(line, _)| line.clone()).collect_vec(), lines);
        let keys = ["gfx_block_size", "gfx_unroll", "gfx_temporal", "num_warmups", "num_iterations"];
        assert_eq!(options(&all[..4], &keys), shapes.map(|shape| format!("{shape} 3 50 1000")));
        assert_eq!(options(&all[4..20], &["use_hsa_dma", "num_iterations"]), ["1 10"; 16]);
        assert_eq!(
            [&all[20].1, &all[28].1],
            ["num_iterations=10 num_warmups=3", "gfx_unroll=2 num_iterations=10 num_warmups=3"]
        );
    }
}

#[test]
fn smoketest() {
    let patterns = [
        "C0>E0>G0 C0>E1>G1",
        "G0>E0>C0 G1>E1>C0",
        "G0>E0>G1 G1>E1>G0",
        "G0>E1>G1 G1>E0>G0",
        "G0>E0>G0 G0>E0>G1; G1>E1>G0 G1>E1>G1",
        "G0>E0>G0 G1>E0>G0; G0>E1>G1 G1>E1>G1",
        "G0>E0>G0 G0>E0>G1 G1>E1>G0 G1>E1>G1",
        "G0>E0>G0 G1>E0>G0 G0>E1>G1 G1>E1>G1",
    ];
    let mut lines = Vec::new();
    for (number, pattern) in (1..).zip(patterns) {
        let all_cus = if number > 4 { 8 } else { 16 };
        // One CU gets at most 128M, and each at least 256 bytes.
        let cells = [
            ("D", 1, "1K"),
            ("D", 1, "16M"),
            ("D", 1, "256M"),
            ("G", 1, "1K"),
            ("G", 1, "16M"),
            ("G", all_cus, "16M"),
            ("G", all_cus, "256M"),
        ];
        lines.extend(
            cells.iter().flat_map(|(exe, cus, size)| expected(&pattern.replace('E', exe), &format!("{cus} {size}"))),
        );
    }
    let all = runs_with_options(TWO, "smoketest");
    assert_eq!(all.iter().map(|(line, _)| line.clone()).collect_vec(), lines);
    assert_eq!(options(&all[..1], &["always_validate", "num_iterations", "num_warmups"]), ["1 2 0"]);
    assert_eq!(
        runs(TWO, "TEST_LIST=2-3 RUN_PARALLEL=0 USE_BDMA=1 smoketest 4K"),
        expected("G0>B0>C0; G1>B1>C0; G0>B0>G1; G1>B1>G0", "1 4K")
    );
    assert_eq!(runs(TWO, "TEST_LIST=fast GFX_SE_LIST=1 smoketest 4K").len(), 8);
    let across = runs(TWO_RANKS, "GFX_SE_LIST=1 smoketest 4K");
    assert_eq!(
        (across.len(), &across[4..5]),
        (8, &*expected("R0G0>R0D0>R0G1 R0G1>R0D1>R1G0 R1G0>R1D0>R1G1 R1G1>R1D1>R0G0", "1 4K"))
    );
}

#[test]
fn a_preset_can_be_copied_given_a_limit_and_run() {
    let sandbox = on("numa_nodes = 2\ngpus = 2\nnics = 2\nstorage = 1");
    let folder = project("scenarios/presets");
    sandbox.run(&format!("run '{}' --simulate m.toml", folder.display())).exits(1);
    let exceptions = sandbox.exceptions();
    assert!(
        exceptions
            .iter()
            .all(|case| case.starts_with("fail presets/healthcheck/")
                || case.starts_with("skipped presets/a2asweep/spray")),
        "{exceptions:?}"
    );
    let a2a = std::fs::read_to_string(folder.join("a2a.toml")).unwrap();
    sandbox.write("s.toml", a2a.replace("[[test]]\n", "[[test]]\nexpect.min = 50\n"));
    sandbox.simulate("--set num_sub_exec=4").exits(1).says("U0->G0->U1");
}

#[test]
fn the_suite_has_the_same_healthcheck_as_the_preset() {
    let planned = |file: &str| {
        let plan =
            on("mi300x").run(&format!("plan '{}' --machine mi300x --json", project(file).display())).exits(0).json();
        let transfers = list(&plan["runs"]).iter().flat_map(|run| list(&run["transfers"]));
        let floor = |transfer: &Value| {
            let limits = &transfer["expect"];
            limits["target"]["value"]
                .as_f64()
                .or(limits["min"]["value"].as_f64())
                .filter(|floor| *floor > 40.0)
                .map(|floor| format!("{floor:.2}"))
        };
        transfers
            .map(|transfer| (["exe", "subexecs", "bytes"].map(|key| transfer[key].to_string()), floor(transfer)))
            .sorted()
            .collect_vec()
    };
    assert_eq!(planned("scenarios/presets/healthcheck.toml"), planned("scenarios/published/healthcheck.toml"));
}
