//! Arguments, variables, streams and exit codes.

use itertools::Itertools;

use super::{measured, numbers, on, simulated};
use crate::sandbox::{Outcome, Sandbox, fault, wait_until};

const COPY: &str = "cmdline 1M 1 4 G0 G0 G1";

#[test]
fn cpu_lines_run_for_real_under_each_of_its_names() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "tests.txt",
        "\u{feff}## first\r\n1 1 (C0→C0→C0)\r\n# silent\r\n-2 (N C0 C0 1 64K) (C0 C0 N 1 128K)\r\n## last\r\n",
    );
    for name in ["TransferBench", "TransferBenchCuda"] {
        let text =
            sandbox.shell(&format!("ln -s \"$(command -v tb-suite)\" {name}; ./{name} tests.txt 256K")).exits(0).stdout;
        assert!(text.starts_with("TransferBench v1.72.00 ") && !text.contains("SIMULATED") && !text.contains("silent"));
        assert!(
            text.contains("## first\nTest 1:\n") && text.contains("\nTest 2:\n") && text.ends_with("\n## last\n"),
            "{text}"
        );
        let row = numbers(&text, r"Transfer 0 +│ +([0-9.]+) GB/s │ +([0-9.]+) ms │ +([0-9]+) bytes │ C0 -> C0:1 -> C0");
        assert!(
            row[2] == 262144.0 && row[0] > 0.0 && (row[2] / row[0] / 1e6 - row[1]).abs() < 0.001 + row[1] * 0.02,
            "{row:?}"
        );
    }
    measured(&sandbox, "").exits(0).says("Detected Topology");
    measured(&sandbox, "NUM_GPU_DEVICES=0 NUM_CPU_DEVICES=1 NUM_CPU_SE=1 p2p 64K").exits(0).says("CPU 00  ->");
    measured(&sandbox, "NUM_GPU_DEVICES=0 NUM_CPU_SE=1 SWEEP_FILE=log SWEEP_SRC=CN SWEEP_TEST_LIMIT=3 sweep 64K")
        .exits(0)
        .says("Test 3:");
    measured(&sandbox, "ALWAYS_VALIDATE=-1 cmdline 64K 1 1 C0 C0 C0").exits(0).says("[WARN] the data was NOT verified");
    let dumped = measured(&sandbox, "FILL_PATTERN=0A0B0C0D TB_DUMP_LINES=1 cmdline 64K 1 1 C0 C0 C0").exits(0);
    dumped.says(&format!("Line 0000:{}\n", " 0A0B0C0D".repeat(16)));
}

#[test]
fn figures_are_bytes_over_the_mean_and_percentiles_are_of_duration() {
    let sandbox = on("gpus = 2\n[simulate]\nnoise = '20%'");
    let text =
        simulated(&sandbox, "SHOW_ITERATIONS=1 SHOW_PERCENTILES=90 NUM_ITERATIONS=5 cmdline 1G 1 4 G0 G0 G1").stdout;
    let row = |label: &str| numbers(&text, &format!(r"{label} +│ +([0-9.]+) GB/s │ +([0-9.]+) ms"));
    let (mean, sorted) = (
        row("Transfer 0"),
        (1..=5).map(|number| row(&format!("Iter 00{number}"))[1]).sorted_by(f64::total_cmp).collect_vec(),
    );
    let deviation = (sorted.iter().map(|ms| (ms - mean[1]).powi(2)).sum::<f64>() / 5.0).sqrt();
    let pairs = [
        (mean[1], sorted.iter().sum::<f64>() / 5.0),
        (mean[0], 1073.741824 / mean[1]),
        (row("p90")[1], sorted[3] * 0.4 + sorted[4] * 0.6),
        (row("StandardDev")[1], deviation),
        (row(r"G1\n +Iter 00.")[1], sorted[0]),
    ];
    assert!(pairs.iter().all(|(printed, expected)| (printed - expected).abs() < 0.003), "{pairs:?}");
}

#[test]
fn a_size_of_zero_sweeps_the_lines_that_name_none() {
    let sandbox = on("gpus = 2");
    sandbox.write("lines", "1 4 G0 G0 G1\n-1 G0 G0 G1 4 8K\n");
    let sizes = |variables: &str| {
        let text = simulated(&sandbox, &format!("{variables} lines 0")).exits(0).stdout;
        let rows = text.lines().filter(|line| line.contains(" Transfer 0"));
        let sizes = rows.map(|row| numbers(row, "([0-9]+) bytes")[0] as u64).collect_vec();
        assert!(text.contains(&format!("Test {}:", sizes.len())));
        sizes
    };
    assert_eq!(sizes(""), (10..=29).map(|power| 1 << power).chain([8192]).collect_vec());
    assert_eq!(sizes("SAMPLING_FACTOR=2 SWEEP_MIN_POW2=11 SWEEP_MAX_POW2=10"), [1024, 1536, 2048, 3072, 8192]);
    assert_eq!(sizes("SAMPLING_FACTOR=3 SWEEP_MAX_POW2=10"), [1024, 1364, 1704, 2044, 8192]);
}

