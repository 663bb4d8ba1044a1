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
const EITHER_MEMORY: &str = "As GPU_MEM_TYPE, or as CPU_MEM_TYPE where the memory is the host's";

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
    HIDE_ENV: SWITCH, "Leave out the listing of settings";
    OUTPUT_TO_CSV: SWITCH, "Print commas in place of rules and bars";
    SHOW_BORDERS: SWITCH, "Draw the rules and bars of tables";
    USE_INTERACTIVE: SWITCH, "Name the measuring process, and wait for Enter, before each run";
    TB_PAUSE: ValueType::Text, "Any value: as USE_INTERACTIVE";
    TB_VERBOSE: SWITCH, "Print each run's transfers, options and timers";
    TB_DUMP_CFG_FILE: ValueType::Text, "Write every run to this file, as a config line";
    TB_DUMP_LINES: between(0, 4096), "Print this many 64-byte lines of the fill pattern";
}

variables! { OF_PRESETS:
    A2A_DIRECT: SWITCH, "Only pairs that are one hop apart";
    A2A_LOCAL: SWITCH, "Also pair each device with itself";
    A2A_MODE: ValueType::Mode, "0 copy, 1 read only, 2 write only, or sources:destinations";
    BATCHSIZES: list(0, 1024), "Launches in a batch";
    BLOCKSIZES: list(1, 1024), "Threads in a block";
    BLOCK_ORDERS: list(0, 2), "Values of TDM_BLOCK_ORDER";
    CONTINUE_ON_ERROR: SWITCH, "Go on after a run that goes wrong; the exit code still tells of it";
    CPU_MEM_TYPE: between(0, 4), "Host memory: 0 default, 1 coherent, 2 non-coherent, 3 uncached, 4 unpinned";
    CRITERIA: between(0, 2), "The winner has the best 0 maximum, 1 average, 2 minimum";
    DST_MEM_TYPE: between(0, 4), EITHER_MEMORY;
    ELEM_BYTES: ValueType::List(SettingKind::OneOf(&[4, 8, 16])), "Bytes in one load";
    EXE_INDEX: COUNT, "The GPU that executes";
    GFX_SE_LIST: POSITIVES, "CUs of each GPU";
    GFX_SUB_EXECS: POSITIVES, "CU counts for executor G";
    GFX_TRANSFER: ValueType::Text, "The transfers to tune";
    GPU_INDICES: list(0, MANY), "The GPUs to measure";
    GPU_MEM_TYPE: between(0, 3), GPU_MEMORY;
    GRIDSIZES: list(1, 65535), "Blocks in a launch; a lone comma is every count";
    GROUP_STRIDE: COUNT, "The stride that orders devices before they are cut into groups";
    KERNELS: list(-1, 1), "Values of GFX_KERNEL";
    LDS_BYTES: list(0, MANY), "Values of TDM_LDS_BYTES";
    LOCAL_COPY: SWITCH, "The executing GPU is a destination too";
    LOCAL_IDX: COUNT, "The GPU that executes";
    MEM_TYPE: between(0, 4), EITHER_MEMORY;
    NIC_PARALLEL_LEVEL: POSITIVE, "NIC pairs at once between two ranks";
    NUM_CPU_DEVICES: COUNT, "Use the first so many NUMA nodes";
    NUM_CPU_SE: POSITIVE, "Threads for each transfer that a CPU executes";
    NUM_FILE_SE: POSITIVE, "I/O threads for each transfer";
    NUM_GPU_DEVICES: COUNT, "Use the first so many GPUs of each rank";
    NUM_GPU_SE: COUNT, "Sub-executors for each transfer that a GPU executes";
    NUM_GROUPS: POSITIVE, "Groups, each all to all within itself";
    NUM_LAPS: between(1, i32::MAX as i64), "Round trips in one iteration";
    NUM_PLANES: POSITIVE, "Planes that the NICs are cut into";
    NUM_QUEUE_PAIRS: COUNT, "Queue pairs for each NIC transfer";
    NUM_RESULTS: COUNT, "The fastest and slowest so many ranks to show";
    NUM_SUB_EXEC: COUNT, "Sub-executors for each transfer";
    NUM_SUB_EXECS: POSITIVES, "Sub-executor counts";
    NUM_TRANSFERS: POSITIVE, "Entries in the transfers to tune";
    NVME_MODE: between(0, 2), "0 write and read, 1 write, 2 read";
    NVME_PAIRED: SWITCH, "Each GPU uses one storage path, not all";
    OUTPUT_FORMAT: SWITCH, "1 a matrix, 0 a row for each pair";
    P2P_MODE: between(0, 2), "0 both, 1 one way only, 2 both ways only";
    PARALLEL_LVL: between(0, 1), "Disjoint pairs of ranks at once";
    PARALLEL_NODE: SWITCH, "Disjoint pairs of ranks at once";
    PLANE_STRIDE: COUNT, "The stride that orders NICs before they are cut into planes";
    REMOTE_IDX: COUNT, "The other GPU";
    RING_SIZE: POSITIVE, "GPUs in a ring";
    RUN_PARALLEL: SWITCH, "All GPUs at once; otherwise a row for each";
    SE_MAX_BYTES: ValueType::Size, "Leave out sizes that give one CU more than this";
    SHOW_DETAILS: between(0, 2), "Also print what lies behind the summary";
    SHOW_EXTRA: SWITCH, "Also print the winner's settings";
    SHOW_MIN_ONLY: SWITCH, "Only the slowest GPU; otherwise the fastest too";
    SIZE_LIST: ValueType::Sizes, "Sizes, unless an argument gives one";
    SRC_MEM_TYPE: between(0, 4), EITHER_MEMORY;
    STRIDE: COUNT, "The stride that orders GPUs before they are cut into rings";
    SWEEP_DIR: between(0, 1), "0 to the peers, 1 from them";
    SWEEP_DST: ValueType::Letters("CPBDKHGFUMN"), "Memory letters of destinations";
    SWEEP_EXE: ValueType::Letters("CGDBT"), "Executor letters";
    SWEEP_FILE: ValueType::Text, "Each run is first written to this file";
    SWEEP_MAX: COUNT, "The last count of the sweep";
    SWEEP_MIN: POSITIVE, "The first count of the sweep";
    SWEEP_RAND_BYTES: SWITCH, "Random sizes, up to the size given";
    SWEEP_SEED: between(0, u32::MAX as i64), "Seeds the random choices";
    SWEEP_SRC: ValueType::Letters("CPBDKHGFUMN"), "Memory letters of sources";
    SWEEP_TEST_LIMIT: between(0, i32::MAX as i64), "Stop after so many runs; 0 never";
    SWEEP_TIME_LIMIT: between(0, i32::MAX as i64), "Stop after so many seconds; 0 never";
    SWEEP_XGMI_MAX: between(-1, MANY), "The most xGMI hops of a transfer; -1 any";
    SWEEP_XGMI_MIN: COUNT, "The fewest xGMI hops of a transfer";
    TDM_TRANSFER: ValueType::Text, "The transfers to tune";
    TEMPORAL_MASK: between(1, 3), "1 ordinary loads, 2 non-temporal loads, 3 both";
    TEMPORAL_MODES: list(0, 3), "Values of GFX_TEMPORAL";
    TEST_LIST: ValueType::Tests, "Numbers and ranges, or dma, gfx or fast";
    TIMING_MODE: between(-1, 2), "0 the aggregate, 1 the best executor, 2 the best transfer, -1 whichever fits";
    UNROLLS: list(1, 32), "Values of GFX_UNROLL";
    USE_BDMA: SWITCH, "Executor B in place of D";
    USE_CPU_DST_MEM: SWITCH, "Destinations are host memory";
    USE_CPU_MEM: SWITCH, "Host memory in place of GPU memory";
    USE_CPU_SRC_MEM: SWITCH, "Sources are host memory";
    USE_DMA_EXEC: SWITCH, "Executor D in place of G";
    USE_GPU_DMA: SWITCH, "Executor D in place of G";
    USE_GPU_TDM: SWITCH, "Executor T in place of G";
    USE_RDMA_READ: SWITCH, "The destination's NIC reads";
    USE_REMOTE_READ: SWITCH, "The destination's device executes";
    USE_SPRAY: SWITCH, "One transfer for each GPU, to all its peers";
    USE_TDM_EXEC: SWITCH, "Executor T in place of G";
    USE_WALLCLOCK: SWITCH, "Time inside the kernel; otherwise with events";
    VERBOSE: SWITCH, "Print every figure";
    WAVE_ORDERS: list(0, 5), "Values of GFX_WAVE_ORDER";
    WORDSIZES: ValueType::List(SettingKind::OneOf(&[1, 2, 4])), "Values of GFX_WORD_SIZE";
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
