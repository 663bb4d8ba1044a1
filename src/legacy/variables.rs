//! The environment variables that are not options: those of the output, and those that presets declare in `[vars]`.

use itertools::Itertools;
use toml::Value;

use crate::diagnostic::Diagnostic;
use crate::model::options::{self, Spec};
use crate::model::setting::{Setting, SettingKind};
use crate::model::units::Size;

#[derive(Debug, Clone, Copy)]
enum ValueType {
    One(SettingKind),
    /// A lone comma is the empty list.
    List(SettingKind),
    Size,
    Sizes,
    /// Each of these at most once.
    Letters(&'static str),
    Text,
    /// 0 to 2, or `sources:destinations`.
    Mode,
    /// A range list of 1 to 16, or the name of one.
    Tests,
}

#[derive(Debug, Clone, Copy)]
pub struct EnvVar {
    pub name: &'static str,
    value_type: ValueType,
    pub remark: &'static str,
}

const SWITCH: ValueType = ValueType::One(SettingKind::Switch);
const MANY: i64 = 1 << 20;
const COUNT: ValueType = between(0, MANY);
const POSITIVE: ValueType = between(1, MANY);
const POSITIVES: ValueType = list(1, MANY);
const GPU_MEMORY: &str = "GPU memory: 0 default, 1 fine-grained, 2 uncached, 3 managed";
const EITHER_MEMORY: &str =
    "The memory type. It takes the values of GPU_MEM_TYPE, or those of CPU_MEM_TYPE for host memory";

const fn between(least: i64, most: i64) -> ValueType {
    ValueType::One(SettingKind::Whole(least, most, 1))
}

const fn list(least: i64, most: i64) -> ValueType {
    ValueType::List(SettingKind::Whole(least, most, 1))
}

macro_rules! variables {
    ($table:ident: $($name:ident: $value_type:expr, $remark:expr;)*) => {
        pub const $table: &[EnvVar] = &[$(EnvVar { name: stringify!($name), value_type: $value_type, remark: $remark }),*];
    };
}

variables! { GENERAL:
    HIDE_ENV: SWITCH, "Do not print the list of settings";
    OUTPUT_TO_CSV: SWITCH, "Print tables as CSV";
    SHOW_BORDERS: SWITCH, "Draw the borders of tables";
    USE_INTERACTIVE: SWITCH, "Before each test, print the ID of the measuring process and wait for Enter";
    TB_PAUSE: ValueType::Text, "Any value has the same effect as USE_INTERACTIVE=1";
    TB_VERBOSE: SWITCH, "Print the transfers, options and timers of each test";
    TB_DUMP_CFG_FILE: ValueType::Text, "Write each test to this file, as a config line";
    TB_DUMP_LINES: between(0, 4096), "Print this many 64-byte lines of the fill pattern";
}

variables! { OF_PRESETS:
    A2A_DIRECT: SWITCH, "Use only the GPU pairs that have a direct link";
    A2A_LOCAL: SWITCH, "Also copy from each device to itself";
    A2A_MODE: ValueType::Mode, "0 copy, 1 read only, 2 write only, or sources:destinations";
    BATCHSIZES: list(0, 1024), "The numbers of launches in a batch to try";
    BLOCKSIZES: list(1, 1024), "The numbers of threads in a block to try";
    BLOCK_ORDERS: list(0, 2), "The values of TDM_BLOCK_ORDER to try";
    CONTINUE_ON_ERROR: SWITCH, "Continue after a test goes wrong. The exit code is still not 0";
    CPU_MEM_TYPE: between(0, 4), "Host memory: 0 default, 1 coherent, 2 non-coherent, 3 uncached, 4 unpinned";
    CRITERIA: between(0, 2), "Choose the best settings by 0 the highest, 1 the average, 2 the lowest bandwidth";
    DST_MEM_TYPE: between(0, 4), EITHER_MEMORY;
    ELEM_BYTES: ValueType::List(SettingKind::OneOf(&[4, 8, 16])), "The numbers of bytes in one load to try";
    EXE_INDEX: COUNT, "The GPU that runs the transfers";
    GFX_SE_LIST: POSITIVES, "The numbers of CUs to try on each GPU";
    GFX_SUB_EXECS: POSITIVES, "The numbers of CUs to try for copies by a kernel";
    GFX_TRANSFER: ValueType::Text, "The transfers to tune";
    GPU_INDICES: list(0, MANY), "The GPUs to measure";
    GPU_MEM_TYPE: between(0, 3), GPU_MEMORY;
    GRIDSIZES: list(1, 65535), "The numbers of blocks in a launch to try. A single comma tries every number";
    GROUP_STRIDE: COUNT, "Take every Nth device when forming groups";
    KERNELS: list(-1, 1), "The values of GFX_KERNEL to try";
    LDS_BYTES: list(0, MANY), "The values of TDM_LDS_BYTES to try";
    LOCAL_COPY: SWITCH, "Also copy to the GPU that runs the transfer";
    LOCAL_IDX: COUNT, "The GPU that runs the transfers";
    MEM_TYPE: between(0, 4), EITHER_MEMORY;
    NIC_PARALLEL_LEVEL: POSITIVE, "How many NIC pairs run at the same time between two ranks";
    NUM_CPU_DEVICES: COUNT, "How many NUMA nodes to use, counted from node 0";
    NUM_CPU_SE: POSITIVE, "Threads for each transfer that a CPU runs";
    NUM_FILE_SE: POSITIVE, "I/O threads for each transfer";
    NUM_GPU_DEVICES: COUNT, "How many GPUs of each rank to use, counted from GPU 0";
    NUM_GPU_SE: COUNT, "CUs (sub-executors) for each transfer that a GPU runs";
    NUM_GROUPS: POSITIVE, "How many groups to form. Each group copies only within itself";
    NUM_LAPS: between(1, i32::MAX as i64), "Round trips in one iteration";
    NUM_PLANES: POSITIVE, "How many network planes to split the NICs into";
    NUM_QUEUE_PAIRS: COUNT, "Queue pairs for each NIC transfer";
    NUM_RESULTS: COUNT, "How many of the fastest and of the slowest ranks to show";
    NUM_SUB_EXEC: COUNT, "CUs (sub-executors) for each transfer";
    NUM_SUB_EXECS: POSITIVES, "The numbers of CUs (sub-executors) to try";
    NUM_TRANSFERS: POSITIVE, "How many transfers GFX_TRANSFER or TDM_TRANSFER lists";
    NVME_MODE: between(0, 2), "0 write and read, 1 write, 2 read";
    NVME_PAIRED: SWITCH, "Each GPU uses one storage path instead of all";
    OUTPUT_FORMAT: SWITCH, "1 prints a matrix, 0 prints a row for each pair";
    P2P_MODE: between(0, 2), "0 one way and then both ways, 1 one way only, 2 both ways only";
    PARALLEL_LVL: between(0, 1), "1 measures several pairs of ranks at the same time";
    PARALLEL_NODE: SWITCH, "Measure several pairs of ranks at the same time";
    PLANE_STRIDE: COUNT, "Take every Nth NIC when forming planes";
    REMOTE_IDX: COUNT, "The GPU that holds the remote memory";
    RING_SIZE: POSITIVE, "GPUs in a ring";
    RUN_PARALLEL: SWITCH, "1 tests all GPUs at the same time, 0 tests and prints each GPU separately";
    SE_MAX_BYTES: ValueType::Size, "Skip the sizes that would give one CU more bytes than this";
    SHOW_DETAILS: between(0, 2), "Also print the results behind the summary";
    SHOW_EXTRA: SWITCH, "Also print the settings that gave the best result";
    SHOW_MIN_ONLY: SWITCH, "1 shows the slowest GPU, 0 also shows the fastest";
    SIZE_LIST: ValueType::Sizes, "The sizes to test. A size on the command line replaces them";
    SRC_MEM_TYPE: between(0, 4), EITHER_MEMORY;
    STRIDE: COUNT, "Take every Nth GPU when forming rings";
    SWEEP_DIR: between(0, 1), "0 copies to the other GPUs, 1 copies from them";
    SWEEP_DST: ValueType::Letters("CPBDKHGFUMN"), "The memory types to use as destinations, as letters";
    SWEEP_EXE: ValueType::Letters("CGDBT"), "The executors to use, as letters";
    SWEEP_FILE: ValueType::Text, "Each test is written to this file before it runs";
    SWEEP_MAX: COUNT, "The largest number of CUs, GPUs or transfers that the preset tries";
    SWEEP_MIN: POSITIVE, "The smallest number of CUs, GPUs or transfers that the preset tries";
    SWEEP_RAND_BYTES: SWITCH, "Use random sizes, up to the size on the command line";
    SWEEP_SEED: between(0, u32::MAX as i64), "The seed for the random choices";
    SWEEP_SRC: ValueType::Letters("CPBDKHGFUMN"), "The memory types to use as sources, as letters";
    SWEEP_TEST_LIMIT: between(0, i32::MAX as i64), "Stop after this many tests. 0 means no limit";
    SWEEP_TIME_LIMIT: between(0, i32::MAX as i64), "Stop after this many seconds. 0 means no limit";
    SWEEP_XGMI_MAX: between(-1, MANY), "The most xGMI hops that a transfer may cross. -1 means no limit";
    SWEEP_XGMI_MIN: COUNT, "The fewest xGMI hops that a transfer must cross";
    TDM_TRANSFER: ValueType::Text, "The transfers to tune";
    TEMPORAL_MASK: between(1, 3), "1 ordinary loads, 2 non-temporal loads, 3 both";
    TEMPORAL_MODES: list(0, 3), "The values of GFX_TEMPORAL to try";
    TEST_LIST: ValueType::Tests, "The tests to run: numbers and ranges, or dma, gfx or fast";
    TIMING_MODE: between(-1, 2), "Report 0 all transfers together, 1 the fastest executor, 2 the fastest transfer. -1 chooses for you";
    UNROLLS: list(1, 32), "The values of GFX_UNROLL to try";
    USE_BDMA: SWITCH, "Copy with batched DMA instead of DMA";
    USE_CPU_DST_MEM: SWITCH, "Destinations are host memory";
    USE_CPU_MEM: SWITCH, "Use host memory instead of GPU memory";
    USE_CPU_SRC_MEM: SWITCH, "Sources are host memory";
    USE_DMA_EXEC: SWITCH, "Copy with DMA instead of a kernel";
    USE_GPU_DMA: SWITCH, "Copy with DMA instead of a kernel";
    USE_GPU_TDM: SWITCH, "Copy with the Tensor Data Mover instead of a kernel";
    USE_RDMA_READ: SWITCH, "Use RDMA reads instead of RDMA writes";
    USE_REMOTE_READ: SWITCH, "The destination device runs the transfer instead of the source device";
    USE_SPRAY: SWITCH, "Each GPU writes to all the others in a single transfer";
    USE_TDM_EXEC: SWITCH, "Copy with the Tensor Data Mover instead of a kernel";
    USE_WALLCLOCK: SWITCH, "1 measures time inside the kernel, 0 measures it with GPU events";
    VERBOSE: SWITCH, "Print every result";
    WAVE_ORDERS: list(0, 5), "The values of GFX_WAVE_ORDER to try";
    WORDSIZES: ValueType::List(SettingKind::OneOf(&[1, 2, 4])), "The values of GFX_WORD_SIZE to try";
}

/// As `SettingKind::parse`, but any whole number is a switch, as it is in TransferBench.
pub fn parse_setting(kind: SettingKind, name: &str, text: &str) -> Result<Setting, Diagnostic> {
    match (kind, text.trim().parse::<i64>()) {
        (SettingKind::Switch, Ok(number)) => Ok(Setting::Number((number != 0).into())),
        _ => kind.parse(name, text),
    }
}

impl From<&Spec> for EnvVar {
    fn from(spec: &Spec) -> Self {
        Self { name: spec.variable, value_type: ValueType::One(spec.kind), remark: spec.help }
    }
}

impl EnvVar {
    /// The variable that sets a preset's `[vars]` key, if any does.
    pub fn for_key(key: &str) -> Option<Self> {
        let mut all = OF_PRESETS.iter().copied().chain(options::ALL.iter().map(|spec| Self::from(*spec)));
        all.find(|variable| variable.name.eq_ignore_ascii_case(key))
    }