#[test]
fn bad_input_is_named_on_standard_output_before_anything_runs() {
    let sandbox = on("gpus = 2");
    sandbox.write("late.cfg", "1 4 G0 G0 G1\n1 4 G0 X0 G1\n");
    let cases = [
        ("late.cfg", 1, "late.cfg:2:8"),
        ("absent.cfg", 1, "cannot read absent.cfg"),
        ("cmdline 1 4 G0 G0 G1", 1, "not a multiple of 4"),
        ("cmdline big 1 4 G0 G0 G1", 1, "`big` is not a size"),
        ("cmdline -4 1 4 G0 G0 G1", 1, "negative"),
        ("cmdline 1M 1 4 G0 G0 G2", 1, "there is no GPU 2"),
        ("dryrun 1M 2 4 G0 G0 G1", 1, "the count is 2"),
        ("p2p 6", 1, "not a multiple of 4"),
        ("p2p 0", 1, "cannot sweep"),
        ("NUM_ITERATIONS=ten p2p", 1, "`NUM_ITERATIONS` cannot be `ten`"),
        ("GFX_UNROLL=9 p2p", 1, "`GFX_UNROLL` cannot be `9`"),
        ("SAMPLING_FACTOR=0 late.cfg 0", 1, "`SAMPLING_FACTOR` cannot be `0`"),
        ("HIDE_ENV=yes p2p", 1, "`HIDE_ENV` cannot be `yes`"),
        ("GPU_MEM_TYPE=7 p2p", 1, "`GPU_MEM_TYPE` cannot be `7`"),
        ("USE_FINE_GRAIN=sure a2a", 1, "`MEM_TYPE` cannot be `sure`"),
        ("A2A_MODE=9:1 a2a", 1, "`A2A_MODE` cannot be `9:1`"),
        ("UNROLLS=2,x a2asweep", 1, "`UNROLLS` cannot be `x`"),
        ("SWEEP_SRC=GG sweep", 1, "`SWEEP_SRC` cannot be `GG`"),
        ("TEST_LIST=0-3 smoketest", 1, "`TEST_LIST` cannot be `0-3`"),
        ("SIZE_LIST=1K,6 smoketest", 1, "`SIZE_LIST` cannot be `1K,6`"),
        ("NUM_ITERATIONS=0 wallclock", 1, "`NUM_ITERATIONS` cannot be `0`"),
        ("NUM_GPU_DEVICES=3 a2a", 2, "num_gpu_devices = 3"),
        ("MEM_TYPE=4 a2a", 2, "mem_type = 4"),
        ("USE_DMA_EXEC=1 A2A_MODE=1 a2a", 2, "executor = D"),
        ("RING_SIZE=3 rings", 2, "ring_size = 3"),
        ("LOCAL_IDX=2 schmoo", 2, "there is no GPU 2"),
        ("'GFX_TRANSFER=G0 D0 G1' gfxsweep", 2, "only copies by executor G"),
        ("SWEEP_MIN=9 SWEEP_MAX=3 sweep", 2, "SWEEP_MIN is 9"),
        ("nvme", 2, "storage = 0"),
    ];
    for (words, code, why) in cases {
        let Outcome { stdout, .. } = simulated(&sandbox, words).exits(code);
        assert!(
            stdout.contains(why)
                && stdout
                    .ends_with(&format!("[ERROR] Test FAILED (exit code {code}): a fatal error is described above\n")),
            "{words}: {stdout}"
        );
        assert!(!stdout.contains("GB/s "), "{words}: {stdout}");
    }
}

#[test]
fn nothing_to_do_is_a_warning_only_where_it_is_one_in_transferbench() {
    let sandbox = on("gpus = 1");
    for words in ["a2a", "a2a_latency", "one2all_latency", "cmdline 1M 0 4", "cmdline 1M"] {
        simulated(&sandbox, words).exits(0).says("[WARN]");
    }
    simulated(&sandbox, "dryrun 1M").exits(0).says("<none>");
    for (machine, preset) in
        [("gpus = 1", "schmoo"), ("gpus = 1", "ring_latency"), ("gpus = 0", "a2a"), ("ranks = 2\ngpus = 2", "p2p")]
    {
        simulated(&on(machine), preset).exits(2);
    }
}

