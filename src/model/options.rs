//! Every option, defined once. Scenario keys, `--option`, environment variables, the schema and the manual all
//! come from this table.

use std::collections::BTreeMap;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::location::{Executor, ExecutorKind};
use super::setting::{Setting, SettingKind};
use super::transfer::{Probe, Transfer, Work};
use crate::diagnostic::Diagnostic;

/// The work whose figures an option changes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Affects {
    /// It changes how much is sampled, verified or shown.
    Nothing,
    Everything,
    /// Copies and probes on the executors with these letters.
    On(&'static str),
    Pingpong,
    Search,
    OnProbe(Probe),
}

#[derive(Debug)]
pub struct Spec {
    /// TransferBench's variable. In lower case it is the key.
    pub variable: &'static str,
    pub kind: SettingKind,
    /// Part of the stored formats: an absent option means this value in every later release.
    pub default: Option<i64>,
    pub bears: Affects,
    pub help: &'static str,
}

impl Spec {
    pub fn key(&self) -> String {
        self.variable.to_ascii_lowercase()
    }

    pub fn named(key: &str) -> Result<&'static Self, Diagnostic> {
        if let Some(spec) = ALL.iter().find(|spec| spec.variable.eq_ignore_ascii_case(key)) {
            return Ok(spec);
        }
        if let Some((_, instead)) = ELSEWHERE.iter().find(|(variable, _)| variable.eq_ignore_ascii_case(key)) {
            return Err(Diagnostic::new(format!("`{key}` is not a scenario option"), *instead));
        }
        let keys: Vec<String> = ALL.iter().map(|spec| spec.key()).collect();
        Err(Diagnostic::unknown("option", key, keys.iter().map(String::as_str)))
    }

    pub fn parse(&self, text: &str) -> Result<Setting, Diagnostic> {
        self.kind.parse(&self.key(), text)
    }

    pub fn bears_on(&self, transfer: &Transfer) -> bool {
        let is_pingpong = transfer.pong.is_some();
        match self.bears {
            // A call has the runtime's default settings, and data of its own.
            _ if transfer.call.is_some() => false,
            Affects::Nothing => false,
            Affects::Everything => true,
            Affects::On(letters) => !is_pingpong && letters.contains(transfer.route.exe.kind.letter()),
            Affects::Pingpong => is_pingpong,
            Affects::Search => transfer.subexecs == 0 && transfer.route.exe.kind == ExecutorKind::Kernel,
            Affects::OnProbe(probe) => transfer.work() == Work::Probe(probe),
        }
    }
}

macro_rules! options {
    ($($variable:ident: $kind:expr, $default:expr, $bears:expr, $help:literal;)*) => {
        $(pub const $variable: &Spec = {
            #[allow(unused_imports)]
            use {Affects::*, SettingKind::*};
            &Spec { variable: stringify!($variable), kind: $kind, default: $default, bears: $bears, help: $help }
        };)*
        pub const ALL: &[&Spec] = &[$($variable),*];
    };
}

const MANY: i64 = 1 << 20;
const LARGE: i64 = 1 << 30;
const BLOCK_ORDERS: SettingKind = SettingKind::Named(0, &["sequential", "interleaved", "random"]);

