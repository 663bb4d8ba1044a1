//! The kernel that holds a stream until the common start.

use anyhow::{Context, Result};

use super::start::StartBarrier;
use crate::sys::gpu::kernels::{GateArgs, Kernel, Stamp};
use crate::sys::gpu::{Grid, Scratch, Stream};

pub fn queue_gate(
    stream: &Stream,
    gate: Kernel<GateArgs>,
    stamps: &Scratch<Stamp>,
    start: &StartBarrier,
    patience_ticks: u64,
) -> Result<()> {
    let (flag, ticket) = start.ticket().context("this start has no flag for GPUs")?;
    let parameters =
        GateArgs { flag, stamps: stamps.address_of(0), patience_ticks, stamp_count: stamps.len() as u32, ticket };
    // SAFETY: scratch memory is never freed, and the flag is kept until the stream has been waited for.
    unsafe { stream.launch(gate, Grid { blocks: 1, threads: 64, shared_bytes: 0 }, parameters) }
}