#[test]
fn a_fault_never_exits_zero() {
    for kind in ["corrupt", "crash"] {
        let sandbox = on(&format!("gpus = 2\n{}", fault("G0->G1", &format!("kind = '{kind}'"))));
        sandbox.write("lines", "1 4 G1 G1 G0\n1 4 G0 G0 G1\n1 4 G1 G1 G0\n");
        let text = simulated(&sandbox, "lines")
            .exits(1)
            .says("Test 1:\n")
            .says("[ERROR] Test 2, Transfer 0 (G0->G0->G1)")
            .stdout;
        assert!(!text.contains("Test 2:") && !text.contains("Test 3"));
        simulated(&sandbox, "p2p_latency")
            .exits(2)
            .says("GPU 00     2.000      FAIL")
            .says("GPU 01      FAIL     2.000");
        simulated(&sandbox, "a2a_latency").exits(2);
        simulated(&sandbox, "TDM_TRANSFER=G0->T0->G1 BLOCKSIZES=64 LDS_BYTES=0 NUM_SUB_EXECS=2 tdmsweep")
            .exits(2)
            .says("N/A");
        let sweep = "SWEEP_EXE=G SWEEP_SRC=G SWEEP_DST=G SWEEP_MAX=1 sweep";
        assert!(!simulated(&sandbox, sweep).exits(2).stdout.contains("Sweep complete"));
        simulated(&sandbox, &format!("CONTINUE_ON_ERROR=1 {sweep}")).exits(2).says("Sweep complete");
    }
    let storage = on(&format!("gpus = 1\nstorage = 1\n{}", fault("S0->G0", "kind = 'corrupt'")));
    simulated(&storage, "nvme").exits(2).says("N/A │   FAIL │");
}

#[test]
fn an_endless_run_ends_with_a_fault_a_signal_or_its_reader() {
    let late = on(&format!("gpus = 2\n{}", fault("G0->G1", "kind = 'corrupt'\nattempts = [50]")));
    for endless in ["NUM_ITERATIONS=0", "NUM_SUBITERATIONS=0"] {
        simulated(&late, &format!("{endless} {COPY}")).exits(1).says("data mismatch");
    }
    simulated(&late, COPY).exits(0);
    late.shell("./TransferBench rsweep | head -1; exit ${PIPESTATUS[0]}").exits(141);
    late.shell(&format!("./TransferBench {COPY} >/dev/full")).exits(1).says("cannot write to standard output");
    let sandbox = on("gpus = 2");
    let mut child = sandbox.set("TB_DUMP_CFG_FILE", "began").start("legacy --simulate m.toml rsweep");
    wait_until("the sweep has begun", || sandbox.path("began").exists());
    sandbox.shell(&format!("kill -INT {}", child.id())).exits(0);
    wait_until("the signal has ended it", || child.try_wait().unwrap().is_some());
    assert!(!child.wait().unwrap().success());
}

#[test]
fn old_spellings_work_with_a_note_on_standard_error() {
    let sandbox = on("gpus = 2");
    let Outcome { stdout, stderr, .. } =
        simulated(&sandbox, "USE_FINE_GRAIN=0 USE_GPU_DMA=1 USE_PREP_KERNEL=1 a2a 64M 6 7").exits(0);
    assert!(
        stdout.contains("GPU-DMA")
            && stdout.contains("[DMA:6] [1 Read(s) 1 Write(s)] [MemType:default GPU]")
            && !stdout.contains("note:")
    );
    let notes = [
        "the argument `6` is read as NUM_SUB_EXEC=6",
        "the argument `7` has no effect",
        "USE_FINE_GRAIN is read as MEM_TYPE=0",
        "USE_GPU_DMA is read as USE_DMA_EXEC=1",
        "USE_PREP_KERNEL has no effect",
    ];
    assert_eq!(stderr, notes.map(|note| format!("note: {note}\n")).concat());
    simulated(&sandbox, "USE_FINE_GRAIN=1 SWEEP_MAX=1 schmoo").exits(0).says("U00->G00->U01");
    simulated(&sandbox, "USE_FINE_GRAIN=1 MEM_TYPE=1 a2a")
        .says("MemType:fine-grained")
        .says("no effect, since MEM_TYPE is set");
    simulated(&sandbox, "NUM_CUS=5 a2asweep").says("NUM_SUB_EXECS        =            1 : 5\n");
    sandbox.run("legacy --simulate m.toml --dialect 1.60 cmdline 1M 1 4 U0 C0 N0").exits(0).says("H0 -> C0:4 -> N");
}

