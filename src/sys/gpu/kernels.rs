//! The kernels' source, and the Rust twins of their parameters. Each struct here matches one in `kernels/`.

#[cfg(test)]
pub(super) mod disassembly;
#[cfg(test)]
pub(super) mod tests;

use std::ffi::{CStr, CString};
use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::Handle;
use crate::model::transfer::MOST_LOCATIONS;

const COMMON: &str = include_str!("../../../kernels/common.hip");
const SUPPORT: &str = include_str!("../../../kernels/support.hip");
const CALLS: &str = include_str!("../../../kernels/calls.hip");
const TRANSFER: &str = include_str!("../../../kernels/transfer.hip");
const TENSOR: &str = include_str!("../../../kernels/tensor.hip");
const LATENCY: &str = include_str!("../../../kernels/latency.hip");

/// One module of kernels. Only what a run asks for is compiled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Variant {
    Support,
    Calls,
    Transfer(TransferVariant),
    Tensor,
    Latency,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TransferVariant {
    pub block_size: u32,
    pub unroll: u32,
    pub word_floats: u32,
    /// Bit 0 for loads, and bit 1 for stores.
    pub non_temporal: u32,
    pub warp_subexecs: bool,
    pub copy_only: bool,
}

impl TransferVariant {
    /// The general kernel, with the options of most GPUs' default shapes.
    pub const PLAIN: Self =
        Self { block_size: 256, unroll: 4, word_floats: 4, non_temporal: 0, warp_subexecs: false, copy_only: false };
}

impl Variant {
    pub fn source(self, warp_size: u32) -> anyhow::Result<CString> {
        let mut defines = vec![("WARP_SIZE", warp_size)];
        let body = match self {
            Self::Support => SUPPORT,
            Self::Calls => CALLS,
            Self::Tensor => TENSOR,
            Self::Latency => LATENCY,
            Self::Transfer(variant) => {
                defines.extend([
                    ("BLOCK_SIZE", variant.block_size),
                    ("UNROLL", variant.unroll),
                    ("WORD_FLOATS", variant.word_floats),
                    ("NON_TEMPORAL", variant.non_temporal),
                    ("WARP_SUBEXECS", variant.warp_subexecs.into()),
                    ("COPY_ONLY", variant.copy_only.into()),
                ]);
                TRANSFER
            }
        };
        let defines: String = defines.into_iter().map(|(name, value)| format!("#define TB_{name} {value}\n")).collect();
        Ok(CString::new([&defines, COMMON, body].concat())?)
    }
}

/// The one parameter of the kernel that it names.
pub trait Parameters: Pod {
    const KERNEL: &'static CStr;
}

#[derive(Clone, Copy)]
pub struct Kernel<P> {
    pub(super) function: Handle,
    parameters: PhantomData<P>,
}

impl<P> Kernel<P> {
    pub(super) fn new(function: Handle) -> Self {
        Self { function, parameters: PhantomData }
    }
}

macro_rules! shared_structs {
    ($($(#[$doc:meta])* $name:ident $(for $kernel:literal)? { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {
        $(
            $(#[$doc])*
            #[repr(C)]
            #[derive(Debug, Clone, Copy, Pod, Zeroable)]
            pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

            $(impl Parameters for $name { const KERNEL: &'static CStr = $kernel; })?
        )*

        /// Each struct's name and size, and its fields' names and offsets.
        #[cfg(test)]
        const LAYOUTS: &[(&str, usize, &[(&str, usize)])] =
            &[$((stringify!($name), size_of::<$name>(), &[$((stringify!($field), std::mem::offset_of!($name, $field))),*])),*];
    };
}

shared_structs! {
    /// What one sub-executor reports. `gave_up` is set by a wait that ran out.
    Stamp { start: u64, stop: u64, checksum: u32, gave_up: u32, xcc: u32, cu: u32, }

    /// The contents of a buffer; `memory::Pattern` says how each word follows from it.
    PatternData { terms: u32, period: u32, seeds: [u32; MOST_LOCATIONS], cuts: [u32; 4], words: [u32; 64], }

    /// What a check of a buffer found.
    Findings { first_wrong: u64, wrong_words: u64, }

    /// What a check of a buffer tells the host: that it ran, and whether it has findings.
    Receipt { has_run: u32, has_findings: u32, }

    /// One sub-executor's share of a transfer. Strides count rows, of one word for each lane of a warp.
    Task {
        sources: [u64; MOST_LOCATIONS],
        destinations: [u64; MOST_LOCATIONS],
        floats: u64,
        source_count: u32,
        destination_count: u32,
        member: u32,
        team_size: u32,
        unroll_stride: u32,
        warp_stride: u32,
        member_stride: u32,
        fill: u32,
        /// Negative for any.
        xcc: i32,
        unused: u32,
    }

    /// One side of a pingpong.
    Player { source: u64, own_flags: u64, other_flags: u64, laps: u32, serves: u32, }

    /// A buffer of a call; `memory::Layout` and `memory::Contents` say what it holds.
    Picture { address: u64, words: u64, offset: u64, width: u64, rows: u64, pitch: u64, seed: u64, mask: u64, bits: u64, padding: u64, }

    PaintArgs for c"tb_paint" { picture: Picture, }
    InspectArgs for c"tb_inspect" { picture: Picture, report: u64, }
    RelayArgs for c"tb_relay" { to: u64, from: u64, bytes: u64, }
    GateArgs for c"tb_gate" { flag: u64, stamps: u64, patience_ticks: u64, stamp_count: u32, ticket: u32, }
    FillArgs for c"tb_fill" { address: u64, words: u64, pattern: PatternData, }
    ChecksumArgs for c"tb_checksum" { words: u64, sum: u64, pattern: PatternData, }
    VerifyArgs for c"tb_verify" { address: u64, words: u64, stride: u64, findings: u64, receipt: u64, pattern: PatternData, poison: u32, poisons: u32, }
    TransferArgs for c"tb_transfer" { tasks: u64, stamps: u64, task_count: u32, copies: u32, passes: u32, unused: u32, }
    TensorArgs for c"tb_tensor" { tasks: u64, stamps: u64, passes: u32, staging_bytes: u32, }
    PingpongArgs for c"tb_pingpong" { players: u64, stamps: u64, spin_limit: u64, flag_bytes: u32, stride: u32, }
    EmptyArgs for c"tb_empty" { unused: u64, }
    WallclockArgs for c"tb_wallclock" { stamps: u64, patience_ticks: u64, ignored_xccs: u32, parties: u32, }
    TimestampsArgs for c"tb_timestamps" { stamps: u64, readings: u64, }
}
