//! Calls of the GPU runtime, made as an application makes them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::location::{Location, MemoryKind};
use super::{is_default, joined};

/// Declares an enum whose variants a scenario names in snake case.
macro_rules! keywords {
    ($($declaration:tt)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[derive(strum::Display, strum::EnumString, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        $($declaration)*
    };
}

keywords! {
    pub enum CallKind {
        /// It blocks its caller.
        Copy,
        CopyAsync,
        CopyPeer,
        CopyBatch,
        Fill,
        FillAsync,
        Prefetch,
        Allocate,
        Register,
        /// The launch of a kernel that copies.
        Kernel,
    }
}

keywords! {
    /// Where `H` memory comes from.
    #[derive(Default)]
    pub enum HostMemory {
        #[default]
        Heap,
        /// New for each call.
        Fresh,
        Registered,
        /// A file, mapped anew for each call and read-only.
        File,
        /// A file, mapped anew for each call as a private copy, with its pages resident.
        FilePrivate,
    }
}

keywords! {
    /// The span that is the figure.
    #[derive(Default)]
    pub enum Timed {
        /// From before the first call until all work is done.
        #[default]
        Done,
        /// As `Done`, but the steps before the last are made and waited for beforehand.
        LastStep,
        /// Until the last call returns to its caller.
        Return,
    }
}

impl CallKind {
    /// Whether a stream orders it, so that it can be one of several steps.
    pub fn is_queued(self) -> bool {
        !matches!(self, Self::Copy | Self::Fill | Self::Allocate | Self::Register)
    }

    pub fn is_fill(self) -> bool {
        matches!(self, Self::Fill | Self::FillAsync)
    }

    /// Whether it takes hold of memory and gives it back, and moves no data.
    pub fn is_acquisition(self) -> bool {
        matches!(self, Self::Allocate | Self::Register)
    }
}

/// Rows of `width` bytes. A slice is `height` rows, and slices follow each other without a gap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Rect {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub src_pitch: u64,
    pub dst_pitch: u64,
}

impl Rect {
    pub fn rows(self) -> u64 {
        self.height.saturating_mul(self.depth)
    }

    pub fn bytes(self) -> u64 {
        self.width.saturating_mul(self.rows())
    }
}

/// One call. It reads what the last one wrote.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct CallStep {
    pub call: CallKind,
    /// The memory that it writes, or the device that a prefetch moves to. A fill without one fills that of the next step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dst: Option<Location>,
}

impl CallStep {
    /// The buffer of its own that it writes.
    pub fn buffer(self) -> Option<Location> {
        self.dst.filter(|_| self.call != CallKind::Prefetch)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Call {
    /// A single call is one step.
    pub steps: Vec<CallStep>,
    #[serde(skip_serializing_if = "is_default")]
    pub host: HostMemory,
    /// How many bytes into each buffer its data starts.
    #[serde(skip_serializing_if = "is_default")]
    pub offset: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub rect: Option<Rect>,
    #[serde(skip_serializing_if = "is_default")]
    pub graph: bool,
    /// The source belongs to another process. An allocation is exported to one.
    #[serde(skip_serializing_if = "is_default")]
    pub ipc: bool,
    /// An allocation comes from the stream's memory pool.
    #[serde(skip_serializing_if = "is_default")]
    pub pool: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub timed: Timed,
    #[default(1)]
    pub threads: u32,
    #[default(1)]
    pub processes: u32,
}

impl Call {
    /// Its kind, unless it has several steps.
    pub fn single(&self) -> Option<CallKind> {
        if let [only] = self.steps[..] { Some(only.call) } else { None }
    }

    pub fn is_acquisition(&self) -> bool {
        self.single().is_some_and(CallKind::is_acquisition)
    }

    /// Whether its figure covers the moving of its bytes.
    pub fn has_rate(&self) -> bool {
        !self.is_acquisition() && self.timed != Timed::Return
    }

    /// Whether another process holds its source.
    pub fn imports(&self) -> bool {
        self.ipc && !self.is_acquisition()
    }

    /// The place of the first step that the figure covers.
    pub fn first_timed(&self) -> usize {
        if self.timed == Timed::LastStep { self.steps.len().saturating_sub(1) } else { 0 }
    }

    /// Whether the work may still go on when the last call returns. Both runtimes promise that a blocking copy is done
    /// if it goes to the host or comes from pinned memory.
    pub fn needs_wait(&self, source: Option<Location>) -> bool {
        let is_pinned = source.is_some_and(|from| from.kind.is_host() && from.kind != MemoryKind::Pageable);
        match self.steps[..] {
            [CallStep { call: CallKind::Copy, dst: Some(to) }] => !to.kind.is_host() && !is_pinned,
            _ => true,
        }
    }
}

/// What differs from the defaults, in words: `host fresh, 8 threads`.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rect = self.rect.map(|Rect { width, height, depth, src_pitch, dst_pitch }| {
            let slices = if depth > 1 { format!(" x {depth}") } else { String::new() };
            format!("{width} x {height}{slices}, pitches {src_pitch} and {dst_pitch}")
        });
        let switches = [(self.graph, "graph"), (self.ipc, "ipc"), (self.pool, "pool")];
        let counts = [(self.threads, "threads"), (self.processes, "processes")];
        let parts = [
            (!is_default(&self.host)).then(|| format!("host {}", self.host)),
            (self.offset > 0).then(|| format!("offset {}", self.offset)),
            rect,
            (!is_default(&self.timed)).then(|| format!("timed {}", self.timed)),
        ];
        let switches = switches.map(|(is_on, key)| is_on.then(|| key.to_owned()));
        let counts = counts.map(|(count, key)| (count > 1).then(|| format!("{count} {key}")));
        f.write_str(&joined(parts.into_iter().chain(switches).chain(counts).flatten(), ", "))
    }
}