    pub fn parse(&self, text: &str) -> Result<Value, Diagnostic> {
        let (name, text) = (self.name, text.trim());
        let refusal =
            |takes: &str| Diagnostic::new(format!("`{name}` cannot be `{text}`"), format!("`{name}` takes {takes}"));
        let number = |kind, text: &str| match parse_setting(kind, name, text)? {
            Setting::Number(number) => Ok(Value::Integer(number)),
            other => Ok(Value::String(other.to_string())),
        };
        let size = |text: &str| match text.parse() {
            Ok(Size(bytes)) if bytes > 0 && bytes.is_multiple_of(4) => Ok(Value::String(Size(bytes).to_string())),
            _ => Err(refusal("sizes such as `16M`, each a positive multiple of 4")),
        };
        let items = || text.split(',').map(str::trim).filter(|item| !item.is_empty()).unique();
        match self.value_type {
            ValueType::One(kind) => number(kind, text),
            ValueType::List(kind) => items().map(|item| number(kind, item)).collect::<Result<_, _>>().map(Value::Array),
            ValueType::Size => size(text),
            ValueType::Sizes => items().map(size).collect::<Result<_, _>>().map(Value::Array),
            ValueType::Text => Ok(text.into()),
            ValueType::Letters(known) => {
                let letters = text.to_ascii_uppercase();
                let is_sound =
                    letters.chars().all(|letter| known.contains(letter) && letters.matches(letter).count() == 1);
                is_sound
                    .then(|| letters.into())
                    .ok_or_else(|| refusal(&format!("letters of {known}, each at most once")))
            }
            ValueType::Mode => {
                let count = |text| number(SettingKind::Whole(0, 8, 1), text);
                let mode = match text.split_once(':') {
                    Some((reads, writes)) => {
                        count(reads).and_then(|reads| Ok(format!("{reads}:{}", count(writes)?).into()))
                    }
                    None => number(SettingKind::Whole(0, 2, 1), text),
                };
                mode.map_err(|_| refusal("0, 1, 2, or up to 8 sources and 8 destinations such as `2:1`"))
            }
            ValueType::Tests => match SettingKind::List(16).parse(name, text) {
                _ if matches!(text, "dma" | "gfx" | "fast") => Ok(text.into()),
                Ok(Setting::List(numbers)) if !numbers.is_empty() && !numbers.contains(&0.0) => {
                    Ok(Value::Array(numbers.into_iter().map(|number| Value::Integer(number as i64)).collect()))
                }
                _ => Err(refusal("numbers and ranges from 1 to 16, or `dma`, `gfx` or `fast`")),
            },
        }
    }
}