#[test]
fn variables_are_read_listed_and_kept_as_text() {
    let sandbox = on("gpus = 2");
    let set = "NUM_WARMUPS= GFX_SINGLE_TEAM=7 BLOCK_BYTES=4k CU_MASK=0-2 BATCH_SIZE=none PNP_SPIN_LIMIT=0 FILL_PATTERN=AA FILL_COMPRESS=100";
    let listing = simulated(&sandbox, &format!("{set} {COPY}")).exits(0).says("[WARN] FILL_PATTERN is ignored");
    let values = [
        ("NUM_ITERATIONS", "10"),
        ("NUM_WARMUPS", "3"),
        ("GFX_SINGLE_TEAM", "1"),
        ("BLOCK_BYTES", "4096"),
        ("CU_MASK", "3"),
    ];
    values.iter().fold(listing, |listing, (name, value)| listing.says(&format!("\n{name:<20} = {value:>12} : ")));
    simulated(&sandbox, "a2a")
        .says("GFX_UNROLL           =            2 : ")
        .says("\n[AllToAll Related]\nA2A_DIRECT           =            1 : ");
    assert!(!simulated(&sandbox, "HIDE_ENV=1 a2a").stdout.contains("GFX_UNROLL"));
    let csv = simulated(&sandbox, "OUTPUT_TO_CSV=1 'SWEEP_FILE=a,\"b\x1b' SWEEP_TEST_LIMIT=1 sweep").exits(0);
    assert!(!csv.says("\nSWEEP_FILE,\"a,\"\"b\\u{1b}\",").says("EnvVar,Value,Description").stdout.contains('\x1b'));
    let names = simulated(&sandbox, "envvars").exits(0);
    ["[Common]\n  HIDE_ENV ", "  NIC_TRAFFIC_CLASS ", "[schmoo]\n  GPU_MEM_TYPE ", "  XCC_MASK "]
        .iter()
        .fold(names, |names, name| names.says(name));
    sandbox.shell("./TransferBench help > sample.cfg && ./TransferBench sample.cfg").exits(0).says("Test 4:");
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let sandbox = on("gpus = 2\nnics = 2");
    let outputs = || ["p2p", "nicp2p"].map(|preset| simulated(&sandbox, preset).exits(0).stdout);
    let (unset, listing) = (outputs(), simulated(&sandbox, "envvars").stdout);
    let listed = listing.lines().filter_map(|line| Some(line.split_once(" - ")?.0.trim()));
    for name in listed.chain(["TB_NIC_FILTER", "USE_FINE_GRAIN", "TB_NUM_RANKS", "TB_RANK", "TB_MASTER_ADDR"]) {
        sandbox.set(name, "");
    }
    assert_eq!(outputs(), unset);
}

#[test]
fn it_warns_where_transferbench_does() {
    let sandbox = on("gpus = 8");
    simulated(&sandbox, "USE_DMA_EXEC=1 a2a")
        .exits(0)
        .says("[WARN] the transfers of D7 cannot all run at the same time, since GPU_MAX_HW_QUEUES is 4");
    simulated(&sandbox, "cmdline 1K 1 400 G0 G0 G1")
        .says("keep only 4 of 400")
        .says("[WARN] 400 sub-executors share the 304 CUs");
    assert!(!simulated(&sandbox, "a2a").stdout.contains("[WARN]"));
}

/// The names are those of `DisplayEnvVars` in TransferBench 1.60, and of the settings that its manual has added since.
#[test]
fn every_setting_that_transferbench_lists_is_listed_with_a_number() {
    let names = "ALWAYS_VALIDATE BLOCK_BYTES BYTE_OFFSET CU_MASK FILL_COMPRESS FILL_PATTERN GFX_BLOCK_ORDER GFX_BLOCK_SIZE \
        GFX_KERNEL GFX_SE_TYPE GFX_SINGLE_TEAM GFX_TEMPORAL GFX_UNROLL GFX_WAVE_ORDER GFX_WORD_SIZE IB_GID_INDEX \
        IB_PORT_NUMBER IP_ADDRESS_FAMILY MAX_VAR_SUBEXEC MIN_VAR_SUBEXEC NIC_CHUNK_BYTES NIC_RELAX_ORDER NUM_ITERATIONS \
        NUM_SUBITERATIONS NUM_WARMUPS ROCE_VERSION SHOW_BORDERS SHOW_ITERATIONS SHOW_PERCENTILES USE_HIP_EVENTS USE_HSA_DMA \
        USE_INTERACTIVE USE_SINGLE_STREAM VALIDATE_DIRECT VALIDATE_SOURCE";
    let sandbox = crate::sandbox::Sandbox::new();
    let listing =
        sandbox.set("OUTPUT_TO_CSV", "1").run("legacy --simulate mi250 cmdline 4M '1 1 P0 D0 G0'").exits(0).stdout;
    let value = |name: &str| {
        let rest = listing.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(','));
        rest.and_then(|rest| rest.split(',').next()?.parse::<i64>().ok())
    };
    assert_eq!(names.split_whitespace().find(|name| value(name).is_none()), None, "{listing}");
    assert_eq!(["USE_INTERACTIVE", "NUM_SUBITERATIONS", "GFX_UNROLL"].map(value), [0, 1, 8].map(Some));
}