options! {
    NUM_ITERATIONS: NonZero(MANY), None, Nothing,
        "Timed samples; a negative number samples for that many seconds. Unset, sampling stops when steady.";
    NUM_SUBITERATIONS: Whole(1, MANY, 1), None, On("CGDBTFIN"),
        "Passes within one sample, whose time is divided by it. Unset: 1, or more for small CPU copies of default shape.";
    NUM_WARMUPS: Whole(0, MANY, 1), Some(3), Nothing, "Untimed samples before the timed ones. Unless it is set, quick CPU transfers get more.";
    PREWARM_MSEC: Whole(0, 10_000, 1), Some(0), Nothing, "Warm up for at least this many milliseconds, too.";
    USE_HIP_EVENTS: Switch, Some(1), On("GDBT"), "Time a stream's work with GPU events; otherwise with the host clock.";
    USE_SINGLE_STREAM: Switch, Some(1), On("GT"),
        "One launch holds all of an executor's transfers, timed inside the kernel; otherwise each has a stream.";
    MIN_VAR_SUBEXEC: Whole(1, MANY, 1), Some(1), Search, "Where the search for a sub-executor count of 0 starts.";
    MAX_VAR_SUBEXEC: Whole(0, MANY, 1), Some(0), Search, "Where it ends; 0 shares the CUs among an executor's transfers.";
    SAMPLING_FACTOR: Whole(1, 64, 1), Some(1), Nothing, "Sizes in each octave of the sweep that `--size 0` asks for.";
    SWEEP_MIN_POW2: Whole(2, 43, 1), Some(10), Nothing, "The first octave of that sweep starts at 2 to this power.";
    SWEEP_MAX_POW2: Whole(2, 43, 1), Some(29), Nothing, "And the last at 2 to this power.";
    SHOW_ITERATIONS: Switch, Some(0), Nothing, "List every sample on the terminal.";
    SHOW_PERCENTILES: Percentiles, None, Nothing, "Percentiles of duration to report, so 99.9 is the slow end.";
    ALWAYS_VALIDATE: Switch, Some(0), Nothing, "Verify every word after every sample, not only after the last.";
    NEEDS_IDLE_GPUS: Switch, Some(0), Nothing, "If another process uses a GPU, the case is an error and is not measured.";
    BLOCK_BYTES: Whole(4, LARGE, 4), Some(256), On("CGBTIN"), "The unit in which work is dealt to sub-executors.";
    BYTE_OFFSET: Whole(0, LARGE, 4), Some(0), On("CGDBTFIN"), "How far into each buffer its data starts.";
    FILL_PATTERN: Hex, None, Everything, "Bytes that repeat in every source, in place of a pattern unique to each.";
    FILL_COMPRESS: Shares, None, Everything,
        "Shares of 64-byte lines left whole, or with the high half of every 2, 4, 8 or 64 bytes zeroed.";
    VALIDATE_DIRECT: Switch, Some(0), Nothing, "The CPU reads GPU memory in place to verify it. Needs a large BAR.";
    VALIDATE_ON_DEVICE: Switch, Some(1), Nothing, "A kernel verifies GPU memory; otherwise it is copied to the host for that.";
    VALIDATE_SOURCE: Switch, Some(0), Nothing, "Verify the sources too, right after filling them.";
    GFX_BLOCK_SIZE: Whole(64, 1024, 64), Some(256), On("G"), "Threads in a block.";
    GFX_UNROLL: OneOf(&[1, 2, 3, 4, 5, 6, 7, 8, 16, 32]), None, On("G"),
        "Loads per thread before it stores. Unset: 8 on gfx906 and gfx90a, 32 on gfx1250, else 4.";
    GFX_WORD_SIZE: OneOf(&[1, 2, 4]), Some(4), On("G"), "Floats per load or store.";
    GFX_SINGLE_TEAM: Switch, None, On("G"),
        "All sub-executors stride over the whole buffer; otherwise each has a piece. Unset: only in the default shape.";
    GFX_WAVE_ORDER: Named(0, &["uwc", "ucw", "wuc", "wcu", "cuw", "cwu"]), Some(0), On("G"),
        "The order of unroll step, warp and team member in memory, fastest first.";
    GFX_BLOCK_ORDER: BLOCK_ORDERS, Some(0), On("GT"), "How the blocks of different transfers lie in one launch.";
    GFX_SE_TYPE: Named(0, &["block", "warp"]), Some(0), On("G"), "What one sub-executor is.";
    GFX_TEMPORAL: Named(0, &["none", "loads", "stores", "both"]), None, On("G"),
        "Which accesses are non-temporal. Unset: none, but both for local transfers of default shape on AMD.";
    GFX_KERNEL: Named(-1, &["auto", "general", "copy"]), Some(-1), On("G"),
        "The kernel variant. `copy` needs fewer registers, and takes at most one source and one destination.";
    CU_MASK: List(1023), None, On("GT"), "The CUs that kernels may use, counted within each XCC.";
    XCC_PREF_TABLE: List(63), None, On("G"), "The XCC for each executing GPU and destination GPU, row by row.";
    TDM_BLOCK_SIZE: Whole(32, 1024, 32), Some(256), On("T"), "Threads in a block.";
    TDM_LDS_BYTES: Whole(0, MANY, 1), Some(0), On("T"), "Shared memory that a block stages through; 0 is all it may have.";
    TDM_BLOCK_ORDER: BLOCK_ORDERS, None, On("T"), "As `gfx_block_order`, which it follows when unset.";
    USE_HSA_DMA: Switch, Some(0), On("D"), "Copy through HSA instead of HIP, as naming an engine does.";
    PNP_FLAG_BUFFER: Whole(1, LARGE, 1), Some(1), Pingpong, "Bytes over which a pingpong's flag moves.";
    PNP_STRIDE: Whole(0, LARGE, 1), Some(1), Pingpong, "Bytes that the flag advances each lap.";
    PNP_SPIN_LIMIT: Whole(1, 1 << 40, 1), Some(1 << 26), Nothing, "Polls after which a pingpong gives up.";
    NUM_BUFFERS: Whole(1, 8, 1), Some(2), OnProbe(Probe::Hbm), "Buffers that the `hbm` probe rotates through.";
    BATCH_SIZE: Whole(0, 1024, 1), Some(16), OnProbe(Probe::Empty),
        "Launches in one sample of the `empty` probe; 0 gives the cost of the timer alone.";
    XCC_MASK: Whole(0, 65535, 1), Some(0), OnProbe(Probe::Wallclock), "A bit for each XCC that the `wallclock` probe leaves out.";
    USE_BARRIER: Switch, Some(1), OnProbe(Probe::Wallclock), "Its blocks wait for each other before they read their clocks.";
    USE_BLOCKCOUNT: Whole(0, 1024, 1), Some(0), OnProbe(Probe::Wallclock), "Its blocks; 0 is one for each XCC.";
    NUM_TIMESTAMPS: Whole(0, MANY, 1), Some(0), OnProbe(Probe::Wallclock),
        "Above 0, it times this many readings of one clock instead, and gives the cost of one.";
    TB_WALLCLOCK_RATE: Whole(1, LARGE, 1), None, On("GT"),
        "The GPU clock's kHz, if the driver reports 0. Unset, it is measured against the host clock.";
    TB_STORAGE_TIMED_SYNC: Switch, Some(0), On("F"), "A write's time includes flushing it to the device.";
    TB_HIPFILE_SKIP_BUF_REGISTER: Switch, Some(0), On("F"), "Do not register GPU buffers with hipFile.";
    IB_GID_INDEX: Whole(-1, 255, 1), Some(-1), On("IN"), "The RoCE GID; -1 picks one.";
    IB_PORT_NUMBER: Whole(1, 255, 1), Some(1), On("IN"), "The NIC's port.";
    IP_ADDRESS_FAMILY: OneOf(&[4, 6]), Some(4), On("IN"), "The address family to prefer for the GID.";
    ROCE_VERSION: OneOf(&[1, 2]), Some(2), On("IN"), "The RoCE version to prefer for the GID.";
    NIC_CHUNK_BYTES: Whole(4, LARGE, 4), Some(LARGE), On("IN"), "The largest single work request.";
    NIC_CQ_POLL_BATCH: Whole(1, 1024, 1), Some(4), On("IN"), "Completions fetched per poll.";
    NIC_RELAX_ORDER: Switch, Some(1), On("IN"), "Register memory with relaxed ordering.";
    NIC_SERVICE_LEVEL: Whole(0, 15, 1), Some(0), On("IN"), "The queue pairs' service level.";
    NIC_TRAFFIC_CLASS: Whole(0, 255, 1), Some(0), On("IN"), "The RoCE traffic class.";
}

