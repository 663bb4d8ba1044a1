//! Filling and verifying GPU memory on the GPU.

use anyhow::{Context, Result};

use super::buffer::Buffer;
use super::host::NOTHING_WRONG;
use super::pattern::Pattern;
use crate::sys::gpu::kernels::{FillArgs, Findings, Parameters, Variant, VerifyArgs};
use crate::sys::gpu::{GpuDevice, Grid};
use crate::sys::hardware::Hardware;

const THREADS: u32 = 256;
const BLOCKS_PER_CU: u32 = 8;

fn holder<'a>(buffer: &Buffer, hardware: &'a Hardware) -> Result<&'a GpuDevice> {
    Ok(hardware.gpu(buffer.gpu().context("the buffer is on no GPU of this rank")?)?)
}

/// Runs a kernel that touches `items` words of `buffer`, and waits for it.
///
/// # Safety
/// `parameters` name no memory but the buffer and scratch memory.
unsafe fn run<P: Parameters>(device: &GpuDevice, buffer: &Buffer, items: usize, parameters: P) -> Result<()> {
    let blocks = items.div_ceil(THREADS as usize).min((device.facts.gpu.cus * BLOCKS_PER_CU) as usize) as u32;
    let (kernel, _claim) = (device.kernel(Variant::Support, 0)?, buffer.claim_if_addressable()?);
    // SAFETY: the buffer is borrowed until the stream has been synchronized, and scratch memory is never freed.
    unsafe { device.utility.launch(kernel, Grid { blocks, threads: THREADS, shared_bytes: 0 }, parameters) }?;
    device.utility.synchronize()
}

pub fn fill(buffer: &Buffer, pattern: &Pattern, hardware: &Hardware) -> Result<()> {
    let fill = FillArgs { address: buffer.address() as u64, words: buffer.words() as u64, pattern: pattern.0 };
    // SAFETY: the parameters name the buffer alone.
    unsafe { run(holder(buffer, hardware)?, buffer, buffer.words(), fill) }
}

/// Compares every `stride`th word, and puts `poison` in those that were right.
pub fn compare(
    buffer: &Buffer,
    pattern: &Pattern,
    stride: usize,
    poison: Option<u32>,
    hardware: &Hardware,
) -> Result<Findings> {
    let device = holder(buffer, hardware)?;
    let findings = device.findings()?;
    findings.write(&[NOTHING_WRONG])?;
    let verify = VerifyArgs {
        address: buffer.address() as u64,
        words: buffer.words() as u64,
        stride: stride as u64,
        findings: findings.address_of(0),
        pattern: pattern.0,
        poison: poison.unwrap_or(0),
        poisons: poison.is_some().into(),
    };
    // SAFETY: the parameters name the buffer, and the findings in scratch memory.
    unsafe { run(device, buffer, buffer.words().div_ceil(stride), verify) }?;
    Ok(findings.read()?[0])
}
