//! Filling and verifying GPU memory on the GPU.

use anyhow::Result;

use super::buffer::Buffer;
use super::host::NOTHING_WRONG;
use super::pattern::Pattern;
use crate::sys::gpu::kernels::{FillArgs, Findings, Parameters, Variant, VerifyArgs};
use crate::sys::gpu::{Device, Grid};

const THREADS: u32 = 256;
const BLOCKS_PER_CU: u32 = 8;

/// Runs a kernel that touches `items` words of `_buffer`, and waits for it.
fn run<P: Parameters>(device: &Device, _buffer: &Buffer, items: usize, parameters: P) -> Result<()> {
    let blocks = items.div_ceil(THREADS as usize).min((device.facts.gpu.cus * BLOCKS_PER_CU) as usize) as u32;
    let kernel = device.kernel(Variant::Support, 0)?;
    // SAFETY: the parameters name the borrowed buffer and scratch memory, and the stream is synchronized at once.
    unsafe { device.utility.launch(kernel, Grid { blocks, threads: THREADS, shared_bytes: 0 }, parameters) }?;
    device.utility.synchronize()
}

pub fn fill(device: &Device, buffer: &Buffer, pattern: &Pattern) -> Result<()> {
    run(
        device,
        buffer,
        buffer.words,
        FillArgs { address: buffer.address() as u64, words: buffer.words as u64, pattern: pattern.0 },
    )
}

/// Compares every `stride`th word, and puts `poison` in those that were right.
pub fn compare(
    device: &Device,
    buffer: &Buffer,
    pattern: &Pattern,
    stride: usize,
    poison: Option<u32>,
) -> Result<Findings> {
    let findings = device.findings()?;
    findings.write(&[NOTHING_WRONG])?;
    let verify = VerifyArgs {
        address: buffer.address() as u64,
        words: buffer.words as u64,
        stride: stride as u64,
        findings: findings.address_of(0),
        pattern: pattern.0,
        poison: poison.unwrap_or(0),
        poisons: poison.is_some().into(),
    };
    run(device, buffer, buffer.words.div_ceil(stride), verify)?;
    Ok(findings.read()?[0])
}