const LEGACY_ONLY: &str = "only `tb-suite legacy` reads it";
const OF_THE_JOB: &str = "set the variable, since it says where and how a job runs";

/// TransferBench's variables that no scenario may set, and what takes their place.
pub const ELSEWHERE: &[(&str, &str)] = &[
    ("TB_STORAGE_PATHS", "set the variable, or pass `--storage`"),
    ("TB_STORAGE_ALLOW_OVERWRITE", "set the variable to 1, or pass `--overwrite-files`"),
    ("TB_STORAGE_ALLOW_BLOCK_WRITE", "set the variable to 1, or pass `--overwrite-block-devices`"),
    ("TB_SHOW_ALL_NUMA", "set the variable to 1, or pass `--all-numa-nodes`"),
    ("USE_INTERACTIVE", "pass `--interactive`, which waits for Enter before each attempt"),
    ("TB_PAUSE", "pass `--interactive`, which names the worker for a debugger to attach to"),
    ("OUTPUT_TO_CSV", "pass `--csv`"),
    ("TB_DUMP_CFG_FILE", "`plan --cfg` prints every run as a line"),
    ("TB_VERBOSE", "`plan --json` and `results.json` hold the details, and what a driver prints is passed on"),
    ("TB_DUMP_LINES", LEGACY_ONLY),
    ("HIDE_ENV", LEGACY_ONLY),
    ("SHOW_BORDERS", LEGACY_ONLY),
    ("TB_NIC_FILTER", OF_THE_JOB),
    ("TB_NUM_RANKS", OF_THE_JOB),
    ("TB_RANK", OF_THE_JOB),
    ("TB_MASTER_ADDR", OF_THE_JOB),
    ("TB_MASTER_PORT", OF_THE_JOB),
    ("TB_MASTER_IFACE", OF_THE_JOB),
    ("TB_SINGLE_LOG", OF_THE_JOB),
    ("TB_SEND_USLEEP", OF_THE_JOB),
    ("TB_FORCE_SINGLE_POD", OF_THE_JOB),
];

/// The options that were stated, by key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Display, JsonSchema)]
#[serde(try_from = "BTreeMap<String, Setting>")]
#[display("{}", super::joined(self.assignments(), " "))]
pub struct Options(BTreeMap<String, Setting>);

impl TryFrom<BTreeMap<String, Setting>> for Options {
    type Error = Diagnostic;

    fn try_from(stored: BTreeMap<String, Setting>) -> Result<Self, Diagnostic> {
        let mut options = Self::default();
        for (key, setting) in stored {
            let spec = Spec::named(&key)?;
            options.set(spec, spec.parse(&setting.to_string())?);
        }
        Ok(options)
    }
}

impl Options {
    /// Naming an engine sends a DMA copy through HSA, as `use_hsa_dma` does.
    pub fn copies_through_hsa(&self, exe: Executor) -> bool {
        exe.kind == ExecutorKind::Dma && (exe.sub.is_some() || self.is_on(USE_HSA_DMA))
    }

    pub fn set(&mut self, spec: &Spec, setting: Setting) {
        self.0.insert(spec.key(), setting);
    }

    pub fn unset(&mut self, spec: &Spec) -> Option<Setting> {
        self.0.remove(&spec.key())
    }

    pub fn overlay(&mut self, winner: &Self) {
        self.0.extend(winner.0.clone());
    }

    /// Whether every option that `other` states is the same here.
    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|(key, setting)| self.0.get(key) == Some(setting))
    }

    pub fn stated(&self, spec: &Spec) -> Option<&Setting> {
        self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case(spec.variable)).map(|(_, setting)| setting)
    }

    /// The stated setting, else the default.
    pub fn effective(&self, spec: &Spec) -> Option<Setting> {
        self.stated(spec).cloned().or(spec.default.map(Setting::Number))
    }

    /// The stated number, else the default, if the option has one.
    pub fn get(&self, spec: &Spec) -> Option<i64> {
        self.stated(spec).and_then(Setting::try_as_number_ref).copied().or(spec.default)
    }

    /// For options that have a default and cannot be negative.
    pub fn count(&self, spec: &Spec) -> usize {
        self.get(spec).unwrap_or(0) as usize
    }

    pub fn is_on(&self, spec: &Spec) -> bool {
        self.count(spec) != 0
    }

    pub fn list(&self, spec: &Spec) -> &[f64] {
        self.stated(spec).and_then(Setting::try_as_list_ref).map_or(&[], Vec::as_slice)
    }

    pub fn text(&self, spec: &Spec) -> Option<&str> {
        self.stated(spec)?.try_as_text_ref().map(String::as_str)
    }

    /// `key=value` for each.
    pub fn assignments(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(key, setting)| format!("{key}={setting}"))
    }

    /// Only the options that change this transfer's figure, and differ from their defaults.
    pub fn bearing_on(&self, transfer: &Transfer) -> Self {
        let bears = |key: &str, setting: &Setting| {
            Spec::named(key).is_ok_and(|spec| {
                spec.bears_on(transfer) && spec.default.map(Setting::Number).as_ref() != Some(setting)
            })
        };
        Self(self.0.iter().filter(|(key, setting)| bears(key, setting)).map(|(k, v)| (k.clone(), v.clone())).collect())
    }
}
